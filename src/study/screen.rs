//! Finds the scans that would corrupt every estimate: out of correspondence, mirrored, permuted or in another unit.

use super::corpus::{Corpus, Record, Trouble};
use super::scans::Scans;
use super::shapeworks;

/// A scan is mirrored if a reflection leaves less than this share of the best rotation's distance.
const MIRRORED: f64 = 0.8;
/// Under this distance at unit size a rotation fits so well that a reflection can beat it only by rounding.
const ROUNDING: f64 = 1e-3;
/// Past this distance at unit size, the vertices do not correspond.
const PERMUTED: f64 = 0.8;
/// A scan is in another unit if its size is off by more than this factor.
const OTHER_UNIT: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Its size over the usual one.
    Unit(f64),
    /// The reflection's distance over the rotation's.
    Mirrored(f64),
    /// The distance at unit size.
    Permuted(f64),
}

impl Record {
    pub fn fault(&self, usual_radius: f64) -> Option<Fault> {
        if self.radius > OTHER_UNIT * usual_radius || self.radius * OTHER_UNIT < usual_radius {
            return Some(Fault::Unit(self.radius / usual_radius));
        }
        let (rotated, mirrored) = self.fit.map(|fit| (fit.distance, fit.mirrored_distance))?;
        if rotated > ROUNDING && mirrored < MIRRORED * rotated && mirrored <= PERMUTED {
            return Some(Fault::Mirrored(mirrored / rotated));
        }
        (rotated > PERMUTED).then_some(Fault::Permuted(rotated))
    }
}

impl Corpus {
    /// The median radius of the scans that were read.
    pub fn usual_radius(&self) -> f64 {
        let [_, median, _] = quartiles(self.records.iter().filter(|scan| scan.is_readable()).map(|scan| scan.radius));
        median
    }

    /// Whether some scan has other vertices or faces than the reference.
    pub fn lacks_correspondence(&self) -> bool {
        self.records.iter().any(|record| record.is_readable() && record.trouble.is_some())
    }

    /// Each scan that cannot be used, with the reason. Volumes and areas alone need no correspondence.
    pub fn problems(&self, scans: &Scans, need_correspondence: bool) -> Vec<(usize, String)> {
        let usual_radius = self.usual_radius();
        let (usual, reference) = (&self.reference.mesh, scans.label(self.reference.scan));
        let unlike = |what: String| {
            format!("has {what}: the meshes are not in correspondence; make all of them from one template")
        };
        let problem = |(scan, record): (usize, &Record)| {
            let text = match &record.trouble {
                Some(Trouble::Unreadable(problem)) => return Some((scan, problem.clone())),
                Some(Trouble::Vertices(count)) if need_correspondence => {
                    unlike(format!("{count} vertices, but {reference} has {}", usual.vertices.len()))
                }
                Some(Trouble::Faces(count)) if need_correspondence => {
                    unlike(format!("other faces ({count} triangles) than {reference} ({})", usual.faces.len()))
                }
                _ => describe(record.fault(usual_radius)?, scans),
            };
            Some((scan, format!("{} {text}", scans.label(scan))))
        };
        self.records.iter().enumerate().filter_map(problem).collect()
    }
}

fn describe(fault: Fault, scans: &Scans) -> String {
    match fault {
        Fault::Unit(ratio) => {
            let size = if ratio > 1.0 {
                format!("{ratio:.0} times larger")
            } else {
                format!("{:.0} times smaller", 1.0 / ratio)
            };
            format!(
                "is {size} than the median scan (the limit is {OTHER_UNIT}), so it is in another unit; convert it or \
                 remove its row"
            )
        }
        Fault::Mirrored(share) => format!(
            "is mirrored, like a left among rights: a reflection fits the mean at {share:.2} of the best rotation's \
             distance (the limit is {MIRRORED}); reflect it or remove its row{}",
            shapeworks::remedy_for_mirrored(scans).unwrap_or_default()
        ),
        Fault::Permuted(distance) => format!(
            "has its vertices permuted, or is another structure: its Procrustes distance at unit size is \
             {distance:.2} (the limit is {PERMUTED}); make it again or remove its row"
        ),
    }
}

/// The three quartiles, each one of the values; zeros if there are none.
pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or_default())
}
