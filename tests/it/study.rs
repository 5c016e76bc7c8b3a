//! Alignment, the fitting frame, measures and surfaces, through the library.

use longshape::Silent;
use longshape::design::Response as Formulated;
use longshape::mesh::{Mesh, Point, Surface};
use longshape::simulate::Template;
use longshape::study::{Align, Response, Structure, Study, StudyOptions, row_values};
use longshape::table::Table;
use nalgebra::{Matrix3, Matrix3xX, Rotation3};

use crate::encodings::encode;
use crate::small_study::{FORMULA, SmallStudy, structure, tumble};

fn aligned(study: &SmallStudy, align: Align) -> Structure {
    structure(&study.load(FORMULA, &StudyOptions { align, ..StudyOptions::default() }).unwrap()).clone()
}

/// The largest difference between the means and the deviations, once `other` is multiplied by `unit`.
fn gap(one: &Structure, other: &Structure, unit: f64) -> f64 {
    let means = one.mean.vertices.iter().zip(&other.mean.vertices).map(|(a, b)| (a - b * unit).amax());
    let scans = one.deviations.iter().zip(&other.deviations).map(|(&a, &b)| (f64::from(a) - f64::from(b) * unit).abs());
    means.chain(scans).max_by(f64::total_cmp).unwrap()
}

fn scan_points(structure: &Structure, scan: usize) -> Vec<Point> {
    let deviations = structure.scan(scan).chunks(3).map(|xyz| Point::from_fn(|axis, _| xyz[axis].into()));
    structure.mean.vertices.iter().zip(deviations).map(|(mean, deviation)| mean + deviation).collect()
}

fn centred(points: &[Point]) -> Matrix3xX<f64> {
    let centre = points.iter().sum::<Point>() / points.len() as f64;
    Matrix3xX::from_columns(&points.iter().map(|point| point - centre).collect::<Vec<_>>())
}

/// Kabsch's rotation, by singular value decomposition.
fn kabsch(shape: &Matrix3xX<f64>, target: &Matrix3xX<f64>) -> Matrix3<f64> {
    let svd = (target * shape.transpose()).svd(true, true);
    let (u, v_t) = (svd.u.unwrap(), svd.v_t.unwrap());
    u * Matrix3::from_diagonal(&Point::new(1.0, 1.0, (u * v_t).determinant().signum())) * v_t
}

#[test]
fn alignment_matches_a_textbook_procrustes_analysis_in_double_precision() {
    let study = SmallStudy::new().moved(tumble);
    for align in [Align::Rigid, Align::Similarity] {
        let mut shapes: Vec<_> = study.meshes.iter().map(|mesh| centred(&mesh.vertices)).collect();
        let size = shapes.iter().map(|shape| shape.norm()).sum::<f64>() / 72.0;
        if align == Align::Similarity {
            shapes.iter_mut().for_each(|shape| *shape *= size / shape.norm());
        }
        let mut mean = shapes[40].clone();
        for _ in 0..30 {
            shapes.iter_mut().for_each(|shape| *shape = kabsch(shape, &mean) * &*shape);
            mean = shapes.iter().fold(Matrix3xX::zeros(61), |sum, shape| sum + shape) / 72.0;
        }
        let ours = aligned(&study, align);
        let our_mean = Matrix3xX::from_columns(&ours.mean.vertices);
        let turn = kabsch(&mean, &our_mean);
        assert!((turn * mean - &our_mean).amax() < 2e-7);
        for (scan, shape) in shapes.iter().enumerate() {
            assert!((turn * shape - Matrix3xX::from_columns(&scan_points(&ours, scan))).amax() < 1e-6);
        }
        let scatter = &our_mean * our_mean.transpose();
        assert!((scatter - Matrix3::from_diagonal(&scatter.diagonal())).amax() < 1e-9 * scatter.amax());
        assert!(scatter[(0, 0)] > scatter[(1, 1)] && scatter[(1, 1)] > scatter[(2, 2)]);
    }
}

#[test]
fn pose_offset_and_unit_change_no_coordinate_of_the_fitting_frame() {
    let study = SmallStudy::new();
    let clean = aligned(&study, Align::Rigid);
    assert!(gap(&clean, &aligned(&study.clone().moved(tumble), Align::Rigid), 1.0) < 1e-6);
    assert!(gap(&clean, &aligned(&study.clone().moved(|_, point| point.add_scalar(1e6)), Align::Rigid), 1.0) < 1e-6);
    assert!(gap(&clean, &aligned(&study.clone().moved(|_, point| point / 1e3), Align::Rigid), 1e3) < 1e-6);
}

#[test]
fn the_choice_of_the_first_scan_leaves_no_trace() {
    let clean = aligned(&SmallStudy::new(), Align::Rigid);
    let mut renamed = aligned(&SmallStudy::new().edit("subject", |_, id| id.replace("s00", "z")), Align::Rigid);
    renamed.deviations.rotate_right(3 * 3 * 61);
    assert!(gap(&clean, &renamed, 1.0) < 1e-6);
    assert!((clean.frame.rotation - renamed.frame.rotation).amax() < 1e-7);
}

