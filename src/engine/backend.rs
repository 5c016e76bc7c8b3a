//! The interface of a back end, and the corpus that moves its work to the CPU if the GPU fails.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::cpu::CpuBackend;
use super::gpu::GpuBackend;
use super::stages::{FitPlan, FlipPlan, Optimum, ResponseSummary};
use super::table::Table;
use super::{Engine, Fits, FlipRequest, FlipStatistics, FlipTotal, Request, ResponseSet, Responses, SummarySpace};
use crate::{Observer, Result};

/// An inversion that amplifies rounding errors by more than this is left to f64.
const MAX_SINGLE_CONDITION: f64 = 3e3;
/// The variances whose products with the weights stay within the range of f32.
pub(super) const SINGLE_VARIANCE_RANGE: std::ops::Range<f64> = 1e-22..1e22;

/// Holds the responses of one study, and computes everything that depends on them.
pub(super) trait Backend: Sync {
    fn fit_responses(&self, plan: &FitPlan, observer: &dyn Observer) -> Result<Fits>;

    fn compute_flip_statistics(&self, plan: &FlipPlan, observer: &dyn Observer) -> Result<Vec<FlipStatistics>>;

    /// The product of `table` with every summary: `row_count` by responses.
    fn apply_weights(&self, set: ResponseSet, table: &Table, row_count: usize) -> Result<DMatrix<f64>>;
}

/// Whether a descent in f32 has found the optimum of a response.
pub(super) fn is_accurate_in_single_precision(summary: &ResponseSummary, optimum: &Optimum) -> bool {
    optimum.converged && optimum.condition < MAX_SINGLE_CONDITION && SINGLE_VARIANCE_RANGE.contains(&summary.variance)
}

/// Adds the `totals` of some responses (test, then flip) to `statistics`.
pub(super) fn merge_totals(statistics: &mut [FlipStatistics], totals: &[FlipTotal]) {
    statistics
        .iter_mut()
        .flat_map(|test| &mut test.totals)
        .zip(totals)
        .for_each(|(total, &own)| total.merge_total(own));
}

/// The responses of a study, uploaded to an [`Engine`].
pub struct Corpus<'a> {
    engine: &'a Engine,
    cpu: Arc<CpuBackend<'a>>,
    gpu: Option<GpuBackend<'a>>,
}

impl<'a> Corpus<'a> {
    pub(super) fn new(engine: &'a Engine, space: &Arc<SummarySpace>, responses: Responses<'a>) -> Result<Self> {
        let cpu = Arc::new(CpuBackend::new(engine.level, space, responses, engine.chunk_size));
        let uploaded = engine.get_working_gpu().map(|gpu| GpuBackend::new(engine, gpu, Arc::clone(&cpu))).transpose();
        let gpu = uploaded.or_else(|error| engine.fall_back(error).map(|()| None))?;
        Ok(Self { engine, cpu, gpu })
    }

    /// The space in which the responses are summarised.
    pub fn space(&self) -> &Arc<SummarySpace> {
        &self.cpu.space
    }

    /// The number of responses in `set`.
    pub fn count_responses(&self, set: ResponseSet) -> usize {
        self.cpu.responses.count_responses(set)
    }

    /// Fits every response of the request's set. Its model must be in [`Self::space`].
    pub fn fit_responses(&self, request: &Request, observer: &dyn Observer) -> Result<Fits> {
        let plan = FitPlan::new(request, &self.cpu.responses);
        self.run_stage(|backend| backend.fit_responses(&plan, observer))
    }

    /// Computes the statistics of each test under every sign flip.
    pub fn compute_flip_statistics(
        &self,
        request: &FlipRequest,
        observer: &dyn Observer,
    ) -> Result<Vec<FlipStatistics>> {
        if request.tests.is_empty() {
            return Ok(Vec::new());
        }
        let plan = FlipPlan::new(request, &self.cpu.space, &self.cpu.get_kernels());
        self.run_stage(|backend| backend.compute_flip_statistics(&plan, observer))
    }

    /// `weights`' times the summary of each response of `set`, without its offset: columns of `weights` by responses.
    pub fn apply_weights(&self, set: ResponseSet, weights: &DMatrix<f64>) -> Result<DMatrix<f64>> {
        let table = Table::from_weights([0..weights.ncols()], 0..weights.nrows(), |k, row| weights[(row, k)]);
        Ok(self.run_stage(|backend| backend.apply_weights(set, &table, weights.ncols()))? * self.cpu.responses.unit)
    }

    /// A stage is redone whole on the CPU, so a failure never leaves a partial result.
    fn run_stage<T>(&self, stage: impl Fn(&dyn Backend) -> Result<T>) -> Result<T> {
        match self.gpu.as_ref().filter(|_| self.engine.get_working_gpu().is_some()).map(|gpu| stage(gpu)) {
            Some(Ok(result)) => Ok(result),
            Some(Err(error)) => self.engine.fall_back(error).and_then(|()| stage(&*self.cpu)),
            None => stage(&*self.cpu),
        }
    }
}
