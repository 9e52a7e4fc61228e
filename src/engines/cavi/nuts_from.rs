//! NUTS, started from an approximation.

use super::approximate;
use crate::cavi::{Method, Positions};
use crate::engines::nuts::{plan, warm_up};
use crate::engines::{Engine, Fingerprint, Setup, Snapshot, Start};
use crate::model::Target;
use crate::model::random::{Purpose, stream};
use crate::model::start::check_start;
use crate::nuts::{Batch, Nuts};
use crate::{Error, Fit};

/// The draws that give the starts and the first guess of the metric, if there are fewer chains.
const LEAST_DRAWS: usize = 64;

/// NUTS whose chains start at draws from an approximation, with its variances as the first metric.
///
/// The chains then start in the modes that the approximation found, so R-hat cannot see others.
///
/// ```
/// use tercet::prelude::*;
///
/// let m = Model::builder();
/// m.observe("y", Poisson::log(m.param("rate", Normal::new(0.0, 3.0))), [4.0, 7.0, 5.0]);
/// let engine = NutsFrom::new(Nuts::default(), Pathfinder::default());
/// assert!(Run::new(engine).seed(1).sample(&m.build()?)?.is_reliable());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NutsFrom<M> {
    nuts: Nuts,
    method: M,
}

impl<M> NutsFrom<M> {
    /// Runs `nuts`, which must have no start or metric of its own, after `method`.
    pub fn new(nuts: Nuts, method: M) -> Self {
        Self { nuts, method }
    }
}

impl<T: Target, M: Method<T, Factors: Positions<Target = T>>> Engine<T> for NutsFrom<M> {
    type Sampler = Batch<T>;

    fn start(&self, target: &T, setup: &Setup) -> Result<Start<Batch<T>>, Error> {
        let dim = target.dim();
        self.nuts.check(dim)?;
        if self.nuts.fixes_coordinates() {
            let problem =
                "has a start or a metric, which the approximation is to give; leave them out";
            return Err(Error::setting("nuts", problem));
        }
        let approximation = approximate(&self.method, target, setup)?;
        let (mut target, mut plan) = (approximation.factors.target().clone(), plan(target, setup));
        let count = plan.chains.max(LEAST_DRAWS);
        let points =
            approximation.factors.positions(&mut stream(setup.seed, Purpose::Start, 0), count)?;
        let variance = |index: usize| {
            let values = || points.iter().skip(index).step_by(dim);
            let mean = values().sum::<f64>() / count as f64;
            let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count as f64;
            variance.is_normal().then_some(variance)
        };
        plan.variances = (0..dim).map(variance).collect();
        let usable = points.chunks(dim).filter(|point| check_start(&mut target, point).is_ok());
        plan.starts = usable.take(plan.chains).map(<[f64]>::to_vec).collect();
        let mut start = warm_up(&self.nuts, &target, &plan)?;
        start.warmup_gradients += approximation.gradients;
        Ok(start)
    }

    fn fingerprint(&self, target: &T, earlier: Option<&Fingerprint>) -> Result<Fingerprint, Error> {
        self.nuts.fingerprint(target, earlier)
    }

    fn resume(
        &self,
        target: &T,
        setup: &Setup,
        earlier: &Fit,
        snapshots: &[Snapshot],
    ) -> Result<Start<Batch<T>>, Error> {
        self.nuts.resume(target, setup, earlier, snapshots)
    }
}
