//! From a cohort to maximum-likelihood estimates and their covariance.

use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use super::coordinates::Coordinates;
use super::optimise::Search;
use super::variation::Variation;
use super::{Cohort, Likelihood, Model, Parameters, check};
use crate::{Error, Result};

/// A model with estimates for its parameters: all that a prediction needs.
#[derive(Clone, Debug)]
pub struct Estimates {
    /// What was fitted.
    pub model: Model,
    /// The maximum-likelihood estimates.
    pub parameters: Parameters,
    /// The covariance of the coefficients, taken row by row, from the inverse Hessian of all parameters.
    pub covariance: DMatrix<f64>,
    /// The degrees of freedom of tests and intervals: subjects less the coefficients of one parameter.
    pub df: f64,
}

impl Estimates {
    /// The variance that the coefficients' errors give a value with this gradient by the slots from `first` on.
    pub(super) fn variance(&self, first: usize, gradient: &[f64], covariates: &[f64]) -> f64 {
        let columns = 1 + covariates.len();
        let weights = gradient.iter().flat_map(|slope| [1.0].iter().chain(covariates).map(move |x| slope * x));
        let weights = DVector::from_iterator(gradient.len() * columns, weights);
        let block = self.covariance.view((first * columns, first * columns), (weights.len(), weights.len()));
        weights.dot(&(block * &weights)).max(0.0)
    }
}

/// A converged fit.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model and its estimates.
    pub estimates: Estimates,
    /// Standard deviations and correlations.
    pub variation: Variation,
    /// The maximum of the log-likelihood.
    pub log_likelihood: f64,
    /// The number of estimated parameters.
    pub parameter_count: usize,
    /// Akaike's criterion.
    pub aic: f64,
    /// Schwarz's criterion, with the number of measured values as the sample size.
    pub bic: f64,
    /// How the maximum was found.
    pub optimisation: Optimisation,
}

/// A record of the search.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Optimisation {
    /// Quasi-Newton steps.
    pub iterations: usize,
    /// Evaluations of the likelihood and its gradient, those for Hessians included.
    pub evaluations: usize,
    /// The quadrature's accuracy, unless the likelihood has a closed form.
    pub integration: Option<Integration>,
}

/// What would change if every subject's integral used the next finer rule.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Integration {
    /// The mean number of points in a subject's integral.
    pub points: f64,
    /// The change of the log-likelihood.
    pub log_likelihood_error: f64,
    /// The largest change of a coefficient, in standard errors.
    pub estimate_error: f64,
}

/// Fits `model` by maximum likelihood, from start values found in the data. Not to converge is an error.
pub fn fit(model: &Model, cohort: &Cohort) -> Result<Fit> {
    check::identifiable(model, cohort)?;
    let coordinates = Coordinates::new(model, cohort)?;
    let mut likelihood = Likelihood::first_order(model, cohort);
    let mut search = Search::new(&objective(&coordinates, &likelihood), coordinates.start());
    search.measure_curvature(&objective(&coordinates, &likelihood), ROUGH_CURVATURE);
    let (converged, integration) = if Likelihood::needs_quadrature(model) {
        let integration = maximise_integrated(&coordinates, &mut likelihood, &mut search);
        (integration.is_some(), integration)
    } else {
        (search.converge(&objective(&coordinates, &likelihood), 1e-9), None)
    };
    if !converged {
        return Err(Error::Fit(format!(
            "the {} curve did not converge in {} steps, so there are no estimates; the data may not support this \
             model: try fewer random effects (--random asymptote), fewer features or covariates, or another --curve",
            model.curve.name(),
            search.iterations
        )));
    }
    let x = &search.point.x;
    let (_, covariance) = coefficient_covariance(&coordinates, &search);
    let df = (cohort.subjects.len() - 1 - cohort.columns.len()) as f64;
    let deviance = 2.0 * search.point.value;
    Ok(Fit {
        estimates: Estimates { model: model.clone(), parameters: coordinates.parameters(x), covariance, df },
        variation: Variation::new(model, cohort, &coordinates, x, &search.inverse),
        log_likelihood: -search.point.value,
        parameter_count: x.len(),
        aic: deviance + 2.0 * x.len() as f64,
        bic: deviance + (cohort.observation_count() as f64).ln() * x.len() as f64,
        optimisation: Optimisation { iterations: search.iterations, evaluations: search.evaluations(), integration },
    })
}

/// The derivatives of the coefficients, row by row, by the coordinates, and the coefficients' covariance.
fn coefficient_covariance(coordinates: &Coordinates, search: &Search) -> (DMatrix<f64>, DMatrix<f64>) {
    let slopes = jacobian(&search.point.x, |x| coordinates.parameters(x).coefficients.transpose().as_slice().to_vec());
    let covariance = &slopes * &search.inverse * slopes.transpose();
    (slopes, covariance)
}

