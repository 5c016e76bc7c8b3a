//! The corpus on the GPU: blocks of summaries that stay on the device, or are sent again if its memory is too small.
//!
//! The host refits in f64 the responses that f32 cannot resolve, and audits a sample of the others.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nalgebra::DMatrix;

use super::kernels::{DeviceArray, GpuKernels};
use super::pool::{BufferKind, PooledBuffer};
use super::upload::project_scans;
use super::{Gpu, audit, lock_mutex};
use crate::engine::backend::{Backend, SINGLE_VARIANCE_RANGE, is_accurate_in_single_precision, merge_totals};
use crate::engine::cpu::CpuBackend;
use crate::engine::fit::FitsMut;
use crate::engine::kernels::{FlipKernels, Kernels, LANE_COUNT};
use crate::engine::responses::{ResponseBlock, split_range};
use crate::engine::stages::{FitPlan, FlipPlan, evaluate_fits, find_optima, prepare_batch, split_maps};
use crate::engine::table::Table;
use crate::engine::{Engine, Fits, FlipStatistics, ResponseSet, Status, Variances};
use crate::{Observer, Result};

/// The sizes of the largest working array, in order of preference, and the number of such arrays that must fit.
const ARRAY_BYTES: [usize; 3] = [512 << 20, 128 << 20, 16 << 20];
const WORKING_ARRAY_COUNT: usize = 12;

/// Noise that is smaller than this fraction of the data is too near their rounding error in f32.
const MIN_RELATIVE_NOISE: f64 = 1e-4;

/// Whether summaries in f32 keep enough digits of noise of this variance, in data of this mean square.
fn is_resolved(residual_variance: f64, mean_square: f64) -> bool {
    residual_variance > MIN_RELATIVE_NOISE.powi(2) * mean_square && SINGLE_VARIANCE_RANGE.contains(&residual_variance)
}

/// Consecutive columns of one field, and the normal displacements of the same vertices.
struct DeviceBlock {
    columns: ResponseBlock,
    normals: Option<Range<usize>>,
    /// The summaries of the columns and of any normals, unless the block is streamed.
    resident: Option<Vec<DeviceArray>>,
}

impl DeviceBlock {
    fn locate_responses(&self, set: ResponseSet) -> Option<Range<usize>> {
        match set {
            ResponseSet::Columns => Some(self.columns.global.clone()),
            ResponseSet::Normals => self.normals.clone(),
        }
    }
}

pub(in crate::engine) struct GpuBackend<'a> {
    engine: &'a Engine,
    kernels: GpuKernels<'a>,
    host: Arc<CpuBackend<'a>>,
    blocks: Vec<DeviceBlock>,
    /// Whether a fit has found a response that is not [resolved](is_resolved). The host then computes the scores.
    has_unresolved_noise: AtomicBool,
}

impl<'a> GpuBackend<'a> {
    /// Uploads the scans of every block that has room on the device.
    pub fn new(engine: &'a Engine, gpu: &'a Gpu, host: Arc<CpuBackend<'a>>) -> Result<Self> {
        let (space, responses) = (&host.space, &host.responses);
        gpu.compile_pipelines(space.q)?;
        // The working arrays' memory is held while the summaries take theirs.
        let reserve = |bytes: usize| {
            Some((bytes, (0..WORKING_ARRAY_COUNT).map(|_| gpu.try_create_buffer(bytes)).collect::<Option<Vec<_>>>()?))
        };
        let reservation = ARRAY_BYTES.into_iter().filter(|&bytes| bytes <= gpu.binding_limit).find_map(reserve);
        let array_bytes = reservation.as_ref().map_or(ARRAY_BYTES[ARRAY_BYTES.len() - 1], |(bytes, _)| *bytes);
        *lock_mutex(&gpu.pool_bytes) = array_bytes * WORKING_ARRAY_COUNT / 2;
        let kernels = GpuKernels::new(gpu, array_bytes);

        let longest_chunk = space.chunks.iter().map(|chunk| space.locate_scans(chunk).len()).max().unwrap_or(0);
        let capacity =
            kernels.compute_capacity(space.row_count().max(longest_chunk)).min(engine.chunk_size.unwrap_or(usize::MAX));
        // Blocks are of equal size, and hold whole batches of vertices.
        let multiple = 3 * LANE_COUNT;
        let blocks = responses.split_blocks(ResponseSet::Columns, |field| {
            let block_count = field.offsets.len().div_ceil((capacity / multiple).max(1) * multiple);
            field.offsets.len().div_ceil(block_count.max(1)).next_multiple_of(multiple)
        });
        let (mut free_bytes, mut next_normal) = (engine.gpu_memory_limit.unwrap_or(usize::MAX), 0);
        let mut allocate_resident = |response_count: usize| {
            let size = 4 * space.row_count() * DeviceArray::compute_stride(response_count);
            free_bytes = free_bytes.checked_sub(size).filter(|_| reservation.is_some())?;
            let buffer =
                PooledBuffer { buffer: gpu.try_create_buffer(size)?, kind: BufferKind::Array, pool: Arc::default() };
            Some(DeviceArray { buffer, row_count: space.row_count(), response_count })
        };
        let allocate_block = |columns: ResponseBlock| {
            let has_normals = !responses.fields[columns.field].normals.is_empty();
            let normals = has_normals.then(|| next_normal..next_normal + columns.local.len() / 3);
            next_normal += normals.as_ref().map_or(0, Range::len);
            let resident = [columns.local.len()]
                .into_iter()
                .chain(normals.as_ref().map(Range::len))
                .map(&mut allocate_resident)
                .collect();
            DeviceBlock { columns, normals, resident }
        };
        let blocks: Vec<DeviceBlock> = blocks.into_iter().map(allocate_block).collect();
        drop(reservation);
        for block in &blocks {
            if let Some(resident) = &block.resident {
                let outputs: Vec<_> = [ResponseSet::Columns, ResponseSet::Normals].into_iter().zip(resident).collect();
                project_scans(&kernels, space, responses, &block.columns, &outputs)?;
            }
        }
        Ok(Self { engine, kernels, host: Arc::clone(&host), blocks, has_unresolved_noise: AtomicBool::new(false) })
    }

