//! Tables for the terminal.

use longshape::output::digest::Grid;

/// A table after an empty line; nothing if there are no rows.
pub fn grid(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    Grid::new(header, rows).to_string()
}
