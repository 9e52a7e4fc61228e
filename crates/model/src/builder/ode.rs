//! Ordinary differential equations, solved in the graph.

use super::{Builder, Expr, Operand, Problem};

/// The most steps of one solution. Each is some tens of operations that stay in memory.
const STEP_LIMIT: usize = 100_000;

impl Builder {
    /// Solves `dx/dt = slopes(t, x)` from `x = initial` at the first of `times`, and returns each
    /// component of `x` as a vector with a value for every time.
    ///
    /// It takes equal steps of the classical fourth-order Runge-Kutta method between neighbouring
    /// times, none longer than `step`. Gradients are exactly those of this solution. Its error is
    /// not estimated, so check that a smaller step gives the same posterior.
    pub fn ode<'m, const N: usize>(
        &'m self,
        initial: [impl Into<Operand<'m>>; N],
        times: &[f64],
        step: f64,
        mut slopes: impl FnMut(f64, [Expr<'m>; N]) -> [Expr<'m>; N],
    ) -> [Expr<'m>; N] {
        let mut state = initial.map(|value| self.value(value));
        let counts = match step_counts(times, step) {
            Ok(counts) => counts,
            Err(message) => return [self.fail(Problem::Unsupported(message)); N],
        };
        let moved = |from: [Expr<'m>; N], by: f64, along: [Expr<'m>; N]| {
            std::array::from_fn(|index| from[index] + by * along[index])
        };
        let mut path = vec![state];
        for (span, count) in times.windows(2).zip(counts) {
            let step = (span[1] - span[0]) / count as f64;
            for time in (0..count).map(|index| span[0] + index as f64 * step) {
                let first = slopes(time, state);
                let second = slopes(time + step / 2.0, moved(state, step / 2.0, first));
                let third = slopes(time + step / 2.0, moved(state, step / 2.0, second));
                let fourth = slopes(time + step, moved(state, step, third));
                let total =
                    std::array::from_fn(|k| first[k] + fourth[k] + 2.0 * (second[k] + third[k]));
                state = moved(state, step / 6.0, total);
            }
            path.push(state);
        }
        if let Some(array) = path.iter().flatten().find(|value| value.shape().size() != 1) {
            let message = format!("each component of an ODE is one number, not {}", array.shape());
            return [self.fail(Problem::Shape(message)); N];
        }
        std::array::from_fn(|index| self.stack(path.iter().map(|state| state[index])))
    }
}

/// The number of steps between each pair of neighbouring times.
fn step_counts(times: &[f64], step: f64) -> Result<Vec<usize>, String> {
    if step.is_nan() || step <= 0.0 {
        return Err(format!("the step of an ODE is {step}, but must be positive"));
    }
    if times.is_empty() {
        return Err("an ODE has no times; the first is that of its initial state".into());
    }
    let is_wrong = |&at: &usize| !times[at].is_finite() || at > 0 && times[at] < times[at - 1];
    if let Some(at) = (0..times.len()).find(is_wrong) {
        let (row, time) = (at + 1, times[at]);
        return Err(format!("time {row} of an ODE is {time}, but must be finite and in order"));
    }
    // The factor keeps rounding in the times from adding a step.
    let count = |span: &[f64]| match span[1] - span[0] {
        0.0 => 0,
        length => ((length / step * (1.0 - 1e-9)).ceil() as usize).clamp(1, STEP_LIMIT + 1),
    };
    let counts: Vec<usize> = times.windows(2).map(count).collect();
    if counts.iter().sum::<usize>() > STEP_LIMIT {
        return Err(format!("an ODE needs over {STEP_LIMIT} steps of {step}; take longer ones"));
    }
    Ok(counts)
}
