//! Multiplies a lowered expression out into a sum of products.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Base, Factor, Form, Function, Monomial, Structure, Support, Unknown};
use crate::compile::{Layout, Part, Simplifier, analyse};
use crate::graph::{Graph, Map, NodeId, Op, Reduce, Whole};

/// Deeper expressions are left as functions, which bounds the stack.
const DEPTH_LIMIT: usize = 100;
/// The most coefficients of one form.
const ENTRY_LIMIT: usize = 1 << 26;
/// The monomial 1.
const ONE: u32 = 0;

/// For each entry, monomials by number and their coefficients.
struct Sums {
    starts: Vec<usize>,
    entries: Vec<(u32, f64)>,
}

impl Sums {
    /// A single entry stands for all.
    fn row(&self, row: usize) -> &[(u32, f64)] {
        let row = if self.starts.len() == 2 { 0 } else { row };
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    fn has_one_product_each(&self) -> bool {
        self.starts.windows(2).all(|range| range[1] - range[0] <= 1)
    }
}

/// The monomials seen so far, and the entry being summed.
#[derive(Default)]
struct Algebra {
    monomials: Vec<Monomial>,
    numbers: FxHashMap<SmallVec<[(Base, u64); 2]>, u32>,
    products: FxHashMap<(u32, u32), u32>,
    row: Vec<(u32, f64)>,
    /// Where each monomial last was in `row`.
    slots: Vec<u32>,
}

impl Algebra {
    fn number(&mut self, monomial: Monomial) -> u32 {
        let key = monomial.iter().map(|factor| (factor.base, factor.power.to_bits())).collect();
        *self.numbers.entry(key).or_insert_with(|| {
            self.monomials.push(monomial);
            self.slots.push(0);
            self.monomials.len() as u32 - 1
        })
    }

    fn product(&mut self, left: u32, right: u32) -> u32 {
        if left == ONE || right == ONE {
            return left.max(right);
        }
        if let Some(&known) = self.products.get(&(left, right)) {
            return known;
        }
        let mut product = self.monomials[left as usize].clone();
        for factor in &self.monomials[right as usize] {
            match product.binary_search_by_key(&factor.base, |own| own.base) {
                Ok(place) => product[place].power += factor.power,
                Err(place) => product.insert(place, *factor),
            }
        }
        product.retain(|factor| factor.power != 0.0);
        let number = self.number(product);
        self.products.insert((left, right), number);
        number
    }

    fn add_one(&mut self, monomial: u32, coefficient: f64) {
        let slot = &mut self.slots[monomial as usize];
        match self.row.get_mut(*slot as usize) {
            Some(entry) if entry.0 == monomial => entry.1 += coefficient,
            _ => {
                *slot = self.row.len() as u32;
                self.row.push((monomial, coefficient));
            }
        }
    }

    fn add(&mut self, weight: f64, sum: &[(u32, f64)]) {
        sum.iter().for_each(|&(monomial, own)| self.add_one(monomial, weight * own));
    }

    /// `None` if both are long sums, whose product is no use to anyone.
    fn add_product(
        &mut self,
        weight: f64,
        left: &[(u32, f64)],
        right: &[(u32, f64)],
    ) -> Option<()> {
        (left.len().min(right.len()) <= 4).then_some(())?;
        for &(first, first_weight) in left {
            for &(second, second_weight) in right {
                let product = self.product(first, second);
                self.add_one(product, weight * first_weight * second_weight);
            }
        }
        Some(())
    }

    /// The entries that `fill` sums, which may read those before.
    fn collect(
        &mut self,
        size: usize,
        mut fill: impl FnMut(&mut Self, usize, &Sums) -> Option<()>,
    ) -> Option<Sums> {
        let mut sums = Sums { starts: vec![0], entries: Vec::new() };
        for row in 0..size {
            self.row.clear();
            fill(self, row, &sums)?;
            sums.entries.extend(self.row.iter().filter(|&&entry| entry != (ONE, 0.0)));
            sums.starts.push(sums.entries.len());
            (sums.entries.len() <= ENTRY_LIMIT).then_some(())?;
        }
        Some(sums)
    }
}

/// Expands nodes of one lowered graph.
pub(super) struct Expander<'a> {
    compiled: &'a mut Simplifier,
    graph: &'a Graph,
    structure: &'a Structure,
    algebra: Algebra,
    done: FxHashMap<NodeId, Rc<Sums>>,
    functions: Vec<NodeId>,
    /// Whether each parameter that was met cannot be negative.
    is_positive: FxHashMap<usize, bool>,
}

