//! Result folders, written and read.

mod csv;
pub mod digest;
mod folder;
pub mod growth_model;
pub mod growth_tables;
mod manifest;
mod npz;
pub mod report;
pub mod shape_effects;
pub mod shape_maps;
pub mod shape_model;
pub mod shape_tables;
mod staging;
mod stamp;

pub use self::csv::{Row, write_csv};
pub use folder::ResultFolder;
pub use npz::{Array, NpzReader, NpzWriter};
pub use stamp::{FORMAT, result_kind};
