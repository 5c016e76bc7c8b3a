//! Poor fits are said to be poor, and good ones are left alone.

use longshape::Silent;
use longshape::growth::{
    Analysis, Cohort, Concern, Method, Model, Observation, Parameter, Plan, Predictor, built_in_curves,
};
use longshape::math::random::{normal, stream};
use longshape::simulate::growth::GrowthStudy;

use super::{assert_close, logistic, one_feature};

fn with_each_curve(cohort: &Cohort) -> impl Iterator<Item = Analysis> {
    let plan = |curve| Plan { model: Model { curve, ..Model::default() }, ..Plan::default() };
    built_in_curves().into_iter().map(move |curve| Analysis::new(cohort.clone(), plan(curve), &Silent).unwrap())
}

fn analyse(cohort: Cohort) -> Analysis {
    Analysis::new(cohort, Plan::default(), &Silent).unwrap()
}

fn message(analysis: &Analysis, concern: Concern) -> &str {
    &analysis.caveats.iter().find(|caveat| caveat.concern == concern).expect("the caveat is given").message
}

#[test]
fn a_good_fit_has_no_caveats_however_large_the_cohort() {
    for subjects in [40, 3000] {
        assert_eq!(analyse(one_feature(subjects, 1.0, logistic)).caveats, []);
    }
}

#[test]
fn data_without_a_plateau_leave_the_asymptote_unidentified() {
    let trends: [fn(f64) -> f64; 4] =
        [|t| 20.0 + 5.0 * t, |t| 100.0 + t, |t| 10.0 * (0.25 * t).exp(), |t| 90.0 - 2.0 * t];
    for trend in trends {
        let cohort = one_feature(60, 1.0, |_, time, [a, r]| (1.0 + 0.05 * a) * trend(time * (1.0 + 0.1 * r)));
        for analysis in with_each_curve(&cohort) {
            assert!(message(&analysis, Concern::Unidentified).contains("asymptote is not identified"));
            assert_eq!(analysis.unidentified[0].parameter, Parameter::Asymptote);
            let asymptote = analysis.coefficients[0].test;
            assert!(asymptote.std_error.is_nan() && asymptote.p_value.is_nan());
        }
    }
}

#[test]
fn data_without_growth_leave_the_rate_unidentified() {
    for analysis in with_each_curve(&one_feature(60, 1.0, |_, _, [a, _]| 50.0 + 2.0 * a)) {
        assert!(analysis.unidentified.iter().any(|effect| effect.parameter == Parameter::Rate));
        assert!(message(&analysis, Concern::Unidentified).contains("not identified"));
    }
}

/// Subjects with these effects, whose every visit has one measurement 1 above their curve and one 1 below.
fn with_balanced_noise(effects: impl Fn(usize) -> [f64; 2]) -> Cohort {
    let mut cohort = one_feature(60, 0.0, |index, time, _| logistic(index, time, effects(index)));
    for subject in &mut cohort.subjects {
        let pair = |&visit: &Observation| [-1.0, 1.0].map(|error| Observation { value: visit.value + error, ..visit });
        subject.series[0] = subject.series[0].iter().flat_map(pair).collect();
    }
    cohort
}

#[test]
fn a_singular_covariance_is_a_result_and_is_said_to_be_singular() {
    let analysis = analyse(with_balanced_noise(|index| [[-1.0; 2], [1.0; 2]][index % 2]));
    assert!(message(&analysis, Concern::Singular).contains("rank 1 of 2"));
    assert_eq!(analysis.fit.variation.correlations[0][1].estimate, 1.0);
    assert_close(analysis.coefficients[0].test.std_error, 5.0 / 60f64.sqrt(), 0.03);
}

#[test]
fn subjects_that_do_not_differ_get_the_least_squares_curve() {
    let analysis = analyse(with_balanced_noise(|_| [0.0; 2]));
    assert!(
        message(&analysis, Concern::Singular)
            .contains("no variation between subjects was found in y.asymptote, y.rate")
    );
    for (coefficient, truth) in analysis.coefficients.iter().zip([100.0, 3.0, 0.7]) {
        assert_close(coefficient.test.estimate, truth, 1e-4 * truth);
    }
    assert_close(analysis.fit.variation.noise[0].estimate, 1.0, 1e-3);
}

#[test]
fn measurements_without_noise_are_said_to_be_so() {
    assert!(
        message(&analyse(one_feature(40, 0.0, logistic)), Concern::Singular).contains("noise of `y` is estimated as 0")
    );
}

#[test]
fn a_curve_that_misses_is_said_to_with_where_and_by_how_much() {
    let dip = |time: f64| if (5.5..7.0).contains(&time) { -8.0 } else { 0.0 };
    let analysis = analyse(one_feature(200, 1.0, |index, time, effects| logistic(index, time, effects) + dip(time)));
    let worst = analysis.stretches.iter().filter(|stretch| stretch.miss.is_some());
    let worst = worst.min_by(|a, b| a.miss.partial_cmp(&b.miss).unwrap()).unwrap();
    assert!(worst.times[0] > 5.3 && worst.times[1] < 7.2, "{worst:?}");
    assert_close(worst.miss.unwrap(), -6.0, 2.0);
    let [size, from] = [-worst.miss.unwrap(), worst.times[0]].map(longshape::base::significant);
    assert!(message(&analysis, Concern::LackOfFit).contains(&format!("it is {size} too high at times {from} to")));
}

