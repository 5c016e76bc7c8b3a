//! The mesh readers: files as tools write them, damaged files, and seeded properties.

use std::path::{Path, PathBuf};

use longshape::mesh::{Mesh, MeshReader, Point, Space};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::encodings::{NAMES, encode};
use crate::support::seeded;

fn parse(name: &str, bytes: impl AsRef<[u8]>) -> Result<Mesh, String> {
    MeshReader::default().parse(Path::new(name), bytes.as_ref()).cloned().map_err(|error| error.to_string())
}

fn pyramid() -> Mesh {
    let vertices = [[0.0, 0.0, 0.0], [2.0, 0.0, 0.0], [2.0, 3.0, 0.0], [0.0, 3.0, 0.0], [1.0, 1.5, 4.25]];
    let faces = vec![[0, 3, 2], [0, 2, 1], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]];
    Mesh { vertices: vertices.map(Point::from).to_vec(), faces }
}

fn pyramid_text(name: &str) -> String {
    String::from_utf8(encode(&pyramid(), name)).unwrap()
}

fn written_by_vtk() -> Vec<PathBuf> {
    let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/meshes")).unwrap();
    let mut paths: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "vtk" || extension == "vtp"));
    paths.sort();
    paths
}

#[test]
fn every_setting_of_vtks_writers_gives_the_pyramid() {
    assert_eq!(written_by_vtk().len(), 11);
    for path in written_by_vtk() {
        let mut reader = MeshReader::default();
        let mesh = reader.read(&path).unwrap();
        assert_eq!(mesh.vertices, pyramid().vertices, "{path:?}");
        assert!(mesh.same_faces(&pyramid()) && mesh.is_closed(), "{path:?}");
        assert!((mesh.signed_volume() - 2.0 * 3.0 * 4.25 / 3.0).abs() < 1e-12, "{path:?}");
        assert_eq!(reader.space(), Some(Space::Ras), "{path:?}");
    }
}

#[test]
fn an_untidy_ply_reads_as_the_clean_one() {
    let file = b"\xef\xbb\xbfply\r\nformat ascii 1.0\r\ncomment M\xfcller SPACE=LPS\r\n\r\nelement face 5\r\n\
        property uchar flags\r\nproperty list uint8 uint32 vertex_index\r\nproperty list uchar float texcoord\r\n\
        element material 1\r\nproperty float 2nd.shine[%]\r\n\
        element vertex 5\r\nproperty float nx\r\nproperty double z\r\nproperty int x\r\nproperty float y\r\n\
        end_header\r\n0 4 0 3 2 1 0\r\n0 3 0 1 4 2 .5 .5\r\n\r\n0 3 1 2 4 0\r\n0 3 2 3 4 0\r\n0 3 3 0 4 0\r\n0.1\r\n\
        nan 0 0 0\r\n-1.#IND 0. 2 -0\r\n 1\t0 2 3E+00\r\n1 0 0 +3\r\n1 4.25 1 .15e1";
    let mut reader = MeshReader::default();
    assert_eq!(reader.parse(Path::new("untidy"), file).unwrap(), &pyramid());
    assert_eq!(reader.space(), Some(Space::Lps));
}

#[test]
fn text_formats_take_crlf_and_a_byte_order_mark() {
    for name in NAMES.into_iter().filter(|name| name.starts_with("ascii") || name.starts_with("text")) {
        let text = pyramid_text(name);
        assert_eq!(parse(name, format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(parse(name, text).unwrap()));
    }
}

#[test]
fn obj_takes_groups_polygons_texture_corners_and_relative_indices() {
    let file = "# base\nmtllib a.mtl\nv 0 0 0\nv 2 0 0 1 0 0\nv 2 3 0\nv 0 3 0\nvt 0 0\nvn 0 0 1\n\
                f -4/1/1 -1/1/1 -2/1/1 -3/1/1\ng sides\nv 1 1.5 4.25\nf 1//1 2//1 5//1 # first\nf 2/1 3/1 5/1\n\
                usemtl red\nf 3 4 5\n  f 4 1 -1";
    assert_eq!(parse("a.OBJ", file), Ok(pyramid()));
}

#[test]
fn the_pieces_of_a_vtp_file_are_joined() {
    let file = pyramid_text("ascii.vtp");
    let piece = &file[file.find("<Piece").unwrap()..file.find("</PolyData>").unwrap()];
    let mesh = parse("two.vtp", file.replace(piece, &piece.repeat(2))).unwrap();
    assert_eq!(mesh.vertices, pyramid().vertices.repeat(2));
    let second = pyramid().faces.into_iter().map(|face| face.map(|corner| corner + 5));
    assert_eq!(mesh.faces, [pyramid().faces, second.collect()].concat());
}

#[test]
fn enigma_meshes_may_carry_attributes() {
    let file = pyramid_text("text.m").replace('\n', " {Jfeature=(0 1 2)}\n");
    assert_eq!(parse("LogJacs_12.m", format!("# made by ccbbm\n{file}Edge 1 2 {{sharp}}\n")), Ok(pyramid()));
}

#[test]
fn gifti_data_may_lie_in_a_file_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let numbers = pyramid().vertices.iter().flatten().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>();
    std::fs::write(folder.path().join("points.dat"), [b"skip", numbers.as_slice()].concat()).unwrap();
    let file = "<GIFTI><DataArray Intent='NIFTI_INTENT_POINTSET' DataType='NIFTI_TYPE_FLOAT64' Dim0='5' Dim1='3' \
                Encoding='ExternalFileBinary' ExternalFileName='points.dat' ExternalFileOffset='4'/></GIFTI>";
    std::fs::write(folder.path().join("a.gii"), file).unwrap();
    assert_eq!(Mesh::read(&folder.path().join("a.gii")).unwrap().vertices, pyramid().vertices);
}

