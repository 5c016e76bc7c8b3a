//! The summary space: a few orthonormal directions for each subject, which span its random and fixed columns.
//!
//! A response's coordinates in these directions, with the norm of what is left, are sufficient for every model and
//! test on those columns. So scans are read once, and nothing later grows with the number of visits.

use std::ops::Range;

use nalgebra::{DMatrix, Matrix3};
use rayon::prelude::*;

use super::Variances;
use super::point::{MAX_Q, RandomEffectMatrix};
use crate::math::dense::{DEPENDENCE_THRESHOLD, eigen, orthonormalise};
use crate::{Error, Result};

/// A chunk of subjects ends once it has this many scans.
const CHUNK_SCANS: usize = 128;

/// One subject's directions: Q_i of Z_i = Q_i R_i, and then those that only fixed columns need.
#[derive(Clone, Debug)]
pub(super) struct SubjectBasis {
    pub scans: Range<usize>,
    /// The summary rows of the directions after the first q.
    pub within_rows: Range<usize>,
    /// Where its directions start in [`SummarySpace::directions`].
    pub first_weight: usize,
    /// R_i: upper triangular, with a zero row for each direction that the subject's visits do not span.
    pub r: RandomEffectMatrix,
}

/// The subjects and the random columns of a design.
///
/// A summary has q rows for each subject (u_i), then the subjects' further rows, and then one row for each chunk of
/// subjects with the norm of what those rows leave out. Inside, the columns of Z have unit mean square.
#[derive(Debug)]
pub struct SummarySpace {
    pub(super) scan_count: usize,
    pub(super) q: usize,
    pub(super) correlated: bool,
    pub(super) subjects: Vec<SubjectBasis>,
    /// Subject, direction, scan.
    pub(super) directions: Vec<f64>,
    /// Ranges of subjects.
    pub(super) chunks: Vec<Range<usize>>,
    /// Takes random effects of the standardised Z to the caller's.
    pub(super) z_basis: Matrix3<f64>,
}

impl SummarySpace {
    /// `fixed` and `z` have a row for each scan, and `subjects` lists each subject's rows. Every column that is
    /// fitted or tested later must be a combination of those of `fixed`. `correlated` is false for independent random
    /// effects.
    pub fn new(fixed: &[&DMatrix<f64>], z: &DMatrix<f64>, subjects: &[Range<usize>], correlated: bool) -> Result<Self> {
        let (scan_count, q) = z.shape();
        let covered = subjects.iter().try_fold(0, |next, rows| (rows.start == next).then_some(rows.end));
        if q > MAX_Q || fixed.iter().any(|x| x.nrows() != scan_count) || covered != Some(scan_count) {
            return Err(Error::input(
                "Z needs a row for each scan and at most three columns, and the subjects' rows must follow each other",
            ));
        }
        let z_basis = compute_standardisation(z, correlated)
            .ok_or_else(|| Error::input("the random columns are not linearly independent"))?;
        let z = z * z_basis.view((0, 0), (q, q));
        let bases: Vec<_> =
            subjects.par_iter().with_min_len(128).map(|scans| compute_basis(fixed, &z, scans)).collect();

        let mut space = Self {
            scan_count,
            q,
            correlated,
            subjects: Vec::new(),
            directions: Vec::new(),
            chunks: Vec::new(),
            z_basis,
        };
        let mut next_row = subjects.len() * q;
        for (index, (scans, (directions, r))) in subjects.iter().zip(bases).enumerate() {
            let within_rows = next_row..next_row + (directions.len() / scans.len().max(1)).saturating_sub(q);
            next_row = within_rows.end;
            let first_weight = space.directions.len();
            space.subjects.push(SubjectBasis { scans: scans.clone(), within_rows, first_weight, r });
            space.directions.extend(directions);
            match space.chunks.last_mut() {
                Some(chunk) if scans.start - subjects[chunk.start].start < CHUNK_SCANS => chunk.end += 1,
                _ => space.chunks.push(index..index + 1),
            }
        }
        Ok(space)
    }

