//! VTK's XML polydata: ASCII, inline Base64 or appended, with or without zlib.

use roxmltree::Node;

use super::binary::{Order, Scalar};
use super::sink::{Sink, fits, indices, within_limit};
use super::text::{Scanner, find, quote};
use super::vtk::split_cells;
use super::{Parsed, xml};
use crate::base::limits::{MESH_TRIANGLES, MESH_VERTICES};
use crate::mesh::Space;

/// How a file stores its binary arrays.
struct Storage<'a> {
    order: Order,
    /// The type of the sizes that precede each array.
    size_type: Scalar,
    compressor: Option<&'a str>,
    appended: &'a [u8],
    appended_raw: bool,
    /// Where each appended array starts.
    offsets: Vec<usize>,
}

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let (text, appended) = split_appended(bytes)?;
    let document = xml::document(&text)?;
    let root = document.root_element();
    let data = xml::child(root, "PolyData").map_err(|_| "it is no VTK polydata; extract the surface and save that")?;
    let storage = Storage {
        order: if root.attribute("byte_order") == Some("BigEndian") { Order::Big } else { Order::Little },
        size_type: if root.attribute("header_type") == Some("UInt64") { Scalar::U64 } else { Scalar::U32 },
        compressor: root.attribute("compressor").filter(|name| !name.is_empty()),
        appended,
        appended_raw: xml::child(root, "AppendedData").is_ok_and(|node| node.attribute("encoding") == Some("raw")),
        offsets: root.descendants().filter_map(|node| xml::count(node, "offset").ok()).collect(),
    };
    let fields = xml::children(data, "FieldData").flat_map(|field| field.children());
    if let Some(tag) = fields.into_iter().find(|array| array.attribute("Name") == Some("SPACE")) {
        let letters = storage.numbers(tag, Scalar::U8, "RAS".len())?;
        sink.space = Space::from_tag(&letters.iter().map(|&letter| letter as u8).collect::<Vec<_>>());
    }
    xml::children(data, "Piece").try_for_each(|piece| read_piece(piece, &storage, sink))
}

/// The XML, and the appended data, which may be raw bytes that no XML parser would accept.
fn split_appended(bytes: &[u8]) -> Parsed<(String, &[u8])> {
    let Some(tag) = find(bytes, "<AppendedData") else { return Ok((String::from_utf8_lossy(bytes).into_owned(), &[])) };
    let start = find(&bytes[tag..], "_").map(|mark| tag + mark + 1);
    let end = memchr::memmem::rfind(bytes, b"</AppendedData");
    match (start, end) {
        (Some(start), Some(end)) if start <= end => {
            Ok((String::from_utf8_lossy(&[&bytes[..start], &bytes[end..]].concat()).into_owned(), &bytes[start..end]))
        }
        _ => Err("its appended data have no end; the file is truncated, so export it again".into()),
    }
}

fn read_piece(piece: Node, storage: &Storage, sink: &mut Sink) -> Parsed {
    let (first, count) = (sink.mesh.vertices.len(), xml::count(piece, "NumberOfPoints")?);
    within_limit(first + count, "vertices", MESH_VERTICES)?;
    if count > 0 {
        sink.vertices(&storage.array(xml::child(xml::child(piece, "Points")?, "DataArray")?, 3 * count)?)?;
    }
    for (kind, add) in [("Polys", Sink::polygon as fn(&mut Sink, &[u32]) -> Parsed), ("Strips", Sink::strip)] {
        let count = xml::count(piece, &format!("NumberOf{kind}"))?;
        within_limit(count, "faces", MESH_TRIANGLES)?;
        if count == 0 {
            continue;
        }
        let array = |name| {
            let mut arrays = xml::child(piece, kind)?.children();
            arrays.find(|array| array.attribute("Name") == Some(name)).ok_or(format!("<{kind}> has no array of {name}"))
        };
        let (ends, corners) = (array("offsets")?, array("connectivity")?);
        let encoded = [storage.encoded(ends)?, storage.encoded(corners)?];
        let types = [ends, corners].map(|array| (array.attribute("type"), array.attribute("format")));
        let layout = format!("{kind} {count} {first} {types:?} {:?} {}", encoded.map(<[u8]>::len), storage.describe());
        let encoded = encoded.concat();
        sink.faces(&layout, &encoded, |sink| {
            let ends = indices(&storage.array(ends, count)?)?;
            within_limit(ends[count - 1] as usize, "corners", 3 * MESH_TRIANGLES)?;
            let mut corners = indices(&storage.array(corners, ends[count - 1] as usize)?)?;
            corners.iter_mut().for_each(|corner| *corner = corner.saturating_add(first as u32));
            split_cells(&ends, &corners, |cell| add(sink, cell))?;
            Ok(encoded.len())
        })?;
    }
    Ok(())
}

impl<'a> Storage<'a> {
    fn describe(&self) -> String {
        format!("{:?}", (self.order, self.size_type, self.compressor, self.appended_raw))
    }

    /// An array's bytes as they stand in the file.
    fn encoded(&self, array: Node<'a, '_>) -> Parsed<&'a [u8]> {
        if xml::attribute(array, "format")? != "appended" {
            return Ok(xml::content(array));
        }
        let start = xml::count(array, "offset")?;
        let end = self.offsets.iter().copied().filter(|&other| other > start).fold(self.appended.len(), usize::min);
        self.appended
            .get(start..end)
            .ok_or_else(|| format!("an array's offset, {start}, lies past the end of the file"))
    }

    fn array(&self, array: Node<'a, '_>, count: usize) -> Parsed<Vec<f64>> {
        self.numbers(array, Scalar::named(xml::attribute(array, "type")?)?, count)
    }

    fn numbers(&self, array: Node<'a, '_>, scalar: Scalar, count: usize) -> Parsed<Vec<f64>> {
        let encoded = self.encoded(array)?;
        match xml::attribute(array, "format")? {
            "ascii" => {
                scalar.scan(&mut Scanner::new(encoded), count).map_err(|problem| format!("in an array, {problem}"))
            }
            "appended" if self.appended_raw => self.unpack(encoded, scalar, count),
            _ => self.unpack(&xml::base64(encoded)?, scalar, count),
        }
    }

    /// A plain array has its size in front. A compressed one has its number of blocks, two sizes before compression,
    /// and the size of each block.
    fn unpack(&self, bytes: &[u8], scalar: Scalar, count: usize) -> Parsed<Vec<f64>> {
        let width = self.size_type.size();
        let first = self.size_type.decode(bytes, 1, self.order)?[0] as usize;
        match self.compressor {
            None => scalar.decode(&bytes[width..], count, self.order),
            Some("vtkZLibDataCompressor") => {
                let header = self.size_type.decode(bytes, first.saturating_add(3), self.order)?;
                let (mut rest, mut plain) = (&bytes[header.len() * width..], Vec::new());
                for size in header[3..].iter().map(|&size| size as usize) {
                    fits(size, "compressed bytes", 1, rest.len())?;
                    xml::inflate(&rest[..size], &mut plain, count * scalar.size())?;
                    rest = &rest[size..];
                }
                scalar.decode(&plain, count, self.order)
            }
            Some(other) => {
                Err(format!("it is packed by {}; save it with zlib or uncompressed", quote(other.as_bytes())))
            }
        }
    }
}
