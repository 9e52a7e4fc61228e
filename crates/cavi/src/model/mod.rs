//! Fitting a built model.

use tercet_model::Model;

use crate::{Advi, Approximation, Cavi, CaviError, Control, Method, NormalFactors};

impl Method<Model> for Cavi {
    type Factors = NormalFactors<Model>;

    fn approximate(
        &self,
        model: &Model,
        control: Control,
    ) -> Result<Approximation<Self::Factors>, CaviError> {
        let (tolerance, limit) = self.rule(1e-3, 5_000);
        let advi = Advi::default().tolerance(tolerance).max_iterations(limit);
        advi.check_draws(self.check_draws).approximate(model, control)
    }
}
