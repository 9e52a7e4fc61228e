//! Normal terms: independent values, vectors, and the components of mixtures.

use rustc_hash::FxHashMap;
use tercet_model::conjugate::{Cholesky, Covariance, LN_TWO_PI, Matrix, Moments, Wishart};
use tercet_model::structure::{Base, Form, Kind, Term, Unknown};

use super::{MOST_SLOTS, Reader, constants};
use crate::model::block::Block;
use crate::model::mixture::{Rows, Summary};
use crate::model::plan::{Class, MatrixPrior, Mixture, ONE, Squares, Tie};
use crate::model::vectors::{Precision, Vectors};

/// The variance of `values`, or where that is 0 anything else in their units.
fn spread(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    [variance, mean * mean].into_iter().find(|own| own.is_normal()).unwrap_or(1.0)
}

impl Reader<'_> {
    fn block(&mut self, form: &Form, indices: &[u32], entries: &[usize]) -> Option<Block> {
        let width = entries.iter().map(|&entry| form.row(entry).len()).max().unwrap_or(0);
        (self.entries.slots + width * width / 2 <= MOST_SLOTS)
            .then(|| Block::new(form, indices, entries, &mut self.entries))
    }

    /// A predictor's rows, in blocks that have the same unknowns and the same `group`.
    pub(super) fn blocks(
        &mut self,
        form: &Form,
        indices: &[u32],
        rows: usize,
        group: impl Fn(usize) -> usize,
    ) -> Option<Vec<(Block, Vec<usize>)>> {
        let entry = |row: usize| if form.size() == 1 { 0 } else { row };
        let (mut known, mut members) = (FxHashMap::default(), Vec::<Vec<usize>>::new());
        for row in 0..rows {
            let columns = &form.columns[form.starts[entry(row)]..form.starts[entry(row) + 1]];
            let at = *known.entry((group(row), columns)).or_insert(members.len());
            members.resize(members.len().max(at + 1), Vec::new());
            members[at].push(row);
        }
        let block = |rows: Vec<usize>| {
            let entries: Vec<usize> = rows.iter().map(|&row| entry(row)).collect();
            Some((self.block(form, indices, &entries)?, rows))
        };
        members.into_iter().map(block).collect()
    }

    /// Each row's precision, as a weight and a monomial.
    fn precisions(&mut self, term: &Term) -> Option<Vec<(f64, usize)>> {
        let form = term.precision()?;
        let products = self.products(&form)?;
        Some((0..term.rows).map(|row| products[form.index(row, 0)]).collect())
    }

    pub(super) fn normal(&mut self, term: &Term, family: &str) -> Option<()> {
        if family == "MvNormal" {
            return self.vectors(term);
        }
        let residual = term.residual().filter(|_| family == "Normal")?;
        let (indices, precisions) = (self.linear(&residual)?, self.precisions(term)?);
        // The prior of a mixture's means takes the components' form, so that they can be tied.
        let blocks = self.terms.mixtures.iter().flat_map(|mixture| &mixture.components);
        let mut means = blocks.flat_map(|own| &self.terms.vectors[own.0].blocks[0].columns);
        let places = &self.graph.variables[term.variable].places;
        if !means.any(|&index| places.contains(&self.terms.reals[index as usize].0)) {
            return self.squares(term, &residual, &indices, &precisions);
        }
        for (row, &precision) in precisions.iter().enumerate() {
            let block = self.block(&residual, &indices, &[row])?;
            self.push_vectors(vec![block], None, scalar(precision), None);
        }
        Some(())
    }

    /// The prior of `z`, as that of the unknown `scale·z`.
    pub(super) fn recentred_prior(&mut self, term: &Term) -> Option<()> {
        term.argument("mean")?.constants()?.iter().all(|&mean| mean == 0.0).then_some(())?;
        let (residual, mut precisions) = (term.residual()?, self.precisions(term)?);
        let index = |monomial| Some(self.split(monomial)?.0? as u32);
        let indices: Vec<u32> = residual.monomials.iter().map(index).collect::<Option<_>>()?;
        for (row, precision) in precisions.iter_mut().enumerate() {
            let scale = self.terms.reals[indices[residual.row(row).next()?.0] as usize].1;
            precision.1 = self.times(precision.1, scale, -2.0);
        }
        self.squares(term, &residual, &indices, &precisions)
    }

    fn squares(
        &mut self,
        term: &Term,
        residual: &Form,
        indices: &[u32],
        precisions: &[(f64, usize)],
    ) -> Option<()> {
        let offsets =
            residual.offset.iter().zip(precisions).map(|(offset, own)| offset * own.0.sqrt());
        let level = offsets.clone().map(|offset| offset * offset).sum::<f64>() / term.rows as f64;
        let guess = self.is_observed(term).then(|| spread(offsets).recip());
        let most = (level * (2.0 * f64::EPSILON).powi(2)).recip().min(1e290);
        let mut squares = Squares { blocks: Vec::new(), guess, most };
        for (mut block, rows) in
            self.blocks(residual, indices, term.rows, |row| precisions[row].1)?
        {
            for (index, &row) in rows.iter().enumerate() {
                block.scale_row(index, precisions[row].0.sqrt());
                self.add_log(0.5, precisions[row]);
            }
            block.compress();
            squares.blocks.push((block, precisions[rows[0]].1));
        }
        self.terms.constant -= 0.5 * LN_TWO_PI * term.rows as f64;
        self.terms.squares.push(squares);
        Some(())
    }

    /// A matrix with a fixed Wishart or inverse Wishart prior.
    pub(super) fn matrix(&mut self, unknown: &Unknown) -> Option<Class> {
        let term = self.own_term(unknown)?;
        let (degrees, scale) =
            (constants(term.argument("degrees")?)?(0, 0), term.argument("scale")?);
        let rows: Vec<&[f64]> = scale.constants()?.chunks(scale.shape.0).collect();
        let is_inverse = term.kind == Kind::Family("InverseWishart");
        let prior = if is_inverse {
            Wishart::from_rate(degrees, &rows)
        } else {
            Wishart::from_scale(degrees, &rows)
        };
        self.terms.matrices.push(MatrixPrior {
            places: unknown.places.clone(),
            is_inverse,
            prior: prior.ok()?,
        });
        Some(Class::Matrix(self.terms.matrices.len() - 1))
    }

    /// The one precision of all of a term's rows.
    fn shared_precision(&mut self, term: &Term) -> Option<Precision> {
        if term.kind == Kind::Family("Normal") {
            let products = self.products(&term.precision()?)?;
            return products.iter().all(|own| *own == products[0]).then(|| scalar(products[0]));
        }
        let (name, form) =
            term.arguments.last().filter(|_| term.kind == Kind::Family("MvNormal"))?;
        let power = match *name {
            "precision" => 1.0,
            "covariance" => -1.0,
            _ => -2.0,
        };
        if let Some(precision) = self.unknown_matrix(form, power) {
            return Some(precision);
        }
        let (products, side) = (self.products(form)?, form.shape.0);
        products.iter().all(|own| own.0 == 0.0 || own.1 == products[0].1).then_some(())?;
        let given = Matrix::from_fn(side, |row, column| products[row + side * column].0);
        let covariance = match *name {
            "precision" => Covariance::from_precision(&given.to_rows()),
            "covariance" => Covariance::new(&given.to_rows()),
            _ => {
                let factor = Cholesky::from_lower(given).ok()?;
                let entry = |row: usize, column: usize| {
                    (0..=row.min(column))
                        .map(|at| factor.lower()[(row, at)] * factor.lower()[(column, at)])
                        .sum()
                };
                Covariance::new(&Matrix::from_fn(side, entry).to_rows())
            }
        };
        let (covariance, monomial) = (covariance.ok()?, self.times(ONE, products[0].1, power));
        Some(Precision::Scaled {
            matrix: covariance.precision(),
            ln_det: -covariance.ln_det(),
            monomial,
        })
    }

    /// A form that is a known multiple of an unknown matrix, used as its prior is conjugate.
    fn unknown_matrix(&self, form: &Form, power: f64) -> Option<Precision> {
        let entry = |entry: usize| {
            let (weight, monomial) = form.as_product(entry)?;
            let &[factor] = &form.monomials[monomial?][..] else { return None };
            let (Base::Value { variable, place }, 1.0) = (factor.base, factor.power) else {
                return None;
            };
            Some((weight, variable, place.checked_sub(entry)?))
        };
        let (weight, variable, first) = entry(0)?;
        let &Class::Matrix(number) = self.class(variable)? else { return None };
        let MatrixPrior { places, is_inverse, .. } = &self.terms.matrices[number];
        let is_whole = *places == (first..first + form.size())
            && (1..form.size()).all(|at| entry(at) == entry(0));
        (is_whole && power == if *is_inverse { -1.0 } else { 1.0 })
            .then(|| Precision::Wishart { weight: weight.powf(power), number })
    }

    fn push_vectors(
        &mut self,
        blocks: Vec<Block>,
        summary: Option<Summary>,
        precision: Precision,
        variances: Option<Vec<f64>>,
    ) {
        let (side, are_tied) = (blocks[0].rows(), vec![false; blocks.len()]);
        let number = summary.is_some().then_some(self.terms.summaries.len());
        self.terms.summaries.extend(summary);
        self.terms.vectors.push(Vectors {
            side,
            blocks,
            summary: number,
            precision,
            are_tied,
            variances,
        });
    }

    /// The mean of a term whose rows all have the same one.
    fn shared_mean(&mut self, term: &Term) -> Option<Block> {
        let mean = term.argument("mean").filter(|mean| mean.shape.0 == 1)?;
        let entries: Vec<usize> =
            (0..term.value.shape.1).map(|column| mean.index(0, column)).collect();
        let indices = self.linear(mean)?;
        self.block(mean, &indices, &entries)
    }

    fn vectors(&mut self, term: &Term) -> Option<()> {
        let (precision, side) = (self.shared_precision(term)?, term.value.shape.1);
        let data = term.value.constants();
        let variances = data.map(|values| variances(values, term.rows));
        if let Some(block) = data.and_then(|_| self.shared_mean(term)) {
            let value = constants(&term.value)?;
            let rows = (0..term.rows)
                .map(|row| (0..side).map(|column| value(row, column)).collect::<Vec<_>>());
            let moments = Moments::from_rows(side, rows).ok()?;
            let summary = Summary {
                count: moments.weight(),
                centre: moments.mean(),
                scatter: moments.scatter().clone(),
            };
            self.push_vectors(vec![block], Some(summary), precision, variances);
            return Some(());
        }
        let residual = term.residual()?;
        let indices = self.linear(&residual)?;
        let block = |row: usize| {
            self.block(&residual, &indices, &(row * side..(row + 1) * side).collect::<Vec<_>>())
        };
        let blocks = (0..term.rows).map(block).collect::<Option<_>>()?;
        self.push_vectors(blocks, None, precision, variances);
        Some(())
    }

    /// Reads the terms that are gated by one set of labels, and the labels' own.
    pub(super) fn mixture(&mut self, number: usize) -> Option<()> {
        let (labels, all) = (&self.structure.labels[number], &self.structure.terms);
        let gated: Vec<&Term> = all
            .iter()
            .filter(|term| term.gate.as_ref().is_some_and(|gate| gate.labels == number))
            .collect();
        let prior =
            all.iter().find(|term| term.variable == labels.variable && term.gate.is_none())?;
        let (first, count) = (*gated.first()?, labels.components);
        let has_own_labels = first.gate.as_ref()?.owners.iter().copied().eq(0..labels.size as u32);
        let is_alone =
            self.structure.unknown(labels.variable).is_none_or(|unknown| unknown.terms.len() == 1);
        (gated.len() == count && has_own_labels && is_alone && !prior.is_restricted)
            .then_some(())?;
        let (values, side) = (first.value.constants()?, first.value.shape.1);
        let (variances, mut components) = (variances(values, labels.size), Vec::new());
        for (component, term) in gated.into_iter().enumerate() {
            let (name, weights) = prior.arguments.last().filter(|own| own.1.shape.0 == 1)?;
            let weight = match (prior.kind, *name) {
                (Kind::Family("Bernoulli"), "probability") => {
                    self.probability(weights, 0, component == 0)?
                }
                (_, "probabilities") => self.probability(weights, component, false)?,
                _ => return None,
            };
            components.push((self.terms.vectors.len(), self.terms.summaries.len(), weight));
            let (precision, mean) = (self.shared_precision(term)?, self.shared_mean(term)?);
            let empty =
                Summary { count: 0.0, centre: vec![0.0; side], scatter: Matrix::zeros(side) };
            self.push_vectors(vec![mean], Some(empty), precision, Some(variances.clone()));
        }
        self.terms.mixtures.push(Mixture {
            variable: first.variable,
            labels: (!labels.is_hidden).then_some(labels.variable),
            rows: Rows::new(values, labels.size, side),
            variances,
            components,
        });
        Some(())
    }

    /// Finds the means that enter only whole, in terms that all have one unknown precision.
    pub(super) fn tie(&mut self) {
        let terms = &mut self.terms;
        let mut is_free = vec![true; terms.reals.len()];
        let scalars = terms.squares.iter().flat_map(|term| &term.blocks).map(|block| &block.0);
        let scalars = scalars.chain(terms.linked.iter().flat_map(|term| &term.blocks));
        scalars.flat_map(|block| &block.columns).for_each(|&index| is_free[index as usize] = false);
        let mut firsts: Vec<Option<(usize, &Block)>> = vec![None; terms.reals.len()];
        let identity = |term: &Vectors| match term.precision {
            Precision::Wishart { number, .. } => Some((true, number)),
            Precision::Scaled { monomial, .. } => {
                (term.side == 1 && monomial != ONE).then_some((false, monomial))
            }
        };
        for (number, term) in terms.vectors.iter().enumerate() {
            for block in &term.blocks {
                let sign =
                    block.matrix.first().copied().filter(|_| block.columns.len() == term.side);
                let mut entries = block.matrix.iter().enumerate();
                let is_whole = entries.all(|(at, &entry)| {
                    sign.map(|sign| f64::from(at % (term.side + 1) == 0) * sign) == Some(entry)
                });
                for &index in &block.columns {
                    let (first, known) = *firsts[index as usize].get_or_insert((number, block));
                    let is_alike = known.columns == block.columns
                        && identity(&terms.vectors[first]) == identity(term);
                    is_free[index as usize] &= is_whole && is_alike && identity(term).is_some();
                }
            }
        }
        let is_tied = |block: &Block| {
            !block.columns.is_empty() && block.columns.iter().all(|&at| is_free[at as usize])
        };
        for (index, (term, block)) in
            firsts.iter().enumerate().filter_map(|(index, first)| Some((index, (*first)?)))
        {
            if block.columns[0] as usize == index && is_tied(block) {
                terms.ties.push(Tie { columns: block.columns.clone(), term });
            }
        }
        terms
            .vectors
            .iter_mut()
            .for_each(|term| term.are_tied = term.blocks.iter().map(is_tied).collect());
    }
}

fn scalar((weight, monomial): (f64, usize)) -> Precision {
    Precision::Scaled { matrix: Matrix::from_diagonal(&[weight]), ln_det: weight.ln(), monomial }
}

fn variances(values: &[f64], rows: usize) -> Vec<f64> {
    values.chunks(rows).map(|column| spread(column.iter().copied())).collect()
}
