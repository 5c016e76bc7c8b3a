//! Finds the table among a file's rows: the header below any title, and the data above any footer.

use std::path::Path;

use super::number::{is_missing, is_number};
use super::{Origin, Table};
use crate::base::limits::TABLE_CELLS;

/// How many filled rows are searched for the header.
const TOP_ROWS: usize = 100;

/// What the first cell of a spreadsheet's summary row says.
const SUMMARIES: [&str; 9] = ["total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "count"];

/// One row of a file.
pub(super) struct Row {
    pub line: usize,
    pub cells: Vec<String>,
}

impl Row {
    /// Trims each cell of spaces, visible or not.
    pub fn new(line: usize, mut cells: Vec<String>) -> Self {
        for cell in &mut cells {
            let trimmed =
                cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'));
            if trimmed.len() < cell.len() {
                *cell = trimmed.to_owned();
            }
        }
        Self { line, cells }
    }

    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The number of cells up to the last filled one.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// What a file's rows were split on, which decides what a row of the wrong length means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Delimited(u8),
    Spaces,
    Sheet,
    /// Named fields, so the first row is the header and every other is data.
    Records,
}

/// A file's rows, before the header is known.
pub(super) struct Grid {
    pub rows: Vec<Row>,
    pub layout: Layout,
    pub notes: Vec<String>,
}

/// Refuses a table of more cells than the limit.
pub(super) fn check_size(cells: usize) -> Result<(), String> {
    if cells > TABLE_CELLS {
        return Err(format!("the table has more than the limit of {TABLE_CELLS} cells; keep only the columns needed"));
    }
    Ok(())
}

impl Grid {
    pub fn into_table(self, source: &str, folder: &Path) -> Result<Table, String> {
        let Self { mut rows, layout, mut notes } = self;
        let unit = if matches!(layout, Layout::Sheet | Layout::Records) { "row" } else { "line" };
        rows.retain(|row| row.extent() > 0);
        if rows.is_empty() {
            return Err("the table is empty".into());
        }
        let title_rows = if layout == Layout::Records { 0 } else { header_position(&rows) };
        let mut rows = rows.split_off(title_rows);
        let mut header = rows.remove(0);
        // Tables that were pasted together repeat their header.
        rows.retain(|row| !row.filled().eq(header.filled()));
        while layout != Layout::Records && rows.last().is_some_and(|row| is_footer(row, &header, layout)) {
            let row = rows.remove(rows.len() - 1);
            let start = row.filled().next().map_or("", String::as_str);
            notes.push(format!("{unit} {} (`{start}`) is a footer, not data, and was left out", row.line));
        }
        if rows.is_empty() {
            return Err("the table has a header but no rows".into());
        }
        if has_row_names(&header, &rows, layout) {
            header.cells.insert(0, String::new());
        }
        check_size(rows.len().saturating_mul(header.cells.len()))?;
        rows.iter().try_for_each(|row| check_width(row, &header, layout))?;

        let origin = Origin { semicolons: layout == Layout::Delimited(b';'), ..Origin::new(source, folder, unit) };
        let mut table = Table::assemble(origin, header.cells, rows);
        table.notes = notes.iter().map(|note| format!("{source}: {note}")).collect();
        Ok(table)
    }
}

/// The header is the first row with the most words: a title has fewer cells, and data have numbers or no more.
fn header_position(rows: &[Row]) -> usize {
    let top = &rows[..rows.len().min(TOP_ROWS)];
    let mut fill = vec![0; top.iter().map(Row::extent).max().unwrap_or(0)];
    for row in top {
        fill.iter_mut().zip(&row.cells).for_each(|(count, cell)| *count += usize::from(!cell.is_empty()));
    }
    // The leftmost column does not count, since R and pandas leave it unnamed. Nor do stray remarks beside the table.
    if let Some(leftmost) = fill.iter_mut().find(|count| **count > 0) {
        *leftmost = 0;
    }
    let fullest = fill.iter().copied().max().unwrap_or(0);
    let words = |row: &Row| {
        let counted = row.cells.iter().zip(&fill).filter(|&(_, &count)| count * 2 > fullest);
        counted.filter(|(cell, _)| !is_missing(cell) && !is_number(cell)).count()
    };
    let most = top.iter().map(words).max().unwrap_or(0);
    top.iter().position(|row| words(row) == most).unwrap_or(0)
}

/// A row of totals, or a remark in a single cell, below the data.
fn is_footer(row: &Row, header: &Row, layout: Layout) -> bool {
    let Some(first) = row.filled().next() else { return false };
    let is_summary = SUMMARIES.contains(&first.trim_end_matches(':').to_lowercase().as_str());
    let is_remark = row.filled().count() == 1 && header.filled().count() > 2 && first.contains(' ');
    // `SD` could be a subject's initials, but a subject's row has words or is full.
    let only_numbers = row.filled().skip(1).all(|cell| is_number(cell));
    let could_be_id = first.len() < 3 && row.filled().count() == header.filled().count();
    (is_summary && only_numbers && !could_be_id) || (is_remark && layout != Layout::Spaces)
}

/// R's `write.table` starts each row with its number, and gives that column no cell in the header.
fn has_row_names(header: &Row, rows: &[Row], layout: Layout) -> bool {
    matches!(layout, Layout::Spaces | Layout::Delimited(b'\t'))
        && rows.iter().all(|row| row.extent() == header.cells.len() + 1 && row.cells[0].parse::<usize>().is_ok())
}

/// A row of the wrong length has its cells under the wrong names.
fn check_width(row: &Row, header: &Row, layout: Layout) -> Result<(), String> {
    let (cells, columns) = (row.extent(), header.cells.len());
    let remedy = match layout {
        Layout::Delimited(_) if cells > columns => "put quotes round a cell that contains the separator",
        Layout::Spaces if cells != columns => "write NA for a missing value, and quotes round a cell with a space",
        _ => return Ok(()),
    };
    Err(format!("line {} has {cells} cells, but the header on line {} has {columns}; {remedy}", row.line, header.line))
}
