//! What must not change a design: the order of rows, units, and the reference level.

use std::path::Path;

use longshape::design::DesignOptions;
use longshape::table::Table;

use super::{assert_close, design, rows_of, study, try_design, with_column, with_numbers};

#[test]
fn row_order_changes_nothing_even_among_ties() {
    let table = with_column(&study(), "mesh", |row, _| format!("{row}.ply"));
    let mut rows = rows_of(&table);
    rows.reverse();
    rows.rotate_left(17);
    let shuffled = Table::from_rows(&table.names(), rows, Path::new("")).unwrap();
    for terms in ["age * group + (age | subject)", "sex + (1 | subject)", "sex"] {
        let (a, b) = (design(terms, &table), design(terms, &shuffled));
        assert_eq!((&a.x, &a.z, &a.subjects, &a.coding), (&b.x, &b.z, &b.subjects, &b.coding));
        let meshes = |table: &Table, rows: &[usize]| -> Vec<String> {
            rows.iter().map(|&row| table.column("mesh").unwrap().cell(row).to_owned()).collect()
        };
        assert_eq!(meshes(&table, &a.rows), meshes(&shuffled, &b.rows));
    }
}

#[test]
fn units_and_origins_only_scale_the_columns() {
    let terms = "(age + I(age^2) + I(age^3)) * group + ns(cag, 3) + (age + I(age^2) | subject)";
    let base = design(terms, &study());
    for (scale, origin) in [(365.25, 0.0), (3.2e7, 0.0), (1e-9, 0.0), (1.0, 1970.0)] {
        let table = with_numbers(&study(), "age", "age", |age| age * scale + origin);
        let other = design(terms, &with_numbers(&table, "cag", "cag", |cag| cag * 4e4));
        assert_eq!((&other.rows, &other.notes), (&base.rows, &base.notes));
        assert_eq!(other.between_columns().unwrap().ncols(), base.between_columns().unwrap().ncols());
        let (a, b) = (&other.x * &other.from_contrasts, &base.x * &base.from_contrasts);
        for (a, b) in a.column_iter().zip(b.column_iter()) {
            assert_close(a.normalize().as_slice(), b.normalize().as_slice(), 1e-10);
        }
    }
}

#[test]
fn orthonormal_coding_is_the_same_for_every_reference() {
    let references = vec![("group".into(), "LOW".into()), ("sex".into(), "M".into())];
    let options = DesignOptions { references, ..DesignOptions::default() };
    for terms in
        ["age * sex * group", "0 + group * sex", "sex + sex:group", "sex + age:group", "ns(age, 3) * group + sex"]
    {
        let (a, b) = (design(terms, &study()), try_design(terms, &study(), &options).unwrap());
        assert_ne!(a.x, b.x);
        assert_close((&a.x * &a.from_contrasts).as_slice(), (&b.x * &b.from_contrasts).as_slice(), 1e-11);
        assert!(b.from_contrasts.try_inverse().is_some());
    }
}

#[test]
fn contrasts_are_orthonormal_and_sum_to_zero() {
    let design = design("group", &study());
    let row = |level| design.coding.fixed_row(&design.coding.profile(&[("group", level)]).unwrap());
    let levels = nalgebra::DMatrix::from_columns(&["ctrl", "High", "LOW"].map(row)).tr_mul(&design.from_contrasts);
    assert_close(levels.tr_mul(&levels).as_slice(), &[3.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], 1e-12);
}

#[test]
fn a_column_in_another_letter_case_is_the_same_covariate() {
    let (a, b) = (design("age * sex + (age | subject)", &study()), design("AGE * Sex + (Age | Subject)", &study()));
    assert_eq!((a.x, a.z), (b.x, b.z));
    assert_eq!(b.random_columns, ["(Intercept)", "AGE"]);
}
