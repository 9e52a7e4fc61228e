//! What an engine gives a checkpoint: the state of its chains, and the identity of its target.

use std::cell::Cell;

use crate::model::LogDensity;
use crate::model::evaluate::catch_panic;
use crate::model::graph::{Data, Graph, NodeId, Role};
use crate::model::random::{Purpose, Stream, stream};
use crate::model::start::{find_start, random_point};

const POINTS: u64 = 3;
/// Rounding on another CPU moves a probe by less than this share of its largest number.
const ROUNDING: f64 = 1e-10;

/// All of a [`Sampler`](super::Sampler) that changes after warm-up.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Positions and the like, which are stored bit for bit.
    pub numbers: Vec<f64>,
    pub(crate) streams: Vec<[u8; 49]>,
}

impl Snapshot {
    /// Records `numbers`, and the state of some random streams.
    pub fn new<'a>(numbers: Vec<f64>, streams: impl IntoIterator<Item = &'a Stream>) -> Self {
        Self { numbers, streams: streams.into_iter().map(Stream::serialize_state).collect() }
    }

    /// The streams as they were.
    pub fn streams(&self) -> impl ExactSizeIterator<Item = Stream> {
        self.streams.iter().map(Stream::deserialize_state)
    }
}

/// What tells an engine and its target from others, so that a checkpoint resumes only its own run.
#[derive(Clone, Debug, Default)]
pub struct Fingerprint {
    pub(crate) engine: String,
    pub(crate) names: Vec<String>,
    /// Hashes of data, each under a phrase that names it.
    pub(crate) digests: Vec<(String, u64)>,
    /// Positions, and numbers that the target gave there.
    pub(crate) points: Vec<Vec<f64>>,
    pub(crate) probes: Vec<Vec<f64>>,
}

impl Fingerprint {
    /// From any numbers that depend on the whole target. They are compared up to rounding.
    pub fn of_values(engine: &str, names: Vec<String>, values: Vec<f64>) -> Self {
        Self { engine: engine.to_owned(), names, probes: vec![values], ..Self::default() }
    }

    /// From a density's names, its data if it was built, and its value, gradient and reported
    /// values at a few points: those of `earlier`, if there is one.
    pub fn of_density(engine: &str, density: &mut dyn LogDensity, earlier: Option<&Self>) -> Self {
        let (dim, names) = (density.dim(), density.names());
        let choose = |index| {
            let mut rng = stream(0, Purpose::Start, index);
            find_start(density, &mut rng).unwrap_or_else(|_| random_point(dim, 2.0, &mut rng))
        };
        let points: Vec<Vec<f64>> = match earlier {
            Some(earlier) => earlier.points.clone(),
            None => (0..POINTS).map(choose).collect(),
        };
        let mut probes = Vec::new();
        for point in points.iter().filter(|point| point.len() == dim) {
            let (mut gradient, mut values) = (vec![0.0; dim], vec![0.0; names.len()]);
            // A failure far from the posterior's mass is no reason to refuse the run.
            let value = catch_panic(|| {
                density.constrain(point, &mut values)?;
                density.log_density(point, &mut gradient)
            });
            match value {
                Ok(value) if value.is_finite() => probes.extend([vec![value], gradient, values]),
                _ => probes.push(Vec::new()),
            }
        }
        let digests = density.graph().map(digests).unwrap_or_default();
        Self { engine: engine.to_owned(), names, digests, points, probes }
    }

    /// The first way in which this differs from `earlier`, as a clause.
    pub(crate) fn difference(&self, earlier: &Self) -> Option<String> {
        if self.engine != earlier.engine {
            let [was, is] = [earlier, self].map(|of| match of.engine.as_str() {
                "" => "another engine",
                name => name,
            });
            return Some(format!("it was made by {was}, not by {is}"));
        }
        let changed = |from: &Self, to: &Self| {
            let digest = from.digests.iter().find(|digest| !to.digests.contains(digest))?;
            Some(format!("{} has changed", digest.0))
        };
        let is_close = self.probes.len() == earlier.probes.len()
            && self.probes.iter().zip(&earlier.probes).all(|(new, old)| agree(new, old));
        let density = "the model gives other numbers at the stored points: a prior, the \
                       likelihood, a reported value or some data has changed";
        other_names(&self.names, &earlier.names)
            .or_else(|| changed(earlier, self))
            .or_else(|| changed(self, earlier))
            .or_else(|| (!is_close).then(|| density.to_owned()))
    }

    /// Whether the target gave the very same bits, as it does on the same build and CPU type.
    pub(crate) fn is_exactly(&self, earlier: &Self) -> bool {
        let bits = |of: &Self| of.probes.concat().into_iter().map(f64::to_bits);
        bits(self).eq(bits(earlier))
    }
}

/// The first difference between a target's names and those that a checkpoint has, as a clause.
pub(crate) fn other_names(names: &[String], earlier: &[String]) -> Option<String> {
    let place = (0..names.len().max(earlier.len())).find(|&at| names.get(at) != earlier.get(at))?;
    let [is, was] = [names, earlier]
        .map(|names| names.get(place).map_or("nothing".to_owned(), |name| format!("`{name}`")));
    Some(format!("the model has {is} where it had {was}"))
}

fn agree(new: &[f64], old: &[f64]) -> bool {
    let finite = old.iter().filter(|value| value.is_finite());
    let bound = ROUNDING * finite.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let is_close = |(new, old): (&f64, &f64)| {
        (new - old).abs() <= bound || !(new.is_finite() || old.is_finite())
    };
    new.len() == old.len() && new.iter().zip(old).all(is_close)
}

/// A hash of numbers that is the same in every build. Changing any one number changes it.
fn digest(data: &Data) -> u64 {
    let hash = Cell::new(1_u64);
    data.find(|value| {
        hash.set(
            (hash.get() ^ value.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29),
        );
        false
    });
    hash.get()
}

/// A hash of each named array, and then of the other data that each variable is first to use.
fn digests(graph: &Graph) -> Vec<(String, u64)> {
    let mut seen = vec![false; graph.nodes.iter().len()];
    let mut reach = |mut pending: Vec<NodeId>| {
        let mut hashes = Vec::new();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut seen[node.index()], true) {
                pending.extend(&graph.nodes[node].arguments);
                hashes.extend(graph.nodes.data(node).map(digest));
            }
        }
        hashes.into_iter().reduce(u64::wrapping_add)
    };
    let mut digests = Vec::new();
    for variable in &graph.variables {
        let (name, mut arguments) = (&variable.name, Vec::new());
        if matches!(variable.role, Role::Observed | Role::Data) {
            digests.extend(
                reach(vec![variable.value]).map(|hash| (format!("the data `{name}`"), hash)),
            );
        }
        // The law as it was written, since how it is expanded may differ between versions.
        match variable.law.clone() {
            Some(law) => drop(law.map(&mut |node| arguments.push(node))),
            None => arguments.push(variable.value),
        }
        digests.extend(reach(arguments).map(|hash| (format!("data that `{name}` uses"), hash)));
    }
    digests
}
