//! The shape model above the engine, against dense algebra, lmerTest and planted truth.

mod against_lmer_test;
mod ard;
mod degenerate;
mod dense;
mod flips;
mod intervals;
mod invariance;
mod simulation;

use longshape::Silent;
use longshape::engine::Engine;
use longshape::shape::{Analysis, ShapeFit, ShapeOptions, Test};
use longshape::simulate::{Cohort, CohortOptions, Effects};
use longshape::study::{Study, StudyOptions};
use nalgebra::DMatrix;

use crate::small_study::structure;
use crate::support::gpu;

/// The reference study's model, with the white-noise covariate.
pub const FORMULA: &str = "putamen ~ age * (sex + group) + noise + (age | subject)";

/// The reference study at another size, with these effects.
pub fn cohort(subjects: usize, vertices: usize, effects: Effects, seed: u64) -> Cohort {
    Cohort::new(&CohortOptions { subjects, effects, seed, ..CohortOptions::reference(vertices).unwrap() }).unwrap()
}

pub fn study(cohort: &Cohort, formula: &str) -> Study {
    study_with(cohort, formula, &StudyOptions::default())
}

pub fn study_with(cohort: &Cohort, formula: &str, options: &StudyOptions) -> Study {
    let index = |name: &str| cohort.structures().iter().position(|&known| known == name).unwrap();
    Study::from_meshes(cohort.table(), formula, options, |name, row| cohort.mesh(index(name), row), &Silent).unwrap()
}

pub fn analyse(study: &Study, options: &ShapeOptions, engine: &Engine) -> ShapeFit {
    Analysis { study, options, engine, observer: &Silent }.run().unwrap()
}

/// The CPU, and the shaders if there is an adapter.
pub fn engines() -> Vec<Engine> {
    [Some(Engine::cpu()), gpu()].into_iter().flatten().collect()
}

pub fn kept(fit: &ShapeFit) -> Vec<&str> {
    fit.decisions.iter().filter(|decision| decision.kept()).map(|decision| decision.name.as_str()).collect()
}

pub fn named<'a>(tests: &'a [Test], name: &str) -> &'a Test {
    tests.iter().find(|test| test.name == name).unwrap()
}

/// The aligned coordinates of the first structure: scans by coordinates.
pub fn coordinates(study: &Study) -> DMatrix<f64> {
    let structure = structure(study);
    let mean = &structure.mean.vertices;
    DMatrix::from_fn(study.design.rows.len(), 3 * mean.len(), |scan, l| {
        mean[l / 3][l % 3] + f64::from(structure.scan(scan)[l])
    })
}

/// The displacements from the mean along its normals: scans by vertices, structure after structure.
pub fn displacements(study: &Study) -> DMatrix<f64> {
    let longshape::study::Response::Shapes(structures) = &study.response else { panic!("the study has no shapes") };
    let (scans, mut values) = (study.design.rows.len(), Vec::new());
    for structure in structures {
        for (vertex, normal) in structure.mean.normals().iter().enumerate() {
            let along = |scan| (0..3).map(|a| normal[a] * f64::from(structure.scan(scan)[3 * vertex + a])).sum::<f64>();
            values.extend((0..scans).map(along));
        }
    }
    DMatrix::from_vec(scans, values.len() / scans, values)
}

/// The largest size among `values`, none of which may be NaN.
pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().inspect(|value| assert!(!value.is_nan())).map(f64::abs).reduce(f64::max).unwrap()
}
