//! The CSV files of `fit`, `compare` and `predict`.

use std::ops::Range;

use super::{ResultFolder, Row};
use crate::Result;
use crate::design::Design;
use crate::engine::Status;
use crate::shape::{Correction, Decision, FittedModel, Frames, Layout, Outcome, Ranking, ShapeFit, Test};
use crate::study::Study;

/// Writes `covariates.csv`.
pub fn write_decisions(folder: &ResultFolder, decisions: &[Decision]) -> Result<()> {
    let header = ["term", "kept", "precision", "p_value", "selection_p", "retained", "reason"];
    folder.csv("covariates.csv", &header, decisions.len(), |index, row| {
        let decision = &decisions[index];
        let p_values = [decision.p_value, decision.selection_p].map(|p| p.unwrap_or(f64::NAN));
        row.text(&decision.name).flag(decision.kept()).number(decision.precision).numbers(p_values);
        row.number(decision.retained).text(&decision.verdict());
    })
}

/// Writes `measures.csv`, if any mesh was read.
pub fn write_measures(folder: &ResultFolder, study: &Study) -> Result<()> {
    if study.measures.is_empty() {
        return Ok(());
    }
    let design = &study.design;
    let ids: Vec<&str> =
        design.subjects.iter().flat_map(|subject| subject.rows.clone().map(|_| subject.id.as_str())).collect();
    let mut scans: Vec<usize> = (0..ids.len()).collect();
    scans.sort_by_key(|&scan| design.rows[scan]);
    let header = ["line", "subject", "time", "structure", "file", "volume", "area", "distance"];
    folder.csv("measures.csv", &header, scans.len() * study.measures.len(), |index, row| {
        let (scan, measures) = (scans[index / study.measures.len()], &study.measures[index % study.measures.len()]);
        let (own, time) = (&measures.scans[scan], design.time.as_ref().map_or(f64::NAN, |time| time[scan]));
        row.integer(own.line).text(ids[scan]).number(time).text(&measures.structure).text(&own.file);
        row.numbers([own.volume, own.area, own.distance].map(|measure| measure.unwrap_or(f64::NAN)));
    })
}

/// A number of an [`Outcome`], with its name in tables and on meshes.
pub(super) type Statistic = (&'static str, fn(&Test, &Outcome) -> f64);

/// What is reported of a test of one column, or of a `term`.
pub(super) fn statistics(term: bool, tfce: bool) -> Vec<Statistic> {
    let mut statistics: Vec<Statistic> = match term {
        true => vec![("f", |_, o| o.f), ("df1", |test, _| test.rank as f64), ("df2", |_, o| o.df)],
        false => vec![
            ("estimate", |_, o| o.estimate),
            ("std_error", |_, o| o.std_error),
            ("df", |_, o| o.df),
            ("t", |_, o| if o.f.is_nan() { f64::NAN } else { o.t() }),
        ],
    };
    statistics.extend::<[Statistic; 3]>([
        ("p_value", |_, o| o.p_value),
        ("q_value", |_, o| o.q_value),
        ("p_fwe", |_, o| o.p_fwe),
    ]);
    if tfce {
        statistics.extend::<[Statistic; 2]>([("tfce", |_, o| o.tfce), ("p_tfce", |_, o| o.p_tfce)]);
    }
    statistics
}

/// Every design column and then every contrast, with outcomes for these numeric `responses`. An untested column has only
/// the estimate and standard error of the full model.
pub(super) fn list_coefficients(fit: &ShapeFit, responses: Range<usize>) -> Vec<Test> {
    let (names, estimates) = (fit.model.coding.fixed_columns(), &fit.model.tested.estimates);
    let restrict =
        |test: &Test| Test { name: test.name.clone(), outcomes: test.outcomes[responses.clone()].to_vec(), ..*test };
    let get_estimate = |column: usize, response: usize| {
        if estimates.status[response] == Status::Constant {
            return Outcome::NONE;
        }
        let index = response * names.len() + column;
        Outcome { estimate: estimates.estimate[index], std_error: estimates.std_error[index], ..Outcome::NONE }
    };
    let columns = names.iter().enumerate().map(|(column, name)| match fit.tests.find_column(column) {
        Some(test) => restrict(test),
        None => {
            let outcomes = responses.clone().map(|response| get_estimate(column, response)).collect();
            Test { name: name.clone(), rank: 1, correction: Correction::Holm, outcomes }
        }
    });
    columns.chain(fit.tests.contrasts().iter().map(restrict)).collect()
}

/// Writes `tests.csv` for shapes or `coefficients.csv` for numbers, and `term_tests.csv`.
pub fn write_tests(folder: &ResultFolder, fit: &ShapeFit, tfce: bool) -> Result<()> {
    let labels = fit.model.tested_labels();
    if labels.is_empty() {
        return Ok(());
    }
    let is_shape = matches!(fit.model.layout, Layout::Shapes(_));
    let coefficients = (!is_shape).then(|| list_coefficients(fit, 0..labels.len()));
    let files = [
        (
            if is_shape { "tests.csv" } else { "coefficients.csv" },
            "column",
            coefficients.as_ref().unwrap_or(&fit.tests.columns),
        ),
        ("term_tests.csv", "term", &fit.tests.terms),
    ];
    for (file, kind, tests) in files {
        let mut statistics = statistics(kind == "term", tfce && is_shape);
        statistics.retain(|(name, _)| is_shape || !matches!(*name, "q_value" | "p_fwe"));
        let mut header = if is_shape { vec!["structure", "vertex", kind] } else { vec!["response", kind] };
        header.extend(statistics.iter().map(|(name, _)| name));
        folder.csv(file, &header, labels.len() * tests.len(), |index, row| {
            let (response, test) = (index / tests.len(), &tests[index % tests.len()]);
            label(row, labels[response]).text(&test.name);
            row.numbers(statistics.iter().map(|(_, statistic)| statistic(test, &test.outcomes[response])));
        })?;
    }
    Ok(())
}

fn label<'a>(row: &'a mut Row, (name, vertex): (&str, Option<usize>)) -> &'a mut Row {
    row.text(name);
    vertex.into_iter().fold(row, Row::integer)
}

