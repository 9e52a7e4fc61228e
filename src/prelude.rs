//! The names most programs need: `use tercet::prelude::*`.

pub use crate::cavi::Cavi;
pub use crate::engines::{Engine, Sampler, Setup, Start, Trace};
pub use crate::gibbs::Gibbs;
pub use crate::model::lanes::{LaneDensity, OnLanes, Real};
pub use crate::model::random::Stream;
pub use crate::model::{DensityError, LogDensity, Target, check_gradient, density_fn};
pub use crate::nuts::{Metric, Nuts};
pub use crate::{Draws, Error, Fit, Run, Summary, Warning};
