//! The shape model: REML, selection, ARD, tests and prediction, written once above the engine.
//!
//! [`Analysis::run`] chains the stages, each of which can also be called alone on [`Stages`].

mod ard;
mod compare;
mod drawing;
mod estimates;
mod family;
mod flips;
mod holm;
mod inference;
mod maps;
mod memory;
mod model;
mod numbers;
mod options;
mod predict;
mod select;
mod stages;
mod tfce;

use std::time::Instant;

use nalgebra::DMatrix;
use serde::Serialize;

pub use ard::Shrunk;
pub use compare::{RankedModel, Ranking};
pub use drawing::{Drawing, along};
pub use estimates::Estimates;
pub use inference::{Correction, Outcome, Test, Tests};
pub use maps::{Frame, Frames, map_profiles};
pub use model::{Anatomy, FittedModel, Layout, SubjectRecord, Tested};
pub use options::{Select, ShapeOptions};
pub use predict::{Interval, Prediction, Predictor};
pub use select::{Decision, Reason};
pub use stages::Stages;

use crate::engine::{Engine, Status};
use crate::study::Study;
use crate::{Observer, Result};

/// A study, and how to analyse it.
#[derive(Clone, Copy)]
pub struct Analysis<'a> {
    /// The data.
    pub study: &'a Study,
    /// The choices.
    pub options: &'a ShapeOptions,
    /// The back end.
    pub engine: &'a Engine,
    /// Who hears of progress.
    pub observer: &'a dyn Observer,
}

/// Everything that an analysis finds.
#[derive(Clone, Debug)]
pub struct ShapeFit {
    /// The estimates, from which any profile can be predicted.
    pub model: FittedModel,
    /// What became of each term, or of each column under the paper's rule.
    pub decisions: Vec<Decision>,
    /// The tests of the full model along the normals, or of the numeric responses.
    pub tests: Tests,
    /// The p-value for a difference between change within subjects and the trend between them, if it can be tested.
    pub within_between_p: Option<f64>,
    /// What the user should be told. The observer has heard each.
    pub warnings: Vec<String>,
    /// The time taken.
    pub seconds: Seconds,
}

/// The wall time of each stage of an analysis.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Seconds {
    /// The design's tables, and sending the scans to a GPU.
    pub upload: f64,
    /// From aligned coordinates to estimates and standard errors.
    pub reml: f64,
    /// Whole-shape tests and selection.
    pub select: f64,
    /// The shared prior.
    pub ard: f64,
    /// Tests at each vertex.
    pub infer: f64,
}

impl Analysis<'_> {
    /// All stages.
    pub fn run(&self) -> Result<ShapeFit> {
        self.options.validate(&self.study.design)?;
        let mut seconds = Seconds::default();
        let stages = timed(&mut seconds.upload, || self.upload_study())?;
        let reml = timed(&mut seconds.reml, || stages.fit_reml())?;
        let (decisions, within_between_p) = timed(&mut seconds.select, || stages.select_terms(&reml))?;
        let Shrunk { decisions, estimates: selected } =
            timed(&mut seconds.ard, || stages.shrink_terms(&reml, decisions))?;
        let full = Estimates::new(stages.corpus.space(), reml);
        let (tested, tests) = timed(&mut seconds.infer, || stages.test_responses())?;
        let model = FittedModel::new(self.study, selected, full, tested);
        let mut fit = ShapeFit { model, decisions, tests, within_between_p, warnings: Vec::new(), seconds };
        fit.warnings = self.warnings(&fit);
        fit.warnings.iter().for_each(|warning| self.observer.warn(warning));
        Ok(fit)
    }

    fn warnings(&self, fit: &ShapeFit) -> Vec<String> {
        let mut warnings: Vec<String> = fit.decisions.iter().filter_map(Decision::warning).collect();
        if let Some(p) = fit.within_between_p.filter(|&p| p <= self.options.level) {
            let time = self.study.design.coding.time().map_or("time", |time| &time.name);
            warnings.push(format!(
                "change within subjects differs from the trend over {time} between subjects (p = {p:.3}), and the slopes \
                 blend the two; --within estimates the change within subjects alone"
            ));
        }
        warnings.extend(numbers::warnings(&self.study.response, self.options));
        let model = &fit.model;
        let unconverged = |estimates: &Estimates| estimates.count(Status::NotConverged);
        let failed =
            unconverged(&model.full).max(unconverged(&model.selected)).max(unconverged(&model.tested.estimates));
        if failed > 0 {
            warnings.push(format!("{failed} fits did not converge; the status arrays in model.npz say which"));
        }
        warnings.extend(self.engine.failure().map(|cause| format!("{cause}; the run finished on the CPU")));
        warnings
    }
}

fn timed<T>(seconds: &mut f64, stage: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let result = stage();
    *seconds = start.elapsed().as_secs_f64();
    result
}

/// The map from treatment coding to another, given the map back.
fn inverse_map(from_other: &DMatrix<f64>) -> DMatrix<f64> {
    from_other.clone().try_inverse().expect("both codings span the same space")
}
