//! Both back ends against fresh lme4 fits.

use std::fmt::Write;

use longshape::Silent;
use longshape::engine::{Criterion, Engine, Request, Status};

use super::cases::{self, Data};
use crate::support::{gpu, r_oracle};

fn lmer(data: &Data, method: &str) -> Option<Vec<Vec<f64>>> {
    let names = |letter: char, count: usize| (0..count).map(|k| format!("{letter}{k}")).collect::<Vec<_>>();
    let (x, z, y) = (names('x', data.x.ncols()), names('z', data.z.ncols()), names('y', data.y.ncols()));
    let mut text = format!("id,{}\n", [&x[..], &z, &y].concat().join(","));
    for (id, rows) in data.subjects.iter().enumerate() {
        for row in rows.clone() {
            let cells: Vec<String> = [&data.x, &data.z, &data.y]
                .iter()
                .flat_map(|matrix| matrix.row(row).into_iter().map(f64::to_string).collect::<Vec<_>>())
                .collect();
            writeln!(text, "s{id},{}", cells.join(",")).unwrap();
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut formula = format!("0 + {}", x.join(" + "));
    if !z.is_empty() {
        write!(formula, " + (0 + {} {} id)", z.join(" + "), if data.correlated { "|" } else { "||" }).unwrap();
    }
    r_oracle("lmer.R", &[file.path().as_ref(), formula.as_ref(), method.as_ref()])
}

/// How a set of fits compares with lme4's.
#[derive(Debug, Default)]
pub struct Agreement {
    /// The most that the criterion at our optimum exceeds lme4's, and that our own value of it is off.
    pub excess: f64,
    pub criterion_error: f64,
    /// How many fits found the same optimum, and their largest difference in standard errors.
    pub shared: usize,
    pub difference: f64,
}

/// Upper bounds on the fields of an [`Agreement`]: `excess`, `criterion_error` and `difference`.
pub type Limits = [f64; 3];

impl Agreement {
    /// `criteria` are the reported one and that by dense algebra, and `expected` is a line of `lmer.R`.
    pub fn add(&mut self, [reported, criterion]: [f64; 2], estimate: &[f64], std_error: &[f64], expected: &[f64]) {
        assert!(reported.is_finite() && criterion.is_finite() && expected.len() == 1 + 2 * estimate.len());
        self.excess = self.excess.max(criterion - expected[0]);
        self.criterion_error = self.criterion_error.max((reported - criterion).abs());
        // Where lme4 stops short its estimates are no standard, so only the criterion is compared.
        if expected[0] - criterion < 1e-5 {
            self.shared += 1;
            let errors = &expected[1 + estimate.len()..];
            for ((found, expected), error) in
                estimate.iter().chain(std_error).zip(&expected[1..]).zip(errors.iter().cycle())
            {
                assert!(found.is_finite());
                self.difference = self.difference.max((found - expected).abs() / error);
            }
        }
    }

    pub fn check(&self, name: &str, total: usize, on_gpu: bool, [excess, criterion_error, difference]: Limits) {
        println!("{name} on the {}: {self:?} of {total}", if on_gpu { "GPU" } else { "CPU" });
        assert!(self.excess <= excess && self.criterion_error <= criterion_error, "{name}: {self:?}");
        assert!(self.difference <= difference, "{name}: {self:?}");
        assert!(3 * self.shared >= total, "{name}: too few common optima to compare: {self:?}");
    }
}

/// For the CPU and the GPU: at most ten times the figures of `docs/validation.md`.
const LIMITS: [Limits; 2] = [[1e-6, 1e-7, 1e-3], [1e-6, 9e-3, 1e-3]];

fn compare(criterion: &Criterion, cases: &[cases::Case], coordinates: usize, seed: u64) {
    let (engines, is_reml) = ([Some(Engine::cpu()), gpu()], *criterion == Criterion::Reml);
    for case in cases {
        let data = case.draw(coordinates, seed);
        let Some(expected) = lmer(&data, if is_reml { "REML" } else { "ML" }) else { return };
        for (index, engine) in engines.iter().flatten().enumerate() {
            let refitted = engine.refitted();
            let (corpus, model) = data.upload_data(engine).unwrap();
            let fits = corpus.fit_responses(&Request::new(&model, criterion.clone()), &Silent).unwrap();
            let mut agreement = Agreement::default();
            for (l, (variances, expected)) in fits.variances.iter().zip(&expected).enumerate() {
                assert_ne!(fits.status[l], Status::NotConverged, "{}", case.name);
                let (estimate, std_error) = (fits.get_row(&fits.estimate, l), fits.get_row(&fits.std_error, l));
                let random = model.space().compute_random_covariance(variances).resize(case.q, case.q, 0.0);
                let dense = data.compute_criterion(l, estimate, (variances.residual_variance(), &random), is_reml);
                agreement.add([fits.criterion[l], dense], estimate, std_error, expected);
            }
            agreement.check(case.name, coordinates, index == 1, LIMITS[index]);
            assert!(
                case.needs_f64() || engine.refitted() - refitted <= coordinates / 10,
                "{}: the shaders left the work to the CPU",
                case.name
            );
        }
    }
}

#[test]
fn reml_matches_lmer() {
    compare(&Criterion::Reml, &cases::all(), 10, 1);
}

#[test]
fn ml_matches_lmer() {
    let chosen: Vec<_> = cases::all().into_iter().filter(|case| case.subjects == 30 || case.q < 2).collect();
    compare(&Criterion::Ml, &chosen, 10, 2);
}

#[test]
#[ignore = "long simulation"]
fn long_reml_matches_lmer() {
    compare(&Criterion::Reml, &cases::all(), 100, 3);
}
