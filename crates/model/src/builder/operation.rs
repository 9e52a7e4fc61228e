//! A user's own operation, with its own derivative.

use smallvec::{SmallVec, smallvec};

use crate::graph::Shape;

/// A function of arrays that the builder lacks; see [`Builder::apply`](super::Builder::apply).
///
/// Arrays are flat, with matrices column by column. Write NaN to reject a point. It is called for
/// one position at a time, so it gains nothing from lanes.
pub trait Operation: Send + Sync {
    /// The shape of the result, or why these arguments will not do.
    fn shape(&self, arguments: &[Shape]) -> Result<Shape, String>;

    /// Computes the result.
    fn forward(&self, arguments: &[&[f64]], result: &mut [f64]);

    /// Given `slopes`, the derivatives of the log density with respect to the result, adds its
    /// derivatives with respect to each argument to `gradients`, which start at zero.
    fn backward(
        &self,
        arguments: &[&[f64]],
        result: &[f64],
        slopes: &[f64],
        gradients: &mut [&mut [f64]],
    );
}

/// A function applied value by value, which returns its value and partial derivatives.
pub(super) struct Elementwise<F, const N: usize>(pub F);

/// Value `index` of each argument, or its only one.
fn row<const N: usize>(arguments: &[&[f64]], index: usize) -> [f64; N] {
    std::array::from_fn(|place| arguments[place][index.min(arguments[place].len() - 1)])
}

impl<F, const N: usize> Operation for Elementwise<F, N>
where
    F: Fn([f64; N]) -> (f64, [f64; N]) + Send + Sync,
{
    fn shape(&self, arguments: &[Shape]) -> Result<Shape, String> {
        let mut shapes: SmallVec<[Shape; 4]> = smallvec![Shape::Scalar];
        shapes.extend_from_slice(arguments);
        super::array::common_shape(&shapes)
    }

    fn forward(&self, arguments: &[&[f64]], result: &mut [f64]) {
        for (index, result) in result.iter_mut().enumerate() {
            *result = self.0(row(arguments, index)).0;
        }
    }

    fn backward(
        &self,
        arguments: &[&[f64]],
        _: &[f64],
        slopes: &[f64],
        gradients: &mut [&mut [f64]],
    ) {
        for (index, &slope) in slopes.iter().enumerate().filter(|&(_, &slope)| slope != 0.0) {
            for (gradient, partial) in gradients.iter_mut().zip(self.0(row(arguments, index)).1) {
                gradient[index.min(gradient.len() - 1)] += slope * partial;
            }
        }
    }
}
