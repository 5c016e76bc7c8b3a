//! The summaries of one block of responses, kept in f32 between stages.

use std::borrow::Borrow;
use std::sync::{Mutex, OnceLock};

use fearless_simd::Level;

use super::lanes::{Panel, Row};
use crate::engine::kernels::LANE_COUNT;

pub(super) struct SummaryCache {
    /// One empty buffer for each panel. They are allocated before any stage runs, because long-lived allocations
    /// between a stage's temporary ones fragment the heap. Their pages become resident only when they are filled.
    buffers: Mutex<Vec<Vec<Row<f32>>>>,
    panels: OnceLock<Vec<Panel<f32>>>,
}

impl SummaryCache {
    pub fn new(row_count: usize, response_count: usize) -> Self {
        let buffers = (0..response_count.div_ceil(LANE_COUNT)).map(|_| Vec::with_capacity(row_count)).collect();
        Self { buffers: Mutex::new(buffers), panels: OnceLock::new() }
    }

    /// The cached panels. The first call converts them from the result of `project`.
    pub fn get_or_insert_with<P: Borrow<[Panel<f64>]>>(
        &self,
        level: Level,
        project: impl FnOnce() -> P,
    ) -> &[Panel<f32>] {
        self.panels.get_or_init(|| {
            let buffers = std::mem::take(&mut *self.buffers.lock().expect("no thread panics while it holds the lock"));
            project().borrow().iter().zip(buffers).map(|(panel, rows)| panel.convert_values_into(level, rows)).collect()
        })
    }
}
