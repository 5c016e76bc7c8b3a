//! The `growth` command and its demonstration.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;

use crate::base::significant;
use crate::design::Dropped;
use crate::growth::{Analysis, Cohort, Columns, Model, Plan, Reader, Reading, Subject};
use crate::output::growth_model::{KIND, SavedGrowth};
use crate::output::growth_tables::{cohort_csv, write_analysis};
use crate::output::report::{GrowthReport, write_growth};
use crate::output::{FORMAT, ResultFolder};
use crate::simulate::growth::GrowthStudy;
use crate::table::{Table, list_some};
use crate::{Observer, Result};

/// The tables that the demonstration writes beside its result: the fitted cohort, and the validation cohort.
pub const DEMO_TABLES: [&str; 2] = ["synthetic-cohort.csv", "synthetic-validation.csv"];

/// What `growth` reads, fits and writes.
#[derive(Clone, Debug, Default)]
pub struct GrowthOptions {
    /// The table, with one row a visit.
    pub table: PathBuf,
    /// Which of its columns hold what.
    pub columns: Columns,
    /// The model, the curves to choose from and the contrasts. Its groups and validation cohort come from the tables.
    pub plan: Plan,
    /// A table of other subjects, to score the curves on.
    pub validate: Option<PathBuf>,
    /// The result folder.
    pub out: PathBuf,
    /// Whether to replace an earlier result there.
    pub force: bool,
}

/// Everything that `growth` found.
#[derive(Clone, Debug)]
pub struct GrowthResult {
    /// The data, the fit, and all that is reported of it.
    pub analysis: Analysis,
    /// The table's columns, and the coding of its covariates.
    pub reader: Reader,
    /// The rows that were left out.
    pub dropped: Vec<Dropped>,
    /// Remarks on the tables.
    pub notes: Vec<String>,
}

/// Fits growth curves to a table, and writes the result folder.
pub fn growth(options: &GrowthOptions, observer: &dyn Observer) -> Result<GrowthResult> {
    let started = Instant::now();
    let folder = ResultFolder::create(&options.out, options.force)?;
    folder.protect(options.validate.iter().chain([&options.table]))?;
    let table = Table::read(&options.table)?;
    let validation = options.validate.as_deref().map(Table::read).transpose()?;
    folder.protect(validation.iter().chain([&table]).flat_map(Table::files))?;
    analyse(options, &table, validation.as_ref(), None, folder, started, observer)
}

/// Writes a synthetic cohort of the paper's design into `out`, with its validation cohort and the truth, and analyses it.
pub fn demo_growth(study: &GrowthStudy, out: &Path, force: bool, observer: &dyn Observer) -> Result<GrowthResult> {
    const TIME: &str = "months";
    let started = Instant::now();
    let folder = ResultFolder::create(out, force)?;
    let store = |name: &str, bytes: Vec<u8>| {
        folder.write(name, |file| std::io::Write::write_all(file, &bytes))?;
        Table::from_bytes(&bytes, &out.join(name))
    };
    let cohort = study.cohort();
    let table = store(DEMO_TABLES[0], cohort_csv(&cohort, TIME))?;
    let validation = store(DEMO_TABLES[1], cohort_csv(&study.validation(), TIME))?;
    folder.json("truth.json", &truth(study, &cohort))?;
    let options = GrowthOptions {
        table: out.join(DEMO_TABLES[0]),
        columns: Columns {
            subject: "id".into(),
            time: TIME.into(),
            features: cohort.features.join(","),
            ..Columns::default()
        },
        validate: Some(out.join(DEMO_TABLES[1])),
        ..GrowthOptions::default()
    };
    let note = "the data are synthetic: a simulated cohort of the design in the growth paper";
    analyse(&options, &table, Some(&validation), Some(note), folder, started, observer)
}

fn truth(study: &GrowthStudy, cohort: &Cohort) -> serde_json::Value {
    let truth = study.truth();
    let feature = |(index, name): (usize, &String)| {
        let [asymptote, delay, rate] = truth.typical(index, &[]);
        json!({ "feature": name, "asymptote": asymptote, "delay": delay, "rate": rate, "residual_sd": truth.noise[index] })
    };
    let effects = Model::default().effects(study.features);
    json!({
        "synthetic": true,
        "seed": study.seed,
        "curve": "logistic",
        "features": cohort.features.iter().enumerate().map(feature).collect::<Vec<_>>(),
        "random_effects": effects.into_iter().map(|effect| cohort.name_of(effect)).collect::<Vec<_>>(),
        "covariance": truth.covariance().as_slice().chunks(truth.factor.nrows()).collect::<Vec<_>>(),
    })
}

