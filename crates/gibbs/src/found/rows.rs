//! A term as rows of a weighted least-squares problem.

use std::ops::Range;
use std::sync::Arc;

use faer::Mat;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tercet_model::linear_algebra::factor_qr;
use tercet_model::structure::{Form, Kind, Term};

use super::context::{Gate, Values};
use crate::Variable;

/// A Pólya-Gamma draw costs time in the trials, and mixes slowly with many. Beyond this many for
/// the average row, a binomial term is not augmented.
const MOST_TRIALS: f64 = 40.0;
/// Runs of this many observations, on average, are worth taking as dense matrices.
const LONG_RUN: usize = 8;
/// The rows that are reduced at a time.
const BLOCK_ROWS: usize = 256;

/// What scales the residuals.
#[derive(Debug)]
pub(super) enum Spread {
    /// Each observation's precision is a weight times one monomial of this form, or 1.
    Diagonal(Form),
    /// A `covariance`, `precision` or `factor` matrix that all observations share.
    Matrix(&'static str, Arc<Form>),
}

/// Why weights are drawn.
#[derive(Debug)]
pub(super) enum Latent {
    /// Student's t is a normal with a gamma precision.
    Student { degrees: Values },
    /// A logistic likelihood is Gaussian in the log odds given a Pólya-Gamma weight.
    Logistic { successes: Values, trials: Values },
}

/// Observations of `side` residuals each, in runs that have the same monomials.
///
/// Unless a gate or drawn weights tell them apart, the observations of a run are reduced by QR to
/// as many as it has columns. A sweep then costs time in the number of runs.
#[derive(Debug)]
pub(super) struct Rows {
    pub side: usize,
    pub residual: Form,
    pub runs: Vec<Range<usize>>,
    pub spread: Spread,
    /// For each observation, the place of its precision's monomial; one past the last for none.
    pub strata: Vec<u32>,
    /// How many of the term's rows each observation stands for.
    pub counts: Vec<f64>,
    /// Each observation's row of the term and its weight, if weights change; otherwise empty.
    pub origins: Vec<(u32, f64)>,
    pub gate: Gate,
    pub latent: Option<(Variable, Latent)>,
}

impl Rows {
    pub fn new(term: &Term, gate: Gate, weights: Option<Variable>) -> Option<Self> {
        let argument = |name| term.argument(name).map_or(Values::constant(1.0), Values::new);
        let (residual, spread, latent) = match (term.kind, term.argument("log_odds")) {
            (Kind::Family("Bernoulli" | "Binomial"), Some(log_odds)) => {
                let (successes, trials) = (Values::new(&term.value), argument("trials"));
                let all = trials.form.constants()?;
                (all.iter().sum::<f64>() <= MOST_TRIALS * all.len() as f64).then_some(())?;
                let mut form = log_odds.emptied();
                form.shape = (1, term.rows);
                for entry in (0..term.rows).map(|row| log_odds.index(row, 0)) {
                    form.push(log_odds.offset[entry], log_odds.row(entry));
                }
                let unit = Form::clone(&Values::constant(1.0).form);
                (form, Spread::Diagonal(unit), Some(Latent::Logistic { successes, trials }))
            }
            (Kind::Family("MvNormal"), _) => {
                let (name, matrix) = term.arguments.last()?;
                (term.residual()?, Spread::Matrix(name, matrix.clone()), None)
            }
            _ => {
                let latent = Some(Latent::Student { degrees: argument("degrees") });
                (term.residual()?, Spread::Diagonal(term.precision()?), latent)
            }
        };
        let mut rows = Self {
            side: residual.shape.0,
            residual: residual.emptied(),
            runs: Vec::new(),
            spread,
            strata: Vec::new(),
            counts: Vec::new(),
            origins: Vec::new(),
            gate,
            latent: weights.zip(latent),
        };
        rows.arrange(&pad(residual), term.rows)?;
        Some(rows)
    }

    /// Whether the weights of a run's observations change, and not all alike.
    pub fn is_reweighted(&self) -> bool {
        self.gate.is_some() || self.latent.is_some()
    }

    pub fn spread_form(&self) -> &Form {
        match &self.spread {
            Spread::Diagonal(form) => form,
            Spread::Matrix(_, form) => form,
        }
    }

    /// Whether `variable` is in what the weights are drawn from, other than residuals and spread.
    pub fn has_in_latent(&self, variable: usize) -> bool {
        matches!(&self.latent, Some((_, Latent::Student { degrees: values }
            | Latent::Logistic { successes: values, .. })) if values.form.involves(variable))
    }

    /// The places of an observation's monomials and coefficients in the residual form.
    pub fn places(&self, observation: usize) -> Range<usize> {
        let starts = &self.residual.starts;
        starts[observation * self.side]..starts[(observation + 1) * self.side]
    }

    /// Adds to each residual its monomials' part.
    pub fn add_products(&self, monomials: &[f64], residuals: &mut [f64]) {
        let form = &self.residual;
        if self.side > 1 || self.strata.len() < LONG_RUN * self.runs.len() {
            return form.add_products(monomials, residuals);
        }
        for run in &self.runs {
            let (places, residuals) = (self.places(run.start), &mut residuals[run.clone()]);
            let own = form.columns[places.clone()].iter().map(|&at| monomials[at as usize]);
            let (own, rest) =
                (own.collect::<SmallVec<[f64; 32]>>(), &form.coefficients[places.start..]);
            match own[..] {
                [] => {}
                [only] => {
                    residuals.iter_mut().zip(rest).for_each(|(sum, weight)| *sum += weight * only)
                }
                _ => {
                    let rows = residuals.iter_mut().zip(rest.chunks_exact(own.len()));
                    rows.for_each(|(sum, weights)| *sum += dot(weights, &own));
                }
            }
        }
    }