#[test]
fn row_order_and_thread_count_change_no_bit() {
    let study = SmallStudy::new().moved(tumble);
    let on = |threads, study: &SmallStudy| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let Structure { mean, frame, deviations, .. } = pool.install(|| aligned(study, Align::Rigid));
        (mean, frame, deviations)
    };
    assert!(on(1, &study) == on(5, &study.clone().reversed()));
}

#[test]
fn the_mean_goes_back_to_where_roughly_aligned_scans_lie() {
    let study = SmallStudy::new().moved(|_, point| tumble(5, point));
    let ours = aligned(&study, Align::Rigid);
    assert!((ours.frame.rotation.determinant() - 1.0).abs() < 1e-12);
    for (index, point) in ours.mean.vertices.iter().enumerate() {
        let plain = study.meshes.iter().map(|mesh| mesh.vertices[index]).sum::<Point>() / 72.0;
        assert!((ours.frame.to_input(point) - plain).norm() < 0.02);
    }
}

#[test]
fn without_alignment_scans_stay_as_they_are_and_a_pinned_point_is_constant() {
    let mut study = SmallStudy::new().moved(|_, point| point.add_scalar(1000.0));
    let pinned = study.meshes[9].vertices[4];
    study.meshes.iter_mut().for_each(|mesh| mesh.vertices[4] = pinned);
    let ours = aligned(&study, Align::None);
    assert_eq!((ours.frame.rotation, ours.frame.origin), (Matrix3::identity(), Point::zeros()));
    assert_eq!(ours.mean.vertices[4], pinned);
    for (scan, mesh) in study.meshes.iter().enumerate() {
        assert_eq!(ours.scan(scan)[12..15], [0.0; 3]);
        assert!(scan_points(&ours, scan).iter().zip(&mesh.vertices).all(|(a, b)| (a - b).amax() < 1e-6));
    }
}

#[test]
fn flat_landmarks_stay_exactly_flat_however_they_lie() {
    let flat = SmallStudy::new().without_faces().moved(|_, point| Point::new(point.y, point.z, 0.0));
    let clean = aligned(&flat, Align::Rigid);
    let spin = |row: usize, point| Rotation3::from_euler_angles(0.0, 0.0, row as f64) * point;
    let spun = aligned(&flat.clone().moved(spin), Align::Rigid);
    assert!(spun.mean.vertices.iter().all(|point| spun.frame.to_input(point).z == 0.0));
    let upright = aligned(&flat.clone().moved(|_, point| Point::new(7.3, point.x, point.y)), Align::Rigid);
    let tilted = aligned(&flat.clone().moved(|row, point| tumble(row, point).cast::<f32>().cast()), Align::Rigid);
    for ours in [&clean, &spun, &upright, &tilted] {
        assert!(ours.deviations.chunks(3).all(|xyz| xyz[2] == 0.0));
        assert!(gap(&clean, ours, 1.0) < 2e-5);
    }
}

#[test]
fn a_flat_scan_seen_from_behind_is_turned_over_and_named() {
    let flat = SmallStudy::new().without_faces().moved(|_, point| Point::new(point.y, point.z, 0.0));
    let mixed = flat.clone().moved(|row, point| if row == 0 { Point::new(-point.x, point.y, 0.0) } else { point });
    let study = mixed.load(FORMULA, &StudyOptions::default()).unwrap();
    assert!(gap(&aligned(&flat, Align::Rigid), structure(&study), 1.0) < 1e-6);
    let [note, _] = &study.findings.notes[..] else { panic!("{:?}", study.findings.notes) };
    assert!(note.contains("1 of the 72 flat scans") && note.ends_with("row 1"), "{note}");
}

/// A box with sides `a`, 2 and 3, wound outward.
fn cuboid(a: f64) -> Mesh {
    let corner = |index: u32| Point::new(a * f64::from(index & 1), f64::from(index & 2), 0.75 * f64::from(index & 4));
    let sides = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]];
    let faces = sides.into_iter().flat_map(|[a, b, c, d]| [[a, b, c], [a, c, d]]).collect();
    Mesh { vertices: (0..8).map(corner).collect(), faces }
}

#[test]
fn volumes_and_areas_are_summed_over_structures_in_the_designs_order() {
    let side = |row: usize| 1.0 + row as f64 / 72.0;
    let make = |name: &str, row| {
        let mut mesh = cuboid(if name == "left" { side(row) } else { 1.0 });
        mesh.faces.iter_mut().filter(|_| row % 3 == 0).for_each(|face| face.reverse());
        mesh
    };
    let table = SmallStudy::new().reversed().table();
    let formula = "cbind(volume(left, right), log(area(left)), score) ~ age + (1 | subject)";
    let study = Study::from_meshes(&table, formula, &StudyOptions::default(), make, &Silent).unwrap();
    let Response::Numbers { names, values } = &study.response else { panic!("volumes are numbers") };
    assert_eq!(names, &["volume(left, right)", "log(area(left))", "score"]);
    for (scan, &row) in study.design.rows.iter().enumerate() {
        assert!((values[(scan, 0)] - 6.0 * (side(row) + 1.0)).abs() < 1e-12);
        assert!((values[(scan, 1)] - (12.0 + 10.0 * side(row)).ln()).abs() < 1e-12);
        assert_eq!(values[(scan, 2)].to_string(), table.column("score").unwrap().cell(row));
        assert!(study.measures[1].scans[scan].distance.unwrap() < 1e-9);
    }
}

