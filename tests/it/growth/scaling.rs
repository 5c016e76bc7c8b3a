//! The work of a fit, counted in quadrature points and evaluations, does not grow with the visits of a subject.

use longshape::growth::{Likelihood, Model, fit};
use longshape::simulate::growth::GrowthStudy;

use super::assert_close;

/// The mean points of a subject's integral, and the evaluations of the likelihood. Each evaluation computes the curve
/// once for each point and observation.
fn count_work(study: &GrowthStudy, visit_count: usize) -> (f64, usize) {
    let optimisation = fit(&Model::default(), &study.simulate_dense_cohort(visit_count)).unwrap().optimisation;
    let integration = optimisation.integration.unwrap();
    assert!(integration.estimate_error < 0.02, "{visit_count} visits of {study:?}: {integration:?}");
    (integration.points, optimisation.evaluations)
}

#[test]
fn points_and_evaluations_do_not_grow_with_the_visit_count() {
    for (features, visit_counts) in [(1, [100, 1000]), (3, [50, 150])] {
        for seed in 1..=2 {
            let study = GrowthStudy { subjects: 30, features, rate_variation: 0.3, seed, ..GrowthStudy::default() };
            let (_, baseline_evaluations) = count_work(&study, 10);
            for visit_count in visit_counts {
                let (points, evaluations) = count_work(&study, visit_count);
                let case = format!("{visit_count} visits of {study:?}");
                assert!(points < 80.0, "{case}: {points} points, where the minimum is 64");
                assert!(
                    evaluations < 2 * baseline_evaluations,
                    "{case}: {evaluations} evaluations, and {baseline_evaluations} for 10 visits"
                );
            }
        }
    }
}

/// A change of σ by 1% changes the exponent of a subject with 2,000 visits by 20, which the factor `σ⁻ⁿ` cancels.
#[test]
fn points_stay_accurate_when_the_noise_changes() {
    let study = GrowthStudy { subjects: 5, features: 1, ..GrowthStudy::default() };
    let (model, cohort, truth) = (Model::default(), study.simulate_dense_cohort(2000), study.truth());
    let likelihood = Likelihood::new(&model, &cohort, &truth);
    for ratio in [0.99, 1.01] {
        let mut parameters = truth.clone();
        parameters.noise[0] *= ratio;
        let expected = Likelihood::new(&model, &cohort, &parameters).evaluate(&parameters).0;
        assert_close(likelihood.evaluate(&parameters).0, expected, 1e-3);
    }
}

/// The integral of a subject with an outlier depends on σ as steeply as that of a subject with many visits.
#[test]
fn the_noise_reaches_its_maximum_despite_an_outlier() {
    let (model, mut cohort) = (Model::default(), GrowthStudy { features: 2, ..GrowthStudy::default() }.cohort());
    cohort.subjects[235].series[1][0].value *= 0.1;
    let fit = fit(&model, &cohort).unwrap();
    for ratio in [0.95, 1.05] {
        let mut parameters = fit.estimates.parameters.clone();
        parameters.noise[1] *= ratio;
        let log_likelihood = Likelihood::new(&model, &cohort, &parameters).evaluate(&parameters).0;
        assert!(log_likelihood < fit.log_likelihood, "{log_likelihood} at {ratio} σ exceeds {}", fit.log_likelihood);
    }
}
