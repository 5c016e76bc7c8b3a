//! Names, order and values of the columns, against R's `model.matrix`.

use longshape::design::{Design, DesignOptions, Term};
use nalgebra::DMatrix;

use super::{assert_close, fixture, study, try_design};

#[test]
fn designs_equal_model_matrix_and_rank_deficient_ones_are_refused() {
    let table = study();
    let reference = std::fs::read_to_string(fixture("reference.txt")).unwrap();
    for line in reference.lines().skip(1) {
        let [formula, full_rank, terms, fixed, random] = line.split(" ; ").collect::<Vec<_>>()[..] else {
            panic!("malformed reference: {line}");
        };
        println!("{formula}");
        let result = try_design(formula, &table, &DesignOptions::default());
        if full_rank == "FALSE" {
            assert!(result.unwrap_err().to_string().contains("aliased"));
            continue;
        }
        let design = result.unwrap();
        let names = design.terms.iter().map(|term| term.name.as_str()).filter(|&name| name != Term::INTERCEPT);
        assert_eq!(names.collect::<Vec<_>>().join("\t"), terms);
        assert_columns(&design, &design.x, &design.columns, fixed);
        assert_columns(&design, &design.z, &design.random_columns, random);
    }
}

/// `expected` holds each column's name and the sum of its rows, weighted by the sine of their number.
fn assert_columns(design: &Design, matrix: &DMatrix<f64>, names: &[String], expected: &str) {
    let expected: Vec<&str> = expected.split_terminator('\t').collect();
    assert_eq!(names, expected.iter().step_by(2).copied().collect::<Vec<_>>());
    let weights =
        nalgebra::DVector::from_iterator(matrix.nrows(), design.rows.iter().map(|&row| (row as f64 + 1.0).sin()));
    let sums: Vec<f64> = expected.iter().skip(1).step_by(2).map(|sum| sum.parse().unwrap()).collect();
    assert_close(matrix.tr_mul(&weights).as_slice(), &sums, 1e-9);
}
