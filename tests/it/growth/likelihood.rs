//! Both likelihoods against dense computations that share no code with them, and gradients against differences.

use std::f64::consts::TAU;

use longshape::growth::Parameter::{Asymptote, Delay, Rate};
use longshape::growth::{Cohort, Likelihood, Method, Model, Parameter, Parameters, Subject, built_in_curves};
use longshape::math::random::{normal, stream};
use longshape::simulate::growth::GrowthStudy;
use nalgebra::{DMatrix, DVector};

use super::assert_close;

/// A model with parameters near the truth, and a small cohort with a covariate and with gaps.
struct Case {
    model: Model,
    cohort: Cohort,
    parameters: Parameters,
}

impl Case {
    fn new(curve: usize, features: usize, random: &[Parameter], method: Method, subjects: usize) -> Self {
        let study = GrowthStudy { subjects, features, rate_variation: 0.3, noise: 2.0, seed: 5 };
        let mut cohort = study.cohort();
        cohort.columns.push("covariate".into());
        for (index, subject) in cohort.subjects.iter_mut().enumerate() {
            subject.covariates.push((index % 3) as f64 - 1.0);
            if features > 1 && index % 4 == 1 {
                subject.series[index % features].pop();
            }
        }
        let curves = built_in_curves();
        let model =
            Model { curve: curves[curve].clone(), random: random.to_vec(), method, origin: 0.25, shared_noise: false };
        let mut typical = study.truth().coefficients;
        for feature in 0..features {
            typical[3 * feature + 1] = [0.5, 0.41, 0.33][curve];
        }
        let coefficients = DMatrix::from_fn(3 * features, 2, |slot, column| typical[slot] * [1.0, 0.01][column]);
        let effects = model.effects(features);
        let factor = DMatrix::from_fn(effects.len(), effects.len(), |i, j| {
            let spread = [0.035, 0.08, 0.25][effects[i].parameter as usize] * typical[effects[i].slot()];
            let below = 0.3 * ((3 * i + 5 * j) as f64).sin();
            spread * if j > i { 0.0 } else { [below, 1.0][usize::from(i == j)] }
        });
        let noise = (0..features).map(|feature| 2.0 + 0.2 * feature as f64).collect();
        Self { model, cohort, parameters: Parameters { coefficients, factor, noise } }
    }

    fn likelihood(&self) -> Likelihood<'_> {
        Likelihood::new(&self.model, &self.cohort, &self.parameters)
    }

    /// A subject's observations less its curves, in units of the noise, for the random effects `b`.
    fn standard_residuals(&self, subject: &Subject, b: &DVector<f64>) -> DVector<f64> {
        let mut phi = &self.parameters.coefficients * DVector::from_vec(vec![1.0, subject.covariates[0]]);
        for (effect, b) in self.model.effects(subject.series.len()).iter().zip(b) {
            phi[effect.slot()] += b;
        }
        let residuals = subject.observations().map(|(k, observation)| {
            let z = phi[3 * k + 1] * (-phi[3 * k + 2] * (observation.time - self.model.origin)).exp();
            let curve = match self.model.curve.name() {
                "logistic" => phi[3 * k] / (1.0 + z),
                "gompertz" => phi[3 * k] * (-z).exp(),
                _ => phi[3 * k] * (1.0 - z),
            };
            (observation.value - curve) / self.parameters.noise[k]
        });
        DVector::from_vec(residuals.collect())
    }

    fn log_constant(&self, subject: &Subject) -> f64 {
        subject.observations().map(|(feature, _)| -(self.parameters.noise[feature] * TAU.sqrt()).ln()).sum()
    }

    fn on_a_full_grid(&self, subject: &Subject, step: f64) -> f64 {
        on_a_grid(self.parameters.factor.nrows() as u32, step, |u| {
            let b = &self.parameters.factor * DVector::from_column_slice(u);
            self.log_constant(subject) - 0.5 * self.standard_residuals(subject, &b).norm_squared()
        })
    }

    /// The Gaussian log-density with `u` fixed at `fixed` in its leading entries, and linearised in the others.
    fn linearised(&self, subject: &Subject, fixed: &[f64]) -> f64 {
        let factor = &self.parameters.factor;
        let b = factor.columns(0, fixed.len()) * DVector::from_column_slice(fixed);
        let residuals = self.standard_residuals(subject, &b);
        let mut covariance = DMatrix::identity(residuals.len(), residuals.len());
        for column in factor.column_iter().skip(fixed.len()) {
            let [above, below] = [1e-4, -1e-4].map(|step| self.standard_residuals(subject, &(&b + column * step)));
            let z = (above - below) / 2e-4;
            covariance += &z * z.transpose();
        }
        let cholesky = covariance.cholesky().unwrap();
        self.log_constant(subject) - 0.5 * (cholesky.ln_determinant() + residuals.dot(&cholesky.solve(&residuals)))
    }
}

