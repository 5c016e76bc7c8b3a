//! Error rates, power and coverage over many synthetic studies. `docs/validation.md` has the figures.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use longshape::Silent;
use longshape::engine::Engine;
use longshape::mesh::{Mesh, Point};
use longshape::shape::{Correction, FittedModel, Interval, Outcome, Predictor, Reason, ShapeFit, ShapeOptions, along};
use longshape::simulate::{Cohort, Effects, Group, Patch};
use longshape::study::{Study, StudyOptions};
use longshape::table::Table;
use nalgebra::Matrix3;
use rayon::prelude::*;

use super::{FORMULA, analyse, cohort, kept, named, study, study_with};

const VERTICES: usize = 64;
const TRUE_TERMS: [&str; 4] = ["age", "sex", "group", "age:group"];

/// How often each named event happened, and how often it could have.
#[derive(Default)]
struct Tally(BTreeMap<String, [usize; 2]>);

impl Tally {
    /// Runs `one` for each of the `seeds`, and prints every rate.
    fn over(title: &str, seeds: std::ops::Range<u64>, one: impl Fn(u64, &mut Self) + Sync) -> Self {
        let run = |seed| {
            let mut tally = Self::default();
            one(seed, &mut tally);
            tally
        };
        let mut total = Self::default();
        for (name, [hits, trials]) in seeds.into_par_iter().flat_map_iter(|seed| run(seed).0).collect::<Vec<_>>() {
            let counts = total.0.entry(name).or_default();
            *counts = [counts[0] + hits, counts[1] + trials];
        }
        for (name, [_, trials]) in &total.0 {
            println!("{title}: {name}: {:.2}% of {trials}", total.percent(name));
        }
        total
    }

    fn count(&mut self, name: &str, happened: bool) {
        let counts = self.0.entry(name.into()).or_default();
        *counts = [counts[0] + usize::from(happened), counts[1] + 1];
    }

    fn percent(&self, name: &str) -> f64 {
        100.0 * self.0[name][0] as f64 / self.0[name][1] as f64
    }

    /// Requires every rate whose name starts with `prefix` to lie within `percent`.
    #[track_caller]
    fn require(&self, prefix: &str, percent: RangeInclusive<f64>) {
        let names: Vec<_> = self.0.keys().filter(|name| name.starts_with(prefix)).collect();
        assert!(!names.is_empty(), "nothing counted {prefix}");
        for name in names {
            assert!(percent.contains(&self.percent(name)), "{name}: {:.2}%", self.percent(name));
        }
    }

    fn count_selection(&mut self, fit: &ShapeFit) {
        TRUE_TERMS.iter().for_each(|term| self.count(&format!("true term kept, {term}"), kept(fit).contains(term)));
        for term in ["noise", "age:sex"] {
            self.count(&format!("kept {term}"), kept(fit).contains(&term));
            self.count("irrelevant term kept", kept(fit).contains(&term));
        }
        self.count("warned of a trend between subjects", warns_of_a_trend(fit));
    }
}

/// With 199 flips a p-value of exactly 0.05 exists, so a test keeps its level.
fn options(seed: u64) -> ShapeOptions {
    ShapeOptions { flips: 199, seed, ..ShapeOptions::default() }
}

fn warns_of_a_trend(fit: &ShapeFit) -> bool {
    fit.warnings.iter().any(|warning| warning.contains("--within"))
}

