//! The arguments of `longshape growth`, and the terminal text of its results and predictions.

use std::path::{Path, PathBuf};

use longshape::base::significant;
use longshape::growth::{Columns, Method, Model, Parameter, Plan, built_in_curves};
use longshape::output::digest::growth as digest;
use longshape::run::growth::{DEMO_TABLES, GrowthOptions, GrowthResult, demo_growth, growth};
use longshape::run::predict_growth::GrowthPredictions;
use longshape::simulate::growth::GrowthStudy;
use longshape::{Error, Observer, Result};

use super::grid::grid;
use super::study::{parse_centre, parse_pair, section, whereabouts};

/// The most lines of a list that the terminal shows. The files have them all.
const MOST_LINES: usize = 5;
const MOST_PREDICTIONS: usize = 120;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The table, with one row a visit: CSV, TSV or xlsx
    table: PathBuf,
    /// The column of subject IDs
    #[arg(long, value_name = "COLUMN")]
    subject: String,
    /// The column of ages or times, in any unit
    #[arg(long, value_name = "COLUMN")]
    time: String,
    /// What was measured, as in x,y,z: columns of numbers, or volume() or area() of columns of meshes
    #[arg(long, value_name = "LIST", required = true)]
    features: Vec<String>,
    /// A new or empty folder for the result
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace an earlier result at --out
    #[arg(long)]
    force: bool,
    /// The curve; best fits all three and takes the lowest AIC
    #[arg(long, default_value = "logistic", value_parser = ["logistic", "gompertz", "asymptotic", "best"], help_heading = "Model")]
    curve: String,
    /// The parameters that vary between subjects
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "asymptote,rate", help_heading = "Model")]
    #[arg(value_parser = ["asymptote", "delay", "rate", "none"])]
    random: Vec<String>,
    /// How the likelihood treats the random effects
    #[arg(long, value_enum, default_value_t, help_heading = "Model")]
    method: Method,
    /// The time that counts as 0, where a random rate pivots
    #[arg(long, value_name = "T", default_value_t = 0.0, help_heading = "Model")]
    origin: f64,
    /// One residual standard deviation for all features, as in the paper; they must share a unit
    #[arg(long, help_heading = "Model")]
    shared_noise: bool,
    /// Subjects' properties that act on each parameter, as in sex,group
    #[arg(long, value_name = "LIST", help_heading = "Model")]
    covariates: Vec<String>,
    /// A factor's reference level, as in group=CTRL; may be repeated
    #[arg(long, value_name = "FACTOR=LEVEL", value_parser = parse_pair, help_heading = "Model")]
    reference: Vec<(String, String)>,
    /// Where a numeric covariate is centred, as in weeks=40; may be repeated [default: its mean]
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_centre, help_heading = "Model")]
    center: Vec<(String, f64)>,
    /// An extra test, as in "x.asymptote - y.asymptote"; may be repeated
    #[arg(long, value_name = "CONTRAST", allow_hyphen_values = true)]
    contrast: Vec<String>,
    /// A table of other subjects, on which to score the curves and the prediction band
    #[arg(long, value_name = "TABLE")]
    validate: Option<PathBuf>,
    /// Take a mesh file that is absent as a missing value
    #[arg(long)]
    skip_missing: bool,
}

impl Arguments {
    pub fn run(self, observer: &dyn Observer) -> Result<String> {
        let is_random = |name: &str| self.random.iter().any(|given| given == name);
        let random: Vec<Parameter> =
            Parameter::ALL.into_iter().filter(|parameter| is_random(parameter.name())).collect();
        if is_random("none") && !random.is_empty() {
            return Err(Error::input("--random takes either `none` or some parameters, not both"));
        }
        let model = Model {
            random,
            method: self.method,
            origin: self.origin,
            shared_noise: self.shared_noise,
            ..Model::default()
        };
        let curves =
            built_in_curves().into_iter().filter(|curve| [curve.name(), "best"].contains(&self.curve.as_str()));
        let options = GrowthOptions {
            plan: Plan { model, curves: curves.collect(), contrasts: self.contrast, ..Plan::default() },
            table: self.table,
            columns: Columns {
                subject: self.subject,
                time: self.time,
                features: self.features.join(","),
                covariates: self.covariates.join(","),
                references: self.reference,
                centers: self.center,
                skip_missing: self.skip_missing,
            },
            validate: self.validate,
            out: self.out,
            force: self.force,
        };
        Ok(describe(&growth(&options, observer)?, &options.out))
    }
}

/// Runs `demo growth`, and returns its text.
pub fn demo(out: &Path, force: bool, observer: &dyn Observer) -> Result<String> {
    let result = demo_growth(&GrowthStudy::default(), out, force, observer)?;
    let [table, validation] = DEMO_TABLES.map(|name| out.join(name).display().to_string());
    Ok(format!(
        "Synthetic head sizes (mm) by age (months). In truth the features differ in their asymptotes alone.\n\n{}\
         The same analysis of the synthetic tables:\n  longshape growth \"{table}\" --subject id --time months \
         --features x,y,z --validate \"{validation}\" --out results\n",
        describe(&result, out)
    ))
}

fn describe(result: &GrowthResult, out: &Path) -> String {
    let analysis = &result.analysis;
    let dropped = result.dropped.iter().map(|row| format!("line {}: {}", row.line, row.reason));
    [
        digest::headline(analysis),
        section("Covariates", result.reader.describe().iter(), usize::MAX),
        digest::estimates(analysis).to_string(),
        digest::deviations(analysis).to_string(),
        digest::correlations(&analysis.cohort, &analysis.fit.variation).to_string(),
        digest::comparisons(analysis).to_string(),
        digest::validation(analysis).to_string(),
        section(&format!("Dropped rows ({})", dropped.len()), dropped, MOST_LINES),
        section("Notes", result.notes.iter(), MOST_LINES),
        whereabouts(out),
    ]
    .concat()
}

/// The text of `predict` on a growth result. `out` is where the predictions were written, if anywhere.
pub fn describe_predictions(predictions: &GrowthPredictions, out: Option<&Path>) -> String {
    let rows = predictions.series().flat_map(|series| {
        series.points.iter().map(move |point| {
            let [curve, measurement] =
                [point.curve, point.measurement].map(|band| digest::interval(band.lower, band.upper));
            let [time, estimate, rate] =
                [point.time, point.curve.estimate, point.growth_rate.estimate].map(significant);
            vec![series.label.to_owned(), series.feature.to_owned(), time, estimate, curve, measurement, rate]
        })
    });
    let percent = significant(100.0 * predictions.interval);
    let header = [
        predictions.heading,
        "feature",
        "time",
        "estimate",
        &format!("{percent}% for the curve"),
        &format!("{percent}% for a measurement"),
        "growth rate",
    ];
    let table = grid(&header, rows.take(if out.is_some() { MOST_PREDICTIONS } else { usize::MAX }));
    let place = out.map(|out| format!("\nAll predictions are in {}\n", out.join("predictions.csv").display()));
    table.trim_start().to_owned() + &section("Notes", predictions.notes.iter(), MOST_LINES) + &place.unwrap_or_default()
}
