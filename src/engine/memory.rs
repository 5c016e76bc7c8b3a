//! The host memory that the CPU back end allocates for a model, in bytes.
//!
//! A model's tables are measured, because their sparsity depends on every value of the design. All else follows from
//! the dimensions.

use super::cpu::{BLOCK_BYTES, BLOCK_SIZE, SUMMARY_CACHE_BYTES};
use super::flips::WORD_BITS;
use super::kernels::{FLIP_CHUNK, LANE_COUNT};
use super::layout::count_sums;
use super::table::{BLOCK_ROWS, ENTRY_BYTES, TABLE_BYTE_LIMIT, Table};
use super::{Corpus, FlipTotal, Model, ResponseSet};
use crate::math::dense::triangle;

/// An entry of a table that is applied only in f64.
const DOUBLE_ENTRY_BYTES: usize = ENTRY_BYTES - 4 * BLOCK_ROWS;

/// The sizes of the allocations for one model of a corpus, on the threads of the current pool.
pub(crate) struct Footprint<'a> {
    corpus: &'a Corpus<'a>,
    model: &'a Model,
    /// The tables that the model stores.
    table_bytes: usize,
    /// The entries of the largest part of a table, and of the largest that is rebuilt for each product.
    largest_part: usize,
    largest_temporary_part: usize,
}

impl<'a> Footprint<'a> {
    pub fn new(corpus: &'a Corpus<'a>, model: &'a Model) -> Self {
        let mut footprint = Self { corpus, model, table_bytes: 0, largest_part: 0, largest_temporary_part: 0 };
        let tables = &model.tables;
        for table in [&tables.transposed, &tables.negated, &tables.within] {
            footprint.add_table(table, DOUBLE_ENTRY_BYTES);
        }
        footprint.add_table(&tables.to_system, ENTRY_BYTES);
        footprint.add_table(&tables.to_fitted, ENTRY_BYTES);
        footprint
    }

    /// What is held from the upload to the last stage: the summary space, the model and the cached summaries.
    pub fn estimate_resident_bytes(&self) -> usize {
        let space = &self.model.space;
        let [column_count, normal_count] =
            [ResponseSet::Columns, ResponseSet::Normals].map(|set| self.corpus.count_responses(set));
        let cache_limit = SUMMARY_CACHE_BYTES + 2 * space.scan_count * column_count;
        let cache = (4 * space.row_count() * (column_count + normal_count)).min(cache_limit);
        size_of_val(&space.directions[..]) + self.table_bytes + cache + 24 * column_count
    }

    /// The peak of building a further model with at most these columns, and of fitting every column with it.
    pub fn estimate_refit_bytes(&self) -> usize {
        // A part is held twice while its blocks are concatenated, and the inner basis in several copies.
        let basis = 8 * self.model.space.row_count() * self.model.dimensions.p;
        let construction = DOUBLE_ENTRY_BYTES * self.largest_part + 5 * basis;
        self.table_bytes + construction.max(self.estimate_fit_bytes(ResponseSet::Columns, false))
    }

    /// The working memory of fitting `set`, without its results.
    pub fn estimate_fit_bytes(&self, set: ResponseSet, has_hypotheses: bool) -> usize {
        let (space, dimensions) = (&self.model.space, self.model.dimensions);
        let (p, q) = (dimensions.p, dimensions.q);
        let (block_size, block_count) = self.split_blocks(set);
        let longest_subject = space.subjects.iter().map(|subject| subject.scans.len()).max().unwrap_or(0);
        // The summaries of a block in both precisions, and one subject's scans.
        let block = block_size * (12 * space.row_count() + 8 * longest_subject);
        let sweep_rows = dimensions.count_feature_rows()
            + dimensions.count_fitted_rows()
            + dimensions.count_system_rows()
            + dimensions.slice_count * count_sums(q)
            + space.subject_count() * (triangle(q) + q + q * q);
        let derivative_rows = (2 * triangle(q) + 3) * p * p + dimensions.count_feature_rows();
        let batch = 8 * LANE_COUNT * (sweep_rows + 2 * p * p + usize::from(has_hypotheses) * derivative_rows);
        let temporary_part = (ENTRY_BYTES + DOUBLE_ENTRY_BYTES) * self.largest_temporary_part;
        // The tables that take covariances to the reported columns skip the zeros of that map.
        let weight_count = self.model.to_reported.iter().filter(|&&weight| weight != 0.0).count();
        let plan = (DOUBLE_ENTRY_BYTES * p * weight_count / 2).min(TABLE_BYTE_LIMIT)
            + DOUBLE_ENTRY_BYTES * (space.row_count() + p * p);
        plan + block_count.min(rayon::current_num_threads()) * (block + batch + temporary_part)
    }

