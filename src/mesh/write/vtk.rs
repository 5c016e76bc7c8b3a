//! Writes legacy VTK polydata, version 4.2.

use std::io::{self, Write};

use super::{MeshFile, single};
use crate::base::UniqueNames;

/// The arrays that this writer names itself, and names that VTK's reader takes for no array.
const RESERVED: [&str; 4] = ["Normals", "RGB", "NULL_ARRAY", ""];

impl MeshFile<'_> {
    /// Writes binary VTK. A point set gets a cell for each point, without which viewers draw nothing.
    pub fn write_vtk(&self, out: &mut impl Write) -> io::Result<()> {
        self.check_lengths()?;
        let (points, faces) = (self.mesh.vertices.len(), self.mesh.faces.len());
        write!(out, "# vtk DataFile Version 4.2\n{}\nBINARY\nDATASET POLYDATA\n", self.comment)?;
        let positions: Vec<[f32; 3]> = self.mesh.vertices.iter().map(single).collect();
        section(out, &format!("POINTS {points} float"), &floats(positions.as_flattened()))?;
        if faces == 0 {
            let cells = (0..points as u32).flat_map(|point| [1, point]);
            section(out, &format!("VERTICES {points} {}", 2 * points), &integers(cells))?;
        } else {
            let cells = self.mesh.faces.iter().flat_map(|&[a, b, c]| [3, a, b, c]);
            section(out, &format!("POLYGONS {faces} {}", 4 * faces), &integers(cells))?;
        }
        self.write_point_data(out)
    }

    /// VTK's reader skips all but the first `SCALARS` and `VECTORS` by default, so the rest go in a `FIELD`.
    fn write_point_data(&self, out: &mut impl Write) -> io::Result<()> {
        let points = self.mesh.vertices.len();
        writeln!(out, "POINT_DATA {points}")?;
        if let Some(normals) = &self.normals {
            section(out, "NORMALS Normals float", &floats(normals.as_flattened()))?;
        }
        let mut names = UniqueNames::reserving(&RESERVED);
        let mut field = Vec::new();
        for (index, (name, values)) in self.scalars.iter().enumerate() {
            let (name, bytes) = (escaped(&names.take(name)), floats(values));
            match index {
                0 => section(out, &format!("SCALARS {name} float 1\nLOOKUP_TABLE default"), &bytes)?,
                _ => field.push((format!("{name} 1 {points} float"), bytes)),
            }
        }
        for (index, (name, values)) in self.vectors.iter().enumerate() {
            let (name, bytes) = (escaped(&names.take(name)), floats(values.as_flattened()));
            match index {
                0 => section(out, &format!("VECTORS {name} float"), &bytes)?,
                _ => field.push((format!("{name} 3 {points} float"), bytes)),
            }
        }
        if let Some(colours) = &self.colours {
            field.push((format!("RGB 3 {points} unsigned_char"), colours.as_flattened().to_vec()));
        }
        if !field.is_empty() {
            writeln!(out, "FIELD FieldData {}", field.len())?;
        }
        field.iter().try_for_each(|(heading, bytes)| section(out, heading, bytes))
    }
}

fn section(out: &mut impl Write, heading: &str, bytes: &[u8]) -> io::Result<()> {
    writeln!(out, "{heading}")?;
    out.write_all(bytes)?;
    writeln!(out)
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn integers(values: impl Iterator<Item = u32>) -> Vec<u8> {
    values.flat_map(u32::to_be_bytes).collect()
}

/// `name` as one word, in the `%20` escapes that VTK's reader undoes.
fn escaped(name: &str) -> String {
    // The reader takes any line that starts with these letters for a keyword.
    let is_keyword = name.to_ascii_lowercase().starts_with("metadata");
    let escape = |(at, byte): (usize, u8)| {
        let is_plain = byte.is_ascii_graphic() && byte != b'%' && byte != b'"' && !(is_keyword && at == 0);
        if is_plain { char::from(byte).to_string() } else { format!("%{byte:02X}") }
    };
    name.bytes().enumerate().map(escape).collect()
}