#[test]
fn a_bad_file_is_refused_with_its_name_and_the_cause() {
    let edit = |name: &'static str, from: &str, to: &str| (name, pyramid_text(name).replacen(from, to, 1));
    let cases = [
        (edit("ascii.ply", "4.25", "nan"), "vertex 4 (counted from 0) is at [1.0, 1.5, NaN]"),
        (edit("text.obj", "4.25", "1e300"), "vertex 4"),
        (edit("ascii.ply", "4.25", "4,25"), "line 14: expected a number, found `4,25`"),
        (edit("ascii.ply", "3 3 0 4", "3 3 0 5"), "triangle 5 names vertex 5"),
        (edit("ascii.ply", "3 3 0 4", "3 3 -1 4"), "found `-1`"),
        (edit("ascii.ply", "vertex 5", "vertex 4000000000"), "declares 4000000000 `vertex` rows"),
        (edit("ascii.ply", "float z", "float w"), "lack `x`, `y` or `z`"),
        (edit("ascii-4.2.vtk", "POINTS 5", "POINTS 900000000"), "truncated or damaged"),
        (edit("ascii-4.2.vtk", "POLYDATA", "UNSTRUCTURED_GRID"), "extract the surface"),
        (edit("ascii-5.1.vtk", "0 3 6", "0 6 3"), "offsets"),
        (edit("zlib.vtp", "vtkZLib", "vtkLZ4"), "save it with zlib"),
        (edit("zlib.vtp", "Points=\"5", "Points=\"900000000"), "past the limit of 5000000"),
        (edit("ascii.gii", "POINTSET", "SHAPE"), "no points"),
        (edit("ascii.gii", "\"gifti.dtd\"", "\"g\" [<!ENTITY a \"b\">]"), "entities"),
        (("deep.gii", format!("<GIFTI>{}", "<a>".repeat(90_000))), "XML"),
        (edit("text.obj", "f 1 ", "f 0 "), "counted from 1"),
        (edit("text.m", "Vertex 3", "Vertex 7"), "vertex 7 stands where 3 is due"),
        (edit("text.particles", "4.25", "4.25 1"), "only x, y and z"),
        (("a.stl", "solid a".into()), "not a mesh in a known format"),
        (("a.ply", String::new()), "empty"),
    ];
    for ((name, text), cause) in cases {
        let message = parse(name, text).unwrap_err();
        assert!(message.starts_with(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(longshape::base::limits::MESH_FILE_BYTES + 1).unwrap();
    assert!(Mesh::read(file.path()).unwrap_err().to_string().contains("past the limit"));
}

#[test]
fn a_file_cut_anywhere_never_passes_for_another_mesh_with_as_many_faces() {
    // Particles have neither faces nor a count.
    for name in &NAMES[..NAMES.len() - 1] {
        let bytes = encode(&pyramid(), name);
        for mesh in (0..bytes.len()).filter_map(|end| parse(name, &bytes[..end]).ok()) {
            assert!(mesh == pyramid() || mesh.faces.len() < pyramid().faces.len(), "{name}");
        }
    }
}

#[test]
fn faces_that_begin_like_the_last_files_are_parsed_afresh() {
    let vertices = "v 0 0 0\n".repeat(12);
    let mut reader = MeshReader::default();
    for (faces, expected) in [("f 2 3 1", 1), ("f 2 3 12", 1), ("f 2 3 12 4", 2), ("f 2 3 12 4\nf 1 2 3", 3), ("", 0)] {
        let file = format!("{vertices}{faces}");
        let mesh = reader.parse(Path::new("a.obj"), file.as_bytes()).unwrap();
        assert_eq!((mesh, mesh.faces.len()), (&parse("a.obj", file).unwrap(), expected));
    }
}

fn any_mesh() -> impl Strategy<Value = Mesh> {
    (3..30_u32).prop_flat_map(|count| {
        let coordinate = prop_oneof![-1e4..1e4_f32, -1e-6..1e-6_f32, Just(0.0_f32)];
        let point = prop::array::uniform3(coordinate).prop_map(|xyz| Point::from(xyz.map(f64::from)));
        let faces = prop::collection::vec(prop::array::uniform3(0..count), 0..40);
        (prop::collection::vec(point, count as usize), faces).prop_map(|(vertices, faces)| Mesh { vertices, faces })
    })
}

fn any_file() -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    let ours = NAMES.map(|name| (name, encode(&pyramid(), name)));
    let vtks = written_by_vtk().into_iter().map(|path| ("by-vtk", std::fs::read(path).unwrap()));
    select(ours.into_iter().chain(vtks).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_mesh_comes_back_from_every_format(mesh in any_mesh()) {
        let mut reader = MeshReader::default();
        // The second reading takes the faces of the first.
        for name in NAMES.into_iter().flat_map(|name| [name, name]) {
            let read = reader.parse(Path::new(name), &encode(&mesh, name)).unwrap();
            let single = |mesh: &Mesh| mesh.vertices.iter().map(|point| point.cast::<f32>()).collect::<Vec<_>>();
            prop_assert_eq!(single(read), single(&mesh), "{}", name);
            prop_assert_eq!(&read.faces[..], if name.ends_with("particles") { &[][..] } else { &mesh.faces }, "{}", name);
        }
    }
}

proptest! {
    #![proptest_config(seeded(8000))]

    #[test]
    fn a_damaged_file_gives_an_error_or_a_sound_mesh_whatever_was_read_before(
        (name, bytes) in any_file(),
        edits in prop::collection::vec((any::<Index>(), 0..3_usize, prop_oneof![
            prop::collection::vec(any::<u8>(), 0..3),
            select(vec!["9", "-", " ", "\n", "4294967295", "99999999999999999999", "nan"]).prop_map(Vec::from),
        ]), 1..4),
    ) {
        let mut damaged = bytes.clone();
        for (at, removed, inserted) in edits {
            let at = at.index(damaged.len());
            damaged.splice(at..(at + removed).min(damaged.len()), inserted);
        }
        let mut reader = MeshReader::default();
        let sound = reader.parse(Path::new(name), &bytes).unwrap().clone();
        let result = reader.parse(Path::new(name), &damaged).cloned().map_err(|error| error.to_string());
        prop_assert_eq!(&result, &parse(name, &damaged));
        if let Ok(mesh) = result {
            prop_assert!(mesh.vertices.iter().flatten().all(|x| x.is_finite()));
            prop_assert!(mesh.faces.as_flattened().iter().all(|&corner| (corner as usize) < mesh.vertices.len()));
        }
        prop_assert_eq!(reader.parse(Path::new(name), &bytes).unwrap(), &sound);
    }
}

mod samples {
    use longshape::table::Table;

    use super::*;
    use crate::support::sample;

    #[test]
    #[ignore = "needs LONGSHAPE_SAMPLES"]
    fn files_from_other_tools_read_as_those_tools_read_them() {
        let mut count = 0;
        for folder in ["formats/ply", "formats/meshes", "formats/shapeworks"] {
            let table = Table::read(&sample(folder).join("expected.csv")).unwrap();
            for row in 0..table.len() {
                let number = |name| table.find(name).map(|column| column.cell(row).parse::<f64>().unwrap());
                let path = table.column("file").unwrap().path(row).unwrap();
                let mesh = Mesh::read(&path).unwrap();
                assert_eq!(Some(mesh.vertices.len() as f64), number("vertices").or(number("points")), "{path:?}");
                // Two files count their quadrangles; VTK's triangle filter gives these numbers for them.
                let triangles = match path.file_name().unwrap().to_str().unwrap() {
                    "torso_binary_zlib.vtp" => 23762.0,
                    "semidisk_binary.vtp" => 1140.0,
                    _ => number("triangles_after_fan").or(number("faces")).unwrap_or(0.0),
                };
                assert_eq!(mesh.faces.len() as f64, triangles, "{path:?}");
                let mean = Point::from(["mean_x", "mean_y", "mean_z"].map(|name| number(name).unwrap()));
                assert!((mesh.centroid() - mean).norm() <= 1e-6 * mean.norm().max(1.0), "{path:?}");
                count += 1;
            }
        }
        assert_eq!(count, 55);
    }
}
