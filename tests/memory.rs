//! `check`'s estimate against the peak resident memory of `fit`.
//!
//! This is a test binary of its own, because a child's peak starts at the resident size of its parent.
#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use wait4::Wait4;

const MAX_RATIO: f64 = 1.5;
const MODEL: &str = "age * (sex + group) + (age | subject)";

fn build_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_longshape"));
    command.current_dir(directory).args(arguments);
    command
}

fn read_estimate(directory: &Path, arguments: &[&str]) -> f64 {
    let output = build_command(directory, &["check"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let (megabytes, _) = text.rsplit_once("in about ").unwrap().1.split_once(" MB of memory").unwrap();
    1e6 * megabytes.parse::<f64>().unwrap()
}

fn measure_peak(directory: &Path, arguments: &[&str]) -> f64 {
    let mut command = build_command(directory, &["fit", "--device", "cpu", "--out", "result", "--force"]);
    let usage = command.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
    assert!(usage.status.success(), "{arguments:?}: {}", usage.status);
    usage.rusage.maxrss as f64
}

#[track_caller]
fn assert_estimate_bounds_peak(directory: &Path, formula: &str, options: &[&str]) {
    let arguments = [&["study.csv", formula], options].concat();
    let (estimate, peak) = (read_estimate(directory, &arguments), measure_peak(directory, &arguments));
    println!("{arguments:?}: estimate {estimate}, peak {peak}");
    assert!((peak..=MAX_RATIO * peak).contains(&estimate), "{arguments:?}: estimate {estimate}, peak {peak}");
}

#[test]
fn the_estimate_bounds_the_peak_for_shapes_and_volumes() {
    let directory = tempfile::tempdir().unwrap();
    let simulate = ["simulate", "--subjects", "300", "--vertices", "3000", "--out", "cohort"];
    assert!(build_command(directory.path(), &simulate).output().unwrap().status.success());
    let (cohort, formula) = (directory.path().join("cohort"), format!("putamen ~ {MODEL}"));
    assert_estimate_bounds_peak(&cohort, &formula, &["--threads", "1"]);
    assert_estimate_bounds_peak(&cohort, &formula, &["--threads", "2", "--select", "none", "--save-subjects"]);
    assert_estimate_bounds_peak(&cohort, &formula, &["--threads", "8", "--tfce", "--test", "age"]);
    assert_estimate_bounds_peak(&cohort, &format!("volume(putamen) ~ {MODEL}"), &["--threads", "2"]);
}

#[test]
fn the_estimate_bounds_the_peak_for_a_number_with_many_sites() {
    let directory = tempfile::tempdir().unwrap();
    let mut table = String::from("subject,age,sex,group,site,y\n");
    for row in 0..12_000_u32 {
        let subject = row / 4;
        let age = f64::from(30 + subject % 41) + f64::from(row % 4) + 0.01 * f64::from(row * row % 37);
        let y = 0.1 * age + f64::from(subject * subject % 13) + 0.1 * f64::from(row * row % 23);
        let [sex, group, site] = [subject % 2, subject / 2 % 3, subject % 101];
        writeln!(table, "s{subject},{age},x{sex},g{group},c{site},{y}").unwrap();
    }
    std::fs::write(directory.path().join("study.csv"), table).unwrap();
    assert_estimate_bounds_peak(directory.path(), &format!("y ~ site + {MODEL}"), &["--threads", "1"]);
}
