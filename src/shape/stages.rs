//! A study whose scans are on the engine, from which each stage of an analysis can run.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::select::holds_the_mean;
use super::{Analysis, Select, ShapeOptions, numbers};
use crate::engine::{Corpus, Criterion, Details, Engine, Fits, Model, Request, Responses, Status, SummarySpace};
use crate::study::{Response, Study};
use crate::{Error, Observer, Result};

/// An [`Analysis`] with its corpus uploaded.
pub struct Stages<'a> {
    pub(super) study: &'a Study,
    pub(super) options: &'a ShapeOptions,
    pub(super) engine: &'a Engine,
    pub(super) observer: &'a dyn Observer,
    pub(super) corpus: Corpus<'a>,
    /// The design's fixed columns, and those that would separate change within subjects, in the summary space.
    pub(super) x: DMatrix<f64>,
    pub(super) between: Option<DMatrix<f64>>,
    /// Every term.
    pub(super) full_model: Model,
}

impl<'a> Analysis<'a> {
    /// Reduces the design to its tables, and hands the scans to the engine.
    pub fn upload_study(&self) -> Result<Stages<'a>> {
        let (Self { study, options, engine, observer }, design) = (*self, &self.study.design);
        let has_intercept = design.terms.iter().any(|term| holds_the_mean(design, term));
        let responses = match &study.response {
            Response::Numbers { values, .. } => Responses::from_matrix(values, has_intercept),
            Response::Shapes(structures) if has_intercept => Responses::from_shapes(
                structures.iter().map(|own| (&own.mean.vertices[..], &own.deviations[..], own.normals())),
            ),
            Response::Shapes(_) => {
                return Err(Error::input(
                    "a model of a shape needs an intercept, which is its mean shape; remove `0 +` or `- 1` from the formula",
                ));
            }
        };
        let between = design.select_between_columns(|term| !options.is_nuisance(term));
        let between = between.filter(|between| design.x.ncols() + between.ncols() < design.x.nrows());
        let subjects: Vec<Range<usize>> = design.subjects.iter().map(|subject| subject.rows.clone()).collect();
        let fixed: Vec<&DMatrix<f64>> = [&design.x].into_iter().chain(&between).collect();
        let space = Arc::new(SummarySpace::new(&fixed, &design.z, &subjects, design.correlated)?);
        let (x, between) = (space.project_columns(&design.x), between.map(|between| space.project_columns(&between)));
        let (corpus, full_model) =
            rayon::join(|| engine.upload_responses(&space, responses), || Model::new(&space, &x));
        Ok(Stages { study, options, engine, observer, corpus: corpus?, x, between, full_model: full_model? })
    }
}

impl Stages<'_> {
    /// Fits the full model to every coordinate or number, with a flat prior.
    pub fn fit_reml(&self) -> Result<Fits> {
        let random_effects = self.options.select == Select::None && self.saves_subjects();
        let details = Details { random_effects, ..Details::default() };
        let request = Request { details, ..Request::new(&self.full_model, Criterion::Reml) };
        self.observer.stage("Fitting by REML", self.corpus.count_responses(request.set));
        let fits = self.corpus.fit_responses(&request, self.observer)?;
        if fits.status.iter().all(|&status| status == Status::Constant) {
            return Err(Error::Fit(
                "nothing is left to model: every response is constant, or an exact function of the covariates".into(),
            ));
        }
        if let Response::Numbers { names, .. } = &self.study.response {
            numbers::check_convergence(names, &fits.status)?;
        }
        Ok(fits)
    }

    /// Subjects' random effects are small for numbers, and large for shapes.
    pub(super) fn saves_subjects(&self) -> bool {
        self.options.save_subjects || matches!(self.study.response, Response::Numbers { .. })
    }
}
