//! From optima to fits, in the units and the coding of the caller.

use std::ops::Range;

use nalgebra::{DVector, Vector3};
use rayon::prelude::*;

use super::FitPlan;
use super::combinations::Combinations;
use super::descend::{Optimum, write_trial};
use super::prepare::PreparedBatch;
use super::satterthwaite::SatterthwaiteTables;
use crate::Result;
use crate::engine::fit::FitsMut;
use crate::engine::kernels::{Kernels, ResponseArray, SubjectOutput, Sweep};
use crate::engine::responses::split_range;
use crate::engine::scalar::{HostArray, Scalar};
use crate::engine::{Request, Status, Variances};
use crate::math::dense::{join_columns, list_packed_entries, packed, triangle};

/// lme4's `isSingular` draws the line at a relative standard deviation of 1e-4.
const SINGULAR_THRESHOLD: f64 = 1e-8;

/// The number of responses that one thread converts at a time.
const TASK_SIZE: usize = 256;

pub(super) struct OutputTables {
    /// The reported columns, then the posterior columns.
    combinations: Combinations,
    /// Each reported column's coefficient in the constant.
    constant: DVector<f64>,
    satterthwaite: Option<SatterthwaiteTables>,
}

impl OutputTables {
    pub fn new(Request { model, details, .. }: &Request) -> Self {
        let reported_count = model.to_reported.nrows();
        let mut entries: Vec<(usize, usize)> = match details.covariance {
            true => list_packed_entries(reported_count).collect(),
            false => (0..reported_count).map(|k| (k, k)).collect(),
        };
        let posterior = list_packed_entries(details.posterior_columns.len());
        entries.extend(posterior.map(|(i, j)| (reported_count + i, reported_count + j)));
        let posterior = model.to_model.select_rows(details.posterior_columns).transpose();
        let constant =
            DVector::from_fn(reported_count, |k, _| round_off(&model.to_reported.row(k).transpose(), &model.constant));
        Self {
            combinations: Combinations::new(join_columns(model.to_reported.transpose(), &posterior), entries),
            constant,
            satterthwaite: (!details.hypotheses.is_empty())
                .then(|| SatterthwaiteTables::new(model, details.hypotheses)),
        }
    }

    pub fn count_rows(&self) -> usize {
        self.satterthwaite.iter().map(SatterthwaiteTables::count_rows).fold(self.combinations.count_rows(), usize::max)
    }
}

/// The dot product, or zero if it is only rounding error.
fn round_off(left: &DVector<f64>, right: &DVector<f64>) -> f64 {
    Some(left.dot(right)).filter(|value| value.abs() >= 1e-11 * left.norm() * right.norm()).unwrap_or(0.0)
}

/// Evaluates the responses with these `indices` at their `optima`, and stores the results in `fits`.
pub(in crate::engine) fn evaluate_fits<K: Kernels>(
    kernels: &K,
    plan: &FitPlan,
    batch: &PreparedBatch<K::Array>,
    indices: &[usize],
    optima: &[Optimum],
    mut fits: FitsMut,
) -> Result<()> {
    let (Request { model, details, .. }, tables) = (plan.request, &plan.output_tables);
    let (dimensions, space) = (model.dimensions, &model.space);
    let summaries = &batch.summaries;
    let is_constant = |lane: usize| summaries[lane].variance == 0.0;
    let mut sweep = Sweep::new(kernels, &plan.objective, &batch.residuals, |states| {
        for lane in (0..indices.len()).filter(|&lane| !is_constant(lane)) {
            write_trial(states, lane, dimensions.q, &optima[lane].point);
        }
    });
    sweep.has_second_pass = details.random_effects || tables.satterthwaite.is_some();
    sweep.solve_system(kernels);
    if sweep.has_second_pass {
        sweep.compute_fitted(kernels);
    }
    let effect_count = if details.random_effects { space.subject_count() * space.q } else { 0 };
    let mut outputs = vec![
        tables.combinations.compute_estimates(kernels, &batch.coefficients, &sweep.system),
        tables.combinations.transform_covariance(kernels, &sweep.system),
        kernels.allocate_array(effect_count, indices.len()),
    ];
    if effect_count > 0 {
        kernels.compute_subject_outputs(&sweep, SubjectOutput::RandomEffects, &mut outputs[2]);
    }
    if let Some(satterthwaite) = &tables.satterthwaite {
        outputs.extend(satterthwaite.compute_derivatives(kernels, &mut sweep, &batch.coefficients));
    }

    let coefficient_count = if (0..indices.len()).any(is_constant) { dimensions.p } else { 0 };
    let mut ranges = vec![(&sweep.system, dimensions.locate_corner()..dimensions.locate_diagonal())];
    ranges.push((&batch.coefficients, 0..coefficient_count));
    ranges.extend(outputs.iter().map(|array| (array, 0..array.row_count())));
    let mut first_rows = vec![0];
    ranges.iter().for_each(|(_, rows)| first_rows.push(first_rows[first_rows.len() - 1] + rows.len()));
    let readback = Readback { plan, values: kernels.read_rows(&ranges)?, first_rows };

    let store_task = |(lanes, mut fits): (Range<usize>, FitsMut)| {
        for lane in lanes {
            let offset = plan.responses.get_offset(plan.request.set, indices[lane]);
            match is_constant(lane) {
                true => readback.store_constant(lane, offset, fits.split_front(1)),
                false => readback.store_fit(lane, offset, &optima[lane], fits.split_front(1)),
            }
        }
    };
    let tasks = split_range(0..indices.len(), TASK_SIZE).map(|lanes| (lanes.clone(), fits.split_front(lanes.len())));
    tasks.collect::<Vec<_>>().into_par_iter().for_each(store_task);
    Ok(())
}

