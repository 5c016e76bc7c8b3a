//! The measurements that a growth model is fitted to.

use nalgebra::DVector;
use serde::{Deserialize, Serialize};

use super::Effect;

/// One measurement of one feature.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// When it was taken, in the user's unit.
    pub time: f64,
    /// What was measured.
    pub value: f64,
}

/// One subject's measurements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// The subject's ID.
    pub id: String,
    /// The subject's value in each of [`Cohort::columns`].
    pub covariates: Vec<f64>,
    /// For each feature, its observations in order of time. A series may be empty.
    pub series: Vec<Vec<Observation>>,
}

impl Subject {
    /// Every observation, with its feature's index.
    pub fn observations(&self) -> impl Iterator<Item = (usize, Observation)> {
        self.series.iter().enumerate().flat_map(|(feature, series)| series.iter().map(move |&o| (feature, o)))
    }

    /// The number of visits: distinct times, with repeats at one time counted apart.
    pub fn visits(&self) -> usize {
        let mut visits = Vec::new();
        for series in &self.series {
            for repeats in series.chunk_by(|a, b| a.time == b.time) {
                visits.extend(repeats.iter().enumerate().map(|(repeat, o)| (o.time.to_bits(), repeat)));
            }
        }
        visits.sort_unstable();
        visits.dedup();
        visits.len()
    }
}

/// Subjects with repeated measurements of one or more features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    /// The features' names.
    pub features: Vec<String>,
    /// The names of the coded covariates, such as `sexM`. The intercept is not among them.
    pub columns: Vec<String>,
    /// The subjects.
    pub subjects: Vec<Subject>,
}

impl Cohort {
    /// Every observation of a feature, with its subject.
    pub fn observations_of(&self, feature: usize) -> impl Iterator<Item = (&Subject, Observation)> + Clone {
        self.subjects.iter().flat_map(move |subject| subject.series[feature].iter().map(move |&o| (subject, o)))
    }

    /// The name of a feature's parameter, such as `x.rate`.
    pub fn name_of(&self, effect: Effect) -> String {
        format!("{}.{}", self.features[effect.feature], effect.parameter.name())
    }

    /// Every pair of features, the earlier one first.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        let features = self.features.len();
        (0..features).flat_map(move |a| (a + 1..features).map(move |b| [a, b]))
    }

    /// Whether any subject has both features.
    pub(crate) fn is_paired(&self, pair: [usize; 2]) -> bool {
        self.subjects.iter().any(|subject| pair.iter().all(|&feature| !subject.series[feature].is_empty()))
    }

    /// Each subject's value in one of the columns.
    pub fn covariate(&self, column: usize) -> DVector<f64> {
        DVector::from_iterator(self.subjects.len(), self.subjects.iter().map(|subject| subject.covariates[column]))
    }

    /// The mean of each column over subjects.
    pub fn mean_covariates(&self) -> Vec<f64> {
        (0..self.columns.len()).map(|column| self.covariate(column).mean()).collect()
    }

    /// The first subject that lacks a series or a covariate, or has a number that is not finite.
    pub(crate) fn malformed_subject(&self) -> Option<&Subject> {
        self.subjects.iter().find(|subject| {
            let numbers = subject.observations().flat_map(|(_, observation)| [observation.time, observation.value]);
            subject.series.len() != self.features.len()
                || subject.covariates.len() != self.columns.len()
                || !numbers.chain(subject.covariates.iter().copied()).all(f64::is_finite)
        })
    }

    /// `count` evenly spaced times, from the first measurement to the last.
    pub fn even_times(&self, count: u32) -> Vec<f64> {
        let [first, last] = self.whole_time_range();
        let share = |step: u32| f64::from(step) / f64::from(count - 1);
        (0..count).map(|step| first * (1.0 - share(step)) + last * share(step)).collect()
    }

    /// The number of measured values.
    pub fn observation_count(&self) -> usize {
        self.subjects.iter().flat_map(|subject| &subject.series).map(Vec::len).sum()
    }

    /// The first and the last time at which anything was measured.
    pub fn whole_time_range(&self) -> [f64; 2] {
        range(self.subjects.iter().flat_map(Subject::observations).map(|(_, observation)| observation.time))
    }

    /// The first and the last time at which a feature was measured.
    pub fn time_range(&self, feature: usize) -> [f64; 2] {
        range(self.observations_of(feature).map(|(_, observation)| observation.time))
    }
}

fn range(times: impl Iterator<Item = f64>) -> [f64; 2] {
    times.fold([f64::INFINITY, f64::NEG_INFINITY], |[first, last], time| [first.min(time), last.max(time)])
}
