//! ShapeWorks particles: a row of `x y z` for each point, and no faces.

use super::Parsed;
use super::sink::Sink;
use super::text::Scanner;

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let mut text = Scanner::new(bytes);
    while text.seek_word() {
        if text.rest()[0] != b'#' {
            sink.vertex(text.point()?)?;
            // A fourth number could as well be a leading index as a trailing value.
            if text.line_goes_on() {
                return Err(text.expected("only x, y and z on a line"));
            }
        }
        text.line();
    }
    Ok(())
}
