//! Legacy VTK polydata, versions 1.0 to 5.1, ASCII or binary.

use super::Parsed;
use super::binary::{Order, Scalar};
use super::sink::{Sink, fits, indices};
use super::text::{Scanner, quote};

/// A file past its first three lines.
#[derive(Clone, Copy)]
struct Body<'a> {
    text: Scanner<'a>,
    binary: bool,
}

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    let mut text = Scanner::new(bytes);
    text.line();
    sink.comment(text.line());
    let mut body = Body { text, binary: false };
    match body.keyword().as_slice() {
        b"ASCII" => {}
        b"BINARY" => body.binary = true,
        _ => return Err(text.expected("ASCII or BINARY")),
    }
    loop {
        body.text.seek_word();
        let start = body;
        match body.keyword().as_slice() {
            b"DATASET" if body.keyword() == b"POLYDATA" => {}
            b"DATASET" => {
                let line = quote({ start.text }.line());
                return Err(format!("it holds {line}, not POLYDATA; extract the surface and save that"));
            }
            b"POINTS" => {
                let count = body.count()?;
                sink.vertices(&body.typed_array(3 * count)?)?;
                body.skip_metadata(3);
            }
            kind @ (b"POLYGONS" | b"TRIANGLE_STRIPS") => {
                let add = if kind == b"POLYGONS" { Sink::polygon } else { Sink::strip };
                let (layout, rest) = (if body.binary { "binary vtk" } else { "vtk" }, start.text.rest());
                let length = sink.faces(layout, rest, |sink| {
                    body.cells(|cell| add(sink, cell))?;
                    Ok(rest.len() - body.text.rest().len())
                })?;
                body = start;
                body.text.skip(length);
            }
            b"VERTICES" | b"LINES" => body.cells(|_| Ok(()))?,
            b"FIELD" => body.field(sink)?,
            // Only arrays on the points and cells follow.
            b"POINT_DATA" | b"CELL_DATA" | b"" => return Ok(()),
            _ => return Err(start.text.expected("a section of VTK polydata, such as POINTS or POLYGONS")),
        }
        body.skip_metadata(1);
    }
}

/// Calls `add` with each cell, given where in `corners` each one ends.
pub fn split_cells(ends: &[u32], corners: &[u32], mut add: impl FnMut(&[u32]) -> Parsed) -> Parsed {
    let mut start = 0;
    for &end in ends {
        add(corners.get(start..end as usize).ok_or("the offsets of its cells do not fit their connectivity")?)?;
        start = end as usize;
    }
    Ok(())
}

