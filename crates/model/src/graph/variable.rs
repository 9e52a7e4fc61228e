//! The named parts of a model.

use std::ops::Range;

use super::{NodeId, Nodes, Op, Shape};
use crate::distribution::{Check, Event, Law};

/// A built model's expressions and variables.
#[derive(Clone, Default)]
pub struct Graph {
    /// The expressions.
    pub nodes: Nodes,
    /// The variables, in the order they were declared.
    pub variables: Vec<Variable>,
    /// The labelled dimensions.
    pub dimensions: Vec<Dimension>,
    /// See [`widest_unknown`](Self::widest_unknown).
    widest: Vec<u32>,
}

/// An axis with a label for each place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The axis's name.
    pub name: String,
    /// The labels.
    pub labels: Vec<String>,
}

/// What part a variable plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An unknown with a prior.
    Parameter,
    /// Data with a distribution.
    Observed,
    /// Named data with none.
    Data,
    /// A reported function of the others.
    Derived,
    /// An extra term of the log density.
    Term,
}

/// Something that was given a name.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its part.
    pub role: Role,
    /// Its shape.
    pub shape: Shape,
    /// For each axis, its place in [`Graph::dimensions`] if it has labels.
    pub dimensions: [Option<usize>; 2],
    /// The node by which other expressions refer to it.
    pub node: NodeId,
    /// What that node stands for: the data if there is any, or for a parameter the transform of
    /// its coordinates.
    pub value: NodeId,
    /// Its prior or likelihood.
    pub law: Option<Law>,
    /// Its terms of the log density: one for each independent value or row.
    pub log_density: Option<NodeId>,
    /// Its place in a draw. Reported values come first, and observed data after them.
    pub places: Range<usize>,
    pub(crate) coordinates: Option<Coordinates>,
    pub(crate) checks: Vec<Check>,
    pub(crate) event: Event,
    /// Whether its values are whole numbers.
    pub is_discrete: bool,
    /// A parameter's lower and upper bounds, each of its size or a single value.
    pub(crate) bounds: [Option<NodeId>; 2],
    /// The log density under each component of the outermost mixture in its law.
    pub(crate) components: Vec<NodeId>,
    /// The law with its arguments in the form that draws take.
    pub(crate) canonical: Option<Law>,
}

/// A parameter's unconstrained form.
#[derive(Clone, Debug)]
pub(crate) struct Coordinates {
    pub places: Range<usize>,
    pub log_jacobian: NodeId,
    /// The Cholesky factor that a covariance or correlation matrix is made from.
    pub factor: Option<NodeId>,
    /// The logarithm of a simplex, which stays finite where its values underflow.
    pub logarithm: Option<NodeId>,
    pub standardised: Option<Standardised>,
}

/// A parameter whose coordinates are `location + scale·z`, with a fixed law for `z`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standardised {
    pub location: NodeId,
    pub scale: NodeId,
    /// `z`, and its log density.
    pub standard: NodeId,
    pub log_density: NodeId,
}

impl Graph {
    /// Whether `node` depends on no parameter.
    pub fn is_fixed(&self, node: NodeId) -> bool {
        self.widest_unknown(node) == 0
    }

    /// The size of the largest parameter that `node` depends on, directly or through priors.
    pub(crate) fn widest_unknown(&self, node: NodeId) -> usize {
        self.widest[node.index()] as usize
    }

    /// Works out what each node depends on, once the graph is complete.
    pub(crate) fn trace_unknowns(&mut self) {
        self.widest.clear();
        for (_, node) in self.nodes.iter() {
            // Replaced data comes after its variable, and depends on nothing.
            let of = |node: NodeId| self.widest.get(node.index()).copied().unwrap_or(0);
            let mut widest = node.arguments.iter().map(|&argument| of(argument)).max().unwrap_or(0);
            if let Op::Variable(number) | Op::Free(number) | Op::Standard(number) = node.op {
                let variable = &self.variables[number as usize];
                widest = of(variable.value);
                if let (Role::Parameter, Some(prior)) = (variable.role, variable.law.clone()) {
                    widest = variable.shape.size().max(1) as u32;
                    prior.map(&mut |argument| widest = widest.max(of(argument)));
                }
            }
            self.widest.push(widest);
        }
    }

    /// The parameters that these nodes use directly, in order.
    pub fn unknowns_in(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<usize> {
        let (mut pending, mut seen) = (Vec::from_iter(nodes), rustc_hash::FxHashSet::default());
        let mut unknowns = Vec::new();
        while let Some(node) = pending.pop() {
            if self.is_fixed(node) || !seen.insert(node) {
                continue;
            }
            pending.extend(&self.nodes[node].arguments);
            if let Op::Variable(number) = self.nodes[node].op {
                match &self.variables[number as usize] {
                    Variable { role: Role::Parameter, .. } => unknowns.push(number as usize),
                    named => pending.push(named.value),
                }
            }
        }
        unknowns.sort_unstable();
        unknowns
    }

    /// The parameters that a variable's density involves, with itself if it is one.
    pub fn unknowns_of(&self, variable: &Variable) -> Vec<usize> {
        let own = variable.log_density.map(|terms| [terms, variable.node]);
        self.unknowns_in(own.into_iter().flatten().chain(variable.bounds.into_iter().flatten()))
    }

    /// The place of the variable with this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| variable.name == name)
    }

    /// The variables with this role, and their places.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (usize, &Variable)> {
        self.variables.iter().enumerate().filter(move |(_, variable)| variable.role == role)
    }

    /// The name of each of a variable's values, such as `theta[2]` or `sigma[a,b]`.
    pub fn element_names<'a>(&'a self, variable: &'a Variable) -> impl Iterator<Item = String> {
        let label = move |axis: usize, index: usize| match variable.dimensions[axis] {
            Some(dimension) => self.dimensions[dimension].labels[index].clone(),
            None => (index + 1).to_string(),
        };
        let name = &variable.name;
        (0..variable.shape.size()).map(move |index| match variable.shape {
            Shape::Scalar => name.clone(),
            Shape::Vector(_) => [name, "[", &label(0, index), "]"].concat(),
            Shape::Matrix(rows, _) => {
                format!("{name}[{},{}]", label(0, index % rows), label(1, index / rows))
            }
        })
    }

    /// For each variable, the random variables and extra terms whose density involves it directly.
    ///
    /// They are found on request: a recursion with a variable at each step has a number of them
    /// that grows as the square of its length.
    pub fn children(&self) -> Vec<Vec<usize>> {
        let mut children = vec![Vec::new(); self.variables.len()];
        let mut visitor = vec![usize::MAX; self.nodes.iter().len()];
        for (child, variable) in self.variables.iter().enumerate() {
            let mut pending: Vec<NodeId> = variable.log_density.into_iter().collect();
            while let Some(node) = pending.pop() {
                if std::mem::replace(&mut visitor[node.index()], child) == child {
                    continue;
                }
                pending.extend(&self.nodes[node].arguments);
                if let Op::Variable(parent) = self.nodes[node].op
                    && parent as usize != child
                {
                    children[parent as usize].push(child);
                }
            }
        }
        children
    }
}