fn null_studies(subjects: usize) {
    let tally = Tally::over(&format!("null, {subjects} subjects"), 0..2000, |seed, tally| {
        let study = study(&cohort(subjects, VERTICES, Effects::NONE, seed), FORMULA);
        let fit = analyse(&study, &ShapeOptions { tfce: true, ..options(seed) }, &Engine::cpu());
        for (kind, tests) in [("column", &fit.tests.columns[1..]), ("term", &fit.tests.terms)] {
            for test in tests {
                let any = |p: fn(&Outcome) -> f64| test.outcomes.iter().any(|outcome| p(outcome) <= 0.05);
                tally.count(&format!("family-wise error, {kind} {}", test.name), any(|outcome| outcome.p_fwe));
                tally.count(&format!("pooled error by {:?}", test.correction), any(|outcome| outcome.p_fwe));
                tally.count("any discovery by FDR", any(|outcome| outcome.q_value));
                if test.correction == Correction::Flips {
                    tally.count(&format!("with TFCE, {kind} {}", test.name), any(|outcome| outcome.p_tfce));
                    tally.count("pooled error by TFCE", any(|outcome| outcome.p_tfce));
                }
            }
        }
        for decision in fit.decisions.iter().filter(|decision| decision.reason != Reason::Intercept) {
            tally.count(&format!("kept {}", decision.name), decision.kept());
            if matches!(decision.reason, Reason::Supported | Reason::Unsupported) {
                tally.count("irrelevant term kept by its own test", decision.kept());
            }
        }
    });
    tally.require("family-wise error", 0.0..=6.5);
    tally.require("pooled error", 0.0..=6.5);
    tally.require("irrelevant term kept", 3.5..=6.5);
    // A test that has enough subjects for flips in only a few studies has too noisy a rate to judge alone.
    for (name, _) in tally.0.iter().filter(|(name, [_, trials])| name.starts_with("with TFCE") && *trials >= 1000) {
        assert!(tally.percent(name) <= 6.5, "{name}");
    }
}

#[test]
#[ignore = "long simulation"]
fn long_null_studies_of_321_subjects_keep_their_level() {
    null_studies(321);
}

#[test]
#[ignore = "long simulation"]
fn long_null_studies_of_40_subjects_keep_their_level() {
    null_studies(40);
}

#[test]
#[ignore = "long simulation"]
fn long_reference_studies_keep_true_terms_and_drop_the_others() {
    let tally = Tally::over("reference", 2000..3000, |seed, tally| {
        let study = study(&cohort(321, VERTICES, Effects::REFERENCE, seed), FORMULA);
        tally.count_selection(&analyse(&study, &options(seed), &Engine::cpu()));
    });
    tally.require("true term kept", 95.0..=100.0);
    tally.require("irrelevant term kept", 3.5..=6.5);
    tally.require("warned", 0.0..=6.5);
}

/// A scan's displacement along the normals, once it is aligned to the mean by Kabsch's method.
fn displacement(model: &FittedModel, scan: &Mesh) -> Vec<f64> {
    let (mean, centre) = (&model.structures()[0].mean, scan.centroid());
    let pairs = || mean.vertices.iter().zip(&scan.vertices).map(|(to, from)| (to - mean.centroid(), from - centre));
    let svd = pairs().map(|(to, from)| to * from.transpose()).sum::<Matrix3<f64>>().svd(true, true);
    let rotation = svd.u.unwrap() * svd.v_t.unwrap();
    along(&pairs().map(|(to, from)| rotation * from - to).collect::<Vec<Point>>(), &mean.normals())
}

fn covers(interval: &Interval, value: f64) -> bool {
    (interval.lower()..=interval.upper()).contains(&value)
}

/// Fits all but every eleventh subject and the last visit of some others, and counts how the rest are predicted.
fn fit_and_predict(cohort: &Cohort, seed: u64, tally: &mut Tally) -> ShapeFit {
    let (scans, table) = (cohort.scans(), cohort.table());
    let is_new = |row: usize| scans[row].subject % 11 == 5;
    let is_last = |row: usize| scans.get(row + 1).is_none_or(|next| next.visit == 1);
    let is_next = |row: usize| scans[row].subject % 11 < 2 && scans[row].visit > 1 && is_last(row);
    let (held_out, used): (Vec<usize>, Vec<usize>) = (0..scans.len()).partition(|&row| is_new(row) || is_next(row));
    let cells = |&row: &usize| table.columns().iter().map(|column| column.cell(row).to_owned()).collect();
    let known = Table::from_rows(&table.names(), used.iter().map(cells).collect(), Path::new("")).unwrap();
    let study =
        Study::from_meshes(&known, FORMULA, &StudyOptions::default(), |_, row| cohort.mesh(0, used[row]), &Silent);
    let options = ShapeOptions { save_subjects: true, tfce: true, ..options(seed) };
    let fit = analyse(&study.unwrap(), &options, &Engine::cpu());

    for row in held_out.into_iter().filter(|&row| is_last(row)) {
        let cell = |name| (name, table.column(name).unwrap().cell(row));
        let profile = fit.model.coding.profile(&["age", "sex", "group", "noise"].map(cell)).unwrap();
        let population = Predictor::new(&fit.model, 0.95).unwrap();
        let (name, predictor) = match is_new(row) {
            true => ("predictive, a new subject", population),
            false => ("predictive, a known subject's next visit", population.for_subject(cell("subject").1).unwrap()),
        };
        let observed = displacement(&fit.model, &cohort.mesh(0, row));
        for (interval, value) in predictor.predict(&profile).predictive.iter().zip(observed) {
            tally.count(name, covers(interval, value));
        }
    }
    let high = fit.model.coding.profile(&[("group", "HIGH")]).unwrap();
    let intervals = Predictor::new(&fit.model, 0.95).unwrap().predict(&high).credible_change;
    let truth = along(&cohort.truth(0).change_less_rigid(Group::High), &fit.model.structures()[0].drawn_normals());
    for ((interval, value), &inside) in intervals.iter().zip(truth).zip(cohort.truth(0).patch()) {
        tally.count(if inside { "credible, inside the patch" } else { "credible, outside" }, covers(interval, value));
    }
    fit
}

