//! The fits of many responses, as flat arrays.

use nalgebra::{DMatrix, DVector};

use crate::engine::{Fits, Status, SummarySpace, Variances};

/// One model fitted to many responses. In every array the response runs slowest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estimates {
    /// Response, fixed column.
    pub estimate: Vec<f64>,
    /// Response, fixed column.
    pub std_error: Vec<f64>,
    /// The minimised criterion.
    pub criterion: Vec<f64>,
    /// How each fit ended.
    pub status: Vec<Status>,
    /// σ².
    pub noise_variance: Vec<f64>,
    /// σ²Δ: response, random column, random column.
    pub random_covariance: Vec<f64>,
    /// Response, subject, random column; empty unless subjects are saved.
    pub subject_effects: Vec<f32>,
}

impl Estimates {
    pub(super) fn new(space: &SummarySpace, fits: Fits) -> Self {
        let q = space.random_column_count();
        let mut random_covariance = Vec::with_capacity(fits.response_count() * q * q);
        for variances in &fits.variances {
            random_covariance.extend(&space.compute_random_covariance(variances).view((0, 0), (q, q)));
        }
        Self {
            noise_variance: fits.variances.iter().map(Variances::residual_variance).collect(),
            random_covariance,
            estimate: fits.estimate,
            std_error: fits.std_error,
            criterion: fits.criterion,
            status: fits.status,
            subject_effects: fits.random_effects,
        }
    }

    /// The number of responses.
    pub fn responses(&self) -> usize {
        self.status.len()
    }

    /// How many fits ended with `status`.
    pub fn count(&self, status: Status) -> usize {
        self.status.iter().filter(|&&found| found == status).count()
    }

    /// One response's estimates.
    pub fn coefficients(&self, response: usize) -> &[f64] {
        self.part(&self.estimate, response)
    }

    /// One response's σ²Δ.
    pub fn covariance_of_subjects(&self, response: usize) -> DMatrix<f64> {
        let entries = self.part(&self.random_covariance, response);
        DMatrix::from_column_slice(entries.len().isqrt(), entries.len().isqrt(), entries)
    }

    /// One subject's random effects on one response. They must have been saved.
    pub fn effects_of(&self, response: usize, subject: usize) -> &[f32] {
        let q = self.part(&self.random_covariance, response).len().isqrt();
        &self.part(&self.subject_effects, response)[subject * q..][..q]
    }

    /// x'α̂ of one response, plus z'β̂ if there is a `subject`.
    pub fn fitted(&self, response: usize, x: &DVector<f64>, z: &DVector<f64>, subject: Option<usize>) -> f64 {
        let fixed: f64 = self.coefficients(response).iter().zip(x).map(|(alpha, x)| alpha * x).sum();
        let effects = subject.map_or(&[][..], |subject| self.effects_of(response, subject));
        fixed + effects.iter().zip(z).map(|(&beta, z)| f64::from(beta) * z).sum::<f64>()
    }

    /// [`Self::fitted`] for every response.
    pub fn all_fitted(&self, x: &DVector<f64>, z: &DVector<f64>, subject: Option<usize>) -> Vec<f64> {
        (0..self.responses()).map(|response| self.fitted(response, x, z, subject)).collect()
    }

    pub(super) fn part<'a, T>(&self, array: &'a [T], response: usize) -> &'a [T] {
        let width = array.len() / self.responses();
        &array[response * width..][..width]
    }
}
