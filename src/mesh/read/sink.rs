//! Where every parser puts its vertices and faces, within the limits.

use super::{Parsed, text};
use crate::base::limits::{MESH_TRIANGLES, MESH_VERTICES};
use crate::mesh::{Mesh, Point, Space};

/// The mesh under construction. It keeps the last file's faces until it knows whether the next has the same.
#[derive(Clone, Debug, Default)]
pub struct Sink {
    pub mesh: Mesh,
    pub space: Option<Space>,
    /// Whether `mesh.faces` are this file's.
    has_faces: bool,
    /// `None` if no single run of bytes gave the faces.
    origin: Option<Origin>,
}

/// What some faces were parsed from.
#[derive(Clone, Debug)]
struct Origin {
    layout: String,
    bytes: Vec<u8>,
    /// The byte that ended them: text that stops at `1` must not pass for text that goes on to `12`.
    next: Option<u8>,
}

impl Sink {
    pub fn begin(&mut self) {
        self.mesh.vertices.clear();
        self.space = None;
        self.has_faces = false;
    }

    pub fn finish(&mut self) -> Parsed {
        self.own_faces();
        self.mesh.validate()
    }

    /// Takes note of a `SPACE=RAS` or `SPACE=LPS` tag in a comment.
    pub fn comment(&mut self, comment: &[u8]) {
        if let Some(at) = text::find(comment, "SPACE=") {
            self.space = Space::from_tag(&comment[at + "SPACE=".len()..]);
        }
    }

    #[inline]
    pub fn vertex(&mut self, point: Point) -> Parsed {
        within_limit(self.mesh.vertices.len() + 1, "vertices", MESH_VERTICES)?;
        self.mesh.vertices.push(point);
        Ok(())
    }

    /// Adds a vertex for every three numbers.
    pub fn vertices(&mut self, numbers: &[f64]) -> Parsed {
        within_limit(self.mesh.vertices.len() + numbers.len() / 3, "vertices", MESH_VERTICES)?;
        self.mesh.vertices.extend(numbers.as_chunks().0.iter().map(|&xyz: &[f64; 3]| Point::from(xyz)));
        Ok(())
    }

    /// Adds a fan of triangles. Fewer than three corners add nothing.
    #[inline]
    pub fn polygon(&mut self, corners: &[u32]) -> Parsed {
        self.own_faces();
        self.origin = None;
        within_limit(self.mesh.faces.len() + corners.len().saturating_sub(2), "triangles", MESH_TRIANGLES)?;
        for last in 2..corners.len() {
            self.mesh.faces.push([corners[0], corners[last - 1], corners[last]]);
        }
        Ok(())
    }

    /// Adds a triangle strip, with one winding throughout.
    pub fn strip(&mut self, corners: &[u32]) -> Parsed {
        corners
            .array_windows()
            .enumerate()
            .try_for_each(|(index, &[a, b, c])| self.polygon(&if index % 2 == 0 { [a, b, c] } else { [b, a, c] }))
    }

    /// Takes the faces at the start of `rest` and returns the length of their bytes, as `parse` does. `parse` is not
    /// called if the last file had the same bytes. `layout` must hold all else that decides what they mean.
    pub fn faces(
        &mut self,
        layout: &str,
        rest: &[u8],
        parse: impl FnOnce(&mut Self) -> Parsed<usize>,
    ) -> Parsed<usize> {
        let first = !self.has_faces;
        if let Some(origin) = &self.origin
            && first
            && origin.layout == layout
            && rest.starts_with(&origin.bytes)
            && rest.get(origin.bytes.len()) == origin.next.as_ref()
        {
            self.has_faces = true;
            return Ok(origin.bytes.len());
        }
        self.own_faces();
        let length = parse(self)?;
        self.origin = first.then(|| Origin {
            layout: layout.to_owned(),
            bytes: rest[..length].to_vec(),
            next: rest.get(length).copied(),
        });
        Ok(length)
    }

    #[inline]
    fn own_faces(&mut self) {
        if !self.has_faces {
            self.mesh.faces.clear();
            self.origin = None;
            self.has_faces = true;
        }
    }
}

#[inline]
pub fn within_limit(count: usize, what: &str, limit: usize) -> Parsed {
    if count <= limit {
        return Ok(());
    }
    Err(format!("{count} {what} is past the limit of {limit}; decimate the mesh"))
}

/// Refuses a header's count before anything is allocated for it: `count` things of at least `each` bytes.
pub fn fits(count: usize, what: &str, each: usize, available: usize) -> Parsed {
    if count.checked_mul(each).is_some_and(|needed| needed <= available) {
        return Ok(());
    }
    Err(format!(
        "the header declares {count} {what}, more than the {available} bytes that follow can hold; the file is \
         truncated or damaged, so export it again"
    ))
}

/// A number as a vertex index.
#[inline]
pub fn index(number: f64) -> Parsed<u32> {
    let index = number as u32;
    if f64::from(index) == number { Ok(index) } else { Err(format!("{number} is not a vertex index")) }
}

/// Numbers as vertex indices.
pub fn indices(numbers: &[f64]) -> Parsed<Vec<u32>> {
    numbers.iter().map(|&number| index(number)).collect()
}
