//! The two passes of a sweep over the subjects. The twin of `shaders/sweep.wgsl`.
//!
//! The first pass stores each subject's G, h = P'Wu and link, which the shader computes again instead.

use fearless_simd::Simd;

use super::lanes::{Lanes, LogProduct, Panel, Row, Vector};
use super::subject::{
    ENTRIES, Square, apply_matrix, compute_dot, compute_orientation, compute_weight, find_running, load_point,
    transform_symmetric, transpose_matrix,
};
use crate::engine::kernels::{SubjectOutput, Sweep};
use crate::engine::layout::{Dimensions, count_sums, state};
use crate::engine::point::MAX_Q;
use crate::engine::scalar::Scalar;
use crate::math::dense::{packed, triangle};

/// A symmetric matrix and a vector of one group or subject.
#[derive(Clone, Copy)]
struct Terms<V, const Q: usize> {
    matrix: Square<V, Q>,
    vector: [V; Q],
}

/// Where the entries of a [`Terms`] are stored: `first + entry * stride`.
#[derive(Clone, Copy)]
struct TermRows {
    first: usize,
    stride: usize,
}

impl TermRows {
    #[inline(always)]
    fn from_group(dimensions: Dimensions, group: usize) -> Self {
        Self { first: dimensions.locate_matrix_entry(0, group), stride: dimensions.group_count }
    }

    #[inline(always)]
    fn load_terms<S: Simd, V: Vector<S>, const Q: usize>(
        self,
        lanes: Lanes<S, V>,
        rows: &[Row<V::Element>],
    ) -> Terms<V, Q> {
        let mut terms = make_zero_terms(lanes);
        for a in 0..Q {
            terms.vector[a] = lanes.load_vector(&rows[self.first + (triangle(Q) + a) * self.stride]);
            for b in 0..a + 1 {
                terms.matrix[a][b] = lanes.load_vector(&rows[self.first + packed(a, b) * self.stride]);
                terms.matrix[b][a] = terms.matrix[a][b];
            }
        }
        terms
    }

    #[inline(always)]
    fn store_terms<S: Simd, V: Vector<S>, const Q: usize>(
        self,
        lanes: Lanes<S, V>,
        rows: &mut [Row<V::Element>],
        terms: &Terms<V, Q>,
    ) {
        for a in 0..Q {
            lanes.store_vector(&mut rows[self.first + (triangle(Q) + a) * self.stride], terms.vector[a]);
            for b in 0..a + 1 {
                lanes.store_vector(&mut rows[self.first + packed(a, b) * self.stride], terms.matrix[a][b]);
            }
        }
    }
}

/// A subject's G and h are consecutive rows. The links of groups that are not factored follow those of all subjects.
const SUBJECT_ROWS: TermRows = TermRows { first: 0, stride: 1 };

#[inline(always)]
fn make_zero_terms<S: Simd, V: Vector<S>, const Q: usize>(lanes: Lanes<S, V>) -> Terms<V, Q> {
    Terms { matrix: [[lanes.make_constant(0.0); Q]; Q], vector: [lanes.make_constant(0.0); Q] }
}

#[inline(always)]
fn add_terms<S: Simd, V: Vector<S>, const Q: usize>(sum: &mut Terms<V, Q>, terms: &Terms<V, Q>) {
    for a in 0..Q {
        sum.vector[a] += terms.vector[a];
        for b in 0..a + 1 {
            sum.matrix[a][b] += terms.matrix[a][b];
            sum.matrix[b][a] = sum.matrix[a][b];
        }
    }
}

#[inline(always)]
fn scale_terms<S: Simd, V: Vector<S>, const Q: usize>(mut terms: Terms<V, Q>, factor: V) -> Terms<V, Q> {
    for a in 0..Q {
        terms.vector[a] *= factor;
        for b in 0..Q {
            terms.matrix[a][b] *= factor;
        }
    }
    terms
}

#[inline(always)]
fn transform_terms<S: Simd, V: Vector<S>, const Q: usize>(map: &Square<V, Q>, terms: &Terms<V, Q>) -> Terms<V, Q> {
    Terms { matrix: transform_symmetric(map, &terms.matrix), vector: apply_matrix(map, &terms.vector) }
}

