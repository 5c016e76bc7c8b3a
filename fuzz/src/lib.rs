//! What the fuzz targets share.

#[path = "../../tests/it/encodings.rs"]
pub mod encodings;

use std::path::Path;

use longshape::mesh::{Mesh, MeshReader, Point};

/// The mesh of the seed files.
pub fn tetrahedron() -> Mesh {
    let vertices = vec![Point::zeros(), Point::x() * 1.5, Point::y(), Point::z()];
    Mesh { vertices, faces: vec![[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]] }
}

/// A small study table.
pub fn table() -> String {
    let row = |n: usize| format!("s{},{},{},{},{}\n", n / 3, 20 + n * n % 23, ["a", "b"][n / 3 % 2], n % 4, n * 7 % 11);
    format!("id,t,g,k,y\n{}", (0..24).map(row).collect::<String>())
}

/// Parses `bytes` as a file called `name`, one of [`encodings::NAMES`]. The outcome must be an error or a sound mesh,
/// and the same whatever the reader has read before.
pub fn mesh(name: &str, bytes: &[u8]) {
    let parse = |reader: &mut MeshReader, bytes: &[u8]| reader.parse(Path::new(name), bytes).ok().cloned();
    let fresh = parse(&mut MeshReader::default(), bytes);
    if let Some(mesh) = &fresh {
        assert!(mesh.vertices.iter().flatten().all(|x| x.is_finite()));
        assert!(mesh.faces.as_flattened().iter().all(|&corner| (corner as usize) < mesh.vertices.len()));
    }
    let mut reader = MeshReader::default();
    assert!(parse(&mut reader, &encodings::encode(&tetrahedron(), name)).is_some());
    for _ in 0..2 {
        assert_eq!(parse(&mut reader, bytes), fresh);
    }
}
