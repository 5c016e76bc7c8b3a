//! The q by q algebra of one subject, in every lane. The twin of `shaders/subject.wgsl`.
//!
//! It works in the eigenbasis of Δ = V diag(d) V', with P = RV. A variance that is a million times another then never
//! meets it in a sum.

use fearless_simd::{Simd, prelude::*};

use super::lanes::{Lanes, Row, Vector};
use crate::engine::layout::state;
use crate::engine::point::MAX_Q;
use crate::math::dense::triangle;

/// The packed entries of Δ, as (row, column).
pub(super) const ENTRIES: [(usize, usize); triangle(MAX_Q)] = [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)];

/// A q by q matrix, by rows.
pub(super) type Square<V, const Q: usize> = [[V; Q]; Q];

/// The lanes whose descent is running, if there are any.
#[inline(always)]
pub(super) fn find_running<S: Simd, V: Vector<S>>(lanes: Lanes<S, V>, states: &[Row<V::Element>]) -> Option<V::Mask> {
    let mask = lanes.load_vector(&states[state::STATUS]).simd_eq(lanes.make_constant(state::RUNNING));
    if mask.any_true() { Some(mask) } else { None }
}

/// σ², d and V.
#[derive(Clone, Copy)]
pub(super) struct Point<V, const Q: usize> {
    pub residual_variance: V,
    pub d: [V; Q],
    pub axes: Square<V, Q>,
}

#[inline(always)]
pub(super) fn load_point<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    rows: &[Row<V::Element>],
) -> Point<V, Q> {
    let residual_variance = lanes.load_vector(&rows[0]);
    let mut point = Point { residual_variance, d: [residual_variance; Q], axes: [[residual_variance; Q]; Q] };
    for a in 0..Q {
        point.d[a] = lanes.load_vector(&rows[1 + a]);
        for b in 0..Q {
            point.axes[a][b] = lanes.load_vector(&rows[1 + Q + a * Q + b]);
        }
    }
    point
}

/// One subject's weights, each times `determinant`. Dividing last keeps the division's latency off every product.
pub(super) struct Weight<V, const Q: usize> {
    /// W = (I + P diag(d) P')⁻¹, and the determinant of its inverse.
    pub w: Square<V, Q>,
    pub determinant: V,
    /// P'W, and G = P'WP.
    pub link: Square<V, Q>,
    pub g: Square<V, Q>,
}

/// `factor` is R by rows and then its determinant; `orientation` is the determinant of V.
///
/// The adjugate of W⁻¹ is a sum of terms of which those with d_a vanish on column a of P. Leaving them out of the link
/// keeps its digits however large d is.
#[inline(always)]
pub(super) fn compute_weight<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    factor: &[V::Element],
    point: &Point<V, Q>,
    orientation: V,
) -> Weight<V, Q> {
    let (one, d) = (lanes.make_constant(1.0), &point.d);
    // P', and diag(d) P'.
    let (mut p, mut scaled) = (point.axes, point.axes);
    for b in 0..Q {
        for a in 0..Q {
            p[b][a] = point.axes[a][b] * factor[a * Q + a];
            for c in a + 1..Q {
                p[b][a] = point.axes[c][b].mul_add(factor[a * Q + c], p[b][a]);
            }
            scaled[b][a] = p[b][a] * d[b];
        }
    }
    let (mut adjugate, mut link, mut determinant) = ([[one; Q]; Q], p, one);
    for a in 0..Q {
        for c in 0..a + 1 {
            let mut product = scaled[0][a] * p[0][c];
            for b in 1..Q {
                product = scaled[b][a].mul_add(p[b][c], product);
            }
            if c < a {
                adjugate[a][c] = -product;
                continue;
            }
            determinant += product;
            for other in 1..Q {
                adjugate[(a + other) % Q][(a + other) % Q] += product;
            }
        }
    }
    let volume = orientation * factor[Q * Q];
    if Q == 2 {
        determinant = (volume * d[0]).mul_add(volume * d[1 % Q], determinant);
        for a in 0..Q {
            let (other, signed) = (&scaled[(a + 1) % Q], if a == 0 { volume } else { -volume });
            link[a][0] = signed.mul_add(other[1 % Q], link[a][0]);
            link[a][1 % Q] = (-signed).mul_add(other[0], link[a][1 % Q]);
        }
    }
    if Q == 3 {
        let mut cofactors = p;
        for a in 0..Q {
            cofactors[a] = compute_cross(&p[(a + 1) % Q], &p[(a + 2) % Q]);
        }
        for a in 0..Q {
            let (next, last) = ((a + 1) % Q, (a + 2) % Q);
            let (first, second) =
                (compute_cross(&scaled[next], &cofactors[last]), compute_cross(&cofactors[next], &scaled[last]));
            for b in 0..Q {
                let weighted = cofactors[a][b] * (d[next] * d[last]);
                link[a][b] = weighted.mul_add(volume, link[a][b] + first[b] + second[b]);
                determinant = weighted.mul_add(cofactors[a][b], determinant);
                for c in 0..b + 1 {
                    adjugate[b][c] = weighted.mul_add(cofactors[a][c], adjugate[b][c]);
                }
            }
        }
        determinant = (volume * d[0] * d[1 % Q]).mul_add(volume * d[2 % Q], determinant);
    }
    let mut g = p;
    for a in 0..Q {
        for b in 0..a + 1 {
            g[a][b] = compute_dot(&link[a], &p[b]);
            (adjugate[b][a], g[b][a]) = (adjugate[a][b], g[a][b]);
        }
    }
    Weight { w: adjugate, determinant, link, g }
}

