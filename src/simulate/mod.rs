//! Synthetic cohorts with known truth.

mod cohort;
mod field;
mod options;
mod resample;
mod scans;
mod structure;
mod template;
mod triangulate;
mod truth;

use crate::math::random::{Stream, stream};

pub use cohort::Cohort;
pub use options::{CohortOptions, Effects, Patch, Variation};
pub use scans::{Group, Scan, Sex};
pub use structure::StructureOptions;
pub use template::Template;
pub use truth::Truth;

/// What a random stream is for. Each has its own, so that changing one option leaves the other draws as they were.
#[derive(Clone, Copy)]
enum Draw {
    // Counting from 1 keeps these streams apart from the sign flips of an analysis that has the same seed.
    Visits = 1,
    Subject,
    Noise,
    Motion,
}

impl Draw {
    /// The stream of one subject or scan in one structure.
    fn stream(self, seed: u64, structure: usize, index: usize) -> Stream {
        stream(seed, (self as u64) << 56 | (structure as u64) << 32 | index as u64)
    }
}
pub mod growth;
