//! From a formula and a table to the design matrices.
//!
//! ```
//! use longshape::design::{Design, DesignOptions, Formula};
//! use longshape::table::Table;
//!
//! let text = b"id,age,sex,y\na,40,F,1\na,42,F,2\nb,50,M,4\nb,51,M,3\nc,45,F,2\nc,48,F,5\n";
//! let table = Table::from_bytes(text, "study.csv".as_ref())?;
//! let formula = Formula::parse("y ~ age * sex + (1 | id)")?;
//! let design = Design::new(&formula, &table, &[0, 1, 2, 3, 4, 5], &DesignOptions::default())?;
//! assert_eq!(design.columns, ["(Intercept)", "age", "sexM", "age:sexM"]);
//!
//! let man = design.coding.profile(&[("sex", "M")])?;
//! assert_eq!(design.coding.fixed_slope(&man).as_slice(), [0.0, 1.0, 0.0, 1.0]);
//! # Ok::<(), longshape::Error>(())
//! ```

mod checks;
mod coding;
mod contrast;
mod covariate;
mod encode;
mod formula;
mod frame;
mod profile;
mod span;
mod spline;
mod term;
mod time;
mod variable;
mod within;

use std::collections::BTreeMap;
use std::ops::Range;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

pub use coding::Coding;
pub use contrast::parse_contrast;
pub use covariate::{Covariate, Factor, Kind, Numeric};
pub use formula::{Formula, Response, Source};
pub use profile::Profile;
pub use term::Term;

use crate::base::note_problem;
use crate::table::Table;
use crate::{Error, Result};
use coding::{Scheme, build_dense};
use covariate::Value;
use encode::Encoded;
use frame::Frame;
use within::Twinned;

/// The user's choices on how covariates are coded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DesignOptions {
    /// Factors with their reference level. The default is the first level.
    pub references: Vec<(String, String)>,
    /// Numeric covariates with their centre, in the user's units. The default is the mean over the rows used.
    pub centers: Vec<(String, f64)>,
    /// The covariate that is time. The default is the random slope's variable, else one called `age`, `time`, `years`
    /// or the like.
    pub time: Option<String>,
    /// Whether to add each subject's mean time, with the same interactions as time.
    pub within: bool,
}

/// The design matrices of a study.
///
/// Rows are in a canonical order that does not depend on the table's: by subject ID, then by value.
#[derive(Clone, Debug)]
pub struct Design {
    /// The table row behind each design row.
    pub rows: Vec<usize>,
    /// Subjects in order of ID. With no grouping factor, each row is a subject, numbered from 1.
    pub subjects: Vec<Subject>,
    /// The fixed columns, in R's treatment coding, centred.
    pub x: DMatrix<f64>,
    /// The names of the fixed columns.
    pub columns: Vec<String>,
    /// The fixed terms in R's order, `(Intercept)` first if there is one.
    pub terms: Vec<Term>,
    /// `x * from_contrasts` codes every factor by orthonormal sum-to-zero contrasts, each term in the same
    /// columns; `from_contrasts * coefficients` takes coefficients in that coding to treatment coding.
    pub from_contrasts: DMatrix<f64>,
    /// The same for the coding of selection and the prior, in which numbers are also centred at their means, unless the
    /// user's centres make it another model.
    pub from_neutral: DMatrix<f64>,
    /// The zero to three random columns, centred.
    pub z: DMatrix<f64>,
    /// The names of the random columns.
    pub random_columns: Vec<String>,
    /// False for `(t || g)`, whose random effects are independent.
    pub correlated: bool,
    /// What builds further rows, without the table.
    pub coding: Coding,
    /// Each design row's time, in the user's unit and not centred.
    pub time: Option<Vec<f64>>,
    /// The rows that were left out for a missing covariate or subject.
    pub dropped: Vec<Dropped>,
    /// What the user should be told of the design, beyond its coding.
    pub notes: Vec<String>,
    /// Each design row's value of every covariate.
    values: Vec<Vec<Value>>,
    /// The design that [`DesignOptions::within`] would give, if that is possible and was not requested.
    twinned: Option<Twinned>,
}

/// One subject's rows of a [`Design`].
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// The ID, as text.
    pub id: String,
    /// The design rows.
    pub rows: Range<usize>,
}

/// A table row that is not in the design.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// The table row, counted from 0.
    pub row: usize,
    /// Its line in the file.
    pub line: usize,
    /// Why, such as `no value for age`.
    pub reason: String,
}

/// The subjects and scans that share one level of every factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The levels.
    pub profile: Profile,
    /// The subjects with a scan here. One whose level changes counts in each of its cells.
    pub subjects: usize,
    /// The scans.
    pub scans: usize,
}

impl Design {
    /// Builds the design for those of the table's `rows` that have every covariate, and checks that the data can
    /// identify it. `rows` are the rows whose responses are usable.
    pub fn new(formula: &Formula, table: &Table, rows: &[usize], options: &DesignOptions) -> Result<Self> {
        let frame = Frame::new(formula, table, rows)?;
        // Rows that were lost are often why a covariate is constant or a cell is empty.
        let (lost, all) = (table.len() - frame.rows.len().min(table.len()), table.len());
        let example = frame.dropped.first().map(|first| format!(", such as line {}: {}", first.line, first.reason));
        let remark = format!(" ({lost} of the {all} rows were dropped first{})", example.unwrap_or_default());
        Self::from_frame(formula, table, frame, options)
            .map_err(|error| if lost == 0 { error } else { error.ending_in(&remark) })
    }

