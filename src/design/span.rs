//! The space that some columns span, built in their order so that an aliased one is known by name.

use std::cmp::Reverse;

/// A column is aliased if less than this share of its length is new. R's `lm` uses the same figure.
const ALIASED: f64 = 1e-7;
/// A weight under this share of the largest in its combination is rounding error.
const ROUNDING: f64 = 1e-13;

/// The nonzero entries of a column, as pairs of an index and a value in ascending order of index.
pub(super) type SparseColumn = Vec<(usize, f64)>;

/// The triangular factor of a QR factorisation by Givens rotations, which skip zeros. Each column is measured against its
/// own length, so units do not matter.
pub(super) struct Span {
    /// The factor of the columns at unit length. An aliased column has an empty row.
    factor: Triangle,
    lengths: Vec<f64>,
    novelties: Vec<f64>,
}

impl Span {
    /// Factorises `columns`, each of `row_count` rows. Those among the first `basis_count` join the basis in their order,
    /// unless they are aliased; the others are only projected on it.
    pub fn new(row_count: usize, columns: &[&SparseColumn], basis_count: usize) -> Self {
        let compute_length = |column: &&SparseColumn| column.iter().map(|(_, x)| x * x).sum::<f64>().sqrt();
        let lengths: Vec<f64> = columns.iter().map(compute_length).collect();
        let mut factor = Triangle::new(basis_count, columns.len());
        for row in compress_rows(row_count, columns, &lengths) {
            factor.insert(&row);
        }
        let mut novelties = Vec::with_capacity(columns.len());
        for column in 0..basis_count {
            novelties.push(factor.rows[column].first().map_or(0.0, |pivot| pivot.abs()));
            if novelties[column] < ALIASED {
                factor.remove_pivot(column);
            }
        }
        novelties.extend(factor.residual_squares.iter().map(|square| square.sqrt()));
        Self { factor, lengths, novelties }
    }

    /// The share of a column's length that lies outside the span of the basis columns before it.
    pub fn get_novelty(&self, column: usize) -> f64 {
        self.novelties[column]
    }

    pub fn is_aliased(&self, column: usize) -> bool {
        self.novelties[column] < ALIASED
    }

    /// The weights with which the basis columns before `column` make up its projection, all at unit length. An aliased
    /// column has the weight 0.
    pub fn solve_shares(&self, column: usize) -> Vec<f64> {
        let mut shares = vec![0.0; column.min(self.factor.rows.len())];
        for (index, row) in self.factor.rows[..shares.len()].iter().enumerate().rev() {
            if let [pivot, rest @ ..] = &row[..] {
                let solved: f64 = rest.iter().zip(&shares[index + 1..]).map(|(entry, share)| entry * share).sum();
                shares[index] = (row[column - index] - solved) / pivot;
            }
        }
        shares
    }

    /// The same weights in the columns' own units, without those that are rounding error.
    pub fn solve_coefficients(&self, column: usize) -> SparseColumn {
        let shares = self.solve_shares(column);
        let threshold = ROUNDING * shares.iter().fold(1.0, |largest: f64, share| largest.max(share.abs()));
        let nonzero = shares.into_iter().enumerate().filter(|(_, share)| share.abs() >= threshold);
        nonzero.map(|(index, share)| (index, share * self.lengths[column] / self.lengths[index])).collect()
    }
}

/// At most one row for each of `columns`, with the inner products of the columns at unit length.
///
/// The sparsest columns are eliminated first, so the indicators of a factor do not fill each other in.
fn compress_rows(row_count: usize, columns: &[&SparseColumn], lengths: &[f64]) -> Vec<SparseColumn> {
    let mut order: Vec<usize> = (0..columns.len()).filter(|&column| lengths[column] > 0.0).collect();
    order.sort_by_key(|&column| columns[column].len());
    let mut rows = vec![Vec::new(); row_count];
    for (position, &column) in order.iter().enumerate() {
        for &(row, value) in columns[column] {
            rows[row].push((position, value / lengths[column]));
        }
    }
    let mut factor = Triangle::new(order.len(), order.len());
    rows.iter().for_each(|row| factor.insert(row));

    // In descending order of pivot column, each row reaches an empty row of the next factor after few rotations.
    let mut pivots: Vec<usize> = (0..order.len()).collect();
    pivots.sort_by_key(|&pivot| Reverse(order[pivot]));
    let restore_order = |pivot: usize| {
        let entries = order[pivot..].iter().copied().zip(factor.rows[pivot].iter().copied());
        let mut row: SparseColumn = entries.filter(|&(_, value)| value != 0.0).collect();
        row.sort_unstable_by_key(|&(column, _)| column);
        row
    };
    pivots.into_iter().map(restore_order).collect()
}

