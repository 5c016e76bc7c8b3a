//! A subject's integrand at eight points at once, with the asymptotes integrated exactly.
//!
//! At a point, the nonlinear effects fix each observation's `h`, and the asymptotes are `a = a₀ + L₂v` with standard
//! normal `v`. That is a linear mixed model. With `W = diag(h′h/σ²)`, `M = I + L₂′WL₂`, `v` at its posterior mean,
//! residuals `e = y − ah` and `C = L₂M⁻¹L₂′`:
//!
//! ```text
//! log f = −½ (e′e/σ² + v′v + u′u + log|M|)
//! ∂/∂a₀ = ρ = h′e/σ²        ∂/∂L₂ = ρv′ − WL₂M⁻¹        ∂/∂h = (ae − Ch)/σ²
//! ```
//!
//! Everything here is inlined into one function that is compiled for the processor's instruction set.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::Context;
use super::matrix::{Matrix, Number, invert_root};
use super::rule::Rule;
use crate::growth::Subject;
use crate::growth::curve::LANES;

/// Affine maps from a rule's points `z` to `w`, and from `w` to the nonlinear part of `u` and to `φ`.
pub struct Placement<'a> {
    pub rule: &'a Rule,
    pub w_centre: &'a [f64],
    pub w_spread: &'a Matrix,
    pub u_centre: &'a [f64],
    pub u_spread: &'a Matrix,
    /// By slot.
    pub phi_centre: &'a [f64],
    /// By random effect.
    pub phi_spread: &'a Matrix,
    /// The log of the contribution past which a point is held back.
    pub ceiling: f64,
}

/// Posterior means of the point `w` and of the derivatives of `log f`.
pub struct Moments<T = f64> {
    /// One row: `w`.
    pub w: Matrix<T>,
    /// The lower triangle of `ww′`.
    pub w_squares: Matrix<T>,
    /// A row for each feature: the derivatives by its asymptote, delay, rate and `log σ`.
    pub slopes: Matrix<T>,
    /// A row for each random effect: its derivative times `w`.
    pub slopes_by_w: Matrix<T>,
    /// The derivative by L₂.
    pub by_factor: Matrix<T>,
}

impl<T: Copy> Moments<T> {
    pub fn filled(context: &Context, zero: T) -> Self {
        let (q, m) = (context.slots.len(), context.nonlinear);
        Self {
            w: Matrix::filled(1, m, zero),
            w_squares: Matrix::filled(m, m, zero),
            slopes: Matrix::filled(context.features, 4, zero),
            slopes_by_w: Matrix::filled(q, m, zero),
            by_factor: Matrix::filled(q - m, q - m, zero),
        }
    }

    #[inline(always)]
    fn parts(&mut self) -> [&mut Matrix<T>; 5] {
        [&mut self.w, &mut self.w_squares, &mut self.slopes, &mut self.slopes_by_w, &mut self.by_factor]
    }
}

/// The result of a sum over points.
#[derive(Clone, Copy)]
pub struct Integral {
    /// The log of the integral over `u₁`.
    pub value: f64,
    /// How many points of equal weight would be as accurate.
    pub effective_points: f64,
    /// The mean of 1, as the moments take it: under 1 where the ceiling holds a point back.
    pub mass: f64,
}

/// Integrates subjects on one instruction set.
pub trait Kernel {
    /// Sums over the points, and fills `moments`.
    fn integrate(
        &mut self,
        context: &Context,
        subject: &Subject,
        placement: &Placement,
        moments: &mut Moments,
    ) -> Integral;
}

/// The kernel for this processor.
pub fn kernel(context: &Context) -> Box<dyn Kernel> {
    dispatch!(Level::new(), simd => Box::new(Lanes::new(simd, context)) as Box<dyn Kernel>)
}

/// One observation at the current points.
#[derive(Clone, Copy)]
struct Sample<S: Simd> {
    h: f64x8<S>,
    by_delay: f64x8<S>,
}

struct Lanes<S: Simd> {
    simd: S,
    w: Vec<f64x8<S>>,
    /// By slot. The asymptotes are a₀ at first, and then their posterior means.
    phi: Vec<f64x8<S>>,
    samples: Vec<Sample<S>>,
    /// By feature: the diagonal of W, `h′(y − a₀h)/σ²`, and the diagonal of C.
    information: Vec<f64x8<S>>,
    score: Vec<f64x8<S>>,
    variance: Vec<f64x8<S>>,
    v: Vec<f64x8<S>>,
    /// T₂, with `T₂T₂′ = M⁻¹`, and `L₂T₂`.
    root: Matrix<f64x8<S>>,
    spread: Matrix<f64x8<S>>,
    slopes: Matrix<f64x8<S>>,
    sums: Moments<f64x8<S>>,
}

