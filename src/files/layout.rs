//! Named values as arrays with labelled axes.

use std::collections::{HashMap, HashSet};

use crate::draws::split_name;
use crate::model::graph::{Graph, Shape, Variable};

#[derive(Clone)]
pub(super) struct Axis {
    pub name: String,
    pub labels: Vec<String>,
}

pub(super) struct Array {
    pub name: String,
    pub axes: Vec<Axis>,
    /// The place of each value in a draw, last axis fastest.
    pub columns: Vec<usize>,
}

fn unnamed(variable: &str, axis: usize, labels: Vec<String>) -> Axis {
    Axis { name: format!("{variable}_dim_{axis}"), labels }
}

impl Array {
    /// A model's variable, whose values are at `columns`, first axis fastest.
    pub fn of_variable(graph: &Graph, variable: &Variable, columns: &[usize]) -> Self {
        let (rows, width) = variable.shape.as_column();
        let rank = match variable.shape {
            Shape::Scalar => 0,
            Shape::Vector(_) => 1,
            Shape::Matrix(..) => 2,
        };
        let axis = |(axis, length): (usize, usize)| match variable.dimensions[axis] {
            Some(at) => Axis {
                name: graph.dimensions[at].name.clone(),
                labels: graph.dimensions[at].labels.clone(),
            },
            None => unnamed(&variable.name, axis, (1..=length).map(|at| at.to_string()).collect()),
        };
        Self {
            name: variable.name.clone(),
            axes: [rows, width].into_iter().enumerate().take(rank).map(axis).collect(),
            columns: (0..columns.len()).map(|at| columns[at / width + at % width * rows]).collect(),
        }
    }

    /// Values with these indices: a grid if they fill one, and otherwise a list.
    fn of_indices(name: &str, values: &[(&str, usize)]) -> Self {
        let rank = values[0].0.split(',').count();
        let mut labels = vec![Vec::new(); rank];
        let mut places = vec![HashMap::new(); rank];
        for (index, _) in values {
            for (axis, label) in index.splitn(rank, ',').enumerate() {
                places[axis].entry(label).or_insert_with(|| {
                    labels[axis].push(label.to_owned());
                    labels[axis].len() - 1
                });
            }
        }
        let size = labels.iter().fold(1, |size: usize, labels| size.saturating_mul(labels.len()));
        let mut columns: Vec<_> = values.iter().map(|value| value.1).collect();
        if size == values.len() && values.iter().all(|value| value.0.split(',').count() == rank) {
            for &(index, column) in values {
                let steps = index.split(',').zip(&places);
                columns[steps.fold(0, |at, (label, places)| at * places.len() + places[label])] =
                    column;
            }
        } else {
            labels = vec![values.iter().map(|value| value.0.to_owned()).collect()];
        }
        let axes = labels.into_iter().enumerate().map(|(axis, labels)| unnamed(name, axis, labels));
        Self { name: name.to_owned(), axes: axes.collect(), columns }
    }

    /// The arrays that `names` make up: as `graph` declares those that it has and that are whole,
    /// and the rest as their brackets suggest.
    pub fn all(names: &[String], graph: Option<&Graph>) -> Vec<Self> {
        let mut left: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        let mut arrays = Vec::new();
        for (graph, variable) in
            graph.iter().flat_map(|graph| graph.variables.iter().map(move |each| (graph, each)))
        {
            let columns =
                graph.element_names(variable).map(|name| left.get(name.as_str()).copied());
            if let Some(columns) = columns.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
            {
                columns.iter().for_each(|&column| _ = left.remove(names[column].as_str()));
                arrays.push(Self::of_variable(graph, variable, &columns));
            }
        }
        let scalars: HashSet<&str> = names.iter().map(String::as_str).collect();
        let mut groups: HashMap<&str, Vec<_>> = HashMap::new();
        for (column, name) in
            names.iter().enumerate().filter(|pair| left.contains_key(pair.1.as_str()))
        {
            match split_name(name) {
                (variable, Some(index)) if !scalars.contains(variable) => {
                    groups.entry(variable).or_default().push((index, column));
                }
                _ => arrays.push(Self {
                    name: name.clone(),
                    axes: Vec::new(),
                    columns: vec![column],
                }),
            }
        }
        arrays.extend(groups.iter().map(|(name, values)| Self::of_indices(name, values)));
        arrays.sort_by_key(|array| array.columns[0]);
        arrays
    }
}
