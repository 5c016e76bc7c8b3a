//! Symmetric Gauss–Jordan elimination of a bordered matrix, in every lane. The twin of `shaders/invert.wgsl`.

use fearless_simd::{Simd, prelude::*};

use super::lanes::{Lanes, LogProduct, Panel, Row, Vector};
use super::subject::find_running;
use crate::engine::kernels::Sweep;
use crate::engine::layout::state;
use crate::engine::scalar::Scalar;
use crate::math::dense::{packed, triangle};

#[inline(always)]
pub(super) fn invert_system<S: Simd, V: Vector<S>>(lanes: Lanes<S, V>, sweep: &mut Sweep<Panel<V::Element>>) {
    let (objective, border) = (sweep.objective, &sweep.residuals.border.rows);
    let (dimensions, p) = (objective.model.dimensions, objective.model.dimensions.p);
    let (within, precision) = V::Element::get_values(&objective.matrices).split_at(triangle(p));
    let system = &mut sweep.system.rows;
    for index in 0..Lanes::<S, V>::COUNT {
        let lanes = Lanes::<S, V>::new(lanes.simd, index);
        let Some(running) = find_running(lanes, &sweep.state.rows) else { continue };
        let (leading, last_row) = system[..triangle(p + 1)].split_at_mut(triangle(p));
        for (entry, &within) in leading.iter_mut().zip(within) {
            lanes.store_vector(entry, lanes.load_vector(entry) + within);
        }
        for (entry, own) in last_row.iter_mut().zip(border) {
            lanes.store_vector(entry, lanes.load_vector(entry) + lanes.load_vector(own));
        }
        if objective.prior.is_some() {
            let residual_variance = lanes.load_vector(&sweep.state.rows[state::TRIAL]);
            for (entry, &omega) in leading.iter_mut().zip(precision) {
                lanes.store_vector(entry, residual_variance.mul_add(omega, lanes.load_vector(entry)));
            }
            for (entry, prior) in last_row.iter_mut().zip(&border[dimensions.locate_prior_border()..]) {
                lanes
                    .store_vector(entry, residual_variance.mul_add(lanes.load_vector(prior), lanes.load_vector(entry)));
            }
        }
        for k in 0..p + 1 {
            let diagonal = lanes.load_vector(&system[packed(k, k)]);
            lanes.store_vector(&mut system[dimensions.locate_diagonal() + k], diagonal);
        }
        let determinant = eliminate_columns(lanes, running, system, p);
        lanes.store_vector(&mut system[dimensions.locate_corner() + 2], determinant.compute_logarithm());
    }
}

/// Turns the packed [H b; b' c] into [−H⁻¹ H⁻¹b; · c − b'H⁻¹b] in the lanes of `mask`, and returns |H|.
#[inline(always)]
pub(super) fn eliminate_columns<S: Simd, V: Vector<S>>(
    lanes: Lanes<S, V>,
    mask: V::Mask,
    matrix: &mut [Row<V::Element>],
    p: usize,
) -> LogProduct<S, V> {
    let zero = lanes.make_constant(0.0);
    let (mut determinant, mut column) = (LogProduct::new(lanes), vec![zero; p + 1]);
    for k in 0..p {
        for (own, entry) in column[..k].iter_mut().zip(&matrix[triangle(k)..]) {
            *own = lanes.load_vector(entry);
        }
        for i in k..p + 1 {
            column[i] = lanes.load_vector(&matrix[triangle(i) + k]);
        }
        determinant.push_factor(column[k]);
        let inverse = lanes.make_constant(1.0) / column[k];
        let mut rest = &mut *matrix;
        for i in 0..p + 1 {
            let row;
            (row, rest) = rest.split_at_mut(i + 1);
            if i == k {
                for (entry, &other) in row.iter_mut().zip(&column) {
                    lanes.store_vector(entry, other * inverse);
                }
                lanes.store_vector(&mut row[k], -inverse);
            } else if (column[i].simd_ne(zero) & mask).any_true() {
                // Indicator columns come first, and leave most rows as they are.
                let multiplier = column[i] * inverse;
                for (entry, &other) in row.iter_mut().zip(&column) {
                    lanes.store_vector(entry, (-multiplier).mul_add(other, lanes.load_vector(entry)));
                }
                if k < i {
                    lanes.store_vector(&mut row[k], multiplier);
                }
            }
        }
    }
    determinant
}
