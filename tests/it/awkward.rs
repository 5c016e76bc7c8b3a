//! Awkward but valid studies through the real `fit`: variances of nil, bare particles, and users' text in the result.

use longshape::engine::Status;
use longshape::mesh::{Mesh, Point};
use nalgebra::{DMatrix, DVector};

use crate::encodings::encode;
use crate::result_folder::contents;
use crate::small_study::{FORMULA, SmallStudy, assert_says};

#[test]
fn no_variance_between_subjects_gives_least_squares_and_the_status_singular() {
    // Each subject's errors sum to zero, so subjects differ less than the noise alone would have them.
    let age = |study: &SmallStudy, row: usize| study.rows[row][2].parse::<f64>().unwrap();
    let study = SmallStudy::new();
    let score = |row: usize| 20.0 + 0.5 * age(&study, row) + [1.0, -3.0, 2.0][(row + row / 3) % 3];
    let folder = study.clone().edit("score", |row, _| score(row).to_string()).write();
    assert_says(&folder.fit("score ~ age + (1 | subject)", &["--center", "age=0"]), &["1 singular"]);
    assert_eq!(folder.summary()["status"]["singular"], 1);

    let x = DMatrix::from_fn(72, 2, |row, column| age(&study, row).powi(column as i32));
    let y = DVector::from_fn(72, |row, _| score(row));
    let inverse = x.tr_mul(&x).try_inverse().unwrap();
    let estimates = &inverse * x.tr_mul(&y);
    let variance = (y - &x * &estimates).norm_squared() / 70.0;
    for column in 0..2 {
        let [estimate, error] = ["estimate", "std_error"].map(|name| folder.numbers("coefficients.csv", name)[column]);
        assert!((estimate / estimates[column] - 1.0).abs() < 1e-8);
        assert!((error / (variance * inverse[(column, column)]).sqrt() - 1.0).abs() < 1e-8);
    }
}

#[test]
fn a_constant_coordinate_has_its_status_and_leaves_the_others_alone() {
    let study = SmallStudy::new();
    let mut pinned = study.clone();
    pinned.meshes.iter_mut().for_each(|mesh| mesh.vertices[4].y = study.meshes[0].vertices[4].y);
    let [clean, folder] = [study.write(), pinned.write()];
    clean.fit(FORMULA, &["--align", "none"]);
    assert_says(&folder.fit(FORMULA, &["--align", "none"]), &["1 constant"]);
    assert_eq!(folder.array::<u8>("status")[13], Status::Constant as u8);
    assert_eq!(folder.texts("covariates.csv", "kept"), clean.texts("covariates.csv", "kept"));
    for name in ["reml_estimate", "reml_std_error"] {
        let (found, clean) = (folder.array::<f64>(name), clean.array::<f64>(name));
        let others = found.chunks(4).zip(clean.chunks(4)).enumerate().filter(|&(coordinate, _)| coordinate != 13);
        others.for_each(|(_, (found, clean))| assert_eq!(found, clean));
    }
    assert!(folder.array::<f64>("estimate").iter().all(|estimate| estimate.is_finite()));
    assert!(folder.numbers("tests.csv", "p_value").iter().all(|p| (0.0..=1.0).contains(p)));
}

#[test]
fn growth_that_never_levels_off_is_said_to_have_no_identified_asymptote() {
    let study = SmallStudy::new();
    let size = |row: usize, _: &str| {
        let age: f64 = study.rows[row][2].parse().unwrap();
        ((5.0 * age - 100.0) * (1.0 + (row / 3 % 5) as f64 / 50.0) + (row * 7 % 5) as f64).to_string()
    };
    let command =
        "growth study.csv --subject subject --time age --features score --origin 30 --random asymptote --out out";
    let text = study.clone().edit("score", size).write().run(&command.split(' ').collect::<Vec<_>>(), 0);
    assert_eq!(text.matches("asymptote is not identified").count(), 1, "{text}");
}

#[test]
fn particles_are_drawn_as_points_or_on_the_surface_that_is_given() {
    let study = SmallStudy::new();
    let [meshes, folder] = [study.write(), study.clone().without_faces().write()];
    meshes.fit(FORMULA, &[]);
    let map = |folder: &crate::small_study::Folder| Mesh::read(&folder.path("out/change/shape_HIGH.ply")).unwrap();

    assert_eq!(folder.fit(FORMULA, &[]).matches("--surface").count(), 1);
    assert_eq!(map(&folder), Mesh { faces: Vec::new(), ..map(&meshes) });
    let file = std::fs::read(folder.path("out/change/shape_HIGH.ply")).unwrap();
    assert_says(&String::from_utf8_lossy(&file), &["uchar red", "float dx"]);

    // One scan's surface with a further vertex in the middle of a face, which must stay near it.
    let mut surface = study.meshes[5].clone();
    let middle = |mesh: &Mesh| {
        study.meshes[5].faces[0].iter().map(|&corner| mesh.vertices[corner as usize]).sum::<Point>() / 3.0
    };
    let [a, b, c] = surface.faces.swap_remove(0);
    surface.vertices.push(middle(&surface));
    surface.faces.extend([[a, b, 61], [b, c, 61], [c, a, 61]]);
    folder.put("scan.vtk", encode(&surface, "binary-5.1.vtk")).fit(FORMULA, &["--surface", "scan.vtk"]);
    let drawn = map(&folder);
    assert!(drawn.same_faces(&surface) && (drawn.vertices[61] - middle(&drawn)).norm() < 0.3);
    assert!(drawn.vertices.iter().zip(&map(&meshes).vertices).all(|(a, b)| (a - b).norm() < 1e-4));
    assert_eq!(folder.numbers("tests.csv", "t").len(), meshes.numbers("tests.csv", "t").len());
}

