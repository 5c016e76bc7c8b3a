//! t and F tests with Satterthwaite's degrees of freedom, from the exact derivatives of A and the exact Hessian of F.
//!
//! With N_j = −∂H/∂Δ_j and c_j the matching border, for each entry j of Δ in its eigenbasis, the kernels compute
//! ∂A/∂Δ_j = A N_j A, tr(A N_j A N_k) and c_j'A c_k. The host combines a few of those numbers for each hypothesis.
//!
//! The parameters are log σ² and the entries of a triangular factor of Δ. A singular Δ is then an ordinary stationary
//! point, at which the variances that are zero add no uncertainty.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::combinations::Combinations;
use crate::engine::kernels::{Kernels, ResponseArray, RowProducts, SubjectOutput, Sweep};
use crate::engine::layout::count_sums;
use crate::engine::point::MAX_Q;
use crate::engine::table::Table;
use crate::engine::{Model, Variances, WaldTest};
use crate::math::dense::{eigen, invert_cholesky, list_packed_entries, packed, triangle};

const MAX_PARAMETERS: usize = 1 + triangle(MAX_Q);
type Gradient = [f64; MAX_PARAMETERS];

/// A parameter has no curvature of its own if its pivot is below this fraction of its diagonal entry.
const PIVOT_THRESHOLD: f64 = 1e-5;

/// The arrays of [`SatterthwaiteTables::compute_derivatives`]. One derivative for each direction follows, and then the
/// terms of tr(A N_j A N_k) and −c_j'A c_k for each pair of directions.
const ESTIMATES: usize = 0;
const COVARIANCES: usize = 1;
const SUMS: usize = 2;
const UNADJUSTED_SUMS: usize = 3;
const DERIVATIVES: usize = 4;

pub(super) struct SatterthwaiteTables {
    p: usize,
    q: usize,
    /// The free entries of Δ.
    directions: Vec<(usize, usize)>,
    /// The number of rows of each hypothesis.
    ranks: Vec<usize>,
    /// All their rows, and each row's value for the constant.
    combinations: Combinations,
    constant: DVector<f64>,
    slice_totals: Table,
    /// From a packed bordered matrix to its p + 1 rows of p entries.
    unpack: Table,
    /// A [N c], then its product with A, the terms of the trace of two such products, and c_j'(A c_k).
    left_product: Arc<RowProducts>,
    right_product: Arc<RowProducts>,
    trace: Arc<RowProducts>,
    border_product: Arc<RowProducts>,
}

impl SatterthwaiteTables {
    pub fn new(model: &Model, hypotheses: &[&DMatrix<f64>]) -> Self {
        let (p, q, slice_count) = (model.dimensions.p, model.dimensions.q, model.dimensions.slice_count);
        let ranks: Vec<usize> = hypotheses.iter().map(|rows| rows.nrows()).collect();
        let mut stacked = DMatrix::zeros(model.to_reported.nrows(), ranks.iter().sum());
        let (mut entries, mut first) = (Vec::new(), 0);
        for rows in hypotheses {
            rows.transpose_to(&mut stacked.columns_mut(first, rows.nrows()));
            entries.extend(list_packed_entries(rows.nrows()).map(|(i, j)| (first + i, first + j)));
            first += rows.nrows();
        }
        let weights = model.to_reported.transpose() * stacked;
        let list_products = |first_rows: Vec<(usize, usize)>, strides: [usize; 2]| {
            let first_rows = first_rows.into_iter().map(|(left, right)| [left as u32, right as u32]).collect();
            Arc::new(RowProducts { first_rows, strides, depth: p })
        };
        let all_pairs = (0..p).flat_map(|row| (0..=p).map(move |column| (row * p, column * p)));
        let lower_pairs = list_packed_entries(p).map(|(row, column)| (row * (p + 1), column * p));
        Self {
            p,
            q,
            directions: list_packed_entries(model.space.q).filter(|(a, b)| model.space.correlated || a == b).collect(),
            ranks,
            constant: weights.tr_mul(&model.constant),
            combinations: Combinations::new(weights, entries),
            slice_totals: Table::from_sums(0..count_sums(q), slice_count, |sum| {
                (0..slice_count).map(move |slice| slice * count_sums(q) + sum)
            }),
            unpack: Table::from_sums(0..(p + 1) * p, 1, |row| [packed(row / p, row % p)]),
            left_product: list_products(all_pairs.collect(), [1, 1]),
            right_product: list_products(lower_pairs.collect(), [1, 1]),
            trace: list_products((0..p).map(|row| (row * (p + 1), row)).collect(), [1, p + 1]),
            border_product: list_products(vec![(p * p, p)], [1, p + 1]),
        }
    }

