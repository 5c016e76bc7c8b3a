//! `--test`, and the factors with many levels that are a nuisance without it.

use serde_json::{Value, json};

use super::{Bench, assert_all_close, mean};
use crate::small_study::assert_says;

const SHAPE: &str = "c/sites.csv 'putamen ~ age * group + site + (1 | subject)' --device cpu --flips 99";
const VOLUME: &str = "c/sites.csv 'volume(putamen) ~ age * group + site + (1 | subject)' --flips 99";
const INTERACTION: &str = "c/sites.csv 'putamen ~ age * (site + group) + (1 | subject)' --device cpu --flips 99";
const EVERY_TERM: &str = "--test (Intercept) --test age --test group --test site --test age:group";
const NOTE: &str = "site is treated as a nuisance";
const CONTRAST: &str = "siteB - siteC";

/// A synthetic cohort in `c/sites.csv`, with subjects at the sites A, B, C and so on.
fn simulate_sites(site_count: usize) -> Bench {
    let bench = Bench::with_cohort("");
    let rows = bench.rows("c/study.csv");
    let mut lines = vec!["subject,age,group,putamen,site".to_owned()];
    for (index, scans) in rows.chunk_by(|a, b| a["subject"] == b["subject"]).enumerate() {
        let site = char::from(b'A' + (index / 2 % site_count) as u8);
        let cells = scans.iter().map(|row| ["subject", "age", "group", "putamen"].map(|name| row[name].as_str()));
        lines.extend(cells.map(|cells| format!("{},{site}", cells.join(","))));
    }
    bench.write("c/sites.csv", &lines.join("\n"));
    bench
}

/// The cells of one column of a CSV file, without repeats.
fn list_distinct(bench: &Bench, file: &str, column: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    bench.rows(file).into_iter().map(|row| row[column].clone()).filter(|cell| seen.insert(cell.clone())).collect()
}

fn read_array(bench: &Bench, directory: &str, name: &str) -> Vec<f64> {
    bench.npz(directory).array(name).unwrap().values
}

