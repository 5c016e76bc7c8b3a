//! `longshape fit`: a table and its meshes in, a result folder out.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use super::device::PendingEngine;
use crate::design::{Design, Profile};
use crate::engine::{Device, Engine, Status};
use crate::output::digest::shape::describe_nuisance;
use crate::output::report::{FitReport, write_fit};
use crate::output::shape_effects::{EffectMap, write_effects};
use crate::output::shape_maps::{ChangeMap, write_change_maps};
use crate::output::{FORMAT, ResultFolder, shape_model, shape_tables};
use crate::shape::{Analysis, Estimates, FittedModel, Frames, Predictor, ShapeFit, ShapeOptions, map_profiles};
use crate::study::{Hooks, OnSize, Response, Study, StudyOptions};
use crate::table::Table;
use crate::{Error, Observer, Result};

/// What the intervals in a fit's maps and trajectories hold.
pub const INTERVAL: f64 = 0.95;
/// The number of times in a trajectory.
const TRAJECTORY_TIMES: u32 = 21;

/// What `fit` reads, fits and writes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FitOptions {
    /// The table of scans.
    #[serde(serialize_with = "lossy")]
    pub table: PathBuf,
    /// The model, such as `putamen ~ age * group + (age | subject)`.
    pub formula: String,
    /// How to read the study.
    #[serde(flatten)]
    pub study: StudyOptions,
    /// How to select and test.
    #[serde(flatten)]
    pub shape: ShapeOptions,
    /// Values of covariates for the maps, as in `cag=40,43,46`.
    pub at: Vec<String>,
    /// Where to fit.
    pub device: Device,
    /// A part of the name of the GPU adapter to use.
    pub adapter: Option<String>,
    /// The result folder.
    #[serde(skip)]
    pub out: PathBuf,
    /// Whether to replace an earlier result there.
    #[serde(skip)]
    pub force: bool,
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl FitOptions {
    /// The defaults for everything else.
    pub fn new(table: impl Into<PathBuf>, formula: &str, out: impl Into<PathBuf>) -> Self {
        Self { table: table.into(), formula: formula.into(), out: out.into(), ..Self::default() }
    }

    /// Checks the result folder, so that a mistake there costs no work.
    pub(super) fn folder(&self) -> Result<ResultFolder> {
        let folder = ResultFolder::create(&self.out, self.force)?;
        folder.protect(self.study.join.iter().chain(&self.study.surfaces).chain([&self.table]))?;
        Ok(folder)
    }

    /// Loads the study, and verifies the other options with it. No file that its table names may be lost when `folder`
    /// replaces an earlier result.
    pub(super) fn load(
        &self,
        folder: Option<&ResultFolder>,
        on_size: OnSize,
        observer: &dyn Observer,
    ) -> Result<Study> {
        let verify = |table: &Table, design: Option<&Design>| {
            let on_design = design.map(|design| [self.shape.validate(design), self.profiles(design).map(drop)]);
            folder
                .map(|folder| folder.protect(table.files()))
                .into_iter()
                .chain(on_design.into_iter().flatten())
                .collect()
        };
        Study::load_verifying(&self.table, &self.formula, &self.study, &Hooks { verify: &verify, on_size }, observer)
    }

    /// The profiles of the change maps or trajectories.
    fn profiles(&self, design: &Design) -> Result<Vec<Profile>> {
        match design.coding.time() {
            Some(_) => map_profiles(&design.coding, &self.at, &self.shape),
            None if self.at.is_empty() => Ok(Vec::new()),
            None => Err(Error::input(
                "--at chooses the profiles of the change maps, but this model has no time; name it with --time",
            )),
        }
    }
}

/// Everything that `fit` found and wrote.
#[derive(Clone, Debug)]
pub struct FitResult {
    /// The data.
    pub study: Study,
    /// The analysis.
    pub fit: ShapeFit,
    /// The profiles of the change maps or trajectories.
    pub profiles: Vec<Profile>,
    /// The files in `change/`: profile, then structure.
    pub change_maps: Vec<ChangeMap>,
    /// The files in `effects/`.
    pub effect_maps: Vec<EffectMap>,
    /// The back end that finished the run.
    pub device: String,
    /// Remarks on the result, besides the study's.
    pub notes: Vec<String>,
}

/// Analyses a study and writes the result folder.
pub fn fit(options: &FitOptions, observer: &dyn Observer) -> Result<FitResult> {
    let folder = options.folder()?;
    let engine = PendingEngine::new(options);
    let study = options.load(Some(&folder), &|design, count| engine.start_opening(design, count), observer)?;
    fit_study(options, study, &engine.wait_for_engine()?, folder, observer)
}

/// The same for a study that is already loaded, on any engine.
pub fn fit_study(
    options: &FitOptions,
    study: Study,
    engine: &Engine,
    folder: ResultFolder,
    observer: &dyn Observer,
) -> Result<FitResult> {
    let profiles = options.profiles(&study.design)?;
    let fit = Analysis { study: &study, options: &options.shape, engine, observer }.run()?;

    let writing = Instant::now();
    let mut notes = Vec::from_iter(describe_nuisance(&study.design, &options.shape));
    notes.extend(study.design.coding.extrapolations(&profiles));
    let maps_and_report = || -> Result<_> {
        let frames = Frames::new(&fit.model, Predictor::new(&fit.model, INTERVAL)?, profiles.clone());
        let maps = write_change_maps(&folder, &frames, observer)?;
        let (started, settings) = (Instant::now(), options.settings("fit"));
        let report =
            FitReport { settings, study: &study, fit: &fit, profiles: &profiles, change_maps: &maps, notes: &notes };
        write_fit(&folder, &report)?;
        Ok((maps, started.elapsed().as_secs_f64()))
    };
    let tables = || write_tables(&folder, &study, &fit, &profiles, options);
    let effects = || write_effects(&folder, &fit, options.shape.tfce);
    let (maps, (tables, effects)) = rayon::join(maps_and_report, || rayon::join(tables, effects));
    let ((), (change_maps, report), effect_maps) = (tables?, maps?, effects?);
    let result = FitResult { study, fit, profiles, change_maps, effect_maps, device: engine.name(), notes };
    folder.json("summary.json", &summary(options, &result, engine, [writing.elapsed().as_secs_f64(), report]))?;
    folder.commit()?;
    Ok(result)
}

