//! Draws labels that are independent given the rest, all from one evaluation.

use std::sync::Arc;

use rand::RngExt;
use smallvec::SmallVec;
use tercet_model::lanes::{Kernel, LANES, Lanes, Level, Mask, Wide};
use tercet_model::random::Stream;
use tercet_model::structure::{Form, Function};

use super::context::Context;
use super::discrete::DiscreteBlock;
use super::seeding;
use crate::{Block, GibbsError, State, Variable};

/// The sweeps for which seeded labels are kept, so that the components settle on their clusters.
const HELD_SWEEPS: usize = 8;

#[derive(Clone)]
pub(super) struct LabelBlock {
    variable: Variable,
    name: Arc<str>,
    reads: Vec<Variable>,
    first: f64,
    log_weights: Function,
    /// One for each component.
    sums: Vec<Lanes>,
    drawn: Vec<f64>,
    /// The data of a mixture, and whether its components are ordered.
    points: Option<(Arc<Form>, bool)>,
    held: usize,
    /// For a discrete parameter, the update of one value at a time.
    one_by_one: Option<DiscreteBlock>,
}

impl LabelBlock {
    pub fn new(context: &Context<'_>, number: usize) -> Result<Self, GibbsError> {
        let (structure, labels) = (context.structure, &context.structure.labels[number]);
        let unknown = structure.unknown(labels.variable).filter(|_| !labels.is_hidden);
        let used = labels.log_weights.unknowns();
        let is_ordered = context.unknowns(used).iter().any(|unknown| unknown.is_ordered);
        Ok(Self {
            variable: context.labels[number],
            name: context.name(labels.variable).into(),
            reads: context.handles(used),
            first: labels.first,
            log_weights: labels.log_weights.clone(),
            sums: vec![Lanes::ZERO; labels.components],
            drawn: vec![0.0; labels.size],
            points: seeding::points(structure, number).map(|points| (points.clone(), is_ordered)),
            held: 0,
            one_by_one: unknown.map(|unknown| DiscreteBlock::new(context, unknown)).transpose()?,
        })
    }

    /// `None` if the log weights cannot be used.
    fn draw(&mut self, state: &State, rng: &mut Stream) -> Option<()> {
        let function = self.log_weights.run(state.values());
        let outputs: SmallVec<[&[f64]; 16]> =
            (0..self.sums.len()).map(|at| function.output(at)).collect();
        // One row whose argument is outside its domain makes a whole term `-inf`, and so would rule
        // that component out for rows that allow it.
        let is_spoilt =
            |output: &&[f64]| output.len() > 1 && !output.iter().any(|own| own.is_finite());
        (self.one_by_one.is_none() || !outputs.iter().any(is_spoilt)).then_some(())?;
        self.drawn.fill_with(|| rng.random());
        let (sums, first, points) = (&mut self.sums, self.first, &mut self.drawn);
        Level::best().run(Choose { log_weights: &outputs, sums, first, points }).then_some(())
    }
}

/// Turns each uniform point into a label by its log weights, where NaN counts as `-inf`. It says
/// whether every label had a finite one.
struct Choose<'a> {
    log_weights: &'a [&'a [f64]],
    sums: &'a mut [Lanes],
    first: f64,
    points: &'a mut [f64],
}

impl Kernel for Choose<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<R: Wide>(self) -> bool {
        let (sums, least, zero) =
            (R::view_mut(self.sums), R::splat(f64::NEG_INFINITY), R::splat(0.0));
        for (batch, points) in self.points.chunks_mut(LANES).enumerate() {
            let mut largest = least;
            for (sum, own) in sums.iter_mut().zip(self.log_weights) {
                let own = R::load(&lanes(&own[batch * LANES..]));
                *sum = R::select(least.less(own), own, least);
                largest = largest.max(*sum);
            }
            if (!largest.finite()).any() {
                return false;
            }
            let mut total = zero;
            for sum in sums.iter_mut() {
                total += (*sum - largest).exp();
                *sum = total;
            }
            let (point, mut label) = (R::load(&lanes(points)) * total, R::splat(self.first));
            for sum in &sums[..sums.len() - 1] {
                label += R::select(sum.less_equal(point), R::splat(1.0), zero);
            }
            points.copy_from_slice(&label.store().0[..points.len()]);
        }
        true
    }
}

/// The first values, with the last repeated if they are too few.
#[inline(always)]
fn lanes(values: &[f64]) -> Lanes {
    let padded = || std::array::from_fn(|lane| values[lane.min(values.len() - 1)]);
    Lanes(values.first_chunk().copied().unwrap_or_else(padded))
}

impl Block for LabelBlock {
    fn description(&self) -> String {
        format!("enumeration of {} values", self.sums.len())
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.variable]
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        if self.held > 0 {
            self.held -= 1;
            return Ok(());
        }
        match (self.draw(state, rng), &mut self.one_by_one) {
            (Some(()), _) => state[self.variable].copy_from_slice(&self.drawn),
            (None, Some(block)) => block.update(state, rng)?,
            (None, None) => return Err(GibbsError::Impossible { name: self.name.to_string() }),
        }
        Ok(())
    }

    fn disperse(
        &mut self,
        state: &mut State,
        chain: usize,
        rng: &mut Stream,
    ) -> Result<(), GibbsError> {
        let Some((points, is_ordered)) = &self.points else { return self.update(state, rng) };
        let clusters = seeding::clusters(points, self.sums.len(), *is_ordered || chain == 0, rng);
        let labels = state[self.variable].iter_mut().zip(clusters);
        labels.for_each(|(label, cluster)| *label = self.first + cluster as f64);
        self.held = HELD_SWEEPS;
        Ok(())
    }

    fn end_warmup(&mut self) {
        self.held = 0;
    }
}
