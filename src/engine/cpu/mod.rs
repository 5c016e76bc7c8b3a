//! The CPU back end: generic SIMD kernels with one response in each lane, chosen at run time.
#![expect(clippy::needless_range_loop, reason = "indices keep the kernels close to the formulas and to the shaders")]

mod backend;
mod cache;
mod flip;
mod invert;
mod kernels;
mod lanes;
mod moments;
mod product;
mod project;
mod step;
mod subject;
mod sweep;

pub(super) use backend::{BLOCK_BYTES, BLOCK_SIZE, CpuBackend, SUMMARY_CACHE_BYTES};
pub(super) use kernels::CpuKernels;
pub use moments::{Information, Moments};
