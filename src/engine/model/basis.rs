//! The inner fixed columns: a basis of the caller's that is well conditioned and keeps the design's zeros.
//!
//! A column has *level* a if it is random column a times a constant of the subject, as `group` and `age:group` are.
//! Two such columns meet in only one entry of a subject's q by q weight matrix. Indicator columns of small levels
//! meet in few subjects. Orthogonalising only within a level, and leaving indicators as they are, keeps both savings.

use nalgebra::{DMatrix, DVector};

use crate::engine::SummarySpace;
use crate::math::dense::{compute_span, eigen, join_columns, multiply_transposed, orthonormalise};

/// A unit column whose part in some space has a smaller sum of squares than this has no part in it.
const NEGLIGIBLE_SQUARES: f64 = 1e-13;
/// Entries of a unit column that are smaller than this are rounding error.
pub(super) const NEGLIGIBLE_ENTRY: f64 = 1e-14;
/// A column is sparse if at most one subject in this many has it.
const SPARSITY: usize = 8;
/// A basis with a larger variance inflation factor than this gives way to an orthonormal one.
const MAX_INFLATION: f64 = 1e4;

/// Columns of the summary space, with their coefficients on the caller's columns.
#[derive(Clone)]
pub(super) struct Columns {
    pub values: DMatrix<f64>,
    pub coefficients: DMatrix<f64>,
}

/// The inner columns: first the sparse ones, then the others by level.
pub(super) struct InnerBasis {
    pub columns: Columns,
    /// The level of each column; q for a column that has none.
    pub levels: Vec<usize>,
    pub sparse_count: usize,
    /// (X'X)⁻¹.
    pub inverse_gram: DMatrix<f64>,
}

impl Columns {
    fn column_count(&self) -> usize {
        self.values.ncols()
    }

    fn combine_columns(&self, weights: &DMatrix<f64>) -> Self {
        Self { values: &self.values * weights, coefficients: &self.coefficients * weights }
    }

    fn select_columns(&self, indices: &[usize]) -> Self {
        Self { values: self.values.select_columns(indices), coefficients: self.coefficients.select_columns(indices) }
    }

    fn append_columns(self, other: &Self) -> Self {
        Self {
            values: join_columns(self.values, &other.values),
            coefficients: join_columns(self.coefficients, &other.coefficients),
        }
    }

    /// An orthonormal basis of the residuals on `others`. None if any columns are linearly dependent.
    fn orthonormalise_against(mut self, others: &Self) -> Option<Self> {
        if self.column_count() > 0 && others.column_count() > 0 {
            let gram = multiply_transposed(&others.values, &others.values).cholesky()?;
            let fit = others.combine_columns(&gram.solve(&multiply_transposed(&others.values, &self.values)));
            self = Self { values: self.values - fit.values, coefficients: self.coefficients - fit.coefficients };
        }
        let (values, r) = orthonormalise(self.values);
        let coefficients = r.tr_solve_upper_triangular(&self.coefficients.transpose())?.transpose();
        Some(Self { values, coefficients })
    }
}

impl InnerBasis {
    /// A basis of `x * coding`, or of `x` itself. None if those columns are linearly dependent.
    pub fn new(space: &SummarySpace, x: &DMatrix<f64>, coding: Option<&DMatrix<f64>>) -> Option<Self> {
        let scales = DVector::from_iterator(x.ncols(), x.column_iter().map(|column| column.norm()));
        let mut all = Columns { values: x.clone(), coefficients: DMatrix::from_diagonal(&scales.map(f64::recip)) };
        all.values.column_iter_mut().zip(&scales).for_each(|(mut column, &scale)| column /= scale);
        if scales.iter().any(|&scale| scale == 0.0) {
            return None;
        }
        // The span of the model, in coefficients of the unit columns.
        let span = coding.map(|coding| compute_span(coding.map_with_location(|k, _, weight| weight * scales[k])));
        let rank = coding.map_or(x.ncols(), DMatrix::ncols);
        let is_in_span = |k: usize| span.as_ref().is_none_or(|span| span.row(k).norm_squared() > 1.0 - 1e-13);
        let is_sparse = |k: usize| {
            let has_column = |&subject: &usize| space.list_rows(subject).any(|row| x[(row, k)] != 0.0);
            SPARSITY * (0..space.subject_count()).filter(has_column).count() <= space.subject_count() && is_in_span(k)
        };
        let select_dense = |dense: &[usize]| match &span {
            None => all.select_columns(dense),
            Some(span) => {
                // Rows of an orthonormal matrix whose other rows are unit vectors: each singular value is 0 or 1.
                let rows = span.select_rows(dense);
                let (squares, vectors) = eigen(&rows * rows.transpose());
                let count = squares.iter().take_while(|&&square| square > 0.5).count();
                all.select_columns(dense).combine_columns(&vectors.columns(0, count).into_owned())
            }
        };
        let (sparse, dense): (Vec<usize>, Vec<usize>) = (0..x.ncols()).partition(|&k| is_sparse(k));
        let is_usable = |basis: &Self| {
            basis.levels.len() == rank && basis.inverse_gram.diagonal().iter().all(|&factor| factor < MAX_INFLATION)
        };
        Self::from_levels(space, all.select_columns(&sparse), select_dense(&dense), space.q).filter(is_usable).or_else(
            || {
                let dense = select_dense(&Vec::from_iter(0..x.ncols()));
                Self::from_levels(space, all.select_columns(&[]), dense, 0).filter(is_usable)
            },
        )
    }

