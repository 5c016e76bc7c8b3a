//! A growth model as a result folder keeps it for `predict`, in `model.json`.

use std::path::Path;
use std::sync::Arc;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::ResultFolder;
use super::stamp::{damaged, expect_kind, read_json};
use crate::growth::{Caveat, Cohort, Curve, Estimates, Method, Model, Parameter, Parameters, Reader};
use crate::{Error, Result};

/// The `kind` in a growth result's `summary.json`.
pub const KIND: &str = "growth";

/// A fitted growth model, with what it takes to read new subjects and to predict for the fitted ones.
#[derive(Clone, Debug)]
pub struct SavedGrowth {
    /// The model and its estimates.
    pub estimates: Estimates,
    /// How tables are read.
    pub reader: Reader,
    /// The fitted subjects.
    pub cohort: Cohort,
    /// What was said of the fit.
    pub caveats: Vec<Caveat>,
}

/// The contents of `model.json`. Matrices are lists of rows.
#[derive(Serialize, Deserialize)]
struct Stored {
    curve: String,
    random: Vec<Parameter>,
    method: Method,
    origin: f64,
    shared_noise: bool,
    coefficients: Vec<Vec<f64>>,
    covariance: Vec<Vec<f64>>,
    df: f64,
    factor: Vec<Vec<f64>>,
    noise: Vec<f64>,
    caveats: Vec<Caveat>,
    reader: Reader,
    cohort: Cohort,
}

impl SavedGrowth {
    /// Writes `model.json`.
    pub fn write(self, folder: &ResultFolder) -> Result<()> {
        let Self { estimates: Estimates { model, parameters, covariance, df }, reader, cohort, caveats } = self;
        let rows = |matrix: &DMatrix<f64>| matrix.row_iter().map(|row| row.iter().copied().collect()).collect();
        let stored = Stored {
            curve: model.curve.name().to_owned(),
            random: model.random,
            method: model.method,
            origin: model.origin,
            shared_noise: model.shared_noise,
            coefficients: rows(&parameters.coefficients),
            covariance: rows(&covariance),
            df,
            factor: rows(&parameters.factor),
            noise: parameters.noise,
            caveats,
            reader,
            cohort,
        };
        folder.write("model.json", |file| Ok(serde_json::to_writer(file, &stored)?))
    }

    /// Reads the result in `folder`, whose curve must be among `curves`.
    pub fn read(folder: &Path, curves: &[Arc<dyn Curve>]) -> Result<Self> {
        expect_kind(folder, KIND)?;
        let shown = folder.display();
        let path = folder.join("model.json");
        let stored: Stored = read_json(&path)?;
        let curve = curves.iter().find(|curve| curve.name() == stored.curve).ok_or_else(|| {
            Error::input(format!("{shown} was fitted with the curve `{}`, which this program lacks", stored.curve))
        })?;
        stored.restore(curve.clone()).ok_or_else(|| damaged(&path, "its parts do not fit together"))
    }
}

impl Stored {
    fn restore(self, curve: Arc<dyn Curve>) -> Option<SavedGrowth> {
        let Self { random, method, origin, shared_noise, df, noise, caveats, reader, cohort, .. } = self;
        let model = Model { curve, random, method, origin, shared_noise };
        let (features, columns) = (cohort.features.len(), 1 + cohort.columns.len());
        let (q, count) = (model.effects(features).len(), 3 * features * columns);
        let is_sound = reader.is_of(&cohort)
            && cohort.malformed_subject().is_none()
            && cohort.observation_count() > 0
            && noise.len() == features
            && noise.iter().chain([&df]).all(|&positive| positive > 0.0);
        let coefficients = matrix(&self.coefficients, 3 * features, columns)?;
        let parameters = Parameters { coefficients, factor: matrix(&self.factor, q, q)?, noise };
        let estimates = Estimates { model, parameters, covariance: matrix(&self.covariance, count, count)?, df };
        is_sound.then_some(SavedGrowth { estimates, reader, cohort, caveats })
    }
}

fn matrix(rows: &[Vec<f64>], height: usize, width: usize) -> Option<DMatrix<f64>> {
    let fits = rows.len() == height && rows.iter().all(|row| row.len() == width);
    fits.then(|| DMatrix::from_fn(height, width, |i, j| rows[i][j]))
}
