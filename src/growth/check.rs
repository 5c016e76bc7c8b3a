//! What a cohort must offer before a model is fitted to it.

use nalgebra::DMatrix;

use super::{Cohort, Model, Subject};
use crate::base::limits::{GROWTH_FEATURES, GROWTH_SIZES};
use crate::base::significant;
use crate::{Error, Result};

/// Succeeds unless the data plainly cannot determine the model.
pub fn identifiable(model: &Model, cohort: &Cohort) -> Result<()> {
    let features = cohort.features.len();
    if !(1..=GROWTH_FEATURES).contains(&features) {
        return Err(Error::input(format!("{features} features were given; a model takes 1 to {GROWTH_FEATURES}")));
    }
    if let Some(subject) = cohort.malformed_subject() {
        return Err(Error::input(format!(
            "subject `{}` needs a series for each feature, a value for each covariate column, and finite numbers",
            subject.id
        )));
    }
    if !model.origin.is_finite() {
        return Err(Error::input(format!("the origin of time is {}; it must be a finite number", model.origin)));
    }
    Error::unless_empty((0..features).filter_map(|feature| problem(model, cohort, feature)).collect())
}

fn problem(model: &Model, cohort: &Cohort, feature: usize) -> Option<String> {
    let name = &cohort.features[feature];
    let measured: Vec<&Subject> = cohort.subjects.iter().filter(|s| !s.series[feature].is_empty()).collect();
    let observations = || cohort.observations_of(feature).map(|(_, observation)| observation);
    let mut times: Vec<f64> = observations().map(|observation| observation.time).collect();
    let (values, columns) = (times.len(), 1 + cohort.columns.len());
    times.sort_by(f64::total_cmp);
    times.dedup();
    let needed = 3 * columns + model.effects(1).len() + 1;
    let largest = observations().map(|observation| observation.value.abs()).fold(0.0, f64::max);
    if times.len() < 3 {
        Some(format!("`{name}` was measured at {} distinct times, but a curve needs at least 3", times.len()))
    } else if observations().all(|observation| observation.value == measured[0].series[feature][0].value) {
        Some(format!("`{name}` has the same value in every row, so it has no growth curve; leave it out"))
    } else if let Some(size) = [largest, times[times.len() - 1] - times[0]].iter().find(|&s| !GROWTH_SIZES.contains(s))
    {
        let size = significant(*size);
        Some(format!(
            "the values or times of `{name}` have the size {size}, which is too extreme to fit; change their unit"
        ))
    } else if measured.len() <= columns {
        Some(format!("`{name}` was measured in {} subjects, but this model needs more than {columns}", measured.len()))
    } else if values < needed {
        Some(format!("`{name}` has {values} values, but this model needs at least {needed}"))
    } else if !model.random.is_empty() && measured.len() == values {
        Some(format!(
            "nobody has two measurements of `{name}`, so variation between subjects cannot be told from noise; \
             check --subject, or fit one curve to everybody with --random none"
        ))
    } else {
        let column = &cohort.columns[aliased_column(&measured, columns)?];
        Some(format!(
            "among the subjects in whom `{name}` was measured, `{column}` is constant or follows from the other \
             covariates; leave out that covariate or that feature"
        ))
    }
}

/// The first covariate column that the intercept and the columns before it determine.
fn aliased_column(subjects: &[&Subject], columns: usize) -> Option<usize> {
    let x = DMatrix::from_fn(subjects.len(), columns, |i, j| if j == 0 { 1.0 } else { subjects[i].covariates[j - 1] });
    let r = x.clone().qr().unpack_r();
    (1..columns).position(|j| r[(j, j)].abs() <= 1e-9 * x.column(j).norm())
}
