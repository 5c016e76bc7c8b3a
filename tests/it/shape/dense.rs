//! The formulas of `docs/model.md` in plain dense algebra, sharing nothing with the library but the design.

use longshape::design::Design;
use longshape::engine::Signs;
use longshape::shape::Estimates;
use nalgebra::{DMatrix, DVector};

/// One response with its σ² and Δ held.
pub struct Held {
    pub noise: f64,
    /// [X y]'V⁻¹[X y].
    products: DMatrix<f64>,
    log_det: f64,
}

impl Held {
    /// `point` is log σ and the three entries of the Cholesky factor of σ²Δ.
    pub fn new(design: &Design, x_and_y: &DMatrix<f64>, point: &DVector<f64>) -> Self {
        let noise = (2.0 * point[0]).exp();
        let loadings = &design.z * DMatrix::from_row_slice(2, 2, &[point[1], 0.0, point[2], point[3]]);
        let (mut whitened, mut log_det) = (x_and_y.clone(), 0.0);
        for subject in &design.subjects {
            let (own, visits) = (loadings.rows_range(subject.rows.clone()), subject.rows.len());
            let factor = (own * own.transpose() + DMatrix::identity(visits, visits) * noise).cholesky().unwrap();
            log_det += factor.ln_determinant();
            factor.l_dirty().solve_lower_triangular_mut(&mut whitened.rows_range_mut(subject.rows.clone()));
        }
        Self { noise, products: whitened.transpose() * whitened, log_det }
    }

    /// The posterior mean and covariance of α under the precisions `omega`, and −2 log evidence up to a constant.
    pub fn posterior(&self, omega: &DVector<f64>) -> (DVector<f64>, DMatrix<f64>, f64) {
        let p = omega.len();
        let factor = (self.products.view((0, 0), (p, p)) + DMatrix::from_diagonal(omega)).cholesky().unwrap();
        let b = self.products.column(p).rows(0, p).into_owned();
        let mean = factor.solve(&b);
        let criterion = self.log_det + factor.ln_determinant() + self.products[(p, p)] - b.dot(&mean);
        (mean, factor.inverse(), criterion)
    }
}

/// Nelder and Mead's simplex method, from a simplex with these `steps`.
pub fn minimise(f: impl Fn(&DVector<f64>) -> f64, start: &DVector<f64>, steps: &[f64]) -> DVector<f64> {
    let n = start.len();
    let scored = |point: DVector<f64>| (f(&point), point);
    let corner = |k| scored(start + DVector::from_fn(n, |j, _| if j == k { steps[j] } else { 0.0 }));
    let mut simplex: Vec<_> = (0..=n).map(corner).collect();
    loop {
        simplex.sort_by(|a, b| a.0.total_cmp(&b.0));
        if simplex[n].0 - simplex[0].0 < 1e-8 {
            return simplex.swap_remove(0).1;
        }
        let centre = simplex[..n].iter().map(|corner| &corner.1).sum::<DVector<f64>>() / n as f64;
        let beyond = |by: f64| scored(&centre + (&centre - &simplex[n].1) * by);
        let reflected = beyond(1.0);
        let next = if reflected.0 < simplex[0].0 {
            Some(beyond(2.0)).filter(|expanded| expanded.0 < reflected.0).unwrap_or(reflected)
        } else if reflected.0 < simplex[n - 1].0 {
            reflected
        } else {
            beyond(-0.5)
        };
        if next.0 < simplex[n].0 {
            simplex[n] = next;
        } else {
            simplex = simplex.iter().map(|corner| scored((&corner.1 + &simplex[0].1) / 2.0)).collect();
        }
    }
}

/// The inverse square root of I + ZΔZ', for the mean Δ of `fits` with the largest tenth scaled down to the rest.
pub fn whitener(design: &Design, fits: &Estimates) -> DMatrix<f64> {
    let deltas: Vec<DMatrix<f64>> =
        (0..fits.responses()).map(|l| fits.covariance_of_subjects(l) / fits.noise_variance[l]).collect();
    let size = |delta: &DMatrix<f64>| (delta * design.z.tr_mul(&design.z)).trace();
    let mut sizes: Vec<f64> = deltas.iter().map(size).collect();
    sizes.sort_by(f64::total_cmp);
    let cap = sizes[sizes.len() * 9 / 10];
    let delta =
        deltas.iter().map(|delta| delta * (cap / size(delta)).min(1.0)).sum::<DMatrix<f64>>() / deltas.len() as f64;
    let mut whitener = DMatrix::zeros(design.rows.len(), design.rows.len());
    for rows in design.subjects.iter().map(|subject| &subject.rows) {
        let z = design.z.rows_range(rows.clone());
        let mut eigen = (z * &delta * z.transpose()).symmetric_eigen();
        eigen.eigenvalues.apply(|value| *value = 1.0 / (1.0 + *value).sqrt());
        whitener.view_range_mut(rows.clone(), rows.clone()).copy_from(&eigen.recompose());
    }
    whitener
}

