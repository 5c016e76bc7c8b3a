//! Natural cubic splines, in the basis of R's `splines::ns`.

use nalgebra::DVector;
use serde::{Deserialize, Serialize};

use super::covariate::quantile;

/// The order of a cubic B-spline.
const ORDER: usize = 4;

/// A natural cubic spline: cubic between its knots, and linear beyond the outer two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spline {
    /// Rising, with the two boundary knots.
    knots: Vec<f64>,
}

impl Spline {
    /// Puts the knots at evenly spaced quantiles of `sorted`. `None` if it has no more than `df` distinct values.
    pub fn new(sorted: &[f64], df: usize) -> Option<Self> {
        let at_quantiles = |values: &[f64]| {
            Some(Self { knots: (0..=df).map(|k| quantile(values, k as f64 / df as f64)).collect() })
                .filter(Self::is_valid)
        };
        let mut distinct = sorted.to_vec();
        distinct.dedup();
        if distinct.len() <= df {
            return None;
        }
        // Where many scans share one planned visit, knots would coincide.
        at_quantiles(sorted).or_else(|| at_quantiles(&distinct))
    }

    pub fn is_valid(&self) -> bool {
        self.knots.len() >= 2 && self.knots.is_sorted_by(|a, b| a < b)
    }

    pub fn df(&self) -> usize {
        self.knots.len() - 1
    }

    /// The basis functions at `x`.
    pub fn values(&self, x: f64) -> DVector<f64> {
        let inside = self.clamp(x);
        self.natural(self.b_splines(inside, 0) + self.b_splines(inside, 1) * (x - inside))
    }

    /// Their derivatives at `x`.
    pub fn slopes(&self, x: f64) -> DVector<f64> {
        self.natural(self.b_splines(self.clamp(x), 1))
    }

    fn clamp(&self, x: f64) -> f64 {
        x.clamp(self.knots[0], self.knots[self.df()])
    }

    /// Keeps the combinations of B-splines that do not bend at the boundary. They are the last columns of Q in a QR
    /// factorisation of the two constraints, with LINPACK's signs so that coefficients equal R's.
    fn natural(&self, mut basis: DVector<f64>) -> DVector<f64> {
        let left = self.b_splines(self.knots[0], 2);
        let mut right = self.b_splines(self.knots[self.df()], 2);
        let first = householder(left, 0);
        reflect(&first, &mut right);
        reflect(&first, &mut basis);
        reflect(&householder(right, 1), &mut basis);
        basis.remove_rows(0, 2)
    }

    /// A derivative of each cubic B-spline but the first, whose place the intercept takes (Cox and de Boor).
    fn b_splines(&self, x: f64, derivative: usize) -> DVector<f64> {
        let last = self.df();
        let knot = |i: usize| self.knots[i.saturating_sub(ORDER - 1).min(last)];
        let interval = self.knots[1..last].partition_point(|&knot| knot <= x) + ORDER - 1;
        let mut b = DVector::zeros(last + ORDER);
        b[interval] = 1.0;
        for degree in 1..ORDER {
            for i in interval - degree..=interval {
                let scaled = |i: usize| if b[i] == 0.0 { 0.0 } else { b[i] / (knot(i + degree) - knot(i)) };
                b[i] = if degree + derivative >= ORDER {
                    degree as f64 * (scaled(i) - scaled(i + 1))
                } else {
                    (x - knot(i)) * scaled(i) + (knot(i + degree + 1) - x) * scaled(i + 1)
                };
            }
        }
        b.rows(1, last + 2).into_owned()
    }
}

/// The unit normal of the reflection that clears `column` below the entry `pivot`.
fn householder(mut column: DVector<f64>, pivot: usize) -> DVector<f64> {
    column.rows_mut(0, pivot).fill(0.0);
    column.normalize_mut();
    column[pivot] += if column[pivot] < 0.0 { -1.0 } else { 1.0 };
    column.normalize()
}

fn reflect(normal: &DVector<f64>, vector: &mut DVector<f64>) {
    vector.axpy(-2.0 * normal.dot(vector), normal, 1.0);
}
