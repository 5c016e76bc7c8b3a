//! One Newton step on (log σ², Δ) in every lane, with Δ kept positive semi-definite. The twin of `shaders/step.wgsl`.
//!
//! The step is taken in the eigenbasis of Δ, where the constraint is that no eigenvalue turns negative. An eigenvalue
//! that the step would take below zero is held at exactly zero, so a singular fit converges as fast as any other, and
//! is released when the gradient says so. Far from the optimum the expected Hessian is used (Fisher scoring), which
//! gets a variance's scale right in one step; near it, the observed one.

use fearless_simd::{Simd, prelude::*};

use super::lanes::{Lanes, Panel, Row, Vector, map_lanes};
use super::subject::{ENTRIES, Point, Square, apply_matrix, find_running, load_point, transpose_matrix};
use crate::engine::kernels::Sweep;
use crate::engine::layout::{count_sums, state};
use crate::engine::objective::{
    BACKTRACKING_FACTOR, MIN_LOG_VARIANCE, OBSERVED_HESSIAN_THRESHOLD, PRUNE_THRESHOLD, RSS_CONDITION_WEIGHT,
};
use crate::engine::point::MAX_Q;
use crate::engine::scalar::Scalar;
use crate::math::dense::{packed, triangle};

/// log σ², then the packed entries of Δ.
type Step<V> = [V; 1 + triangle(MAX_Q)];
type Hessian<V> = [Step<V>; 1 + triangle(MAX_Q)];

/// What a sweep found at a point. The observed sums are divided by σ².
struct ObjectiveDerivatives<V> {
    objective: V,
    /// σ², which the sweep may have moved to its optimum, and its logarithm relative to the unit variance.
    residual_variance: V,
    log_variance: V,
    /// The expected and the observed rss/σ².
    rss: [V; 2],
    condition: V,
    sums: [V; count_sums(MAX_Q)],
}

#[inline(always)]
pub(super) fn advance_descents<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    sweep: &mut Sweep<Panel<V::Element>>,
) {
    for index in 0..Lanes::<S, V>::COUNT {
        let lanes = Lanes::<S, V>::new(lanes.simd, index);
        if let Some(running) = find_running(lanes, &sweep.state.rows) {
            advance_lanes::<S, V, Q>(lanes, running, sweep);
        }
    }
}

#[inline(always)]
fn load_derivatives<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    sweep: &Sweep<Panel<V::Element>>,
) -> ObjectiveDerivatives<V> {
    let (objective, system, states) = (sweep.objective, &sweep.system.rows, &sweep.state.rows);
    let (dimensions, p) = (objective.model.dimensions, objective.model.dimensions.p);
    let (corner, df) = (lanes.load_vector(&system[dimensions.locate_corner()]), lanes.make_constant(objective.df));
    let residual_variance =
        if objective.prior.is_some() { lanes.load_vector(&states[state::TRIAL]) } else { corner / df };
    let precision = lanes.make_constant(1.0) / residual_variance;
    let log_variance =
        map_lanes(residual_variance / lanes.load_vector(&states[state::UNIT_VARIANCE]), Scalar::compute_logarithm);
    let mut rss = [df, corner * precision];
    let mut value = log_variance.mul_add(df, lanes.load_vector(&system[dimensions.locate_corner() + 1]) + rss[1]);
    if objective.integrated {
        value += lanes.load_vector(&system[dimensions.locate_corner() + 2]);
    }
    if objective.prior.is_some() {
        // The corner holds rss + σ² α̂'Ωα̂, and each column that the prior determines frees a degree of freedom.
        let border = &sweep.residuals.border.rows[dimensions.locate_prior_border()..];
        let products = &sweep.fitted.rows[dimensions.count_plane_rows()..];
        let mut penalty = lanes.load_vector(&border[p]);
        for k in 0..p {
            let weight =
                lanes.load_vector(&border[k]).mul_add(lanes.make_constant(-2.0), lanes.load_vector(&products[k]));
            penalty = lanes.load_vector(&system[triangle(p) + k]).mul_add(weight, penalty);
        }
        rss = [residual_variance.mul_add(lanes.load_vector(&products[p]), df), rss[1] - penalty];
    }
    let is_valid =
        corner.simd_gt(lanes.make_constant(0.0)) & log_variance.simd_gt(lanes.make_constant(MIN_LOG_VARIANCE));
    value = is_valid.select(value, lanes.make_constant(f64::INFINITY));
    let mut condition = (lanes.load_vector(&system[dimensions.locate_diagonal() + p]) / corner).abs()
        * lanes.make_constant(RSS_CONDITION_WEIGHT);
    for k in 0..p {
        let inflation =
            lanes.load_vector(&system[packed(k, k)]) * lanes.load_vector(&system[dimensions.locate_diagonal() + k]);
        condition = condition.max_precise(inflation.abs());
    }
    let mut sums = [lanes.make_constant(0.0); count_sums(MAX_Q)];
    for rows in sweep.sums.rows.chunks_exact(count_sums(Q)) {
        for entry in 0..count_sums(Q) {
            sums[entry] += lanes.load_vector(&rows[entry]);
        }
    }
    for entry in 0..count_sums(Q) {
        if entry / triangle(Q) == 1 || entry / triangle(Q) >= 2 + triangle(Q) {
            sums[entry] *= precision;
        }
    }
    ObjectiveDerivatives { objective: value, residual_variance, log_variance, rss, condition, sums }
}

