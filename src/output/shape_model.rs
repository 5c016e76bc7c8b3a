//! A fitted shape model as a result folder keeps it: numbers in `model.npz`, names and coding in `model.json`.

use std::io::{self, Seek, Write};
use std::path::Path;

use nalgebra::Matrix3;
use serde::{Deserialize, Serialize};

use super::stamp::{damaged, expect_kind};
use super::{NpzReader, NpzWriter, ResultFolder};
use crate::design::{Coding, Profile};
use crate::engine::Status;
use crate::math::dense::triangle;
use crate::mesh::{Mesh, Point, Space, Surface};
use crate::shape::{Anatomy, Estimates, FittedModel, Layout, SubjectRecord, Tested};
use crate::study::Frame;
use crate::{Error, Result};

/// The `kind` in the `summary.json` of `fit`.
pub const KIND: &str = "fit";

/// The prefixes of the arrays of the selected model, the full one, and the full one along the normals.
const SELECTED: &str = "";
const FULL: &str = "reml_";
const TESTED: &str = "normal_";

/// The array that vouches for `model.json`, in which a wrong digit would otherwise give wrong predictions.
const CHECKSUM: &str = "model_json_crc32";

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// The contents of `model.json`.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// The names of the structures, or else of the numeric responses.
    structures: Vec<StoredStructure>,
    numbers: Vec<String>,
    coding: Coding,
    subjects: Option<Vec<StoredSubject>>,
}

/// In a design with more fixed columns than this, a subject's record omits the columns that are zero. Version 0.1.0
/// reads only full records, and no wider design.
const DENSE_COLUMNS: usize = 256;

/// A [`SubjectRecord`] as `model.json` holds it.
#[derive(Serialize, Deserialize)]
struct StoredSubject {
    id: String,
    profile: Profile,
    z_z: Vec<f64>,
    z_x: Vec<f64>,
    /// The indices of the columns in `z_x`, if it does not hold all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    columns: Option<Vec<usize>>,
}

impl StoredSubject {
    fn new(SubjectRecord { id, profile, z_z, z_x }: &SubjectRecord) -> Self {
        let q = z_z.len().isqrt().max(1);
        let (columns, z_x) = if z_x.len() / q > DENSE_COLUMNS {
            let nonzero = z_x.chunks(q).enumerate().filter(|(_, entries)| entries.iter().any(|&entry| entry != 0.0));
            let (columns, entries): (Vec<usize>, Vec<&[f64]>) = nonzero.unzip();
            (Some(columns), entries.concat())
        } else {
            (None, z_x.clone())
        };
        Self { id: id.clone(), profile: profile.clone(), z_z: z_z.clone(), z_x, columns }
    }

    /// `None` if the record does not fit a design of `p` fixed and `q` random columns.
    fn into_record(self, p: usize, q: usize) -> Option<SubjectRecord> {
        let Self { id, profile, z_z, z_x: stored, columns } = self;
        let columns = columns.unwrap_or_else(|| (0..p).collect());
        if z_z.len() != q * q || stored.len() != q * columns.len() || columns.iter().any(|&column| column >= p) {
            return None;
        }
        let mut z_x = vec![0.0; q * p];
        for (index, column) in columns.into_iter().enumerate() {
            z_x[q * column..][..q].copy_from_slice(&stored[q * index..][..q]);
        }
        Some(SubjectRecord { id, profile, z_z, z_x })
    }
}

#[derive(Serialize, Deserialize)]
struct StoredStructure {
    name: String,
    space: Option<Space>,
}

/// The lengths of the axes of an [`Estimates`].
#[derive(Clone, Copy)]
struct Sizes {
    responses: usize,
    p: usize,
    q: usize,
    subjects: Option<usize>,
}

impl Sizes {
    fn new(responses: usize, coding: &Coding, subjects: Option<usize>) -> Self {
        Self { responses, p: coding.fixed_columns().len(), q: coding.random_columns().len(), subjects }
    }
}

