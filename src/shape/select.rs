//! Which terms stay: whole-shape tests by sign flips, and backward elimination that respects marginality.

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::Serialize;

use super::flips::{FlipModel, FlipTest, MIN_SUBJECTS, Whitening, compute_whole_shape_p};
use super::{Select, Stages};
use crate::Result;
use crate::design::{Design, Term};
use crate::engine::{Fits, ResponseSet, Signs};
use crate::math::dense::{join_columns, orthonormalise};

/// After a term is dropped, this many of the weakest others are tested again first.
const SHORTLIST: usize = 3;
/// If one of them has a larger p-value than this, it goes without a new test of the rest.
const CLEARLY_UNSUPPORTED: f64 = 0.2;

/// Why a term stays or goes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It holds the mean, and has a flat prior.
    Intercept,
    /// It takes up the trend between subjects, which must not leak into the change within them. Its prior is flat.
    Between,
    /// It has a factor with many levels, and `--test` does not name it. It is not tested, and its prior is flat.
    Nuisance,
    /// The data support it.
    Supported,
    /// The named interaction stays, and contains it.
    Contained(String),
    /// The user asked for it, or for no selection.
    Requested,
    /// A level rests on this effective number of subjects, too few for flips to find anything.
    TooFewSubjects(f64),
    /// The data do not support it: it is dropped.
    Unsupported,
}

/// What became of a term, or of a column under the paper's rule.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    /// Its name.
    pub name: String,
    /// Its columns of the design.
    pub columns: Range<usize>,
    /// Why it stays or goes.
    pub reason: Reason,
    /// The whole-shape test in the full model, if there are enough subjects for one.
    pub p_value: Option<f64>,
    /// The test that decided.
    pub selection_p: Option<f64>,
    /// ω: zero for a flat prior, infinite when dropped.
    pub precision: f64,
    /// The share of its size that the prior leaves: the mean of 1 − ω A_kk.
    pub retained: f64,
}

impl Decision {
    /// Whether it stays in the model.
    pub fn kept(&self) -> bool {
        self.reason != Reason::Unsupported
    }

    /// The outcome in plain words.
    pub fn verdict(&self) -> String {
        match &self.reason {
            Reason::Intercept => "always kept".into(),
            Reason::Between => "kept, for --within".into(),
            Reason::Nuisance => "kept, as a nuisance".into(),
            Reason::Supported => "kept".into(),
            Reason::Contained(interaction) => format!("kept, as part of {interaction}"),
            Reason::Requested => "kept, as asked".into(),
            Reason::TooFewSubjects(_) => "kept untested: too few subjects".into(),
            Reason::Unsupported => "dropped".into(),
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        let Reason::TooFewSubjects(subjects) = self.reason else { return None };
        Some(format!(
            "{} is kept untested: in effect it rests on {subjects:.1} subjects, and a test by sign flips needs {MIN_SUBJECTS}",
            self.name
        ))
    }

    pub(super) fn drop_out(&mut self) {
        (self.reason, self.precision, self.retained) = (Reason::Unsupported, f64::INFINITY, 0.0);
    }
}

/// What can be tested: a term or a column.
struct Candidate<'a> {
    term: &'a Term,
    columns: Range<usize>,
}

/// A p-value, or the effective number of subjects if they are too few.
type Evidence = std::result::Result<f64, f64>;

