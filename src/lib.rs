//! Bayesian inference with three engines that check one another: NUTS, Gibbs and CAVI.

pub use tercet_cavi as cavi;
pub use tercet_gibbs as gibbs;
pub use tercet_model as model;
pub use tercet_nuts as nuts;
