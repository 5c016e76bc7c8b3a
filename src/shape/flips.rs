//! Tests by flipping the signs of whole subjects, which respects both the repeated visits and the correlation
//! between coordinates. `docs/model.md` has the recipe.
//!
//! All columns here are in the summary space, where whitening changes only the q rows u_i of each subject.

use nalgebra::{DMatrix, Matrix3};

use crate::engine::{
    Corpus, Fits, FlipRequest, FlipStatistics, FlipTotal, ResponseSet, ScoreMap, Signs, Status, SummarySpace, Variances,
};
use crate::math::dense::{multiply_transposed, orthonormalise};
use crate::{Observer, Result};

/// Flips have little power for an effect that rests on fewer subjects than this.
pub(super) const MIN_SUBJECTS: f64 = 12.0;

/// One set of responses, and the map that takes each subject's rows to unit covariance under one working Δ.
pub(super) struct Whitening<'a> {
    corpus: &'a Corpus<'a>,
    set: ResponseSet,
    /// Which responses are constant.
    excluded: Vec<bool>,
    /// The inverse of the Cholesky factor of I + R_i Δ R_i'.
    factors: Vec<Matrix3<f64>>,
}

impl<'a> Whitening<'a> {
    /// The working Δ is the mean of those in `fits`, with the largest tenth scaled down to the rest.
    pub fn new(corpus: &'a Corpus<'a>, set: ResponseSet, fits: &Fits) -> Self {
        let list_variances = || fits.variances.iter().filter(|variances| variances.residual_variance() > 0.0);
        let mut spreads: Vec<f64> = list_variances().map(Variances::relative_spread).collect();
        let cap = match spreads.len() {
            0 => 0.0,
            count => *spreads.select_nth_unstable_by(count * 9 / 10, f64::total_cmp).1,
        };
        let get_weight = |variances: &Variances| (cap / variances.relative_spread()).min(1.0) / spreads.len() as f64;
        let delta: Matrix3<f64> = list_variances().map(|own| own.relative_covariance() * get_weight(own)).sum();
        let compute_factor = |subject: usize| {
            let r = corpus.space().get_random_factor(subject);
            let covariance = r * delta * r.transpose();
            // The identity is lost in rounding if there is no noise at all.
            let floor = (1e-13 * covariance.trace()).max(1.0);
            let factor = (covariance / floor + Matrix3::identity()).cholesky();
            factor
                .and_then(|factor| factor.l().solve_lower_triangular(&Matrix3::identity()))
                .unwrap_or(Matrix3::identity())
        };
        let factors = (0..corpus.space().subject_count()).map(compute_factor).collect();
        Self { corpus, set, excluded: fits.status.iter().map(|&status| status == Status::Constant).collect(), factors }
    }

    fn space(&self) -> &SummarySpace {
        self.corpus.space()
    }

    /// Multiplies each subject's u_i by the matrix whose entries `get_entry` takes from its factor.
    fn transform_columns(
        &self,
        mut columns: DMatrix<f64>,
        get_entry: impl Fn(&Matrix3<f64>, usize, usize) -> f64,
    ) -> DMatrix<f64> {
        let (q, row_count) = (self.space().random_column_count(), columns.nrows());
        for column in columns.as_mut_slice().chunks_mut(row_count).filter(|_| q > 0) {
            for (u, factor) in column.chunks_exact_mut(q).zip(&self.factors) {
                let given: [f64; 3] = std::array::from_fn(|b| u.get(b).copied().unwrap_or(0.0));
                u.iter_mut()
                    .enumerate()
                    .for_each(|(a, value)| *value = (0..3).map(|b| get_entry(factor, a, b) * given[b]).sum());
            }
        }
        columns
    }

    pub fn whiten_columns(&self, columns: DMatrix<f64>) -> DMatrix<f64> {
        self.transform_columns(columns, |factor, a, b| factor[(a, b)])
    }

    /// The weights on raw summaries that act as `columns` do on whitened ones.
    fn compute_weights(&self, columns: DMatrix<f64>) -> DMatrix<f64> {
        self.transform_columns(columns, |factor, a, b| factor[(b, a)])
    }
}

/// A model within which hypotheses are tested by flips.
pub(super) struct FlipModel<'a> {
    pub whitening: &'a Whitening<'a>,
    /// An orthonormal basis B of the whitened columns, which are B R.
    basis: DMatrix<f64>,
    r: DMatrix<f64>,
}

