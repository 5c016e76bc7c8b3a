//! The table columns that a formula uses, as a saved result remembers them.

use serde::{Deserialize, Serialize};

use super::formula::quoted;
use crate::table::{find_name, list_some, parse_number, suggest};
use crate::{Error, Result};

/// A table column that the formula uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Covariate {
    /// The name, as the formula spells it, without backticks.
    pub name: String,
    /// How it is read.
    #[serde(flatten)]
    pub kind: Kind,
}

/// How a covariate is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// As a number.
    Numeric(Numeric),
    /// As one of several levels.
    Factor(Factor),
}

/// A numeric covariate over the rows used, in the user's units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numeric {
    /// The mean, the geometric mean if it only stands in `log()`, or what the user chose.
    pub centre: f64,
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// The lower quartile, the median and the upper quartile.
    pub quartiles: [f64; 3],
    /// Whether it holds just a few whole numbers, which may be codes for groups.
    pub few_whole_numbers: bool,
}

/// A factor's levels among the rows used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    /// Sorted: numbers by value, then text without regard to case.
    pub levels: Vec<String>,
    /// The position of the reference level.
    pub reference: usize,
}

/// A covariate's value in one row.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Value {
    Number(f64),
    Level(usize),
    /// An equal share of every level.
    Average,
}

impl Value {
    pub fn level(self) -> Option<usize> {
        if let Self::Level(level) = self { Some(level) } else { None }
    }
}

/// One covariate's value in each of `rows`, if it is numeric.
pub(super) fn numbers(rows: &[Vec<Value>], covariate: usize) -> Option<Vec<f64>> {
    rows.iter().map(|row| if let Value::Number(number) = row[covariate] { Some(number) } else { None }).collect()
}

/// R's default quantile of values in rising order.
pub(super) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + position.fract() * (above - below)
}

pub(super) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

impl Numeric {
    /// The most distinct whole numbers that suggest codes for groups.
    const FEW: usize = 8;

    pub(super) fn new(values: &[f64], centre: f64) -> Self {
        let mut sorted = sorted(values);
        let (min, max) = (sorted[0], sorted[sorted.len() - 1]);
        let quartiles = [0.25, 0.5, 0.75].map(|probability| quantile(&sorted, probability));
        sorted.dedup();
        let repeats = sorted.len() * 2 <= values.len();
        let few_whole_numbers = repeats && sorted.len() <= Self::FEW && sorted.iter().all(|value| value.fract() == 0.0);
        Self { centre, min, max, quartiles, few_whole_numbers }
    }

    /// `value` with the decimals that resolve a thousandth of the range.
    pub fn rounded(&self, value: f64) -> String {
        let decimals = (3.0 - (self.max - self.min).log10().floor()).clamp(0.0, 30.0) as usize;
        parse_number(&format!("{value:.decimals$}")).unwrap_or(value).to_string()
    }
}

impl Factor {
    /// The levels' positions in the order of their columns: the reference, then the rest.
    pub(super) fn column_order(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.reference).chain((0..self.levels.len()).filter(|&level| level != self.reference))
    }

    /// The level that the user typed, in any letter case, or a number in any notation.
    pub(super) fn level(&self, text: &str, covariate: &str) -> Result<usize> {
        let by_value = || {
            let value = parse_number(text)?;
            self.levels.iter().position(|level| parse_number(level) == Some(value))
        };
        find_name(text, &self.levels).or_else(by_value).ok_or_else(|| {
            Error::input(format!("`{covariate}` has no level `{text}`; {}", suggest(text, &self.levels)))
        })
    }
}

impl Covariate {
    /// Its summary, if it is numeric.
    pub fn numeric(&self) -> Option<&Numeric> {
        match &self.kind {
            Kind::Numeric(numeric) => Some(numeric),
            Kind::Factor(_) => None,
        }
    }

    /// Its levels, if it is a factor.
    pub fn factor(&self) -> Option<&Factor> {
        match &self.kind {
            Kind::Numeric(_) => None,
            Kind::Factor(factor) => Some(factor),
        }
    }

    /// Its levels; none if it is numeric.
    pub fn levels(&self) -> &[String] {
        self.factor().map_or(&[], |factor| &factor.levels)
    }

    /// Where it stands unless it is set.
    pub(super) fn default_value(&self) -> Value {
        self.numeric().map_or(Value::Average, |numeric| Value::Number(numeric.centre))
    }

    /// One line on its coding. Time is a number even if visits are few, so it gets no hint.
    pub(super) fn describe(&self, is_time: bool) -> String {
        let name = &self.name;
        match &self.kind {
            Kind::Factor(Factor { levels, reference }) => {
                format!("{name}: a factor with levels {}; the reference is {}", list_some(levels), levels[*reference])
            }
            Kind::Numeric(numeric) => {
                let [min, max, centre] = [numeric.min, numeric.max, numeric.centre].map(|value| numeric.rounded(value));
                let role = if is_time { "time" } else { "a number" };
                let line = format!("{name}: {role}, from {min} to {max}, centred at {centre}");
                if numeric.few_whole_numbers && !is_time {
                    format!("{line}; if its few whole numbers stand for groups, write factor({})", quoted(name))
                } else {
                    line
                }
            }
        }
    }
}