#[inline(always)]
pub(super) fn compute_weights<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    sweep: &mut Sweep<Panel<V::Element>>,
) {
    let (dimensions, groups) = (sweep.objective.model.dimensions, &*sweep.objective.model.groups);
    let (factors, summaries) = (V::Element::get_values(&groups.factors), &sweep.residuals.summaries.rows);
    let (term_count, first_total) = (triangle(Q) + Q, dimensions.count_plane_rows());
    let link_count = if groups.groups.iter().all(|group| group.is_factored) { 0 } else { Q * Q };
    let stored_count = if sweep.has_second_pass { groups.subjects.len() } else { 0 };
    sweep.subject_terms.rows.resize(stored_count * (term_count + link_count), Row::default());
    let (stored, links) = sweep.subject_terms.rows.split_at_mut(stored_count * term_count);
    let features = &mut sweep.features.rows;
    for index in 0..Lanes::<S, V>::COUNT {
        let lanes = Lanes::<S, V>::new(lanes.simd, index);
        if find_running(lanes, &sweep.state.rows).is_none() || groups.slices.is_empty() {
            continue;
        }
        let point = load_point::<S, V, Q>(lanes, &sweep.state.rows[state::TRIAL..]);
        let (orientation, mut determinant) = (compute_orientation(&point.axes), LogProduct::new(lanes));
        for (slice_index, slice) in groups.slices.iter().enumerate() {
            let mut squares = lanes.make_constant(0.0);
            for group_index in slice.clone() {
                let (group, mut sum) = (&groups.groups[group_index], make_zero_terms::<S, V, Q>(lanes));
                for member in group.members.clone() {
                    let weight =
                        compute_weight(lanes, &factors[member * (Q * Q + 1)..][..Q * Q + 1], &point, orientation);
                    let (rows, mut u) = (&summaries[groups.subjects[member] * Q..][..Q], point.d);
                    for a in 0..Q {
                        u[a] = lanes.load_vector(&rows[a]);
                    }
                    let weighted = apply_matrix(&weight.w, &u);
                    let inverse = lanes.make_constant(1.0) / weight.determinant;
                    squares = compute_dot(&weighted, &u).mul_add(inverse, squares);
                    determinant.push_large_factor(weight.determinant);
                    let terms =
                        scale_terms(Terms { matrix: weight.g, vector: apply_matrix(&weight.link, &u) }, inverse);
                    if let Some(rows) = stored.get_mut(member * term_count..(member + 1) * term_count) {
                        SUBJECT_ROWS.store_terms(lanes, rows, &terms);
                    }
                    if group.is_factored {
                        add_terms(&mut sum, &terms);
                        continue;
                    }
                    sum = scale_terms(Terms { matrix: weight.w, vector: weighted }, inverse);
                    if let Some(rows) = links.get_mut(member * Q * Q..(member + 1) * Q * Q) {
                        for entry in 0..Q * Q {
                            lanes.store_vector(&mut rows[entry], weight.link[entry / Q][entry % Q] * inverse);
                        }
                    }
                }
                if group.is_factored {
                    sum = transform_terms(&point.axes, &sum);
                }
                TermRows::from_group(dimensions, group_index).store_terms(lanes, features, &sum);
            }
            lanes.store_vector(&mut features[first_total + slice_index], squares);
        }
        // One logarithm serves all slices, whose other rows stay zero.
        lanes.store_vector(&mut features[first_total + dimensions.slice_count], determinant.compute_logarithm());
    }
}

/// The inputs of the second pass, for one group.
struct GroupPass<'a, S, V: Vector<S>, const Q: usize>
where
    S: Simd,
{
    lanes: Lanes<S, V>,
    stored: &'a [Row<V::Element>],
    /// The link of the group's one subject, unless it is factored.
    link: Option<Square<V, Q>>,
    /// D A D' and D δ, in the eigenbasis if the group is factored.
    fitted: Terms<V, Q>,
}

impl<'a, S: Simd, V: Vector<S>, const Q: usize> GroupPass<'a, S, V, Q> {
    #[inline(always)]
    fn new(lanes: Lanes<S, V>, sweep: &'a Sweep<Panel<V::Element>>, axes: &Square<V, Q>, index: usize) -> Self {
        let (model, stored) = (sweep.objective.model, &sweep.subject_terms.rows);
        let (group, fitted) = (&model.groups.groups[index], TermRows::from_group(model.dimensions, index));
        let fitted = fitted.load_terms(lanes, &sweep.fitted.rows);
        if group.is_factored {
            return Self { lanes, stored, link: None, fitted: transform_terms(&transpose_matrix(axes), &fitted) };
        }
        let (first, mut link) = (model.groups.subjects.len() * (triangle(Q) + Q) + group.members.start * Q * Q, *axes);
        for entry in 0..Q * Q {
            link[entry / Q][entry % Q] = lanes.load_vector(&stored[first + entry]);
        }
        Self { lanes, stored, link: Some(link), fitted }
    }

    /// A subject's G and e = P'W(u − Uδ), and the link from the group's terms to the subject's.
    #[inline(always)]
    fn load_subject(&self, member: usize) -> (Terms<V, Q>, Square<V, Q>) {
        let term_count = triangle(Q) + Q;
        let mut terms: Terms<V, Q> =
            SUBJECT_ROWS.load_terms(self.lanes, &self.stored[member * term_count..][..term_count]);
        let link = self.link.unwrap_or(terms.matrix);
        for a in 0..Q {
            terms.vector[a] -= compute_dot(&link[a], &self.fitted.vector);
        }
        (terms, link)
    }
}

