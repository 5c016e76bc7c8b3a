//! Compares a sample of the device's results with the host's in f64. A driver that miscompiles a kernel, or ends its
//! loops early, then causes an error instead of a wrong result. An audit changes no result.

use std::ops::Range;

use super::make_device_error;
use crate::Result;
use crate::engine::cpu::CpuBackend;
use crate::engine::kernels::LANE_COUNT;
use crate::engine::stages::FitPlan;
use crate::engine::{Fits, FlipStatistics, Status};

/// The largest difference of an estimate or a standard error, in standard errors, and of z, relative to 1 + |z|.
const TOLERANCE: f64 = 0.02;

/// The indices of a sample that is spread over all responses.
pub(super) fn choose_sample(response_count: usize) -> Vec<usize> {
    // An odd step that is no multiple of three reaches every lane and every axis.
    let step = (response_count / LANE_COUNT).saturating_sub(1) / 6 * 6 + 1;
    (0..response_count).step_by(step).take(LANE_COUNT).collect()
}

/// The last responses.
pub(super) fn choose_neighbours(response_count: usize) -> Range<usize> {
    response_count.saturating_sub(LANE_COUNT)..response_count
}

/// The largest difference between response `index` of `actual` and response `position` of `expected`.
fn measure_difference(actual: &Fits, index: usize, expected: &Fits, position: usize) -> f64 {
    if expected.status[position] == Status::NotConverged {
        return 0.0;
    }
    let errors = expected.get_row(&expected.std_error, position);
    let pairs = [(&actual.estimate, &expected.estimate), (&actual.std_error, &expected.std_error)];
    let values = pairs.into_iter().flat_map(|(left, right)| {
        actual.get_row(left, index).iter().zip(expected.get_row(right, position)).zip(errors)
    });
    let differences =
        values.map(|((left, right), error)| if left == right { 0.0 } else { (left - right).abs() / error });
    differences.map(|difference| if difference.is_nan() { f64::INFINITY } else { difference }).fold(0.0, f64::max)
}

/// `expected` are the host's own fits of the responses in `sample`.
pub(super) fn check_fits(
    host: &CpuBackend,
    plan: &FitPlan,
    actual: &Fits,
    sample: &[usize],
    expected: &Fits,
) -> Result<()> {
    let disagrees =
        |&(position, &index): &(usize, &usize)| measure_difference(actual, index, expected, position) > TOLERANCE;
    for (position, &index) in sample.iter().enumerate().filter(disagrees) {
        // F can have several minima, and the device may have found another.
        let from_device = host.refit_responses(plan, &[index], Some(&[actual.variances[index]]))?;
        if measure_difference(actual, index, &from_device, 0) > TOLERANCE {
            let difference = measure_difference(actual, index, expected, position);
            return Err(make_device_error(format!(
                "the fit of response {index} differs from the CPU's by {difference:.2} standard errors"
            )));
        }
    }
    Ok(())
}

/// `expected` is the host's z of the data for each test, in the responses of `sample`.
pub(super) fn check_statistics(actual: &[FlipStatistics], sample: Range<usize>, expected: &[Vec<f32>]) -> Result<()> {
    for (test, expected) in actual.iter().zip(expected) {
        for (index, &expected) in sample.clone().zip(expected) {
            let difference = f64::from((test.maps[index] - expected).abs() / (1.0 + expected.abs()));
            if difference > TOLERANCE || difference.is_nan() {
                return Err(make_device_error(format!(
                    "the sign-flip statistic of response {index} is {}, but the CPU's is {expected}",
                    test.maps[index]
                )));
            }
        }
    }
    Ok(())
}
