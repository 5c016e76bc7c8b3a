//! The reduction behind an update of the shared Ω. It runs on the CPU for both back ends.

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::invert::eliminate_columns;
use super::kernels::get_wide_lanes;
use super::lanes::{Lanes, Panel, Row, Vector};
use crate::engine::Engine;
use crate::engine::kernels::LANE_COUNT;
use crate::math::dense::{packed, triangle};

/// Responses are summed in runs of this many batches and the runs in order, whatever the thread count.
const RUN_LENGTH: usize = 16;

/// Sums over responses, for each column k.
#[derive(Clone, Debug)]
pub struct Moments {
    /// Σ α̂_k².
    pub squares: Vec<f64>,
    /// Σ A_kk.
    pub variances: Vec<f64>,
}

/// The likelihood of some coefficients in each response, with σ² and Δ held and the other coefficients integrated out.
pub struct Information {
    level: Level,
    column_count: usize,
    /// The packed bordered matrix [A⁻¹, A⁻¹α̂] of each response, under the precisions `omega`.
    batches: Vec<Panel<f64>>,
    omega: Vec<f64>,
}

impl Information {
    /// Each of `posteriors` is the packed A and then α̂ of one response, under the prior precisions `omega`.
    pub fn from_posteriors(engine: &Engine, posteriors: &[&[f64]], omega: &[f64]) -> Self {
        let (level, count) = (engine.level, omega.len());
        let invert_batch = |posteriors: &[&[f64]]| {
            let mut panel = Panel::new(triangle(count + 1), posteriors.len());
            for lane in 0..LANE_COUNT {
                // A lane without a response repeats the first.
                let posterior = posteriors.get(lane).unwrap_or(&posteriors[0]);
                panel.rows.iter_mut().zip(*posterior).for_each(|(row, &value)| row.0[lane] = value);
            }
            let mut inverted = invert_panel(level, &panel, &vec![0.0; count]);
            inverted[..triangle(count)].iter_mut().for_each(|row| row.0 = row.0.map(|value| -value));
            Panel { rows: inverted, ..panel }
        };
        let batches = posteriors.par_chunks(LANE_COUNT).with_min_len(RUN_LENGTH).map(invert_batch).collect();
        Self { level, column_count: count, batches, omega: omega.to_vec() }
    }

    /// The moments of the posterior under the prior precisions `omega`.
    pub fn compute_moments(&self, omega: &[f64]) -> Moments {
        let count = self.column_count;
        let change: Vec<f64> = omega.iter().zip(&self.omega).map(|(new, old)| new - old).collect();
        let sum_run = |run: &[Panel<f64>]| {
            let mut sums = vec![[0.0; 2]; count];
            for panel in run {
                let inverted = invert_panel(self.level, panel, &change);
                for (k, [squares, variances]) in sums.iter_mut().enumerate() {
                    *squares +=
                        inverted[triangle(count) + k].0[..panel.response_count].iter().map(|x| x * x).sum::<f64>();
                    *variances -= inverted[packed(k, k)].0[..panel.response_count].iter().sum::<f64>();
                }
            }
            sums
        };
        let runs: Vec<Vec<[f64; 2]>> = self.batches.par_chunks(RUN_LENGTH).map(sum_run).collect();
        let [squares, variances] =
            [0, 1].map(|kind| (0..count).map(|k| runs.iter().map(|run| run[k][kind]).sum()).collect());
        Moments { squares, variances }
    }
}

/// Eliminates a bordered matrix, after adding `diagonal` to it.
fn invert_panel(level: Level, panel: &Panel<f64>, diagonal: &[f64]) -> Vec<Row<f64>> {
    #[inline(always)]
    fn invert_rows<S: Simd, V: Vector<S, Element = f64>>(lanes: Lanes<S, V>, rows: &mut [Row<f64>], diagonal: &[f64]) {
        for index in 0..Lanes::<S, V>::COUNT {
            let lanes = Lanes::<S, V>::new(lanes.simd, index);
            for (k, &value) in diagonal.iter().enumerate() {
                let sum = lanes.load_vector(&rows[packed(k, k)]) + value;
                lanes.store_vector(&mut rows[packed(k, k)], sum);
            }
            eliminate_columns(lanes, lanes.make_mask(true), rows, diagonal.len());
        }
    }
    let mut rows = panel.rows.clone();
    dispatch!(level, simd => invert_rows(get_wide_lanes::<_, f64>(simd), &mut rows, diagonal));
    rows
}