    pub fn count_rows(&self) -> usize {
        self.combinations.count_rows().max((self.p + 1) * self.p)
    }

    /// The arrays that [`Self::test_hypotheses`] reads, from a sweep whose `fitted` is up to date.
    pub fn compute_derivatives<K: Kernels>(
        &self,
        kernels: &K,
        sweep: &mut Sweep<K::Array>,
        coefficients: &K::Array,
    ) -> Vec<K::Array> {
        let mut outputs = vec![
            self.combinations.compute_estimates(kernels, coefficients, &sweep.system),
            self.combinations.transform_covariance(kernels, &sweep.system),
        ];
        for integrated in [true, false] {
            kernels.sum_derivatives(sweep, integrated);
            outputs.push(kernels.multiply_table(&self.slice_totals, count_sums(self.q), &sweep.sums));
        }
        let unpack = |system: &K::Array| kernels.multiply_table(&self.unpack, (self.p + 1) * self.p, system);
        let negated = unpack(&sweep.system);
        let mut features = kernels.allocate_array(sweep.features.row_count(), negated.response_count());
        let mut products = Vec::new();
        for &(a, b) in &self.directions {
            kernels.compute_subject_outputs(sweep, SubjectOutput::FeatureDerivative(a, b), &mut features);
            let table = &sweep.objective.model.tables.to_system;
            let derivative = unpack(&kernels.multiply_table(table, sweep.system.row_count(), &features));
            let product = kernels.multiply_rows(&self.left_product, &negated, &derivative);
            let sandwich = kernels.multiply_rows(&self.right_product, &product, &negated);
            outputs.push(self.combinations.transform_covariance(kernels, &sandwich));
            products.push((derivative, product));
        }
        for (j, k) in list_packed_entries(products.len()) {
            outputs.push(kernels.multiply_rows(&self.trace, &products[j].1, &products[k].1));
            outputs.push(kernels.multiply_rows(&self.border_product, &products[j].0, &products[k].1));
        }
        outputs
    }

    /// Tests one response, whose `get_value(array, row)` reads the arrays of [`Self::compute_derivatives`].
    /// The kernels saw the response less `offset`, divided by `unit`.
    pub fn test_hypotheses(
        &self,
        get_value: impl Fn(usize, usize) -> f64,
        point: &Variances,
        df: f64,
        [unit, offset]: [f64; 2],
        tests: &mut [WaldTest],
    ) {
        let whitening = self.compute_whitening(&get_value, point, df);
        let (parameter_count, variance_unit) = (1 + self.directions.len(), point.residual_variance * unit * unit);
        // An entry of LAL', and its whitened derivatives. The kernels return minus the derivatives by Δ.
        let read_entry = |entry: usize| -> (f64, Gradient) {
            let (mut gradient, mut whitened) = (Gradient::default(), Gradient::default());
            gradient[0] = get_value(COVARIANCES, entry);
            (1..parameter_count).for_each(|m| gradient[m] = -get_value(DERIVATIVES + m - 1, entry));
            (0..parameter_count).for_each(|m| (0..=m).for_each(|n| whitened[m] += whitening[m][n] * gradient[n]));
            (gradient[0], whitened)
        };
        let compute_df =
            |variance: f64, gradient: &Gradient| variance * variance / gradient.iter().map(|x| x * x).sum::<f64>();
        let get_estimate = |row: usize| unit * get_value(ESTIMATES, row) + offset * self.constant[row];
        let (mut first_row, mut first_entry) = (0, 0);
        for (test, &rank) in tests.iter_mut().zip(&self.ranks) {
            if rank == 1 {
                let (estimate, (variance, gradient)) = (get_estimate(first_row), read_entry(first_entry));
                let std_error = (variance * variance_unit).sqrt();
                *test = WaldTest {
                    estimate,
                    std_error,
                    f: (estimate / std_error).powi(2),
                    df: compute_df(variance, &gradient),
                };
            } else {
                let entries: Vec<(f64, Gradient)> =
                    (first_entry..first_entry + triangle(rank)).map(read_entry).collect();
                if entries.iter().all(|entry| entry.0.is_finite()) {
                    // As in lmerTest: independent combinations, each with its own df, matched by the mean of F.
                    let (variances, vectors) = eigen(DMatrix::from_fn(rank, rank, |i, j| entries[packed(i, j)].0));
                    let (mut f, mut mean) = (0.0, 0.0);
                    for (&variance, vector) in variances.iter().zip(vectors.as_slice().chunks(rank)) {
                        let mut gradient = Gradient::default();
                        for ((i, j), (_, own)) in list_packed_entries(rank).zip(&entries) {
                            let weight = vector[i] * vector[j] * if i == j { 1.0 } else { 2.0 };
                            gradient.iter_mut().zip(own).for_each(|(sum, own)| *sum += weight * own);
                        }
                        let estimate: f64 = (0..rank).map(|i| vector[i] * get_estimate(first_row + i)).sum();
                        let df = compute_df(variance, &gradient);
                        f += estimate * estimate / (variance * variance_unit * rank as f64);
                        mean += if df <= 2.0 { f64::INFINITY } else { df / (df - 2.0) / rank as f64 };
                    }
                    *test = WaldTest { f, df: 2.0 / (1.0 - 1.0 / mean), ..WaldTest::default() };
                }
            }
            (first_row, first_entry) = (first_row + rank, first_entry + triangle(rank));
        }
    }

