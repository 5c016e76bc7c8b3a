//! A structure to simulate: a bundled template, or a user's mesh.

use std::path::Path;

use super::Template;
use super::resample::resample;
use super::template::check_vertex_count;
use crate::mesh::Mesh;
use crate::table::suggest;
use crate::{Error, Result};

/// One structure of a cohort.
#[derive(Clone, Debug)]
pub struct StructureOptions {
    /// The name of its column.
    pub name: String,
    /// Its shape before any effect. In a point set, effects act along the direction from the centroid.
    pub template: Mesh,
    /// Multiplies all [`Effects`](super::Effects) on this structure; 0 leaves it unaffected.
    pub strength: f64,
}

impl StructureOptions {
    /// A structure with the cohort's effects at full strength.
    pub fn new(name: &str, template: Mesh) -> Self {
        Self { name: name.to_owned(), template, strength: 1.0 }
    }

    /// The [`Template`] that `source` names, or else the mesh in that file, with `vertices` vertices if given.
    pub fn load(source: &Path, vertices: Option<usize>) -> Result<Self> {
        let name = source.to_string_lossy().to_lowercase().replace('-', "_");
        if let Some(template) = Template::named(&name) {
            return Ok(Self::new(&name, template.mesh(vertices.unwrap_or(Template::DEFAULT_VERTICES))?));
        }
        if source.extension().is_none() && !source.exists() {
            let names = [&["putamen", "caudate"], &Template::ALL.map(Template::name)[..]].concat();
            let (source, hint) = (source.display(), suggest(&name, &names));
            return Err(Error::input(format!("`{source}` is neither a file nor a bundled template; {hint}")));
        }
        let mesh = Mesh::read(source)?;
        let Some(vertices) = vertices else { return Ok(Self::new(&column_name(source), mesh)) };
        check_vertex_count(vertices)?;
        let resampled = resample(&mesh, vertices).ok_or_else(|| {
            let cause = if mesh.faces.is_empty() { "it has no faces" } else { "its surface would tear or fold" };
            Error::input(format!(
                "{} cannot go from {} vertices to {vertices}, because {cause}; leave out --vertices",
                source.display(),
                mesh.vertices.len()
            ))
        })?;
        Ok(Self::new(&column_name(source), resampled))
    }
}

/// The file's name as a word that a formula can hold without backticks.
fn column_name(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "_");
    if stem.starts_with(char::is_alphabetic) { stem } else { format!("mesh_{stem}") }
}
