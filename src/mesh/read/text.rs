//! Words and numbers from bytes, for every text format. Nothing is decoded, so comments may be in any encoding.

use super::Parsed;
use crate::mesh::Point;

/// A position in a file. Methods stay within the current line unless they say otherwise.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    bytes: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, rest: bytes }
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }

    /// Moves to the next word, on whichever line. False at the end of the file.
    #[inline]
    pub fn seek_word(&mut self) -> bool {
        self.rest = self.rest.trim_ascii_start();
        !self.rest.is_empty()
    }

    /// Whether the line holds another word.
    #[inline]
    pub fn line_goes_on(&mut self) -> bool {
        while let [b' ' | b'\t' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        !matches!(self.rest, [] | [b'\n', ..])
    }

    /// Takes the rest of the line and its end.
    #[inline]
    pub fn line(&mut self) -> &'a [u8] {
        let length = self.rest.iter().position(|&byte| byte == b'\n').map_or(self.rest.len(), |end| end + 1);
        self.take(length).trim_ascii()
    }

    /// The next word; empty at the end of the line.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.line_goes_on();
        self.take(self.rest.iter().position(u8::is_ascii_whitespace).unwrap_or(self.rest.len()))
    }

    #[inline]
    pub fn number(&mut self) -> Parsed<f64> {
        self.line_goes_on();
        match fast_float2::parse_partial(self.rest) {
            Ok((number, length)) if self.ends_word(length) => {
                self.skip(length);
                Ok(number)
            }
            _ => Err(self.expected("a number")),
        }
    }

    #[inline]
    pub fn point(&mut self) -> Parsed<Point> {
        Ok(Point::new(self.number()?, self.number()?, self.number()?))
    }

    /// A count or an index.
    #[inline]
    pub fn whole(&mut self) -> Parsed<u32> {
        self.line_goes_on();
        match leading_whole(self.rest) {
            Some((number, length)) if self.ends_word(length) => {
                self.skip(length);
                Ok(number)
            }
            _ => Err(self.expected("a whole number from 0 to 4294967295")),
        }
    }

    /// Says that the next word is not `what`.
    #[cold]
    pub fn expected(&self, what: &str) -> String {
        let mut ahead = *self;
        let word = ahead.word();
        self.at_line(&match ahead.seek_word() {
            false if word.is_empty() => {
                format!("the file ends where {what} should be; it is truncated, so export it again")
            }
            _ if word.is_empty() => format!("the line ends where {what} should be"),
            _ => format!("expected {what}, found {}", quote(word)),
        })
    }

    #[cold]
    pub fn at_line(&self, problem: &str) -> String {
        let before = &self.bytes[..self.bytes.len() - self.rest.len()];
        format!("line {}: {problem}", 1 + before.iter().filter(|&&byte| byte == b'\n').count())
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    #[inline]
    fn ends_word(&self, length: usize) -> bool {
        self.rest.get(length).is_none_or(u8::is_ascii_whitespace)
    }
}

/// The whole number with which `bytes` begin, and its length.
#[inline]
pub fn leading_whole(bytes: &[u8]) -> Option<(u32, usize)> {
    let (mut number, mut length) = (0_u64, 0);
    while let Some(digit @ b'0'..=b'9') = bytes.get(length) {
        number = number.wrapping_mul(10).wrapping_add(u64::from(digit & 15));
        length = length.wrapping_add(1);
    }
    let number = u32::try_from(number).ok()?;
    (1..=19).contains(&length).then_some((number, length))
}

/// Where `needle` first occurs.
pub fn find(bytes: &[u8], needle: &str) -> Option<usize> {
    memchr::memmem::find(bytes, needle.as_bytes())
}

/// The start of some bytes, fit for a message.
pub fn quote(bytes: &[u8]) -> String {
    format!("`{}`", bytes[..bytes.len().min(32)].escape_ascii())
}
