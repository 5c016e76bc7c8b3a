//! The operations that each back end implements: in `cpu/` with SIMD, and in `shaders/` with WGSL.
//!
//! An array has rows of one value for each response of a batch. No kernel mixes responses, apart from the totals of
//! sign flips, which are integers. So no result depends on how responses are batched.

use std::ops::Range;
use std::sync::Arc;

use super::flips::{FlipTotal, Signs};
use super::objective::Objective;
use super::scalar::{HostArray, Scalar};
use super::table::{Table, TablePart};
use crate::Result;

/// Batches start at multiples of this many responses, which is also the width of the CPU's arrays.
pub(super) const LANE_COUNT: usize = 16;

/// The number of sign flips whose sums are held at once.
pub(super) const FLIP_CHUNK: usize = 1024;

/// The dimensions of an array.
pub(super) trait ResponseArray {
    fn row_count(&self) -> usize;

    fn response_count(&self) -> usize;
}

/// What a table does with its input and its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TableMode {
    Overwrite,
    Accumulate,
    /// Overwrites the output with weighted sums of the squared input.
    SumSquares,
}

/// Dot products between the rows of two arrays: output row r is Σ_k left[l + k · s] · right[m + k · t], for
/// `first_rows[r]` = [l, m], `strides` = [s, t] and k below `depth`.
pub(super) struct RowProducts {
    pub first_rows: Vec<[u32; 2]>,
    pub strides: [usize; 2],
    pub depth: usize,
}

/// The responses of a batch, less their least-squares fit.
pub(super) struct Residuals<A> {
    /// In the rows of the summary space.
    pub summaries: A,
    pub border: A,
}

/// The working arrays of a sweep. `layout.rs` describes their rows.
pub(super) struct Sweep<'a, A> {
    pub objective: &'a Objective<'a>,
    pub residuals: &'a Residuals<A>,
    pub state: A,
    /// Each group's weights on its design rows.
    pub features: A,
    /// Each subject's terms, for a back end that stores them between the two passes.
    pub subject_terms: A,
    /// The same for one slice within the second pass.
    pub slice_terms: A,
    /// Whether anything reads `subject_terms`.
    pub has_second_pass: bool,
    pub system: A,
    /// Each group's D A D' and D δ.
    pub fitted: A,
    /// The sums of each slice.
    pub sums: A,
}

/// What [`Kernels::compute_subject_outputs`] writes.
#[derive(Clone, Copy)]
pub(super) enum SubjectOutput {
    /// Δ e_i, for each subject and random column.
    RandomEffects,
    /// Minus the derivative of the features by this entry (row, column) of Δ in its eigenbasis.
    FeatureDerivative(usize, usize),
}

/// The kernels of a fit. A device may queue them until [`Self::read_rows`], which reports any failure.
pub(super) trait Kernels: Sync {
    type Scalar: Scalar;
    type Array: ResponseArray;

    /// Whether reading an array costs so little that descents are checked after every sweep.
    const IS_HOST: bool;

    /// The most responses in an array of `row_count` rows: a multiple of [`LANE_COUNT`].
    fn compute_capacity(&self, row_count: usize) -> usize;

    /// An array with unspecified contents.
    fn allocate_array(&self, row_count: usize, response_count: usize) -> Self::Array;

    /// An array of zeros that `fill` has changed.
    fn upload_array(
        &self,
        row_count: usize,
        response_count: usize,
        fill: impl FnOnce(&mut HostArray<Self::Scalar>),
    ) -> Self::Array;

    /// The given rows of arrays of equal width, one range after another.
    fn read_rows(&self, ranges: &[(&Self::Array, Range<usize>)]) -> Result<HostArray<Self::Scalar>>;

    /// The responses with these `indices` in the concatenation of `sources`, of which only the last may be narrower.
    fn gather_responses(&self, sources: &[&Self::Array], indices: &[usize]) -> Self::Array;

    fn apply_table_part(&self, part: &Arc<TablePart>, mode: TableMode, input: &Self::Array, output: &mut Self::Array);

    fn multiply_rows(&self, products: &Arc<RowProducts>, left: &Self::Array, right: &Self::Array) -> Self::Array;

    /// The first pass over the subjects: writes `features` at the trial point.
    fn compute_weights(&self, sweep: &mut Sweep<Self::Array>);

    /// Completes `system` with the part within subjects and the prior, and turns [H b; b' c] into [−A δ; δ' rss].
    fn invert_system(&self, sweep: &mut Sweep<Self::Array>);

    /// The second pass: writes `sums`. Unless α is `integrated` out, G̃ is G.
    fn sum_derivatives(&self, sweep: &mut Sweep<Self::Array>, integrated: bool);

    /// Accepts or rejects the trial point, and ends the descent or chooses the next.
    fn advance_descents(&self, sweep: &mut Sweep<Self::Array>);

    /// A variant of the second pass for a descent that has ended.
    fn compute_subject_outputs(&self, sweep: &Sweep<Self::Array>, kind: SubjectOutput, output: &mut Self::Array);

    fn apply_table(&self, table: &Table, mode: TableMode, input: &Self::Array, output: &mut Self::Array) {
        table.visit_parts(|part| self.apply_table_part(part, mode, input, output));
    }

    /// The product of `table`, which has `row_count` rows, with `input`.
    fn multiply_table(&self, table: &Table, row_count: usize, input: &Self::Array) -> Self::Array {
        let mut output = self.allocate_array(row_count, input.response_count());
        self.apply_table(table, TableMode::Overwrite, input, &mut output);
        output
    }
}

/// One test's flipped sums, for one chunk of flips.
pub(super) struct FlipReduction<'a, A> {
    pub rank: usize,
    /// The packed whitening factor of every flip.
    pub factors: &'a Arc<Vec<f32>>,
    pub flips: Range<usize>,
    /// Column, then flip.
    pub sums: &'a A,
    /// Σ_i ‖s_i‖².
    pub score_squares: &'a A,
    /// One for a response that takes part, else zero.
    pub mask: &'a A,
    /// The index of this test's flip 0 in the totals.
    pub first_total: usize,
}

/// The kernels of sign flips.
pub(super) trait FlipKernels: Kernels<Scalar = f32> {
    type Totals;

    fn allocate_totals(&self, count: usize) -> Self::Totals;

    fn read_totals(&self, totals: Self::Totals) -> Result<Vec<FlipTotal>>;

    /// S = Σ_i f_i s_i for each column of `scores` (column, then subject) and each of at most [`FLIP_CHUNK`] `flips`.
    fn sum_flipped_scores(&self, signs: &Signs, flips: Range<usize>, scores: &Self::Array) -> Self::Array;

    /// Adds z² to `totals`, and returns z for the first `map_count` flips.
    fn reduce_flips(
        &self,
        reduction: &FlipReduction<Self::Array>,
        map_count: usize,
        totals: &mut Self::Totals,
    ) -> Self::Array;
}