/// An upper triangular factor that is updated one row at a time.
struct Triangle {
    /// Row k from its diagonal entry on; empty while column k has no pivot.
    rows: Vec<Vec<f64>>,
    /// For each column past the last pivot, the sum of squares that the rotations leave.
    residual_squares: Vec<f64>,
    /// The row being eliminated; all zero between calls.
    work: Vec<f64>,
}

impl Triangle {
    fn new(pivot_count: usize, column_count: usize) -> Self {
        Self {
            rows: vec![Vec::new(); pivot_count],
            residual_squares: vec![0.0; column_count - pivot_count],
            work: vec![0.0; column_count],
        }
    }

    fn insert(&mut self, row: &[(usize, f64)]) {
        let Some(&(first, _)) = row.first() else { return };
        row.iter().for_each(|&(column, value)| self.work[column] = value);
        self.eliminate(first);
    }

    /// Empties the row of `column`, and rotates its entries after the diagonal into the later rows.
    fn remove_pivot(&mut self, column: usize) {
        if let [_, rest @ ..] = &std::mem::take(&mut self.rows[column])[..] {
            self.work[column + 1..].copy_from_slice(rest);
            self.eliminate(column + 1);
        }
    }

    /// Rotates `work`, which is zero before column `first`, into the factor.
    fn eliminate(&mut self, first: usize) {
        for (column, row) in self.rows.iter_mut().enumerate().skip(first) {
            let work = &mut self.work[column..];
            if work[0] == 0.0 {
                continue;
            }
            if row.is_empty() {
                row.extend_from_slice(work);
                work.fill(0.0);
                return;
            }
            let length = row[0].hypot(work[0]);
            let (cosine, sine) = (row[0] / length, work[0] / length);
            for (upper, lower) in row.iter_mut().zip(work.iter_mut()) {
                (*upper, *lower) = (cosine * *upper + sine * *lower, cosine * *lower - sine * *upper);
            }
            work[0] = 0.0;
        }
        for (square, value) in self.residual_squares.iter_mut().zip(&mut self.work[self.rows.len()..]) {
            *square += std::mem::take(value).powi(2);
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::{Span, SparseColumn};
    use crate::math::dense::orthonormalise;

    #[test]
    fn novelties_and_coefficients_match_a_dense_factorisation() {
        // A constant, a number, all 30 indicators of a factor, a second number, and two columns to project.
        let mut matrix = DMatrix::from_fn(200, 35, |row, column| match column {
            0 => 1.0,
            2..32 => f64::from(row * row % 59 % 30 == column - 2 || row == column),
            _ => ((row * column) as f64).sin() * 1e3,
        });
        let aliased = matrix.column(0) - 3.0 * matrix.column(7);
        matrix.set_column(20, &aliased);
        let projected = 2.0 * matrix.column(32) - matrix.column(25);
        matrix.set_column(33, &projected);
        let columns: Vec<SparseColumn> = (0..35)
            .map(|column| matrix.column(column).iter().copied().enumerate().filter(|&(_, x)| x != 0.0).collect())
            .collect();
        let span = Span::new(200, &Vec::from_iter(&columns), 33);
        let expected = orthonormalise(matrix.clone()).1;
        for column in 0..35 {
            let novelty = expected[(column, column)] / matrix.column(column).norm();
            assert!((span.get_novelty(column) - novelty).abs() < 1e-12, "{column}");
            assert_eq!(span.is_aliased(column), [20, 33].contains(&column));
        }
        for (column, expected) in [(20, [(0, 1.0), (7, -3.0)]), (33, [(25, -1.0), (32, 2.0)])] {
            let coefficients = span.solve_coefficients(column);
            assert_eq!(coefficients.len(), 2, "{coefficients:?}");
            assert!(coefficients.iter().zip(expected).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1e-9));
        }
    }
}
