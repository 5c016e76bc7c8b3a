//! The `predict` command on a growth result.

use std::path::PathBuf;

use rayon::prelude::*;

use super::growth::read_others;
use crate::design::Profile;
use crate::growth::{LEVEL, Prediction, Predictor, built_in_curves};
use crate::math::distribution::check_interval;
use crate::output::ResultFolder;
use crate::output::growth_model::SavedGrowth;
use crate::output::growth_tables::{Series, write_predictions};
use crate::table::{Table, find_name, suggest};
use crate::{Error, Observer, Result};

/// How many evenly spaced times are predicted when none are given.
const DEFAULT_TIMES: u32 = 11;

/// Whose curves to predict.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Target {
    /// The population's.
    #[default]
    Population,
    /// Those of the fitted subject with this ID.
    Subject(String),
    /// Those of the subjects in this table, from the measurements that it holds.
    New(PathBuf),
}

/// What to predict from a saved growth result.
#[derive(Clone, Debug, Default)]
pub struct PredictGrowthOptions {
    /// The result folder of `growth`.
    pub result: PathBuf,
    /// Times and covariates, as `months=0:24:6` or `sex=F,M`. By default, times spread over the fitted data.
    pub at: Vec<String>,
    /// Whose curves.
    pub target: Target,
    /// The share that the bands hold; 0.95 if none.
    pub interval: Option<f64>,
    /// The folder for `predictions.csv`; without one, nothing is written.
    pub out: Option<PathBuf>,
    /// Whether to replace an earlier result there.
    pub force: bool,
}

/// Predictions for groups or subjects.
#[derive(Clone, Debug)]
pub struct GrowthPredictions {
    /// The features' names.
    pub features: Vec<String>,
    /// What the labels are: `group` or `subject`.
    pub heading: &'static str,
    /// Each group's label or subject's ID, with its predictions by feature and then by time.
    pub curves: Vec<(String, Vec<Vec<Prediction>>)>,
    /// The share that the bands hold.
    pub interval: f64,
    /// Remarks on the table of new subjects, and on extrapolation.
    pub notes: Vec<String>,
}

impl GrowthPredictions {
    /// The predictions, one series for each label and feature.
    pub fn series(&self) -> impl Iterator<Item = Series<'_>> {
        self.curves.iter().flat_map(|(label, curves)| {
            self.features.iter().zip(curves).map(move |(feature, points)| Series { feature, label, points })
        })
    }
}

/// Predicts from a saved result. The observer is warned again of the fit's caveats.
pub fn predict_growth(options: &PredictGrowthOptions, observer: &dyn Observer) -> Result<GrowthPredictions> {
    let folder = options.out.as_ref().map(|out| ResultFolder::create(out, options.force)).transpose()?;
    if let Some(folder) = &folder {
        let table = if let Target::New(table) = &options.target { Some(table) } else { None };
        folder.protect(table.into_iter().chain([&options.result]))?;
    }
    let saved = SavedGrowth::read(&options.result, &built_in_curves())?;
    let predictions = predict(&saved, options, observer)?;
    for caveat in &saved.caveats {
        observer.warn(&caveat.message);
    }
    if let Some(folder) = folder {
        write_predictions(&folder, "predictions.csv", predictions.heading, predictions.series())?;
        folder.commit()?;
    }
    Ok(predictions)
}

fn predict(saved: &SavedGrowth, options: &PredictGrowthOptions, observer: &dyn Observer) -> Result<GrowthPredictions> {
    let SavedGrowth { estimates, reader, cohort, .. } = saved;
    let profiles = reader.coding.profiles(&options.at)?;
    let mut notes = reader.coding.extrapolations(&profiles);
    // Time is the first covariate, so it varies slowest.
    let time = |profile: &Profile| profile.number(&reader.columns.time);
    let by_time: Vec<&[Profile]> = profiles.chunk_by(|a, b| time(a) == time(b)).collect();
    let given: Option<Vec<f64>> = by_time.iter().map(|profiles| time(&profiles[0])).collect();
    let times = given.unwrap_or_else(|| cohort.even_times(DEFAULT_TIMES));
    let interval = options.interval.unwrap_or(LEVEL);
    check_interval(interval)?;
    let (predictor, features) = (Predictor::at_level(estimates, interval), cohort.features.clone());

    let subjects = match &options.target {
        Target::Population => {
            let curves = by_time[0].par_iter().map(|profile| {
                let group = reader.group(profile);
                let curve =
                    |feature| times.iter().map(|&t| predictor.population(feature, &group.covariates, t)).collect();
                (group.label.clone(), (0..features.len()).map(curve).collect())
            });
            return Ok(GrowthPredictions { curves: curves.collect(), features, heading: "group", interval, notes });
        }
        Target::Subject(id) => {
            let ids: Vec<&str> = cohort.subjects.iter().map(|subject| subject.id.as_str()).collect();
            let index = find_name(id, &ids).ok_or_else(|| {
                Error::input(format!(
                    "subject `{id}` was not fitted; {} (--new takes other subjects)",
                    suggest(id, &ids)
                ))
            })?;
            vec![cohort.subjects[index].clone()]
        }
        Target::New(path) => read_others(reader, &Table::read(path)?, &mut notes, observer)?.subjects,
    };
    if let Some((name, _)) = profiles[0].without(&reader.columns.time).texts().next() {
        return Err(Error::input(format!("a subject has its own `{name}`, so --at can only set the time")));
    }
    let curves = subjects.par_iter().map(|subject| (subject.id.clone(), predictor.subject(subject, &times))).collect();
    Ok(GrowthPredictions { features, heading: "subject", curves, interval, notes })
}
