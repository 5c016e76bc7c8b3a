//! What a batch of fits asks for, and the flat arrays that it returns.

use nalgebra::DMatrix;

use super::{Model, ResponseSet, Variances};
use crate::math::dense::triangle;

/// What the variance components minimise.
#[derive(Clone, Debug, PartialEq)]
pub enum Criterion {
    /// lme4's REML criterion.
    Reml,
    /// The deviance.
    Ml,
    /// −2 log evidence, with this prior precision ω for each fixed column. Zero is a flat prior.
    Ard(Vec<f64>),
}

/// The optional parts of [`Fits`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Details<'a> {
    /// Whether to fill [`Fits::covariance`].
    pub covariance: bool,
    /// The model's own columns that [`Fits::posterior`] describes.
    pub posterior_columns: &'a [usize],
    /// The L of each hypothesis Lα = 0 on the reported columns, for [`Fits::tests`]. They need [`Criterion::Reml`].
    pub hypotheses: &'a [&'a DMatrix<f64>],
    /// Whether to fill [`Fits::random_effects`].
    pub random_effects: bool,
}

/// Responses to fit with one model.
#[derive(Clone)]
pub struct Request<'a> {
    /// The design.
    pub model: &'a Model,
    /// Which responses of the corpus.
    pub set: ResponseSet,
    /// What to minimise.
    pub criterion: Criterion,
    /// A start for each response, in place of a search.
    pub starts: Option<&'a [Variances]>,
    /// What to return besides estimates and standard errors.
    pub details: Details<'a>,
}

impl<'a> Request<'a> {
    /// Every column of the corpus, with no details.
    pub fn new(model: &'a Model, criterion: Criterion) -> Self {
        Self { model, set: ResponseSet::Columns, criterion, starts: None, details: Details::default() }
    }
}

/// How the fit of a coordinate ended. The number is the code in `model.npz`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// At an optimum with a regular Δ.
    #[default]
    Converged = 0,
    /// At an optimum where Δ is singular: some random effect has no variance of its own.
    Singular = 1,
    /// Nothing varies once the fixed effects are removed. It takes no part in Ω or in any test.
    Constant = 2,
    /// No optimum was reached; the estimates belong to the best point found.
    NotConverged = 3,
}

impl Status {
    /// Every status, in the order of its code.
    pub const ALL: [Self; 4] = [Self::Converged, Self::Singular, Self::Constant, Self::NotConverged];

    /// The name in `summary.json`.
    pub fn name(self) -> &'static str {
        ["converged", "singular", "constant", "not_converged"][self as usize]
    }
}

/// The test of one hypothesis at one response. What does not apply is NaN: everything, at a constant response.
#[derive(Clone, Copy, Debug)]
pub struct WaldTest {
    /// Lα̂, for a hypothesis of one row.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: f64,
    /// F, which for one row is t².
    pub f: f64,
    /// Satterthwaite's denominator degrees of freedom.
    pub df: f64,
}

impl Default for WaldTest {
    fn default() -> Self {
        Self { estimate: f64::NAN, std_error: f64::NAN, f: f64::NAN, df: f64::NAN }
    }
}

/// Declares [`Fits`] and [`FitsMut`], which have the same arrays.
macro_rules! declare_fits {
    ($($(#[$doc:meta])* $name:ident: $element:ty,)*) => {
        /// The fits of many responses, in the units of the data. In every array the response runs slowest.
        #[derive(Clone, Debug, Default)]
        pub struct Fits {
            $($(#[$doc])* pub $name: Vec<$element>,)*
        }

        /// Consecutive responses of [`Fits`].
        pub(super) struct FitsMut<'a> {
            $(pub $name: &'a mut [$element],)*
        }

        impl Fits {
            pub(super) fn as_mut(&mut self) -> FitsMut<'_> {
                FitsMut { $($name: &mut self.$name,)* }
            }

            /// Replaces response `index` by response `source_index` of `source`.
            pub(super) fn copy_response(&mut self, index: usize, source: &Self, source_index: usize) {
                let count = self.response_count();
                $(
                    let width = self.$name.len() / count;
                    self.$name[index * width..][..width].copy_from_slice(&source.$name[source_index * width..][..width]);
                )*
            }
        }

        impl FitsMut<'_> {
            /// Removes the first `count` responses, and returns them.
            pub fn split_front(&mut self, count: usize) -> Self {
                let total = self.status.len().max(1);
                $(
                    let length = self.$name.len() / total * count;
                    let $name = self.$name.split_off_mut(..length).expect("count is at most the number of responses");
                )*
                Self { $($name,)* }
            }
        }
    };
}

declare_fits! {
    /// How each fit ended.
    status: Status,
    /// The minimum of the [`Criterion`]; NaN for a constant response.
    criterion: f64,
    /// σ² and Δ.
    variances: Variances,
    /// α̂, for the reported columns.
    estimate: f64,
    /// The square roots of the diagonal of A.
    std_error: f64,
    /// A, as a packed lower triangle.
    covariance: f64,
    /// The packed A and then α̂ of [`Details::posterior_columns`].
    posterior: f64,
    /// One for each of [`Details::hypotheses`].
    tests: WaldTest,
    /// The conditional mean of the random effects: response, subject, random column.
    random_effects: f32,
}

impl Fits {
    pub(super) fn new(Request { model, details, .. }: &Request, count: usize) -> Self {
        let (reported_count, posterior_count) = (model.to_reported.nrows(), details.posterior_columns.len());
        let effect_count = model.space.subject_count() * model.space.q;
        Self {
            status: vec![Status::default(); count],
            criterion: vec![0.0; count],
            variances: vec![Variances::default(); count],
            estimate: vec![0.0; count * reported_count],
            std_error: vec![0.0; count * reported_count],
            covariance: vec![0.0; if details.covariance { count * triangle(reported_count) } else { 0 }],
            posterior: vec![0.0; count * (triangle(posterior_count) + posterior_count)],
            tests: vec![WaldTest::default(); count * details.hypotheses.len()],
            random_effects: vec![0.0; if details.random_effects { count * effect_count } else { 0 }],
        }
    }

    /// The number of responses.
    pub fn response_count(&self) -> usize {
        self.status.len()
    }

    /// The entries of one response in `array`, which is one of the arrays of these fits.
    pub fn get_row<'a, T>(&self, array: &'a [T], response: usize) -> &'a [T] {
        let width = array.len() / self.response_count();
        &array[response * width..][..width]
    }
}
