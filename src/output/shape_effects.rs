//! `effects/`: each tested column, contrast and term on the mean shape.

use rayon::prelude::*;
use serde::Serialize;

use super::ResultFolder;
use super::shape_maps::header;
use super::shape_tables::statistics;
use crate::Result;
use crate::base::UniqueNames;
use crate::mesh::{MeshFile, diverging_colour};
use crate::shape::{Correction, ShapeFit, along};

/// A map in `effects/`, as `summary.json` lists it.
#[derive(Clone, Debug, Serialize)]
pub struct EffectMap {
    /// The PLY file, relative to the result folder.
    pub file: String,
    /// The structure.
    pub structure: String,
    /// The column, contrast or term.
    pub name: String,
    /// Whether it is the joint test of a term.
    pub term: bool,
    /// The source of its family-wise p-values; none for bare points, which are not tested.
    pub correction: Option<Correction>,
}

/// Writes a mesh for each structure and test. Bare points have no tests, and get only the vectors of each
/// column that would be tested.
pub fn write_effects(folder: &ResultFolder, fit: &ShapeFit, tfce: bool) -> Result<Vec<EffectMap>> {
    let mut names = UniqueNames::default();
    let structures = 0..fit.model.structures().len();
    let written = structures.map(|structure| write_structure(folder, fit, tfce, structure, &mut names));
    Ok(written.collect::<Result<Vec<_>>>()?.concat())
}

fn write_structure(
    folder: &ResultFolder,
    fit: &ShapeFit,
    tfce: bool,
    structure: usize,
    names: &mut UniqueNames,
) -> Result<Vec<EffectMap>> {
    let (model, anatomy) = (&fit.model, &fit.model.structures()[structure]);
    let (column_names, columns) = (model.coding.fixed_columns(), &fit.tests.column_indices);
    let first = model.offsets(structure).1;
    let tests: Vec<_> = fit.tests.columns.iter().chain(&fit.tests.terms).filter(|_| first.is_some()).collect();
    let describe = |index: usize| {
        let (test, term) = (tests.get(index), first.is_some() && index >= fit.tests.columns.len());
        let name = test.map_or_else(|| &column_names[columns[index]], |test| &test.name);
        let stem = names.file_stem(&format!("{}_{}{name}", anatomy.name, if term { "term_" } else { "" }));
        let (file, correction) = (format!("effects/{stem}.ply"), test.map(|test| test.correction));
        EffectMap { file, structure: anatomy.name.clone(), name: name.clone(), term, correction }
    };
    let maps: Vec<EffectMap> = (0..tests.len().max(columns.len())).map(describe).collect();

    let (mesh, normals, sources) = (anatomy.drawn_mean(), anatomy.drawn_normals(), anatomy.drawn_sources());
    maps.par_iter().enumerate().try_for_each(|(index, map)| {
        let vectors = columns.get(index).map(|&column| model.drawn_effect(structure, column));
        let mut arrays: Vec<(&str, Vec<f64>)> = Vec::new();
        if let Some((test, first)) = tests.get(index).zip(first) {
            for (name, statistic) in statistics(map.term, tfce) {
                arrays.push((
                    name,
                    sources.iter().map(|source| statistic(test, &test.outcomes[first + source])).collect(),
                ));
            }
        } else {
            arrays.extend(vectors.iter().map(|vectors| ("estimate", along(vectors, &normals))));
        }
        let shown = &arrays[0].1;
        let limit = shown.iter().fold(0.0, |limit: f64, value| limit.max(value.abs()));
        let colours = shown.iter().map(|&value| diverging_colour(value, limit));
        let mut file = MeshFile::new(&mesh).comment(&header(anatomy)).normals(&normals).colours(colours);
        for (name, values) in arrays.iter().map(|(name, values)| (*name, values)).chain([("quality", shown)]) {
            file = file.scalar(name, values.iter().copied());
        }
        if let Some(vectors) = &vectors {
            file = file.vector("effect_vector", ["dx", "dy", "dz"], vectors);
        }
        folder.mesh(map.file.strip_suffix(".ply").unwrap_or(&map.file), &file)
    })?;
    Ok(maps)
}
