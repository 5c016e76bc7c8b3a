//! Profiles: the covariate values at which a model is evaluated, and how users ask for them.

use serde::{Deserialize, Serialize};

use super::Coding;
use super::covariate::{Covariate, Kind, Value};
use crate::base::limits::PROFILES;
use crate::table::{find_name, parse_number, suggest};
use crate::{Error, Result};

/// Values for some covariates, such as sex F and group HIGH. A [`Coding`] makes them; the default sets none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    settings: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Setting {
    name: String,
    /// The level, or the number as a label shows it.
    text: String,
    number: Option<f64>,
}

impl Profile {
    /// A short name, such as `F_HIGH` or `cag=43`; `all` if nothing is set. It holds users' text, unescaped.
    pub fn label(&self) -> String {
        let piece = |setting: &Setting| match parse_number(&setting.text) {
            Some(_) => format!("{}={}", setting.name, setting.text),
            None => setting.text.clone(),
        };
        let pieces: Vec<String> = self.settings.iter().map(piece).collect();
        if pieces.is_empty() { "all".into() } else { pieces.join("_") }
    }

    /// Each covariate that is set, with its level or number as text, in the formula's order.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().map(|setting| (setting.name.as_str(), setting.text.as_str()))
    }

    /// The value of a numeric covariate, if it is set.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.setting(name)?.number
    }

    /// This profile with the covariate `name` unset.
    pub fn without(&self, name: &str) -> Self {
        Self { settings: self.settings.iter().filter(|setting| setting.name != name).cloned().collect() }
    }

    fn setting(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.name == name)
    }
}

/// For each covariate, the settings to combine; none leaves it unset.
type Choices = Vec<Vec<Setting>>;

impl Coding {
    /// One profile from pairs of a covariate and a level or number, such as `[("sex", "F"), ("age", "40")]`.
    pub fn profile(&self, values: &[(&str, &str)]) -> Result<Profile> {
        let mut choices = vec![Vec::new(); self.covariates.len()];
        for (name, text) in values {
            let covariate = self.position(name)?;
            choices[covariate] = vec![self.parse_setting(covariate, text)?];
        }
        Ok(Profile { settings: choices.concat() })
    }

    /// Every combination of the values in `at`, whose items are `name=v1,v2` or `name=from:to:step`.
    ///
    /// Later covariates vary faster. With no items there is one profile, which sets nothing.
    pub fn profiles(&self, at: &[impl AsRef<str>]) -> Result<Vec<Profile>> {
        combine(self.parse_choices(at)?)
    }

    /// The profiles of the change maps: as [`Coding::profiles`], but a covariate that interacts with time and is not
    /// in `at` takes all its levels, or its quartiles.
    pub fn map_profiles(&self, at: &[impl AsRef<str>]) -> Result<Vec<Profile>> {
        self.expand_profiles(at, &self.interacting_with_time())
    }

    /// As [`Coding::profiles`], but each of the `varied` covariates that is not in `at` takes all its levels, or its
    /// quartiles.
    pub fn expand_profiles(&self, at: &[impl AsRef<str>], varied: &[&Covariate]) -> Result<Vec<Profile>> {
        let mut choices = self.parse_choices(at)?;
        for (index, covariate) in self.covariates.iter().enumerate() {
            if !choices[index].is_empty() || !varied.contains(&covariate) {
                continue;
            }
            choices[index] = match &covariate.kind {
                Kind::Factor(factor) => factor.column_order().map(|level| self.level_setting(index, level)).collect(),
                Kind::Numeric(numeric) => {
                    // The quartiles of a 0/1 code could all be 0, or one of them 0.5.
                    let is_binary = numeric.few_whole_numbers && numeric.max - numeric.min == 1.0;
                    let values = if is_binary { &[numeric.min, numeric.max][..] } else { &numeric.quartiles };
                    values
                        .iter()
                        .map(|&x| Setting { text: numeric.rounded(x), ..self.number_setting(index, x) })
                        .collect()
                }
            };
            choices[index].dedup_by(|a, b| a.text == b.text);
        }
        combine(choices)
    }

