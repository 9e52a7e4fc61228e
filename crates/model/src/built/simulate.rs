//! What a model can compute from values on their own scale: simulations, pointwise log likelihoods
//! and any of its expressions.

use std::sync::Arc;

use super::Model;
use super::programs::{cached, compile};
use crate::builder::{BuildError, Problem};
use crate::compile::{Machine, Program, Source};
use crate::distribution::Values;
use crate::graph::{NodeId, Role, Variable};
use crate::lanes::Lanes;
use crate::random::Stream;

/// One joint draw of parameters and data.
#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    /// The reported values, one for each of the model's names.
    pub values: Vec<f64>,
    /// Each observed variable's name and values, as [`Model::with_data`] takes them.
    pub observed: Vec<(String, Vec<f64>)>,
}

/// Some of a model's expressions, compiled as functions of a draw's reported values.
#[derive(Clone)]
pub struct Evaluation {
    program: Arc<Program>,
    model: Model,
    single: Machine<f64>,
    batch: Machine<Lanes>,
}

impl Evaluation {
    /// The number of values in all the expressions.
    pub fn size(&self) -> usize {
        self.program.output_size()
    }

    /// Writes the expressions' values at `draw`, end to end.
    pub fn evaluate(&mut self, draw: &[f64], results: &mut [f64]) -> Result<(), BuildError> {
        self.check(draw.len(), results.len())?;
        self.single.run(&self.program, draw, &[]);
        self.single.read(&self.program, 0, results);
        Ok(())
    }

    /// The same for a batch of draws.
    pub fn evaluate_batch(
        &mut self,
        draws: &[Lanes],
        results: &mut [Lanes],
    ) -> Result<(), BuildError> {
        self.check(draws.len(), results.len())?;
        self.batch.run(self.model.level, &self.program, draws, &[]);
        self.batch.read(&self.program, 0, results);
        Ok(())
    }

    fn check(&self, draw: usize, results: usize) -> Result<(), BuildError> {
        check_length("a draw", draw, self.model.shared.width)?;
        check_length("the result", results, self.size())
    }
}

fn check_length(what: &str, found: usize, wanted: usize) -> Result<(), BuildError> {
    if found == wanted {
        return Ok(());
    }
    Err(BuildError {
        variable: None,
        problem: Problem::Shape(format!("{what} has {wanted} values, not {found}")),
    })
}

impl Model {
    /// Compiles nodes of this model's [`structure`](Self::structure).
    pub fn evaluation(&self, nodes: &[NodeId]) -> Result<Evaluation, BuildError> {
        let graph = &self.shared.graph;
        if nodes.iter().any(|node| node.index() >= graph.nodes.iter().len()) {
            return Err(BuildError { variable: None, problem: Problem::Foreign });
        }
        let outputs = nodes.iter().map(|&node| ("an expression", node));
        let program = Arc::new(compile(graph, Source::Draw, self.shared.width, outputs)?);
        Ok(Evaluation {
            program,
            model: self.clone(),
            single: Machine::default(),
            batch: Machine::default(),
        })
    }

    /// The log likelihood of each observation at a draw's reported values: one for each value or
    /// row of each observed variable in turn.
    pub fn log_likelihood(&self, draw: &[f64]) -> Result<Vec<f64>, BuildError> {
        let (graph, width) = (&self.shared.graph, self.shared.width);
        check_length("a draw", draw.len(), width)?;
        let program = cached(&self.shared.log_likelihood, || {
            let observed = graph.with_role(Role::Observed);
            compile(
                graph,
                Source::Draw,
                width,
                observed.filter_map(|(_, each)| Some((&*each.name, each.log_density?))),
            )
        });
        let (program, mut machine) = (program.map_err(Clone::clone)?, Machine::<f64>::default());
        let mut terms = vec![0.0; program.output_size()];
        machine.run(program, draw, &[]);
        machine.read(program, 0, &mut terms);
        Ok(terms)
    }

    /// Draws parameters from the prior, and data given them. Every prior must be proper, and the
    /// model must have no extra term.
    pub fn simulate(&self, rng: &mut Stream) -> Result<Simulation, BuildError> {
        if let Some((_, term)) = self.shared.graph.with_role(Role::Term).next() {
            return Err(
                Problem::Unsupported("an extra term cannot be simulated".into()).within(&term.name)
            );
        }
        self.simulate_from(
            vec![0.0; self.shared.full_width],
            &[Role::Parameter, Role::Derived, Role::Observed],
            rng,
        )
    }

    /// Draws new data given a draw's reported values.
    pub fn simulate_given(&self, draw: &[f64], rng: &mut Stream) -> Result<Simulation, BuildError> {
        check_length("a draw", draw.len(), self.shared.width)?;
        let mut values = draw.to_vec();
        values.resize(self.shared.full_width, 0.0);
        self.simulate_from(values, &[Role::Observed], rng)
    }

    /// Fills in the variables with these roles, each given those before it.
    fn simulate_from(
        &self,
        mut values: Vec<f64>,
        roles: &[Role],
        rng: &mut Stream,
    ) -> Result<Simulation, BuildError> {
        let graph = &self.shared.graph;
        let programs = self
            .shared
            .simulation
            .get_or_init(|| graph.variables.iter().map(|each| self.arguments_of(each)).collect());
        for (variable, program) in
            graph.variables.iter().zip(programs.as_ref().map_err(Clone::clone)?)
        {
            let Some(program) = program.as_ref().filter(|_| roles.contains(&variable.role)) else {
                continue;
            };
            let mut machine = Machine::<f64>::default();
            machine.run(program, &values, &[]);
            let result = &mut values[variable.places.clone()];
            let Some(law) = &variable.canonical else {
                machine.read(program, 0, result);
                continue;
            };
            let mut outputs = (0..).map(|index| machine.output(program, index));
            let law = law.clone().map(&mut |node| Values {
                shape: graph.nodes[node].shape,
                values: outputs.next().unwrap_or_default(),
            });
            law.draw(variable.shape, variable.event.rank(), rng, result).ok_or_else(|| {
                let message = match law.is_proper() {
                    true => "no finite value could be drawn with these arguments",
                    false => "a flat prior cannot be simulated; give it a proper one",
                };
                Problem::Unsupported(message.into()).within(&variable.name)
            })?;
        }
        let observed = graph
            .with_role(Role::Observed)
            .map(|(_, each)| (each.name.clone(), values[each.places.clone()].to_vec()));
        Ok(Simulation {
            observed: observed.collect(),
            values: values[..self.shared.width].to_vec(),
        })
    }

    /// The program for a random variable's arguments, or for a derived one's value.
    fn arguments_of(&self, variable: &Variable) -> Result<Option<Program>, BuildError> {
        let mut nodes = Vec::new();
        match (&variable.canonical, variable.role) {
            (Some(law), _) => drop(law.clone().map(&mut |node| nodes.push(node))),
            (None, Role::Derived) => nodes.push(variable.node),
            (None, _) => return Ok(None),
        }
        let outputs = nodes.into_iter().map(|node| (variable.name.as_str(), node));
        compile(&self.shared.graph, Source::DrawAndData, self.shared.full_width, outputs).map(Some)
    }
}