    fn list_blocks(&self, set: ResponseSet) -> (Vec<&DeviceBlock>, Vec<Range<usize>>) {
        self.blocks.iter().filter_map(|block| Some((block, block.locate_responses(set)?))).unzip()
    }

    /// Calls `visit` with the summaries of each batch of `block` whose arrays of `row_count` rows fit, and with the
    /// batch's range in the block.
    fn visit_batches(
        &self,
        block: &DeviceBlock,
        set: ResponseSet,
        row_count: usize,
        mut visit: impl FnMut(&DeviceArray, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (space, count) = (&self.host.space, block.locate_responses(set).map_or(0, |responses| responses.len()));
        let streamed;
        let summaries = match &block.resident {
            Some(resident) => &resident[usize::from(set == ResponseSet::Normals)],
            None => {
                streamed = self.kernels.allocate_array(space.row_count(), count);
                project_scans(&self.kernels, space, &self.host.responses, &block.columns, &[(set, &streamed)])?;
                &streamed
            }
        };
        let batch_count = count.div_ceil(self.kernels.compute_capacity(row_count));
        if batch_count == 1 {
            return visit(summaries, 0..count);
        }
        split_range(0..count, count.div_ceil(batch_count).next_multiple_of(LANE_COUNT))
            .try_for_each(|own| visit(&self.kernels.gather_responses(&[summaries], &Vec::from_iter(own.clone())), own))
    }

    /// Fits the `responses` of one block, and returns those that need f64, each with its mean square.
    fn fit_block(
        &self,
        plan: &FitPlan,
        block: &DeviceBlock,
        responses: &Range<usize>,
        mut fits: FitsMut,
    ) -> Result<Vec<(usize, f64)>> {
        let (kernels, mut flagged) = (&self.kernels, Vec::new());
        self.visit_batches(block, plan.request.set, plan.count_rows(), |summaries, own| {
            let indices = Vec::from_iter(responses.start + own.start..responses.start + own.end);
            let batch = prepare_batch(kernels, plan, kernels.copy_array(summaries), &indices, MIN_RELATIVE_NOISE)?;
            let get_start = |lane: usize| plan.request.starts.map(|starts| starts[indices[lane]]);
            let optima = find_optima(kernels, plan, &[&batch.residuals], &batch.summaries, get_start, |_| true)?;
            for ((&index, summary), optimum) in indices.iter().zip(&batch.summaries).zip(&optima) {
                let is_accurate = is_resolved(optimum.point.residual_variance(), summary.mean_square)
                    && is_accurate_in_single_precision(summary, optimum);
                flagged.extend((!is_accurate).then_some((index, summary.mean_square)));
            }
            evaluate_fits(kernels, plan, &batch, &indices, &optima, fits.split_front(indices.len()))
        })?;
        Ok(flagged)
    }
}

/// Runs `work` on two of `tasks` at a time, so that the host's part of one overlaps the device's part of the other.
fn run_overlapped<T: Send, U: Send>(mut tasks: Vec<T>, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let second_half = tasks.split_off(tasks.len().div_ceil(2));
    let run = |tasks: Vec<T>| tasks.into_iter().map(&work).collect::<Result<Vec<U>>>();
    let (first, second) = rayon::join(|| run(tasks), || run(second_half));
    Ok(first?.into_iter().chain(second?).collect())
}

impl Backend for GpuBackend<'_> {
    fn fit_responses(&self, plan: &FitPlan, observer: &dyn Observer) -> Result<Fits> {
        let (request, (blocks, ranges)) = (plan.request, self.list_blocks(plan.request.set));
        let mut fits = Fits::new(request, self.host.responses.count_responses(request.set));
        let sample = audit::choose_sample(fits.response_count());
        let refit = |indices: &[usize]| {
            let starts: Option<Vec<_>> = request.starts.map(|all| indices.iter().map(|&index| all[index]).collect());
            self.host.refit_responses(plan, indices, starts.as_deref())
        };
        let mut rest = fits.as_mut();
        let tasks: Vec<_> =
            blocks.into_iter().zip(&ranges).map(|(block, own)| (block, own, rest.split_front(own.len()))).collect();
        let fit_task = |(block, responses, fits): (_, &Range<usize>, _)| {
            self.fit_block(plan, block, responses, fits).inspect(|_| observer.advance(responses.len()))
        };
        let (flagged, expected) = rayon::join(|| run_overlapped(tasks, fit_task), || refit(&sample));

        let (flagged, mean_squares): (Vec<usize>, Vec<f64>) = flagged?.into_iter().flatten().unzip();
        let refits = refit(&flagged)?;
        flagged.iter().enumerate().for_each(|(position, &index)| fits.copy_response(index, &refits, position));
        self.engine
            .refit_count
            .fetch_add(refits.status.iter().filter(|&&status| status != Status::Constant).count(), Ordering::Relaxed);
        let loses_digits = |((variances, &status), &mean_square): ((&Variances, &Status), &f64)| {
            status != Status::Constant
                && !is_resolved(variances.residual_variance() / self.host.responses.unit.powi(2), mean_square)
        };
        if refits.variances.iter().zip(&refits.status).zip(&mean_squares).any(loses_digits) {
            self.has_unresolved_noise.store(true, Ordering::Relaxed);
        }
        audit::check_fits(&self.host, plan, &fits, &sample, &expected?)?;
        Ok(fits)
    }

