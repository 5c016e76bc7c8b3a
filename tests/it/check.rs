//! Studies as users bring them, through `check` and `fit`: the clean result, a result with a remark, or a named cause.

use longshape::mesh::{Mesh, Point};
use longshape::simulate::Template;

use crate::encodings::{NAMES, encode};
use crate::small_study::{FORMULA, SmallStudy, assert_says, tumble};

const VOLUME: &str = "volume(shape) ~ age + (1 | subject)";

fn mirror(point: Point) -> Point {
    Point::new(-point.x, point.y, point.z)
}

fn permute(mesh: &mut Mesh) {
    mesh.vertices = (0..61).map(|index| mesh.vertices[index * 23 % 61]).collect();
}

#[test]
fn a_clean_study_shows_its_cohort_coding_and_memory_and_no_remark() {
    let text = SmallStudy::new().write().accepted(FORMULA, &["--reference", "group=HIGH", "--center", "age=40"]);
    let cohort = ["72 scans of 24 subjects, 3 each", "shape: 61 vertices, 118 triangles", "CTRL         12     36"];
    assert_says(&text, &cohort);
    assert_says(&text, &["centred at 40", "the reference is HIGH", "age:groupCTRL", "MB of memory"]);
    assert!(!["warning", "Dropped", "Outlying", "Notes"].iter().any(|word| text.contains(word)), "{text}");
}

#[test]
fn single_visits_and_two_scans_at_one_visit_are_ordinary() {
    let mut study = SmallStudy::new();
    *study.cell(10, "age") = study.cell(9, "age").clone();
    let text = study.set(10, "visit", "0").only(|row| row != 1 && row != 2).write().accepted(FORMULA, &[]);
    assert!(text.starts_with("70 scans of 24 subjects, 1 to 3 each") && !text.contains("Outlying"), "{text}");
}

#[test]
fn subject_ids_are_text() {
    let study = SmallStudy::new().edit("subject", |row, _| format!("{}{}", ["", "00"][row / 3 % 2], row / 6));
    assert_says(&study.write().accepted(FORMULA, &[]), &["of 24 subjects"]);
}

#[test]
fn rows_with_a_missing_value_are_dropped_with_their_meshes_and_listed() {
    let folder = SmallStudy::new().set(4, "age", "NA").set(7, "shape", "").write();
    folder.put("meshes/s01_1.ply", "a dropped row's mesh is never read");
    let text = folder.accepted(FORMULA, &[]);
    assert_says(&text, &["70 scans", "Dropped rows (2)\n  line 6: no value for age\n  line 9: no value for shape"]);
}

#[test]
fn with_several_structures_the_losses_are_counted_for_each() {
    let study = SmallStudy::new().edit("notes", |row, _| format!("meshes/s{:02}_{}.ply", row / 3, row % 3));
    let folder = study.write();
    folder.put("study.csv", study.set(1, "notes", "").set(5, "notes", "NA").set(8, "shape", "").csv());
    let text = folder.accepted("cbind(shape, notes) ~ age + (1 | subject)", &[]);
    assert_says(&text, &["3 of 72 rows", "shape lacks 1, notes lacks 2", "separate fits"]);
}

#[test]
fn a_few_whole_numbers_are_said_to_be_read_as_a_number() {
    let text = SmallStudy::new().write().accepted("shape ~ age + site + (1 | subject)", &[]);
    assert_eq!(text.matches("factor(site)").count(), 1, "{text}");
}

#[test]
fn scans_far_from_the_cohort_or_from_their_subject_are_named() {
    let mut study = SmallStudy::new().moved(|row, point| if row == 20 { point * 1.6 } else { point });
    study.meshes[31] = study.meshes[60].clone();
    let text = study.write().accepted(FORMULA, &[]);
    assert_says(&text, &["stay in (2)", "line 22: meshes/s06_2.ply lies ", "from the cohort's mean"]);
    assert_says(&text, &["line 33: meshes/s10_1.ply lies ", "from the other scans of subject s10"]);
}

