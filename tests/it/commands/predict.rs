//! `predict`, from fresh results and from saved ones of format 1.

use std::path::Path;

use super::{Bench, SHAPE, VOLUME, assert_all_close, mean};
use crate::small_study::assert_says;

#[test]
fn frames_form_a_series_that_follows_the_change_map_without_the_corpus() {
    let bench = Bench::with_cohort("");
    bench.run(&format!("fit {SHAPE} --out r"));
    std::fs::remove_dir_all(bench.path("c")).unwrap();
    assert_eq!(bench.run("predict r --at age=40:60:10 --at sex=F --at group=HIGH,CTRL --out p").errors, "");
    let series = bench.json("p/putamen_F_HIGH.vtk.series");
    let files = series["files"].as_array().unwrap();
    assert_eq!(files.iter().map(|file| file["time"].as_f64().unwrap()).collect::<Vec<_>>(), [40.0, 50.0, 60.0]);
    let [first, last] = [0, 2].map(|index| bench.mesh(&format!("p/{}", files[index]["name"].as_str().unwrap())));
    let moved: Vec<f64> = last.vertices.iter().zip(first.vertices).map(|(to, from)| (to.y - from.y) / 20.0).collect();
    assert_all_close(&moved, &bench.property("r/change/putamen_F_HIGH.ply", "dy"), 1e-6);

    let ends = |folder: &str| {
        ["predictive_lower", "credible_lower", "displacement", "credible_upper", "predictive_upper"]
            .map(|name| bench.property(&format!("{folder}/putamen_F_HIGH_0000.ply"), name)[7])
    };
    bench.run("predict r --at age=40 --at sex=F --at group=HIGH --interval 0.5 --out half");
    assert!(ends("p").is_sorted() && ends("half").is_sorted());
    assert!(((ends("half")[4] - ends("half")[0]) / (ends("p")[4] - ends("p")[0]) - 0.6745 / 1.98).abs() < 0.01);

    // Factors that are not named are averaged over their levels.
    assert_says(&bench.run("predict r --at age=90 --out old").errors, &["age = 90 lies outside the data"]);
    let maps = bench.listed("r", "change_maps", "file");
    let changes: Vec<f64> = maps.iter().map(|file| bench.property(&format!("r/{file}"), "change")[7]).collect();
    assert_all_close(&bench.property("old/putamen_all_0000.ply", "change")[7..8], &[mean(&changes)], 1e-6);

    bench.fails("predict r", "--out");
    bench.fails("predict r --for-subject S001 --out q", "--save-subjects");
    bench.fails("predict r --at group=SEVERE --out q", "`HIGH`");
    bench.fails("predict r --at age=60:40:2 --out q", "FROM:TO:STEP");
    bench.fails("predict r --interval 95 --out q", "0.95");
    bench.fails("predict r --out p", "--force");
    bench.fails("predict r --out r --force", "an input of this run");
    bench.fails("predict p --out q", "not a result of `longshape fit`");
    assert!(!bench.path("q").exists());
}

#[test]
fn a_subjects_prediction_lies_at_their_own_scan() {
    let bench = Bench::with_cohort("--no-motion");
    let scan = bench.rows("c/study.csv").pop().unwrap();
    let (own, id) = (bench.mesh(&format!("c/{}", scan["putamen"])), &scan["subject"]);
    let at = format!("--for-subject {id} --at age={} --out p --force", scan["age"]);
    for select in ["calibrated", "paper", "none"] {
        bench.run(&format!("fit {SHAPE} --align none --save-subjects --select {select} --out r --force"));
        bench.run(&format!("predict r {at}"));
        let frame = bench.mesh(&format!("p/{}", bench.listed("p", "frames", "file")[0]));
        let squares: Vec<f64> = frame.vertices.iter().zip(&own.vertices).map(|(a, b)| (a - b).norm_squared()).collect();
        // Noise has a standard deviation of 0.15 in each coordinate, and subjects one of 0.8.
        assert!((mean(&squares) / 3.0).sqrt() < 0.2, "{select}");
        assert_eq!(bench.cells("p/subjects.csv", id, "age").len(), 20);
    }

    bench.run(&format!("fit {VOLUME} --out v"));
    bench.run(&format!("predict v {at}"));
    let row = &bench.rows("p/predictions.csv")[0];
    assert_eq!([&row["sex"], &row["group"]], [&scan["sex"], &scan["group"]]);
    let number = |name: &str| row[name].parse::<f64>().unwrap();
    assert!((number("predictive_lower")..number("predictive_upper")).contains(&own.signed_volume()));
    assert_eq!(bench.cells("p/subjects.csv", id, "age"), bench.cells("v/subjects.csv", id, "age"));
    bench.fails("predict v --for-subject 130", "such as `S001`");
}

