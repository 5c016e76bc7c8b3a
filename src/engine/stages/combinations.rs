//! The estimates and covariances of linear combinations C of the inner coefficients.

use std::sync::Arc;

use nalgebra::DMatrix;

use crate::engine::kernels::{Kernels, TableMode};
use crate::engine::table::{BLOCK_ROWS, Table, collect_sorted};
use crate::math::dense::{packed, triangle};

pub(super) struct Combinations {
    /// C', which has one column for each combination.
    pub weights: Arc<DMatrix<f64>>,
    entry_count: usize,
    /// C on the least-squares coefficients β, and on δ in the border of the system.
    of_coefficients: Table,
    of_system: Table,
    /// From the packed −A to CA, and from that to the chosen entries of CAC'.
    left: Table,
    right: Table,
}

impl Combinations {
    /// `weights` is C', and `entries` are the pairs of combinations whose covariance is needed.
    pub fn new(weights: DMatrix<f64>, entries: Vec<(usize, usize)>) -> Self {
        let ((p, count), entry_count) = (weights.shape(), entries.len());
        let list_support = |i: usize| Vec::from_iter((0..p).filter(|&k| weights[(k, i)] != 0.0));
        let supports: Arc<Vec<Vec<usize>>> = Arc::new((0..count).map(list_support).collect());
        let depth = supports.iter().map(Vec::len).max().unwrap_or(0) * BLOCK_ROWS;
        let weights = Arc::new(weights);
        let (own_weights, own_supports) = (Arc::clone(&weights), Arc::clone(&supports));
        let left =
            Table::with_memory_limit((0..p).map(|l| l * count..(l + 1) * count), depth.min(p), move |rows, table| {
                let (l, first) = (rows[0] / count, rows[0] / count * count);
                for k in collect_sorted(rows.iter().flat_map(|row| own_supports[row - first].iter().copied())) {
                    table.push_entry(packed(k, l), rows, |row| -own_weights[(k, row - first)]);
                }
            });
        let own_weights = Arc::clone(&weights);
        let right = Table::with_memory_limit([0..entry_count], depth, move |rows, table| {
            let pairs: Vec<(usize, usize)> = rows.iter().map(|&row| entries[row]).collect();
            for i in collect_sorted(pairs.iter().map(|pair| pair.0)) {
                let own = pairs.iter().filter(|pair| pair.0 == i);
                for l in collect_sorted(own.flat_map(|pair| supports[pair.1].iter().copied())) {
                    table.push_entry(
                        l * count + i,
                        &pairs,
                        |(row, j)| if row == i { own_weights[(l, j)] } else { 0.0 },
                    );
                }
            }
        });
        let border = triangle(p);
        Self {
            of_coefficients: Table::from_weights([0..count], 0..p, |i, k| weights[(k, i)]),
            of_system: Table::from_weights([0..count], border..border + p, |i, row| weights[(row - border, i)]),
            weights,
            entry_count,
            left,
            right,
        }
    }

    /// The most rows of any array that this needs.
    pub fn count_rows(&self) -> usize {
        self.weights.len().max(self.entry_count)
    }

    /// C(β + δ).
    pub fn compute_estimates<K: Kernels>(&self, kernels: &K, coefficients: &K::Array, system: &K::Array) -> K::Array {
        let mut estimates = kernels.multiply_table(&self.of_coefficients, self.weights.ncols(), coefficients);
        kernels.apply_table(&self.of_system, TableMode::Accumulate, system, &mut estimates);
        estimates
    }

    /// The chosen entries of CAC', from the packed −A.
    pub fn transform_covariance<K: Kernels>(&self, kernels: &K, negated: &K::Array) -> K::Array {
        let half = kernels.multiply_table(&self.left, self.weights.len(), negated);
        kernels.multiply_table(&self.right, self.entry_count, &half)
    }
}
