//! Text tables: cells separated by commas, semicolons, tabs or spaces.

use super::grid::{Grid, Layout, Row, check_size};

/// The separators, rarest in cells first: a tie between `;` and `,` means decimal commas.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// How many rows decide the separator.
const SAMPLE_ROWS: usize = 200;

pub(super) fn read(text: &str) -> Result<Grid, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (separator, width) = choose_separator(&text);
    let layout = if separator == b' ' { Layout::Spaces } else { Layout::Delimited(separator) };
    let text = if layout == Layout::Spaces { single_spaced(&text) } else { text };
    let mut rows = split(&text, separator, usize::MAX)?;
    check_quotes_close(&text, &rows)?;
    // A full row that starts with `#` is data, such as subject `#12`, except in qdec tables.
    rows.retain(|row| !is_comment(row) || (layout != Layout::Spaces && row.cells.len() == width));
    Ok(Grid { rows, layout, notes: Vec::new() })
}

fn is_comment(row: &Row) -> bool {
    row.cells.first().is_some_and(|cell| cell.starts_with('#'))
}

/// The separator that gives the largest share of rows one width, and that width. Spaces serve if no other splits most rows.
fn choose_separator(text: &str) -> (u8, usize) {
    let mut best = (0.0, b' ', 0);
    for separator in SEPARATORS {
        let rows = split(text, separator, SAMPLE_ROWS).unwrap_or_default();
        let counted = rows.iter().filter(|row| row.cells.len() > 1 || !(is_comment(row) || row.cells[0].is_empty()));
        let widths: Vec<usize> = counted.map(|row| row.cells.len()).collect();
        let split_rows = widths.iter().filter(|&&width| width > 1);
        if split_rows.clone().count() * 2 < widths.len() {
            continue;
        }
        let usual = split_rows.map(|&width| (widths.iter().filter(|&&other| other == width).count(), width)).max();
        let Some((rows, width)) = usual else { continue };
        let share = rows as f64 / widths.len() as f64;
        if share > best.0 {
            best = (share, separator, width);
        }
    }
    (best.1, best.2)
}

/// Each line with one space between its words.
fn single_spaced(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

/// The first `count` rows.
fn split(text: &str, separator: u8, count: usize) -> Result<Vec<Row>, String> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let mut rows = Vec::new();
    let mut cells = 0;
    for record in reader.into_records().take(count) {
        let record = record.map_err(|error| error.to_string())?;
        cells += record.len();
        check_size(cells)?;
        // The reader's position lies before any empty lines that it skipped.
        let line = record.position().map_or(0, |start| {
            let skipped = text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
            start.line() as usize + skipped
        });
        rows.push(Row::new(line, record.iter().map(unquote).collect()));
    }
    Ok(rows)
}

/// The reader keeps quotes that follow a space, as in `a, "b"`.
fn unquote(cell: &str) -> String {
    let inner = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"')?.strip_suffix('"'));
    inner.unwrap_or(cell).to_owned()
}

/// A quote that never closes takes all later rows into one cell.
fn check_quotes_close(text: &str, rows: &[Row]) -> Result<(), String> {
    let Some(last) = rows.last().filter(|row| row.cells.iter().any(|cell| cell.contains('\n'))) else { return Ok(()) };
    let quotes: usize = text.lines().skip(last.line.saturating_sub(1)).map(|line| line.matches('"').count()).sum();
    if quotes % 2 == 1 {
        return Err(format!("line {} opens a quote (\") that never closes; close or remove it", last.line));
    }
    Ok(())
}