/// Takes in the sweep at the trial point, and either ends each descent or chooses its next trial.
#[inline(always)]
fn advance_lanes<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    running: V::Mask,
    sweep: &mut Sweep<Panel<V::Element>>,
) {
    let (found, space) = (load_derivatives::<S, V, Q>(lanes, sweep), &sweep.objective.model.space);
    let (tolerances, states) = (sweep.objective.get_tolerances::<V::Element>(), &mut sweep.state.rows[..]);
    let (zero, one) = (lanes.make_constant(0.0), lanes.make_constant(1.0));
    let (base_row, step_row) = (state::locate_base(Q), state::locate_step(Q));
    let sweep_count = lanes.load_vector(&states[state::SWEEP_COUNT]) + one;
    let (is_first, previous) = (sweep_count.simd_eq(one), lanes.load_vector(&states[state::OBJECTIVE]));
    let rounding = (found.log_variance.abs() + lanes.make_constant(4.0)) * lanes.make_constant(tolerances.rounding);
    let accepted = running & found.objective.is_finite() & (is_first | found.objective.simd_le(previous + rounding));

    let mut point =
        Point { residual_variance: found.residual_variance, ..load_point::<S, V, Q>(lanes, &states[state::TRIAL..]) };
    let mut rotation = [[zero; Q]; Q];
    for a in 0..Q {
        rotation[a][a] = one;
    }
    if space.correlated {
        align_null_axes(lanes, &mut point, &mut rotation, &found);
    }
    let problem = Problem {
        lanes,
        d: point.d,
        gradient: [zero; _],
        pivot: tolerances.pivot,
        q: space.q,
        correlated: space.correlated,
    };
    let (newton, predicted_decrease, derivative) = problem.compute_newton_step(&rotation, &found, accepted);

    // A slow descent is crawling or zigzagging. The parabola through the end of its last step gives a better length.
    let last_length = lanes.load_vector(&states[state::STEP_LENGTH]);
    let gain = (previous - found.objective) / lanes.load_vector(&states[state::DIRECTIONAL_DERIVATIVE]);
    let curvature = (last_length - gain) * lanes.make_constant(2.0) / (last_length * last_length);
    let best_length =
        one / curvature.max_precise(lanes.make_constant(0.25) / last_length).min(lanes.make_constant(4.0));
    let length =
        sweep_count.simd_gt(lanes.make_constant(tolerances.line_search_sweep_count.into())).select(best_length, one);
    let decrease = predicted_decrease.max_precise(derivative * length * lanes.make_constant(0.5));
    let converged = accepted & decrease.simd_lt(lanes.make_constant(tolerances.decrease));
    let is_above_best = found.objective.simd_gt(lanes.load_vector(&states[state::BEST_OBJECTIVE]));
    let pruned = accepted & decrease.simd_lt(lanes.make_constant(PRUNE_THRESHOLD)) & is_above_best;
    let stopped =
        pruned | (is_first & !accepted) | sweep_count.simd_ge(lanes.make_constant(tolerances.max_sweep_count.into()));

    let (backtracking, mut step) = (lanes.make_constant(BACKTRACKING_FACTOR), newton);
    for m in 0..1 + triangle(Q) {
        let shortened = lanes.load_vector(&states[step_row + m]) * backtracking;
        step[m] = accepted.select(newton[m] * converged.select(one, length), shortened);
        lanes.store_masked(&mut states[step_row + m], running, step[m]);
    }
    let updated = accepted | (running & is_first);
    store_point(lanes, &mut states[base_row..], updated, &point);
    let trial = move_point(lanes, &load_point::<S, V, Q>(lanes, &states[base_row..]), &step);
    store_point(lanes, &mut states[state::TRIAL..], running, &trial);
    store_point(lanes, &mut states[base_row..], converged, &trial);
    let status = stopped.select(lanes.make_constant(state::STOPPED), lanes.make_constant(state::RUNNING));
    lanes.store_masked(
        &mut states[state::STATUS],
        running,
        converged.select(lanes.make_constant(state::CONVERGED), status),
    );
    lanes.store_masked(&mut states[state::OBJECTIVE], updated, found.objective);
    lanes.store_masked(&mut states[state::CONDITION], updated, found.condition);
    lanes.store_masked(&mut states[state::SWEEP_COUNT], running, sweep_count);
    lanes.store_masked(&mut states[state::STEP_LENGTH], running, accepted.select(length, last_length * backtracking));
    lanes.store_masked(&mut states[state::DIRECTIONAL_DERIVATIVE], accepted, derivative);
}

