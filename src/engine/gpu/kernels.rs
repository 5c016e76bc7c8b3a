//! The host's side of each shader: its buffers, its parameters and its workgroups.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::pool::{BufferKind, PooledBuffer};
use super::shaders::{
    FLIPS_PER_WORKGROUP, JOB_COUNT, Kernel, LANE_COUNT, PIVOT_CAPACITY, REDUCTION_TILE, SweepParameters,
};
use super::{Gpu, lock_mutex};
use crate::Result;
use crate::engine::flips::WORD_BITS;
use crate::engine::kernels::{
    self, FLIP_CHUNK, FlipKernels, FlipReduction, Kernels, ResponseArray, RowProducts, SubjectOutput, Sweep, TableMode,
};
use crate::engine::scalar::{HostArray, Scalar};
use crate::engine::table::{BLOCK_ROWS, TablePart};
use crate::engine::{FlipTotal, Signs};
use crate::math::dense::{packed, triangle};

/// The most responses in an array, which keeps every launch within WebGPU's limit on workgroups.
const MAX_RESPONSE_COUNT: usize = 1 << 15;

/// The most loop iterations of a thread. Some drivers silently end all loops after 65,535.
const MAX_ITERATIONS: usize = 20_000;

pub(in crate::engine) struct DeviceArray {
    pub(super) buffer: PooledBuffer,
    pub(super) row_count: usize,
    pub(super) response_count: usize,
}

impl DeviceArray {
    /// Rows start at multiples of 128 bytes, unless that would double the array.
    pub(super) fn compute_stride(response_count: usize) -> usize {
        if response_count <= kernels::LANE_COUNT {
            kernels::LANE_COUNT
        } else {
            response_count.next_multiple_of(LANE_COUNT)
        }
    }

    pub(super) fn stride(&self) -> usize {
        Self::compute_stride(self.response_count)
    }

    fn locate_rows(&self, rows: &Range<usize>) -> Range<usize> {
        4 * self.stride() * rows.start..4 * self.stride() * rows.end
    }
}

impl ResponseArray for DeviceArray {
    fn row_count(&self) -> usize {
        self.row_count
    }

    fn response_count(&self) -> usize {
        self.response_count
    }
}

/// The device's copy of a value that all responses share, for as long as the value lives.
type SharedBuffers = (Weak<dyn Any + Send + Sync>, Arc<Vec<PooledBuffer>>);

pub(super) struct GpuKernels<'a> {
    pub gpu: &'a Gpu,
    /// Batches are narrow enough that no array takes more bytes than this.
    array_bytes: usize,
    /// By the address of the value.
    shared: Mutex<HashMap<usize, SharedBuffers>>,
}

/// The workgroups for `lane_count` threads along the responses, times `job_count` jobs.
pub(super) fn count_workgroups(lane_count: usize, job_count: usize) -> [usize; 3] {
    let (rows, limit) = (job_count.div_ceil(JOB_COUNT), 1 << 15);
    [lane_count.div_ceil(LANE_COUNT), rows.min(limit), rows.div_ceil(limit)]
}

pub(super) fn convert_words(values: impl IntoIterator<Item = usize>) -> Vec<u32> {
    values.into_iter().map(|value| value as u32).collect()
}

impl<'a> GpuKernels<'a> {
    pub fn new(gpu: &'a Gpu, array_bytes: usize) -> Self {
        Self { gpu, array_bytes, shared: Mutex::default() }
    }

    /// The buffers of `value`, which are uploaded on first use from the words that `encode` gives.
    pub fn get_shared<T: Any + Send + Sync>(
        &self,
        value: &Arc<T>,
        encode: impl FnOnce(&mut dyn FnMut(&[u32])),
    ) -> Arc<Vec<PooledBuffer>> {
        let (mut shared, key) = (lock_mutex(&self.shared), Arc::as_ptr(value).addr());
        if !shared.contains_key(&key) {
            shared.retain(|_, (owner, _)| owner.strong_count() > 0);
            let mut buffers = Vec::new();
            encode(&mut |words| buffers.push(self.gpu.upload_values(BufferKind::Table, words)));
            shared.insert(key, (Arc::downgrade(value) as Weak<dyn Any + Send + Sync>, Arc::new(buffers)));
        }
        Arc::clone(&shared[&key].1)
    }

    pub fn copy_array(&self, source: &DeviceArray) -> DeviceArray {
        let copy = self.allocate_array(source.row_count, source.response_count);
        self.gpu.copy_bytes(&source.buffer, source.locate_rows(&(0..source.row_count)), &copy.buffer, 0);
        copy
    }

