//! Small dense algebra.

use std::ops::AddAssign;

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, DVector};

/// The position of entry (`row`, `column`) of a symmetric matrix whose lower triangle is packed by rows.
#[inline(always)]
pub const fn packed(row: usize, column: usize) -> usize {
    if row >= column { triangle(row) + column } else { triangle(column) + row }
}

/// The number of entries in the lower triangle of an `n` by `n` matrix.
#[inline(always)]
pub const fn triangle(n: usize) -> usize {
    n * (n + 1) / 2
}

/// The symmetric `n` by `n` matrix with this packed lower triangle.
pub fn unpack(lower: &[f64], n: usize) -> DMatrix<f64> {
    DMatrix::from_fn(n, n, |row, column| lower[packed(row, column)])
}

/// The packed lower triangle of a square matrix.
pub fn pack(matrix: &DMatrix<f64>) -> Vec<f64> {
    (0..matrix.nrows()).flat_map(|row| (0..=row).map(move |column| matrix[(row, column)])).collect()
}

/// The (row, column) of each entry of a packed lower triangle of `n` rows, in order.
pub fn list_packed_entries(n: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..n).flat_map(|row| (0..=row).map(move |column| (row, column)))
}

/// The columns of `left`, followed by those of `right`.
pub fn join_columns(left: DMatrix<f64>, right: &DMatrix<f64>) -> DMatrix<f64> {
    let first = left.ncols();
    let mut joined = left.resize_horizontally(first + right.ncols(), 0.0);
    joined.columns_range_mut(first..).copy_from(right);
    joined
}

/// `left`' `right`. nalgebra's own `tr_mul` is not blocked, and so is slow for many columns.
pub fn multiply_transposed<'a, 'b>(
    left: impl Into<DMatrixView<'a, f64>>,
    right: impl Into<DMatrixView<'b, f64>>,
) -> DMatrix<f64> {
    let (left, right) = (left.into(), right.into());
    if left.ncols().min(right.ncols()) < PANEL_COLUMNS {
        return left.tr_mul(&right);
    }
    (right.transpose() * left).transpose()
}

/// The number of columns that are projected by one matrix product.
const PANEL_COLUMNS: usize = 8;

/// A column is linearly dependent on others if less than this fraction of its norm lies outside their span.
pub const DEPENDENCE_THRESHOLD: f64 = 1e-11;

/// Factors `matrix` as Q R, with orthonormal columns in Q and R upper triangular, by block Gram-Schmidt.
///
/// A column that lies in the span of the earlier ones leaves a zero column in Q and a zero row in R.
pub fn orthonormalise(mut matrix: DMatrix<f64>) -> (DMatrix<f64>, DMatrix<f64>) {
    let column_count = matrix.ncols();
    let mut r = DMatrix::identity(column_count, column_count);
    for first in (0..column_count).step_by(PANEL_COLUMNS) {
        let count = PANEL_COLUMNS.min(column_count - first);
        let (done, mut panel) = matrix.columns_range_pair_mut(..first, first..first + count);
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            let norms: Vec<f64> = panel.column_iter().map(|column| column.norm()).collect();
            let overlaps = multiply_transposed(&done, &panel);
            if first > 0 {
                panel.gemm(-1.0, &done, &overlaps, 1.0);
            }
            let factor = orthonormalise_panel(&mut panel, &norms);
            let previous = r.view((first, first), (count, count)).into_owned();
            r.view_mut((0, first), (first, count)).add_assign(overlaps * &previous);
            r.view_mut((first, first), (count, count)).copy_from(&(factor * previous));
        }
    }
    (matrix, r)
}

/// One pass of modified Gram-Schmidt over columns whose original norms were `norms`. Returns R.
fn orthonormalise_panel(panel: &mut DMatrixViewMut<f64>, norms: &[f64]) -> DMatrix<f64> {
    let mut r = DMatrix::zeros(norms.len(), norms.len());
    for (k, norm) in norms.iter().enumerate() {
        let (done, mut column) = panel.columns_range_pair_mut(..k, k);
        for j in 0..k {
            r[(j, k)] = done.column(j).dot(&column);
            column.axpy(-r[(j, k)], &done.column(j), 1.0);
        }
        let residual_norm = column.norm();
        if residual_norm > DEPENDENCE_THRESHOLD * norm {
            r[(k, k)] = residual_norm;
            column /= residual_norm;
        } else {
            column.fill(0.0);
        }
    }
    r
}

/// An orthonormal basis of the span of the columns of `matrix`.
pub fn compute_span(matrix: DMatrix<f64>) -> DMatrix<f64> {
    let (q, r) = orthonormalise(matrix);
    q.select_columns(&(0..r.ncols()).filter(|&k| r[(k, k)] > 0.0).collect::<Vec<_>>())
}

/// Writes the packed inverse of the Cholesky factor of the symmetric `n` by `n` matrix whose lower triangle `get_entry`
/// gives. A direction whose pivot is at most `get_threshold` of its row gets a row of zeros.
pub fn invert_cholesky(
    n: usize,
    get_entry: impl Fn(usize, usize) -> f64,
    get_threshold: impl Fn(usize) -> f64,
    inverse: &mut [f64],
) {
    for j in 0..n {
        let (done, row) = inverse[..triangle(j + 1)].split_at_mut(triangle(j));
        let mut pivot = get_entry(j, j);
        row.fill(0.0);
        row[j] = 1.0;
        for i in 0..j {
            let factor: f64 = (0..=i).map(|k| done[packed(i, k)] * get_entry(j, k)).sum();
            pivot -= factor * factor;
            (0..=i).for_each(|k| row[k] -= factor * done[packed(i, k)]);
        }
        let scale = if pivot <= get_threshold(j) { 0.0 } else { pivot.sqrt().recip() };
        row.iter_mut().for_each(|entry| *entry *= scale);
    }
}

/// The eigenvalues of a symmetric matrix, largest first, and its eigenvectors as columns.
pub fn eigen(matrix: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    if matrix.is_empty() {
        return (DVector::zeros(0), matrix);
    }
    let found = matrix.symmetric_eigen();
    let mut order: Vec<usize> = (0..found.eigenvalues.len()).collect();
    order.sort_by(|&a, &b| found.eigenvalues[b].total_cmp(&found.eigenvalues[a]));
    (found.eigenvalues.select_rows(&order), found.eigenvectors.select_columns(&order))
}
