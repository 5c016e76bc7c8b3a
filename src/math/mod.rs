//! Numerical helpers that know nothing of shapes or studies.

pub mod dense;
pub mod distribution;
pub mod multiple;
pub mod random;
