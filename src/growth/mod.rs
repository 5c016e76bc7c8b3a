//! Growth curves for several features at once: a nonlinear mixed model that finds its own start values.
//!
//! [`Reader`] turns a table into a [`Cohort`], [`fit`] gives its maximum-likelihood [`Fit`], and [`Analysis`] adds
//! tests, curves, residuals and caveats. [`Predictor`] needs the [`Estimates`] alone.
//!
//! ```
//! use longshape::growth::{Model, Predictor, fit};
//! use longshape::simulate::growth::GrowthStudy;
//!
//! let cohort = GrowthStudy { features: 1, ..GrowthStudy::default() }.cohort();
//! let fit = fit(&Model::default(), &cohort)?;
//! let at_six_months = Predictor::new(&fit.estimates).population(0, &[], 6.0);
//! assert!((at_six_months.curve.estimate - 112.6).abs() < 1.5);
//! # Ok::<(), longshape::Error>(())
//! ```

mod analysis;
mod caveats;
mod check;
mod cohort;
mod coordinates;
mod curve;
mod fit;
mod individual;
mod inference;
mod likelihood;
mod model;
mod optimise;
mod predict;
mod reader;
mod residuals;
mod start;
mod variation;

pub use analysis::{Analysis, Candidate, Group, Plan, PopulationCurve};
pub use caveats::{Caveat, Concern};
pub use cohort::{Cohort, Observation, Subject};
pub use curve::{Asymptotic, Curve, Gompertz, LANES, Logistic, Parameter, Shape, built_in_curves};
pub use fit::{Estimates, Fit, Integration, Optimisation, fit};
pub use inference::{Coefficient, Contrast, Test};
pub use likelihood::Likelihood;
pub use model::{Effect, Method, Model, Parameters};
pub use predict::{Band, LEVEL, Prediction, Predictor};
pub use reader::{Columns, Reader, Reading};
pub use residuals::{MeanResidual, Residual, Score, Stretch, Validation, ValidationPoint};
pub use variation::{Component, Variation};
