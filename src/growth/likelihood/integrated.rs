//! The integrated likelihood of one subject, by quadrature over the nonlinear effects `u₁`.
//!
//! The points are `u₁ = mean₁ + T₁₁w`, where `mean` and T are the posterior of the model linearised at the proposal's
//! fixed sites. They follow the parameters, so the sum stays accurate as those move,
//! also when the posterior is very narrow or D is singular. `w` is a fixed affine map of the rule's points that
//! matches the true posterior's mean and covariance.
//!
//! The gradient is that of the sum itself, motion of the points included. With `g = ∂ log f/∂u₁`, expectations under
//! the points' weights, T₁ the leading columns of T, `s = P⁻¹E[g]`, and N the symmetric matrix whose lower triangle is
//! that of `I + T₁₁′E[gw′]`, the motion contributes
//!
//! ```text
//! ∂ℓ/∂μ = −GLs        ∂ℓ/∂L = ρs′ − GLs mean′ − GLT₁NT₁′
//! ```

use super::lanes::{Integral, Kernel, Moments, Placement, kernel};
use super::linear::{Posterior, apply_covariance};
use super::matrix::{Matrix, add_scaled, dot, sum};
use super::proposal::Proposal;
use super::rule::{Rule, Rules};
use super::{Context, Sums};
use crate::growth::Subject;

/// Scratch space for the integrated likelihood.
pub struct Integrator<'a> {
    pub context: &'a Context<'a>,
    pub rules: &'a Rules,
    pub posterior: Posterior,
    pub moments: Moments,
    kernel: Box<dyn Kernel>,
    phi_centre: Vec<[f64; 3]>,
    /// `L₁T₁₁`, where L₁ is the leading columns of L.
    phi_spread: Matrix,
    /// `s`, N, and two rows on the way to `GLT₁NT₁′`.
    shift: Vec<f64>,
    stretch: Matrix,
    rows: [Vec<f64>; 2],
}

impl<'a> Integrator<'a> {
    pub fn new(context: &'a Context<'a>, rules: &'a Rules) -> Self {
        let (q, m) = (context.slots.len(), context.nonlinear);
        Self {
            context,
            rules,
            kernel: kernel(context),
            posterior: Posterior::new(context),
            moments: Moments::filled(context, 0.0),
            phi_centre: vec![[0.0; 3]; context.features],
            phi_spread: Matrix::zeros(q, m),
            shift: vec![0.0; q],
            stretch: Matrix::zeros(m, m),
            rows: [vec![0.0; m], vec![0.0; m]],
        }
    }

    pub fn add(&mut self, subject: &Subject, proposal: &Proposal, sums: &mut Sums) {
        let integral = self.integrate(subject, proposal, proposal.rule(self.rules));
        sums.value += integral.value;
        // The derivative by the ceiling is `1 − mass`, and the ceiling moves with `−rss/2σ²`.
        for (feature, slope) in sums.log_noise.iter_mut().enumerate() {
            *slope += (1.0 - integral.mass) * proposal.residual_squares[feature] * self.context.precision[feature];
        }
        self.add_at_fixed_points(subject, sums);
        self.differentiate_by_points(integral.mass);
        self.add_motion(subject, sums);
    }

    /// Sums over the rule's points, and leaves `posterior` and `moments` as the subject's.
    pub fn integrate(&mut self, subject: &Subject, proposal: &Proposal, rule: &Rule) -> Integral {
        let context = self.context;
        context.typical(subject, &mut self.posterior.typical);
        self.posterior.solve(context, &proposal.sites);
        let Posterior { typical, mean, root, .. } = &self.posterior;
        self.phi_centre.copy_from_slice(typical);
        context.add_effects(&mean[..context.nonlinear], &mut self.phi_centre);
        self.phi_spread.assign(|effect, j| sum(j..context.nonlinear, |i| context.factor[effect][i] * root[i][j]));
        let placement = Placement {
            rule,
            w_centre: &proposal.centre,
            w_spread: &proposal.spread,
            u_centre: mean,
            u_spread: root,
            phi_centre: self.phi_centre.as_flattened(),
            phi_spread: &self.phi_spread,
            ceiling: proposal.ceiling - 0.5 * dot(&proposal.residual_squares, &context.precision),
        };
        self.kernel.integrate(context, subject, &placement, &mut self.moments)
    }

