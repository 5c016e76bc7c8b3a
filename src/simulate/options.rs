//! What a synthetic cohort is made from. The defaults are the reference study.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::{Group, StructureOptions, Template};
use crate::base::limits::{SIMULATED_SUBJECTS, SIMULATED_VISITS};
use crate::{Error, Result};

/// The settings of a [`Cohort`](super::Cohort). Lengths are millimetres and times are years.
#[derive(Clone, Debug, Serialize)]
pub struct CohortOptions {
    /// The structures, each a mesh column of the table.
    #[serde(skip)]
    pub structures: Vec<StructureOptions>,
    /// The number of subjects, at least one for each of the eight cells of sex and group.
    pub subjects: usize,
    /// The fewest and the most visits of a subject.
    pub visits: RangeInclusive<usize>,
    /// How subjects and scans vary at random.
    pub variation: Variation,
    /// How the covariates move the surface.
    pub effects: Effects,
    /// Whether each scan is turned and shifted a little, as a head is in a scanner.
    pub rigid_motion: bool,
    /// The seed of every random draw.
    pub seed: u64,
}

/// Standard deviations of each coordinate. Any may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Variation {
    /// Between subjects, at the cohort's mean age.
    pub intercept: f64,
    /// Between subjects' rates of change.
    pub slope: f64,
    /// Between scans. A third of its variance is independent from vertex to vertex.
    pub noise: f64,
}

/// Displacements along the outward normal. Each broad one is its mean over the surface. Any may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Effects {
    /// Men less women.
    pub sex: f64,
    /// LOW, MED and HIGH less CTRL, at the cohort's mean age.
    pub group: [f64; 3],
    /// Change a year in CTRL.
    pub age: f64,
    /// Further change a year in LOW, MED and HIGH.
    pub age_by_group: [f64; 3],
    /// Difference for each year of age at the first visit: a trend between birth cohorts that no subject follows.
    pub birth_cohort: f64,
    /// Further change on a part of the surface.
    pub patch: Option<Patch>,
}

/// A local change, equal throughout one piece of the surface.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Patch {
    /// Its share of the area.
    pub share: f64,
    /// Change a year.
    pub rate: f64,
    /// The group that has it, or `None` for everyone.
    pub group: Option<Group>,
}

impl CohortOptions {
    /// The reference study on a right putamen with this many vertices, in a column called `putamen`.
    pub fn reference(vertices: usize) -> Result<Self> {
        Ok(Self::on(vec![StructureOptions::new("putamen", Template::RightPutamen.mesh(vertices)?)]))
    }

    /// The reference study on these structures.
    pub fn on(structures: Vec<StructureOptions>) -> Self {
        let (variation, effects) = (Variation::REFERENCE, Effects::REFERENCE);
        Self { structures, subjects: 321, visits: 2..=6, variation, effects, rigid_motion: true, seed: 1 }
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut problems = Vec::new();
        if self.structures.is_empty() {
            problems.push("a cohort needs at least one structure".to_owned());
        }
        if !SIMULATED_SUBJECTS.contains(&self.subjects) {
            let (least, most) = SIMULATED_SUBJECTS.into_inner();
            problems.push(format!(
                "a cohort cannot have {} subjects; give from {least} (one for each sex and group) to {most}",
                self.subjects
            ));
        }
        let (fewest, most) = (*self.visits.start(), *self.visits.end());
        if fewest == 0 || fewest > most || most > SIMULATED_VISITS {
            problems.push(format!(
                "subjects cannot have {fewest} to {most} visits; give a rising range within 1 to {SIMULATED_VISITS}"
            ));
        }
        let Variation { intercept, slope, noise } = self.variation;
        for (name, value) in [("intercept", intercept), ("slope", slope), ("noise", noise)] {
            if !(value.is_finite() && value >= 0.0) {
                problems.push(format!("the {name}'s standard deviation is {value}; give zero or a positive number"));
            }
        }
        let Effects { sex, group, age, age_by_group, birth_cohort, patch } = self.effects;
        let sizes = [sex, age, birth_cohort].into_iter().chain(group).chain(age_by_group);
        let mut sizes = sizes.chain(patch.map(|patch| patch.rate)).chain(self.structures.iter().map(|s| s.strength));
        if let Some(size) = sizes.find(|size| !size.is_finite()) {
            problems.push(format!("an effect's size is {size}; give a finite number"));
        }
        if let Some(Patch { share, .. }) = patch.filter(|patch| !(0.0..=1.0).contains(&patch.share)) {
            problems.push(format!("the patch's share of the surface is {share}; give a number from 0 to 1"));
        }
        Error::unless_empty(problems)
    }
}

impl Variation {
    /// That of the reference study.
    pub const REFERENCE: Self = Self { intercept: 0.8, slope: 0.02, noise: 0.15 };
    /// Every scan is its profile's mean shape.
    pub const NONE: Self = Self { intercept: 0.0, slope: 0.0, noise: 0.0 };
}

impl Effects {
    /// Those of the reference study: all broad.
    pub const REFERENCE: Self =
        Self { sex: 0.5, group: [-0.5; 3], age: -0.02, age_by_group: [-0.015, -0.03, -0.05], ..Self::NONE };
    /// No covariate matters.
    pub const NONE: Self =
        Self { sex: 0.0, group: [0.0; 3], age: 0.0, age_by_group: [0.0; 3], birth_cohort: 0.0, patch: None };
}

impl Patch {
    /// That of the reference study, in HIGH.
    pub const REFERENCE: Self = Self { share: 0.1, rate: -0.08, group: Some(Group::High) };
}
