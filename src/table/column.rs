//! One column of a table, read as text, labels, numbers or paths.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::names::{folded, list_some};
use super::number::{self, Evidence, Mark};
use crate::{Error, Result};

pub(super) const NOT_UTF8: &str = "is not UTF-8 text; save the table as CSV UTF-8";

/// The file that some columns came from. After a join, a table's columns have several.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub source: String,
    pub folder: PathBuf,
    /// What `lines` counts: lines of text, or rows of a sheet.
    pub unit: &'static str,
    /// The line of each row; 0 where a joined file has no such row.
    pub lines: Vec<usize>,
    pub semicolons: bool,
    pub decimal_mark: Evidence,
}

impl Origin {
    pub fn new(source: &str, folder: &Path, unit: &'static str) -> Self {
        Self {
            source: source.to_owned(),
            folder: folder.to_owned(),
            unit,
            lines: Vec::new(),
            semicolons: false,
            decimal_mark: Evidence::Usual(Mark::Point),
        }
    }

    pub fn place(&self, row: usize) -> String {
        match self.lines[row] {
            0 => self.source.clone(),
            line => format!("{}, {} {line}", self.source, self.unit),
        }
    }
}

/// A named column of a [`Table`](super::Table).
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    cells: Vec<String>,
    pub(super) origin: Arc<Origin>,
    /// How a joined table contradicts it. That matters only if the column is used.
    pub(super) conflict: Option<String>,
}

impl Column {
    pub(super) fn new(name: String, cells: Vec<String>, origin: Arc<Origin>) -> Self {
        Self { name, cells, origin, conflict: None }
    }

    pub(super) fn same_cells(&self, other: &Self) -> bool {
        self.cells == other.cells
    }

    /// The name, as the file spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The cell as written, without the spaces round it.
    pub fn cell(&self, row: usize) -> &str {
        &self.cells[row]
    }

    /// The cell, or `None` if it is empty or says `NA`, `n/a`, `NaN` or the like.
    pub fn text(&self, row: usize) -> Option<&str> {
        Some(self.cell(row)).filter(|cell| !number::is_missing(cell))
    }

    /// Every row's [`Column::text`].
    pub fn texts(&self) -> impl Iterator<Item = Option<&str>> {
        (0..self.cells.len()).map(|row| self.text(row))
    }

    /// The cell's line in its own file, which for a joined column is the joined file.
    pub(crate) fn line(&self, row: usize) -> usize {
        self.origin.lines[row]
    }

    /// Where the cell is, for a message: `study.csv, line 12`. For a joined column that is in the joined file.
    pub fn place(&self, row: usize) -> String {
        self.origin.place(row)
    }

    /// The cell as a path, which starts at its table's folder if it is relative. Either slash separates folders.
    pub fn path(&self, row: usize) -> Option<PathBuf> {
        self.text(row).map(|cell| self.origin.folder.join(cell.replace('\\', "/")))
    }

