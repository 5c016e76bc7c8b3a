//! Ever finer rules for an integral over a nearly standard normal density, from scrambled Sobol points.
//!
//! A Gauss–Hermite grid needs ten times the points for the same accuracy in three dimensions, because a rate's
//! posterior is often cut off sharply on one side, and is out of reach in eight.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::growth::curve::LANES;

/// Points at level 0. Each level doubles them.
const POINTS: usize = 64;
/// Subjects take turns among this many scramblings, so that their errors cancel.
const SCRAMBLINGS: usize = 32;

/// The finest level. Subjects stop one short of it, so that their error can be measured.
pub const FINEST: usize = 8;

/// The map `u = centre + spread · z` from a rule's points to the prior's standard scale. `spread` is lower triangular.
#[derive(Clone)]
pub struct Frame {
    pub centre: DVector<f64>,
    pub spread: DMatrix<f64>,
}

impl Frame {
    fn log_volume(&self) -> f64 {
        self.spread.diagonal().map(f64::ln).sum()
    }
}

/// Points `z` and log-weights λ, such that `∫ f(z) dz / (2π)^(m/2) ≈ Σ exp(λ) f(z)`.
#[derive(Clone)]
pub struct Rule {
    /// The points, in columns.
    z: DMatrix<f64>,
    log_weights: Vec<f64>,
    /// For each group of points, a vector for each coordinate and one of λ.
    pub blocks: Vec<[f64; LANES]>,
}

impl Rule {
    fn new(z: DMatrix<f64>, log_weights: Vec<f64>) -> Self {
        let mut blocks = Vec::new();
        for (group, weights) in log_weights.as_chunks::<LANES>().0.iter().enumerate() {
            blocks.extend(z.row_iter().map(|coordinate| std::array::from_fn(|lane| coordinate[group * LANES + lane])));
            blocks.push(*weights);
        }
        Self { z, log_weights, blocks }
    }

    /// Exact for the standard normal density times any quadratic or odd function.
    fn sobol(dimensions: usize, points: usize, scrambling: usize) -> Self {
        let wide = normal_points(dimensions, points, scrambling) * width(dimensions);
        let density_ratio = |j: usize| (0.5 * wide.column(j).norm_squared() * (width(dimensions).powi(-2) - 1.0)).exp();
        let mut weights = DVector::from_fn(points, |j, _| density_ratio(j));
        weights /= weights.sum();
        let z = whiten(wide, weights.as_slice());
        let log_weights = (0..points).map(|j| weights[j].ln() + 0.5 * z.column(j).norm_squared()).collect();
        Self::new(z, log_weights)
    }

    pub fn points(&self) -> usize {
        self.log_weights.len()
    }

    /// The same points laid over the prior, as values of `z`.
    fn over_prior(&self, frame: &Frame) -> DMatrix<f64> {
        let mut z = DMatrix::from_fn(self.z.nrows(), self.points(), |i, j| self.z[(i, j)] - frame.centre[i]);
        frame.spread.solve_lower_triangular_unchecked_mut(&mut z);
        z
    }

    /// A rule for the part of the prior that this one's points hardly reach, if there is such a part.
    pub fn beyond_reach(&self, frame: &Frame) -> Option<Self> {
        let (z, m, log_volume) = (self.over_prior(frame), self.z.nrows() as f64, frame.log_volume());
        // About the 99.8th percentile of the points' squared length.
        let reach = width(self.z.nrows()).powi(2) * (m + 3.0 * (2.0 * m).sqrt() + 4.0);
        let mut far: Vec<usize> = (0..self.points()).filter(|&j| z.column(j).norm_squared() > reach).collect();
        let mut log_weights: Vec<f64> = far.iter().map(|&j| self.log_weights[j] - log_volume).collect();
        far.resize(far.len().next_multiple_of(LANES), *far.first()?);
        log_weights.resize(far.len(), f64::NEG_INFINITY);
        Some(Self::new(z.select_columns(&far), log_weights))
    }

    /// These points and as many over the prior, for a posterior with a second mode. Each set counts where it is the
    /// denser.
    pub fn with_prior(&self, frame: &Frame) -> Self {
        let (count, variance, log_volume) = (self.points(), width(self.z.nrows()).powi(2), frame.log_volume());
        let mut z = self.z.clone().resize_horizontally(2 * count, 0.0);
        z.columns_mut(count, count).copy_from(&self.over_prior(frame));
        let moved = &frame.spread * &z;
        let log_weight = |j: usize| {
            let u_squares: f64 = moved.column(j).iter().zip(&frame.centre).map(|(a, b)| (a + b).powi(2)).sum();
            let prior_odds = 0.5 * (z.column(j).norm_squared() - u_squares) / variance + log_volume;
            if j < count {
                self.log_weights[j] - prior_odds.exp().ln_1p()
            } else {
                self.log_weights[j - count] - log_volume - (-prior_odds).exp().ln_1p()
            }
        };
        let log_weights = (0..2 * count).map(log_weight).collect();
        Self::new(z, log_weights)
    }
}

/// How much wider than the posterior the points are spread, since its tails are often heavier than a Gaussian's. In
/// any number of dimensions this costs a third to a half of the effective sample.
fn width(dimensions: usize) -> f64 {
    1.0 + 0.85 / (dimensions as f64).sqrt()
}

/// `count` evenly spread standard normal points, in columns. They come in opposite pairs, and their covariance is
/// exactly the identity.
pub(crate) fn normal_points(dimensions: usize, count: usize, scrambling: usize) -> DMatrix<f64> {
    let normal = Normal::standard();
    let half = DMatrix::from_fn(dimensions, count / 2, |i, j| {
        let uniform = sobol_burley::sample(j as u32, i as u32, scrambling as u32);
        // The middle of the cell that the sample's 23 bits stand for, so never 0.
        normal.inverse_cdf(f64::from(uniform) + 0.5 * f64::from(f32::EPSILON))
    });
    let points =
        DMatrix::from_fn(dimensions, count, |i, j| if j % 2 == 0 { half[(i, j / 2)] } else { -half[(i, j / 2)] });
    whiten(points, &vec![1.0 / count as f64; count])
}

fn whiten(points: DMatrix<f64>, weights: &[f64]) -> DMatrix<f64> {
    let weighted = DMatrix::from_fn(points.ncols(), points.nrows(), |j, i| weights[j] * points[(i, j)]);
    let root = (&points * weighted).cholesky().expect("there are more points than dimensions").unpack();
    root.solve_lower_triangular(&points).expect("a Cholesky factor is regular")
}

/// The rules for one number of dimensions, each built when it is first needed.
pub struct Rules {
    dimensions: usize,
    rules: Vec<[OnceLock<Rule>; FINEST + 1]>,
}

impl Rules {
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, rules: (0..SCRAMBLINGS).map(|_| Default::default()).collect() }
    }

    pub fn get(&self, level: usize, scrambling: usize) -> &Rule {
        let (scrambling, points) = (scrambling % SCRAMBLINGS, POINTS << level);
        self.rules[scrambling][level].get_or_init(|| Rule::sobol(self.dimensions, points, scrambling))
    }

    /// How closely two levels must agree on a subject's integral and posterior mean. Accuracy is cheap in few
    /// dimensions.
    pub fn tolerance(&self) -> f64 {
        (0.002 * self.dimensions.pow(2) as f64).min(0.02)
    }
}
