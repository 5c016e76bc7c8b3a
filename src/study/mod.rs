//! From a table and its meshes to aligned coordinates, checked and ready to fit.

mod align;
mod corpus;
mod load;
mod memory;
mod numbers;
mod options;
mod outliers;
mod responses;
mod scans;
mod screen;
mod shapeworks;
mod structure;
mod surface;

use nalgebra::{DMatrix, Matrix3};
use serde::{Deserialize, Serialize};

use crate::design::{Design, Dropped};
use crate::mesh::{Mesh, Point, Space, Surface};

pub(crate) use load::{Hooks, OnSize};
pub use memory::format_bytes;
pub use numbers::{RowValues, row_values};
pub use options::{Align, StudyOptions};
pub use outliers::{FarFrom, Outlier};

/// A design with its responses. Scans are in the order of the design's rows.
#[derive(Clone, Debug)]
pub struct Study {
    /// The covariates.
    pub design: Design,
    /// What was measured.
    pub response: Response,
    /// The measures of each structure that was read, for `volume()` and `area()` too.
    pub measures: Vec<Measures>,
    /// What the user should be told.
    pub findings: Findings,
}

/// What loading a study brought to light.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Every row that was left out, for a response or for a covariate, in the table's order.
    pub dropped: Vec<Dropped>,
    /// Scans far from the others. They stay in the study.
    pub outliers: Vec<Outlier>,
    /// Choices that were made for the user.
    pub notes: Vec<String>,
    /// What may spoil the result, the table's and the design's notes included. The observer has been told of each.
    pub warnings: Vec<String>,
    /// The time taken.
    pub seconds: Seconds,
}

/// The wall time of loading a study.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    /// The table, the design, and reading and measuring the meshes.
    pub read: f64,
    /// Alignment, screening and surfaces.
    pub align: f64,
}

/// The measures of one structure.
#[derive(Clone, Debug, PartialEq)]
pub struct Measures {
    /// Its name.
    pub structure: String,
    /// One entry for each row of the design.
    pub scans: Vec<ScanMeasures>,
}

/// The measures of one mesh. Volume and area are those of the file, whatever the alignment.
#[derive(Clone, Debug, PartialEq)]
pub struct ScanMeasures {
    /// The file as the table names it; empty for a mesh made in memory.
    pub file: String,
    /// Its line in the table.
    pub line: usize,
    /// `None` unless the surface is closed.
    pub volume: Option<f64>,
    /// `None` without faces.
    pub area: Option<f64>,
    /// The root mean square distance of its vertices from the mean's; `None` without correspondence.
    pub distance: Option<f64>,
}

/// What a study measured in each scan.
#[derive(Clone, Debug)]
pub enum Response {
    /// One or more structures, each aligned on its own.
    Shapes(Vec<Structure>),
    /// Numeric columns, volumes or areas.
    Numbers {
        /// The name of each response, as written in the formula.
        names: Vec<String>,
        /// Scans by responses.
        values: DMatrix<f64>,
    },
}

/// The aligned meshes of one structure.
#[derive(Clone, Debug)]
pub struct Structure {
    /// The name of its column.
    pub name: String,
    /// The mean shape, in the fitting frame. If it is closed, its faces are wound outward.
    pub mean: Mesh,
    /// How the fitting frame lies in the frame of the input.
    pub frame: Frame,
    /// Each scan less the mean, in the fitting frame: scan, then vertex, then axis.
    pub deviations: Vec<f32>,
    /// The space of the input's frame, if the files name one.
    pub space: Option<Space>,
    /// For particles: the mesh of [`StudyOptions::surfaces`], warped to the mean, in the fitting frame.
    pub surface: Option<Surface>,
}

impl Structure {
    /// One scan's deviations.
    pub fn scan(&self, scan: usize) -> &[f32] {
        let width = 3 * self.mean.vertices.len();
        &self.deviations[scan * width..][..width]
    }

    /// The outward unit normal at each vertex or particle of the mean; `None` without faces or a surface.
    pub fn normals(&self) -> Option<Vec<Point>> {
        match &self.surface {
            Some(surface) => Some(surface.particle_normals()),
            None => (!self.mean.faces.is_empty()).then(|| self.mean.normals()),
        }
    }
}

/// A rigid motion from the fitting frame to the frame of the input: `rotation * point + origin`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The fitting axes as columns; never a reflection.
    pub rotation: Matrix3<f64>,
    /// Where the fitting frame's origin lies.
    pub origin: Point,
}

impl Frame {
    /// A position of the fitting frame in the frame of the input. A direction takes only the rotation.
    pub fn to_input(&self, point: &Point) -> Point {
        self.rotation * point + self.origin
    }
}
