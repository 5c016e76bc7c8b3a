//! Fits mixed models and flips signs for many responses at once, on the CPU or the GPU.
//!
//! The notation is that of `docs/model.md`. An [`Engine`] takes the scans once, and returns a [`Corpus`] that holds
//! their summaries in the memory of its back end. A back end supplies a few kernels (`kernels.rs`). Everything else is
//! written once: the design's tables (`model/`), and the stages that chain the kernels (`stages/`).
#![expect(clippy::single_range_in_vec_init, reason = "a table takes a list of runs of rows, and most have one")]

mod backend;
mod cpu;
mod fit;
mod flips;
mod gpu;
mod kernels;
mod layout;
pub(crate) mod memory;
mod model;
mod objective;
mod point;
mod responses;
mod scalar;
mod space;
mod stages;
mod table;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use fearless_simd::{Level, Simd, SimdBase, dispatch};
use serde::{Deserialize, Serialize};

pub use backend::Corpus;
pub use cpu::{Information, Moments};
pub use fit::{Criterion, Details, Fits, Request, Status, WaldTest};
pub use flips::{FlipRequest, FlipStatistics, FlipTotal, ScoreMap, Signs};
pub use gpu::{Adapter, GpuActivity, adapters};
pub use model::Model;
pub use point::Variances;
pub use responses::{ResponseSet, Responses};
pub use space::SummarySpace;

use crate::{Error, Result};
use gpu::Gpu;

/// Where the coordinates are fitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// A discrete GPU if there is one and the study is large enough to gain from it, else the CPU
    #[default]
    Auto,
    /// The shaders, on any adapter, software included
    Gpu,
    /// SIMD code on all cores
    Cpu,
}

/// The processor, and perhaps a GPU.
pub struct Engine {
    level: Level,
    gpu: Option<Gpu>,
    /// Whether a failure of the GPU moves the work to the CPU instead of ending it.
    may_fall_back: bool,
    failure: OnceLock<String>,
    chunk_size: Option<usize>,
    gpu_memory_limit: Option<usize>,
    refit_count: AtomicUsize,
}

impl Engine {
    /// The CPU back end.
    pub fn cpu() -> Self {
        Self {
            level: Level::new(),
            gpu: None,
            may_fall_back: false,
            failure: OnceLock::new(),
            chunk_size: None,
            gpu_memory_limit: None,
            refit_count: AtomicUsize::new(0),
        }
    }

    /// Opens `device`. `adapter` picks, by a part of its name, among several adapters; `Auto` accepts an adapter that
    /// is not a discrete GPU only when it is named.
    pub fn new(device: Device, adapter: Option<&str>) -> Result<Self> {
        let mut engine = Self::cpu();
        if device == Device::Cpu {
            return Ok(engine);
        }
        engine.may_fall_back = device == Device::Auto;
        let required = device == Device::Gpu || adapter.is_some();
        if let Some(adapter) = gpu::choose_adapter(adapter, required)? {
            match Gpu::open_device(&adapter) {
                Ok(gpu) => engine.gpu = Some(gpu),
                Err(error) => engine.fall_back(error)?,
            }
        }
        Ok(engine)
    }

    /// Compiles the shaders for `random_column_count` now, so that [`Self::upload_responses`] need not.
    pub fn compile_shaders(&self, random_column_count: usize) -> Result<()> {
        let compiled = self.get_working_gpu().map_or(Ok(()), |gpu| gpu.compile_pipelines(random_column_count));
        compiled.or_else(|error| self.fall_back(error))
    }

    /// Hands the scans of a study to the back end.
    pub fn upload_responses<'a>(&'a self, space: &Arc<SummarySpace>, responses: Responses<'a>) -> Result<Corpus<'a>> {
        Corpus::new(self, space, responses)
    }

    /// Works on about `response_count` responses at a time, to bound memory. It changes no result.
    pub fn with_chunk(mut self, response_count: usize) -> Self {
        self.chunk_size = Some(response_count.max(1));
        self
    }

    /// Keeps at most `bytes` of summaries on the GPU, and streams the rest. It changes no result.
    pub fn with_gpu_memory_limit(mut self, bytes: usize) -> Self {
        self.gpu_memory_limit = Some(bytes);
        self
    }

    /// Uses no instructions wider than AVX2, to measure what an older processor would do.
    pub fn without_avx512(mut self) -> Self {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(avx2) = self.level.as_avx2() {
            self.level = Level::Avx2(avx2);
        }
        self
    }

    /// The back end in use, such as `cpu (512-bit SIMD)`.
    pub fn name(&self) -> String {
        fn count_bits<S: Simd>(_: S) -> usize {
            64 * <S::f64s as SimdBase<S>>::LEN
        }
        match self.get_working_gpu() {
            Some(gpu) => format!("gpu ({})", gpu.name),
            None => format!("cpu ({}-bit SIMD)", dispatch!(self.level, simd => count_bits(simd))),
        }
    }

    /// Why the work moved from the GPU to the CPU, if it did.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// How many fits the GPU has left to the CPU because f32 was not enough.
    pub fn refitted(&self) -> usize {
        self.refit_count.load(Ordering::Relaxed)
    }

    /// What the GPU has done since this was last called.
    pub fn take_gpu_activity(&self) -> Option<GpuActivity> {
        self.gpu.as_ref().map(Gpu::take_activity)
    }

    /// Starts or stops filling [`GpuActivity::kernel_seconds`], which slows the GPU down.
    pub fn measure_kernels(&self, is_enabled: bool) {
        self.gpu.iter().for_each(|gpu| gpu.measure_kernels(is_enabled));
    }

    /// Destroys the GPU device after `submission_count` more submissions, as a driver reset would, to test that case.
    pub fn lose_device_after(&self, submission_count: usize) {
        self.gpu.iter().for_each(|gpu| gpu.lose_device_after(submission_count));
    }

    fn get_working_gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref().filter(|_| self.failure.get().is_none())
    }

    fn fall_back(&self, error: Error) -> Result<()> {
        match error {
            Error::Device(cause) if !self.may_fall_back => {
                Err(Error::Device(format!("{cause}; --device cpu fits without it")))
            }
            error => {
                self.failure.get_or_init(|| error.to_string());
                Ok(())
            }
        }
    }
}
