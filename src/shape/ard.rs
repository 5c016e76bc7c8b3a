//! Automatic relevance determination: one Ω for all coordinates, reduced on the CPU.
//!
//! Rounds alternate. The engine fits every coordinate's σ² and Δ under the present Ω; with those held, Ω is iterated
//! to its fixed point, which needs only each coordinate's posterior.

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{Decision, Estimates, Reason, Select, Stages, inverse_map};
use crate::engine::{Criterion, Details, Fits, Information, Model, Request, Status, Variances};
use crate::math::dense::{orthonormalise, pack};
use crate::{Error, Result, Silent};

/// A round that changes no ω by more than this share is the last. It moves no estimate by 1e-4 standard errors.
const TOLERANCE: f64 = 1e-4;
const MAX_ROUNDS: usize = 100;
/// Near the threshold of the paper's rule, ω creeps.
const MAX_UPDATES: usize = 5000;
/// Under the paper's rule, ω has diverged when the prior leaves less than this share of a column.
const DIVERGED: f64 = 1e-3;

/// The selected model under its shared prior.
#[derive(Clone, Debug)]
pub struct Shrunk {
    /// The decisions, with their ω.
    pub decisions: Vec<Decision>,
    /// Posterior means and standard deviations in treatment coding, with zeros for what was dropped.
    pub estimates: Estimates,
}

/// Each coordinate's information on the columns that have a prior.
struct Round {
    information: Information,
    /// The information as Eq. 7 of the paper has it, under the paper's rule.
    without_random_effects: Option<Information>,
    response_count: usize,
}

impl Stages<'_> {
    /// Finds Ω for the terms that stay, and the estimates under it. Under the paper's rule this also drops columns.
    pub fn shrink_terms(&self, reml: &Fits, mut decisions: Vec<Decision>) -> Result<Shrunk> {
        let (design, space) = (&self.study.design, self.corpus.space());
        let p = design.columns.len();
        let (coding, decoding) = match self.options.select {
            Select::None => return Ok(Shrunk { decisions, estimates: Estimates::new(space, reml.clone()) }),
            Select::Paper => (DMatrix::identity(p, p), DMatrix::identity(p, p)),
            Select::Calibrated => (design.from_neutral.clone(), inverse_map(&design.from_neutral)),
        };
        start_precisions(reml, &decoding, &mut decisions);
        let mut previous: Option<Vec<Variances>> = None;
        let mut built: Option<(Vec<usize>, Model)> = None;
        for _ in 0..MAX_ROUNDS {
            let kept: Vec<(usize, &Decision)> = list_columns(&decisions, Decision::kept).collect();
            let columns: Vec<usize> = kept.iter().map(|&(column, _)| column).collect();
            let coding = coding.select_columns(&columns);
            let (_, model) = &*match built.take().filter(|(previous, _)| *previous == columns) {
                Some(reused) => built.insert(reused),
                None => built.insert((columns, Model::with_coding(space, &self.x, &coding)?)),
            };
            let penalised: Vec<usize> = (0..kept.len()).filter(|&k| has_prior(kept[k].1)).collect();
            let request = Request {
                starts: Some(previous.as_ref().unwrap_or(&reml.variances)),
                details: Details { posterior_columns: &penalised, ..Details::default() },
                ..Request::new(model, Criterion::Ard(kept.iter().map(|(_, decision)| decision.precision).collect()))
            };
            self.observer.stage("Shrinking by ARD", reml.response_count());
            let fits = self.corpus.fit_responses(&request, self.observer)?;

            let mut varying = list_informative(reml);
            varying.retain(|&l| {
                fits.status[l] != Status::Constant && fits.get_row(&fits.posterior, l).iter().all(|x| x.is_finite())
            });
            let posteriors: Vec<&[f64]> = varying.iter().map(|&l| fits.get_row(&fits.posterior, l)).collect();
            if varying.is_empty() {
                return Err(Error::Fit(
                    "no fit converged, usually because the random effects leave no noise; use fewer".into(),
                ));
            }
            let round = Round {
                information: Information::from_posteriors(self.engine, &posteriors, &list_precisions(&decisions)),
                without_random_effects: (self.options.select == Select::Paper)
                    .then(|| self.compute_paper_information(&coding, &penalised, &fits, &varying)),
                response_count: varying.len(),
            };
            let updated = round.settle(&decisions);
            if largest_change(&decisions, &updated) < TOLERANCE {
                let details = Details { random_effects: true, ..Details::default() };
                let fits = match self.saves_subjects() {
                    true => self.corpus.fit_responses(&Request { details, ..request }, &Silent)?,
                    false => fits,
                };
                decisions.iter_mut().zip(updated).for_each(|(decision, updated)| decision.retained = updated.retained);
                return Ok(Shrunk { decisions, estimates: Estimates::new(space, fits) });
            }
            (decisions, previous) = (updated, Some(fits.variances));
        }
        Err(Error::Fit(format!(
            "the shared prior did not settle in {MAX_ROUNDS} rounds; fit responses of unlike units apart, or use --select none"
        )))
    }

    /// X'X/σ²: the information on the `penalised` columns of `x * coding` if the random effects were known.
    fn compute_paper_information(
        &self,
        coding: &DMatrix<f64>,
        penalised: &[usize],
        fits: &Fits,
        varying: &[usize],
    ) -> Information {
        let mut root = DMatrix::identity(coding.ncols(), coding.ncols()).select_columns(penalised);
        orthonormalise(&self.x * coding).1.tr_solve_upper_triangular_mut(&mut root);
        let unit_posterior = [pack(&root.tr_mul(&root)), vec![0.0; penalised.len()]].concat();
        let scale =
            |&l: &usize| unit_posterior.iter().map(|entry| entry * fits.variances[l].residual_variance()).collect();
        let posteriors: Vec<Vec<f64>> = varying.par_iter().map(scale).collect();
        let posteriors: Vec<&[f64]> = posteriors.iter().map(Vec::as_slice).collect();
        Information::from_posteriors(self.engine, &posteriors, &vec![0.0; penalised.len()])
    }
}

