//! Runs descents in batches. Once most of a batch has ended, the rest continue in a new, full one.

use super::FitPlan;
use super::prepare::ResponseSummary;
use crate::Result;
use crate::engine::Variances;
use crate::engine::kernels::{Kernels, LANE_COUNT, Residuals, ResponseArray, Sweep, TableMode};
use crate::engine::layout::{count_sums, state};
use crate::engine::objective::Objective;
use crate::engine::scalar::{HostArray, Scalar};

/// A device runs this many sweeps between two reads of the state: enough for most descents from a search's start,
/// and from an earlier optimum.
const COLD_SWEEP_COUNT: usize = 5;
const WARM_SWEEP_COUNT: usize = 2;

/// A descent to start: which response of a block, and from where.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub response: usize,
    pub point: Variances,
    /// The best F so far. The descent stops once it is converging to more than this.
    pub best_objective: f64,
}

/// Where a descent ended.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::engine) struct Optimum {
    pub point: Variances,
    /// F, up to a constant of the response.
    pub objective: f64,
    pub converged: bool,
    /// The factor by which the inversion amplified rounding errors; infinite if the descent failed.
    pub condition: f64,
}

/// A descent that has not ended: its index among the starts, and its state if it has begun.
type Pending = (usize, Vec<f64>);

impl<'a, A: ResponseArray> Sweep<'a, A> {
    pub(super) fn new<K: Kernels<Array = A>>(
        kernels: &K,
        objective: &'a Objective<'a>,
        residuals: &'a Residuals<A>,
        fill_state: impl FnOnce(&mut HostArray<K::Scalar>),
    ) -> Self {
        let (dimensions, response_count) = (objective.model.dimensions, residuals.border.response_count());
        let allocate = |row_count: usize| kernels.allocate_array(row_count, response_count);
        Self {
            objective,
            residuals,
            state: kernels.upload_array(state::count_rows(dimensions.q), response_count, fill_state),
            features: allocate(dimensions.count_feature_rows()),
            subject_terms: allocate(0),
            slice_terms: allocate(0),
            has_second_pass: true,
            system: allocate(dimensions.count_system_rows()),
            fitted: allocate(dimensions.count_fitted_rows()),
            sums: allocate(dimensions.slice_count * count_sums(dimensions.q)),
        }
    }

    /// Finds F, δ and A at the trial point.
    pub(super) fn solve_system<K: Kernels<Array = A>>(&mut self, kernels: &K) {
        kernels.compute_weights(self);
        kernels.apply_table(
            &self.objective.model.tables.to_system,
            TableMode::Overwrite,
            &self.features,
            &mut self.system,
        );
        kernels.invert_system(self);
    }

    /// Takes δ and A back to the groups.
    pub(super) fn compute_fitted<K: Kernels<Array = A>>(&mut self, kernels: &K) {
        let prior = self.objective.prior.iter().map(|prior| &prior.to_fitted);
        for table in prior.chain([&self.objective.model.tables.to_fitted]) {
            kernels.apply_table(table, TableMode::Overwrite, &self.system, &mut self.fitted);
        }
    }
}

/// Marks `lane` as running, with `point` as its trial.
#[inline]
pub(super) fn write_trial<T: Scalar>(states: &mut HostArray<T>, lane: usize, q: usize, point: &Variances) {
    let point = if T::IS_SINGLE_PRECISION { point } else { &point.orthonormalise_axes() };
    states.set_value(state::STATUS, lane, state::RUNNING);
    states.set_value(state::TRIAL, lane, point.residual_variance);
    for a in 0..q {
        states.set_value(state::TRIAL + 1 + a, lane, point.d[a]);
        (0..q).for_each(|b| states.set_value(state::TRIAL + 1 + q + a * q + b, lane, point.axes[a][b]));
    }
}

fn read_optimum<T: Scalar>(states: &HostArray<T>, lane: usize, q: usize, max_sweep_count: u32) -> Optimum {
    let get_base = |row: usize| states.get_value(state::locate_base(q) + row, lane);
    let mut point = Variances::from_diagonal(get_base(0), Default::default());
    for a in 0..q {
        point.d[a] = get_base(1 + a);
        (0..q).for_each(|b| point.axes[a][b] = get_base(1 + q + a * q + b));
    }
    let [objective, condition] = [state::OBJECTIVE, state::CONDITION].map(|row| states.get_value(row, lane));
    let is_resolved = objective.abs() < 1e30 && states.get_value(state::SWEEP_COUNT, lane) < max_sweep_count.into();
    Optimum {
        point,
        objective,
        converged: states.get_value(state::STATUS, lane) == state::CONVERGED,
        condition: if is_resolved && condition.is_finite() { condition } else { f64::INFINITY },
    }
}

/// The responses of a block, on which descents can run.
pub(super) struct Descents<'a, K: Kernels> {
    pub kernels: &'a K,
    pub plan: &'a FitPlan<'a>,
    /// Of equal width, apart from the last.
    pub batches: &'a [&'a Residuals<K::Array>],
    pub summaries: &'a [ResponseSummary],
}

