//! Sets of predictions that are shown together: the change maps of a fit, or the frames of a time series.

use rayon::prelude::*;

use super::{Drawing, FittedModel, Prediction, Predictor, ShapeOptions};
use crate::Result;
use crate::base::limits;
use crate::design::{Coding, Covariate, Profile};

/// The profiles that get a change map or a trajectory: each combination of the covariates that interact with time,
/// at the values in `at` or else at their levels or quartiles. If those are too many, one covariate varies at a time.
/// A factor whose interactions with time are all nuisance terms is averaged over its levels, unless `at` names it.
pub fn map_profiles(coding: &Coding, at: &[String], options: &ShapeOptions) -> Result<Vec<Profile>> {
    let given = coding.profiles(at)?;
    let is_open = |covariate: &&Covariate| given[0].texts().all(|(name, _)| name != covariate.name);
    let mut time_terms = coding.terms();
    time_terms.retain(|term| coding.time_index().is_some_and(|time| term.has_covariate(time)));
    let averaged = options.list_nuisance_factors(coding, &time_terms);
    let mut open: Vec<&Covariate> = coding.interacting_with_time().into_iter().filter(is_open).collect();
    open.retain(|covariate| !averaged.contains(covariate));
    let values = |covariate: &Covariate| match covariate.numeric() {
        Some(numeric) => numeric.quartiles.map(|quartile| numeric.rounded(quartile)).to_vec(),
        None => covariate.levels().to_vec(),
    };
    if open.iter().map(|covariate| values(covariate).len()).fold(1, usize::saturating_mul) <= limits::CHANGE_MAPS {
        return coding.expand_profiles(at, &open);
    }
    let mut profiles = Vec::new();
    for covariate in open {
        for value in values(covariate) {
            let one = coding.profile(&[(&covariate.name, &value)])?;
            profiles.extend(given.iter().map(|profile| coding.fill(profile, &one)));
        }
    }
    profiles.dedup();
    Ok(profiles)
}

/// One profile's prediction, with each structure drawn.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The numbers.
    pub prediction: Prediction,
    /// One for each structure.
    pub drawings: Vec<Drawing>,
}

/// Profiles that share one colour scale for each structure.
///
/// Frames are made on demand, since those of a long series would not fit in memory together.
pub struct Frames<'a> {
    /// The model.
    pub model: &'a FittedModel,
    /// Whose predictions.
    pub predictor: Predictor<'a>,
    /// The profiles.
    pub profiles: Vec<Profile>,
    /// For each structure, the change at the ends of the colour scale.
    pub colour_limits: Vec<f64>,
}

impl<'a> Frames<'a> {
    /// Finds the colour scales.
    pub fn new(model: &'a FittedModel, predictor: Predictor<'a>, profiles: Vec<Profile>) -> Self {
        let changes: Vec<Vec<f64>> = profiles
            .par_iter()
            .map(|profile| {
                let change = predictor.change(profile);
                let largest = |structure| {
                    model
                        .drawn_change(structure, &change)
                        .into_iter()
                        .fold(0.0, |largest: f64, change| largest.max(change.abs()))
                };
                (0..model.structures().len()).map(largest).collect()
            })
            .collect();
        let limit = |structure: usize| changes.iter().map(|changes| changes[structure]).fold(0.0, f64::max);
        Self { colour_limits: (0..model.structures().len()).map(limit).collect(), model, predictor, profiles }
    }

    /// The profiles, as the predictor [completes](Predictor::complete) them.
    pub fn complete_profiles(&self) -> Vec<Profile> {
        self.profiles.iter().map(|profile| self.predictor.complete(profile)).collect()
    }

    /// The frame of one of the profiles.
    pub fn frame(&self, index: usize) -> Frame {
        let prediction = self.predictor.predict(&self.profiles[index]);
        let drawings = (0..self.colour_limits.len()).map(|structure| self.model.draw(structure, &prediction)).collect();
        Frame { prediction, drawings }
    }
}
