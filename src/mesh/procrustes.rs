//! The rotation that best lays one shape on another, and a shape's principal axes.

use nalgebra::{Matrix3, Quaternion, UnitQuaternion};

use super::eigen::symmetric_eigen;
use super::{Cloud, Mesh, Point};

/// The least-squares fit of one centred shape to another with corresponding vertices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Superposition {
    /// The best rotation, never a reflection. It keeps flat shapes in their plane, but may turn one over.
    pub rotation: Matrix3<f64>,
    /// The distance that it leaves, with both shapes at unit size: from 0 to √2.
    pub distance: f64,
    /// The same for the best reflection.
    pub mirrored_distance: f64,
}

impl Superposition {
    /// From the sum over vertices of `shape * target'`, and the product of the two centroid sizes.
    pub(crate) fn new(products: &Matrix3<f64>, sizes: f64) -> Self {
        let (rotation, best, worst) = extreme_rotations(products);
        let distance = |agreement: f64| (2.0 - 2.0 * agreement / sizes).max(0.0).sqrt();
        // Every reflection is minus a rotation.
        Self { rotation, distance: distance(best), mirrored_distance: distance(-worst) }
    }
}

impl Mesh {
    /// Fits this mesh to `target`, each about its centroid. `None` unless both have the same number of vertices.
    pub fn superpose(&self, target: &Self) -> Option<Superposition> {
        if self.vertices.is_empty() || self.vertices.len() != target.vertices.len() {
            return None;
        }
        let (mut shape, mut target) = (Cloud::new(&self.vertices), Cloud::new(&target.vertices));
        shape.centre();
        target.centre();
        Some(Superposition::new(&shape.products(&target), shape.norm() * target.norm()))
    }
}

/// The rotation R with the largest trace of `R * products`.
pub fn best_rotation(products: &Matrix3<f64>) -> Matrix3<f64> {
    extreme_rotations(products).0
}

/// That rotation, its trace, and the smallest trace: for a unit quaternion the trace is a quadratic form (Horn, 1987).
fn extreme_rotations(products: &Matrix3<f64>) -> (Matrix3<f64>, f64, f64) {
    let [[xx, yx, zx], [xy, yy, zy], [xz, yz, zz]] = products.data.0;
    let [(best, [w, i, j, k]), .., (worst, _)] = symmetric_eigen([
        [xx + yy + zz, yz - zy, zx - xz, xy - yx],
        [yz - zy, xx - yy - zz, xy + yx, zx + xz],
        [zx - xz, xy + yx, yy - xx - zz, yz + zy],
        [xy - yx, zx + xz, yz + zy, zz - xx - yy],
    ]);
    (UnitQuaternion::from_quaternion(Quaternion::new(w, i, j, k)).to_rotation_matrix().into_inner(), best, worst)
}

/// The principal axes of a centred shape as the columns of a rotation, the longest first.
pub fn principal_axes(shape: &Cloud) -> Matrix3<f64> {
    let points = shape.points();
    // An axis points to the first vertex that lies far out along it. That moves with the shape, and unlike the sign
    // of the skewness it is clear for a symmetric one. The odd threshold avoids the ties of regular meshes.
    let orient = |axis: [f64; 3]| {
        let axis = Point::from(axis);
        let mut along = points.iter().map(|point| point.dot(&axis));
        let reach = along.clone().map(f64::abs).fold(0.0, f64::max);
        axis * along.find(|distance| distance.abs() > 0.637 * reach).map_or(1.0, f64::signum)
    };
    let [(_, first), (_, second), _] = symmetric_eigen(shape.products(shape).data.0);
    let (first, second) = (orient(first), orient(second));
    Matrix3::from_columns(&[first, second, first.cross(&second)])
}