    fn from_frame(formula: &Formula, table: &Table, frame: Frame, options: &DesignOptions) -> Result<Self> {
        let mut notes = Vec::new();
        let encoded = Encoded::with_twins(formula, &frame, options, &mut notes)?;
        let twinned = if options.within { None } else { Twinned::new(&encoded, &frame.subjects).ok() };
        let mut neutral = None;
        if !options.centers.is_empty() {
            let at_means = DesignOptions { centers: Vec::new(), ..options.clone() };
            neutral = Some(Encoded::with_twins(formula, &frame, &at_means, &mut Vec::new())?);
        }

        let time = encoded.times();
        let Encoded { coding, values, .. } = encoded;
        let Frame { rows, subjects, dropped, .. } = frame;
        let sparse_x = coding.build_columns(&coding.fixed, &values, Scheme::Treatment);
        let x = build_dense(rows.len(), &sparse_x);
        let mut design = Self {
            rows,
            subjects,
            columns: coding.fixed_columns(),
            terms: coding.terms(),
            from_contrasts: DMatrix::zeros(0, 0),
            from_neutral: DMatrix::zeros(0, 0),
            x,
            z: coding.matrix(&coding.random, &values, Scheme::Treatment),
            random_columns: coding.random_columns(),
            correlated: checks::is_correlated(formula, &coding)?,
            coding,
            time,
            dropped,
            notes,
            values,
            twinned,
        };
        let mut problems = Vec::new();
        let lone_levels = design.lone_levels(table);
        if note_problem(design.check_fixed(&sparse_x, neutral.as_ref()), &mut problems).is_none() {
            // A mistyped level is often why a column is aliased or a cell is empty.
            problems.splice(..0, lone_levels.iter().cloned());
        }
        match formula.group() {
            Some(group) => _ = note_problem(design.check_random(group), &mut problems),
            None => design.notes.extend(checks::ungrouped_repeats(table, &design)),
        }
        Error::unless_empty(problems)?;
        design.notes.extend(lone_levels);
        design.notes.extend(design.doubt_on_time(options));
        Ok(design)
    }

    /// The covariate values of a design row.
    pub fn profile_of(&self, row: usize) -> Profile {
        self.coding.profile_from(&self.values[row])
    }

    /// The cohort by cell: each combination of the factors' levels that has a scan. With no factor there is one cell.
    pub fn cells(&self) -> Vec<Cell> {
        self.pool_cells(&[])
    }

    /// [`Design::cells`], pooled over the levels of the `pooled` factors.
    pub fn pool_cells(&self, pooled: &[&Covariate]) -> Vec<Cell> {
        let is_pooled: Vec<bool> = self.coding.covariates.iter().map(|covariate| pooled.contains(&covariate)).collect();
        let mut cells = BTreeMap::new();
        for subject in &self.subjects {
            let mut visited = Vec::new();
            for row in &self.values[subject.rows.clone()] {
                let levels: Vec<Option<usize>> = row
                    .iter()
                    .zip(&is_pooled)
                    .map(|(value, &is_pooled)| value.level().filter(|_| !is_pooled))
                    .collect();
                let (subjects, scans) = cells.entry(levels.clone()).or_insert((0, 0));
                *scans += 1;
                if !visited.contains(&levels) {
                    *subjects += 1;
                    visited.push(levels);
                }
            }
        }
        let cells = cells.into_iter().map(|(levels, (subjects, scans))| {
            let values: Vec<Value> = levels.iter().map(|level| level.map_or(Value::Average, Value::Level)).collect();
            Cell { profile: self.coding.profile_from(&values), subjects, scans }
        });
        cells.collect()
    }

    /// One column for each level (or cell) of the term's factors: its indicator, times the term's numeric parts. Less
    /// its fit on the other terms, such a column sets that level against the rest. A term without factors gives its
    /// own columns, and one that is not of this design gives none.
    pub fn level_columns(&self, term: &Term) -> DMatrix<f64> {
        let position = self.terms.iter().position(|known| known.name == term.name);
        let product = position.map_or(&[][..], |position| &self.coding.fixed[position..=position]);
        self.coding.matrix(product, &self.values, Scheme::EveryLevel)
    }

    /// The columns that [`DesignOptions::within`] would add, less the aliased ones, with factors in orthonormal coding,
    /// or as indicators if they have over 12 levels.
    ///
    /// `None` if they are already in the design, if there is no time, or if all are aliased, as when everyone has the
    /// same visits.
    pub fn between_columns(&self) -> Option<DMatrix<f64>> {
        self.select_between_columns(|_| true)
    }

    /// [`Design::between_columns`] for only the twins of the terms that satisfy `is_included`.
    pub fn select_between_columns(&self, is_included: impl Fn(&Term) -> bool) -> Option<DMatrix<f64>> {
        let time = self.coding.time?;
        // Twins are in the order of the terms from which they derive.
        let included: Vec<bool> = self.terms.iter().filter(|term| term.has_covariate(time)).map(is_included).collect();
        self.twinned.as_ref()?.extra_columns(self.x.ncols(), &included)
    }
}