impl<K: Kernels> Descents<'_, K> {
    /// Descends from each of `starts`, which are sorted by response.
    pub fn run_descents(&self, starts: &[Start]) -> Result<Vec<Optimum>> {
        let mut optima = vec![Optimum::default(); starts.len()];
        let mut pending: Vec<Pending> = (0..starts.len()).map(|index| (index, Vec::new())).collect();
        // With one start for most responses, the batches serve as they are.
        if 2 * starts.len() > self.summaries.len() && starts.is_sorted_by(|a, b| a.response < b.response) {
            let (width, mut unfinished) = (self.batches[0].border.response_count(), Vec::new());
            for own in pending.chunk_by(|a, b| starts[a.0].response / width == starts[b.0].response / width) {
                let index = starts[own[0].0].response / width;
                let lanes: Vec<usize> = own.iter().map(|own| starts[own.0].response - index * width).collect();
                unfinished.extend(self.run_batch(
                    self.batches[index],
                    own,
                    &lanes,
                    starts,
                    &mut optima,
                    pending.len(),
                )?);
            }
            pending = unfinished;
        }
        let (summaries, borders): (Vec<_>, Vec<_>) =
            self.batches.iter().map(|batch| (&batch.summaries, &batch.border)).unzip();
        while !pending.is_empty() {
            let mut unfinished = Vec::new();
            for own in pending.chunks(self.kernels.compute_capacity(self.plan.count_rows())) {
                let responses: Vec<usize> = own.iter().map(|own| starts[own.0].response).collect();
                let residuals = Residuals {
                    summaries: self.kernels.gather_responses(&summaries, &responses),
                    border: self.kernels.gather_responses(&borders, &responses),
                };
                let lanes = Vec::from_iter(0..own.len());
                unfinished.extend(self.run_batch(&residuals, own, &lanes, starts, &mut optima, pending.len())?);
            }
            pending = unfinished;
        }
        Ok(optima)
    }

    /// Runs the descents `own` in these `lanes`, and returns those that should continue in a smaller batch.
    fn run_batch(
        &self,
        residuals: &Residuals<K::Array>,
        own: &[Pending],
        lanes: &[usize],
        starts: &[Start],
        optima: &mut [Optimum],
        pending_count: usize,
    ) -> Result<Vec<Pending>> {
        let (kernels, objective) = (self.kernels, &self.plan.objective);
        let q = objective.model.dimensions.q;
        let mut sweep = Sweep::new(kernels, objective, residuals, |states| {
            for (&lane, (index, saved)) in lanes.iter().zip(own) {
                let start = &starts[*index];
                write_trial(states, lane, q, &start.point);
                states.set_value(state::BEST_OBJECTIVE, lane, start.best_objective.min(f32::MAX.into()));
                states.set_value(state::UNIT_VARIANCE, lane, self.summaries[start.response].variance);
                saved.iter().enumerate().for_each(|(row, &value)| states.set_value(row, lane, value));
            }
        });
        let is_cold = self.plan.request.starts.is_none() && own[0].1.is_empty() && objective.model.space.q > 0;
        let mut sweep_count = if is_cold { COLD_SWEEP_COUNT } else { WARM_SWEEP_COUNT };
        let (max_sweep_count, mut previous_total) = (objective.get_tolerances::<K::Scalar>().max_sweep_count, -1.0);
        loop {
            for _ in 0..if K::IS_HOST { 1 } else { sweep_count } {
                sweep.solve_system(kernels);
                sweep.compute_fitted(kernels);
                kernels.sum_derivatives(&mut sweep, objective.integrated);
                kernels.advance_descents(&mut sweep);
            }
            let states = kernels.read_rows(&[(&sweep.state, 0..state::count_rows(q))])?;
            let is_running = |lane: usize| states.get_value(state::STATUS, lane) == state::RUNNING;
            let running_count = lanes.iter().filter(|&&lane| is_running(lane)).count();
            let count_sweeps = |&lane: &usize| states.get_value(state::SWEEP_COUNT, lane);
            let total: f64 = lanes.iter().map(count_sweeps).sum();
            if total <= previous_total || lanes.iter().any(|lane| count_sweeps(lane) == 0.0) {
                return Err(crate::Error::Device("the step kernel did not advance every descent".into()));
            }
            if running_count > 0 && (4 * running_count > lanes.len() || pending_count <= LANE_COUNT) {
                // A narrow batch leaves a device idle, so that sweeps cost less than reads.
                sweep_count = if lanes.len() > 1024 { WARM_SWEEP_COUNT } else { COLD_SWEEP_COUNT };
                previous_total = total;
                continue;
            }
            let mut unfinished = Vec::with_capacity(running_count);
            for (&lane, &(index, _)) in lanes.iter().zip(own) {
                if is_running(lane) {
                    unfinished
                        .push((index, (0..state::count_rows(q)).map(|row| states.get_value(row, lane)).collect()));
                } else {
                    optima[index] = read_optimum(&states, lane, q, max_sweep_count);
                }
            }
            return Ok(unfinished);
        }
    }
}
