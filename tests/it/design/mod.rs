//! Formulas, designs and profiles.

mod against_r;
mod coding;
mod formula;
mod invariance;
mod profiles;
mod refusals;

use std::path::{Path, PathBuf};

use longshape::design::{Design, DesignOptions, Formula};
use longshape::table::Table;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/design").join(name)
}

/// A synthetic study of 48 subjects, with `sex`, `group`, `site`, `subject`, `cag`, `age`, `visit` and `dose mg`.
fn study() -> Table {
    Table::read(&fixture("study.csv")).unwrap()
}

fn rows_of(table: &Table) -> Vec<Vec<String>> {
    (0..table.len()).map(|row| table.columns().iter().map(|column| column.cell(row).to_owned()).collect()).collect()
}

/// `table` with the column `name` replaced or added. `cell` gets the row and a way to look up its other cells.
fn with_column(table: &Table, name: &str, cell: impl Fn(usize, &dyn Fn(&str) -> String) -> String) -> Table {
    let mut names = table.names();
    if !names.contains(&name) {
        names.push(name);
    }
    let rows = (0..table.len()).map(|row| {
        let old = |column: &str| table.column(column).unwrap().cell(row).to_owned();
        names.iter().map(|&column| if column == name { cell(row, &old) } else { old(column) }).collect()
    });
    Table::from_rows(&names, rows.collect(), Path::new("")).unwrap()
}

/// `table` with the column `name` computed from the numbers in `source`.
fn with_numbers(table: &Table, name: &str, source: &str, map: impl Fn(f64) -> f64) -> Table {
    with_column(table, name, |_, old| map(old(source).parse().unwrap()).to_string())
}

fn try_design(terms: &str, table: &Table, options: &DesignOptions) -> longshape::Result<Design> {
    Design::new(&Formula::parse(&format!("y ~ {terms}"))?, table, &Vec::from_iter(0..table.len()), options)
}

fn design(terms: &str, table: &Table) -> Design {
    try_design(terms, table, &DesignOptions::default()).unwrap()
}

#[track_caller]
fn assert_close(a: &[f64], b: &[f64], tolerance: f64) {
    assert_eq!(a.len(), b.len());
    for (a, b) in a.iter().zip(b) {
        assert!((a - b).abs() <= tolerance * (1.0 + b.abs()), "{a} is not {b}");
    }
}
