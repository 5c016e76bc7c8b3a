//! A criterion, as the kernels need it.

use std::f64::consts::TAU;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::scalar::{Constants, Scalar};
use super::table::Table;
use super::{Criterion, Model};
use crate::math::dense::{list_packed_entries, multiply_transposed, pack, triangle};

/// Below this predicted decrease of F, the observed Hessian takes over from the expected one.
pub(super) const OBSERVED_HESSIAN_THRESHOLD: f64 = 2.0;
/// Below this predicted decrease, a descent stops if F still exceeds the best of other descents.
pub(super) const PRUNE_THRESHOLD: f64 = 0.01;
/// A step that raised F is shortened by this factor.
pub(super) const BACKTRACKING_FACTOR: f64 = 0.35;

/// Cancellation in rss reaches F multiplied by the number of scans, so it counts this many times in the condition.
pub(super) const RSS_CONDITION_WEIGHT: f64 = 100.0;

/// A point is rejected if log σ² is this far below that of the residual variance. Without noise, F has no minimum.
pub(super) const MIN_LOG_VARIANCE: f64 = -46.0;

/// F for one model.
pub(super) struct Objective<'a> {
    pub model: &'a Model,
    /// Whether α is integrated out (REML, ARD) or maximised (ML).
    pub integrated: bool,
    /// The multiplier of log σ² in F.
    pub df: f64,
    /// What the criterion has more than F.
    pub constant_term: f64,
    /// X⊥'X⊥ and then Ω for the inner columns, both packed.
    pub matrices: Arc<Constants>,
    /// Without a prior, σ² has a closed form.
    pub prior: Option<PriorTables>,
}

/// The prior acts on β + δ, where β is the least-squares fit that was removed from the data.
pub(super) struct PriorTables {
    /// From β to −Ωβ in the border.
    pub border: Table,
    /// From β to √ω α of the model's columns, and from the squares of those to β'Ωβ in the border.
    pub root: Table,
    pub corner: Table,
    /// From the inverted system to Ωδ and tr(AΩ).
    pub to_fitted: Table,
}

/// When a descent in one precision accepts a point, and when it ends.
#[derive(Clone, Copy)]
pub(super) struct Tolerances {
    /// A descent has converged when its next step would lower F by less than this.
    pub decrease: f64,
    /// A step may raise F by this much, times 4 + |log σ²|.
    pub rounding: f64,
    /// A pivot of the Hessian is zero below this fraction of its diagonal entry.
    pub pivot: f64,
    /// After this many sweeps a descent adapts the length of its steps, which needs differences of F in f64.
    pub line_search_sweep_count: u32,
    pub max_sweep_count: u32,
}

impl<'a> Objective<'a> {
    /// The kernels see the data divided by `unit`.
    pub fn new(model: &'a Model, criterion: &Criterion, unit: f64) -> Self {
        let (dimensions, p) = (model.dimensions, model.dimensions.p);
        let integrated = *criterion != Criterion::Ml;
        let df = (model.space.scan_count - if integrated { p } else { 0 }) as f64;
        let mut constant_term =
            df * (TAU.ln() + 2.0 * unit.ln()) + if integrated { model.log_determinant } else { 0.0 };
        let (mut matrices, mut prior) = (model.within_gram.clone(), None);
        if let Criterion::Ard(omega) = criterion {
            constant_term += omega.iter().filter(|&&omega| omega > 0.0).map(|omega| (TAU / omega).ln()).sum::<f64>();
            let root = DMatrix::from_fn(p, p, |k, l| omega[k].sqrt() * unit * model.to_model[(k, l)]);
            let precision = multiply_transposed(&root, &root);
            let (border, first_row) = (dimensions.locate_prior_border(), dimensions.count_plane_rows());
            let runs = [first_row..first_row + p, first_row + p..first_row + p + 1];
            let to_fitted = Table::new(runs, triangle(p), |rows, entries| {
                if rows[0] < first_row + p {
                    (0..p)
                        .for_each(|l| entries.push_entry(triangle(p) + l, rows, |row| precision[(row - first_row, l)]));
                    return;
                }
                for (entry, (k, l)) in list_packed_entries(p).enumerate() {
                    entries.push_entry(entry, rows, |_| precision[(k, l)] * if k == l { -1.0 } else { -2.0 });
                }
            });
            prior = Some(PriorTables {
                border: Table::from_weights([border..border + p], 0..p, |row, l| -precision[(row - border, l)]),
                root: Table::from_weights([0..p], 0..p, |k, l| root[(k, l)]),
                corner: Table::from_sums(border + p..border + p + 1, p, |_| 0..p),
                to_fitted,
            });
            matrices.extend(pack(&precision));
        }
        Self { model, integrated, df, constant_term, matrices: Arc::new(matrices.into()), prior }
    }

    /// The Hessians leave out the terms between subjects, so the last step still misses by a fraction of order p/n.
    pub fn get_tolerances<T: Scalar>(&self) -> Tolerances {
        let fraction = 2.0 * self.model.dimensions.p as f64 / self.model.groups.subjects.len().max(1) as f64;
        let decrease = (3e-8 / (fraction * fraction)).clamp(3e-8, 2e-5);
        match T::IS_SINGLE_PRECISION {
            true => Tolerances {
                decrease,
                rounding: 1e-6 * self.df,
                pivot: 1e-6,
                line_search_sweep_count: u32::MAX,
                max_sweep_count: 32,
            },
            false => Tolerances {
                decrease,
                rounding: 2e-12 * self.df,
                pivot: 1e-10,
                line_search_sweep_count: 8,
                max_sweep_count: 200,
            },
        }
    }
}