impl Stages<'_> {
    /// Tests every term in the full model and, under the default rule, drops those that the data do not support.
    /// The paper's rule decides later, in [`Self::shrink_terms`]. Also returns the p-value for a difference between change
    /// within subjects and the trend between them, if the design can tell them apart.
    pub fn select_terms(&self, reml: &Fits) -> Result<(Vec<Decision>, Option<f64>)> {
        let whitening = Whitening::new(&self.corpus, ResponseSet::Columns, reml);
        let signs = Signs::new(self.study.design.subjects.len(), 0..self.options.flips, self.options.seed);
        let (design, p) = (&self.study.design, self.x.ncols());
        let x = if self.options.select == Select::Paper { self.x.clone() } else { &self.x * &design.from_neutral };
        let extended = FlipModel::new(&whitening, self.between.iter().fold(x, join_columns));
        let decisions = self.eliminate_terms(&extended, &signs)?;
        let Some(between) = &self.between else { return Ok((decisions, None)) };
        let hypothesis = DMatrix::from_fn(between.ncols(), p + between.ncols(), |j, k| f64::from(k == p + j));
        // The subjects are counted for the first column alone: one small level does not rule out the whole test.
        let levels = whitening.whiten_columns(between.columns(0, 1).into_owned());
        Ok((decisions, self.test_hypotheses(&extended, &signs, vec![(hypothesis, Some(&levels))])?[0].ok()))
    }

    /// `extended` starts with the design's columns.
    fn eliminate_terms(&self, extended: &FlipModel, signs: &Signs) -> Result<Vec<Decision>> {
        let (design, by_column) = (&self.study.design, self.options.select == Select::Paper);
        let mut candidates = Vec::new();
        for term in &design.terms {
            let step = if by_column && !self.options.is_nuisance(term) { 1 } else { term.columns.len() };
            candidates.extend(
                term.columns.clone().step_by(step).map(|first| Candidate { term, columns: first..first + step }),
            );
        }
        let mut decisions: Vec<Decision> = candidates.iter().map(|candidate| self.undecided(candidate)).collect();
        let is_testable = |index: &usize| !matches!(decisions[*index].reason, Reason::Intercept | Reason::Nuisance);
        let testable: Vec<usize> = (0..decisions.len()).filter(is_testable).collect();
        let compute_levels = |(index, candidate): (usize, &Candidate)| {
            self.whiten_levels(extended.whitening, (!by_column && is_testable(&index)).then_some(candidate.term)?)
        };
        let levels: Vec<Option<DMatrix<f64>>> = candidates.par_iter().enumerate().map(compute_levels).collect();
        let test = |decisions: &[Decision], chosen: &[usize]| -> Result<Vec<(usize, Evidence)>> {
            let columns: Vec<usize> = decisions
                .iter()
                .filter(|decision| decision.kept())
                .flat_map(|decision| decision.columns.clone())
                .collect();
            let hypothesis = |&index: &usize| {
                let own = &candidates[index].columns;
                let rows = DMatrix::from_fn(own.len(), columns.len(), |j, k| f64::from(columns[k] == own.start + j));
                (rows, levels[index].as_ref())
            };
            let evidence = self.test_hypotheses(
                &extended.select_columns(&columns),
                signs,
                chosen.iter().map(hypothesis).collect(),
            )?;
            Ok(chosen.iter().copied().zip(evidence).collect())
        };

        let mut evidence = test(&decisions, &testable)?;
        evidence.iter().for_each(|&(index, evidence)| decisions[index].p_value = evidence.ok());
        if self.options.select != Select::Calibrated {
            return Ok(decisions);
        }
        loop {
            let open = open_terms(&design.terms, &mut decisions);
            evidence.retain(|(index, _)| open.contains(index));
            if evidence.is_empty() {
                let (likely, rest) = shortlist(open, &decisions);
                evidence = test(&decisions, &likely)?;
                let is_clear = |p: f64| p > self.options.level.max(CLEARLY_UNSUPPORTED);
                if !rest.is_empty() && !evidence.iter().any(|(_, evidence)| evidence.is_ok_and(is_clear)) {
                    evidence.extend(test(&decisions, &rest)?);
                }
            }
            for &(index, evidence) in &evidence {
                decisions[index].selection_p = evidence.ok();
                decisions[index].reason = evidence.err().map_or(Reason::Supported, Reason::TooFewSubjects);
            }
            let p_values = evidence.drain(..).filter_map(|(index, evidence)| Some((index, evidence.ok()?)));
            match p_values.max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0))) {
                Some((weakest, p)) if p > self.options.level => decisions[weakest].drop_out(),
                _ => return Ok(decisions),
            }
        }
    }

    /// One whitened column for each level of `term`. None for a term of one column, which stands for all its levels.
    pub(super) fn whiten_levels(&self, whitening: &Whitening, term: &Term) -> Option<DMatrix<f64>> {
        let project_levels = || self.corpus.space().project_columns(&self.study.design.level_columns(term));
        (term.columns.len() > 1).then(|| whitening.whiten_columns(project_levels()))
    }

    fn undecided(&self, candidate: &Candidate) -> Decision {
        let (design, Candidate { term, columns }) = (&self.study.design, candidate);
        let reason = if self.options.is_nuisance(term) {
            Reason::Nuisance
        } else if holds_the_mean(design, term) {
            Reason::Intercept
        } else if term.between {
            Reason::Between
        } else if self.options.select == Select::None || self.options.keeps(term) {
            Reason::Requested
        } else {
            Reason::Supported
        };
        let is_column = self.options.select == Select::Paper && reason != Reason::Nuisance;
        let name = if is_column { &design.columns[columns.start] } else { &term.name };
        Decision {
            name: name.clone(),
            columns: columns.clone(),
            reason,
            p_value: None,
            selection_p: None,
            precision: 0.0,
            retained: 1.0,
        }
    }

    /// Tests each hypothesis, given with the whitened columns of its levels.
    fn test_hypotheses(
        &self,
        model: &FlipModel,
        signs: &Signs,
        hypotheses: Vec<(DMatrix<f64>, Option<&DMatrix<f64>>)>,
    ) -> Result<Vec<Evidence>> {
        let prepare = |(hypothesis, levels)| {
            let test = model.prepare_test(&hypothesis);
            let subjects = model.count_effective_subjects(&test, levels);
            if subjects < MIN_SUBJECTS { Err(subjects) } else { Ok(test) }
        };
        let prepared: Vec<std::result::Result<FlipTest, f64>> = hypotheses.into_par_iter().map(prepare).collect();
        let tests: Vec<&FlipTest> = prepared.iter().flatten().collect();
        self.observer.stage("Testing terms", self.corpus.count_responses(ResponseSet::Columns));
        let statistics = model.flip_signs(&tests, signs, 1, self.observer)?;
        let mut p_values = statistics.iter().map(|test| compute_whole_shape_p(&test.totals));
        Ok(prepared.into_iter().map(|test| test.map(|_| p_values.next().expect("one for each test"))).collect())
    }
}