#[inline(always)]
pub(super) fn compute_orientation<S: Simd, V: Vector<S>, const Q: usize>(axes: &Square<V, Q>) -> V {
    match Q {
        1 => axes[0][0],
        2 => axes[0][0].mul_sub(axes[1 % Q][1 % Q], axes[0][1 % Q] * axes[1 % Q][0]),
        _ => compute_dot(&axes[0], &compute_cross(&axes[1 % Q], &axes[2 % Q])),
    }
}

#[inline(always)]
fn compute_cross<S: Simd, V: Vector<S>, const Q: usize>(left: &[V; Q], right: &[V; Q]) -> [V; Q] {
    let mut cross = *left;
    for a in 0..Q {
        cross[a] = left[(a + 1) % Q].mul_sub(right[(a + 2) % Q], left[(a + 2) % Q] * right[(a + 1) % Q]);
    }
    cross
}

#[inline(always)]
pub(super) fn compute_dot<S: Simd, V: Vector<S>, const Q: usize>(left: &[V; Q], right: &[V; Q]) -> V {
    let mut sum = left[0] * right[0];
    for a in 1..Q {
        sum = left[a].mul_add(right[a], sum);
    }
    sum
}

/// The product of `matrix` with `vector`.
#[inline(always)]
pub(super) fn apply_matrix<S: Simd, V: Vector<S>, const Q: usize>(matrix: &Square<V, Q>, vector: &[V; Q]) -> [V; Q] {
    let mut product = *vector;
    for a in 0..Q {
        product[a] = compute_dot(&matrix[a], vector);
    }
    product
}

/// M S M', for a symmetric S.
#[inline(always)]
pub(super) fn transform_symmetric<S: Simd, V: Vector<S>, const Q: usize>(
    matrix: &Square<V, Q>,
    symmetric: &Square<V, Q>,
) -> Square<V, Q> {
    let mut product = *symmetric;
    for a in 0..Q {
        let half = apply_matrix(symmetric, &matrix[a]);
        for b in 0..a + 1 {
            product[a][b] = compute_dot(&half, &matrix[b]);
            product[b][a] = product[a][b];
        }
    }
    product
}

#[inline(always)]
pub(super) fn transpose_matrix<V: Copy, const Q: usize>(matrix: &Square<V, Q>) -> Square<V, Q> {
    let mut transposed = *matrix;
    for a in 0..Q {
        for b in 0..Q {
            transposed[a][b] = matrix[b][a];
        }
    }
    transposed
}
