//! PLY. ply-rs reads the header and binary rows. ASCII rows go through our scanner, because ply-rs refuses a whole
//! file for a blank row, for `.5`, or for a `nan` among the normals.

use ply_rs_bw::parser::{Parser, Reader};
use ply_rs_bw::ply::{ElementDef, Encoding, Header, Property, PropertyAccess, PropertyAccessResult};
use ply_rs_bw::ply::{PropertyType, ScalarType};

use super::Parsed;
use super::binary::{Order, Scalar};
use super::sink::{Sink, fits, within_limit};
use super::text::{Scanner, quote};
use crate::base::limits::{MESH_HEADER_LINES, MESH_VERTICES};
use crate::mesh::Point;

const AXES: [&str; 3] = ["x", "y", "z"];
const CORNERS: &str = "vertex_indices";

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let mut file = Scanner::new(bytes);
    let header = read_header(&mut file, sink)?;
    let is_used = |element: &ElementDef| element.count > 0 && matches!(element.name.as_str(), "vertex" | "face");
    if header.elements.get("tristrips").is_some_and(|strips| strips.count > 0) {
        return Err("its faces are triangle strips; export it with ordinary faces".into());
    }
    let needed = header.elements.values().rposition(is_used).map_or(0, |last| last + 1);
    for element in header.elements.values().take(needed).filter(|element| element.count > 0) {
        check(element, file.rest().len())?;
        let (start, rest) = (file, file.rest());
        let read = |sink: &mut Sink| match header.encoding {
            Encoding::Ascii => read_ascii(element, start, sink),
            Encoding::BinaryLittleEndian => read_binary(element, rest, Order::Little, sink),
            Encoding::BinaryBigEndian => read_binary(element, rest, Order::Big, sink),
        };
        file.skip(match element.name.as_str() {
            "face" => sink.faces(&format!("{:?} {element:?}", header.encoding), rest, read)?,
            _ => read(sink)?,
        });
    }
    Ok(())
}

/// Hands ply-rs the header without its comments and with plain names, since tools put anything in both.
fn read_header(file: &mut Scanner, sink: &mut Sink) -> Parsed<Header> {
    let mut clean = b"ply\n".to_vec();
    file.line();
    for number in 0..MESH_HEADER_LINES {
        if !file.seek_word() {
            return Err(file.expected("`end_header`"));
        }
        let line = file.line();
        let mut words = Scanner::new(line);
        match words.word() {
            b"end_header" => {
                clean.extend(line);
                let header = Parser::<Row>::new().read_header(&mut Reader::new(clean.as_slice()));
                return header.map_err(|_| "the PLY header has no `format` line, or a line out of place".into());
            }
            b"comment" | b"obj_info" => sink.comment(line),
            keyword => {
                let line = if keyword == b"property" { plain_property(words, number) } else { line.to_vec() };
                if Parser::<Row>::new().read_header_line(&String::from_utf8_lossy(&line)).is_err() {
                    return Err(format!("the PLY header has a line that cannot be read: {}", quote(&line)));
                }
                clean.extend(line);
                clean.push(b'\n');
            }
        }
    }
    Err(format!("the PLY header is past the limit of {MESH_HEADER_LINES} lines"))
}

fn plain_property(mut words: Scanner, number: usize) -> Vec<u8> {
    let mut line = vec![b"property".as_slice(), words.word()];
    if line[1] == b"list" {
        line.extend([words.word(), words.word()]);
    }
    let unused = format!("unused{number}");
    line.push(match words.word() {
        b"vertex_index" | b"vertex_indices" => CORNERS.as_bytes(),
        axis @ (b"x" | b"y" | b"z") => axis,
        _ => unused.as_bytes(),
    });
    line.join(&b' ')
}

fn check(element: &ElementDef, available: usize) -> Parsed {
    let has = |name: &str, list: bool| {
        element
            .properties
            .get(name)
            .is_some_and(|property| matches!(property.data_type, PropertyType::List(..)) == list)
    };
    fits(element.count, &format!("`{}` rows", element.name), element.properties.len().max(1), available)?;
    match element.name.as_str() {
        "vertex" if !AXES.iter().all(|axis| has(axis, false)) => Err("its vertices lack `x`, `y` or `z`".into()),
        "vertex" => within_limit(element.count, "vertices", MESH_VERTICES),
        "face" if !has(CORNERS, true) => Err("its faces have no list `vertex_indices` or `vertex_index`".into()),
        _ => Ok(()),
    }
}

/// One row of any element.
#[derive(Default)]
struct Row {
    point: Point,
    /// `None` if they are not indices.
    corners: Option<Vec<u32>>,
}

