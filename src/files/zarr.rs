//! A fit as a Zarr version 3 store, in the groups that ArviZ expects.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value, json};

use super::layout::{Array, Axis};
use super::{partial, unwritable};
use crate::loo::{Pointwise, observed_values, terms_of};
use crate::model::Model;
use crate::model::graph::{Role, Variable};
use crate::{Draws, Error, Fit, Predictor};

/// About the most values in a chunk, and so in memory at a time.
const CHUNK: usize = 1 << 20;
const LIBRARY: &str = "Tercet";
/// Our names for statistics, with ArviZ's and the type that it expects.
const STATISTICS: [(&str, &str, Kind); 6] = [
    ("log_density", "lp", Kind::Number),
    ("depth", "tree_depth", Kind::Whole),
    ("steps", "n_steps", Kind::Whole),
    ("acceptance", "acceptance_rate", Kind::Number),
    ("divergent", "diverging", Kind::Flag),
    ("hit_max_depth", "reached_max_treedepth", Kind::Flag),
];

#[derive(Clone, Copy)]
enum Kind {
    Number,
    Whole,
    Flag,
    Text,
}

impl Kind {
    fn push(self, bytes: &mut Vec<u8>, value: f64) {
        match self {
            Self::Whole => bytes.extend((value as i64).to_le_bytes()),
            Self::Flag => bytes.push((value != 0.0).into()),
            Self::Number | Self::Text => bytes.extend(value.to_le_bytes()),
        }
    }

    fn metadata(self, shape: &[usize], chunk: &[usize], axes: &[String]) -> Value {
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        let (data_type, fill_value, codec) = match self {
            Self::Number => ("float64", json!("NaN"), bytes),
            Self::Whole => ("int64", json!(0), bytes),
            Self::Flag => ("bool", json!(false), bytes),
            Self::Text => ("string", json!(""), json!({"name": "vlen-utf8", "configuration": {}})),
        };
        json!({
            "zarr_format": 3, "node_type": "array", "shape": shape, "dimension_names": axes,
            "data_type": data_type, "fill_value": fill_value, "codecs": [codec], "attributes": {},
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        })
    }
}

impl Fit {
    /// Writes a folder that ArviZ opens, with the groups `posterior` and `sample_stats`. Values
    /// such as `a[1,2]` are gathered into arrays. Only a store written this way is replaced.
    pub fn write_zarr(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_store(self, None, path.as_ref())
    }

    /// The same with the model's dimensions, and the groups `observed_data`,
    /// `posterior_predictive` and `log_likelihood`, which are computed a chunk at a time.
    pub fn write_zarr_with(&self, path: impl AsRef<Path>, model: &Model) -> Result<(), Error> {
        write_store(self, Some(model), path.as_ref())
    }
}

