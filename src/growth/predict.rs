//! Curves, growth rates and their bands, for the population and for single subjects.

use nalgebra::{DMatrix, Matrix3xX, Vector3};

use super::likelihood::{Mode, normal_points};
use super::{Estimates, Likelihood, Subject};
use crate::math::dense::orthonormalise;
use crate::math::distribution::t_half_width;

/// The share that bands and intervals are meant to hold, unless [`Predictor::at_level`] sets another.
pub const LEVEL: f64 = 0.95;
/// The subjects that stand for the population in a prediction band, and the first so many in a mean.
const DRAWS: usize = 2048;
const DRAWS_FOR_MEAN: usize = 128;

/// A value with its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// The value.
    pub estimate: f64,
    /// The interval's lower end.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
}

/// One feature at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The time.
    pub time: f64,
    /// The curve, with its confidence band.
    pub curve: Band,
    /// The curve, with the band that holds a new measurement.
    pub measurement: Band,
    /// The curve's slope, with its confidence band.
    pub growth_rate: Band,
}

/// Predicts from a fitted model.
pub struct Predictor<'a> {
    estimates: &'a Estimates,
    loading: DMatrix<f64>,
    /// For each feature, a root of the covariance of its asymptote, delay and rate between subjects.
    roots: Vec<DMatrix<f64>>,
    /// If the model is not Gaussian: each feature's random effects in evenly spread subjects, and standard noise.
    draws: Option<(Vec<Matrix3xX<f64>>, Vec<f64>)>,
    level: f64,
    /// Half of a band's width in standard errors, and what it would be with many subjects.
    half_width: f64,
    normal_half_width: f64,
}

impl<'a> Predictor<'a> {
    /// Prepares to predict, with 95% bands.
    pub fn new(estimates: &'a Estimates) -> Self {
        Self::at_level(estimates, LEVEL)
    }

    /// Prepares to predict, with bands that hold the share `level`, between 0 and 1.
    pub fn at_level(estimates: &'a Estimates, level: f64) -> Self {
        let features = estimates.parameters.noise.len();
        let loading = estimates.parameters.loading(&estimates.model.effects(features));
        let root = |feature: usize| orthonormalise(loading.rows(3 * feature, 3).transpose()).1.transpose();
        let roots: Vec<_> = (0..features).map(root).collect();
        let draws = Likelihood::needs_quadrature(&estimates.model).then(|| {
            let points = normal_points(4, DRAWS, 0);
            let effects = roots.iter().map(|root| root.fixed_view::<3, 3>(0, 0) * points.fixed_rows::<3>(1));
            (effects.collect(), points.row(0).iter().copied().collect())
        });
        let [half_width, normal_half_width] = [estimates.df, f64::INFINITY].map(|df| t_half_width(level, df));
        Self { estimates, loading, roots, draws, level, half_width, normal_half_width }
    }

    /// The population's curve: that of a subject with these covariates and no random effects. The band for a
    /// measurement is that of a subject drawn at random.
    pub fn population(&self, feature: usize, covariates: &[f64], time: f64) -> Prediction {
        let Estimates { model, parameters, .. } = self.estimates;
        let (triple, noise) = (parameters.typical(feature, covariates), parameters.noise[feature]);
        let jet = model.jet(triple, time);
        let variance = |gradient: [f64; 3]| self.estimates.variance(3 * feature, &gradient, covariates);
        let (rate, rate_gradient) = jet.growth_rate(triple);
        let unexplained = noise * noise + variance(jet.gradient);
        let measurement = match &self.draws {
            None => {
                let between = self.roots[feature].tr_mul(&Vector3::from(jet.gradient)).norm_squared();
                self.band(jet.value, unexplained + between)
            }
            Some((effects, errors)) => {
                let values = self.values(triple, &effects[feature], time).zip(errors);
                self.central_band(jet.value, values.map(|(value, error)| value + error * unexplained.sqrt()).collect())
            }
        };
        let curve = self.band(jet.value, variance(jet.gradient));
        Prediction { time, curve, measurement, growth_rate: self.band(rate, variance(rate_gradient)) }
    }

    /// The mean measurement of subjects with these covariates. A random rate sets it apart from the population's curve.
    pub fn mean(&self, feature: usize, covariates: &[f64], time: f64) -> f64 {
        let triple = self.estimates.parameters.typical(feature, covariates);
        self.draws.as_ref().map_or(self.estimates.model.value(triple, time), |(effects, _)| {
            self.values(triple, &effects[feature], time).take(DRAWS_FOR_MEAN).sum::<f64>() / DRAWS_FOR_MEAN as f64
        })
    }

    /// Each feature's most probable curve for a subject, who need not have been fitted, at each of `times`. Every
    /// measurement of the subject informs every feature. The bands come from the model linearised at that curve.
    pub fn subject(&self, subject: &Subject, times: &[f64]) -> Vec<Vec<Prediction>> {
        let Estimates { model, parameters, .. } = self.estimates;
        let mode = Mode::of_each(model, parameters, std::slice::from_ref(subject)).remove(0);
        let (spread, by_typical) = (mode.spread(&self.loading), mode.by_typical(&self.loading));
        let predict = |feature: usize, time: f64| {
            let variance = |gradient: [f64; 3]| {
                let [own, shared] =
                    [&spread, &by_typical].map(|m| m.rows(3 * feature, 3).tr_mul(&Vector3::from(gradient)));
                own.norm_squared() + self.estimates.variance(0, shared.as_slice(), &subject.covariates)
            };
            let jet = model.jet(mode.triples[feature], time);
            let (rate, rate_gradient) = jet.growth_rate(mode.triples[feature]);
            let of_curve = variance(jet.gradient);
            Prediction {
                time,
                curve: self.band(jet.value, of_curve),
                measurement: self.band(jet.value, of_curve + parameters.noise[feature].powi(2)),
                growth_rate: self.band(rate, variance(rate_gradient)),
            }
        };
        (0..mode.triples.len()).map(|feature| times.iter().map(|&time| predict(feature, time)).collect()).collect()
    }

    fn values(&self, triple: [f64; 3], effects: &Matrix3xX<f64>, time: f64) -> impl Iterator<Item = f64> {
        let own = move |effects: &[f64; 3]| std::array::from_fn(|p| triple[p] + effects[p]);
        effects.as_slice().as_chunks().0.iter().map(move |effects| self.estimates.model.value(own(effects), time))
    }

    fn band(&self, estimate: f64, variance: f64) -> Band {
        let reach = self.half_width * variance.sqrt();
        Band { estimate, lower: estimate - reach, upper: estimate + reach }
    }

    /// The central part of `values`, widened as a t interval widens a normal one.
    fn central_band(&self, estimate: f64, mut values: Vec<f64>) -> Band {
        let outside = (0.5 * (1.0 - self.level) * values.len() as f64) as usize;
        let [lower, upper] = [outside, values.len() - 1 - outside].map(|rank| {
            let quantile = *values.select_nth_unstable_by(rank, f64::total_cmp).1;
            estimate + (quantile - estimate) * self.half_width / self.normal_half_width
        });
        Band { estimate, lower, upper }
    }
}
