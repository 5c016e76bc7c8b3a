//! Sign flips on both back ends against dense algebra: the kernels, selection, family-wise p-values and TFCE.

use std::sync::Arc;

use longshape::Silent;
use longshape::engine::{
    Engine, FlipRequest, FlipStatistics, FlipTotal, ResponseSet, Responses, ScoreMap, Signs, SummarySpace,
};
use longshape::math::random::{normal, stream};
use longshape::shape::{Correction, Reason, ShapeOptions};
use longshape::simulate::{Cohort, CohortOptions, Effects, Patch, StructureOptions, Template};
use longshape::study::Response;
use nalgebra::{DMatrix, DVector};
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::dense::{enhance, flip_statistics, tail, whitener, whole_shape_p};
use super::{FORMULA, analyse, cohort, coordinates, displacements, engines, kept, largest, named, study};

#[test]
fn the_kernels_match_plain_sums_at_every_edge_of_their_tiles() {
    const RANKS: [usize; 5] = [1, 3, 2, 6, 17];
    const COLUMN_COUNT: usize = 19;
    let (mut random, engines) = (stream(1, 0), engines());
    for (subjects, flips, width, maps) in [
        (1, 0, 1, true),
        (29, 63, 33, true),
        (60, 64, 16, false),
        (61, 15, 100, true),
        (321, 130, 17, false),
        (9, 1100, 3, true),
        (8, 3, 1100, true),
    ] {
        // With one scan for each subject and no random column, the summaries are the scans.
        let (signs, rows) = (Signs::new(subjects, 0..flips, 7), Vec::from_iter((0..subjects).map(|row| row..row + 1)));
        let ones = DMatrix::from_element(subjects, 1, 1.0);
        let space = Arc::new(SummarySpace::new(&[&ones], &DMatrix::zeros(subjects, 0), &rows, true).unwrap());
        let mut draw = |rows, columns, sd: f64| DMatrix::from_fn(rows, columns, |_, _| sd * normal(&mut random));
        let (y, basis_weights) = (draw(subjects, width, 1.0), draw(subjects, COLUMN_COUNT, 1.0));
        let tests = RANKS.map(|rank| ScoreMap {
            weights: draw(subjects, rank, 1.0),
            overlaps: (0..rank).map(|_| draw(subjects, COLUMN_COUNT, 0.06 / (subjects as f64).sqrt())).collect(),
        });
        let (excluded, map_count) = (Vec::from_iter((0..width).map(|l| l == 2)), if maps { signs.count() } else { 1 });
        let request = FlipRequest {
            set: ResponseSet::Columns,
            excluded: &excluded,
            signs: &signs,
            basis_weights: &basis_weights,
            tests: &tests.each_ref(),
            map_count,
        };
        let flip = |engine: &Engine| {
            let corpus = engine.upload_responses(&space, Responses::from_matrix(&y, false)).unwrap();
            corpus.compute_flip_statistics(&request, &Silent).unwrap()
        };
        let results: Vec<Vec<FlipStatistics>> = engines.iter().map(flip).collect();
        for (index, (ScoreMap { weights, overlaps }, rank)) in tests.iter().zip(RANKS).enumerate() {
            let compute_scores =
                |j: usize| DMatrix::from_diagonal(&weights.column(j)) * &y - &overlaps[j] * basis_weights.tr_mul(&y);
            let scores: Vec<DMatrix<f64>> = (0..rank).map(compute_scores).collect();
            let sum_squares = |l: usize| scores.iter().map(|own| own.column(l).norm_squared()).sum::<f64>();
            let scales: Vec<f64> =
                (0..width).map(|l| f64::from(!excluded[l]) * (rank as f64 / sum_squares(l)).sqrt()).collect();
            for flip in 0..signs.count() {
                let f = DVector::from_fn(subjects, |subject, _| signs.get_sign(flip, subject));
                let sums = DMatrix::from_fn(rank, width, |j, l| scores[j].column(l).dot(&f) * scales[l]);
                let c = DMatrix::from_columns(&overlaps.iter().map(|own| own.tr_mul(&f)).collect::<Vec<_>>());
                let factor = (DMatrix::identity(rank, rank) - c.tr_mul(&c)).cholesky().unwrap();
                let z = factor.l().solve_lower_triangular(&sums).unwrap();
                let close = |found: f64, expected: f64| (found - expected).abs() <= 1e-4 * (1.0 + expected.abs());
                for FlipStatistics { totals, maps } in results.iter().map(|results| &results[index]) {
                    let place = format!("{subjects} subjects, rank {rank}, flip {flip}");
                    assert!(
                        close(totals[flip].sum as f64 * f64::from(FlipTotal::SUM_UNIT), z.norm_squared()),
                        "{place}"
                    );
                    let maximum = largest(z.column_iter().map(|z| z.norm_squared()));
                    assert!(close(totals[flip].maximum.into(), maximum), "{place}");
                    for l in (0..width).filter(|_| flip < map_count) {
                        let expected = if rank == 1 { z[(0, l)] } else { z.column(l).norm() };
                        assert!(close(maps[flip * width + l].into(), expected), "{place}");
                    }
                }
            }
        }
    }
}

