//! `longshape predict` on the result of `fit`: shapes or numbers for any profile, without the corpus.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::fit::{INTERVAL, over_time};
use crate::design::Profile;
use crate::output::shape_maps::{ChangeMap, write_series};
use crate::output::{FORMAT, ResultFolder, shape_model, shape_tables};
use crate::shape::{Frames, Layout, Prediction, Predictor};
use crate::{Error, Observer, Result};

/// How many evenly spaced times are predicted when none are given.
const DEFAULT_TIMES: u32 = 11;

/// What to predict from a saved fit.
#[derive(Clone, Debug, Serialize)]
pub struct PredictOptions {
    /// The result folder of `fit`.
    #[serde(skip)]
    pub result: PathBuf,
    /// Times and covariates, as in `age=40:60:2` or `sex=F`. By default, times spread over the fitted data.
    pub at: Vec<String>,
    /// The ID of the subject to predict for, in place of the population.
    pub subject: Option<String>,
    /// What the intervals hold.
    pub interval: f64,
    /// The folder for the predictions. Numbers need none.
    #[serde(skip)]
    pub out: Option<PathBuf>,
    /// Whether to replace an earlier result there.
    #[serde(skip)]
    pub force: bool,
}

impl PredictOptions {
    /// The population over the whole range of time, with 95% intervals, written nowhere.
    pub fn new(result: impl Into<PathBuf>) -> Self {
        Self { result: result.into(), at: Vec::new(), subject: None, interval: INTERVAL, out: None, force: false }
    }
}

/// What `predict` found.
#[derive(Clone, Debug)]
pub enum Predicted {
    /// The frames that were written.
    Shapes(Vec<ChangeMap>),
    /// Predictions of numeric responses.
    Numbers {
        /// The responses.
        names: Vec<String>,
        /// Each profile, with its prediction.
        rows: Vec<(Profile, Prediction)>,
    },
}

/// Predicts from a saved result. The observer is warned of any request outside the range of the data.
pub fn predict(options: &PredictOptions, observer: &dyn Observer) -> Result<Predicted> {
    let folder = options.out.as_ref().map(|out| ResultFolder::create(out, options.force)).transpose()?;
    folder.iter().try_for_each(|folder| folder.protect([&options.result]))?;
    let model = shape_model::read_model(&options.result)?;
    let mut predictor = Predictor::new(&model, options.interval)?;
    if let Some(id) = &options.subject {
        predictor = predictor.for_subject(id)?;
    }
    let frames = Frames::new(&model, predictor, over_time(&model, &model.coding.profiles(&options.at)?, DEFAULT_TIMES));
    let warnings = model.coding.extrapolations(&frames.complete_profiles());
    warnings.iter().for_each(|warning| observer.warn(warning));

    let predicted = match (&model.layout, &folder) {
        (Layout::Shapes(_), None) => {
            return Err(Error::input("predicted shapes are written as files; name a folder with --out"));
        }
        (Layout::Shapes(_), Some(folder)) => Predicted::Shapes(write_series(folder, &frames, observer)?),
        (Layout::Numbers(names), _) => {
            folder.iter().try_for_each(|folder| shape_tables::write_predictions(folder, "predictions.csv", &frames))?;
            let rows = frames.profiles.iter().map(|profile| (profile.clone(), frames.predictor.predict(profile)));
            Predicted::Numbers { names: names.clone(), rows: rows.collect() }
        }
    };
    if let Some(folder) = folder {
        if let Some(subject) = frames.predictor.subject() {
            shape_tables::write_subjects(&folder, &model, Some(subject))?;
        }
        let files = if let Predicted::Shapes(files) = &predicted { &files[..] } else { &[] };
        let version = env!("CARGO_PKG_VERSION");
        folder.json("summary.json", &json!({ "format": FORMAT, "kind": "predict", "version": version, "options": options, "warnings": warnings, "frames": files }))?;
        folder.commit()?;
    }
    Ok(predicted)
}