/// One hypothesis, ready to be flipped.
pub(super) struct FlipTest {
    /// x: an orthonormal basis of what the tested columns add to the others.
    x: DMatrix<f64>,
    pub scores: ScoreMap,
}

impl<'a> FlipModel<'a> {
    pub fn new(whitening: &'a Whitening, columns: DMatrix<f64>) -> Self {
        let (basis, r) = orthonormalise(whitening.whiten_columns(columns));
        Self { whitening, basis, r }
    }

    /// The model with only these `columns`.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let (rotation, r) = orthonormalise(self.r.select_columns(columns));
        Self { whitening: self.whitening, basis: &self.basis * rotation, r }
    }

    /// The test of Lα = 0, for the rows L of `hypothesis`.
    pub fn prepare_test(&self, hypothesis: &DMatrix<f64>) -> FlipTest {
        let mut directions = hypothesis.transpose();
        self.r.tr_solve_upper_triangular_mut(&mut directions);
        let directions = orthonormalise(directions).0;
        let x = &self.basis * &directions;
        let ((row_count, p), subject_count) = (self.basis.shape(), self.whitening.factors.len());
        let compute_overlaps = |own: &[f64]| {
            let mut with_all = DMatrix::zeros(subject_count, p);
            let others = self.basis.as_slice().chunks(row_count);
            for (sums, other) in with_all.as_mut_slice().chunks_mut(subject_count).zip(others) {
                self.whitening.space().multiply_by_subject(own, other, sums);
            }
            let with_tested = &with_all * &directions;
            with_all.gemm(-1.0, &with_tested, &directions.transpose(), 1.0);
            with_all
        };
        let overlaps = x.as_slice().chunks(row_count).map(compute_overlaps).collect();
        FlipTest { scores: ScoreMap { weights: self.whitening.compute_weights(x.clone()), overlaps }, x }
    }

    /// The effective number of subjects 1/Σh_i² behind the weakest of the whitened `levels`, each set against the
    /// rest, or with no levels behind the weakest tested column.
    pub fn count_effective_subjects(&self, test: &FlipTest, levels: Option<&DMatrix<f64>>) -> f64 {
        let residuals = levels.map_or_else(
            || test.x.clone(),
            |levels| {
                levels - &self.basis * multiply_transposed(&self.basis, levels)
                    + &test.x * multiply_transposed(&test.x, levels)
            },
        );
        let count_subjects = |residual: &[f64]| {
            let mut squares = vec![0.0; self.whitening.factors.len()];
            self.whitening.space().multiply_by_subject(residual, residual, &mut squares);
            squares.iter().sum::<f64>().powi(2) / squares.iter().map(|square| square * square).sum::<f64>()
        };
        residuals.as_slice().chunks(residuals.nrows()).map(count_subjects).fold(f64::INFINITY, f64::min)
    }

    /// The statistics of `tests` under `signs`, with the maps of the first `map_count` flips.
    pub fn flip_signs(
        &self,
        tests: &[&FlipTest],
        signs: &Signs,
        map_count: usize,
        observer: &dyn Observer,
    ) -> Result<Vec<FlipStatistics>> {
        let Whitening { corpus, set, excluded, .. } = self.whitening;
        let request = FlipRequest {
            set: *set,
            excluded,
            signs,
            basis_weights: &self.whitening.compute_weights(self.basis.clone()),
            tests: &tests.iter().map(|test| &test.scores).collect::<Vec<_>>(),
            map_count,
        };
        corpus.compute_flip_statistics(&request, observer)
    }
}

/// The p-value of a whole shape: the better of the ranks of the mean and of the maximum of z², ranked again.
pub(super) fn compute_whole_shape_p(totals: &[FlipTotal]) -> f64 {
    fn compute_ranks<T: PartialOrd + Copy>(values: &[T]) -> Vec<usize> {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(|a, b| b.partial_cmp(a).unwrap_or(std::cmp::Ordering::Equal));
        values.iter().map(|value| sorted.partition_point(|other| other >= value)).collect()
    }
    let (sums, maxima): (Vec<u64>, Vec<f32>) = totals.iter().map(|total| (total.sum, total.maximum)).unzip();
    let best: Vec<usize> =
        compute_ranks(&sums).into_iter().zip(compute_ranks(&maxima)).map(|(mean, maximum)| mean.min(maximum)).collect();
    best.iter().filter(|&&rank| rank <= best[0]).count() as f64 / best.len() as f64
}