/// Changes to twice as many points, all new, and returns what that would do to the maximum just found.
fn verify(coordinates: &Coordinates, likelihood: &mut Likelihood, search: &Search) -> Integration {
    let points = likelihood.mean_points();
    likelihood.refine();
    let finer = search.evaluate(&objective(coordinates, likelihood), search.point.x.clone());
    let (slopes, covariance) = coefficient_covariance(coordinates, search);
    let shift = slopes * (&search.inverse * finer.gradient);
    let estimate_error = shift.component_div(&covariance.diagonal().map(f64::sqrt)).amax();
    Integration { points, log_likelihood_error: search.point.value - finer.value, estimate_error }
}

/// The floor of the scaled Hessian's eigenvalues far from the maximum, where a flat direction is an accident.
const ROUGH_CURVATURE: f64 = 0.05;

fn objective(
    coordinates: &Coordinates,
    likelihood: &Likelihood,
) -> impl Fn(&DVector<f64>) -> (f64, DVector<f64>) + Sync {
    move |x| {
        let parameters = coordinates.parameters(x);
        let (value, gradient) = likelihood.evaluate(&parameters);
        (-value, -coordinates.pull_back(x, &parameters, &gradient))
    }
}

/// Starts from the first-order fit and its curvature. Each round then draws fresh points and climbs with them, until
/// fresh points find next to nothing to gain.
///
/// A long climb on fixed points would end on the quadrature's error, all the more so where the data say little of D.
/// So a round's gain is limited, and subjects get more points when fresh ones do not bear a gain out. The last climb
/// has no limit, so finer points must confirm where it ended. Returns nothing if the search does not converge.
fn maximise_integrated(
    coordinates: &Coordinates,
    likelihood: &mut Likelihood,
    search: &mut Search,
) -> Option<Integration> {
    const ROUNDS: usize = 200;
    /// A maximum stands if finer points would move no coefficient by this many standard errors, nor its height by much.
    const CONFIRMED: f64 = 0.15;
    let parameters = search.point.x.len() as f64;
    let mut reach = 0.02 * likelihood.subjects().max(100) as f64;
    // The gain from moving every parameter by a seventh of its standard error.
    let settled = 0.01 * parameters;
    // A large D has long, flat ridges, and following them to their ends changes nothing that is reported.
    let tolerance = 3e-10 * parameters.powi(3);

    search.descend(&objective(coordinates, likelihood), 1.0, f64::INFINITY);
    let start = coordinates.off_boundary(search.point.x.clone());
    search.point = search.evaluate(&objective(coordinates, likelihood), start);
    search.measure_curvature(&objective(coordinates, likelihood), ROUGH_CURVATURE);
    let (mut refine, mut most_points) = (true, false);
    for round in 0..ROUNDS {
        likelihood.adapt(&coordinates.parameters(&search.point.x), refine);
        let objective = objective(coordinates, likelihood);
        let claimed = search.point.value;
        search.point = search.evaluate(&objective, search.point.x.clone());
        let before = search.point.value;
        search.descend(&objective, 0.1 * settled, reach);
        let gain = before - search.point.value;
        let checked = refine && round > 0;
        if checked && (gain < settled || most_points) {
            search.descend(&objective, tolerance, reach);
            if before - search.point.value < reach {
                if !search.converge(&objective, tolerance) {
                    return None;
                }
                drop(objective);
                let integration = verify(coordinates, likelihood, search);
                let same_height = integration.log_likelihood_error.abs() < settled.max(0.1 * reach);
                if (same_height && integration.estimate_error < CONFIRMED) || most_points {
                    return Some(integration);
                }
                most_points = likelihood.has_most_points();
                search.point = search.evaluate(&self::objective(coordinates, likelihood), search.point.x.clone());
                search.invert(ROUGH_CURVATURE);
                continue;
            }
            // With no more points to be had, the result stands or falls by its stated error.
            reach *= if most_points { 2.0 } else { 1.0 };
        }
        drop(objective);
        if checked || (round > 0 && before - claimed > 0.5 * reach) {
            most_points = likelihood.has_most_points();
            likelihood.raise_floor();
        }
        refine = gain < reach || most_points;
    }
    None
}

/// The derivatives of a cheap, smooth function of the coordinates, for the delta method.
pub(super) fn jacobian(x: &DVector<f64>, function: impl Fn(&DVector<f64>) -> Vec<f64>) -> DMatrix<f64> {
    const STEP: f64 = 1e-6;
    let moved = |i: usize, step: f64| {
        let mut x = x.clone();
        x[i] += step;
        DVector::from_vec(function(&x))
    };
    let columns: Vec<_> = (0..x.len()).map(|i| (moved(i, STEP) - moved(i, -STEP)) / (2.0 * STEP)).collect();
    DMatrix::from_columns(&columns)
}