fn analyse(
    options: &GrowthOptions,
    table: &Table,
    validation: Option<&Table>,
    note: Option<&str>,
    folder: ResultFolder,
    started: Instant,
    observer: &dyn Observer,
) -> Result<GrowthResult> {
    let (reader, Reading { cohort, dropped, mut notes }) = Reader::new(table, options.columns.clone(), observer)?;
    notes.extend(note.map(str::to_owned));
    let validation = validation.map(|table| read_others(&reader, table, &mut notes, observer)).transpose()?;
    notes.extend(validation.as_ref().and_then(|others| shared_subjects(&cohort, others)));
    notes.extend(distant_origin(&cohort, options.plan.model.origin));
    let read = started.elapsed();
    let plan = Plan { groups: reader.groups(), validation, ..options.plan.clone() };
    let result = GrowthResult { analysis: Analysis::new(cohort, plan, observer)?, reader, dropped, notes };
    let fitted = started.elapsed();

    let Analysis { fit, cohort, caveats, .. } = &result.analysis;
    write_analysis(&folder, &result.analysis)?;
    let (estimates, reader) = (fit.estimates.clone(), result.reader.clone());
    SavedGrowth { estimates, reader, cohort: cohort.clone(), caveats: caveats.clone() }.write(&folder)?;
    let (reporting, command) = (Instant::now(), options.command(&fit.estimates.model));
    let GrowthResult { analysis, reader, dropped, notes } = &result;
    write_growth(&folder, &GrowthReport { analysis, reader, dropped, notes, command })?;
    let seconds =
        [read, fitted - read, started.elapsed() - fitted, reporting.elapsed()].map(|duration| duration.as_secs_f64());
    folder.json("summary.json", &summary(options, &result, seconds))?;
    folder.commit()?;
    Ok(result)
}

fn shared_subjects(cohort: &Cohort, others: &Cohort) -> Option<String> {
    let fitted: HashSet<&String> = cohort.subjects.iter().map(|subject| &subject.id).collect();
    let shared = list_some(others.subjects.iter().map(|other| &other.id).filter(|id| fitted.contains(id)));
    let note =
        format!("both tables have the IDs {shared}; if they are the same subjects, the validation is not independent");
    (!shared.is_empty()).then_some(note)
}

fn distant_origin(cohort: &Cohort, origin: f64) -> Option<String> {
    let [first, last] = cohort.whole_time_range();
    let is_distant = (first - origin).max(origin - last) > last - first;
    let [first, last, origin] = [first, last, origin].map(significant);
    is_distant.then(|| {
        format!(
            "the delay is measured, and subjects' rates pivot, at time {origin}, far from the data ({first} to {last}); \
             unless growth starts there, try --origin {first}"
        )
    })
}

/// Reads subjects that were not fitted, and notes what was left out.
pub(super) fn read_others(
    reader: &Reader,
    table: &Table,
    notes: &mut Vec<String>,
    observer: &dyn Observer,
) -> Result<Cohort> {
    let reading = reader.read(table, observer)?;
    notes.extend(reading.notes);
    if !reading.dropped.is_empty() {
        let rows = list_some(reading.dropped.iter().map(|row| format!("line {} ({})", row.line, row.reason)));
        notes.push(format!("{}: left out {rows}", table.source()));
    }
    Ok(reading.cohort)
}

fn summary(
    options: &GrowthOptions,
    result: &GrowthResult,
    [read, fit_time, write, report]: [f64; 4],
) -> serde_json::Value {
    let Analysis { cohort, fit, candidates, validation, unidentified, caveats, .. } = &result.analysis;
    let (model, columns) = (&fit.estimates.model, &options.columns);
    json!({
        "format": FORMAT,
        "kind": KIND,
        "version": env!("CARGO_PKG_VERSION"),
        "options": {
            "table": options.table.display().to_string(),
            "subject": columns.subject,
            "time": columns.time,
            "features": cohort.features,
            "covariates": columns.covariates,
            "curve": if options.plan.curves.len() > 1 { "best" } else { model.curve.name() },
            "random": model.random,
            "method": model.method,
            "origin": model.origin,
            "shared_noise": model.shared_noise,
            "contrasts": options.plan.contrasts,
            "validate": options.validate.as_ref().map(|path| path.display().to_string()),
            "skip_missing": columns.skip_missing,
        },
        "curve": model.curve.name(),
        "converged": true,
        "singular": fit.variation.is_singular(),
        "rank": fit.variation.rank,
        "unidentified": unidentified.iter().map(|&effect| cohort.name_of(effect)).collect::<Vec<_>>(),
        "lack_of_fit": result.analysis.stretches.iter().any(|stretch| stretch.miss.is_some()),
        "log_likelihood": fit.log_likelihood,
        "aic": fit.aic,
        "bic": fit.bic,
        "df": fit.estimates.df,
        "counts": {
            "subjects": cohort.subjects.len(),
            "visits": cohort.subjects.iter().map(Subject::visits).sum::<usize>(),
            "observations": cohort.observation_count(),
            "features": cohort.features.len(),
            "parameters": fit.parameter_count,
        },
        "candidates": candidates,
        "coding": result.reader.describe(),
        "optimisation": fit.optimisation,
        "validation": validation.as_ref().map(|validation| &validation.scores),
        "warnings": caveats,
        "notes": result.notes,
        "dropped": result.dropped,
        "seconds": { "read": read, "fit": fit_time, "write": write, "report": report },
    })
}