    /// Separates the first `level_count` levels.
    fn from_levels(space: &SummarySpace, sparse: Columns, dense: Columns, level_count: usize) -> Option<Self> {
        let dense = dense.orthonormalise_against(&sparse.select_columns(&[]))?;
        let mut levels = vec![space.q; sparse.column_count()];
        for a in (0..level_count).rev() {
            let residuals = compute_level_residuals(space, &sparse.values, a);
            for (level, residual) in levels.iter_mut().zip(residuals.column_iter()) {
                *level = if residual.norm_squared() < NEGLIGIBLE_SQUARES { a } else { *level };
            }
        }
        let mut columns = sparse.clone();
        // The combinations of `dense` that have a level.
        let mut separated = DMatrix::zeros(dense.column_count(), 0);
        for a in 0..level_count {
            let residuals = compute_level_residuals(space, &dense.values, a);
            let (squares, vectors) = eigen(multiply_transposed(&residuals, &residuals));
            let first = squares.iter().take_while(|&&square| square > NEGLIGIBLE_SQUARES).count();
            let weights = vectors.columns_range(first..).into_owned();
            let own: Vec<usize> = (0..sparse.column_count()).filter(|&k| levels[k] == a).collect();
            let level = dense.combine_columns(&weights).orthonormalise_against(&sparse.select_columns(&own))?;
            levels.extend(std::iter::repeat_n(a, level.column_count()));
            separated = join_columns(separated, &weights);
            columns = columns.append_columns(&level);
        }
        let spanned = compute_span(separated);
        let projector = DMatrix::identity(spanned.nrows(), spanned.nrows()) - &spanned * spanned.transpose();
        let complement = eigen(projector).1.columns(0, dense.column_count() - spanned.ncols()).into_owned();
        let rest = dense.combine_columns(&complement).orthonormalise_against(&columns)?;
        levels.extend(std::iter::repeat_n(space.q, rest.column_count()));
        columns = columns.append_columns(&rest.combine_columns(&compute_graded_rotation(space, &rest.values)));

        columns.values.apply(|value| *value = if value.abs() < NEGLIGIBLE_ENTRY { 0.0 } else { *value });
        let inverse_gram = multiply_transposed(&columns.values, &columns.values).cholesky()?.inverse();
        Some(Self { columns, levels, sparse_count: sparse.column_count(), inverse_gram })
    }
}

/// The multiple of random column `a` that is nearest to a subject's u.
pub(super) fn fit_level(space: &SummarySpace, subject: usize, a: usize, u: &[f64]) -> f64 {
    let r = &space.subjects[subject].r;
    let squares: f64 = (0..=a).map(|b| r[b][a] * r[b][a]).sum();
    if squares > 0.0 { (0..=a).map(|b| r[b][a] * u[b]).sum::<f64>() / squares } else { 0.0 }
}

/// What is left of `columns` once each subject has lost its multiple of random column `a`.
fn compute_level_residuals(space: &SummarySpace, columns: &DMatrix<f64>, a: usize) -> DMatrix<f64> {
    let mut residuals = columns.clone();
    for column in residuals.as_mut_slice().chunks_mut(space.dimension()) {
        for (index, (u, subject)) in column.chunks_mut(space.q).zip(&space.subjects).enumerate() {
            let multiple = fit_level(space, index, a, u);
            (0..=a).for_each(|b| u[b] -= multiple * subject.r[b][a]);
        }
    }
    residuals
}

/// A rotation that sorts `columns` by the last row of a subject's summary that they reach.
///
/// Effects within subjects can be known a million times better than those between them, and in f32 a column that
/// mixed the two would lose the latter.
fn compute_graded_rotation(space: &SummarySpace, columns: &DMatrix<f64>) -> DMatrix<f64> {
    let (q, between_count) = (space.q, space.subject_count() * space.q);
    let mut rotation = DMatrix::identity(columns.ncols(), columns.ncols());
    let mut sorted_count = 0;
    let within = (q > 0).then(|| Vec::from_iter(between_count..space.dimension()));
    for rows in within.into_iter().chain((1..q).rev().map(|a| (a..between_count).step_by(q).collect())) {
        let rest = rotation.columns_range(sorted_count..).into_owned();
        let reached = columns.select_rows(&rows) * &rest;
        let (squares, vectors) = eigen(multiply_transposed(&reached, &reached));
        rotation.columns_range_mut(sorted_count..).copy_from(&(rest * vectors));
        sorted_count += squares.iter().take_while(|&&square| square > NEGLIGIBLE_SQUARES).count();
    }
    rotation
}
