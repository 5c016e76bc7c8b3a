//! Reads all scans of one structure into one block of single precision, measuring and roughly aligning each while it
//! is in the cache.

use nalgebra::Matrix3;
use object_pool::Pool;

use super::Align;
use super::scans::{Fetcher, Scans, Source};
use crate::mesh::{Cloud, Mesh, Point, Space, Superposition, radius};
use crate::{Error, Observer, Result};

/// The scan to which the others are compared, and from which they are stored as offsets.
pub struct Reference {
    pub scan: usize,
    pub mesh: Mesh,
    /// The space into which tagged scans are converted.
    pub space: Option<Space>,
    /// It has read the reference, and so knows the usual faces.
    fetcher: Fetcher,
}

impl Reference {
    pub fn at(scans: &Scans, scan: usize) -> std::result::Result<Self, String> {
        let mut fetcher = Fetcher::default();
        let (mesh, space) = scans.fetch(scan, &mut fetcher)?;
        Ok(Self { scan, mesh: mesh.clone(), space, fetcher })
    }

    /// The first scan that can be read. There must be a scan.
    pub fn first(scans: &Scans) -> Result<Self> {
        let mut problems = Vec::new();
        for scan in 0..scans.len() {
            match Self::at(scans, scan) {
                Ok(reference) => return Ok(reference),
                Err(problem) => problems.push(problem),
            }
        }
        if let Source::Files(column) = scans.source
            && let Some(first) = scans.rows.iter().min().and_then(|&row| column.path(row))
            && !scans.rows.iter().filter_map(|&row| column.path(row)).any(|path| path.exists())
        {
            return Err(Error::input(format!(
                "all {} files of column `{}` are missing, such as {}; a response is a column of numbers, or of mesh \
                 paths that start at the table's folder",
                scans.len(),
                scans.name,
                first.display()
            )));
        }
        Err(Error::from_problems(problems))
    }
}

/// Why a scan cannot be compared with the reference.
#[derive(Clone, Debug)]
pub enum Trouble {
    Unreadable(String),
    /// It has this other number of vertices.
    Vertices(usize),
    /// It has other faces, this many.
    Faces(usize),
}

/// What is known of one scan.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub trouble: Option<Trouble>,
    pub space: Option<Space>,
    /// `None` unless the surface is closed.
    pub volume: Option<f64>,
    /// `None` without faces.
    pub area: Option<f64>,
    pub centre: Point,
    /// The root mean square distance of the vertices from the centre.
    pub radius: f64,
    /// From the frame of the input to the one in which the scan is now stored.
    pub rotation: Matrix3<f64>,
    /// Its latest fit, to the reference or to the mean; `None` if it has trouble.
    pub fit: Option<Superposition>,
    /// The root mean square distance from the mean, once that is known.
    pub distance: f64,
}

impl Record {
    pub fn is_readable(&self) -> bool {
        !matches!(self.trouble, Some(Trouble::Unreadable(_)))
    }
}

pub struct Corpus {
    pub reference: Reference,
    pub align: Align,
    /// The reference, centred unless scans stay as they are.
    pub base: Cloud,
    pub records: Vec<Record>,
    /// Each scan less `base`.
    pub offsets: Vec<f32>,
    /// The mean of the scans that resemble the reference, each fitted to it.
    pub first_mean: Cloud,
}

impl Corpus {
    pub fn read(scans: &Scans, reference: Reference, align: Align, observer: &dyn Observer) -> Result<Self> {
        let vertices = reference.mesh.vertices.len();
        let mut centred = Cloud::new(&reference.mesh.vertices);
        centred.centre();
        let base = if align == Align::None { Cloud::new(&reference.mesh.vertices) } else { centred.clone() };
        let (size, closed) = (centred.norm(), reference.mesh.is_closed());
        let pass = Pass { reference: &reference, align, base: &base, centred: &centred, size, closed };

        let mut records = vec![Record::default(); scans.len()];
        let mut offsets = super::memory::zeros(scans.len() * 3 * vertices)?;
        observer.stage(&format!("reading {}", scans.name), scans.len());
        let fetchers = Pool::from_vec(Vec::new());
        let sum = sum_over_scans(&mut records, &mut offsets, &|batch, shape, sum| {
            let mut fetcher = fetchers.pull(|| reference.fetcher.clone());
            for (scan, record, offsets) in batch {
                match scans.fetch(scan, &mut fetcher) {
                    Ok((mesh, space)) => *record = pass.take(mesh, space, shape, offsets, sum),
                    Err(problem) => record.trouble = Some(Trouble::Unreadable(problem)),
                }
                observer.advance(1);
            }
        });
        let first_mean = sum.mean().unwrap_or(centred);
        Ok(Self { reference, align, base, records, offsets, first_mean })
    }

