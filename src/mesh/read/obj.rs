//! Wavefront OBJ: `v x y z` and `f a b c`, counted from 1, or back from the latest vertex if negative.

use super::Parsed;
use super::sink::Sink;
use super::text::{Scanner, leading_whole};

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let mut text = Scanner::new(bytes);
    while text.seek_word() {
        match text.rest() {
            [b'v', b' ' | b'\t', ..] => {
                text.skip(2);
                sink.vertex(text.point()?)?;
                text.line();
            }
            [b'f', b' ' | b'\t', ..] => {
                let layout = format!("obj {}", sink.mesh.vertices.len());
                text.skip(sink.faces(&layout, text.rest(), |sink| read_faces(text, sink))?);
            }
            [b'#', ..] => sink.comment(text.line()),
            _ => drop(text.line()),
        }
    }
    Ok(())
}

/// Reads a run of face lines and returns its length.
fn read_faces(mut text: Scanner, sink: &mut Sink) -> Parsed<usize> {
    let (before, mut corners) = (text.rest().len(), Vec::new());
    while let [b'f', b' ' | b'\t', ..] = text.rest() {
        text.skip(2);
        corners.clear();
        while text.line_goes_on() && text.rest()[0] != b'#' {
            let (corner, length) = corner(text.rest(), sink.mesh.vertices.len())
                .ok_or_else(|| text.expected("the number of a vertex, counted from 1"))?;
            corners.push(corner);
            text.skip(length);
        }
        if corners.len() < 3 {
            return Err(text.expected("a third corner"));
        }
        sink.polygon(&corners)?;
        text.line();
    }
    Ok(before - text.rest().len())
}

/// The vertex of a word such as `7`, `-1` or `7/2/5`, and the word's length.
#[inline]
fn corner(bytes: &[u8], vertices: usize) -> Option<(u32, usize)> {
    let sign = usize::from(bytes[0] == b'-');
    let (number, digits) = leading_whole(&bytes[sign..]).filter(|&(number, _)| number > 0)?;
    let corner = if sign == 0 { number - 1 } else { (vertices as u32).checked_sub(number)? };
    let after = &bytes[sign + digits..];
    let suffix = after.iter().position(u8::is_ascii_whitespace).unwrap_or(after.len());
    (suffix == 0 || after[0] == b'/').then_some((corner, sign + digits + suffix))
}
