//! Predictions and their intervals against Henderson's mixed model equations, solved whole.

use longshape::engine::Engine;
use longshape::shape::{Interval, Predictor, Select, ShapeOptions};
use longshape::simulate::Effects;
use nalgebra::{DMatrix, DVector};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{analyse, cohort, displacements, engines, study};

#[test]
fn intervals_for_the_population_and_for_a_subject_match_dense_algebra() {
    for (engine, width_tolerance) in engines().iter().zip([1e-6, 8e-6]) {
        check_intervals(engine, width_tolerance);
    }
}

fn check_intervals(engine: &Engine, width_tolerance: f64) {
    let study = study(&cohort(30, 12, Effects::REFERENCE, 6), "putamen ~ age * sex + (age | subject)");
    let options = ShapeOptions { save_subjects: true, select: Select::None, ..ShapeOptions::default() };
    let (design, model) = (&study.design, analyse(&study, &options, engine).model);
    let (p, unknowns, fits) = (4, 4 + 2 * design.subjects.len(), &model.tested.estimates);
    let (subject, id) = (design.subjects.len() - 1, &design.subjects.last().unwrap().id);
    let age = 60.0 - design.time.as_ref().unwrap().iter().sum::<f64>() / design.rows.len() as f64;
    let population = Predictor::new(&model, 0.9).unwrap();
    let of_men = population.predict(&model.coding.profile(&[("age", "60"), ("sex", "M")]).unwrap());
    // The last subject is a man, which the predictor must know.
    let of_one = population.for_subject(id).unwrap().predict(&model.coding.profile(&[("age", "60")]).unwrap());

    let mut largest_error: f64 = 0.0;
    for (vertex, y) in displacements(&study).column_iter().enumerate() {
        // With β = root u for a standard normal u, the random effects' covariance may be singular.
        let mut eigen = fits.covariance_of_subjects(vertex).symmetric_eigen();
        eigen.eigenvalues.apply(|value| *value = value.max(0.0).sqrt());
        let (root, noise) = (eigen.recompose().transpose(), fits.noise_variance[vertex]);
        let mut columns = design.x.clone().resize_horizontally(unknowns, 0.0);
        for (index, rows) in design.subjects.iter().map(|subject| subject.rows.clone()).enumerate() {
            let loadings = design.z.rows_range(rows.clone()) * &root;
            columns.view_range_mut(rows, p + 2 * index..p + 2 * index + 2).copy_from(&loadings);
        }
        let prior = DMatrix::from_fn(unknowns, unknowns, |j, k| f64::from(j == k && j >= p));
        let covariance = (columns.tr_mul(&columns) / noise + prior).try_inverse().unwrap();
        let mean = &covariance * columns.tr_mul(&y) / noise;

        let quantile = StudentsT::new(0.0, 1.0, model.tested.df[vertex].floor()).unwrap().inverse_cdf(0.95);
        let loading = |z: [f64; 2]| &root * DVector::from_row_slice(&z);
        let mut check = |found: Interval, x: [f64; 4], z: [f64; 2], further_variance: f64| {
            let mut weights = DVector::from_row_slice(&x).resize_vertically(unknowns, 0.0);
            weights.rows_mut(p + 2 * subject, 2).copy_from(&loading(z));
            let half_width = quantile * (weights.dot(&(&covariance * &weights)) + further_variance).sqrt();
            assert!((found.estimate - weights.dot(&mean)).abs() < 1e-4 * half_width, "{found:?} at {vertex}");
            assert!((found.half_width / half_width - 1.0).abs() < width_tolerance, "{found:?} at {vertex}");
            largest_error = largest_error.max((found.half_width / half_width - 1.0).abs());
        };
        let (value, slope) = ([1.0, age, 1.0, age], [0.0, 1.0, 0.0, 1.0]);
        check(of_men.credible[vertex], value, [0.0; 2], 0.0);
        check(of_men.credible_change[vertex], slope, [0.0; 2], 0.0);
        check(of_men.predictive[vertex], value, [0.0; 2], noise + loading([1.0, age]).norm_squared());
        check(of_one.credible[vertex], value, [1.0, age], 0.0);
        check(of_one.credible_change[vertex], slope, [0.0, 1.0], 0.0);
        check(of_one.predictive[vertex], value, [1.0, age], noise);
    }
    println!("{}: widths within {largest_error:.1e}", engine.name());
}