/// With G̃ = G − P'WU A U'WP, the gradient of F by Δ is Σ G̃ − Σ ee'/σ², and both Hessians follow from Σ G ⊗ G̃ and
/// Σ G ⊗ ee'.
#[inline(always)]
pub(super) fn sum_derivatives<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    sweep: &mut Sweep<Panel<V::Element>>,
    integrated: bool,
) {
    let (groups, entry_count, zero) = (&*sweep.objective.model.groups, triangle(Q), lanes.make_constant(0.0));
    // G, G̃ and ee' of a slice's subjects. Summing them in loops of their own keeps the sums in registers.
    let mut matrices = std::mem::take(&mut sweep.slice_terms.rows);
    for index in 0..Lanes::<S, V>::COUNT {
        let lanes = Lanes::<S, V>::new(lanes.simd, index);
        if find_running(lanes, &sweep.state.rows).is_none() {
            continue;
        }
        let point = load_point::<S, V, Q>(lanes, &sweep.state.rows[state::TRIAL..]);
        for (slice_index, slice) in groups.slices.iter().enumerate() {
            let members = groups.groups[slice.start].members.start..groups.groups[slice.end - 1].members.end;
            matrices.resize(matrices.len().max(members.len() * 3 * entry_count), Row::default());
            for group_index in slice.clone() {
                let mut pass = GroupPass::new(lanes, sweep, &point.axes, group_index);
                if !integrated {
                    pass.fitted.matrix = [[zero; Q]; Q];
                }
                for member in groups.groups[group_index].members.clone() {
                    let (Terms { matrix: g, vector: e }, link) = pass.load_subject(member);
                    let adjustment = transform_symmetric(&link, &pass.fitted.matrix);
                    let own = &mut matrices[(member - members.start) * 3 * entry_count..][..3 * entry_count];
                    for entry in 0..entry_count {
                        let (a, b) = ENTRIES[entry];
                        lanes.store_vector(&mut own[entry], g[a][b]);
                        lanes.store_vector(&mut own[entry_count + entry], g[a][b] - adjustment[a][b]);
                        lanes.store_vector(&mut own[2 * entry_count + entry], e[a] * e[b]);
                    }
                }
            }
            let rows = &mut sweep.sums.rows[slice_index * count_sums(Q)..][..count_sums(Q)];
            for kind in 0..2 {
                let mut sums = [[zero; triangle(MAX_Q)]; 1 + triangle(MAX_Q)];
                for own in matrices.chunks_exact(3 * entry_count).take(members.len()) {
                    for entry in 0..entry_count {
                        let value = lanes.load_vector(&own[(1 + kind) * entry_count + entry]);
                        sums[0][entry] += value;
                        for other in 0..entry_count {
                            sums[1 + other][entry] =
                                lanes.load_vector(&own[other]).mul_add(value, sums[1 + other][entry]);
                        }
                    }
                }
                for entry in 0..entry_count {
                    lanes.store_vector(&mut rows[kind * entry_count + entry], sums[0][entry]);
                    for other in 0..entry_count {
                        lanes.store_vector(
                            &mut rows[(2 + kind * entry_count + other) * entry_count + entry],
                            sums[1 + other][entry],
                        );
                    }
                }
            }
        }
    }
    sweep.slice_terms.rows = matrices;
}

#[inline(always)]
pub(super) fn compute_subject_outputs<S: Simd, V: Vector<S>, const Q: usize>(
    lanes: Lanes<S, V>,
    sweep: &Sweep<Panel<V::Element>>,
    kind: SubjectOutput,
    output: &mut Panel<V::Element>,
) {
    let (dimensions, groups) = (sweep.objective.model.dimensions, &*sweep.objective.model.groups);
    for index in 0..Lanes::<S, V>::COUNT {
        let lanes = Lanes::<S, V>::new(lanes.simd, index);
        if find_running(lanes, &sweep.state.rows).is_none() {
            continue;
        }
        let point = load_point::<S, V, Q>(lanes, &sweep.state.rows[state::TRIAL..]);
        let mut direction = make_zero_terms::<S, V, Q>(lanes).matrix;
        if let SubjectOutput::FeatureDerivative(a, b) = kind {
            (direction[a][b], direction[b][a]) = (lanes.make_constant(1.0), lanes.make_constant(1.0));
        }
        for (group_index, group) in groups.groups.iter().enumerate() {
            let (pass, mut sum) = (GroupPass::new(lanes, sweep, &point.axes, group_index), make_zero_terms(lanes));
            for member in group.members.clone() {
                let (Terms { vector: mut e, .. }, link) = pass.load_subject(member);
                if let SubjectOutput::FeatureDerivative(..) = kind {
                    let own = Terms { matrix: direction, vector: apply_matrix(&direction, &e) };
                    add_terms(&mut sum, &transform_terms(&transpose_matrix(&link), &own));
                    continue;
                }
                for a in 0..Q {
                    e[a] *= point.d[a];
                }
                for a in 0..Q {
                    lanes.store_vector(
                        &mut output.rows[groups.subjects[member] * Q + a],
                        compute_dot(&point.axes[a], &e),
                    );
                }
            }
            if let SubjectOutput::FeatureDerivative(..) = kind {
                let sum = if group.is_factored { transform_terms(&point.axes, &sum) } else { sum };
                TermRows::from_group(dimensions, group_index).store_terms(lanes, &mut output.rows, &sum);
            }
        }
    }
}