    /// `profile` with time set to `time`; unchanged if there is no time.
    pub fn at_time(&self, profile: &Profile, time: f64) -> Profile {
        let setting = |index: usize| match self.time {
            Some(position) if position == index => Some(self.number_setting(index, time)),
            _ => profile.setting(&self.covariates[index].name).cloned(),
        };
        Profile { settings: (0..self.covariates.len()).filter_map(setting).collect() }
    }

    /// `profile`, with the values of `base` for the covariates that it leaves unset.
    pub fn fill(&self, profile: &Profile, base: &Profile) -> Profile {
        let settings = self.covariates.iter().filter_map(|one| profile.setting(&one.name).or(base.setting(&one.name)));
        Profile { settings: settings.cloned().collect() }
    }

    /// One note for each covariate that some of the `profiles` set, or leave at a centre, outside the range of the data.
    pub fn extrapolations(&self, profiles: &[Profile]) -> Vec<String> {
        let notes = self.covariates.iter().filter_map(|covariate| {
            let (name, numeric) = (&covariate.name, covariate.numeric()?);
            let excess = |x: &f64| (numeric.min - x).max(x - numeric.max);
            let values = profiles.iter().map(|profile| profile.number(name).unwrap_or(numeric.centre));
            let farthest = values.filter(|x| excess(x) > 0.0).max_by(|a, b| excess(a).total_cmp(&excess(b)))?;
            let [min, max] = [numeric.min, numeric.max].map(|x| numeric.rounded(x));
            Some(format!("{name} = {farthest} lies outside the data ({min} to {max}), so it is an extrapolation"))
        });
        notes.collect()
    }

    /// A value for every covariate.
    pub(super) fn values_of(&self, profile: &Profile) -> Vec<Value> {
        let values = self.covariates.iter().map(|covariate| {
            let set = profile.setting(&covariate.name).and_then(|setting| match &covariate.kind {
                Kind::Numeric(_) => setting.number.map(Value::Number),
                Kind::Factor(factor) => factor.levels.iter().position(|level| *level == setting.text).map(Value::Level),
            });
            set.unwrap_or(covariate.default_value())
        });
        values.collect()
    }

    /// The inverse of [`Coding::values_of`].
    pub(super) fn profile_from(&self, values: &[Value]) -> Profile {
        let settings = values.iter().enumerate().filter_map(|(index, value)| match *value {
            Value::Number(number) => Some(self.number_setting(index, number)),
            Value::Level(level) => Some(self.level_setting(index, level)),
            Value::Average => None,
        });
        Profile { settings: settings.collect() }
    }

    fn position(&self, name: &str) -> Result<usize> {
        let names: Vec<&str> = self.covariates.iter().map(|covariate| covariate.name.as_str()).collect();
        covariate_position(name, &names)
    }

    fn number_setting(&self, covariate: usize, number: f64) -> Setting {
        Setting { name: self.covariates[covariate].name.clone(), text: number.to_string(), number: Some(number) }
    }

    fn level_setting(&self, covariate: usize, level: usize) -> Setting {
        let covariate = &self.covariates[covariate];
        Setting { name: covariate.name.clone(), text: covariate.levels()[level].clone(), number: None }
    }

    fn parse_setting(&self, index: usize, text: &str) -> Result<Setting> {
        let covariate = &self.covariates[index];
        match covariate.factor() {
            Some(factor) => Ok(self.level_setting(index, factor.level(text.trim(), &covariate.name)?)),
            None => self.checked_number(index, parse_value(&covariate.name, text)?),
        }
    }

    fn checked_number(&self, index: usize, number: f64) -> Result<Setting> {
        if number <= 0.0 && self.variables.iter().any(|variable| variable.covariate == index && variable.log) {
            let name = &self.covariates[index].name;
            return Err(Error::input(format!(
                "`{name}` cannot be {number}: it stands in log(), so it must be above 0"
            )));
        }
        Ok(self.number_setting(index, number))
    }