#[test]
fn selection_follows_the_dense_recipe() {
    let (engines, options) = (engines(), ShapeOptions { flips: 199, seed: 5, ..ShapeOptions::default() });
    let weak = Effects { sex: 0.3, age_by_group: [0.0, 0.0, -0.03], birth_cohort: 0.01, ..Effects::NONE };
    for (seed, effects) in [Effects::NONE, weak, Effects::REFERENCE].into_iter().enumerate() {
        let study = study(&cohort(130, 20, effects, seed as u64), FORMULA);
        let (design, terms) = (&study.design, &study.design.terms);
        let fits: Vec<_> = engines.iter().map(|engine| analyse(&study, &options, engine)).collect();
        let whitener = whitener(design, &fits[0].model.full);
        let (x, y) = (&whitener * &design.x * &design.from_contrasts, &whitener * coordinates(&study));
        let signs = Signs::new(design.subjects.len(), 0..options.flips, options.seed);
        let p_value = |term: usize, model: &[usize]| {
            let others: Vec<usize> =
                model.iter().filter(|&&other| other != term).flat_map(|&other| terms[other].columns.clone()).collect();
            let tested = x.columns_range(terms[term].columns.clone()).into_owned();
            whole_shape_p(&flip_statistics(design, x.select_columns(&others), &tested, &y, &signs))
        };

        let mut model: Vec<usize> = (0..terms.len()).collect();
        let in_full: Vec<Option<f64>> = model.iter().map(|&term| (term > 0).then(|| p_value(term, &model))).collect();
        let mut deciding = vec![None; terms.len()];
        loop {
            let inside =
                |a: usize, b: usize| a != b && terms[a].variables.iter().all(|v| terms[b].variables.contains(v));
            let open = model[1..].iter().filter(|&&term| !model.iter().any(|&other| inside(term, other)));
            let tested: Vec<(usize, f64)> = open.map(|&term| (term, p_value(term, &model))).collect();
            tested.iter().for_each(|&(term, p)| deciding[term] = Some(p));
            match tested.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((weakest, p)) if p > 0.05 => model.retain(|&term| term != weakest),
                _ => break,
            }
        }
        let between = &whitener * design.between_columns().unwrap();
        let within_between_p = whole_shape_p(&flip_statistics(design, x.clone(), &between, &y, &signs));
        for fit in &fits {
            assert_eq!(kept(fit), model.iter().map(|&term| &terms[term].name).collect::<Vec<_>>());
            assert_eq!(fit.decisions.iter().map(|decision| decision.p_value).collect::<Vec<_>>(), in_full);
            assert_eq!(fit.decisions.iter().map(|decision| decision.selection_p).collect::<Vec<_>>(), deciding);
            assert_eq!(fit.within_between_p, Some(within_between_p));
        }
    }
}

#[test]
fn family_wise_p_values_and_tfce_match_brute_force_over_two_structures() {
    let structures = [Template::RightPutamen, Template::LeftCaudate]
        .map(|template| StructureOptions::new(template.name(), template.mesh(18).unwrap()));
    let effects = Effects { sex: 0.3, patch: Some(Patch::REFERENCE), ..Effects::NONE };
    let cohort =
        Cohort::new(&CohortOptions { subjects: 130, effects, ..CohortOptions::on(structures.into()) }).unwrap();
    let study = study(&cohort, "cbind(right_putamen, left_caudate) ~ age * group + sex + (age | subject)");
    let (design, Response::Shapes(structures)) = (&study.design, &study.response) else { unreachable!() };
    let areas: Vec<f64> = structures.iter().flat_map(|structure| structure.mean.vertex_areas()).collect();
    let faces = structures[1].mean.faces.iter().map(|face| face.map(|corner| corner + 18));
    let faces: Vec<[u32; 3]> = faces.chain(structures[0].mean.faces.clone()).collect();

    const CONTRAST: &str = "age:groupHIGH - age:groupLOW";
    let options = ShapeOptions { flips: 99, tfce: true, contrasts: vec![CONTRAST.into()], ..ShapeOptions::default() };
    let fits: Vec<_> = engines().iter().map(|engine| analyse(&study, &options, engine)).collect();
    let whitener = whitener(design, &fits[0].model.tested.estimates);
    let (x, y) = (&whitener * &design.x, &whitener * displacements(&study));
    let signs = Signs::new(design.subjects.len(), 0..options.flips, options.seed);
    let at = |name: &str| design.columns.iter().position(|column| column == name).unwrap();
    // Once LOW's column is shared by HIGH, HIGH's own coefficient is the difference of the two.
    let mut shared = x.clone();
    shared.set_column(at("age:groupLOW"), &(x.column(at("age:groupLOW")) + x.column(at("age:groupHIGH"))));
    let sum_coded = &x * &design.from_contrasts;
    for (name, is_term, x, first, rank) in [
        ("sexM", false, &x, at("sexM"), 1),
        ("age:groupHIGH", false, &x, at("age:groupHIGH"), 1),
        (CONTRAST, false, &shared, at("age:groupHIGH"), 1),
        ("age", true, &sum_coded, at("age"), 1),
        ("age:group", true, &sum_coded, at("age:groupHIGH"), 3),
    ] {
        let z =
            flip_statistics(design, x.clone().remove_columns(first, rank), &x.columns(first, rank).into(), &y, &signs);
        let maxima: Vec<f64> = z.row_iter().map(|z| z.amax()).collect();
        let enhanced: Vec<Vec<f64>> = z.row_iter().map(|z| enhance(z.transpose().as_slice(), &areas, &faces)).collect();
        let enhanced_maxima: Vec<f64> = enhanced.iter().map(|map| DVector::from_column_slice(map).max()).collect();
        for fit in &fits {
            let test = named(if is_term { &fit.tests.terms } else { &fit.tests.columns }, name);
            assert_eq!((test.correction, test.outcomes.len()), (Correction::Flips, 36));
            for (vertex, outcome) in test.outcomes.iter().enumerate() {
                let expected = enhanced[0][vertex];
                assert_eq!(outcome.p_fwe, tail(&maxima, z[(0, vertex)].abs()), "{name} at {vertex}");
                assert!((outcome.tfce - expected).abs() < 1e-3 * (1.0 + expected), "{name} at {vertex}");
                assert_eq!(outcome.p_tfce, tail(&enhanced_maxima, expected), "{name} at {vertex}");
            }
        }
    }
}

