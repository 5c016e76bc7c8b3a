//! The GPU beside the same machine's CPU path on all cores. It fails if their results differ.

use std::time::Instant;

use longshape::Silent;
use longshape::engine::{Device, Engine, adapters};
use longshape::shape::{Analysis, Estimates, Seconds, ShapeFit, ShapeOptions};

use crate::workload::{LARGE, MODELS, REFERENCE, SITE_STUDIES, WIDE, Workload};
use crate::{Outcome, fastest, print_header, print_row};

/// A software adapter is only checked, on meshes this small.
const SOFTWARE_VERTICES: usize = 40;

/// The largest difference between the back ends, in standard errors.
const TOLERANCE: f64 = 0.005;

/// The rows of the three tables for one study.
struct Rows {
    reml: Vec<String>,
    stages: Vec<String>,
    kernels: Vec<String>,
}

pub fn print_tables(seed: u64, adapter: Option<&str>, only: &str) -> Outcome {
    let started = Instant::now();
    let gpu = Engine::new(Device::Gpu, adapter)?;
    let opened = started.elapsed().as_secs_f64();
    gpu.compile_shaders(2)?;
    println!(
        "\n{} opens in {opened:.2} s, and has its shaders after {:.2} s.",
        gpu.name(),
        started.elapsed().as_secs_f64()
    );
    let is_hardware = adapters().iter().any(|adapter| adapter.hardware && gpu.name().contains(&adapter.name));
    if !is_hardware {
        println!(
            "It is a software adapter: these rows check the shaders on {SOFTWARE_VERTICES} vertices, and are not the speed of a GPU."
        );
    }
    let default_fit = ShapeOptions::default();
    let tfce = ShapeOptions { tfce: true, flips: if is_hardware { 10_000 } else { 1500 }, ..ShapeOptions::default() };
    let workloads =
        [REFERENCE, LARGE, WIDE, MODELS[2], MODELS[4], MODELS[8], SITE_STUDIES[1]].map(|own| (own, &default_fit));
    let mut rows = Vec::new();
    for (workload, options) in
        workloads.into_iter().chain([(Workload { name: "TFCE, 10,000 flips", ..REFERENCE }, &tfce)])
    {
        if only.split('|').any(|part| workload.name.contains(part)) {
            let vertices = if is_hardware { workload.vertices } else { SOFTWARE_VERTICES };
            rows.push(measure_workload(
                &Workload { vertices, ..workload },
                options,
                &gpu,
                seed,
                if is_hardware { 3 } else { 1 },
            )?);
        }
    }
    let columns = ["Study", "GPU", "CPU", "Ratio", "Launches", "Submissions", "Refitted", "Largest difference"];
    print_header("REML on a resident corpus, in thousands of fits a second", &columns);
    rows.iter().for_each(|row| print_row(&row.reml));
    let columns = ["Study", "upload", "reml", "select", "ard", "infer", "Stages", "Ratio", "Ratio with upload"];
    print_header("The model stages in ms, on the GPU / on all cores", &columns);
    rows.iter().for_each(|row| print_row(&row.stages));
    print_header("The kernels of all stages in ms, by the device's clock", &["Study", "All", "The longest"]);
    rows.iter().for_each(|row| print_row(&row.kernels));
    Ok(())
}