#[test]
fn copies_of_one_shape_have_no_outlier() {
    let mut study = SmallStudy::new();
    study.meshes = vec![study.meshes[0].clone(); 72];
    let text =
        study.moved(|row, point| if row % 9 == 4 { tumble(row, point) } else { point }).write().accepted(FORMULA, &[]);
    assert!(!text.contains("Outlying"), "{text}");
}

#[test]
fn an_open_surface_is_fitted_and_said_to_be_open() {
    let mut study = SmallStudy::new();
    study.meshes.iter_mut().for_each(|mesh| mesh.faces.truncate(100));
    assert_says(&study.write().accepted(FORMULA, &[]), &["the surface is open"]);
}

#[test]
fn a_file_in_two_rows_draws_a_warning_and_one_file_a_subject_is_refused() {
    let folder = SmallStudy::new().write();
    let text = folder.refused("p ~ age + (1 | subject)", &["--mesh", "p=meshes/{subject}_0.ply"]);
    assert_says(&text, &["`p` names one file for all scans of each subject, such as meshes/s00_0.ply"]);
    folder.put("study.csv", SmallStudy::new().set(1, "shape", "meshes/s00_0.ply").csv());
    assert_says(
        &folder.accepted(FORMULA, &[]),
        &["warning: shape: some files stand in more than one row: meshes/s00_0.ply"],
    );
}

#[test]
fn the_options_of_a_fit_are_checked_with_the_meshes() {
    let folder = SmallStudy::new().write();
    folder.accepted(FORMULA, &["--contrast", "age + age:groupHIGH", "--keep", "group", "--at", "group=HIGH", "--tfce"]);
    assert_says(&folder.run(&["check", "study.csv", FORMULA, "--out", "out"], 1), &["holds an earlier result"]);
    folder.run(&["fit", "study.csv", FORMULA], 2);
    folder.put("meshes/s04_1.ply", "");
    let text = folder.refused(FORMULA, &["--contrast", "age:groupLOW", "--keep", "sex", "--at", "group=HIHG"]);
    assert_says(&text, &["4 problems", "groupLOW", "--keep sex", "did you mean `HIGH`", "s04_1.ply"]);
}

#[test]
fn a_level_in_one_row_of_a_joined_table_is_named() {
    let folder = SmallStudy::new().write();
    let rows = (0..24).map(|subject| format!("s{subject:02},{}\n", if subject == 5 { "rihgt" } else { "right" }));
    let text = folder
        .put("hands.csv", format!("subject,hand\n{}", rows.collect::<String>()))
        .accepted("shape ~ hand + (1 | subject)", &["--join", "hands.csv"]);
    assert_says(&text, &["hands.csv, line 7: no other row has hand `rihgt`"]);
}

#[test]
fn compare_reads_a_study_as_fit_does() {
    let folder = SmallStudy::new().set(4, "age", "NA").write();
    let compare = |status| folder.run(&["compare", "study.csv", VOLUME, "--out", "ranking", "--force"], status);
    assert_says(&compare(0), &["71 scans", "line 6: no value for age", "age: time, from"]);
    folder.put("meshes/s04_1.ply", "");
    assert_eq!(compare(1), folder.refused(VOLUME, &[]));
}

#[test]
fn a_table_in_a_legacy_encoding_serves_unless_a_used_text_has_lost_letters() {
    let study = SmallStudy::new();
    let folder = study.write();
    let save = |text: String| folder.put("study.csv", encoding_rs::WINDOWS_1252.encode(&text).0);
    save(study.csv().replace("fine", "déjà vu")).accepted(FORMULA, &[]);
    for (from, to, formula) in [
        ("CTRL", "Contrôle", FORMULA),
        ("s03,", "Müller,", FORMULA),
        ("s03_", "Müller_", FORMULA),
        ("score", "Größe", "Größe ~ age"),
    ] {
        let text = save(study.csv().replace(from, to)).refused(formula, &["--skip-missing"]);
        assert_says(&text, &["is not UTF-8 text; save the table as CSV UTF-8"]);
    }
}

