//! What must be said of a converged fit, so that a poor one does not look like a good one.

use serde::{Deserialize, Serialize};

use super::individual::{self, Individual, Outlier};
use super::{Cohort, Effect, Estimates, Fit, Parameter, Stretch};
use crate::base::significant;
use crate::table::list_some;

/// The data show no plateau if at their end the curve keeps this share of its steepest slope.
const STILL_GROWING: f64 = 1.0 / 3.0;
/// Nor do they if the rate times their span is below this: they then see too little of the curve.
const BARELY_BENT: f64 = 0.5;
/// A parameter is not identified if its standard error is above this share of it.
const VAGUE: f64 = 0.5;
/// Change over time is clear from this many standard errors. The search over rates finds 2 or 3 in pure noise.
const CLEAR_CHANGE: f64 = 4.0;
/// Quadrature is doubtful if finer points would move a coefficient by this many standard errors.
const INEXACT: f64 = 0.25;
/// The most misses that a message lists for one feature.
const LISTED_MISSES: usize = 3;

/// What a [`Caveat`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    /// Some measurements are wild.
    Outlier,
    /// The curve misses the data.
    LackOfFit,
    /// The data do not determine a parameter.
    Unidentified,
    /// Features share their errors, which the model takes to be independent.
    CorrelatedErrors,
    /// A variance component is on the boundary of its range.
    Singular,
    /// The integrated likelihood is less accurate than usual.
    Quadrature,
    /// One of the curves to choose from could not be fitted.
    NotConverged,
}

/// Something that a reader of the result must know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caveat {
    /// What it is about.
    pub concern: Concern,
    /// What was found, and what to do.
    pub message: String,
}

/// The parameters that the data do not identify, and a caveat for each feature that has some.
pub(super) fn unidentified(fit: &Fit, cohort: &Cohort) -> (Vec<Effect>, Vec<Caveat>) {
    let (mut effects, mut caveats) = (Vec::new(), Vec::new());
    for feature in 0..cohort.features.len() {
        if let Some((lost, message)) = lost_parameters(fit, cohort, feature) {
            effects.extend(lost.iter().map(|&parameter| Effect { feature, parameter }));
            caveats.push(Caveat { concern: Concern::Unidentified, message });
        }
    }
    let apart: Vec<[usize; 2]> = cohort.pairs().filter(|&pair| !cohort.is_paired(pair)).collect();
    if !apart.is_empty() && !fit.variation.effects.is_empty() {
        let message = format!(
            "no subject has both {}, so their correlations are not identified, and neither can predict the other",
            list_pairs(cohort, &apart)
        );
        caveats.push(Caveat { concern: Concern::Unidentified, message });
    }
    (effects, caveats)
}

fn list_pairs(cohort: &Cohort, pairs: &[[usize; 2]]) -> String {
    list_some(pairs.iter().map(|&[a, b]| format!("`{}` and `{}`", cohort.features[a], cohort.features[b])))
}

/// Names the wild measurements, if there are any.
pub(super) fn outliers(estimates: &Estimates, cohort: &Cohort, individuals: &[Individual]) -> Option<Caveat> {
    let outliers = individual::outliers(cohort, individuals);
    let describe = |outlier: &Outlier| {
        let [value, time, expected] =
            [outlier.observation.value, outlier.observation.time, outlier.expected(estimates)].map(significant);
        let (name, id) = (&cohort.features[outlier.feature], &outlier.subject.id);
        format!("subject `{id}` has {name} = {value} at time {time} (expected {expected})")
    };
    let message = format!(
        "some measurements lie far from what the cohort and their subject's other measurements predict: {}; one \
         such value can sway every estimate, so check them, and correct or empty any cell that is wrong",
        list_some(outliers.iter().map(describe))
    );
    (!outliers.is_empty()).then_some(Caveat { concern: Concern::Outlier, message })
}

/// Names the features that share their errors. Curves that miss would do so together, so those are left out.
pub(super) fn correlated_errors(cohort: &Cohort, individuals: &[Individual], stretches: &[Stretch]) -> Option<Caveat> {
    let mut pairs = individual::correlated_errors(cohort, individuals);
    pairs.retain(|pair| !stretches.iter().any(|stretch| stretch.miss.is_some() && pair.contains(&stretch.feature)));
    let message = format!(
        "the errors of {} at one visit are correlated, but the model takes them as independent: it mistakes shared \
         noise for differences between subjects, and its standard errors may be too small; fit such features apart",
        list_pairs(cohort, &pairs)
    );
    (!pairs.is_empty()).then_some(Caveat { concern: Concern::CorrelatedErrors, message })
}

