//! A Gaussian mixture with full covariances and the usual conjugate priors.

use tercet::model::graph::Shape;
use tercet::prelude::*;

/// The priors, for data in units near 1.
pub struct Priors {
    /// Of the Dirichlet prior on the weights. Well below 1, it empties spare components.
    pub concentration: f64,
    /// Whether each mean's precision is a multiple of its component's, or of the identity.
    pub is_joint: bool,
}

/// `values` has `side` columns, one after another.
pub fn mixture(
    values: &[f64],
    side: usize,
    components: usize,
    priors: &Priors,
) -> Result<Model, BuildError> {
    let m = Model::builder();
    let identity =
        m.value(vec![0.0; side * side]).reshape(Shape::Matrix(side, side)).add_diagonal(1.0);
    let weights = m.param("weights", Dirichlet::new(vec![priors.concentration; components]));
    let component = |k: usize| {
        let precision =
            m.param(&format!("precision{k}"), Wishart::with_scale(side as f64 + 1.0, identity));
        let spread = if priors.is_joint { precision } else { identity };
        let mean = m.param(&format!("mean{k}"), MvNormal::with_precision(0.0, spread * 0.01));
        MvNormal::with_precision(mean, precision)
    };
    let rows = m.value(values).reshape(Shape::Matrix(values.len() / side, side));
    m.observe("y", Mixture::new(weights, (1..=components).map(component)), rows);
    m.build()
}
