//! The names most programs need: `use tercet::prelude::*`.

pub use crate::cavi::{Advi, Cavi, LaplaceApproximation, Pathfinder};
pub use crate::engines::{Engine, NutsFrom, Sampler, Setup, Start, Trace};
pub use crate::gibbs::Gibbs;
pub use crate::model::builder::Builder;
pub use crate::model::distribution::{
    Bernoulli, Beta, Binomial, Categorical, Cauchy, Dirichlet, Exponential, Flat, Gamma,
    HalfCauchy, HalfNormal, HalfStudentT, HiddenMarkov, InverseGamma, InverseWishart, Laplace, Lkj,
    LogNormal, Logistic, Mixture, Multinomial, MvNormal, NegativeBinomial, Normal, OrderedLogistic,
    Poisson, StudentT, Uniform, Weibull, Wishart,
};
pub use crate::model::lanes::{LaneDensity, OnLanes, Real};
pub use crate::model::random::Stream;
pub use crate::model::{
    BuildError, DensityError, Expr, LogDensity, Model, Target, check_gradient, density_fn,
};
pub use crate::nuts::{Metric, Nuts};
pub use crate::{CancelToken, Draws, Error, Fit, Predictor, Run, Summary, Warning};
