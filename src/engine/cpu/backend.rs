//! The corpus on the CPU: blocks of responses in parallel, with descents in f32 and every result evaluated in f64.

use std::sync::Arc;

use fearless_simd::Level;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::CpuKernels;
use super::cache::SummaryCache;
use super::lanes::Panel;
use super::project::project_scans;
use crate::engine::backend::{Backend, is_accurate_in_single_precision, merge_totals};
use crate::engine::fit::FitsMut;
use crate::engine::kernels::{FlipKernels, Kernels, LANE_COUNT, Residuals};
use crate::engine::responses::{ResponseBlock, Values, split_range};
use crate::engine::stages::{FitPlan, FlipPlan, PreparedBatch, evaluate_fits, find_optima, prepare_batch, split_maps};
use crate::engine::table::Table;
use crate::engine::{Criterion, Fits, FlipStatistics, ResponseSet, Responses, SummarySpace, Variances};
use crate::{Observer, Result};

/// The usual number of responses in a block: enough to refill the lanes that descents leave early.
pub(in crate::engine) const BLOCK_SIZE: usize = 8 * LANE_COUNT;
/// A block is smaller where its summaries would take more bytes than this.
pub(in crate::engine) const BLOCK_BYTES: usize = 16 << 20;

/// Summaries are kept between stages up to this many bytes plus half the size of the scans. Others are computed again.
pub(in crate::engine) const SUMMARY_CACHE_BYTES: usize = 100_000_000;

/// A residual this much smaller than a summary in f32 is rounding error.
const SINGLE_ROUNDING: f64 = 1e-6;

/// The blocks of one response set, each with room for its summaries if they are kept.
type Blocks = Vec<(ResponseBlock, Option<SummaryCache>)>;

pub(in crate::engine) struct CpuBackend<'a> {
    level: Level,
    pub space: Arc<SummarySpace>,
    pub responses: Responses<'a>,
    /// Whether the scans are in f32, so that summaries in f32 lose no digit that matters.
    is_single_precision: bool,
    columns: Blocks,
    normals: Blocks,
}

impl<'a> CpuBackend<'a> {
    pub fn new(level: Level, space: &Arc<SummarySpace>, responses: Responses<'a>, chunk_size: Option<usize>) -> Self {
        let is_single_precision = responses.fields.iter().all(|field| matches!(field.values, Values::Single(_)));
        let column_count = responses.count_responses(ResponseSet::Columns);
        let mut free_bytes =
            if is_single_precision { SUMMARY_CACHE_BYTES + 2 * space.scan_count * column_count } else { 0 };
        let mut split_set = |set: ResponseSet| -> Blocks {
            let by_threads = responses.count_responses(set).div_ceil(4 * rayon::current_num_threads());
            let size = chunk_size.unwrap_or(BLOCK_SIZE.min(BLOCK_BYTES / (8 * space.row_count())).min(by_threads));
            let add_cache = |block: ResponseBlock| {
                let left =
                    free_bytes.checked_sub(4 * space.row_count() * block.local.len().next_multiple_of(LANE_COUNT));
                free_bytes = left.unwrap_or(free_bytes);
                let cache = left.map(|_| SummaryCache::new(space.row_count(), block.local.len()));
                (block, cache)
            };
            responses.split_blocks(set, |_| size).into_iter().map(add_cache).collect()
        };
        let (columns, normals) = (split_set(ResponseSet::Columns), split_set(ResponseSet::Normals));
        Self { level, space: Arc::clone(space), responses, is_single_precision, columns, normals }
    }

    pub fn get_kernels(&self) -> CpuKernels<f32> {
        CpuKernels::new(self.level)
    }

    fn get_blocks(&self, set: ResponseSet) -> &Blocks {
        match set {
            ResponseSet::Columns => &self.columns,
            ResponseSet::Normals => &self.normals,
        }
    }

    fn project_responses(&self, set: ResponseSet, indices: &[usize]) -> Vec<Panel<f64>> {
        project_scans(self.level, &self.space, &self.responses, set, indices)
    }

    /// Calls `visit` with the summaries of a block in f32, whether or not they are kept.
    fn visit_summaries<T>(&self, set: ResponseSet, index: usize, visit: impl FnOnce(&[Panel<f32>]) -> T) -> T {
        let (block, cache) = &self.get_blocks(set)[index];
        let project = || self.project_responses(set, &Vec::from_iter(block.global.clone()));
        match cache {
            Some(cache) => visit(cache.get_or_insert_with(self.level, project)),
            None => {
                let panels: Vec<_> = project().iter().map(|panel| panel.convert_values(self.level)).collect();
                visit(&panels)
            }
        }
    }

