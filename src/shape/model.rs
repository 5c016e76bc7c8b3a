//! The fitted model: all that prediction needs, and all that a saved result holds.

use serde::{Deserialize, Serialize};

use super::Estimates;
use crate::design::{Coding, Design, Profile};
use crate::mesh::{Mesh, Point, Space, Surface};
use crate::study::{Frame, Response, Study};

/// The estimates of a study, free of its scans.
#[derive(Clone, Debug)]
pub struct FittedModel {
    /// How covariates become design rows.
    pub coding: Coding,
    /// What the responses are.
    pub layout: Layout,
    /// The selected and shrunk model, for every coordinate.
    pub selected: Estimates,
    /// The full model by REML, for every coordinate.
    pub full: Estimates,
    /// The full model for the responses that are tested and get intervals.
    pub tested: Tested,
    /// The subjects in the order of [`Estimates::subject_effects`], if those were saved.
    pub subjects: Option<Vec<SubjectRecord>>,
}

/// What the responses of a model are.
#[derive(Clone, Debug)]
pub enum Layout {
    /// Coordinates in the fitting frame: structure, vertex, axis.
    Shapes(Vec<Anatomy>),
    /// Numbers, by name.
    Numbers(Vec<String>),
}

/// A structure without its scans.
#[derive(Clone, Debug)]
pub struct Anatomy {
    /// The name of its column.
    pub name: String,
    /// The mean shape, in the fitting frame.
    pub mean: Mesh,
    /// How the fitting frame lies in the frame of the input.
    pub frame: Frame,
    /// The space of the input's frame, if its files named one.
    pub space: Option<Space>,
    /// For particles, the surface on which results are drawn.
    pub surface: Option<Surface>,
    /// The outward normal at each vertex of the mean. A structure without them is not tested.
    pub normals: Option<Vec<Point>>,
}

/// The full model for each numeric response, or for the displacement from the mean shape along each normal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tested {
    /// The fits.
    pub estimates: Estimates,
    /// For each response, the packed lower triangle of the covariance of its estimates.
    pub covariance: Vec<f64>,
    /// For each response, the fewest degrees of freedom among the columns outside nuisance terms. Intervals use it.
    pub df: Vec<f64>,
}

/// What a prediction needs to know of a subject's visits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectRecord {
    /// The ID.
    pub id: String,
    /// The covariates at the last visit.
    pub profile: Profile,
    /// Z_i'Z_i, by columns.
    pub z_z: Vec<f64>,
    /// Z_i'X_i, by columns.
    pub z_x: Vec<f64>,
}

impl FittedModel {
    pub(super) fn new(study: &Study, selected: Estimates, full: Estimates, tested: Tested) -> Self {
        let layout = match &study.response {
            Response::Numbers { names, .. } => Layout::Numbers(names.clone()),
            Response::Shapes(structures) => Layout::Shapes(
                structures
                    .iter()
                    .map(|structure| Anatomy {
                        name: structure.name.clone(),
                        mean: structure.mean.clone(),
                        frame: structure.frame,
                        space: structure.space,
                        surface: structure.surface.clone(),
                        normals: structure.normals(),
                    })
                    .collect(),
            ),
        };
        let subjects = (!selected.subject_effects.is_empty()).then(|| subject_records(&study.design));
        // Only the selected model's subjects are used.
        let full = Estimates { subject_effects: Vec::new(), ..full };
        Self { coding: study.design.coding.clone(), layout, selected, full, tested, subjects }
    }

    /// The structures; none for numbers.
    pub fn structures(&self) -> &[Anatomy] {
        match &self.layout {
            Layout::Shapes(structures) => structures,
            Layout::Numbers(_) => &[],
        }
    }

    /// Where a structure's coordinates start, and where its tested responses do if it has any.
    pub fn offsets(&self, structure: usize) -> (usize, Option<usize>) {
        let (before, own) = (&self.structures()[..structure], &self.structures()[structure]);
        let tested = before.iter().flat_map(|other| &other.normals).map(Vec::len).sum();
        (before.iter().map(|other| 3 * other.mean.vertices.len()).sum(), own.normals.as_ref().map(|_| tested))
    }

    /// For each tested response, its structure and vertex, or its name and no vertex.
    pub fn tested_labels(&self) -> Vec<(&str, Option<usize>)> {
        match &self.layout {
            Layout::Numbers(names) => names.iter().map(|name| (name.as_str(), None)).collect(),
            Layout::Shapes(structures) => structures
                .iter()
                .flat_map(|structure| {
                    (0..structure.normals.as_ref().map_or(0, Vec::len))
                        .map(|vertex| (structure.name.as_str(), Some(vertex)))
                })
                .collect(),
        }
    }
}

fn subject_records(design: &Design) -> Vec<SubjectRecord> {
    let time = |row: usize| design.time.as_ref().map_or(0.0, |time| time[row]);
    let record = |subject: &crate::design::Subject| {
        let z = design.z.rows_range(subject.rows.clone());
        let last = subject.rows.clone().max_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(subject.rows.start);
        SubjectRecord {
            id: subject.id.clone(),
            profile: design.profile_of(last),
            z_z: z.tr_mul(&z).as_slice().to_vec(),
            z_x: z.tr_mul(&design.x.rows_range(subject.rows.clone())).as_slice().to_vec(),
        }
    };
    design.subjects.iter().map(record).collect()
}
