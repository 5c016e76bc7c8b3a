//! Reading, joining and extending study tables.

mod extend;
mod text;
mod workbooks;

use longshape::table::Table;
pub use workbooks::workbook;

const CLEAN: &str = "id,age,group,mesh\n007,40.5,CTRL,m/a.ply\n7,1041.25,HIGH,m/b.ply\n8,,LOW,m/c.ply\n";

fn read(contents: impl AsRef<[u8]>) -> longshape::Result<Table> {
    Table::from_bytes(contents.as_ref(), "study/t.csv".as_ref())
}

/// Asserts that `table` says what [`CLEAN`] does.
#[track_caller]
fn assert_clean(table: &Table) {
    assert_eq!(table.column("id").unwrap().labels().unwrap(), [Some("007"), Some("7"), Some("8")]);
    assert_eq!(table.column("age").unwrap().numbers().unwrap(), [Some(40.5), Some(1041.25), None]);
    assert_eq!(table.column("group").unwrap().labels().unwrap(), [Some("CTRL"), Some("HIGH"), Some("LOW")]);
    assert_eq!(table.column("mesh").unwrap().path(1).unwrap(), std::path::Path::new("study/m/b.ply"));
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: longshape::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}
