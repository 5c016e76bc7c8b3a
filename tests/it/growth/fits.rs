//! What the fit finds: known values, known truths, and what must not matter.

use std::sync::Arc;

use longshape::Silent;
use longshape::growth::{
    Cohort, Columns, Curve, Fit, Likelihood, Method, Model, Parameter, Parameters, Reader, Shape, built_in_curves, fit,
};
use longshape::simulate::growth::GrowthStudy;
use longshape::table::Table;
use nalgebra::DMatrix;

use super::{assert_close, fixture, logistic, one_feature};

/// Each coefficient must be within 3.5 standard errors of the truth, and known to within `precision` of its size.
#[track_caller]
fn assert_recovers(fit: &Fit, truth: &[f64], precision: f64) {
    let estimates = fit.estimates.parameters.coefficients.transpose();
    assert_eq!(estimates.len(), truth.len());
    for (i, &truth) in truth.iter().enumerate() {
        let std_error = fit.estimates.covariance[(i, i)].sqrt();
        assert_close(estimates[i], truth, 3.5 * std_error);
        assert!(std_error < precision * truth.abs(), "the standard error of {truth} is {std_error}");
    }
}

/// The reference is the exact maximum, on which two independent programs agree; each tolerance is half a last digit.
#[test]
fn both_methods_give_the_known_values_for_the_orange_trees() {
    let columns =
        Columns { subject: "tree".into(), time: "age".into(), features: "circumference".into(), ..Columns::default() };
    let cohort = Reader::new(&Table::read(&fixture("orange.csv")).unwrap(), columns, &Silent).unwrap().1.cohort;
    for method in [Method::Integrated, Method::FirstOrder] {
        let fit = fit(&Model { method, random: vec![Parameter::Asymptote], ..Model::default() }, &cohort).unwrap();
        let known = [(192.053, 5e-4, 15.658, 5e-4), (8.0950, 5e-5, 0.8567, 5e-5), (0.00287296, 5e-9, 0.00022351, 5e-9)];
        for (i, (estimate, digit, std_error, error_digit)) in known.into_iter().enumerate() {
            assert_close(fit.estimates.parameters.coefficients[i], estimate, digit);
            assert_close(fit.estimates.covariance[(i, i)].sqrt(), std_error, error_digit);
        }
        assert_close(fit.variation.deviations[0].estimate, 31.646, 5e-4);
        assert_close(fit.variation.noise[0].estimate, 7.8430, 5e-5);
        assert_close(fit.log_likelihood, -131.57189, 5e-6);
        assert_close(fit.aic, 2.0 * 131.57189 + 10.0, 1e-5);
        assert_close(fit.bic, 2.0 * 131.57189 + 5.0 * 35f64.ln(), 1e-5);
    }
}

#[test]
fn standard_errors_are_those_of_the_hessian_in_the_papers_parameters() {
    let (model, cohort) = (Model::default(), one_feature(80, 1.0, logistic));
    let fit = fit(&model, &cohort).unwrap();
    let at = &fit.estimates.parameters;
    let mut likelihood = Likelihood::new(&model, &cohort, at);
    (0..3).for_each(|_| likelihood.refine());
    let x = [at.coefficients.as_slice(), &[at.factor[0], at.factor[1], at.factor[3], at.noise[0]]].concat();
    let value = |moves: [(usize, f64); 2]| {
        let mut x = x.clone();
        moves.iter().for_each(|&(i, sign)| x[i] += sign * 1e-4 * x[i].abs());
        let (coefficients, factor) =
            (DMatrix::from_vec(3, 1, x[..3].to_vec()), DMatrix::from_vec(2, 2, vec![x[3], x[4], 0.0, x[5]]));
        likelihood.evaluate(&Parameters { coefficients, factor, noise: vec![x[6]] }).0
    };
    let information = DMatrix::from_fn(7, 7, |i, j| {
        let corners =
            [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)].map(|(a, b)| -a * b * value([(i, a), (j, b)]));
        corners.iter().sum::<f64>() / (4e-8 * (x[i] * x[j]).abs())
    });
    let covariance = information.try_inverse().unwrap();
    for i in 0..3 {
        assert_close((fit.estimates.covariance[(i, i)] / covariance[(i, i)]).sqrt(), 1.0, 0.01);
    }
    assert_close(fit.variation.noise[0].std_error / covariance[(6, 6)].sqrt(), 1.0, 0.01);
    assert_close(fit.variation.deviations[1].std_error / covariance[(3, 3)].sqrt(), 1.0, 0.01);
}