#[test]
fn the_best_curve_is_the_one_that_made_the_data() {
    for curve in built_in_curves() {
        let model = Model { curve, ..Model::default() };
        let cohort = one_feature(80, 0.5, |_, time, [a, r]| model.value([100.0 + 5.0 * a, 0.9, 0.6 + 0.05 * r], time));
        let analysis = Analysis::new(cohort, Plan { curves: built_in_curves(), ..Plan::default() }, &Silent).unwrap();
        assert_eq!((analysis.candidates.len(), analysis.candidates[0].curve.as_str()), (3, model.curve.name()));
        assert_eq!(analysis.fit.estimates.model.curve.name(), model.curve.name());
    }
}

#[test]
fn a_misplaced_decimal_point_is_named_whether_or_not_the_fit_converges() {
    // The first child has one scan, and the last has three.
    for (subject, factor) in [(0, 10.0), (235, 10.0), (235, 0.1)] {
        let mut cohort = GrowthStudy { features: 2, ..GrowthStudy::default() }.cohort();
        cohort.subjects[subject].series[1][0].value *= factor;
        let text = match Analysis::new(cohort, Plan::default(), &Silent) {
            Ok(analysis) => analysis.caveats[0].message.clone(),
            Err(error) => error.to_string(),
        };
        assert!(text.contains(&format!("predict: subject `child{:03}` has y = ", subject + 1)), "{text}");
        assert_eq!(text.matches("subject `").count(), 1, "{text}");
    }
}

#[test]
fn a_value_that_is_usual_in_the_cohort_is_wild_beside_its_subjects_others() {
    let mut cohort = one_feature(100, 0.5, logistic);
    let last = |subject: usize| cohort.subjects[subject].series[0][3].value;
    let smallest = (0..100).min_by(|&a, &b| last(a).total_cmp(&last(b))).unwrap();
    let truth = std::mem::replace(&mut cohort.subjects[smallest].series[0][3].value, 100.0);
    let analysis = analyse(cohort);
    let text = message(&analysis, Concern::Outlier);
    assert!(text.contains(&format!("subject `{smallest}` has y = 100 ")), "{text}");
    assert_close(text.split("(expected ").nth(1).unwrap().split(')').next().unwrap().parse().unwrap(), truth, 2.5);
}

#[test]
fn a_standardised_residual_is_the_error_of_a_prediction_without_that_measurement() {
    let model = Model { random: vec![Parameter::Asymptote], ..Model::default() };
    let cohort = GrowthStudy { subjects: 60, features: 2, ..GrowthStudy::default() }.cohort();
    let analysis = Analysis::new(cohort, Plan { model, ..Plan::default() }, &Silent).unwrap();
    // Known coefficients and a normal band, whose half-width is 1.96 standard deviations.
    let mut estimates = analysis.fit.estimates.clone();
    (estimates.covariance, estimates.df) = (estimates.covariance * 0.0, f64::INFINITY);
    for residual in &analysis.residuals {
        let mut others = analysis.cohort.subjects[residual.subject].clone();
        others.series[residual.feature].retain(|observation| observation.time != residual.time);
        let band = Predictor::new(&estimates).subject(&others, &[residual.time])[residual.feature][0].measurement;
        let expected = 1.959964 * (residual.observed - band.estimate) / (band.upper - band.estimate);
        assert_close(residual.standardised, expected, 1e-5);
    }
}

#[test]
fn features_that_share_their_errors_are_named() {
    let mut cohort = GrowthStudy { noise: 0.5, ..GrowthStudy::default() }.cohort();
    let concerns = |cohort: &Cohort| analyse(cohort.clone()).caveats.iter().map(|c| c.concern).collect::<Vec<_>>();
    assert!(!concerns(&cohort).contains(&Concern::CorrelatedErrors));
    let random = &mut stream(1, 9);
    for subject in &mut cohort.subjects {
        for visit in 0..subject.series[0].len() {
            let error = 1.5 * normal(random);
            [0, 2].into_iter().for_each(|feature| subject.series[feature][visit].value += error);
        }
    }
    assert!(message(&analyse(cohort), Concern::CorrelatedErrors).contains("errors of `x` and `z` at one visit"));
}

#[test]
fn features_that_nobody_has_together_get_no_correlation() {
    let mut cohort = GrowthStudy::default().cohort();
    cohort.subjects.iter_mut().enumerate().for_each(|(index, subject)| subject.series[index / 2 % 2].clear());
    let plan = Plan { model: Model { method: Method::FirstOrder, ..Model::default() }, ..Plan::default() };
    let analysis = Analysis::new(cohort, plan, &Silent).unwrap();
    assert!(message(&analysis, Concern::Unidentified).starts_with("no subject has both `x` and `y`, so"));
    let of_x_asymptote = &analysis.fit.variation.correlations[0];
    assert!(of_x_asymptote[2].estimate.is_nan() && of_x_asymptote[4].estimate > 0.3);
}