/// The log of the mean of `exp(log_density)` under the standard normal distribution, by the trapezoid rule.
fn on_a_grid(dimensions: u32, step: f64, log_density: impl Fn(&[f64]) -> f64) -> f64 {
    let nodes = 2 * (5.5 / step) as usize + 1;
    let terms = (0..nodes.pow(dimensions)).map(|index| {
        let digit = |place: u32| (index / nodes.pow(place) % nodes) as f64 - (nodes / 2) as f64;
        let u: Vec<f64> = (0..dimensions).map(|place| step * digit(place)).collect();
        let squares: f64 = u.iter().map(|u| u * u).sum();
        if squares > 5.5f64.powi(2) { 0.0 } else { (log_density(&u) - 0.5 * squares).exp() }
    });
    (terms.sum::<f64>() * (step / TAU.sqrt()).powi(dimensions as i32)).ln()
}

/// The default quadrature must be within `tolerance` of `expected`, and 32 times the points within a fifth of that.
#[track_caller]
fn assert_integrates_to(case: &Case, expected: f64, tolerance: f64) {
    let mut likelihood = case.likelihood();
    assert_close(likelihood.evaluate(&case.parameters).0, expected, tolerance);
    (0..5).for_each(|_| likelihood.refine());
    assert_close(likelihood.evaluate(&case.parameters).0, expected, tolerance / 5.0);
}

const SUBSETS: [&[Parameter]; 8] =
    [&[], &[Asymptote], &[Delay], &[Rate], &[Asymptote, Delay], &[Asymptote, Rate], &[Delay, Rate], &Parameter::ALL];

#[test]
fn the_first_order_likelihood_matches_a_dense_computation() {
    for (index, random) in SUBSETS.into_iter().enumerate() {
        for features in [1, 3, 8] {
            let case = Case::new(index % 3, features, random, Method::FirstOrder, 70);
            let dense: f64 = case.cohort.subjects.iter().map(|subject| case.linearised(subject, &[])).sum();
            assert_close(case.likelihood().evaluate(&case.parameters).0, dense, 1e-8 * dense.abs());
        }
    }
}

#[test]
fn the_integrated_likelihood_matches_a_grid_over_all_random_effects() {
    for (curve, random, step) in [(0, SUBSETS[5], 0.1), (1, SUBSETS[7], 0.25), (2, SUBSETS[4], 0.15)] {
        let case = Case::new(curve, 1, random, Method::Integrated, 12);
        let expected = case.cohort.subjects.iter().map(|subject| case.on_a_full_grid(subject, step));
        assert_integrates_to(&case, expected.sum(), 0.03);
    }
}

#[test]
fn the_integrated_likelihood_of_many_visits_matches_a_grid_over_the_rate() {
    let mut case = Case::new(0, 1, &[Asymptote, Rate], Method::Integrated, 8);
    let dense =
        GrowthStudy { subjects: 8, features: 1, noise: 2.0, ..GrowthStudy::default() }.simulate_dense_cohort(60);
    for (subject, dense) in case.cohort.subjects.iter_mut().zip(dense.subjects) {
        subject.series = dense.series;
    }
    let integral = |subject: &Subject| on_a_grid(1, 0.05, |u| case.linearised(subject, u));
    assert_integrates_to(&case, case.cohort.subjects.iter().map(integral).sum(), 0.01);
}