#[test]
fn every_curve_is_recovered_rising_or_falling_with_any_random_effects() {
    for (curve, delay) in built_in_curves().into_iter().flat_map(|curve| [(curve.clone(), 0.8), (curve, -0.4)]) {
        for subset in 0..8 {
            let varies = |p: usize| f64::from(subset >> p & 1);
            let random = Parameter::ALL.into_iter().filter(|&p| varies(p as usize) > 0.0).collect();
            let model = Model { curve: curve.clone(), random, ..Model::default() };
            let cohort = one_feature(60, 0.5, |index, time, [a, b]| {
                let c = [-1.2, 0.0, 1.2][index % 3];
                model.value(
                    [100.0 + 5.0 * a * varies(0), delay + 0.04 * c * varies(1), 0.6 + 0.06 * b * varies(2)],
                    time,
                )
            });
            assert_recovers(&fit(&model, &cohort).unwrap(), &[100.0, delay, 0.6], 0.05);
        }
    }
}

#[test]
fn a_library_user_can_add_a_curve() {
    #[derive(Debug)]
    struct Squared;
    impl Curve for Squared {
        fn name(&self) -> &str {
            "squared"
        }
        fn shape(&self, z: f64) -> Shape {
            Shape { value: (1.0 + z).powi(-2), first: -2.0 * (1.0 + z).powi(-3), second: 6.0 * (1.0 + z).powi(-4) }
        }
    }
    let cohort =
        one_feature(60, 1.0, |_, t, [a, r]| (50.0 + 2.0 * a) / (1.0 + 2.0 * (-(0.8 + 0.1 * r) * t).exp()).powi(2));
    assert_recovers(
        &fit(&Model { curve: Arc::new(Squared), ..Model::default() }, &cohort).unwrap(),
        &[50.0, 2.0, 0.8],
        0.05,
    );
}

#[test]
fn a_covariate_acts_on_each_parameter() {
    let mut cohort = one_feature(200, 1.0, |index, time, [a, r]| {
        let x = (index % 2) as f64;
        (100.0 + 10.0 * x + 5.0 * a) / (1.0 + (3.0 - x) * (-(0.7 + 0.2 * x + 0.07 * r) * time).exp())
    });
    cohort.columns.push("x".into());
    cohort.subjects.iter_mut().enumerate().for_each(|(index, subject)| subject.covariates.push((index % 2) as f64));
    assert_recovers(&fit(&Model::default(), &cohort).unwrap(), &[100.0, 10.0, 3.0, -1.0, 0.7, 0.2], 0.1);
}

#[test]
fn noise_a_thousand_times_below_the_spread_is_recovered() {
    let fit = fit(&Model::default(), &one_feature(60, 0.005, logistic)).unwrap();
    assert_recovers(&fit, &[100.0, 3.0, 0.7], 0.02);
    assert_close(fit.variation.noise[0].estimate, 0.005, 0.001);
}

#[test]
fn integration_removes_the_first_order_bias_of_the_rate() {
    let cohort = GrowthStudy { subjects: 2360, features: 1, rate_variation: 0.3, ..GrowthStudy::default() }.cohort();
    assert_recovers(&fit(&Model::default(), &cohort).unwrap(), &[140.0, 0.5, 0.12], 0.02);
    let first_order = fit(&Model { method: Method::FirstOrder, ..Model::default() }, &cohort).unwrap();
    assert!(first_order.estimates.parameters.coefficients[2] < 0.95 * 0.12);
}