#[inline(always)]
fn store_point<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    rows: &mut [Row<V::Element>],
    mask: V::Mask,
    point: &Point<V, Q>,
) {
    lanes.store_masked(&mut rows[0], mask, point.residual_variance);
    for a in 0..Q {
        lanes.store_masked(&mut rows[1 + a], mask, point.d[a]);
        for b in 0..Q {
            lanes.store_masked(&mut rows[1 + Q + a * Q + b], mask, point.axes[a][b]);
        }
    }
}

/// Diagonalises the part of the symmetric `matrix` in the rows and columns that are `chosen`, by Jacobi rotations, and
/// rotates `axes` with it.
#[inline(always)]
fn diagonalise_matrix<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    matrix: &mut Square<V, Q>,
    axes: &mut Square<V, Q>,
    chosen: [V::Mask; Q],
) {
    let (zero, one) = (lanes.make_constant(0.0), lanes.make_constant(1.0));
    for _ in 0..if Q == 3 { 4 } else { 1 } {
        for a in 0..Q {
            for b in 0..a {
                let (off, gap) = (matrix[a][b], matrix[b][b] - matrix[a][a]);
                let root = gap.mul_add(gap, (off + off) * (off + off)).sqrt();
                let is_rotated = chosen[a] & chosen[b] & off.simd_ne(zero) & root.simd_gt(zero);
                let tangent = is_rotated.select((off + off) / (gap + root.copysign(gap)), zero);
                let cosine = one / tangent.mul_add(tangent, one).sqrt();
                let sine = tangent * cosine;
                matrix[a][a] -= tangent * off;
                matrix[b][b] += tangent * off;
                matrix[a][b] = is_rotated.select(zero, off);
                matrix[b][a] = matrix[a][b];
                for c in 0..Q {
                    (axes[c][a], axes[c][b]) =
                        (cosine * axes[c][a] - sine * axes[c][b], sine * axes[c][a] + cosine * axes[c][b]);
                    if c != a && c != b {
                        (matrix[a][c], matrix[b][c]) =
                            (cosine * matrix[c][a] - sine * matrix[c][b], sine * matrix[c][a] + cosine * matrix[c][b]);
                        (matrix[c][a], matrix[c][b]) = (matrix[a][c], matrix[b][c]);
                    }
                }
            }
        }
    }
}