/// With no random asymptote, a small child at five years has either a very low rate, or any rate and a large error.
#[test]
fn a_posterior_with_two_modes_is_integrated() {
    let mut case = Case::new(0, 2, &[Rate], Method::Integrated, 12);
    for subject in case.cohort.subjects.clone() {
        let expected = case.on_a_full_grid(&subject, 0.1);
        case.cohort.subjects = vec![subject];
        assert_close(case.likelihood().evaluate(&case.parameters).0, expected, 0.01);
    }
}

#[test]
fn the_integrated_likelihood_of_three_features_matches_a_grid_over_the_rates() {
    let case = Case::new(0, 3, &[Asymptote, Rate], Method::Integrated, 8);
    let integral = |subject: &Subject| on_a_grid(3, 0.35, |u| case.linearised(subject, u));
    assert_integrates_to(&case, case.cohort.subjects.iter().map(integral).sum(), 0.1);
}

#[test]
#[ignore = "long simulation"]
fn long_the_integrated_likelihood_of_eight_features_matches_plain_monte_carlo() {
    const DRAWS: usize = 200_000;
    let case = Case::new(0, 8, &[Asymptote, Rate], Method::Integrated, 8);
    let integral = |subject: &Subject| {
        let random = &mut stream(3, 0);
        let densities = (0..DRAWS).map(|_| case.linearised(subject, &[(); 8].map(|()| normal(random))).exp());
        (densities.sum::<f64>() / DRAWS as f64).ln()
    };
    assert_integrates_to(&case, case.cohort.subjects.iter().map(integral).sum(), 0.25);
}

#[test]
fn gradients_match_finite_differences() {
    // Points that were placed for a far worse fit run into their ceiling.
    for (method, misfit) in [(Method::FirstOrder, 1.0), (Method::Integrated, 1.0), (Method::Integrated, 1.1)] {
        for (index, random) in SUBSETS.into_iter().enumerate() {
            let case = Case::new(index % 3, 1 + (index + 1) % 3, random, method, 9);
            let mut placed = case.parameters.clone();
            placed.coefficients *= misfit;
            let likelihood = Likelihood::new(&case.model, &case.cohort, &placed);
            // Away from where the points were placed, so that their motion counts.
            let mut at = case.parameters.clone();
            at.coefficients *= 1.005;
            at.factor *= 0.9;
            at.noise[0] *= 1.2;
            let gradient = likelihood.evaluate(&at).1;
            let check = |slope: f64, scale: f64, entry: &dyn Fn(&mut Parameters) -> &mut f64| {
                let [above, below] = [1e-6, -1e-6].map(|step| {
                    let mut moved = at.clone();
                    *entry(&mut moved) += step * scale;
                    likelihood.evaluate(&moved).0
                });
                assert_close(slope * scale, (above - below) / 2e-6, 1e-6 * (1.0 + (slope * scale).abs()));
            };
            for i in 0..at.coefficients.len() {
                check(gradient.coefficients[i], at.coefficients[i], &|moved| &mut moved.coefficients[i]);
            }
            for (i, j) in (0..at.factor.nrows()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                check(gradient.factor[(i, j)], at.factor[(i, i)], &|moved| &mut moved.factor[(i, j)]);
            }
            for k in 0..at.noise.len() {
                check(gradient.noise[k], at.noise[k], &|moved| &mut moved.noise[k]);
            }
        }
    }
}

#[test]
fn both_likelihoods_agree_when_the_rates_do_not_vary() {
    let mut case = Case::new(0, 3, &[Asymptote, Rate], Method::Integrated, 30);
    case.parameters.factor.rows_mut(0, 3).fill(0.0);
    let integrated = case.likelihood().evaluate(&case.parameters).0;
    case.model.method = Method::FirstOrder;
    assert_close(integrated, case.likelihood().evaluate(&case.parameters).0, 1e-8);
}
