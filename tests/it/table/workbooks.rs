//! Excel workbooks and ShapeWorks projects.

use std::io::{Cursor, Write};

use longshape::table::Table;
use proptest::prelude::*;

use super::{CLEAN, assert_clean, assert_error, read};
use crate::support::{sample, seeded};

/// A workbook with one sheet for each name and CSV text. Plain numbers become numeric cells; `tail` ends each sheet.
pub fn workbook(sheets: &[(&str, &str)], tail: &str) -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |path: &str, xml: String| {
        zip.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let (mut list, mut links) = (String::new(), String::new());
    for (k, (name, text)) in sheets.iter().enumerate() {
        list += &format!(r#"<sheet name="{name}" sheetId="{k}" r:id="r{k}"/>"#);
        links += &format!(r#"<Relationship Id="r{k}" Type="{TYPES}/worksheet" Target="worksheets/{k}.xml"/>"#);
        let rows: String = text.lines().zip(1..).map(|(line, row)| sheet_row(line, row)).collect();
        add(&format!("xl/worksheets/{k}.xml"), format!("<worksheet><sheetData>{rows}</sheetData>{tail}</worksheet>"));
    }
    let root = format!(r#"<Relationship Id="r" Type="{TYPES}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", format!(r#"<workbook xmlns:r="{TYPES}"><sheets>{list}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    zip.finish().unwrap().into_inner()
}

fn sheet_row(line: &str, row: usize) -> String {
    let cells = line.split(',').zip('A'..).filter(|(cell, _)| !cell.is_empty()).map(|(cell, column)| {
        if cell.parse::<f64>().is_ok() && !cell.starts_with('0') {
            format!(r#"<c r="{column}{row}"><v>{cell}</v></c>"#)
        } else {
            format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{cell}</t></is></c>"#)
        }
    });
    format!(r#"<row r="{row}">{}</row>"#, cells.collect::<String>())
}

#[test]
fn a_sheet_reads_as_the_clean_file_below_a_title() {
    let table = read(workbook(&[("Sheet1", &format!("Study\n\n{CLEAN}")), ("Sheet2", "")], "")).unwrap();
    assert_clean(&table);
    assert_eq!(table.place(0), "study/t.csv, row 4");
    assert!(table.notes().is_empty());
}

#[test]
fn the_sheet_called_data_wins_and_otherwise_the_fullest() {
    assert_clean(&read(workbook(&[("groom", &"key,value\n".repeat(9)), ("data", CLEAN)], "")).unwrap());
    let table = read(workbook(&[("About", "Read me"), ("Scans", CLEAN)], "")).unwrap();
    assert_clean(&table);
    assert!(table.notes()[0].contains("read the sheet `Scans`"));
}

#[test]
fn an_opendocument_sheet_is_refused_with_the_remedy() {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("mimetype", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"application/vnd.oasis.opendocument.spreadsheet").unwrap();
    assert_error(read(zip.finish().unwrap().into_inner()), "save it again as xlsx or CSV");
}

#[test]
fn a_cell_merged_down_fills_its_rows() {
    let merged = r#"<mergeCells><mergeCell ref="A2:A3"/></mergeCells>"#;
    let table = read(workbook(&[("data", "id,age\na,1\n,2\n,3\n")], merged)).unwrap();
    assert_eq!(table.column("id").unwrap().labels().unwrap(), [Some("a"), Some("a"), None]);
}

#[test]
fn a_project_reads_as_the_clean_file() {
    let project = r#"{"data": [
        {"id": "007", "age": "40.5", "group": "CTRL", "mesh": "./m/a.ply"},
        {"group": "HIGH", "id": 7, "age": 1041.25, "mesh": "m\\b.ply"},
        {"id": "8", "group": "LOW", "mesh": null}
    ], "optimize": {}}"#;
    assert_clean(&read(project).unwrap());
    assert_error(read(r#"{"groom": {}}"#), "a list called `data`");
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn samples_of_shapeworks_projects_lead_to_their_particles() {
    for (project, shapes) in [("ellipsoid", 3), ("left_atrium", 4)] {
        let table = Table::read(&sample(&format!("formats/shapeworks/{project}/{project}.swproj"))).unwrap();
        let particles = table.column("world_particles_1").unwrap();
        assert_eq!((0..table.len()).filter(|&row| particles.path(row).unwrap().is_file()).count(), shapes);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_damaged_workbook_is_an_error_or_intact(at: prop::sample::Index, byte: u8, cut: bool) {
        let mut bytes = workbook(&[("data", CLEAN)], "");
        let at = at.index(bytes.len());
        bytes[at] = byte;
        bytes.truncate(if cut { at } else { bytes.len() });
        if let Ok(table) = read(bytes) {
            assert_clean(&table);
        }
    }
}
