//! ENIGMA-Shape's `.m`: `Vertex 1 x y z` and `Face 1 a b c`, counted from 1, each with an optional `{...}` after it.

use super::Parsed;
use super::sink::Sink;
use super::text::Scanner;

const FACE: &[u8] = b"Face";

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let mut text = Scanner::new(bytes);
    while text.seek_word() {
        if text.rest().starts_with(FACE) {
            text.skip(sink.faces("m", text.rest(), |sink| read_faces(text, sink))?);
            continue;
        }
        if text.word() == b"Vertex" {
            let (number, due) = (text.whole()?, sink.mesh.vertices.len() + 1);
            if number as usize != due {
                return Err(text.at_line(&format!("vertex {number} stands where {due} is due; number them in order")));
            }
            sink.vertex(text.point()?)?;
        }
        text.line();
    }
    Ok(())
}

/// Reads a run of face lines and returns its length.
fn read_faces(mut text: Scanner, sink: &mut Sink) -> Parsed<usize> {
    let (before, mut corners) = (text.rest().len(), Vec::new());
    while text.rest().starts_with(FACE) {
        text.word();
        text.whole()?;
        corners.clear();
        while corners.len() < 3 || text.line_goes_on() && text.rest()[0] != b'{' {
            let corner = text.whole()?.checked_sub(1);
            corners.push(corner.ok_or_else(|| text.at_line("a face names vertex 0, but they are counted from 1"))?);
        }
        sink.polygon(&corners)?;
        text.line();
    }
    Ok(before - text.rest().len())
}
