//! The arguments of `longshape fit`, `check` and `compare`.

use std::path::PathBuf;

use longshape::engine::Device;
use longshape::run::check::{check, estimate_memory};
use longshape::run::compare::compare;
use longshape::run::fit::{FitOptions, fit};
use longshape::shape::{Select, ShapeOptions};
use longshape::{Observer, Result};

use super::fit_text::{describe_fit, describe_ranking};
use super::study::StudyArguments;

#[derive(clap::Args)]
pub struct DeviceArguments {
    /// Where to fit
    #[arg(long, value_enum, default_value_t, help_heading = "Device")]
    pub device: Device,
    /// The GPU adapter to use, by a part of its name; see `longshape devices`
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    pub adapter: Option<String>,
}

/// What `fit` and `compare` share.
#[derive(clap::Args)]
pub struct CommonArguments {
    /// A new or empty folder for the result
    #[arg(long, value_name = "DIR", required = true)]
    out: Option<PathBuf>,
    /// Replace an earlier result at --out
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    study: StudyArguments,
    /// Which covariates stay
    #[arg(long, value_enum, default_value_t, help_heading = "Selection")]
    select: Select,
    /// A term stays if its p-value is at most this
    #[arg(long, value_name = "P", default_value_t = ShapeOptions::default().level, help_heading = "Selection")]
    level: f64,
    /// A term that stays in any case; may be repeated
    #[arg(long, value_name = "TERM", help_heading = "Selection")]
    keep: Vec<String>,
    /// The number of random sign flips
    #[arg(long, value_name = "N", default_value_t = ShapeOptions::default().flips, help_heading = "Selection")]
    flips: usize,
    /// The seed of the flips
    #[arg(long, value_name = "S", default_value_t = ShapeOptions::default().seed, help_heading = "Selection")]
    seed: u64,
}

impl CommonArguments {
    fn options(self) -> FitOptions {
        let Self { out, force, study, select, level, keep, flips, seed } = self;
        let shape = ShapeOptions { select, level, keep, flips, seed, ..ShapeOptions::default() };
        FitOptions {
            study: study.options(),
            shape,
            force,
            ..FitOptions::new(study.table, &study.formula, out.unwrap_or_default())
        }
    }

    pub fn compare(self, observer: &dyn Observer) -> Result<String> {
        let options = self.options();
        Ok(describe_ranking(&compare(&options, observer)?, &options.out))
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: CommonArguments,
    /// Values of a covariate for the maps, as in cag=40,43,46; may be repeated
    #[arg(long, value_name = "NAME=VALUES", help_heading = "Results")]
    at: Vec<String>,
    /// Tests and maps only these terms; may be repeated. By default, a factor with over 12 levels is a nuisance: it is
    /// kept, and gets no test or map for each level
    #[arg(long, value_name = "TERM", help_heading = "Results")]
    test: Vec<String>,
    /// An extra test, as in "age:groupHIGH - age:groupLOW"; may be repeated
    #[arg(long, allow_hyphen_values = true, help_heading = "Results")]
    contrast: Vec<String>,
    /// Add threshold-free cluster enhancement
    #[arg(long, help_heading = "Results")]
    tfce: bool,
    /// Also store each subject's random effects, for `predict --for-subject`
    #[arg(long, help_heading = "Results")]
    save_subjects: bool,
    #[command(flatten)]
    device: DeviceArguments,
}

impl Arguments {
    pub fn run(self, observer: &dyn Observer) -> Result<String> {
        let options = self.options();
        Ok(describe_fit(&fit(&options, observer)?, &options))
    }

    pub fn check(self, observer: &dyn Observer) -> Result<String> {
        let options = self.options();
        let study = check(&options, observer)?;
        Ok(super::check::describe(&study, &options.shape, estimate_memory(&options, &study)?))
    }

    fn options(self) -> FitOptions {
        let Self {
            common,
            at,
            test,
            contrast: contrasts,
            tfce,
            save_subjects,
            device: DeviceArguments { device, adapter },
        } = self;
        let common = common.options();
        FitOptions {
            shape: ShapeOptions { test, contrasts, tfce, save_subjects, ..common.shape },
            at,
            device,
            adapter,
            ..common
        }
    }
}
