//! Names the scans that lie far from the cohort, or from their subject's other scans.

use std::fmt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Structure;
use super::scans::Scans;
use super::screen::quartiles;
use crate::design::Subject;
use crate::mesh::radius;

/// An outlier is at least this many times as far as the median scan.
const TIMES_USUAL: f64 = 3.0;
/// A distance under this share of the radius is the rounding of a copy, and says nothing of the usual one.
const ROUNDING: f64 = 1e-5;
/// A scan is compared with this many of its subject's scans on either side, so that the cost stays linear.
const NEIGHBOURS: usize = 2;

/// A scan that deserves a look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlier {
    /// The structure.
    pub structure: String,
    /// The file as the table names it; empty for a mesh made in memory.
    pub file: String,
    /// Its line in the table.
    pub line: usize,
    /// The subject's ID.
    pub subject: String,
    /// What it is far from.
    pub from: FarFrom,
    /// The root mean square distance of its vertices from that.
    pub distance: f64,
    /// The median of that distance over the scans.
    pub usual: f64,
}

/// What an [`Outlier`] is far from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FarFrom {
    /// The mean shape.
    Cohort,
    /// The nearest other scan of its subject.
    Subject,
}

impl fmt::Display for Outlier {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { structure, file, line, subject, distance, usual, .. } = self;
        let from = match self.from {
            FarFrom::Cohort => "the cohort's mean".to_owned(),
            FarFrom::Subject => format!("the other scans of subject {subject}"),
        };
        // Three digits, whatever the unit.
        let decimals = (2.0 - distance.log10().floor()).clamp(0.0, 20.0) as usize;
        let name = if file.is_empty() { structure } else { file };
        write!(
            out,
            "line {line}: {name} lies {distance:.decimals$} from {from}; the usual distance is {usual:.decimals$}"
        )
    }
}

/// `from_mean` is each scan's distance from the mean.
pub fn find(structure: &Structure, from_mean: &[f64], subjects: &[Subject], scans: &Scans) -> Vec<Outlier> {
    let from_subject: Vec<f64> =
        subjects.par_iter().flat_map_iter(|subject| nearest_other(structure, subject)).collect();
    let rounding = ROUNDING * radius(&structure.mean.vertices);
    let kinds = [(FarFrom::Cohort, from_mean), (FarFrom::Subject, &from_subject)]
        .map(|(from, distances)| (from, distances, usual_and_fence(distances, rounding)));
    let outlier = |scan: usize, subject: &Subject| {
        let &(from, distances, (usual, _)) =
            kinds.iter().find(|(_, distances, (_, fence))| distances[scan] > *fence)?;
        Some(Outlier {
            structure: structure.name.clone(),
            file: scans.file(scan).to_owned(),
            line: scans.table.line(scans.rows[scan]),
            subject: subject.id.clone(),
            from,
            distance: distances[scan],
            usual,
        })
    };
    subjects.iter().flat_map(|subject| subject.rows.clone().filter_map(|scan| outlier(scan, subject))).collect()
}

/// The median, and the distance past which a scan is an outlier: Tukey's outer fence, on the scale of logarithms.
fn usual_and_fence(distances: &[f64], rounding: f64) -> (f64, f64) {
    let [low, usual, high] = quartiles(distances.iter().copied().filter(|&distance| distance > rounding));
    (usual, (TIMES_USUAL * usual).max(high * (high / low).powi(3)).max(rounding))
}

/// Each scan's distance from the nearest other scan of its subject; 0 if there is none. One bad scan then leaves the
/// distances of the others alone.
fn nearest_other(structure: &Structure, subject: &Subject) -> Vec<f64> {
    let count = subject.rows.len();
    let mut nearest = vec![if count > 1 { f64::INFINITY } else { 0.0 }; count];
    for first in 0..count {
        for second in (first + 1..count).take(NEIGHBOURS) {
            let [a, b] = [first, second].map(|visit| structure.scan(subject.rows.start + visit));
            let distance = (squared_distance(a, b) / structure.mean.vertices.len() as f64).sqrt();
            nearest[first] = nearest[first].min(distance);
            nearest[second] = nearest[second].min(distance);
        }
    }
    nearest
}

fn squared_distance(a: &[f32], b: &[f32]) -> f64 {
    let square = |(a, b): (&f32, &f32)| (a - b) * (a - b);
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + square((&a[lane], &b[lane])));
    }
    sums.into_iter().chain(a_tail.iter().zip(b_tail).map(square)).map(f64::from).sum()
}
