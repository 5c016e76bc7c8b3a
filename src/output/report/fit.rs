//! The page of `fit`.

use super::order::Order;
use super::{Block, MOST_PROFILES, Page, Section, Settings, and_list, findings, methods, numbers, viewer};
use crate::Result;
use crate::design::Profile;
use crate::engine::Status;
use crate::output::ResultFolder;
use crate::output::digest::shape as digest;
use crate::output::shape_maps::ChangeMap;
use crate::shape::ShapeFit;
use crate::study::{Response, Study};

/// What the page of `fit` shows.
#[derive(Clone, Debug)]
pub struct FitReport<'a> {
    /// How the command was called.
    pub settings: Settings<'a>,
    /// The data.
    pub study: &'a Study,
    /// The analysis.
    pub fit: &'a ShapeFit,
    /// The profiles of the change maps or trajectories.
    pub profiles: &'a [Profile],
    /// The change maps: profile, then structure.
    pub change_maps: &'a [ChangeMap],
    /// Remarks on the result, besides the study's.
    pub notes: &'a [String],
}

impl FitReport<'_> {
    /// Says so if there are too many profiles to draw.
    pub(super) fn cut_profiles(&self) -> Option<String> {
        let count = self.profiles.len();
        (count > MOST_PROFILES).then(|| format!("The first {MOST_PROFILES} of {count} profiles are drawn."))
    }
}

/// Writes the page of `fit`, and for numeric responses its figures.
pub fn write_fit(folder: &ResultFolder, report: &FitReport) -> Result<()> {
    let FitReport { settings, study, fit, notes, .. } = report;
    let order = Order::new(&fit.model, settings.at, settings.shape);
    let (sections, viewer) = match &study.response {
        Response::Shapes(_) => (shape_tables(report, &order), Some(viewer::pack(report, &order))),
        Response::Numbers { names, values } => (numbers::sections(folder, report, &order, names, values)?, None),
    };
    let mut status = format!("Fits of the full model: {}.", digest::statuses(&fit.model));
    if fit.model.full.count(Status::Singular) > 0 {
        status += " A singular fit is valid: one of its random effects has no variance of its own.";
    }
    let page = Page {
        title: title(study),
        model: settings.formula.into(),
        headline: vec![digest::size(study)],
        warnings: [&study.findings.warnings[..], &fit.warnings].concat(),
        cards: vec![
            findings::covariates(&fit.decisions, settings.shape),
            findings::cohort(&study.design, settings.shape, &order),
            findings::study_checks(study, &status, notes),
        ],
        sections,
        methods: vec![methods::model(study, settings), methods::inference(study, fit, settings)],
        command: settings.command.clone(),
    };
    page.write(folder, viewer)
}

/// What was measured.
pub(super) fn title(study: &Study) -> String {
    match &study.response {
        Response::Shapes(structures) => format!("Shape of {}", and_list(structures.iter().map(|one| &one.name))),
        Response::Numbers { names, .. } if names.len() > 4 => format!("{} responses", names.len()),
        Response::Numbers { names, .. } => and_list(names),
    }
}

fn shape_tables(report: &FitReport, order: &Order) -> Vec<Section> {
    let FitReport { settings, study, fit, profiles, change_maps, .. } = report;
    let structures = fit.model.structures().len();
    let mut maps: Vec<(&Profile, &[ChangeMap])> = profiles.iter().zip(change_maps.chunks(structures)).collect();
    order.sort(&mut maps, |(profile, _)| profile);
    let maps = (0..structures).flat_map(|structure| maps.iter().map(move |(_, maps)| &maps[structure]));
    let change = study.design.coding.time().map(|time| {
        let note = format!(
            "For each unit of {}, in the meshes' unit; negative is shrinkage. Volume is the share of the enclosed \
             volume that is gained in that time.",
            time.name
        );
        Section::new("Change in numbers", [Block::table(digest::maps(maps)), Block::note(note)])
    });
    let counts = digest::significance(&fit.tests.terms, fit.tests.contrasts(), settings.shape.level);
    let tests = (!counts.rows.is_empty()).then(|| {
        let note = "From the full model, along the normals. tests.csv and term_tests.csv have every vertex.";
        Section::new("Tests at each vertex", [Block::table(counts), Block::note(note)])
    });
    change.into_iter().chain(tests).collect()
}
