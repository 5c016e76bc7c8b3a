//! The methods of `fit` and `compare` in prose, from the settings of the run.

use super::{Settings, and_list};
use crate::base::limits;
use crate::design::{Covariate, Term};
use crate::output::digest::shape as digest;
use crate::shape::{Correction, Select, ShapeFit};
use crate::study::{Align, Response, Structure, Study};

/// The data, the model and the rule of selection.
pub fn model(study: &Study, settings: &Settings) -> String {
    let (design, version) = (&study.design, env!("CARGO_PKG_VERSION"));
    let mut text = format!("We analysed {} with longshape {version}", digest::size(study));
    text += &match study.findings.dropped.len() {
        0 => ". ".into(),
        1 => ", after leaving out 1 incomplete row. ".into(),
        rows => format!(", after leaving out {rows} incomplete rows. "),
    };
    let response = match &study.response {
        Response::Shapes(structures) => {
            text += &alignment(structures, settings.study.align);
            "Each coordinate"
        }
        Response::Numbers { names, .. } if names.len() > 1 => "Each response",
        Response::Numbers { .. } => "The response",
    };
    let formula = settings.formula.trim();
    text += &match design.random_columns.len() {
        0 => format!("{response} was fitted with the linear model {formula}. "),
        _ => format!("{response} was fitted with the linear mixed model {formula}, by restricted maximum likelihood. "),
    };
    let centre = |covariate: &Covariate| {
        covariate.numeric().map(|numeric| format!("{} at {}", covariate.name, numeric.rounded(numeric.centre)))
    };
    let centres = and_list(design.coding.covariates().iter().filter_map(centre));
    if !centres.is_empty() {
        text += &format!("We centred {centres}. ");
    }
    if let Some(time) = design.coding.time().filter(|_| design.terms.iter().any(|term| term.between)) {
        text += &format!(
            "Each subject's mean {0} was added, with the same interactions as {0}, so that slopes describe change \
             within subjects. ",
            time.name
        );
    }
    let nuisance = and_list(design.terms.iter().filter(|term| settings.shape.is_nuisance(term)).map(|term| &term.name));
    text += &selection(settings);
    if !nuisance.is_empty() {
        text += &format!(
            " Terms with a factor of over {} levels ({nuisance}) were treated as a nuisance: they were kept with a flat \
             prior, and not tested.",
            limits::TESTED_LEVELS
        );
    }
    text
}

fn alignment(structures: &[Structure], align: Align) -> String {
    let describe = |structure: &Structure| {
        let kind = if structure.mean.faces.is_empty() { "points" } else { "vertices" };
        format!("{} ({} {kind})", structure.name, structure.mean.vertices.len())
    };
    let names = and_list(structures.iter().map(describe));
    let scaling = match align {
        Align::None => return format!("The shapes of {names} were taken as given, without alignment. "),
        Align::Rigid => "without scaling",
        Align::Similarity => "with scaling to the mean centroid size",
    };
    let apart = if structures.len() > 1 { ", each structure on its own," } else { "" };
    format!(
        "The shapes of {names} were aligned{apart} by generalised Procrustes analysis {scaling}, and modelled along \
         the principal axes of their mean. "
    )
}

fn selection(Settings { shape, .. }: &Settings) -> String {
    const PRIOR: &str = "an automatic relevance determination prior (Muralidharan et al., “Bayesian covariate \
                         selection in mixed-effects models for longitudinal shape analysis”)";
    let rule = match shape.select {
        Select::None => return "All terms were kept, without shrinkage.".into(),
        Select::Calibrated => format!(
            "Terms were tested by flipping the signs of whole subjects ({} flips, seed {}), and removed one at a time \
             while p exceeded {}, interactions before their parts. Those that stayed were shrunk by {PRIOR}.",
            shape.flips, shape.seed, shape.level
        ),
        Select::Paper => format!(
            "Each column of the design was shrunk by {PRIOR}, and dropped if the precision of its prior diverged."
        ),
    };
    if shape.keep.is_empty() { rule } else { format!("{rule} We kept {} in any case.", and_list(&shape.keep)) }
}

/// The maps, the tests and their corrections.
pub fn inference(study: &Study, fit: &ShapeFit, settings: &Settings) -> String {
    const TESTS: &str = "in the full model without shrinkage, by t-tests of columns and Type III F-tests of terms with \
                         Satterthwaite's degrees of freedom";
    let structures = fit.model.structures();
    let tests = || fit.tests.columns.iter().chain(&fit.tests.terms);
    let restriction = (!settings.shape.test.is_empty()).then(|| {
        let terms = study.design.terms.iter().filter(|term| settings.shape.is_tested(term));
        let names = terms.map(|term| if term.name == Term::INTERCEPT { "the intercept" } else { term.name.as_str() });
        let contrasts = fit.tests.contrasts().iter().map(|test| test.name.as_str());
        format!(" These tests were restricted to {}.", and_list(names.chain(contrasts)))
    });
    let restriction = restriction.unwrap_or_default();
    if structures.is_empty() {
        return match tests().next() {
            Some(_) => {
                format!("Effects were tested {TESTS}.{restriction} Intervals come from the same model, and hold 95%.")
            }
            None => "Intervals come from the full model without shrinkage, and hold 95%.".into(),
        };
    }
    let mut sentences = Vec::new();
    if let Some(time) = fit.model.coding.time() {
        let direction = match structures.iter().filter(|structure| structure.normals.is_none()).count() {
            0 => "along the outward normal of the mean shape",
            bare if bare == structures.len() => "away from the centroid of the mean shape",
            _ => "along the outward normal of the mean shape or, for bare points, away from its centroid",
        };
        sentences.push(format!("Change is the derivative of the predicted shape by {}, {direction}.", time.name));
    }
    if structures.iter().any(|structure| structure.surface.is_some()) {
        sentences.push("Results were carried from the particles to a surface by thin-plate splines.".into());
    }
    if tests().next().is_none() {
        if structures.iter().all(|structure| structure.normals.is_none()) {
            sentences.push("Points without a surface have no normal, and were not tested one by one.".into());
        }
        return sentences.join(" ");
    }
    sentences.push(format!(
        "At each vertex, the displacement along the normal was tested {TESTS}.{restriction} The false discovery rate \
         (q) is Benjamini and Hochberg's, over all vertices."
    ));
    let holm: Vec<&str> = tests().filter(|test| test.correction == Correction::Holm).map(|test| &*test.name).collect();
    if holm.len() == tests().count() {
        sentences.push("With too few subjects for sign flips, family-wise p-values are Holm's.".into());
        return sentences.join(" ");
    }
    let enhanced = if settings.shape.tfce { ", with and without threshold-free cluster enhancement" } else { "" };
    sentences.push(format!(
        "Family-wise p-values come from the largest statistic over all vertices under {} sign flips of whole \
         subjects{enhanced}.",
        settings.shape.flips
    ));
    if !holm.is_empty() {
        let mut holm = holm;
        holm.sort_unstable();
        holm.dedup();
        sentences.push(format!("For {}, which rest on too few subjects for flips, they are Holm's.", and_list(holm)));
    }
    sentences.join(" ")
}
