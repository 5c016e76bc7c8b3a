//! The CSV, npz, PLY and VTK writers.

use std::io::Cursor;

use longshape::mesh::{Mesh, MeshFile, Point, diverging_colour};
use longshape::output::{NpzReader, NpzWriter, Row, write_csv};
use ply_rs_bw::ply::{DefaultElement, Property};
use proptest::prelude::*;

fn csv_text(header: &[&str], rows: usize, fill: impl Fn(usize, &mut Row) + Sync) -> String {
    let mut bytes = Vec::new();
    write_csv(&mut bytes, header, rows, fill).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn csv_text_is_never_a_formula_and_numbers_stay_numbers() {
    let texts = ["=1+1", " @SUM(A1)", "\t+cmd", "-2+3", "-2.5", "a,\"b\"", "(Intercept)"];
    let numbers = [-1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-300, 0.1, 3.0];
    let text = csv_text(&["=name", "n"], texts.len(), |index, row| {
        row.text(texts[index]).number(numbers[index]);
    });
    let expected = "'=name,n\n'=1+1,-1.5\n' @SUM(A1),\n'\t+cmd,Inf\n'-2+3,-Inf\n-2.5,1e-300\n\"a,\"\"b\"\"\",0.1\n\
                    (Intercept),3.0\n";
    assert_eq!(text, expected);
}

#[test]
fn a_long_csv_keeps_its_order_and_every_digit() {
    let value = |index: usize| (index as f64).sin() * 10_f64.powi(index as i32 % 40 - 20);
    let text = csv_text(&["row", "value", "even"], 140_001, |index, row| {
        row.integer(index).number(value(index)).flag(index % 2 == 0);
    });
    let rows: Vec<(usize, f64, bool)> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert!(rows.into_iter().eq((0..140_001).map(|index| (index, value(index), index % 2 == 0))));
}

#[test]
fn rows_and_arrays_of_the_wrong_length_are_errors() {
    assert!(write_csv(&mut Vec::new(), &["a", "b"], 1, |_, row| _ = row.number(1.0)).is_err());
    assert!(NpzWriter::new(Cursor::new(Vec::new())).add("a", &[2, 2], &[1.0; 3]).is_err());
    let mesh = triangle();
    let file = MeshFile::new(&mesh).scalar("short", [1.0]);
    assert!(file.write_ply(&mut Vec::new()).is_err() && file.write_vtk(&mut Vec::new()).is_err());
}

const ESTIMATES: [f64; 6] = [1.0, -2.5, 1e-300, 4.0, 5.0, f64::INFINITY];

fn npz_bytes() -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut npz = NpzWriter::new(&mut bytes);
    npz.add("estimate", &[2, 3], &ESTIMATES).unwrap();
    npz.add("scalar", &[], &[0.5_f32]).unwrap();
    npz.add("status", &[2], &[0_u8, 255]).unwrap();
    npz.add::<u32>("faces", &[0, 3], &[]).unwrap();
    npz.finish().unwrap();
    bytes.into_inner()
}

fn with_npz<T>(bytes: &[u8], read: impl FnOnce(NpzReader) -> longshape::Result<T>) -> longshape::Result<T> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read(NpzReader::open(file.path())?)
}

