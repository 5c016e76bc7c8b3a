//! The two floating-point types of the kernels, and host memory in either.

use std::sync::OnceLock;

use fearless_simd::{Simd, SimdFloat, SimdFloatElement, f32x16, f64x8};

/// `f32` or `f64`.
pub(super) trait Scalar: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    const IS_SINGLE_PRECISION: bool;

    /// 512 bits, in as many registers as that takes.
    type Wide<S: Simd>: SimdFloat<S, Element = Self>;

    fn from_f64(value: f64) -> Self;

    fn compute_logarithm(self) -> Self;

    fn compute_exponential(self) -> Self;

    fn get_values(constants: &Constants) -> &[Self];
}

impl Scalar for f32 {
    const IS_SINGLE_PRECISION: bool = true;

    type Wide<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as Self
    }

    fn compute_logarithm(self) -> Self {
        self.ln()
    }

    fn compute_exponential(self) -> Self {
        self.exp()
    }

    fn get_values(constants: &Constants) -> &[Self] {
        constants.single.get_or_init(|| constants.double.iter().map(|&value| value as Self).collect())
    }
}

impl Scalar for f64 {
    const IS_SINGLE_PRECISION: bool = false;

    type Wide<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    fn compute_logarithm(self) -> Self {
        self.ln()
    }

    fn compute_exponential(self) -> Self {
        self.exp()
    }

    fn get_values(constants: &Constants) -> &[Self] {
        &constants.double
    }
}

/// Values that all responses share. They are rounded to `f32` on first use.
#[derive(Debug, Default)]
pub(super) struct Constants {
    double: Vec<f64>,
    single: OnceLock<Vec<f32>>,
}

impl From<Vec<f64>> for Constants {
    fn from(double: Vec<f64>) -> Self {
        Self { double, single: OnceLock::new() }
    }
}

/// Rows of one value for each response, in host memory.
pub(super) struct HostArray<T> {
    pub values: Vec<T>,
    /// The distance between rows: the number of responses, padded.
    pub stride: usize,
}

impl<T: Scalar> HostArray<T> {
    #[inline(always)]
    pub fn get_value(&self, row: usize, response: usize) -> f64 {
        self.values[row * self.stride + response].into()
    }

    #[inline(always)]
    pub fn set_value(&mut self, row: usize, response: usize, value: f64) {
        self.values[row * self.stride + response] = T::from_f64(value);
    }
}
