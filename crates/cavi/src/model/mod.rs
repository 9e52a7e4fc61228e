//! Coordinate ascent on a built model's conjugate structure, and ADVI where it has none.

mod block;
mod climb;
mod clusters;
mod draws;
mod factors;
mod gaussian;
mod links;
mod mixture;
mod plan;
mod ratios;
mod read;
mod scale;
mod sparse;
mod state;
#[cfg(test)]
mod tests;
mod update;
mod vectors;

pub use factors::{Factor, ModelFactors};
use tercet_model::structure::{Kind, Structure, Support};
use tercet_model::{LogDensity, Model};

use self::climb::Starts;
use self::draws::Fitted;
use self::plan::Plan;
use self::update::Fault;
use crate::ascent::NARROW;
use crate::density::{CHECK_DRAWS, check_check_draws};
use crate::error::{Result, check_count, check_stop_rule};
use crate::{Advi, Approximation, Cavi, CaviError, Control, Factorization, Method, Status};

/// Up to this many coordinates full-rank ADVI costs no more than linear response, and is closer.
const MOST_FULL_RANK: usize = 200;
/// By default, Pareto k takes fewer draws once they would evaluate this many rows in all.
const CHECKED_ROWS: usize = 50_000_000;
const LEAST_CHECK_DRAWS: usize = 200;

impl Method<Model> for Cavi {
    type Factors = ModelFactors;

    fn approximate(&self, model: &Model, control: Control) -> Result<Approximation<ModelFactors>> {
        let (tolerance, limit) = self.rule(1e-3, 1);
        check_stop_rule(tolerance, limit)?;
        check_check_draws(self.check_draws.unwrap_or(CHECK_DRAWS))?;
        check_count("restarts", self.restarts, 1, 10_000)?;
        let structure = Structure::new(model)?;
        if structure.unknowns.iter().all(|unknown| unknown.places.is_empty()) {
            let problem = "has no parameter; add one with `param`".into();
            return Err(CaviError::Setting { name: "model", problem });
        }
        let improper =
            |place: usize| CaviError::Improper { what: format!("`{}`", model.names()[place]) };
        // From a thread of the pool, parallel parts start without a hand-over.
        rayon::scope(|_| {
            let reason = match read::read(model, &structure, self.factorization) {
                Ok(plan) => match self.ascend(model, &structure, plan, control) {
                    Ok(fit) => return Ok(fit),
                    Err(Fault::Other(error)) => return Err(error),
                    Err(Fault::Improper(place)) => return Err(improper(place)),
                    Err(Fault::Singular(place))
                        if structure.terms.iter().any(|term| term.kind == Kind::Family("Flat")) =>
                    {
                        return Err(improper(place));
                    }
                    Err(_) => "rounding or overflow defeated them".into(),
                },
                Err(reason) => reason,
            };
            self.fall_back(model, &structure, reason, control)
        })
    }
}

impl Cavi {
    fn ascend(
        &self,
        model: &Model,
        structure: &Structure,
        plan: Plan,
        control: Control,
    ) -> std::result::Result<Approximation<ModelFactors>, Fault> {
        let graph = model.structure();
        let starts = Starts::new(&plan, graph, &self.starts).map_err(Fault::Other)?;
        let (state, trace, status) = plan.fit(self, &starts, control)?;
        let mut notes = vec![NARROW.to_owned()];
        if !plan.terms.mixtures.is_empty() {
            notes.push(
                "A mixture's components can swap labels; the draws keep to one labelling.".into(),
            );
        }
        let fitted = Fitted::new(plan, state, |variable| graph.variables[variable].places.start)?;
        let mut ratios = Vec::new();
        // With labels among the parameters the ratios would be of the labels too, and say nothing.
        if structure.unknowns.iter().all(|unknown| unknown.support != Support::Discrete) {
            let rows: usize = structure.terms.iter().map(|term| term.rows).sum();
            let usual = (CHECKED_ROWS / rows.max(1)).clamp(LEAST_CHECK_DRAWS, CHECK_DRAWS);
            ratios = fitted
                .log_ratios(model, self.check_draws.unwrap_or(usual), control)
                .map_err(Fault::Other)?;
        }
        let mut fit = Approximation::new(ModelFactors::closed(model, fitted)?, trace, status);
        fit.set_ratios(ratios);
        Ok(Approximation { notes, ..fit })
    }

    fn fall_back(
        &self,
        model: &Model,
        structure: &Structure,
        reason: String,
        control: Control,
    ) -> Result<Approximation<ModelFactors>> {
        if let Some(unknown) =
            structure.unknowns.iter().find(|own| own.support == Support::Discrete)
        {
            let name = model.structure().variables[unknown.variable].name.clone();
            return Err(CaviError::Discrete { name, reason });
        }
        if !self.starts.is_empty() {
            let problem = format!(
                "needs closed-form updates, and there are none, because {reason}; use `Advi::start`"
            );
            return Err(CaviError::Setting { name: "start", problem });
        }
        let (tolerance, limit) = self.rule(1e-3, 5_000);
        let fit = |advi: Advi| {
            let advi = advi.tolerance(tolerance).max_iterations(limit);
            advi.check_draws(self.check_draws.unwrap_or(CHECK_DRAWS)).approximate(model, control)
        };
        let fit = match self.factorization {
            Factorization::Full => fit(Advi::mean_field())?,
            _ if model.dim() > MOST_FULL_RANK => fit(Advi::default())?,
            _ => match fit(Advi::full_rank())? {
                unstable if unstable.status == Status::Unstable => fit(Advi::default())?,
                stable => stable,
            },
        };
        Ok(fit.map(|normals| ModelFactors::fallback(normals, reason)))
    }
}