#[test]
fn default_times_are_round_and_span_the_data() {
    let bench = Bench::with_cohort("");
    bench.run(&format!("fit {VOLUME} --out v"));
    assert_eq!(bench.run("predict v --out p").errors, "");
    let (ages, mut seen) = (bench.numbers("p/predictions.csv", "age"), bench.numbers("c/study.csv", "age"));
    seen.sort_by(f64::total_cmp);
    assert_eq!((ages.len(), ages[0], ages[10]), (11, seen[0], seen[seen.len() - 1]));
    assert!(ages.iter().all(|age| age.to_string().len() <= 6), "{ages:?}");
}

const SAVED: [&str; 3] = ["summary.json", "model.json", "model.npz"];

fn with_saved(kind: &str) -> Bench {
    let (bench, source) =
        (Bench::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/fit/format-1").join(kind));
    std::fs::create_dir(bench.path("r")).unwrap();
    for name in SAVED.into_iter().chain(["expected.csv"]) {
        std::fs::copy(source.join(name), bench.path("r").join(name)).unwrap();
    }
    bench
}

#[test]
fn saved_results_of_format_1_predict_what_they_did() {
    let bench = with_saved("shape");
    bench.run("predict r --at age=50 --for-subject S03 --out p");
    let frame = format!("p/{}", bench.listed("p", "frames", "file")[0]);
    for name in bench.header("r/expected.csv").split(',') {
        assert_all_close(&bench.property(&frame, name), &bench.numbers("r/expected.csv", name), 1e-6);
    }
    let bench = with_saved("number");
    bench.run("predict r --at age=40,60 --at sex=F,M --out p");
    for name in bench.header("r/expected.csv").split(',').skip(3) {
        assert_all_close(&bench.numbers("p/predictions.csv", name), &bench.numbers("r/expected.csv", name), 1e-9);
    }
}

#[test]
fn a_later_format_or_a_damaged_file_gets_a_clear_error() {
    for (kind, other) in [("shape", "number"), ("number", "shape")] {
        let (bench, other) = (with_saved(kind), with_saved(other));
        let refused = |name: &str, spoil: &dyn Fn(&[u8]) -> Vec<u8>, expected: &str| {
            let path = bench.path("r").join(name);
            let sound = std::fs::read(&path).unwrap();
            std::fs::write(&path, spoil(&sound)).unwrap();
            bench.fails("predict r --out p", expected);
            assert!(!bench.path("p").exists());
            std::fs::write(&path, sound).unwrap();
        };
        let replaced = |from: &'static str, to: &'static str| {
            move |bytes: &[u8]| String::from_utf8_lossy(bytes).replacen(from, to, 1).into_bytes()
        };
        refused("summary.json", &replaced("\"format\": 1", "\"format\": 2"), "has format 2");
        for name in SAVED {
            refused(name, &|bytes| bytes[..bytes.len() / 2].to_vec(), &format!("{name} is damaged"));
            refused(name, &|_| Vec::new(), &format!("{name} is damaged"));
        }
        // These leave valid JSON, with another meaning.
        refused("model.json", &replaced("\"centre\":", "\"centre\":1"), "model.json is damaged");
        refused("model.json", &replaced("\"time\":", "\"time\":9"), "model.json is damaged");
        refused("model.json", &|_| std::fs::read(other.path("r/model.json")).unwrap(), "model.json is damaged");
        let one_bit = |bytes: &[u8]| {
            let (mut bytes, name) = (bytes.to_vec(), b"normal_covariance.npy");
            let start = bytes.windows(name.len()).position(|window| window == name).unwrap();
            bytes[start + 180] ^= 1;
            bytes
        };
        refused("model.npz", &one_bit, "model.npz is damaged");
        std::fs::remove_file(bench.path("r/model.npz")).unwrap();
        bench.fails("predict r --out p", "model.npz");
        bench.fails("predict nowhere --out p", "not a result folder");
    }
}
