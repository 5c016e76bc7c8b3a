//! The phrases and tables of `fit` and `compare`.

use super::Grid;
use crate::base::{limits, significant};
use crate::design::Design;
use crate::engine::Status;
use crate::output::report::and_list;
use crate::output::shape_maps::ChangeMap;
use crate::output::shape_tables::list_coefficients;
use crate::shape::{Decision, FittedModel, Outcome, Ranking, Reason, ShapeFit, ShapeOptions, Test};
use crate::study::Study;

/// A p-value to three decimals.
pub fn p_text(p: f64) -> String {
    if p < 0.0005 { "<0.001".into() } else { format!("{p:.3}") }
}

/// The numbers of scans and subjects.
pub fn size(study: &Study) -> String {
    match (study.design.rows.len(), study.design.subjects.len()) {
        (scans, subjects) if scans == subjects => format!("{scans} scans"),
        (scans, subjects) => format!("{scans} scans of {subjects} subjects"),
    }
}

/// What became of each covariate.
pub fn decisions(decisions: &[Decision]) -> Grid {
    let rows = decisions.iter().filter(|decision| decision.reason != Reason::Intercept).map(|decision| {
        let retained = if decision.kept() { format!("{:.0}%", 100.0 * decision.retained) } else { "-".into() };
        vec![decision.name.clone(), decision.verdict(), decision.p_value.map_or("-".into(), p_text), retained]
    });
    Grid::new(&["Covariate", "Outcome", "p, full model", "Size kept"], rows)
}

/// A note that names the nuisance terms and the options that test them, if there are any.
pub fn describe_nuisance(design: &Design, options: &ShapeOptions) -> Option<String> {
    let terms = design.terms.iter().filter(|term| options.is_nuisance(term));
    let names: Vec<&str> = terms.map(|term| term.name.as_str()).collect();
    let (verb, pronoun) = match names.len() {
        0 => return None,
        1 => ("is", "it"),
        _ => ("are", "them"),
    };
    let quote = |name: &str| shlex::try_quote(name).map_or_else(|_| name.to_owned(), String::from);
    let arguments: Vec<String> = names.iter().map(|name| format!("--test {}", quote(name))).collect();
    Some(format!(
        "{} {verb} treated as a nuisance, for a factor with over {} levels: kept unshrunk, with no test or map; \
         `{}` tests {pronoun}",
        and_list(&names),
        limits::TESTED_LEVELS,
        arguments.join(" ")
    ))
}

/// The coefficients of the numeric response with this name and index, and its contrasts. An untested column has only its
/// estimate and standard error, and the columns of nuisance terms are omitted.
pub fn coefficients(name: &str, response: usize, fit: &ShapeFit) -> Grid {
    let nuisance: Vec<&Decision> =
        fit.decisions.iter().filter(|decision| decision.reason == Reason::Nuisance).collect();
    let tests = list_coefficients(fit, response..response + 1);
    let shown = tests.iter().enumerate().filter(|(index, _)| !nuisance.iter().any(|term| term.columns.contains(index)));
    let rows = shown.map(|(_, test)| {
        let outcome = &test.outcomes[0];
        let statistics = match outcome.df.is_nan() {
            true => ["-"; 3].map(String::from),
            false => [format!("{:.1}", outcome.df), format!("{:.2}", outcome.t()), p_text(outcome.p_value)],
        };
        [[test.name.clone(), significant(outcome.estimate), significant(outcome.std_error)], statistics].concat()
    });
    Grid::new(&[name, "Estimate", "Std. error", "df", "t", "p"], rows)
}

/// The mean and the range of each change map.
pub fn maps<'a>(maps: impl IntoIterator<Item = &'a ChangeMap>) -> Grid {
    let rows = maps.into_iter().map(|map| {
        let mut row = vec![format!("{} {}", map.structure, map.label)];
        let digits = if map.colour_limit > 0.0 { 2.0 - map.colour_limit.log10().floor() } else { 0.0 };
        let decimals = digits.clamp(0.0, 12.0) as usize;
        row.extend(
            [map.mean_change, map.least_change, map.greatest_change].map(|change| format!("{change:.decimals$}")),
        );
        row.push(map.volume_change.map_or("-".into(), |share| format!("{:.2}%", 100.0 * share)));
        row
    });
    Grid::new(&["Map", "Mean", "Least", "Greatest", "Volume"], rows)
}

/// How many vertices each term and contrast reaches.
pub fn significance(terms: &[Test], contrasts: &[Test], level: f64) -> Grid {
    let enhanced = |test: &Test| test.outcomes.iter().any(|outcome| !outcome.p_tfce.is_nan());
    let tfce = terms.iter().chain(contrasts).any(enhanced);
    let rows = terms.iter().chain(contrasts).map(|test| {
        let count =
            |p: fn(&Outcome) -> f64| test.outcomes.iter().filter(|outcome| p(outcome) <= level).count().to_string();
        let mut row = vec![test.name.clone(), count(|outcome| outcome.q_value), count(|outcome| outcome.p_fwe)];
        row.extend(tfce.then(|| if enhanced(test) { count(|outcome| outcome.p_tfce) } else { "-".into() }));
        row
    });
    let vertices = terms.first().or(contrasts.first()).map_or(0, |test| test.outcomes.len());
    let [fdr, family_wise, by_tfce] = ["FDR", "Family-wise", "TFCE"].map(|name| format!("{name} {level}"));
    let header: [&str; 4] = [&format!("Significant vertices, of {vertices}"), &fdr, &family_wise, &by_tfce];
    Grid::new(&header[..3 + usize::from(tfce)], rows)
}

/// How many fits ended in each way, as in `7490 converged, 10 singular`.
pub fn statuses(model: &FittedModel) -> String {
    let counts = Status::ALL.iter().map(|&status| (model.full.count(status), status.name().replace('_', " ")));
    let counts: Vec<String> =
        counts.filter(|&(count, _)| count > 0).map(|(count, name)| format!("{count} {name}")).collect();
    counts.join(", ")
}

/// The best `most` models, and the selected one.
pub fn ranking(design: &Design, ranking: &Ranking, most: usize) -> Grid {
    let shown = ranking.models.iter().enumerate().filter(|(index, model)| *index < most || model.selected);
    let rows = shown.map(|(index, model)| {
        let numbers = [model.aic, model.aic - ranking.models[0].aic, model.bic].map(|number| format!("{number:.2}"));
        [
            &[model.describe(design), (index + 1).to_string()][..],
            &numbers,
            &[if model.selected { "selected" } else { "" }.into()],
        ]
        .concat()
    });
    Grid::new(&["Columns", "Rank", "AIC", "Above best", "BIC", ""], rows)
}

/// Where the selected model stands.
pub fn selected_rank(ranking: &Ranking) -> Option<String> {
    ranking.selected_ranks().map(|[aic, bic]| format!("The selected model ranks {aic} by AIC and {bic} by BIC."))
}