#[test]
fn unaligned_scans_that_are_left_as_they_are_draw_a_warning() {
    let none = ["--align", "none"];
    assert!(!SmallStudy::new().write().accepted(FORMULA, &none).contains("warning"));
    assert_says(&SmallStudy::new().moved(tumble).write().accepted(FORMULA, &none), &["seem not to be aligned"]);
}

#[test]
fn the_rarer_of_ras_and_lps_is_converted() {
    let is_ras = |row: usize| row.is_multiple_of(3);
    let clean = SmallStudy::new().edit("shape", |_, file| file.replace("ply", "ascii-4.2.vtk"));
    let mixed = clean.clone().moved(|row, p| if is_ras(row) { Point::new(-p.x, -p.y, p.z) } else { p });
    let folder = mixed.write();
    for (row, cells) in mixed.rows.iter().enumerate() {
        let title = if is_ras(row) { "3D Slicer output. SPACE=RAS" } else { "3D Slicer output. SPACE=LPS" };
        let file = cells.last().unwrap();
        folder.put(file, std::fs::read_to_string(folder.path(file)).unwrap().replace("title", title));
    }
    assert_says(&folder.accepted(FORMULA, &[]), &["24 scans tagged SPACE=RAS were converted to LPS"]);
    let options = longshape::study::StudyOptions { align: longshape::study::Align::None, ..Default::default() };
    let converted = longshape::study::Study::load(&folder.path("study.csv"), FORMULA, &options, &longshape::Silent);
    let [converted, clean] = [converted, clean.load(FORMULA, &options)].map(Result::unwrap);
    let [converted, clean] = [&converted, &clean].map(crate::small_study::structure);
    assert!(converted.mean.vertices.iter().zip(&clean.mean.vertices).all(|(a, b)| (a - b).norm() < 1e-6));
}

#[test]
fn a_shapeworks_project_says_which_particles_are_used_and_what_became_of_size() {
    let study = SmallStudy::new().without_faces().edit("shape", |_, file| file.replace("ply", "text.particles"));
    let folder = study.write();
    let write_project = |scale: fn(usize) -> f64| {
        let world = study.clone().moved(|row, point| tumble(1, point) * scale(row));
        let records = study.rows.iter().zip(&world.meshes).map(|(row, mesh)| {
            let (local, world) = (&row[9], row[9].replace("text", "world"));
            folder.put(&world, encode(mesh, "text.particles"));
            serde_json::json!({"name": row[0], "age": row[2], "local_particles_1": local, "world_particles_1": world})
        });
        folder.put("study.csv", serde_json::json!({"data": records.collect::<Vec<_>>()}).to_string());
    };
    let check = |column: &str| folder.accepted(&format!("{column} ~ age + (1 | name)"), &[]);
    write_project(|_| 1.0);
    assert_says(&check("world_particles_1"), &["`world_particles_1` is used", "both sets keep size", "--surface"]);
    write_project(|row| 1.0 + row as f64 / 1000.0);
    assert_says(&check("particles"), &["`local_particles_1` is used", "it keeps size"]);
    assert_says(&check("world_particles_1"), &["warning: ", "scaling has removed size", "fit `local_particles_1`"]);
    let left = study.clone().moved(|_, point| mirror(point));
    folder.put(&study.rows[3][9], encode(&left.meshes[3], "text.particles"));
    let text = folder.refused("particles ~ age + (1 | name)", &[]);
    assert_says(&text, &["is mirrored", "if ShapeWorks has reflected it, fit `world_particles_1`"]);
}

#[test]
fn a_surface_must_fit_some_scans_particles() {
    let study = SmallStudy::new();
    let folder = study.clone().without_faces().write();
    folder.put("own.obj", encode(&study.meshes[5], "text.obj"));
    assert_says(&folder.accepted(FORMULA, &["--surface", "own.obj"]), &["the surface is own.obj"]);
    folder.put("other.obj", encode(&Template::named("right_caudate").unwrap().mesh(200).unwrap(), "text.obj"));
    assert_says(&folder.refused(FORMULA, &["--surface", "other.obj"]), &["other.obj: no scan's particles lie on"]);
    assert_says(&folder.refused(FORMULA, &["--surface", "meshes/s00_0.ply"]), &["no faces"]);
    assert_says(&study.write().refused(FORMULA, &["--surface", "own.obj"]), &["1 --surface for 0 shapes"]);
}