/// Where several eigenvalues are zero their axes are free. Those of the gradient show any direction of descent.
#[inline(always)]
fn align_null_axes<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    point: &mut Point<V, Q>,
    rotation: &mut Square<V, Q>,
    found: &ObjectiveDerivatives<V>,
) {
    let (mut gradient, mut is_null) = (*rotation, [lanes.make_mask(false); Q]);
    for a in 0..Q {
        is_null[a] = point.d[a].simd_eq(lanes.make_constant(0.0));
        for b in 0..Q {
            gradient[a][b] = found.sums[packed(a, b)] - found.sums[triangle(Q) + packed(a, b)];
        }
    }
    diagonalise_matrix(lanes, &mut gradient, rotation, is_null);
    for a in 0..Q {
        point.axes[a] = apply_matrix(&transpose_matrix(rotation), &point.axes[a]);
    }
}

/// The point after `step`, with any negative eigenvalue raised to zero.
#[inline(always)]
fn move_point<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    base: &Point<V, Q>,
    step: &Step<V>,
) -> Point<V, Q> {
    let zero = lanes.make_constant(0.0);
    let mut point =
        Point { residual_variance: base.residual_variance * map_lanes(step[0], Scalar::compute_exponential), ..*base };
    let (mut delta, mut is_positive) = (base.axes, [lanes.make_mask(true); Q]);
    for a in 0..Q {
        for b in 0..Q {
            delta[a][b] = step[1 + packed(a, b)];
        }
        delta[a][a] += base.d[a];
        is_positive[a] = delta[a][a].simd_gt(zero);
    }
    diagonalise_matrix(lanes, &mut delta, &mut point.axes, [lanes.make_mask(true); Q]);
    for a in 0..Q {
        point.d[a] = (is_positive[a] & delta[a][a].simd_gt(zero)).select(delta[a][a], zero);
    }
    point
}

/// The matrix [rss, tr(E K); tr(E K), Σ tr(E G E' K)] over the directions E of the entries of Δ after `rotation`.
/// K is G̃ if `kind` is 0, and ee'/σ² if it is 1.
#[inline(always)]
fn compute_curvature<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    rotation: &Square<V, Q>,
    found: &ObjectiveDerivatives<V>,
    kind: usize,
) -> Hessian<V> {
    let (zero, count) = (lanes.make_constant(0.0), triangle(Q));
    let products = &found.sums[(2 + kind * count) * count..];
    let (mut directions, mut unrotated, mut hessian): (Hessian<V>, Hessian<V>, Hessian<V>) =
        ([[zero; _]; _], [[zero; _]; _], [[zero; _]; _]);
    for m in 0..count {
        for n in 0..count {
            let ((a, b), (c, d)) = (ENTRIES[m], ENTRIES[n]);
            // A direction is e_a e_b' + e_b e_a', which counts a diagonal entry twice.
            let halves = lanes.make_constant(if a == b { 0.5 } else { 1.0 } * if c == d { 0.5 } else { 1.0 });
            directions[m][n] = halves * rotation[c][a].mul_add(rotation[d][b], rotation[c][b] * rotation[d][a]);
            unrotated[m][n] = products[packed(b, c) * count + packed(a, d)]
                + products[packed(b, d) * count + packed(a, c)]
                + products[packed(a, c) * count + packed(b, d)]
                + products[packed(a, d) * count + packed(b, c)];
        }
    }
    hessian[0][0] = found.rss[kind];
    for m in 0..count {
        for j in 0..count {
            hessian[0][1 + m] =
                (directions[m][j] + directions[m][j]).mul_add(found.sums[kind * count + j], hessian[0][1 + m]);
            let mut half_rotated = zero;
            for k in 0..count {
                half_rotated = unrotated[j][k].mul_add(directions[m][k], half_rotated);
            }
            for n in 0..count {
                hessian[1 + m][1 + n] = half_rotated.mul_add(directions[n][j], hessian[1 + m][1 + n]);
            }
        }
        hessian[1 + m][0] = hessian[0][1 + m];
    }
    hessian
}