impl Body<'_> {
    /// The next word in capitals; empty at the end of the file.
    fn keyword(&mut self) -> Vec<u8> {
        self.text.seek_word();
        self.text.word().to_ascii_uppercase()
    }

    /// Takes the next word if it is `keyword`.
    fn accept(&mut self, keyword: &[u8]) -> bool {
        let mut ahead = *self;
        let found = ahead.keyword() == keyword;
        if found {
            *self = ahead;
        }
        found
    }

    fn count(&mut self) -> Parsed<usize> {
        self.text.seek_word();
        Ok(self.text.whole()? as usize)
    }

    fn scalar(&mut self) -> Parsed<Scalar> {
        let name = String::from_utf8_lossy(&self.keyword()).to_ascii_lowercase();
        Ok(match name.as_str() {
            "char" | "signed_char" => Scalar::I8,
            "unsigned_char" => Scalar::U8,
            "short" => Scalar::I16,
            "unsigned_short" => Scalar::U16,
            "int" | "vtkidtype" => Scalar::I32,
            "unsigned_int" => Scalar::U32,
            "long" => Scalar::I64,
            "unsigned_long" => Scalar::U64,
            "float" => Scalar::F32,
            "double" => Scalar::F64,
            _ => Scalar::named(name.trim_start_matches("vtktype")).map_err(|problem| self.text.at_line(&problem))?,
        })
    }

    /// A type's name, and then `count` numbers of that type.
    fn typed_array(&mut self, count: usize) -> Parsed<Vec<f64>> {
        let scalar = self.scalar()?;
        self.array(scalar, count)
    }

    fn array(&mut self, scalar: Scalar, count: usize) -> Parsed<Vec<f64>> {
        if !self.binary {
            return scalar.scan(&mut self.text, count);
        }
        self.text.line();
        let numbers = scalar.decode(self.text.rest(), count, Order::Big)?;
        self.text.skip(count * scalar.size());
        Ok(numbers)
    }

    fn cells(&mut self, mut add: impl FnMut(&[u32]) -> Parsed) -> Parsed {
        let (count, size) = (self.count()?, self.count()?);
        if self.accept(b"OFFSETS") {
            let ends = indices(&self.typed_array(count)?)?;
            self.skip_metadata(1);
            if !self.accept(b"CONNECTIVITY") {
                self.text.seek_word();
                return Err(self.text.expected("CONNECTIVITY"));
            }
            return split_cells(&ends, &indices(&self.typed_array(size)?)?, add);
        }
        let numbers = indices(&self.array(Scalar::I32, size)?)?;
        let mut rest = numbers.as_slice();
        for number in 0..count {
            let cell = rest.split_first().and_then(|(&length, tail)| tail.split_at_checked(length as usize));
            let (cell, tail) =
                cell.ok_or_else(|| format!("cell {number} of {count} runs past the size of its section"))?;
            add(cell)?;
            rest = tail;
        }
        Ok(())
    }

    /// Passes over arrays that belong to the whole data set. Slicer may name the space in one.
    fn field(&mut self, sink: &mut Sink) -> Parsed {
        self.keyword();
        for _ in 0..self.count()? {
            let name = self.keyword();
            if name == b"NULL_ARRAY" {
                continue;
            }
            let components = self.count()?;
            let count = components.saturating_mul(self.count()?);
            fits(count, "field values", 1, self.text.rest().len().saturating_mul(8))?;
            if self.accept(b"STRING") || self.accept(b"UTF8_STRING") {
                self.text.line();
                for _ in 0..count {
                    let string = self.string()?;
                    sink.comment(&[&name, b"=".as_slice(), &string].concat());
                }
            } else if self.accept(b"BIT") {
                self.array(Scalar::U8, if self.binary { count.div_ceil(8) } else { count })?;
            } else {
                let scalar = self.scalar()?;
                self.array(if self.binary { scalar } else { Scalar::F64 }, count)?;
            }
            self.skip_metadata(components);
        }
        Ok(())
    }

    /// A line, or in a binary file a length and that many bytes. The length's top two bits give its own width.
    fn string(&mut self) -> Parsed<Vec<u8>> {
        let rest = self.text.rest();
        let Some(first) = rest.first() else { return Err(self.text.expected("a string")) };
        if !self.binary {
            return Ok(self.text.line().to_vec());
        }
        let width = 8 >> (first >> 6);
        fits(width, "bytes of a string", 1, rest.len())?;
        let length = rest[1..width].iter().fold(usize::from(first & 0x3f), |sum, &byte| sum << 8 | usize::from(byte));
        fits(length, "bytes of a string", 1, rest.len() - width)?;
        self.text.skip(width + length);
        Ok(rest[width..][..length].to_vec())
    }

    /// A `METADATA` block may follow any array. It ends at an empty line, but a component's name may be empty too.
    fn skip_metadata(&mut self, components: usize) {
        if !self.accept(b"METADATA") {
            return;
        }
        self.text.line();
        if self.accept(b"COMPONENT_NAMES") {
            let mut lines = 0;
            while lines <= components && !self.text.rest().is_empty() {
                self.text.line();
                lines += 1;
            }
        }
        while !self.text.line().is_empty() {}
    }
}
