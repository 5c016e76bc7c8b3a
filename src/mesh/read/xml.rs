//! What VTP and GIFTI share: the XML tree, Base64 and zlib.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use roxmltree::{Document, Node, ParsingOptions};

use super::Parsed;
use super::text::quote;
use crate::base::limits::{MESH_FILE_BYTES, MESH_XML_TAGS};

pub fn document(text: &str) -> Parsed<Document<'_>> {
    // GIFTI needs a DOCTYPE, but entities could expand far beyond the size of the file.
    if super::text::find(text.as_bytes(), "<!ENTITY").is_some() {
        return Err("its XML defines entities, which no mesh format uses".into());
    }
    let tags = memchr::memchr_iter(b'<', text.as_bytes()).count();
    if tags > MESH_XML_TAGS {
        return Err(format!(
            "{tags} XML tags is past the limit of {MESH_XML_TAGS}; save the surface without its arrays"
        ));
    }
    Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
        .map_err(|error| format!("its XML is truncated or damaged ({error}); export it again"))
}

pub fn children<'a, 'i>(node: Node<'a, 'i>, name: &'static str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

pub fn child<'a, 'i>(node: Node<'a, 'i>, name: &'static str) -> Parsed<Node<'a, 'i>> {
    children(node, name).next().ok_or_else(|| format!("<{}> has no <{name}>", node.tag_name().name()))
}

pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Parsed<&'a str> {
    node.attribute(name).ok_or_else(|| format!("<{}> has no attribute {name}", node.tag_name().name()))
}

/// A whole-number attribute; 0 if it is absent or empty.
pub fn count(node: Node, name: &str) -> Parsed<usize> {
    match node.attribute(name).unwrap_or_default().trim() {
        "" => Ok(0),
        text => text
            .parse::<u32>()
            .map(|n| n as usize)
            .map_err(|_| format!("{name} is {}, no count", quote(text.as_bytes()))),
    }
}

/// An element's own text, wherever among its child elements it stands.
pub fn content<'a>(node: Node<'a, '_>) -> &'a [u8] {
    let texts = node.children().filter(Node::is_text).filter_map(|text| text.text());
    texts.map(|text| text.as_bytes().trim_ascii()).find(|text| !text.is_empty()).unwrap_or_default()
}

/// Decodes Base64 that may be broken into lines, and into pieces that are each padded.
pub fn base64(text: &[u8]) -> Parsed<Vec<u8>> {
    let unbroken: Vec<u8>;
    let mut rest = text;
    if memchr::memchr2(b'\n', b' ', text).is_some() {
        unbroken = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        rest = &unbroken;
    }
    let mut bytes = Vec::new();
    while !rest.is_empty() {
        let end = memchr::memchr(b'=', rest).map_or(rest.len(), |pad| (pad + 1).next_multiple_of(4).min(rest.len()));
        let decoded = STANDARD_PAD_INDIFFERENT.decode_vec(&rest[..end], &mut bytes);
        decoded.map_err(|error| format!("its Base64 data are damaged ({error}); export it again"))?;
        rest = &rest[end..];
    }
    Ok(bytes)
}

/// Inflates a zlib or gzip stream onto `bytes`, until they are `wanted` long.
pub fn inflate(stream: &[u8], bytes: &mut Vec<u8>, wanted: usize) -> Parsed {
    if wanted as u64 > MESH_FILE_BYTES {
        return Err(format!("an array of {wanted} bytes is past the limit of {MESH_FILE_BYTES}; decimate the mesh"));
    }
    // One byte more, so that a stream of the right length is read to its checksum.
    let room = (wanted + 1).saturating_sub(bytes.len()) as u64;
    let read = match stream {
        [0x1f, 0x8b, ..] => flate2::bufread::GzDecoder::new(stream).take(room).read_to_end(bytes),
        _ => flate2::bufread::ZlibDecoder::new(stream).take(room).read_to_end(bytes),
    };
    read.map(drop).map_err(|error| format!("its compressed data are damaged ({error}); export it again"))
}
