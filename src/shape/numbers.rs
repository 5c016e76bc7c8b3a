//! What can go wrong with numeric responses, each of which is a result of its own.

use super::{Select, ShapeOptions};
use crate::engine::Status;
use crate::study::Response;
use crate::table::list_some;
use crate::{Error, Result};

/// Responses whose spreads differ more than this are unlikely to share a unit.
const UNLIKE: f64 = 10.0;

/// A few stray vertices leave a map sound, but a number that was not fitted must get no p-values.
pub(super) fn check_convergence(names: &[String], statuses: &[Status]) -> Result<()> {
    let failed = names.iter().zip(statuses).filter(|&(_, &status)| status == Status::NotConverged);
    let failed: Vec<String> = failed.map(|(name, _)| format!("`{name}`")).collect();
    if failed.is_empty() {
        return Ok(());
    }
    Err(Error::Fit(format!(
        "the fit of {} did not converge. Usually the random effects leave no noise: a response never changes within a \
         subject, or there are too few visits for them. Use fewer random effects, or one row a subject and none",
        list_some(failed)
    )))
}

/// Options that do not suit these responses.
pub(super) fn warnings(response: &Response, options: &ShapeOptions) -> Vec<String> {
    let Response::Numbers { names, values } = response else { return Vec::new() };
    let mut warnings = Vec::new();
    if options.tfce {
        warnings.push("--tfce has no effect on numbers, which have no neighbours".into());
    }
    let spreads = values.column_iter().map(|values| values.variance().sqrt()).zip(names);
    let mut spreads: Vec<(f64, &String)> = spreads.filter(|&(spread, _)| spread > 0.0).collect();
    spreads.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let [(least, small), .., (most, large)] = spreads[..]
        && most > UNLIKE * least
        && options.select != Select::None
    {
        warnings.push(format!(
            "`{large}` spreads {:.0} times as widely as `{small}`, but one prior shrinks both as if they shared a unit. \
             Coefficients and tests are unshrunk and stand; for the shrunk estimates, fit them apart or use log()",
            most / least
        ));
    }
    warnings
}
