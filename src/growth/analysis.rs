//! The whole analysis of a cohort: the choice of curve, the fit, and all that is reported of it.

use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::individual::Individual;
use super::inference::{Tester, contrast_weights};
use super::{
    Caveat, Coefficient, Cohort, Concern, Contrast, Curve, Effect, Fit, Model, Prediction, Predictor, Residual,
    Stretch, Validation, caveats, fit, residuals,
};
use crate::{Error, Observer, Result};

/// The times of a population curve, spread evenly over the data of all features.
const CURVE_POINTS: u32 = 101;

/// What to fit and to report. The default is the default [`Model`] alone.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The model.
    pub model: Model,
    /// Curves to try in place of the model's. The one with the lowest AIC is reported.
    pub curves: Vec<Arc<dyn Curve>>,
    /// The covariates for which population curves are drawn. With none given, the cohort's means.
    pub groups: Vec<Group>,
    /// Contrasts to test, such as `x.asymptote - y.asymptote`.
    pub contrasts: Vec<String>,
    /// A cohort to score.
    pub validation: Option<Cohort>,
}

/// Subjects with the same covariates.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// A short name, such as `F`, or `all`.
    pub label: String,
    /// The value in each of [`Cohort::columns`].
    pub covariates: Vec<f64>,
}

/// One feature's population curve in one group.
#[derive(Clone, Debug, PartialEq)]
pub struct PopulationCurve {
    /// The feature's index.
    pub feature: usize,
    /// The group.
    pub group: Group,
    /// The curve, its growth rate and their bands over time.
    pub points: Vec<Prediction>,
}

/// A curve that was fitted, to be chosen or not.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// The curve's name.
    pub curve: String,
    /// Its maximum log-likelihood.
    pub log_likelihood: f64,
    /// Its AIC.
    pub aic: f64,
    /// Its BIC.
    pub bic: f64,
}

/// A fit with everything that is reported of it.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// The data.
    pub cohort: Cohort,
    /// The fit of the chosen curve.
    pub fit: Fit,
    /// Every curve that converged, the chosen one first.
    pub candidates: Vec<Candidate>,
    /// The coefficients, feature by feature.
    pub coefficients: Vec<Coefficient>,
    /// The comparisons between features, and then the plan's contrasts.
    pub contrasts: Vec<Contrast>,
    /// The population curves, by feature and then by group.
    pub curves: Vec<PopulationCurve>,
    /// For each subject and feature, the most probable asymptote, delay and rate.
    pub individuals: Vec<Vec<[f64; 3]>>,
    /// Every observation with its fitted values.
    pub residuals: Vec<Residual>,
    /// The mean residuals by feature and stretch of time.
    pub stretches: Vec<Stretch>,
    /// The scores of the plan's validation cohort.
    pub validation: Option<Validation>,
    /// The parameters that the data do not identify. They have no standard errors or tests.
    pub unidentified: Vec<Effect>,
    /// What a reader must know.
    pub caveats: Vec<Caveat>,
}

