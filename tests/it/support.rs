//! What the tests share.
#![allow(dead_code)]

use std::path::PathBuf;

/// The real binary.
pub fn longshape() -> assert_cmd::Command {
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_longshape"))
}

/// A file among the public samples, which are not part of the repository.
pub fn sample(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("LONGSHAPE_SAMPLES").expect("set LONGSHAPE_SAMPLES to the samples folder"))
        .join(path)
}

/// Settings for a property test that tries the same `cases` on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// Says that the calling test is skipped for want of `what`. In CI that is a failure.
fn skip(what: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "{what} is required in CI");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Written to the stream itself, because the test harness hides what `eprintln!` prints.
    std::io::stderr().write_all(format!("skipped {test}: {what} is not available\n").as_bytes()).unwrap();
}

/// An engine that runs the shaders, on a software adapter if need be.
pub fn gpu() -> Option<longshape::engine::Engine> {
    if longshape::engine::adapters().is_empty() {
        skip("a GPU adapter");
        return None;
    }
    Some(longshape::engine::Engine::new(longshape::engine::Device::Gpu, None).unwrap())
}

/// Runs a script of tests/oracles with R, and returns the numbers that it prints, line by line.
pub fn r_oracle(script: &str, arguments: &[&std::ffi::OsStr]) -> Option<Vec<Vec<f64>>> {
    let script = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/oracles").join(script);
    let output = std::process::Command::new("Rscript").arg(script).args(arguments).output();
    let Some(output) =
        output.ok().filter(|output| !String::from_utf8_lossy(&output.stderr).contains("there is no package"))
    else {
        skip("R with lme4 and lmerTest");
        return None;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().unwrap_or(f64::NAN)).collect();
    Some(String::from_utf8(output.stdout).unwrap().lines().map(numbers).collect())
}
