//! Fuzzes the table readers, and the reading of cells.
#![no_main]

use longshape::table::Table;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(table) = Table::from_bytes(bytes, "study.csv".as_ref()) else { return };
    for column in table.columns() {
        assert!(column.numbers().iter().flatten().flatten().all(|number| number.is_finite()));
        assert!(column.labels().iter().all(|labels| labels.len() == table.len()));
    }
    assert!(table.clone().join(&table).iter().all(|joined| joined.len() == table.len()));
});