/// A quadratic model of F, to be minimised with no eigenvalue below zero.
struct Problem<S, V, const Q: usize> {
    lanes: Lanes<S, V>,
    d: [V; Q],
    gradient: Step<V>,
    pivot: f64,
    /// The model's number of random columns, which may be zero.
    q: usize,
    correlated: bool,
}

impl<S: Simd, V: Vector<S>, const Q: usize> Problem<S, V, Q> {
    const SIZE: usize = 1 + triangle(Q);

    /// In the lanes of `mask`: the step, the decrease of F that it predicts, and the rate at which F falls along it.
    #[inline(always)]
    fn compute_newton_step(
        mut self,
        rotation: &Square<V, Q>,
        found: &ObjectiveDerivatives<V>,
        mut mask: V::Mask,
    ) -> (Step<V>, V, V) {
        let (lanes, zero) = (self.lanes, self.lanes.make_constant(0.0));
        let mut hessians = [[[zero; _]; _]; 2];
        for kind in 0..2 {
            hessians[kind] = compute_curvature(lanes, rotation, found, kind);
        }
        for m in 0..Self::SIZE {
            self.gradient[m] = hessians[0][0][m] - hessians[1][0][m];
        }
        for m in 1..Self::SIZE {
            for n in 1..Self::SIZE {
                hessians[1][m][n] = hessians[1][m][n].mul_sub(lanes.make_constant(2.0), hessians[0][m][n]);
            }
        }
        let (mut step, mut decrease): (Step<V>, V) = ([zero; _], zero);
        for kind in 0..2 {
            let (proposal, predicted) = self.minimise_model(&hessians[kind], mask, kind == 0);
            if kind == 1 {
                // Outside these bounds the observed Hessian is nearly singular, or has no minimum on the right face.
                mask &= predicted.simd_gt(decrease * lanes.make_constant(0.1))
                    & predicted.simd_lt(decrease * lanes.make_constant(50.0));
            }
            for m in 0..Self::SIZE {
                step[m] = mask.select(proposal[m], step[m]);
            }
            decrease = mask.select(predicted.max(decrease), decrease);
            mask &= decrease.simd_lt(lanes.make_constant(OBSERVED_HESSIAN_THRESHOLD));
        }
        let damping = (step[0].abs() * lanes.make_constant(0.5)).max(lanes.make_constant(1.0));
        let mut derivative = zero;
        for m in 0..Self::SIZE {
            step[m] /= damping;
            derivative -= step[m] * self.gradient[m];
        }
        (step, decrease, derivative)
    }