fn write_tables(
    folder: &ResultFolder,
    study: &Study,
    fit: &ShapeFit,
    profiles: &[Profile],
    options: &FitOptions,
) -> Result<()> {
    let model = &fit.model;
    let (saved, tests) = rayon::join(
        || shape_model::write_model(folder, model),
        || shape_tables::write_tests(folder, fit, options.shape.tfce),
    );
    saved.and(tests)?;
    shape_tables::write_decisions(folder, &fit.decisions)?;
    shape_tables::write_measures(folder, study)?;
    if let Response::Numbers { .. } = study.response {
        shape_tables::write_variance_components(folder, model, study.design.correlated)?;
        shape_tables::write_subjects(folder, model, None)?;
        if !profiles.is_empty() {
            let frames =
                Frames::new(model, Predictor::new(model, INTERVAL)?, over_time(model, profiles, TRAJECTORY_TIMES));
            shape_tables::write_predictions(folder, "trajectories.csv", &frames)?;
        }
    }
    Ok(())
}

/// Each profile that sets no time, at `count` times spread evenly over the data.
pub fn over_time(model: &FittedModel, profiles: &[Profile], count: u32) -> Vec<Profile> {
    let coding = &model.coding;
    let Some((name, range)) = coding.time().and_then(|time| Some((&time.name, time.numeric()?))) else {
        return profiles.to_vec();
    };
    let time = |step: u32| {
        let exact = range.min + (range.max - range.min) * f64::from(step) / f64::from(count - 1);
        match step {
            0 => range.min,
            _ if step + 1 == count => range.max,
            _ => range.rounded(exact).parse().unwrap_or(exact),
        }
    };
    let spread = |profile: &Profile| match profile.number(name) {
        Some(_) => vec![profile.clone()],
        None => (0..count).map(|step| coding.at_time(profile, time(step))).collect(),
    };
    profiles.iter().flat_map(spread).collect()
}

/// The part of `summary.json` that `fit` and `compare` share.
pub(super) fn study_summary(kind: &str, options: &FitOptions, study: &Study) -> Value {
    let (design, findings) = (&study.design, &study.findings);
    let nuisance_terms = design.terms.iter().filter(|term| options.shape.is_nuisance(term));
    json!({
        "format": FORMAT,
        "kind": kind,
        "version": env!("CARGO_PKG_VERSION"),
        "options": options,
        "counts": { "scans": design.rows.len(), "subjects": design.subjects.len(), "dropped": findings.dropped.len() },
        "columns": design.columns,
        "nuisance_terms": nuisance_terms.map(|term| &term.name).collect::<Vec<_>>(),
        "random_columns": design.random_columns,
        "time": design.coding.time().map(|time| &time.name),
        "coding": design.coding.covariates(),
        "dropped": findings.dropped,
        "outliers": findings.outliers,
        "notes": findings.notes,
        "warnings": findings.warnings,
    })
}

fn summary(options: &FitOptions, result: &FitResult, engine: &Engine, [write, report]: [f64; 2]) -> Value {
    let FitResult { study, fit, .. } = result;
    let (model, findings) = (&fit.model, &study.findings);
    let counts = |estimates: &Estimates| -> Value {
        Status::ALL.iter().map(|&status| (status.name(), estimates.count(status))).collect()
    };
    let structures = model.structures().iter().map(|structure| json!({ "name": structure.name, "vertices": structure.mean.vertices.len(), "faces": structure.mean.faces.len() }));
    let mut summary = study_summary(shape_model::KIND, options, study);
    summary["counts"]["coordinates"] = model.full.responses().into();
    summary["notes"] = [&findings.notes[..], &result.notes].concat().into();
    summary["warnings"] = [&findings.warnings[..], &fit.warnings].concat().into();
    summary["structures"] = structures.collect();
    if let Response::Numbers { names, .. } = &study.response {
        summary["responses"] = json!(names);
    }
    summary["device"] = result.device.split(' ').next().into();
    summary["device_name"] = result.device.as_str().into();
    summary["refitted_on_cpu"] = engine.refitted().into();
    summary["responses_fitted"] = model.full.responses().into();
    summary["status"] = counts(&model.full);
    let tested_terms = study.design.terms.iter().filter(|term| options.shape.is_tested(term));
    summary["tested_terms"] = tested_terms.map(|term| term.name.as_str()).collect();
    summary["within_between_p"] = json!(fit.within_between_p);
    summary["change_maps"] = json!(result.change_maps);
    summary["effect_maps"] = json!(result.effect_maps);
    summary["seconds"] = json!({
        "read": findings.seconds.read,
        "align": findings.seconds.align,
        "upload": fit.seconds.upload,
        "reml": fit.seconds.reml,
        "select": fit.seconds.select,
        "ard": fit.seconds.ard,
        "infer": fit.seconds.infer,
        "write": write,
        "report": report,
    });
    summary
}
