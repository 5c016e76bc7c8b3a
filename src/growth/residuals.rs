//! Residuals, whether they average to zero in each stretch of time, and the errors on a cohort that was not fitted.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::individual::Individual;
use super::{Band, Cohort, Model, Predictor};
use crate::math::distribution::t_p;

/// A feature's observations are cut into about this many stretches by count, and as many by time.
const STRETCHES: usize = 12;
/// A stretch is not cut short by time until it has this many observations.
const FEWEST: usize = 10;
/// The chance that a curve of the right form is said to miss the data anywhere.
const FALSE_ALARMS: f64 = 0.01;
/// A mean residual matters only if it is this share of the residuals' standard deviation: a large cohort makes
/// every trifle significant.
const MATERIAL: f64 = 0.5;

/// One observation beside its fitted values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Residual {
    /// The subject's index.
    pub subject: usize,
    /// The feature's index.
    pub feature: usize,
    /// The time.
    pub time: f64,
    /// The measurement.
    pub observed: f64,
    /// The subject's own curve.
    pub fitted: f64,
    /// The mean of all subjects with the same covariates.
    pub population: f64,
    /// The distance, in standard deviations, from what the subject's other measurements predict.
    pub standardised: f64,
}

/// Every observation's residual, by subject, feature and time.
pub(super) fn residuals(
    model: &Model,
    cohort: &Cohort,
    predictor: &Predictor,
    individuals: &[Individual],
) -> Vec<Residual> {
    let subjects = cohort.subjects.par_iter().enumerate();
    let residuals = subjects.flat_map_iter(|(index, subject)| {
        let Individual { triples, standardised, .. } = &individuals[index];
        subject.observations().zip(standardised).map(move |((feature, observation), &standardised)| Residual {
            subject: index,
            feature,
            time: observation.time,
            observed: observation.value,
            fitted: model.value(triples[feature], observation.time),
            population: predictor.mean(feature, &subject.covariates, observation.time),
            standardised,
        })
    });
    residuals.collect()
}

/// The mean of some residuals, tested against 0 with subjects as the independent units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeanResidual {
    /// The mean: positive where the data lie above the curve.
    pub mean: f64,
    /// Its standard error.
    pub std_error: f64,
    /// The two-sided p-value, uncorrected.
    pub p_value: f64,
    /// The residuals' standard deviation.
    pub spread: f64,
}

impl MeanResidual {
    fn new(members: &[&Residual], residual: impl Fn(&Residual) -> f64) -> Self {
        let count = members.len() as f64;
        let mean = members.iter().map(|member| residual(member)).sum::<f64>() / count;
        let spread = (members.iter().map(|member| (residual(member) - mean).powi(2)).sum::<f64>() / count).sqrt();
        let mut totals = BTreeMap::new();
        for member in members {
            *totals.entry(member.subject).or_insert(0.0) += residual(member) - mean;
        }
        let subjects = totals.len() as f64;
        let squares: f64 = totals.values().map(|total: &f64| total * total).sum();
        let std_error = if subjects > 1.0 { (squares * subjects / (subjects - 1.0)).sqrt() / count } else { f64::NAN };
        Self { mean, std_error, p_value: t_p(mean / std_error, subjects - 1.0), spread }
    }
}

/// How well the curves fit one feature in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    /// The feature's index.
    pub feature: usize,
    /// The first and the last time.
    pub times: [f64; 2],
    /// The number of observations.
    pub observations: usize,
    /// The data less the population's mean.
    pub population: MeanResidual,
    /// The data less each subject's own curve, which shows a miss that the spread between subjects hides.
    pub individual: MeanResidual,
    /// The larger mean residual that is both significant and material, if either is.
    pub miss: Option<f64>,
}