    /// The number of subjects.
    pub fn subject_count(&self) -> usize {
        self.subjects.len()
    }

    /// The number of random columns.
    pub fn random_column_count(&self) -> usize {
        self.q
    }

    /// The number of directions of all subjects.
    pub fn dimension(&self) -> usize {
        self.subjects.last().map_or(0, |subject| subject.within_rows.end)
    }

    /// The number of rows of a summary.
    pub fn row_count(&self) -> usize {
        self.dimension() + self.chunks.len()
    }

    /// The summary rows of one subject.
    #[inline(always)]
    pub(super) fn list_rows(&self, subject: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        (subject * self.q..(subject + 1) * self.q).chain(self.subjects[subject].within_rows.clone())
    }

    /// Each summary row of one subject, with its weights on the subject's scans.
    #[inline(always)]
    pub(super) fn list_directions(&self, subject: usize) -> impl Iterator<Item = (usize, &[f64])> {
        let SubjectBasis { scans, first_weight, .. } = &self.subjects[subject];
        self.list_rows(subject).zip(self.directions[*first_weight..].chunks(scans.len().max(1)))
    }

    /// The scans of a range of subjects.
    pub(super) fn locate_scans(&self, subjects: &Range<usize>) -> Range<usize> {
        self.subjects[subjects.start].scans.start..self.subjects[subjects.end - 1].scans.end
    }

    /// The coordinates of `columns`, which have a row for each scan.
    pub fn project_columns(&self, columns: &DMatrix<f64>) -> DMatrix<f64> {
        self.map_columns(columns, self.dimension(), |scans, row, weights, input, output| {
            output[row] = weights.iter().zip(&input[scans]).map(|(weight, value)| weight * value).sum();
        })
    }

    /// The columns over the scans that have these `coordinates`.
    pub fn expand_columns(&self, coordinates: &DMatrix<f64>) -> DMatrix<f64> {
        self.map_columns(coordinates, self.scan_count, |scans, row, weights, input, output| {
            output[scans].iter_mut().zip(weights).for_each(|(value, weight)| *value += weight * input[row]);
        })
    }

    /// Calls `visit` with the scans, the row and the weights of each direction, for each input and output column.
    fn map_columns(
        &self,
        input: &DMatrix<f64>,
        output_row_count: usize,
        visit: impl Fn(Range<usize>, usize, &[f64], &[f64], &mut [f64]) + Sync,
    ) -> DMatrix<f64> {
        let mut output = DMatrix::zeros(output_row_count, input.ncols());
        let outputs = output.as_mut_slice().par_chunks_mut(output_row_count.max(1));
        outputs.zip(input.as_slice().par_chunks(input.nrows().max(1))).for_each(|(output, input)| {
            for (index, subject) in self.subjects.iter().enumerate() {
                for (row, weights) in self.list_directions(index) {
                    visit(subject.scans.clone(), row, weights, input, output);
                }
            }
        });
        output
    }

    /// Adds to each subject's entry of `sums` the product of two columns of coordinates over that subject's rows.
    pub fn multiply_by_subject(&self, left: &[f64], right: &[f64], sums: &mut [f64]) {
        let between_count = self.subjects.len() * self.q;
        for a in 0..self.q {
            let rows = left[..between_count].chunks_exact(self.q).zip(right.chunks_exact(self.q));
            sums.iter_mut().zip(rows).for_each(|(sum, (left, right))| *sum += left[a] * right[a]);
        }
        for (sum, subject) in sums.iter_mut().zip(&self.subjects).take_while(|_| self.dimension() > between_count) {
            *sum += subject.within_rows.clone().map(|row| left[row] * right[row]).sum::<f64>();
        }
    }