/// The reference study, but that groups change alike except on the patch.
const PATCH: Effects = Effects { age_by_group: [0.0; 3], patch: Some(Patch::REFERENCE), ..Effects::REFERENCE };

#[test]
#[ignore = "long simulation"]
fn long_a_patch_is_found_and_intervals_cover() {
    let tally = Tally::over("patch", 3000..3500, |seed, tally| {
        // 321 subjects remain to be fitted.
        let cohort = cohort(353, VERTICES, PATCH, seed);
        let fit = fit_and_predict(&cohort, seed, tally);
        tally.count_selection(&fit);
        for test in [named(&fit.tests.columns, "age:groupHIGH"), named(&fit.tests.terms, "age:group")] {
            let vertices = || test.outcomes.iter().zip(cohort.truth(0).patch());
            let (peak, &inside) = vertices().max_by(|a, b| a.0.f.total_cmp(&b.0.f)).unwrap();
            tally.count(&format!("significant with the peak inside, {}", test.name), inside && peak.p_fwe <= 0.05);
            let (peak, &inside) = vertices().max_by(|a, b| a.0.tfce.total_cmp(&b.0.tfce)).unwrap();
            tally.count(&format!("significant by TFCE, {}", test.name), inside && peak.p_tfce <= 0.05);
        }
    });
    tally.require("true term kept", 95.0..=100.0);
    tally.require("significant", 90.0..=100.0);
    tally.require("predictive", 93.0..=97.0);
    tally.require("credible", 90.0..=97.0);
}

#[test]
#[ignore = "long simulation"]
fn long_intervals_cover_with_40_subjects() {
    let tally = Tally::over("patch, 40 subjects", 4000..4500, |seed, tally| {
        fit_and_predict(&cohort(44, VERTICES, PATCH, seed), seed, tally);
    });
    tally.require("predictive", 93.0..=97.0);
    tally.require("credible", 90.0..=97.0);
}

/// Birth cohorts differ as much as the reference study's subjects change, and no subject changes.
fn cohort_trend(seed: u64, tally: &mut Tally) {
    let cohort = cohort(321, VERTICES, Effects { birth_cohort: -0.02, ..Effects::NONE }, seed);
    let mut within = StudyOptions::default();
    within.design.within = true;
    for (name, study) in [("default", study(&cohort, FORMULA)), ("--within", study_with(&cohort, FORMULA, &within))] {
        let fit = analyse(&study, &options(seed), &Engine::cpu());
        let changes = named(&fit.tests.terms, "age").outcomes.iter().any(|outcome| outcome.p_fwe <= 0.05);
        tally.count(&format!("{name} finds change"), changes);
        tally.count(&format!("{name} warns"), warns_of_a_trend(&fit));
    }
}

#[test]
fn a_trend_between_birth_cohorts_is_flagged_and_within_finds_no_change() {
    let tally = Tally::over("cohort trend", 5000..5002, cohort_trend);
    tally.require("default", 100.0..=100.0);
    tally.require("--within", 0.0..=0.0);
}

#[test]
#[ignore = "long simulation"]
fn long_a_trend_between_birth_cohorts_is_flagged() {
    let tally = Tally::over("cohort trend", 5000..5400, cohort_trend);
    tally.require("default warns", 95.0..=100.0);
    // 5%, and two standard errors of so many studies.
    tally.require("--within", 0.0..=7.2);
}
