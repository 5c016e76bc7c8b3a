//! Stated limits on input, set well above real use, so that a wrong file is refused quickly.

/// The bytes of a table file, and of a workbook once unpacked.
pub const TABLE_BYTES: u64 = 512 << 20;
/// The cells of a table, empty ones included.
pub const TABLE_CELLS: usize = 20_000_000;
/// The characters of a formula or a contrast.
pub const FORMULA_LENGTH: usize = 100_000;
/// How deep a formula's parentheses may nest.
pub const FORMULA_DEPTH: usize = 32;
/// The exponent in `I(x^2)` or `(a + b)^2`.
pub const POWER: usize = 9;
/// The fixed columns of a design, and so the terms of a formula.
pub const FIXED_COLUMNS: usize = 1024;
/// The random columns of a design.
pub const RANDOM_COLUMNS: usize = 3;
/// The profiles that one command maps or predicts.
pub const PROFILES: usize = 10_000;
/// The vertices of a generated or resampled template.
pub const TEMPLATE_VERTICES: std::ops::RangeInclusive<usize> = 12..=1_000_000;
/// The subjects of a simulated cohort.
pub const SIMULATED_SUBJECTS: std::ops::RangeInclusive<usize> = 8..=200_000;
/// The visits of a simulated subject.
pub const SIMULATED_VISITS: usize = 40;
/// The bytes of a mesh file, and of any of its arrays once unpacked.
pub const MESH_FILE_BYTES: u64 = 1 << 30;
/// The vertices of a mesh.
pub const MESH_VERTICES: usize = 5_000_000;
/// The triangles of a mesh.
pub const MESH_TRIANGLES: usize = 4 * MESH_VERTICES;
/// The size of a coordinate, so that sums of squares stay finite in single precision.
pub const MESH_COORDINATE: f64 = 1e12;
/// The lines of a PLY header.
pub const MESH_HEADER_LINES: usize = 10_000;
/// The tags of a VTP or GIFTI file.
pub const MESH_XML_TAGS: usize = 100_000;
/// The particles to which a surface can be warped.
pub const SURFACE_PARTICLES: usize = 8_192;
/// The features of one growth model.
pub const GROWTH_FEATURES: usize = 16;
/// A growth feature's largest value, and its span of time, so that products of their powers stay finite.
pub const GROWTH_SIZES: std::ops::RangeInclusive<f64> = 1e-30..=1e30;

/// The most sign flips in a test.
pub const FLIPS: usize = 1_000_000;

/// The most columns among which `compare` chooses: 65,536 subsets.
pub const COMPARED_COLUMNS: usize = 16;

/// A term with a factor of more levels than this is a nuisance, unless `--test` names it.
pub const TESTED_LEVELS: usize = 12;

/// With more combinations of covariates than this, change maps vary one covariate at a time.
pub const CHANGE_MAPS: usize = 64;
