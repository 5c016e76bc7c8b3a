//! The arguments that name a study, and the text on what was found in it, for every command that loads one.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use longshape::design::DesignOptions;
use longshape::output::report;
use longshape::study::{Align, Findings, StudyOptions};
use longshape::table::parse_number;

#[derive(clap::Args)]
pub struct StudyArguments {
    /// The table of scans: CSV, TSV, xlsx, qdec or a ShapeWorks project
    pub table: PathBuf,
    /// The model, as in lme4: "putamen ~ age * group + (age | subject)"
    pub formula: String,
    /// What alignment removes
    #[arg(long, value_enum, default_value_t, help_heading = "Study")]
    align: Align,
    /// The covariate that is time [default: the random slope's variable, else age, time, years or the like]
    #[arg(long, value_name = "COLUMN", help_heading = "Study")]
    time: Option<String>,
    /// A factor's reference level, as in group=CTRL; may be repeated
    #[arg(long, value_name = "FACTOR=LEVEL", value_parser = parse_pair, help_heading = "Study")]
    reference: Vec<(String, String)>,
    /// Where a covariate is centred, as in age=40; may be repeated [default: its mean]
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_centre, help_heading = "Study")]
    center: Vec<(String, f64)>,
    /// Estimate change within subjects only, by adding each subject's mean time
    #[arg(long, help_heading = "Study")]
    within: bool,
    /// Add a table of subjects, such as participants.tsv, by the column that both tables share
    #[arg(long, value_name = "TABLE", help_heading = "Study")]
    join: Vec<PathBuf>,
    /// Make a mesh column, as in "putamen=meshes/{subject}_{visit}.vtk"; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", value_parser = parse_pair, help_heading = "Study")]
    mesh: Vec<(String, String)>,
    /// Drop and list the scans whose file is absent
    #[arg(long, help_heading = "Study")]
    skip_missing: bool,
    /// One scan's mesh, to warp to the mean of particles that have no faces; one for each set of particles
    #[arg(long, value_name = "MESH", help_heading = "Study")]
    surface: Vec<PathBuf>,
}

impl StudyArguments {
    pub fn options(&self) -> StudyOptions {
        StudyOptions {
            align: self.align,
            design: DesignOptions {
                references: self.reference.clone(),
                centers: self.center.clone(),
                time: self.time.clone(),
                within: self.within,
            },
            join: self.join.clone(),
            meshes: self.mesh.clone(),
            skip_missing: self.skip_missing,
            surfaces: self.surface.clone(),
        }
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    pair.filter(|(name, value)| !name.is_empty() && !value.is_empty()).ok_or("write it as NAME=VALUE".into())
}

pub fn parse_centre(text: &str) -> Result<(String, f64), String> {
    let (name, value) = parse_pair(text)?;
    Ok((name, parse_number(&value).ok_or(format!("`{value}` is not a number"))?))
}

/// The dropped rows, the outlying scans and the notes; at most `most` lines of each. Warnings have been shown already.
pub fn describe_findings(findings: &Findings, most: usize) -> String {
    let dropped = findings.dropped.iter().map(|row| format!("line {}: {}", row.line, row.reason));
    section(&format!("Dropped rows ({})", dropped.len()), dropped, most)
        + &section(
            &format!("Outlying scans, which stay in ({})", findings.outliers.len()),
            findings.outliers.iter(),
            most,
        )
        + &section("Notes", findings.notes.iter(), most)
}

/// The last line of an analysis.
pub fn whereabouts(out: &Path) -> String {
    format!("\nThe results are in {}; open {}\n", out.display(), out.join(report::FILE).display())
}

/// A heading and its indented lines, after an empty line; nothing if there are no lines.
pub fn section(heading: &str, lines: impl ExactSizeIterator<Item = impl Display>, most: usize) -> String {
    let count = lines.len();
    let rest = if count > most { format!("  and {} more\n", count - most) } else { String::new() };
    let lines: String = lines.take(most).map(|line| format!("  {line}\n")).collect();
    if count == 0 { String::new() } else { format!("\n{heading}\n{lines}{rest}") }
}
