//! The model's structure, and values for its parameters.

use std::sync::Arc;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::curve::{Curve, Jet, Logistic, Parameter};

/// How the likelihood treats the random effects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Integrate them out.
    #[default]
    Integrated,
    /// The paper's method: linearise the curve at the population's parameters.
    FirstOrder,
}

/// What is fitted, and how. The default is the paper's logistic curve with a random asymptote and rate.
#[derive(Clone, Debug)]
pub struct Model {
    /// The curve of every feature.
    pub curve: Arc<dyn Curve>,
    /// The parameters that vary between subjects.
    pub random: Vec<Parameter>,
    /// The likelihood.
    pub method: Method,
    /// The time that counts as `t = 0`, where a random rate pivots.
    pub origin: f64,
    /// Whether all features have one residual standard deviation.
    pub shared_noise: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            curve: Arc::new(Logistic),
            random: vec![Parameter::Asymptote, Parameter::Rate],
            method: Method::default(),
            origin: 0.0,
            shared_noise: false,
        }
    }
}

/// One parameter of one feature's curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    /// The feature's index.
    pub feature: usize,
    /// The parameter.
    pub parameter: Parameter,
}

impl Effect {
    /// Its row of [`Parameters::coefficients`].
    pub fn slot(self) -> usize {
        3 * self.feature + self.parameter as usize
    }
}

impl Model {
    /// The random effects, in the order of [`Parameters::factor`]: delays, rates, and last the asymptotes, so that
    /// the effects that enter nonlinearly depend on the leading part of `u` alone.
    pub fn effects(&self, features: usize) -> Vec<Effect> {
        [Parameter::Delay, Parameter::Rate, Parameter::Asymptote]
            .into_iter()
            .filter(|parameter| self.random.contains(parameter))
            .flat_map(|parameter| (0..features).map(move |feature| Effect { feature, parameter }))
            .collect()
    }

    /// The curve with this asymptote, delay and rate at `time`.
    pub fn value(&self, [asymptote, delay, rate]: [f64; 3], time: f64) -> f64 {
        asymptote * self.curve.shape(delay * (-rate * (time - self.origin)).exp()).value
    }

    pub(crate) fn jet(&self, triple: [f64; 3], time: f64) -> Jet {
        Jet::new(&*self.curve, triple, time - self.origin)
    }
}

/// Values for every parameter of a [`Model`], in the user's units. A gradient has the same form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// β: a row for each [`Effect::slot`], and a column for the intercept and for each covariate column.
    pub coefficients: DMatrix<f64>,
    /// L, lower triangular: the random effects are `b = Lu` with standard normal `u`, so `D = LL′` may be singular.
    pub factor: DMatrix<f64>,
    /// σ: each feature's residual standard deviation.
    pub noise: Vec<f64>,
}

impl Parameters {
    /// A feature's asymptote, delay and rate for these covariates, without random effects.
    pub fn typical(&self, feature: usize, covariates: &[f64]) -> [f64; 3] {
        std::array::from_fn(|parameter| {
            let slot = 3 * feature + parameter;
            let shifts = covariates.iter().enumerate().map(|(column, x)| x * self.coefficients[(slot, column + 1)]);
            self.coefficients[(slot, 0)] + shifts.sum::<f64>()
        })
    }

    /// D, the covariance of the random effects.
    pub fn covariance(&self) -> DMatrix<f64> {
        &self.factor * self.factor.transpose()
    }

    /// L with a row for each slot, which is zero where the parameter is not random.
    pub(crate) fn loading(&self, effects: &[Effect]) -> DMatrix<f64> {
        let mut loading = DMatrix::zeros(self.coefficients.nrows(), effects.len());
        for (row, effect) in effects.iter().enumerate() {
            loading.set_row(effect.slot(), &self.factor.row(row));
        }
        loading
    }
}
