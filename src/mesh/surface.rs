//! A surface that follows a set of particles, so that their results can be drawn and tested along normals.

use rayon::prelude::*;

use super::spline::Spline;
use super::{Mesh, Point};
use crate::{Error, Result};

/// A mesh on which particles lie. To save one, store [`Surface::mesh`] and the particles, and give both to
/// [`Surface::new`].
#[derive(Clone, Debug)]
pub struct Surface {
    mesh: Mesh,
    particles: Vec<Point>,
    spline: Spline,
}

impl Surface {
    /// From a mesh that already passes through `particles`.
    pub fn new(mesh: Mesh, particles: &[Point]) -> Result<Self> {
        mesh.validate().map_err(|problem| Error::input(format!("the surface: {problem}")))?;
        Ok(Self { mesh, particles: particles.to_vec(), spline: Spline::new(particles)? })
    }

    /// Warps `template` by the thin-plate spline that takes the particles on it, `from`, to `particles`.
    pub fn warp(template: &Mesh, from: &[Point], particles: &[Point]) -> Result<Self> {
        let vertices = Spline::new(from)?.interpolate(particles, &template.vertices);
        Self::new(Mesh { vertices, faces: template.faces.clone() }, particles)
    }

    /// The surface.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// Carries a vector at each particle to each vertex, by thin-plate spline. The map is linear, and exact for an
    /// affine field: given the particles of another shape, it returns that shape's surface.
    ///
    /// # Panics
    /// Unless `field` has one vector for each particle.
    pub fn carry(&self, field: &[Point]) -> Vec<Point> {
        self.spline.interpolate(field, &self.mesh.vertices)
    }

    /// The particle nearest to each vertex, for values that must not be blended, such as p-values.
    pub fn nearest_particles(&self) -> Vec<usize> {
        self.mesh.vertices.par_iter().map(|vertex| nearest(self.particles.iter().enumerate(), vertex)).collect()
    }

    /// The surface's outward unit normal at each particle.
    pub fn particle_normals(&self) -> Vec<Point> {
        let (locator, normals) = (Locator::new(&self.mesh), self.mesh.normals());
        let normal = |particle| locator.blend_at_foot(particle, &normals).try_normalize(0.0).unwrap_or_default();
        self.particles.par_iter().map(normal).collect()
    }
}

/// Finds the place on a mesh that lies under a point near it.
pub struct Locator<'a> {
    mesh: &'a Mesh,
    /// The faces round each vertex.
    fans: Vec<Vec<[u32; 3]>>,
}

impl<'a> Locator<'a> {
    pub fn new(mesh: &'a Mesh) -> Self {
        let mut fans = vec![Vec::new(); mesh.vertices.len()];
        for face in &mesh.faces {
            face.iter().for_each(|&corner| fans[corner as usize].push(*face));
        }
        Self { mesh, fans }
    }

    pub fn distance(&self, point: &Point) -> f64 {
        (self.blend_at_foot(point, &self.mesh.vertices) - point).norm()
    }

    /// Interpolates a value of each vertex at the closest place on the faces round the nearest vertex.
    fn blend_at_foot(&self, point: &Point, values: &[Point]) -> Point {
        let vertices = &self.mesh.vertices;
        let vertex = nearest(vertices.iter().enumerate().filter(|&(index, _)| !self.fans[index].is_empty()), point);
        let blend = |face: &[u32; 3], weights: &Point, values: &[Point]| -> Point {
            face.iter().zip(weights).map(|(&corner, &weight)| values[corner as usize] * weight).sum()
        };
        let feet = self.fans[vertex].iter().filter_map(|face| {
            let weights = barycentric(face.map(|corner| vertices[corner as usize] - point))?;
            Some(((blend(face, &weights, vertices) - point).norm(), blend(face, &weights, values)))
        });
        feet.min_by(|left, right| left.0.total_cmp(&right.0)).map_or(values[vertex], |(_, value)| value)
    }
}

/// The weights of the origin's projection on a triangle, moved onto the triangle if it falls outside.
fn barycentric([a, b, c]: [Point; 3]) -> Option<Point> {
    let normal = (b - a).cross(&(c - a));
    let weights = Point::from([b.cross(&c), c.cross(&a), a.cross(&b)].map(|part| part.dot(&normal).max(0.0)));
    (weights.sum() > 0.0).then(|| weights / weights.sum())
}

fn nearest<'a>(points: impl Iterator<Item = (usize, &'a Point)>, to: &Point) -> usize {
    let distances = points.map(|(index, point)| (index, (point - to).norm_squared()));
    distances.min_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(index, _)| index)
}
