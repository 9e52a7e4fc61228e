//! Random draws from a law whose arguments are numbers.

use rand::RngExt;
use rand_distr::Open01;

use super::discrete::draw_category;
use super::law::batch_shape;
use super::{Domain, Draw, Flat, Law};
use crate::graph::Shape;
use crate::random::Stream;
use crate::{LogDensity, Model};

/// Rejections before a truncated draw turns to inversion, which costs about as much as these.
const TRUNCATION_ATTEMPTS: usize = 1000;
/// Attempts at increasing values from unlike distributions.
const ORDER_ATTEMPTS: usize = 100_000;

/// An argument's values, in the form that its family's functions take.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub shape: Shape,
    pub values: &'a [f64],
}

/// A draw's row and column among its variable's independent draws, with a vector as one row.
type Place = (usize, usize);

impl Values<'_> {
    fn at(self, (row, column): Place) -> f64 {
        let (rows, columns) = self.shape.as_row();
        self.values[row % rows + column % columns * rows]
    }

    /// The part with `rank` axes that goes with the draw at `place`.
    fn part(self, place: Place, rank: usize) -> Vec<f64> {
        match rank {
            0 => vec![self.at(place)],
            1 => (0..self.shape.as_row().1).map(|column| self.at((place.1, column))).collect(),
            _ => self.values.to_vec(),
        }
    }
}

impl Law<Values<'_>> {
    /// Fills `result`, an array of `shape` whose draws have `rank` axes. `None` if an argument is
    /// outside its domain.
    pub(crate) fn draw(
        &self,
        shape: Shape,
        rank: usize,
        rng: &mut Stream,
        result: &mut [f64],
    ) -> Option<()> {
        if let Self::Ordered(base) = self {
            let is_alike = rank == 0 && base.is_alike();
            for _ in 0..ORDER_ATTEMPTS {
                base.draw(shape, rank, rng, result)?;
                if is_alike {
                    result.sort_by(f64::total_cmp);
                }
                if result.is_sorted() {
                    return Some(());
                }
            }
            return None;
        }
        if result.is_empty() {
            return Some(());
        }
        let batch = batch_shape(shape, rank);
        let (count, rows) = (batch.size(), batch.as_row().0);
        let (mut one, mut state) = (vec![0.0; result.len() / count], None);
        for index in 0..count {
            let mut law = self;
            if let Self::HiddenMarkov { initial, transition, emissions } = self {
                let weights =
                    state.map_or(initial.part((0, 0), 1), |state| transition.part((0, state), 1));
                law = &emissions[*state.insert(draw_category(&weights, rng)?)];
            }
            law.draw_one((index % rows, index / rows), rng, &mut one)?;
            result[index..]
                .iter_mut()
                .step_by(count)
                .zip(&one)
                .for_each(|(place, value)| *place = *value);
        }
        result.iter().all(|value| value.is_finite()).then_some(())
    }

    /// Whether every place has the same distribution.
    fn is_alike(&self) -> bool {
        if let Self::Mixture { weights, components } = self {
            return weights.values.len() == components.len()
                && components.iter().all(Self::is_alike);
        }
        let mut is_alike = true;
        self.clone().map(&mut |argument| is_alike &= argument.values.len() == 1);
        is_alike
    }

    fn draw_one(&self, place: Place, rng: &mut Stream, result: &mut [f64]) -> Option<()> {
        let limits = |bounds: &[Option<Values<'_>>; 2]| {
            let limit = |side: usize, none: f64| bounds[side].map_or(none, |bound| bound.at(place));
            (limit(0, f64::NEG_INFINITY), limit(1, f64::INFINITY))
        };
        match self {
            Self::Basic { family, arguments } => match family.draw? {
                Draw::Scalar(draw) => {
                    let values = [0, 1, 2]
                        .map(|index| arguments.get(index).map_or(0.0, |each| each.at(place)));
                    // A negative scale would only mirror the draw.
                    let mut kinds = family.arguments.iter().zip(values);
                    kinds
                        .all(|(kind, value)| kind.1 != Domain::Positive || value >= 0.0)
                        .then_some(())?;
                    result[0] = draw(&values, rng)?;
                }
                Draw::Array(draw) => {
                    let parts = arguments.iter().zip(family.arguments);
                    let parts: Vec<_> =
                        parts.map(|(each, kind)| each.part(place, kind.1.rank())).collect();
                    draw(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>(), rng, result)?;
                }
            },
            Self::Truncated(base, bounds) => {
                let (lower, upper) = limits(bounds);
                for _ in 0..TRUNCATION_ATTEMPTS {
                    base.draw_one(place, rng, result)?;
                    if (lower..=upper).contains(&result[0]) {
                        return Some(());
                    }
                }
                result[0] = base.invert(place, lower, upper, rng.sample(Open01))?;
            }
            Self::Censored(base, bounds) => {
                let (lower, upper) = limits(bounds);
                base.draw_one(place, rng, result)?;
                result[0] = result[0].max(lower).min(upper);
            }
            Self::ZeroInflated(_, zero) if rng.random::<f64>() < zero.at(place) => result.fill(0.0),
            Self::ZeroInflated(base, _) => base.draw_one(place, rng, result)?,
            Self::Mixture { weights, components } => {
                components[draw_category(&weights.part(place, 1), rng)?]
                    .draw_one(place, rng, result)?;
            }
            Self::Ordered(_) | Self::HiddenMarkov { .. } => return None,
        }
        Some(())
    }

    /// The quantile at `share` of the mass between the bounds, by bisection on the same expression
    /// that normalises the truncated density.
    fn invert(&self, place: Place, lower: f64, upper: f64, share: f64) -> Option<f64> {
        let builder = Model::builder();
        let Self::Basic { family, arguments } = self else { return None };
        let arguments: Vec<_> =
            arguments.iter().map(|each| builder.value(each.at(place))).collect();
        let is_discrete = (family.support)(&arguments).is_discrete;
        let x = builder.param("x", Flat::new());
        let mass = |upper| {
            family.log_mass(&builder, &arguments, [Some(builder.value(lower)), Some(upper)])
        };
        builder.derived("share", mass(x) - mass(builder.value(upper)));
        let mut model = builder.build().ok()?;

        // Floats are ordered as these integers are, so 64 halvings reach neighbouring ones.
        let key = |bits: i64| if bits < 0 { i64::MIN - bits } else { bits };
        let whole = |x: f64| if is_discrete { x.floor() } else { x };
        let value = |place: i64| whole(f64::from_bits(key(place) as u64));
        let (mut low, mut high) = (key(lower.to_bits() as i64) - 1, key(upper.to_bits() as i64));
        while low + 1 < high {
            let (middle, mut values) = (low.midpoint(high), [0.0; 2]);
            model.constrain(&[value(middle)], &mut values).ok()?;
            *(if values[1] >= share.ln() { &mut high } else { &mut low }) = middle;
        }
        Some(value(high))
    }
}