/// The JSON that the scripts of a report read.
fn read_viewer(bench: &Bench, directory: &str) -> Value {
    let page = bench.read(&format!("{directory}/report.html"));
    let (_, rest) = page.split_once("<script id=\"study\" type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// The names of the viewer's effects, each of which must point at the tests of its own name.
fn verify_effects(viewer: &Value) -> Vec<&str> {
    let get_test_name = |index: &Value| &viewer["tests"][index.as_u64().unwrap() as usize]["name"];
    let effects = viewer["effects"].as_array().unwrap();
    for effect in effects {
        assert!(effect["isContrast"] == true || *get_test_name(&effect["test"]) == effect["name"]);
        assert!(effect["columns"].as_array().unwrap().iter().all(|column| *get_test_name(&column[2]) == column[0]));
    }
    effects.iter().map(|effect| effect["name"].as_str().unwrap()).collect()
}

#[test]
fn a_nuisance_gets_no_test_or_map_and_leaves_the_other_tests_unchanged() {
    let bench = simulate_sites(20);
    let printed = bench.run(&format!("fit {SHAPE} --out r")).out;
    assert_eq!(printed.matches(NOTE).count(), 1, "{printed}");
    assert_says(&printed, &["`--test site` tests it"]);
    assert_says(&bench.run(&format!("check {SHAPE}")).out, &[NOTE]);
    assert!(!bench.run(&format!("fit {SHAPE} {EVERY_TERM} --out all")).out.contains("nuisance"));

    let columns = list_distinct(&bench, "r/tests.csv", "column");
    assert_eq!([columns.len(), list_distinct(&bench, "all/tests.csv", "column").len()], [8, 8 + 19]);
    assert_eq!(list_distinct(&bench, "r/term_tests.csv", "term"), ["age", "group", "age:group"]);
    for file in ["tests.csv", "term_tests.csv"] {
        let mut expected = bench.rows(&format!("all/{file}"));
        expected.retain(|row| !row.values().any(|cell| cell.starts_with("site")));
        assert_eq!(bench.rows(&format!("r/{file}")), expected);
    }
    assert_eq!(bench.listed("r", "effect_maps", "name").len(), 8 + 3);
    assert_eq!(std::fs::read_dir(bench.path("r/effects")).unwrap().count(), 2 * (8 + 3));
    assert_eq!(read_array(&bench, "r", "reml_estimate"), read_array(&bench, "all", "reml_estimate"));
    let get_min_df = |vertex: usize| {
        columns.iter().map(|column| bench.cells("r/tests.csv", column, "df")[vertex]).fold(f64::INFINITY, f64::min)
    };
    assert_all_close(&read_array(&bench, "r", "normal_df"), &Vec::from_iter((0..20).map(get_min_df)), 1e-12);

    assert_eq!(bench.json("r/summary.json")["nuisance_terms"], json!(["site"]));
    assert_eq!(verify_effects(&read_viewer(&bench, "r")), ["age", "group", "age:group"]);
    assert_says(&bench.read("r/report.html"), &["over 12 levels (site) were treated as a nuisance"]);
}

#[test]
fn a_nuisance_has_one_untested_decision_and_a_flat_prior_under_every_rule() {
    let bench = simulate_sites(20);
    for rule in ["calibrated", "paper", "none"] {
        bench.run(&format!("fit {VOLUME} --select {rule} --out {rule}"));
        let table = bench.read(&format!("{rule}/covariates.csv"));
        assert_eq!(table.matches("\nsite").count(), 1, "{table}");
        let rows = bench.rows(&format!("{rule}/covariates.csv"));
        let site = rows.iter().find(|row| row["term"] == "site").unwrap();
        assert_eq!(["p_value", "selection_p", "reason"].map(|name| &site[name]), ["", "", "kept, as a nuisance"]);
        assert_eq!(["precision", "retained"].map(|name| site[name].parse::<f64>().unwrap()), [0.0, 1.0]);
    }
    bench.run(&format!("compare {VOLUME} --out ranking"));
    let ranking = bench.rows("ranking/ranking.csv");
    assert_eq!(ranking.len(), 1 << 7);
    assert!(ranking.iter().all(|row| row["columns"].matches("site").count() == 19));
}

#[test]
fn only_factors_with_over_twelve_levels_are_a_nuisance() {
    for (site_count, expected) in [(12, false), (13, true)] {
        assert_eq!(simulate_sites(site_count).run(&format!("check {VOLUME}")).out.contains(NOTE), expected);
    }
}

#[test]
fn the_test_option_restricts_tests_and_maps_but_not_selection_or_intervals() {
    let bench = simulate_sites(20);
    bench.run(&format!("fit {SHAPE} --out default"));
    let printed = bench.run(&format!("fit {SHAPE} --test group:age --contrast '{CONTRAST}' --out r")).out;
    assert_says(&printed, &[CONTRAST, NOTE]);
    let columns = ["age:groupHIGH", "age:groupLOW", "age:groupMED", CONTRAST];
    assert_eq!(list_distinct(&bench, "r/tests.csv", "column"), columns);
    assert_eq!(list_distinct(&bench, "r/term_tests.csv", "term"), ["age:group"]);
    assert_eq!(bench.listed("r", "effect_maps", "name"), [&columns[..], &["age:group"]].concat());
    for property in ["estimate", "p_fwe", "dx"] {
        let read = |directory: &str| {
            let names = bench.listed(directory, "effect_maps", "name");
            let index = names.iter().position(|name| name == "age:groupLOW").unwrap();
            bench.property(&format!("{directory}/{}", bench.listed(directory, "effect_maps", "file")[index]), property)
        };
        assert_all_close(&read("r"), &read("default"), 1e-6);
    }
    for file in ["covariates.csv", "model.npz", "change/putamen_HIGH.ply"] {
        let read = |directory: &str| std::fs::read(bench.path(directory).join(file)).unwrap();
        assert!(read("r") == read("default"), "{file}");
    }
    assert_eq!(bench.json("r/summary.json")["tested_terms"], json!(["age:group"]));
    assert_eq!(verify_effects(&read_viewer(&bench, "r")), ["age:group", CONTRAST]);
    assert_says(&bench.read("r/report.html"), &["restricted to age:group and siteB - siteC", "--test group:age"]);
    for command in ["check", "fit --out unused"] {
        let expected = "--test scanner: the formula has no such term; its terms are (Intercept), age, group, site";
        bench.fails(&format!("{command} {SHAPE} --test scanner"), expected);
    }
}

#[test]
fn untested_coefficients_keep_their_estimates_and_standard_errors() {
    let bench = simulate_sites(20);
    bench.run(&format!("fit {VOLUME} {EVERY_TERM} --out all"));
    for (option, directory, tested_count) in [("", "default", 8), ("--test age", "age", 1)] {
        assert!(!bench.run(&format!("fit {VOLUME} {option} --out {directory}")).out.contains("siteB"));
        let file = format!("{directory}/coefficients.csv");
        for column in ["estimate", "std_error"] {
            assert_all_close(&bench.numbers(&file, column), &bench.numbers("all/coefficients.csv", column), 1e-9);
        }
        for column in ["df", "t", "p_value"] {
            assert_eq!(bench.rows(&file).iter().filter(|row| !row[column].is_empty()).count(), tested_count);
        }
    }
    assert_eq!(bench.run("predict age --at site=C").out, bench.run("predict default --at site=C").out);
}

#[test]
fn change_maps_average_over_a_nuisance_factor_unless_it_is_named() {
    let bench = simulate_sites(20);
    let printed = bench.run(&format!("fit {INTERACTION} --out r")).out;
    assert_says(&printed, &["`--test site --test age:site` tests them", "kept, as part of age:site"]);
    assert_eq!(bench.listed("r", "change_maps", "label"), ["CTRL", "HIGH", "LOW", "MED"]);
    assert_eq!(read_viewer(&bench, "r")["varying"].as_array().unwrap().len(), 1 + 3 + 1 + 3);

    bench.run(&format!("fit {INTERACTION} --at group=HIGH --test age:site --out each"));
    let files = bench.listed("each", "change_maps", "file");
    assert_eq!(files.len(), 20);
    let maps: Vec<Vec<f64>> = files.iter().map(|file| bench.property(&format!("each/{file}"), "change_reml")).collect();
    let expected = (0..20).map(|vertex| mean(&Vec::from_iter(maps.iter().map(|map| map[vertex]))));
    assert_all_close(&bench.property("r/change/putamen_HIGH.ply", "change_reml"), &Vec::from_iter(expected), 1e-6);

    bench.run(&format!("fit {INTERACTION} --at site=B,C --at group=HIGH --out two"));
    assert_eq!(bench.listed("two", "change_maps", "label"), ["B_HIGH", "C_HIGH"]);
}

#[test]
fn a_model_may_consist_of_a_nuisance_alone() {
    let bench = simulate_sites(20);
    for response in ["putamen", "volume(putamen)"] {
        bench.run(&format!("fit c/sites.csv '{response} ~ 0 + site + (1 | subject)' --device cpu --out r --force"));
        assert!(bench.rows("r/term_tests.csv").is_empty() && bench.listed("r", "effect_maps", "name").is_empty());
        assert!(read_array(&bench, "r", "normal_df").iter().all(|&df| df > 50.0));
        assert!(!bench.read("r/report.html").contains("Points without a surface"));
    }
}

#[test]
fn a_result_with_over_256_columns_stores_sparse_subject_records_and_reads_them_back() {
    let rows = (0..900_usize).map(|row| {
        let (subject, age) = (row / 3, (row % 3 + row / 3 % 17) as f64);
        let value = (subject as f64 * 1.7).sin() + 0.2 * (row as f64).powi(2).sin() - 0.1 * age;
        format!("s{subject},{age},site{},{value}\n", subject % 260)
    });
    let bench = Bench::with("study.csv", &format!("subject,age,site,y\n{}", rows.collect::<String>()));
    let formula = "y ~ age + site + (1 | subject)";
    let options = longshape::run::fit::FitOptions::new(bench.path("study.csv"), formula, bench.path("r"));
    let expected = longshape::run::fit::fit(&options, &longshape::Silent).unwrap().fit.model.subjects;
    assert!(expected.is_some());
    assert_eq!(longshape::output::shape_model::read_model(&bench.path("r")).unwrap().subjects, expected);
    assert_eq!(bench.json("r/model.json")["subjects"][1]["columns"], json!([0, 1, 2]));
    assert_eq!(bench.rows("r/coefficients.csv").len(), 261);
    bench.run("predict r --for-subject s1");
}
