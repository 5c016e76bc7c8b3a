//! The CPU's arrays, and the SIMD vectors that a row of them is made of.

use std::marker::PhantomData;

use fearless_simd::{Simd, SimdFloat, prelude::*};

use crate::engine::kernels::{LANE_COUNT, ResponseArray};
use crate::engine::scalar::Scalar;

/// One value for each response of a batch.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(in crate::engine) struct Row<T>(pub [T; LANE_COUNT]);

/// An array of at most [`LANE_COUNT`] responses.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Panel<T> {
    pub rows: Vec<Row<T>>,
    pub response_count: usize,
}

impl<T> ResponseArray for Panel<T> {
    fn row_count(&self) -> usize {
        self.rows.len()
    }

    fn response_count(&self) -> usize {
        self.response_count
    }
}

impl<T: Scalar> Panel<T> {
    pub fn new(row_count: usize, response_count: usize) -> Self {
        Self { rows: vec![Row::default(); row_count], response_count }
    }

    /// The same values in another precision.
    pub fn convert_values<U: Scalar>(&self, level: fearless_simd::Level) -> Panel<U> {
        self.convert_values_into(level, Vec::with_capacity(self.rows.len()))
    }

    /// [`Self::convert_values`] in the allocation of `rows`, which is empty.
    pub fn convert_values_into<U: Scalar>(&self, level: fearless_simd::Level, mut rows: Vec<Row<U>>) -> Panel<U> {
        fearless_simd::dispatch!(level, _ => {
            for row in &self.rows {
                let mut converted = Row::default();
                for lane in 0..LANE_COUNT {
                    converted.0[lane] = U::from_f64(row.0[lane].into());
                }
                rows.push(converted);
            }
        });
        Panel { rows, response_count: self.response_count }
    }
}

/// A register of `f32` or of `f64`.
pub(super) trait Vector<S: Simd>: SimdFloat<S, Element: Scalar> {}

impl<S: Simd, V: SimdFloat<S, Element: Scalar>> Vector<S> for V {}

/// The lanes of every row that one register holds.
#[derive(Clone, Copy)]
pub(super) struct Lanes<S, V> {
    pub simd: S,
    index: usize,
    vector: PhantomData<V>,
}

impl<S: Simd, V: Vector<S>> Lanes<S, V> {
    /// The number of registers in a row.
    pub const COUNT: usize = LANE_COUNT / V::LEN;

    #[inline(always)]
    pub fn new(simd: S, index: usize) -> Self {
        Self { simd, index: index % Self::COUNT, vector: PhantomData }
    }

    #[inline(always)]
    pub fn load_vector(self, row: &Row<V::Element>) -> V {
        V::from_slice(self.simd, &row.0[self.index * V::LEN..][..V::LEN])
    }

    #[inline(always)]
    pub fn store_vector(self, row: &mut Row<V::Element>, value: V) {
        value.store_slice(&mut row.0[self.index * V::LEN..][..V::LEN]);
    }

    /// Stores `value` in the lanes of `mask` only.
    #[inline(always)]
    pub fn store_masked(self, row: &mut Row<V::Element>, mask: V::Mask, value: V) {
        self.store_vector(row, mask.select(value, self.load_vector(row)));
    }

    #[inline(always)]
    pub fn make_constant(self, value: f64) -> V {
        V::splat(self.simd, Scalar::from_f64(value))
    }

    #[inline(always)]
    pub fn make_mask(self, value: bool) -> V::Mask {
        V::Mask::splat(self.simd, value)
    }
}

/// Applies a scalar function to each lane.
#[inline(always)]
pub(super) fn map_lanes<S: Simd, V: Vector<S>>(mut vector: V, function: fn(V::Element) -> V::Element) -> V {
    for lane in 0..V::LEN {
        vector[lane] = function(vector[lane]);
    }
    vector
}

/// The logarithm of a long product of factors, for the price of one multiplication each.
#[derive(Clone, Copy)]
pub(super) struct LogProduct<S, V> {
    lanes: Lanes<S, V>,
    product: V,
    /// The power of [`Self::LIMIT`] that was taken out of the product.
    exponent: V,
}

impl<S: Simd, V: Vector<S>> LogProduct<S, V> {
    /// Far enough from the ends of the type that one more factor does not overflow.
    const LIMIT: f64 = if V::Element::IS_SINGLE_PRECISION { (1u64 << 56) as f64 } else { 1e150 };

    #[inline(always)]
    pub fn new(lanes: Lanes<S, V>) -> Self {
        Self { lanes, product: lanes.make_constant(1.0), exponent: lanes.make_constant(0.0) }
    }

    /// Multiplies by a factor of at least 1.
    #[inline(always)]
    pub fn push_large_factor(&mut self, factor: V) {
        self.product *= factor;
        let is_large = self.product.simd_gt(self.lanes.make_constant(Self::LIMIT));
        self.rescale_lanes(is_large, 1.0);
    }

    /// Multiplies by a factor of any size. One that is not positive makes the result NaN.
    #[inline(always)]
    pub fn push_factor(&mut self, factor: V) {
        let is_positive = factor.simd_gt(self.lanes.make_constant(0.0));
        self.push_large_factor(is_positive.select(factor, self.lanes.make_constant(f64::NAN)));
        let is_small = self.product.simd_lt(self.lanes.make_constant(1.0 / Self::LIMIT));
        self.rescale_lanes(is_small, -1.0);
    }

    /// Only the lanes that need it, so that a response's rounding does not depend on its neighbours.
    #[inline(always)]
    fn rescale_lanes(&mut self, mask: V::Mask, sign: f64) {
        let factor = self.lanes.make_constant(if sign > 0.0 { 1.0 / Self::LIMIT } else { Self::LIMIT });
        self.product = mask.select(self.product * factor, self.product);
        self.exponent += mask.select(self.lanes.make_constant(sign), self.lanes.make_constant(0.0));
    }

    #[inline(always)]
    pub fn compute_logarithm(self) -> V {
        self.exponent
            .mul_add(self.lanes.make_constant(Self::LIMIT.ln()), map_lanes(self.product, Scalar::compute_logarithm))
    }
}
