//! The thin-plate spline in three dimensions: an affine part plus a weighted sum of the distances to the knots.

use nalgebra::{DMatrix, Dyn, LU};
use rayon::prelude::*;

use super::{Cloud, Point};
use crate::base::limits::SURFACE_PARTICLES;
use crate::{Error, Result};

/// Keeps the system solvable when knots coincide or lie in a plane. The knots are scaled to unit radius.
const RIDGE: f64 = 1e-10;

/// The factored system for one set of knots.
#[derive(Clone, Debug)]
pub struct Spline {
    knots: Vec<Point>,
    centre: Point,
    radius: f64,
    system: LU<f64, Dyn, Dyn>,
}

impl Spline {
    pub fn new(knots: &[Point]) -> Result<Self> {
        let count = knots.len();
        if !(4..=SURFACE_PARTICLES).contains(&count) {
            return Err(Error::input(format!("a surface needs 4 to {SURFACE_PARTICLES} particles, not {count}")));
        }
        let mut cloud = Cloud::new(knots);
        let (centre, radius) = (cloud.centre(), cloud.radius());
        cloud.scale(1.0 / radius);
        let knots = cloud.points();
        let system = DMatrix::from_fn(count + 4, count + 4, |row, column| match (row.min(column), row.max(column)) {
            _ if row == column => {
                if row < count {
                    -RIDGE
                } else {
                    RIDGE
                }
            }
            (first, second) if second < count => (knots[first] - knots[second]).norm(),
            (first, second) if first < count => knots[first].push(1.0)[second - count],
            _ => 0.0,
        });
        let system = system.lu();
        if !(radius > 0.0 && system.is_invertible()) {
            return Err(Error::input("a surface cannot be warped to particles that coincide"));
        }
        Ok(Self { knots, centre, radius, system })
    }

    /// The smoothest field that has `values` at the knots, evaluated at `places`.
    pub fn interpolate(&self, values: &[Point], places: &[Point]) -> Vec<Point> {
        let count = self.knots.len();
        assert_eq!(values.len(), count, "a field has one value for each particle");
        let mut solution = DMatrix::from_fn(count + 4, 3, |row, axis| values.get(row).map_or(0.0, |value| value[axis]));
        self.system.solve_mut(&mut solution);
        let weights: Vec<Point> = solution.row_iter().map(|row| Point::new(row[0], row[1], row[2])).collect();
        let at = |place: &Point| {
            let place = (place - self.centre) / self.radius;
            let basis = self.knots.iter().map(|knot| (knot - place).norm()).chain([place.x, place.y, place.z, 1.0]);
            basis.zip(&weights).map(|(basis, weight)| weight * basis).sum()
        };
        places.par_iter().map(at).collect()
    }
}
