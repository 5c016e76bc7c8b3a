//! `longshape compare`: every subset of the columns, ranked.

use std::time::Instant;

use serde_json::json;

use super::fit::{FitOptions, study_summary};
use crate::output::{report, shape_tables};
use crate::shape::{Analysis, Ranking};
use crate::study::Study;
use crate::{Observer, Result};

/// Everything that `compare` found.
#[derive(Clone, Debug)]
pub struct CompareResult {
    /// The data.
    pub study: Study,
    /// The subsets.
    pub ranking: Ranking,
}

/// Ranks the models of a numeric response, and writes the result folder. The fits run on the CPU.
pub fn compare(options: &FitOptions, observer: &dyn Observer) -> Result<CompareResult> {
    let folder = options.folder()?;
    let study = options.load(Some(&folder), &|_, _| {}, observer)?;
    let started = Instant::now();
    let ranking = Analysis { study: &study, options: &options.shape, engine: &crate::engine::Engine::cpu(), observer }
        .compare()?;
    let seconds = started.elapsed().as_secs_f64();

    shape_tables::write_ranking(&folder, &study.design, &ranking)?;
    shape_tables::write_decisions(&folder, &ranking.decisions)?;
    let reporting = Instant::now();
    report::write_compare(&folder, &options.settings("compare"), &study, &ranking)?;
    let report = reporting.elapsed().as_secs_f64();
    let mut summary = study_summary("compare", options, &study);
    summary["counts"]["models"] = ranking.models.len().into();
    summary["selected_rank"] = json!(ranking.selected_ranks().map(|[aic, bic]| json!({ "aic": aic, "bic": bic })));
    summary["seconds"] = json!({ "read": study.findings.seconds.read, "rank": seconds, "report": report });
    folder.json("summary.json", &summary)?;
    folder.commit()?;
    Ok(CompareResult { study, ranking })
}
