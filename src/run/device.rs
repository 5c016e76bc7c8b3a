//! Decides whether a fit uses the GPU, and opens it while the meshes are read.

use std::cell::Cell;
use std::thread::JoinHandle;

use super::fit::FitOptions;
use crate::Result;
use crate::design::Design;
use crate::engine::{Device, Engine};

/// `auto` opens a GPU if the model stages would take longer than this on the CPU. That leaves room for opening it,
/// compiling the shaders, the upload and closing it.
const BREAK_EVEN_SECONDS: f64 = 3.0;

/// An engine that may be opening on another thread.
pub(super) struct PendingEngine<'a> {
    options: &'a FitOptions,
    opening: Cell<Option<JoinHandle<Result<Engine>>>>,
}

impl<'a> PendingEngine<'a> {
    pub fn new(options: &'a FitOptions) -> Self {
        Self { options, opening: Cell::new(None) }
    }

    /// Starts to open the GPU if it was asked for, or if a fit of `response_count` responses would gain from it.
    pub fn start_opening(&self, design: &Design, response_count: usize) {
        let FitOptions { device, adapter, .. } = self.options.clone();
        // The machine's cores count, and not `--threads`, which must not change a result.
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let is_worthwhile =
            estimate_cpu_seconds(self.options, design, response_count) > BREAK_EVEN_SECONDS * core_count as f64;
        if device == Device::Gpu || (device == Device::Auto && (is_worthwhile || adapter.is_some())) {
            let random_column_count = design.z.ncols();
            self.opening.set(Some(std::thread::spawn(move || {
                let engine = Engine::new(device, adapter.as_deref())?;
                engine.compile_shaders(random_column_count).map(|()| engine)
            })));
        }
    }

    /// The CPU back end, unless a GPU was being opened.
    pub fn wait_for_engine(&self) -> Result<Engine> {
        let join = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.opening.take().map_or_else(|| Ok(Engine::cpu()), join)
    }
}

impl Drop for PendingEngine<'_> {
    /// A driver may crash if the process exits while it starts.
    fn drop(&mut self) {
        _ = self.opening.take().map(JoinHandle::join);
    }
}

/// The time on one fast core of the work that a GPU takes over. It errs on the low side, where the CPU is chosen.
fn estimate_cpu_seconds(options: &FitOptions, design: &Design, response_count: usize) -> f64 {
    /// For each subject and response: all fits, their products for each pair of columns, and each flip of a column.
    const FIT_SECONDS: f64 = 2e-8;
    const PRODUCT_SECONDS: f64 = 6e-11;
    const FLIP_SECONDS: f64 = 5e-12;
    let is_modelled = |term: &&crate::design::Term| !options.shape.is_nuisance(term);
    let column_count = design.terms.iter().filter(is_modelled).map(|term| term.columns.len()).sum::<usize>() as f64;
    // Selection and the tests together flip each column about twice.
    let flip_count = 2.0 * column_count * options.shape.flips as f64;
    let seconds = FIT_SECONDS + PRODUCT_SECONDS * column_count * column_count + FLIP_SECONDS * flip_count;
    seconds * design.subjects.len() as f64 * response_count as f64
}
