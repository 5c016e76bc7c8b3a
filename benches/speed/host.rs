//! What is left for the host under `--device gpu`, which a software adapter can show as well as a card.
//!
//! The analysis runs on one thread, whose processor time is measured. An adapter's own threads are thereby left out.

use cpu_time::ThreadTime;
use longshape::Silent;
use longshape::engine::{Device, Engine};
use longshape::shape::{Analysis, ShapeOptions};

use crate::workload::REFERENCE;
use crate::{Outcome, on_one_core, print_header, print_row};

pub fn print_table(seed: u64, adapter: Option<&str>) -> Outcome {
    let (study, gpu) = (REFERENCE.study(seed)?, Engine::new(Device::Gpu, adapter)?);
    gpu.compile_shaders(study.design.z.ncols())?;
    let measure_seconds = |engine: &Engine| {
        on_one_core(|| {
            let started = ThreadTime::now();
            Analysis { study: &study, options: &ShapeOptions::default(), engine, observer: &Silent }.run()?;
            Ok(started.elapsed().as_secs_f64())
        })
    };
    let (on_cpu, on_gpu) = (measure_seconds(&Engine::cpu())?, measure_seconds(&gpu)?);
    let activity = gpu.take_gpu_activity().unwrap_or_default();
    let corpus_bytes = 12 * study.design.rows.len() * REFERENCE.vertices;
    let columns = [
        "Study",
        "CPU path, s",
        "Host, s",
        "Share",
        "Corpus MB",
        "Tables MB",
        "All else up, MB",
        "To the corpus",
        "MB down",
    ];
    print_header(&format!("The host's work in the model stages on {}", gpu.name()), &columns);
    let uploaded_bytes = activity.scan_bytes + activity.other_bytes;
    let mut row = vec![REFERENCE.name.to_owned()];
    row.extend([on_cpu, on_gpu, on_gpu / on_cpu].map(|number| format!("{number:.3}")));
    row.extend([corpus_bytes, activity.table_bytes, uploaded_bytes].map(|bytes| format!("{:.1}", bytes as f64 / 1e6)));
    row.push(format!("{:.2}", uploaded_bytes as f64 / corpus_bytes as f64));
    row.push(format!("{:.1}", activity.readback_bytes as f64 / 1e6));
    print_row(&row);
    Ok(())
}
