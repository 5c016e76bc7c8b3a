//! The integration tests, in one binary so that they link once.

mod awkward;
mod bench;
mod check;
mod commands;
mod design;
mod encodings;
mod engine;
mod growth;
mod mesh_formats;
mod report;
mod result_folder;
mod same_result;
mod shape;
mod simulate;
mod small_study;
mod study;
mod support;
mod table;
mod templates;
mod writers;
