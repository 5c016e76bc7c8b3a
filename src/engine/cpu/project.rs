//! From scans to summaries, in f64. The twin of `shaders/project.wgsl`.

use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};

use super::lanes::{Lanes, Panel, Row};
use crate::engine::kernels::LANE_COUNT;
use crate::engine::responses::{Field, Values};
use crate::engine::{ResponseSet, Responses, SummarySpace};

/// The number of scans by which loads are announced in advance.
const PREFETCH_DISTANCE: usize = 6;

/// The summaries of the responses with these `indices`, in batches of [`LANE_COUNT`].
pub(super) fn project_scans(
    level: Level,
    space: &SummarySpace,
    responses: &Responses,
    set: ResponseSet,
    indices: &[usize],
) -> Vec<Panel<f64>> {
    // Runs of neighbours in one field and one batch: the field, the first response there, the position and the count.
    let mut runs: Vec<(&Field, usize, usize, usize)> = Vec::new();
    for (position, &index) in indices.iter().enumerate() {
        let (field, local) = responses.locate_response(set, index);
        match runs.last_mut() {
            Some((_, first, _, count))
                if position % LANE_COUNT > 0 && indices[position - 1] + 1 == index && *first + *count == local =>
            {
                *count += 1;
            }
            _ => runs.push((field, local, position, 1)),
        }
    }
    let mut panels: Vec<Panel<f64>> =
        indices.chunks(LANE_COUNT).map(|own| Panel::new(space.row_count(), own.len())).collect();
    let mut scans: Vec<Row<f64>> = Vec::new();
    dispatch!(level, simd => {
        for (chunk, subjects) in space.chunks.iter().enumerate() {
            for subject in subjects.clone() {
                let own = space.subjects[subject].scans.clone();
                scans.resize(scans.len().max(own.len() * panels.len()), Row::default());
                for scan in own.clone() {
                    for &(field, first, position, count) in &runs {
                        let row = &mut scans[position / LANE_COUNT * own.len() + scan - own.start].0[position % LANE_COUNT..][..count];
                        match &field.values {
                            Values::Single(values) => load_values(field, set, &values[scan * field.offsets.len()..], first, row),
                            Values::Double(values) => load_values(field, set, &values[scan * field.offsets.len()..], first, row),
                        }
                    }
                }
                for (index, panel) in panels.iter_mut().enumerate() {
                    project_subject(simd, space, subject, chunk, &scans[index * own.len()..][..own.len()], &mut panel.rows);
                }
            }
            for panel in &mut panels {
                panel.rows[space.dimension() + chunk].0.iter_mut().for_each(|squares| *squares = squares.sqrt());
            }
        }
    });
    panels
}

/// Each scan is a cache miss that the processor cannot predict, so this requests `values` before they are needed.
#[inline(always)]
fn prefetch_values<T>(values: Option<&[T]>) {
    #[cfg(target_arch = "x86_64")]
    for line in values.unwrap_or_default().chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, and it has no effect but on the cache.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) };
    }
    _ = values;
}

/// Fills `row` with the responses from `first` on, in the scan at the start of `scan`.
#[inline(always)]
fn load_values<T: Copy + Into<f64>>(field: &Field, set: ResponseSet, scan: &[T], first: usize, row: &mut [f64]) {
    let width = if set == ResponseSet::Normals { 3 } else { 1 };
    let later = PREFETCH_DISTANCE * field.offsets.len() + width * first;
    prefetch_values(scan.get(later..later + width * row.len()));
    match (set, <&mut [f64; LANE_COUNT]>::try_from(&mut *row)) {
        (ResponseSet::Columns, Ok(row)) => {
            let values = &scan[first..][..LANE_COUNT];
            for lane in 0..LANE_COUNT {
                row[lane] = values[lane].into();
            }
        }
        (ResponseSet::Columns, Err(_)) => row.iter_mut().zip(&scan[first..]).for_each(|(to, &from)| *to = from.into()),
        (ResponseSet::Normals, _) => {
            for ((to, &[x, y, z]), normal) in
                row.iter_mut().zip(scan[3 * first..].as_chunks().0).zip(&field.normals[first..])
            {
                *to = normal.x * x.into() + normal.y * y.into() + normal.z * z.into();
            }
        }
    }
}

/// Writes a subject's rows of `summary`, and adds the squares that they leave out to the row of its `chunk`.
#[inline(always)]
fn project_subject<S: Simd>(
    simd: S,
    space: &SummarySpace,
    subject: usize,
    chunk: usize,
    scans: &[Row<f64>],
    summary: &mut [Row<f64>],
) {
    const HALVES: usize = LANE_COUNT / 8;
    let lanes: [Lanes<S, f64x8<S>>; HALVES] = [Lanes::new(simd, 0), Lanes::new(simd, 1)];
    let (basis, zero) = (&space.subjects[subject], [f64x8::splat(simd, 0.0); HALVES]);
    let directions = &space.directions[basis.first_weight..];
    let ranges = [subject * space.q..(subject + 1) * space.q, basis.within_rows.clone()];
    let mut first_weight = 0;
    for rows in &ranges {
        for row in &mut summary[rows.clone()] {
            let mut sums = zero;
            for (scan, &weight) in scans.iter().zip(&directions[first_weight..]) {
                for half in 0..HALVES {
                    sums[half] = lanes[half].load_vector(scan).mul_add(weight, sums[half]);
                }
            }
            for half in 0..HALVES {
                lanes[half].store_vector(row, sums[half]);
            }
            first_weight += scans.len();
        }
    }
    let (own_rows, mut squares) = ([&summary[ranges[0].clone()], &summary[ranges[1].clone()]], zero);
    for (index, scan) in scans.iter().enumerate() {
        let (mut residuals, mut weight_index) = ([lanes[0].load_vector(scan), lanes[1].load_vector(scan)], index);
        for rows in own_rows {
            for row in rows {
                for half in 0..HALVES {
                    residuals[half] =
                        (-lanes[half].load_vector(row)).mul_add(directions[weight_index], residuals[half]);
                }
                weight_index += scans.len();
            }
        }
        for half in 0..HALVES {
            squares[half] = residuals[half].mul_add(residuals[half], squares[half]);
        }
    }
    let total = &mut summary[space.dimension() + chunk];
    for half in 0..HALVES {
        lanes[half].store_vector(total, lanes[half].load_vector(total) + squares[half]);
    }
}
