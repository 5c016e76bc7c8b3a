//! `demo`, `fit`, `compare` and `predict` for the shape model, as users run them.

mod compare;
mod demo;
mod fit;
mod nuisance;
mod predict;
mod samples;

use longshape::mesh::Mesh;
use longshape::output::NpzReader;
use ply_rs_bw::ply::{DefaultElement, Property};

use crate::bench::Bench;

const SHAPE: &str = "c/study.csv 'putamen ~ age * (sex + group) + (age | subject)'";
const VOLUME: &str = "c/study.csv 'volume(putamen) ~ age * (sex + group) + (age | subject)'";

/// What the shape model's tests ask of a folder.
impl Bench {
    /// With a synthetic cohort of 130 subjects and 20 vertices in `c/`.
    fn with_cohort(options: &str) -> Self {
        let bench = Self::new();
        bench.run(&format!("simulate --out c --subjects 130 --vertices 20 {options}"));
        bench
    }

    fn header(&self, name: &str) -> String {
        self.read(name).lines().next().unwrap().into()
    }

    /// The rows of `covariates.csv` that say `kept`.
    fn kept(&self, folder: &str) -> Vec<String> {
        let rows = self.rows(&format!("{folder}/covariates.csv"));
        rows.into_iter().filter(|row| row["kept"].parse().unwrap()).map(|row| row["term"].clone()).collect()
    }

    /// One column of the rows of a table that hold `key` in some cell.
    fn cells(&self, name: &str, key: &str, column: &str) -> Vec<f64> {
        let rows = self.rows(name).into_iter().filter(|row| row.values().any(|cell| cell == key));
        rows.map(|row| row[column].parse().unwrap()).collect()
    }

    /// A vertex property of a PLY file, as another library reads it.
    fn property(&self, name: &str, property: &str) -> Vec<f64> {
        let bytes = std::fs::read(self.path(name)).unwrap();
        let ply = ply_rs_bw::parser::Parser::<DefaultElement>::new().read_ply(&mut bytes.as_slice()).unwrap();
        let value = |vertex: &DefaultElement| match vertex[property] {
            Property::Float(value) => f64::from(value),
            Property::UChar(value) => f64::from(value),
            _ => panic!("{property} has an unexpected type"),
        };
        ply.payload["vertex"].iter().map(value).collect()
    }

    fn mesh(&self, name: &str) -> Mesh {
        Mesh::read(&self.path(name)).unwrap()
    }

    fn npz(&self, folder: &str) -> NpzReader {
        NpzReader::open(&self.path(folder).join("model.npz")).unwrap()
    }

    /// One entry of each item of a list in `summary.json`.
    fn listed(&self, folder: &str, list: &str, entry: &str) -> Vec<String> {
        let summary = self.json(&format!("{folder}/summary.json"));
        summary[list].as_array().unwrap().iter().map(|item| item[entry].as_str().unwrap().into()).collect()
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_all_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let gap = crate::shape::largest(found.iter().zip(expected).map(|(a, b)| (a - b) / (1.0 + b.abs())));
    assert!(gap <= tolerance, "{found:?} is not within {tolerance} of {expected:?}");
}