#[test]
fn missing_truncated_and_nan_meshes_are_listed_at_once_with_the_tables_problems() {
    let study = SmallStudy::new().moved(|row, point| if row == 8 { point * f64::NAN } else { point });
    let folder = study.clone().set(30, "age", "4O.5").write();
    std::fs::remove_file(folder.path("meshes/s00_0.ply")).unwrap();
    folder.put("meshes/s01_1.ply", &encode(&study.meshes[4], "little.ply")[..1500]);
    let text = folder.refused("shape ~ age + gruop + (1 | subject)", &[]);
    assert_says(&text, &["5 problems", "line 32: `4O.5` in column `age`", "`gruop`", "`group`"]);
    assert_says(&text, &["line 2: meshes/s00_0.ply: the file is missing", "--skip-missing"]);
    assert_says(&text, &["line 6: meshes/s01_1.ply: it is truncated", "line 10: meshes/s02_2.ply: vertex 0", "NaN"]);
}

#[test]
fn skip_missing_drops_and_lists_absent_files_but_not_damaged_ones() {
    let folder = SmallStudy::new().write();
    std::fs::remove_file(folder.path("meshes/s03_1.ply")).unwrap();
    let text = folder.accepted(FORMULA, &["--skip-missing"]);
    assert_says(&text, &["71 scans", "line 12: the file meshes/s03_1.ply is missing"]);
    assert_says(
        &folder.put("meshes/s04_1.ply", "").refused(FORMULA, &["--skip-missing"]),
        &["s04_1.ply: the file is empty"],
    );
    std::fs::remove_dir_all(folder.path("meshes")).unwrap();
    assert_says(&folder.refused(FORMULA, &[]), &["all 72 files of column `shape` are missing"]);
    assert_says(&folder.refused(FORMULA, &["--skip-missing"]), &["no row has a response"]);
}

#[test]
fn only_the_odd_scan_is_blamed_even_if_it_is_the_first() {
    type Spoil = fn(&mut Mesh);
    let cases: [(Spoil, &str); 7] = [
        (|mesh| mesh.vertices.push(Point::zeros()), "has 62 vertices, but"),
        (|mesh| mesh.faces[3] = [0, 30, 60], "not in correspondence"),
        (|mesh| mesh.faces.clear(), "other faces (0 triangles)"),
        (|mesh| mesh.vertices.iter_mut().for_each(|point| *point = mirror(*point)), "is mirrored"),
        (permute, "vertices permuted"),
        (|mesh| mesh.vertices.iter_mut().for_each(|point| *point *= 1000.0), "times larger"),
        (|mesh| mesh.vertices.iter_mut().for_each(|point| *point /= 10.0), "times smaller"),
    ];
    for (spoil, cause) in cases {
        for (row, file) in [(0, "meshes/s00_0.ply (study.csv, line 2)"), (40, "meshes/s13_1.ply (study.csv, line 42)")]
        {
            let mut study = SmallStudy::new();
            spoil(&mut study.meshes[row]);
            assert_says(&study.write().refused(FORMULA, &[]), &[&format!("error: {file}"), cause]);
        }
    }
}

#[test]
fn half_the_scans_mirrored_or_permuted_alike_do_not_hide_in_the_mean() {
    let mirrored = SmallStudy::new().moved(|row, point| if row % 2 == 0 { mirror(point) } else { point }).write();
    let mut permuted = SmallStudy::new();
    permuted.meshes.iter_mut().step_by(2).for_each(permute);
    for align in ["rigid", "similarity", "none"] {
        assert_says(&mirrored.refused(FORMULA, &["--align", align]), &["36 problems", "is mirrored"]);
        assert_says(&permuted.write().refused(FORMULA, &["--align", align]), &["36 problems", "permuted"]);
    }
}