fn is_replaceable(path: &Path) -> bool {
    let root =
        fs::read(path.join("zarr.json")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let is_ours =
        root.is_some_and(|root: Value| root["attributes"]["inference_library"] == LIBRARY);
    is_ours
        || !path.exists()
        || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

fn write_store(fit: &Fit, model: Option<&Model>, path: &Path) -> Result<(), Error> {
    let (root, old) = (partial(path), path.with_added_extension("replaced"));
    if let Some(taken) = [path, &root, &old].into_iter().find(|path| !is_replaceable(path)) {
        let advice =
            "it exists and is not a store that Tercet wrote; remove it, or choose another path";
        return Err(unwritable(taken)(io::Error::new(io::ErrorKind::AlreadyExists, advice)));
    }
    let _ = (fs::remove_dir_all(&root), fs::remove_dir_all(&old));
    let mut store = Store { fit, root, nodes: Map::new(), variables: HashSet::new() };
    let written = store.write_all(model).and_then(|()| {
        // A folder cannot be renamed over another, so the old one steps aside until the new is in.
        let aside = if path.exists() { fs::rename(path, &old) } else { Ok(()) };
        aside.and_then(|()| fs::rename(&store.root, path)).map_err(unwritable(path))
    });
    let _ = fs::remove_dir_all(if written.is_ok() { &old } else { &store.root });
    written
}

/// A name that is safe as a folder's and legal in Zarr, with `%` codes for what is not.
fn node_name(name: &str) -> String {
    let is_reserved = matches!(name, "chain" | "draw" | "zarr.json")
        || name.starts_with("__")
        || name.bytes().all(|byte| byte == b'.');
    let code = |(at, letter): (usize, char)| match letter {
        _ if matches!(letter, '/' | '\\' | '%' | '\0') || (at == 0 && is_reserved) => {
            format!("%{:02X}", letter as u32)
        }
        _ => letter.to_string(),
    };
    if name.is_empty() { "%".into() } else { name.char_indices().map(code).collect() }
}

/// Writes the values of the draws from a given one on, one draw after another.
type Fill<'a> = &'a dyn Fn(usize, &mut [f64]) -> Result<(), Error>;

struct Store<'a> {
    fit: &'a Fit,
    root: PathBuf,
    /// The metadata of every node, which the root repeats so that readers need no listing.
    nodes: Map<String, Value>,
    /// Names that no axis may have.
    variables: HashSet<String>,
}

impl Store<'_> {
    fn write_all(&mut self, model: Option<&Model>) -> Result<(), Error> {
        let (fit, graph) = (self.fit, model.map(Model::structure));
        let warnings: Vec<_> = fit.warnings().iter().map(ToString::to_string).collect();
        let attributes = json!({
            "inference_library": LIBRARY, "inference_library_version": env!("CARGO_PKG_VERSION"),
            "seed": fit.seed.to_string(), "warnings": warnings, "notes": fit.notes(),
        });
        let mut root = json!({"zarr_format": 3, "node_type": "group", "attributes": attributes});
        fs::create_dir(&self.root).map_err(unwritable(&self.root))?;
        self.write("zarr.json", root.to_string().as_bytes())?;

        let posterior = Array::all(fit.draws.names(), graph);
        let declared = graph.iter().flat_map(|graph| &graph.variables).map(|each| &each.name);
        self.variables =
            posterior.iter().map(|array| &array.name).chain(declared).cloned().collect();
        for array in posterior {
            self.copy("posterior", array, &fit.draws, Kind::Number)?;
        }
        for array in Array::all(fit.statistics.names(), None) {
            let known = STATISTICS.iter().find(|known| known.0 == array.name);
            let (name, kind) =
                known.map_or((array.name, Kind::Number), |known| (known.1.into(), known.2));
            self.copy("sample_stats", Array { name, ..array }, &fit.statistics, kind)?;
        }
        if let Some(model) = model {
            self.write_observed(model)?;
        }
        root["consolidated_metadata"] =
            json!({"kind": "inline", "must_understand": false, "metadata": self.nodes});
        self.write("zarr.json", root.to_string().as_bytes())
    }

    fn write_observed(&mut self, model: &Model) -> Result<(), Error> {
        let graph = model.structure();
        let observed: Vec<_> = graph.with_role(Role::Observed).map(|pair| pair.1.clone()).collect();
        let end_to_end = |variables: &[Variable]| {
            let mut end = 0;
            let array = |variable: &Variable| {
                let columns: Vec<_> = (end..end + variable.shape.size()).collect();
                end += columns.len();
                Array::of_variable(graph, variable, &columns)
            };
            variables.iter().filter(|each| each.shape.size() > 0).map(array).collect::<Vec<_>>()
        };
        let arrays = end_to_end(&observed);
        if arrays.is_empty() {
            return Ok(());
        }
        let data: Result<Vec<_>, _> =
            observed.iter().map(|each| observed_values(model, each)).collect();
        let data = data?.concat();
        for array in &arrays {
            let path = self.declare("observed_data", array, Kind::Number, None)?;
            let bytes: Vec<_> =
                array.columns.iter().flat_map(|&at| data[at].to_le_bytes()).collect();
            self.write(&format!("{path}/c{}", ".0".repeat(array.axes.len())), &bytes)?;
        }
        let plan = Predictor::new(model).given(self.fit)?;
        let predict = |first: usize, values: &mut [f64]| plan.fill(values, |row| first + row);
        self.write_draws("posterior_predictive", &arrays, Kind::Number, &predict)?;
        let pointwise = Pointwise::of_model(&self.fit.draws, model)?;
        let evaluate = |first: usize, values: &mut [f64]| pointwise.fill(first, values);
        self.write_draws("log_likelihood", &end_to_end(&terms_of(graph)), Kind::Number, &evaluate)
    }

    /// Writes an array whose values are among `draws`.
    fn copy(
        &mut self,
        group: &str,
        mut array: Array,
        draws: &Draws,
        kind: Kind,
    ) -> Result<(), Error> {
        let width = array.columns.len();
        let columns = std::mem::replace(&mut array.columns, (0..width).collect());
        self.write_draws(group, &[array], kind, &|first, values| {
            for (values, at) in values.chunks_mut(width).zip(first..) {
                let draw = draws.row(at);
                values.iter_mut().zip(&columns).for_each(|(value, &column)| *value = draw[column]);
            }
            Ok(())
        })
    }

    /// Writes arrays that together make up what `fill` gives. A chunk is some whole chains, or a
    /// part of one, so its draws are consecutive.
    fn write_draws(
        &mut self,
        group: &str,
        arrays: &[Array],
        kind: Kind,
        fill: Fill<'_>,
    ) -> Result<(), Error> {
        let (chains, length) = (self.fit.draws.chains(), self.fit.draws.per_chain());
        let width: usize = arrays.iter().map(|array| array.columns.len()).sum();
        let even = |whole: usize, most: usize| whole.div_ceil(whole.div_ceil(most.max(1)));
        let chunk = [even(chains, CHUNK / width / length), even(length, CHUNK / width)];
        let paths = arrays.iter().map(|array| self.declare(group, array, kind, Some(chunk)));
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        let (mut values, mut bytes) = (vec![0.0; chunk[0] * chunk[1] * width], Vec::new());
        for (row, chain) in (0..chains).step_by(chunk[0]).enumerate() {
            for (column, draw) in (0..length).step_by(chunk[1]).enumerate() {
                // A chunk at an edge is stored whole, and readers ignore what lies beyond.
                let count = chunk[0].min(chains - chain) * chunk[1].min(length - draw);
                fill(chain * length + draw, &mut values[..count * width])?;
                for (array, path) in arrays.iter().zip(&paths) {
                    bytes.clear();
                    for draw in values.chunks(width) {
                        array.columns.iter().for_each(|&at| kind.push(&mut bytes, draw[at]));
                    }
                    self.write(
                        &format!("{path}/c.{row}.{column}{}", ".0".repeat(array.axes.len())),
                        &bytes,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Writes an array's metadata and its axes, and returns its path. With a `chunk` of chains and
    /// draws, those are its first two axes.
    fn declare(
        &mut self,
        group: &str,
        array: &Array,
        kind: Kind,
        chunk: Option<[usize; 2]>,
    ) -> Result<String, Error> {
        if !self.nodes.contains_key(group) {
            self.add_node(
                group,
                json!({"zarr_format": 3, "node_type": "group", "attributes": {}}),
            )?;
        }
        let (mut names, mut shape, mut chunks) = (Vec::new(), Vec::new(), Vec::new());
        let sampled = [("chain", self.fit.draws.chains()), ("draw", self.fit.draws.per_chain())];
        for ((name, length), chunk) in sampled.into_iter().zip(chunk.into_iter().flatten()) {
            self.write_axis(group, name, (0..length).map(|at| at.to_string()))?;
            names.push(name.to_owned());
            shape.push(length);
            chunks.push(chunk);
        }
        for Axis { name, labels } in &array.axes {
            let mut name = name.clone();
            while self.variables.contains(&name) || names.contains(&node_name(&name)) {
                name += "_dim";
            }
            self.write_axis(group, &node_name(&name), labels.iter().cloned())?;
            names.push(node_name(&name));
            shape.push(labels.len());
            chunks.push(labels.len());
        }
        let path = format!("{group}/{}", node_name(&array.name));
        self.add_node(&path, kind.metadata(&shape, &chunks, &names))?;
        Ok(path)
    }

    /// Writes an axis's labels, as numbers if all are, unless the group has them already.
    fn write_axis(
        &mut self,
        group: &str,
        name: &str,
        labels: impl Iterator<Item = String>,
    ) -> Result<(), Error> {
        let path = format!("{group}/{name}");
        if self.nodes.contains_key(&path) {
            return Ok(());
        }
        let labels: Vec<_> = labels.collect();
        let number = |label: &String| {
            label.parse::<i64>().ok().filter(|number| number.to_string() == *label)
        };
        let (kind, bytes) = match labels.iter().map(number).collect::<Option<Vec<_>>>() {
            Some(numbers) => {
                (Kind::Whole, numbers.into_iter().flat_map(i64::to_le_bytes).collect::<Vec<_>>())
            }
            None => {
                let count = |count: usize| (count as u32).to_le_bytes().into_iter();
                let texts = labels.iter().flat_map(|label| count(label.len()).chain(label.bytes()));
                (Kind::Text, count(labels.len()).chain(texts).collect())
            }
        };
        self.add_node(&path, kind.metadata(&[labels.len()], &[labels.len()], &[name.to_owned()]))?;
        self.write(&format!("{path}/c.0"), &bytes)
    }

    /// Two names that the file system takes for one are an error here, not an overwritten array.
    fn add_node(&mut self, path: &str, metadata: Value) -> Result<(), Error> {
        let folder = self.root.join(path);
        fs::create_dir(&folder).map_err(unwritable(&folder))?;
        self.write(&format!("{path}/zarr.json"), metadata.to_string().as_bytes())?;
        self.nodes.insert(path.to_owned(), metadata);
        Ok(())
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.root.join(path);
        fs::write(&path, bytes).map_err(unwritable(&path))
    }
}
