//! Draws the weights given which a term is Gaussian.

use tercet_model::random::{Stream, sample_ln_gamma};

use super::context::{Context, Values};
use super::live::Live;
use super::rows::Latent;
use crate::draw::sample_polya_gamma;
use crate::{Block, GibbsError, State, Variable};

#[derive(Clone)]
pub(super) struct Augmentation {
    weights: Variable,
    reads: Vec<Variable>,
    live: Live,
    /// The degrees of freedom, or the trials.
    argument: Values,
    is_logistic: bool,
}

impl Augmentation {
    pub fn new(context: &Context<'_>, term: usize) -> Option<Self> {
        let rows = context.rows(term)?;
        let (weights, latent) = rows.latent.as_ref()?;
        let (Latent::Student { degrees: argument } | Latent::Logistic { trials: argument, .. }) =
            latent;
        let mut reads = context.reads(&[term], &[]);
        reads.retain(|read| read != weights);
        let is_logistic = matches!(latent, Latent::Logistic { .. });
        let (live, argument) = (Live::new(rows), argument.clone());
        Some(Self { weights: *weights, reads, live, argument, is_logistic })
    }
}

impl Block for Augmentation {
    fn description(&self) -> String {
        match self.is_logistic {
            true => "Pólya-Gamma weights of a logistic likelihood".into(),
            false => "Gamma weights of a Student's t".into(),
        }
    }

    fn draws(&self) -> Vec<Variable> {
        vec![self.weights]
    }

    fn reads(&self) -> Vec<Variable> {
        self.reads.clone()
    }

    fn update(&mut self, state: &mut State, rng: &mut Stream) -> Result<(), GibbsError> {
        let (live, argument) = (&mut self.live, self.argument.refresh(state));
        live.measure(state);
        let weights = &mut state[self.weights];
        for (index, &(row, _)) in live.rows.origins.iter().enumerate() {
            let (residual, argument) = (live.residuals[index], argument.at(row as usize, 0));
            weights[row as usize] = if live.counts[index] == 0.0 {
                1.0
            } else if self.is_logistic {
                sample_polya_gamma(argument as u32, residual, rng)
            } else {
                let rate = 0.5 * (argument + live.weights[index] * residual * residual);
                sample_ln_gamma(0.5 * (argument + 1.0), rng).exp() / rate
            };
        }
        Ok(())
    }
}
