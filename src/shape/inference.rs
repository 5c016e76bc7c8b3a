//! t and F tests of the full model, with Satterthwaite's degrees of freedom, for each vertex or numeric response.
//!
//! They use a flat prior and every term, because p-values after selection are not valid.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::Serialize;

use super::{Estimates, Stages, Tested, inverse_map};
use crate::Result;
use crate::design::{Term, parse_contrast};
use crate::engine::{Criterion, Details, Request, ResponseSet, WaldTest};
use crate::math::distribution::f_p;
use crate::math::multiple::{false_discovery, holm};
use crate::study::Response;

/// The tests of an analysis.
#[derive(Clone, Debug, Default)]
pub struct Tests {
    /// The design columns of the [tested](super::ShapeOptions::is_tested) terms, in ascending order. Bare points have
    /// no tests, and get an effect map for each of these.
    pub column_indices: Vec<usize>,
    /// Each of `column_indices`, and then each of the user's contrasts.
    pub columns: Vec<Test>,
    /// Each tested term but the intercept, by a Type III test.
    pub terms: Vec<Test>,
}

impl Tests {
    /// The test of the design column with this index, if it has one.
    pub fn find_column(&self, column: usize) -> Option<&Test> {
        self.columns.get(self.column_indices.binary_search(&column).ok()?)
    }

    /// The test of the term with this name, if it has one.
    pub fn find_term(&self, name: &str) -> Option<&Test> {
        self.terms.iter().find(|test| test.name == name)
    }

    /// The tests of the user's contrasts.
    pub fn contrasts(&self) -> &[Test] {
        self.columns.get(self.column_indices.len()..).unwrap_or_default()
    }
}

/// One hypothesis, at every tested response.
#[derive(Clone, Debug)]
pub struct Test {
    /// The column, contrast or term.
    pub name: String,
    /// The number of columns tested at once.
    pub rank: usize,
    /// Where the family-wise p-values come from.
    pub correction: Correction,
    /// One for each tested response.
    pub outcomes: Vec<Outcome>,
}

/// The source of family-wise p-values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Correction {
    /// The largest statistic over all vertices, under sign flips.
    Flips,
    /// Holm's correction of parametric p-values: for numbers, and where there are too few subjects for flips.
    Holm,
}

/// One test at one response. What does not apply is NaN: everything, at a constant response.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The effect, for a test of one column.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: f64,
    /// F, which for one column is t².
    pub f: f64,
    /// Satterthwaite's degrees of freedom.
    pub df: f64,
    /// The uncorrected p-value.
    pub p_value: f64,
    /// The false discovery rate, over all responses.
    pub q_value: f64,
    /// The family-wise p-value.
    pub p_fwe: f64,
    /// The enhanced statistic, with TFCE.
    pub tfce: f64,
    /// Its family-wise p-value.
    pub p_tfce: f64,
}

impl Outcome {
    /// NaN in every field.
    pub const NONE: Self = {
        const N: f64 = f64::NAN;
        Self { estimate: N, std_error: N, f: N, df: N, p_value: N, q_value: N, p_fwe: N, tfce: N, p_tfce: N }
    };

    /// The t statistic.
    pub fn t(&self) -> f64 {
        self.estimate / self.std_error
    }
}

/// Lα = 0.
pub(super) struct Hypothesis<'a> {
    name: &'a str,
    /// L.
    pub rows: DMatrix<f64>,
    pub term: Option<&'a Term>,
}

