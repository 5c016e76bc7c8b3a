//! `longshape demo`: the shape paper's analysis of a synthetic putamen cohort.

use super::device::PendingEngine;
use super::fit::{FitOptions, FitResult, fit_study};
use super::simulate::{write_study, write_truth};
use crate::output::ResultFolder;
use crate::simulate::{Cohort, CohortOptions, Template};
use crate::study::Study;
use crate::{Observer, Result};

/// The paper's full model, with its white-noise covariate.
pub const FORMULA: &str = "putamen ~ age * (sex + group) + noise + (age | subject)";
/// The folder of the result that holds the synthetic cohort.
pub const COHORT: &str = "cohort/";

/// The options of the demonstration, to be adjusted before [`demo`] runs it.
pub fn demo_options(out: impl Into<std::path::PathBuf>) -> FitOptions {
    let out = out.into();
    FitOptions::new(out.join(COHORT).join("study.csv"), FORMULA, out)
}

/// The synthetic cohort of the demonstration: the reference study on the bundled right putamen.
pub fn demo_cohort() -> Result<CohortOptions> {
    CohortOptions::reference(Template::DEFAULT_VERTICES)
}

/// Writes the synthetic cohort with its truth into [`COHORT`], and its analysis beside it.
pub fn demo(options: &FitOptions, observer: &dyn Observer) -> Result<FitResult> {
    let folder = ResultFolder::create(&options.out, options.force)?;
    let settings = demo_cohort()?;
    let cohort = Cohort::new(&settings)?;
    let mut study =
        Study::from_meshes(cohort.table(), &options.formula, &options.study, |_, row| cohort.mesh(0, row), observer)?;
    study.findings.notes.push("the data are synthetic: a simulated cohort of the design in the shape paper".into());
    let engine = PendingEngine::new(options);
    engine.start_opening(&study.design, 3 * Template::DEFAULT_VERTICES);
    write_study(&folder, COHORT, &cohort, false, observer)?;
    write_truth(&folder, COHORT, &cohort, &settings, observer)?;
    fit_study(options, study, &engine.wait_for_engine()?, folder, observer)
}
