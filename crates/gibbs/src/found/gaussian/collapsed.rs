//! Slices of a Gaussian block's scales and other small parameters, with the block integrated out.
//!
//! Each evaluation costs a factorisation, so after warm-up only the parameters that mixed slowly
//! without it get this update.

use std::sync::{Arc, OnceLock};

use tercet_model::random::Stream;
use tercet_model::structure::{Kind, Support, Unknown};
use tercet_model::{BuildError, Conditional, LogDensity, Model};

use super::{GaussianBlock, Method, design};
use crate::found::context::Context;
use crate::found::rows::dot;
use crate::slice::Slice;
use crate::{Block, GibbsError, State, Variable, read_into};

/// A smaller block says too little about its parameters to hold them back.
const LEAST_BLOCK: usize = 8;
/// The most values of one parameter, and of all together.
const MOST_EACH: usize = 9;
const MOST_VALUES: usize = 24;
/// Above this correlation between successive sweeps, the extra factorisations pay.
const SLOW: f64 = 0.7;

#[derive(Clone)]
struct Parameter {
    variable: Variable,
    is_positive: bool,
    is_active: bool,
    /// One for each value, which is at least one for each coordinate.
    slices: Vec<Slice>,
    /// Its values in the sweeps that are watched, in logs if positive.
    trace: Vec<f64>,
}

impl Parameter {
    fn is_slow(&self) -> bool {
        (0..self.variable.size()).any(|index| {
            let own: Vec<f64> =
                self.trace[index..].iter().step_by(self.variable.size()).copied().collect();
            let mean = own.iter().sum::<f64>() / own.len() as f64;
            let own: Vec<f64> = own.iter().map(|value| value - mean).collect();
            own.iter().any(|&value| value != own[0])
                && dot(&own[1..], &own[..own.len() - 1]) > SLOW * dot(&own, &own)
        })
    }
}

/// The parameters' conditional is compiled when the first chain needs it.
struct Source {
    model: Model,
    numbers: Vec<usize>,
    density: OnceLock<Result<Conditional, BuildError>>,
}

#[derive(Clone)]
struct Collapsed {
    block: GaussianBlock,
    names: String,
    parameters: Vec<Parameter>,
    source: Arc<Source>,
    density: Option<Conditional>,
    /// Whether each of the block's parts is among the terms of that conditional.
    is_counted: Vec<bool>,
    /// The warm-up sweeps made, and the one before which the choice is made.
    warmup: Option<(usize, usize)>,
}

/// The block, with this update before it if it has parameters that suit. Those in `joint`, which
/// are in order, are Gaussian themselves.
pub(in crate::found) fn with_parameters(
    context: &Context<'_>,
    block: GaussianBlock,
    joint: &[usize],
) -> Box<dyn Block> {
    let terms = &context.structure.terms;
    // Their conditional is the model's own, so it must not stand in for a term with hidden variables.
    let is_hidden = |at: usize| {
        terms[at].gate.is_some()
            || matches!(terms[at].kind, Kind::Weights(_))
            || context.latents[at].is_some()
    };
    let augmented: Vec<usize> =
        (0..terms.len()).filter(|&at| is_hidden(at)).map(|at| terms[at].variable).collect();
    let suits = |unknown: &&Unknown| {
        unknown.support != Support::Discrete
            && (1..=MOST_EACH).contains(&unknown.places.len())
            && joint.binary_search(&unknown.variable).is_err()
            && block.reads.contains(&context.handle(unknown))
            && context.children[unknown.variable]
                .iter()
                .all(|child| augmented.binary_search(child).is_err())
    };
    let mut values = 0;
    let chosen = context.structure.unknowns.iter().filter(suits).take_while(|unknown| {
        values += unknown.places.len();
        values <= MOST_VALUES
    });
    let chosen: Vec<&Unknown> = chosen.collect();
    let has_factor = matches!(block.method, Method::Cholesky(_) | Method::Wide);
    if chosen.is_empty() || !has_factor || block.places.len() < LEAST_BLOCK {
        return Box::new(block);
    }
    let numbers: Vec<usize> = chosen.iter().map(|unknown| unknown.variable).collect();
    let is_counted = |term: usize| {
        numbers.iter().any(|&own| context.children[own].contains(&terms[term].variable))
    };
    let parameter = |unknown: &&Unknown| Parameter {
        variable: context.handle(unknown),
        is_positive: unknown.bounds.iter().all(|bounds| bounds[0] >= 0.0),
        is_active: true,
        slices: vec![Slice::new(1, f64::MAX); unknown.places.len()],
        trace: Vec::new(),
    };
    Box::new(Collapsed {
        names: numbers.iter().map(|&number| context.name(number)).collect::<Vec<_>>().join(", "),
        parameters: chosen.iter().map(parameter).collect(),
        is_counted: block.parts.iter().map(|part| is_counted(part.term)).collect(),
        source: Arc::new(Source {
            model: context.model.clone(),
            numbers,
            density: OnceLock::new(),
        }),
        density: None,
        warmup: None,
        block,
    })
}

