//! The choices of an analysis.

use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::design::{Coding, Covariate, Design, Term, parse_contrast};
use crate::{Error, Result};

/// The rule that decides which covariates stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Select {
    /// Test whole terms by sign flips, then shrink those that stay by ARD
    #[default]
    Calibrated,
    /// The paper's rule: ARD on each column, which is dropped when its precision diverges
    Paper,
    /// Keep everything, unshrunk: plain REML
    None,
}

/// How to select, test and save.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShapeOptions {
    /// The selection rule.
    pub select: Select,
    /// A term stays if its p-value is at most this.
    pub level: f64,
    /// Terms that stay in any case.
    pub keep: Vec<String>,
    /// The only terms that get tests and effect maps. If empty, every term that is not a [nuisance](Self::is_nuisance).
    pub test: Vec<String>,
    /// Extra tests, such as `age:groupHIGH - age:groupLOW`.
    pub contrasts: Vec<String>,
    /// Whether to add threshold-free cluster enhancement.
    pub tfce: bool,
    /// Whether to keep each subject's random effects for shapes. For numbers they are always kept.
    pub save_subjects: bool,
    /// The number of random sign flips.
    pub flips: usize,
    /// The seed of the flips.
    pub seed: u64,
}

impl Default for ShapeOptions {
    fn default() -> Self {
        Self {
            select: Select::default(),
            level: 0.05,
            keep: Vec::new(),
            test: Vec::new(),
            contrasts: Vec::new(),
            tfce: false,
            save_subjects: false,
            flips: 999,
            seed: 1,
        }
    }
}

impl ShapeOptions {
    /// Lists everything in these options that does not suit `design`.
    pub fn validate(&self, design: &Design) -> Result<()> {
        let mut problems = Vec::new();
        let Self { level, flips, .. } = *self;
        if !(level > 0.0 && level < 1.0) {
            problems.push(format!("--level is {level}, but it must lie between 0 and 1"));
        } else if level * (flips as f64 + 1.0) < 1.0 {
            let needed = (1.0 / level).ceil() - 1.0;
            problems.push(format!(
                "no p-value from {flips} flips can reach the level {level}; use --flips {needed} or more"
            ));
        }
        if flips > limits::FLIPS {
            problems.push(format!("--flips is {flips}, but the limit is {}", limits::FLIPS));
        }
        for (option, names) in [("keep", &self.keep), ("test", &self.test)] {
            for name in names.iter().filter(|name| !design.terms.iter().any(|term| term.is_called(name))) {
                let terms: Vec<&str> = design.terms.iter().map(|term| term.name.as_str()).collect();
                problems.push(format!(
                    "--{option} {name}: the formula has no such term; its terms are {}",
                    terms.join(", ")
                ));
            }
        }
        let contrasts = self.contrasts.iter().map(|contrast| parse_contrast(contrast, &design.columns));
        problems.extend(contrasts.filter_map(Result::err).map(|error| error.to_string()));
        Error::unless_empty(problems)
    }

    /// Whether `term` has a factor with over [`limits::TESTED_LEVELS`] levels, and is not named in [`Self::test`].
    /// Such a term is always kept, with a flat prior, and gets no test and no effect map.
    pub fn is_nuisance(&self, term: &Term) -> bool {
        term.max_level_count > limits::TESTED_LEVELS && !self.is_named_in_test(term)
    }

    /// Whether `term` and its columns get tests at each response, and effect maps.
    pub fn is_tested(&self, term: &Term) -> bool {
        if self.test.is_empty() { !self.is_nuisance(term) } else { self.is_named_in_test(term) }
    }

    /// The indices of the design columns of the [tested](Self::is_tested) terms, in ascending order.
    pub fn list_tested_columns(&self, design: &Design) -> Vec<usize> {
        design.terms.iter().filter(|term| self.is_tested(term)).flat_map(|term| term.columns.clone()).collect()
    }

    /// The factors with over [`limits::TESTED_LEVELS`] levels for which every one of `terms` that involves the factor
    /// is a nuisance.
    pub fn list_nuisance_factors<'a>(&self, coding: &'a Coding, terms: &[Term]) -> Vec<&'a Covariate> {
        let is_nuisance = |&(index, covariate): &(usize, &Covariate)| {
            covariate.levels().len() > limits::TESTED_LEVELS
                && terms.iter().filter(|term| term.has_covariate(index)).all(|term| self.is_nuisance(term))
        };
        coding.covariates().iter().enumerate().filter(is_nuisance).map(|(_, covariate)| covariate).collect()
    }

    fn is_named_in_test(&self, term: &Term) -> bool {
        self.test.iter().any(|name| term.is_called(name))
    }

    pub(super) fn keeps(&self, term: &Term) -> bool {
        self.keep.iter().any(|name| term.is_called(name))
    }
}
