//! The model builder: ordinary Rust writes the graph, and gradients are derived from it.

mod array;
mod coordinates;
mod error;
mod expr;
mod ode;
mod operand;
mod operation;

use std::cell::RefCell;
use std::sync::Arc;

pub(crate) use array::{common_shape, log_sum_exp};
pub(crate) use error::check_indices;
pub use error::{BuildError, Problem};
pub use expr::Expr;
pub use operand::{Number, Operand};
pub use operation::Operation;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::Model;
use crate::distribution::{Distribution, Event, Expansion, Law};
use crate::graph::{
    Coordinates, Dimension, Graph, NodeId, Nodes, Op, Role, SIZE_LIMIT, Shape, Variable, Whole,
};

/// A model under construction; see [`Model::builder`].
///
/// No method fails or panics. The first mistake is kept, and [`build`](Self::build) reports it.
#[derive(Default)]
pub struct Builder {
    pub(crate) graph: RefCell<Graph>,
    names: RefCell<FxHashMap<String, usize>>,
    error: RefCell<Option<BuildError>>,
}

/// The extent of one axis: a length, or a labelled dimension from [`Builder::dimension`].
#[derive(Clone, Copy)]
pub struct Axis<'m> {
    length: usize,
    dimension: Option<(&'m Builder, usize)>,
}

impl From<usize> for Axis<'_> {
    fn from(length: usize) -> Self {
        Self { length, dimension: None }
    }
}

/// One axis or two: `8`, `(3, 4)`, `school` or `(school, 4)`.
pub struct Axes<'m>(Axis<'m>, Option<Axis<'m>>);

impl<'m, A: Into<Axis<'m>>> From<A> for Axes<'m> {
    fn from(axis: A) -> Self {
        Self(axis.into(), None)
    }
}

impl<'m, A: Into<Axis<'m>>, B: Into<Axis<'m>>> From<(A, B)> for Axes<'m> {
    fn from((rows, columns): (A, B)) -> Self {
        Self(rows.into(), Some(columns.into()))
    }
}

impl Axes<'_> {
    fn shape(&self) -> Shape {
        let rows = self.0.length;
        self.1.map_or(Shape::Vector(rows), |columns| Shape::Matrix(rows, columns.length))
    }
}

impl Builder {
    /// An unknown, with the shape of its prior's arguments and the transform for its support.
    pub fn param<'m>(&'m self, name: &str, prior: Distribution<'m>) -> Expr<'m> {
        self.parameter(name, None, prior)
    }

