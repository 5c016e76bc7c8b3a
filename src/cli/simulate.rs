//! The arguments and terminal text of `longshape simulate`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use longshape::run::simulate::{SimulateOptions, simulate};
use longshape::simulate::{Cohort, CohortOptions, Effects, Group, Patch, Sex, StructureOptions, Variation};
use longshape::{Observer, Result};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A new or empty folder for the cohort
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace an earlier result at --out
    #[arg(long)]
    force: bool,
    /// A mesh file, or a bundled synthetic shape: putamen, caudate, left_putamen, right_putamen, left_caudate or
    /// right_caudate. Repeat it for several structures
    #[arg(long, value_name = "NAME|MESH", default_value = "putamen")]
    template: Vec<PathBuf>,
    /// Vertices of each structure [default: 2500, or a mesh file's own]
    #[arg(long, value_name = "N")]
    vertices: Option<usize>,
    /// Number of subjects, shared among two sexes and four groups
    #[arg(long, value_name = "N", default_value_t = 321)]
    subjects: usize,
    /// Visits of each subject: a number or a range
    #[arg(long, value_name = "N|MIN-MAX", default_value = "2-6", value_parser = parse_visits)]
    visits: RangeInclusive<usize>,
    /// Seed of every random draw
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Add a local change to the HIGH group: -0.08 mm a year on a tenth of the surface
    #[arg(long)]
    patch: bool,
    /// Leave out the broad effects of age, sex and group
    #[arg(long)]
    null: bool,
    /// Add a trend between birth cohorts, in mm for each year of age at the first visit
    #[arg(long, value_name = "MM", default_value_t = 0.0)]
    birth_cohort: f64,
    /// Standard deviation between subjects
    #[arg(long, value_name = "MM", default_value_t = Variation::REFERENCE.intercept)]
    subject_sd: f64,
    /// Standard deviation between subjects' changes a year
    #[arg(long, value_name = "MM", default_value_t = Variation::REFERENCE.slope)]
    slope_sd: f64,
    /// Standard deviation between scans
    #[arg(long, value_name = "MM", default_value_t = Variation::REFERENCE.noise)]
    noise_sd: f64,
    /// Do not turn and shift each scan
    #[arg(long)]
    no_motion: bool,
    /// Write the scans as ASCII PLY
    #[arg(long)]
    ascii: bool,
}

impl Arguments {
    pub fn run(self, observer: &dyn Observer) -> Result<String> {
        let structures = self.template.iter().map(|template| StructureOptions::load(template, self.vertices));
        let broad = if self.null { Effects::NONE } else { Effects::REFERENCE };
        let cohort = CohortOptions {
            structures: structures.collect::<Result<_>>()?,
            subjects: self.subjects,
            visits: self.visits,
            variation: Variation { intercept: self.subject_sd, slope: self.slope_sd, noise: self.noise_sd },
            effects: Effects {
                patch: self.patch.then_some(Patch::REFERENCE),
                birth_cohort: self.birth_cohort,
                ..broad
            },
            rigid_motion: !self.no_motion,
            seed: self.seed,
        };
        let inputs = self.template.into_iter().filter(|template| template.is_file()).collect();
        let options = SimulateOptions { cohort, out: self.out, force: self.force, ascii: self.ascii, inputs };
        Ok(describe(&simulate(&options, observer)?, &options))
    }
}

fn parse_visits(text: &str) -> std::result::Result<RangeInclusive<usize>, &'static str> {
    let (fewest, most) = text.split_once(['-', ':']).unwrap_or((text, text));
    let number = |text: &str| text.trim().parse().map_err(|_| "give a number such as 3, or a range such as 2-6");
    Ok(number(fewest)?..=number(most)?)
}

fn describe(cohort: &Cohort, options: &SimulateOptions) -> String {
    let (scans, names) = (cohort.scans(), cohort.structures());
    let mut text = format!("Synthetic cohort: {} subjects, {} scans\n", options.cohort.subjects, scans.len());
    for (index, name) in names.iter().enumerate() {
        text += &format!("{name}: {} vertices\n", cohort.truth(index).template().vertices.len());
    }
    text += &format!("\nSubjects{}\n", Group::ALL.map(|group| format!("{:>7}", group.label())).concat());
    for sex in Sex::ALL {
        let count = |group| scans.iter().filter(|scan| (scan.visit, scan.sex, scan.group) == (1, sex, group)).count();
        text += &format!("{:8}{}\n", sex.label(), Group::ALL.map(|group| format!("{:>7}", count(group))).concat());
    }
    let response = if let [name] = names[..] { name.to_owned() } else { format!("cbind({})", names.join(", ")) };
    let random = match options.cohort.visits.end() {
        1 => "",
        2 => " + (1 | subject)",
        _ => " + (age | subject)",
    };
    let [truth, table] = ["truth.json", "study.csv"].map(|name| options.out.join(name));
    text + &format!(
        "\nThe planted effects are in {}. To analyse the cohort:\n  \
         longshape fit \"{}\" \"{response} ~ age * (sex + group){random}\" --out results\n",
        truth.display(),
        table.display()
    )
}
