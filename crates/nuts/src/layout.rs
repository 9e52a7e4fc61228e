//! The two ways in which a batch fills its lanes.

use tercet_model::evaluate::{pack, unpack};
use tercet_model::lanes::Wide;
use tercet_model::{DensityError, LANES, Lanes, LogDensity};

/// A set of lanes; bit `i` is lane `i`.
pub(crate) type LaneSet = u8;

/// The lanes in `set`, lowest first.
#[inline(always)]
pub(crate) fn lanes_in(mut set: LaneSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lane
    })
}

/// With a density that has lanes, each lane is a chain. Otherwise one chain's coordinates are
/// spread over the lanes, padded with zeros, and every lane holds a copy of its scalars. The same
/// tree code serves both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub dim: usize,
    pub chains: usize,
    pub is_spread: bool,
}

impl Layout {
    pub fn new(density: &dyn LogDensity, chains: usize) -> Self {
        Self { dim: density.dim(), chains, is_spread: !density.has_lanes() }
    }

    /// A zero vector of `length` values for each chain.
    pub fn zeros(self, length: usize) -> Vec<Lanes> {
        vec![Lanes::ZERO; self.registers(length)]
    }

    /// The `Lanes` that `length` values for each chain take.
    pub fn registers(self, length: usize) -> usize {
        if self.is_spread { length.div_ceil(LANES) } else { length }
    }

    /// The lanes that the chains in `chains` occupy.
    #[inline(always)]
    pub fn lanes_of(self, chains: LaneSet) -> LaneSet {
        if self.is_spread { (chains & 1).wrapping_neg() } else { chains }
    }

    /// The chains that occupy `lanes`.
    #[inline(always)]
    pub fn chains_of(self, lanes: LaneSet) -> LaneSet {
        if self.is_spread { lanes & 1 } else { lanes }
    }

    /// Finishes a sum over coordinates.
    #[inline(always)]
    pub fn reduce<R: Wide>(self, partial: R) -> R {
        if self.is_spread { R::splat(partial.total()) } else { partial }
    }

    /// The distance between a chain's neighbouring coordinates in a flattened vector.
    #[inline(always)]
    pub fn stride(self) -> usize {
        if self.is_spread { 1 } else { LANES }
    }

    /// Fills `vector` from points stored one after another.
    pub fn pack(self, points: &[f64], vector: &mut [Lanes]) {
        if self.is_spread {
            Lanes::flatten_mut(vector)[..points.len()].copy_from_slice(points);
        } else {
            pack(points, vector);
        }
    }

    /// The inverse of [`pack`](Self::pack).
    pub fn unpack(self, vector: &[Lanes], points: &mut [f64]) {
        if self.is_spread {
            points.copy_from_slice(&Lanes::flatten(vector)[..points.len()]);
        } else {
            unpack(vector, points);
        }
    }

    /// Evaluates `density` at each chain's position.
    #[inline(always)]
    pub fn evaluate(
        self,
        density: &mut dyn LogDensity,
        position: &[Lanes],
        gradient: &mut [Lanes],
    ) -> Result<Lanes, DensityError> {
        if !self.is_spread {
            return density.log_density_batch(position, gradient);
        }
        let position = &Lanes::flatten(position)[..self.dim];
        density
            .log_density(position, &mut Lanes::flatten_mut(gradient)[..self.dim])
            .map(Lanes::splat)
    }
}
