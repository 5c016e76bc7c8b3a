//! Chooses each kernel's instance for the processor, the precision and the number of random columns.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, Simd, SimdFloatElement, dispatch};

use super::lanes::{Lanes, Panel};
use super::{flip, invert, product, step, sweep};
use crate::Result;
use crate::engine::kernels::{
    FlipKernels, FlipReduction, Kernels, LANE_COUNT, RowProducts, SubjectOutput, Sweep, TableMode,
};
use crate::engine::scalar::{HostArray, Scalar};
use crate::engine::table::TablePart;
use crate::engine::{FlipTotal, Signs};

/// The kernels in the precision `T`.
#[derive(Clone, Copy)]
pub(in crate::engine) struct CpuKernels<T> {
    pub level: Level,
    precision: PhantomData<T>,
}

impl<T: Scalar> CpuKernels<T> {
    pub fn new(level: Level) -> Self {
        Self { level, precision: PhantomData }
    }
}

/// The first of the widest registers of `T`.
#[inline(always)]
pub(super) fn get_native_lanes<S: Simd, T: Scalar>(simd: S) -> Lanes<S, <T as SimdFloatElement>::Native<S>> {
    Lanes::new(simd, 0)
}

/// The first 512 bits of a row. Where those are several registers, their instructions overlap each other's latency.
#[inline(always)]
pub(super) fn get_wide_lanes<S: Simd, T: Scalar>(simd: S) -> Lanes<S, T::Wide<S>> {
    Lanes::new(simd, 0)
}

/// Calls a kernel that is generic over the number of random columns. Each instance is a function of its own.
macro_rules! dispatch_random_columns {
    ($level:expr, $get_lanes:ident, $module:ident :: $kernel:ident ($sweep:ident $(, $argument:expr)*)) => {
        match $sweep.objective.model.dimensions.q {
            1 => dispatch!($level, simd => $module::$kernel::<_, _, 1>($get_lanes::<_, T>(simd), $sweep $(, $argument)*)),
            2 => dispatch!($level, simd => $module::$kernel::<_, _, 2>($get_lanes::<_, T>(simd), $sweep $(, $argument)*)),
            _ => dispatch!($level, simd => $module::$kernel::<_, _, 3>($get_lanes::<_, T>(simd), $sweep $(, $argument)*)),
        }
    };
}

impl<T: Scalar> Kernels for CpuKernels<T> {
    type Scalar = T;
    type Array = Panel<T>;

    const IS_HOST: bool = true;

    fn compute_capacity(&self, _: usize) -> usize {
        LANE_COUNT
    }

    fn allocate_array(&self, row_count: usize, response_count: usize) -> Panel<T> {
        Panel::new(row_count, response_count)
    }

    fn upload_array(&self, row_count: usize, response_count: usize, fill: impl FnOnce(&mut HostArray<T>)) -> Panel<T> {
        let mut array = HostArray { values: vec![T::default(); row_count * LANE_COUNT], stride: LANE_COUNT };
        fill(&mut array);
        Panel { rows: array.values.as_chunks().0.iter().map(|&row| super::lanes::Row(row)).collect(), response_count }
    }

    fn read_rows(&self, ranges: &[(&Panel<T>, Range<usize>)]) -> Result<HostArray<T>> {
        let mut values = Vec::with_capacity(ranges.iter().map(|(_, rows)| rows.len()).sum());
        ranges.iter().for_each(|(panel, rows)| values.extend(panel.rows[rows.clone()].iter().map(|row| row.0)));
        Ok(HostArray { values: values.into_flattened(), stride: LANE_COUNT })
    }

    fn gather_responses(&self, sources: &[&Panel<T>], indices: &[usize]) -> Panel<T> {
        let mut gathered = Panel::new(sources[0].rows.len(), indices.len());
        for (lane, &index) in indices.iter().enumerate().take(LANE_COUNT) {
            for (to, from) in gathered.rows.iter_mut().zip(&sources[index / LANE_COUNT].rows) {
                to.0[lane] = from.0[index % LANE_COUNT];
            }
        }
        gathered
    }

    fn apply_table_part(&self, part: &Arc<TablePart>, mode: TableMode, input: &Panel<T>, output: &mut Panel<T>) {
        dispatch!(self.level, simd => product::apply_table(get_native_lanes::<_, T>(simd), part, mode, input, output));
    }

    fn multiply_rows(&self, products: &Arc<RowProducts>, left: &Panel<T>, right: &Panel<T>) -> Panel<T> {
        dispatch!(self.level, simd => product::multiply_rows(get_native_lanes::<_, T>(simd), products, left, right))
    }

    fn compute_weights(&self, sweep: &mut Sweep<Panel<T>>) {
        dispatch_random_columns!(self.level, get_native_lanes, sweep::compute_weights(sweep));
    }

    fn invert_system(&self, sweep: &mut Sweep<Panel<T>>) {
        dispatch!(self.level, simd => invert::invert_system(get_wide_lanes::<_, T>(simd), sweep));
    }

    fn sum_derivatives(&self, sweep: &mut Sweep<Panel<T>>, integrated: bool) {
        dispatch_random_columns!(self.level, get_native_lanes, sweep::sum_derivatives(sweep, integrated));
    }

    fn advance_descents(&self, sweep: &mut Sweep<Panel<T>>) {
        dispatch_random_columns!(self.level, get_native_lanes, step::advance_descents(sweep));
    }

    fn compute_subject_outputs(&self, sweep: &Sweep<Panel<T>>, kind: SubjectOutput, output: &mut Panel<T>) {
        dispatch_random_columns!(self.level, get_native_lanes, sweep::compute_subject_outputs(sweep, kind, output));
    }
}

impl FlipKernels for CpuKernels<f32> {
    type Totals = Vec<FlipTotal>;

    fn allocate_totals(&self, count: usize) -> Vec<FlipTotal> {
        vec![FlipTotal::default(); count]
    }

    fn read_totals(&self, totals: Vec<FlipTotal>) -> Result<Vec<FlipTotal>> {
        Ok(totals)
    }

    fn sum_flipped_scores(&self, signs: &Signs, flips: Range<usize>, scores: &Panel<f32>) -> Panel<f32> {
        dispatch!(self.level, simd => flip::sum_flipped_scores(simd, signs, flips, scores))
    }

    fn reduce_flips(
        &self,
        reduction: &FlipReduction<Panel<f32>>,
        map_count: usize,
        totals: &mut Vec<FlipTotal>,
    ) -> Panel<f32> {
        dispatch!(self.level, simd => flip::reduce_flips(simd, reduction, map_count, totals))
    }
}
