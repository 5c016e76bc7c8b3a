//! Groups of subjects that share their products with the fixed columns.
//!
//! Where U_i = R_i D, the subject adds D'G_i D to H. D is sparse for columns that have a level, and is the same for all
//! subjects of a sex-by-group cell, whose G_i are then summed first. Such groups are *factored*. A subject for whom
//! R_i⁻¹U_i would lose digits is a group of its own, with D = U_i and W_i in the place of G_i.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;

use super::basis::{InnerBasis, NEGLIGIBLE_ENTRY, fit_level};
use crate::engine::SummarySpace;
use crate::engine::point::MAX_Q;
use crate::engine::scalar::Constants;

/// The most subjects in a group, and the usual number in a slice.
const GROUP_SIZE: usize = 32;
/// Slices grow once there would be more than this many.
const MAX_SLICE_COUNT: usize = 256;
/// The most that the terms of R_i D may exceed a typical U_i.
const MAX_CANCELLATION: f64 = 30.0;

/// A q by p matrix, by columns.
pub(super) type GroupDesign = Vec<[f64; MAX_Q]>;

pub(in crate::engine) struct Group {
    /// A range of [`Groups::subjects`].
    pub members: Range<usize>,
    pub is_factored: bool,
}

pub(in crate::engine) struct Groups {
    pub groups: Vec<Group>,
    /// The index of each subject, group after group.
    pub subjects: Vec<usize>,
    /// In the same order, R_i by rows and then its determinant.
    pub factors: Constants,
    /// Ranges of groups. A slice is the unit of partial sums, and the work of one GPU thread.
    pub slices: Vec<Range<usize>>,
}

impl Groups {
    /// The groups, and the D of each.
    pub(super) fn new(space: &SummarySpace, basis: &InnerBasis) -> (Self, Vec<GroupDesign>) {
        let subject_count = if space.q == 0 { 0 } else { space.subject_count() };
        let subject_designs: Vec<(GroupDesign, bool)> =
            (0..subject_count).into_par_iter().with_min_len(256).map(|i| compute_design(space, basis, i)).collect();
        let (mut designs, mut members) = (Vec::<GroupDesign>::new(), Vec::<(Vec<usize>, bool)>::new());
        let mut open_groups: HashMap<u64, usize> = HashMap::new();
        for (subject, (design, is_factored)) in subject_designs.into_iter().enumerate() {
            let hash = |key: u64, &value: &f64| key.wrapping_mul(0x100_0000_01b3) ^ u64::from((value as f32).to_bits());
            let key = design.as_flattened().iter().fold(0, hash);
            let is_match = |&&group: &&usize| {
                let mut pairs = designs[group].as_flattened().iter().zip(design.as_flattened());
                is_factored
                    && members[group].0.len() < GROUP_SIZE
                    && pairs.all(|(a, b)| (a - b).abs() < NEGLIGIBLE_ENTRY)
            };
            if let Some(&group) = open_groups.get(&key).filter(is_match) {
                members[group].0.push(subject);
                continue;
            }
            if is_factored {
                open_groups.insert(key, designs.len());
            }
            designs.push(design);
            members.push((vec![subject], is_factored));
        }

        let (mut groups, mut subjects, mut slices) = (Vec::<Group>::new(), Vec::new(), Vec::<Range<usize>>::new());
        let slice_size = GROUP_SIZE.max(subject_count / MAX_SLICE_COUNT);
        for (index, (members, is_factored)) in members.into_iter().enumerate() {
            groups.push(Group { members: subjects.len()..subjects.len() + members.len(), is_factored });
            subjects.extend(members);
            match slices.last_mut() {
                Some(slice) if subjects.len() - groups[slice.start].members.start <= slice_size => slice.end += 1,
                _ => slices.push(index..index + 1),
            }
        }
        let factors = subjects.iter().flat_map(|&subject| {
            let (r, q) = (&space.subjects[subject].r, space.q);
            (0..q * q).map(move |entry| r[entry / q][entry % q]).chain([(0..q).map(|a| r[a][a]).product()])
        });
        (Self { factors: factors.collect::<Vec<f64>>().into(), groups, subjects, slices }, designs)
    }
}

/// One subject's D, and whether it is factored.
fn compute_design(space: &SummarySpace, basis: &InnerBasis, subject: usize) -> (GroupDesign, bool) {
    let (q, r) = (space.q, &space.subjects[subject].r);
    let get_u = |k: usize| -> [f64; MAX_Q] {
        std::array::from_fn(|a| if a < q { basis.columns.values[(subject * q + a, k)] } else { 0.0 })
    };
    let typical_size = (space.subject_count() as f64).sqrt().recip();
    let factorize_column = |(k, &level): (usize, &usize)| {
        let (u, mut d) = (get_u(k), [0.0; MAX_Q]);
        let is_exact = |d: &[f64; MAX_Q]| {
            (0..q).all(|a| ((a..q).map(|b| r[a][b] * d[b]).sum::<f64>() - u[a]).abs() < 10.0 * NEGLIGIBLE_ENTRY)
        };
        if level < q {
            d[level] = fit_level(space, subject, level, &u);
            if is_exact(&d) {
                return Some(d);
            }
        }
        for a in (0..q).rev() {
            let known: f64 = (a + 1..q).map(|b| r[a][b] * d[b]).sum();
            d[a] = if r[a][a] > 0.0 { (u[a] - known) / r[a][a] } else { 0.0 };
        }
        let limit = MAX_CANCELLATION * u.iter().fold(typical_size, |size, entry| size.max(entry.abs()));
        (is_exact(&d) && (0..q).all(|a| (a..q).all(|b| (r[a][b] * d[b]).abs() <= limit))).then_some(d)
    };
    match basis.levels.iter().enumerate().map(factorize_column).collect() {
        Some(design) => (design, true),
        None => ((0..basis.levels.len()).map(get_u).collect(), false),
    }
}
