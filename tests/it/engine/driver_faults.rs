//! The binary under a Vulkan loader that injects the faults of `tests/drivers/faulty_vulkan.c`.

use std::process::Command;

use longshape::engine::adapters;

use crate::bench::Bench;
use crate::support::gpu;

const FIT: &str = "fit c/study.csv 'putamen ~ age * group + (age | subject)' --flips 99 --force";

/// A directory with the loader, a cohort, and its fit on the CPU.
fn prepare_bench() -> Option<Bench> {
    gpu()?;
    let bench = Bench::new();
    let real = Command::new("cc").arg("-print-file-name=libvulkan.so.1").output().unwrap().stdout;
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", &format!("-DLOADER={:?}", String::from_utf8(real).unwrap().trim()), "-o"])
        .arg(bench.path("libvulkan.so.1"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/drivers/faulty_vulkan.c"), "-ldl"])
        .status();
    assert!(status.unwrap().success());
    bench.run("simulate --out c --subjects 130 --vertices 20");
    bench.run(&format!("{FIT} --out cpu --device cpu"));
    Some(bench)
}

/// Fits with these `options`, expects the exit `code`, and returns the standard error.
fn run_with_fault(bench: &Bench, code: i32, options: &str, (fault, call): (&str, usize)) -> String {
    let (directory, call) = (bench.path(""), call.to_string());
    let variables = [("LD_LIBRARY_PATH", directory.to_str().unwrap()), ("FAULT", fault), ("FAULT_CALL", &call)];
    bench.run_with_environment(code, &format!("{FIT} {options}"), &variables).errors
}

fn assert_matches_cpu(bench: &Bench, result: &str) {
    for (table, column) in [("tests.csv", "t"), ("covariates.csv", "retained")] {
        let [actual, expected] = [result, "cpu"].map(|result| bench.numbers(&format!("{result}/{table}"), column));
        assert_eq!(actual.len(), expected.len());
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{table}");
    }
}

/// From each of these `calls` on, `fault` must end in the CPU's result under `auto`, and in an error under `gpu`.
fn check_fault(fault: &str, calls: &[usize], cause: &str) {
    let Some(bench) = prepare_bench() else { return };
    let auto = format!("--out auto --adapter '{}'", adapters()[0].name);
    for &call in calls {
        let warning = run_with_fault(&bench, 0, &auto, (fault, call));
        let error = run_with_fault(&bench, 1, "--out gpu --device gpu", (fault, call));
        println!("{fault} from call {call}: {error}");
        for (text, expected) in [(&warning, "finished on the CPU"), (&error, "--device cpu")] {
            assert!(
                text.contains(cause) && text.contains(expected) && !text.contains("panicked"),
                "call {call}: {text}"
            );
        }
        assert!(!bench.path("gpu").exists());
        assert_eq!(bench.json("auto/summary.json")["device"], "cpu");
        assert_matches_cpu(&bench, "auto");
    }
}

#[test]
fn a_device_that_is_lost_during_a_wait_is_handled() {
    check_fault("wait", &[1, 4, 14], "lost");
}

#[test]
fn a_device_that_is_lost_at_a_submission_is_handled() {
    check_fault("submit", &[1, 4, 14], "lost");
}

#[test]
fn a_hung_device_is_handled() {
    check_fault("hang", &[1, 9], "did not respond");
}

#[test]
fn a_device_without_memory_is_handled() {
    check_fault("oom", &[1, 2], "memory");
}

#[test]
fn a_device_with_memory_for_the_work_alone_streams_the_corpus() {
    let Some(bench) = prepare_bench() else { return };
    // The allocator's first two blocks hold the working arrays, and the reservation for a resident corpus fails.
    run_with_fault(&bench, 0, "--out gpu --device gpu", ("oom", 3));
    assert_eq!(bench.json("gpu/summary.json")["device"], "gpu");
    assert_matches_cpu(&bench, "gpu");
}

#[test]
fn pipelines_that_fail_are_handled() {
    check_fault("pipeline", &[1, 8], "GPU");
}

#[test]
fn kernels_that_silently_do_not_run_are_detected() {
    check_fault("skip", &[20, 200], "GPU");
}
