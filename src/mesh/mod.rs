//! Triangle meshes and point sets: geometry, alignment and file formats.

mod cloud;
mod eigen;
mod geometry;
mod procrustes;
mod read;
mod spline;
mod surface;
mod topology;
mod write;

pub(crate) use cloud::{Cloud, radius};
pub use procrustes::Superposition;
pub(crate) use procrustes::{best_rotation, principal_axes};
pub use read::MeshReader;
pub(crate) use surface::Locator;
pub use surface::Surface;
pub use write::{MeshFile, diverging_colour};

/// A position or a direction.
pub type Point = nalgebra::Vector3<f64>;

/// A triangle mesh, or a point set if it has no faces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mesh {
    /// Positions.
    pub vertices: Vec<Point>,
    /// Triangles, as indices into `vertices`.
    pub faces: Vec<[u32; 3]>,
}

/// The anatomical axes with which 3D Slicer tags its files. The two differ in the signs of x and y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Space {
    /// Right, anterior, superior.
    Ras,
    /// Left, posterior, superior.
    Lps,
}

impl Space {
    fn from_tag(tag: &[u8]) -> Option<Self> {
        [Self::Ras, Self::Lps].into_iter().find(|space| tag.starts_with(space.name().as_bytes()))
    }

    /// Takes coordinates in either space to the other.
    pub fn conversion() -> nalgebra::Matrix3<f64> {
        nalgebra::Matrix3::from_diagonal(&Point::new(-1.0, -1.0, 1.0))
    }

    /// `RAS` or `LPS`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ras => "RAS",
            Self::Lps => "LPS",
        }
    }
}