    /// R_i, for the standardised random columns.
    pub fn get_random_factor(&self, subject: usize) -> Matrix3<f64> {
        Matrix3::from_fn(|a, b| self.subjects[subject].r[a][b])
    }

    /// σ²Δ for the caller's random columns, in the leading q by q part.
    pub fn compute_random_covariance(&self, variances: &Variances) -> Matrix3<f64> {
        self.z_basis * variances.relative_covariance() * self.z_basis.transpose() * variances.residual_variance
    }

    /// The point with this σ² and this Δ for the caller's random columns, to start a fit from.
    pub fn convert_variances(&self, residual_variance: f64, relative_covariance: &DMatrix<f64>) -> Variances {
        let q = self.q;
        let standardise = |matrix: &DMatrix<f64>| {
            self.z_basis.view((0, 0), (q, q)).solve_upper_triangular(matrix).unwrap_or_default()
        };
        let delta = standardise(&standardise(relative_covariance).transpose());
        let (d, axes) = if self.correlated { eigen(delta) } else { (delta.diagonal(), DMatrix::identity(q, q)) };
        let d = std::array::from_fn(|a| d.get(a).map_or(0.0, |d| d.max(0.0)));
        let mut point = Variances::from_diagonal(residual_variance, d);
        (0..q).for_each(|a| (0..q).for_each(|b| point.axes[a][b] = axes[(a, b)]));
        point
    }
}

/// The map that gives the columns of Z unit mean square, and makes them orthogonal if that keeps the model.
fn compute_standardisation(z: &DMatrix<f64>, correlated: bool) -> Option<Matrix3<f64>> {
    let q = z.ncols();
    let r = match correlated {
        true => orthonormalise(z.clone()).1,
        false => DMatrix::from_fn(q, q, |a, b| if a == b { z.column(a).norm() } else { 0.0 }),
    };
    let mut map = Matrix3::zeros();
    let scaled_identity = DMatrix::identity(q, q) * (z.nrows() as f64).sqrt();
    map.view_mut((0, 0), (q, q)).copy_from(&r.solve_upper_triangular(&scaled_identity)?);
    Some(map)
}

/// One subject's directions, one after another, and its R_i. A dependent random column leaves a direction of zeros.
fn compute_basis(fixed: &[&DMatrix<f64>], z: &DMatrix<f64>, scans: &Range<usize>) -> (Vec<f64>, RandomEffectMatrix) {
    let compute_dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    let (mut directions, mut r, mut rank) = (Vec::new(), RandomEffectMatrix::default(), 0);
    let columns = [z].into_iter().chain(fixed.iter().copied()).flat_map(|matrix| matrix.as_slice().chunks(z.nrows()));
    for (k, column) in columns.map(|column| &column[scans.clone()]).enumerate() {
        let (is_random, norm) = (k < z.ncols(), compute_dot(column, column).sqrt());
        if scans.is_empty() || !is_random && (norm == 0.0 || rank == scans.len()) {
            continue;
        }
        let first = directions.len();
        directions.extend(column);
        let (done, residual) = directions.split_at_mut(first);
        let mut residual_norm = norm;
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            if residual_norm > DEPENDENCE_THRESHOLD * norm {
                for (j, direction) in done.chunks(scans.len()).enumerate() {
                    let overlap = compute_dot(direction, residual);
                    residual.iter_mut().zip(direction).for_each(|(value, weight)| *value -= overlap * weight);
                    if is_random {
                        r[j][k] += overlap;
                    }
                }
                residual_norm = compute_dot(residual, residual).sqrt();
            }
        }
        if residual_norm > DEPENDENCE_THRESHOLD * norm {
            residual.iter_mut().for_each(|value| *value /= residual_norm);
            rank += 1;
            if is_random {
                r[k][k] = residual_norm;
            }
        } else if is_random {
            residual.fill(0.0);
        } else {
            directions.truncate(first);
        }
    }
    (directions, r)
}
