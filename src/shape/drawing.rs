//! A structure's results as something to look at: back in the frame of the input, and on its surface if it has one.

use super::{Anatomy, FittedModel, Prediction};
use crate::mesh::{Mesh, Point};

/// One structure of a [`Prediction`], in the frame of the input.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// The predicted shape.
    pub mesh: Mesh,
    /// The direction in which change is measured: the mean shape's outward normal or, for bare points, the direction
    /// from its centroid.
    pub normals: Vec<Point>,
    /// The change in a unit of time.
    pub vectors: Vec<Point>,
    /// Its part along the normal: negative for contraction.
    pub change: Vec<f64>,
    /// The same by the full, unshrunk model.
    pub change_reml: Vec<f64>,
}

impl Drawing {
    /// The derivative of the enclosed volume by time.
    pub fn volume_change(&self) -> f64 {
        let flux = |face: &[u32; 3]| {
            let [a, b, c] = face.map(|corner| self.mesh.vertices[corner as usize]);
            face.iter().map(|&corner| self.vectors[corner as usize]).sum::<Point>().dot(&(b - a).cross(&(c - a))) / 6.0
        };
        self.mesh.faces.iter().map(flux).sum::<f64>() * self.mesh.signed_volume().signum()
    }
}

impl Anatomy {
    /// The mean shape, or for particles with a surface that surface, in the frame of the input.
    pub fn drawn_mean(&self) -> Mesh {
        self.drawn(&self.mean.vertices)
    }

    /// The normals of [`Self::drawn_mean`], or for bare points the directions from their centroid.
    pub fn drawn_normals(&self) -> Vec<Point> {
        let centroid = self.mean.centroid();
        let radial = || {
            self.mean.vertices.iter().map(|point| (point - centroid).try_normalize(0.0).unwrap_or_default()).collect()
        };
        let own = || self.normals.clone().unwrap_or_else(radial);
        let normals = self.surface.as_ref().map_or_else(own, |surface| surface.mesh().normals());
        normals.iter().map(|normal| self.frame.rotation * normal).collect()
    }

    /// For each drawn vertex, the vertex or particle whose tests and intervals it shows.
    pub fn drawn_sources(&self) -> Vec<usize> {
        self.surface
            .as_ref()
            .map_or_else(|| (0..self.mean.vertices.len()).collect(), |surface| surface.nearest_particles())
    }

    fn carried(&self, field: &[Point]) -> Vec<Point> {
        self.surface.as_ref().map_or_else(|| field.to_vec(), |surface| surface.carry(field))
    }

    fn drawn(&self, vertices: &[Point]) -> Mesh {
        let faces = self.surface.as_ref().map_or(&self.mean.faces, |surface| &surface.mesh().faces).clone();
        Mesh { vertices: self.carried(vertices).iter().map(|point| self.frame.to_input(point)).collect(), faces }
    }
}

impl FittedModel {
    /// One structure of `prediction`.
    pub fn draw(&self, structure: usize, prediction: &Prediction) -> Drawing {
        let anatomy = &self.structures()[structure];
        let normals = anatomy.drawn_normals();
        let vectors = self.drawn_vectors(structure, |l| prediction.change[l]);
        Drawing {
            mesh: anatomy.drawn(&self.points(structure, |l| prediction.value[l])),
            change: along(&vectors, &normals),
            change_reml: along(&self.drawn_vectors(structure, |l| prediction.change_reml[l]), &normals),
            vectors,
            normals,
        }
    }

    /// The part along the drawn normals of a `change` of every coordinate.
    pub fn drawn_change(&self, structure: usize, change: &[f64]) -> Vec<f64> {
        along(&self.drawn_vectors(structure, |l| change[l]), &self.structures()[structure].drawn_normals())
    }

    /// The full model's estimate of one column, as a vector at each drawn vertex.
    pub fn drawn_effect(&self, structure: usize, column: usize) -> Vec<Point> {
        self.drawn_vectors(structure, |l| self.full.coefficients(l)[column])
    }

    /// A structure's part of a value for each coordinate.
    fn points(&self, structure: usize, value: impl Fn(usize) -> f64) -> Vec<Point> {
        let (first, vertices) = (self.offsets(structure).0, self.structures()[structure].mean.vertices.len());
        (0..vertices).map(|vertex| Point::from_fn(|axis, _| value(first + 3 * vertex + axis))).collect()
    }

    /// A `value` for each coordinate, as a vector at each drawn vertex of a structure.
    pub fn drawn_vectors(&self, structure: usize, value: impl Fn(usize) -> f64) -> Vec<Point> {
        let anatomy = &self.structures()[structure];
        anatomy.carried(&self.points(structure, value)).iter().map(|vector| anatomy.frame.rotation * vector).collect()
    }
}

/// The part of each vector along its normal.
pub fn along(vectors: &[Point], normals: &[Point]) -> Vec<f64> {
    vectors.iter().zip(normals).map(|(vector, normal)| vector.dot(normal)).collect()
}
