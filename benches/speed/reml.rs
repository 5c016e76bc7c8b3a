//! REML on one core, from aligned coordinates to estimates and standard errors, beside the peers.

use longshape::Silent;
use longshape::engine::Engine;
use longshape::shape::{Analysis, ShapeOptions};

use crate::workload::MODELS;
use crate::{Outcome, fastest, on_one_core, peers, print_header, print_row};

pub fn table(seed: u64, only: &str) -> Outcome {
    let columns = [
        "Study",
        "longshape",
        "AVX2 only",
        "mixeff-rs",
        "lme4",
        "Ratio to mixeff-rs",
        "Ratio, AVX2 only",
        "Criterion above the peers', at most",
    ];
    print_header("REML on one core, in µs a coordinate", &columns);
    for workload in MODELS.iter().filter(|workload| workload.name.contains(only)) {
        let study = workload.study(seed)?;
        let time = |engine: Engine| {
            let analysis =
                Analysis { study: &study, options: &ShapeOptions::default(), engine: &engine, observer: &Silent };
            on_one_core(|| fastest(5, || analysis.upload_study()?.fit_reml()))
                .map(|(reml, seconds)| (seconds / reml.response_count() as f64, reml))
        };
        let ((ours, fits), (narrow, _)) = (time(Engine::cpu())?, time(Engine::cpu().without_avx512())?);
        let micro = |seconds: f64| format!("{:.*}", usize::from(seconds < 1e-4), seconds * 1e6);
        let mut row = vec![workload.name.to_owned(), micro(ours), micro(narrow)];
        // Without random effects there is no mixed model for a peer to fit.
        if !workload.random.is_empty() {
            let (mixeff, lme4) =
                (peers::mixeff(&study)?, peers::lme4(&study).inspect_err(|error| eprintln!("no lme4: {error}")).ok());
            let criteria = mixeff.criteria.iter().chain(lme4.iter().flat_map(|lme4| &lme4.criteria));
            let excess =
                criteria.map(|&(coordinate, criterion)| fits.criterion[coordinate] - criterion).fold(0.0, f64::max);
            row.extend([micro(mixeff.seconds_per_fit), lme4.map_or("-".into(), |lme4| micro(lme4.seconds_per_fit))]);
            row.extend([ours, narrow].map(|seconds| format!("{:.0}", mixeff.seconds_per_fit / seconds)));
            row.push(format!("{excess:.0e}"));
        }
        row.resize(columns.len(), "-".into());
        print_row(&row);
    }
    Ok(())
}