/// Moves the block to its conditional mean. Returns the log density there of its parts that are not
/// counted, less half the log determinant of its precision; `None` if that is unsound.
fn at_mean(block: &mut GaussianBlock, is_counted: &[bool], state: &mut State) -> Option<f64> {
    block.refresh(state).ok()?;
    if !matches!(block.method, Method::Wide) {
        block.assemble();
    }
    let ln_det = match &mut block.method {
        Method::Cholesky(factor) => {
            factor.refactor(&block.system.entries).then_some(())?;
            factor.solve_with(&mut block.vector, || 0.0);
            factor.ln_det()
        }
        _ => design::solve_wide(&block.parts, &mut block.vector, || 0.0)?,
    };
    block.take_step(state);
    let mut sum = -0.5 * ln_det;
    for (part, _) in block.parts.iter_mut().zip(is_counted).filter(|each| !each.1) {
        let live = &mut part.live;
        live.refresh(state).ok()?;
        let mut weighted = vec![0.0; live.residuals.len()];
        live.weigh(&live.residuals, &mut weighted);
        sum += 0.5 * dot(&live.residuals, &weighted) - dot(&live.residuals, &live.pulls);
    }
    Some(sum)
}

impl Collapsed {
    fn draw_parameters(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let Self { block, parameters, source, density, is_counted, .. } = self;
        let density = match density {
            Some(density) => density,
            none => none.insert(
                source.density.get_or_init(|| source.model.conditional(&source.numbers)).clone()?,
            ),
        };
        let (before, sizes) = (state.values().to_vec(), density.sizes().collect::<Vec<_>>());
        let (mut position, mut gradient) = (vec![0.0; density.dim()], vec![0.0; density.dim()]);
        if density.read(&before, &mut position).is_err() {
            return Ok(());
        }
        density.given(&before);
        let mut evaluate = |position: &[f64], state: &mut State| {
            state.values_mut().copy_from_slice(&before);
            density.write(position, state.values_mut());
            let rest = at_mean(block, is_counted, state)?;
            density.given(state.values());
            Some(rest + density.log_density(position, &mut gradient).ok()?)
                .filter(|sum| sum.is_finite())
        };
        // Where the density cannot be computed no slice can arrive, so none may leave.
        let Some(mut current) = evaluate(&position, state) else {
            state.values_mut().copy_from_slice(&before);
            return Ok(());
        };
        let mut first = 0;
        for (parameter, size) in parameters.iter_mut().zip(sizes) {
            let coordinates = (first..first + size).filter(|_| parameter.is_active);
            for (index, slice) in coordinates.zip(&mut parameter.slices) {
                let (start, mut last) = (position[index], current);
                let shift = slice.draw(rng, |shifts, densities| {
                    position[index] = start + shifts[0];
                    let is_start = shifts[0] == 0.0;
                    last = if is_start {
                        current
                    } else {
                        evaluate(&position, state).unwrap_or(f64::NEG_INFINITY)
                    };
                    densities[0] = last;
                })[0];
                (position[index], current) =
                    (start + shift, if shift == 0.0 { current } else { last });
            }
            first += size;
        }
        state.values_mut().copy_from_slice(&before);
        density.write(&position, state.values_mut());
        Ok(())
    }

    fn watch(&mut self, state: &State) {
        let Some((sweeps, choice)) = &mut self.warmup else { return };
        *sweeps += 1;
        for parameter in
            self.parameters.iter_mut().filter(|_| (*choice / 4..=*choice).contains(sweeps))
        {
            let own = |&value: &f64| if parameter.is_positive { value.ln() } else { value };
            parameter.trace.extend(state[parameter.variable].iter().map(own));
            if sweeps == choice {
                (parameter.is_active, parameter.trace) = (parameter.is_slow(), Vec::new());
            }
        }
    }

    fn set_adapting(&mut self, is_adapting: bool) {
        let slices = self.parameters.iter_mut().flat_map(|parameter| &mut parameter.slices);
        slices.for_each(|slice| slice.is_adapting = is_adapting);
    }
}

impl Block for Collapsed {
    fn description(&self) -> String {
        format!("{}, integrated out to slice {} if slow", self.block.description(), self.names)
    }

    fn draws(&self) -> Vec<Variable> {
        self.block.draws()
    }

    fn reads(&self) -> Vec<Variable> {
        self.block.reads()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        self.watch(state);
        if self.parameters.iter().any(|parameter| parameter.is_active) {
            self.draw_parameters(state, rng)?;
        }
        self.block.update(state, rng)
    }

    fn disperse(
        &mut self,
        state: &mut State,
        chain: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        self.block.disperse(state, chain, rng)
    }

    fn begin_warmup(&mut self, sweeps: usize) {
        // Too short a warm-up cannot tell which are slow, so all keep the update.
        if sweeps >= 40 {
            self.warmup = Some((0, sweeps - sweeps / 3));
            self.parameters.iter_mut().for_each(|parameter| parameter.is_active = false);
        }
        self.set_adapting(true);
    }

    fn end_warmup(&mut self) {
        self.warmup = None;
        self.set_adapting(false);
    }

    fn save(&self, numbers: &mut Vec<f64>) {
        for parameter in &self.parameters {
            numbers.push(f64::from(parameter.is_active));
            parameter.slices.iter().for_each(|slice| slice.save(numbers));
        }
    }

    fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        self.parameters.iter_mut().try_for_each(|parameter| {
            let mut flag = [0.0];
            read_into(numbers, &mut flag)?;
            parameter.is_active = flag == [1.0];
            parameter.slices.iter_mut().try_for_each(|slice| slice.restore(numbers))
        })
    }
}
