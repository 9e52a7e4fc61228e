//! A built model.

mod centring;
mod conditional;
mod programs;
mod simulate;
mod validate;

use std::sync::{Arc, OnceLock};

pub use conditional::Conditional;
pub use simulate::{Evaluation, Simulation, Simulator};

use crate::builder::{BuildError, Builder, Operand, Problem};
use crate::compile::{Hierarchy, Machine, Program};
use crate::density::{DensityError, LogDensity};
use crate::graph::{Graph, Role, Shape};
use crate::lanes::{LANES, Lanes, Level};

type Compiled = OnceLock<Result<Program, BuildError>>;

/// A posterior made with [`Model::builder`]. Its gradient is compiled on first use, and clones
/// share that and the data.
///
/// Its coordinates are those of each parameter in turn, unconstrained. Its reported values are the
/// parameters and derived quantities, in the order declared.
#[derive(Clone)]
pub struct Model {
    shared: Arc<Shared>,
    form: Arc<Form>,
    /// The settings of the form's hierarchies.
    settings: Arc<[f64]>,
    level: Level,
    /// For the density and for the reported values.
    single: [Machine<f64>; 2],
    batch: [Machine<Lanes>; 2],
}

/// What does not depend on the choice of coordinates.
struct Shared {
    graph: Graph,
    dim: usize,
    /// The number of reported values, and of those and the observed ones together.
    width: usize,
    full_width: usize,
    adaptive: OnceLock<Option<Arc<Form>>>,
    log_likelihood: Compiled,
    simulation: OnceLock<Result<Vec<Option<Program>>, BuildError>>,
}

/// One choice of coordinates, and the programs for it.
#[derive(Default)]
struct Form {
    hierarchies: Vec<Hierarchy>,
    density: Compiled,
    report: Compiled,
    hierarchy_values: Compiled,
}

impl Model {
    /// Starts a model.
    ///
    /// ```
    /// use tercet_model::distribution::{HalfCauchy, Normal};
    /// use tercet_model::{LogDensity, Model};
    ///
    /// let (y, sigma) = ([9.0, -14.0, 3.5], [11.0, 14.0, 9.0]);
    /// let m = Model::builder();
    /// let mu = m.param("mu", Normal::new(0.0, 5.0));
    /// let tau = m.param("tau", HalfCauchy::new(5.0));
    /// let theta = m.params("theta", 3, Normal::new(mu, tau));
    /// m.observe("y", Normal::new(theta, &sigma), &y);
    /// let model = m.build()?;
    /// assert_eq!(model.names(), ["mu", "tau", "theta[1]", "theta[2]", "theta[3]"]);
    /// # Ok::<(), tercet_model::BuildError>(())
    /// ```
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(mut graph: Graph) -> Result<Self, BuildError> {
        let (mut dim, mut ends) = (0, [0; 2]);
        let groups: [&[Role]; 2] = [&[Role::Parameter, Role::Derived], &[Role::Observed]];
        for (index, roles) in groups.into_iter().enumerate() {
            ends[index] = ends[0];
            for variable in
                graph.variables.iter_mut().filter(|variable| roles.contains(&variable.role))
            {
                variable.places = ends[index]..ends[index] + variable.shape.size();
                ends[index] = variable.places.end;
                if let Some(coordinates) = &mut variable.coordinates {
                    coordinates.places = dim..dim + coordinates.places.len();
                    dim = coordinates.places.end;
                }
            }
        }
        graph.trace_unknowns();
        validate::check(&graph, ends[1])?;
        let shared = Shared {
            graph,
            dim,
            width: ends[0],
            full_width: ends[1],
            adaptive: OnceLock::new(),
            log_likelihood: OnceLock::new(),
            simulation: OnceLock::new(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            form: Arc::default(),
            settings: Arc::default(),
            level: Level::best(),
            single: Default::default(),
            batch: Default::default(),
        })
    }

    /// The variables and expressions that the model was built from.
    pub fn structure(&self) -> &Graph {
        &self.shared.graph
    }

    /// The number of values in a draw: one for each name.
    pub fn width(&self) -> usize {
        self.shared.width
    }

    /// The same model with other values for some observed variables or named data, each of the
    /// size that it had.
    pub fn with_data<'a, Name: AsRef<str>, Values: Into<Operand<'a>>>(
        &self,
        replacements: impl IntoIterator<Item = (Name, Values)>,
    ) -> Result<Self, BuildError> {
        let mut graph = self.shared.graph.clone();
        for (name, values) in replacements {
            let (name, kind) = (name.as_ref(), "observed variable or named data");
            let is_data =
                |&index: &usize| matches!(graph.variables[index].role, Role::Observed | Role::Data);
            let index = graph
                .find(name)
                .filter(is_data)
                .ok_or_else(|| Problem::Unknown { kind }.within(name))?;
            let (data, shape) =
                values.into().into_data().ok_or_else(|| Problem::Foreign.within(name))?;
            let wanted = graph.variables[index].shape;
            if shape != wanted && shape != Shape::Vector(wanted.size()) {
                return Err(Problem::Shape(format!("{shape} cannot replace {wanted}")).within(name));
            }
            graph.variables[index].value = graph.nodes.add_data(data, wanted);
        }
        Ok(Self::new(graph)?.at_level(self.level))
    }

