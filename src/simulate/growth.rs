//! Synthetic cohorts of children's head sizes, in millimetres by month, with the design of the growth paper.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;

use crate::growth::{Cohort, Effect, Model, Observation, Parameter, Parameters, Subject};
use crate::math::random::{Stream, normal, stream};

/// The paper's cohort: its children, and how many had one scan and two. The other 11 had three.
const CHILDREN: usize = 236;
const ONE_SCAN: usize = 128;
const TWO_SCANS: usize = 97;
/// The paper's validation cohort: its infants, and their ages in months.
const INFANTS: usize = 22;
const INFANT_AGES: [f64; 2] = [4.0, 8.0];
/// The ages, in months, at which each of the two studies scans. They meet at two years.
const VISITS: [[[f64; 2]; 3]; 2] =
    [[[0.3, 1.5], [11.0, 14.0], [23.0, 27.0]], [[24.0, 36.0], [44.0, 58.0], [64.0, 78.0]]];

/// A synthetic growth study. All features follow the logistic curve, and differ in their asymptotes alone.
#[derive(Clone, Debug)]
pub struct GrowthStudy {
    /// The number of children. They have one, two and three scans in the paper's proportions.
    pub subjects: usize,
    /// The number of features: `x`, `y`, `z`, and then `f4`, `f5` and so on.
    pub features: usize,
    /// The standard deviation of the rates between children, as a share of the mean rate.
    pub rate_variation: f64,
    /// The residual standard deviation.
    pub noise: f64,
    /// The seed.
    pub seed: u64,
}

impl Default for GrowthStudy {
    fn default() -> Self {
        Self { subjects: CHILDREN, features: 3, rate_variation: 0.15, noise: 1.5, seed: 1 }
    }
}

impl GrowthStudy {
    /// The true parameters, for the default [`Model`].
    pub fn truth(&self) -> Parameters {
        let asymptote = |feature: usize| [140.0, 175.0, 120.0][feature % 3] + 4.0 * (feature / 3) as f64;
        let coefficients = DMatrix::from_fn(3 * self.features, 1, |slot, _| [asymptote(slot / 3), 0.5, 0.12][slot % 3]);
        let share = |effect: Effect| if effect.parameter == Parameter::Rate { self.rate_variation } else { 0.035 };
        let correlation = |a: Effect, b: Effect| {
            (if a.parameter == b.parameter { 1.0 } else { -0.2 }) * (if a.feature == b.feature { 1.0 } else { 0.6 })
        };
        let effects = Model::default().effects(self.features);
        let correlations = DMatrix::from_fn(effects.len(), effects.len(), |i, j| correlation(effects[i], effects[j]));
        let mut factor = correlations.cholesky().expect("a Kronecker product of correlations is regular").unpack();
        for (mut row, &effect) in factor.row_iter_mut().zip(&effects) {
            row *= share(effect) * coefficients[effect.slot()];
        }
        Parameters { coefficients, factor, noise: vec![self.noise; self.features] }
    }

    /// The children of two studies that barely overlap: from birth to two years, and from two to six.
    pub fn cohort(&self) -> Cohort {
        self.draw("child", self.subjects, 0, |index, random| {
            let place = index * CHILDREN / self.subjects;
            let scans = 1 + usize::from(place >= ONE_SCAN) + usize::from(place >= ONE_SCAN + TWO_SCANS);
            let mut visits = VISITS[index % 2].to_vec();
            while visits.len() > scans {
                visits.remove(random.random_range(0..visits.len()));
            }
            visits
        })
    }

    /// Children with `visit_count` scans each, one in every equal interval from birth to six years.
    pub fn simulate_dense_cohort(&self, visit_count: usize) -> Cohort {
        let age = |visit: usize| 72.0 * visit as f64 / visit_count as f64;
        self.draw("child", self.subjects, 2, |_, _| {
            (0..visit_count).map(|visit| [age(visit), age(visit + 1)]).collect()
        })
    }

    /// 22 other infants, each scanned once at an age that neither study covers.
    pub fn validation(&self) -> Cohort {
        self.draw("infant", INFANTS, 1, |_, _| vec![INFANT_AGES])
    }

    fn draw(
        &self,
        noun: &str,
        count: usize,
        part: u64,
        visits: impl Fn(usize, &mut Stream) -> Vec<[f64; 2]>,
    ) -> Cohort {
        let (model, truth) = (Model::default(), self.truth());
        let loading = truth.loading(&model.effects(self.features));
        let random = &mut stream(self.seed, part);
        let subject = |index: usize| {
            let ages = visits(index, random);
            let times: Vec<f64> = ages.iter().map(|&[from, to]| round(random.random_range(from..to))).collect();
            let phi = &truth.coefficients + &loading * DVector::from_fn(loading.ncols(), |_, _| normal(random));
            let mut observe = |triple: [f64; 3], time: f64| Observation {
                time,
                value: round(model.value(triple, time) + self.noise * normal(random)),
            };
            let triples = phi.as_slice().as_chunks::<3>().0.iter();
            let series = triples.map(|&triple| times.iter().map(|&time| observe(triple, time)).collect()).collect();
            let digits = count.ilog10() as usize + 1;
            Subject { id: format!("{noun}{:0digits$}", index + 1), covariates: Vec::new(), series }
        };
        let name = |feature: usize| ["x", "y", "z"].get(feature).map_or(format!("f{}", feature + 1), |&x| x.to_owned());
        Cohort {
            features: (0..self.features).map(name).collect(),
            columns: Vec::new(),
            subjects: (0..count).map(subject).collect(),
        }
    }
}

/// To three decimals, which keeps a table of the cohort readable.
fn round(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
