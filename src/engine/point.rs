//! A point in the space of variance components.

use nalgebra::Matrix3;

/// The most random columns that the kernels handle.
pub(super) const MAX_Q: usize = 3;

/// A matrix by rows, of which the leading q by q part is used.
pub(super) type RandomEffectMatrix = [[f64; MAX_Q]; MAX_Q];

/// σ² and Δ of one response, with Δ = V diag(d) V' for the standardised random columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variances {
    /// σ².
    pub(super) residual_variance: f64,
    /// V: orthonormal columns.
    pub(super) axes: RandomEffectMatrix,
    /// d: never negative, and exactly zero on the boundary.
    pub(super) d: [f64; MAX_Q],
}

impl Default for Variances {
    /// No variance at all.
    fn default() -> Self {
        Self::from_diagonal(0.0, [0.0; MAX_Q])
    }
}

impl Variances {
    pub(super) fn from_diagonal(residual_variance: f64, d: [f64; MAX_Q]) -> Self {
        Self { residual_variance, axes: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], d }
    }

    /// σ².
    pub fn residual_variance(&self) -> f64 {
        self.residual_variance
    }

    /// The trace of Δ: the variance that the random effects add to an average scan, relative to σ².
    pub fn relative_spread(&self) -> f64 {
        self.d.iter().sum()
    }

    /// Δ, for the standardised random columns.
    #[inline]
    pub fn relative_covariance(&self) -> Matrix3<f64> {
        Matrix3::from_fn(|a, b| (0..MAX_Q).map(|c| self.axes[a][c] * self.d[c] * self.axes[b][c]).sum())
    }

    /// Restores the digits of V'V = I that rounding to f32 has cost, by one Newton step.
    pub(super) fn orthonormalise_axes(self) -> Self {
        let axes = Matrix3::from(self.axes);
        Self { axes: (axes * 1.5 - axes * axes.transpose() * axes * 0.5).into(), ..self }
    }

    /// The same point for data that are `factor` times as large.
    pub(super) fn scale_data(self, factor: f64) -> Self {
        Self { residual_variance: self.residual_variance * factor * factor, ..self }
    }
}
