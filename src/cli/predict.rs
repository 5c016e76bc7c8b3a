//! The arguments of `longshape predict`.

use std::path::PathBuf;

use longshape::output::{growth_model, result_kind};
use longshape::run::fit::INTERVAL;
use longshape::run::predict::{PredictOptions, predict};
use longshape::run::predict_growth::{PredictGrowthOptions, Target, predict_growth};
use longshape::{Error, Observer, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A result folder
    result: PathBuf,
    /// Times or covariates, as in age=40:60:2 or sex=F,M; may be repeated
    #[arg(long, value_name = "NAME=VALUES")]
    at: Vec<String>,
    /// Predict for this fitted subject, and not for the population
    #[arg(long, value_name = "ID")]
    for_subject: Option<String>,
    /// Predict growth curves for the subjects in this table, from the few measurements that it holds
    #[arg(long, value_name = "TABLE", conflicts_with = "for_subject")]
    new: Option<PathBuf>,
    /// What the intervals hold [default: 0.95]
    #[arg(long, value_name = "SHARE")]
    interval: Option<f64>,
    /// A new or empty folder for the predictions; without one, numbers are only printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace an earlier result at --out
    #[arg(long)]
    force: bool,
}

impl Arguments {
    pub fn run(self, observer: &dyn Observer) -> Result<String> {
        if result_kind(&self.result)? != growth_model::KIND {
            if self.new.is_some() {
                return Err(Error::input("--new is for the result of `longshape growth`"));
            }
            let Self { result, at, for_subject: subject, interval, out, force, .. } = self;
            let options = PredictOptions { result, at, subject, interval: interval.unwrap_or(INTERVAL), out, force };
            return Ok(super::fit_text::describe_predicted(&predict(&options, observer)?, options.out.as_deref()));
        }
        let target = self.for_subject.map(Target::Subject).or(self.new.map(Target::New)).unwrap_or_default();
        let options = PredictGrowthOptions {
            result: self.result,
            at: self.at,
            target,
            interval: self.interval,
            out: self.out,
            force: self.force,
        };
        Ok(super::growth::describe_predictions(&predict_growth(&options, observer)?, options.out.as_deref()))
    }
}
