//! The variance components as users read them: standard deviations and correlations.

use nalgebra::{DMatrix, DVector};

use super::coordinates::Coordinates;
use super::fit::jacobian;
use super::{Cohort, Effect, Model};

/// An estimate with its standard error, which is NaN on the boundary of the parameter's range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Component {
    /// The estimate.
    pub estimate: f64,
    /// Its standard error, by the delta method.
    pub std_error: f64,
}

/// How subjects vary round the population, and observations round their subject.
#[derive(Clone, Debug)]
pub struct Variation {
    /// The random effects, feature by feature.
    pub effects: Vec<Effect>,
    /// The standard deviation of each.
    pub deviations: Vec<Component>,
    /// The correlation of each with each. It is NaN for an effect that does not vary, and between features that no
    /// subject has together.
    pub correlations: Vec<Vec<Component>>,
    /// The rank of their covariance.
    pub rank: usize,
    /// Each feature's residual standard deviation.
    pub noise: Vec<Component>,
}

impl Variation {
    /// Whether the covariance of the random effects is singular.
    pub fn is_singular(&self) -> bool {
        self.rank < self.effects.len()
    }

    /// From the coordinates of the maximum and their covariance.
    pub(super) fn new(
        model: &Model,
        cohort: &Cohort,
        coordinates: &Coordinates,
        x: &DVector<f64>,
        covariance: &DMatrix<f64>,
    ) -> Self {
        let features = cohort.features.len();
        let effects = model.effects(features);
        let q = effects.len();
        // Correlations with the standard deviations on their diagonal, and then the noise.
        let components = |x: &DVector<f64>| {
            let parameters = coordinates.parameters(x);
            let d = parameters.covariance();
            let entry = |i, j| if i == j { d[(i, i)].sqrt() } else { d[(i, j)] / (d[(i, i)] * d[(j, j)]).sqrt() };
            [DMatrix::from_fn(q, q, entry).as_slice(), &parameters.noise].concat()
        };
        let (estimates, slopes) = (components(x), jacobian(x, components));
        let variances = (&slopes * covariance).component_mul(&slopes).column_sum();
        let interior = |index: usize| Component { estimate: estimates[index], std_error: variances[index].sqrt() };
        let boundary = |estimate: f64| Component { estimate, std_error: f64::NAN };

        let constant: Vec<bool> = (0..q).map(|i| coordinates.is_constant(x, i)).collect();
        let correlation = |i: usize, j: usize| match estimates[i * q + j] {
            _ if constant[i] || constant[j] => boundary(f64::NAN),
            _ if !cohort.is_paired([effects[i].feature, effects[j].feature]) => boundary(f64::NAN),
            _ if i == j => boundary(1.0),
            estimate if estimate.abs() > 1.0 - 1e-5 => boundary(estimate.signum()),
            _ => interior(i * q + j),
        };
        let noise = |k: usize| if coordinates.is_noiseless(x, k) { boundary(0.0) } else { interior(q * q + k) };
        let mut order: Vec<usize> = (0..q).collect();
        order.sort_by_key(|&i| effects[i].slot());
        Self {
            effects: order.iter().map(|&i| effects[i]).collect(),
            deviations: order.iter().map(|&i| if constant[i] { boundary(0.0) } else { interior(i * q + i) }).collect(),
            correlations: order.iter().map(|&i| order.iter().map(|&j| correlation(i, j)).collect()).collect(),
            rank: coordinates.rank(x),
            noise: (0..features).map(noise).collect(),
        }
    }
}
