//! The value and the rate of change of every response for a profile, with intervals.
//!
//! Intervals come from the full model with a flat prior, since a shared Gaussian prior understates a local effect.

use std::collections::HashMap;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{FittedModel, SubjectRecord};
use crate::design::Profile;
use crate::engine::Status;
use crate::math::dense::triangle;
use crate::math::distribution::{check_interval, t_half_width};
use crate::{Error, Result};

/// An estimate and the half-width of its interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    /// The estimate.
    pub estimate: f64,
    /// The distance to either end.
    pub half_width: f64,
}

impl Interval {
    /// The lower end.
    pub fn lower(&self) -> f64 {
        self.estimate - self.half_width
    }

    /// The upper end.
    pub fn upper(&self) -> f64 {
        self.estimate + self.half_width
    }
}

/// What a model expects of one profile. In a model without time, every change is NaN.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// Each coordinate, by the selected and shrunk model.
    pub value: Vec<f64>,
    /// Its derivative by time.
    pub change: Vec<f64>,
    /// The population's derivative by the full, unshrunk model.
    pub change_reml: Vec<f64>,
    /// For each tested response, the credible interval of its expected value.
    pub credible: Vec<Interval>,
    /// The predictive interval of one more scan: of a new subject, or of the chosen one.
    pub predictive: Vec<Interval>,
    /// The credible interval of its derivative by time.
    pub credible_change: Vec<Interval>,
}

/// Predicts for the population, or for one of the study's subjects.
pub struct Predictor<'a> {
    model: &'a FittedModel,
    subject: Option<(usize, &'a SubjectRecord)>,
    /// The half-width in standard errors, for each tested response.
    quantiles: Vec<f64>,
}

impl<'a> Predictor<'a> {
    /// For the population, with intervals that hold `level` (0.95, say).
    pub fn new(model: &'a FittedModel, level: f64) -> Result<Self> {
        check_interval(level)?;
        // A quantile is slow to find, and whole degrees of freedom are precise enough.
        let mut known = HashMap::new();
        let quantile =
            |df: &f64| *known.entry((*df as u64).max(1)).or_insert_with_key(|&df| t_half_width(level, df as f64));
        Ok(Self { model, subject: None, quantiles: model.tested.df.iter().map(quantile).collect() })
    }

    /// For the subject with this ID.
    pub fn for_subject(self, id: &str) -> Result<Self> {
        let Some(subjects) = &self.model.subjects else {
            return Err(Error::input(match self.model.coding.random_columns().is_empty() {
                true => "this model has no random effects, so it knows no subjects",
                false => "this result does not hold subjects' random effects; fit again with --save-subjects",
            }));
        };
        let example = subjects.first().map_or("", |subject| &subject.id);
        let unknown = || Error::input(format!("the study has no subject `{id}`; IDs are text, such as `{example}`"));
        Ok(Self {
            subject: Some(subjects.iter().enumerate().find(|(_, subject)| subject.id == id).ok_or_else(unknown)?),
            ..self
        })
    }

    /// The position of the chosen subject in the model's list.
    pub fn subject(&self) -> Option<usize> {
        self.subject.map(|(index, _)| index)
    }

    /// `profile`, completed by the chosen subject's covariates at their last visit.
    pub fn complete(&self, profile: &Profile) -> Profile {
        self.subject.map_or_else(|| profile.clone(), |(_, subject)| self.model.coding.fill(profile, &subject.profile))
    }

    /// [`Prediction::change`] alone.
    pub fn change(&self, profile: &Profile) -> Vec<f64> {
        let (dx, dz) = self.slopes(&self.complete(profile));
        self.model.selected.all_fitted(&dx, &dz, self.subject())
    }

    /// The derivatives of x and z by time.
    fn slopes(&self, profile: &Profile) -> (DVector<f64>, DVector<f64>) {
        let coding = &self.model.coding;
        let defined = if coding.time().is_some() { 1.0 } else { f64::NAN };
        (coding.fixed_slope(profile) * defined, coding.random_slope(profile))
    }

    /// The prediction for `profile`, as [`Self::complete`] completes it.
    pub fn predict(&self, profile: &Profile) -> Prediction {
        let FittedModel { coding, selected, full, tested, .. } = self.model;
        let profile = self.complete(profile);
        let (x, z) = (coding.fixed_row(&profile), coding.random_row(&profile));
        let (dx, dz) = self.slopes(&profile);
        let intervals = |l: usize| {
            let interval = |x, z, variance: f64| Interval {
                estimate: tested.estimates.fitted(l, x, z, self.subject()),
                half_width: self.quantiles[l] * variance.max(0.0).sqrt(),
            };
            let (variance, between) = self.variances(l, &x, &z);
            let scatter = between + tested.estimates.noise_variance[l];
            (
                interval(&x, &z, variance),
                (interval(&x, &z, variance + scatter), interval(&dx, &dz, self.variances(l, &dx, &dz).0)),
            )
        };
        let (credible, (predictive, credible_change)) =
            (0..tested.df.len()).into_par_iter().with_min_len(256).map(intervals).unzip();
        Prediction {
            value: selected.all_fitted(&x, &z, self.subject()),
            change: self.change(&profile),
            change_reml: full.all_fitted(&dx, &dz, None),
            credible,
            predictive,
            credible_change,
        }
    }

    /// The posterior variance of x'α, or of x'α + z'β for the chosen subject; and the variance that a new subject adds.
    fn variances(&self, response: usize, x: &DVector<f64>, z: &DVector<f64>) -> (f64, f64) {
        let tested = &self.model.tested;
        let covariance = tested.estimates.part(&tested.covariance, response);
        let fixed = |x: &DVector<f64>| -> f64 {
            let x = x.as_slice();
            let row = |(k, &weight): (usize, &f64)| {
                let entries = &covariance[triangle(k)..][..=k];
                weight * (2.0 * entries.iter().zip(x).map(|(entry, x)| entry * x).sum::<f64>() - weight * entries[k])
            };
            x.iter().enumerate().filter(|&(_, &weight)| weight != 0.0).map(row).sum()
        };
        let random = tested.estimates.covariance_of_subjects(response);
        let Some((_, subject)) = self.subject.filter(|_| tested.estimates.status[response] != Status::Constant) else {
            return (fixed(x), z.dot(&(random * z)));
        };
        // Given α, z'β has the mean w'Z_i'(y_i − X_i α) and the variance σ² z'w, with w = (I + Δ Z_i'Z_i)⁻¹Δz.
        let (q, noise) = (z.len(), tested.estimates.noise_variance[response]);
        let delta = random / noise;
        let system = DMatrix::identity(q, q) + &delta * DMatrix::from_column_slice(q, q, &subject.z_z);
        let Some(w) = system.lu().solve(&(delta * z)) else { return (f64::NAN, 0.0) };
        (noise * z.dot(&w) + fixed(&(x - DMatrix::from_column_slice(q, x.len(), &subject.z_x).tr_mul(&w))), 0.0)
    }
}
