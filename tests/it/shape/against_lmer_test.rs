//! Tests at each vertex against lmerTest and `p.adjust`, and the ranking of models against lme4's ML fits.

use longshape::Silent;
use longshape::engine::Engine;
use longshape::shape::{Analysis, Correction, ShapeOptions};
use longshape::simulate::{Cohort, Effects};
use longshape::study::{Response, Study, StudyOptions};
use nalgebra::DMatrix;

use super::{analyse, cohort, displacements, engines, largest, study, study_with};
use crate::support::r_oracle;

/// Runs `script` on the cohort's raw covariates, with the columns of `y` as responses.
fn in_r(script: &str, cohort: &Cohort, study: &Study, y: &DMatrix<f64>, formula: &str) -> Option<Vec<Vec<f64>>> {
    let header = cohort.table().names().into_iter().map(String::from).chain((0..y.ncols()).map(|l| format!("y{l}")));
    let mut lines = vec![header.collect::<Vec<_>>().join(",")];
    for (scan, &row) in study.design.rows.iter().enumerate() {
        let cells = cohort.table().columns().iter().map(|column| column.cell(row).to_owned());
        lines.push(cells.chain(y.row(scan).iter().map(f64::to_string)).collect::<Vec<_>>().join(","));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.join("\n") + "\n").unwrap();
    r_oracle(script, &[file.path().as_ref(), formula.as_ref()])
}

/// The largest differences from lmerTest. Those of df and F are relative.
#[derive(Debug, Default)]
struct Gaps {
    t: f64,
    df: f64,
    p: f64,
    f: f64,
    df2: f64,
    term_p: f64,
    adjusted_p: f64,
}

fn widen(gap: &mut f64, difference: f64) {
    *gap = largest([*gap, difference]);
}

fn compare(subjects: usize, model: &str, within: Option<&str>) {
    let cohort = cohort(subjects, 12, Effects::REFERENCE, 3);
    let mut options = StudyOptions::default();
    options.design.within = within.is_some();
    let study = study_with(&cohort, &format!("putamen ~ {model}"), &options);
    let (y, columns) = (displacements(&study), &study.design.columns);
    let Some(lines) = in_r("lmer_test.R", &cohort, &study, &y, within.unwrap_or(model)) else { return };
    let (boundary, adjusted) = (&lines[2 * y.ncols()], &lines[2 * y.ncols() + 1..]);
    let contrasts = vec![format!("{} - {}", columns[columns.len() - 1], columns[columns.len() - 2])];
    for engine in engines() {
        let tests =
            analyse(&study, &ShapeOptions { contrasts: contrasts.clone(), ..Default::default() }, &engine).tests;
        let mut gaps = Gaps::default();
        for (vertex, lines) in lines.chunks(2).take(y.ncols()).enumerate() {
            assert_eq!([lines[0].len(), lines[1].len()], [4 * tests.columns.len(), 4 * tests.terms.len()]);
            for (test, &[estimate, error, df, p]) in tests.columns.iter().zip(lines[0].as_chunks().0) {
                let found = test.outcomes[vertex];
                widen(&mut gaps.t, largest([found.t() - estimate / error, (found.estimate - estimate) / error]));
                widen(&mut gaps.df, found.df / df - 1.0);
                widen(&mut gaps.p, found.p_value - p);
            }
            for (test, &[f, df1, df2, p]) in tests.terms.iter().zip(lines[1].as_chunks().0) {
                let found = test.outcomes[vertex];
                assert_eq!(test.rank as f64, df1);
                widen(&mut gaps.f, (found.f - f) / (1.0 + f));
                widen(&mut gaps.df2, found.df / df2 - 1.0);
                widen(&mut gaps.term_p, found.p_value - p);
            }
        }
        for (test, expected) in tests.columns.iter().zip(adjusted.chunks(2)) {
            for (vertex, found) in test.outcomes.iter().enumerate() {
                widen(&mut gaps.adjusted_p, found.q_value - expected[0][vertex]);
                // Our correction may be stricter than Holm's of these p-values, and never laxer.
                if test.correction == Correction::Holm {
                    widen(&mut gaps.adjusted_p, (found.p_fwe - expected[1][vertex]).min(0.0));
                }
            }
        }
        println!(
            "{model}, {subjects} subjects, {} singular, {}: {gaps:.7?}",
            boundary.iter().sum::<f64>(),
            engine.name()
        );
        assert!(gaps.t < 4e-4 && gaps.f < 2e-4 && gaps.df < 1.2e-3 && gaps.df2 < 1.1e-3, "{gaps:?}");
        assert!(gaps.p < 2e-4 && gaps.term_p < 2e-4 && gaps.adjusted_p < 2e-4, "{gaps:?}");
    }
}

#[test]
fn the_reference_model_matches_lmer_test() {
    compare(321, "age * (sex + group) + (age | subject)", None);
}

#[test]
fn small_studies_match_lmer_test() {
    compare(40, "age * (sex + group) + (age | subject)", None);
    compare(24, "age + noise + sex * group + (1 | subject)", None);
    compare(40, "age * group + (age || subject)", None);
}

#[test]
fn within_matches_lmer_test_with_each_subjects_mean_age() {
    compare(60, "age * sex + (1 | subject)", Some("age + sex + between + age:sex + between:sex + (1 | subject)"));
}

#[test]
fn every_subsets_aic_and_bic_match_lme4() {
    let cohort = cohort(60, 42, Effects::REFERENCE, 4);
    for random in ["+ (age | subject)", "+ (age || subject)", "+ (1 | subject)", ""] {
        let study = study(&cohort, &format!("volume(putamen) ~ age * sex + noise {random}"));
        let Response::Numbers { values, .. } = &study.response else { unreachable!() };
        let Some(expected) = in_r("subsets.R", &cohort, &study, values, random) else { return };
        let analysis =
            Analysis { study: &study, options: &Default::default(), engine: &Engine::cpu(), observer: &Silent };
        let models = analysis.compare().unwrap().models;
        assert!(models.len() == 16 && models.is_sorted_by_key(|model| model.aic));
        let gap = largest(models.iter().flat_map(|model| {
            let expected = &expected[model.columns[1..].iter().map(|column| 1 << (column - 1)).sum::<usize>()];
            [model.aic - expected[0], model.bic - expected[1]]
        }));
        println!("AIC and BIC with `{random}`: within {gap:.1e}");
        assert!(gap < 1e-4);
    }
}
