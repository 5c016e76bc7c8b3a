//! Block-sparse matrices that multiply every response at once.
//!
//! Every linear step of a fit or a sign flip is such a table, built on the host from the design. One product kernel
//! then serves them all, whatever the number of fixed columns, and skips the zeros of indicator columns.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::scalar::Constants;

/// The number of output rows that share a list of input rows.
pub(super) const BLOCK_ROWS: usize = 8;

/// A part ends once it has this many entries or blocks, so that its weights fit in a 128 MiB GPU binding.
const PART_ENTRY_LIMIT: usize = 1 << 19;
const PART_BLOCK_LIMIT: usize = 1 << 17;

/// [`Table::with_memory_limit`] stores this many parts, and rebuilds the others for each product.
const STORED_PART_LIMIT: usize = 8;

/// The most bytes that one table keeps in host memory.
pub(super) const TABLE_BYTE_LIMIT: usize = STORED_PART_LIMIT * 2 * PART_ENTRY_LIMIT * ENTRY_BYTES;
/// An input row, and its weights in both precisions.
pub(super) const ENTRY_BYTES: usize = 4 + 12 * BLOCK_ROWS;

/// The entries of one block.
#[derive(Default)]
pub(super) struct Entries {
    input_rows: Vec<u32>,
    weights: Vec<f64>,
}

impl Entries {
    /// Adds `input_row` to each of `rows` with the given weight, unless all weights are zero.
    #[inline]
    pub fn push_entry<R: Copy>(&mut self, input_row: usize, rows: &[R], get_weight: impl Fn(R) -> f64) {
        let weights: [f64; BLOCK_ROWS] = std::array::from_fn(|slot| rows.get(slot).map_or(0.0, |&row| get_weight(row)));
        if weights != [0.0; BLOCK_ROWS] {
            self.input_rows.push(input_row as u32);
            self.weights.extend(weights);
        }
    }
}

/// Up to [`BLOCK_ROWS`] output rows, with their range of entries.
#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    rows: [usize; BLOCK_ROWS],
    row_count: usize,
    pub entries: Range<usize>,
}

impl Block {
    #[inline(always)]
    pub fn rows(&self) -> &[usize] {
        &self.rows[..self.row_count]
    }
}

/// The blocks that one kernel launch computes.
#[derive(Debug)]
pub(super) struct TablePart {
    pub blocks: Vec<Block>,
    /// For each entry, the input row and [`BLOCK_ROWS`] weights.
    pub input_rows: Vec<u32>,
    pub weights: Constants,
    /// The most entries of a block.
    pub depth: usize,
    /// Whether it is built for one product only.
    pub is_temporary: bool,
}

type FillBlock<'a> = dyn Fn(&[usize], &mut Entries) + Send + Sync + 'a;

/// A linear map from the rows of one array to some rows of another.
#[derive(Default)]
pub(super) struct Table {
    stored: Vec<Arc<TablePart>>,
    /// The blocks that are not stored, the most entries of a block, and the function that fills one.
    deferred: Option<(Vec<Block>, usize, Box<FillBlock<'static>>)>,
}

impl Table {
    /// The output rows are given as `runs` of rows with similar zeros. `fill_block` lists the entries of some rows of
    /// one run, of which there are at most `depth`.
    pub fn new<R: IntoIterator<Item = usize>>(
        runs: impl IntoIterator<Item = R>,
        depth: usize,
        fill_block: impl Fn(&[usize], &mut Entries) + Send + Sync,
    ) -> Self {
        Self {
            stored: build_parts(&mut &split_runs(runs)[..], depth, &fill_block).map(Arc::new).collect(),
            deferred: None,
        }
    }

    /// The same for a table that may be far larger than the design.
    pub fn with_memory_limit<R: IntoIterator<Item = usize>>(
        runs: impl IntoIterator<Item = R>,
        depth: usize,
        fill_block: impl Fn(&[usize], &mut Entries) + Send + Sync + 'static,
    ) -> Self {
        let blocks = split_runs(runs);
        let mut remaining = &blocks[..];
        let stored = build_parts(&mut remaining, depth, &fill_block).take(STORED_PART_LIMIT).map(Arc::new).collect();
        let deferred = (!remaining.is_empty()).then(|| (remaining.to_vec(), depth, Box::new(fill_block) as _));
        Self { stored, deferred }
    }

