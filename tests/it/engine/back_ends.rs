//! The two back ends against each other, and what happens when the GPU fails.

use longshape::Silent;
use longshape::base::limits::FIXED_COLUMNS;
use longshape::engine::{Criterion, Details, Device, Engine, Fits, Request, Status, adapters};
use nalgebra::DMatrix;

use super::cases::{self, Case, Data, TYPICAL};
use crate::support::gpu;

/// The largest difference of estimates and of standard errors, in standard errors, from the response `first` on.
fn measure_difference(left: &Fits, right: &Fits, first: usize) -> f64 {
    assert_eq!(left.estimate.len(), right.estimate.len());
    let mut largest: f64 = 0.0;
    for (k, error) in left.std_error.iter().enumerate().skip(first * left.estimate.len() / left.response_count()) {
        let gap = (left.estimate[k] - right.estimate[k]).abs().max((error - right.std_error[k]).abs()) / error;
        assert!(gap.is_finite());
        largest = largest.max(gap);
    }
    largest
}

/// The difference of the REML fits of two engines.
fn compare_engines(data: &Data, left: &Engine, right: &Engine) -> f64 {
    measure_difference(&data.fit_responses(left, Criterion::Reml), &data.fit_responses(right, Criterion::Reml), 0)
}

#[test]
fn the_shaders_reach_the_cpus_optimum_under_a_prior() {
    let Some(gpu) = gpu() else { return };
    for case in cases::all().iter().filter(|case| case.covariates < 10) {
        let data = case.draw(40, 4);
        let mut omega = vec![0.0, 2500.0, 4.0, 10.0, 10.0, 10.0, 1e6, 2500.0, 2500.0, 2500.0];
        omega.resize(data.x.ncols(), 0.0);
        let (prior, refitted) = (Criterion::Ard(omega), gpu.refitted());
        let gap =
            measure_difference(&data.fit_responses(&Engine::cpu(), prior.clone()), &data.fit_responses(&gpu, prior), 0);
        println!("{}: {gap:.1e}", case.name);
        assert!(gap < 0.003, "{}: {gap}", case.name);
        assert!(
            case.needs_f64() || gpu.refitted() - refitted <= 2,
            "{}: {} refitted",
            case.name,
            gpu.refitted() - refitted
        );
    }
}

#[test]
fn chunks_and_threads_change_nothing() {
    let data = Case { subjects: 60, covariates: 1, ..TYPICAL }.draw(150, 5);
    for open in [|| Some(Engine::cpu()), gpu] {
        let Some(engine) = open() else { continue };
        let whole = data.fit_responses(&engine, Criterion::Reml);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let pieces = pool.install(|| data.fit_responses(&engine.with_chunk(37), Criterion::Reml));
        assert_eq!(measure_difference(&whole, &pieces, 0), 0.0);
    }
}

#[test]
fn narrower_registers_give_the_same_fits() {
    let data = Case { subjects: 60, ..TYPICAL }.draw(50, 6);
    assert!(compare_engines(&data, &Engine::cpu(), &Engine::cpu().without_avx512()) < 1e-6);
}

#[test]
fn a_constant_coordinate_gets_its_status_and_touches_no_other() {
    let mut data = Case { subjects: 40, ..TYPICAL }.draw(12, 7);
    let before = data.fit_responses(&Engine::cpu(), Criterion::Reml);
    data.y.column_mut(0).fill(0.0);
    data.y.column_mut(1).fill(1234.5678);
    for engine in [Some(Engine::cpu()), gpu()].iter().flatten() {
        let ((corpus, model), slope) =
            (data.upload_data(engine).unwrap(), DMatrix::from_fn(1, 10, |_, k| f64::from(k == 1)));
        let details =
            Details { covariance: true, posterior_columns: &[1, 2], hypotheses: &[&slope], random_effects: true };
        let fits =
            corpus.fit_responses(&Request { details, ..Request::new(&model, Criterion::Reml) }, &Silent).unwrap();
        assert_eq!(fits.status[..2], [Status::Constant; 2]);
        assert!((fits.estimate[10] - 1234.5678).abs() < 1e-9);
        assert_eq!(fits.estimate[11..20], [0.0; 9]);
        assert!(measure_difference(&before, &fits, 2) < 0.002);
        assert!(fits.tests.iter().enumerate().all(|(l, test)| test.df.is_nan() == (l < 2)));
    }
}

#[test]
fn responses_that_single_precision_cannot_resolve_are_refitted() {
    let Some(gpu) = gpu() else { return };
    let mut data = Case { subjects: 60, ..TYPICAL }.draw(40, 10);
    let trend = data.x.column(1) * 1e6;
    data.y.column_mut(3).axpy(1.0, &trend, 1.0);
    data.y.column_mut(20).scale_mut(1e-20);
    assert!(compare_engines(&data, &Engine::cpu(), &gpu) < 0.003);
    assert_eq!(gpu.refitted(), 2);
}

#[test]
fn a_sweep_too_long_for_the_driver_is_still_fitted_right() {
    // Some software drivers end an invocation's loops after 65,535 iterations; these sweeps need more in all.
    let Some(gpu) = gpu() else { return };
    let data = Case { subjects: 16_000, visits: (2, 3), covariates: 54, ..TYPICAL }.draw(2, 8);
    assert!(compare_engines(&data, &Engine::cpu(), &gpu) < 0.003);
    assert_eq!(gpu.refitted(), 0);
}

/// The device is opened with WebGPU's default limits, apart from the size of buffers, which lavapipe has at that limit.
fn fit_wide_design(case: &Case, column_count: usize) {
    let Some(gpu) = gpu() else { return };
    let data = case.draw(2, 11);
    assert_eq!(data.x.ncols(), column_count);
    assert!(compare_engines(&data, &Engine::cpu(), &gpu) < 0.003);
    assert_eq!(gpu.refitted(), 0);
}

#[test]
fn a_design_of_hundreds_of_sites_runs_on_default_limits() {
    fit_wide_design(&Case { subjects: 900, q: 1, sites: 291, ..TYPICAL }, 300);
}

#[test]
#[ignore = "long simulation"]
fn long_sparse_design_at_the_column_limit_runs_on_default_limits() {
    fit_wide_design(&Case { subjects: 3000, sites: FIXED_COLUMNS - 9, ..TYPICAL }, FIXED_COLUMNS);
}

#[test]
#[ignore = "long simulation"]
fn long_dense_design_at_the_column_limit_runs_on_default_limits() {
    fit_wide_design(&Case { subjects: 700, q: 1, covariates: FIXED_COLUMNS - 10, ..TYPICAL }, FIXED_COLUMNS);
}

#[test]
fn a_lost_device_ends_on_the_cpu_under_auto_and_in_an_error_otherwise() {
    let Some(required) = gpu() else { return };
    let data = Case { subjects: 40, ..TYPICAL }.draw(100, 9);
    let auto = Engine::new(Device::Auto, Some(&adapters()[0].name)).unwrap().with_chunk(32);
    assert!(auto.name().starts_with("gpu"));
    auto.lose_device_after(4);
    assert_eq!(compare_engines(&data, &Engine::cpu(), &auto), 0.0);
    assert!(auto.failure().is_some() && auto.name().starts_with("cpu"));

    let (corpus, model) = data.upload_data(&required).unwrap();
    required.lose_device_after(0);
    let error = corpus.fit_responses(&Request::new(&model, Criterion::Reml), &Silent).unwrap_err();
    assert!(matches!(error, longshape::Error::Device(_)), "{error}");
}
