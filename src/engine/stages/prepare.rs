//! Removes each response's least-squares fit from its summary, which is what makes f32 enough for a descent.

use super::FitPlan;
use crate::Result;
use crate::engine::Model;
use crate::engine::kernels::{Kernels, Residuals, ResponseArray, TableMode};
use crate::engine::point::MAX_Q;
use crate::engine::table::Table;

/// A residual this much smaller than data in f64 is rounding error.
const DOUBLE_ROUNDING: f64 = 1e-11;

/// The rows that follow the two borders: Σ_i u_ia² for each a, and the squares of two fits.
const WITHIN_FIT_ROW: usize = MAX_Q;
const FIT_ROW: usize = MAX_Q + 1;

/// The sums of squares of one response.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::engine) struct ResponseSummary {
    /// The variance of the least-squares residual; zero if that is only rounding error.
    pub variance: f64,
    /// The mean square of the data, without their offset.
    pub mean_square: f64,
    /// Σ_i u_ia², for each a.
    pub u_squares: [f64; MAX_Q],
    /// y⊥'y⊥, and what is left of it after regression on X⊥.
    pub within_squares: f64,
    pub within_residual: f64,
}

pub(in crate::engine) struct PreparedBatch<A> {
    pub residuals: Residuals<A>,
    /// β: the least-squares coefficients of the inner columns.
    pub coefficients: A,
    pub summaries: Vec<ResponseSummary>,
}

/// The tables that sum squares into the border.
pub(super) struct SummaryTables {
    first_row: usize,
    residual_squares: Table,
    within_fit_squares: Table,
    fit_squares: Table,
}

impl SummaryTables {
    pub fn new(model: &Model) -> Self {
        let (space, p) = (&model.space, model.dimensions.p);
        let first_row = 2 * model.dimensions.locate_prior_border();
        let get_target = |row: usize| if row < space.subject_count() * space.q { first_row + row % space.q } else { p };
        let rows = [p].into_iter().chain(first_row..first_row + MAX_Q);
        let sum_rows =
            |row: usize, count: usize| Table::from_sums(first_row + row..first_row + row + 1, count, |_| 0..count);
        Self {
            first_row,
            residual_squares: Table::from_weights([rows], 0..space.row_count(), |row, input_row| {
                f64::from(row == get_target(input_row))
            }),
            within_fit_squares: sum_rows(WITHIN_FIT_ROW, model.within_rank),
            fit_squares: sum_rows(FIT_ROW, p),
        }
    }
}

/// Prepares the responses with these `indices`. A residual that is at most `rounding` times the fit counts as zero.
pub(in crate::engine) fn prepare_batch<K: Kernels>(
    kernels: &K,
    plan: &FitPlan,
    mut summaries: K::Array,
    indices: &[usize],
    rounding: f64,
) -> Result<PreparedBatch<K::Array>> {
    let (model, own_tables) = (plan.request.model, &plan.summary_tables);
    let (tables, p, first_row) = (&model.tables, model.dimensions.p, own_tables.first_row);
    let products = kernels.multiply_table(&tables.transposed, p, &summaries);
    let coefficients = kernels.multiply_table(&tables.inverse_gram, p, &products);
    kernels.apply_table(&tables.negated, TableMode::Accumulate, &coefficients, &mut summaries);

    let mut border = kernels.multiply_table(&tables.within, first_row + FIT_ROW + 1, &summaries);
    let within_fit = kernels.multiply_table(&tables.within_root, model.within_rank, &border);
    kernels.apply_table(&own_tables.residual_squares, TableMode::SumSquares, &summaries, &mut border);
    kernels.apply_table(&own_tables.within_fit_squares, TableMode::SumSquares, &within_fit, &mut border);
    kernels.apply_table(&own_tables.fit_squares, TableMode::SumSquares, &coefficients, &mut border);
    if let Some(prior) = &plan.objective.prior {
        kernels.apply_table(&prior.border, TableMode::Overwrite, &coefficients, &mut border);
        let penalties = kernels.multiply_table(&prior.root, p, &coefficients);
        kernels.apply_table(&prior.corner, TableMode::SumSquares, &penalties, &mut border);
    }

    let squares = kernels.read_rows(&[(&border, first_row..border.row_count()), (&border, p..p + 1)])?;
    let scan_count = model.space.scan_count as f64;
    let summarise = |(lane, &index): (usize, &usize)| {
        let u_squares: [f64; MAX_Q] = std::array::from_fn(|a| squares.get_value(a, lane));
        let (fitted, within_squares) = (squares.get_value(FIT_ROW, lane), squares.get_value(FIT_ROW + 1, lane));
        let residual = within_squares + u_squares.iter().sum::<f64>();
        let offset = plan.responses.get_offset(plan.request.set, index) / plan.responses.unit;
        let floor = rounding.max(DOUBLE_ROUNDING).powi(2) * fitted + scan_count * (DOUBLE_ROUNDING * offset).powi(2);
        ResponseSummary {
            variance: if residual > floor { residual / (scan_count - p as f64) } else { 0.0 },
            mean_square: (fitted + residual) / scan_count,
            u_squares,
            within_squares,
            within_residual: (within_squares - squares.get_value(WITHIN_FIT_ROW, lane)).max(0.0),
        }
    };
    let residuals = Residuals { summaries, border };
    Ok(PreparedBatch { residuals, coefficients, summaries: indices.iter().enumerate().map(summarise).collect() })
}