    fn parse_choices(&self, at: &[impl AsRef<str>]) -> Result<Choices> {
        let mut choices: Choices = vec![Vec::new(); self.covariates.len()];
        for item in at.iter().map(AsRef::as_ref) {
            let (name, values) = item.split_once('=').ok_or_else(|| {
                Error::input(format!("`{item}` must be NAME=VALUE, NAME=V1,V2 or NAME=FROM:TO:STEP, as in age=40:60:5"))
            })?;
            let index = self.position(name)?;
            for setting in self.parse_settings(index, values)? {
                if !choices[index].iter().any(|known| known.text == setting.text) {
                    choices[index].push(setting);
                }
                check_count(choices[index].len() as f64)?;
            }
        }
        Ok(choices)
    }

    fn parse_settings(&self, index: usize, values: &str) -> Result<Vec<Setting>> {
        // A level may itself hold a comma.
        if let Ok(setting) = self.parse_setting(index, values) {
            return Ok(vec![setting]);
        }
        let covariate = &self.covariates[index];
        let mut settings = Vec::new();
        for piece in values.split(',') {
            if covariate.numeric().is_some() && piece.contains(':') {
                for number in parse_range(&covariate.name, piece)? {
                    settings.push(self.checked_number(index, number)?);
                }
            } else {
                settings.push(self.parse_setting(index, piece)?);
            }
            check_count(settings.len() as f64)?;
        }
        Ok(settings)
    }
}

/// The covariate that an option names.
pub(super) fn covariate_position(name: &str, names: &[&str]) -> Result<usize> {
    let name = name.trim().trim_matches('`');
    let unwrapped = || find_name(name.strip_prefix("factor(")?.strip_suffix(')')?, names);
    find_name(name, names)
        .or_else(unwrapped)
        .ok_or_else(|| Error::input(format!("the formula has no covariate `{name}`; {}", suggest(name, names))))
}

fn parse_value(name: &str, text: &str) -> Result<f64> {
    parse_number(text.trim()).ok_or_else(|| Error::input(format!("`{name}` takes a number, and `{text}` is not one")))
}

fn parse_range(name: &str, text: &str) -> Result<Vec<f64>> {
    let bounds = text.split(':').map(|piece| parse_value(name, piece)).collect::<Result<Vec<_>>>()?;
    let (from, to, step) = match bounds[..] {
        [from, to, step] if step != 0.0 && (to - from) / step >= 0.0 => (from, to, step),
        _ => {
            return Err(Error::input(format!(
                "`{text}` must be FROM:TO:STEP with a step that leads there, as in 40:60:5"
            )));
        }
    };
    // Rounding must neither lose the last value of 0:0.3:0.1 nor print it as 0.30000000000000004.
    let steps = ((to - from) / step + 1e-9).floor();
    check_count(steps + 1.0)?;
    let decimals = (9.0 - step.abs().log10().floor()).clamp(0.0, 330.0) as usize;
    (0..=steps as usize).map(|k| parse_value(name, &format!("{:.decimals$}", from + k as f64 * step))).collect()
}

fn check_count(count: f64) -> Result<()> {
    if count > PROFILES as f64 {
        return Err(Error::input(format!(
            "{count} profiles are more than the limit of {PROFILES}; give --at fewer values"
        )));
    }
    Ok(())
}

fn combine(mut choices: Choices) -> Result<Vec<Profile>> {
    choices.retain(|settings| !settings.is_empty());
    check_count(choices.iter().map(|settings| settings.len() as f64).product())?;
    let mut profiles = vec![Profile::default()];
    for settings in &choices {
        let extended = |profile: &Profile, setting: &Setting| Profile {
            settings: profile.settings.iter().chain([setting]).cloned().collect(),
        };
        profiles = profiles.iter().flat_map(|profile| settings.iter().map(|one| extended(profile, one))).collect();
    }
    Ok(profiles)
}
