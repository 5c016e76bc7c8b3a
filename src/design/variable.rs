//! A variable of the formula, fixed to the data: from a covariate's value to one or more numbers.

use serde::{Deserialize, Serialize};

use super::covariate::{Covariate, Factor, Value};
use super::span::SparseColumn;
use super::spline::Spline;
use crate::table::parse_number;

/// A covariate with its transformation, such as `group` or `I(log(age)^2)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Variable {
    /// The name, as R prints it.
    pub name: String,
    /// The position of its covariate.
    pub covariate: usize,
    pub log: bool,
    /// What is subtracted after any log.
    pub offset: f64,
    pub expansion: Expansion,
    /// Whether it stands for subjects' mean time.
    #[serde(default)]
    pub between: bool,
}

/// How a centred value becomes columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Expansion {
    Levels,
    Power(u32),
    Spline(Spline),
}

/// How a factor becomes columns in one term.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contrasts {
    /// One indicator for each level but the reference, or for each level if `full`.
    Treatment { full: bool },
    /// Orthonormal columns that sum to zero, or indicators if `full`. Neither depends on the reference.
    Orthonormal { full: bool },
}

impl Variable {
    pub fn is_factor(&self) -> bool {
        self.expansion == Expansion::Levels
    }

    /// What R appends to the name for each column.
    pub fn suffixes(&self, covariate: &Covariate, full: bool) -> Vec<String> {
        match (&self.expansion, covariate.factor()) {
            (Expansion::Levels, Some(factor)) => {
                factor.column_order().skip(usize::from(!full)).map(|level| factor.levels[level].clone()).collect()
            }
            (Expansion::Spline(spline), _) if spline.df() > 1 => (1..=spline.df()).map(|k| k.to_string()).collect(),
            _ => vec![String::new()],
        }
    }

    /// The number of its columns.
    pub fn count_columns(&self, covariate: &Covariate, contrasts: Contrasts) -> usize {
        let (Contrasts::Treatment { full } | Contrasts::Orthonormal { full }) = contrasts;
        match &self.expansion {
            Expansion::Levels => covariate.levels().len().saturating_sub(usize::from(!full)),
            Expansion::Spline(spline) => spline.df(),
            Expansion::Power(_) => 1,
        }
    }

    /// The columns' values, with the zeros of a factor omitted.
    pub fn compute_entries(&self, covariate: &Covariate, value: Value, contrasts: Contrasts) -> SparseColumn {
        let expand = |number: f64| self.expand(number).into_iter().enumerate().collect();
        match (value, covariate.factor()) {
            (Value::Level(level), Some(factor)) if self.is_factor() => code_level(factor, level, contrasts),
            // A column can be a factor in one place and a number in another: `factor(visit) + (visit | subject)`.
            (Value::Level(level), Some(factor)) => expand(parse_number(&factor.levels[level]).unwrap_or(f64::NAN)),
            (Value::Number(number), _) => expand(number),
            _ => {
                let count = covariate.levels().len();
                let mut sums = vec![0.0; self.count_columns(covariate, contrasts)];
                let entries =
                    (0..count).flat_map(|level| self.compute_entries(covariate, Value::Level(level), contrasts));
                entries.for_each(|(column, value)| sums[column] += value);
                sums.into_iter().map(|sum| sum / count as f64).enumerate().collect()
            }
        }
    }

    /// The columns' derivatives by the covariate, at `number`.
    pub fn slopes(&self, number: f64) -> Vec<f64> {
        let x = self.centred(number);
        let inner = if self.log { 1.0 / number } else { 1.0 };
        match &self.expansion {
            Expansion::Levels => Vec::new(),
            Expansion::Power(power) => vec![f64::from(*power) * x.powi(*power as i32 - 1) * inner],
            Expansion::Spline(spline) => (spline.slopes(x) * inner).data.into(),
        }
    }

    pub fn centred(&self, number: f64) -> f64 {
        (if self.log { number.ln() } else { number }) - self.offset
    }

    fn expand(&self, number: f64) -> Vec<f64> {
        let x = self.centred(number);
        match &self.expansion {
            Expansion::Levels => Vec::new(),
            Expansion::Power(power) => vec![x.powi(*power as i32)],
            // R's basis vanishes at the least value. Moved to vanish at the centre, it leaves the intercept and the
            // main effects with the meaning that they have beside a straight line.
            Expansion::Spline(spline) => (spline.values(x) - spline.values(0.0)).data.into(),
        }
    }
}

fn code_level(factor: &Factor, level: usize, contrasts: Contrasts) -> SparseColumn {
    match contrasts {
        Contrasts::Treatment { full } => {
            // The index of `level` in `Factor::column_order`.
            let index = if level == factor.reference { 0 } else { level + usize::from(level < factor.reference) };
            index.checked_sub(usize::from(!full)).map(|column| (column, 1.0)).into_iter().collect()
        }
        Contrasts::Orthonormal { full: true } => vec![(level, 1.0)],
        // Helmert's: each level against those before it.
        Contrasts::Orthonormal { full: false } => (level.max(1)..factor.levels.len())
            .map(|k| (k - 1, if k == level { k as f64 } else { -1.0 } / ((k * (k + 1)) as f64).sqrt()))
            .collect(),
    }
}
