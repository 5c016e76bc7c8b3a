//! The stages of a fit and of sign flips, written once over the [`Kernels`](super::kernels::Kernels) of any back end.

mod combinations;
mod descend;
mod evaluate;
mod prepare;
mod satterthwaite;
mod scores;
mod search;

pub(super) use descend::Optimum;
pub(super) use evaluate::evaluate_fits;
pub(super) use prepare::{PreparedBatch, ResponseSummary, prepare_batch};
pub(super) use scores::{FlipPlan, split_maps};
pub(super) use search::find_optima;

use super::layout::count_sums;
use super::objective::Objective;
use super::{Request, Responses};
use evaluate::OutputTables;
use prepare::SummaryTables;
use search::Search;

/// What all batches of a request share.
pub(super) struct FitPlan<'a> {
    pub request: &'a Request<'a>,
    responses: &'a Responses<'a>,
    objective: Objective<'a>,
    search: Search<'a>,
    summary_tables: SummaryTables,
    output_tables: OutputTables,
}

impl<'a> FitPlan<'a> {
    pub fn new(request: &'a Request<'a>, responses: &'a Responses<'a>) -> Self {
        Self {
            request,
            responses,
            objective: Objective::new(request.model, &request.criterion, responses.unit),
            search: Search::new(request.model),
            summary_tables: SummaryTables::new(request.model),
            output_tables: OutputTables::new(request),
        }
    }

    /// The most rows of any array of the request.
    pub fn count_rows(&self) -> usize {
        let model = self.request.model;
        let dimensions = model.dimensions;
        let sweep = [
            dimensions.count_feature_rows(),
            dimensions.count_fitted_rows(),
            dimensions.count_system_rows(),
            dimensions.slice_count * count_sums(dimensions.q),
        ];
        sweep.into_iter().fold(model.space.row_count().max(self.output_tables.count_rows()), usize::max)
    }
}