    /// The table whose weight of an input row in an output row is `get_weight(output_row, input_row)`.
    pub fn from_weights<R: IntoIterator<Item = usize>>(
        runs: impl IntoIterator<Item = R>,
        input_rows: Range<usize>,
        get_weight: impl Fn(usize, usize) -> f64 + Send + Sync,
    ) -> Self {
        Self::new(runs, input_rows.len(), |rows, entries| {
            input_rows
                .clone()
                .for_each(|input_row| entries.push_entry(input_row, rows, |row| get_weight(row, input_row)));
        })
    }

    /// The table that sets each of `rows` to the plain sum of its input rows, of which there are at most `depth`.
    pub fn from_sums<I: IntoIterator<Item = usize>>(
        rows: Range<usize>,
        depth: usize,
        list_input_rows: impl Fn(usize) -> I + Send + Sync,
    ) -> Self {
        Self::new([rows], BLOCK_ROWS * depth, |rows, entries| {
            for &target in rows {
                for input_row in list_input_rows(target) {
                    entries.push_entry(input_row, rows, |row| f64::from(row == target));
                }
            }
        })
    }

    pub fn visit_parts(&self, mut visit: impl FnMut(&Arc<TablePart>)) {
        self.stored.iter().for_each(&mut visit);
        if let Some((blocks, depth, fill_block)) = &self.deferred {
            build_parts(&mut &blocks[..], *depth, fill_block)
                .for_each(|part| visit(&Arc::new(TablePart { is_temporary: true, ..part })));
        }
    }
}

fn split_runs<R: IntoIterator<Item = usize>>(runs: impl IntoIterator<Item = R>) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for (index, row) in runs.into_iter().flat_map(|run| run.into_iter().enumerate()) {
        if index % BLOCK_ROWS == 0 {
            blocks.push(Block::default());
        }
        let block = blocks.last_mut().expect("a block was started");
        block.rows[block.row_count] = row;
        block.row_count += 1;
    }
    blocks
}

/// Builds parts on demand, and advances `remaining` past their blocks.
fn build_parts(remaining: &mut &[Block], depth: usize, fill_block: &FillBlock) -> impl Iterator<Item = TablePart> {
    const ENTRIES_PER_TASK: usize = 1 << 12;
    let count_blocks = move |entry_count: usize| (entry_count / depth.max(1)).clamp(1, PART_BLOCK_LIMIT);
    let fill = move |block: &Block| {
        let mut entries = Entries::default();
        fill_block(block.rows(), &mut entries);
        entries
    };
    std::iter::from_fn(move || {
        let (mut blocks, mut filled, mut entry_count) = (Vec::new(), Vec::<Entries>::new(), 0);
        while !remaining.is_empty() && entry_count < PART_ENTRY_LIMIT && blocks.len() < PART_BLOCK_LIMIT {
            let next = remaining.split_off(..count_blocks(PART_ENTRY_LIMIT).min(remaining.len()))?;
            filled.par_extend(next.par_iter().with_min_len(count_blocks(ENTRIES_PER_TASK)).map(fill));
            for (block, entries) in next.iter().zip(&filled[blocks.len()..]) {
                blocks.push(Block { entries: entry_count..entry_count + entries.input_rows.len(), ..*block });
                entry_count += entries.input_rows.len();
            }
        }
        let (input_rows, weights): (Vec<_>, Vec<_>) =
            filled.into_iter().map(|entries| (entries.input_rows, entries.weights)).unzip();
        let depth = input_rows.iter().map(Vec::len).max()?;
        Some(TablePart {
            blocks,
            input_rows: input_rows.concat(),
            weights: weights.concat().into(),
            depth,
            is_temporary: false,
        })
    })
}

/// The distinct `indices`, in ascending order.
pub(super) fn collect_sorted(indices: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut indices: Vec<usize> = indices.collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}