/// Writes `model.npz` and `model.json`.
pub fn write_model(folder: &ResultFolder, model: &FittedModel) -> Result<()> {
    let FittedModel { coding, layout, selected, full, tested, subjects } = model;
    let stored = Stored {
        structures: model
            .structures()
            .iter()
            .map(|Anatomy { name, space, .. }| StoredStructure { name: name.clone(), space: *space })
            .collect(),
        numbers: if let Layout::Numbers(names) = layout { names.clone() } else { Vec::new() },
        coding: coding.clone(),
        subjects: subjects.as_ref().map(|subjects| subjects.iter().map(StoredSubject::new).collect()),
    };
    let json = serde_json::to_vec(&stored).expect("the keys are text");
    folder.write("model.json", |file| file.write_all(&json))?;
    folder.write("model.npz", |file| {
        let mut npz = NpzWriter::new(file);
        npz.add(CHECKSUM, &[1], &[checksum(&json)])?;
        let sizes = Sizes::new(full.responses(), coding, subjects.as_ref().map(Vec::len));
        write_estimates(&mut npz, SELECTED, selected, sizes)?;
        write_estimates(&mut npz, FULL, full, Sizes { subjects: None, ..sizes })?;
        let responses = tested.df.len();
        write_estimates(&mut npz, TESTED, &tested.estimates, Sizes { responses, ..sizes })?;
        npz.add("normal_covariance", &[responses, triangle(sizes.p)], &tested.covariance)?;
        npz.add("normal_df", &[responses], &tested.df)?;
        model
            .structures()
            .iter()
            .enumerate()
            .try_for_each(|(index, structure)| write_structure(&mut npz, index, structure))?;
        npz.finish()
    })
}

/// The name of one array of an [`Estimates`]. The plain `status` is that of the full model, which every fit has.
fn array_name(prefix: &str, name: &str) -> String {
    match (prefix, name) {
        (FULL, "status") => name.into(),
        (SELECTED, "status") => "selected_status".into(),
        _ => format!("{prefix}{name}"),
    }
}

fn write_estimates(
    npz: &mut NpzWriter<impl Write + Seek>,
    prefix: &str,
    estimates: &Estimates,
    sizes: Sizes,
) -> io::Result<()> {
    let Sizes { responses, p, q, subjects } = sizes;
    let name = |name| array_name(prefix, name);
    npz.add(&name("estimate"), &[responses, p], &estimates.estimate)?;
    npz.add(&name("std_error"), &[responses, p], &estimates.std_error)?;
    npz.add(&name("criterion"), &[responses], &estimates.criterion)?;
    npz.add(&name("status"), &[responses], &estimates.status.iter().map(|&status| status as u8).collect::<Vec<u8>>())?;
    npz.add(&name("noise_variance"), &[responses], &estimates.noise_variance)?;
    npz.add(&name("random_covariance"), &[responses, q, q], &estimates.random_covariance)?;
    subjects.map_or(Ok(()), |n| npz.add(&name("subject_effects"), &[responses, n, q], &estimates.subject_effects))
}

fn write_structure(npz: &mut NpzWriter<impl Write + Seek>, index: usize, structure: &Anatomy) -> io::Result<()> {
    let surface = structure.surface.as_ref().map(|surface| ("surface", surface.mesh()));
    for (name, mesh) in [("mean", &structure.mean)].into_iter().chain(surface) {
        npz.add(&format!("{name}_vertices_{index}"), &[mesh.vertices.len(), 3], &flatten(&mesh.vertices))?;
        npz.add(&format!("{name}_faces_{index}"), &[mesh.faces.len(), 3], mesh.faces.as_flattened())?;
    }
    if let Some(normals) = &structure.normals {
        npz.add(&format!("mean_normals_{index}"), &[normals.len(), 3], &flatten(normals))?;
    }
    npz.add(&format!("frame_rotation_{index}"), &[3, 3], structure.frame.rotation.transpose().as_slice())?;
    npz.add(&format!("frame_origin_{index}"), &[3], structure.frame.origin.as_slice())
}

fn flatten(points: &[Point]) -> Vec<f64> {
    points.iter().flatten().copied().collect()
}

