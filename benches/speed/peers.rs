//! Runs mixeff-rs and lme4 on a sample of a study's coordinates, each in a process of its own.

use std::fmt::Write;
use std::process::Command;

use longshape::study::{Response, Study};

use crate::Outcome;

const BENCHES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches");

/// What a peer made of the sample.
pub struct Timing {
    pub seconds_per_fit: f64,
    /// Each sampled coordinate, with its REML criterion.
    pub criteria: Vec<(usize, f64)>,
}

pub fn mixeff(study: &Study) -> Outcome<Timing> {
    let mut command = Command::new("cargo");
    command.args(["run", "--quiet", "--release", "--manifest-path", &format!("{BENCHES}/mixeff/Cargo.toml"), "--"]);
    // About a second's work.
    let work = study.design.x.len() * study.design.z.ncols().pow(2);
    time(command, study, (20_000_000 / work).clamp(24, 600))
}

pub fn lme4(study: &Study) -> Outcome<Timing> {
    let mut command = Command::new("Rscript");
    command.arg(format!("{BENCHES}/speed/lme4.R"));
    time(command, study, 8)
}

fn time(mut command: Command, study: &Study, count: usize) -> Outcome<Timing> {
    let (design, Response::Shapes(structures)) = (&study.design, &study.response) else {
        return Err("no meshes".into());
    };
    // Neighbouring vertices on one axis, which suits a peer that starts each fit from the last.
    let sample: Vec<usize> = (0..3).flat_map(|axis| (0..count / 3).map(move |vertex| 3 * vertex + axis)).collect();
    let names = |letter: char, range: std::ops::Range<usize>| range.map(|k| format!("{letter}{k}")).collect::<Vec<_>>();
    let (x, z) = (names('x', 1..design.x.ncols()), names('z', 1..design.z.ncols()));
    let mut text = format!("id,{}\n", [&x[..], &z, &names('y', 0..sample.len())].concat().join(","));
    for (subject, row) in design.subjects.iter().flat_map(|subject| subject.rows.clone().map(move |row| (subject, row)))
    {
        let (x, z) = (design.x.row(row), design.z.row(row));
        let y = sample.iter().map(|&coordinate| f64::from(structures[0].scan(row)[coordinate]));
        text += &subject.id;
        x.iter().skip(1).chain(z.iter().skip(1)).copied().chain(y).try_for_each(|value| write!(text, ",{value}"))?;
        text.push('\n');
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    let sum = |names: &[String]| names.iter().fold("1".to_owned(), |sum, name| sum + " + " + name);
    let output = command
        .arg(file.path())
        .arg(format!("{} + ({} | id)", sum(&x), sum(&z)))
        .env("OPENBLAS_NUM_THREADS", "1")
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let numbers = String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok(Timing {
        seconds_per_fit: numbers[0] / sample.len() as f64,
        criteria: sample.into_iter().zip(numbers[1..].iter().copied()).collect(),
    })
}
