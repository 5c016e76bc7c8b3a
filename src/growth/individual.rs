//! Each subject's most probable curves, and what they show of the noise: wild measurements, and errors that features
//! share.
//!
//! Both rest on the model linearised at those curves. With residuals `e` in units of σ and the hat matrix H, an
//! observation lies `eᵢ/√(1 − Hᵢᵢ)` standard deviations from what the subject's other observations predict, and
//! `eᵢeⱼ + Hᵢⱼ` is the score for a correlation between two errors.

use nalgebra::{DMatrix, DVector, Vector3};
use rayon::prelude::*;

use super::likelihood::Mode;
use super::{Cohort, Estimates, Observation, Subject};
use crate::math::distribution::{normal_p, t_p};

/// A measurement is wild if so large an error is less likely than this: 5.3 standard deviations in a large cohort.
const WILD: f64 = 1e-7;
/// Nor is it wild within this many of the model's standard deviations, however still the others lie.
const TAME: f64 = 3.0;
/// The chance that independent errors are said to be shared by any pair of features.
const FALSE_ALARMS: f64 = 0.01;
/// A correlation between errors matters only if its one-step estimate is this large.
const MATERIAL: f64 = 0.15;

/// One subject under a fitted model.
pub(super) struct Individual {
    /// Each feature's most probable asymptote, delay and rate.
    pub triples: Vec<[f64; 3]>,
    /// For each observation, its distance in standard deviations from what the subject's others predict.
    pub standardised: Vec<f64>,
    /// Below the diagonal, the score for a correlation between two features' errors at one visit. Above it, that
    /// score's variance, `(1 − Hᵢᵢ)(1 − Hⱼⱼ) + Hᵢⱼ²`.
    scores: DMatrix<f64>,
}

/// An observation's residual and its row of a root of H, in units of σ.
struct Scaled {
    feature: usize,
    time: f64,
    residual: f64,
    root: DVector<f64>,
}

impl Scaled {
    fn variance(&self) -> f64 {
        (1.0 - self.root.norm_squared()).max(1e-12)
    }
}

impl Individual {
    pub fn of_each(estimates: &Estimates, cohort: &Cohort) -> Vec<Self> {
        let Estimates { model, parameters, .. } = estimates;
        let loading = &parameters.loading(&model.effects(cohort.features.len()));
        let individuals = cohort.subjects.par_chunks(256).flat_map_iter(|subjects| {
            let modes = Mode::of_each(model, parameters, subjects).into_iter().zip(subjects);
            modes.map(move |(mode, subject)| Self::new(estimates, subject, &mode.spread(loading), mode.triples))
        });
        individuals.collect()
    }

    fn new(estimates: &Estimates, subject: &Subject, spread: &DMatrix<f64>, triples: Vec<[f64; 3]>) -> Self {
        let scale = |(feature, Observation { time, value }): (usize, Observation)| {
            let (jet, noise) = (estimates.model.jet(triples[feature], time), estimates.parameters.noise[feature]);
            let root = spread.rows(3 * feature, 3).tr_mul(&Vector3::from(jet.gradient)) / noise;
            Scaled { feature, time, residual: (value - jet.value) / noise, root }
        };
        let mut scaled: Vec<Scaled> = subject.observations().map(scale).collect();
        let standardised = scaled.iter().map(|one| one.residual / one.variance().sqrt());
        let standardised = standardised.collect();
        let mut scores = DMatrix::zeros(triples.len(), triples.len());
        scaled.sort_by(|a, b| a.time.total_cmp(&b.time));
        for visit in scaled.chunk_by(|a, b| a.time == b.time) {
            for a in visit {
                for b in visit.iter().take_while(|b| b.feature < a.feature) {
                    let shared = a.root.dot(&b.root);
                    scores[(a.feature, b.feature)] += a.residual * b.residual + shared;
                    scores[(b.feature, a.feature)] += a.variance() * b.variance() + shared * shared;
                }
            }
        }
        Self { triples, standardised, scores }
    }
}

/// A measurement far from what the cohort and its subject's other measurements predict.
pub(super) struct Outlier<'a> {
    pub subject: &'a Subject,
    pub feature: usize,
    pub observation: Observation,
    /// Its distance in standard deviations.
    distance: f64,
}

impl Outlier<'_> {
    /// The subject's curve without this measurement, at its time.
    pub fn expected(&self, Estimates { model, parameters, .. }: &Estimates) -> f64 {
        let mut others = self.subject.clone();
        others.series[self.feature].retain(|&observation| observation != self.observation);
        model.value(Mode::of_each(model, parameters, &[others])[0].triples[self.feature], self.observation.time)
    }
}

/// The wild measurements, farthest first. Only a subject's farthest counts, since it makes the others look wild too.
pub(super) fn outliers<'a>(cohort: &'a Cohort, individuals: &[Individual]) -> Vec<Outlier<'a>> {
    let by_subject = cohort.subjects.iter().zip(individuals).map(|(subject, individual)| {
        let measured = subject.observations().zip(&individual.standardised);
        measured.map(move |((feature, observation), z)| Outlier { subject, feature, observation, distance: z.abs() })
    });
    let mut totals = vec![(0.0, 0.0); cohort.features.len()];
    for Outlier { feature, distance, .. } in by_subject.clone().flatten() {
        totals[feature] = (totals[feature].0 + 1.0, totals[feature].1 + distance * distance);
    }
    // A wild measurement inflates the fitted variances, so it is judged by the spread of the others.
    let is_wild = |&Outlier { feature, distance, .. }: &Outlier| {
        let (count, squares): (f64, f64) = totals[feature];
        let others = ((squares - distance * distance) / (count - 1.0)).max(f64::EPSILON).sqrt();
        distance > TAME && t_p(distance / others, count - 4.0) < WILD
    };
    let farther = |a: &Outlier, b: &Outlier| b.distance.total_cmp(&a.distance);
    let mut outliers: Vec<Outlier> = by_subject.filter_map(|own| own.filter(is_wild).min_by(farther)).collect();
    outliers.sort_by(farther);
    outliers
}

/// The pairs of features whose errors at one visit are correlated, by a score test with subjects as the units.
pub(super) fn correlated_errors(cohort: &Cohort, individuals: &[Individual]) -> Vec<[usize; 2]> {
    let level = FALSE_ALARMS / cohort.pairs().count() as f64;
    let is_correlated = |&[a, b]: &[usize; 2]| {
        let scores = DVector::from_iterator(individuals.len(), individuals.iter().map(|one| one.scores[(b, a)]));
        let information: f64 = individuals.iter().map(|one| one.scores[(a, b)]).sum();
        normal_p(scores.sum() / scores.norm()) < level && scores.sum().abs() > MATERIAL * information
    };
    cohort.pairs().filter(is_correlated).collect()
}