#[test]
fn features_that_are_often_missing_are_recovered_with_their_correlation() {
    let study = GrowthStudy { subjects: 700, features: 2, ..GrowthStudy::default() };
    let mut cohort = study.cohort();
    for (index, subject) in cohort.subjects.iter_mut().enumerate().filter(|(index, _)| index % 5 < 2) {
        subject.series[index % 5].remove(0);
    }
    let fit = fit(&Model::default(), &cohort).unwrap();
    assert_recovers(&fit, study.truth().coefficients.as_slice(), 0.03);
    let asymptotes = fit.variation.correlations[0][2];
    assert_close(asymptotes.estimate, 0.6, 3.0 * asymptotes.std_error);
    assert!(asymptotes.std_error < 0.07);
}

#[test]
fn eight_features_are_fitted_by_the_papers_method() {
    let study = GrowthStudy { features: 8, rate_variation: 0.05, ..GrowthStudy::default() };
    let fit = fit(&Model { method: Method::FirstOrder, ..Model::default() }, &study.cohort()).unwrap();
    assert_eq!(fit.parameter_count, 24 + 136 + 8);
    assert_recovers(&fit, study.truth().coefficients.as_slice(), 0.04);
}

#[test]
fn shared_noise_is_one_parameter() {
    let cohort = GrowthStudy::default().cohort();
    let [own, shared] = [false, true].map(|shared_noise| {
        fit(&Model { shared_noise, method: Method::FirstOrder, ..Model::default() }, &cohort).unwrap()
    });
    assert_eq!(own.parameter_count, shared.parameter_count + 2);
    assert!(shared.variation.noise.iter().all(|noise| *noise == shared.variation.noise[0]));
    assert_close(shared.variation.noise[0].estimate, 1.5, 0.25);
    assert!((0.0..5.0).contains(&(own.log_likelihood - shared.log_likelihood)));
}

fn transformed(cohort: &Cohort, time: impl Fn(f64) -> f64, scale: f64) -> Cohort {
    let mut cohort = cohort.clone();
    for subject in &mut cohort.subjects {
        subject.series.iter_mut().flatten().for_each(|observation| observation.time = time(observation.time));
        subject.series[0].iter_mut().for_each(|observation| observation.value *= scale);
    }
    cohort
}

/// Rounding can steer where the quadrature puts its points, so integrated fits need agree only within its error.
#[test]
fn units_and_a_moved_origin_change_only_the_scale_of_the_estimates() {
    let cohort = GrowthStudy { features: 2, rate_variation: 0.3, ..GrowthStudy::default() }.cohort();
    for (method, tolerance) in [(Method::FirstOrder, 1e-4), (Method::Integrated, 0.02)] {
        let plain = fit(&Model { method, ..Model::default() }, &cohort).unwrap();
        let moved = Model { method, origin: 9000.0, ..Model::default() };
        let other = fit(&moved, &transformed(&cohort, |months| 9000.0 + 30.4375 * months, 1e6)).unwrap();
        for (i, factor) in [1e6, 1.0, 1.0 / 30.4375, 1.0, 1.0, 1.0 / 30.4375].into_iter().enumerate() {
            let std_error = plain.estimates.covariance[(i, i)].sqrt();
            let estimate = other.estimates.parameters.coefficients[i] / factor;
            assert_close(estimate, plain.estimates.parameters.coefficients[i], tolerance * std_error);
            assert_close(other.estimates.covariance[(i, i)].sqrt() / factor, std_error, tolerance * std_error);
        }
        assert_close(other.log_likelihood + 355.0 * 1e6f64.ln(), plain.log_likelihood, tolerance);
    }
}

#[test]
fn a_fit_that_does_not_converge_is_an_error() {
    /// Its slope is not that of its value, so no step reaches a point where the gradient vanishes.
    #[derive(Debug)]
    struct Inconsistent;
    impl Curve for Inconsistent {
        fn name(&self) -> &str {
            "inconsistent"
        }
        fn shape(&self, z: f64) -> Shape {
            Shape { value: 1.0 / (1.0 + z), first: 1.0, second: 0.0 }
        }
    }
    for method in [Method::FirstOrder, Method::Integrated] {
        let model = Model { curve: Arc::new(Inconsistent), method, ..Model::default() };
        let error = fit(&model, &one_feature(20, 1.0, logistic)).unwrap_err();
        assert!(matches!(&error, longshape::Error::Fit(message) if message.contains("did not converge")), "{error}");
    }
}
