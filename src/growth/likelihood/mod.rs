//! The marginal log-likelihood of a cohort and its exact gradient, by either method.
//!
//! Notation, shared with `docs/growth.md`: a subject's curve parameters are `φ = μ + Lu`, with `μ` from the covariates
//! and `u` standard normal. `φ` has one *slot* for each parameter of each feature.

mod first_order;
mod integrated;
mod lanes;
mod linear;
mod matrix;
mod proposal;
mod rule;

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{Cohort, Effect, Method, Model, Parameter, Parameters, Subject};
use first_order::FirstOrder;
use integrated::Integrator;
pub(crate) use linear::Mode;
use matrix::{Matrix, add_scaled};
use proposal::Proposal;
use rule::Rules;
pub(crate) use rule::normal_points;

/// Subjects in one parallel task. It is fixed, so that sums do not depend on the number of threads.
const CHUNK: usize = 64;
/// The finest level that is given to subjects whose own integrals do not ask for it.
const HIGHEST_FLOOR: usize = 5;

/// The log-likelihood of a model for a cohort, as a smooth function of the parameters.
pub struct Likelihood<'a> {
    model: &'a Model,
    cohort: &'a Cohort,
    quadrature: Option<Quadrature>,
}

/// Where each subject's integrand is evaluated.
struct Quadrature {
    rules: Rules,
    proposals: Vec<Proposal>,
}

impl<'a> Likelihood<'a> {
    /// The likelihood of the model's method, accurate near `parameters`.
    pub fn new(model: &'a Model, cohort: &'a Cohort, parameters: &Parameters) -> Self {
        let mut likelihood = Self::first_order(model, cohort);
        if Self::needs_quadrature(model) {
            likelihood.adapt(parameters, true);
        }
        likelihood
    }

    /// Whether the model's likelihood differs from the first-order one, which is exact for random asymptotes.
    pub(crate) fn needs_quadrature(model: &Model) -> bool {
        model.method == Method::Integrated && model.random.iter().any(|&parameter| parameter != Parameter::Asymptote)
    }

    pub(crate) fn first_order(model: &'a Model, cohort: &'a Cohort) -> Self {
        Self { model, cohort, quadrature: None }
    }

    /// Becomes the integrated likelihood, with new points for each subject, placed on its posterior at `parameters`. With
    /// `refine`, subjects get more points until their integrals settle. They never get fewer than before.
    pub(crate) fn adapt(&mut self, parameters: &Parameters, refine: bool) {
        let context = Context::new(self.model, parameters);
        let Quadrature { rules, mut proposals } = self.quadrature.take().unwrap_or_else(|| Quadrature {
            rules: Rules::new(context.nonlinear),
            proposals: (0..self.cohort.subjects.len()).map(|index| Proposal::new(&context, index)).collect(),
        });
        proposals.par_chunks_mut(CHUNK).zip(self.cohort.subjects.par_chunks(CHUNK)).for_each(
            |(proposals, subjects)| {
                let mut integrator = Integrator::new(&context, &rules);
                for (proposal, subject) in proposals.iter_mut().zip(subjects) {
                    proposal.adapt(&mut integrator, subject, refine);
                }
            },
        );
        self.quadrature = Some(Quadrature { rules, proposals });
    }

    /// The lowest level of any subject's rule.
    fn floor(&self) -> usize {
        self.quadrature.iter().flat_map(|quadrature| &quadrature.proposals).map(|one| one.level).min().unwrap_or(0)
    }

    /// Whether more points for everybody would cost too much.
    pub(crate) fn has_most_points(&self) -> bool {
        self.floor() >= HIGHEST_FLOOR
    }

    /// Doubles the points of the subjects with the fewest, up to that limit.
    pub(crate) fn raise_floor(&mut self) {
        let floor = (self.floor() + 1).min(HIGHEST_FLOOR);
        for proposal in self.quadrature.iter_mut().flat_map(|quadrature| &mut quadrature.proposals) {
            proposal.level = proposal.level.max(floor);
        }
    }

    pub(crate) fn subjects(&self) -> usize {
        self.cohort.subjects.len()
    }

    /// Gives every subject twice as many points, all new, up to a limit. The change shows the quadrature's error.
    pub fn refine(&mut self) {
        let Some(Quadrature { rules, proposals }) = &mut self.quadrature else { return };
        for proposal in proposals {
            proposal.level = rule::FINEST.min(proposal.level + 1);
            proposal.renew(rules);
        }
    }

    /// The mean number of points in a subject's integral.
    pub(crate) fn mean_points(&self) -> f64 {
        self.quadrature.as_ref().map_or(0.0, |Quadrature { rules, proposals }| {
            proposals.iter().map(|proposal| proposal.rule(rules).points() as f64).sum::<f64>() / proposals.len() as f64
        })
    }

