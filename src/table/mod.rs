//! Study tables, as spreadsheets and other tools save them.
//!
//! Cells stay text until a [`Column`] is asked for numbers, labels or paths, so a column that no formula uses can hold
//! anything.
//!
//! ```
//! use longshape::table::Table;
//!
//! let table = Table::from_bytes(b"Subject;Age\n007;40,5\n7;NA\n", "study.csv".as_ref())?;
//! assert_eq!(table.column("age")?.numbers()?, [Some(40.5), None]);
//! assert_eq!(table.column("subject")?.text(0), Some("007"));
//! # Ok::<(), longshape::Error>(())
//! ```

mod column;
mod delimited;
mod extend;
mod grid;
mod names;
mod number;
mod swproj;
mod xlsx;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use column::Column;
pub use names::{find_name, list_some, natural_order, suggest};
pub use number::parse_number;

use crate::base::limits::TABLE_BYTES;
use crate::{Error, Result};
use column::{NOT_UTF8, Origin};
use grid::{Grid, Row};

/// A table of text cells with named columns: one row a scan or, for [`Table::join`], one row a subject.
#[derive(Clone, Debug)]
pub struct Table {
    origin: Arc<Origin>,
    columns: Vec<Column>,
    notes: Vec<String>,
}

impl Table {
    /// Reads CSV, TSV, a table separated by spaces (qdec), an xlsx workbook or a ShapeWorks project.
    pub fn read(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (std::fs::File::open(path).map_err(Error::io(path))?, Vec::new());
        within_limit(file.metadata().map_err(Error::io(path))?.len())
            .map_err(|problem| Error::input(format!("{}: {problem}", path.display())))?;
        // A pipe has no size to ask for.
        file.take(TABLE_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
        Self::from_bytes(&bytes, path)
    }

    /// Reads a file's contents. The contents decide the format; `path` serves for messages and relative mesh paths.
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let source = path.display().to_string();
        read_grid(bytes)
            .and_then(|grid| grid.into_table(&source, folder))
            .map_err(|problem| Error::input(format!("{source}: {problem}")))
    }

    /// A table made in memory. Relative mesh paths start at `folder`.
    pub fn from_rows(names: &[impl AsRef<str>], rows: Vec<Vec<String>>, folder: &Path) -> Result<Self> {
        if let Some(row) = rows.iter().position(|cells| cells.len() != names.len()) {
            let (cells, columns) = (rows[row].len(), names.len());
            return Err(Error::input(format!("row {} has {cells} cells, but there are {columns} columns", row + 1)));
        }
        let names = names.iter().map(|name| name.as_ref().to_owned()).collect();
        let rows = rows.into_iter().enumerate().map(|(index, cells)| Row::new(index + 1, cells)).collect();
        Ok(Self::assemble(Origin::new("the table", folder, "row"), names, rows))
    }

    /// Turns rows into columns. Columns without a name are left out.
    fn assemble(mut origin: Origin, names: Vec<String>, rows: Vec<Row>) -> Self {
        origin.lines = rows.iter().map(|row| row.line).collect();
        let mut cells = vec![Vec::with_capacity(rows.len()); names.len()];
        for row in rows {
            let mut row = row.cells.into_iter();
            cells.iter_mut().for_each(|column| column.push(row.next().unwrap_or_default()));
        }
        origin.decimal_mark = number::decimal_mark(&cells, origin.semicolons);
        let origin = Arc::new(origin);
        let columns = names
            .into_iter()
            .zip(cells)
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, cells)| Column::new(name, cells, origin.clone()))
            .collect();
        Self { origin, columns, notes: Vec::new() }
    }

    /// The number of rows below the header.
    pub fn len(&self) -> usize {
        self.origin.lines.len()
    }

    /// Whether there are no rows. A table read from a file has some.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The file, as messages name it.
    pub fn source(&self) -> &str {
        &self.origin.source
    }

    /// The folder at which relative mesh paths start.
    pub fn folder(&self) -> &Path {
        &self.origin.folder
    }

    /// The line of the file (or row of the sheet) that holds `row`, counted from 1.
    pub fn line(&self, row: usize) -> usize {
        self.origin.lines[row]
    }

    /// Where `row` is, for a message: `study.csv, line 12`.
    pub fn place(&self, row: usize) -> String {
        self.origin.place(row)
    }

    /// What the user should be told of the reading, such as a row of totals that was left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The columns, in the file's order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns' names, in the file's order.
    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(Column::name).collect()
    }

    /// The existing files that any cell names, whether or not a formula uses them.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.columns.iter().flat_map(Column::files)
    }

    /// The column called `name` in any letter case, if there is just one.
    pub fn find(&self, name: &str) -> Option<&Column> {
        self.position(name).ok().map(|index| &self.columns[index])
    }

    /// The column called `name` in any letter case, or an error that suggests the nearest name.
    pub fn column(&self, name: &str) -> Result<&Column> {
        let mut sources: Vec<&str> = self.columns.iter().map(|column| column.origin.source.as_str()).collect();
        sources.dedup();
        let joined = sources.into_iter().filter(|&source| source != self.source());
        let (source, names) =
            (joined.fold(self.source().to_owned(), |all, other| all + " with " + other), self.names());
        let undecoded = || names.iter().find(|other| !name.is_ascii() && other.contains(char::REPLACEMENT_CHARACTER));
        Err(Error::input(match self.position(name).map(|index| &self.columns[index]) {
            Ok(Column { conflict: Some(conflict), .. }) => conflict.clone(),
            Ok(column) => return Ok(column),
            Err(0) => match undecoded() {
                Some(other) => format!("{source} has no column `{name}`, and `{other}` {NOT_UTF8}"),
                None => format!("{source} has no column `{name}`; {}", suggest(name, &names)),
            },
            Err(count) => format!("{source} has {count} columns called `{name}`; rename all but one"),
        }))
    }

    /// Where the column called `name` is, or else how many there are. Copies count as one.
    fn position(&self, name: &str) -> std::result::Result<usize, usize> {
        let found = names::matches(name, &self.names());
        let is_first =
            |&first: &usize| found[1..].iter().all(|&other| self.columns[other].same_cells(&self.columns[first]));
        found.first().copied().filter(is_first).ok_or(found.len())
    }
}

fn within_limit(bytes: u64) -> std::result::Result<(), String> {
    if bytes > TABLE_BYTES {
        let limit = TABLE_BYTES >> 20;
        return Err(format!(
            "the file is larger than the limit of {limit} MiB for a table; keep only the columns needed"
        ));
    }
    Ok(())
}

fn read_grid(bytes: &[u8]) -> std::result::Result<Grid, String> {
    within_limit(bytes.len() as u64)?;
    if bytes.starts_with(b"PK\x03\x04") {
        return xlsx::read(bytes);
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err("this is not a text table or an xlsx workbook; save it as CSV (UTF-8) or xlsx".into());
    }
    if text.trim_start().starts_with('{') { swproj::read(&text) } else { delimited::read(&text) }
}