impl Analysis {
    /// Carries out `plan`. The observer is warned of each caveat.
    pub fn new(cohort: Cohort, plan: Plan, observer: &dyn Observer) -> Result<Self> {
        let weights = plan.contrasts.iter().map(|text| contrast_weights(&cohort, text)).collect::<Result<Vec<_>>>()?;
        let (mut fits, failures) = fit_each(&cohort, &plan, observer)?;
        fits.sort_by(|a, b| a.aic.total_cmp(&b.aic));
        let candidates = fits.iter().map(|fit| {
            let Fit { log_likelihood, aic, bic, .. } = *fit;
            Candidate { curve: fit.estimates.model.curve.name().to_owned(), log_likelihood, aic, bic }
        });
        let candidates = candidates.collect();
        let fit = fits.swap_remove(0);

        let (estimates, predictor) = (&fit.estimates, Predictor::new(&fit.estimates));
        let individuals = Individual::of_each(estimates, &cohort);
        let residuals = residuals::residuals(&estimates.model, &cohort, &predictor, &individuals);
        let stretches = residuals::stretches(&residuals, &estimates.parameters.noise);
        let (unidentified, unidentified_caveats) = caveats::unidentified(&fit, &cohort);
        // Each may be the cause of those after it.
        let mut caveats = Vec::from_iter(caveats::outliers(estimates, &cohort, &individuals));
        caveats.extend(failures);
        caveats.extend(caveats::lack_of_fit(&fit, &cohort, &stretches, plan.curves.len() > 1));
        caveats.extend(unidentified_caveats);
        caveats.extend(caveats::correlated_errors(&cohort, &individuals, &stretches));
        caveats.extend(caveats::numerical(&fit, &cohort));
        for caveat in &caveats {
            observer.warn(&caveat.message);
        }

        let is_identified = |slot| unidentified.iter().all(|effect| effect.slot() != slot);
        let identified = (0..3 * cohort.features.len()).map(is_identified).collect();
        let tester = Tester { cohort: &cohort, estimates, identified };
        let mut contrasts = tester.comparisons();
        contrasts.extend(plan.contrasts.iter().zip(&weights).map(|(text, weights)| tester.contrast(text, weights)));
        Ok(Self {
            coefficients: tester.coefficients(),
            curves: population_curves(&cohort, &predictor, plan.groups),
            validation: plan.validation.map(|cohort| Validation::new(&predictor, cohort)),
            cohort,
            fit,
            candidates,
            contrasts,
            individuals: individuals.into_iter().map(|individual| individual.triples).collect(),
            residuals,
            stretches,
            unidentified,
            caveats,
        })
    }

    /// A fitted subject's own curve at `time`.
    pub fn individual_value(&self, subject: usize, feature: usize, time: f64) -> f64 {
        self.fit.estimates.model.value(self.individuals[subject][feature], time)
    }
}

/// The fits that converged, of which there is at least one, and a caveat for each of the others.
fn fit_each(cohort: &Cohort, plan: &Plan, observer: &dyn Observer) -> Result<(Vec<Fit>, Vec<Caveat>)> {
    let curves = if plan.curves.is_empty() { std::slice::from_ref(&plan.model.curve) } else { &plan.curves };
    observer.stage("Fitting growth curves", curves.len());
    let (mut fits, mut failures) = (Vec::new(), Vec::new());
    for curve in curves {
        match fit(&Model { curve: curve.clone(), ..plan.model.clone() }, cohort) {
            Ok(fit) => fits.push(fit),
            Err(Error::Fit(message)) => failures.push(message),
            Err(error) => return Err(error),
        }
        observer.advance(1);
    }
    if fits.is_empty() {
        // One wild value is enough to keep the search from converging, and a curve through everybody still finds it.
        let pooled = fit(&Model { curve: curves[0].clone(), random: Vec::new(), ..plan.model.clone() }, cohort);
        let outliers = pooled.ok().and_then(|Fit { estimates, .. }| {
            caveats::outliers(&estimates, cohort, &Individual::of_each(&estimates, cohort))
        });
        failures.extend(outliers.map(|caveat| caveat.message));
        return Err(Error::Fit(failures.join("\n")));
    }
    Ok((fits, failures.into_iter().map(|message| Caveat { concern: Concern::NotConverged, message }).collect()))
}

fn population_curves(cohort: &Cohort, predictor: &Predictor, mut groups: Vec<Group>) -> Vec<PopulationCurve> {
    if groups.is_empty() {
        groups.push(Group { label: "all".into(), covariates: cohort.mean_covariates() });
    }
    let times = cohort.even_times(CURVE_POINTS);
    let curve = |feature: usize, group: &Group| PopulationCurve {
        feature,
        group: group.clone(),
        points: times.par_iter().map(|&time| predictor.population(feature, &group.covariates, time)).collect(),
    };
    (0..cohort.features.len()).flat_map(|feature| groups.iter().map(move |group| curve(feature, group))).collect()
}