/// The arrays that [`evaluate_fits`] reads, by their index in `first_rows`.
const SYSTEM: usize = 0;
const COEFFICIENTS: usize = 1;
const ESTIMATES: usize = 2;
const COVARIANCES: usize = 3;
const RANDOM_EFFECTS: usize = 4;
const DERIVATIVES: usize = 5;

struct Readback<'a, T> {
    plan: &'a FitPlan<'a>,
    values: HostArray<T>,
    first_rows: Vec<usize>,
}

impl<T: Scalar> Readback<'_, T> {
    fn store_fit(&self, lane: usize, offset: f64, optimum: &Optimum, fit: FitsMut) {
        let FitPlan { request, responses, objective, output_tables, .. } = self.plan;
        let (space, unit) = (&request.model.space, responses.unit);
        let get_value = |array: usize, row: usize| self.values.get_value(self.first_rows[array] + row, lane);
        let [rss, subject_log_determinant, log_determinant] = [0, 1, 2].map(|row| get_value(SYSTEM, row));
        // Where there is no noise, rounding can leave rss below zero.
        let is_profiled = objective.prior.is_none() && rss > 0.0;
        let residual_variance = if is_profiled { rss / objective.df } else { optimum.point.residual_variance };
        let point = Variances { residual_variance, ..optimum.point };
        fit.criterion[0] = objective.df * residual_variance.ln()
            + rss / residual_variance
            + subject_log_determinant
            + if objective.integrated { log_determinant } else { 0.0 }
            + objective.constant_term;
        fit.status[0] = if !optimum.converged || !fit.criterion[0].is_finite() {
            Status::NotConverged
        } else if point.d[..space.q].iter().any(|&d| d < SINGULAR_THRESHOLD) {
            Status::Singular
        } else {
            Status::Converged
        };
        fit.variances[0] = point.scale_data(unit);

        let get_covariance = |entry: usize| fit.variances[0].residual_variance * get_value(COVARIANCES, entry);
        let (reported_count, is_packed) = (fit.estimate.len(), request.details.covariance);
        for k in 0..reported_count {
            fit.estimate[k] = unit * get_value(ESTIMATES, k) + offset * output_tables.constant[k];
            fit.std_error[k] = get_covariance(if is_packed { packed(k, k) } else { k }).sqrt();
        }
        fit.covariance.iter_mut().enumerate().for_each(|(entry, value)| *value = get_covariance(entry));
        let first_entry = if is_packed { triangle(reported_count) } else { reported_count };
        let (covariance, mean) = fit.posterior.split_at_mut(triangle(request.details.posterior_columns.len()));
        covariance.iter_mut().enumerate().for_each(|(entry, value)| *value = get_covariance(first_entry + entry));
        mean.iter_mut().enumerate().for_each(|(k, value)| *value = unit * get_value(ESTIMATES, reported_count + k));

        for (subject, effects) in fit.random_effects.chunks_mut(space.q.max(1)).enumerate() {
            let get_effect =
                |a: usize, _| if a < space.q { get_value(RANDOM_EFFECTS, subject * space.q + a) } else { 0.0 };
            let own = space.z_basis * Vector3::from_fn(get_effect) * unit;
            effects.iter_mut().zip(&own).for_each(|(effect, &own)| *effect = own as f32);
        }
        if let Some(satterthwaite) = &output_tables.satterthwaite {
            let get_derivative = |array: usize, row: usize| get_value(DERIVATIVES + array, row);
            satterthwaite.test_hypotheses(get_derivative, &point, objective.df, [unit, offset], fit.tests);
        }
    }

    /// The least-squares fit, which is exact. Effects that are only rounding error become zero.
    fn store_constant(&self, lane: usize, offset: f64, fit: FitsMut) {
        let FitPlan { request, responses, output_tables, .. } = self.plan;
        let coefficients = request.model.constant.map_with_location(|k, _, constant| {
            responses.unit * self.values.get_value(self.first_rows[COEFFICIENTS] + k, lane) + offset * constant
        });
        for (estimate, weights) in fit.estimate.iter_mut().zip(output_tables.combinations.weights.column_iter()) {
            *estimate = round_off(&weights.into_owned(), &coefficients);
        }
        (fit.status[0], fit.criterion[0]) = (Status::Constant, f64::NAN);
    }
}
