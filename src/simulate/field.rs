//! Random vector fields that are smooth over a surface.
//!
//! Independent normal vectors on a cubic lattice are blended by quadratic B-splines. A vertex feels 27 knots however
//! large the mesh, and values a distance d apart correlate by about exp(−d² / spacing²).

use std::collections::HashMap;

use crate::math::random::{Stream, normal};
use crate::mesh::Point;

/// The knots near one vertex.
const NEIGHBOURS: usize = 27;

/// How the knots of a lattice reach the vertices of one mesh.
#[derive(Clone, Debug)]
pub struct Lattice {
    knots: usize,
    /// Each vertex's knots, with weights whose squares add up to 1, so that the variance is the same everywhere.
    blends: Vec<[(u32, f32); NEIGHBOURS]>,
}

/// A sum of random fields on a [`Lattice`], at first zero.
pub struct Field<'a> {
    lattice: &'a Lattice,
    /// The vector at each knot, padded to the width of a SIMD register.
    vectors: Vec<[f32; 4]>,
}

impl Lattice {
    pub fn new(vertices: &[Point], spacing: f64) -> Self {
        let mut numbers: HashMap<[i64; 3], u32> = HashMap::new();
        let mut number = |knot: [i64; 3]| {
            let next = numbers.len() as u32;
            *numbers.entry(knot).or_insert(next)
        };
        let mut blend = |vertex: &Point| {
            let position = (vertex - vertices[0]) / spacing;
            let nearest = position.map(f64::round);
            let weights = [0, 1, 2].map(|axis| spline_weights(position[axis] - nearest[axis]));
            std::array::from_fn(|neighbour| {
                let steps = [neighbour % 3, neighbour / 3 % 3, neighbour / 9];
                let knot = number([0, 1, 2].map(|axis| nearest[axis] as i64 + steps[axis] as i64));
                (knot, (0..3).map(|axis| weights[axis][steps[axis]]).product::<f64>() as f32)
            })
        };
        let blends = vertices.iter().map(&mut blend).collect();
        Self { knots: numbers.len(), blends }
    }

    pub fn field(&self) -> Field<'_> {
        Field { lattice: self, vectors: vec![[0.0; 4]; self.knots] }
    }
}

/// The weights, scaled to unit length, of the three knots round a point `offset` spacings from the middle one.
fn spline_weights(offset: f64) -> [f64; 3] {
    Point::new((0.5 - offset).powi(2) / 2.0, 0.75 - offset * offset, (0.5 + offset).powi(2) / 2.0).normalize().into()
}

impl Field<'_> {
    /// Adds `factor` times the field that `stream` determines, whose coordinates have unit variance.
    pub fn add(&mut self, factor: f64, stream: &mut Stream) {
        for vector in &mut self.vectors {
            vector[..3].iter_mut().for_each(|value| *value += (factor * normal(stream)) as f32);
        }
    }

    /// The value at each vertex.
    pub fn values(&self) -> impl Iterator<Item = Point> {
        // Storing all four lanes is what lets the compiler blend with SIMD instructions.
        let padded: Vec<[f32; 4]> = self.lattice.blends.iter().map(|blend| self.blend(blend)).collect();
        padded.into_iter().map(|[x, y, z, _]| Point::new(x.into(), y.into(), z.into()))
    }

    fn blend(&self, neighbours: &[(u32, f32); NEIGHBOURS]) -> [f32; 4] {
        let mut sum = [0.0; 4];
        for &(knot, weight) in neighbours {
            let vector = &self.vectors[knot as usize];
            for lane in 0..4 {
                sum[lane] += weight * vector[lane];
            }
        }
        sum
    }
}