impl<'a> Expander<'a> {
    pub fn new(compiled: &'a mut Simplifier, graph: &'a Graph, structure: &'a Structure) -> Self {
        let mut algebra = Algebra::default();
        algebra.number(Monomial::new());
        let (done, functions, is_positive) = Default::default();
        Self { compiled, graph, structure, algebra, done, functions, is_positive }
    }

    /// `node` as a form of this shape, or of one entry if it is a single value. With `is_product`
    /// a sum is left as a function.
    pub fn form(mut self, node: NodeId, shape: (usize, usize), is_product: bool) -> Form {
        let mut sums = self.expand(node, 0);
        if is_product && !sums.has_one_product_each() {
            sums = Rc::new(self.opaque(node));
        }
        let size = self.compiled.size(node);
        let mut form = Form::empty(Vec::new(), Vec::new());
        form.shape = if size == 1 { (1, 1) } else { shape };
        let mut places = vec![usize::MAX; self.algebra.monomials.len()];
        let mut used = Vec::new();
        for row in (0..size).map(|row| sums.row(row)) {
            let offset = row.iter().find(|entry| entry.0 == ONE).map_or(0.0, |entry| entry.1);
            let entries = row.iter().filter(|entry| entry.0 != ONE).map(|&(number, weight)| {
                let place = &mut places[number as usize];
                if *place == usize::MAX {
                    *place = used.len();
                    used.push(self.algebra.monomials[number as usize].clone());
                }
                (*place, weight)
            });
            form.push(offset, entries);
        }
        let mut kept = FxHashMap::default();
        for factor in used.iter_mut().flatten() {
            if let Base::Function { function, .. } = &mut factor.base {
                *function = *kept.entry(*function).or_insert_with(|| {
                    let (nodes, output) = (self.compiled.nodes.clone(), self.functions[*function]);
                    form.functions.push(Function::new(
                        self.graph,
                        nodes,
                        self.structure.width,
                        &[output],
                    ));
                    form.functions.len() - 1
                });
            }
        }
        let is_met = |series: &&super::Series| self.is_positive.contains_key(&series.variable);
        let series = self.structure.series.iter().filter(is_met).cloned().collect();
        Form { monomials: used, series, ..form }
    }

    fn expand(&mut self, node: NodeId, depth: usize) -> Rc<Sums> {
        if let Some(known) = self.done.get(&node) {
            return known.clone();
        }
        let is_shallow = depth < DEPTH_LIMIT || self.compiled.nodes[node].arguments.is_empty();
        let sums = is_shallow.then(|| self.of_array(node, depth + 1)).flatten();
        let sums = Rc::new(sums.unwrap_or_else(|| self.opaque(node)));
        self.done.insert(node, sums.clone());
        sums
    }

    fn bases(&mut self, size: usize, base: impl Fn(usize) -> Base) -> Sums {
        let one = |index| self.algebra.number(smallvec![Factor { base: base(index), power: 1.0 }]);
        let entries = (0..size).map(one).map(|monomial| (monomial, 1.0)).collect();
        Sums { starts: (0..=size).collect(), entries }
    }

    fn opaque(&mut self, node: NodeId) -> Sums {
        let function = self.functions.len();
        self.functions.push(node);
        self.bases(self.compiled.size(node), |index| Base::Function { function, index })
    }

