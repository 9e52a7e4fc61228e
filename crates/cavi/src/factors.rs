//! What every fitted approximation can do.

use tercet_model::random::Stream;

/// The independent factors of an approximation, as a source of draws.
pub trait Factors: Clone + Send + Sync + 'static {
    /// The name of each value of a draw.
    fn names(&self) -> Vec<String>;

    /// Which variables are taken to be independent, as in `q(mu) q(tau)`.
    fn factorization(&self) -> String;

    /// A function that overwrites its slice, one value for each name, with a draw. It holds its
    /// own scratch space and allocates nothing.
    fn sampler(&self) -> DrawFn;
}

/// See [`Factors::sampler`].
pub type DrawFn = Box<dyn FnMut(&mut Stream, &mut [f64]) + Send + Sync>;
