//! Writes PLY.

use std::io::{self, Write};

use super::{MeshFile, single};
use crate::base::UniqueNames;

/// Properties that readers give a meaning of their own.
const RESERVED: [&str; 10] = ["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha"];

impl MeshFile<'_> {
    /// Writes binary, little-endian PLY. A point set has no `face` element.
    pub fn write_ply(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_ply_as::<Binary>(out)
    }

    /// Writes the same values as ASCII PLY.
    pub fn write_ascii_ply(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_ply_as::<Ascii>(out)
    }

    fn write_ply_as<E: Encoding>(&self, out: &mut impl Write) -> io::Result<()> {
        self.check_lengths()?;
        let mut bytes = self.ply_header(E::FORMAT).into_bytes();
        bytes.reserve(self.mesh.vertices.len() * (27 + 4 * self.scalars.len()) + self.mesh.faces.len() * 13);
        for (index, vertex) in self.mesh.vertices.iter().enumerate() {
            single(vertex).into_iter().for_each(|value| E::float(&mut bytes, value));
            self.normals.iter().flat_map(|normals| normals[index]).for_each(|value| E::float(&mut bytes, value));
            self.colours.iter().flat_map(|colours| colours[index]).for_each(|value| E::uchar(&mut bytes, value));
            self.scalars.iter().for_each(|(_, values)| E::float(&mut bytes, values[index]));
            E::end_row(&mut bytes);
        }
        for face in &self.mesh.faces {
            E::uchar(&mut bytes, 3);
            face.iter().for_each(|&vertex| E::int(&mut bytes, vertex));
            E::end_row(&mut bytes);
        }
        out.write_all(&bytes)
    }

    fn ply_header(&self, format: &str) -> String {
        let properties = |kind: &str, names: [&str; 3]| names.map(|name| format!("property {kind} {name}\n")).concat();
        let mut header = format!("ply\nformat {format} 1.0\ncomment {}\n", self.comment);
        header += &format!("element vertex {}\n", self.mesh.vertices.len());
        header += &properties("float", ["x", "y", "z"]);
        if self.normals.is_some() {
            header += &properties("float", ["nx", "ny", "nz"]);
        }
        if self.colours.is_some() {
            header += &properties("uchar", ["red", "green", "blue"]);
        }
        let mut names = UniqueNames::reserving(&RESERVED);
        for (name, _) in &self.scalars {
            header += &format!("property float {}\n", names.take(&identifier(name)));
        }
        if !self.mesh.faces.is_empty() {
            header += &format!("element face {}\nproperty list uchar int vertex_indices\n", self.mesh.faces.len());
        }
        header + "end_header\n"
    }
}

/// `text` in the letters that every PLY reader accepts in a name.
fn identifier(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// How the values of a row become bytes.
trait Encoding {
    const FORMAT: &str;
    fn float(bytes: &mut Vec<u8>, value: f32);
    fn int(bytes: &mut Vec<u8>, value: u32);
    fn uchar(bytes: &mut Vec<u8>, value: u8);
    fn end_row(bytes: &mut Vec<u8>);
}

struct Binary;

impl Encoding for Binary {
    const FORMAT: &str = "binary_little_endian";

    fn float(bytes: &mut Vec<u8>, value: f32) {
        bytes.extend_from_slice(&value.to_le_bytes());
    }

    fn int(bytes: &mut Vec<u8>, value: u32) {
        bytes.extend_from_slice(&value.to_le_bytes());
    }

    fn uchar(bytes: &mut Vec<u8>, value: u8) {
        bytes.push(value);
    }

    fn end_row(_bytes: &mut Vec<u8>) {}
}

struct Ascii;

impl Ascii {
    fn word(bytes: &mut Vec<u8>, word: &str) {
        bytes.extend_from_slice(word.as_bytes());
        bytes.push(b' ');
    }
}

impl Encoding for Ascii {
    const FORMAT: &str = "ascii";

    fn float(bytes: &mut Vec<u8>, value: f32) {
        Self::word(bytes, zmij::Buffer::new().format(value));
    }

    fn int(bytes: &mut Vec<u8>, value: u32) {
        Self::word(bytes, itoa::Buffer::new().format(value));
    }

    fn uchar(bytes: &mut Vec<u8>, value: u8) {
        Self::int(bytes, value.into());
    }

    fn end_row(bytes: &mut Vec<u8>) {
        bytes.pop();
        bytes.push(b'\n');
    }
}
