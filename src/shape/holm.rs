//! Family-wise p-values where there are too few subjects for flips.
//!
//! Holm's correction reaches far into the tail of the parametric p-values. In a small study they are too small there,
//! because a vertex's weights on the scans rest on its own uncertain Δ. So each hypothesis is tested a second time, with
//! weights that all vertices share, and the larger of the two p-values is corrected.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{Outcome, Stages, Test};
use crate::Result;
use crate::design::Design;
use crate::engine::{Fits, ResponseSet};
use crate::math::dense::{invert_cholesky, join_columns, list_packed_entries, packed, triangle};
use crate::math::distribution::f_p;
use crate::math::multiple::holm;

/// The map from σ² and the entries of σ²Δ to the packed covariance of the estimates c'y, for the columns c of `weights`
/// on the scans.
fn compute_covariance_map(design: &Design, weights: &DMatrix<f64>) -> DMatrix<f64> {
    let (rank, q, products) = (weights.ncols(), design.z.ncols(), weights.tr_mul(weights));
    let mut map = DMatrix::zeros(triangle(rank), 1 + q * q);
    list_packed_entries(rank).for_each(|(j, k)| map[(packed(j, k), 0)] = products[(j, k)]);
    for rows in design.subjects.iter().map(|subject| &subject.rows) {
        let loadings = weights.rows_range(rows.clone()).tr_mul(&design.z.rows_range(rows.clone()));
        for (j, k) in list_packed_entries(rank) {
            (0..q * q).for_each(|entry| {
                map[(packed(j, k), 1 + entry)] += loadings[(j, entry / q)] * loadings[(k, entry % q)]
            });
        }
    }
    map
}

impl Stages<'_> {
    /// Sets the family-wise p-values of `tests`, each given with weights on the summaries whose estimates are zero
    /// under its hypothesis. `fits` are along the normals.
    pub(super) fn correct_by_holm(&self, fits: &Fits, tests: Vec<(&DMatrix<f64>, &mut Test)>) -> Result<()> {
        if tests.is_empty() {
            return Ok(());
        }
        let (space, q) = (self.corpus.space(), self.study.design.z.ncols());
        let all_weights =
            tests.iter().map(|(weights, _)| *weights).fold(DMatrix::zeros(space.dimension(), 0), join_columns);
        let estimates = self.corpus.apply_weights(ResponseSet::Normals, &all_weights)?;
        let components = DMatrix::from_fn(1 + q * q, fits.response_count(), |entry, l| match entry.checked_sub(1) {
            None => fits.variances[l].residual_variance(),
            Some(entry) => space.compute_random_covariance(&fits.variances[l])[(entry / q, entry % q)],
        });
        let first_rows: Vec<usize> =
            tests.iter().scan(0, |next, (_, test)| Some(std::mem::replace(next, *next + test.rank))).collect();
        tests.into_par_iter().zip(first_rows).for_each(|((weights, test), first_row)| {
            let (rank, map) = (test.rank, compute_covariance_map(&self.study.design, &space.expand_columns(weights)));
            let (mut covariance, mut factor) = (DVector::zeros(triangle(rank)), vec![0.0; triangle(rank)]);
            let choose_larger = |(l, own): (usize, &Outcome)| {
                map.mul_to(&components.column(l), &mut covariance);
                invert_cholesky(rank, |j, k| covariance[packed(j, k)], |_| 0.0, &mut factor);
                let whiten =
                    |j: usize| (0..=j).map(|k| factor[packed(j, k)] * estimates[(first_row + k, l)]).sum::<f64>();
                let f = (0..rank).map(|j| whiten(j).powi(2)).sum::<f64>() / rank as f64;
                if f < own.f { f_p(f, rank as f64, own.df) } else { own.p_value }
            };
            let p_values: Vec<f64> = test.outcomes.iter().enumerate().map(choose_larger).collect();
            test.outcomes.iter_mut().zip(holm(&p_values)).for_each(|(outcome, p)| outcome.p_fwe = p);
        });
        Ok(())
    }
}
