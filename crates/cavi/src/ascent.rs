//! The coordinate-ascent loop and its stopping rule.

use tercet_model::conjugate::ConjugateError;

use crate::error::check_stop_rule;
use crate::{Approximation, Cavi, CaviError, Control, Method, Status};

/// A problem with a mean-field family whose coordinate updates have closed forms.
pub trait MeanField {
    /// The factors of the approximation.
    type Factors: crate::Factors;

    /// One or more starts. The fit keeps the one that ends with the highest ELBO.
    fn starts(&self) -> Result<Vec<Self::Factors>, CaviError>;

    /// Updates each factor once, and returns how far they moved on a scale free of units.
    fn update(&self, factors: &mut Self::Factors) -> Result<f64, CaviError>;

    /// The evidence lower bound, constants included.
    fn elbo(&self, factors: &Self::Factors) -> Result<f64, CaviError>;
}

pub(crate) const NARROW: &str = "Spreads tend to be too narrow where variables in separate \
                                 factors are correlated.";

impl<P: MeanField> Method<P> for Cavi {
    type Factors = P::Factors;

    fn approximate(
        &self,
        problem: &P,
        control: Control,
    ) -> Result<Approximation<P::Factors>, CaviError> {
        let fits =
            problem.starts()?.into_iter().map(|start| self.ascend_from(problem, start, control));
        let fits = fits.collect::<Result<Vec<_>, _>>()?;
        fits.into_iter()
            .max_by(|left, right| left.elbo.total_cmp(&right.elbo))
            .ok_or(CaviError::NoStart)
    }
}

impl Cavi {
    /// Fits a [`MeanField`] problem from the given factors.
    pub fn fit_from<P: MeanField>(
        &self,
        problem: &P,
        factors: P::Factors,
    ) -> Result<Approximation<P::Factors>, CaviError> {
        self.ascend_from(problem, factors, Control::seeded(self.seed))
    }

    fn ascend_from<P: MeanField>(
        &self,
        problem: &P,
        mut factors: P::Factors,
        control: Control,
    ) -> Result<Approximation<P::Factors>, CaviError> {
        let mut trace = vec![problem.elbo(&factors)?];
        let mut sweep = || Ok((problem.update(&mut factors)?, problem.elbo(&factors)?));
        let status = ascend(&mut sweep, self.rule(1e-11, 100_000), control, &mut trace)?;
        Ok(Approximation {
            notes: vec![NARROW.into()],
            ..Approximation::new(factors, trace, status)
        })
    }
}

/// Repeats `sweep`, which returns how far the factors moved and their ELBO, until they are within
/// the tolerance of a fixed point or the trace is longer than the iteration limit.
pub(crate) fn ascend(
    sweep: &mut dyn FnMut() -> Result<(f64, f64), CaviError>,
    (tolerance, max_iterations): (f64, usize),
    control: Control,
    trace: &mut Vec<f64>,
) -> Result<Status, CaviError> {
    check_stop_rule(tolerance, max_iterations)?;
    let (mut status, mut changes) = (Status::IterationLimit, Changes::default());
    while status == Status::IterationLimit && trace.len() <= max_iterations {
        control.tick()?;
        let (change, elbo) = sweep()?;
        if changes.have_settled(change, tolerance) {
            status = Status::Converged;
        }
        trace.push(elbo);
    }
    match trace.last() {
        Some(elbo) if !elbo.is_finite() => Err(ConjugateError::OutOfRange { what: "ELBO" }.into()),
        _ => Ok(status),
    }
}

/// The stopping rule. It watches the factors rather than the ELBO, which is flat at its maximum
/// and so settles when only half of their digits have.
#[derive(Default)]
struct Changes {
    last: Option<f64>,
    least: Option<f64>,
    since_least: usize,
}

impl Changes {
    /// Iterations without a smaller change after which small changes are taken for rounding.
    const PATIENCE: usize = 20;

    fn have_settled(&mut self, change: f64, tolerance: f64) -> bool {
        if self.least.is_none_or(|least| change < least) {
            (self.least, self.since_least) = (Some(change), 0);
        } else {
            self.since_least += 1;
        }
        let is_rounding =
            self.since_least >= Self::PATIENCE && change <= (1e3 * tolerance).clamp(1e-8, 1e-5);
        // Changes that shrink by a steady ratio have `change / (1 - ratio)` to go.
        let is_near = |last: f64| change <= tolerance * (1.0 - change / last);
        self.last.replace(change).is_some_and(is_near) || change == 0.0 || is_rounding
    }
}
