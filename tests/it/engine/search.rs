//! The search for the best optimum against many random starts.

use longshape::Silent;
use longshape::engine::{Criterion, Engine, Request, Status, Variances};
use longshape::math::random::{normal, stream};
use nalgebra::DMatrix;

use super::cases::{self, Case};

/// How many coordinates did not converge, and how many ended more than 0.01 above the best of ten random starts.
fn failures(case: &Case, coordinates: usize, seed: u64) -> [usize; 2] {
    let data = case.draw(coordinates, seed);
    let engine = Engine::cpu();
    let (corpus, model) = data.upload_data(&engine).unwrap();
    let request = Request::new(&model, Criterion::Reml);
    let found = corpus.fit_responses(&request, &Silent).unwrap();
    let mut best = found.criterion.clone();
    for attempt in 1..=10 {
        let random = &mut stream(seed, attempt);
        let start = |variances: &Variances| {
            let size = (variances.relative_spread() + 0.3).sqrt();
            let l = DMatrix::from_fn(case.q, case.q, |a, _| {
                size * normal(random) * (1.5 * normal(random) - 0.5).exp() / 14f64.powi(a as i32)
            });
            model.space().convert_variances(variances.residual_variance(), &(&l * l.transpose()))
        };
        let starts: Vec<_> = found.variances.iter().map(start).collect();
        let others = corpus.fit_responses(&Request { starts: Some(&starts), ..request.clone() }, &Silent).unwrap();
        best.iter_mut().zip(others.criterion).for_each(|(best, criterion)| *best = best.min(criterion));
    }
    [
        found.status.iter().filter(|&&status| status == Status::NotConverged).count(),
        found.criterion.iter().zip(best).filter(|&(criterion, best)| criterion - best > 0.01).count(),
    ]
}

fn mixed_cases() -> impl Iterator<Item = Case> {
    cases::all()
        .into_iter()
        .filter(|case| case.q > 0 && case.covariates < 10 && case.subjects != 30 && case.sites == 1 && !case.mean_age)
}

/// With ten columns on thirty subjects, the Hessians are at their worst: these draws make plain Newton steps crawl,
/// zigzag and climb.
#[test]
fn every_descent_of_a_small_study_converges() {
    for case in mixed_cases() {
        let data = Case { subjects: 30, ..case }.draw(1000, 0);
        let fits = data.fit_responses(&Engine::cpu(), Criterion::Reml);
        assert!(!fits.status.contains(&Status::NotConverged), "{}", case.name);
    }
}

#[test]
#[ignore = "long simulation"]
fn long_search_finds_the_best_optimum() {
    for subjects in [30, 80, 160, 321] {
        let counts: Vec<[usize; 2]> =
            mixed_cases().map(|case| failures(&Case { subjects, ..case }, 2000, 77)).collect();
        let [unconverged, missed] = [0, 1].map(|kind| counts.iter().map(|counts| counts[kind]).sum::<usize>());
        let fits = 2000 * counts.len();
        println!(
            "{subjects} subjects: of {fits} fits, {unconverged} did not converge and {missed} missed the best optimum"
        );
        // No local search can promise the global optimum, and few subjects give F narrow pockets.
        assert!(unconverged + missed <= fits / if subjects == 30 { 1000 } else { 10_000 });
    }
}