    /// The log-likelihood and its gradient.
    pub fn evaluate(&self, parameters: &Parameters) -> (f64, Parameters) {
        let context = Context::new(self.model, parameters);
        let chunks = self.cohort.subjects.par_chunks(CHUNK).enumerate();
        let parts: Vec<Sums> = chunks.map(|(chunk, subjects)| self.sum(&context, chunk * CHUNK, subjects)).collect();
        let mut total = Sums::new(&context);
        for part in &parts {
            total.value += part.value;
            add_scaled(total.coefficients.entries_mut(), 1.0, part.coefficients.entries());
            add_scaled(total.factor.entries_mut(), 1.0, part.factor.entries());
            add_scaled(&mut total.log_noise, 1.0, &part.log_noise);
        }
        for (feature, noise) in parameters.noise.iter().enumerate() {
            let count = self.cohort.subjects.iter().map(|subject| subject.series[feature].len()).sum::<usize>() as f64;
            total.value -= count * (noise * TAU.sqrt()).ln();
            total.log_noise[feature] -= count;
        }
        let ((slots, columns), q) = (parameters.coefficients.shape(), context.slots.len());
        let gradient = Parameters {
            coefficients: DMatrix::from_row_slice(slots, columns, total.coefficients.entries()),
            factor: DMatrix::from_row_slice(q, q, total.factor.entries()),
            noise: total.log_noise.iter().zip(&parameters.noise).map(|(slope, noise)| slope / noise).collect(),
        };
        (total.value, gradient)
    }

    fn sum(&self, context: &Context, first: usize, subjects: &[Subject]) -> Sums {
        let mut sums = Sums::new(context);
        if let Some(Quadrature { rules, proposals }) = &self.quadrature {
            let mut integrator = Integrator::new(context, rules);
            for (subject, proposal) in subjects.iter().zip(&proposals[first..]) {
                integrator.add(subject, proposal, &mut sums);
            }
        } else {
            let mut first_order = FirstOrder::new(context);
            for subject in subjects {
                first_order.add(subject, &mut sums);
            }
        }
        sums
    }
}

/// The parameters, laid out for the kernels.
struct Context<'a> {
    model: &'a Model,
    parameters: &'a Parameters,
    features: usize,
    /// The slot of each random effect.
    slots: Vec<usize>,
    /// How many of the random effects, the leading ones, enter nonlinearly.
    nonlinear: usize,
    /// L.
    factor: Matrix,
    /// 1/σ² for each feature.
    precision: Vec<f64>,
}

impl<'a> Context<'a> {
    fn new(model: &'a Model, parameters: &'a Parameters) -> Self {
        let features = parameters.noise.len();
        let effects = model.effects(features);
        let mut factor = Matrix::zeros(effects.len(), effects.len());
        factor.assign(|i, j| if j <= i { parameters.factor[(i, j)] } else { 0.0 });
        Self {
            model,
            parameters,
            features,
            nonlinear: effects.iter().filter(|effect| effect.parameter != Parameter::Asymptote).count(),
            slots: effects.into_iter().map(Effect::slot).collect(),
            factor,
            precision: parameters.noise.iter().map(|noise| noise.powi(-2)).collect(),
        }
    }

    /// Sets `triples` to the subject's μ.
    fn typical(&self, subject: &Subject, triples: &mut [[f64; 3]]) {
        for (feature, triple) in triples.iter_mut().enumerate() {
            *triple = self.parameters.typical(feature, &subject.covariates);
        }
    }

    /// Adds `Lu` to `triples`. A short `u` stands for one that ends in zeros.
    fn add_effects(&self, u: &[f64], triples: &mut [[f64; 3]]) {
        for (effect, &slot) in self.slots.iter().enumerate() {
            triples.as_flattened_mut()[slot] += matrix::dot(&self.factor[effect][..=effect], u);
        }
    }
}

/// The log-likelihood of some subjects, without the terms `−n log(σ√2π)`, and its derivatives.
struct Sums {
    value: f64,
    coefficients: Matrix,
    factor: Matrix,
    log_noise: Vec<f64>,
}

impl Sums {
    fn new(context: &Context) -> Self {
        let ((slots, columns), q) = (context.parameters.coefficients.shape(), context.slots.len());
        Self {
            value: 0.0,
            coefficients: Matrix::zeros(slots, columns),
            factor: Matrix::zeros(q, q),
            log_noise: vec![0.0; context.features],
        }
    }

    /// Adds a derivative by one slot of the subject's μ.
    fn add_typical(&mut self, subject: &Subject, slot: usize, derivative: f64) {
        let row = &mut self.coefficients[slot];
        row[0] += derivative;
        add_scaled(&mut row[1..], derivative, &subject.covariates);
    }
}
