//! Growth curves: the likelihoods, the fits, what is said of them, and the commands.

mod caveats;
mod command;
mod fits;
mod likelihood;
mod predict;
mod samples;
mod scaling;
mod simulation;

use std::path::{Path, PathBuf};

use longshape::growth::{Cohort, Observation, Subject};
use longshape::math::random::{Stream, normal, stream};
use longshape::output::growth_tables::cohort_csv;
use rand::RngExt;

use crate::bench::Bench;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/growth").join(name)
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

/// A synthetic cohort with the one feature `y`, seen four times between 0 and 10. `curve` gets the subject's index, the
/// time, and two standard normal effects of the subject.
fn one_feature(subjects: usize, noise: f64, curve: impl Fn(usize, f64, [f64; 2]) -> f64) -> Cohort {
    let subject = |index: usize| {
        let random: &mut Stream = &mut stream(7, index as u64);
        let effects = [normal(random), normal(random)];
        let visit = |visit: u32| {
            let time = 2.5 * (f64::from(visit) + random.random::<f64>());
            Observation { time, value: curve(index, time, effects) + noise * normal(random) }
        };
        Subject { id: index.to_string(), covariates: Vec::new(), series: vec![(0..4).map(visit).collect()] }
    };
    Cohort { features: vec!["y".into()], columns: Vec::new(), subjects: (0..subjects).map(subject).collect() }
}

/// Asymptote 100 ± 5, delay 3 and rate 0.7 ± 0.07.
fn logistic(_: usize, time: f64, [a, r]: [f64; 2]) -> f64 {
    (100.0 + 5.0 * a) / (1.0 + 3.0 * (-(0.7 + 0.07 * r) * time).exp())
}

/// A cohort as a table with the columns `id`, `t` and its features.
fn table_of(cohort: &Cohort) -> String {
    String::from_utf8(cohort_csv(cohort, "t")).unwrap()
}
