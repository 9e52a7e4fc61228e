//! Random streams, and draws that `rand_distr` does not make safely.

use rand::rngs::ChaCha8Rng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, Gamma};

/// The generator behind every draw.
pub type Stream = ChaCha8Rng;

/// What a stream is used for. Each purpose has streams of its own, so that drawing more for one
/// never changes the draws of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The transitions of a chain.
    Chain,
    /// A dispersed starting point.
    Start,
    /// Data simulated from a model.
    Simulation,
    /// A replication of a statistical test.
    Validation,
}

/// Stream number `index` (below 2⁵⁶) for `purpose` under `seed`.
///
/// The seed is the cipher's key and the index its nonce, so no two streams overlap, as those of
/// `seed + index` would between neighbouring seeds.
pub fn stream(seed: u64, purpose: Purpose, index: u64) -> Stream {
    let mut rng = Stream::seed_from_u64(seed);
    rng.set_stream(((purpose as u64) << 56) | index);
    rng
}

/// Draws `ln X` for `X ~ Gamma(shape, 1)`; NaN unless `shape` is positive.
///
/// Below shape 1 it uses `X = Y·U^(1/shape)` with `Y ~ Gamma(shape + 1, 1)` (Marsaglia and Tsang
/// 2000), in logs because `X` itself underflows half the time at shape 0.001.
pub fn sample_ln_gamma<R: Rng + ?Sized>(shape: f64, rng: &mut R) -> f64 {
    if shape > 0.0 && shape < 1.0 {
        return sample_ln_gamma(shape + 1.0, rng) - rng.sample::<f64, _>(Exp1) / shape;
    }
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(rng).ln())
}
