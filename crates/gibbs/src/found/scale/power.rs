//! Terms that have the form of a gamma density in a power of a scale.

use std::sync::Arc;

use tercet_model::structure::{Form, Kind, Term};

use super::curve::Curves;
use super::path::{Motion, Path, raise};
use crate::State;
use crate::found::context::{Context, Gate, Values};

/// A row that moves.
struct Row {
    number: usize,
    element: usize,
    slot: usize,
    /// The powers of the scale in the load and in the value.
    powers: [f64; 2],
}

/// A term whose rows are `shape·ln load - load - ln value`, with `load = factor·rate·value^power`.
///
/// The gamma, exponential, inverse gamma and half-normal densities are such, and so is the Poisson
/// with its count as the shape and no value.
#[derive(Clone)]
pub(super) struct PowerTerm {
    shape: Values,
    rate: Values,
    value: Values,
    factor: f64,
    power: f64,
    gate: Gate,
    rows: Arc<[Row]>,
}

/// How each entry of a form moves, which must be as a whole.
fn motions(path: &Path, form: &Form) -> Option<Vec<Option<Motion>>> {
    let motions = path.motions(form)?;
    let of_entry = |entry: usize| match form.row(entry).find_map(|(at, _)| motions[at]) {
        Some(motion) => {
            form.as_product(entry).filter(|_| motion.effect.is_none()).map(|_| Some(motion))
        }
        None => Some(None),
    };
    (0..form.size()).map(of_entry).collect()
}

impl PowerTerm {
    pub fn new(
        context: &Context<'_>,
        term: &Term,
        path: &Path,
        curves: &mut Curves,
    ) -> Option<Self> {
        let shape = term.argument("shape").map_or(Values::constant(1.0), Values::new);
        let (value, own) = (Values::new(&term.value), |form: Form| Values::new(&Arc::new(form)));
        let (shape, rate, value, factor, power) = match term.kind {
            Kind::Family("Gamma" | "Exponential") => (shape, own(term.rate()?), value, 1.0, 1.0),
            Kind::Family("InverseGamma") => (shape, own(term.rate()?), value, 1.0, -1.0),
            Kind::Family("HalfNormal") => {
                (Values::constant(0.5), own(term.precision()?), value, 0.5, 2.0)
            }
            Kind::Family("Poisson") => {
                (value, Values::new(term.argument("mean")?), Values::constant(1.0), 1.0, 0.0)
            }
            _ => return None,
        };
        path.motions(&shape.form)?.iter().all(Option::is_none).then_some(())?;
        let (of_rate, of_value) = (motions(path, &rate.form)?, motions(path, &value.form)?);
        let mut rows = Vec::new();
        for number in 0..term.rows {
            let both = [of_rate[rate.form.index(number, 0)], of_value[value.form.index(number, 0)]];
            let Some(Motion { element, .. }) = both[0].or(both[1]) else { continue };
            both.iter().flatten().all(|motion| motion.element == element).then_some(())?;
            let [of_rate, of_value] = both.map(|motion| motion.map_or(0.0, |own| own.power));
            let of_load = of_rate + power * of_value;
            (of_load != 0.0).then_some(())?;
            rows.push(Row { number, element, slot: 0, powers: [of_load, of_value] });
        }
        rows.iter_mut().for_each(|row| row.slot = curves.slot(row.element, (row.powers[0], 0.0)));
        Some(Self {
            shape,
            rate,
            value,
            factor,
            power,
            gate: context.gate(term),
            rows: rows.into(),
        })
    }

    pub fn add_to(&mut self, curves: &mut Curves, state: &State) {
        let [shape, rate, value] =
            [&mut self.shape, &mut self.rate, &mut self.value].map(|values| values.refresh(state));
        let is_active = self.gate.at(state);
        for &Row { number, element, slot, powers } in
            self.rows.iter().filter(|row| is_active(row.number))
        {
            curves.slopes[element] += shape.at(number, 0) * powers[0] - powers[1];
            curves.sums[slot][0] +=
                self.factor * rate.at(number, 0) * raise(value.at(number, 0), self.power);
        }
    }
}
