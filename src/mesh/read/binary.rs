//! Arrays of numbers in any type and byte order, or as text.

use super::Parsed;
use super::sink::fits;
use super::text::Scanner;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Little,
    Big,
}

/// The type in which a file stores numbers. Every index that is within the limits is exact in `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Scalar {
    /// From a name such as `Float32` or `uint8`.
    pub fn named(name: &str) -> Parsed<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "int8" => Self::I8,
            "uint8" => Self::U8,
            "int16" => Self::I16,
            "uint16" => Self::U16,
            "int32" => Self::I32,
            "uint32" => Self::U32,
            "int64" => Self::I64,
            "uint64" => Self::U64,
            "float32" => Self::F32,
            "float64" => Self::F64,
            _ => return Err(format!("{} is not a known type of number", super::text::quote(name.as_bytes()))),
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The first `count` numbers of `bytes`.
    pub fn decode(self, bytes: &[u8], count: usize, order: Order) -> Parsed<Vec<f64>> {
        fits(count, "numbers", self.size(), bytes.len())?;
        let bytes = &bytes[..count * self.size()];
        macro_rules! decode {
            ($type:ty) => {{
                let words = bytes.as_chunks().0.iter();
                match order {
                    Order::Little => words.map(|&word| <$type>::from_le_bytes(word) as f64).collect(),
                    Order::Big => words.map(|&word| <$type>::from_be_bytes(word) as f64).collect(),
                }
            }};
        }
        Ok(match self {
            Self::I8 => decode!(i8),
            Self::U8 => decode!(u8),
            Self::I16 => decode!(i16),
            Self::U16 => decode!(u16),
            Self::I32 => decode!(i32),
            Self::U32 => decode!(u32),
            Self::I64 => decode!(i64),
            Self::U64 => decode!(u64),
            Self::F32 => decode!(f32),
            Self::F64 => decode!(f64),
        })
    }

    /// The next `count` numbers of a text, over as many lines as they take.
    pub fn scan(self, text: &mut Scanner, count: usize) -> Parsed<Vec<f64>> {
        fits(count, "numbers", 1, text.rest().len())?;
        let mut numbers = Vec::new();
        for _ in 0..count {
            text.seek_word();
            numbers.push(self.scan_one(text)?);
        }
        Ok(numbers)
    }

    /// The next number on the line, rounded to this type so that a text file equals its binary twin.
    #[inline]
    pub fn scan_one(self, text: &mut Scanner) -> Parsed<f64> {
        match self {
            Self::F32 => Ok(f64::from(text.number()? as f32)),
            Self::F64 => text.number(),
            _ if text.line_goes_on() && text.rest()[0] == b'-' => text.number(),
            _ => text.whole().map(f64::from),
        }
    }
}
