//! An engine whose draws a test dictates, and other shared helpers.

use rand::RngExt;
use rand_distr::StandardNormal;
use tercet::engines::Constants;
use tercet::prelude::*;

pub fn normal(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

/// A chain as its script sees it.
pub struct Chain {
    pub index: usize,
    /// The transitions made so far.
    pub time: usize,
    pub rng: Stream,
    pub values: Vec<f64>,
    pub statistics: Vec<f64>,
}

/// Four chains of values `x1`, `x2`, ..., that start at 0 and move by `transition`.
#[derive(Clone)]
pub struct Scripted<F> {
    pub width: usize,
    pub statistics: Vec<String>,
    pub constants: Constants,
    pub transition: F,
}

pub fn scripted<F: Fn(&mut Chain)>(width: usize, transition: F) -> Scripted<F> {
    Scripted { width, statistics: Vec::new(), constants: Constants::None, transition }
}

/// Standard normal values with this autocorrelation, from exact starts.
pub fn autoregressive(
    width: usize,
    correlation: f64,
) -> Scripted<impl Fn(&mut Chain) + Clone + Send + Sync> {
    scripted(width, move |chain| {
        let kept = if chain.time == 0 { 0.0 } else { correlation };
        for value in &mut chain.values {
            *value = kept * *value + (1.0 - kept * kept).sqrt() * normal(&mut chain.rng);
        }
    })
}

pub struct Running<F>(Chain, F);

impl<F: Fn(&mut Chain) + Clone + Send> Engine<()> for Scripted<F> {
    type Sampler = Running<F>;

    fn start(&self, _: &(), setup: &Setup) -> Result<Start<Running<F>>, Error> {
        let chains = (0..setup.chains.unwrap_or(4)).map(|index| {
            let (values, statistics) = (vec![0.0; self.width], vec![0.0; self.statistics.len()]);
            let chain = Chain { index, time: 0, rng: setup.stream(index), values, statistics };
            Running(chain, self.transition.clone())
        });
        let names = (1..=self.width).map(|index| format!("x{index}")).collect();
        let mut start = Start::new(names, chains.collect());
        (start.statistics, start.constants) = (self.statistics.clone(), self.constants.clone());
        Ok(start)
    }
}

impl<F: Fn(&mut Chain) + Send> Sampler for Running<F> {
    fn advance(&mut self, draws: usize, thin: usize, traces: &mut [Trace]) -> Result<(), Error> {
        let Self(chain, transition) = self;
        for _ in 0..draws {
            for _ in 0..thin {
                transition(chain);
                chain.time += 1;
            }
            traces[0].push(&chain.values, &chain.statistics);
        }
        Ok(())
    }
}

/// Settings for a property test that is quick and the same every time.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// The setting that an error refuses.
pub fn refused<T: std::fmt::Debug>(result: Result<T, Error>) -> &'static str {
    match result {
        Err(Error::Setting { name, .. }) => name,
        other => panic!("expected a refused setting, got {other:?}"),
    }
}
