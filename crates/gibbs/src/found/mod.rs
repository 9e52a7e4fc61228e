//! The sweep of a built model, found from its [`Structure`].
//!
//! A sweep has three phases. The first holds the blocks that use the model's own density, with
//! hidden variables summed out. The second draws the hidden variables afresh, and the third holds
//! the blocks that are given them. In that order the sweep keeps the posterior (van Dyk and Park
//! 2008).

mod augment;
mod context;
mod discrete;
mod gaussian;
mod labels;
mod live;
mod rows;
mod scale;
mod seeding;
mod shares;
mod wishart;

use rustc_hash::FxHashSet;
use tercet_model::graph::Role;
use tercet_model::structure::{Structure, Support};
use tercet_model::{Conditional, LogDensity, Model};

use crate::{Block, GibbsError, Plan, Sweep, Variable};
use augment::Augmentation;
use context::Context;
use discrete::DiscreteBlock;
use gaussian::GaussianBlock;
use labels::LabelBlock;
use scale::{ScaleBlock, Stretch};
use shares::ShareBlock;
use wishart::WishartBlock;

/// The continuous parameters of a model that have no update of their own.
#[non_exhaustive]
pub struct Leftover {
    /// Their density given the rest. Its draw is [`State::values`](crate::State::values).
    pub density: Conditional,
    /// The parameters.
    pub draws: Vec<Variable>,
    /// The others that their density involves.
    pub reads: Vec<Variable>,
}

/// Makes the block for a [`Leftover`].
pub type Fallback<'a> = &'a dyn Fn(Leftover) -> Result<Box<dyn Block>, GibbsError>;

impl Plan for Model {
    /// It is an error if any parameter is left over.
    fn plan(&self) -> Result<Sweep, GibbsError> {
        self.plan_with(&|leftover| {
            let name = |&number: &usize| self.structure().variables[number].name.clone();
            Err(GibbsError::Leftover {
                names: leftover.density.variables().iter().map(name).collect(),
            })
        })
    }

    fn model(&self) -> Option<&Model> {
        Some(self)
    }

    fn plan_with(&self, fallback: Fallback<'_>) -> Result<Sweep, GibbsError> {
        let structure = Structure::with_series(self)?;
        if structure.unknowns.iter().all(|unknown| unknown.places.is_empty()) {
            return Err(GibbsError::NoParameters);
        }
        let mut context = Context::new(self, &structure)?;
        let (given, leftover) = conditional_blocks(&context)?;
        let mut blocks = marginal_blocks(&mut context, &leftover, fallback)?;

        let read: FxHashSet<Variable> = given.iter().flat_map(|block| block.reads()).collect();
        let latents = (0..structure.terms.len())
            .filter(|&term| context.latents[term].is_some_and(|latent| read.contains(&latent)));
        let latents = latents.filter_map(|term| Augmentation::new(&context, term));
        let latents: Vec<_> = latents.map(|block| Box::new(block) as Box<dyn Block>).collect();
        for (number, labels) in structure.labels.iter().enumerate() {
            if labels.is_hidden && read.contains(&context.labels[number]) {
                blocks.push(Box::new(LabelBlock::new(&context, number)?));
            }
        }
        blocks.extend(latents.into_iter().chain(given));
        assemble(context, blocks)
    }
}

type Blocks = Vec<Box<dyn Block>>;