    fn launch_subject_kernel(
        &self,
        kernel: Kernel,
        sweep: &Sweep<DeviceArray>,
        parameters: SweepParameters,
        output: &DeviceArray,
    ) {
        let groups = &sweep.objective.model.groups;
        let shared = self.get_shared(groups, |upload| {
            upload(&convert_words(groups.slices.iter().map(|slice| slice.start).chain([groups.groups.len()])));
            let records = groups
                .groups
                .iter()
                .flat_map(|group| [group.members.start, group.members.end, group.is_factored.into()]);
            upload(&convert_words(records));
            upload(&convert_words(groups.subjects.iter().copied()));
            upload(bytemuck::cast_slice(f32::get_values(&groups.factors)));
        });
        let arrays = [&sweep.residuals.summaries, &sweep.state, &sweep.fitted, output].map(|array| &array.buffer);
        let buffers: Vec<&PooledBuffer> = shared.iter().chain(arrays).collect();
        let workgroups = count_workgroups(output.response_count, groups.slices.len());
        self.gpu.launch_kernel(kernel, bytemuck::cast_slice(&[parameters]), &buffers, workgroups);
    }
}

fn describe_sweep(sweep: &Sweep<DeviceArray>) -> SweepParameters {
    let (objective, model) = (sweep.objective, sweep.objective.model);
    let tolerances = objective.get_tolerances::<f32>();
    SweepParameters {
        response_count: sweep.state.response_count as u32,
        stride: sweep.state.stride() as u32,
        p: model.dimensions.p as u32,
        q: model.space.q as u32,
        group_count: model.dimensions.group_count as u32,
        slice_count: model.dimensions.slice_count as u32,
        integrated: objective.integrated.into(),
        has_prior: objective.prior.is_some().into(),
        correlated: model.space.correlated.into(),
        max_sweep_count: tolerances.max_sweep_count,
        df: objective.df as f32,
        decrease_tolerance: tolerances.decrease as f32,
        rounding_tolerance: tolerances.rounding as f32,
        pivot_tolerance: tolerances.pivot as f32,
        ..bytemuck::Zeroable::zeroed()
    }
}