/// Reads the model that `fit` saved in `folder`.
pub fn read_model(folder: &Path) -> Result<FittedModel> {
    expect_kind(folder, KIND)?;
    let (json, path) = (folder.join("model.json"), folder.join("model.npz"));
    let mut reader = Reader { npz: NpzReader::open(&path)?, path: &path };
    let bytes = std::fs::read(&json).map_err(Error::io(&json))?;
    if reader.npz.values::<u32>(CHECKSUM, &[1])? != [checksum(&bytes)] {
        return Err(damaged(
            &json,
            "it is not the file that was saved with model.npz; restore it, or run the fit again",
        ));
    }
    let Stored { structures, numbers, coding, subjects } =
        serde_json::from_slice(&bytes).map_err(|error| damaged(&json, error))?;
    let structures = structures
        .into_iter()
        .enumerate()
        .map(|(index, stored)| reader.structure(index, stored))
        .collect::<Result<Vec<Anatomy>>>()?;
    let coordinates =
        numbers.len() + structures.iter().map(|structure| 3 * structure.mean.vertices.len()).sum::<usize>();
    let responses =
        numbers.len() + structures.iter().flat_map(|structure| &structure.normals).map(Vec::len).sum::<usize>();
    let sizes = Sizes::new(coordinates, &coding, subjects.as_ref().map(Vec::len));
    let Sizes { p, q, .. } = sizes;
    let mismatch = || damaged(&json, "its parts do not fit together");
    if structures.is_empty() == numbers.is_empty() {
        return Err(mismatch());
    }
    let expand = |subject: StoredSubject| subject.into_record(p, q).ok_or_else(mismatch);
    let subjects = subjects.map(|subjects| subjects.into_iter().map(expand).collect()).transpose()?;
    Ok(FittedModel {
        selected: reader.estimates(SELECTED, sizes)?,
        full: reader.estimates(FULL, Sizes { subjects: None, ..sizes })?,
        tested: Tested {
            estimates: reader.estimates(TESTED, Sizes { responses, ..sizes })?,
            covariance: reader.npz.values("normal_covariance", &[responses, triangle(p)])?,
            df: reader.npz.values("normal_df", &[responses])?,
        },
        layout: if numbers.is_empty() { Layout::Shapes(structures) } else { Layout::Numbers(numbers) },
        coding,
        subjects,
    })
}

struct Reader<'a> {
    npz: NpzReader,
    path: &'a Path,
}

impl Reader<'_> {
    fn estimates(&mut self, prefix: &str, sizes: Sizes) -> Result<Estimates> {
        let Sizes { responses, p, q, subjects } = sizes;
        let (npz, name) = (&mut self.npz, |name| array_name(prefix, name));
        let status = |code: u8| {
            Status::ALL.get(usize::from(code)).copied().ok_or_else(|| damaged(self.path, "a status is unknown"))
        };
        Ok(Estimates {
            estimate: npz.values(&name("estimate"), &[responses, p])?,
            std_error: npz.values(&name("std_error"), &[responses, p])?,
            criterion: npz.values(&name("criterion"), &[responses])?,
            status: npz.values(&name("status"), &[responses])?.into_iter().map(status).collect::<Result<_>>()?,
            noise_variance: npz.values(&name("noise_variance"), &[responses])?,
            random_covariance: npz.values(&name("random_covariance"), &[responses, q, q])?,
            subject_effects: subjects
                .map_or(Ok(Vec::new()), |n| npz.values(&name("subject_effects"), &[responses, n, q]))?,
        })
    }

    fn structure(&mut self, index: usize, StoredStructure { name, space }: StoredStructure) -> Result<Anatomy> {
        let mean = self.mesh("mean", index)?;
        let (normals, has_surface) =
            (format!("mean_normals_{index}"), self.npz.contains(&format!("surface_vertices_{index}")));
        let normals =
            self.npz.contains(&normals).then(|| self.npz.values(&normals, &[mean.vertices.len(), 3])).transpose()?;
        let frame = Frame {
            rotation: Matrix3::from_row_slice(&self.npz.values(&format!("frame_rotation_{index}"), &[3, 3])?),
            origin: Point::from_vec(self.npz.values(&format!("frame_origin_{index}"), &[3])?),
        };
        let surface = has_surface.then(|| Surface::new(self.mesh("surface", index)?, &mean.vertices)).transpose()?;
        Ok(Anatomy { name, mean, frame, space, surface, normals: normals.as_deref().map(points) })
    }

    fn mesh(&mut self, name: &str, index: usize) -> Result<Mesh> {
        let vertices = points(&self.npz.array(&format!("{name}_vertices_{index}"))?.values);
        let faces = self.npz.array::<u32>(&format!("{name}_faces_{index}"))?.values.as_chunks().0.to_vec();
        let mesh = Mesh { vertices, faces };
        mesh.validate().map_err(|problem| damaged(self.path, problem))?;
        Ok(mesh)
    }
}

fn points(values: &[f64]) -> Vec<Point> {
    values.as_chunks::<3>().0.iter().map(|&point| Point::from(point)).collect()
}
