//! Responses with no noise, or with too little for f32, beside ordinary ones.

use longshape::Silent;
use longshape::engine::{Engine, Status};
use longshape::math::random::{normal, stream};
use longshape::shape::{ShapeFit, ShapeOptions};
use longshape::simulate::Effects;
use longshape::study::{Align, Response, Study, StudyOptions};

use super::{analyse, cohort, engines, kept, study};

#[test]
fn a_vertex_without_noise_leaves_the_shared_prior_as_it_is() {
    for (seed, random_part) in [(1, "1"), (2, "1"), (3, "1"), (4, "age")] {
        let cohort = cohort(60, 20, Effects::REFERENCE, seed);
        let formula = format!("putamen ~ age + sex + ({random_part} | subject)");
        let template = cohort.mesh(0, 0);
        let make_study = |is_frozen: bool| {
            let make_mesh = |_: &str, row: usize| {
                let (scan, mut mesh) = (&cohort.scans()[row], template.clone());
                let (of_subject, of_scan) = (&mut stream(seed, scan.subject as u64), &mut stream(!seed, row as u64));
                for (l, value) in mesh.vertices.iter_mut().flatten().enumerate() {
                    let change = 0.05 * normal(of_scan) - 0.01 * scan.age;
                    *value += 0.2 * normal(of_subject) + if is_frozen && l < 3 { 0.0 } else { change };
                }
                mesh
            };
            let options = StudyOptions { align: Align::None, ..StudyOptions::default() };
            Study::from_meshes(cohort.table(), &formula, &options, make_mesh, &Silent).unwrap()
        };
        let options = ShapeOptions { flips: 99, ..ShapeOptions::default() };
        let expected = analyse(&make_study(false), &options, &Engine::cpu());
        for engine in engines() {
            let actual = analyse(&make_study(true), &options, &engine);
            assert_eq!(actual.model.full.status[..3], [Status::NotConverged; 3]);
            assert!(actual.model.full.noise_variance.iter().all(|&variance| variance > 0.0));
            let (actual, expected) = (&actual.decisions[1], &expected.decisions[1]);
            assert!((actual.precision / expected.precision - 1.0).abs() < 0.05, "{actual:?} for {expected:?}");
            assert!((actual.retained - expected.retained).abs() < 0.01, "{actual:?} for {expected:?}");
        }
    }
}

#[test]
fn a_number_whose_noise_is_below_single_precision_is_tested_alike_on_both_back_ends() {
    let mut study = study(&cohort(60, 20, Effects::REFERENCE, 1), "volume(putamen) ~ age + sex + (age | subject)");
    let Response::Numbers { values, .. } = &mut study.response else { unreachable!() };
    values.column_mut(0).axpy(1e9, &study.design.x.column(1), 1.0);
    let fits: Vec<ShapeFit> =
        engines().iter().map(|engine| analyse(&study, &ShapeOptions::default(), engine)).collect();
    let list_p_values = |fit: &ShapeFit| fit.decisions.iter().map(|decision| decision.p_value).collect::<Vec<_>>();
    assert!(fits.iter().all(|fit| kept(fit) == kept(&fits[0]) && list_p_values(fit) == list_p_values(&fits[0])));
    assert!(kept(&fits[0]).contains(&"age"));
}
