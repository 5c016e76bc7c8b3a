//! The plain words above the pictures of `fit` and `compare`.

use super::order::Order;
use super::{Block, Section, and_list};
use crate::design::{Cell, Design, Dropped};
use crate::output::digest::{Grid, shape as digest};
use crate::shape::{Decision, Reason, Select, ShapeOptions};
use crate::study::{Outlier, Study};

/// A p-value as a sentence has it, with spaces that do not break.
fn p_phrase(p: f64) -> String {
    let text = digest::p_text(p);
    text.strip_prefix('<').map_or_else(|| format!("p = {text}"), |bound| format!("p < {bound}")).replace(' ', "\u{a0}")
}

fn strength(p: f64) -> &'static str {
    match p {
        ..=0.001 => "very strong evidence",
        ..=0.01 => "strong evidence",
        ..=0.05 => "moderate evidence",
        ..=0.1 => "weak evidence",
        _ => "little evidence",
    }
}

/// Which covariates stayed, on what evidence, and how much they were shrunk.
pub fn covariates(decisions: &[Decision], options: &ShapeOptions) -> Section {
    let named = |chosen: &dyn Fn(&Reason) -> bool, evidence: bool| {
        let name = |decision: &Decision| match decision.selection_p.or(decision.p_value).filter(|_| evidence) {
            Some(p) => format!("{} ({}, {})", decision.name, strength(p), p_phrase(p)),
            None => decision.name.clone(),
        };
        and_list(decisions.iter().filter(|decision| chosen(&decision.reason)).map(name))
    };
    // The paper's rule keeps a column whatever its p-value.
    let support = if options.select == Select::Calibrated { "The data support" } else { "The prior kept" };
    let sentences = [
        (support, named(&|reason| *reason == Reason::Supported, true)),
        ("Kept as part of an interaction:", named(&|reason| matches!(reason, Reason::Contained(_)), false)),
        ("Kept as asked:", named(&|reason| matches!(reason, Reason::Requested | Reason::Between), true)),
        ("Kept as a nuisance:", named(&|reason| *reason == Reason::Nuisance, false)),
        ("Kept untested, for too few subjects:", named(&|reason| matches!(reason, Reason::TooFewSubjects(_)), false)),
        ("Dropped:", named(&|reason| *reason == Reason::Unsupported, true)),
    ];
    let sentences = sentences.iter().filter(|(_, names)| !names.is_empty());
    let text = sentences.map(|(start, names)| format!("{start} {names}.")).collect::<Vec<_>>().join(" ");
    if text.is_empty() {
        return Section::new("Covariates", [Block::text("The model has no covariates.")]);
    }
    let shrinkage = match options.select {
        Select::None => "Nothing was shrunk.",
        _ => "Size kept is the share of an effect that the prior leaves.",
    };
    let is_retested =
        decisions.iter().any(|decision| decision.selection_p.is_some_and(|p| Some(p) != decision.p_value));
    let retested =
        if is_retested { "The text gives p in the model from which weaker terms had been dropped. " } else { "" };
    let (flips, orders) = (options.flips, options.flips + 1);
    let note = format!("{retested}With {flips} sign flips, p cannot fall below 1/{orders}. {shrinkage}");
    Section::new("Covariates", [Block::text(text), Block::table(digest::decisions(decisions)), Block::note(note)])
}

/// The subjects and scans of each cell, pooled over nuisance factors, and the range of each covariate.
pub fn cohort(design: &Design, options: &ShapeOptions, order: &Order) -> Section {
    let mut cells = design.pool_cells(&options.list_nuisance_factors(&design.coding, &design.terms));
    order.sort(&mut cells, |cell| &cell.profile);
    let factors: Vec<&str> = cells.iter().take(1).flat_map(|cell| cell.profile.texts()).map(|(name, _)| name).collect();
    let row = |cell: &Cell| {
        let levels = cell.profile.texts().map(|(_, level)| level.to_owned());
        levels.chain([cell.subjects, cell.scans].map(|count| count.to_string())).collect()
    };
    let grid = Grid::new(&[&factors[..], &["Subjects", "Scans"]].concat(), cells.iter().map(row));
    Section::new("Cohort", [Block::table(grid), Block::coding(design.coding.describe())])
}

/// How the fit ended (`status`), the rows that were left out, and remarks. `outliers` is none if no scan was screened.
pub fn checks(status: &str, dropped: &[Dropped], outliers: Option<&[Outlier]>, notes: &[String]) -> Section {
    let mut text = status.to_owned();
    if dropped.is_empty() {
        text += " No row was dropped.";
    }
    if outliers.is_some_and(<[Outlier]>::is_empty) {
        text += " No scan lies far from the others.";
    }
    let blocks = [
        Block::text(text),
        Block::list("Dropped rows", dropped.iter().map(|row| format!("line {}: {}", row.line, row.reason))),
        Block::list("Outlying scans, which stay in", outliers.unwrap_or_default()),
        Block::list("Notes", notes),
    ];
    Section::new("Data and fit", blocks)
}

/// [`checks`] of a study, with more `notes`.
pub fn study_checks(study: &Study, status: &str, notes: &[String]) -> Section {
    let findings = &study.findings;
    let is_screened = study.measures.iter().flat_map(|measures| &measures.scans).any(|scan| scan.distance.is_some());
    let outliers = (is_screened || !findings.outliers.is_empty()).then_some(&findings.outliers[..]);
    checks(status, &findings.dropped, outliers, &[&findings.notes[..], notes].concat())
}
