//! Slice sampling (Neal 2003) of independent coordinates in lockstep, so that one evaluation of a
//! vector of log densities serves them all.

use rand::RngExt;
use tercet_model::random::Stream;

use crate::GibbsError;
use crate::block::read_into;
use crate::draw::exponential;

/// The most widths that an interval is stepped out to.
const MOST_STEPS: u32 = 64;
/// After this many rejections the interval is below rounding, and the coordinate stays.
const MOST_SHRINKS: u32 = 200;

#[derive(Clone, Copy, Debug, Default)]
struct Interval {
    level: f64,
    ends: [f64; 2],
    /// The steps out that are left on each side, and the shrinks.
    left: [u32; 3],
}

/// The sampler, with a width for each coordinate that it tunes during warm-up.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    widths: Vec<f64>,
    widest: f64,
    pub is_adapting: bool,
    intervals: Vec<Interval>,
    shifts: Vec<f64>,
    densities: Vec<f64>,
}

impl Slice {
    pub fn new(size: usize, widest: f64) -> Self {
        let (intervals, zeros) = (vec![Interval::default(); size], vec![0.0; size]);
        let (widths, densities) = (vec![1.0; size], zeros.clone());
        Self { widths, widest, is_adapting: false, intervals, shifts: zeros, densities }
    }

    /// Draws a shift of each coordinate from where it is. `evaluate` writes the log density of each
    /// at its shift. Where that is not finite at no shift, any finite point is accepted.
    pub fn draw(
        &mut self,
        rng: &mut Stream,
        mut evaluate: impl FnMut(&[f64], &mut [f64]),
    ) -> &[f64] {
        let Self { widths, intervals, shifts, densities, .. } = self;
        shifts.fill(0.0);
        evaluate(shifts, densities);
        for ((interval, density), width) in intervals.iter_mut().zip(&*densities).zip(&*widths) {
            let (start, steps) = (-width * rng.random::<f64>(), rng.random_range(0..MOST_STEPS));
            *interval = Interval {
                level: (density - exponential(rng)).max(f64::MIN),
                ends: [start, start + width],
                left: [steps, MOST_STEPS - 1 - steps, MOST_SHRINKS],
            };
        }
        loop {
            let mut is_done = true;
            for (Interval { ends, left, .. }, shift) in intervals.iter().zip(shifts.iter_mut()) {
                *shift = match left {
                    [_, _, 0] => continue,
                    [(1..), ..] => ends[0],
                    [_, (1..), _] => ends[1],
                    _ => ends[0] + (ends[1] - ends[0]) * rng.random::<f64>(),
                };
                is_done = false;
            }
            if is_done {
                break;
            }
            evaluate(shifts, densities);
            for (index, Interval { level, ends, left }) in intervals.iter_mut().enumerate() {
                let is_inside = densities[index] > *level;
                match (left.iter().position(|&count| count > 0), is_inside) {
                    (None, _) => {}
                    (Some(2), false) => {
                        ends[usize::from(shifts[index] > 0.0)] = shifts[index];
                        left[2] -= 1;
                        shifts[index] = 0.0;
                    }
                    (Some(side @ ..2), true) => {
                        ends[side] += if side == 0 { -widths[index] } else { widths[index] };
                        left[side] -= 1;
                    }
                    (Some(phase), _) => left[phase] = 0,
                }
            }
        }
        if self.is_adapting {
            for (width, shift) in widths.iter_mut().zip(&*shifts) {
                *width = (0.9 * *width + 0.4 * shift.abs()).min(self.widest);
            }
        }
        &self.shifts
    }

    pub fn save(&self, numbers: &mut Vec<f64>) {
        numbers.extend(&self.widths);
    }

    pub fn restore(&mut self, numbers: &mut &[f64]) -> Result<(), GibbsError> {
        read_into(numbers, &mut self.widths)
    }
}