    /// Uses these SIMD instructions instead of the widest, to compare levels.
    pub fn at_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    fn check_lengths(
        &self,
        position: usize,
        output: usize,
        wanted: usize,
    ) -> Result<(), DensityError> {
        if (position, output) == (self.shared.dim, wanted) {
            return Ok(());
        }
        let dim = self.shared.dim;
        Err(DensityError::new(format!(
            "slices of {position} and {output} were passed where {dim} and {wanted} are needed"
        )))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let variables = self.shared.graph.variables.iter();
        formatter
            .debug_map()
            .entries(variables.map(|each| (&each.name, (each.role, each.shape))))
            .finish()
    }
}

impl LogDensity for Model {
    fn dim(&self) -> usize {
        self.shared.dim
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        self.check_lengths(position.len(), gradient.len(), self.shared.dim)?;
        let (program, machine) = (self.form.density(&self.shared)?, &mut self.single[0]);
        machine.run(program, position, &self.settings);
        machine.read(program, 1, gradient);
        Ok(machine.output(program, 0)[0])
    }

    fn log_density_batch(
        &mut self,
        positions: &[Lanes],
        gradients: &mut [Lanes],
    ) -> Result<Lanes, DensityError> {
        self.check_lengths(positions.len(), gradients.len(), self.shared.dim)?;
        let (program, machine) = (self.form.density(&self.shared)?, &mut self.batch[0]);
        machine.run(self.level, program, positions, &self.settings);
        machine.read(program, 1, gradients);
        Ok(machine.output(program, 0)[0])
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        self.check_lengths(position.len(), values.len(), self.shared.width)?;
        let (program, machine) = (self.form.report(&self.shared)?, &mut self.single[1]);
        machine.run(program, position, &self.settings);
        machine.read(program, 0, values);
        Ok(())
    }

    fn constrain_batch(
        &mut self,
        positions: &[Lanes],
        values: &mut [Lanes],
    ) -> Result<(), DensityError> {
        self.check_lengths(positions.len(), values.len(), self.shared.width)?;
        let (program, machine) = (self.form.report(&self.shared)?, &mut self.batch[1]);
        machine.run(self.level, program, positions, &self.settings);
        machine.read(program, 0, values);
        Ok(())
    }

    fn names(&self) -> Vec<String> {
        let graph = &self.shared.graph;
        let reported = graph
            .variables
            .iter()
            .filter(|each| matches!(each.role, Role::Parameter | Role::Derived));
        reported.flat_map(|variable| graph.element_names(variable)).collect()
    }

    fn coordinate_names(&self) -> Vec<String> {
        let (graph, mut names) = (&self.shared.graph, Vec::new());
        for variable in &graph.variables {
            match variable.coordinates.as_ref().map_or(0, |coordinates| coordinates.places.len()) {
                free if free == variable.shape.size() => {
                    names.extend(graph.element_names(variable))
                }
                free => names.extend(std::iter::repeat_n(variable.name.clone(), free)),
            }
        }
        names
    }

    fn has_lanes(&self) -> bool {
        true
    }

    fn graph(&self) -> Option<&Graph> {
        Some(self.structure())
    }

    fn cost(&self) -> f64 {
        self.form.density(&self.shared).map_or(0.0, |program| program.cost() / LANES as f64)
    }

    fn explain(&mut self, position: &[f64]) -> Option<String> {
        (position.len() == self.shared.dim)
            .then(|| self.form.explain(&self.shared, position, &self.settings))?
    }

    fn with_adaptive_coordinates(&self) -> Option<Self> {
        let form = self.shared.adaptive.get_or_init(|| {
            let hierarchies = centring::find_hierarchies(&self.shared.graph, self.shared.dim);
            (!hierarchies.is_empty()).then(|| Arc::new(Form { hierarchies, ..Form::default() }))
        });
        let form = form.clone()?;
        let settings = vec![0.0; form.inputs(&self.shared) - self.shared.dim].into();
        Some(Self { form, settings, ..self.clone() })
    }

    fn adapt_coordinates(&mut self, positions: &mut [f64], gradients: &[f64]) -> bool {
        let Some(settings) = centring::recentre(self, positions, gradients) else { return false };
        *self = Self { settings: settings.into(), ..self.clone() };
        true
    }

    fn coordinate_settings(&self) -> Vec<f64> {
        self.settings.to_vec()
    }

    fn with_coordinate_settings(&self, settings: &[f64]) -> Option<Self> {
        let model = self.with_adaptive_coordinates()?;
        (model.settings.len() == settings.len())
            .then(|| Self { settings: settings.into(), ..model })
    }
}

impl From<&BuildError> for DensityError {
    fn from(error: &BuildError) -> Self {
        Self::new(error.clone())
    }
}
