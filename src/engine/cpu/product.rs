//! Products with tables, and between rows. The twin of `shaders/table.wgsl` and `shaders/multiply.wgsl`.

use fearless_simd::Simd;

use super::lanes::{Lanes, Panel, Row, Vector};
use crate::engine::kernels::{RowProducts, TableMode};
use crate::engine::scalar::Scalar;
use crate::engine::table::{BLOCK_ROWS, TablePart};

const HALF: usize = BLOCK_ROWS / 2;

#[inline(always)]
pub(super) fn apply_table<S: Simd, V: Vector<S>>(
    lanes: Lanes<S, V>,
    part: &TablePart,
    mode: TableMode,
    input: &Panel<V::Element>,
    output: &mut Panel<V::Element>,
) {
    let weights: &[[V::Element; BLOCK_ROWS]] = V::Element::get_values(&part.weights).as_chunks().0;
    for block in &part.blocks {
        let (input_rows, weights) = (&part.input_rows[block.entries.clone()], &weights[block.entries.clone()]);
        let mut tile = Tile { input_rows, weights, mode, input: &input.rows, output: &mut output.rows };
        // Eight sums at a time fill the pipelines, and leave registers for the operands.
        if Lanes::<S, V>::COUNT > 1 {
            for index in (0..input.response_count.div_ceil(V::LEN)).step_by(2) {
                let pair = [Lanes::<S, V>::new(lanes.simd, index), Lanes::new(lanes.simd, index + 1)];
                for (half, rows) in block.rows().chunks(HALF).enumerate() {
                    tile.multiply_tile::<S, V, HALF, 2>(pair, rows, half % 2 * HALF);
                }
            }
        } else if block.rows().len() > HALF {
            tile.multiply_tile::<S, V, BLOCK_ROWS, 1>([lanes], block.rows(), 0);
        } else {
            tile.multiply_tile::<S, V, HALF, 1>([lanes], block.rows(), 0);
        }
    }
}

/// The operands of one block of a table.
struct Tile<'a, T> {
    input_rows: &'a [u32],
    weights: &'a [[T; BLOCK_ROWS]],
    mode: TableMode,
    input: &'a [Row<T>],
    output: &'a mut [Row<T>],
}

impl<T: Scalar> Tile<'_, T> {
    /// Computes `rows`, whose weights start at `first_slot`, in `WIDTH` registers each.
    #[inline(always)]
    fn multiply_tile<S: Simd, V: Vector<S, Element = T>, const ROWS: usize, const WIDTH: usize>(
        &mut self,
        lanes: [Lanes<S, V>; WIDTH],
        rows: &[usize],
        first_slot: usize,
    ) {
        let sums = match self.mode {
            TableMode::SumSquares => self.sum_entries::<S, V, ROWS, WIDTH, true>(lanes, first_slot),
            _ => self.sum_entries::<S, V, ROWS, WIDTH, false>(lanes, first_slot),
        };
        for slot in 0..ROWS {
            let Some(&row) = rows.get(slot) else { break };
            for index in 0..WIDTH {
                let mut sum = sums[slot][index];
                if self.mode == TableMode::Accumulate {
                    sum += lanes[index].load_vector(&self.output[row]);
                }
                lanes[index].store_vector(&mut self.output[row], sum);
            }
        }
    }

    #[inline(always)]
    fn sum_entries<S: Simd, V: Vector<S, Element = T>, const ROWS: usize, const WIDTH: usize, const SQUARED: bool>(
        &self,
        lanes: [Lanes<S, V>; WIDTH],
        first_slot: usize,
    ) -> [[V; WIDTH]; ROWS] {
        let mut sums = [[lanes[0].make_constant(0.0); WIDTH]; ROWS];
        for (&input_row, weights) in self.input_rows.iter().zip(self.weights) {
            let row = &self.input[input_row as usize];
            for index in 0..WIDTH {
                let value = lanes[index].load_vector(row);
                let value = if SQUARED { value * value } else { value };
                for slot in 0..ROWS {
                    sums[slot][index] = value.mul_add(weights[first_slot + slot], sums[slot][index]);
                }
            }
        }
        sums
    }
}

#[inline(always)]
pub(super) fn multiply_rows<S: Simd, V: Vector<S>>(
    lanes: Lanes<S, V>,
    products: &RowProducts,
    left: &Panel<V::Element>,
    right: &Panel<V::Element>,
) -> Panel<V::Element> {
    let mut output = Panel::new(products.first_rows.len(), left.response_count);
    for (row, &[first_left, first_right]) in output.rows.iter_mut().zip(&products.first_rows) {
        let mut sums = [lanes.make_constant(0.0); crate::engine::kernels::LANE_COUNT];
        for k in 0..products.depth {
            let left = &left.rows[first_left as usize + k * products.strides[0]];
            let right = &right.rows[first_right as usize + k * products.strides[1]];
            for index in 0..Lanes::<S, V>::COUNT {
                let own = Lanes::<S, V>::new(lanes.simd, index);
                sums[index] = own.load_vector(left).mul_add(own.load_vector(right), sums[index]);
            }
        }
        for index in 0..Lanes::<S, V>::COUNT {
            Lanes::<S, V>::new(lanes.simd, index).store_vector(row, sums[index]);
        }
    }
    output
}
