//! Flipped sums and their statistics. The twin of `shaders/flip.wgsl` and `shaders/reduce.wgsl`.
//!
//! Six subjects' signs can fall in only 64 ways, and there are a thousand flips. So all 64 signed sums are tabulated
//! first, and a flip then costs one addition for every six subjects (the "four Russians" method).

use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};

use super::lanes::{Panel, Row};
use crate::engine::flips::WORD_BITS;
use crate::engine::kernels::FlipReduction;
use crate::engine::{FlipTotal, Signs};
use crate::math::dense::triangle;

/// Subjects in a table. The tables of one word of signs fit in the first-level cache together.
const TABLE_BITS: usize = 6;

type Tables<S> = [[f32x16<S>; 1 << TABLE_BITS]; WORD_BITS / TABLE_BITS];

#[inline(always)]
pub(super) fn sum_flipped_scores<S: Simd>(
    simd: S,
    signs: &Signs,
    flips: Range<usize>,
    scores: &Panel<f32>,
) -> Panel<f32> {
    let columns = scores.rows.chunks(signs.subject_count);
    let mut sums: Vec<Row<f32>> = Vec::with_capacity(columns.len() * flips.len());
    let mut tables: Tables<S> = [[f32x16::splat(simd, 0.0); _]; _];
    for column in columns {
        let first = sums.len();
        for (index, (scores, words)) in column.chunks(WORD_BITS).zip(signs.words.chunks(signs.count)).enumerate() {
            tabulate_sums(simd, scores, &mut tables);
            if index == 0 {
                for &word in &words[flips.clone()] {
                    sums.push(Row(sum_entries(&tables, word).into()));
                }
                continue;
            }
            for (sum, &word) in sums[first..].iter_mut().zip(&words[flips.clone()]) {
                sum.0 = (sum_entries(&tables, word) + f32x16::simd_from(simd, sum.0)).into();
            }
        }
    }
    Panel { rows: sums, response_count: scores.response_count }
}

/// The signed sum of the subjects of one `word`.
#[inline(always)]
fn sum_entries<S: Simd>(tables: &Tables<S>, word: u32) -> f32x16<S> {
    let mut sums =
        [tables[0][word as usize % (1 << TABLE_BITS)], tables[1][(word >> TABLE_BITS) as usize % (1 << TABLE_BITS)]];
    for index in 2..WORD_BITS / TABLE_BITS {
        sums[index % 2] += tables[index][(word >> (TABLE_BITS * index)) as usize % (1 << TABLE_BITS)];
    }
    sums[0] + sums[1]
}

/// Every signed sum of each six of these subjects, as the sum of two from three each.
#[inline(always)]
fn tabulate_sums<S: Simd>(simd: S, scores: &[Row<f32>], tables: &mut Tables<S>) {
    const HALF: usize = TABLE_BITS / 2;
    for (index, table) in tables.iter_mut().enumerate() {
        let mut halves = [[f32x16::splat(simd, 0.0); 1 << HALF]; 2];
        for (half, sums) in halves.iter_mut().enumerate() {
            for bit in 0..HALF {
                let row = scores.get(index * TABLE_BITS + half * HALF + bit).copied().unwrap_or_default();
                let score = f32x16::simd_from(simd, row.0);
                for entry in 0..1 << bit {
                    sums[entry | 1 << bit] = sums[entry] - score;
                    sums[entry] += score;
                }
            }
        }
        for high in 0..1 << HALF {
            for low in 0..1 << HALF {
                table[high << HALF | low] = halves[0][low] + halves[1][high];
            }
        }
    }
}

#[inline(always)]
pub(super) fn reduce_flips<S: Simd>(
    simd: S,
    reduction: &FlipReduction<Panel<f32>>,
    map_count: usize,
    totals: &mut [FlipTotal],
) -> Panel<f32> {
    // A constant rank unrolls the loops over the columns.
    match reduction.rank {
        1 => reduce_with_rank(simd, reduction, 1, map_count, totals),
        2 => reduce_with_rank(simd, reduction, 2, map_count, totals),
        3 => reduce_with_rank(simd, reduction, 3, map_count, totals),
        rank => reduce_with_rank(simd, reduction, rank, map_count, totals),
    }
}

#[inline(always)]
fn reduce_with_rank<S: Simd>(
    simd: S,
    reduction: &FlipReduction<Panel<f32>>,
    rank: usize,
    map_count: usize,
    totals: &mut [FlipTotal],
) -> Panel<f32> {
    let FlipReduction { factors, flips, sums, score_squares, mask, first_total, .. } = reduction;
    let (zero, flip_count) = (f32x16::splat(simd, 0.0), flips.len());
    let squares = f32x16::simd_from(simd, score_squares.rows[0].0);
    let is_included = f32x16::simd_from(simd, mask.rows[0].0).simd_gt(zero) & squares.simd_gt(zero);
    let scale = is_included.select((f32x16::splat(simd, rank as f32) / squares).sqrt(), zero);
    let mut maps = Panel::new(map_count, sums.response_count);
    let (factors, sums) =
        (factors[flips.start * triangle(rank)..].chunks_exact(triangle(rank)), &sums.rows[..rank * flip_count]);
    for (flip, (total, factor)) in totals[*first_total..][flips.clone()].iter_mut().zip(factors).enumerate() {
        let (mut z, mut square) = (zero, zero);
        for j in 0..rank {
            z = f32x16::simd_from(simd, sums[flip].0) * factor[triangle(j)];
            for k in 1..j + 1 {
                z = f32x16::simd_from(simd, sums[k * flip_count + flip].0).mul_add(factor[triangle(j) + k], z);
            }
            z *= scale;
            square = z.mul_add(z, square);
        }
        total.sum = total.sum.wrapping_add((square.reduce_sum() / FlipTotal::SUM_UNIT) as i64 as u64);
        let largest = square.reduce_max();
        total.maximum = if largest > total.maximum { largest } else { total.maximum };
        if let Some(map) = maps.rows.get_mut(flip) {
            map.0 = if rank == 1 { z } else { square.sqrt() }.into();
        }
    }
    maps
}