#[test]
fn npz_arrays_read_back_with_their_types_and_shapes() {
    with_npz(&npz_bytes(), |mut npz| {
        assert_eq!(npz.values::<f64>("estimate", &[2, 3])?, ESTIMATES);
        assert_eq!(npz.values::<f32>("scalar", &[])?, [0.5]);
        assert_eq!(npz.values::<u8>("status", &[2])?, [0, 255]);
        assert_eq!(npz.array::<u32>("faces")?.shape, [0, 3]);
        assert!(npz.contains("status") && !npz.contains("absent"));
        assert!(npz.array::<f64>("absent").unwrap_err().to_string().contains("`absent`"));
        assert!(npz.array::<u8>("estimate").is_err() && npz.values::<f64>("estimate", &[3, 2]).is_err());
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_damaged_npz_gives_an_error_or_the_right_values() {
    let whole = npz_bytes();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x55;
        for bytes in [&flipped, &whole[..at]] {
            match with_npz(bytes, |mut npz| npz.values::<f64>("estimate", &[2, 3])) {
                Ok(values) => assert_eq!(values, ESTIMATES),
                Err(error) => assert!(error.to_string().contains("is damaged"), "{error}"),
            }
        }
    }
}

fn triangle() -> Mesh {
    Mesh { vertices: vec![Point::new(0.5, 0.0, -1.0), Point::x(), Point::y()], faces: vec![[0, 1, 2]] }
}

fn annotated(mesh: &Mesh) -> MeshFile<'_> {
    MeshFile::new(mesh)
        .comment("two\nlines")
        .normals(&[Point::z(); 3])
        .colours([[1, 2, 3]; 3])
        .scalar("t age:sexM", [-1.5, 0.0, 2.0])
        .scalar("x", [7.0; 3])
        .vector("shift", ["dx", "dy", "dz"], &[Point::new(4.0, 5.0, 6.0); 3])
}

fn parse_ply(bytes: &[u8]) -> ply_rs_bw::ply::Ply<DefaultElement> {
    ply_rs_bw::parser::Parser::new().read_ply(&mut Cursor::new(bytes)).unwrap()
}

#[test]
fn another_library_reads_both_kinds_of_ply() {
    let (mesh, mut binary, mut ascii) = (triangle(), Vec::new(), Vec::new());
    annotated(&mesh).write_ply(&mut binary).unwrap();
    annotated(&mesh).write_ascii_ply(&mut ascii).unwrap();
    for bytes in [binary, ascii] {
        let ply = parse_ply(&bytes);
        let first = &ply.payload["vertex"][0];
        for (name, value) in [("x", 0.5), ("z", -1.0), ("nz", 1.0), ("t_age_sexM", -1.5), ("x_2", 7.0), ("dy", 5.0)] {
            assert_eq!(first[name], Property::Float(value), "{name}");
        }
        assert_eq!(first["blue"], Property::UChar(3));
        assert_eq!(ply.payload["face"][0]["vertex_indices"], Property::ListInt(vec![0, 1, 2]));
    }
}

#[test]
fn vtk_has_one_array_of_each_kind_and_the_rest_in_a_field() {
    let (mut mesh, mut bytes) = (triangle(), Vec::new());
    annotated(&mesh).write_vtk(&mut bytes).unwrap();
    let contains = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    for part in [
        &b"# vtk DataFile Version 4.2\ntwo?lines\nBINARY\nDATASET POLYDATA\nPOINTS 3 float\n\x3f\0\0\0"[..],
        b"\nPOLYGONS 1 4\n\0\0\0\x03\0\0\0\0\0\0\0\x01\0\0\0\x02\nPOINT_DATA 3\nNORMALS Normals float\n",
        b"\nSCALARS t%20age:sexM float 1\nLOOKUP_TABLE default\n\xbf\xc0\0\0",
        b"\nVECTORS shift float\n",
        b"\nFIELD FieldData 5\nx 1 3 float\n",
        b"\nRGB 3 3 unsigned_char\n\x01\x02\x03",
    ] {
        assert!(contains(&bytes, part), "{}", part.escape_ascii());
    }
    mesh.faces.clear();
    bytes.clear();
    annotated(&mesh).scalar("Metadata_a", [0.0; 3]).write_vtk(&mut bytes).unwrap();
    assert!(contains(&bytes, b"\n%4Detadata_a 1 3 float\n"));
    assert!(contains(&bytes, b"\nVERTICES 3 6\n\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\x01"));
}

#[test]
fn colours_run_from_blue_through_white_to_red() {
    assert_eq!([diverging_colour(0.0, 1.0), diverging_colour(0.0, 0.0)], [[255; 3]; 2]);
    let brightness = |value: f64| diverging_colour(value, 20.0).map(u32::from).iter().sum::<u32>();
    for step in (1..=20).map(f64::from) {
        let ([cold_red, _, cold_blue], [warm_red, _, warm_blue]) =
            (diverging_colour(-step, 20.0), diverging_colour(step, 20.0));
        assert!(cold_blue > cold_red && warm_red > warm_blue);
        assert!(brightness(step) < brightness(step - 1.0) && brightness(-step) < brightness(1.0 - step));
    }
    assert_eq!(diverging_colour(f64::NEG_INFINITY, 1.0), diverging_colour(-1.0, 1.0));
    assert_eq!(diverging_colour(f64::NAN, 1.0), [160; 3]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_names_give_a_ply_with_every_array(names in prop::collection::vec("(?s).{0,3}|[xX_ ]{0,2}|.{90}", 0..6)) {
        let (mesh, mut bytes) = (triangle(), Vec::new());
        let file = names.iter().fold(MeshFile::new(&mesh), |file, name| file.comment(name).scalar(name, [1.0; 3]));
        file.write_ply(&mut bytes).unwrap();
        prop_assert_eq!(parse_ply(&bytes).payload["vertex"][0].len(), 3 + names.len());
    }
}
