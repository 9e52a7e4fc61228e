//! Simultaneous bands for the ECDF of uniform ranks (Säilynoja, Bürkner and Vehtari 2022).

use std::ops::RangeInclusive;

/// Below this, one minus a coverage is mostly rounding, and Bonferroni's bound takes over.
const RESOLUTION: f64 = 1e-10;

/// The distribution of the running counts of `total` uniform ranks.
pub(super) struct Uniform {
    total: usize,
    /// For each rank but the last, the two-sided p-value of each count of ranks up to it.
    pointwise: Vec<Vec<f64>>,
    /// The Poisson chance of each count at one rank, from `least_jump` on.
    jumps: Vec<f64>,
    least_jump: usize,
}

impl Uniform {
    pub fn new(total: usize, ranks: usize) -> Self {
        let ln_factorials: Vec<_> =
            (0..=total).map(|count| libm::lgamma(count as f64 + 1.0)).collect();
        let p_values = |rank: usize| {
            let share = rank as f64 / ranks as f64;
            let (ln_share, ln_rest) = (share.ln(), (-share).ln_1p());
            let mass = |count: usize| {
                let ways =
                    ln_factorials[total] - ln_factorials[count] - ln_factorials[total - count];
                (ways + count as f64 * ln_share + (total - count) as f64 * ln_rest).exp()
            };
            two_sided(&(0..=total).map(mass).collect::<Vec<_>>())
        };
        let jumps = (0..=total).map(|count| poisson(count, total as f64 / ranks as f64));
        let is_negligible = |chance: &f64| *chance < 1e-20;
        Self {
            total,
            pointwise: (1..ranks).map(p_values).collect(),
            least_jump: jumps.clone().take_while(is_negligible).count(),
            jumps: jumps
                .skip_while(is_negligible)
                .take_while(|chance| !is_negligible(chance))
                .collect(),
        }
    }

    /// The chance that uniform ranks stray as far as these running counts do at their worst.
    pub fn p_value(&self, running: &[usize]) -> f64 {
        let pointwise =
            self.pointwise.iter().zip(running).map(|(p_values, &count)| p_values[count]);
        self.crossing(pointwise.fold(1.0, f64::min))
    }

    /// The counts at each rank but the last that uniform ranks leave, anywhere, with chance at
    /// most `level`.
    pub fn band(&self, level: f64) -> Vec<RangeInclusive<usize>> {
        let (mut safe, mut risky) = (level / self.pointwise.len() as f64, 1.0_f64);
        for _ in 0..24 {
            let middle = (safe * risky).sqrt();
            *(if self.crossing(middle) <= level { &mut safe } else { &mut risky }) = middle;
        }
        self.pointwise.iter().filter_map(|p_values| inside(p_values, safe)).collect()
    }

    /// The chance that some count has a pointwise p-value of at most `bound`.
    ///
    /// Multinomial counts are independent Poisson counts given their total, so one convolution
    /// for each rank carries the chances of the paths that are still inside.
    fn crossing(&self, bound: f64) -> f64 {
        let bonferroni = bound * self.pointwise.len() as f64;
        if bonferroni < RESOLUTION {
            return bonferroni;
        }
        let (mut first, mut chances) = (0, vec![1.0]);
        let ranges = self.pointwise.iter().map(|p_values| inside(p_values, bound));
        for range in ranges.chain([Some(self.total..=self.total)]) {
            let Some(range) = range else { return 1.0 };
            let reach = |count: usize| {
                let Some(offset) = count.checked_sub(first + self.least_jump) else { return 0.0 };
                let from =
                    (offset + 1).saturating_sub(self.jumps.len())..chances.len().min(offset + 1);
                from.map(|from| chances[from] * self.jumps[offset - from]).sum()
            };
            (first, chances) = (*range.start(), range.map(reach).collect());
        }
        // The sum of many rounded terms cannot resolve less than this.
        let rounding = f64::EPSILON * 16.0 * self.total as f64;
        let coverage = chances[0] / poisson(self.total, self.total as f64);
        ((1.0 - coverage).max(0.0) + rounding).min(bonferroni).min(1.0)
    }
}

fn poisson(count: usize, mean: f64) -> f64 {
    (count as f64 * mean.ln() - mean - libm::lgamma(count as f64 + 1.0)).exp()
}

/// Twice the smaller tail at each count.
fn two_sided(masses: &[f64]) -> Vec<f64> {
    let running = |sum: &mut f64, mass: &f64| {
        *sum += mass;
        Some(*sum)
    };
    let upper: Vec<_> = masses.iter().rev().scan(0.0, running).collect();
    let lower = masses.iter().scan(0.0, running);
    lower.zip(upper.iter().rev()).map(|(lower, upper)| (2.0 * lower.min(*upper)).min(1.0)).collect()
}

/// The counts whose p-values exceed `bound`.
fn inside(p_values: &[f64], bound: f64) -> Option<RangeInclusive<usize>> {
    // Mirrored counts have equal p-values but for rounding, and must fall on the same side.
    let is_inside = |p_value: &f64| *p_value > bound * (1.0 + 1e-9);
    Some(p_values.iter().position(is_inside)?..=p_values.iter().rposition(is_inside)?)
}

#[cfg(test)]
mod tests {
    use super::Uniform;

    /// The running counts of every way to give 8 replications one of 4 ranks.
    fn every_outcome() -> Vec<Vec<usize>> {
        let up_to =
            |code: usize, rank| (0..8).filter(|digit| (code >> (2 * digit)) % 4 <= rank).count();
        (0..1 << 16).map(|code| (0..3).map(|rank| up_to(code, rank)).collect()).collect()
    }

    #[test]
    fn p_values_and_bands_agree_with_enumeration() {
        let (uniform, outcomes) = (Uniform::new(8, 4), every_outcome());
        let p_values: Vec<_> = outcomes.iter().map(|running| uniform.p_value(running)).collect();
        for &p_value in p_values.iter().step_by(997) {
            let as_extreme = p_values.iter().filter(|&&other| other <= p_value).count();
            assert!((as_extreme as f64 / 65_536.0 - p_value).abs() < 1e-9, "{p_value}");
        }
        let band = uniform.band(0.05);
        for (running, p_value) in outcomes.iter().zip(p_values) {
            let is_inside = running.iter().zip(&band).all(|(count, range)| range.contains(count));
            assert_eq!(is_inside, p_value > 0.05, "{running:?}");
        }
    }
}
