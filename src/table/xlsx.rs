//! Excel workbooks: the sheet called `data`, as in ShapeWorks projects, or else the fullest one.

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};

use super::find_name;
use super::grid::{Grid, Layout, Row, check_size};
use crate::base::limits::TABLE_BYTES;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// The filled rows of a sheet, by their position.
type Cells = BTreeMap<u32, Vec<String>>;

pub(super) fn read(bytes: &[u8]) -> Result<Grid, String> {
    let unpacked = zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?.decompressed_size();
    if unpacked.is_some_and(|size| size > TABLE_BYTES.into()) {
        return Err(format!("the workbook unpacks to more than the limit of {} MiB", TABLE_BYTES >> 20));
    }
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let sheets = workbook.sheets_metadata().iter();
    let shown = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let mut names: Vec<String> = shown.map(|sheet| sheet.name.clone()).collect();
    if let Some(data) = find_name("data", &names) {
        names = vec![names.swap_remove(data)];
    }

    let mut filled_sheets = 0;
    let (mut name, mut cells) = (String::new(), Cells::new());
    for candidate in names {
        let sheet = read_sheet(&mut workbook, &candidate)?;
        filled_sheets += usize::from(!sheet.is_empty());
        if sheet.len() > cells.len() {
            (name, cells) = (candidate, sheet);
        }
    }
    let mut notes = Vec::new();
    if filled_sheets > 1 {
        notes.push(format!("read the sheet `{name}`, which has the most rows; to choose another, call it `data`"));
    }
    let rows = cells.into_iter().map(|(row, cells)| Row::new(row as usize + 1, cells)).collect();
    Ok(Grid { rows, layout: Layout::Sheet, notes })
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("this is not a readable xlsx workbook ({error}); save it again as xlsx or CSV")
}

/// Reads cell by cell, because one stray cell far from the table would make the sheet's rectangle enormous.
fn read_sheet(workbook: &mut Workbook, name: &str) -> Result<Cells, String> {
    let merged = workbook.merge_cells_by_sheet_name(name).map_err(unreadable)?;
    let mut reader = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    let mut rows = Cells::new();
    let mut size = 0;
    let mut put = |cells: &mut Vec<String>, column: usize, text: String| {
        size += (column + 1).saturating_sub(cells.len()).max(1);
        check_size(size)?;
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text;
        Ok::<(), String>(())
    };
    while let Some(cell) = reader.next_cell().map_err(unreadable)? {
        let (row, column) = cell.get_position();
        let text = cell_text(cell.get_value().clone().into());
        if !text.is_empty() {
            put(rows.entry(row).or_default(), column as usize, text)?;
        }
    }
    // A subject's ID merged down its visits is stored in the top cell only.
    for region in merged.iter().filter(|region| region.start.0 < region.end.0) {
        let column = region.start.1 as usize;
        let Some(text) = rows.get(&region.start.0).and_then(|cells| cells.get(column)).cloned() else { continue };
        for (_, cells) in rows.range_mut(region.start.0 + 1..=region.end.0) {
            put(cells, column, text.clone())?;
        }
    }
    Ok(rows)
}

fn cell_text(value: Data) -> String {
    match value {
        Data::Bool(value) => value.to_string().to_uppercase(),
        // As a count of days, a date would pass for a measurement.
        Data::DateTime(date) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02}")
        }
        other => other.to_string(),
    }
}
