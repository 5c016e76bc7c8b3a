//! The pipelines, one for each command.

pub mod check;
pub mod compare;
pub mod demo;
mod device;
pub mod fit;
pub mod growth;
pub mod predict;
pub mod predict_growth;
mod report;
pub mod simulate;
