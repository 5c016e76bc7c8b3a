//! `longshape simulate`: writes a synthetic cohort, with the truth beside it.

use std::path::PathBuf;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::mesh::{MeshFile, diverging_colour};
use crate::output::ResultFolder;
use crate::simulate::{Cohort, CohortOptions, Group, Sex};
use crate::{Observer, Result};

/// The label in the header of every mesh.
const SYNTHETIC: &str = "Synthetic data from longshape simulate";

/// What to simulate, and where to put it.
#[derive(Clone, Debug)]
pub struct SimulateOptions {
    /// The cohort.
    pub cohort: CohortOptions,
    /// A new or empty folder.
    pub out: PathBuf,
    /// Whether an earlier result at `out` may be replaced.
    pub force: bool,
    /// Whether scans are written as ASCII rather than binary PLY.
    pub ascii: bool,
    /// The files that templates were read from, which `force` must not delete.
    pub inputs: Vec<PathBuf>,
}

/// Writes `study.csv`, `meshes/`, `truth.json` and `truth/`, and returns the cohort.
pub fn simulate(options: &SimulateOptions, observer: &dyn Observer) -> Result<Cohort> {
    let folder = ResultFolder::create(&options.out, options.force)?;
    folder.protect(&options.inputs)?;
    let cohort = Cohort::new(&options.cohort)?;
    write_study(&folder, "", &cohort, options.ascii, observer)?;
    write_truth(&folder, "", &cohort, &options.cohort, observer)?;
    folder.commit()?;
    Ok(cohort)
}

/// Writes the table and its meshes. `prefix` is empty, or a subfolder with its `/`.
pub fn write_study(
    folder: &ResultFolder,
    prefix: &str,
    cohort: &Cohort,
    ascii: bool,
    observer: &dyn Observer,
) -> Result<()> {
    let (table, structures) = (cohort.table(), cohort.structures());
    folder.csv(&format!("{prefix}study.csv"), &table.names(), table.len(), |index, row| {
        for column in table.columns() {
            row.text(column.cell(index));
        }
    })?;
    observer.stage("Writing meshes", structures.len() * table.len());
    for (structure, name) in structures.into_iter().enumerate() {
        let paths = table.column(name)?;
        (0..table.len()).into_par_iter().try_for_each(|row| {
            let mesh = cohort.mesh(structure, row);
            let mesh = MeshFile::new(&mesh).comment(SYNTHETIC);
            let name = format!("{prefix}{}", paths.cell(row));
            let written =
                folder.write(&name, |out| if ascii { mesh.write_ascii_ply(out) } else { mesh.write_ply(out) });
            observer.advance(1);
            written
        })?;
    }
    Ok(())
}

/// Writes `truth.json` and each group's true change, for a cohort that was made from `options`.
pub fn write_truth(
    folder: &ResultFolder,
    prefix: &str,
    cohort: &Cohort,
    options: &CohortOptions,
    observer: &dyn Observer,
) -> Result<()> {
    let (mut structures, mut warnings) = (Vec::new(), Vec::new());
    for (index, name) in cohort.structures().into_iter().enumerate() {
        let truth = cohort.truth(index);
        if truth.unit() != 1.0 {
            warnings.push(format!(
                "{name} is not the size of a brain structure in millimetres, so all effects and noise on it are \
                 multiplied by {:.3e}",
                truth.unit()
            ));
        }
        let patch: Vec<usize> = (0..truth.patch().len()).filter(|&vertex| truth.patch()[vertex]).collect();
        structures.push(json!({
            "name": name,
            "vertices": truth.template().vertices.len(),
            "unit": truth.unit(),
            "strength": options.structures[index].strength,
            "change_maps": write_change_maps(folder, prefix, cohort, index)?,
            "patch_vertices": patch,
        }));
    }
    warnings.iter().for_each(|warning| observer.warn(warning));
    let truth = json!({
        "format": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "synthetic": true,
        "options": options,
        "scans": cohort.scans().len(),
        "centre_age": cohort.centre_age(),
        "structures": structures,
        "warnings": warnings,
    });
    folder.json(&format!("{prefix}truth.json"), &truth)
}

/// Writes a structure's true change in each group, on one colour scale, and lists the files.
fn write_change_maps(folder: &ResultFolder, prefix: &str, cohort: &Cohort, structure: usize) -> Result<Vec<Value>> {
    let (name, truth) = (cohort.structures()[structure], cohort.truth(structure));
    let rates = Group::ALL.map(|group| truth.normal_change(group));
    let limit = rates.iter().flatten().fold(0.0, |limit: f64, rate| limit.max(rate.abs()));
    let mut maps = Vec::new();
    for (group, rates) in Group::ALL.into_iter().zip(rates) {
        let shape = truth.mean_shape(Sex::Female, group, cohort.centre_age());
        let less_rigid = truth.change_less_rigid(group);
        let mesh = MeshFile::new(&shape)
            .comment(SYNTHETIC)
            .normals(truth.normals())
            .colours(rates.iter().map(|&rate| diverging_colour(rate, limit)))
            .scalar("change", rates.iter().copied())
            .scalar("quality", rates.iter().copied())
            .scalar("change_aligned", less_rigid.iter().zip(truth.normals()).map(|(change, normal)| change.dot(normal)))
            .vector("change_vector", ["dx", "dy", "dz"], &truth.change(group))
            .scalar("patch", truth.patch().iter().map(|&inside| f64::from(inside)));
        let stem = format!("truth/{name}_{}", group.label());
        folder.mesh(&format!("{prefix}{stem}"), &mesh)?;
        maps.push(json!({ "file": format!("{stem}.ply"), "group": group }));
    }
    Ok(maps)
}
