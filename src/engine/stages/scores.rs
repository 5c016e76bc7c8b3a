//! Sign flips: each subject's scores, their flipped sums, and the statistics of those.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::Result;
use crate::engine::kernels::{FLIP_CHUNK, FlipKernels, FlipReduction, Kernels, ResponseArray, TableMode};
use crate::engine::responses::split_range;
use crate::engine::table::{BLOCK_ROWS, Table};
use crate::engine::{FlipRequest, FlipStatistics, FlipTotal, ScoreMap, Signs, SummarySpace};
use crate::math::dense::{invert_cholesky, list_packed_entries, packed, triangle};

/// A flip can leave a direction with less variance than this; that direction gets no weight.
const PIVOT_THRESHOLD: f64 = 1e-5;

/// The tables of one test.
struct TestPlan {
    rank: usize,
    /// The scores are one table times the summaries, plus another times B'y.
    of_summaries: Table,
    of_fit: Table,
    squares: Table,
    factors: Arc<Vec<f32>>,
}

/// What all batches of a request share.
pub(in crate::engine) struct FlipPlan<'a> {
    pub request: &'a FlipRequest<'a>,
    /// B'.
    basis: Table,
    tests: Vec<TestPlan>,
}

impl<'a> FlipPlan<'a> {
    /// `host` computes the whitening factors, which do not depend on the responses.
    pub fn new(request: &'a FlipRequest<'a>, space: &SummarySpace, host: &impl FlipKernels) -> Self {
        let (n, basis) = (space.subject_count(), request.basis_weights);
        let plan_test = |test: &&ScoreMap| {
            let rank = test.overlaps.len();
            let runs = || (0..rank).map(|j| j * n..(j + 1) * n);
            let of_summaries = Table::new(runs(), BLOCK_ROWS * space.dimension().div_ceil(n), |rows, entries| {
                for &target in rows {
                    for input_row in space.list_rows(target % n) {
                        let weight = test.weights[(input_row, target / n)];
                        entries.push_entry(input_row, rows, |row| if row == target { weight } else { 0.0 });
                    }
                }
            });
            let of_fit = Table::new(runs(), basis.ncols(), |rows, entries| {
                let (overlaps, first) = (&test.overlaps[rows[0] / n], rows[0] / n * n);
                (0..basis.ncols()).for_each(|k| entries.push_entry(k, rows, |row| -overlaps[(row - first, k)]));
            });
            let squares = Table::from_sums(0..1, rank * n, |_| 0..rank * n);
            TestPlan {
                rank,
                of_summaries,
                of_fit,
                squares,
                factors: Arc::new(compute_factors(host, test, request.signs)),
            }
        };
        let (basis, tests) = rayon::join(
            || Table::from_weights([0..basis.ncols()], 0..basis.nrows(), |k, row| basis[(row, k)]),
            || request.tests.par_iter().map(plan_test).collect(),
        );
        Self { request, basis, tests }
    }

    /// The most rows of any array of the request, apart from the summaries.
    pub fn count_rows(&self) -> usize {
        let Signs { subject_count, count, .. } = *self.request.signs;
        self.tests.iter().map(|test| test.rank * subject_count.max(count.min(FLIP_CHUNK))).max().unwrap_or(0)
    }

    /// The number of totals: test, then flip.
    pub fn count_totals(&self) -> usize {
        self.tests.len() * self.request.signs.count
    }

    /// The scores of each test, on demand.
    pub fn compute_scores<K: Kernels>(&self, kernels: &K, summaries: &K::Array) -> impl Iterator<Item = K::Array> {
        let fit = kernels.multiply_table(&self.basis, self.request.basis_weights.ncols(), summaries);
        self.tests.iter().map(move |test| {
            let row_count = test.rank * self.request.signs.subject_count;
            let mut scores = kernels.multiply_table(&test.of_summaries, row_count, summaries);
            kernels.apply_table(&test.of_fit, TableMode::Accumulate, &fit, &mut scores);
            scores
        })
    }