    /// The lower-triangular map from a gradient by log σ² and Δ to one by parameters in which the Hessian of F is
    /// the identity. As in lmerTest, a direction without curvature is left out.
    fn compute_whitening(
        &self,
        get_value: &impl Fn(usize, usize) -> f64,
        point: &Variances,
        df: f64,
    ) -> [Gradient; MAX_PARAMETERS] {
        let (entry_count, precision) = (triangle(self.q), point.residual_variance.recip());
        let get_observed = |a: usize, b: usize| precision * get_value(SUMS, entry_count + packed(a, b));
        // Σ tr(E_j G E_k K), from the sums of G ⊗ K that start at `first`.
        let contract = |array: usize, first: usize, (a, b): (usize, usize), (c, d): (usize, usize)| {
            let get_product = |g: usize, k: usize| get_value(array, first + g * entry_count + k);
            let pairs = [(b, c, a, d), (b, d, a, c), (a, c, b, d), (a, d, b, c)];
            let sum: f64 = pairs.iter().map(|&(i, j, k, l)| get_product(packed(i, j), packed(k, l))).sum();
            sum * if a == b { 0.5 } else { 1.0 } * if c == d { 0.5 } else { 1.0 }
        };
        // An entry of the factor lies in the column of the larger eigenvalue.
        let orient = |(a, b): (usize, usize)| if point.d[b] >= point.d[a] { (a, b) } else { (b, a) };
        let (mut jacobian, mut hessian) = ([1.0; MAX_PARAMETERS], [Gradient::default(); MAX_PARAMETERS]);
        hessian[0][0] = df;
        for (j, &(a, b)) in self.directions.iter().enumerate() {
            let (row, column) = orient((a, b));
            jacobian[1 + j] = point.d[column].sqrt() * if a == b { 2.0 } else { 1.0 };
            hessian[1 + j][0] = jacobian[1 + j] * get_observed(a, b) * if a == b { 1.0 } else { 2.0 };
            for (k, &other) in self.directions[..=j].iter().enumerate() {
                let array = DERIVATIVES + self.directions.len() + 2 * packed(j, k);
                let expected = 2.0 * contract(SUMS, 2 * entry_count, (a, b), other)
                    - contract(UNADJUSTED_SUMS, 2 * entry_count, (a, b), other)
                    + (0..self.p).map(|row| get_value(array, row)).sum::<f64>();
                let observed = contract(SUMS, entry_count * (2 + entry_count), (a, b), other) + get_value(array + 1, 0);
                hessian[1 + j][1 + k] = jacobian[1 + j] * jacobian[1 + k] * (2.0 * precision * observed - expected);
                let (other_row, other_column) = orient(other);
                if column == other_column {
                    hessian[1 + j][1 + k] +=
                        2.0 * (get_value(SUMS, packed(row, other_row)) - get_observed(row, other_row));
                }
            }
        }
        let (count, mut packed_factor) = (1 + self.directions.len(), [0.0; triangle(MAX_PARAMETERS)]);
        let get_threshold = |m: usize| PIVOT_THRESHOLD * hessian[m][m].abs();
        invert_cholesky(count, |m, n| hessian[m][n], get_threshold, &mut packed_factor);
        let mut whitening = [Gradient::default(); MAX_PARAMETERS];
        list_packed_entries(count).for_each(|(m, n)| whitening[m][n] = packed_factor[packed(m, n)] * jacobian[n]);
        whitening
    }
}
