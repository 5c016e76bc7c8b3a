//! Longitudinal shape analysis: a linear mixed model for every coordinate of a corpus of meshes, fitted on the GPU or on
//! SIMD cores, and multivariate growth curves.
//!
//! Each command of the `longshape` binary is one function in [`run`]:
//!
//! ```no_run
//! use longshape::run::fit::{FitOptions, fit};
//!
//! let options = FitOptions::new("study.csv", "putamen ~ age * group + (age | subject)", "results");
//! for decision in fit(&options, &longshape::Silent)?.fit.decisions {
//!     println!("{}: {}", decision.name, decision.verdict());
//! }
//! # Ok::<(), longshape::Error>(())
//! ```
//!
//! The stages below it work in memory. This analyses a small synthetic cohort without touching a file:
//!
//! ```
//! use longshape::Silent;
//! use longshape::engine::Engine;
//! use longshape::shape::{Analysis, ShapeOptions};
//! use longshape::simulate::{Cohort, CohortOptions};
//! use longshape::study::{Study, StudyOptions};
//!
//! let cohort = Cohort::new(&CohortOptions::reference(100)?)?;
//! let formula = "putamen ~ age * group + (age | subject)";
//! let mesh = |_: &str, row| cohort.mesh(0, row);
//! let study = Study::from_meshes(cohort.table(), formula, &StudyOptions::default(), mesh, &Silent)?;
//! let options = ShapeOptions::default();
//! let fit = Analysis { study: &study, options: &options, engine: &Engine::cpu(), observer: &Silent }.run()?;
//! assert!(fit.decisions.iter().any(|decision| decision.name == "age:group" && decision.kept()));
//! # Ok::<(), longshape::Error>(())
//! ```
//!
//! Data flows from [`table`], [`design`] and [`mesh`] into a [`study`]; through the [`engine`] and [`shape`], or through
//! [`growth`]; and to [`output`]. Work runs on the current rayon thread pool.

pub mod base;
pub mod design;
pub mod engine;
pub mod growth;
pub mod math;
pub mod mesh;
pub mod output;
pub mod run;
pub mod shape;
pub mod simulate;
pub mod study;
pub mod table;

pub use base::{Error, Observer, Result, Silent};