    /// Applies the first `flip_count` flips to the `scores` of the `responses`. Adds to `totals`, and writes the kept
    /// maps (test, then flip) from `first_lane` on.
    pub fn flip_scores<K: FlipKernels>(
        &self,
        kernels: &K,
        scores: impl Iterator<Item = K::Array>,
        (responses, flip_count): (Range<usize>, usize),
        totals: &mut K::Totals,
        (maps, first_lane): (&mut [&mut [f32]], usize),
    ) -> Result<()> {
        let FlipRequest { signs, excluded, map_count, .. } = *self.request;
        let mask = kernels.upload_array(1, responses.len(), |mask| {
            excluded[responses.clone()]
                .iter()
                .enumerate()
                .for_each(|(lane, &own)| mask.set_value(0, lane, f64::from(!own)));
        });
        let mut kept = Vec::new();
        for (index, (test, scores)) in self.tests.iter().zip(scores).enumerate() {
            let mut score_squares = kernels.allocate_array(1, responses.len());
            kernels.apply_table(&test.squares, TableMode::SumSquares, &scores, &mut score_squares);
            for flips in split_range(0..flip_count, FLIP_CHUNK) {
                let kept_count = map_count.saturating_sub(flips.start).min(flips.len());
                let reduction = FlipReduction {
                    rank: test.rank,
                    factors: &test.factors,
                    sums: &kernels.sum_flipped_scores(signs, flips.clone(), &scores),
                    flips,
                    score_squares: &score_squares,
                    mask: &mask,
                    first_total: index * signs.count,
                };
                let own = kernels.reduce_flips(&reduction, kept_count, totals);
                kept.extend((kept_count > 0).then_some(own));
            }
        }
        let values = kernels.read_rows(&kept.iter().map(|array| (array, 0..array.row_count())).collect::<Vec<_>>())?;
        for (map, row) in maps.iter_mut().zip(values.values.chunks(values.stride)) {
            map[first_lane..][..responses.len()].copy_from_slice(&row[..responses.len()]);
        }
        Ok(())
    }

    /// Empty results for `response_count` responses.
    pub fn allocate_statistics(&self, response_count: usize) -> Vec<FlipStatistics> {
        let FlipRequest { signs, map_count, .. } = *self.request;
        let allocate = |_| FlipStatistics {
            totals: vec![FlipTotal::default(); signs.count],
            maps: vec![0.0; map_count * response_count],
        };
        self.tests.iter().map(allocate).collect()
    }
}

/// For each of the consecutive `blocks` that cover all responses, its part of every map: test, then flip.
pub(in crate::engine) fn split_maps<'a>(
    statistics: &'a mut [FlipStatistics],
    blocks: &[Range<usize>],
) -> Vec<Vec<&'a mut [f32]>> {
    let mut parts: Vec<Vec<&mut [f32]>> = blocks.iter().map(|_| Vec::new()).collect();
    let response_count = blocks.last().map_or(1, |block| block.end);
    for mut map in statistics.iter_mut().flat_map(|test| test.maps.chunks_mut(response_count)) {
        parts.iter_mut().zip(blocks).for_each(|(part, block)| part.extend(map.split_off_mut(..block.len())));
    }
    parts
}

/// For each flip, the packed lower-triangular M with M'M = (I − C'C)⁻¹, where C = Σ_i f_i Q_i'x_i.
/// The rows of C take the place of responses in the flip kernel.
fn compute_factors<K: FlipKernels>(host: &K, test: &ScoreMap, signs: &Signs) -> Vec<f32> {
    let (rank, n) = (test.overlaps.len(), signs.subject_count);
    let (mut factors, mut factor) = (Vec::with_capacity(signs.count * triangle(rank)), vec![0.0; triangle(rank)]);
    let upload_rows = |rows: Range<usize>| {
        host.upload_array(rank * n, rows.len(), |array| {
            for (lane, k) in rows.clone().enumerate() {
                let values = test.overlaps.iter().flat_map(|overlaps| &overlaps.as_slice()[k * n..][..n]);
                values.enumerate().for_each(|(row, &value)| array.set_value(row, lane, value));
            }
        })
    };
    let batches: Vec<K::Array> =
        split_range(0..test.overlaps[0].ncols(), host.compute_capacity(rank * n)).map(upload_rows).collect();
    for flips in split_range(0..signs.count, FLIP_CHUNK) {
        let mut products = vec![0.0; flips.len() * triangle(rank)];
        for batch in &batches {
            let sums = host.sum_flipped_scores(signs, flips.clone(), batch);
            let sums = host.read_rows(&[(&sums, 0..sums.row_count())]).expect("the host's kernels do not fail");
            let get_row = |j: usize, flip: usize| {
                &sums.values[(j * flips.len() + flip) * sums.stride..][..batch.response_count()]
            };
            for (flip, products) in products.chunks_mut(triangle(rank)).enumerate() {
                for (product, (j, k)) in products.iter_mut().zip(list_packed_entries(rank)) {
                    *product += get_row(j, flip)
                        .iter()
                        .zip(get_row(k, flip))
                        .map(|(&a, &b)| f64::from(a) * f64::from(b))
                        .sum::<f64>();
                }
            }
        }
        for products in products.chunks(triangle(rank)) {
            invert_cholesky(rank, |j, k| f64::from(j == k) - products[packed(j, k)], |_| PIVOT_THRESHOLD, &mut factor);
            factors.extend(factor.iter().map(|&entry| entry as f32));
        }
    }
    factors
}
