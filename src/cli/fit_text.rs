//! What `fit`, `compare` and their predictions print.

use std::path::Path;

use longshape::base::significant;
use longshape::output::digest::shape as digest;
use longshape::output::shape_maps::ChangeMap;
use longshape::run::compare::CompareResult;
use longshape::run::fit::{FitOptions, FitResult};
use longshape::run::predict::Predicted;
use longshape::shape::{Interval, Layout};

use super::grid::grid;
use super::study::{describe_findings, section, whereabouts};

/// Longer lists are cut short; the files have them whole.
const MOST: usize = 12;

pub fn describe_fit(result: &FitResult, options: &FitOptions) -> String {
    let FitResult { study, fit, device, .. } = result;
    let model = &fit.model;
    let mut text = format!("{}, fitted on the {device}: {}\n", digest::size(study), digest::statuses(model));
    text += &section("Coding", study.design.coding.describe().into_iter(), usize::MAX);
    text += &digest::decisions(&fit.decisions).to_string();
    match &model.layout {
        Layout::Numbers(names) => names
            .iter()
            .enumerate()
            .take(MOST)
            .for_each(|(response, name)| text += &digest::coefficients(name, response, fit).to_string()),
        Layout::Shapes(_) => {
            if let Some(time) = model.coding.time() {
                text += &format!(
                    "\nChange of the surface for each unit of {}, in the meshes' unit; negative is shrinkage",
                    time.name
                );
                text += &describe_maps(&result.change_maps);
            }
            text += &digest::significance(&fit.tests.terms, fit.tests.contrasts(), options.shape.level).to_string();
        }
    }
    text += &describe_findings(&study.findings, MOST);
    text += &section("Notes on the result", result.notes.iter(), MOST);
    text + &whereabouts(&options.out)
}

fn describe_maps(maps: &[ChangeMap]) -> String {
    let rest = if maps.len() > 4 * MOST { format!("and {} more\n", maps.len() - 4 * MOST) } else { String::new() };
    digest::maps(maps.iter().take(4 * MOST)).to_string() + &rest
}

pub fn describe_ranking(CompareResult { study, ranking }: &CompareResult, out: &Path) -> String {
    let mut text =
        format!("{} models of {}, fitted by maximum likelihood\n", ranking.models.len(), digest::size(study));
    text += &section("Coding", study.design.coding.describe().into_iter(), usize::MAX);
    text += &digest::decisions(&ranking.decisions).to_string();
    text += &digest::ranking(&study.design, ranking, 10).to_string();
    text.extend(digest::selected_rank(ranking).map(|sentence| format!("\n{sentence}\n")));
    text + &describe_findings(&study.findings, MOST) + &whereabouts(out)
}

pub fn describe_predicted(predicted: &Predicted, out: Option<&Path>) -> String {
    let range = |interval: Interval| match interval.estimate.is_nan() {
        true => "-".into(),
        false => format!("{} to {}", significant(interval.lower()), significant(interval.upper())),
    };
    let text = match predicted {
        Predicted::Shapes(frames) if frames.iter().all(|frame| frame.mean_change.is_nan()) => section(
            "Predicted shapes; the model has no time, and so no change",
            frames.iter().map(|frame| &frame.file),
            MOST,
        ),
        Predicted::Shapes(frames) => {
            format!("Change of the surface for each unit of time; negative is shrinkage{}", describe_maps(frames))
        }
        Predicted::Numbers { names, rows } => {
            let table = |(l, name): (usize, &String)| {
                let rows = rows.iter().map(|(profile, prediction)| {
                    let (value, change) = (prediction.credible[l], prediction.credible_change[l]);
                    vec![
                        profile.label(),
                        significant(value.estimate),
                        range(value),
                        range(prediction.predictive[l]),
                        significant(change.estimate),
                        range(change),
                    ]
                });
                grid(&[name, "Estimate", "Credible", "Predictive", "Change", "Credible"], rows)
            };
            names.iter().enumerate().map(table).collect()
        }
    };
    text.trim_start().to_owned()
        + &out.map_or(String::new(), |out| format!("\nThe predictions are in {}\n", out.display()))
}