    /// The existing files that its cells name.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let mut seen = HashSet::new();
        let rows =
            (0..self.cells.len()).filter(move |&row| !number::is_number(self.cell(row)) && seen.insert(self.cell(row)));
        rows.filter_map(|row| self.path(row)).filter(|path| path.is_file())
    }

    /// Whether any cell is a number. Other text in such a column is a slip, which [`Column::numbers`] reports.
    pub fn is_numeric(&self) -> bool {
        self.cells.iter().any(|cell| number::is_number(cell))
    }

    /// Every row's number, or `None` where it is missing. Other text, an ambiguous decimal mark, or what looks like a
    /// code for a missing value (`-999`) is an error.
    pub fn numbers(&self) -> Result<Vec<Option<f64>>> {
        let values = self.numbers_or_codes()?;
        let mut codes = number::missing_codes(&values);
        codes.retain(|&row| !self.cell(row).contains(['e', 'E']));
        let Some(&first) = codes.first() else { return Ok(values) };
        Err(Error::input(format!(
            "{} lies far from the other values{}, like a code for a missing value; leave such cells empty or, if it \
             is a measurement, write it as {:e}",
            self.quote(first),
            self.others("as do", &codes),
            values[first].unwrap_or_default(),
        )))
    }

    /// The same for levels and IDs, among which `999` is as good as any number.
    pub(crate) fn numbers_or_codes(&self) -> Result<Vec<Option<f64>>> {
        let mark = self.decimal_mark()?;
        let values: Vec<_> = self.cells.iter().map(|cell| number::read(cell, mark)).collect();
        let stray: Vec<_> =
            (0..values.len()).filter(|&row| values[row].is_none() && self.text(row).is_some()).collect();
        let Some(&first) = stray.first() else { return Ok(values) };
        Err(Error::input(format!(
            "{} is not a number{}; correct it, or leave the cell empty if the value is missing",
            self.quote(first),
            self.others("nor", &stray)
        )))
    }

    /// Refuses cells whose letters were lost in decoding: as levels or IDs they would merge, and as paths lead nowhere.
    pub(crate) fn check_decoded(&self) -> Result<()> {
        match self.cells.iter().position(|cell| cell.contains(char::REPLACEMENT_CHARACTER)) {
            Some(row) => Err(Error::input(format!("{} {NOT_UTF8}", self.quote(row)))),
            None => Ok(()),
        }
    }

    /// Every row's level or ID, or `None` where it is missing. Two that look alike (`ctrl`, `CTRL`) are an error.
    pub fn labels(&self) -> Result<Vec<Option<&str>>> {
        self.check_decoded()?;
        let mut first_rows = HashMap::new();
        let mut spellings = HashMap::new();
        let mut problems = Vec::new();
        let mut spelling = |row: usize, label| {
            *spellings.entry(label).or_insert_with(|| {
                let first = *first_rows.entry(folded(label)).or_insert(row);
                let earlier = self.cell(first);
                // An accent stored apart from its letter is the same text.
                if !label.nfc().eq(earlier.nfc()) {
                    let in_case = label.to_lowercase() == earlier.to_lowercase();
                    let how = if in_case { "letter case" } else { "spaces, a full stop or the form of its letters" };
                    let (this, other) = (self.quote(row), self.brief(first));
                    problems.push(format!("{this} differs only in {how} from {other}; spell them alike"));
                }
                earlier
            })
        };
        let labels = self.texts().enumerate().map(|(row, label)| Some(spelling(row, label?))).collect();
        Error::unless_empty(problems).map(|()| labels)
    }

    /// The mark with which this column is read: the one that it needs, or else the one that its file shows.
    fn decimal_mark(&self) -> Result<Mark> {
        let needs = |mark| number::first_needing(&self.cells, mark);
        let two_readings = |cell: &String| matches!((number::read(cell, Mark::Point), number::read(cell, Mark::Comma)), (Some(a), Some(b)) if a != b);
        let doubtful = match (needs(Mark::Point), needs(Mark::Comma)) {
            (Some(point), Some(comma)) => {
                let (comma, point) = (self.quote(comma), self.brief(point));
                return Err(Error::input(format!(
                    "{comma} has a decimal comma, but {point} has a decimal point; use one of the two throughout"
                )));
            }
            (Some(_), None) => return Ok(Mark::Point),
            (None, Some(_)) => return Ok(Mark::Comma),
            (None, None) => self.cells.iter().position(two_readings),
        };
        let Some(row) = doubtful else { return Ok(Mark::Point) };
        // A mark is taken for a decimal one where the file agrees, but never for one between thousands on a guess.
        let written = if self.cells[row].contains(',') { Mark::Comma } else { Mark::Point };
        let one_mark = self.cells.iter().all(|cell| !cell.contains(if written == Mark::Comma { '.' } else { ',' }));
        match self.origin.decimal_mark {
            Evidence::Shown(mark) | Evidence::Usual(mark) if mark == written && one_mark => Ok(mark),
            _ => Err(Error::input(format!(
                "{} could be {} or {}; save the table with one decimal mark and no mark between thousands",
                self.quote(row),
                self.cells[row].replace(',', "."),
                self.cells[row].replace([',', '.'], ""),
            ))),
        }
    }

    /// The start of a message about a cell.
    fn quote(&self, row: usize) -> String {
        format!("{}: `{}` in column `{}`", self.place(row), self.cells[row], self.name)
    }

    /// The cells of `rows` after the first, if there are any, in parentheses after `word`. A joined cell counts once.
    fn others(&self, word: &str, rows: &[usize]) -> String {
        let mut seen = HashSet::new();
        let list =
            list_some(rows.iter().filter(|&&row| seen.insert(self.line(row))).skip(1).map(|&row| self.brief(row)));
        if list.is_empty() { list } else { format!(" ({word} {list})") }
    }

    /// A further cell in such a message.
    fn brief(&self, row: usize) -> String {
        format!("`{}` on {} {}", self.cells[row], self.origin.unit, self.origin.lines[row])
    }
}
