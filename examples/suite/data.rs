//! A data file in posteriordb's form: one JSON object of numbers and nested lists.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use serde_json::Value;

/// Each field's numbers, with nested lists flattened row by row.
pub struct Data(HashMap<String, Vec<f64>>);

fn flatten(value: &Value, numbers: &mut Vec<f64>) {
    match value.as_array() {
        Some(items) => items.iter().for_each(|item| flatten(item, numbers)),
        None => numbers.push(value.as_f64().unwrap_or(f64::NAN)),
    }
}

impl Data {
    pub fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let text = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let fields: HashMap<String, Value> = serde_json::from_slice(&text)?;
        let numbers = |(name, value): (String, Value)| {
            let mut numbers = Vec::new();
            flatten(&value, &mut numbers);
            (name, numbers)
        };
        Ok(Self(fields.into_iter().map(numbers).collect()))
    }

    pub fn get(&self, name: &str) -> Result<&[f64], String> {
        self.0.get(name).map(Vec::as_slice).ok_or_else(|| format!("the data has no `{name}`"))
    }

    pub fn count(&self, name: &str) -> Result<usize, String> {
        match self.get(name)? {
            &[count] if count >= 1.0 && count.fract() == 0.0 => Ok(count as usize),
            _ => Err(format!("`{name}` must be one whole number, 1 or more")),
        }
    }
}