impl Row {
    fn set_coordinate(&mut self, name: &str, value: f64) -> PropertyAccessResult {
        if let Some(axis) = AXES.iter().position(|&axis| axis == name) {
            self.point[axis] = value;
        }
        PropertyAccessResult::Set
    }
}

impl PropertyAccess for Row {
    fn new() -> Self {
        Self::default()
    }

    fn set_float(&mut self, name: &str, value: f32) -> PropertyAccessResult {
        self.set_coordinate(name, value.into())
    }

    fn set_double(&mut self, name: &str, value: f64) -> PropertyAccessResult {
        self.set_coordinate(name, value)
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        match property {
            _ if name == CORNERS => {
                self.corners = property.to_u32_list();
                PropertyAccessResult::Set
            }
            Property::Int(value) => self.set_coordinate(name, value.into()),
            Property::UInt(value) => self.set_coordinate(name, value.into()),
            _ => self.set_coordinate(name, property.to_f32_lossy().unwrap_or_default().into()),
        }
    }
}

/// Reads an element's rows and returns the length of their bytes.
fn read_binary(element: &ElementDef, bytes: &[u8], order: Order, sink: &mut Sink) -> Parsed<usize> {
    if let Some(scalar) = bare_points(element) {
        fits(element.count, "vertices", 3 * scalar.size(), bytes.len())?;
        sink.vertices(&scalar.decode(bytes, 3 * element.count, order)?)?;
        return Ok(3 * element.count * scalar.size());
    }
    let (parser, mut rest) = (Parser::<Row>::new(), bytes);
    for number in 0..element.count {
        let row = match order {
            Order::Little => parser.read_little_endian_element(&mut rest, element),
            Order::Big => parser.read_big_endian_element(&mut rest, element),
        };
        let row = row.map_err(|_| {
            let (name, count) = (&element.name, element.count);
            format!("it is truncated or damaged at {name} {number} of {count}; export it again")
        })?;
        match element.name.as_str() {
            "vertex" => sink.vertex(row.point)?,
            "face" => {
                sink.polygon(&row.corners.ok_or_else(|| format!("face {number} has a corner that is no index"))?)?
            }
            _ => {}
        }
    }
    Ok(bytes.len() - rest.len())
}

/// The type of the vertices, if they are just x, y and z: such a block is one array, and is decoded as one.
fn bare_points(element: &ElementDef) -> Option<Scalar> {
    let mut types = element.properties.values().map(|property| float_type(&property.data_type));
    let first = types.next()?;
    first
        .filter(|_| element.name == "vertex" && element.properties.keys().eq(AXES) && types.all(|other| other == first))
}

fn float_type(data_type: &PropertyType) -> Option<Scalar> {
    match data_type {
        PropertyType::Scalar(ScalarType::Float) => Some(Scalar::F32),
        PropertyType::Scalar(ScalarType::Double) => Some(Scalar::F64),
        _ => None,
    }
}

/// What to do with a property of an ASCII row.
enum Field {
    Axis(usize, Scalar),
    Corners,
    OtherList,
    Other,
}

/// Reads an element's rows and returns the length of their bytes.
fn read_ascii(element: &ElementDef, mut text: Scanner, sink: &mut Sink) -> Parsed<usize> {
    let field = |name: &str, data_type: &PropertyType| match (AXES.iter().position(|&axis| axis == name), data_type) {
        (_, PropertyType::List(..)) if name == CORNERS => Field::Corners,
        (_, PropertyType::List(..)) => Field::OtherList,
        (Some(axis), _) => Field::Axis(axis, float_type(data_type).unwrap_or(Scalar::F64)),
        (None, _) => Field::Other,
    };
    let fields: Vec<Field> = element.properties.values().map(|p| field(&p.name, &p.data_type)).collect();
    let skip_value = |text: &mut Scanner| if text.word().is_empty() { Err(text.expected("a value")) } else { Ok(()) };
    let (before, mut point, mut corners) = (text.rest().len(), Point::zeros(), Vec::new());
    for _ in 0..element.count {
        text.seek_word();
        corners.clear();
        for field in &fields {
            match *field {
                Field::Axis(axis, scalar) => point[axis] = scalar.scan_one(&mut text)?,
                Field::Corners => {
                    (0..text.whole()?).try_for_each(|_| text.whole().map(|corner| corners.push(corner)))?
                }
                Field::OtherList => (0..text.whole()?).try_for_each(|_| skip_value(&mut text))?,
                Field::Other => skip_value(&mut text)?,
            }
        }
        match element.name.as_str() {
            "vertex" => sink.vertex(point)?,
            "face" => sink.polygon(&corners)?,
            _ => {}
        }
        text.line();
    }
    Ok(before - text.rest().len())
}
