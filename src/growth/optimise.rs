//! BFGS, started from the true Hessian and checked against it.

use std::sync::atomic::{AtomicUsize, Ordering};

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// A function and its gradient, of coordinates in which a step of 1 is large.
pub type Objective<'a> = &'a (dyn Fn(&DVector<f64>) -> (f64, DVector<f64>) + Sync);

/// A point whose decrement under the true Hessian is below this always counts as the minimum.
const ACCEPTED: f64 = 1e-3;
/// How often a search may take a fresh Hessian before it gives up.
const RESTARTS: usize = 8;

/// A point, with the function and its gradient there.
#[derive(Clone)]
pub struct Point {
    pub x: DVector<f64>,
    pub value: f64,
    pub gradient: DVector<f64>,
}

impl Point {
    fn is_finite(&self) -> bool {
        self.value.is_finite() && self.gradient.iter().all(|slope| slope.is_finite())
    }
}

/// The state of a minimisation. The objective is an argument, because the integrated one is refined on the way.
pub struct Search {
    pub point: Point,
    /// The inverse of the Hessian, or an approximation. After [`Search::converge`] it is the true one.
    pub inverse: DMatrix<f64>,
    /// The last Hessian that was measured.
    hessian: DMatrix<f64>,
    pub iterations: usize,
    evaluations: AtomicUsize,
}

impl Search {
    pub fn new(objective: Objective, x: DVector<f64>) -> Self {
        let (value, gradient) = objective(&x);
        let inverse = DMatrix::identity(x.len(), x.len());
        let (point, hessian) = (Point { x, value, gradient }, inverse.clone());
        Self { point, inverse, hessian, iterations: 0, evaluations: AtomicUsize::new(1) }
    }

    pub fn evaluations(&self) -> usize {
        self.evaluations.load(Ordering::Relaxed)
    }

    pub fn evaluate(&self, objective: Objective, x: DVector<f64>) -> Point {
        self.evaluations.fetch_add(1, Ordering::Relaxed);
        let (value, gradient) = objective(&x);
        Point { x, value, gradient }
    }

    /// The Newton decrement: the squared distance from the minimum, in standard errors.
    pub fn decrement(&self) -> f64 {
        self.point.gradient.dot(&(&self.inverse * &self.point.gradient))
    }

    /// Takes BFGS steps until the decrement is below `tolerance`, none goes downhill, or very many have been taken.
    /// It also stops once the function has fallen by `reach`, beyond which the caller does not trust it.
    pub fn descend(&mut self, objective: Objective, tolerance: f64, reach: f64) {
        let lowest = self.point.value - reach;
        for _ in 0..100 + 3 * self.point.x.len() {
            if !self.point.is_finite() || self.point.value < lowest || self.decrement() < tolerance {
                return;
            }
            let Some(next) = self.line_search(objective, -(&self.inverse * &self.point.gradient)) else { return };
            let (step, change) = (&next.x - &self.point.x, &next.gradient - &self.point.gradient);
            let curvature = step.dot(&change);
            if curvature > 0.0 {
                let mapped = &self.inverse * &change;
                let correction = &step * (0.5 + 0.5 * change.dot(&mapped) / curvature) - mapped;
                self.inverse.ger(1.0 / curvature, &correction, &step, 1.0);
                self.inverse.ger(1.0 / curvature, &step, &correction, 1.0);
            }
            self.point = next;
            self.iterations += 1;
        }
    }

    /// Descends until the true Hessian confirms a minimum, and returns whether it did. The Hessian is taken once the
    /// decrement seems to be below `tolerance`.
    pub fn converge(&mut self, objective: Objective, tolerance: f64) -> bool {
        let accepted = ACCEPTED.max(100.0 * tolerance);
        for _ in 0..RESTARTS {
            self.descend(objective, tolerance, f64::INFINITY);
            let Some(softest) = self.measure_curvature(objective, 1e-9) else { return false };
            match self.leave_saddle(objective, softest, 0.1 * accepted) {
                Some(lower) => self.point = lower,
                None if self.decrement() < accepted => return true,
                None => {}
            }
        }
        false
    }