fn lost_parameters(fit: &Fit, cohort: &Cohort, feature: usize) -> Option<(&'static [Parameter], String)> {
    const STEPS: u32 = 50;
    let (model, means) = (&fit.estimates.model, cohort.mean_covariates());
    let (name, [first, last]) = (&cohort.features[feature], cohort.time_range(feature));
    let triple @ [_, _, rate] = fit.estimates.parameters.typical(feature, &means);
    let std_error = |gradient: [f64; 3]| fit.estimates.variance(3 * feature, &gradient, &means).sqrt();
    let is_vague = |parameter: Parameter| {
        std_error(Parameter::ALL.map(|other| f64::from(other == parameter))) > VAGUE * triple[parameter as usize].abs()
    };
    let slope = |step: u32| {
        let time = first + (last - first) * f64::from(step) / f64::from(STEPS);
        model.jet(triple, time).growth_rate(triple).0.abs()
    };
    let slope_kept = slope(STEPS) / (0..=STEPS).map(slope).fold(0.0, f64::max);
    let [start, end] = [first, last].map(|time| model.jet(triple, time));
    let change_error = std_error(std::array::from_fn(|p| end.gradient[p] - start.gradient[p]));
    let is_vague_in_time = rate * (last - first) < BARELY_BENT || is_vague(Parameter::Rate);

    if (end.value - start.value).abs() < CLEAR_CHANGE * change_error {
        let message = format!("`{name}` shows no clear change over time, so its curve's parameters are not identified");
        Some((&Parameter::ALL, message))
    } else if slope_kept > STILL_GROWING || rate * (last - first) < BARELY_BENT || is_vague(Parameter::Asymptote) {
        let all = is_vague_in_time || is_vague(Parameter::Asymptote);
        let reason = if slope_kept > STILL_GROWING {
            let (end, kept) = (significant(last), 100.0 * slope_kept);
            format!(
                "`{name}` does not level off within the data (at their end, {end}, the curve keeps {kept:.0}% of its \
                 steepest slope)"
            )
        } else {
            format!("the fitted curve of `{name}` has no clear plateau")
        };
        let message = format!(
            "{reason}, so its asymptote is not identified{}; use the curve within the data's range only",
            if all { ", nor are its delay and rate" } else { "" }
        );
        Some((if all { &Parameter::ALL } else { &[Parameter::Asymptote] }, message))
    } else if is_vague_in_time {
        let message = format!(
            "the data show too little of the growth of `{name}`, so its delay and rate are not identified; that needs \
             measurements from before it levels off"
        );
        Some((&[Parameter::Delay, Parameter::Rate], message))
    } else {
        None
    }
}

/// One caveat for each feature that the curve misses, with the largest misses first. `is_best` says that the other
/// curves were tried.
pub(super) fn lack_of_fit(fit: &Fit, cohort: &Cohort, stretches: &[Stretch], is_best: bool) -> Vec<Caveat> {
    let caveat = |(feature, name): (usize, &String)| {
        let own = stretches.iter().filter(|stretch| stretch.feature == feature);
        let mut misses: Vec<_> = own.filter_map(|stretch| Some((stretch.miss?, stretch.times))).collect();
        misses.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let places = misses.iter().take(LISTED_MISSES).map(|(miss, times)| {
            let [from, to] = times.map(significant);
            let when = if from == to { format!("at time {from}") } else { format!("at times {from} to {to}") };
            format!("{} too {} {when}", significant(miss.abs()), if *miss > 0.0 { "low" } else { "high" })
        });
        let message = format!(
            "lack of fit: the {} curve misses the mean of `{name}`: it is {}{}; the estimates and standard errors \
             describe that curve and not the data, so try {}a shorter span of time",
            fit.estimates.model.curve.name(),
            list_some(places),
            if misses.len() > LISTED_MISSES { " (lack_of_fit.csv has more)" } else { "" },
            if is_best { "" } else { "--curve best or " }
        );
        (!misses.is_empty()).then_some(Caveat { concern: Concern::LackOfFit, message })
    };
    cohort.features.iter().enumerate().filter_map(caveat).collect()
}

/// Caveats on the variance components and on the quadrature.
pub(super) fn numerical(fit: &Fit, cohort: &Cohort) -> Vec<Caveat> {
    let (variation, mut caveats) = (&fit.variation, Vec::new());
    if variation.is_singular() {
        let constant = variation.effects.iter().zip(&variation.deviations).filter(|(_, sd)| sd.estimate == 0.0);
        let constant: Vec<String> = constant.map(|(effect, _)| cohort.name_of(*effect)).collect();
        let detail = if constant.is_empty() {
            "some of them are estimated to determine the others".to_owned()
        } else {
            format!("no variation between subjects was found in {}", list_some(constant))
        };
        let message = format!(
            "the covariance of the random effects is singular (rank {} of {}): {detail}; the curves and their tests \
             stand, but the data say too little of these correlations (--random takes fewer effects)",
            variation.rank,
            variation.effects.len()
        );
        caveats.push(Caveat { concern: Concern::Singular, message });
    }
    for (name, _) in cohort.features.iter().zip(&variation.noise).filter(|(_, noise)| noise.estimate == 0.0) {
        let message = format!(
            "the fit is singular: the noise of `{name}` is estimated as 0, so subjects' curves pass through their \
             measurements; that needs more visits for each subject, or fewer effects in --random"
        );
        caveats.push(Caveat { concern: Concern::Singular, message });
    }
    if let Some(integration) = fit.optimisation.integration.filter(|integration| integration.estimate_error > INEXACT) {
        let message = format!(
            "the integral over the random effects is hard for these data: finer points would move an estimate by \
             {:.2} standard errors and the log-likelihood by {:.2}; fewer features or random effects make it easier",
            integration.estimate_error, integration.log_likelihood_error
        );
        caveats.push(Caveat { concern: Concern::Quadrature, message });
    }
    caveats
}