/// `noise` is each feature's residual standard deviation.
pub(super) fn stretches(residuals: &[Residual], noise: &[f64]) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    for feature in 0..noise.len() {
        let mut sorted: Vec<&Residual> = residuals.iter().filter(|residual| residual.feature == feature).collect();
        sorted.sort_by(|a, b| a.time.total_cmp(&b.time));
        stretches.extend(cut(&sorted).into_iter().map(|members| Stretch {
            feature,
            times: [members[0].time, members[members.len() - 1].time],
            observations: members.len(),
            population: MeanResidual::new(members, |residual| residual.observed - residual.population),
            individual: MeanResidual::new(members, |residual| residual.observed - residual.fitted),
            miss: None,
        }));
    }
    let level = FALSE_ALARMS / (2 * stretches.len()) as f64;
    for stretch in &mut stretches {
        // Subjects' curves absorb part of the noise, so their residuals understate it.
        let is_miss =
            |r: &MeanResidual| r.p_value < level && r.mean.abs() > MATERIAL * r.spread.max(noise[stretch.feature]);
        let misses = [stretch.population, stretch.individual].into_iter().filter(is_miss).map(|residual| residual.mean);
        stretch.miss = misses.max_by(|a, b| a.abs().total_cmp(&b.abs()));
    }
    stretches
}

/// Cuts residuals that are sorted by time, never between equal times.
fn cut<'a>(sorted: &'a [&'a Residual]) -> Vec<&'a [&'a Residual]> {
    // The margin keeps evenly spaced visits from landing on the limit, where the unit of time would decide.
    let longest = 1.001 * (sorted[sorted.len() - 1].time - sorted[0].time) / STRETCHES as f64;
    let (mut stretches, mut start) = (Vec::new(), 0);
    for (next, residual) in sorted.iter().enumerate().skip(1) {
        let is_full = (next - start) * STRETCHES >= sorted.len();
        let is_long = next - start >= FEWEST && residual.time - sorted[start].time > longest;
        if residual.time > sorted[next - 1].time && (is_full || is_long) {
            stretches.push(&sorted[start..next]);
            start = next;
        }
    }
    stretches.push(&sorted[start..]);
    stretches
}

/// How the population's curves do on a cohort that was not fitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Validation {
    /// The cohort.
    pub cohort: Cohort,
    /// Each of its observations.
    pub points: Vec<ValidationPoint>,
    /// The score of each feature that it has.
    pub scores: Vec<Score>,
}

/// One observation of a validation cohort.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValidationPoint {
    /// The subject's index in the validation cohort.
    pub subject: usize,
    /// The feature's index.
    pub feature: usize,
    /// The time.
    pub time: f64,
    /// The measurement.
    pub observed: f64,
    /// The population's curve and the prediction band.
    pub predicted: Band,
}

impl ValidationPoint {
    /// The measurement less the curve.
    pub fn error(&self) -> f64 {
        self.observed - self.predicted.estimate
    }

    /// Whether the band holds the measurement.
    pub fn is_covered(&self) -> bool {
        (self.predicted.lower..=self.predicted.upper).contains(&self.observed)
    }
}

/// The errors of one feature in a validation cohort.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The feature's name.
    pub feature: String,
    /// The number of observations.
    pub observations: usize,
    /// The mean error.
    pub mean_error: f64,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The share of observations inside the 95% prediction band.
    pub coverage: f64,
}

impl Validation {
    /// Scores `cohort`, which has the features and columns of the fitted one.
    pub fn new(predictor: &Predictor, cohort: Cohort) -> Self {
        let points = cohort.subjects.par_iter().enumerate().flat_map_iter(|(index, subject)| {
            subject.observations().map(move |(feature, observation)| ValidationPoint {
                subject: index,
                feature,
                time: observation.time,
                observed: observation.value,
                predicted: predictor.population(feature, &subject.covariates, observation.time).measurement,
            })
        });
        let points: Vec<ValidationPoint> = points.collect();
        let score = |(feature, name): (usize, &String)| {
            let own: Vec<_> = points.iter().filter(|point| point.feature == feature).collect();
            let mean = |term: fn(&ValidationPoint) -> f64| own.iter().map(|p| term(p)).sum::<f64>() / own.len() as f64;
            (!own.is_empty()).then(|| Score {
                feature: name.clone(),
                observations: own.len(),
                mean_error: mean(ValidationPoint::error),
                rmse: mean(|point| point.error().powi(2)).sqrt(),
                coverage: mean(|point| f64::from(point.is_covered())),
            })
        };
        let scores = cohort.features.iter().enumerate().filter_map(score).collect();
        Self { cohort, points, scores }
    }
}
