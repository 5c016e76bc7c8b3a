//! The change maps of `fit` and the frames of `predict`.

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::ResultFolder;
use crate::base::UniqueNames;
use crate::design::Profile;
use crate::mesh::{MeshFile, diverging_colour};
use crate::shape::{Anatomy, Frame, Frames, Interval};
use crate::{Observer, Result};

/// A change map or a frame, as `summary.json` lists it. In a model without time, the changes are NaN.
#[derive(Clone, Debug, Serialize)]
pub struct ChangeMap {
    /// The PLY file, relative to the result folder.
    pub file: String,
    /// The structure.
    pub structure: String,
    /// Each covariate that is set, with its level or number.
    pub profile: Map<String, Value>,
    /// The profile's short name.
    pub label: String,
    /// The change at the ends of the colour scale.
    pub colour_limit: f64,
    /// The change along the normal, averaged over the area.
    pub mean_change: f64,
    /// Its least value.
    pub least_change: f64,
    /// Its greatest value.
    pub greatest_change: f64,
    /// The change of volume as a share of the volume, if the surface is closed.
    pub volume_change: Option<f64>,
}

/// Slicer reads a mesh's space from its header.
pub(super) fn header(anatomy: &Anatomy) -> String {
    anatomy.space.map_or("longshape".into(), |space| format!("longshape SPACE={}", space.name()))
}

/// Writes `change/`: a map for each structure and profile.
pub fn write_change_maps(folder: &ResultFolder, frames: &Frames, observer: &dyn Observer) -> Result<Vec<ChangeMap>> {
    let mut names = UniqueNames::default();
    let mut stems = |profile: &Profile| -> Vec<String> {
        let stem =
            |anatomy: &Anatomy| format!("change/{}", names.file_stem(&format!("{}_{}", anatomy.name, profile.label())));
        frames.model.structures().iter().map(stem).collect()
    };
    write_frames(folder, frames, &frames.profiles.iter().map(&mut stems).collect::<Vec<_>>(), observer)
}

/// Writes a numbered frame for each time, and a ParaView series for each structure and profile.
pub fn write_series(folder: &ResultFolder, frames: &Frames, observer: &dyn Observer) -> Result<Vec<ChangeMap>> {
    let time = frames.model.coding.time().map_or("", |time| &time.name);
    let mut series: Vec<(Profile, Vec<usize>)> = Vec::new();
    for (index, profile) in frames.profiles.iter().enumerate() {
        let rest = profile.without(time);
        match series.iter_mut().find(|(known, _)| *known == rest) {
            Some((_, members)) => members.push(index),
            None => series.push((rest, vec![index])),
        }
    }
    let mut names = UniqueNames::default();
    let mut stems = vec![Vec::new(); frames.profiles.len()];
    for (anatomy, (profile, members)) in
        frames.model.structures().iter().flat_map(|anatomy| series.iter().map(move |series| (anatomy, series)))
    {
        let name = names.file_stem(&format!("{}_{}", anatomy.name, profile.label()));
        let mut files = Vec::new();
        for (number, &index) in members.iter().enumerate() {
            let stem = format!("{name}_{number:04}");
            files.push(json!({ "name": format!("{stem}.vtk"), "time": frames.profiles[index].number(time).unwrap_or(number as f64) }));
            stems[index].push(stem);
        }
        folder.json(&format!("{name}.vtk.series"), &json!({ "file-series-version": "1.0", "files": files }))?;
    }
    write_frames(folder, frames, &stems, observer)
}

/// `stems` names the files: profile, then structure.
fn write_frames(
    folder: &ResultFolder,
    frames: &Frames,
    stems: &[Vec<String>],
    observer: &dyn Observer,
) -> Result<Vec<ChangeMap>> {
    observer.stage("Writing maps", stems.len());
    let describe = |anatomy: &Anatomy| {
        let mean = anatomy.drawn_mean();
        Geometry { sources: anatomy.drawn_sources(), closed: !mean.faces.is_empty() && mean.is_closed() }
    };
    let geometry: Vec<Geometry> = frames.model.structures().par_iter().map(describe).collect();
    let write = |(index, stems): (usize, &Vec<String>)| -> Result<Vec<ChangeMap>> {
        let frame = frames.frame(index);
        let write = |(structure, stem): (usize, &String)| {
            folder.mesh(stem, &frame_file(frames, &frame, structure, &geometry[structure].sources))?;
            Ok(summarise(frames, index, &frame, structure, geometry[structure].closed, stem))
        };
        let maps = stems.iter().enumerate().map(write).collect();
        observer.advance(1);
        maps
    };
    Ok(stems.par_iter().enumerate().map(write).collect::<Result<Vec<_>>>()?.concat())
}

/// What all frames of a structure share.
struct Geometry {
    sources: Vec<usize>,
    closed: bool,
}

fn frame_file<'a>(frames: &Frames, frame: &'a Frame, structure: usize, sources: &[usize]) -> MeshFile<'a> {
    let (drawing, prediction) = (&frame.drawings[structure], &frame.prediction);
    let mut file =
        MeshFile::new(&drawing.mesh).comment(&header(&frames.model.structures()[structure])).normals(&drawing.normals);
    let has_time = frames.model.coding.time().is_some();
    if has_time {
        file = file
            .colours(drawing.change.iter().map(|&change| diverging_colour(change, frames.colour_limits[structure])))
            .scalar("change", drawing.change.iter().copied())
            .scalar("quality", drawing.change.iter().copied())
            .scalar("change_reml", drawing.change_reml.iter().copied())
            .vector("change_vector", ["dx", "dy", "dz"], &drawing.vectors);
    }
    let Some(first) = frames.model.offsets(structure).1 else { return file };
    let at = |intervals: &[Interval], value: fn(&Interval) -> f64| {
        sources.iter().map(|source| value(&intervals[first + source])).collect::<Vec<f64>>()
    };
    file = file.scalar("displacement", at(&prediction.credible, |interval| interval.estimate));
    let of_change = has_time.then_some(("change", &prediction.credible_change));
    for (name, intervals) in
        [("credible", &prediction.credible), ("predictive", &prediction.predictive)].into_iter().chain(of_change)
    {
        file = file
            .scalar(&format!("{name}_lower"), at(intervals, Interval::lower))
            .scalar(&format!("{name}_upper"), at(intervals, Interval::upper));
    }
    file
}

fn summarise(frames: &Frames, index: usize, frame: &Frame, structure: usize, closed: bool, stem: &str) -> ChangeMap {
    let (profile, drawing) = (&frames.profiles[index], &frame.drawings[structure]);
    let weights =
        if drawing.mesh.faces.is_empty() { vec![1.0; drawing.change.len()] } else { drawing.mesh.vertex_areas() };
    let flux: f64 = weights.iter().zip(&drawing.change).map(|(weight, change)| weight * change).sum();
    ChangeMap {
        file: format!("{stem}.ply"),
        structure: frames.model.structures()[structure].name.clone(),
        profile: profile.texts().map(|(name, text)| (name.to_owned(), text.into())).collect(),
        label: profile.label(),
        colour_limit: frames.colour_limits[structure],
        mean_change: flux / weights.iter().sum::<f64>(),
        least_change: drawing.change.iter().copied().fold(f64::NAN, f64::min),
        greatest_change: drawing.change.iter().copied().fold(f64::NAN, f64::max),
        volume_change: closed.then(|| drawing.volume_change() / drawing.mesh.signed_volume().abs()),
    }
}
