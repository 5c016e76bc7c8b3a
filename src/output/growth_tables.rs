//! The CSV files of a growth result.

use super::{ResultFolder, Row, write_csv};
use crate::Result;
use crate::growth::{Analysis, Band, Cohort, Component, MeanResidual, Parameter, Prediction, Test, Validation};

/// One feature's predictions for one group or subject.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// The feature's name.
    pub feature: &'a str,
    /// The group's label or the subject's ID.
    pub label: &'a str,
    /// The predictions.
    pub points: &'a [Prediction],
}

/// Writes every table of an analysis.
pub fn write_analysis(folder: &ResultFolder, analysis: &Analysis) -> Result<()> {
    write_tests(folder, analysis)?;
    write_covariance(folder, analysis)?;
    let curves = analysis.curves.iter().map(|curve| Series {
        feature: &analysis.cohort.features[curve.feature],
        label: &curve.group.label,
        points: &curve.points,
    });
    write_predictions(folder, "curves.csv", "group", curves)?;
    write_subjects(folder, analysis)?;
    write_residuals(folder, analysis)?;
    analysis.validation.as_ref().map_or(Ok(()), |validation| write_validation(folder, validation))
}

/// Writes predictions. `label` heads the column of the series' labels.
pub fn write_predictions<'a>(
    folder: &ResultFolder,
    name: &str,
    label: &str,
    series: impl Iterator<Item = Series<'a>>,
) -> Result<()> {
    let header = ["feature", label, "time", "estimate", "lower", "upper", "prediction_lower", "prediction_upper"];
    let header = [&header[..], &["growth_rate", "growth_rate_lower", "growth_rate_upper"]].concat();
    let rows: Vec<_> = series.flat_map(|series| series.points.iter().map(move |point| (series, point))).collect();
    folder.csv(name, &header, rows.len(), |index, row| {
        let (series, point) = rows[index];
        row.text(series.feature).text(series.label).number(point.time).numbers(band_cells(point.curve));
        row.numbers([point.measurement.lower, point.measurement.upper]).numbers(band_cells(point.growth_rate));
    })
}

/// A cohort in which every visit has every feature, as a table with the columns `id`, `time` and the features.
pub fn cohort_csv(cohort: &Cohort, time: &str) -> Vec<u8> {
    let header: Vec<&str> = ["id", time].into_iter().chain(cohort.features.iter().map(String::as_str)).collect();
    let visits =
        cohort.subjects.iter().flat_map(|subject| (0..subject.series[0].len()).map(move |visit| (subject, visit)));
    let visits: Vec<_> = visits.collect();
    let fill = |index: usize, row: &mut Row| {
        let (subject, visit) = visits[index];
        row.text(&subject.id).number(subject.series[0][visit].time);
        row.numbers(subject.series.iter().map(|series| series[visit].value));
    };
    let mut bytes = Vec::new();
    write_csv(&mut bytes, &header, visits.len(), fill).expect("every row is whole, and memory takes any write");
    bytes
}

fn band_cells(band: Band) -> [f64; 3] {
    [band.estimate, band.lower, band.upper]
}

fn write_tests(folder: &ResultFolder, analysis: &Analysis) -> Result<()> {
    let cells = |test: Test| [test.estimate, test.std_error, test.t, test.p_value];
    let header = ["feature", "parameter", "estimate", "std_error", "t", "p_value"];
    folder.csv("parameters.csv", &header, analysis.coefficients.len(), |index, row| {
        let coefficient = &analysis.coefficients[index];
        row.text(&analysis.cohort.features[coefficient.feature]).text(&coefficient.parameter);
        row.numbers(cells(coefficient.test));
    })?;
    let header = ["contrast", "parameter", "estimate", "std_error", "t", "p_value", "df", "p_holm"];
    folder.csv("tests.csv", &header, analysis.contrasts.len(), |index, row| {
        let contrast = &analysis.contrasts[index];
        row.text(&contrast.text).text(contrast.parameter.as_deref().unwrap_or_default());
        row.numbers(cells(contrast.test)).numbers([analysis.fit.estimates.df, contrast.p_holm]);
    })
}

