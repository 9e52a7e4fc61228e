//! Where a chain puts its draws.

use std::sync::Arc;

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
    /// Set if only some values stay in memory, or all go to a file too.
    pub(crate) sieve: Option<Box<Sieve>>,
    length: usize,
}

/// Takes whole draws, and passes on the values that are kept.
#[derive(Clone, Debug)]
pub(crate) struct Sieve {
    kept: Arc<[usize]>,
    /// The last draw, or if they are streamed all that are not written yet.
    pub(crate) whole: Rows,
    is_streamed: bool,
}

/// Rows of one width, in a flat vector.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub(crate) flat: Vec<f64>,
    pub(crate) width: usize,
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
        Self { totals: Totals::default(), values, statistics, sieve: None, length: 0 }
    }

    /// The same, keeping only the values at `kept`.
    pub(crate) fn sieved(self, kept: &[usize], is_streamed: bool) -> Self {
        let sieve = Sieve { kept: kept.into(), whole: self.values, is_streamed };
        Self { values: Rows::new(kept.len()), sieve: Some(Box::new(sieve)), ..self }
    }

    /// Keeps a draw: one value for each name, and one statistic for each statistic's name.
    #[inline]
    pub fn push(&mut self, values: &[f64], statistics: &[f64]) {
        self.push_from(values.iter().copied(), statistics);
    }

    /// [`push`](Self::push) for values that are not side by side, such as one SIMD lane.
    #[inline]
    pub fn push_from(&mut self, values: impl IntoIterator<Item = f64>, statistics: &[f64]) {
        match self.sieve.as_deref_mut() {
            None => self.values.push(values),
            Some(Sieve { kept, whole, is_streamed }) => {
                let start = if *is_streamed { whole.flat.len() } else { 0 };
                whole.flat.truncate(start);
                whole.push(values);
                self.values.push(kept.iter().filter_map(|at| whole.flat.get(start + at).copied()));
            }
        }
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
        self.sieve.as_ref().map_or(&self.values, |sieve| &sieve.whole).check("values")?;
        self.statistics.check("statistics")?;
        if self.length != length {
            let found = self.length;
            return Err(Error::Contract(format!(
                "brought a chain to {found} draws instead of {length}; push each draw asked for"
            )));
        }
        Ok(())
    }

    /// Keeps the first `length` draws, which it must have.
    pub(crate) fn cut_to(&mut self, length: usize) {
        for rows in [&mut self.values, &mut self.statistics] {
            rows.flat.truncate(length * rows.width);
        }
        self.length = length;
    }

    /// Drops every other draw, as if thinning had been double from the start.
    pub(crate) fn halve(&mut self) {
        let kept = self.length / 2;
        self.values.halve(self.length, kept);
        self.statistics.halve(self.length, kept);
        self.length = kept;
    }
}
