//! What must change no map: the back end, chunks, threads, row order, units, the frame and the reference level.

use std::path::Path;

use longshape::Silent;
use longshape::engine::{Device, Engine, adapters};
use longshape::mesh::{Mesh, Point};
use longshape::shape::{Analysis, Predictor, ShapeFit, ShapeOptions};
use longshape::simulate::{Cohort, Effects, Group, Sex};
use longshape::study::{Study, StudyOptions};
use longshape::table::Table;
use nalgebra::Rotation3;

use super::{FORMULA, analyse, cohort, engines, kept, largest, study, study_with};
use crate::support::gpu;

fn small_cohort() -> Cohort {
    cohort(130, 40, Effects::REFERENCE, 2)
}

fn options() -> ShapeOptions {
    ShapeOptions { flips: 199, tfce: true, ..ShapeOptions::default() }
}

/// The shrunk and the unshrunk change along the normal, for every sex and group.
fn maps(fit: &ShapeFit) -> Vec<f64> {
    let predictor = Predictor::new(&fit.model, 0.95).unwrap();
    let map = |sex: Sex, group: Group| {
        let profile = fit.model.coding.profile(&[("sex", sex.label()), ("group", group.label())]).unwrap();
        let drawing = fit.model.draw(0, &predictor.predict(&profile));
        [drawing.change, drawing.change_reml].concat()
    };
    Sex::ALL.iter().flat_map(|&sex| Group::ALL.iter().flat_map(move |&group| map(sex, group))).collect()
}

/// Requires the same decisions, the same tests of terms, and the same maps once `found`'s are divided by `unit`.
fn assert_same(what: &str, expected: &ShapeFit, found: &ShapeFit, unit: f64, tolerance: f64) {
    let p_values = |fit: &ShapeFit| fit.decisions.iter().map(|one| (one.p_value, one.selection_p)).collect::<Vec<_>>();
    assert_eq!((kept(found), p_values(found)), (kept(expected), p_values(expected)), "{what}");
    let gap = largest(maps(found).iter().zip(maps(expected)).map(|(a, b)| a / unit - b)) / largest(maps(expected));
    println!("{what}: maps within {gap:.1e} of their range");
    assert!(gap <= tolerance, "{what}: {gap}");
    for (expected, found) in expected.tests.terms.iter().zip(&found.tests.terms) {
        for (a, b) in expected.outcomes.iter().zip(&found.outcomes) {
            assert!((a.f - b.f).abs() <= 10.0 * tolerance * (1.0 + a.f), "{what}: {a:?} and {b:?}");
            // One flip in 200 may change sides where it all but ties with the data.
            let slack = if tolerance == 0.0 { 0.0 } else { 0.0051 };
            assert!(largest([a.p_fwe - b.p_fwe, a.p_tfce - b.p_tfce]) <= slack, "{what}: {a:?} and {b:?}");
        }
    }
}

#[test]
fn back_ends_chunks_and_threads_change_no_map() {
    let study = study(&small_cohort(), FORMULA);
    let on_cpu = analyse(&study, &options(), &Engine::cpu());
    assert_eq!(kept(&on_cpu), ["(Intercept)", "age", "sex", "group", "age:group"]);
    for engine in engines() {
        let (name, whole) = (engine.name(), analyse(&study, &options(), &engine));
        assert_same(&name, &on_cpu, &whole, 1.0, 3e-6);
        let engine = engine.with_chunk(37);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let pieces = pool.install(|| analyse(&study, &options(), &engine));
        assert_same(&format!("{name} in chunks, on five threads"), &whole, &pieces, 1.0, 0.0);
        assert_eq!(whole.model.selected, pieces.model.selected);
    }
}

#[test]
fn a_corpus_is_uploaded_once_and_streams_if_it_does_not_fit() {
    let Some(engine) = gpu() else { return };
    let study = study(&small_cohort(), FORMULA);
    let corpus_bytes = 12 * 40 * study.design.rows.len();
    let resident = analyse(&study, &options(), &engine);
    assert_eq!(engine.take_gpu_activity().unwrap().scan_bytes, corpus_bytes);
    let mut engine = engine.with_chunk(48);
    for limit in [corpus_bytes / 2, 0] {
        engine = engine.with_gpu_memory_limit(limit);
        let streamed = analyse(&study, &options(), &engine);
        assert!(engine.take_gpu_activity().unwrap().scan_bytes > 2 * corpus_bytes);
        assert_same(&format!("at most {limit} resident bytes"), &resident, &streamed, 1.0, 0.0);
        assert_eq!(resident.model.selected, streamed.model.selected);
    }
}

