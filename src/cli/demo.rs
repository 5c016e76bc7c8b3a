//! The arguments of `longshape demo`.

use std::path::PathBuf;

use longshape::run::demo::{demo, demo_options};
use longshape::run::fit::FitOptions;
use longshape::shape::Select;
use longshape::{Observer, Result};

use super::fit::DeviceArguments;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Study {
    /// The putamen of 321 subjects, as in the shape paper
    #[default]
    Shape,
    /// Head sizes of 236 children, as in the growth paper
    Growth,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The synthetic study to simulate and analyse
    #[arg(value_enum, default_value_t)]
    study: Study,
    /// A new or empty folder for the synthetic data and the result [default: demo-shape or demo-growth]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace an earlier result at --out
    #[arg(long)]
    force: bool,
    /// Which covariates stay, for shapes
    #[arg(long, value_enum, default_value_t)]
    select: Select,
    #[command(flatten)]
    device: DeviceArguments,
}

impl Arguments {
    pub fn run(self, observer: &dyn Observer) -> Result<String> {
        let Self { study, out, force, select, device: DeviceArguments { device, adapter } } = self;
        match study {
            Study::Growth => super::growth::demo(&out.unwrap_or("demo-growth".into()), force, observer),
            Study::Shape => {
                let mut options =
                    FitOptions { device, adapter, force, ..demo_options(out.unwrap_or("demo-shape".into())) };
                options.shape.select = select;
                let text = super::fit_text::describe_fit(&demo(&options, observer)?, &options);
                Ok(format!("longshape fit {} \"{}\"\n\n{text}", options.table.display(), options.formula))
            }
        }
    }
}