    /// Fits the responses with these `indices` entirely in f64, from `starts` if there are any.
    pub fn refit_responses(&self, plan: &FitPlan, indices: &[usize], starts: Option<&[Variances]>) -> Result<Fits> {
        let mut fits = Fits::new(plan.request, indices.len());
        let mut rest = fits.as_mut();
        let size = indices.len().div_ceil(rayon::current_num_threads()).clamp(LANE_COUNT, BLOCK_SIZE);
        let tasks: Vec<_> = split_range(0..indices.len(), size).map(|own| (rest.split_front(own.len()), own)).collect();
        tasks.into_par_iter().try_for_each(|(fits, own)| {
            let (indices, starts) = (&indices[own.clone()], starts.map(|starts| &starts[own]));
            let summaries = self.project_responses(plan.request.set, indices);
            self.fit_block(plan, summaries, (indices, starts), (0.0, false), fits)
        })?;
        Ok(fits)
    }

    /// `rounding` is the relative error of the `summaries`.
    fn fit_block(
        &self,
        plan: &FitPlan,
        summaries: Vec<Panel<f64>>,
        (indices, starts): (&[usize], Option<&[Variances]>),
        (rounding, tries_single_precision): (f64, bool),
        mut fits: FitsMut,
    ) -> Result<()> {
        let (single, double) = (self.get_kernels(), CpuKernels::<f64>::new(self.level));
        let prepare = |(summaries, indices)| prepare_batch(&double, plan, summaries, indices, rounding);
        let batches: Vec<PreparedBatch<Panel<f64>>> =
            summaries.into_iter().zip(indices.chunks(LANE_COUNT)).map(prepare).collect::<Result<_>>()?;
        let summaries: Vec<_> = batches.iter().flat_map(|batch| &batch.summaries).copied().collect();
        let get_start = |response: usize| starts.map(|starts| starts[response]);

        let convert = |batch: &PreparedBatch<Panel<f64>>| Residuals {
            summaries: batch.residuals.summaries.convert_values(self.level),
            border: batch.residuals.border.convert_values(self.level),
        };
        let converted: Vec<Residuals<Panel<f32>>> = batches.iter().map(convert).collect();
        let mut optima =
            find_optima(&single, plan, &Vec::from_iter(&converted), &summaries, get_start, |_| tries_single_precision)?;
        drop(converted);
        let is_flagged = |response: usize| !is_accurate_in_single_precision(&summaries[response], &optima[response]);
        let flags: Vec<bool> = (0..indices.len()).map(is_flagged).collect();
        if flags.contains(&true) {
            let residuals: Vec<_> = batches.iter().map(|batch| &batch.residuals).collect();
            let exact = find_optima(&double, plan, &residuals, &summaries, get_start, |response| flags[response])?;
            (0..indices.len())
                .filter(|&response| flags[response])
                .for_each(|response| optima[response] = exact[response]);
        }
        for ((batch, indices), optima) in batches.iter().zip(indices.chunks(LANE_COUNT)).zip(optima.chunks(LANE_COUNT))
        {
            evaluate_fits(&double, plan, batch, indices, optima, fits.split_front(indices.len()))?;
        }
        Ok(())
    }

    /// z of the data for each test, in at most [`LANE_COUNT`] consecutive `responses`, from scores in f64.
    pub fn compute_observed_statistics(
        &self,
        plan: &FlipPlan,
        responses: std::ops::Range<usize>,
    ) -> Result<Vec<Vec<f32>>> {
        let mut maps = vec![vec![0.0; responses.len()]; plan.request.tests.len()];
        let (kernels, double) = (self.get_kernels(), CpuKernels::<f64>::new(self.level));
        let summaries = self.project_responses(plan.request.set, &Vec::from_iter(responses.clone()));
        let scores = plan.compute_scores(&double, &summaries[0]).map(|scores| scores.convert_values(self.level));
        let mut rows: Vec<&mut [f32]> = maps.iter_mut().map(Vec::as_mut_slice).collect();
        plan.flip_scores(
            &kernels,
            scores,
            (responses, 1),
            &mut kernels.allocate_totals(plan.count_totals()),
            (&mut rows, 0),
        )?;
        Ok(maps)
    }
}

