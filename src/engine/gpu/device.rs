//! A GPU device: its pipelines, its buffers and its failures.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;

use super::pool::{BufferKind, BufferPool, PooledBuffer};
use super::shaders::Kernel;
use super::stream::Stream;
use super::{Adapter, lock_mutex, make_device_error};
use crate::Result;

/// A device is hung if a submission takes longer than this. A software adapter gets longer.
const HARDWARE_TIMEOUT: Duration = Duration::from_mins(1);
const SOFTWARE_TIMEOUT: Duration = Duration::from_mins(20);

/// Free buffers are kept up to this many bytes, unless a corpus reserves another amount.
const DEFAULT_POOL_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub(in crate::engine) struct Gpu {
    pub name: String,
    /// The most bytes of a storage buffer.
    pub(super) binding_limit: usize,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) stream: Mutex<Stream>,
    pub(super) pool: Arc<Mutex<BufferPool>>,
    pub(super) pool_bytes: Mutex<usize>,
    pipelines: Mutex<HashMap<Kernel, Pipeline>>,
    timeout: Duration,
    /// The first failure. Nothing that is read after it can be trusted.
    failure: Arc<OnceLock<String>>,
}

impl Gpu {
    /// Asks for WebGPU's default limits, apart from larger buffers where the adapter has them.
    pub fn open_device(adapter: &Adapter) -> Result<Self> {
        let available = adapter.handle.limits();
        let binding_limit = available.max_storage_buffer_binding_size.min(available.max_buffer_size).min(1 << 30);
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("longshape"),
            required_features: adapter.handle.features() & wgpu::Features::TIMESTAMP_QUERY,
            required_limits: wgpu::Limits {
                max_storage_buffer_binding_size: binding_limit,
                max_buffer_size: available.max_buffer_size,
                ..wgpu::Limits::default()
            },
            ..Default::default()
        };
        let (device, queue) =
            pollster::block_on(adapter.handle.request_device(&descriptor)).map_err(make_device_error)?;
        let failure = Arc::new(OnceLock::new());
        let (uncaptured, lost) = (Arc::clone(&failure), Arc::clone(&failure));
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            _ = uncaptured.set(match error {
                wgpu::Error::OutOfMemory { .. } => "the device is out of memory".into(),
                error => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
            });
        }));
        device.set_device_lost_callback(move |_, detail| {
            _ = lost.set(if detail.is_empty() || detail.contains("is lost") {
                "the device was lost".into()
            } else {
                format!("the device was lost ({detail})")
            });
        });
        Ok(Self {
            name: adapter.name.clone(),
            binding_limit: binding_limit as usize,
            device,
            queue,
            stream: Mutex::default(),
            pool: Arc::default(),
            pool_bytes: Mutex::new(DEFAULT_POOL_BYTES),
            pipelines: Mutex::default(),
            timeout: if adapter.hardware { HARDWARE_TIMEOUT } else { SOFTWARE_TIMEOUT },
            failure,
        })
    }

    pub(super) fn check_failure(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(make_device_error(cause)))
    }

    pub(super) fn record_failure(&self, cause: impl std::fmt::Display) {
        self.failure.get_or_init(|| cause.to_string());
    }

    /// Compiles the kernels for `q` random columns, in parallel.
    pub fn compile_pipelines(&self, q: usize) -> Result<()> {
        std::thread::scope(|scope| {
            for kernel in Kernel::list_kernels(q.max(1)) {
                scope.spawn(move || self.get_pipeline(kernel));
            }
        });
        self.check_failure()
    }

    pub(super) fn get_pipeline(&self, kernel: Kernel) -> Pipeline {
        if let Some(pipeline) = lock_mutex(&self.pipelines).get(&kernel) {
            return pipeline.clone();
        }
        let description = kernel.describe_kernel();
        let label = Some(description.name);
        let describe_binding = |binding: usize| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match binding {
                    0 => wgpu::BufferBindingType::Uniform,
                    _ => wgpu::BufferBindingType::Storage { read_only: binding <= description.input_count },
                },
                has_dynamic_offset: binding == 0,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..=description.input_count + description.output_count).map(describe_binding).collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let source =
            wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(description.build_source().into()) };
        // A counter in every loop would keep drivers from unrolling the small ones.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of these shaders counts up to a fixed bound, and bounds checks stay on.
        let module = unsafe { self.device.create_shader_module_trusted(source, checks) };
        let pipeline_layout =
            wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&pipeline_layout)),
            module: &module,
            entry_point: label,
            // No result depends on workgroup memory that was not written.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        lock_mutex(&self.pipelines).entry(kernel).or_insert(Pipeline { pipeline, layout }).clone()
    }

    /// A buffer of at least `size` bytes, with unspecified contents.
    pub(super) fn allocate_buffer(&self, kind: BufferKind, size: usize, is_written_by_host: bool) -> PooledBuffer {
        let limit = if kind == BufferKind::Readback { usize::MAX } else { self.binding_limit };
        if size > limit {
            self.record_failure(format_args!(
                "this study needs a buffer of {size} bytes, and {} allows {limit}",
                self.name
            ));
        }
        let size = BufferPool::round_size(size).min(limit);
        let reused = lock_mutex(&self.pool).take_buffer(kind, size, is_written_by_host);
        let buffer = reused.unwrap_or_else(|| {
            lock_mutex(&self.pool).trim_pool(*lock_mutex(&self.pool_bytes));
            self.device.create_buffer(&kind.describe_buffer(size))
        });
        PooledBuffer { buffer, kind, pool: Arc::clone(&self.pool) }
    }

    /// A new buffer for an array, unless the device's memory budget has no room for it.
    pub(super) fn try_create_buffer(&self, size: usize) -> Option<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(&BufferKind::Array.describe_buffer(size));
        pollster::block_on(scope.pop()).is_none().then_some(buffer)
    }

    /// Waits until `submission` has finished, the device has failed, or the timeout has passed.
    pub(super) fn wait_for_submission(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check_failure()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(self.timeout) };
        match catch_panic(|| self.device.poll(wait)) {
            Some(Ok(_)) => {}
            Some(Err(wgpu::PollError::Timeout)) => {
                self.record_failure(format_args!("the device did not respond within {} s", self.timeout.as_secs()));
            }
            Some(Err(error)) => self.record_failure(error),
            None => self.record_failure("the device was lost"),
        }
        self.check_failure()
    }
}

impl Drop for Gpu {
    /// Dropping the last handle of a queue waits for the device without a timeout, so a failed one is leaked.
    fn drop(&mut self) {
        if self.failure.get().is_some() {
            std::mem::forget((self.queue.clone(), self.device.clone()));
        }
    }
}

/// wgpu's `poll` panics when the driver reports a lost device. This catches that, and keeps it off the terminal; the
/// program's own hook still receives every other panic.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING.get() {
                previous(info);
            }
        }));
    });
    IS_CATCHING.set(true);
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    IS_CATCHING.set(false);
    result
}
