//! One entry point for every mesh and particle format.

mod binary;
mod enigma;
mod freesurfer;
mod gifti;
mod obj;
mod particles;
mod ply;
mod sink;
mod text;
mod vtk;
mod vtp;
mod xml;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::{Mesh, Space};
use crate::base::limits::MESH_FILE_BYTES;
use crate::{Error, Result};
use sink::Sink;

/// A value, or what is wrong with the file. The entry point adds the file's name.
type Parsed<T = ()> = std::result::Result<T, String>;

impl Mesh {
    /// Reads PLY, legacy VTK, VTP, GIFTI, a FreeSurfer surface, OBJ, ENIGMA's `.m` or ShapeWorks particles.
    /// Polygons become fans of triangles.
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = MeshReader::default();
        reader.read(path)?;
        Ok(reader.sink.mesh)
    }
}

/// Reads many meshes faster than [`Mesh::read`]: it keeps its buffers, and does not parse faces again while
/// their bytes stay the same.
#[derive(Clone, Debug, Default)]
pub struct MeshReader {
    bytes: Vec<u8>,
    sink: Sink,
}

impl MeshReader {
    /// Reads the file at `path`.
    pub fn read(&mut self, path: &Path) -> Result<&Mesh> {
        load(path, &mut self.bytes)?;
        parse(path, &self.bytes, &mut self.sink)
    }

    /// Parses the contents of a file. `name` is for messages, and for the formats that only an extension tells apart.
    pub fn parse(&mut self, name: &Path, bytes: &[u8]) -> Result<&Mesh> {
        parse(name, bytes, &mut self.sink)
    }

    /// The last mesh, if it was read without error.
    pub(crate) fn mesh(&self) -> &Mesh {
        &self.sink.mesh
    }

    /// The space with which the last file was tagged.
    pub fn space(&self) -> Option<Space> {
        self.sink.space
    }
}

fn load(path: &Path, bytes: &mut Vec<u8>) -> Result<()> {
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::input(format!("{}: the file is missing", path.display())),
        _ => Error::io(path)(error),
    })?;
    let size = file.metadata().map_err(Error::io(path))?.len();
    if size > MESH_FILE_BYTES {
        return Err(Error::input(format!(
            "{}: {size} bytes is past the limit of {MESH_FILE_BYTES} for a mesh file; decimate the mesh",
            path.display()
        )));
    }
    bytes.clear();
    bytes.reserve(size as usize);
    file.take(size).read_to_end(bytes).map_err(Error::io(path))?;
    Ok(())
}

fn parse<'a>(name: &Path, bytes: &[u8], sink: &'a mut Sink) -> Result<&'a Mesh> {
    sink.begin();
    match parse_any(name, bytes, sink).and_then(|()| sink.finish()) {
        Ok(()) => Ok(&sink.mesh),
        Err(problem) => Err(Error::input(format!("{}: {problem}", name.display()))),
    }
}

/// A signature outranks the extension: FreeSurfer's surfaces have none, and files get renamed.
fn parse_any(name: &Path, bytes: &[u8], sink: &mut Sink) -> Parsed {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let starts = |signature: &[u8]| bytes.get(..signature.len()).is_some_and(|s| s.eq_ignore_ascii_case(signature));
    let extension = name.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        _ if bytes.is_empty() => Err("the file is empty; export it again".into()),
        _ if starts(b"ply") => ply::parse(bytes, sink),
        _ if starts(b"# vtk") => vtk::parse(bytes, sink),
        _ if starts(freesurfer::SIGNATURE) => freesurfer::parse(bytes, sink),
        _ if starts(b"<") && text::find(bytes, "<VTKFile").is_some() => vtp::parse(bytes, sink),
        _ if starts(b"<") && text::find(bytes, "<GIFTI").is_some() => gifti::parse(bytes, name, sink),
        "obj" => obj::parse(bytes, sink),
        "m" => enigma::parse(bytes, sink),
        "particles" | "pts" | "lpts" | "wpts" | "xyz" => particles::parse(bytes, sink),
        _ => Err(format!(
            "it begins with {} and is not a mesh in a known format (PLY, VTK, VTP, GIFTI, FreeSurfer, .obj, .m or \
             .particles)",
            text::quote(bytes)
        )),
    }
}
