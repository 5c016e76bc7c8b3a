//! Lays profiles out in rows, with the levels of each factor in an order that can be read.

use crate::design::{Covariate, Profile};
use crate::shape::{FittedModel, ShapeOptions};

/// The order in which factors' levels are shown. The default leaves them as they come.
#[derive(Default)]
pub struct Order {
    /// A factor's name, and its levels.
    factors: Vec<(String, Vec<String>)>,
}

/// Profiles that differ in one covariate.
pub struct Row {
    /// What they share.
    pub label: String,
    /// The covariate in which they differ; empty if they set none.
    pub across: String,
    /// Each profile, with its value of that covariate as a label.
    pub cells: Vec<(String, Profile)>,
}

impl Order {
    /// The reference level first, and then the others by how far the selected model sets them from it, since the
    /// alphabet would put HIGH before LOW. Levels with numbers in them, those given in `at` and those of
    /// nuisance factors keep their order.
    pub fn new(model: &FittedModel, at: &[String], options: &ShapeOptions) -> Self {
        let coding = &model.coding;
        let nuisance = options.list_nuisance_factors(coding, &coding.terms());
        let given = coding.profiles(at).ok().and_then(|profiles| profiles.into_iter().next()).unwrap_or_default();
        let sort = |covariate: &Covariate| {
            let factor = covariate
                .factor()
                .filter(|_| level(&given, &covariate.name).is_none() && !nuisance.contains(&covariate))?;
            if factor.levels.len() <= 2 || factor.levels.iter().all(|level| level.contains(char::is_numeric)) {
                return None;
            }
            let rows = |level: &String| {
                let profile = coding.profile(&[(&covariate.name, level)]).ok()?;
                Some([coding.fixed_slope(&profile), coding.fixed_row(&profile)])
            };
            let (reference, none) = (rows(&factor.levels[factor.reference])?, coding.random_row(&given));
            let distances = |(index, level): (usize, &String)| {
                let rows = rows(level)?;
                let [change, value] =
                    [0, 1].map(|k| model.selected.all_fitted(&(&rows[k] - &reference[k]), &none, None));
                let size = |differences: Vec<f64>| differences.iter().map(|d| d * d).sum::<f64>();
                Some(((index != factor.reference, size(change), size(value)), level.clone()))
            };
            let mut levels: Vec<_> = factor.levels.iter().enumerate().map(distances).collect::<Option<_>>()?;
            levels.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2)));
            Some((covariate.name.clone(), levels.into_iter().map(|(_, level)| level).collect()))
        };
        Self { factors: coding.covariates().iter().filter_map(sort).collect() }
    }

    /// Sorts `items` by their profiles: covariate by covariate, with values that have no order here as they first come.
    pub fn sort<T>(&self, items: &mut [T], profile: impl Fn(&T) -> &Profile) {
        let values = distinct_values(items.iter().map(&profile));
        let rank = |item: &T, (name, seen): &(String, Vec<String>)| {
            let levels = self.factors.iter().find(|(factor, _)| factor == name).map_or(seen, |(_, levels)| levels);
            let own = level(profile(item), name);
            levels.iter().position(|level| Some(level.as_str()) == own).unwrap_or(usize::MAX)
        };
        items.sort_by_cached_key(|item| values.iter().map(|covariate| rank(item, covariate)).collect::<Vec<_>>());
    }

    /// The covariate with the most values runs along the rows, and the others tell the rows apart.
    pub fn rows(&self, mut profiles: Vec<Profile>) -> Vec<Row> {
        self.sort(&mut profiles, |profile| profile);
        let values = distinct_values(profiles.iter());
        let mut rows: Vec<Row> = Vec::new();
        for profile in profiles {
            let set = values.iter().filter_map(|(name, values)| Some((name, level(&profile, name)?, values.len())));
            let widest = set.max_by_key(|&(.., count)| count);
            let (across, own) =
                widest.map(|(name, text, _)| (name.clone(), format!("{name} = {text}"))).unwrap_or_default();
            let label = caption(&profile.without(&across));
            match rows.iter_mut().find(|row| row.label == label && row.across == across) {
                Some(row) if row.cells.iter().any(|(known, _)| *known == own) => {}
                Some(row) => row.cells.push((own, profile)),
                None => rows.push(Row { label, across, cells: vec![(own, profile)] }),
            }
        }
        rows
    }
}

/// As in `sex = F, group = HIGH`.
pub fn caption(profile: &Profile) -> String {
    profile.texts().map(|(name, text)| format!("{name} = {text}")).collect::<Vec<_>>().join(", ")
}

/// The level or the number to which a profile sets a covariate.
pub fn level<'a>(profile: &'a Profile, name: &str) -> Option<&'a str> {
    profile.texts().find(|&(set, _)| set == name).map(|(_, text)| text)
}

/// Each covariate that is set, with its values, all as they first come.
fn distinct_values<'a>(profiles: impl Iterator<Item = &'a Profile>) -> Vec<(String, Vec<String>)> {
    let mut values: Vec<(String, Vec<String>)> = Vec::new();
    for (name, text) in profiles.flat_map(Profile::texts) {
        match values.iter_mut().find(|(known, _)| known == name) {
            Some((_, texts)) if texts.iter().any(|known| known == text) => {}
            Some((_, texts)) => texts.push(text.into()),
            None => values.push((name.into(), vec![text.into()])),
        }
    }
    values
}
