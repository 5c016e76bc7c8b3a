//! Synthetic designs and responses for the engine alone, built without the rest of the library.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use longshape::Silent;
use longshape::engine::{Corpus, Criterion, Engine, Fits, Model, Request, Responses, SummarySpace};
use longshape::math::random::{normal, stream};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;

#[derive(Clone, Debug)]
pub struct Case {
    pub name: &'static str,
    pub subjects: usize,
    pub visits: (usize, usize),
    /// Random columns: 1, age and age².
    pub q: usize,
    pub correlated: bool,
    pub sd: [f64; 3],
    pub noise: f64,
    /// Covariates besides `age * (sex + group)`, which by turns belong to the subject and to the scan.
    pub covariates: usize,
    /// A slope on the age at baseline, which the model lacks.
    pub cohort: f64,
    pub heavy_tails: bool,
    /// The levels of a factor of the subjects, each with its own intercept and, if there are under 30, its own slope.
    pub sites: usize,
    /// Whether each subject's mean age is a covariate, with its product with age.
    pub mean_age: bool,
}

pub const TYPICAL: Case = Case {
    name: "typical",
    subjects: 321,
    visits: (2, 6),
    q: 2,
    correlated: true,
    sd: [0.8, 0.02, 0.0],
    noise: 0.15,
    covariates: 0,
    cohort: 0.0,
    heavy_tails: false,
    sites: 1,
    mean_age: false,
};

pub fn all() -> Vec<Case> {
    let medium = Case { subjects: 120, ..TYPICAL };
    vec![
        TYPICAL,
        Case { name: "no slope variance", sd: [0.8, 0.0, 0.0], ..TYPICAL },
        Case { name: "no subject variance", sd: [0.0; 3], ..medium },
        Case { name: "faint noise", noise: 0.0008, ..medium },
        Case { name: "faint noise and no slope variance", noise: 0.0008, sd: [0.8, 0.0, 0.0], ..medium },
        Case { name: "loud noise", noise: 8.0, ..medium },
        Case { name: "30 subjects", subjects: 30, ..TYPICAL },
        Case { name: "single visits", visits: (1, 4), ..medium },
        Case { name: "no random part", q: 0, ..medium },
        Case { name: "random intercept", q: 1, ..medium },
        Case { name: "three random columns", q: 3, sd: [0.8, 0.04, 0.002], visits: (3, 8), ..medium },
        Case { name: "three columns, one that varies", q: 3, sd: [0.8, 0.0, 0.0], ..medium },
        Case { name: "independent slopes", correlated: false, ..medium },
        Case { name: "continuous covariates", covariates: 3, ..medium },
        Case { name: "a cohort effect", cohort: 0.2, ..medium },
        Case { name: "heavy tails", heavy_tails: true, ..medium },
        Case { name: "64 fixed columns", covariates: 54, ..medium },
        Case { name: "40 sites", sites: 40, covariates: 2, visits: (1, 6), ..medium },
        Case { name: "12 sites with slopes", sites: 12, ..medium },
        Case { name: "mean age as a covariate", mean_age: true, ..medium },
    ]
}

pub struct Data {
    pub x: DMatrix<f64>,
    pub z: DMatrix<f64>,
    pub y: DMatrix<f64>,
    pub subjects: Vec<Range<usize>>,
    pub correlated: bool,
}

impl Case {
    /// Whether the least-squares slopes are off by far more than the noise, which f32 cannot undo.
    pub fn needs_f64(&self) -> bool {
        self.noise < 0.01 && self.sd[1] == 0.0
    }