#[test]
fn users_text_stays_text_in_file_names_tables_and_the_report() {
    const LEVELS: [&str; 4] = ["..", "a/b", "=1+1", "<img src=x>"];
    let study = SmallStudy::new().edit("group", |row, _| LEVELS[row / 3 % 4].into());
    let folder = study.edit("subject", |_, id| format!("@{id}</script>")).write();
    let before = contents(&folder.path(""));
    for response in ["shape", "volume(shape)"] {
        folder.fit(&format!("{response} ~ age * group + (1 | subject)"), &[]);
        let (result, rest): (std::collections::BTreeMap<_, _>, _) =
            contents(&folder.path("")).into_iter().partition(|(name, _)| name.starts_with("out"));
        assert!(rest == before);
        let maps = result.keys().filter(|name| name.parent().unwrap().ends_with("change"));
        assert_eq!(maps.count(), if response == "shape" { 2 * LEVELS.len() } else { 0 });
        for (name, bytes) in &result {
            match name.extension().and_then(|extension| extension.to_str()) {
                Some("csv") => {
                    let records = csv::Reader::from_reader(&bytes[..]).into_records();
                    assert!(
                        records.map(Result::unwrap).all(|row| row.iter().all(|cell| !cell.starts_with(['=', '@']))),
                        "{name:?}"
                    );
                }
                Some("html") => assert!(
                    !["<img src=x", "s00</script>"].iter().any(|raw| String::from_utf8_lossy(bytes).contains(raw))
                ),
                _ => {}
            }
        }
    }
    assert!(folder.texts("trajectories.csv", "group").contains(&"'=1+1".into()));
}

#[cfg(target_os = "linux")]
#[test]
fn files_whose_names_are_not_utf8_are_fitted() {
    use std::os::unix::ffi::OsStrExt;
    let study = SmallStudy::new();
    let folder = study.clone().without_faces().write();
    let [table, subjects, surface] =
        [&b"\xe9tude.csv"[..], b"\xe2ges.csv", b"c\xf4te.obj"].map(std::ffi::OsStr::from_bytes);
    let ids = (0..24).map(|subject| format!("s{subject:02},{subject}\n")).collect::<String>();
    for (name, bytes) in [
        (table, study.csv().into()),
        (subjects, format!("subject,n\n{ids}").into()),
        (surface, encode(&study.meshes[0], "text.obj")),
    ] {
        std::fs::write(folder.path("").join(name), bytes).unwrap();
    }
    let mut command = crate::support::longshape();
    command.current_dir(folder.path("")).arg("fit").arg(table).args([FORMULA, "--out", "out", "--device", "cpu"]);
    command.arg("--join").arg(subjects).arg("--surface").arg(surface).assert().success();
    assert_eq!(folder.summary()["options"]["join"][0], "\u{fffd}ges.csv");
}

#[test]
fn time_is_the_likeliest_slope_and_a_doubtful_choice_is_named() {
    let folder = SmallStudy::new().write();
    let fit = |formula| (folder.fit(formula, &[]), folder.summary()["time"].clone());
    assert_eq!(fit("shape ~ age + (score + age || subject)").1, "age");
    assert_eq!(fit("shape ~ age + score + (score + age || subject)").1, "age");
    assert_says(&fit("shape ~ sex + (age | subject)").0, &["`age` is taken as time, but is in no fixed term"]);
    assert_says(&fit("shape ~ score + (1 | subject)").0, &["no change is reported", "--time score"]);
    assert!(!fit("shape ~ baseline + (1 | subject)").0.contains("--time"));
}

#[test]
fn a_model_without_time_predicts_no_change_rather_than_a_change_of_nil() {
    let folder = SmallStudy::new().write();
    folder.fit("score ~ baseline + (1 | subject)", &[]);
    folder.run(&["predict", "out", "--at", "baseline=35", "--out", "out/numbers"], 0);
    assert_eq!(folder.texts("numbers/predictions.csv", "change_upper"), [""]);
    assert!(folder.numbers("numbers/predictions.csv", "credible_upper")[0].is_finite());

    let folder = SmallStudy::new().write();
    folder.fit("shape ~ baseline + (1 | subject)", &[]);
    assert_says(&folder.run(&["predict", "out", "--at", "baseline=35", "--out", "frames"], 0), &["no time"]);
    let file = std::fs::read(folder.path("frames/shape_baseline=35_0000.ply")).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(file.contains("credible_lower") && !file.contains("change"));
}

#[test]
fn a_centre_outside_the_data_is_an_extrapolation_unless_it_is_overridden() {
    let folder = SmallStudy::new().write();
    folder.fit("score ~ age + (1 | subject)", &["--within", "--center", "age=0"]);
    assert_says(&folder.run(&["predict", "out", "--at", "age=40"], 0), &["mean(age) = 0 lies outside the data"]);
    assert!(!folder.run(&["predict", "out", "--for-subject", "s03"], 0).contains("outside"));
}

#[test]
fn numbers_that_cannot_be_fitted_or_do_not_suit_the_options_are_named() {
    let folder = SmallStudy::new().edit("site", |row, _| (1e4 * (row * row % 13) as f64).to_string()).write();
    let text =
        folder.run(&["fit", "study.csv", "cbind(score, baseline) ~ age + sex + (age | subject)", "--out", "out"], 1);
    assert_says(&text, &["the fit of `baseline` did not converge"]);
    let text = folder.fit("cbind(score, site) ~ age + (1 | subject)", &["--tfce"]);
    assert_says(&text, &["times as widely as `score`", "--tfce has no effect"]);
    assert_says(&folder.fit("volume(shape) ~ age + (1 | subject)", &["--align", "similarity"]), &["does not rescale"]);
}
