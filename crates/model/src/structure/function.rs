//! Evaluating the parts of a structure at a draw.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Base, Factor, Form, Series};
use crate::compile::{Machine, Program, schedule};
use crate::graph::{Graph, NodeId, Nodes, Op};

/// Compiled expressions of a draw's values. Clones share the program.
#[derive(Clone)]
pub struct Function {
    shared: Arc<Shared>,
    machine: Machine<f64>,
}

struct Shared {
    program: Program,
    unknowns: Vec<usize>,
    inputs: Vec<Range<usize>>,
}

impl Function {
    /// Compiles `outputs` of a graph that was lowered from a draw of `width` values.
    pub(crate) fn new(graph: &Graph, nodes: Nodes, width: usize, outputs: &[NodeId]) -> Self {
        let (mut pending, mut seen) = (outputs.to_vec(), FxHashSet::default());
        let mut starts = FxHashSet::default();
        while let Some(node) = pending.pop() {
            if let Op::Input(start) = nodes[node].op {
                starts.insert(start as usize);
            }
            pending.extend(nodes[node].arguments.iter().filter(|&&next| seen.insert(next)));
        }
        let used = graph.with_role(crate::graph::Role::Parameter);
        let used = used.filter(|(_, each)| !each.places.is_empty());
        let used = used.filter(|(_, each)| starts.contains(&each.places.start));
        let (unknowns, inputs) = used.map(|(number, each)| (number, each.places.clone())).unzip();
        let shared = Shared { program: schedule(nodes, width, outputs), unknowns, inputs };
        Self { shared: Arc::new(shared), machine: Machine::default() }
    }

    /// The parameters that it uses, in order.
    pub fn unknowns(&self) -> &[usize] {
        &self.shared.unknowns
    }

    /// Computes the outputs at `draw`, of which it reads only its own unknowns.
    pub fn run(&mut self, draw: &[f64]) -> &Self {
        self.machine.run_on_parts(&self.shared.program, draw, &self.shared.inputs);
        self
    }

    /// An output of the last [`run`](Self::run).
    pub fn output(&self, index: usize) -> &[f64] {
        self.machine.output(&self.shared.program, index)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Function({:?})", self.unknowns())
    }
}

/// Evaluates the monomials of a form at a draw.
#[derive(Clone, Debug, Default)]
pub struct Products {
    /// A monomial and a place in the draw, for factors of power 1.
    linear: Vec<(u32, u32)>,
    others: Vec<(usize, Factor)>,
    functions: Vec<Function>,
    series: Vec<Series>,
    /// The draw with levels in place of those series.
    levels: Vec<f64>,
    values: Vec<f64>,
}

impl Products {
    /// For the whole monomials.
    pub fn new(form: &Form) -> Self {
        Self::with_factors(form, |_| true)
    }

    /// For the monomials with only the factors that are `kept`.
    pub fn with_factors(form: &Form, kept: impl Fn(&Factor) -> bool) -> Self {
        let (mut linear, mut others) = (Vec::new(), Vec::new());
        for (number, monomial) in form.monomials.iter().enumerate() {
            for &factor in monomial.iter().filter(|factor| kept(factor)) {
                match factor {
                    Factor { base: Base::Value { place, .. }, power: 1.0 } => {
                        linear.push((number as u32, place as u32));
                    }
                    _ => others.push((number, factor)),
                }
            }
        }
        let (functions, values) = (form.functions.clone(), vec![1.0; form.monomials.len()]);
        Self { linear, others, functions, series: form.series.clone(), levels: Vec::new(), values }
    }

    /// The value of each monomial at `draw`.
    pub fn evaluate(&mut self, draw: &[f64]) -> &[f64] {
        for function in &mut self.functions {
            function.run(draw);
        }
        if !self.series.is_empty() {
            draw.clone_into(&mut self.levels);
            self.series.iter().for_each(|own| own.accumulate(&mut self.levels[own.places.clone()]));
        }
        let draw = if self.series.is_empty() { draw } else { &self.levels };
        self.values.fill(1.0);
        for &(number, place) in &self.linear {
            self.values[number as usize] *= draw[place as usize];
        }
        for &(number, Factor { base, power }) in &self.others {
            let base = match base {
                Base::Value { place, .. } => draw[place],
                Base::Function { function, index } => self.functions[function].output(0)[index],
            };
            self.values[number] *= match power {
                1.0 => base,
                -1.0 => base.recip(),
                -2.0 => (base * base).recip(),
                0.5 => base.sqrt(),
                -0.5 => base.sqrt().recip(),
                _ => base.powf(power),
            };
        }
        &self.values
    }

    /// The result of the last [`evaluate`](Self::evaluate).
    pub fn values(&self) -> &[f64] {
        &self.values
    }
}