    pub fn draw(&self, coordinates: usize, seed: u64) -> Data {
        let random = &mut stream(seed, 0);
        let (mut rows, mut subjects) = (Vec::<Vec<f64>>::new(), Vec::new());
        for subject in 0..self.subjects {
            let first = rows.len();
            let factors =
                [subject % 2 == 1, subject / 2 % 4 == 1, subject / 2 % 4 == 2, subject / 2 % 4 == 3].map(f64::from);
            let own: Vec<f64> = (0..self.covariates).map(|_| normal(random)).collect();
            let mut age = random.random_range(-27.0..23.0);
            for _ in 0..random.random_range(self.visits.0..=self.visits.1) {
                let mut row = vec![1.0, age];
                row.extend(factors.iter().copied().chain(factors.map(|factor| factor * age)));
                row.extend(own.iter().enumerate().map(|(k, &own)| if k % 2 == 0 { own } else { normal(random) }));
                let sites = (1..self.sites).map(|site| f64::from((subject + subject / 8) % self.sites == site));
                row.extend(sites.clone().chain(sites.map(|site| site * age).filter(|_| self.sites < 30)));
                rows.push(row);
                age += random.random_range(0.8..1.2);
            }
            let mean_age = rows[first..].iter().map(|row| row[1]).sum::<f64>() / (rows.len() - first) as f64;
            rows[first..]
                .iter_mut()
                .filter(|_| self.mean_age)
                .for_each(|row| row.extend([mean_age, mean_age * row[1]]));
            subjects.push(first..rows.len());
        }
        let x = DMatrix::from_fn(rows.len(), rows[0].len(), |row, k| rows[row][k]);
        let powers = DMatrix::from_fn(rows.len(), 3, |row, a| rows[row][1].powi(a as i32));
        let mut y = DMatrix::zeros(rows.len(), coordinates);
        let mut draw = || normal(random) * if self.heavy_tails && random.random_bool(0.01) { 15.0 } else { 1.0 };
        for mut y in y.column_iter_mut() {
            let effects = [20.0, 0.02, 0.5, 0.3, 0.3, 0.3, 0.0, 0.02, 0.02, 0.02].map(|size| size * draw());
            let cohort = self.cohort * draw();
            for rows in &subjects {
                let beta = self.sd.map(|sd| sd * draw());
                for row in rows.clone() {
                    let fixed: f64 = effects.iter().enumerate().map(|(k, effect)| effect * x[(row, k)]).sum();
                    let own: f64 = (0..3).map(|a| beta[a] * powers[(row, a)]).sum();
                    y[row] = fixed + own + cohort * x[(rows.start, 1)] + self.noise * draw();
                }
            }
        }
        Data { x, z: powers.columns(0, self.q).into_owned(), y, subjects, correlated: self.correlated }
    }
}

impl Data {
    pub fn upload_data<'a>(&self, engine: &'a Engine) -> longshape::Result<(Corpus<'a>, Model)> {
        let space = Arc::new(SummarySpace::new(&[&self.x], &self.z, &self.subjects, self.correlated)?);
        let model = Model::new(&space, &space.project_columns(&self.x))?;
        Ok((engine.upload_responses(&space, Responses::from_matrix(&self.y, true))?, model))
    }

    pub fn fit_responses(&self, engine: &Engine, criterion: Criterion) -> Fits {
        let (corpus, model) = self.upload_data(engine).unwrap();
        corpus.fit_responses(&Request::new(&model, criterion), &Silent).unwrap()
    }

    /// The REML criterion or the deviance of one response at these variance components, by dense algebra.
    /// `estimate` is subtracted first, which changes only the rounding.
    pub fn compute_criterion(
        &self,
        response: usize,
        estimate: &[f64],
        variances: (f64, &DMatrix<f64>),
        is_reml: bool,
    ) -> f64 {
        let ((row_count, p), (residual_variance, random_covariance)) = (self.x.shape(), variances);
        let mut whitened = self.x.clone().insert_column(p, 0.0);
        whitened.set_column(p, &(self.y.column(response) - &self.x * DVector::from_column_slice(estimate)));
        let mut log_determinant = 0.0;
        for rows in &self.subjects {
            let z = self.z.rows_range(rows.clone());
            let covariance =
                z * random_covariance * z.transpose() + DMatrix::identity(rows.len(), rows.len()) * residual_variance;
            let factor = covariance.cholesky().unwrap();
            log_determinant += factor.ln_determinant();
            factor.l_dirty().solve_lower_triangular_mut(&mut whitened.rows_range_mut(rows.clone()));
        }
        let pivots = whitened.qr().r().diagonal();
        let integrated: f64 =
            pivots.iter().take(if is_reml { p } else { 0 }).map(|pivot| (pivot * pivot / TAU).ln()).sum();
        row_count as f64 * TAU.ln() + log_determinant + integrated + pivots[p].powi(2)
    }
}