/// Whether the term's columns span the constant: the intercept, or a factor that stands in for it in `0 + group`.
/// A prior on it would make the result depend on where the origin lies.
pub(super) fn holds_the_mean(design: &Design, term: &Term) -> bool {
    let columns = design.x.columns_range(term.columns.clone()).into_owned();
    let rank = columns.ncols();
    orthonormalise(columns.insert_column(rank, 1.0)).1[(rank, rank)] == 0.0
}

/// Splits `open` into the terms most likely to be dropped next (the untested and the weakest), and the rest.
fn shortlist(mut open: Vec<usize>, decisions: &[Decision]) -> (Vec<usize>, Vec<usize>) {
    let last_p = |index: usize| decisions[index].selection_p.unwrap_or(f64::INFINITY);
    open.sort_by(|&a, &b| last_p(b).total_cmp(&last_p(a)));
    let untested = open.partition_point(|&index| last_p(index).is_infinite());
    let rest = open.split_off(open.len().min(untested + SHORTLIST));
    (open, rest)
}

/// The terms that may be dropped next. Those that a remaining interaction contains are marked so.
fn open_terms(terms: &[Term], decisions: &mut [Decision]) -> Vec<usize> {
    let mut open = Vec::new();
    for (index, term) in terms.iter().enumerate() {
        if matches!(
            decisions[index].reason,
            Reason::Intercept | Reason::Between | Reason::Nuisance | Reason::Requested | Reason::Unsupported
        ) {
            continue;
        }
        match terms.iter().zip(&*decisions).find(|(other, decision)| decision.kept() && other.contains(term)) {
            Some((interaction, _)) => decisions[index].reason = Reason::Contained(interaction.name.clone()),
            None => open.push(index),
        }
    }
    open
}
