//! NumPy's `.npz`: named arrays in an uncompressed zip file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use npyz::{NpyFile, Order, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Error, Result};

/// Writes arrays of `f64`, `f32`, `u32` or `u8` for `numpy.load`.
pub struct NpzWriter<W: Write + Seek> {
    /// Dropping an unfinished archive would try to complete it, and print a second error on a full disk.
    zip: ManuallyDrop<ZipWriter<W>>,
}

impl<W: Write + Seek> NpzWriter<W> {
    /// Starts a file. It is complete only after [`finish`](Self::finish).
    pub fn new(out: W) -> Self {
        Self { zip: ManuallyDrop::new(ZipWriter::new(out)) }
    }

    /// Adds an array whose last index runs fastest. The number of values must be the product of `shape`.
    pub fn add<T: npyz::AutoSerialize>(&mut self, name: &str, shape: &[usize], values: &[T]) -> io::Result<()> {
        let large = size_of_val(values) > i32::MAX as usize;
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(large);
        self.zip.start_file(format!("{name}.npy"), options)?;
        let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
        // The buffer lets the checksum see long runs of bytes rather than one value at a time.
        let mut buffer = BufWriter::with_capacity(1 << 16, &mut *self.zip);
        let mut array = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(&mut buffer).begin_nd()?;
        values.iter().try_for_each(|value| array.push(value))?;
        array.finish()?;
        buffer.flush()
    }

    /// Writes the directory of arrays.
    pub fn finish(self) -> io::Result<()> {
        ManuallyDrop::into_inner(self.zip).finish()?.flush()
    }
}

/// An array read from an `.npz` file.
#[derive(Clone, Debug, PartialEq)]
pub struct Array<T> {
    /// The length of each dimension.
    pub shape: Vec<usize>,
    /// The values; the last index runs fastest.
    pub values: Vec<T>,
}

/// Reads the arrays of an `.npz` file on demand, and verifies their checksums.
pub struct NpzReader {
    path: PathBuf,
    zip: ZipArchive<BufReader<File>>,
}

impl NpzReader {
    /// Opens a file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let zip = ZipArchive::new(BufReader::new(file)).map_err(|cause| damaged(path, cause))?;
        Ok(Self { path: path.to_owned(), zip })
    }

    /// Whether there is an array called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// The array called `name`, which must hold values of type `T`.
    pub fn array<T: npyz::Deserialize>(&mut self, name: &str) -> Result<Array<T>> {
        self.read(name).map_err(|cause| damaged(&self.path, format!("array `{name}`: {cause}")))
    }

    /// The values of the array called `name`, which must have this `shape`.
    pub fn values<T: npyz::Deserialize>(&mut self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        let array = self.array(name)?;
        if array.shape != shape {
            return Err(damaged(&self.path, format!("array `{name}` has shape {:?}, not {shape:?}", array.shape)));
        }
        Ok(array.values)
    }

    fn read<T: npyz::Deserialize>(&mut self, name: &str) -> io::Result<Array<T>> {
        // Reading to the end verifies the checksum before any byte is trusted.
        let mut bytes = Vec::new();
        io::copy(&mut self.zip.by_name(&format!("{name}.npy"))?, &mut bytes)?;
        let file = NpyFile::new(bytes.as_slice())?;
        let shape: Vec<usize> = file.shape().iter().map(|&length| length as usize).collect();
        if file.order() == Order::Fortran && shape.len() > 1 {
            return Err(io::Error::other("it is in Fortran order"));
        }
        Ok(Array { shape, values: file.into_vec()? })
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(format!("{} is damaged ({cause}); restore it from a copy, or run the fit again", path.display()))
}
