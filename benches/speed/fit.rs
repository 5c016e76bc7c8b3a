//! Whole commands, through the binary and the library, with the files in the operating system's cache.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use longshape::Silent;
use longshape::engine::Device;
use longshape::run::fit::{FitOptions, fit};
use serde_json::Value;
use wait4::{ResUse, Wait4};

use crate::workload::{CORPORA, LARGE, MODELS, REFERENCE, SITE_STUDIES, Workload};
use crate::{Outcome, fastest, on_one_core, peers, print_header, print_row};

const STAGES: [&str; 9] = ["read", "align", "upload", "reml", "select", "ard", "infer", "write", "report"];

/// One run of the binary.
struct Run {
    seconds: f64,
    /// The time for which its threads were busy.
    busy: f64,
    /// The peak of resident memory in bytes.
    memory: f64,
    summary: Value,
}

/// Runs the binary with these arguments in `folder`, with its result in `out` there.
fn run(folder: &Path, threads: usize, arguments: &[&str], out: &str) -> Outcome<Run> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_longshape"));
    command.current_dir(folder).args(arguments).args(["--out", out, "--threads", &threads.to_string()]);
    if folder.join(out).exists() {
        std::fs::remove_dir_all(folder.join(out))?;
    }
    let started = Instant::now();
    let ResUse { status, rusage } = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
    let seconds = started.elapsed().as_secs_f64();
    if !status.success() {
        return Err(format!("longshape {arguments:?}: {status}").into());
    }
    let summary = std::fs::read(folder.join(out).join("summary.json"))
        .map_or(Ok(Value::Null), |bytes| serde_json::from_slice(&bytes))?;
    Ok(Run { seconds, busy: (rusage.utime + rusage.stime).as_secs_f64(), memory: rusage.maxrss as f64, summary })
}

/// The bytes that `check` predicts for a fit with these `arguments`, on all cores.
fn read_estimate(folder: &Path, arguments: &[&str]) -> Outcome<f64> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_longshape"));
    let threads = rayon::current_num_threads().to_string();
    let output = command.current_dir(folder).arg("check").args(arguments).args(["--threads", &threads]).output()?;
    let text = String::from_utf8(output.stdout)?;
    let size = text.rsplit_once("in about ").and_then(|(_, rest)| rest.split_once(' '));
    let (number, unit) = size.ok_or("`check` printed no estimate")?;
    Ok(number.parse::<f64>()? * if unit.starts_with("GB") { 1e9 } else { 1e6 })
}

fn best_of(runs: usize, run: impl Fn() -> Outcome<Run>) -> Outcome<Run> {
    let runs = (0..runs).map(|_| run()).collect::<Outcome<Vec<Run>>>()?;
    Ok(runs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).ok_or("no run")?)
}

fn header(title: &str) {
    print_header(
        title,
        &[
            &["Study"][..],
            &STAGES,
            &["Whole", "All cores", "Speed-up", "Serial", "Peak MB", "Estimate MB", "Coordinates MB"],
        ]
        .concat(),
    );
}

fn row(workload: &Workload, folder: &Path, seed: u64, runs: usize) -> Outcome<Run> {
    let scans = workload.write(&folder.join("cohort"), seed)?;
    let formula = workload.formula();
    let on = |threads| {
        best_of(runs, || run(folder, threads, &["fit", "cohort/study.csv", &formula, "--device", "cpu"], "result"))
    };
    let (one, all) = (on(1)?, on(rayon::current_num_threads())?);
    let stages = STAGES.map(|stage| one.summary["seconds"][stage].as_f64().unwrap_or(f64::NAN));
    let mut cells = vec![workload.name.to_owned()];
    cells.extend(
        stages
            .into_iter()
            .chain([one.seconds, all.seconds, one.seconds / all.seconds])
            .map(|number| format!("{number:.2}")),
    );
    // While one thread works, the others are idle.
    let threads = rayon::current_num_threads() as f64;
    cells.push(format!("{:.1}%", 100.0 * (threads * all.seconds - all.busy) / (threads - 1.0) / all.busy));
    let estimate = read_estimate(folder, &["cohort/study.csv", &formula])?;
    cells.extend(
        [all.memory, estimate, (12 * scans * workload.vertices * workload.structures) as f64]
            .map(|bytes| format!("{:.0}", bytes / 1e6)),
    );
    print_row(&cells);
    Ok(one)
}

pub fn table(seed: u64, only: &str) -> Outcome {
    header("The default `fit` on the CPU, in seconds on one core unless stated");
    let reference = tempfile::tempdir()?;
    let whole = row(&REFERENCE, reference.path(), seed, 5)?;
    for workload in
        MODELS[1..].iter().chain(&CORPORA).chain(&SITE_STUDIES).filter(|workload| workload.name.contains(only))
    {
        row(workload, tempfile::tempdir()?.path(), seed, 2)?;
    }
    let bare = peers::mixeff(&REFERENCE.study(seed)?)?.seconds_per_fit * (3 * REFERENCE.vertices) as f64;
    println!(
        "\nmixeff-rs needs {bare:.2} s for the reference study's bare fits; the whole command takes {:.2} of that.",
        whole.seconds / bare
    );
    other_commands(reference.path())
}

pub fn large(seed: u64) -> Outcome {
    header("A large corpus, in seconds on one core unless stated");
    row(&LARGE, tempfile::tempdir()?.path(), seed, 1).map(drop)
}

fn other_commands(folder: &Path) -> Outcome {
    print_header("Other commands on the reference study, in seconds", &["Command", "One core", "All cores"]);
    let (shape, volume) = (REFERENCE.formula(), REFERENCE.formula().replace("cbind", "volume"));
    let fit_shape =
        |option: &[&'static str]| [&["fit", "cohort/study.csv", &shape, "--device", "cpu"][..], option].concat();
    for (name, arguments) in [
        ("`fit --select paper`", fit_shape(&["--select", "paper"])),
        ("`fit --select none`", fit_shape(&["--select", "none"])),
        ("`fit --tfce`", fit_shape(&["--tfce"])),
        ("`fit --tfce --flips 10000`", fit_shape(&["--tfce", "--flips", "10000"])),
        ("`fit --save-subjects`", fit_shape(&["--save-subjects"])),
        ("`fit` of the volume", vec!["fit", "cohort/study.csv", &volume]),
        ("`compare` of the volume, 512 subsets", vec!["compare", "cohort/study.csv", &volume]),
        ("`predict`, 11 frames", vec!["predict", "result", "--at", "age=40:60:2"]),
        ("`simulate`", vec!["simulate", "--vertices", "4000"]),
        ("`demo`", vec!["demo", "--device", "cpu"]),
    ] {
        let time =
            |threads| best_of(2, || run(folder, threads, &arguments, "other")).map(|run| format!("{:.2}", run.seconds));
        print_row(&[name.into(), time(1)?, time(rayon::current_num_threads())?]);
    }
    let options = FitOptions {
        device: Device::Cpu,
        force: true,
        ..FitOptions::new(folder.join("cohort/study.csv"), &shape, folder.join("library"))
    };
    let library = || fastest(3, || fit(&options, &Silent).map(drop)).map(|((), seconds)| format!("{seconds:.2}"));
    print_row(&["The library's `fit`".into(), on_one_core(library)?, library()?]);
    Ok(())
}