#[test]
fn a_large_effect_in_a_level_of_three_subjects_is_kept_and_corrected_by_holm() {
    // With 16 subjects there are three in MED.
    let cohort = cohort(16, 20, Effects { group: [0.0, 3.0, 0.0], ..Effects::NONE }, 1);
    let study = study(&cohort, "putamen ~ age + group + (1 | subject)");
    let cells = study.design.cells();
    assert_eq!(cells.iter().find(|cell| cell.profile.label() == "MED").unwrap().subjects, 3);
    for engine in engines() {
        let fit = analyse(&study, &ShapeOptions::default(), &engine);
        assert!(matches!(fit.decisions[2].reason, Reason::TooFewSubjects(_)), "{:?}", fit.decisions[2]);
        assert!(fit.warnings.iter().any(|warning| warning.starts_with("group is kept untested")));
        assert!(fit.decisions[2].retained > 0.7);
        let test = named(&fit.tests.columns, "groupMED");
        assert_eq!(test.correction, Correction::Holm);
        assert!(test.outcomes.iter().any(|outcome| outcome.p_fwe < 0.01));
    }
}

#[test]
fn holm_corrects_the_larger_of_a_vertexs_own_p_value_and_that_under_shared_weights() {
    let study = study(&cohort(24, 40, Effects::REFERENCE, 1), "putamen ~ age * group + (age | subject)");
    let (design, fit) = (&study.design, analyse(&study, &ShapeOptions::default(), &Engine::cpu()));
    let fits = &fit.model.tested.estimates;
    let whitener = whitener(design, fits);
    let (x, y) = (&whitener * &design.x, displacements(&study));
    let estimator = x.tr_mul(&x).try_inverse().unwrap() * x.transpose() * &whitener;
    for (test, first) in [(named(&fit.tests.terms, "age:group"), 5), (named(&fit.tests.columns, "age:groupLOW"), 6)] {
        let weights = estimator.rows(first, test.rank);
        let larger = |vertex: usize| {
            let mut covariance = DMatrix::from_diagonal_element(y.nrows(), y.nrows(), fits.noise_variance[vertex]);
            for rows in design.subjects.iter().map(|subject| &subject.rows) {
                let (z, mut block) =
                    (design.z.rows_range(rows.clone()), covariance.view_range_mut(rows.clone(), rows.clone()));
                block += z * fits.covariance_of_subjects(vertex) * z.transpose();
            }
            let (estimate, own) = (weights * y.column(vertex), test.outcomes[vertex]);
            let square = estimate.dot(&(weights * covariance * weights.transpose()).lu().solve(&estimate).unwrap());
            FisherSnedecor::new(test.rank as f64, own.df).unwrap().sf(square / test.rank as f64).max(own.p_value)
        };
        let p_values: Vec<f64> = (0..40).map(larger).collect();
        let scaled = |p: f64| (p * 40.0 * tail(&p_values, p)).min(1.0);
        let holm = |p: f64| largest(p_values.iter().filter(|&&other| other <= p).map(|&other| scaled(other)));
        assert!(test.correction == Correction::Holm && test.outcomes.iter().any(|outcome| outcome.p_fwe < 1.0));
        assert!(largest(test.outcomes.iter().zip(&p_values).map(|(outcome, &p)| outcome.p_fwe - holm(p))) < 1e-6);
    }
}
