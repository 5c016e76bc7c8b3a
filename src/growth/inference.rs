//! The paper's t-test, for each coefficient, between features, and for the user's contrasts.

use nalgebra::DVector;

use super::{Cohort, Estimates, Parameter};
use crate::Result;
use crate::design::parse_contrast;
use crate::math::distribution::t_p;
use crate::math::multiple::holm;

/// A weighted sum of coefficients, tested against 0. All but the estimate are NaN if the data do not identify it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Test {
    /// The sum.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: f64,
    /// The one over the other.
    pub t: f64,
    /// The two-sided p-value.
    pub p_value: f64,
}

/// One fixed coefficient.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficient {
    /// The feature's index.
    pub feature: usize,
    /// The name within the feature, such as `asymptote` or `asymptote:sexM`.
    pub parameter: String,
    /// The estimate and its test.
    pub test: Test,
}

/// A comparison between features, or one of the user's contrasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    /// What is tested, such as `x.asymptote - y.asymptote`.
    pub text: String,
    /// The coefficient that is compared between two features; none for the user's contrasts.
    pub parameter: Option<String>,
    /// The estimate and its test.
    pub test: Test,
    /// The p-value after Holm's correction over all pairs of features. The user's contrasts are not corrected.
    pub p_holm: f64,
}

/// The names of one feature's coefficients, in the order of [`Estimates::covariance`].
fn parameter_names(cohort: &Cohort) -> Vec<String> {
    let names = Parameter::ALL.into_iter().flat_map(|parameter| {
        let shifts = cohort.columns.iter().map(move |column| format!("{}:{column}", parameter.name()));
        std::iter::once(parameter.name().to_owned()).chain(shifts)
    });
    names.collect()
}

/// The weights of a contrast such as `x.asymptote - y.asymptote`. With one feature its name may be left out.
pub fn contrast_weights(cohort: &Cohort, text: &str) -> Result<Vec<f64>> {
    let short = parameter_names(cohort);
    let full = cohort.features.iter().flat_map(|feature| short.iter().map(move |name| format!("{feature}.{name}")));
    parse_contrast(text, &full.collect::<Vec<_>>()).or_else(|error| match cohort.features.len() {
        1 => parse_contrast(text, &short).map_err(|_| error),
        _ => Err(error),
    })
}

/// Tests coefficients of one fit.
pub(super) struct Tester<'a> {
    pub cohort: &'a Cohort,
    pub estimates: &'a Estimates,
    /// For each slot, whether the data identify it.
    pub identified: Vec<bool>,
}

impl Tester<'_> {
    /// `terms` pairs a coefficient's position with its weight.
    fn test(&self, terms: &[(usize, f64)]) -> Test {
        let Estimates { parameters, covariance, df, .. } = self.estimates;
        let columns = parameters.coefficients.ncols();
        let estimate =
            terms.iter().map(|&(i, weight)| weight * parameters.coefficients[(i / columns, i % columns)]).sum();
        let weights = DVector::from_iterator(terms.len(), terms.iter().map(|term| term.1));
        let block = covariance.select_rows(terms.iter().map(|term| &term.0));
        let variance = weights.dot(&(block.select_columns(terms.iter().map(|term| &term.0)) * &weights));
        let identified = terms.iter().all(|&(i, _)| self.identified[i / columns]);
        let std_error = if identified { variance.sqrt() } else { f64::NAN };
        Test { estimate, std_error, t: estimate / std_error, p_value: t_p(estimate / std_error, *df) }
    }

    pub fn coefficients(&self) -> Vec<Coefficient> {
        let names = parameter_names(self.cohort);
        let coefficient = |i: usize| Coefficient {
            feature: i / names.len(),
            parameter: names[i % names.len()].clone(),
            test: self.test(&[(i, 1.0)]),
        };
        (0..self.cohort.features.len() * names.len()).map(coefficient).collect()
    }

    /// Each coefficient compared between each pair of features.
    pub fn comparisons(&self) -> Vec<Contrast> {
        let (names, features) = (parameter_names(self.cohort), &self.cohort.features);
        let pairs: Vec<[usize; 2]> = self.cohort.pairs().collect();
        let mut contrasts = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let place = |feature: usize| feature * names.len() + index;
            let tests: Vec<Test> =
                pairs.iter().map(|&[a, b]| self.test(&[(place(a), 1.0), (place(b), -1.0)])).collect();
            let corrected = holm(&tests.iter().map(|test| test.p_value).collect::<Vec<_>>());
            for ((&[a, b], test), p_holm) in pairs.iter().zip(tests).zip(corrected) {
                let text = format!("{}.{name} - {}.{name}", features[a], features[b]);
                contrasts.push(Contrast { text, parameter: Some(name.clone()), test, p_holm });
            }
        }
        contrasts
    }

    pub fn contrast(&self, text: &str, weights: &[f64]) -> Contrast {
        let terms: Vec<_> = weights.iter().copied().enumerate().filter(|&(_, weight)| weight != 0.0).collect();
        Contrast { text: text.to_owned(), parameter: None, test: self.test(&terms), p_holm: f64::NAN }
    }
}
