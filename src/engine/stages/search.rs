//! Where descents start, and which of several optima is kept.
//!
//! F can have more than one minimum, chiefly when ages spread far wider than the follow-up: the slopes of subjects
//! then show both within them and in how the cohort fans out, and the two can disagree. Every response descends
//! from "random intercept only". It descends again from other starts unless the study is large and what it shows
//! within subjects agrees with the first optimum.

use super::FitPlan;
use super::descend::{Descents, Optimum, Start};
use super::prepare::ResponseSummary;
use crate::Result;
use crate::engine::kernels::{Kernels, Residuals};
use crate::engine::point::{MAX_Q, RandomEffectMatrix};
use crate::engine::{Model, Variances};
use crate::math::dense::triangle;

/// With fewer repeated subjects than this for each variance parameter, F is too far from quadratic to trust one start.
const SUBJECTS_PER_PARAMETER: f64 = 20.0;

/// A disagreement of this many standard errors causes restarts.
const RESTART_THRESHOLD: f64 = 3.0;

/// Optima whose F differ by less than this are the same, so that the choice between them never depends on rounding.
const MARGIN: f64 = 1e-3;

/// A start's σ² is at least this fraction of the residual variance.
const MIN_VARIANCE_FRACTION: f64 = 1e-12;

/// The starts whose Δ has rank one: its direction between the first random column and another, and its size as a
/// multiple of the first column's moment estimate. Chosen to miss the fewest optima in simulated small studies.
const RANK_ONE_STARTS: [(f64, f64); 3] = [(0.7, 3.0), (-0.7, 3.0), (std::f64::consts::FRAC_PI_2, 5.0)];

/// The best optimum of each response of `batches` for which `is_chosen` holds and which is not constant: from its
/// start if `get_start` gives one, else by a search.
pub(in crate::engine) fn find_optima<K: Kernels>(
    kernels: &K,
    plan: &FitPlan,
    batches: &[&Residuals<K::Array>],
    summaries: &[ResponseSummary],
    get_start: impl Fn(usize) -> Option<Variances>,
    is_chosen: impl Fn(usize) -> bool,
) -> Result<Vec<Optimum>> {
    let (search, descents) = (&plan.search, Descents { kernels, plan, batches, summaries });
    let make_start = |response: usize| {
        let given = get_start(response).filter(|start| start.residual_variance > 0.0);
        let point = given.map_or_else(
            || search.estimate_intercept_only(&summaries[response]),
            |start| start.scale_data(plan.responses.unit.recip()),
        );
        Start { response, point, best_objective: f64::INFINITY }
    };
    let is_fitted = |&response: &usize| summaries[response].variance > 0.0 && is_chosen(response);
    let first_starts: Vec<Start> = (0..summaries.len()).filter(is_fitted).map(make_start).collect();
    let (mut best, mut restarts) = (vec![Optimum::default(); summaries.len()], Vec::new());
    for (&Start { response, .. }, optimum) in first_starts.iter().zip(descents.run_descents(&first_starts)?) {
        best[response] = optimum;
        let summary = &summaries[response];
        if !optimum.converged || (get_start(response).is_none() && search.needs_restart(summary, &optimum.point)) {
            let best_objective = if optimum.converged { optimum.objective - MARGIN } else { f64::INFINITY };
            restarts.extend(search.list_restarts(summary).into_iter().map(|point| Start {
                response,
                point,
                best_objective,
            }));
        }
    }
    for (start, optimum) in restarts.iter().zip(descents.run_descents(&restarts)?) {
        let best = &mut best[start.response];
        let margin = if optimum.converged && !best.converged { -MARGIN } else { MARGIN };
        // Any descent that this precision could not follow may have led to a better optimum.
        let condition = best.condition.max(optimum.condition);
        if optimum.objective < best.objective - margin || !best.objective.is_finite() {
            *best = optimum;
        }
        best.condition = condition;
    }
    Ok(best)
}