    /// A vector or matrix of unknowns. With a prior on vectors, `axes` counts the rows of a matrix
    /// that has one draw in each.
    pub fn params<'m>(
        &'m self,
        name: &str,
        axes: impl Into<Axes<'m>>,
        prior: Distribution<'m>,
    ) -> Expr<'m> {
        let axes = axes.into();
        let parameter = self.parameter(name, Some(axes.shape()), prior);
        self.label(name, axes);
        parameter
    }

    /// Data, and its distribution. With a distribution on vectors, each row of a matrix is one
    /// observation. Returns the data as an expression.
    pub fn observe<'m>(
        &'m self,
        name: &str,
        likelihood: Distribution<'m>,
        data: impl Into<Operand<'m>>,
    ) -> Expr<'m> {
        let (law, value) = (likelihood.into_law(self), self.value(data));
        self.random(name, Role::Observed, law, value, None)
    }

    /// Data with a name, by which messages refer to it and [`Model::with_data`] replaces it.
    pub fn data<'m>(&'m self, name: &str, data: impl Into<Operand<'m>>) -> Expr<'m> {
        let value = self.value(data);
        self.declare(name, Role::Data, self.leaf(Op::Variable, value.shape()), value, |_| {})
    }

    /// Reports an expression with every draw.
    pub fn derived<'m>(&'m self, name: &str, value: impl Into<Operand<'m>>) -> Expr<'m> {
        let value = self.value(value);
        self.declare(name, Role::Derived, value, value, |_| {})
    }

    /// Adds the sum of an expression to the log density.
    pub fn term<'m>(&'m self, name: &str, log_density: impl Into<Operand<'m>>) {
        let value = self.value(log_density);
        self.declare(name, Role::Term, value, value, |term| term.log_density = Some(value.node));
    }

    /// A number or unnamed data as an expression.
    pub fn value<'m>(&'m self, value: impl Into<Operand<'m>>) -> Expr<'m> {
        value.into().into_expr(self)
    }

    /// An axis whose labels replace the numbers in names, as in `theta[Choate]`.
    pub fn dimension(&self, name: &str, labels: impl IntoIterator<Item: ToString>) -> Axis<'_> {
        let labels: Vec<String> = labels.into_iter().map(|label| label.to_string()).collect();
        let mut seen = FxHashSet::default();
        let is_taken = self.graph.borrow().dimensions.iter().any(|known| known.name == name);
        let repeat = labels.iter().map(String::as_str).find(|&label| !seen.insert(label));
        if let Some(repeat) = is_taken.then_some(name).or(repeat) {
            self.fail(Problem::Duplicate(repeat.to_string()));
            self.blame(name);
        }
        let (length, dimensions) = (labels.len(), &mut self.graph.borrow_mut().dimensions);
        dimensions.push(Dimension { name: name.to_string(), labels });
        Axis { length, dimension: Some((self, dimensions.len() - 1)) }
    }

    /// Gives the variable `name` these axes, from the first.
    pub fn label<'m>(&'m self, name: &str, axes: impl Into<Axes<'m>>) {
        let Axes(rows, columns) = axes.into();
        let index = self.names.borrow().get(name).copied();
        let outcome = index.ok_or(Problem::Unknown { kind: "variable" }).and_then(|index| {
            let variable = &mut self.graph.borrow_mut().variables[index];
            let lengths = match variable.shape {
                Shape::Scalar => [None, None],
                Shape::Vector(length) => [Some(length), None],
                Shape::Matrix(rows, columns) => [Some(rows), Some(columns)],
            };
            for (place, axis) in [Some(rows), columns].into_iter().flatten().enumerate() {
                if lengths[place] != Some(axis.length) {
                    let (length, shape) = (axis.length, variable.shape);
                    return Err(Problem::Shape(format!(
                        "an axis of {length} does not fit {shape}"
                    )));
                }
                if axis.dimension.is_some_and(|(builder, _)| !std::ptr::eq(builder, self)) {
                    return Err(Problem::Foreign);
                }
                variable.dimensions[place] = axis.dimension.map(|(_, dimension)| dimension);
            }
            Ok(())
        });
        if let Err(problem) = outcome {
            self.fail(problem);
            self.blame(name);
        }
    }

    /// Applies an operation of your own.
    pub fn apply<'m>(
        &'m self,
        operation: impl Operation + 'static,
        arguments: &[Expr<'m>],
    ) -> Expr<'m> {
        let arguments: Vec<Expr<'m>> = arguments.iter().map(|&each| self.value(each)).collect();
        let shapes: Vec<Shape> = arguments.iter().map(|each| each.shape()).collect();
        match operation.shape(&shapes) {
            Err(message) => self.fail(Problem::Shape(message)),
            Ok(shape) => {
                let number = {
                    let operations = &mut self.graph.borrow_mut().nodes.tables.operations;
                    operations.push(Arc::new(operation));
                    operations.len() as u32 - 1
                };
                self.node(Op::Whole(Whole::Custom(number)), &arguments, shape)
            }
        }
    }

    /// Applies a function of your own value by value. It returns its value and its derivative in
    /// each argument.
    pub fn elementwise<'m, const N: usize>(
        &'m self,
        arguments: [Expr<'m>; N],
        function: impl Fn([f64; N]) -> (f64, [f64; N]) + Send + Sync + 'static,
    ) -> Expr<'m> {
        let (arguments, operation) =
            (arguments.map(|each| self.value(each)), operation::Elementwise(function));
        let shape = operation.shape(&arguments.map(Expr::shape));
        let aligned = shape.map(|shape| array::align(&arguments, shape));
        self.apply(operation, aligned.as_deref().unwrap_or(&arguments))
    }

    /// Checks the model and its data.
    pub fn build(self) -> Result<Model, BuildError> {
        match self.error.into_inner() {
            Some(error) => Err(error),
            None => Model::new(self.graph.into_inner()),
        }
    }

    pub(crate) fn expr(&self, add: impl FnOnce(&mut Nodes) -> NodeId) -> Expr<'_> {
        Expr { builder: self, node: add(&mut self.graph.borrow_mut().nodes) }
    }

    pub(crate) fn node<'m>(&'m self, op: Op, arguments: &[Expr<'m>], shape: Shape) -> Expr<'m> {
        // The left factor of a product is the one array that is never spelt out.
        let exempt = usize::from(matches!(op, Op::Whole(Whole::MatrixProduct { .. })));
        let result = (!matches!(op, Op::Variable(_))).then_some(shape);
        let mut shapes = arguments[exempt..].iter().map(|each| each.shape()).chain(result);
        // An empty matrix may still have a long side.
        let is_large = |shape: &Shape| {
            let (rows, columns) = shape.as_row();
            shape.size().max(rows).max(columns) > SIZE_LIMIT
        };
        if let Some(large) = shapes.find(is_large) {
            return self.fail(Problem::TooLarge(large));
        }
        let arguments: SmallVec<[NodeId; 4]> = arguments.iter().map(|each| each.node).collect();
        self.expr(|nodes| nodes.add(op, &arguments, shape))
    }

    /// A leaf that belongs to the variable about to be declared.
    fn leaf(&self, op: fn(u32) -> Op, shape: Shape) -> Expr<'_> {
        let number = self.graph.borrow().variables.len() as u32;
        self.node(op(number), &[], shape)
    }

    /// Keeps the first mistake, and returns a stand-in with which building can go on.
    pub(crate) fn fail(&self, problem: Problem) -> Expr<'_> {
        self.error.borrow_mut().get_or_insert(BuildError { variable: None, problem });
        self.value(f64::NAN)
    }

    /// Names the variable in a mistake that has none yet.
    fn blame(&self, name: &str) {
        if let Some(error) = &mut *self.error.borrow_mut() {
            error.variable.get_or_insert_with(|| name.to_string());
        }
    }

    /// Declares a variable that has a distribution.
    fn random<'m>(
        &'m self,
        name: &str,
        role: Role,
        law: Law,
        value: Expr<'m>,
        coordinates: Option<Coordinates>,
    ) -> Expr<'m> {
        let node = self.leaf(Op::Variable, value.shape());
        let Expansion { log_density, checks, components } = law.expand(node, role);
        let (support, canonical) = (law.support(self), law.canonical(self));
        let bounds = [support.lower, support.upper].map(|bound| {
            bound.filter(|_| role == Role::Parameter).map(|bound| bound.align(value.shape()).node)
        });
        self.declare(name, role, node, value, |variable| {
            (variable.law, variable.canonical) = (Some(law), Some(canonical));
            (variable.log_density, variable.coordinates) = (Some(log_density), coordinates);
            (variable.checks, variable.event) = (checks, support.event);
            (variable.is_discrete, variable.bounds) = (support.is_discrete, bounds);
            variable.components = components;
        })
    }

    fn declare<'m>(
        &'m self,
        name: &str,
        role: Role,
        node: Expr<'m>,
        value: Expr<'m>,
        complete: impl FnOnce(&mut Variable),
    ) -> Expr<'m> {
        let mut variable = Variable {
            name: name.to_string(),
            role,
            shape: node.shape(),
            dimensions: [None; 2],
            node: node.node,
            value: value.node,
            law: None,
            log_density: None,
            places: 0..0,
            coordinates: None,
            checks: Vec::new(),
            event: Event::Scalar,
            is_discrete: false,
            bounds: [None; 2],
            components: Vec::new(),
            canonical: None,
        };
        complete(&mut variable);
        let number = self.graph.borrow().variables.len();
        self.graph.borrow_mut().variables.push(variable);
        if self.names.borrow_mut().insert(name.to_string(), number).is_some() {
            self.fail(Problem::Duplicate(name.to_string()));
        }
        self.blame(name);
        node
    }
}