    fn add_at_fixed_points(&self, subject: &Subject, sums: &mut Sums) {
        let (m, moments, Posterior { mean, root, .. }) = (self.context.nonlinear, &self.moments, &self.posterior);
        for feature in 0..self.context.features {
            for (p, &slope) in moments.slopes[feature][..3].iter().enumerate() {
                sums.add_typical(subject, 3 * feature + p, slope);
            }
            sums.log_noise[feature] += moments.slopes[feature][3];
        }
        for (effect, &slot) in self.context.slots.iter().enumerate() {
            let slope = moments.slopes[slot / 3][slot % 3];
            for (j, target) in sums.factor[effect][..=effect].iter_mut().enumerate() {
                *target += if j < m {
                    slope * mean[j] + dot(&moments.slopes_by_w[effect], &root[j])
                } else {
                    moments.by_factor[effect - m][j - m]
                };
            }
        }
    }

    /// Sets `s` and N.
    fn differentiate_by_points(&mut self, mass: f64) {
        let (context, moments, Posterior { mean, root, .. }) = (self.context, &self.moments, &self.posterior);
        let (m, w, by_w) = (context.nonlinear, &moments.w[0], &mut self.rows[0]);
        self.shift.fill(0.0);
        self.stretch.assign(|i, j| mass * f64::from(i == j));
        for i in 0..m {
            self.shift[i] = -mass * mean[i] - dot(&root[i], w);
            for (j, by_w) in by_w.iter_mut().enumerate() {
                *by_w = -mean[i] * w[j] - sum(0..i + 1, |k| root[i][k] * moments.w_squares[k.max(j)][k.min(j)]);
            }
            for (effect, &slot) in context.slots.iter().enumerate().skip(i) {
                self.shift[i] += context.factor[effect][i] * moments.slopes[slot / 3][slot % 3];
                add_scaled(by_w, context.factor[effect][i], &moments.slopes_by_w[effect]);
            }
            for a in 0..=i {
                add_scaled(&mut self.stretch[a][..=a], root[i][a], by_w);
            }
        }
        for i in 0..m {
            for j in 0..i {
                self.stretch[j][i] = self.stretch[i][j];
            }
        }
        apply_covariance(root, &mut self.shift);
    }

    fn add_motion(&mut self, subject: &Subject, sums: &mut Sums) {
        let (context, shift, Posterior { mean, root, weighted, pull, .. }) =
            (self.context, &self.shift, &self.posterior);
        for slot in 0..3 * context.features {
            sums.add_typical(subject, slot, -dot(&weighted[slot], shift));
        }
        let [turned, stretched] = &mut self.rows;
        for (effect, &slot) in context.slots.iter().enumerate() {
            turned.fill(0.0);
            for (i, &entry) in weighted[slot].iter().enumerate() {
                add_scaled(turned, entry, &root[i]);
            }
            for (i, stretched) in stretched.iter_mut().enumerate() {
                *stretched = dot(&self.stretch[i], turned);
            }
            let by_mean = dot(&weighted[slot], shift);
            for (j, &load) in context.factor[effect][..=effect].iter().enumerate() {
                let by_root = dot(stretched, &root[j]);
                sums.factor[effect][j] += pull[slot] * shift[j] - by_mean * mean[j] - by_root;
                // G and ρ are proportional to σ⁻².
                sums.log_noise[slot / 3] += load * (by_root - 2.0 * pull[slot] * shift[j]);
            }
        }
    }
}
