//! Which covariate is time: the one along which change is measured.

use super::covariate::numbers;
use super::encode::varies_within;
use super::formula::{Formula, Model};
use super::frame::Frame;
use super::profile::covariate_position;
use super::{Design, DesignOptions};
use crate::table::find_name;
use crate::{Error, Result};

/// These are time even if they never change within a subject, as in a cross-sectional study.
const AGE_OR_TIME: [&str; 2] = ["age", "time"];
/// So is a covariate that does change, if its name starts with one of these words.
const WORDS: [&str; 8] = ["age", "time", "timepoint", "visit", "year", "month", "week", "day"];

/// As do `years`, `Age (months)`, `days_since_baseline` and `agedays`.
fn sounds_like_time(name: &str) -> bool {
    let word = name.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let word = word.strip_suffix('s').unwrap_or(&word);
    WORDS.contains(&word) || word.strip_prefix("age").is_some_and(|unit| WORDS.contains(&unit))
}

/// The position of time among the frame's covariates.
pub(super) fn choose_time(formula: &Formula, frame: &Frame, options: &DesignOptions) -> Result<Option<usize>> {
    let names = frame.names();
    let is_numeric = |&index: &usize| frame.covariates[index].labels.is_none();
    if let Some(name) = &options.time {
        let index = Some(covariate_position(name, &names)?).filter(is_numeric);
        return index.map(Some).ok_or_else(|| Error::input(format!("--time: `{name}` is a factor, not a number")));
    }
    let positions = |model: &Model| -> Result<Vec<usize>> {
        model.terms.iter().flatten().map(|variable| frame.position(variable)).collect()
    };
    let fixed = positions(&formula.fixed)?;
    let plain: Vec<usize> = AGE_OR_TIME.iter().filter_map(|name| find_name(name, &names)).filter(is_numeric).collect();
    let others = (0..names.len()).filter(|&index| sounds_like_time(names[index])).filter(is_numeric);
    let usual: Vec<usize> = plain.iter().copied().chain(others).collect();
    let slopes = formula.random.iter().map(|part| positions(&part.model)).collect::<Result<Vec<_>>>()?.concat();
    let slope =
        slopes.into_iter().filter(is_numeric).min_by_key(|index| (!fixed.contains(index), !usual.contains(index)));
    // Beside `time` or `years`, `age` is often the age at baseline.
    let changing = usual.into_iter().find(|&index| varies_within(&frame.numbers(index), &frame.subjects));
    Ok(slope.or(changing).or(plain.first().copied()))
}

impl Design {
    /// A warning if change will not be measured as the user is likely to expect.
    pub(super) fn doubt_on_time(&self, options: &DesignOptions) -> Option<String> {
        let coding = &self.coding;
        let changes = |index| numbers(&self.values, index).is_some_and(|own| varies_within(&own, &self.subjects));
        let name = |index: usize| &coding.covariates[index].name;
        let other = (0..coding.covariates.len()).find(|&index| coding.is_fixed(index) && changes(index));
        let remedy = other.map(|other| format!("; if `{0}` is the time, give --time {0}", name(other)));
        match coding.time {
            Some(time) if !coding.is_fixed(time) => Some(format!(
                "`{}` is taken as time, but is in no fixed term, so the model holds the mean change at 0{}",
                name(time),
                remedy.unwrap_or_default()
            )),
            Some(time) if options.time.is_none() && !changes(time) => {
                Some(format!("`{}` is taken as time, but never changes within a subject{}", name(time), remedy?))
            }
            Some(_) => None,
            None => Some(format!("no covariate is taken as time, so no change is reported{}", remedy?)),
        }
    }
}