impl Kernels for GpuKernels<'_> {
    type Scalar = f32;
    type Array = DeviceArray;

    const IS_HOST: bool = false;

    fn compute_capacity(&self, row_count: usize) -> usize {
        (self.array_bytes / (4 * row_count.max(1)) / LANE_COUNT * LANE_COUNT)
            .clamp(kernels::LANE_COUNT, MAX_RESPONSE_COUNT)
    }

    fn allocate_array(&self, row_count: usize, response_count: usize) -> DeviceArray {
        let size = 4 * row_count * DeviceArray::compute_stride(response_count);
        DeviceArray { buffer: self.gpu.allocate_buffer(BufferKind::Array, size, false), row_count, response_count }
    }

    fn upload_array(
        &self,
        row_count: usize,
        response_count: usize,
        fill: impl FnOnce(&mut HostArray<f32>),
    ) -> DeviceArray {
        let stride = DeviceArray::compute_stride(response_count);
        let mut array = HostArray { values: vec![0.0; row_count * stride], stride };
        fill(&mut array);
        DeviceArray { buffer: self.gpu.upload_values(BufferKind::Array, &array.values), row_count, response_count }
    }

    fn read_rows(&self, ranges: &[(&DeviceArray, Range<usize>)]) -> Result<HostArray<f32>> {
        let bytes: Vec<_> = ranges.iter().map(|(array, rows)| (&array.buffer, array.locate_rows(rows))).collect();
        Ok(HostArray {
            values: self.gpu.read_values(&bytes)?,
            stride: ranges.first().map_or(1, |(array, _)| array.stride()),
        })
    }

    fn gather_responses(&self, sources: &[&DeviceArray], indices: &[usize]) -> DeviceArray {
        let (row_count, count) = (sources[0].row_count, indices.len());
        let output = self.allocate_array(row_count, count);
        let indices = self.gpu.upload_values(BufferKind::Array, &convert_words(indices.iter().copied()));
        for (index, source) in sources.iter().enumerate() {
            let first = index * sources[0].response_count;
            let parameters =
                convert_words([count, row_count, output.stride(), first, source.response_count, source.stride()]);
            let buffers = [&indices, &source.buffer, &output.buffer];
            self.gpu.launch_kernel(Kernel::GatherResponses, &parameters, &buffers, count_workgroups(count, row_count));
        }
        output
    }

    fn apply_table_part(&self, part: &Arc<TablePart>, mode: TableMode, input: &DeviceArray, output: &mut DeviceArray) {
        let shared = self.get_shared(part, |upload| {
            upload(&convert_words(part.blocks.iter().flat_map(|block| {
                let rows = (0..BLOCK_ROWS).map(|slot| block.rows().get(slot).copied().unwrap_or(0));
                [block.entries.start, block.entries.end, block.rows().len()].into_iter().chain(rows)
            })));
            upload(&part.input_rows);
            upload(bytemuck::cast_slice(f32::get_values(&part.weights)));
        });
        // The choice fixes the order of the sums, so it depends on the table alone.
        let (block_count, depth) = (part.blocks.len(), part.depth);
        let shares_blocks = (block_count < 64 && depth >= 32) || (depth > MAX_ITERATIONS && block_count < 1 << 16);
        let vector_count = input.stride() / 4;
        let flags = [shares_blocks, mode == TableMode::Accumulate, mode == TableMode::SumSquares].map(usize::from);
        let parameters = convert_words([vector_count, block_count].into_iter().chain(flags));
        let buffers: Vec<&PooledBuffer> = shared.iter().chain([&input.buffer, &output.buffer]).collect();
        let workgroups =
            [block_count.div_ceil(if shares_blocks { 1 } else { JOB_COUNT }), vector_count.div_ceil(LANE_COUNT), 1];
        self.gpu.launch_kernel(Kernel::ApplyTable, &parameters, &buffers, workgroups);
        // A table that is rebuilt for each product would otherwise pile up in the queue.
        if part.is_temporary {
            _ = self.gpu.submit_commands().and_then(|submission| self.gpu.wait_for_submission(submission));
        }
    }

    fn multiply_rows(&self, products: &Arc<RowProducts>, left: &DeviceArray, right: &DeviceArray) -> DeviceArray {
        let shared = self.get_shared(products, |upload| upload(products.first_rows.as_flattened()));
        let output = self.allocate_array(products.first_rows.len(), left.response_count);
        let (vector_count, [left_stride, right_stride]) = (output.stride() / 4, products.strides);
        let parameters = convert_words([vector_count, output.row_count, products.depth, left_stride, right_stride]);
        let buffers = [&shared[0], &left.buffer, &right.buffer, &output.buffer];
        self.gpu.launch_kernel(
            Kernel::MultiplyRows,
            &parameters,
            &buffers,
            count_workgroups(vector_count, output.row_count),
        );
        output
    }

    fn compute_weights(&self, sweep: &mut Sweep<DeviceArray>) {
        let kernel = Kernel::ComputeWeights(sweep.objective.model.dimensions.q);
        self.launch_subject_kernel(kernel, sweep, describe_sweep(sweep), &sweep.features);
    }

    fn invert_system(&self, sweep: &mut Sweep<DeviceArray>) {
        let (matrices, size) = (&sweep.objective.matrices, sweep.objective.model.dimensions.p + 1);
        let shared = self.get_shared(matrices, |upload| upload(bytemuck::cast_slice(f32::get_values(matrices))));
        let lane_count: usize = (1 << (PIVOT_CAPACITY / size).max(1).ilog2()).min(LANE_COUNT);
        let pivot_count = (MAX_ITERATIONS / (size * size.div_ceil(LANE_COUNT * JOB_COUNT / lane_count))).max(1);
        let buffers = [&shared[0], &sweep.residuals.border.buffer, &sweep.state.buffer, &sweep.system.buffer];
        for first_pivot in (0..(size - 1).max(1)).step_by(pivot_count) {
            let parameters = SweepParameters {
                lane_count: lane_count as u32,
                first_pivot: first_pivot as u32,
                end_pivot: (first_pivot + pivot_count).min(size - 1) as u32,
                ..describe_sweep(sweep)
            };
            let workgroups = [sweep.state.response_count.div_ceil(lane_count), 1, 1];
            self.gpu.launch_kernel(Kernel::InvertSystem, bytemuck::cast_slice(&[parameters]), &buffers, workgroups);
        }
    }

    fn sum_derivatives(&self, sweep: &mut Sweep<DeviceArray>, integrated: bool) {
        let parameters = SweepParameters { integrated: integrated.into(), ..describe_sweep(sweep) };
        self.launch_subject_kernel(
            Kernel::SumDerivatives(sweep.objective.model.dimensions.q),
            sweep,
            parameters,
            &sweep.sums,
        );
    }

    fn advance_descents(&self, sweep: &mut Sweep<DeviceArray>) {
        let kernel = Kernel::AdvanceDescents(sweep.objective.model.dimensions.q);
        let buffers = [&sweep.system, &sweep.sums, &sweep.fitted, &sweep.residuals.border, &sweep.state]
            .map(|array| &array.buffer);
        let workgroups = count_workgroups(sweep.state.response_count, 1);
        self.gpu.launch_kernel(kernel, bytemuck::cast_slice(&[describe_sweep(sweep)]), &buffers, workgroups);
    }

    fn compute_subject_outputs(&self, sweep: &Sweep<DeviceArray>, kind: SubjectOutput, output: &mut DeviceArray) {
        let q = sweep.objective.model.dimensions.q;
        let direction = match kind {
            SubjectOutput::RandomEffects => triangle(q),
            SubjectOutput::FeatureDerivative(a, b) => packed(a, b),
        };
        let parameters = SweepParameters { direction: direction as u32, ..describe_sweep(sweep) };
        self.launch_subject_kernel(Kernel::ComputeSubjectOutputs(q), sweep, parameters, output);
    }
}