/// The facts about a design that moment estimates need.
pub(super) struct Search<'a> {
    model: &'a Model,
    /// How many subjects have each row of R_i.
    counts: [f64; MAX_Q],
    /// Σ_i R_i[a]'R_i[a], for each row a.
    row_products: [RandomEffectMatrix; MAX_Q],
    /// The degrees of freedom of the residual within subjects.
    within_df: f64,
    /// The factor by which the squares of each row, and those within subjects, may differ from their expectation.
    row_limits: [f64; MAX_Q],
    within_limit: f64,
    is_small: bool,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model) -> Self {
        let space = &model.space;
        let mut counts = [0.0; MAX_Q];
        let mut row_products = [RandomEffectMatrix::default(); MAX_Q];
        for subject in &space.subjects {
            for (a, row) in subject.r.iter().enumerate().filter(|(a, row)| row[*a] > 0.0) {
                counts[a] += 1.0;
                for (b, c) in (0..MAX_Q).flat_map(|b| (0..MAX_Q).map(move |c| (b, c))) {
                    row_products[a][b][c] += row[b] * row[c];
                }
            }
        }
        let within_df = (space.scan_count - model.within_rank) as f64 - counts.iter().sum::<f64>();
        let repeated = space.subjects.iter().filter(|subject| subject.scans.len() > space.q).count();
        let is_small =
            (repeated as f64) < SUBJECTS_PER_PARAMETER * triangle(space.q) as f64 + model.dimensions.p as f64;
        let compute_limit = |df: f64| if df > 0.0 { (RESTART_THRESHOLD * (2.0 / df).sqrt()).exp() } else { f64::NAN };
        let (row_limits, within_limit) = (counts.map(compute_limit), compute_limit(within_df));
        Self { model, counts, row_products, within_df, row_limits, within_limit, is_small }
    }

    /// The moment estimate of a model with the first random column alone.
    fn estimate_intercept_only(&self, summary: &ResponseSummary) -> Variances {
        let squares = summary.within_squares + summary.u_squares[1..].iter().sum::<f64>();
        let df = (self.model.space.scan_count as f64 - self.counts[0]).max(1.0);
        let residual_variance = (squares / df).max(MIN_VARIANCE_FRACTION * summary.variance);
        Variances::from_diagonal(residual_variance, [self.estimate_moment(summary, 0, residual_variance), 0.0, 0.0])
    }

    /// The moment estimate of Δ_aa from row `a` of the u_i.
    fn estimate_moment(&self, summary: &ResponseSummary, a: usize, residual_variance: f64) -> f64 {
        ((summary.u_squares[a] / residual_variance - self.counts[a]) / self.row_products[a][a][a]).max(0.0)
    }

    /// Whether the sums of squares within subjects are far from what `point` predicts.
    fn needs_restart(&self, summary: &ResponseSummary, point: &Variances) -> bool {
        let (q, delta) = (self.model.space.q, point.relative_covariance());
        let is_far = |observed: f64, df: f64, limit: f64| {
            let expected = point.residual_variance * df;
            observed > limit * expected || expected > limit * observed
        };
        let is_row_far = |a: usize| {
            let mut expected = self.counts[a];
            (a..q).for_each(|b| (a..q).for_each(|c| expected += self.row_products[a][b][c] * delta[(b, c)]));
            is_far(summary.u_squares[a], expected, self.row_limits[a])
        };
        q > 0
            && (self.is_small
                || is_far(summary.within_residual, self.within_df, self.within_limit)
                || (0..q).any(is_row_far))
    }

    /// Far larger variances than the data within subjects suggest, and lines that fan out from several ages.
    /// A model that has no such lines takes the suggested variances instead.
    fn list_restarts(&self, summary: &ResponseSummary) -> Vec<Variances> {
        let q = self.model.space.q;
        let residual_variance = match self.within_df > 0.0 {
            true => (summary.within_residual / self.within_df).max(MIN_VARIANCE_FRACTION * summary.variance),
            false => 0.25 * self.estimate_intercept_only(summary).residual_variance,
        };
        let compute_floor = |a: usize| 0.3 * self.counts[a] / self.row_products[a][a][a].max(1e-9);
        let d: [f64; MAX_Q] = std::array::from_fn(|a| {
            if a < q { self.estimate_moment(summary, a, residual_variance).max(compute_floor(a)) } else { 0.0 }
        });
        let mut starts = vec![Variances::from_diagonal(residual_variance, d.map(|d| 30.0 * d))];
        if q <= 1 || !self.model.space.correlated {
            starts.push(Variances::from_diagonal(residual_variance, d));
            return starts;
        }
        for (a, (angle, size)) in (1..q).flat_map(|a| RANK_ONE_STARTS.map(|start| (a, start))) {
            let mut point = Variances::from_diagonal(residual_variance, [size * d[0], 0.0, 0.0]);
            let (sine, cosine) = angle.sin_cos();
            (point.axes[0][0], point.axes[a][0], point.axes[0][a], point.axes[a][a]) = (cosine, sine, -sine, cosine);
            starts.push(point);
        }
        starts
    }
}