    /// Sums the parts that the affine analysis finds.
    fn of_array(&mut self, node: NodeId, depth: usize) -> Option<Sums> {
        if let Some(value) = self.compiled.nodes.constant(node) {
            let entries = Vec::from_iter((value != 0.0).then_some((ONE, value)));
            return Some(Sums { starts: vec![0, entries.len()], entries });
        }
        let parts = analyse(self.compiled, node, None, |_| true)?;
        if let [Part { layout: Layout::Own | Layout::Single, source, .. }] = parts[..]
            && source == node
        {
            return self.of_operation(node, depth);
        }
        let mut expanded = Vec::new();
        for part in &parts {
            let is_data = matches!(part.layout, Layout::Data);
            let source = (!is_data).then(|| self.expand(part.source, depth));
            expanded.push((source, self.expand(part.factor, depth)));
        }
        let (compiled, mut entries) = (&*self.compiled, 0.0);
        for (part, (source, factor)) in parts.iter().zip(&expanded) {
            let (rows, width) = (compiled.size(node), compiled.size(part.source));
            let uses = match &part.layout {
                Layout::Product(matrix) => {
                    matrix.as_sparse().map_or(rows * width, |own| own.entries.len())
                }
                _ => rows,
            };
            let length = source.as_ref().map_or(1.0, |own| own.entries.len() as f64 / width as f64);
            entries += uses as f64 * length * factor.entries.len() as f64;
        }
        // Finding this out by trying would take a gigabyte.
        (entries <= ENTRY_LIMIT as f64).then_some(())?;
        self.algebra.collect(compiled.size(node), |algebra, row, _| {
            for (part, (source, factor)) in parts.iter().zip(&expanded) {
                let weight = part.weights.as_ref().map_or(1.0, |weights| weights[row]);
                let Some(source) = source else {
                    algebra.add(weight, factor.row(0));
                    continue;
                };
                let mut add = |(index, entry): (usize, f64)| {
                    algebra.add_product(weight * entry, source.row(index), factor.row(0))
                };
                match &part.layout {
                    Layout::Gather(list) => add((compiled.nodes.indices(*list)[row] as usize, 1.0)),
                    Layout::Product(matrix) => match matrix.as_sparse() {
                        Some(sparse) => sparse.row(row).iter().copied().try_for_each(add),
                        None => {
                            let dense = matrix.as_matrix(compiled.size(part.source));
                            dense.row(row).iter().copied().enumerate().try_for_each(add)
                        }
                    },
                    _ => add((row, 1.0)),
                }?;
            }
            Some(())
        })
    }