/// Writes `variance_components.csv` of the full model of numeric responses, in the layout of lme4's `VarCorr`.
pub fn write_variance_components(folder: &ResultFolder, model: &FittedModel, correlated: bool) -> Result<()> {
    let (names, estimates) = (model.coding.random_columns(), &model.tested.estimates);
    let mut rows = Vec::new();
    for (response, (label, _)) in model.tested_labels().into_iter().enumerate() {
        let covariance = estimates.covariance_of_subjects(response);
        let sd = covariance.diagonal().map(f64::sqrt);
        rows.extend(
            names.iter().enumerate().map(|(a, name)| ([label, "subject", name, ""], [covariance[(a, a)], sd[a]])),
        );
        for (a, b) in (0..names.len()).flat_map(|a| (a + 1..names.len()).map(move |b| (a, b))).filter(|_| correlated) {
            rows.push((
                [label, "subject", &names[a], &names[b]],
                [covariance[(a, b)], covariance[(a, b)] / (sd[a] * sd[b])],
            ));
        }
        let noise = estimates.noise_variance[response];
        rows.push(([label, "residual", "", ""], [noise, noise.sqrt()]));
    }
    let header = ["response", "source", "column", "other_column", "variance", "sd_or_correlation"];
    folder.csv("variance_components.csv", &header, rows.len(), |index, row| {
        let (texts, numbers) = rows[index];
        texts.into_iter().fold(row, Row::text).numbers(numbers);
    })
}

/// Writes the full model's random effects of these subjects, for each tested response.
pub fn write_subjects(folder: &ResultFolder, model: &FittedModel, chosen: Option<usize>) -> Result<()> {
    let (Some(subjects), labels) = (&model.subjects, model.tested_labels()) else { return Ok(()) };
    let chosen = chosen.map_or(0..subjects.len(), |subject| subject..subject + 1);
    let leading =
        if model.structures().is_empty() { &["subject", "response"][..] } else { &["subject", "structure", "vertex"] };
    let header: Vec<String> = leading.iter().map(|&name| name.into()).chain(model.coding.random_columns()).collect();
    folder.csv("subjects.csv", &header, chosen.len() * labels.len(), |index, row| {
        let (subject, response) = (chosen.start + index / labels.len(), index % labels.len());
        let effects = model.tested.estimates.effects_of(response, subject);
        label(row.text(&subjects[subject].id), labels[response])
            .numbers(effects.iter().map(|&effect| f64::from(effect)));
    })
}

/// Writes each profile's predictions for numeric responses.
pub fn write_predictions(folder: &ResultFolder, file: &str, frames: &Frames) -> Result<()> {
    const NUMBERS: [&str; 10] = [
        "estimate",
        "credible_lower",
        "credible_upper",
        "predictive_lower",
        "predictive_upper",
        "change",
        "change_lower",
        "change_upper",
        "selected_estimate",
        "selected_change",
    ];
    let labels = frames.model.tested_labels();
    let profiles = frames.complete_profiles();
    let is_set = |name: &&str| profiles.iter().any(|profile| profile.texts().any(|(set, _)| set == *name));
    let covariates: Vec<&str> =
        frames.model.coding.covariates().iter().map(|covariate| covariate.name.as_str()).filter(is_set).collect();
    let predictions: Vec<_> = profiles.iter().map(|profile| frames.predictor.predict(profile)).collect();
    folder.csv(
        file,
        &[&["response"][..], &covariates, &NUMBERS].concat(),
        labels.len() * profiles.len(),
        |index, row| {
            let (l, at) = (index / profiles.len(), index % profiles.len());
            label(row, labels[l]);
            for &name in &covariates {
                match profiles[at].number(name) {
                    Some(number) => row.number(number),
                    None => row.text(profiles[at].texts().find(|&(set, _)| set == name).map_or("", |(_, level)| level)),
                };
            }
            let prediction = &predictions[at];
            let (value, scan, change) =
                (prediction.credible[l], prediction.predictive[l], prediction.credible_change[l]);
            row.numbers([value.estimate, value.lower(), value.upper(), scan.lower(), scan.upper()]);
            row.numbers([change.estimate, change.lower(), change.upper(), prediction.value[l], prediction.change[l]]);
        },
    )
}

/// Writes `ranking.csv`.
pub fn write_ranking(folder: &ResultFolder, design: &Design, ranking: &Ranking) -> Result<()> {
    folder.csv("ranking.csv", &["rank", "columns", "aic", "bic", "selected"], ranking.models.len(), |index, row| {
        let model = &ranking.models[index];
        row.integer(index + 1).text(&model.describe(design)).numbers([model.aic, model.bic]).flag(model.selected);
    })
}
