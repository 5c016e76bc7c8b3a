//! ShapeWorks projects: JSON whose key `data` lists one record a shape.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::grid::{Grid, Layout, Row, check_size};

#[derive(serde::Deserialize)]
struct Project {
    data: Vec<Map<String, Value>>,
}

pub(super) fn read(text: &str) -> Result<Grid, String> {
    let Project { data } = serde_json::from_str(text)
        .map_err(|error| format!("this is not a ShapeWorks project with a list called `data`: {error}"))?;
    let mut seen = HashSet::new();
    let names: Vec<String> = data.iter().flat_map(Map::keys).filter(|&name| seen.insert(name)).cloned().collect();
    check_size(names.len().saturating_mul(data.len()))?;
    let mut rows = vec![Row::new(0, names.clone())];
    for (index, record) in data.iter().enumerate() {
        let cells = names.iter().map(|name| match record.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        });
        rows.push(Row::new(index + 1, cells.collect()));
    }
    Ok(Grid { rows, layout: Layout::Records, notes: Vec::new() })
}
