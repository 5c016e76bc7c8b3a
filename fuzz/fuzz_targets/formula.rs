//! Fuzzes the parsers of formulas, contrasts, profiles and patterns, and the design that a formula builds.
#![no_main]

use std::sync::LazyLock;

use longshape::design::{Design, DesignOptions, Formula, parse_contrast};
use longshape::table::Table;

static TABLE: LazyLock<Table> =
    LazyLock::new(|| Table::from_bytes(longshape_fuzz::table().as_bytes(), "study.csv".as_ref()).unwrap());
static DESIGN: LazyLock<Design> = LazyLock::new(|| design("y ~ t * g + (1 | id)").unwrap());

fn design(formula: &str) -> longshape::Result<Design> {
    let rows: Vec<usize> = (0..TABLE.len()).collect();
    Design::new(&Formula::parse(formula)?, &TABLE, &rows, &DesignOptions::default())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(design) = design(text) {
        assert_eq!(design.x.ncols(), design.columns.len());
        assert!(design.x.iter().chain(&design.z).all(|value| value.is_finite()));
    }
    assert!(parse_contrast(text, &DESIGN.columns).iter().all(|weights| weights.len() == DESIGN.columns.len()));
    let _ = DESIGN.coding.profiles(&[text]);
    let _ = TABLE.clone().with_pattern("mesh", text);
});