#[test]
fn volumes_need_closed_meshes_in_one_unit_but_no_correspondence() {
    let mut study = SmallStudy::new();
    study.meshes[3] = Template::named("left_putamen").unwrap().mesh(90).unwrap();
    assert_says(&study.write().accepted(VOLUME, &[]), &["not in correspondence, which volumes"]);
    let in_metres = study.clone().moved(|row, point| if row == 3 { point / 1000.0 } else { point });
    assert_says(&in_metres.write().refused(VOLUME, &[]), &["s01_0.ply", "another unit"]);
    study.meshes[5].faces.pop();
    assert_says(&study.write().refused(VOLUME, &[]), &["s01_2.ply on line 7", "not closed"]);
    assert_says(&study.without_faces().write().refused(VOLUME, &[]), &["no faces"]);
}

#[test]
fn a_response_of_the_wrong_kind_is_explained() {
    let folder = SmallStudy::new().set(3, "score", "0").write();
    for (response, cause) in [
        ("shpae", "`shape`"),
        ("log(shape)", "log(volume(shape))"),
        ("volume(score)", "holds numbers"),
        ("cbind(shape, score)", "separately"),
        ("log(score)", "0 in study.csv, line 5"),
    ] {
        assert_says(&folder.refused(&format!("{response} ~ aeg"), &[]), &["2 problems", cause, "`aeg`"]);
    }
}

#[test]
fn a_table_or_design_that_would_mislead_is_refused_by_name() {
    let study = SmallStudy::new;
    let no_high_men = study().only(|row| row / 3 % 4 != 3);
    let cases: [(SmallStudy, &str, &[&str]); 14] = [
        (study().set(6, "age", "-999"), FORMULA, &["line 8: `-999` in column `age`", "code for a missing value"]),
        (study().set(6, "score", "999"), "score ~ age", &["line 8: `999` in column `score`", "9.99e2"]),
        (study().edit("score", |_, _| "5".into()), "score ~ age", &["nothing is left to model"]),
        (
            study().edit("sex", |row, sex| if row % 3 == 0 { sex } else { "" }.into()),
            "shape ~ sex + (1 | subject)",
            &["48 of the 72 rows were dropped first, such as line 3: no value for sex"],
        ),
        (study(), "shape ~ factor(subject) * factor(score) * factor(site)", &["the limit is 1024"]),
        (study().set(6, "score", "1O"), "score ~ age", &["line 8: `1O` in column `score`"]),
        (study().set(6, "group", "ctrl"), FORMULA, &["`ctrl`", "`CTRL`", "letter case"]),
        (study().edit("score", |row, _| (row % 3 * 2).to_string()), "shape ~ visit + score", &["`score`", "visit"]),
        (study().edit("score", |_, _| "5".into()), "shape ~ age + score", &["`score`"]),
        (no_high_men, "shape ~ sex * group + (1 | subject)", &["sex", "M", "HIGH"]),
        (study(), "shape ~ baseline + (baseline | subject)", &["`baseline` never changes within a subject"]),
        (study().only(|row| row % 3 == 0), "shape ~ age + (1 | subject)", &["repeated scans"]),
        (study(), "shape ~ age + (1 | subject) + (1 | site)", &["factor(site)"]),
        (study(), &format!("shape ~ {}age{}", "(".repeat(500), ")".repeat(500)), &["32"]),
    ];
    for (study, formula, parts) in cases {
        assert_says(&study.write().refused(formula, &[]), parts);
    }
}

#[test]
fn a_corpus_that_cannot_fit_in_memory_is_refused_with_its_size_before_it_is_read() {
    let folder = SmallStudy::new().only(|_| false).write();
    folder.put("big.particles", "1 2 3\n".repeat(4_000_000));
    folder.put("study.csv", format!("shape\n{}", "big.particles\n".repeat(100_000)));
    assert_says(&folder.refused("shape ~ 1", &[]), &["100000 scans of 4000000 vertices need 4800.9 GB"]);
}

