//! Ranges and ticks.

use kuva::render::render_utils::{compute_tick_step, generate_ticks};

/// What a panel asks of one axis.
#[derive(Clone, Debug, Default)]
pub(super) struct Extent {
    pub is_log: bool,
    /// The least and greatest values to show, after any logarithm.
    pub span: Option<(f64, f64)>,
    /// Limits that the user set.
    pub limits: Option<(f64, f64)>,
    /// Ticks that the user set.
    pub ticks: Option<Vec<(f64, String)>>,
    /// Whether bars stand on zero, so that no margin belongs below it.
    pub is_grounded: bool,
}

impl Extent {
    fn transform(&self, value: f64) -> f64 {
        if self.is_log { value.log10() } else { value }
    }

    pub fn include(&mut self, value: f64) {
        let value = self.transform(value);
        if value.is_finite() {
            self.span = union(self.span, Some((value, value)));
        }
    }

    fn range(&self) -> Option<(f64, f64)> {
        let limits = self.limits.map(|(from, to)| (self.transform(from), self.transform(to)));
        limits.filter(|(from, to)| (to - from).is_normal()).or_else(|| {
            let (low, high) = self.span?;
            let widths = [0.04 * high - 0.04 * low, 0.1 * high.abs()];
            let margin = widths.into_iter().find(|width| width.is_normal()).unwrap_or(1.0);
            Some((if self.is_grounded && low == 0.0 { low } else { low - margin }, high + margin))
        })
    }
}

fn union(left: Option<(f64, f64)>, right: Option<(f64, f64)>) -> Option<(f64, f64)> {
    left.into_iter().chain(right).reduce(|left, right| (left.0.min(right.0), left.1.max(right.1)))
}

/// A settled axis.
pub(super) struct Axis {
    extent: Extent,
    range: (f64, f64),
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// One axis for each extent, with about `tick_count` ticks. Shared axes of a kind, linear or
    /// logarithmic, get one range.
    pub fn fit_all(
        extents: impl Iterator<Item = Extent>,
        shared: bool,
        tick_count: f64,
    ) -> Vec<Self> {
        let extents: Vec<Extent> = extents.collect();
        let fit = |extent: &Extent| {
            let alike = extents.iter().filter(|other| other.is_log == extent.is_log);
            let range =
                if shared { alike.map(Extent::range).fold(None, union) } else { extent.range() };
            let range = range.unwrap_or((0.0, 1.0));
            let (low, high) = (range.0.min(range.1), range.0.max(range.1));
            let automatic = if extent.is_log { log_ticks } else { linear_ticks };
            let count = (tick_count.round() as usize).max(3);
            let mut ticks = extent.ticks.clone().unwrap_or_else(|| automatic(low, high, count));
            ticks.retain(|tick| (low..=high).contains(&extent.transform(tick.0)));
            Self { extent: extent.clone(), range, ticks }
        };
        extents.iter().map(fit).collect()
    }

    /// Where `value` lies, from 0 at the start of the axis to 1 at its end.
    pub fn fraction(&self, value: f64) -> f64 {
        (self.extent.transform(value) - self.range.0) / (self.range.1 - self.range.0)
    }
}

fn linear_ticks(low: f64, high: f64, count: usize) -> Vec<(f64, String)> {
    if !(high - low).is_normal() {
        return Vec::new();
    }
    // Every label shows the last digit of the step, which is 1, 2, 2.5 or 5 times a power of ten.
    let step = compute_tick_step(low, high, count);
    let power = |value: f64| (value * 1.001).log10().floor() as i32;
    let is_quarter = (step / 10f64.powi(power(step)) - 2.5).abs() < 0.1;
    let last_digit = power(step) - i32::from(is_quarter);
    let label = |value: f64| match last_digit {
        _ if value.abs() < step / 2.0 => "0".to_owned(),
        -5..=4 => format!("{value:.*}", (-last_digit).max(0) as usize),
        _ => format!("{value:.*e}", (power(value.abs()) - last_digit).max(0) as usize),
    };
    generate_ticks(low, high, count).into_iter().map(|value| (value, label(value))).collect()
}

/// `low` and `high` are logarithms. Unlike kuva's, these ticks have no floor at 1e-10.
fn log_ticks(low: f64, high: f64, count: usize) -> Vec<(f64, String)> {
    let (low, high) = (low.max(-324.0), high.min(309.0));
    if high - low < 0.7 {
        return linear_ticks(10f64.powf(low), 10f64.powf(high), count);
    }
    let stride = ((high - low) / (count + 1) as f64).ceil() as i32;
    let leading_digits: &[i32] = if high - low < 2.5 { &[1, 2, 5] } else { &[1] };
    let powers = (low.floor() as i32..=high.ceil() as i32).filter(|power| power % stride == 0);
    let tick = |digit: i32, power: i32| {
        let value = f64::from(digit) * 10f64.powi(power);
        match power {
            -3..=5 => (value, format!("{value:.*}", (-power).max(0) as usize)),
            _ => (value, format!("{digit}e{power}")),
        }
    };
    powers.flat_map(|power| leading_digits.iter().map(move |&digit| tick(digit, power))).collect()
}