/// The flip statistic of the `tested` columns given the `others`, all whitened: flips by responses.
/// It is signed for one column, and else the root of z².
pub fn flip_statistics(
    design: &Design,
    others: DMatrix<f64>,
    tested: &DMatrix<f64>,
    y: &DMatrix<f64>,
    signs: &Signs,
) -> DMatrix<f64> {
    let q = others.qr().q();
    let residual = |columns: &DMatrix<f64>| columns - &q * q.tr_mul(columns);
    let (x, e, r) = (residual(tested).qr().q(), residual(y), tested.ncols());
    let direction = x.column(0).dot(&tested.column(0)).signum();
    let by_subject = |other: &DMatrix<f64>| -> Vec<DMatrix<f64>> {
        let rows = design.subjects.iter().map(|subject| subject.rows.clone());
        rows.map(|rows| x.rows_range(rows.clone()).tr_mul(&other.rows_range(rows))).collect()
    };
    let (scores, overlaps) = (by_subject(&e), by_subject(&q));
    let squares: Vec<f64> =
        (0..y.ncols()).map(|l| scores.iter().map(|score| score.column(l).norm_squared()).sum()).collect();
    let mut statistics = DMatrix::zeros(signs.count(), y.ncols());
    for flip in 0..signs.count() {
        let flipped = |parts: &[DMatrix<f64>]| -> DMatrix<f64> {
            parts.iter().enumerate().map(|(subject, part)| part * signs.get_sign(flip, subject)).sum()
        };
        let (s, c) = (flipped(&scores), flipped(&overlaps));
        let solved = (DMatrix::identity(r, r) - &c * c.transpose()).lu().solve(&s).unwrap();
        for l in 0..y.ncols() {
            let sign = if r == 1 { direction * s[(0, l)].signum() } else { 1.0 };
            statistics[(flip, l)] = sign * (s.column(l).dot(&solved.column(l)) * r as f64 / squares[l]).sqrt();
        }
    }
    statistics
}

/// The share of `null` that reaches `value`.
pub fn tail(null: &[f64], value: f64) -> f64 {
    null.iter().filter(|&&other| other >= value).count() as f64 / null.len() as f64
}

/// The whole-shape p-value of [`flip_statistics`].
pub fn whole_shape_p(statistics: &DMatrix<f64>) -> f64 {
    let (sums, maxima): (Vec<f64>, Vec<f64>) = statistics.row_iter().map(|z| (z.norm_squared(), z.amax())).unzip();
    let best: Vec<f64> =
        sums.iter().zip(&maxima).map(|(&sum, &max)| -tail(&sums, sum).min(tail(&maxima, max))).collect();
    tail(&best, best[0])
}

/// ∫ area(h) h² dh at each vertex, by flooding its cluster afresh between every two heights.
pub fn enhance(z: &[f64], areas: &[f64], faces: &[[u32; 3]]) -> Vec<f64> {
    let mut heights: Vec<f64> = z.iter().map(|z| z.abs()).chain([0.0]).collect();
    heights.sort_by(f64::total_cmp);
    let mut enhanced = vec![0.0; z.len()];
    for step in heights.windows(2) {
        let above = |vertex: usize| z[vertex].abs() >= step[1];
        let edges = faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]).map(|(a, b)| (a as usize, b as usize));
        let edges: Vec<_> = edges.filter(|&(a, b)| above(a) && above(b) && z[a] * z[b] > 0.0).collect();
        let mut cluster: Vec<usize> = (0..z.len()).collect();
        for (a, b) in edges {
            let (from, to) = (cluster[a], cluster[b]);
            cluster.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
        }
        for vertex in (0..z.len()).filter(|&vertex| above(vertex)) {
            let area: f64 = (0..z.len()).filter(|&other| cluster[other] == cluster[vertex]).map(|v| areas[v]).sum();
            enhanced[vertex] += area * (step[1].powi(3) - step[0].powi(3)) / 3.0;
        }
    }
    enhanced
}
