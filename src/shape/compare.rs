//! Ranks every subset of the fixed columns by AIC and BIC, as the paper does to check ARD's choice.

use rayon::prelude::*;

use super::select::holds_the_mean;
use super::{Analysis, Decision, Stages};
use crate::base::limits;
use crate::design::Design;
use crate::engine::{Criterion, Model, Request, Status};
use crate::math::dense::triangle;
use crate::study::Response;
use crate::{Error, Result, Silent};

/// Every subset of the columns, the best by AIC first.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// The subsets.
    pub models: Vec<RankedModel>,
    /// What the selection rule made of each term or column.
    pub decisions: Vec<Decision>,
}

/// One subset, fitted by maximum likelihood.
#[derive(Clone, Debug)]
pub struct RankedModel {
    /// Its columns of the design.
    pub columns: Vec<usize>,
    /// Akaike's criterion.
    pub aic: f64,
    /// Schwarz's criterion, with the number of scans as the sample size, as in lme4.
    pub bic: f64,
    /// Whether it is the selection rule's choice.
    pub selected: bool,
}

impl Ranking {
    /// Where the selection rule's choice stands by AIC and by BIC, counted from 1.
    pub fn selected_ranks(&self) -> Option<[usize; 2]> {
        let index = self.models.iter().position(|model| model.selected)?;
        Some([index + 1, 1 + self.models.iter().filter(|model| model.bic < self.models[index].bic).count()])
    }
}

impl RankedModel {
    /// Its columns by name, as in `(Intercept) + age + sexM`; `0` if it has none.
    pub fn describe(&self, design: &Design) -> String {
        if self.columns.is_empty() {
            return "0".into();
        }
        self.columns.iter().map(|&column| design.columns[column].as_str()).collect::<Vec<_>>().join(" + ")
    }
}

impl Analysis<'_> {
    /// Fits every subset of the columns to a numeric response. The intercept, the kept terms and the nuisance terms are
    /// in all of them. Several responses add up their criteria.
    pub fn compare(&self) -> Result<Ranking> {
        let design = &self.study.design;
        self.options.validate(design)?;
        if let Response::Shapes(structures) = &self.study.response {
            return Err(Error::input(format!(
                "compare ranks models of a number, not of a shape; try volume({})",
                structures[0].name
            )));
        }
        let open = design
            .terms
            .iter()
            .filter(|term| !self.options.is_nuisance(term))
            .filter(|term| !holds_the_mean(design, term) && !term.between && !self.options.keeps(term));
        let free: Vec<usize> = open.flat_map(|term| term.columns.clone()).collect();
        if free.len() > limits::COMPARED_COLUMNS {
            return Err(Error::input(format!(
                "there are {} columns to choose among, and the limit is {}, since each one doubles the work; remove terms, or --keep some",
                free.len(),
                limits::COMPARED_COLUMNS
            )));
        }
        let stages = self.upload_study()?;
        let reml = stages.fit_reml()?;
        let decisions = stages.shrink_terms(&reml, stages.select_terms(&reml)?.0)?.decisions;
        let chosen: Vec<usize> =
            decisions.iter().filter(|decision| decision.kept()).flat_map(|decision| decision.columns.clone()).collect();

        self.observer.stage("Fitting every subset", 1 << free.len());
        let rank = |subset: usize| {
            let included =
                |column: &usize| free.iter().position(|other| other == column).is_none_or(|bit| subset >> bit & 1 == 1);
            let columns: Vec<usize> = (0..design.columns.len()).filter(included).collect();
            let (deviance, parameters) = stages.compute_deviance(&columns)?;
            self.observer.advance(1);
            let bic = deviance + parameters * (design.rows.len() as f64).ln();
            Ok(RankedModel { selected: columns == chosen, columns, aic: deviance + 2.0 * parameters, bic })
        };
        let mut models = (0..1 << free.len()).into_par_iter().map(rank).collect::<Result<Vec<RankedModel>>>()?;
        models.sort_by(|a, b| a.aic.total_cmp(&b.aic));
        Ok(Ranking { models, decisions })
    }
}

impl Stages<'_> {
    /// The deviance of the model with these columns, and its number of parameters.
    fn compute_deviance(&self, columns: &[usize]) -> Result<(f64, f64)> {
        let design = &self.study.design;
        let model = Model::new(self.corpus.space(), &self.x.select_columns(columns))?;
        let fits = self.corpus.fit_responses(&Request::new(&model, Criterion::Ml), &Silent)?;
        if fits.status.iter().any(|status| matches!(status, Status::NotConverged | Status::Constant)) {
            let names: Vec<&str> = columns.iter().map(|&column| design.columns[column].as_str()).collect();
            return Err(Error::Fit(format!("the likelihood has no maximum with the columns {}", names.join(", "))));
        }
        let q = design.z.ncols();
        let parameters = columns.len() + 1 + if design.correlated { triangle(q) } else { q };
        Ok((fits.criterion.iter().sum(), (parameters * fits.response_count()) as f64))
    }
}
