//! Convergence and coverage over many synthetic studies of the paper's design.

use longshape::Silent;
use longshape::growth::Concern::{CorrelatedErrors, LackOfFit, Outlier, Quadrature, Singular, Unidentified};
use longshape::growth::{Analysis, Likelihood, Method, Model, Parameter, Plan, fit};
use longshape::math::distribution::t_half_width;
use longshape::simulate::growth::GrowthStudy;
use rayon::prelude::*;

fn share(flags: impl Iterator<Item = bool>) -> f64 {
    let flags: Vec<bool> = flags.collect();
    flags.iter().filter(|&&flag| flag).count() as f64 / flags.len() as f64
}

/// Prints the figures of `studies` studies, and returns the share that converged and the lowest coverage.
fn simulate(method: Method, rate_variation: f64, studies: u64) -> (f64, f64) {
    let study = |seed| GrowthStudy { rate_variation, seed, ..GrowthStudy::default() };
    let analyse = |seed: u64| {
        let model = Model { method, ..Model::default() };
        let plan = Plan { model, validation: Some(study(seed).validation()), ..Plan::default() };
        Analysis::new(study(seed).cohort(), plan, &Silent).ok()
    };
    let analyses: Vec<Analysis> = (1..=studies).into_par_iter().filter_map(analyse).collect();
    let (truth, half_width) = (study(0).truth(), t_half_width(0.95, 235.0));
    println!("{method:?}, rates vary by {rate_variation}: {} of {studies} converged", analyses.len());
    let coverage = Parameter::ALL.map(|parameter| {
        let tests = analyses
            .iter()
            .flat_map(|analysis| analysis.coefficients.iter().map(|one| one.test).zip(&truth.coefficients));
        let tests: Vec<_> = tests.skip(parameter as usize).step_by(3).collect();
        let coverage =
            share(tests.iter().map(|(test, truth)| (test.estimate - *truth).abs() <= half_width * test.std_error));
        let bias = tests.iter().map(|(test, truth)| test.estimate / *truth - 1.0).sum::<f64>() / tests.len() as f64;
        let pairs = |analysis: &Analysis| analysis.contrasts[3 * parameter as usize..][..3].to_vec();
        let differs = share(analyses.iter().map(|analysis| pairs(analysis).iter().any(|pair| pair.p_holm < 0.05)));
        println!("  {}: coverage {coverage:.3}, bias {bias:+.4}, said to differ {differs:.3}", parameter.name());
        coverage
    });
    for concern in [Singular, LackOfFit, Unidentified, Outlier, CorrelatedErrors, Quadrature] {
        let given =
            share(analyses.iter().map(|analysis| analysis.caveats.iter().any(|caveat| caveat.concern == concern)));
        println!("  {concern:?}: {given:.3}");
    }
    let points = analyses.iter().flat_map(|analysis| &analysis.validation.as_ref().unwrap().points);
    println!("  validation coverage {:.3}", share(points.map(|point| point.is_covered())));
    let integrations = analyses.iter().filter_map(|analysis| analysis.fit.optimisation.integration);
    let mut errors: Vec<f64> = integrations.map(|integration| integration.estimate_error).collect();
    errors.sort_by(f64::total_cmp);
    if let Some(largest) = errors.last() {
        println!("  quadrature error in standard errors: median {:.3}, largest {largest:.3}", errors[errors.len() / 2]);
        assert!(*largest < 0.25);
    }
    (analyses.len() as f64 / studies as f64, coverage.into_iter().fold(1.0, f64::min))
}

#[test]
#[ignore = "long simulation"]
fn long_studies_of_the_papers_design_converge_and_their_intervals_cover() {
    for rate_variation in [0.15, 0.3] {
        assert!(simulate(Method::FirstOrder, rate_variation, 200).0 >= 0.99);
        let (converged, coverage) = simulate(Method::Integrated, rate_variation, 200);
        assert!(converged >= 0.99 && coverage >= 0.9);
    }
}

#[test]
#[ignore = "long simulation"]
fn long_eight_features_are_fitted_by_integration() {
    for rate_variation in [0.15, 0.3] {
        let study = GrowthStudy { features: 8, rate_variation, ..GrowthStudy::default() };
        let (model, cohort, truth) = (Model::default(), study.cohort(), study.truth());
        let fit = fit(&model, &cohort).unwrap();
        println!("rates vary by {rate_variation}: {:?}", fit.optimisation);
        let errors = (&fit.estimates.parameters.coefficients - &truth.coefficients).abs();
        assert!(errors.component_div(&fit.estimates.covariance.diagonal().map(f64::sqrt)).max() < 3.5);
        assert!(fit.optimisation.integration.unwrap().estimate_error < 0.25);
        assert!(fit.log_likelihood > Likelihood::new(&model, &cohort, &truth).evaluate(&truth).0);
    }
}
