//! Points laid out for SIMD, with the few operations that alignment repeats for every scan.
//!
//! Sums run lane by lane in a fixed order and without fused products, so they are the same on every machine.

use fearless_simd::{Level, dispatch, f64x4, prelude::*};
use nalgebra::Matrix3;

use super::Point;

const LANES: usize = 4;

/// An axis, then a point.
type Block = [[f64; LANES]; 3];
const ZERO: Block = [[0.0; LANES]; 3];

/// The points in blocks. The last block is filled up with zeros.
#[derive(Clone, Debug)]
pub struct Cloud {
    blocks: Vec<Block>,
    len: usize,
}

impl Cloud {
    pub fn zeros(len: usize) -> Self {
        Self { blocks: vec![ZERO; len.div_ceil(LANES)], len }
    }

    pub fn new(points: &[Point]) -> Self {
        let mut cloud = Self::zeros(points.len());
        cloud.set(points);
        cloud
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Takes as many new points as it has.
    pub fn set(&mut self, points: &[Point]) {
        for (block, points) in self.blocks.iter_mut().zip(points.chunks(LANES)) {
            for (lane, point) in points.iter().enumerate() {
                [block[0][lane], block[1][lane], block[2][lane]] = point.data.0[0];
            }
        }
    }

    pub fn points(&self) -> Vec<Point> {
        (0..self.len).map(|index| self.point(index)).collect()
    }

    fn point(&self, index: usize) -> Point {
        Point::from(self.blocks[index / LANES].map(|axis| axis[index % LANES]))
    }

    /// Moves the centroid to the origin, and returns where it was.
    pub fn centre(&mut self) -> Point {
        // Going by way of the first point makes a constant axis exactly zero.
        let first = self.point(0);
        self.subtract(first);
        let mut sums = ZERO;
        for block in &self.blocks {
            each(|axis, lane| sums[axis][lane] += block[axis][lane]);
        }
        let centroid = Point::from(sums.map(total)) / self.len as f64;
        self.subtract(centroid);
        first + centroid
    }

    fn subtract(&mut self, point: Point) {
        let point: [f64; 3] = point.into();
        for block in &mut self.blocks {
            each(|axis, lane| block[axis][lane] -= point[axis]);
        }
        let used = (self.len - 1) % LANES + 1;
        self.blocks.last_mut().into_iter().flatten().for_each(|axis| axis[used..].fill(0.0));
    }

    /// The root of the sum of squares: the centroid size, once centred.
    pub fn norm(&self) -> f64 {
        let mut sums = ZERO;
        for block in &self.blocks {
            each(|axis, lane| sums[axis][lane] += block[axis][lane] * block[axis][lane]);
        }
        total(sums.map(total)).sqrt()
    }

    /// The root mean square distance from the origin.
    pub fn radius(&self) -> f64 {
        self.norm() / (self.len as f64).sqrt()
    }

    /// The root of the sum of squared distances between corresponding points.
    pub fn distance(&self, other: &Self) -> f64 {
        let mut sums = ZERO;
        for (ours, theirs) in self.blocks.iter().zip(&other.blocks) {
            each(|axis, lane| sums[axis][lane] += (ours[axis][lane] - theirs[axis][lane]).powi(2));
        }
        total(sums.map(total)).sqrt()
    }

    /// The sum over points of `ours * theirs'`.
    pub fn products(&self, other: &Self) -> Matrix3<f64> {
        let sums = dispatch!(Level::new(), simd => products(simd, &self.blocks, &other.blocks));
        Matrix3::from_fn(|row, column| total(sums[row][column]))
    }

    /// Multiplies each point by `matrix`.
    pub fn transform(&mut self, matrix: &Matrix3<f64>) {
        dispatch!(Level::new(), simd => transform(simd, &mut self.blocks, matrix.transpose().data.0));
    }

    pub fn scale(&mut self, factor: f64) {
        self.blocks.as_flattened_mut().as_flattened_mut().iter_mut().for_each(|value| *value *= factor);
    }

    pub fn add(&mut self, other: &Self) {
        let theirs = other.blocks.as_flattened().as_flattened();
        self.blocks
            .as_flattened_mut()
            .as_flattened_mut()
            .iter_mut()
            .zip(theirs)
            .for_each(|(ours, theirs)| *ours += theirs);
    }

    /// Writes each point less that of `base` as x, y, z. Only the small difference is rounded.
    pub fn store(&self, base: &Self, offsets: &mut [f32]) {
        let difference = |ours: &Block, base: &Block| {
            let mut xyz = [0.0; 3 * LANES];
            each(|axis, lane| xyz[3 * lane + axis] = (ours[axis][lane] - base[axis][lane]) as f32);
            xyz
        };
        let (whole, tail) = offsets.as_chunks_mut();
        for (xyz, (ours, base)) in whole.iter_mut().zip(self.blocks.iter().zip(&base.blocks)) {
            *xyz = difference(ours, base);
        }
        if let Some(ours) = self.blocks.get(whole.len()) {
            tail.copy_from_slice(&difference(ours, &base.blocks[whole.len()])[..tail.len()]);
        }
    }

    /// Takes back the points that [`Cloud::store`] wrote.
    pub fn load(&mut self, base: &Self, offsets: &[f32]) {
        let sum = |ours: &mut Block, base: &Block, xyz: &[f32; 3 * LANES]| {
            each(|axis, lane| ours[axis][lane] = base[axis][lane] + f64::from(xyz[3 * lane + axis]));
        };
        let (whole, tail) = offsets.as_chunks();
        for (xyz, (ours, base)) in whole.iter().zip(self.blocks.iter_mut().zip(&base.blocks)) {
            sum(ours, base, xyz);
        }
        if let Some(ours) = self.blocks.get_mut(whole.len()) {
            sum(ours, &base.blocks[whole.len()], &std::array::from_fn(|i| tail.get(i).copied().unwrap_or(0.0)));
        }
    }
}

/// The root mean square distance of some points from their centroid.
pub fn radius(points: &[Point]) -> f64 {
    let mut cloud = Cloud::new(points);
    cloud.centre();
    cloud.radius()
}

#[inline(always)]
fn vectors<S: Simd>(simd: S, &[x, y, z]: &Block) -> [f64x4<S>; 3] {
    [x.simd_into(simd), y.simd_into(simd), z.simd_into(simd)]
}

#[inline(always)]
fn products<S: Simd>(simd: S, ours: &[Block], theirs: &[Block]) -> [Block; 3] {
    let mut sums = [vectors(simd, &ZERO); 3];
    for (ours, theirs) in ours.iter().zip(theirs) {
        let (ours, theirs) = (vectors(simd, ours), vectors(simd, theirs));
        for (row, ours) in sums.iter_mut().zip(ours) {
            *row = [row[0] + ours * theirs[0], row[1] + ours * theirs[1], row[2] + ours * theirs[2]];
        }
    }
    sums.map(|row| row.map(Into::into))
}

#[inline(always)]
fn transform<S: Simd>(simd: S, blocks: &mut [Block], rows: [[f64; 3]; 3]) {
    for block in blocks {
        let [x, y, z] = vectors(simd, block);
        for (axis, row) in block.iter_mut().zip(&rows) {
            *axis = (x * row[0] + y * row[1] + z * row[2]).into();
        }
    }
}

/// Visits each axis and lane of a block.
#[inline(always)]
fn each(mut visit: impl FnMut(usize, usize)) {
    for axis in 0..3 {
        for lane in 0..LANES {
            visit(axis, lane);
        }
    }
}

fn total<const N: usize>(values: [f64; N]) -> f64 {
    values.iter().sum()
}
