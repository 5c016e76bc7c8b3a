//! Small dense matrices that are filled in place, of numbers or of SIMD vectors.

use std::ops::{Add, Index, IndexMut, Mul, Range, Sub};

/// A row-major matrix. `matrix[i]` is row `i`.
#[derive(Clone, Debug)]
pub struct Matrix<T = f64> {
    rows: usize,
    columns: usize,
    entries: Vec<T>,
}

impl<T: Copy> Matrix<T> {
    pub fn filled(rows: usize, columns: usize, value: T) -> Self {
        Self { rows, columns, entries: vec![value; rows * columns] }
    }

    #[inline(always)]
    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    #[inline(always)]
    pub fn entries_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::filled(rows, columns, 0.0)
    }

    /// Sets every entry from its row and column.
    #[inline(always)]
    pub fn assign(&mut self, entry: impl Fn(usize, usize) -> f64) {
        for i in 0..self.rows {
            for (j, target) in self[i].iter_mut().enumerate() {
                *target = entry(i, j);
            }
        }
    }
}

impl<T> Index<usize> for Matrix<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, row: usize) -> &[T] {
        let start = row.wrapping_mul(self.columns);
        &self.entries[start..start.wrapping_add(self.columns)]
    }
}

impl<T> IndexMut<usize> for Matrix<T> {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        let start = row.wrapping_mul(self.columns);
        &mut self.entries[start..start.wrapping_add(self.columns)]
    }
}

/// The sum of `term` over `range`.
#[inline(always)]
pub fn sum(range: Range<usize>, term: impl Fn(usize) -> f64) -> f64 {
    range.fold(0.0, |total, i| total + term(i))
}

/// The inner product, over the length of the shorter slice.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |total, (a, b)| total + a * b)
}

/// Adds `scale · source` to `target`, over the length of the shorter slice.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// What [`invert_root`] needs of an entry.
pub trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self>
{
    /// `1 / √self`, for a pivot that only rounding can have put below 1.
    fn inverse_root(self) -> Self;
}

impl Number for f64 {
    #[inline(always)]
    fn inverse_root(self) -> Self {
        1.0 / self.max(1.0).sqrt()
    }
}

/// Replaces the lower triangle of P, the identity plus a semidefinite matrix, by the lower triangular T with
/// `TT′ = P⁻¹`. The leading block of T is then a root of the leading block of `P⁻¹`.
#[inline(always)]
pub fn invert_root<T: Number>(p: &mut Matrix<T>) {
    let n = p.rows;
    // P = R′R with R lower triangular, from the last row up. The diagonal keeps 1/R.
    for k in (0..n).rev() {
        let (above, rest) = p.entries.split_at_mut(k * n);
        let scale = rest[k].inverse_root();
        rest[k] = scale;
        let row = &mut rest[..k];
        for (i, target) in above.chunks_exact_mut(n).enumerate() {
            row[i] = row[i] * scale;
            for (target, &source) in target.iter_mut().zip(&row[..=i]) {
                *target = *target - row[i] * source;
            }
        }
    }
    for i in 1..n {
        let (above, row) = p.entries.split_at_mut(i * n);
        let scale = row[i] * -1.0;
        for (k, source) in above.chunks_exact(n).enumerate() {
            let weight = row[k] * scale;
            for (target, &source) in row.iter_mut().zip(&source[..k]) {
                *target = *target + weight * source;
            }
            row[k] = weight * source[k];
        }
    }
}
