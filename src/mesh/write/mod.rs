//! A mesh or point set with values at its vertices, written as PLY or VTK.

mod colour;
mod ply;
mod vtk;

use std::io;

use super::{Mesh, Point};

pub use colour::diverging_colour;

/// A mesh and the named arrays to be stored with it, in single precision. Each array has one entry a vertex.
///
/// Names may be any text: each format makes them legal and distinct.
#[derive(Clone, Debug)]
pub struct MeshFile<'a> {
    mesh: &'a Mesh,
    comment: String,
    normals: Option<Vec<[f32; 3]>>,
    colours: Option<Vec<[u8; 3]>>,
    scalars: Vec<(String, Vec<f32>)>,
    vectors: Vec<(String, Vec<[f32; 3]>)>,
}

impl<'a> MeshFile<'a> {
    /// The vertices and faces alone.
    pub fn new(mesh: &'a Mesh) -> Self {
        let comment = "longshape".to_owned();
        Self { mesh, comment, normals: None, colours: None, scalars: Vec::new(), vectors: Vec::new() }
    }

    /// Sets the header's line of description, which both formats want short and in ASCII.
    pub fn comment(mut self, text: &str) -> Self {
        self.comment = text.chars().map(|c| if c.is_ascii_graphic() || c == ' ' { c } else { '?' }).take(200).collect();
        self
    }

    /// Adds normals: `nx ny nz` in PLY, `Normals` in VTK.
    pub fn normals(mut self, normals: &[Point]) -> Self {
        self.normals = Some(normals.iter().map(single).collect());
        self
    }

    /// Adds colours: `red green blue` in PLY, `RGB` in VTK.
    pub fn colours(mut self, colours: impl IntoIterator<Item = [u8; 3]>) -> Self {
        self.colours = Some(colours.into_iter().collect());
        self
    }

    /// Adds a number at each vertex. VTK viewers colour by the first one added.
    pub fn scalar(mut self, name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        self.scalars.push((name.to_owned(), values.into_iter().map(|value| value as f32).collect()));
        self
    }

    /// Adds a vector at each vertex: three scalars called `components`, and in VTK also one array called `name`.
    pub fn vector(mut self, name: &str, components: [&str; 3], values: &[Point]) -> Self {
        for (axis, component) in components.into_iter().enumerate() {
            self = self.scalar(component, values.iter().map(|value| value[axis]));
        }
        self.vectors.push((name.to_owned(), values.iter().map(single).collect()));
        self
    }

    fn check_lengths(&self) -> io::Result<()> {
        let vertices = self.mesh.vertices.len();
        let mut lengths = (self.scalars.iter().map(|(name, values)| (name.as_str(), values.len())))
            .chain(self.normals.iter().map(|normals| ("normals", normals.len())))
            .chain(self.colours.iter().map(|colours| ("colours", colours.len())));
        match lengths.find(|&(_, length)| length != vertices) {
            Some((name, length)) => {
                Err(io::Error::other(format!("{name} has {length} values for {vertices} vertices")))
            }
            None => Ok(()),
        }
    }
}

fn single(point: &Point) -> [f32; 3] {
    point.cast::<f32>().into()
}
