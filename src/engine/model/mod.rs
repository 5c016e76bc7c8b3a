//! A model's fixed columns, reduced once to the tables that all responses share.

mod basis;
mod groups;
mod products;

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

pub(super) use groups::Groups;

use super::SummarySpace;
use super::layout::Dimensions;
use super::table::Table;
use crate::math::dense::{multiply_transposed, orthonormalise, pack};
use crate::{Error, Result};
use basis::InnerBasis;

/// Fixed columns in a [`SummarySpace`], ready for any number of responses.
///
/// Inside, the columns have unit norm and are nearly orthogonal, so that neither the user's units nor their coding
/// reach the kernels.
pub struct Model {
    pub(super) space: Arc<SummarySpace>,
    pub(super) dimensions: Dimensions,
    pub(super) groups: Arc<Groups>,
    /// X⊥'X⊥, packed.
    pub(super) within_gram: Vec<f64>,
    /// The rank of X⊥.
    pub(super) within_rank: usize,
    /// Take coefficients of the inner columns to those of the model's, and to those of the reported ones.
    pub(super) to_model: DMatrix<f64>,
    pub(super) to_reported: DMatrix<f64>,
    /// The inner coefficients of the constant.
    pub(super) constant: DVector<f64>,
    /// What log |H| of the model's columns has more than that of the inner ones.
    pub(super) log_determinant: f64,
    pub(super) tables: ModelTables,
}

/// The linear steps of a fit. X stands for the inner columns.
pub(super) struct ModelTables {
    /// X', (X'X)⁻¹ and −X, which remove the least-squares fit.
    pub transposed: Table,
    pub inverse_gram: Table,
    pub negated: Table,
    /// X⊥', and the map from X⊥'y to the coordinates of y in an orthonormal basis of X⊥.
    pub within: Table,
    pub within_root: Table,
    /// From the groups' features to the bordered matrix, and from its inverse back to the groups.
    pub to_system: Table,
    pub to_fitted: Table,
}

impl Model {
    /// The model with the columns `x`, as [`SummarySpace::project_columns`] gives them.
    pub fn new(space: &Arc<SummarySpace>, x: &DMatrix<f64>) -> Result<Self> {
        Self::build_model(space, x, None)
    }

    /// The model with the columns `x * coding`. A prior acts on their coefficients α, and `coding * α` is reported.
    pub fn with_coding(space: &Arc<SummarySpace>, x: &DMatrix<f64>, coding: &DMatrix<f64>) -> Result<Self> {
        Self::build_model(space, x, Some(coding))
    }

    /// The space of its columns.
    pub fn space(&self) -> &SummarySpace {
        &self.space
    }

    fn build_model(space: &Arc<SummarySpace>, x: &DMatrix<f64>, coding: Option<&DMatrix<f64>>) -> Result<Self> {
        let (p, scan_count) = (coding.map_or(x.ncols(), DMatrix::ncols), space.scan_count);
        if scan_count <= p {
            return Err(Error::input(format!("{scan_count} scans are too few for {p} fixed columns")));
        }
        let make_error = || Error::input("the fixed columns are not linearly independent");
        let basis = InnerBasis::new(space, x, coding).ok_or_else(make_error)?;
        let (columns, mut to_reported) = (&basis.columns.values, basis.columns.coefficients.clone());
        let scales: Vec<f64> = x.column_iter().map(|column| column.norm()).collect();
        let scale_rows = |matrix: &DMatrix<f64>| matrix.map_with_location(|k, _, weight| weight * scales[k]);
        to_reported.zip_apply(&scale_rows(&basis.columns.coefficients), |weight, scaled| {
            *weight = if scaled.abs() < basis::NEGLIGIBLE_ENTRY { 0.0 } else { *weight }
        });
        let to_model = match coding {
            None => to_reported.clone(),
            Some(coding) => {
                let (q, r) = orthonormalise(scale_rows(coding));
                r.solve_upper_triangular(&multiply_transposed(&q, &scale_rows(&to_reported))).ok_or_else(make_error)?
            }
        };
        let pivots = if p == 0 { DVector::zeros(0) } else { to_model.clone().lu().u().diagonal() };

        let (groups, designs) = Groups::new(space, &basis);
        let (group_count, slice_count) = (groups.groups.len(), groups.slices.len());
        let dimensions = Dimensions { p, q: space.q.max(1), group_count, slice_count };
        let within_rows = space.subject_count() * space.q..space.dimension();
        let within = columns.rows_range(within_rows.clone()).into_owned();
        let varying: Vec<usize> = (0..p).filter(|&k| within.column(k).norm_squared() > 1e-13).collect();
        let r = orthonormalise(within.select_columns(&varying)).1;
        let independent: Vec<usize> = (0..varying.len()).filter(|&k| r[(k, k)] > 0.0).collect();
        let mut within_root = DMatrix::from_fn(independent.len(), p, |j, k| f64::from(varying[independent[j]] == k));
        r.select_rows(&independent).select_columns(&independent).tr_solve_upper_triangular_mut(&mut within_root);
        let ones = space.project_columns(&DMatrix::from_element(scan_count, 1, 1.0));
        let planes = (0..space.q).map(|a| (a..within_rows.start).step_by(space.q));
        let [to_system, to_fitted] = products::build_sweep_tables(dimensions, &basis, designs);
        let tables = ModelTables {
            transposed: Table::from_weights([0..p], 0..space.dimension(), |k, row| columns[(row, k)]),
            inverse_gram: Table::from_weights([0..p], 0..p, |k, l| basis.inverse_gram[(l, k)]),
            negated: Table::from_weights(planes.chain([within_rows.clone().step_by(1)]), 0..p, |row, k| {
                -columns[(row, k)]
            }),
            within: Table::from_weights([0..p], within_rows.clone(), |k, row| columns[(row, k)]),
            within_root: Table::from_weights([0..independent.len()], 0..p, |j, k| within_root[(j, k)]),
            to_system,
            to_fitted,
        };
        Ok(Self {
            space: Arc::clone(space),
            dimensions,
            groups: Arc::new(groups),
            within_gram: pack(&multiply_transposed(&within, &within)),
            within_rank: independent.len(),
            to_model,
            to_reported,
            constant: &basis.inverse_gram * columns.tr_mul(&ones.column(0)),
            log_determinant: -2.0 * pivots.iter().map(|pivot| pivot.abs().ln()).sum::<f64>(),
            tables,
        })
    }
}
