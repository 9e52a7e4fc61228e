//! What a model can compute from values on their own scale: simulations, pointwise log likelihoods
//! and any of its expressions.

use std::sync::Arc;

use super::Model;
use super::programs::{cached, compile};
use crate::builder::{BuildError, Problem};
use crate::compile::{Machine, Program, Source};
use crate::distribution::{Law, Values, batch_shape};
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
        let nothing = vec![0.0; self.shared.width];
        self.simulate_from(&nothing, false, rng)
    }

    /// Draws new data given a draw's reported values.
    pub fn simulate_given(&self, draw: &[f64], rng: &mut Stream) -> Result<Simulation, BuildError> {
        let simulation = self.simulate_from(draw, true, rng)?;
        Ok(Simulation { values: draw.to_vec(), ..simulation })
    }

    fn simulate_from(
        &self,
        draw: &[f64],
        is_given: bool,
        rng: &mut Stream,
    ) -> Result<Simulation, BuildError> {
        let mut simulator = self.simulator(&vec![is_given; self.shared.width])?;
        let values = simulator.draw(draw, rng)?;
        let observed = self.shared.graph.with_role(Role::Observed);
        let observed =
            observed.map(|(_, each)| (each.name.clone(), values[each.places.clone()].to_vec()));
        Ok(Simulation {
            observed: observed.collect(),
            values: values[..self.shared.width].to_vec(),
        })
    }

    /// Draws the data, and those parameter values that are not flagged as given, with one flag for
    /// each name. A parameter may be given in part only if its prior makes the parts independent.
    pub fn simulator(&self, is_given: &[bool]) -> Result<Simulator, BuildError> {
        let graph = &self.shared.graph;
        check_length("the list of flags", is_given.len(), self.shared.width)?;
        let term = graph.with_role(Role::Term).next().map(|(_, term)| term);
        let refuse = |term: &Variable| {
            Err(Problem::Unsupported("an extra term cannot be simulated".into()).within(&term.name))
        };
        let children = match term {
            Some(term) if !is_given.contains(&true) => return refuse(term),
            Some(_) => graph.children(),
            None => Vec::new(),
        };
        for (index, variable) in graph.with_role(Role::Parameter) {
            let flags = &is_given[variable.places.clone()];
            if !flags.contains(&false) {
                continue;
            }
            let children = children.get(index).into_iter().flatten();
            let mut children = children.map(|&child| &graph.variables[child]);
            if let Some(term) = children.find(|child| child.role == Role::Term) {
                return refuse(term);
            }
            let is_joint = matches!(variable.law, Some(Law::Ordered(_) | Law::HiddenMarkov { .. }));
            let parts = if is_joint {
                1
            } else {
                batch_shape(variable.shape, variable.event.rank()).size()
            };
            if flags.iter().enumerate().any(|(at, &flag)| flag != flags[at % parts]) {
                let message = "its prior is joint, so new values cannot be drawn apart from the \
                               fitted ones; include them in the model that is fitted";
                return Err(Problem::Unsupported(message.into()).within(&variable.name));
            }
        }
        Ok(Simulator {
            model: self.clone(),
            is_given: is_given.into(),
            machines: vec![Machine::default(); graph.variables.len()],
            values: vec![0.0; self.shared.full_width],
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

/// Makes many simulations in which the same values are given; see [`Model::simulator`].
#[derive(Clone, Debug)]
pub struct Simulator {
    model: Model,
    is_given: Arc<[bool]>,
    machines: Vec<Machine<f64>>,
    values: Vec<f64>,
}

impl Simulator {
    /// Takes the given values from `draw`, and fills in each other variable given those before it.
    /// Returns the reported values, followed by those of each observed variable.
    pub fn draw(&mut self, draw: &[f64], rng: &mut Stream) -> Result<&[f64], BuildError> {
        let Self { model, is_given, machines, values } = self;
        let graph = &model.shared.graph;
        check_length("a draw", draw.len(), model.shared.width)?;
        values[..draw.len()].copy_from_slice(draw);
        let compile = || graph.variables.iter().map(|each| model.arguments_of(each)).collect();
        let programs =
            model.shared.simulation.get_or_init(compile).as_ref().map_err(Clone::clone)?;
        for ((variable, program), machine) in graph.variables.iter().zip(programs).zip(machines) {
            let places = variable.places.clone();
            let flags =
                if variable.role == Role::Parameter { &is_given[places.clone()] } else { &[] };
            let is_wanted = variable.role != Role::Parameter || flags.contains(&false);
            let Some(program) = program.as_ref().filter(|_| is_wanted) else { continue };
            machine.run(program, values, &[]);
            let result = &mut values[places.clone()];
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
            places.zip(flags).filter(|pair| *pair.1).for_each(|(at, _)| values[at] = draw[at]);
        }
        Ok(values)
    }
}
