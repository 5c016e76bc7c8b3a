//! Synthetic cohorts have the design, variation and effects that they claim, in memory and on disk.

use std::path::Path;

use longshape::mesh::{Mesh, MeshFile, Point};
use longshape::simulate::{Cohort, CohortOptions, Effects, Group, Patch, Sex, StructureOptions, Template, Variation};
use longshape::table::Table;

use crate::result_folder::contents;
use crate::support::longshape;

/// The reference study without its rigid motions.
fn still(vertices: usize, variation: Variation, effects: Effects) -> CohortOptions {
    CohortOptions { variation, effects, rigid_motion: false, ..CohortOptions::reference(vertices).unwrap() }
}

/// A scan less the template.
fn offsets(cohort: &Cohort, row: usize) -> Vec<Point> {
    difference(&cohort.mesh(0, row), cohort.truth(0).template())
}

fn difference(first: &Mesh, second: &Mesh) -> Vec<Point> {
    first.vertices.iter().zip(&second.vertices).map(|(a, b)| a - b).collect()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn mean_by_area(mesh: &Mesh, values: impl IntoIterator<Item = f64>) -> f64 {
    mesh.vertex_areas().iter().zip(values).map(|(area, value)| area * value).sum::<f64>() / mesh.area()
}

/// The covariance of a coordinate between vertices that lie `distances` apart, over these fields.
fn covariance(mesh: &Mesh, fields: &[Vec<Point>], distances: std::ops::RangeInclusive<f64>) -> f64 {
    let count = mesh.vertices.len();
    let pairs = (0..count).step_by(7).flat_map(|a| (0..count).map(move |b| (a, b)));
    let pairs = pairs.filter(|&(a, b)| distances.contains(&(mesh.vertices[a] - mesh.vertices[b]).norm()));
    mean(pairs.map(|(a, b)| mean(fields.iter().map(|field| field[a].dot(&field[b]) / 3.0))))
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}

#[test]
fn the_cells_are_the_papers_and_none_is_ever_empty() {
    let cells = |subjects| {
        let cohort = Cohort::new(&CohortOptions { subjects, ..CohortOptions::reference(12).unwrap() }).unwrap();
        let count = |cell| cohort.scans().iter().filter(|s| s.visit == 1 && (s.sex, s.group) == cell).count();
        Sex::ALL.map(|sex| Group::ALL.map(|group| count((sex, group)))).concat()
    };
    assert_eq!(cells(321), [66, 36, 41, 66, 42, 13, 14, 43]);
    assert_eq!(cells(3210), [660, 360, 410, 660, 420, 130, 140, 430]);
    for subjects in 8..50 {
        let sizes = cells(subjects);
        assert!(sizes.iter().sum::<usize>() == subjects && !sizes.contains(&0), "{sizes:?}");
    }
}

#[test]
fn subjects_are_seen_two_to_six_times_a_year_apart() {
    let cohort = Cohort::new(&CohortOptions::reference(12).unwrap()).unwrap();
    let scans = cohort.scans();
    assert_eq!(cohort.table().names(), ["subject", "visit", "age", "sex", "group", "noise", "putamen"]);
    assert_near(scans.len() as f64, 4.0 * 321.0, 80.0);
    assert_near(mean(scans.iter().map(|scan| scan.noise.powi(2))), 1.0, 0.12);
    assert!(scans.iter().all(|scan| (20.0..=75.0).contains(&scan.age)));
    for visits in scans.chunk_by(|a, b| a.subject == b.subject) {
        assert!((2..=6).contains(&visits.len()));
        visits.windows(2).for_each(|pair| assert_near(pair[1].age - pair[0].age, 1.0, 0.201));
    }
    let ages = cohort.table().column("age").unwrap().numbers().unwrap();
    assert!(ages.into_iter().eq(scans.iter().map(|scan| Some(scan.age))));
}

#[test]
fn each_kind_of_variation_has_its_size_and_smoothness() {
    let none = Variation::NONE;
    let kinds = [
        (Variation { intercept: 0.8, ..none }, 0.8_f64, 1.0),
        (Variation { slope: 0.02, ..none }, 0.02, 1.0),
        (Variation { noise: 0.15, ..none }, 0.15, 2.0 / 3.0),
    ];
    for (variation, deviation, smooth_share) in kinds {
        let cohort = Cohort::new(&CohortOptions { visits: 1..=1, ..still(600, variation, Effects::NONE) }).unwrap();
        let field = |row: usize| {
            let time = if variation.slope > 0.0 { cohort.scans()[row].age - cohort.centre_age() } else { 1.0 };
            offsets(&cohort, row).iter().map(|offset| offset / (deviation * time)).collect()
        };
        let fields: Vec<Vec<Point>> = (0..321).map(field).collect();
        let at = |distances| covariance(cohort.truth(0).template(), &fields, distances);
        assert_near(at(0.0..=0.0), 1.0, 0.04);
        for distance in [2.0_f64, 9.0, 30.0] {
            assert_near(at(distance - 0.2..=distance + 0.2), smooth_share * (-(distance / 9.0).powi(2)).exp(), 0.04);
        }
    }
}

#[test]
fn without_noise_each_subject_moves_along_a_line() {
    let options = still(42, Variation { noise: 0.0, ..Variation::REFERENCE }, Effects::REFERENCE);
    let cohort = Cohort::new(&CohortOptions { subjects: 8, visits: 3..=3, ..options }).unwrap();
    let rate = |row: usize| {
        let years = cohort.scans()[row + 1].age - cohort.scans()[row].age;
        difference(&cohort.mesh(0, row + 1), &cohort.mesh(0, row))[5] / years
    };
    for first in (0..24).step_by(3) {
        assert!((rate(first) - rate(first + 1)).norm() < 1e-5);
    }
}

#[test]
fn scans_without_variation_are_the_true_shapes_and_change_as_the_truth_says() {
    let effects = Effects { patch: Some(Patch::REFERENCE), ..Effects::REFERENCE };
    let cohort = Cohort::new(&CohortOptions { subjects: 8, ..still(100, Variation::NONE, effects) }).unwrap();
    let truth = cohort.truth(0);
    for (row, scan) in cohort.scans().iter().enumerate() {
        assert_eq!(cohort.mesh(0, row), truth.mean_shape(scan.sex, scan.group, scan.age));
        let in_a_year = difference(&truth.mean_shape(scan.sex, scan.group, scan.age + 1.0), &cohort.mesh(0, row));
        assert!(in_a_year.iter().zip(truth.change(scan.group)).all(|(seen, said)| (seen - said).norm() < 1e-12));
    }
}

#[test]
fn broad_effects_have_the_stated_means_and_contraction_grows_with_risk() {
    let cohort = Cohort::new(&CohortOptions::reference(600).unwrap()).unwrap();
    let (truth, template) = (cohort.truth(0), cohort.truth(0).template());
    let height = |sex, group| {
        let offsets = difference(&truth.mean_shape(sex, group, cohort.centre_age()), template);
        mean_by_area(template, offsets.iter().zip(template.normals()).map(|(offset, normal)| offset.dot(&normal)))
    };
    assert_near(height(Sex::Male, Group::Ctrl), 0.5, 1e-9);
    assert_near(height(Sex::Female, Group::Med), -0.5, 1e-9);

    let mut milder = vec![0.0; 600];
    for (group, expected) in Group::ALL.into_iter().zip([-0.02, -0.035, -0.05, -0.07]) {
        let rates = truth.normal_change(group);
        assert_near(mean_by_area(template, rates.clone()), expected, 1e-9);
        assert!(mean(rates.iter().map(|rate| (rate / expected - 1.0).powi(2))).sqrt() > 0.4);
        assert!(rates.iter().zip(&milder).all(|(rate, milder)| rate < milder));
        milder = rates;
    }
}

#[test]
fn the_change_less_its_rigid_part_neither_shifts_nor_turns() {
    let cohort = Cohort::new(&CohortOptions::reference(100).unwrap()).unwrap();
    let (truth, vertices) = (cohort.truth(0), &cohort.truth(0).template().vertices);
    let left = truth.change_less_rigid(Group::High);
    assert!(left.iter().sum::<Point>().norm() < 1e-9);
    assert!(left.iter().zip(vertices).map(|(change, at)| at.cross(change)).sum::<Point>().norm() < 1e-9);
    // What was taken away stretches no distance.
    let taken: Vec<Point> = truth.change(Group::High).iter().zip(&left).map(|(all, left)| all - left).collect();
    assert!((1..100).all(|v| (taken[v] - taken[v - 1]).dot(&(vertices[v] - vertices[v - 1])).abs() < 1e-9));
}

#[test]
fn a_patch_is_one_tenth_of_the_surface_in_one_piece_and_one_group() {
    for template in Template::ALL {
        let mesh = template.mesh(Template::DEFAULT_VERTICES).unwrap();
        let effects = Effects { patch: Some(Patch::REFERENCE), ..Effects::NONE };
        let options = CohortOptions { effects, ..CohortOptions::on(vec![StructureOptions::new("s", mesh.clone())]) };
        let cohort = Cohort::new(&options).unwrap();
        let (truth, patch) = (cohort.truth(0), cohort.truth(0).patch());
        assert_near(mean_by_area(&mesh, patch.iter().map(|&inside| f64::from(inside))), 0.1, 0.001);
        assert!(truth.normal_change(Group::High).into_iter().eq(patch.iter().map(|&p| if p { -0.08 } else { 0.0 })));
        assert!(truth.normal_change(Group::Med).iter().all(|&rate| rate == 0.0));

        let inside = |face: &[u32; 3]| face.iter().filter(|&&vertex| patch[vertex as usize]).count();
        let edges = mesh.faces.iter().map(|face| [0, 0, 1, 3][inside(face)]).sum::<usize>() / 2;
        let faces = mesh.faces.iter().filter(|face| inside(face) == 3).count();
        assert_eq!(patch.iter().filter(|&&p| p).count() + faces, edges + 1, "Euler's formula for a disc");
    }
}

#[test]
fn a_trend_between_birth_cohorts_changes_no_subject() {
    let effects = Effects { birth_cohort: -0.03, ..Effects::NONE };
    let cohort = Cohort::new(&CohortOptions { subjects: 8, ..still(42, Variation::NONE, effects) }).unwrap();
    let template = cohort.truth(0).template();
    for (row, scan) in cohort.scans().iter().enumerate() {
        assert_eq!(cohort.mesh(0, row), cohort.mesh(0, row + 1 - scan.visit));
        let heights = offsets(&cohort, row).into_iter().zip(template.normals()).map(|(offset, n)| offset.dot(&n));
        assert_near(mean_by_area(template, heights), -0.03 * (scan.first_age - cohort.centre_age()), 1e-9);
    }
}

#[test]
fn motion_moves_a_scan_and_leaves_its_shape() {
    let options = still(42, Variation::REFERENCE, Effects::REFERENCE);
    let resting = Cohort::new(&options).unwrap().mesh(0, 3);
    let moved = Cohort::new(&CohortOptions { rigid_motion: true, ..options }).unwrap().mesh(0, 3);
    assert!((moved.centroid() - resting.centroid()).norm() > 0.1);
    assert_near(moved.signed_volume(), resting.signed_volume(), 1e-8);
    assert_near(moved.area(), resting.area(), 1e-8);
}

#[test]
fn structures_vary_independently_and_one_may_be_unaffected() {
    let mut options = still(42, Variation::REFERENCE, Effects::NONE);
    options.structures.push(StructureOptions { strength: 0.0, ..options.structures[0].clone() });
    let without_effects = Cohort::new(&options).unwrap();
    assert_eq!(without_effects.structures(), ["putamen", "putamen_2"]);
    assert_ne!(without_effects.mesh(0, 0), without_effects.mesh(1, 0));
    let with_effects = Cohort::new(&CohortOptions { effects: Effects::REFERENCE, ..options }).unwrap();
    assert_ne!(with_effects.mesh(0, 0), without_effects.mesh(0, 0));
    assert_eq!(with_effects.mesh(1, 0), without_effects.mesh(1, 0));
}

fn simulate(folder: &Path, arguments: &str) -> assert_cmd::assert::Assert {
    longshape().current_dir(folder).arg("simulate").args(arguments.split(' ')).assert()
}

#[test]
fn the_files_hold_the_cohort_in_either_encoding() {
    let root = tempfile::tempdir().unwrap();
    let cohort = Cohort::new(&CohortOptions { subjects: 9, seed: 5, ..CohortOptions::reference(42).unwrap() }).unwrap();
    for encoding in ["", " --ascii"] {
        simulate(root.path(), &format!("--out c --force --subjects 9 --vertices 42 --seed 5{encoding}")).success();
        let table = Table::read(&root.path().join("c/study.csv")).unwrap();
        assert_eq!(table.len(), cohort.scans().len());
        for row in 0..table.len() {
            let (read, made) = (Mesh::read(&table.column("putamen").unwrap().path(row).unwrap()), cohort.mesh(0, row));
            assert_eq!(read.as_ref().unwrap().faces, made.faces);
            assert!(difference(&read.unwrap(), &made).iter().all(|error| error.norm() < 1e-5));
        }
    }
    let truth: serde_json::Value = serde_json::from_slice(&contents(root.path())[Path::new("c/truth.json")]).unwrap();
    assert_eq!(truth["options"]["effects"]["age_by_group"][2], -0.05);
    assert_eq!(truth["structures"][0]["change_maps"][3]["file"], "truth/putamen_HIGH.ply");
    let [ply, vtk] = ["ply", "vtk"].map(|kind| Mesh::read(&root.path().join(format!("c/truth/putamen_HIGH.{kind}"))));
    assert_eq!(ply.unwrap(), vtk.unwrap());
}

#[test]
fn the_seed_changes_the_files_and_the_thread_count_does_not() {
    let root = tempfile::tempdir().unwrap();
    let files = |more: &str| {
        let common = "--out c --force --subjects 20 --vertices 42 --patch --template putamen --template Left-Caudate";
        simulate(root.path(), &format!("{common} {more}")).success();
        contents(root.path())
    };
    let one_thread = files("--threads 1");
    assert!(one_thread.contains_key(Path::new("c/meshes/left_caudate/S20_1.ply")));
    assert!(files("--threads 3") == one_thread && files("--seed 2") != one_thread);
}

#[test]
fn a_template_in_metres_or_without_faces_gives_a_sound_cohort() {
    let root = tempfile::tempdir().unwrap();
    let mut mesh = Template::LeftPutamen.mesh(200).unwrap();
    mesh.vertices.iter_mut().for_each(|vertex| *vertex /= 1000.0);
    mesh.faces.clear();
    MeshFile::new(&mesh).write_ply(&mut std::fs::File::create(root.path().join("my-points.ply")).unwrap()).unwrap();
    let run = simulate(root.path(), "--out c --subjects 8 --no-motion --template my-points.ply").success();
    assert!(String::from_utf8_lossy(&run.get_output().stderr).contains("multiplied by"));
    let scan = Mesh::read(&root.path().join("c/meshes/my_points/S1_1.ply")).unwrap();
    assert!(scan.faces.is_empty());
    assert_near(mean(difference(&scan, &mesh).iter().map(Point::norm)), 0.0015, 0.001);
}

#[test]
fn bad_options_are_named_and_write_nothing() {
    let root = tempfile::tempdir().unwrap();
    simulate(root.path(), "--out kept --subjects 8 --vertices 12").success();
    let before = contents(root.path());
    for (arguments, cause) in [
        ("--out c --subjects 7", "7 subjects"),
        ("--out c --vertices 11", "11 vertices"),
        ("--out c --visits 6-2", "6 to 2 visits"),
        ("--out c --noise-sd -1", "noise's standard deviation is -1"),
        ("--out c --birth-cohort inf", "size is inf"),
        ("--out c --template putaman", "putamen"),
        ("--out kept --force --template kept/truth/putamen_LOW.ply", "an input of this run"),
    ] {
        let run = simulate(root.path(), arguments).code(1);
        assert!(String::from_utf8_lossy(&run.get_output().stderr).contains(cause), "{run:?}");
    }
    assert!(contents(root.path()) == before);
}