    /// The peak of testing hypotheses of these `ranks` together on `set`, with `sign_count` sign vectors, in a model
    /// of `p` columns.
    pub fn estimate_flip_bytes(&self, set: ResponseSet, ranks: &[usize], p: usize, sign_count: usize) -> usize {
        let Some(&largest_rank) = ranks.iter().max() else { return 0 };
        let (n, row_count) = (self.model.space.subject_count(), self.model.space.row_count());
        let (total_rank, thread_count) = (ranks.iter().sum::<usize>(), rayon::current_num_threads());
        let (block_size, block_count) = self.split_blocks(set);
        // The scores of numbers, which fill one block, are computed in f64 alone.
        let entry_bytes = if block_count > 1 { ENTRY_BYTES } else { DOUBLE_ENTRY_BYTES };
        let basis = 8 * row_count * p;
        let score_maps = 8 * total_rank * (2 * row_count + n * p) + 3 * basis;
        let entry_count = total_rank * (row_count + n + n * p / BLOCK_ROWS) + row_count * p.div_ceil(BLOCK_ROWS);
        let plan = score_maps + entry_bytes * entry_count;
        // Each further thread's allocator arena keeps the temporary matrices of the tests that it prepared.
        let temporaries = n * p * (4 * largest_rank + 24) + plan.min((thread_count - 1) * 3 * basis);
        // Each task of the parallel fold has its own totals, until it is merged with its neighbour.
        let totals = size_of::<FlipTotal>() * ranks.len() * (1 + block_count.min(5 + 3 * thread_count));
        let factors = 4 * ranks.iter().map(|&rank| triangle(rank)).sum::<usize>();
        let maps = 4 * ranks.len() * self.corpus.count_responses(set);
        let per_thread = 12 * row_count * block_size + 4 * LANE_COUNT * largest_rank * (n + FLIP_CHUNK);
        let per_sign_vector = totals + factors + 4 * n.div_ceil(WORD_BITS);
        plan + temporaries + maps + sign_count * per_sign_vector + block_count.min(thread_count) * per_thread
    }

    /// The number of responses in a block of `set`, and the number of blocks, as the CPU back end chooses them.
    fn split_blocks(&self, set: ResponseSet) -> (usize, usize) {
        let response_count = self.corpus.count_responses(set);
        let by_threads = response_count.div_ceil(4 * rayon::current_num_threads());
        let size = BLOCK_SIZE.min(BLOCK_BYTES / (8 * self.model.space.row_count())).min(by_threads);
        let size = size.max(1).next_multiple_of(LANE_COUNT);
        (size, response_count.div_ceil(size))
    }

    fn add_table(&mut self, table: &Table, entry_bytes: usize) {
        table.visit_parts(|part| {
            let entry_count = part.input_rows.len();
            self.largest_part = self.largest_part.max(entry_count);
            if part.is_temporary {
                self.largest_temporary_part = self.largest_temporary_part.max(entry_count);
            } else {
                self.table_bytes += entry_count * entry_bytes + size_of_val(&part.blocks[..]);
            }
        });
    }
}
