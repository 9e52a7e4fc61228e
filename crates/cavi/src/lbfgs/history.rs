//! What a climb has learnt of the curvature.

use super::Lbfgs;

impl Lbfgs {
    /// The remembered steps, oldest first, each with the fall in the gradient over it.
    pub(crate) fn pairs(&self) -> impl ExactSizeIterator<Item = (&[f64], &[f64])> {
        self.history.iter().map(|pair| (pair.step.as_slice(), pair.change.as_slice()))
    }

    /// The top of the quadratic model.
    pub(crate) fn peak(&self) -> Vec<f64> {
        self.point.iter().zip(&self.direction).map(|(point, step)| point + step).collect()
    }
}
