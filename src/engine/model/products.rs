//! The two tables of a sweep, whose weights are products of the groups' design rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::basis::InnerBasis;
use super::groups::GroupDesign;
use crate::engine::layout::Dimensions;
use crate::engine::point::MAX_Q;
use crate::engine::table::{Entries, Table, collect_sorted};
use crate::math::dense::{list_packed_entries, packed, triangle};

struct Products {
    dimensions: Dimensions,
    designs: Vec<GroupDesign>,
    /// For each column, the groups in which it is not zero.
    supports: Vec<Vec<usize>>,
}

/// The table from `features` to `system`, and that from the inverted `system` to `fitted`.
pub(super) fn build_sweep_tables(dimensions: Dimensions, basis: &InnerBasis, designs: Vec<GroupDesign>) -> [Table; 2] {
    let Dimensions { p, q, group_count, slice_count } = dimensions;
    let mut supports = vec![Vec::new(); p];
    for (group, design) in designs.iter().enumerate() {
        (0..p).filter(|&k| design[k] != [0.0; MAX_Q]).for_each(|k| supports[k].push(group));
    }
    let products = Arc::new(Products { dimensions, designs, supports });

    // Entries whose columns have the same levels read the same plane, and those of a sparse column the same groups.
    let mut runs: BTreeMap<[usize; 3], Vec<usize>> = BTreeMap::new();
    for (entry, (row, column)) in list_packed_entries(p + 1).enumerate().take(dimensions.locate_corner()) {
        let key = match column < basis.sparse_count {
            true => [1 + column, usize::from(row == p), usize::from(row < basis.sparse_count)],
            false => [0, basis.levels[column], basis.levels.get(row).map_or(q + 1, |&level| level)],
        };
        runs.entry(key).or_default().push(entry);
    }
    let totals = vec![dimensions.locate_corner(), dimensions.locate_corner() + 1];
    let depth = triangle(q) * group_count + 2 * slice_count;
    let shared = Arc::clone(&products);
    let forward = Table::with_memory_limit(runs.into_values().chain([totals]), depth, move |rows, entries| {
        shared.fill_system_block(rows, entries);
    });
    let planes = (0..triangle(q) + q).map(|plane| plane * group_count..(plane + 1) * group_count);
    let backward = Table::with_memory_limit(planes, triangle(p + 1), move |rows, entries| {
        products.fill_fitted_block(rows, entries)
    });
    [forward, backward]
}

/// The (row, column) of an entry of a packed lower triangle.
fn unpack_index(entry: usize) -> (usize, usize) {
    let row = ((8 * entry + 1).isqrt() - 1) / 2;
    (row, entry - triangle(row))
}

/// The weight of entry (a, b) of a group's symmetric matrix in the product of two of its columns.
#[inline]
fn multiply_columns(left: &[f64; MAX_Q], right: &[f64; MAX_Q], (a, b): (usize, usize)) -> f64 {
    if a == b { left[a] * right[a] } else { left[a] * right[b] + left[b] * right[a] }
}

impl Products {
    fn fill_system_block(&self, rows: &[usize], entries: &mut Entries) {
        let (dimensions, Dimensions { p, q, slice_count, .. }) = (self.dimensions, self.dimensions);
        if rows[0] >= dimensions.locate_corner() {
            for index in 0..2 * slice_count {
                let is_own = |row: usize| f64::from(row == dimensions.locate_corner() + index / slice_count);
                entries.push_entry(dimensions.count_plane_rows() + index, rows, is_own);
            }
            return;
        }
        let pairs: Vec<(usize, usize)> = rows.iter().map(|&entry| unpack_index(entry)).collect();
        let mut columns: Vec<usize> = pairs.iter().map(|&(_, column)| column).collect();
        columns.dedup();
        let groups = match columns.iter().map(|&column| self.supports[column].len()).sum::<usize>() {
            total if total >= self.designs.len() => Vec::from_iter(0..self.designs.len()),
            _ => collect_sorted(columns.iter().flat_map(|&column| self.supports[column].iter().copied())),
        };
        if pairs[0].0 == p {
            for (a, &group) in (0..q).flat_map(|a| groups.iter().map(move |group| (a, group))) {
                entries
                    .push_entry(dimensions.locate_vector_entry(a, group), &pairs, |(_, k)| self.designs[group][k][a]);
            }
            return;
        }
        for (entry, directions) in list_packed_entries(q).enumerate() {
            for &group in &groups {
                let design = &self.designs[group];
                let get_weight = |(k, l): (usize, usize)| multiply_columns(&design[k], &design[l], directions);
                entries.push_entry(dimensions.locate_matrix_entry(entry, group), &pairs, get_weight);
            }
        }
    }

    fn fill_fitted_block(&self, rows: &[usize], entries: &mut Entries) {
        let Dimensions { p, q, group_count, .. } = self.dimensions;
        let (plane, first) = (rows[0] / group_count, rows[0] % group_count);
        let groups: Range<usize> = first..first + rows.len();
        let designs: Vec<&GroupDesign> = self.designs[groups].iter().collect();
        if let Some(a) = plane.checked_sub(triangle(q)) {
            return (0..p).for_each(|k| entries.push_entry(triangle(p) + k, &designs, |design| design[k][a]));
        }
        let (a, b) = unpack_index(plane);
        let list_used = |a: usize| Vec::from_iter((0..p).filter(|&k| designs.iter().any(|design| design[k][a] != 0.0)));
        let (left, right) = (list_used(a), list_used(b));
        let mut indices = Vec::new();
        for &k in &left {
            // A pair that both lists hold is taken once.
            let is_new = |&&l: &&usize| l <= k || left.binary_search(&l).is_err() || right.binary_search(&k).is_err();
            indices.extend(right.iter().filter(is_new).map(|&l| (k, l)));
        }
        for (k, l) in indices {
            // `system` holds one triangle of −A.
            let factor = if k == l { -1.0 } else { -2.0 } * if a == b { 1.0 } else { 0.5 };
            entries
                .push_entry(packed(k, l), &designs, |design| factor * multiply_columns(&design[k], &design[l], (a, b)));
        }
    }
}
