//! Where a chain puts its draws.

use crate::Error;

/// The statistics of a Hamiltonian transition, in the order they are pushed. The last two are
/// 0 or 1.
pub const HAMILTONIAN_STATISTICS: [&str; 7] =
    ["log_density", "energy", "depth", "steps", "acceptance", "divergent", "hit_max_depth"];

/// Counts of a chain's work after warm-up, including transitions that thinning dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Gradients evaluated.
    pub gradients: u64,
    /// Transitions made.
    pub transitions: u64,
    /// Transitions that diverged.
    pub divergences: u64,
}

/// The draws of one chain, one after another.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The sampler adds to these.
    pub totals: Totals,
    pub(crate) values: Rows,
    pub(crate) statistics: Rows,
    length: usize,
}

/// Rows of one width, in a flat vector.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub(crate) flat: Vec<f64>,
    width: usize,
    /// The width of the first row that had the wrong one.
    misfit: Option<usize>,
}

impl Rows {
    fn new(width: usize) -> Self {
        Self { flat: Vec::new(), width, misfit: None }
    }

    #[inline]
    fn push(&mut self, row: impl IntoIterator<Item = f64>) {
        let before = self.flat.len();
        self.flat.extend(row);
        let found = self.flat.len() - before;
        if found != self.width {
            self.misfit.get_or_insert(found);
        }
    }

    fn reserve(&mut self, draws: usize) -> Result<(), Error> {
        let more = draws.saturating_mul(self.width);
        self.flat
            .try_reserve_exact(more)
            .map_err(|_| Error::OutOfMemory { draws, width: self.width })
    }

    fn check(&self, what: &str) -> Result<(), Error> {
        self.misfit.map_or(Ok(()), |found| {
            let width = self.width;
            Err(Error::Contract(format!("named {width} {what} but pushed {found} in one draw")))
        })
    }

    /// Keeps `kept` rows: every second one, counting back from the last of `length`.
    fn halve(&mut self, length: usize, kept: usize) {
        for row in 0..kept {
            let from = (length + 1 - 2 * (kept - row)) * self.width;
            self.flat.copy_within(from..from + self.width, row * self.width);
        }
        self.flat.truncate(kept * self.width);
    }
}

impl Trace {
    /// An empty trace for draws of `values` values and `statistics` statistics.
    pub fn new(values: usize, statistics: usize) -> Self {
        let (values, statistics) = (Rows::new(values), Rows::new(statistics));
        Self { totals: Totals::default(), values, statistics, length: 0 }
    }

    /// Keeps a draw: one value for each name, and one statistic for each statistic's name.
    #[inline]
    pub fn push(&mut self, values: &[f64], statistics: &[f64]) {
        self.push_from(values.iter().copied(), statistics);
    }

    /// [`push`](Self::push) for values that are not side by side, such as one SIMD lane.
    #[inline]
    pub fn push_from(&mut self, values: impl IntoIterator<Item = f64>, statistics: &[f64]) {
        self.values.push(values);
        self.statistics.push(statistics.iter().copied());
        self.length += 1;
    }

    /// The number of draws kept.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether no draw is kept yet.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(crate) fn reserve(&mut self, draws: usize) -> Result<(), Error> {
        self.values.reserve(draws)?;
        self.statistics.reserve(draws)
    }

    /// Checks that the sampler pushed whole draws, up to `length`.
    pub(crate) fn check(&self, length: usize) -> Result<(), Error> {
        self.values.check("values")?;
        self.statistics.check("statistics")?;
        if self.length != length {
            let found = self.length;
            return Err(Error::Contract(format!(
                "brought a chain to {found} draws instead of {length}; push each draw asked for"
            )));
        }
        Ok(())
    }

    /// Drops every other draw, as if thinning had been double from the start.
    pub(crate) fn halve(&mut self) {
        let kept = self.length / 2;
        self.values.halve(self.length, kept);
        self.statistics.halve(self.length, kept);
        self.length = kept;
    }
}