#[test]
fn each_table_row_gets_its_own_volume_or_none() {
    let folder = SmallStudy::new().only(|_| false).write();
    folder.put("a.obj", encode(&cuboid(1.0), "text.obj")).put("b.obj", encode(&cuboid(1.5), "text.obj"));
    folder.put("heads.csv", "head,height\nb.obj,NA\n,50\na.obj,60\ngone.obj,70\n");
    let (table, responses) =
        (Table::read(&folder.path("heads.csv")).unwrap(), Formulated::parse_list("volume(head), height"));
    let responses = responses.unwrap();
    let found = row_values(&table, &responses, true, &Silent).unwrap();
    assert_eq!(found.values, [[Some(9.0), None, Some(6.0), None], [None, Some(50.0), Some(60.0), Some(70.0)]]);
    assert!(found.notes[0].contains("skipped"));
    assert!(row_values(&table, &responses, false, &Silent).unwrap_err().to_string().contains("gone.obj"));
}

#[test]
fn a_seam_leaves_a_surface_closed_but_a_hole_or_a_flipped_face_does_not() {
    let mut mesh = cuboid(1.0);
    mesh.vertices.push(mesh.vertices[0]);
    mesh.faces[0][0] = 8;
    assert!(mesh.is_closed());
    mesh.faces[11].reverse();
    assert!(!mesh.is_closed());
    mesh.faces.pop();
    assert!(!mesh.is_closed());
}

/// A fine surface, and every eighth of its vertices as particles.
fn surface_with_particles() -> (Mesh, Vec<Point>) {
    let mesh = Template::named("left_putamen").unwrap().mesh(800).unwrap();
    let particles = mesh.vertices.iter().step_by(8).copied().collect();
    (mesh, particles)
}

#[test]
fn a_surface_carries_a_field_through_its_values_and_an_affine_one_exactly() {
    let (mesh, particles) = surface_with_particles();
    let surface = Surface::new(mesh.clone(), &particles).unwrap();
    let wavy = |point: &Point| point.map(f64::sin);
    let carried = surface.carry(&particles.iter().map(wavy).collect::<Vec<_>>());
    assert!(carried.iter().step_by(8).zip(&particles).all(|(value, particle)| (value - wavy(particle)).norm() < 1e-6));
    let affine = |point: &Point| tumble(2, *point).component_mul(&Point::new(1.0, 2.0, -0.5));
    let carried = surface.carry(&particles.iter().map(affine).collect::<Vec<_>>());
    assert!(carried.iter().zip(&mesh.vertices).all(|(value, vertex)| (value - affine(vertex)).norm() < 1e-6));
    assert!(surface.nearest_particles().into_iter().step_by(8).eq(0..100));
    let normals = mesh.normals().into_iter().step_by(8);
    assert!(surface.particle_normals().iter().zip(normals).all(|(ours, theirs)| (ours - theirs).norm() < 1e-9));
}

#[test]
fn a_surface_is_warped_from_the_scan_that_lies_on_it_or_from_the_mean() {
    let (mesh, particles) = surface_with_particles();
    // Stretches about the centre that average out, so that the mean shape is the template.
    let centre = particles.iter().sum::<Point>() / 100.0;
    let stretch = |row: usize, point: Point| centre + (point - centre) * (1.0 + (row as f64 - 35.5) / 200.0);
    let mut study = SmallStudy::new();
    study.meshes.fill(Mesh { vertices: particles, faces: Vec::new() });
    let folder = study.clone().only(|_| false).write();
    let of_scan =
        Mesh { vertices: mesh.vertices.iter().map(|&point| tumble(7, stretch(7, point))).collect(), ..mesh.clone() };
    let cases = [
        (of_scan, study.clone().moved(stretch).moved(tumble), "row 8"),
        (mesh.clone(), study.moved(stretch), "the mean in"),
    ];
    for (given, study, owner) in cases {
        folder.put("surface.ply", encode(&given, "little.ply"));
        let options = StudyOptions { surfaces: vec![folder.path("surface.ply")], ..StudyOptions::default() };
        let study = study.load(FORMULA, &options).unwrap();
        assert!(study.findings.notes[0].contains(owner), "{:?}", study.findings.notes);
        let ours = structure(&study);
        let surface = ours.surface.as_ref().unwrap().mesh();
        assert!(surface.superpose(&mesh).unwrap().distance < 1e-5 && (surface.area() / mesh.area() - 1.0).abs() < 1e-5);
        assert!(surface.vertices.iter().step_by(8).zip(&ours.mean.vertices).all(|(a, b)| (a - b).norm() < 1e-4));
    }
}