/// The low and the high word of a sum, and the bits of a maximum.
type TotalWords = [u32; 3];

impl FlipKernels for GpuKernels<'_> {
    type Totals = (PooledBuffer, usize);

    fn allocate_totals(&self, count: usize) -> Self::Totals {
        (self.gpu.upload_bytes(BufferKind::Array, count * size_of::<TotalWords>(), |mut bytes| bytes.fill(0)), count)
    }

    fn read_totals(&self, (buffer, count): Self::Totals) -> Result<Vec<FlipTotal>> {
        let words: Vec<TotalWords> = self.gpu.read_values(&[(&buffer, 0..count * size_of::<TotalWords>())])?;
        let decode = |[low, high, maximum]: TotalWords| FlipTotal {
            sum: u64::from(high) << 32 | u64::from(low),
            maximum: f32::from_bits(maximum),
        };
        Ok(words.into_iter().map(decode).collect())
    }

    fn sum_flipped_scores(&self, signs: &Signs, flips: Range<usize>, scores: &DeviceArray) -> DeviceArray {
        // One buffer for each chunk of flips.
        let shared = self.get_shared(&signs.words, |upload| {
            (0..signs.count).step_by(FLIP_CHUNK).for_each(|first_flip| upload(&encode_signs(signs, first_flip)));
        });
        let (column_count, vector_count) = (scores.row_count / signs.subject_count, scores.stride() / 4);
        let output = self.allocate_array(column_count * flips.len(), scores.response_count);
        let parameters = convert_words([vector_count, signs.subject_count, flips.len()]);
        let buffers = [&shared[flips.start / FLIP_CHUNK], &scores.buffer, &output.buffer];
        let workgroups =
            [flips.len().div_ceil(FLIPS_PER_WORKGROUP), scores.response_count.div_ceil(LANE_COUNT), column_count];
        self.gpu.launch_kernel(Kernel::SumFlippedScores, &parameters, &buffers, workgroups);
        output
    }

    fn reduce_flips(
        &self,
        reduction: &FlipReduction<DeviceArray>,
        map_count: usize,
        totals: &mut Self::Totals,
    ) -> DeviceArray {
        let FlipReduction { rank, factors, flips, sums, score_squares, mask, first_total } = reduction;
        let shared = self.get_shared(factors, |upload| {
            factors.chunks(FLIP_CHUNK * triangle(*rank)).for_each(|chunk| upload(bytemuck::cast_slice(chunk)));
        });
        let (maps, vector_count) = (self.allocate_array(map_count, sums.response_count), sums.stride() / 4);
        let parameters = convert_words([vector_count, *rank, flips.len(), map_count, first_total + flips.start]);
        let factors = &shared[flips.start / FLIP_CHUNK];
        let buffers = [factors, &sums.buffer, &score_squares.buffer, &mask.buffer, &totals.0, &maps.buffer];
        self.gpu.launch_kernel(
            Kernel::ReduceFlips,
            &parameters,
            &buffers,
            [vector_count.div_ceil(REDUCTION_TILE), flips.len(), 1],
        );
        maps
    }
}

/// The `codes` of `flip.wgsl`, for the [`FLIP_CHUNK`] flips from `first_flip` on.
fn encode_signs(signs: &Signs, first_flip: usize) -> Vec<u32> {
    let mut codes = vec![0; signs.subject_count.div_ceil(8) * FLIP_CHUNK / 4];
    let get_words = |index: usize| signs.words.chunks(signs.count).nth(index).map(|words| &words[first_flip..]);
    for (index, codes) in bytemuck::cast_slice_mut::<u32, u8>(&mut codes).chunks_mut(FLIP_CHUNK).enumerate() {
        let (word, shift) = (8 * index / WORD_BITS, 8 * index % WORD_BITS);
        let low = get_words(word).unwrap_or_default();
        // Bits past the last subject meet scores of zero.
        for ((code, low), high) in codes.iter_mut().zip(low).zip(get_words(word + 1).unwrap_or(low)) {
            let bits = (low >> shift | high << (WORD_BITS - shift)) as u8;
            *code = if bits & 0x80 == 0 { bits } else { bits ^ 0x7f };
        }
    }
    codes
}