impl<S: Simd> Kernel for Lanes<S> {
    fn integrate(
        &mut self,
        context: &Context,
        subject: &Subject,
        placement: &Placement,
        moments: &mut Moments,
    ) -> Integral {
        self.simd.vectorize(
            #[inline(always)]
            || self.sum_over_points(context, subject, placement, moments),
        )
    }
}

impl<S: Simd> Lanes<S> {
    fn new(simd: S, context: &Context) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        let (features, linear) = (context.features, context.slots.len() - context.nonlinear);
        Self {
            simd,
            w: vec![zero; context.nonlinear],
            phi: vec![zero; 3 * features],
            samples: Vec::new(),
            information: vec![zero; features],
            score: vec![zero; features],
            variance: vec![zero; features],
            v: vec![zero; linear],
            root: Matrix::filled(linear, linear, zero),
            spread: Matrix::filled(linear, linear, zero),
            slopes: Matrix::filled(features, 4, zero),
            sums: Moments::filled(context, zero),
        }
    }

    #[inline(always)]
    fn splat(&self, value: f64) -> f64x8<S> {
        f64x8::splat(self.simd, value)
    }

    #[inline(always)]
    fn sum_over_points(
        &mut self,
        context: &Context,
        subject: &Subject,
        at: &Placement,
        moments: &mut Moments,
    ) -> Integral {
        let zero = self.splat(0.0);
        self.samples.resize(subject.series.iter().map(Vec::len).sum(), Sample { h: zero, by_delay: zero });
        let volume: f64 = (0..context.nonlinear).map(|i| at.u_spread[i][i] * at.w_spread[i][i]).product();
        let [mut total, mut squared_weights, mut mass] = [zero; 3];
        let (mut reference, mut ceiling) = (f64::NEG_INFINITY, f64::INFINITY);
        for block in at.rule.blocks.chunks_exact(context.nonlinear + 1) {
            let mut squares = self.place(context, at, block);
            self.evaluate_curves(context, subject);
            let determinant = self.integrate_asymptotes(context);
            squares += self.differentiate(context, subject) + dot(zero, &self.v, &self.v);
            let exponent = squares * -0.5 + f64x8::from_slice(self.simd, &block[context.nonlinear]);
            if exponent.simd_gt(reference + 100.0).any_true() {
                let highest = exponent.reduce_max_precise();
                let scale = (reference - highest).exp();
                (total, squared_weights, reference) = (total * scale, squared_weights * (scale * scale), highest);
                (mass, ceiling) = (mass * scale, (at.ceiling - reference - volume.ln()).max(-150.0).exp());
                self.scale_sums(scale);
            }
            // This also leaves out padding, and points at which the curve overflows or has a pole.
            let counts = (exponent - reference).simd_gt(-200.0);
            let weight = counts.select(exp(self.simd, exponent - reference) * determinant, zero);
            // Past the ceiling a weight levels off at twice that, with two continuous derivatives.
            let excess = (weight - ceiling).max(0.0);
            let damping = (excess / ceiling).mul_add(excess / ceiling, 1.0).sqrt().recip();
            let (limited, slope) = (excess.mul_add(damping, weight.min(ceiling)), weight * damping * damping * damping);
            total += limited;
            squared_weights += limited * limited;
            mass += slope;
            self.accumulate(context, slope);
        }
        let total = total.reduce_sum();
        for (means, sums) in moments.parts().into_iter().zip(self.sums.parts()) {
            for (mean, sum) in means.entries_mut().iter_mut().zip(sums.entries()) {
                *mean = sum.reduce_sum() / total;
            }
        }
        Integral {
            value: reference + (total * volume).ln(),
            effective_points: total * total / squared_weights.reduce_sum(),
            mass: mass.reduce_sum() / total,
        }
    }

    /// A subject's first scale is 0, which also clears what the last subject left, even NaN.
    #[inline(always)]
    fn scale_sums(&mut self, scale: f64) {
        let zero = self.splat(0.0);
        for part in self.sums.parts() {
            for sum in part.entries_mut() {
                *sum = if scale > 0.0 { *sum * scale } else { zero };
            }
        }
    }

    /// Sets `w` and `φ` from a block of the rule, and returns `u′u`.
    #[inline(always)]
    fn place(&mut self, context: &Context, at: &Placement, block: &[[f64; LANES]]) -> f64x8<S> {
        let mut squares = self.splat(0.0);
        for i in 0..self.w.len() {
            let mut w = self.splat(at.w_centre[i]);
            for (z, &scale) in block.iter().zip(&at.w_spread[i][..=i]) {
                w = f64x8::from_slice(self.simd, z).mul_add(scale, w);
            }
            self.w[i] = w;
            let u = combine(self.splat(at.u_centre[i]), &at.u_spread[i][..=i], &self.w);
            squares = u.mul_add(u, squares);
        }
        for (phi, &centre) in self.phi.iter_mut().zip(at.phi_centre) {
            *phi = f64x8::splat(self.simd, centre);
        }
        for (effect, &slot) in context.slots.iter().enumerate() {
            self.phi[slot] = combine(self.phi[slot], &at.phi_spread[effect], &self.w);
        }
        squares
    }

    #[inline(always)]
    fn evaluate_curves(&mut self, context: &Context, subject: &Subject) {
        let (simd, zero) = (self.simd, self.splat(0.0));
        let mut samples = self.samples.iter_mut();
        // The exponentials have a loop of their own, where they overlap; a call of the curve would part them.
        for (series, phi) in subject.series.iter().zip(self.phi.as_chunks::<3>().0) {
            for (observation, sample) in series.iter().zip(&mut samples) {
                let decay = exp(simd, phi[2] * (context.model.origin - observation.time));
                *sample = Sample { h: phi[1] * decay, by_delay: decay };
            }
        }
        for sample in &mut self.samples {
            let [h, first] = context.model.curve.shapes(sample.h.as_array());
            sample.h = f64x8::from_slice(simd, &h);
            sample.by_delay *= f64x8::from_slice(simd, &first);
        }
        let mut samples = self.samples.iter();
        for (feature, series) in subject.series.iter().enumerate() {
            let (mut squares, mut products) = (zero, zero);
            for (observation, &Sample { h, .. }) in series.iter().zip(&mut samples) {
                squares = h.mul_add(h, squares);
                products = h.mul_add(observation.value, products);
            }
            self.information[feature] = squares * context.precision[feature];
            self.score[feature] = (products - self.phi[3 * feature] * squares) * context.precision[feature];
        }
    }

    /// Moves the asymptotes to their posterior means, and returns `|M|^(−½)`.
    #[inline(always)]
    fn integrate_asymptotes(&mut self, context: &Context) -> f64x8<S> {
        let (zero, one) = (self.splat(0.0), self.splat(1.0));
        let (m, linear) = (context.nonlinear, self.v.len());
        for k in 0..linear {
            self.root[k][..k].fill(zero);
            self.root[k][k] = one;
            let loads = &context.factor[m + k][m..=m + k];
            for (i, &load) in loads.iter().enumerate() {
                let scale = self.information[k] * load;
                for (target, &load) in self.root[i].iter_mut().zip(&loads[..=i]) {
                    *target = scale.mul_add(load, *target);
                }
            }
        }
        invert_root(&mut self.root);
        let mut determinant = one;
        for k in 0..linear {
            determinant *= self.root[k][k];
            let spread = &mut self.spread[k][..=k];
            spread.fill(zero);
            for (i, &load) in context.factor[m + k][m..=m + k].iter().enumerate() {
                add_scaled(spread, f64x8::splat(self.simd, load), &self.root[i][..=i]);
            }
            self.variance[k] = dot(zero, spread, spread);
            self.v[k] = zero;
            add_scaled(&mut self.v, self.score[k], spread);
        }
        for k in (0..linear).rev() {
            self.phi[3 * k] = dot(self.phi[3 * k], &self.spread[k][..=k], &self.v);
            self.v[k] = dot(zero, &self.root[k][..=k], &self.v);
        }
        determinant
    }

    /// Sets `slopes`, and returns `e′e/σ²`.
    #[inline(always)]
    fn differentiate(&mut self, context: &Context, subject: &Subject) -> f64x8<S> {
        let zero = self.splat(0.0);
        let mut total = zero;
        let mut samples = self.samples.iter();
        for (feature, series) in subject.series.iter().enumerate() {
            let (asymptote, delay) = (self.phi[3 * feature], self.phi[3 * feature + 1]);
            let (variance, precision) = (self.variance[feature], context.precision[feature]);
            let [mut by_asymptote, mut by_delay, mut by_rate, mut squares] = [zero; 4];
            for (observation, sample) in series.iter().zip(&mut samples) {
                let residual = (-asymptote).mul_add(sample.h, observation.value);
                let slope = (asymptote * residual - variance * sample.h) * sample.by_delay;
                by_asymptote = residual.mul_add(sample.h, by_asymptote);
                by_delay += slope;
                by_rate = slope.mul_add(context.model.origin - observation.time, by_rate);
                squares = residual.mul_add(residual, squares);
            }
            total = squares.mul_add(precision, total);
            self.slopes[feature].copy_from_slice(&[
                by_asymptote * precision,
                by_delay * precision,
                by_rate * delay * precision,
                squares.mul_add(precision, variance * self.information[feature]),
            ]);
        }
        total
    }

    #[inline(always)]
    fn accumulate(&mut self, context: &Context, weight: f64x8<S>) {
        let zero = self.splat(0.0);
        // A point without weight may hold NaN, which a product would keep.
        let counts = weight.simd_gt(0.0);
        for (i, &w) in self.w.iter().enumerate() {
            self.sums.w[0][i] += weight * w;
            add_scaled(&mut self.sums.w_squares[i][..=i], weight * w, &self.w);
        }
        for (slope, sum) in self.slopes.entries_mut().iter_mut().zip(self.sums.slopes.entries_mut()) {
            *slope = counts.select(weight * *slope, zero);
            *sum += *slope;
        }
        for (effect, &slot) in context.slots.iter().enumerate() {
            add_scaled(&mut self.sums.slopes_by_w[effect], self.slopes[slot / 3][slot % 3], &self.w);
        }
        for k in 0..self.v.len() {
            let (pull, information) = (self.slopes[k][0], weight * self.information[k]);
            for (j, sum) in self.sums.by_factor[k][..=k].iter_mut().enumerate() {
                let shrunk = dot(zero, &self.spread[k], &self.root[j][..=j]);
                *sum += counts.select(pull * self.v[j] - information * shrunk, zero);
            }
        }
    }
}

