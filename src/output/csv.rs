//! Tables of text and numbers as CSV, formatted in parallel.

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

/// The rows that one task formats.
const BLOCK: usize = 2048;
/// The blocks that are held in memory at once.
const BATCH: usize = 64;

/// The cells of one row, added from left to right.
#[derive(Debug, Default)]
pub struct Row {
    cells: csv::ByteRecord,
}

impl Row {
    /// Adds text. What a spreadsheet would run as a formula gets a leading `'`.
    pub fn text(&mut self, text: &str) -> &mut Self {
        let is_number = || text.parse().is_ok_and(f64::is_finite);
        if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number() {
            return self.cell(&format!("'{text}"));
        }
        self.cell(text)
    }

    /// Adds a number in the fewest digits that read back exactly. NaN is an empty cell, and infinity is `Inf`.
    pub fn number(&mut self, value: f64) -> &mut Self {
        match value {
            f64::INFINITY => self.cell("Inf"),
            f64::NEG_INFINITY => self.cell("-Inf"),
            _ if value.is_nan() => self.cell(""),
            _ => self.cell(zmij::Buffer::new().format_finite(value)),
        }
    }

    /// Adds several numbers.
    pub fn numbers(&mut self, values: impl IntoIterator<Item = f64>) -> &mut Self {
        values.into_iter().fold(self, Self::number)
    }

    /// Adds a count or an index.
    pub fn integer(&mut self, value: usize) -> &mut Self {
        self.cell(itoa::Buffer::new().format(value))
    }

    /// Adds `true` or `false`.
    pub fn flag(&mut self, value: bool) -> &mut Self {
        self.cell(if value { "true" } else { "false" })
    }

    fn cell(&mut self, text: &str) -> &mut Self {
        self.cells.push_field(text.as_bytes());
        self
    }
}

/// Writes `header` and `rows` rows; `fill` gives the cells of the row with that index, from any thread.
pub fn write_csv(
    out: &mut impl Write,
    header: &[impl AsRef<str>],
    rows: usize,
    fill: impl Fn(usize, &mut Row) + Sync,
) -> io::Result<()> {
    let width = header.len();
    out.write_all(&format_rows(0..1, width, |_, row| {
        for name in header {
            row.text(name.as_ref());
        }
    })?)?;
    let starts: Vec<usize> = (0..rows).step_by(BLOCK).collect();
    for batch in starts.chunks(BATCH) {
        let blocks = batch.par_iter().map(|&start| format_rows(start..rows.min(start + BLOCK), width, &fill));
        blocks.collect::<io::Result<Vec<_>>>()?.iter().try_for_each(|block| out.write_all(block))?;
    }
    Ok(())
}

fn format_rows(rows: Range<usize>, width: usize, fill: impl Fn(usize, &mut Row)) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::with_capacity(rows.len() * width * 16));
    let mut row = Row::default();
    for index in rows {
        row.cells.clear();
        fill(index, &mut row);
        if row.cells.len() != width {
            return Err(io::Error::other(format!("row {index} has {} cells for {width} columns", row.cells.len())));
        }
        writer.write_byte_record(&row.cells)?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
