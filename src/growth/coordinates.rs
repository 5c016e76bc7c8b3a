//! The coordinates in which the likelihood is maximised. They are free of the units of time and of the features.
//!
//! A feature's typical curve is given by the log of its value at one end of the data, the log of `z` at the first
//! time, and (nearly) the log of its rate. The data fix the first two even when they say little of the asymptote.
//! Covariates' effects and the rows of L are shares of the typical parameter, in units of the start's spread.

use nalgebra::{DMatrix, DVector};

use super::start::Start;
use super::{Cohort, Effect, Model, Parameters};
use crate::Result;

/// The lowest rate, per span of time. Data that never bend would send the rate to 0 and the asymptote to infinity.
const LOWEST_RATE: f64 = 0.05;
/// The lowest noise, as a share of the standard deviation of the feature's values.
const LOWEST_NOISE: f64 = 1e-4;
/// A coordinate this close to 0 is on the boundary.
const ZERO: f64 = 1e-2;

/// The map between a vector of coordinates and [`Parameters`]. The vector holds the coefficients column by column,
/// the lower triangle of L row by row, and the noise.
pub struct Coordinates<'a> {
    model: &'a Model,
    starts: Vec<Start>,
    effects: Vec<Effect>,
    /// The mean and standard deviation of each covariate column.
    columns: Vec<(f64, f64)>,
}

/// One feature's parameters at the mean covariates.
struct Typical {
    triple: [f64; 3],
    /// For each parameter, the derivatives of its log by the feature's three coordinates.
    derivatives: [[f64; 3]; 3],
}

impl<'a> Coordinates<'a> {
    pub fn new(model: &'a Model, cohort: &Cohort) -> Result<Self> {
        let features = cohort.features.len();
        let starts = (0..features).map(|feature| Start::find(model, cohort, feature)).collect::<Result<_>>()?;
        let moments = |column: usize| {
            let values = cohort.covariate(column);
            (values.mean(), values.variance().sqrt())
        };
        Ok(Self {
            model,
            starts,
            effects: model.effects(features),
            columns: (0..cohort.columns.len()).map(moments).collect(),
        })
    }

    fn slots(&self) -> usize {
        3 * self.starts.len()
    }

    fn factor_index(&self, row: usize, column: usize) -> usize {
        self.slots() * (1 + self.columns.len()) + row * (row + 1) / 2 + column
    }

    fn noise_index(&self, feature: usize) -> usize {
        self.factor_index(self.effects.len(), 0) + if self.model.shared_noise { 0 } else { feature }
    }

    /// The start value and the floor of a feature's noise.
    fn noise_scales(&self, feature: usize) -> (f64, f64) {
        let sharing = if self.model.shared_noise { &self.starts[..] } else { &self.starts[feature..=feature] };
        sharing.iter().fold((0.0, 0.0), |(unit, floor), s| (s.noise.max(unit), (LOWEST_NOISE * s.size).max(floor)))
    }

    fn spread(&self, slot: usize) -> f64 {
        self.starts[slot / 3].spread[slot % 3]
    }

    /// The start: the pooled curves, no effects of covariates, and independent random effects.
    pub fn start(&self) -> DVector<f64> {
        let mut x = DVector::zeros(self.noise_index(self.starts.len() - 1) + 1);
        for (feature, start) in self.starts.iter().enumerate() {
            x[3 * feature + 2] = (start.rate * (start.times[1] - start.times[0]) / LOWEST_RATE).acosh();
            x[self.noise_index(feature)] = 1.0;
        }
        for effect in 0..self.effects.len() {
            x[self.factor_index(effect, effect)] = 1.0;
        }
        x
    }

    /// Moves `x` off the boundary, where the gradient vanishes whether or not it is a maximum.
    pub fn off_boundary(&self, mut x: DVector<f64>) -> DVector<f64> {
        let diagonal = (0..self.effects.len()).map(|effect| self.factor_index(effect, effect));
        for index in diagonal.chain(self.noise_index(0)..x.len()) {
            x[index] = x[index].abs().max(0.1).copysign(x[index]);
        }
        x
    }