    /// Measures the Hessian by differences of the gradient, and [inverts](Self::invert) it.
    pub fn measure_curvature(&mut self, objective: Objective, floor: f64) -> Option<(f64, DVector<f64>)> {
        const STEP: f64 = 1e-6;
        let n = self.point.x.len();
        let column = |i: usize| {
            let mut x = self.point.x.clone();
            x[i] += STEP;
            (self.evaluate(objective, x).gradient - &self.point.gradient) / STEP
        };
        self.hessian = DMatrix::from_columns(&(0..n).into_par_iter().map(column).collect::<Vec<_>>());
        self.invert(floor)
    }

    /// Sets `inverse` from the last Hessian. Once that is scaled, its eigenvalues count by their size, and as at least
    /// `floor`. Returns the lowest of them with its direction, or nothing if the Hessian is not finite.
    pub fn invert(&mut self, floor: f64) -> Option<(f64, DVector<f64>)> {
        let (n, hessian) = (self.point.x.len(), &self.hessian);
        let scale = hessian.diagonal().map(|entry| 1.0 / (entry.abs() + 0.1).sqrt());
        let scaled = DMatrix::from_fn(n, n, |i, j| 0.5 * (hessian[(i, j)] + hessian[(j, i)]) * scale[i] * scale[j]);
        if !scaled.iter().all(|entry| entry.is_finite()) {
            return None;
        }
        let eigen = scaled.symmetric_eigen();
        let root = DMatrix::from_fn(n, n, |i, j| {
            scale[i] * eigen.eigenvectors[(i, j)] / eigen.eigenvalues[j].abs().max(floor).sqrt()
        });
        self.inverse = &root * root.transpose();
        let (lowest, curvature) = eigen.eigenvalues.argmin();
        Some((curvature, root.column(lowest).normalize()))
    }

    /// A point lower by `gain` along a direction of negative curvature. A zero column of L is such a saddle if the
    /// data want more variance, and its gradient vanishes.
    fn leave_saddle(
        &self,
        objective: Objective,
        (curvature, direction): (f64, DVector<f64>),
        gain: f64,
    ) -> Option<Point> {
        if curvature >= 0.0 {
            return None;
        }
        let downhill = -direction.dot(&self.point.gradient).signum();
        (0..6)
            .map(|shrinkings| self.evaluate(objective, &self.point.x + &direction * (downhill / 3f64.powi(shrinkings))))
            .find(|point| point.is_finite() && point.value < self.point.value - gain)
    }

    /// A point along `direction` that is low enough, and where the slope has eased if a step of at most 1 allows.
    fn line_search(&self, objective: Objective, direction: DVector<f64>) -> Option<Point> {
        let slope = direction.dot(&self.point.gradient);
        let longest = 1.0 / direction.amax();
        let mut length = longest.min(1.0);
        let (mut best, mut overshot) = (None::<Point>, false);
        for _ in 0..25 {
            let trial = self.evaluate(objective, &self.point.x + &direction * length);
            let rise = trial.value - self.point.value;
            if trial.is_finite() && rise < 1e-4 * length * slope && best.as_ref().is_none_or(|b| trial.value < b.value)
            {
                if overshot || length >= longest || direction.dot(&trial.gradient) > 0.9 * slope {
                    return Some(trial);
                }
                best = Some(trial);
                length = longest.min(4.0 * length);
            } else if best.is_some() || -length * slope < 1e-14 * self.point.value.abs() {
                break;
            } else {
                let parabola = -0.5 * length * slope / (rise - length * slope);
                length *= if parabola.is_finite() { parabola.clamp(0.1, 0.5) } else { 0.1 };
                overshot = true;
            }
        }
        best
    }
}