    /// Tries each set of eigenvalues held at zero, the present one first, until one is optimal.
    /// With `regularise`, a direction without curvature is left out; without, it rules the set out.
    #[inline(always)]
    fn minimise_model(&self, given: &Hessian<V>, mut open: V::Mask, regularise: bool) -> (Step<V>, V) {
        let (lanes, zero, one) = (self.lanes, self.lanes.make_constant(0.0), self.lanes.make_constant(1.0));
        let (mut best, mut best_decrease): (Step<V>, V) = ([zero; _], zero);
        let mut change = 0;
        while change < 1 << Q && open.any_true() {
            let mut held = [open; Q];
            for a in 0..Q {
                held[a] = self.d[a].simd_eq(zero) ^ lanes.make_mask(change >> a & 1 == 1);
            }
            let mut hessian = *given;
            let (mut step, is_curved) = self.solve_face(&mut hessian, held);
            let is_valid = open & (is_curved | lanes.make_mask(regularise));
            let mut reach = one;
            for a in 0..Q {
                let own = step[1 + packed(a, a)];
                reach = own.simd_lt(-self.d[a]).select(reach.min(-self.d[a] / own), reach);
            }
            for m in 0..Self::SIZE {
                step[m] *= reach;
            }
            let (mut gradient_after, mut decrease, mut linear) = (self.gradient, zero, zero);
            for m in 0..Self::SIZE {
                for n in 0..Self::SIZE {
                    gradient_after[m] = hessian[m][n].mul_add(step[n], gradient_after[m]);
                }
                decrease -= step[m] * (self.gradient[m] + gradient_after[m]) * lanes.make_constant(0.5);
                linear -= step[m] * self.gradient[m];
            }
            // Negative curvature must not make an uphill step look good.
            decrease = decrease.min_precise(linear);
            let is_better = is_valid & decrease.simd_gt(best_decrease);
            for m in 0..Self::SIZE {
                best[m] = is_better.select(step[m], best[m]);
            }
            best_decrease = is_better.select(decrease, best_decrease);
            let mut is_optimal = is_valid & reach.simd_eq(one) & decrease.simd_ge(zero);
            for a in 0..Q {
                is_optimal &= !held[a] | gradient_after[1 + packed(a, a)].simd_ge(zero);
            }
            (open, change) = (open & !is_optimal, change + 1);
        }
        (best, best_decrease)
    }

    /// The minimum with the `held` eigenvalues at zero, and whether every free direction has curvature. It leaves the
    /// Hessian on that face in `hessian`.
    #[inline(always)]
    fn solve_face(&self, hessian: &mut Hessian<V>, held: [V::Mask; Q]) -> (Step<V>, V::Mask) {
        let (lanes, zero) = (self.lanes, self.lanes.make_constant(0.0));
        let (mut step, mut is_free): (Step<V>, Step<V::Mask>) = ([zero; _], [lanes.make_mask(true); _]);
        for a in 0..Q {
            is_free[1 + packed(a, a)] = !held[a] & lanes.make_mask(a < self.q);
            step[1 + packed(a, a)] = is_free[1 + packed(a, a)].select(zero, -self.d[a]);
            for b in 0..a {
                let (m, spread) = (1 + packed(a, b), held[a].select(zero, self.d[a]) + held[b].select(zero, self.d[b]));
                is_free[m] = spread.simd_gt(zero) & lanes.make_mask(self.correlated);
                // The face is curved: a covariance x with a held direction gives that direction a variance x²/d.
                let slope = held[a].select(self.gradient[1 + packed(a, a)], self.gradient[1 + packed(b, b)]).max(zero);
                hessian[m][m] += (is_free[m] & (held[a] ^ held[b])).select((slope + slope) / spread, zero);
            }
        }
        let (mut system, mut right, mut is_curved) = (*hessian, step, lanes.make_mask(true));
        for m in 0..Self::SIZE {
            right[m] = -self.gradient[m];
            for n in 0..Self::SIZE {
                right[m] -= hessian[m][n] * step[n];
            }
        }
        for k in 0..Self::SIZE {
            let is_flat = is_free[k] & system[k][k].simd_le(hessian[k][k].abs() * lanes.make_constant(self.pivot));
            is_curved &= !is_flat;
            // The inverse pivot replaces the pivot. Zero leaves the parameter out.
            system[k][k] = (is_free[k] & !is_flat).select(lanes.make_constant(1.0) / system[k][k], zero);
            for m in k + 1..Self::SIZE {
                let multiplier = -system[k][m] * system[k][k];
                right[m] = multiplier.mul_add(right[k], right[m]);
                for n in m..Self::SIZE {
                    system[m][n] = multiplier.mul_add(system[k][n], system[m][n]);
                }
            }
        }
        for k in (0..Self::SIZE).rev() {
            for n in k + 1..Self::SIZE {
                right[k] = (-system[k][n]).mul_add(right[n], right[k]);
            }
            right[k] *= system[k][k];
            step[k] += right[k];
        }
        (step, is_curved)
    }
}