#[test]
fn row_order_units_frame_and_reference_level_change_no_map() {
    let cohort = small_cohort();
    let fit = |study: &Study| analyse(study, &options(), &Engine::cpu());
    let expected = fit(&study(&cohort, FORMULA));
    let scans = cohort.scans().len();
    let remade = |source: &(dyn Fn(usize) -> usize + Sync), years: f64, moved: &(dyn Fn(Point) -> Point + Sync)| {
        let cells = |row: usize| {
            let mut cells: Vec<String> =
                cohort.table().columns().iter().map(|column| column.cell(row).into()).collect();
            cells[2] = (cohort.scans()[row].age / years).to_string();
            cells
        };
        let rows = (0..scans).map(source).map(cells).collect();
        let table = Table::from_rows(&cohort.table().names(), rows, Path::new("")).unwrap();
        let mesh = |_: &str, row| {
            let Mesh { vertices, faces } = cohort.mesh(0, source(row));
            Mesh { vertices: vertices.into_iter().map(moved).collect(), faces }
        };
        fit(&Study::from_meshes(&table, FORMULA, &StudyOptions::default(), mesh, &Silent).unwrap())
    };
    let mut shuffled: Vec<usize> = (0..scans).collect();
    shuffled.sort_by_key(|row| row * 7919 % 1009);
    assert_same("row order", &expected, &remade(&|row| shuffled[row], 1.0, &|point| point), 1.0, 0.0);
    let in_metres_and_days = remade(&|row| row, 1.0 / 365.25, &|point| point / 1000.0);
    assert_same("metres and days", &expected, &in_metres_and_days, 1.0 / 365_250.0, 1e-6);
    let in_microns = remade(&|row| row, 100.0, &|point| point * 1000.0);
    assert_same("microns and centuries", &expected, &in_microns, 1e5, 1e-6);
    let turned = |point| Rotation3::from_euler_angles(1.0, -2.0, 0.6) * point + Point::new(500.0, -300.0, 90.0);
    assert_same("frame", &expected, &remade(&|row| row, 1.0, &turned), 1.0, 1e-6);

    let mut recoded = StudyOptions::default();
    recoded.design.references = vec![("group".into(), "MED".into()), ("sex".into(), "M".into())];
    assert_same("reference levels", &expected, &fit(&study_with(&cohort, FORMULA, &recoded)), 1.0, 4e-7);
}

#[test]
fn the_centre_of_a_covariate_changes_no_decision_and_no_prediction() {
    let cohort = cohort(80, 20, Effects::REFERENCE, 2);
    for (formula, within) in [(FORMULA, false), ("putamen ~ age * group + I(age^2) + (age | subject)", true)] {
        let [expected, found] = [Vec::new(), vec![("age".to_owned(), 0.0)]].map(|centers| {
            let mut coding = StudyOptions::default();
            (coding.design.centers, coding.design.within) = (centers, within);
            let fit = analyse(&study_with(&cohort, formula, &coding), &options(), &Engine::cpu());
            let high = fit.model.coding.profile(&[("group", "HIGH"), ("age", "50")]).unwrap();
            let change = Predictor::new(&fit.model, 0.95).unwrap().change(&high);
            (fit.decisions.iter().map(|one| (one.kept(), one.p_value)).collect::<Vec<_>>(), change)
        });
        assert_eq!(found.0, expected.0);
        assert!(largest(found.1.iter().zip(&expected.1).map(|(a, b)| a - b)) < 1e-4 * largest(expected.1));
    }
}

#[test]
fn a_device_lost_at_any_stage_leaves_auto_to_finish_on_the_cpu_and_say_so() {
    let Some(required) = gpu() else { return };
    let study = study(&cohort(130, 12, Effects::REFERENCE, 2), FORMULA);
    let expected = analyse(&study, &options(), &required);
    let submissions = required.take_gpu_activity().unwrap().submission_count;
    for lost_after in [0, submissions / 4, submissions / 2, submissions - 1] {
        let auto = Engine::new(Device::Auto, Some(&adapters()[0].name)).unwrap();
        auto.lose_device_after(lost_after);
        let fit = analyse(&study, &options(), &auto);
        assert_same(&format!("lost after {lost_after} of {submissions}"), &expected, &fit, 1.0, 3e-6);
        assert!(auto.name().starts_with("cpu") && fit.warnings.iter().any(|text| text.contains("finished on the CPU")));
    }
    required.lose_device_after(submissions - 1);
    let outcome = Analysis { study: &study, options: &options(), engine: &required, observer: &Silent }.run();
    assert!(matches!(outcome, Err(longshape::Error::Device(_))));
}
