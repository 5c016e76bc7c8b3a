//! A study saved in another way gives the result of the clean one, through the real binary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use longshape::mesh::Point;
use longshape::study::StudyOptions;

use crate::encodings::NAMES;
use crate::result_folder::contents;
use crate::small_study::{FORMULA, Folder, SmallStudy, assert_says, structure, tumble};

/// The clean study's table as other programs save it.
fn spreadsheet_variants(study: &SmallStudy) -> Vec<(&'static str, String)> {
    let clean = study.csv();
    let with_commas = study.clone().edit("age", |_, age| age.replace('.', "~"));
    let with_commas = with_commas.edit("baseline", |_, age| age.replace('.', "~")).csv();
    let unused = |row: usize, _: &str| ["NA", "n/a", "NaN", ""][row % 4].to_owned();
    vec![
        ("rows in another order", study.clone().reversed().csv()),
        ("semicolons and decimal commas", with_commas.replace(',', ";").replace('~', ",")),
        (
            "quotes round every cell",
            clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        ),
        ("tabs", clean.replace(',', "\t")),
        ("spaces, as in qdec", clean.replace(',', "  ")),
        ("a byte order mark and CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("empty rows", clean.replace("s03,0", "\n,,,,,,,,,\ns03,0") + "\n\n"),
        ("a title", format!("Putamen study,,,,,,,,,\n\n{clean}")),
        ("spaces round cells", clean.replace(',', " , ")),
        ("names in capitals", clean.replace("age,", "AGE,").replace("subject", "Subject").replace("shape", "Shape")),
        ("Windows separators", clean.replace('/', "\\")),
        ("gaps in unused columns", study.clone().edit("notes", unused).edit("site", unused).csv()),
    ]
}

/// What `check` prints, and each file of the fit but those that name the table's lines or the time taken.
fn outcome_with(folder: &Folder, options: &[&str]) -> (String, BTreeMap<PathBuf, Vec<u8>>) {
    let text = folder.accepted(FORMULA, options);
    let mut files = contents(&folder.path("out"));
    files.retain(|name, _| !["summary.json", "measures.csv", "report.html"].map(Path::new).contains(&name.as_path()));
    assert!(files.contains_key(Path::new("model.npz")) && files.contains_key(Path::new("change/shape_HIGH.ply")));
    (text, files)
}

fn outcome(folder: &Folder) -> (String, BTreeMap<PathBuf, Vec<u8>>) {
    outcome_with(folder, &[])
}

#[test]
fn spreadsheet_variants_change_no_bit() {
    let study = SmallStudy::new();
    let folder = study.write();
    let clean = outcome(&folder);
    for (variant, table) in spreadsheet_variants(&study) {
        let found = outcome(folder.put("study.csv", table));
        assert_eq!(found.0, clean.0, "{variant}");
        assert!(found == clean, "{variant}");
    }
}

#[test]
fn spreadsheet_variants_of_a_growth_table_give_the_same_parameters() {
    let study = SmallStudy::new();
    let size = |row: usize, _: &str| {
        let age: f64 = study.rows[row][2].parse().unwrap();
        let asymptote = 1000.0 + (row / 3 * 5 % 13 * 10) as f64;
        format!("{:.0}", asymptote / (1.0 + 2.0 * (-0.25 * (age - 30.0)).exp()) + (row * 7 % 11) as f64)
    };
    let study = study.clone().edit("score", size);
    let folder = study.clone().only(|_| false).write();
    let parameters = |table: String| {
        let command = "growth study.csv --subject subject --time age --features score --origin 30 --curve logistic \
                       --random asymptote --out growth --force";
        folder.put("study.csv", table).run(&command.split(' ').collect::<Vec<_>>(), 0);
        std::fs::read_to_string(folder.path("growth/parameters.csv")).unwrap()
    };
    let clean = parameters(study.csv());
    for (variant, table) in spreadsheet_variants(&study) {
        assert_eq!(parameters(table), clean, "{variant}");
    }
}

#[test]
fn mixed_formats_and_faces_wound_or_listed_otherwise_give_the_clean_result() {
    let clean = SmallStudy::new();
    // OBJ and `.m` declare no type, so their nine digits are not rounded to single precision.
    let typed: Vec<&str> = NAMES.into_iter().filter(|name| !name.starts_with("text")).collect();
    let mut mixed = clean.clone().edit("shape", |row, file| file.replace("ply", typed[row % typed.len()]));
    mixed.meshes.iter_mut().step_by(2).flat_map(|mesh| &mut mesh.faces).for_each(|face| face.reverse());
    mixed.meshes[7].faces.reverse();
    let [found, clean] = [&mixed, &clean].map(|study| fitted(study, &[]));
    assert_eq!(found.array::<f64>("estimate"), clean.array::<f64>("estimate"));
    // The normals are sums over the faces, so their order shows in the last digit.
    assert_scaled("t", &found.numbers("tests.csv", "t"), &clean.numbers("tests.csv", "t"), |_| 1.0, 1e-6);
    assert_same_findings("formats", &found, &clean, 1.0);
    assert!(structure(&mixed.load(FORMULA, &StudyOptions::default()).unwrap()).mean.signed_volume() > 0.0);
}

#[test]
fn a_table_of_subjects_and_a_pattern_stand_in_for_columns() {
    let study = SmallStudy::new();
    let folder = study.write();
    let clean = outcome(&folder);
    let pick = |header: &str, columns: &[usize], step: usize| {
        let line =
            |row: &Vec<String>| columns.iter().map(|&column| &*row[column]).collect::<Vec<_>>().join("\t") + "\n";
        header.to_owned() + &study.rows.iter().step_by(step).map(line).collect::<String>()
    };
    folder.put("study.csv", pick("subject\tvisit\tage\n", &[0, 1, 2], 1));
    folder.put("participants.tsv", pick("subject\tgroup\n", &[0, 4], 3));
    let options = ["--join", "participants.tsv", "--mesh", "shape=meshes/{subject}_{visit}.ply"];
    assert!(outcome_with(&folder, &options) == clean);

    // As in BIDS, the table of subjects has the age at the first scan. Columns that are not used may disagree.
    folder.put("study.csv", pick("subject\tvisit\tage\tnotes\n", &[0, 1, 2, 8], 1));
    folder.put("participants.tsv", pick("subject\tage\tgroup\tnotes\n", &[0, 3, 4, 5], 3));
    let (text, files) = outcome_with(&folder, &options);
    assert!(files == clean.1);
    assert_says(&text, &["`age` is read from study.csv, which has it for each scan, and not from participants.tsv"]);
}

#[test]
fn a_workbook_gives_the_clean_result() {
    let study = SmallStudy::new();
    let folder = study.write();
    let clean = outcome(&folder);
    assert!(outcome(folder.put("study.csv", crate::table::workbook(&[("data", &study.csv())], ""))) == clean);
}

#[test]
fn a_qdec_table_gives_the_clean_result() {
    let study = SmallStudy::new();
    let folder = study.write();
    folder.fit(FORMULA, &[]);
    let clean = folder.array::<f64>("estimate");
    folder.put("study.csv", study.csv().replace("subject", "fsid-base").replace("notes", "fsid").replace(',', " "));
    folder.fit("shape ~ age * group + (age | fsid-base)", &[]);
    assert_eq!(folder.array::<f64>("estimate"), clean);
}

/// A model with terms that stay and terms that go.
const WIDE: &str = "shape ~ age * (group + sex) + (age | subject)";

/// Asserts that each of `found` is `clean` times `factor`, to within `tolerance` of the largest.
#[track_caller]
fn assert_scaled(what: &str, found: &[f64], clean: &[f64], factor: impl Fn(usize) -> f64, tolerance: f64) {
    assert!(found.len() == clean.len() && !clean.is_empty(), "{what}");
    let largest = clean.iter().filter(|value| value.is_finite()).fold(0.0, |most: f64, value| most.max(value.abs()));
    for (index, (found, clean)) in found.iter().zip(clean).enumerate() {
        let near = (found / factor(index) - clean).abs() <= tolerance * largest;
        assert!(near || found.is_nan() && clean.is_nan(), "{what} {index}: {found} for {clean}");
    }
}

/// Asserts that two results have the same selection, the same tests of terms, and the same maps of change but for `unit`.
#[track_caller]
fn assert_same_findings(case: &str, found: &Folder, clean: &Folder, unit: f64) {
    for column in ["term", "kept", "selection_p"] {
        assert_eq!(found.texts("covariates.csv", column), clean.texts("covariates.csv", column), "{case}: {column}");
    }
    for column in ["p_value", "q_value", "p_fwe"] {
        let [found, clean] = [found, clean].map(|folder| folder.numbers("term_tests.csv", column));
        // One flip of a thousand may fall on the other side of a statistic.
        assert_scaled(
            &format!("{case}: {column}"),
            &found,
            &clean,
            |_| 1.0,
            if column == "p_fwe" { 1.5e-3 } else { 1e-4 },
        );
    }
    let [found, clean] = [found, clean].map(|folder| {
        let mut maps = folder.summary()["change_maps"].as_array().unwrap().clone();
        maps.sort_by_key(|map| map["file"].to_string());
        let changes =
            maps.iter().flat_map(|map| ["mean_change", "least_change", "greatest_change"].map(|name| &map[name]));
        changes.map(|change| change.as_f64().unwrap()).collect::<Vec<_>>()
    });
    assert_scaled(&format!("{case}: maps"), &found, &clean, |_| unit, 1e-4);
}

fn fitted(study: &SmallStudy, options: &[&str]) -> Folder {
    let folder = study.write();
    folder.fit(WIDE, options);
    folder
}

/// Double precision, so that a change of pose or unit loses no digit in the files.
fn in_double(study: SmallStudy) -> SmallStudy {
    study.edit("shape", |_, file| file.replace("ply", "double.obj"))
}

#[test]
fn units_offsets_and_poses_change_no_test_and_only_the_unit_of_estimates() {
    let study = in_double(SmallStudy::new());
    let clean = fitted(&study, &[]);
    assert_eq!(clean.texts("covariates.csv", "kept")[4..], ["true", "false"]);
    let in_days = study.clone().edit("age", |_, age| (age.parse::<f64>().unwrap() * 365.25).to_string());
    let moved = |to: fn(usize, Point) -> Point| study.clone().moved(to);
    for (case, study, length, time) in [
        ("days", in_days, 1.0, 365.25),
        ("metres", moved(|_, point| point / 1000.0), 1e-3, 1.0),
        ("offset", moved(|_, point| point.add_scalar(1000.0)), 1.0, 1.0),
        ("rigid motions", moved(tumble), 1.0, 1.0),
    ] {
        let found = fitted(&study, &[]);
        assert_same_findings(case, &found, &clean, length / time);
        // The columns are the intercept, age, groupHIGH, sexM, and the last two times age.
        let unit = |index: usize| length / if [1, 4, 5].contains(&(index % 6)) { time } else { 1.0 };
        for name in ["estimate", "std_error", "reml_estimate", "reml_std_error"] {
            let arrays = [&found, &clean].map(|folder| folder.array::<f64>(name));
            for column in 0..6 {
                let [found, clean] =
                    arrays.each_ref().map(|all| all[column..].iter().step_by(6).copied().collect::<Vec<_>>());
                assert_scaled(&format!("{case}: {name} {column}"), &found, &clean, |_| unit(column), 1e-4);
            }
        }
    }
}

#[test]
fn another_reference_level_changes_no_selection_and_no_map() {
    let study = SmallStudy::new();
    let (clean, found) = (fitted(&study, &[]), fitted(&study, &["--reference", "group=HIGH", "--reference", "sex=M"]));
    assert_same_findings("reference", &found, &clean, 1.0);
    let slope = |folder: &Folder| folder.array::<f64>("estimate")[4..].iter().step_by(6).copied().collect::<Vec<_>>();
    assert_scaled("age:group", &slope(&found), &slope(&clean), |_| -1.0, 1e-4);
}