impl Backend for CpuBackend<'_> {
    fn fit_responses(&self, plan: &FitPlan, observer: &dyn Observer) -> Result<Fits> {
        let (request, blocks) = (plan.request, self.get_blocks(plan.request.set));
        let mut fits = Fits::new(request, self.responses.count_responses(request.set));
        let mut rest = fits.as_mut();
        let tasks: Vec<FitsMut> = blocks.iter().map(|(block, _)| rest.split_front(block.global.len())).collect();
        tasks.into_par_iter().enumerate().with_max_len(1).try_for_each(|(index, fits)| {
            let (block, cache) = &blocks[index];
            let (indices, starts) =
                (Vec::from_iter(block.global.clone()), request.starts.map(|all| &all[block.global.clone()]));
            // A likelihood is compared between programs to many digits, so it is evaluated from the scans themselves.
            let (summaries, rounding) = if self.is_single_precision && matches!(request.criterion, Criterion::Ard(_)) {
                let widen =
                    |panels: &[Panel<f32>]| panels.iter().map(|panel| panel.convert_values(self.level)).collect();
                (self.visit_summaries(request.set, index, widen), SINGLE_ROUNDING)
            } else {
                let summaries = self.project_responses(request.set, &indices);
                cache.iter().for_each(|cache| _ = cache.get_or_insert_with(self.level, || &summaries[..]));
                (summaries, 0.0)
            };
            self.fit_block(plan, summaries, (&indices, starts), (rounding, true), fits)?;
            observer.advance(indices.len());
            Ok::<(), crate::Error>(())
        })?;
        Ok(fits)
    }

    fn compute_flip_statistics(&self, plan: &FlipPlan, observer: &dyn Observer) -> Result<Vec<FlipStatistics>> {
        let (set, flip_count) = (plan.request.set, plan.request.signs.count);
        let (kernels, double) = (self.get_kernels(), CpuKernels::<f64>::new(self.level));
        let blocks: Vec<_> = self.get_blocks(set).iter().map(|(block, _)| block.global.clone()).collect();
        let mut statistics = plan.allocate_statistics(self.responses.count_responses(set));
        let flip_block = |mut totals, (index, mut maps): (usize, Vec<&mut [f32]>)| {
            let block = &blocks[index];
            let mut batches = split_range(block.clone(), LANE_COUNT);
            let mut flip_batch = |scores: &mut dyn Iterator<Item = Panel<f32>>| {
                let responses = batches.next().expect("a block has one range for each batch");
                let first_lane = responses.start - block.start;
                plan.flip_scores(&kernels, scores, (responses, flip_count), &mut totals, (&mut maps, first_lane))
            };
            if self.is_single_precision {
                self.visit_summaries(set, index, |panels| {
                    panels.iter().try_for_each(|panel| flip_batch(&mut plan.compute_scores(&kernels, panel)))
                })?;
            } else {
                for panel in self.project_responses(set, &Vec::from_iter(block.clone())) {
                    flip_batch(
                        &mut plan.compute_scores(&double, &panel).map(|scores| scores.convert_values(self.level)),
                    )?;
                }
            }
            observer.advance(block.len());
            Ok(totals)
        };
        let totals = (split_maps(&mut statistics, &blocks).into_par_iter().enumerate())
            .with_max_len(blocks.len().div_ceil(8 * rayon::current_num_threads()))
            .try_fold(|| kernels.allocate_totals(plan.count_totals()), flip_block)
            .try_reduce_with(|mut left, right| {
                left.iter_mut().zip(right).for_each(|(total, own)| total.merge_total(own));
                Ok(left)
            });
        merge_totals(&mut statistics, &totals.transpose()?.unwrap_or_default());
        Ok(statistics)
    }

    fn apply_weights(&self, set: ResponseSet, table: &Table, row_count: usize) -> Result<DMatrix<f64>> {
        let double = CpuKernels::<f64>::new(self.level);
        let apply_block = |(block, _): &(ResponseBlock, _)| {
            let panels = self.project_responses(set, &Vec::from_iter(block.global.clone()));
            let mut values = Vec::with_capacity(block.global.len() * row_count);
            for products in panels.iter().map(|panel| double.multiply_table(table, row_count, panel)) {
                (0..products.response_count)
                    .for_each(|lane| values.extend(products.rows.iter().map(|row| row.0[lane])));
            }
            values
        };
        let values: Vec<f64> = self.get_blocks(set).par_iter().flat_map_iter(apply_block).collect();
        Ok(DMatrix::from_vec(row_count, self.responses.count_responses(set), values))
    }
}
