//! Where a subject's quadrature points lie, and how they are fitted to its posterior.

use std::borrow::Cow;

use nalgebra::{DMatrix, DVector};

use super::Context;
use super::integrated::Integrator;
use super::linear::{Posterior, Site};
use super::matrix::{Matrix, dot, sum};
use super::rule::{FINEST, Frame, Rule, Rules};
use crate::growth::Subject;

/// Where one subject's points lie.
#[derive(Clone)]
pub struct Proposal {
    /// The level of its rule.
    pub level: usize,
    /// Which scrambling of the rule it uses.
    scrambling: usize,
    /// Each feature's linearisation, near the posterior mean.
    pub sites: Vec<Site>,
    /// `w = centre + spread · z`.
    pub centre: Vec<f64>,
    pub spread: Matrix,
    /// The log of the contribution past which a point is held back: 1/√points of the integral, as in truncated
    /// importance sampling. A search could otherwise steer a rare, heavy point onto a narrow ridge of the posterior,
    /// and mistake that for a better fit. The term `−rss/2σ²` is left out, and added for the current σ: under a fixed
    /// ceiling, a small rise of σ would hold back every point of a subject with many visits or with an outlier.
    pub ceiling: f64,
    /// That rss for each feature: the posterior mean of the residual sum of squares.
    pub residual_squares: Vec<f64>,
    /// Where the prior lies, if the posterior has mass far from the centre, and the rule that covers both.
    prior: Option<Frame>,
    own_rule: Option<Rule>,
}

impl Proposal {
    /// The prior, for the subject with this index.
    pub fn new(context: &Context, index: usize) -> Self {
        let mut spread = Matrix::zeros(context.nonlinear, context.nonlinear);
        spread.assign(|i, j| f64::from(i == j));
        let (sites, centre) = (vec![Site::default(); context.features], vec![0.0; context.nonlinear]);
        Self {
            level: 0,
            scrambling: index,
            sites,
            centre,
            spread,
            ceiling: f64::INFINITY,
            residual_squares: vec![0.0; context.features],
            prior: None,
            own_rule: None,
        }
    }

    pub fn rule<'a>(&'a self, rules: &'a Rules) -> &'a Rule {
        self.own_rule.as_ref().unwrap_or_else(|| rules.get(self.level, self.scrambling))
    }