impl<S: Simd> Number for f64x8<S> {
    #[inline(always)]
    fn inverse_root(self) -> Self {
        self.max(1.0).sqrt().recip()
    }
}

#[inline(always)]
fn dot<S: Simd>(mut total: f64x8<S>, a: &[f64x8<S>], b: &[f64x8<S>]) -> f64x8<S> {
    for (&a, &b) in a.iter().zip(b) {
        total = a.mul_add(b, total);
    }
    total
}

#[inline(always)]
fn combine<S: Simd>(mut total: f64x8<S>, scales: &[f64], vectors: &[f64x8<S>]) -> f64x8<S> {
    for (&scale, &vector) in scales.iter().zip(vectors) {
        total = vector.mul_add(scale, total);
    }
    total
}

#[inline(always)]
fn add_scaled<S: Simd>(target: &mut [f64x8<S>], scale: f64x8<S>, source: &[f64x8<S>]) {
    for (target, &source) in target.iter_mut().zip(source) {
        *target = scale.mul_add(source, *target);
    }
}

/// `eˣ` to about 1e-14, with `x` held within ±200 so that no product underflows.
#[inline(always)]
fn exp<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    /// Adding this leaves a small whole number, with the bias of an exponent, in the low bits.
    const SHIFT: f64 = (1u64 << 52) as f64 + 1023.0;
    const TAYLOR: [f64; 12] = {
        let mut terms = [1.0; 12];
        let mut n = 1;
        while n < terms.len() {
            terms[n] = terms[n - 1] * std::f64::consts::LN_2 / n as f64;
            n += 1;
        }
        terms
    };
    let power = x.max(-200.0).min(200.0) * LOG2_E;
    let shifted = power + SHIFT;
    let fraction = power - (shifted - SHIFT);
    let mut series = f64x8::splat(simd, TAYLOR[11]);
    for &term in TAYLOR[..11].iter().rev() {
        series = series.mul_add(fraction, term);
    }
    series * f64x8::from_bits(shifted.to_bits() << 52)
}