    fn typical(&self, x: &DVector<f64>, feature: usize) -> Typical {
        let (start, shape) = (&self.starts[feature], |z: f64| self.model.curve.shape(z));
        let (span, first) = (start.times[1] - start.times[0], start.times[0] - self.model.origin);
        // The value is taken at the end where it is further from 0, so that its log exists.
        let ends = [0.0, span].map(|elapsed| (elapsed, shape(start.first_z * (-start.rate * elapsed).exp()).value));
        let (elapsed, start_h) = ends[usize::from(ends[1].1.abs() > ends[0].1.abs())];
        let rate = LOWEST_RATE / span * x[3 * feature + 2].cosh();
        let rate_slope = LOWEST_RATE / span * x[3 * feature + 2].sinh();
        let first_z = start.first_z * x[3 * feature + 1].exp();
        let z = first_z * (-rate * elapsed).exp();
        let h = shape(z);
        let elasticity = z * h.first / h.value;
        Typical {
            triple: [start.asymptote * start_h * x[3 * feature].exp() / h.value, first_z * (rate * first).exp(), rate],
            derivatives: [
                [1.0, -elasticity, elasticity * elapsed * rate_slope],
                [0.0, 1.0, first * rate_slope],
                [0.0, 0.0, rate_slope / rate],
            ],
        }
    }

    fn scales(&self, x: &DVector<f64>) -> Vec<f64> {
        (0..self.starts.len()).flat_map(|feature| self.typical(x, feature).triple).collect()
    }

    pub fn parameters(&self, x: &DVector<f64>) -> Parameters {
        let scales = self.scales(x);
        let mut coefficients = DMatrix::zeros(self.slots(), 1 + self.columns.len());
        for (slot, &scale) in scales.iter().enumerate() {
            coefficients[(slot, 0)] = scale;
            for (column, (mean, deviation)) in (1..).zip(&self.columns) {
                let effect = scale * self.spread(slot) * x[column * self.slots() + slot] / deviation;
                coefficients[(slot, column)] = effect;
                coefficients[(slot, 0)] -= effect * mean;
            }
        }
        let mut factor = self.unitless_factor(x);
        for (mut row, effect) in factor.row_iter_mut().zip(&self.effects) {
            row *= scales[effect.slot()] * self.spread(effect.slot());
        }
        let noise = |feature: usize| {
            let (unit, floor) = self.noise_scales(feature);
            floor.hypot(unit * x[self.noise_index(feature)])
        };
        Parameters { coefficients, factor, noise: (0..self.starts.len()).map(noise).collect() }
    }

    /// Turns a gradient by `parameters`, which are those of `x`, into one by the coordinates.
    pub fn pull_back(&self, x: &DVector<f64>, parameters: &Parameters, gradient: &Parameters) -> DVector<f64> {
        let scales = self.scales(x);
        let mut result = DVector::zeros(x.len());
        // A slot's coefficients and its row of L are all proportional to its typical value.
        let mut by_log_scale = gradient.coefficients.component_mul(&parameters.coefficients).column_sum();
        for (row, slot) in self.effects.iter().map(|effect| effect.slot()).enumerate() {
            by_log_scale[slot] += gradient.factor.row(row).dot(&parameters.factor.row(row));
            for column in 0..=row {
                result[self.factor_index(row, column)] =
                    gradient.factor[(row, column)] * scales[slot] * self.spread(slot);
            }
        }
        for (slot, scale) in scales.iter().enumerate() {
            for (column, (mean, deviation)) in (1..).zip(&self.columns) {
                let by_effect = gradient.coefficients[(slot, column)] - mean * gradient.coefficients[(slot, 0)];
                result[column * self.slots() + slot] = by_effect * scale * self.spread(slot) / deviation;
            }
        }
        for feature in 0..self.starts.len() {
            for (parameter, derivatives) in self.typical(x, feature).derivatives.iter().enumerate() {
                for (coordinate, derivative) in derivatives.iter().enumerate() {
                    result[3 * feature + coordinate] += by_log_scale[3 * feature + parameter] * derivative;
                }
            }
            let (index, (unit, _)) = (self.noise_index(feature), self.noise_scales(feature));
            result[index] += gradient.noise[feature] * unit * unit * x[index] / parameters.noise[feature];
        }
        result
    }

    fn unitless_factor(&self, x: &DVector<f64>) -> DMatrix<f64> {
        let q = self.effects.len();
        DMatrix::from_fn(q, q, |row, column| if column <= row { x[self.factor_index(row, column)] } else { 0.0 })
    }

    /// The rank of D.
    pub fn rank(&self, x: &DVector<f64>) -> usize {
        if self.effects.is_empty() { 0 } else { self.unitless_factor(x).rank(ZERO) }
    }

    /// Whether a random effect, by its place in L, has no variance.
    pub fn is_constant(&self, x: &DVector<f64>, effect: usize) -> bool {
        self.unitless_factor(x).row(effect).norm() < ZERO
    }

    /// Whether a feature's noise has fallen to its floor.
    pub fn is_noiseless(&self, x: &DVector<f64>, feature: usize) -> bool {
        let (unit, floor) = self.noise_scales(feature);
        (unit * x[self.noise_index(feature)]).abs() < floor
    }
}
