//! What `longshape check` prints.

use longshape::design::Design;
use longshape::output::digest::shape::describe_nuisance;
use longshape::shape::ShapeOptions;
use longshape::study::{Response, Structure, Study, format_bytes};

use super::study::{describe_findings, section};

pub fn describe(study: &Study, options: &ShapeOptions, memory_bytes: u64) -> String {
    let design = &study.design;
    let responses = match &study.response {
        Response::Shapes(structures) => structures.iter().map(describe_structure).collect(),
        Response::Numbers { names, values } => {
            let ranges = names.iter().zip(values.column_iter());
            ranges
                .map(|(name, values)| format!("{name}: from {} to {}", brief(values.min()), brief(values.max())))
                .collect()
        }
    };
    let mut model = vec![format!("fixed: {}", design.columns.join(", "))];
    if !design.random_columns.is_empty() {
        model.push(format!("random: {}", design.random_columns.join(", ")));
    }
    model.extend(describe_nuisance(design, options));
    let list = |heading, lines: Vec<String>| section(heading, lines.into_iter(), usize::MAX);
    [
        describe_visits(design),
        list("Responses", responses),
        list("Cohort", cohort_table(design)),
        list("Coding", design.coding.describe()),
        list("Columns", model),
        describe_findings(&study.findings, usize::MAX),
        format!(
            "\nThe study can be fitted, in about {} of memory. A GPU's driver takes some more.\n",
            format_bytes(memory_bytes)
        ),
    ]
    .concat()
}

/// Six digits, whatever the unit.
fn brief(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

fn describe_visits(design: &Design) -> String {
    let (scans, subjects) = (design.rows.len(), design.subjects.len());
    if design.random_columns.is_empty() {
        return format!("{scans} scans, each taken for a subject of its own\n");
    }
    let visits = design.subjects.iter().map(|subject| subject.rows.len());
    let (fewest, most) = (visits.clone().min().unwrap_or_default(), visits.max().unwrap_or_default());
    let each = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
    format!("{scans} scans of {subjects} subjects, {each} each\n")
}

fn describe_structure(structure: &Structure) -> String {
    let (name, vertices) = (&structure.name, structure.mean.vertices.len());
    match structure.mean.faces.len() {
        0 => format!("{name}: {vertices} points"),
        faces => format!("{name}: {vertices} vertices, {faces} triangles"),
    }
}

/// A row for each cell; nothing if there is no factor.
fn cohort_table(design: &Design) -> Vec<String> {
    let cells = design.cells();
    let Some(first) = cells.first().filter(|_| cells.len() > 1) else { return Vec::new() };
    let header = first.profile.texts().map(|(name, _)| name.to_owned()).chain(["subjects".into(), "scans".into()]);
    let mut rows: Vec<Vec<String>> = vec![header.collect()];
    for cell in &cells {
        let levels = cell.profile.texts().map(|(_, level)| level.to_owned());
        rows.push(levels.chain([cell.subjects.to_string(), cell.scans.to_string()]).collect());
    }
    let factors = rows[0].len() - 2;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<usize> = (0..factors + 2).map(width).collect();
    let pad = |(column, (text, &width)): (usize, (&String, &usize))| {
        if column < factors { format!("{text:width$}") } else { format!("{text:>width$}") }
    };
    rows.iter().map(|row| row.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>().join("  ")).collect()
}