    fn arrange(&mut self, source: &Form, count: usize) -> Option<()> {
        let (side, is_reweighted) = (self.side, self.is_reweighted());
        let scale = |row: usize| match &self.spread {
            Spread::Diagonal(form) => {
                let (weight, monomial) = form.as_product(form.index(row, 0))?;
                let stratum = monomial.unwrap_or(form.monomials.len()) as u32;
                (is_reweighted || weight > 0.0 && weight.is_finite()).then_some((stratum, weight))
            }
            Spread::Matrix(..) => Some((0, 1.0)),
        };
        let scales: Vec<(u32, f64)> = (0..count).map(scale).collect::<Option<_>>()?;
        let (mut known, mut order) = (FxHashMap::default(), Vec::with_capacity(count));
        for (row, starts) in source.starts.windows(side + 1).step_by(side).enumerate() {
            let lengths: Vec<usize> = starts[1..side].iter().map(|at| at - starts[0]).collect();
            let stratum = if is_reweighted { 0 } else { scales[row].0 };
            let (key, next) =
                ((&source.columns[starts[0]..starts[side]], lengths, stratum), known.len());
            order.push((*known.entry(key).or_insert(next), row));
        }
        order.sort_unstable();
        // For each stratum, the sum of squares that no monomial can change.
        let mut remainders = FxHashMap::<u32, f64>::default();
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            let (first, start) = (run[0].1, self.strata.len());
            let entries = |row: usize| row * side..(row + 1) * side;
            let width = source.starts[(first + 1) * side] - source.starts[first * side] + side;
            if is_reweighted || run.len() <= width {
                for &(_, row) in run {
                    let root = if is_reweighted { 1.0 } else { scales[row].1.sqrt() };
                    for entry in entries(row) {
                        let scaled = source.row(entry).map(|(at, weight)| (at, root * weight));
                        self.residual.push(root * source.offset[entry], scaled);
                    }
                    self.strata.push(scales[row].0);
                    self.counts.push(1.0);
                    self.origins.extend(is_reweighted.then_some((row as u32, scales[row].1)));
                }
            } else {
                let upper = reduce(run.len(), width, |index| {
                    let (row, root) = (run[index].1, scales[run[index].1].1.sqrt());
                    let values = entries(row).flat_map(|entry| {
                        source.row(entry).map(|each| each.1).chain([source.offset[entry]])
                    });
                    values.map(move |value| root * value)
                });
                let kept = if side == 1 && width > 1 { width - 1 } else { width };
                if kept < width {
                    *remainders.entry(scales[first].0).or_default() += upper[(kept, kept)].powi(2);
                }
                for row in 0..kept {
                    let mut values =
                        (0..width).map(|at| if at < row { 0.0 } else { upper[(row, at)] });
                    for entry in entries(first) {
                        let own: Vec<_> =
                            source.row(entry).map(|at| at.0).zip(&mut values).collect();
                        self.residual.push(values.next()?, own);
                    }
                    self.strata.push(scales[first].0);
                    self.counts.push(if row == 0 { run.len() as f64 } else { 0.0 });
                }
            }
            self.runs.push(start..self.strata.len());
        }
        let mut remainders: Vec<_> = remainders.into_iter().collect();
        remainders.sort_by_key(|remainder| remainder.0);
        for (stratum, squares) in remainders {
            self.residual.push(squares.sqrt(), []);
            self.strata.push(stratum);
            self.counts.push(0.0);
        }
        Some(())
    }
}

/// Spells out the zeros of a form that is mostly full, so that its rows make one run.
fn pad(form: Form) -> Form {
    let (width, entries) = (form.monomials.len(), form.columns.len());
    if form.shape.0 > 1
        || width < 16
        || !(entries + 1..=4 * entries).contains(&(form.size() * width))
    {
        return form;
    }
    let mut padded = Form::empty(Vec::new(), Vec::new());
    for entry in 0..form.size() {
        let mut row = vec![0.0; width];
        form.row(entry).for_each(|(at, weight)| row[at] += weight);
        padded.push(form.offset[entry], row.into_iter().enumerate());
    }
    padded
}

/// A matrix whose first `width` rows hold, on and above the diagonal, the `R` of the QR
/// factorisation of these rows.
pub(super) fn reduce<Row: Iterator<Item = f64>>(
    count: usize,
    width: usize,
    row: impl Fn(usize) -> Row,
) -> Mat<f64> {
    let block = BLOCK_ROWS.max(4 * width).min(count);
    let mut stack = Mat::zeros(width + block, width);
    for first in (0..count).step_by(block.max(1)) {
        let length = block.min(count - first);
        (0..width).for_each(|column| stack.col_as_slice_mut(column)[column + 1..width].fill(0.0));
        for index in 0..length {
            row(first + index)
                .enumerate()
                .for_each(|(at, value)| stack[(width + index, at)] = value);
        }
        factor_qr(stack.subrows_mut(0, width + length));
    }
    stack
}

/// An inner product, in four sums that need not wait for one another.
#[inline]
pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (left, right) in left.iter().zip(right) {
        (0..4).for_each(|at| sums[at] += left[at] * right[at]);
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| left * right);
    rest.chain(sums).sum()
}