    /// How many scans are tagged with `space`.
    pub fn tagged(&self, space: Space) -> usize {
        self.records.iter().filter(|record| record.space == Some(space)).count()
    }
}

/// What is the same for every scan of the first pass.
struct Pass<'a> {
    reference: &'a Reference,
    align: Align,
    base: &'a Cloud,
    centred: &'a Cloud,
    size: f64,
    closed: bool,
}

impl Pass<'_> {
    fn take(&self, mesh: &Mesh, space: Option<Space>, shape: &mut Cloud, offsets: &mut [f32], sum: &mut Sum) -> Record {
        let (usual, count) = (&self.reference.mesh, mesh.vertices.len());
        let identical = count == usual.vertices.len() && mesh.faces == usual.faces;
        let closed = if identical { self.closed } else { mesh.is_closed() };
        let (volume, area) = mesh.signed_volume_and_area();
        let (volume, area) = (closed.then_some(volume.abs()), (!mesh.faces.is_empty()).then_some(area));
        let mut record = Record { space, volume, area, ..Record::default() };
        if count != usual.vertices.len() || !(identical || mesh.same_faces(usual)) {
            let same_count = count == usual.vertices.len();
            record.trouble = Some(if same_count { Trouble::Faces(mesh.faces.len()) } else { Trouble::Vertices(count) });
            record.radius = radius(&mesh.vertices);
            return record;
        }

        shape.set(&mesh.vertices);
        if space.zip(self.reference.space).is_some_and(|(ours, wanted)| ours != wanted) {
            shape.transform(&Space::conversion());
        }
        if self.align == Align::None {
            shape.store(self.base, offsets);
        }
        record.centre = shape.centre();
        let size = shape.norm();
        let fit = Superposition::new(&shape.products(self.centred), size * self.size);
        shape.transform(&(fit.rotation * if self.align == Align::Similarity { self.size / size } else { 1.0 }));
        if self.align != Align::None {
            shape.store(self.base, offsets);
        }
        let root = (count as f64).sqrt();
        (record.radius, record.rotation, record.fit) = (size / root, fit.rotation, Some(fit));
        if record.fault(self.size / root).is_none() {
            sum.add(shape);
        }
        record
    }
}

/// A running sum of shapes.
pub struct Sum {
    total: Cloud,
    count: usize,
}

impl Sum {
    pub fn add(&mut self, shape: &Cloud) {
        self.total.add(shape);
        self.count += 1;
    }

    pub fn mean(mut self) -> Option<Cloud> {
        self.total.scale(1.0 / self.count as f64);
        (self.count > 0).then_some(self.total)
    }
}

/// Consecutive scans: the number, record and offsets of each.
pub type Batch<'a, 'b> = &'a mut dyn Iterator<Item = (usize, &'b mut Record, &'b mut [f32])>;

/// What is done to a batch, with room for one shape and the batch's sum.
type Work<'a> = &'a (dyn Fn(Batch, &mut Cloud, &mut Sum) + Sync);

/// Runs `work` on batches of scans in parallel. The batches, and the order in which their sums are added, depend only
/// on the size of the data, so the thread count cannot change a bit.
pub fn sum_over_scans(records: &mut [Record], offsets: &mut [f32], work: Work) -> Sum {
    let width = offsets.len() / records.len();
    // Enough scans to pay for a batch's sum, and few enough to keep many cores busy.
    let size = (400_000 / width).max(records.len() / 128).clamp(2, 64);
    Batches { work, size, width, shapes: Pool::from_vec(Vec::new()) }.sum(0, records, offsets)
}

struct Batches<'a> {
    work: Work<'a>,
    /// The most scans in a batch.
    size: usize,
    /// The coordinates of a scan.
    width: usize,
    shapes: Pool<Cloud>,
}

impl Batches<'_> {
    fn sum(&self, first: usize, records: &mut [Record], offsets: &mut [f32]) -> Sum {
        if records.len() <= self.size {
            let zeros = || Cloud::zeros(self.width / 3);
            let mut sum = Sum { total: zeros(), count: 0 };
            let scans = records.iter_mut().zip(offsets.chunks_exact_mut(self.width)).zip(first..);
            let mut batch = scans.map(|((record, offsets), scan)| (scan, record, offsets));
            (self.work)(&mut batch, &mut self.shapes.pull(zeros), &mut sum);
            return sum;
        }
        let half = records.len() / 2;
        let (records, offsets) = (records.split_at_mut(half), offsets.split_at_mut(half * self.width));
        let (mut left, right) =
            rayon::join(|| self.sum(first, records.0, offsets.0), || self.sum(first + half, records.1, offsets.1));
        left.total.add(&right.total);
        left.count += right.count;
        left
    }
}