fn write_covariance(folder: &ResultFolder, analysis: &Analysis) -> Result<()> {
    let (variation, features) = (&analysis.fit.variation, &analysis.cohort.features);
    let names: Vec<[&str; 2]> = variation.effects.iter().map(|e| [&features[e.feature], e.parameter.name()]).collect();
    let mut rows: Vec<([&str; 5], Component)> = Vec::new();
    for (&[feature, parameter], &deviation) in names.iter().zip(&variation.deviations) {
        rows.push((["sd", feature, parameter, "", ""], deviation));
    }
    for (i, a) in names.iter().enumerate() {
        for (j, b) in names.iter().enumerate().skip(i + 1) {
            rows.push((["correlation", a[0], a[1], b[0], b[1]], variation.correlations[i][j]));
        }
    }
    for (feature, &noise) in features.iter().zip(&variation.noise) {
        rows.push((["residual_sd", feature, "", "", ""], noise));
    }
    let header = ["kind", "feature", "parameter", "other_feature", "other_parameter", "estimate", "std_error"];
    folder.csv("covariance.csv", &header, rows.len(), |index, row| {
        let (texts, component) = rows[index];
        texts.into_iter().fold(row, Row::text).numbers([component.estimate, component.std_error]);
    })
}

fn write_subjects(folder: &ResultFolder, analysis: &Analysis) -> Result<()> {
    let Cohort { features, subjects, .. } = &analysis.cohort;
    let header = [["subject", "feature", "observations"], Parameter::ALL.map(Parameter::name)].concat();
    folder.csv("subjects.csv", &header, subjects.len() * features.len(), |index, row| {
        let (subject, feature) = (index / features.len(), index % features.len());
        row.text(&subjects[subject].id).text(&features[feature]).integer(subjects[subject].series[feature].len());
        row.numbers(analysis.individuals[subject][feature]);
    })
}

fn write_residuals(folder: &ResultFolder, analysis: &Analysis) -> Result<()> {
    let Cohort { features, subjects, .. } = &analysis.cohort;
    let header = ["subject", "feature", "time", "observed", "fitted", "residual", "population", "population_residual"];
    let header = [&header[..], &["standardised"]].concat();
    folder.csv("residuals.csv", &header, analysis.residuals.len(), |index, row| {
        let one = &analysis.residuals[index];
        row.text(&subjects[one.subject].id).text(&features[one.feature]).numbers([one.time, one.observed]);
        row.numbers([
            one.fitted,
            one.observed - one.fitted,
            one.population,
            one.observed - one.population,
            one.standardised,
        ]);
    })?;
    let header = [
        &["feature", "from", "to", "observations", "residual", "std_error", "p_value"][..],
        &["population_residual", "population_std_error", "population_p_value", "misses"],
    ];
    folder.csv("lack_of_fit.csv", &header.concat(), analysis.stretches.len(), |index, row| {
        let cells = |residual: MeanResidual| [residual.mean, residual.std_error, residual.p_value];
        let stretch = &analysis.stretches[index];
        row.text(&features[stretch.feature]).numbers(stretch.times).integer(stretch.observations);
        row.numbers(cells(stretch.individual)).numbers(cells(stretch.population)).flag(stretch.miss.is_some());
    })
}

fn write_validation(folder: &ResultFolder, Validation { cohort, points, .. }: &Validation) -> Result<()> {
    let header = [
        "subject",
        "feature",
        "time",
        "observed",
        "predicted",
        "prediction_lower",
        "prediction_upper",
        "error",
        "covered",
    ];
    folder.csv("validation.csv", &header, points.len(), |index, row| {
        let point = &points[index];
        row.text(&cohort.subjects[point.subject].id).text(&cohort.features[point.feature]);
        row.numbers([point.time, point.observed]).numbers(band_cells(point.predicted));
        row.number(point.error()).flag(point.is_covered());
    })
}