/// The blocks of the third phase, and the continuous parameters that have none.
fn conditional_blocks(context: &Context<'_>) -> Result<(Blocks, Vec<usize>), GibbsError> {
    let unknowns = context.structure.unknowns.iter();
    let mut rest: Vec<_> = unknowns
        .filter(|each| each.support != Support::Discrete && !each.places.is_empty())
        .collect();

    // Each joins the first group with which it is jointly Gaussian.
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for unknown in rest.iter().filter(|each| each.is_between(f64::NEG_INFINITY, f64::INFINITY)) {
        match groups.iter_mut().find(|group| gaussian::can_join(context, unknown, group)) {
            Some(group) => group.push(unknown.variable),
            None if gaussian::can_join(context, unknown, &[]) => {
                groups.push(vec![unknown.variable])
            }
            None => {}
        }
    }
    let (mut gaussians, mut joint) = (Vec::new(), Vec::new());
    for group in groups.into_iter().flat_map(|group| gaussian::split_wide(context, group)) {
        if let Some(block) = GaussianBlock::new(context, &group) {
            gaussians.push(block);
            joint.extend(group);
        }
    }
    joint.sort_unstable();
    rest.retain(|unknown| joint.binary_search(&unknown.variable).is_err());

    let (mut blocks, mut leftover): (Blocks, _) = Default::default();
    for unknown in rest {
        if let Some(block) = ShareBlock::new(context, unknown) {
            blocks.push(Box::new(block));
        } else if let Some(block) = WishartBlock::new(context, unknown) {
            blocks.push(Box::new(block));
        } else if let Some(block) = ScaleBlock::new(context, unknown, &joint)? {
            blocks.push(Box::new(block));
        } else if unknown.support == Support::Interval
            && gaussian::can_join(context, unknown, &[])
            && let Some(block) = GaussianBlock::new(context, &[unknown.variable])
        {
            gaussians.push(block);
        } else {
            Vec::push(&mut leftover, unknown.variable);
        }
    }
    blocks.extend(
        gaussians.into_iter().map(|block| gaussian::with_parameters(context, block, &joint)),
    );
    Ok((blocks, leftover))
}

/// The blocks of the first phase.
fn marginal_blocks(
    context: &mut Context<'_>,
    leftover: &[usize],
    fallback: Fallback<'_>,
) -> Result<Blocks, GibbsError> {
    let (structure, mut blocks) = (context.structure, Blocks::new());
    for unknown in structure.unknowns.iter().filter(|each| each.support == Support::Discrete) {
        let is_own = |labels: &tercet_model::structure::Labels| {
            !labels.is_hidden && labels.variable == unknown.variable
        };
        blocks.push(match structure.labels.iter().position(is_own) {
            Some(number) => Box::new(LabelBlock::new(context, number)?),
            None => Box::new(DiscreteBlock::new(context, unknown)?),
        });
    }
    if leftover.is_empty() {
        return Ok(blocks);
    }
    let mut density = context.model.conditional(leftover)?;
    density.given(context.state.values());
    density.write(&vec![0.0; density.dim()], context.state.values_mut());
    if density.dim() > 0 {
        let (draws, reads) = (context.handles(leftover), context.neighbours(leftover));
        blocks.push(fallback(Leftover { density, draws, reads })?);
    }
    for unknown in &structure.unknowns {
        if let Some(block) = Stretch::new(context, unknown, leftover)? {
            blocks.push(Box::new(block));
        }
    }
    Ok(blocks)
}

fn assemble(context: Context<'_>, blocks: Blocks) -> Result<Sweep, GibbsError> {
    let (model, structure) = (context.model, context.structure);
    let derived = model.structure().with_role(Role::Derived);
    let (numbers, nodes): (Vec<_>, Vec<_>) = derived.map(|(at, each)| (at, each.node)).unzip();
    let derived = context.handles(&numbers);
    let is_mixture = (0..structure.labels.len()).any(|at| seeding::points(structure, at).is_some());
    let mut sweep = blocks.into_iter().try_fold(Sweep::new(context.state), Sweep::boxed)?;
    if !derived.is_empty() {
        sweep.derived = Some((model.function(&nodes)?, derived));
    }
    if is_mixture {
        let all: Vec<usize> = structure.unknowns.iter().map(|unknown| unknown.variable).collect();
        sweep.score = Some(model.terms_with(&all)?);
    }
    Ok(sweep)
}