#[test]
fn headers_that_declare_too_much_and_files_past_a_limit_are_refused() {
    let study = SmallStudy::new();
    let folder = study.write();
    let text = |name| String::from_utf8(encode(&study.meshes[0], name)).unwrap();
    let enlarge = |name| std::fs::File::create(folder.path(name)).unwrap().set_len(2 << 30).unwrap();
    folder.put("meshes/s01_0.ply", text("ascii.ply").replace("vertex 61", "vertex 4000000000"));
    folder.put("meshes/s02_0.ply", text("zlib.vtp").replace("Points=\"61", "Points=\"6000000"));
    enlarge("meshes/s03_0.ply");
    let causes =
        ["3 problems", "declares 4000000000", "past the limit of 5000000", "2147483648 bytes is past the limit"];
    assert_says(&folder.refused(FORMULA, &[]), &causes);
    enlarge("study.csv");
    assert_says(&folder.refused(FORMULA, &[]), &["study.csv: the file is larger than the limit of 512 MiB"]);
}

#[test]
fn any_mix_of_formats_is_one_study() {
    let with_faces = &NAMES[..NAMES.len() - 1];
    let mixed = SmallStudy::new().edit("shape", |row, file| file.replace("ply", with_faces[row % with_faces.len()]));
    assert_eq!(mixed.write().accepted(VOLUME, &[]), SmallStudy::new().write().accepted(VOLUME, &[]));
}

mod samples {
    use longshape::table::Table;

    use super::*;
    use crate::support::sample;

    #[test]
    #[ignore = "needs LONGSHAPE_SAMPLES"]
    fn real_studies_raise_no_false_alarm() {
        let folder = SmallStudy::new().only(|_| false).write();
        let leaves = Table::read(&sample("data/grapevine-leaves/one_leaf_per_year.csv")).unwrap();
        let mut table = "vine,year,leaf\n".to_owned();
        for row in 0..leaves.len() {
            let cell = |name: &str| leaves.column(name).unwrap().cell(row);
            let points = (1..=21).map(|n| format!("{} {} 0\n", cell(&format!("x{n}")), cell(&format!("y{n}"))));
            folder.put(&format!("{row}.particles"), points.collect::<String>());
            table += &format!("{},{},{row}.particles\n", cell("vine"), cell("year"));
        }
        folder.put("leaves.csv", table);
        for (table, formula) in [
            (folder.path("leaves.csv"), "leaf ~ year + (year | vine)"),
            (sample("data/growth-smocc/smocc_200.csv"), "hgt ~ ns(age, 3) + sex + ga + bw + (age | id)"),
            (sample("data/growth-cpp/cpp.csv"), "log(htcm) ~ log(agedays) + sex + gagebrth + (1 | subjid)"),
            (sample("data/condyles-mfsda/subjects.csv"), "mesh ~ cov1 + cov2 + cov3 + cov4 + cov5 + cov6 + cov7"),
            (sample("data/condyles-mfsda/subjects.csv"), "volume(mesh) ~ cov1 + cov2"),
            (sample("formats/shapeworks/left_atrium/left_atrium.swproj"), "particles ~ group_sex"),
            (sample("formats/shapeworks/ellipsoid/ellipsoid.swproj"), "world_particles_1 ~ 1"),
        ] {
            // A volume is never rescaled, and asking for that is rightly warned of.
            for align in ["rigid", "similarity"].into_iter().take(if formula.starts_with("volume") { 1 } else { 2 }) {
                let arguments = [table.to_str().unwrap(), formula, "--align", align, "--out", "out", "--force"];
                let text = folder.run(&[&["check"], &arguments[..]].concat(), 0);
                assert!(!text.contains("warning") && !text.contains("Outlying"), "{text}");
                folder.run(&[&["fit"], &arguments[..]].concat(), 0);
                assert_eq!(folder.summary()["status"]["not_converged"], 0, "{formula}");
            }
        }
    }
}