fn measure_workload(
    workload: &Workload,
    options: &ShapeOptions,
    gpu: &Engine,
    seed: u64,
    run_count: usize,
) -> Outcome<Rows> {
    let (study, cpu) = (workload.study(seed)?, Engine::cpu());
    let make_analysis = |engine| Analysis { study: &study, options, engine, observer: &Silent };
    let sum_stages = |seconds: &Seconds| seconds.reml + seconds.select + seconds.ard + seconds.infer;
    let run_fastest = |engine| -> Outcome<ShapeFit> {
        let fits = (0..run_count).map(|_| make_analysis(engine).run()).collect::<longshape::Result<Vec<ShapeFit>>>()?;
        Ok(fits.into_iter().min_by(|a, b| sum_stages(&a.seconds).total_cmp(&sum_stages(&b.seconds))).ok_or("no run")?)
    };
    let (actual, expected) = (run_fastest(gpu)?, run_fastest(&cpu)?);
    let difference = measure_difference(&expected.model.full, &actual.model.full);
    let list_kept = |fit: &ShapeFit| fit.decisions.iter().map(|decision| decision.kept()).collect::<Vec<bool>>();
    if difference > TOLERANCE || list_kept(&actual) != list_kept(&expected) {
        return Err(format!("{}: the back ends differ, by {difference:.1e} standard errors", workload.name).into());
    }
    let list_times = |own: &Seconds| [own.upload, own.reml, own.select, own.ard, own.infer, sum_stages(own)];
    let (on_gpu, on_cpu) = (list_times(&actual.seconds), list_times(&expected.seconds));
    let mut stages = vec![workload.name.to_owned()];
    stages.extend(on_gpu.iter().zip(on_cpu).map(|(gpu, cpu)| format!("{:.0} / {:.0}", gpu * 1e3, cpu * 1e3)));
    stages.extend(
        [on_cpu[5] / on_gpu[5], (on_cpu[0] + on_cpu[5]) / (on_gpu[0] + on_gpu[5])].map(|ratio| format!("{ratio:.1}")),
    );

    let (resident, on_host) = (make_analysis(gpu).upload_study()?, make_analysis(&cpu).upload_study()?);
    let (_, refit_count) = (gpu.take_gpu_activity(), gpu.refitted());
    let fit_count = resident.fit_reml()?.response_count() as f64;
    let (activity, refit_count) = (gpu.take_gpu_activity().unwrap_or_default(), gpu.refitted() - refit_count);
    let (on_gpu, on_cpu) =
        (fastest(run_count.pow(2), || resident.fit_reml())?.1, fastest(run_count, || on_host.fit_reml())?.1);
    let mut reml = vec![workload.name.to_owned()];
    reml.extend([on_gpu, on_cpu].map(|seconds| format!("{:.0}", fit_count / seconds / 1e3)));
    reml.push(format!("{:.1}", on_cpu / on_gpu));
    reml.extend([activity.dispatch_count, activity.submission_count, refit_count].map(|count| count.to_string()));
    reml.push(format!("{difference:.0e}"));
    drop(resident);

    gpu.measure_kernels(true);
    make_analysis(gpu).run()?;
    gpu.measure_kernels(false);
    let mut seconds = Vec::from_iter(gpu.take_gpu_activity().unwrap_or_default().kernel_seconds);
    seconds.sort_by(|a, b| b.1.total_cmp(&a.1));
    let longest: Vec<String> =
        seconds.iter().take(7).map(|(name, seconds)| format!("{name} {:.1}", seconds * 1e3)).collect();
    let total = format!("{:.1}", seconds.iter().map(|(_, seconds)| seconds * 1e3).sum::<f64>());
    Ok(Rows { reml, stages, kernels: vec![workload.name.to_owned(), total, longest.join(", ")] })
}

/// In standard errors, over the estimates and the standard errors of the fits that found the same optimum.
/// It is infinite if more than one criterion in a thousand differs, which other optima cannot explain.
fn measure_difference(expected: &Estimates, actual: &Estimates) -> f64 {
    let (count, p) = (expected.responses(), expected.coefficients(0).len());
    let is_shared = |&l: &usize| {
        (actual.criterion[l] - expected.criterion[l]).abs() < 1e-3 + 2e-6 * expected.criterion[l].abs().max(1e3)
    };
    let shared: Vec<usize> = (0..count).filter(is_shared).collect();
    if 1000 * (count - shared.len()) > count {
        return f64::INFINITY;
    }
    let measure_entry = |k: usize| {
        let (estimate, error) =
            (actual.estimate[k] - expected.estimate[k], actual.std_error[k] - expected.std_error[k]);
        estimate.abs().max(error.abs()) / expected.std_error[k]
    };
    shared.iter().flat_map(|l| l * p..(l + 1) * p).map(measure_entry).fold(0.0, f64::max)
}
