//! A result in words and small tables, which the terminal and the report both show.

pub mod growth;
pub mod shape;

use std::fmt;

/// A small table of text.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Grid {
    /// The columns' names.
    pub header: Vec<String>,
    /// The cells. A row may be shorter than the header.
    pub rows: Vec<Vec<String>>,
    /// Whether each column is set left, as the first one and any of words are.
    pub left: Vec<bool>,
}

impl Grid {
    /// A table of these rows.
    pub fn new(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let rows: Vec<Vec<String>> = rows.collect();
        let is_words = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).all(|cell| cell.starts_with(char::is_alphabetic))
        };
        let left = (0..header.len()).map(|column| column == 0 || is_words(column)).collect();
        Self { header: header.iter().map(|&name| name.to_owned()).collect(), rows, left }
    }
}

/// For the terminal: the table after an empty line, or nothing if it has no rows.
impl fmt::Display for Grid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let lines = || [&self.header].into_iter().chain(&self.rows);
        let width = |column: usize| lines().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max();
        let widths: Vec<usize> = (0..self.header.len()).filter_map(width).collect();
        let pad = |((cell, &width), &left): ((&String, &usize), &bool)| {
            if left { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        };
        writeln!(out)?;
        lines().try_for_each(|line| {
            let cells: Vec<String> = line.iter().zip(&widths).zip(&self.left).map(pad).collect();
            writeln!(out, "{}", cells.join("  ").trim_end())
        })
    }
}