fn has_prior(decision: &Decision) -> bool {
    !matches!(decision.reason, Reason::Intercept | Reason::Between | Reason::Nuisance | Reason::Unsupported)
}

/// Each design column of the `decisions` for which `is_chosen` holds, with its decision.
fn list_columns(decisions: &[Decision], is_chosen: fn(&Decision) -> bool) -> impl Iterator<Item = (usize, &Decision)> {
    let chosen = decisions.iter().filter(move |decision| is_chosen(decision));
    chosen.flat_map(|decision| decision.columns.clone().map(move |column| (column, decision)))
}

/// ω for each column that has a prior.
fn list_precisions(decisions: &[Decision]) -> Vec<f64> {
    list_columns(decisions, has_prior).map(|(_, decision)| decision.precision).collect()
}

/// The responses that inform Ω. One that is constant, or whose likelihood has no maximum, has no standard errors.
fn list_informative(reml: &Fits) -> Vec<usize> {
    (0..reml.response_count()).filter(|&l| matches!(reml.status[l], Status::Converged | Status::Singular)).collect()
}

/// Starts from the spread of the unshrunk estimates, which `decoding` takes to the prior's coding.
fn start_precisions(reml: &Fits, decoding: &DMatrix<f64>, decisions: &mut [Decision]) {
    let varying = list_informative(reml);
    decisions.par_iter_mut().filter(|decision| has_prior(decision)).for_each(|decision| {
        let (mut squares, mut variances) = (0.0, 0.0);
        for column in decision.columns.clone() {
            let weights: Vec<(usize, f64)> =
                decoding.row(column).iter().copied().enumerate().filter(|own| own.1 != 0.0).collect();
            for &l in &varying {
                let (estimates, errors) = (reml.get_row(&reml.estimate, l), reml.get_row(&reml.std_error, l));
                squares += weights.iter().map(|&(k, weight)| weight * estimates[k]).sum::<f64>().powi(2);
                variances += errors[column].powi(2);
            }
        }
        // An estimate of exactly zero must not start the prior at infinity.
        decision.precision = (decision.columns.len() * varying.len()) as f64 / squares.max(1e-3 * variances);
    });
}

/// The largest relative change of an ω; infinite if a column was dropped, and NaN if an ω is.
fn largest_change(before: &[Decision], after: &[Decision]) -> f64 {
    let pairs = before.iter().zip(after).filter(|(before, _)| has_prior(before));
    pairs.map(|(before, after)| (after.precision / before.precision).ln().abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

impl Round {
    /// Iterates Ω to its fixed point, and drops the columns whose ω diverges.
    fn settle(&self, decisions: &[Decision]) -> Vec<Decision> {
        let mut decisions = decisions.to_vec();
        for _ in 0..MAX_UPDATES {
            let updated = self.update(&decisions);
            let change = largest_change(&decisions, &updated);
            decisions = updated;
            if change < 0.01 * TOLERANCE {
                break;
            }
        }
        decisions
            .iter_mut()
            .filter(|decision| {
                has_prior(decision) && decision.retained < DIVERGED && self.without_random_effects.is_some()
            })
            .for_each(Decision::drop_out);
        decisions
    }

    fn update(&self, decisions: &[Decision]) -> Vec<Decision> {
        let omega = list_precisions(decisions);
        let moments = self.information.compute_moments(&omega);
        let paper = self.without_random_effects.as_ref().map(|information| information.compute_moments(&omega));
        let mut updated = decisions.to_vec();
        let mut next = 0;
        for decision in updated.iter_mut().filter(|decision| has_prior(decision)) {
            let columns: Range<usize> = next..next + decision.columns.len();
            next = columns.end;
            let sum = |values: &[f64]| values[columns.clone()].iter().sum::<f64>();
            let count = (columns.len() * self.response_count) as f64;
            let (squares, variances) = (sum(&moments.squares), sum(&moments.variances));
            let gamma = count - decision.precision * variances;
            decision.retained = gamma / count;
            decision.precision = match &paper {
                Some(_) if decision.retained < DIVERGED => decision.precision,
                Some(paper) if decision.reason == Reason::Supported => {
                    (count - decision.precision * sum(&paper.variances)) / squares
                }
                // The cap keeps at least half of the size of a term that is to stay.
                _ => gamma / squares.max(variances),
            };
        }
        updated
    }
}
