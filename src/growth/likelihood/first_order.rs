//! The paper's likelihood: a subject's observations are Gaussian under the curve linearised at `u = 0`.
//!
//! With `e = r − J·L·mean` and `C = LP⁻¹L′`, the posterior covariance of `φ`:
//!
//! ```text
//! ℓ = −½ (e′e/σ² + mean′mean) + log|T|
//! ∂ℓ/∂L = ρ mean′ − GLP⁻¹        ∂ℓ/∂f = e/σ²        ∂ℓ/∂J = (e (L mean)′ − JC)/σ²
//! ```

use super::linear::{Posterior, Site, apply_covariance};
use super::matrix::{Matrix, add_scaled, dot};
use super::{Context, Sums};
use crate::growth::Subject;
use crate::growth::curve::Jet;

/// Scratch space for the first-order likelihood.
pub struct FirstOrder<'a> {
    context: &'a Context<'a>,
    posterior: Posterior,
    sites: Vec<Site>,
    jets: Vec<Jet>,
    /// `L · mean`.
    effects: Vec<[f64; 3]>,
    /// LT, with a row for each slot.
    spread: Matrix,
    row: Vec<f64>,
}

impl<'a> FirstOrder<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let (features, q) = (context.features, context.slots.len());
        Self {
            context,
            posterior: Posterior::new(context),
            sites: vec![Site::default(); features],
            jets: Vec::new(),
            effects: vec![[0.0; 3]; features],
            spread: Matrix::zeros(3 * features, q),
            row: vec![0.0; q],
        }
    }

    pub fn add(&mut self, subject: &Subject, sums: &mut Sums) {
        self.linearise(subject);
        self.add_random_part(sums);
        self.add_observations(subject, sums);
    }

    fn linearise(&mut self, subject: &Subject) {
        self.context.typical(subject, &mut self.posterior.typical);
        self.jets.clear();
        for ((site, &typical), series) in self.sites.iter_mut().zip(&self.posterior.typical).zip(&subject.series) {
            *site = Site::new(typical);
            for observation in series {
                let jet = self.context.model.jet(typical, observation.time);
                site.add(&jet, observation.value);
                self.jets.push(jet);
            }
        }
        self.posterior.solve(self.context, &self.sites);
    }

    fn add_random_part(&mut self, sums: &mut Sums) {
        let Posterior { mean, root, weighted, pull, .. } = &self.posterior;
        let mut determinant = 1.0;
        self.spread.entries_mut().fill(0.0);
        for (effect, &slot) in self.context.slots.iter().enumerate() {
            determinant *= root[effect][effect];
            for (i, &load) in self.context.factor[effect][..=effect].iter().enumerate() {
                add_scaled(&mut self.spread[slot], load, &root[i][..=i]);
            }
            self.row.copy_from_slice(&weighted[slot]);
            apply_covariance(root, &mut self.row);
            for (j, target) in sums.factor[effect][..=effect].iter_mut().enumerate() {
                *target += pull[slot] * mean[j] - self.row[j];
            }
        }
        sums.value += determinant.ln() - 0.5 * dot(mean, mean);
        self.effects.fill([0.0; 3]);
        self.context.add_effects(mean, &mut self.effects);
    }

    fn add_observations(&self, subject: &Subject, sums: &mut Sums) {
        let mut jets = self.jets.iter();
        for (feature, series) in subject.series.iter().enumerate() {
            let (effects, precision) = (&self.effects[feature], self.context.precision[feature]);
            let mut covariance = [[0.0; 3]; 3];
            for (a, b) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)] {
                covariance[a][b] = dot(&self.spread[3 * feature + a], &self.spread[3 * feature + b]);
                covariance[b][a] = covariance[a][b];
            }
            let mut by_typical = [0.0; 3];
            for (observation, jet) in series.iter().zip(&mut jets) {
                let residual = observation.value - jet.value - dot(&jet.gradient, effects);
                let shrunk = covariance.map(|row| dot(&row, &jet.gradient));
                add_scaled(&mut by_typical, residual, &jet.gradient);
                for p in 0..3 {
                    add_scaled(&mut by_typical, residual * effects[p] - shrunk[p], &jet.hessian[p]);
                }
                sums.value -= 0.5 * precision * residual * residual;
                sums.log_noise[feature] += precision * (residual * residual + dot(&shrunk, &jet.gradient));
            }
            for (p, derivative) in by_typical.into_iter().enumerate() {
                sums.add_typical(subject, 3 * feature + p, precision * derivative);
            }
        }
    }
}
