//! The shared prior against a dense implementation that starts from nothing.

use longshape::design::Design;
use longshape::shape::{Select, ShapeFit, ShapeOptions};
use longshape::simulate::Effects;
use longshape::study::Study;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::dense::{Held, minimise};
use super::{FORMULA, analyse, cohort, coordinates, engines, kept, largest, study};

const DIVERGED: f64 = 1e13;

/// The mean and the covariance of α.
type Posterior = (DVector<f64>, DMatrix<f64>);

fn small_study(seed: u64) -> Study {
    study(&cohort(60, 12, Effects::REFERENCE, seed), FORMULA)
}

/// Ω, and each coordinate's posterior mean and covariance. Columns with the same entry in `sharing` share an ω, and
/// the first has none. A diverging ω stops at a size that leaves nothing of its column.
fn dense_ard(
    design: &Design,
    x: &DMatrix<f64>,
    y: &DMatrix<f64>,
    sharing: &[usize],
    rule: Select,
) -> (DVector<f64>, Vec<Posterior>) {
    let (p, x_x) = (x.ncols(), x.tr_mul(x));
    let mut omega = DVector::from_fn(p, |k, _| f64::from(k > 0));
    let mut points = vec![DVector::from_vec(vec![-2.0, 0.5, 0.0, 0.01]); y.ncols()];
    let mut reach = 1.0;
    loop {
        let refit = |(l, point): (usize, &mut DVector<f64>)| {
            let mut x_and_y = x.clone().insert_column(p, 0.0);
            x_and_y.set_column(p, &y.column(l));
            let criterion = |point: &DVector<f64>| Held::new(design, &x_and_y, point).posterior(&omega).2;
            *point = minimise(criterion, point, &[0.3, 0.3, 0.01, 0.01].map(|step| step * reach));
            Held::new(design, &x_and_y, point)
        };
        let held: Vec<Held> = points.par_iter_mut().enumerate().map(refit).collect();
        let before = omega.clone();
        for _ in 0..300 {
            let [mut gamma, mut squares, mut variances] = [(); 3].map(|()| vec![0.0; p]);
            for held in &held {
                let (mean, mut covariance, _) = held.posterior(&omega);
                if rule == Select::Paper {
                    covariance = (DMatrix::from_diagonal(&omega) + &x_x / held.noise).try_inverse().unwrap();
                }
                for (k, &group) in sharing.iter().enumerate() {
                    gamma[group] += 1.0 - omega[k] * covariance[(k, k)];
                    squares[group] += mean[k] * mean[k];
                    variances[group] += covariance[(k, k)];
                }
            }
            for (k, &group) in sharing.iter().enumerate().skip(1) {
                let cap = if rule == Select::Paper { DIVERGED } else { gamma[group] / variances[group] };
                omega[k] = (gamma[group] / squares[group]).min(cap);
            }
        }
        if largest((1..p).map(|k| (omega[k] / before[k]).ln())) < 1e-4 {
            let posterior = |held: &Held| (held.posterior(&omega).0, held.posterior(&omega).1);
            return (omega.clone(), held.iter().map(posterior).collect());
        }
        reach = 0.05;
    }
}

/// The largest difference of estimates and standard errors, in the full model's standard errors.
fn difference(fit: &ShapeFit, coding: &DMatrix<f64>, posteriors: &[Posterior]) -> f64 {
    let (selected, p) = (&fit.model.selected, coding.nrows());
    largest(posteriors.iter().enumerate().flat_map(|(l, (mean, covariance))| {
        let (mean, covariance) = (coding * mean, coding * covariance * coding.transpose());
        (0..p).flat_map(move |k| {
            [selected.estimate[l * p + k] - mean[k], selected.std_error[l * p + k] - covariance[(k, k)].sqrt()]
                .map(|gap| gap / fit.model.full.std_error[l * p + k])
        })
    }))
}

#[test]
fn the_default_update_matches_dense_algebra() {
    let study = small_study(1);
    let design = &study.design;
    // Noise has no effect, so its ω rests on the cap.
    let options = ShapeOptions { keep: vec!["noise".into()], ..ShapeOptions::default() };
    let fits: Vec<ShapeFit> = engines().iter().map(|engine| analyse(&study, &options, engine)).collect();
    assert!(fits.iter().all(|fit| kept(fit) == kept(&fits[0]) && kept(fit).contains(&"age:group")));
    let terms = || fits[0].decisions.iter().filter(|decision| decision.kept());
    let (columns, sharing): (Vec<usize>, Vec<usize>) =
        terms().enumerate().flat_map(|(index, term)| term.columns.clone().map(move |column| (column, index))).unzip();
    let coding = design.from_contrasts.select_columns(&columns);
    let (omega, posteriors) =
        dense_ard(design, &(&design.x * &coding), &coordinates(&study), &sharing, Select::Calibrated);
    for fit in &fits {
        let precisions: Vec<f64> = fit.decisions.iter().filter(|term| term.kept()).map(|term| term.precision).collect();
        let gap = largest((1..columns.len()).map(|k| precisions[sharing[k]] / omega[k] - 1.0));
        let difference = difference(fit, &coding, &posteriors);
        println!("default update: ω within {gap:.1e}, estimates within {difference:.1e} standard errors");
        assert!(precisions[0] == 0.0 && gap < 6e-4 && difference < 8e-4);
        assert!(fit.decisions.iter().filter(|term| term.kept()).all(|term| term.retained > 0.499));
    }
}

#[test]
fn the_papers_update_matches_dense_algebra() {
    let study = small_study(2);
    let (design, p) = (&study.design, study.design.columns.len());
    let (omega, posteriors) = dense_ard(design, &design.x, &coordinates(&study), &Vec::from_iter(0..p), Select::Paper);
    let stays: Vec<usize> = (0..p).filter(|&k| omega[k] < DIVERGED).collect();
    assert!((3..p).contains(&stays.len()), "{omega}");
    for engine in engines() {
        let fit = analyse(&study, &ShapeOptions { select: Select::Paper, ..ShapeOptions::default() }, &engine);
        assert_eq!(kept(&fit), stays.iter().map(|&k| &design.columns[k]).collect::<Vec<_>>());
        let gap = largest(stays[1..].iter().map(|&k| fit.decisions[k].precision / omega[k] - 1.0));
        let difference = difference(&fit, &DMatrix::identity(p, p), &posteriors);
        println!("Eq. 7: ω within {gap:.1e}, estimates within {difference:.1e} standard errors");
        assert!(gap < 6e-4 && difference < 8e-4);
    }
}