impl Stages<'_> {
    /// Fits the full model along the normals, or to the numeric responses, and tests it.
    pub fn test_responses(&self) -> Result<(Tested, Tests)> {
        let set = match &self.study.response {
            Response::Shapes(_) => ResponseSet::Normals,
            Response::Numbers { .. } => ResponseSet::Columns,
        };
        let (count, column_indices) =
            (self.corpus.count_responses(set), self.options.list_tested_columns(&self.study.design));
        if count == 0 {
            return Ok((Tested::default(), Tests { column_indices, ..Tests::default() }));
        }
        let mut hypotheses = self.hypotheses(&column_indices)?;
        // The hypotheses after `test_count` are evaluated only for their degrees of freedom.
        let test_count = hypotheses.len();
        let untested = self.list_df_columns().into_iter().filter(|column| !column_indices.contains(column));
        hypotheses.extend(untested.map(|column| self.build_column_hypothesis(column)));
        let rows: Vec<&DMatrix<f64>> = hypotheses.iter().map(|hypothesis| &hypothesis.rows).collect();
        let details = Details {
            covariance: true,
            hypotheses: &rows,
            random_effects: self.saves_subjects(),
            ..Details::default()
        };
        self.observer.stage("Testing each vertex", count);
        let request = Request { set, details, ..Request::new(&self.full_model, Criterion::Reml) };
        let mut fits = self.corpus.fit_responses(&request, self.observer)?;

        let compute_df = |own: &[WaldTest]| {
            own[..column_indices.len()].iter().chain(&own[test_count..]).map(|test| test.df).fold(f64::NAN, f64::min)
        };
        let df = fits.tests.chunks(rows.len().max(1)).map(compute_df).collect();
        let collect_test = |(index, hypothesis): (usize, &Hypothesis)| {
            let make_outcome = |own: &[WaldTest]| {
                let WaldTest { estimate, std_error, f, df } = own[index];
                Outcome {
                    estimate,
                    std_error,
                    f,
                    df,
                    p_value: f_p(f, hypothesis.rows.nrows() as f64, df),
                    ..Outcome::NONE
                }
            };
            corrected(hypothesis, fits.tests.par_chunks(rows.len()).with_min_len(512).map(make_outcome).collect())
        };
        let mut tests: Vec<Test> = hypotheses[..test_count].par_iter().enumerate().map(collect_test).collect();
        if let Response::Shapes(structures) = &self.study.response {
            self.correct_tests(structures, &fits, &hypotheses[..test_count], &mut tests)?;
        }
        let terms = tests.split_off(column_indices.len() + self.options.contrasts.len());
        let covariance = std::mem::take(&mut fits.covariance);
        let tested = Tested { estimates: Estimates::new(self.corpus.space(), fits), covariance, df };
        Ok((tested, Tests { column_indices, columns: tests, terms }))
    }

    /// The columns whose smallest degrees of freedom the intervals use: those outside nuisance terms, or all columns if
    /// every term is a nuisance.
    fn list_df_columns(&self) -> Vec<usize> {
        let design = &self.study.design;
        let terms = design.terms.iter().filter(|term| !self.options.is_nuisance(term));
        let columns: Vec<usize> = terms.flat_map(|term| term.columns.clone()).collect();
        if columns.is_empty() { (0..design.columns.len()).collect() } else { columns }
    }

    fn build_column_hypothesis(&self, column: usize) -> Hypothesis<'_> {
        let names = &self.study.design.columns;
        Hypothesis {
            name: &names[column],
            rows: DMatrix::from_fn(1, names.len(), |_, k| f64::from(k == column)),
            term: None,
        }
    }

    /// The hypotheses of `columns`, of the contrasts and of the tested terms, in that order.
    fn hypotheses(&self, columns: &[usize]) -> Result<Vec<Hypothesis<'_>>> {
        let design = &self.study.design;
        let p = design.columns.len();
        let mut hypotheses: Vec<Hypothesis> =
            columns.iter().map(|&column| self.build_column_hypothesis(column)).collect();
        for contrast in &self.options.contrasts {
            let weights = DVector::from_vec(parse_contrast(contrast, &design.columns)?);
            hypotheses.push(Hypothesis {
                name: contrast,
                rows: DMatrix::from_row_slice(1, p, weights.as_slice()),
                term: None,
            });
        }
        let contrasts = inverse_map(&design.from_contrasts);
        let terms = design.terms.iter().filter(|term| term.name != Term::INTERCEPT && self.options.is_tested(term));
        hypotheses.extend(terms.map(|term| {
            // F is the same in any basis, but its degrees of freedom are not. lmerTest's is that of the term's columns.
            let rows = contrasts.rows_range(term.columns.clone()).into_owned();
            let own = rows.columns_range(term.columns.clone()).lu();
            Hypothesis { name: &term.name, rows: own.solve(&rows).unwrap_or(rows), term: Some(term) }
        }));
        Ok(hypotheses)
    }
}

/// The test, with the corrections that need only its p-values.
fn corrected(hypothesis: &Hypothesis, mut outcomes: Vec<Outcome>) -> Test {
    let p: Vec<f64> = outcomes.iter().map(|outcome| outcome.p_value).collect();
    for ((outcome, q_value), p_fwe) in outcomes.iter_mut().zip(false_discovery(&p)).zip(holm(&p)) {
        (outcome.q_value, outcome.p_fwe) = (q_value, p_fwe);
    }
    Test { name: hypothesis.name.to_owned(), rank: hypothesis.rows.nrows(), correction: Correction::Holm, outcomes }
}
