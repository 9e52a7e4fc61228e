//! The log density along a path, from a few sums over the rows.

use std::ops::Range;
use std::sync::Arc;

use tercet_model::random::{Stream, sample_ln_gamma};
use tercet_model::structure::Products;

use super::path::{Motion, Path, raise};
use crate::found::live::Live;
use crate::found::rows::{Rows, Spread, dot};
use crate::{GibbsError, State};

/// For each element, `slope·t - Σ e^(γ·t)·(a + b·d + c·d²)` with `d = e^(β·t) - 1`, summed over
/// the kinds of rows: those whose precision grows with power `γ` and whose mean with `β`.
#[derive(Clone)]
pub(super) struct Curves {
    pub slopes: Vec<f64>,
    /// `γ` and `β`.
    kinds: Vec<(f64, f64)>,
    /// `a`, `b` and `c` of every element, for each kind in turn.
    pub sums: Vec<[f64; 3]>,
}

impl Curves {
    pub fn new(size: usize) -> Self {
        Self { slopes: vec![0.0; size], kinds: Vec::new(), sums: Vec::new() }
    }

    /// The place in `sums` of an element's rows of this kind.
    pub fn slot(&mut self, element: usize, kind: (f64, f64)) -> usize {
        let number = self.kinds.iter().position(|&known| known == kind).unwrap_or_else(|| {
            self.kinds.push(kind);
            self.sums.resize(self.kinds.len() * self.slopes.len(), [0.0; 3]);
            self.kinds.len() - 1
        });
        number * self.slopes.len() + element
    }

    pub fn reset(&mut self, slopes: &[f64]) {
        self.slopes.copy_from_slice(slopes);
        self.sums.fill([0.0; 3]);
    }

    /// The power of the scale that has a gamma distribution, if one has.
    pub fn only_power(&self) -> Option<f64> {
        if let [(power, 0.0)] = self.kinds[..] { Some(power) } else { None }
    }

    /// The largest power of the scale in the density.
    pub fn steepest(&self) -> f64 {
        self.kinds.iter().map(|kind| kind.0.abs().max(2.0 * kind.1.abs())).fold(0.0, f64::max)
    }

    /// Draws `t` where there is [one power](Self::only_power); `None` if that is improper.
    pub fn draw(&self, element: usize, rng: &mut Stream) -> Option<f64> {
        let power = self.only_power()?;
        let shift = sample_ln_gamma(self.slopes[element] / power, rng) - self.sums[element][0].ln();
        shift.is_finite().then_some(shift / power)
    }

    /// The log density at `shift`, whose exponential is `growth`.
    #[inline]
    pub fn at(&self, element: usize, shift: f64, growth: f64) -> f64 {
        let sums = self.sums.iter().skip(element).step_by(self.slopes.len());
        let loads = self.kinds.iter().zip(sums).map(|(&(of_precision, of_mean), [a, b, c])| {
            let change = raise(growth, of_mean) - 1.0;
            raise(growth, of_precision) * (a + change * (b + change * c))
        });
        self.slopes[element] * shift - loads.sum::<f64>()
    }
}

/// Observations that add to the same sums.
struct Span {
    observations: Range<usize>,
    element: usize,
    kind: (f64, f64),
    slot: usize,
}

/// Gaussian rows along a path.
#[derive(Clone)]
pub(super) struct RowsOnPath {
    live: Live,
    spans: Arc<[Span]>,
    /// The monomials that move, and the effect whose distance replaces its value in each.
    moving: Arc<[(usize, Option<usize>)]>,
    multipliers: Products,
    /// The moving part of each monomial and of each residual, and the latter times the precision.
    parts: Vec<f64>,
    direction: Vec<f64>,
    weighted: Vec<f64>,
}

