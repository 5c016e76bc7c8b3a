//! Volume, area and normals.

use super::{Mesh, Point};

impl Mesh {
    /// The mean of the vertices.
    pub fn centroid(&self) -> Point {
        self.vertices.iter().sum::<Point>() / self.vertices.len() as f64
    }

    /// The enclosed volume: negative if the faces are wound inward.
    pub fn signed_volume(&self) -> f64 {
        self.signed_volume_and_area().0
    }

    /// The surface area.
    pub fn area(&self) -> f64 {
        self.signed_volume_and_area().1
    }

    /// Both measures in one pass over the faces.
    pub fn signed_volume_and_area(&self) -> (f64, f64) {
        let centre = self.centroid();
        let (mut volume, mut area) = (0.0, 0.0);
        for face in &self.faces {
            let vector = self.area_vector(face);
            volume += (self.vertices[face[0] as usize] - centre).dot(&vector);
            area += vector.dot(&vector).sqrt();
        }
        (volume / 3.0, area)
    }

    /// Each vertex's share of the area: a third of each of its faces.
    pub fn vertex_areas(&self) -> Vec<f64> {
        let mut areas = vec![0.0; self.vertices.len()];
        for face in &self.faces {
            let third = self.area_vector(face).norm() / 3.0;
            face.iter().for_each(|&v| areas[v as usize] += third);
        }
        areas
    }

    /// Unit, area-weighted normals that point outward whichever way the faces are wound.
    /// A vertex with no face gets zero.
    pub fn normals(&self) -> Vec<Point> {
        let outward = if self.signed_volume() < 0.0 { -1.0 } else { 1.0 };
        let mut sums = vec![Point::zeros(); self.vertices.len()];
        for face in &self.faces {
            let vector = self.area_vector(face) * outward;
            face.iter().for_each(|&v| sums[v as usize] += vector);
        }
        sums.iter().map(|sum| sum.try_normalize(0.0).unwrap_or_default()).collect()
    }

    #[inline]
    fn area_vector(&self, &[a, b, c]: &[u32; 3]) -> Point {
        let corner = |index: u32| &self.vertices[index as usize];
        (corner(b) - corner(a)).cross(&(corner(c) - corner(a))) * 0.5
    }
}
