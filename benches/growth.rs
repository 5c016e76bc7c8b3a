//! Times the whole `growth` command on synthetic cohorts, and R's nlme on the first of them.
//!
//! `cargo bench --bench growth` needs `Rscript` with nlme, which takes minutes. `-- --without-nlme`,
//! `-- --without-table` and `-- --without-visits` each leave out a part. All times are processor time on one thread, so
//! other load on the machine matters little.

use std::path::Path;
use std::process::{Command, Stdio};

use longshape::growth::Cohort;
use longshape::output::growth_tables::cohort_csv;
use longshape::simulate::growth::GrowthStudy;
use wait4::{ResUse, Wait4};

/// Each figure is a mean over this many cohorts, because the number of steps varies between them.
const SEEDS: u64 = 5;

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the program can be started");
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Writes the cohort to `cohort.csv`, and returns its features.
fn write_cohort(folder: &Path, cohort: &Cohort) -> String {
    std::fs::write(folder.join("cohort.csv"), cohort_csv(cohort, "months")).expect("the folder can be written");
    cohort.features.join(",")
}

/// The least time of `runs` runs of the command.
fn longshape_seconds(folder: &Path, cohort: &Cohort, method: &str, runs: usize) -> f64 {
    let features = write_cohort(folder, cohort);
    let mut command = Command::new(env!("CARGO_BIN_EXE_longshape"));
    command.args(["growth", "cohort.csv", "--subject", "id", "--time", "months", "--features", &features]);
    command.args(["--method", method, "--threads", "1", "--out", "result", "--force"]);
    command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let run = |_| {
        let ResUse { status, rusage } = command.spawn().and_then(|child| child.wait4()).expect("the command runs");
        assert!(status.success(), "{command:?} failed");
        (rusage.utime + rusage.stime).as_secs_f64()
    };
    (0..runs).map(run).fold(f64::INFINITY, f64::min)
}

fn nlme_seconds(folder: &Path, study: &GrowthStudy) -> f64 {
    write_cohort(folder, &study.cohort());
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/growth_nlme.R");
    let mut command = Command::new("Rscript");
    command.current_dir(folder).envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
    let text =
        output(command.arg(script).arg("cohort.csv").args(study.truth().coefficients.iter().map(f64::to_string)));
    let (account, seconds) = text.trim_end().rsplit_once('\n').expect("the script prints its time last");
    println!("\n{account}");
    seconds.parse().expect("a number")
}

fn print_table(folder: &Path) {
    println!("subjects  features  rates vary  integrated (s)  first-order (s)");
    for (subjects, features, rate_variation) in
        [(236, 3, 0.15), (2360, 3, 0.15), (236, 3, 0.3), (2360, 3, 0.3), (236, 1, 0.15), (236, 5, 0.15), (236, 8, 0.15)]
    {
        let seeds = if features < 8 { SEEDS } else { 1 };
        let [integrated, first_order] = [("integrated", 1), ("first-order", 3)].map(|(method, repeats)| {
            let study = |seed| GrowthStudy { subjects, features, rate_variation, seed, ..GrowthStudy::default() };
            (1..=seeds).map(|seed| longshape_seconds(folder, &study(seed).cohort(), method, repeats)).sum::<f64>()
                / seeds as f64
        });
        println!("{subjects:8}  {features:8}  {:9.0}%  {integrated:14.3}  {first_order:15.3}", 100.0 * rate_variation);
    }
}

/// The time for each measured value is constant if the command is linear in the visits.
fn print_visit_table(directory: &Path) {
    const SUBJECT_COUNT: usize = 100;
    println!("\nsubjects  features  visits  integrated (s)  per value (µs)");
    for features in [1, 3] {
        for visit_count in [10, 50, 100, 150, 400, 2000] {
            let measure_seconds = |seed| {
                let study = GrowthStudy { subjects: SUBJECT_COUNT, features, seed, ..GrowthStudy::default() };
                longshape_seconds(directory, &study.simulate_dense_cohort(visit_count), "integrated", 1)
            };
            let seconds = (1..=SEEDS).map(measure_seconds).sum::<f64>() / SEEDS as f64;
            let microseconds = 1e6 * seconds / (SUBJECT_COUNT * features * visit_count) as f64;
            println!("{SUBJECT_COUNT:8}  {features:8}  {visit_count:6}  {seconds:14.3}  {microseconds:14.1}");
        }
    }
}

fn main() {
    let scratch = tempfile::tempdir().expect("there is a temporary folder");
    let (folder, paper) = (scratch.path(), GrowthStudy::default());
    let with = |part: &str| !std::env::args().any(|argument| argument == format!("--without-{part}"));
    if with("table") {
        print_table(folder);
    }
    if with("visits") {
        print_visit_table(folder);
    }
    let nlme = with("nlme").then(|| nlme_seconds(folder, &paper));
    println!("\nThe demonstration's cohort");
    if let Some(nlme) = nlme {
        println!("nlme         {nlme:8.3} s");
    }
    for method in ["integrated", "first-order"] {
        let seconds = longshape_seconds(folder, &paper.cohort(), method, 10);
        let share = nlme.map(|nlme| format!(", 1/{:.0} of nlme's time", nlme / seconds));
        println!("{method:12} {seconds:8.3} s{}", share.unwrap_or_default());
    }
}