impl RowsOnPath {
    pub fn new(rows: &Arc<Rows>, path: &Path, curves: &mut Curves) -> Option<Self> {
        let (of_mean, mut of_spread) =
            (path.motions(&rows.residual)?, path.motions(rows.spread_form())?);
        let is_plain = of_spread.iter().flatten().all(|motion| motion.effect.is_none());
        (is_plain && !rows.has_in_latent(path.variable)).then_some(())?;
        if let Spread::Matrix(name, form) = &rows.spread
            && let Some(&first) = of_spread.iter().flatten().next()
        {
            // The whole matrix must be a multiple of one power.
            let is_multiple = of_spread.iter().all(|&motion| motion == Some(first));
            (is_multiple && form.offset.iter().all(|&offset| offset == 0.0)).then_some(())?;
            let power = match *name {
                "precision" => first.power,
                "covariance" => -first.power,
                _ => -2.0 * first.power,
            };
            of_spread = vec![Some(Motion { power, ..first })];
        }
        let mut spans: Vec<Span> = Vec::new();
        for (observation, &stratum) in rows.strata.iter().enumerate() {
            let columns = rows.residual.columns[rows.places(observation)].iter();
            let mut motions = columns.filter_map(|&monomial| of_mean[monomial as usize]);
            let (mean, spread) =
                (motions.next(), of_spread.get(stratum as usize).copied().flatten());
            let Some(Motion { element, .. }) = mean.or(spread) else { continue };
            let kind = (spread.map_or(0.0, |own| own.power), mean.map_or(0.0, |own| own.power));
            let is_alike = motions.all(|other| (other.element, other.power) == (element, kind.1));
            (is_alike && spread.is_none_or(|own| own.element == element)).then_some(())?;
            let slot = curves.slot(element, kind);
            match spans.last_mut() {
                Some(last) if (last.slot, last.observations.end) == (slot, observation) => {
                    last.observations.end += 1;
                }
                _ => spans.push(Span {
                    observations: observation..observation + 1,
                    element,
                    kind,
                    slot,
                }),
            }
        }
        let moving = of_mean.iter().enumerate().filter_map(|(at, own)| Some((at, (*own)?.effect)));
        let moving: Arc<[_]> = moving.collect();
        let size = if moving.is_empty() { 0 } else { rows.residual.size() };
        Some(Self {
            live: Live::new(rows),
            spans: spans.into(),
            multipliers: Products::with_factors(&rows.residual, |factor| !path.is_carried(factor)),
            moving,
            parts: vec![0.0; of_mean.len()],
            direction: vec![0.0; size],
            weighted: vec![0.0; size],
        })
    }

    pub fn is_moved(&self) -> bool {
        !self.spans.is_empty()
    }

    pub fn add_to(
        &mut self,
        curves: &mut Curves,
        path: &Path,
        state: &State,
    ) -> Result<(), GibbsError> {
        self.live.refresh(state)?;
        let (live, side) = (&self.live, self.live.rows.side);
        if !self.moving.is_empty() {
            if self.moving.iter().any(|moving| moving.1.is_some()) {
                self.multipliers.evaluate(state.values());
            }
            for &(monomial, effect) in &*self.moving {
                self.parts[monomial] = effect.map_or(live.monomials.values()[monomial], |effect| {
                    self.multipliers.values()[monomial] * path.distances[effect]
                });
            }
            self.direction.fill(0.0);
            live.rows.add_products(&self.parts, &mut self.direction);
            live.weigh(&self.direction, &mut self.weighted);
        }
        for Span { observations, element, kind, slot } in &*self.spans {
            let entries = observations.start * side..observations.end * side;
            let dot =
                |left: &[f64], right: &[f64]| dot(&left[entries.clone()], &right[entries.clone()]);
            let sums = &mut curves.sums[*slot];
            if kind.0 != 0.0 {
                let count: f64 = live.counts[observations.clone()].iter().sum();
                curves.slopes[*element] += 0.5 * kind.0 * count * side as f64;
                sums[0] += 0.5 * dot(&live.residuals, &live.pulls);
            }
            if kind.1 != 0.0 {
                sums[1] += dot(&self.direction, &live.pulls);
                sums[2] += 0.5 * dot(&self.direction, &self.weighted);
            }
        }
        Ok(())
    }
}
