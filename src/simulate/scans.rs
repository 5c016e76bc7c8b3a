//! Who is in a synthetic cohort, and when each subject is scanned.

use rand::RngExt;
use serde::Serialize;

use super::{CohortOptions, Draw};
use crate::math::random::normal;

/// The numbers of women and of men in CTRL, LOW, MED and HIGH in the PREDICT-HD analysis of the shape paper.
const CELLS: [usize; 8] = [66, 36, 41, 66, 42, 13, 14, 43];
/// The youngest and oldest age at a scan.
const AGES: (f64, f64) = (20.0, 75.0);
/// The shortest and longest time between visits.
const GAPS: (f64, f64) = (0.8, 1.2);

/// A subject's sex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sex {
    /// `F`, the reference level.
    Female,
    /// `M`.
    Male,
}

/// A subject's risk group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Group {
    /// `CTRL`, the reference level.
    Ctrl,
    /// `LOW`.
    Low,
    /// `MED`.
    Med,
    /// `HIGH`.
    High,
}

/// One row of a cohort's table.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    /// The subject, counted from 0.
    pub subject: usize,
    /// The subject's visit, counted from 1.
    pub visit: usize,
    /// The age in years.
    pub age: f64,
    /// The age at the subject's first visit.
    pub first_age: f64,
    /// The subject's sex.
    pub sex: Sex,
    /// The subject's group.
    pub group: Group,
    /// A standard normal draw that affects nothing.
    pub noise: f64,
}

impl Sex {
    /// Both levels.
    pub const ALL: [Self; 2] = [Self::Female, Self::Male];

    /// The level as the table has it.
    pub fn label(self) -> &'static str {
        ["F", "M"][self as usize]
    }
}

impl Group {
    /// The levels, in order of risk.
    pub const ALL: [Self; 4] = [Self::Ctrl, Self::Low, Self::Med, Self::High];

    /// The level as the table has it.
    pub fn label(self) -> &'static str {
        ["CTRL", "LOW", "MED", "HIGH"][self as usize]
    }

    /// This group's entry among the differences of LOW, MED and HIGH from CTRL.
    pub(super) fn pick(self, [low, med, high]: [f64; 3]) -> f64 {
        [0.0, low, med, high][self as usize]
    }
}

/// Every scan of a cohort, by subject and then by visit.
pub(super) fn draw_scans(options: &CohortOptions) -> Vec<Scan> {
    let sizes = cell_sizes(options.subjects);
    let cells = (0..CELLS.len()).flat_map(|cell| std::iter::repeat_n(cell, sizes[cell]));
    let mut scans = Vec::new();
    for (subject, cell) in cells.enumerate() {
        let (sex, group) = (Sex::ALL[cell / Group::ALL.len()], Group::ALL[cell % Group::ALL.len()]);
        let mut stream = Draw::Visits.stream(options.seed, 0, subject);
        let visits = stream.random_range(options.visits.clone());
        let latest_start = AGES.1 - GAPS.1 * (visits - 1) as f64;
        let first_age = round(stream.random_range(AGES.0..=latest_start));
        let mut age = first_age;
        for visit in 1..=visits {
            scans.push(Scan { subject, visit, age, first_age, sex, group, noise: round(normal(&mut stream)) });
            age = round(age + stream.random_range(GAPS.0..=GAPS.1));
        }
    }
    scans
}

/// One subject for each cell, then each further one to the cell that is furthest below its share.
fn cell_sizes(subjects: usize) -> [usize; CELLS.len()] {
    let total: usize = CELLS.iter().sum();
    let mut sizes = [1; CELLS.len()];
    for _ in CELLS.len()..subjects {
        let surplus = |&cell: &usize| (sizes[cell] * total) as i64 - (CELLS[cell] * subjects) as i64;
        let neediest = (0..CELLS.len()).min_by_key(surplus).unwrap_or_default();
        sizes[neediest] += 1;
    }
    sizes
}

/// To three decimals, so that the table is easy to read and holds exactly the values that shaped the meshes.
fn round(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
