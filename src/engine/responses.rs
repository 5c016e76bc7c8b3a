//! The scans in host memory, as a back end receives them.

use std::ops::Range;

use nalgebra::{DMatrix, Vector3};

use super::kernels::LANE_COUNT;

/// Which responses of a corpus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseSet {
    /// Every column of the data: for shapes, structure, vertex and axis.
    Columns,
    /// The displacement along each vertex's normal, for the structures that have normals.
    Normals,
}

/// Values by scan, then column.
pub(super) enum Values<'a> {
    Single(&'a [f32]),
    Double(Vec<f64>),
}

/// One structure, or a matrix of numbers. A response is its offset plus `Responses::unit` times its values.
pub(super) struct Field<'a> {
    pub values: Values<'a>,
    pub offsets: Vec<f64>,
    /// One for every three columns; empty if there are none.
    pub normals: Vec<Vector3<f64>>,
}

impl Field<'_> {
    pub fn count_responses(&self, set: ResponseSet) -> usize {
        match set {
            ResponseSet::Columns => self.offsets.len(),
            ResponseSet::Normals => self.normals.len(),
        }
    }
}

/// The data of a study: scans by columns.
pub struct Responses<'a> {
    pub(super) fields: Vec<Field<'a>>,
    pub(super) unit: f64,
}

/// Consecutive responses of one field.
#[derive(Clone, Debug)]
pub(super) struct ResponseBlock {
    pub field: usize,
    /// Its responses within the field, and within the whole set.
    pub local: Range<usize>,
    pub global: Range<usize>,
}

impl<'a> Responses<'a> {
    /// Each structure is its mean vertices, its scans' deviations from them (scan, vertex, axis), and its normals or
    /// none. Every model of these responses must have an intercept with a flat prior.
    pub fn from_shapes(
        structures: impl IntoIterator<Item = (&'a [Vector3<f64>], &'a [f32], Option<Vec<Vector3<f64>>>)>,
    ) -> Self {
        let fields = structures.into_iter().map(|(mean, deviations, normals)| Field {
            values: Values::Single(deviations),
            offsets: mean.iter().flatten().copied().collect(),
            normals: normals.unwrap_or_default(),
        });
        Self { fields: fields.collect(), unit: 1.0 }
    }

    /// `values` is scans by responses. With `has_intercept`, every model must have an intercept with a flat prior;
    /// the responses are then centred, which keeps their digits in single precision.
    pub fn from_matrix(values: &DMatrix<f64>, has_intercept: bool) -> Self {
        let offsets: Vec<f64> = values.column_iter().map(|y| if has_intercept { y.mean() } else { 0.0 }).collect();
        let mut centred = DMatrix::from_fn(values.ncols(), values.nrows(), |l, scan| values[(scan, l)] - offsets[l]);
        // A power of two changes no digit.
        let unit = Some(centred.amax().log2().floor().exp2()).filter(|unit| unit.is_normal()).unwrap_or(1.0);
        centred /= unit;
        Self { fields: vec![Field { values: Values::Double(centred.data.into()), offsets, normals: Vec::new() }], unit }
    }

    /// The number of responses in `set`.
    pub fn count_responses(&self, set: ResponseSet) -> usize {
        self.fields.iter().map(|field| field.count_responses(set)).sum()
    }

    /// The field of a response, and its index there.
    pub(super) fn locate_response(&self, set: ResponseSet, mut index: usize) -> (&Field<'a>, usize) {
        for field in &self.fields {
            if index < field.count_responses(set) {
                return (field, index);
            }
            index -= field.count_responses(set);
        }
        unreachable!("response indices are below the count of their set")
    }

    /// The offset of a response, in the units of the data.
    pub(super) fn get_offset(&self, set: ResponseSet, index: usize) -> f64 {
        let (field, index) = self.locate_response(set, index);
        if set == ResponseSet::Columns { field.offsets[index] } else { 0.0 }
    }

    /// Splits each field into blocks of `get_size(field)` responses, rounded up to a multiple of [`LANE_COUNT`].
    pub(super) fn split_blocks(&self, set: ResponseSet, get_size: impl Fn(&Field) -> usize) -> Vec<ResponseBlock> {
        let (mut blocks, mut next) = (Vec::new(), 0);
        for (index, field) in self.fields.iter().enumerate() {
            for local in split_range(0..field.count_responses(set), get_size(field).max(1).next_multiple_of(LANE_COUNT))
            {
                blocks.push(ResponseBlock { field: index, global: next..next + local.len(), local });
                next = blocks[blocks.len() - 1].global.end;
            }
        }
        blocks
    }
}

/// Splits `range` into pieces of `size`, of which the last may be shorter.
pub(super) fn split_range(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |first| first..range.end.min(first + size))
}