    /// Expands an operation that the affine analysis leaves alone.
    fn of_operation(&mut self, node: NodeId, depth: usize) -> Option<Sums> {
        let (op, size) = (self.compiled.op(node), self.compiled.size(node));
        let given = self.compiled.nodes[node].arguments.clone();
        let power = match op {
            Op::Input(start) => return self.of_input(start as usize, size),
            Op::Map(Map::Sqrt) => Some(0.5),
            Op::Map(Map::Reciprocal) => Some(-1.0),
            Op::Map(Map::Power) => Some(self.compiled.nodes.constant(given[1])?),
            Op::Map(Map::Select) if self.compiled.is_constant(given[0]) => None,
            Op::Whole(Whole::Recurrence) => None,
            Op::Map(Map::Add | Map::Subtract | Map::Multiply)
            | Op::Reduce(Reduce::Sum | Reduce::Dot)
            | Op::Whole(Whole::MatrixProduct { transposed: [false, false], .. })
            | Op::Slice(_)
            | Op::Assemble { .. }
            | Op::Gather(_)
            | Op::Scatter(_) => None,
            Op::Product(matrix) => {
                let matrix = self.compiled.nodes.tables.data[matrix as usize].clone();
                let (source, length) = (self.expand(given[0], depth), self.compiled.size(given[0]));
                return self.algebra.collect(1, |algebra, _, _| {
                    (0..length).for_each(|at| algebra.add(matrix.values()[at], source.row(at)));
                    Some(())
                });
            }
            _ => return None,
        };
        let own: Vec<Rc<Sums>> = given.iter().map(|&each| self.expand(each, depth)).collect();
        if let Some(power) = power {
            return self.of_power(&own[0], size, power);
        }
        let compiled = &*self.compiled;
        let length = |argument: usize| compiled.size(given[argument]);
        // For sums into places: the argument and entry of everything that goes to each.
        let mut sources = Vec::new();
        if let Op::Assemble { starts: list, .. } | Op::Scatter(list) = op {
            sources.resize(size, SmallVec::<[(usize, usize); 1]>::new());
            for (number, &place) in compiled.nodes.indices(list).iter().enumerate() {
                match op {
                    Op::Scatter(_) => sources[place as usize].push((0, number)),
                    _ => (0..length(number))
                        .for_each(|at| sources[place as usize + at].push((number, at))),
                }
            }
        }
        self.algebra.collect(size, |algebra, row, before| {
            let at = |argument: usize| own[argument].row(row);
            match op {
                Op::Map(Map::Multiply) => algebra.add_product(1.0, at(0), at(1))?,
                Op::Map(Map::Select) => algebra.add(1.0, at(if at(0).is_empty() { 2 } else { 1 })),
                Op::Map(map) => {
                    algebra.add(1.0, at(0));
                    algebra.add(if map == Map::Add { 1.0 } else { -1.0 }, at(1));
                }
                Op::Slice(start) => algebra.add(1.0, own[0].row(start as usize + row)),
                Op::Gather(list) => {
                    algebra.add(1.0, own[0].row(compiled.nodes.indices(list)[row] as usize));
                }
                Op::Reduce(Reduce::Sum) => {
                    (0..length(0)).for_each(|at| algebra.add(1.0, own[0].row(at)));
                }
                Op::Reduce(_) => (0..length(0))
                    .try_for_each(|at| algebra.add_product(1.0, own[0].row(at), own[1].row(at)))?,
                Op::Whole(Whole::MatrixProduct { rows, inner, .. }) => {
                    let (rows, inner) = (rows as usize, inner as usize);
                    for step in 0..inner {
                        let left = own[0].row(row % rows + step * rows);
                        algebra.add_product(1.0, left, own[1].row(step + row / rows * inner))?;
                    }
                }
                Op::Whole(_) => {
                    algebra.add(1.0, at(0));
                    for lag in (1..own.len()).filter(|&lag| lag <= row) {
                        // An unknown coefficient would make a new monomial for every pair of steps.
                        compiled.is_constant(given[lag]).then_some(())?;
                        algebra.add_product(1.0, at(lag), before.row(row - lag))?;
                    }
                    // Differences of levels cancel, but for rounding. The input's entries are first.
                    let mut inputs = at(0).iter().map(|input| 8.0 * f64::EPSILON * input.1.abs());
                    algebra.row.retain(|sum| inputs.next().is_none_or(|least| sum.1.abs() > least));
                }
                _ => {
                    sources[row].iter().for_each(|&(from, at)| algebra.add(1.0, own[from].row(at)))
                }
            }
            Some(())
        })
    }

    fn of_input(&mut self, start: usize, size: usize) -> Option<Sums> {
        let place = self.structure.unknowns.partition_point(|unknown| unknown.places.end <= start);
        let Unknown { variable, support, ref bounds, .. } = *self.structure.unknowns.get(place)?;
        let is_positive = support == Support::Simplex || bounds.iter().all(|own| own[0] >= 0.0);
        self.is_positive.insert(variable, is_positive);
        let values = self.bases(size, |index| Base::Value { variable, place: start + index });
        let Some(series) = self.structure.series.iter().find(|own| own.variable == variable) else {
            return Some(values);
        };
        self.algebra.collect(size, |algebra, step, _| {
            algebra.add(1.0, values.row(step));
            let lags = (0..step).rev().zip(&series.coefficients);
            lags.for_each(|(earlier, weight)| algebra.add(-weight, values.row(earlier)));
            Some(())
        })
    }

    fn of_power(&mut self, base: &Sums, size: usize, power: f64) -> Option<Sums> {
        // The root of `x²` is not `x`.
        let allows = |factor: &Factor| {
            power == power.round()
                || matches!(factor.base, Base::Value { variable, .. } if self.is_positive[&variable])
        };
        self.algebra.collect(size, |algebra, row, _| {
            let &[(number, weight)] = base.row(row) else { return None };
            let mut monomial = algebra.monomials[number as usize].clone();
            (monomial.iter().all(allows) && weight.powf(power).is_finite()).then_some(())?;
            monomial.iter_mut().for_each(|factor| factor.power *= power);
            let number = algebra.number(monomial);
            algebra.add_one(number, weight.powf(power));
            Some(())
        })
    }
}