    fn compute_flip_statistics(&self, plan: &FlipPlan, observer: &dyn Observer) -> Result<Vec<FlipStatistics>> {
        if self.has_unresolved_noise.load(Ordering::Relaxed) {
            return self.host.compute_flip_statistics(plan, observer);
        }
        let (kernels, set, flip_count) = (&self.kernels, plan.request.set, plan.request.signs.count());
        let (blocks, ranges) = self.list_blocks(set);
        let mut statistics = plan.allocate_statistics(self.host.responses.count_responses(set));
        let flip_block = |((block, responses), mut maps): ((_, &Range<usize>), Vec<&mut [f32]>)| {
            let mut totals = kernels.allocate_totals(plan.count_totals());
            self.visit_batches(block, set, plan.count_rows(), |summaries, own| {
                let (scores, batch) =
                    (plan.compute_scores(kernels, summaries), responses.start + own.start..responses.start + own.end);
                plan.flip_scores(kernels, scores, (batch, flip_count), &mut totals, (&mut maps, own.start))
            })?;
            observer.advance(responses.len());
            kernels.read_totals(totals)
        };
        let sample = audit::choose_neighbours(self.host.responses.count_responses(set));
        let tasks: Vec<_> = blocks.into_iter().zip(&ranges).zip(split_maps(&mut statistics, &ranges)).collect();
        let (totals, expected) = rayon::join(
            || run_overlapped(tasks, flip_block),
            || self.host.compute_observed_statistics(plan, sample.clone()),
        );
        totals?.iter().for_each(|totals| merge_totals(&mut statistics, totals));
        audit::check_statistics(&statistics, sample, &expected?)?;
        Ok(statistics)
    }

    fn apply_weights(&self, set: ResponseSet, table: &Table, row_count: usize) -> Result<DMatrix<f64>> {
        if self.has_unresolved_noise.load(Ordering::Relaxed) {
            return self.host.apply_weights(set, table, row_count);
        }
        let mut values = Vec::new();
        for block in self.list_blocks(set).0 {
            self.visit_batches(block, set, row_count, |summaries, own| {
                let products = self.kernels.multiply_table(table, row_count, summaries);
                let products = self.kernels.read_rows(&[(&products, 0..row_count)])?;
                (0..own.len()).for_each(|lane| values.extend((0..row_count).map(|row| products.get_value(row, lane))));
                Ok(())
            })?;
        }
        Ok(DMatrix::from_vec(row_count, self.host.responses.count_responses(set), values))
    }
}