    fn rule_at<'a>(&self, rules: &'a Rules, level: usize) -> Cow<'a, Rule> {
        let rule = rules.get(level, self.scrambling);
        self.prior.as_ref().map_or(Cow::Borrowed(rule), |frame| Cow::Owned(rule.with_prior(frame)))
    }

    /// Changes to points that neither the proposal nor the parameters have been fitted to, and lifts the ceiling.
    pub fn renew(&mut self, rules: &Rules) {
        self.change_points();
        self.build_rule(rules);
    }

    /// A ceiling belongs to the points for which it was set.
    fn change_points(&mut self) {
        self.scrambling += 2;
        self.ceiling = f64::INFINITY;
    }

    fn build_rule(&mut self, rules: &Rules) {
        self.own_rule = self.prior.is_some().then(|| self.rule_at(rules, self.level).into_owned());
    }

    /// Fits new points to the subject's posterior. With `refine`, it also looks for mass that they miss, and adds
    /// points until the integral settles.
    pub fn adapt(&mut self, integrator: &mut Integrator, subject: &Subject, refine: bool) {
        const PASSES: usize = 6;
        self.change_points();
        if refine {
            self.reconsider(integrator, subject);
        }
        let (pilot, mut value) = (self.pilot_rule(integrator.rules), 0.0);
        for _ in 0..PASSES {
            let integral = integrator.integrate(subject, self, pilot);
            value = integral.value;
            let moved = self.match_moments(integrator, integral.effective_points);
            self.move_sites(integrator, subject);
            if moved < 0.03 * self.centre.len() as f64 {
                break;
            }
        }
        let precision = &integrator.context.precision;
        for (feature, squares) in self.residual_squares.iter_mut().enumerate() {
            *squares = integrator.moments.slopes[feature][3] / precision[feature];
        }
        let frame = self.frame(&integrator.posterior);
        let is_missed = |rule: Rule| {
            (integrator.integrate(subject, self, &rule).value - value).exp() > 0.5 * integrator.rules.tolerance()
        };
        if self.prior.is_some() || (refine && pilot.beyond_reach(&frame).is_some_and(is_missed)) {
            self.prior = Some(frame);
        }
        if refine {
            self.raise_level(integrator, subject);
        }
        self.build_rule(integrator.rules);
        self.ceiling = value + 0.5 * dot(&self.residual_squares, precision)
            - 0.5 * (self.rule(integrator.rules).points() as f64).ln();
    }

    /// Where the points lie among the nonlinear effects.
    fn frame(&self, posterior: &Posterior) -> Frame {
        let m = self.centre.len();
        Frame {
            centre: DVector::from_fn(m, |i, _| posterior.mean[i] + dot(&posterior.root[i], &self.centre)),
            spread: DMatrix::from_fn(m, m, |i, j| sum(j..i + 1, |k| posterior.root[i][k] * self.spread[k][j])),
        }
    }

    /// Other points than the subject's own, which would bias its integral if the proposal were fitted to them.
    fn pilot_rule<'a>(&self, rules: &'a Rules) -> &'a Rule {
        rules.get(self.level.max(1), self.scrambling + 1)
    }

    /// Starts afresh from the subject's mode or from the population's curve, if either finds more mass or has more
    /// effective points. The mode alone is not enough: where rates are low a scan says much about them, so the mode can
    /// lie in a narrow funnel far from the bulk of the posterior.
    fn reconsider(&mut self, integrator: &mut Integrator, subject: &Subject) {
        let (context, rule) = (integrator.context, self.pilot_rule(integrator.rules));
        let mut at_mode = Self { level: self.level, scrambling: self.scrambling, ..Self::new(context, 0) };
        let mut at_typical = at_mode.clone();
        integrator.posterior.find_mode(context, subject, &mut at_mode.sites);
        integrator.posterior.linearise(context, subject, &[], &mut at_typical.sites);
        // Points that are far wider than the posterior overestimate the integral without bound when one of them hits
        // it. So an estimate is weighted by the effective points that support it, less that one.
        let mut merit = |proposal: &Self| {
            let integral = integrator.integrate(subject, proposal, rule);
            (integral.value + (integral.effective_points - 1.0).ln()).max(f64::NEG_INFINITY)
        };
        let mut best = merit(self);
        for candidate in [at_mode, at_typical] {
            let merit = merit(&candidate);
            if merit > best {
                (best, *self) = (merit, candidate);
            }
        }
    }

    /// Raises the level until the next one agrees.
    fn raise_level(&mut self, integrator: &mut Integrator, subject: &Subject) {
        let (m, rules) = (self.centre.len(), integrator.rules);
        let mut value = integrator.integrate(subject, self, &self.rule_at(rules, self.level)).value;
        while self.level + 1 < FINEST {
            let mean = integrator.moments.w[0].to_vec();
            let finer = integrator.integrate(subject, self, &self.rule_at(rules, self.level + 1)).value;
            let moved = sum(0..m, |i| ((integrator.moments.w[0][i] - mean[i]) / self.spread[i][i]).powi(2));
            if (finer - value).powi(2) + moved / m as f64 <= rules.tolerance().powi(2) {
                break;
            }
            value = finer;
            self.level += 1;
        }
    }

    /// Moves `w` towards the moments just found, as far as their effective sample bears out, so that weight on a
    /// single point widens the proposal and cannot collapse it. Returns the square of the move.
    fn match_moments(&mut self, integrator: &Integrator, effective_points: f64) -> f64 {
        let (m, mean, squares) = (self.centre.len(), &integrator.moments.w[0], &integrator.moments.w_squares);
        let trust = effective_points / (effective_points + 2.0 * m as f64);
        let shift = DVector::from_fn(m, |i, _| mean[i] - self.centre[i]);
        let covariance = DMatrix::from_fn(m, m, |i, j| {
            let found = squares[i.max(j)][i.min(j)] - mean[i] * mean[j];
            trust * found + (1.0 - trust) * (dot(&self.spread[i], &self.spread[j]) + trust * shift[i] * shift[j])
        });
        let Some(root) = covariance.cholesky().map(|root| root.unpack()) else { return 0.0 };
        let moved =
            sum(0..m, |i| (shift[i].powi(2) + (root[(i, i)] - self.spread[i][i]).powi(2)) / root[(i, i)].powi(2));
        for (centre, shift) in self.centre.iter_mut().zip(&shift) {
            *centre += trust * shift;
        }
        self.spread.assign(|i, j| root[(i, j)]);
        moved
    }

    /// Linearises at the proposal's centre, and leaves the points where they are.
    fn move_sites(&mut self, integrator: &mut Integrator, subject: &Subject) {
        let (context, posterior, m) = (integrator.context, &mut integrator.posterior, self.centre.len());
        let u: Vec<f64> =
            (0..context.slots.len()).map(|i| posterior.mean[i] + dot(&posterior.root[i], &self.centre)).collect();
        let mut spread = self.frame(posterior).spread;
        posterior.linearise(context, subject, &u, &mut self.sites);
        posterior.solve(context, &self.sites);
        let (root, mut centre) =
            (DMatrix::from_fn(m, m, |i, j| posterior.root[i][j]), DVector::from_fn(m, |i, _| u[i] - posterior.mean[i]));
        root.solve_lower_triangular_unchecked_mut(&mut centre);
        root.solve_lower_triangular_unchecked_mut(&mut spread);
        self.centre.copy_from_slice(centre.as_slice());
        self.spread.assign(|i, j| spread[(i, j)]);
    }
}
