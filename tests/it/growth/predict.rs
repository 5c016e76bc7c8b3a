//! Curves and bands: their formulas, and how often they hold new synthetic subjects.

use longshape::growth::{Method, Model, Observation, Parameter, Predictor, Subject, Validation, built_in_curves, fit};
use longshape::simulate::growth::GrowthStudy;

use super::{assert_close, logistic, one_feature};

#[test]
fn growth_rates_and_confidence_bands_follow_the_delta_method() {
    for curve in built_in_curves() {
        let model = Model { curve, origin: 1.0, ..Model::default() };
        let estimates = fit(&model, &one_feature(61, 1.0, logistic)).unwrap().estimates;
        let predicted = Predictor::new(&estimates).population(0, &[], 2.0);
        let value = |triple| model.value(triple, 2.0);
        let rate = |triple| (model.value(triple, 2.001) - model.value(triple, 1.999)) / 0.002;
        for (band, function) in [(predicted.curve, &value as &dyn Fn([f64; 3]) -> f64), (predicted.growth_rate, &rate)]
        {
            let triple = estimates.parameters.typical(0, &[]);
            let moved =
                |p: usize, step: f64| function(std::array::from_fn(|i| triple[i] + if i == p { step } else { 0.0 }));
            let gradient = nalgebra::DVector::from_fn(3, |p, _| (moved(p, 1e-5) - moved(p, -1e-5)) / 2e-5);
            // qt(0.975, 60)
            let half_width = 2.000298 * gradient.dot(&(&estimates.covariance * &gradient)).sqrt();
            assert_close(band.estimate, function(triple), 1e-5);
            assert_close(band.upper - band.estimate, half_width, 1e-4 * half_width);
        }
    }
}

#[test]
fn the_prediction_band_holds_95_percent_of_new_measurements() {
    let study = GrowthStudy { subjects: 1500, features: 1, rate_variation: 0.3, ..GrowthStudy::default() };
    let estimates = fit(&Model::default(), &study.cohort()).unwrap().estimates;
    let others = GrowthStudy { subjects: 2500, seed: 2, ..study }.cohort();
    let validation = Validation::new(&Predictor::new(&estimates), others);
    assert_close(validation.scores[0].coverage, 0.95, 0.015);
    // Slow growers make the band lopsided.
    let below = validation.points.iter().filter(|point| point.observed < point.predicted.lower).count();
    assert_close(below as f64 / validation.points.len() as f64, 0.025, 0.01);
}

#[test]
fn a_new_subjects_last_visit_is_predicted_from_the_earlier_ones() {
    let study = GrowthStudy { subjects: 700, features: 2, ..GrowthStudy::default() };
    let estimates = fit(&Model::default(), &study.cohort()).unwrap().estimates;
    let predictor = Predictor::new(&estimates);
    let (mut covered, mut own_squares, mut population_squares, mut count) = (0.0, 0.0, 0.0, 0.0);
    let others = GrowthStudy { subjects: 3000, seed: 2, ..study }.cohort().subjects;
    for mut subject in others.into_iter().filter(|subject| subject.visits() > 1) {
        let hidden = subject.series[0].pop().unwrap();
        subject.series[1].pop();
        let band = predictor.subject(&subject, &[hidden.time])[0][0].measurement;
        covered += f64::from((band.lower..band.upper).contains(&hidden.value));
        own_squares += (hidden.value - band.estimate).powi(2);
        population_squares +=
            (hidden.value - estimates.model.value(estimates.parameters.typical(0, &[]), hidden.time)).powi(2);
        count += 1.0;
    }
    assert_close(covered / count, 0.95, 0.025);
    assert!(own_squares < 0.4 * population_squares, "{own_squares} against {population_squares}");
}

#[test]
fn a_subjects_asymptote_is_the_best_linear_unbiased_prediction() {
    let cohort = one_feature(30, 4.0, logistic);
    let model = Model { random: vec![Parameter::Asymptote], method: Method::FirstOrder, ..Model::default() };
    let estimates = fit(&model, &cohort).unwrap().estimates;
    let [asymptote, delay, rate] = estimates.parameters.typical(0, &[]);
    let ratio = (estimates.parameters.noise[0] / estimates.parameters.factor[0]).powi(2);
    for subject in &cohort.subjects {
        let (mut products, mut squares) = (0.0, 0.0);
        for observation in &subject.series[0] {
            let h = 1.0 / (1.0 + delay * (-rate * observation.time).exp());
            products += h * (observation.value - asymptote * h);
            squares += h * h;
        }
        let late = Predictor::new(&estimates).subject(subject, &[1000.0])[0][0];
        assert_close(late.curve.estimate, asymptote + products / (squares + ratio), 1e-8);
    }
}

#[test]
fn a_very_small_child_is_taken_for_a_slow_grower() {
    let study = GrowthStudy { features: 1, rate_variation: 0.3, ..GrowthStudy::default() };
    let estimates = fit(&Model::default(), &study.cohort()).unwrap().estimates;
    let series = vec![vec![Observation { time: 75.0, value: 112.0 }]];
    let child = Subject { id: "small".into(), covariates: Vec::new(), series };
    let curve = &Predictor::new(&estimates).subject(&child, &[75.0, 5000.0])[0];
    // An asymptote of 112 would be nearly six standard deviations low, and a rate of 0.01 is only three.
    assert_close(curve[0].curve.estimate, 112.0, 1.0);
    assert_close(curve[1].curve.estimate, 140.0, 8.0);
}
