//! Samplers of one number, each of which can be built with a fault.

use rand::RngExt;
use rand_distr::Exp1;
use tercet::prelude::*;
use tercet::validate::{Generative, Kernel, Known};

use crate::scripted::normal;

/// A transition of one number, which may carry a cached value beside it.
pub struct Scalar<F> {
    exact: fn(&mut Stream) -> [f64; 2],
    step: F,
}

pub trait Step: Fn(&mut [f64; 2], &mut Stream) + Sync {}

impl<F: Fn(&mut [f64; 2], &mut Stream) + Sync> Step for F {}

impl<F: Step> Kernel for Scalar<F> {
    type State = [f64; 2];

    fn names(&self) -> Vec<String> {
        vec!["x".into()]
    }

    fn measure(&self, state: &[f64; 2], values: &mut [f64]) {
        values[0] = state[0];
    }

    fn exact(&self, rng: &mut Stream) -> Result<[f64; 2], Error> {
        Ok((self.exact)(rng))
    }

    fn step(&self, states: &mut [[f64; 2]], rng: &mut Stream) -> Result<(), Error> {
        states.iter_mut().for_each(|state| (self.step)(state, rng));
        Ok(())
    }
}

/// On the standard normal distribution, with the gradient cached.
pub fn on_normal<F: Fn(&mut [f64; 2], &mut Stream) + Sync>(step: F) -> Scalar<F> {
    let exact = |rng: &mut Stream| {
        let x = normal(rng);
        [x, -x]
    };
    Scalar { exact, step }
}

fn on_exponential<F: Fn(&mut [f64; 2], &mut Stream) + Sync>(step: F) -> Scalar<F> {
    Scalar { exact: |rng| [rng.sample(Exp1), 0.0], step }
}

fn accepts(log_ratio: f64, rng: &mut Stream) -> bool {
    -rng.sample::<f64, _>(Exp1) < log_ratio
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    WrongAcceptanceRatio,
    RetriesUntilAccepted,
    NoHastingsCorrection,
    AlwaysTakesLastState,
    StaleGradient,
    NoJacobian,
    RedrawsOutsideSupport,
}

pub fn random_walk(fault: Fault) -> Scalar<impl Step> {
    let factor = if fault == Fault::WrongAcceptanceRatio { 0.6 } else { 0.5 };
    on_normal(move |[x, _], rng| {
        loop {
            let proposal = *x + 2.0 * normal(rng);
            if accepts(factor * (*x * *x - proposal * proposal), rng) {
                *x = proposal;
            } else if fault == Fault::RetriesUntilAccepted {
                continue;
            }
            break;
        }
    })
}

pub fn langevin(fault: Fault) -> Scalar<impl Step> {
    on_normal(move |[x, _], rng| {
        let proposal = 0.5 * *x + normal(rng);
        let hastings = (proposal - 0.5 * *x).powi(2) - (*x - 0.5 * proposal).powi(2);
        let correction = if fault == Fault::NoHastingsCorrection { 0.0 } else { hastings };
        if accepts(0.5 * (*x * *x - proposal * proposal + correction), rng) {
            *x = proposal;
        }
    })
}

pub fn hamiltonian(fault: Fault) -> Scalar<impl Step> {
    on_normal(move |state, rng| {
        let ([mut x, mut gradient], mut momentum, step) = (*state, normal(rng), 1.2);
        let energy = 0.5 * (x * x + momentum * momentum);
        for _ in 0..3 {
            momentum += 0.5 * step * gradient;
            x += step * momentum;
            gradient = -x;
            momentum += 0.5 * step * gradient;
        }
        if fault == Fault::AlwaysTakesLastState
            || accepts(energy - 0.5 * (x * x + momentum * momentum), rng)
        {
            *state = [x, gradient];
        } else if fault == Fault::StaleGradient {
            state[1] = gradient;
        }
    })
}

pub fn walk_in_logs(fault: Fault) -> Scalar<impl Step> {
    on_exponential(move |[x, _], rng| {
        let jump = normal(rng);
        let jacobian = if fault == Fault::NoJacobian { 0.0 } else { jump };
        if accepts(*x - *x * jump.exp() + jacobian, rng) {
            *x *= jump.exp();
        }
    })
}

pub fn bounded_walk(fault: Fault) -> Scalar<impl Step> {
    on_exponential(move |[x, _], rng| {
        let mut proposal = *x + normal(rng);
        while fault == Fault::RedrawsOutsideSupport && proposal < 0.0 {
            proposal = *x + normal(rng);
        }
        if proposal > 0.0 && accepts(*x - proposal, rng) {
            *x = proposal;
        }
    })
}

/// Flips a coin that shows 1 a tenth of the time: nearly all its values are ties.
pub fn coin() -> Scalar<impl Step> {
    let step = |[x, _]: &mut [f64; 2], rng: &mut Stream| {
        *x = f64::from(*x == 0.0 && rng.random_ratio(1, 9))
    };
    Scalar { exact: |rng| [f64::from(rng.random_bool(0.1)), 0.0], step }
}

pub fn standard_normal(draws: &Draws) -> Known {
    Known::normal(draws.names(), &vec![0.0; draws.names().len()], |i, j| f64::from(i == j)).unwrap()
}

/// `mu ~ Normal(0, 1)` and `y ~ Normal(mu, 1)`, with the sign of `mu` as a discrete quantity.
pub struct Location;

impl Generative for Location {
    type Data = f64;
    type Target = f64;

    fn names(&self) -> Vec<String> {
        vec!["mu".into(), "sign".into()]
    }

    fn simulate(&self, rng: &mut Stream) -> Result<(Vec<f64>, f64), Error> {
        let mu = normal(rng);
        Ok((vec![mu, mu.signum()], mu + normal(rng)))
    }

    fn posterior(&self, y: &f64) -> Result<f64, Error> {
        Ok(*y)
    }

    fn log_likelihood(&self, y: &f64, values: &[f64]) -> Result<f64, Error> {
        Ok(-0.5 * (y - values[0]).powi(2))
    }
}

/// Draws `mu` from a normal distribution whose mean and variance are a function of `y`.
#[derive(Clone, Copy)]
pub struct Claimed {
    pub moments: fn(f64) -> (f64, f64),
    pub correlation: f64,
}

/// The posterior of [`Location`].
pub const EXACT: Claimed = Claimed { moments: |y| (y / 2.0, 0.5), correlation: 0.0 };

pub struct ClaimedChain {
    moments: (f64, f64),
    correlation: f64,
    standard: f64,
    rng: Stream,
}

impl Engine<f64> for Claimed {
    type Sampler = ClaimedChain;

    fn start(&self, y: &f64, setup: &Setup) -> Result<Start<ClaimedChain>, Error> {
        let (moments, correlation, mut rng) =
            ((self.moments)(*y), self.correlation, setup.stream(0));
        let chain = ClaimedChain { moments, correlation, standard: normal(&mut rng), rng };
        // Not in the model's order, which must not matter.
        Ok(Start::new(vec!["sign".into(), "mu".into()], vec![chain]))
    }
}

impl Sampler for ClaimedChain {
    fn advance(&mut self, draws: usize, _: usize, traces: &mut [Trace]) -> Result<(), Error> {
        for _ in 0..draws {
            let innovation = (1.0 - self.correlation.powi(2)).sqrt() * normal(&mut self.rng);
            self.standard = self.correlation * self.standard + innovation;
            let mu = self.moments.0 + self.moments.1.sqrt() * self.standard;
            traces[0].push(&[mu.signum(), mu], &[]);
        }
        Ok(())
    }
}
