//! The commands of all threads in one order, submitted when a result is read.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use bytemuck::Pod;
use wgpu::{Buffer, SubmissionIndex};

use super::pool::{BufferKind, PooledBuffer};
use super::shaders::Kernel;
use super::timer::Timer;
use super::{Gpu, lock_mutex, make_device_error};
use crate::Result;

/// The bytes of one launch's uniform: WebGPU's default alignment.
const PARAMETER_BYTES: usize = 256;

/// What the GPU has been asked to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuActivity {
    /// Kernel launches.
    pub dispatch_count: usize,
    /// Submissions, most of which end in a read-back.
    pub submission_count: usize,
    /// Bytes of scans that were sent to the device.
    pub scan_bytes: usize,
    /// Bytes of the design's tables and of signs.
    pub table_bytes: usize,
    /// All other bytes that were sent: the starts of descents, masks, indices and parameters.
    pub other_bytes: usize,
    /// Bytes that were read back.
    pub readback_bytes: usize,
    /// The time in each kernel by the device's own clock, while that is [measured](crate::engine::Engine::measure_kernels).
    pub kernel_seconds: BTreeMap<&'static str, f64>,
}

enum Command {
    Launch { kernel: Kernel, buffers: Vec<Buffer>, parameter_offset: u32, workgroups: [u32; 3] },
    Copy { source: Buffer, bytes: Range<u64>, destination: Buffer, offset: u64 },
}

#[derive(Default)]
pub(super) struct Stream {
    commands: Vec<Command>,
    parameters: Vec<u8>,
    activity: GpuActivity,
    measures_kernels: bool,
    submissions_until_loss: Option<usize>,
}

impl Gpu {
    pub fn take_activity(&self) -> GpuActivity {
        std::mem::take(&mut lock_mutex(&self.stream).activity)
    }

    pub fn measure_kernels(&self, is_enabled: bool) {
        lock_mutex(&self.stream).measures_kernels = is_enabled;
    }

    pub fn lose_device_after(&self, submission_count: usize) {
        lock_mutex(&self.stream).submissions_until_loss = Some(submission_count);
    }

    /// A buffer whose first `size` bytes `fill` writes.
    pub(super) fn upload_bytes(
        &self,
        kind: BufferKind,
        size: usize,
        fill: impl FnOnce(wgpu::WriteOnly<[u8]>),
    ) -> PooledBuffer {
        let pooled = self.allocate_buffer(kind, size, true);
        if let Some(size) = wgpu::BufferSize::new(size as u64).filter(|_| self.check_failure().is_ok())
            && let Some(mut view) = self.queue.write_buffer_with(&pooled.buffer, 0, size)
        {
            fill(view.slice(..));
        }
        let activity = &mut lock_mutex(&self.stream).activity;
        *match kind {
            BufferKind::Scans => &mut activity.scan_bytes,
            BufferKind::Table => &mut activity.table_bytes,
            _ => &mut activity.other_bytes,
        } += size;
        pooled
    }

    pub(super) fn upload_values<T: Pod>(&self, kind: BufferKind, values: &[T]) -> PooledBuffer {
        self.upload_bytes(kind, size_of_val(values), |mut bytes| bytes.copy_from_slice(bytemuck::cast_slice(values)))
    }

    /// Queues a kernel. `buffers` are its storage bindings, in order.
    pub(super) fn launch_kernel(
        &self,
        kernel: Kernel,
        parameters: &[u32],
        buffers: &[&PooledBuffer],
        workgroups: [usize; 3],
    ) {
        if workgroups.contains(&0) {
            return;
        }
        let stream = &mut *lock_mutex(&self.stream);
        let parameter_offset = stream.parameters.len();
        stream.parameters.extend(bytemuck::cast_slice(parameters));
        stream.parameters.resize(parameter_offset + PARAMETER_BYTES, 0);
        stream.commands.push(Command::Launch {
            kernel,
            buffers: buffers.iter().map(|pooled| pooled.buffer.clone()).collect(),
            parameter_offset: parameter_offset as u32,
            workgroups: workgroups.map(|count| count as u32),
        });
    }

    /// Queues a copy of these `bytes` of `source` to `offset` in `destination`.
    pub(super) fn copy_bytes(
        &self,
        source: &PooledBuffer,
        bytes: Range<usize>,
        destination: &PooledBuffer,
        offset: usize,
    ) {
        let (source, destination, offset) = (source.buffer.clone(), destination.buffer.clone(), offset as u64);
        let copy = Command::Copy { source, bytes: bytes.start as u64..bytes.end as u64, destination, offset };
        lock_mutex(&self.stream).commands.extend((!bytes.is_empty()).then_some(copy));
    }

    /// Runs all queued commands, and returns the given bytes of each buffer, one range after another.
    pub(super) fn read_values<T: Pod>(&self, ranges: &[(&PooledBuffer, Range<usize>)]) -> Result<Vec<T>> {
        let size: usize = ranges.iter().map(|(_, bytes)| bytes.len()).sum();
        let (staging, mut offset) = (self.allocate_buffer(BufferKind::Readback, size, false), 0);
        for (source, bytes) in ranges {
            self.copy_bytes(source, bytes.clone(), &staging, offset);
            offset += bytes.len();
        }
        let submission = self.submit_commands()?;
        lock_mutex(&self.stream).activity.readback_bytes += size;
        self.read_mapped(&staging.buffer, size, submission)
    }

    /// The first `size` bytes of a mappable `buffer`, once `submission` has finished.
    pub(super) fn read_mapped<T: Pod>(
        &self,
        buffer: &Buffer,
        size: usize,
        submission: SubmissionIndex,
    ) -> Result<Vec<T>> {
        let (sender, receiver) = std::sync::mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        self.wait_for_submission(submission)?;
        // The callback has run, or another thread's poll is about to run it.
        let mapped = receiver.recv_timeout(std::time::Duration::from_secs(10));
        self.check_failure()?;
        mapped.map_err(make_device_error)?.map_err(make_device_error)?;
        let values = bytemuck::cast_slice(&buffer.get_mapped_range(..).map_err(make_device_error)?[..size]).to_vec();
        buffer.unmap();
        Ok(values)
    }

    pub(super) fn submit_commands(&self) -> Result<SubmissionIndex> {
        let stream = &mut *lock_mutex(&self.stream);
        let (commands, parameters) = (std::mem::take(&mut stream.commands), std::mem::take(&mut stream.parameters));
        self.check_failure()?;
        let uniforms = self.allocate_buffer(BufferKind::Parameters, parameters.len(), true);
        self.queue.write_buffer(&uniforms.buffer, 0, &parameters);
        let launch_count = parameters.len() / PARAMETER_BYTES;
        let mut timer = if stream.measures_kernels { Timer::new(self, launch_count) } else { None };
        let mut encoder = self.device.create_command_encoder(&Default::default());
        #[expect(clippy::mutable_key_type, reason = "a buffer is hashed by its identity")]
        let mut bind_groups = HashMap::new();
        let is_one_pass = |first: &Command, second: &Command| {
            matches!((first, second), (Command::Launch { .. }, Command::Launch { .. })) && !stream.measures_kernels
        };
        for run in commands.chunk_by(is_one_pass) {
            let timestamp_writes = match &run[0] {
                Command::Copy { source, bytes, destination, offset } => {
                    encoder.copy_buffer_to_buffer(source, bytes.start, destination, *offset, bytes.end - bytes.start);
                    continue;
                }
                Command::Launch { kernel, .. } => {
                    timer.as_mut().map(|timer| timer.time_pass(kernel.describe_kernel().name))
                }
            };
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for command in run {
                let Command::Launch { kernel, buffers, parameter_offset, workgroups: [x, y, z] } = command else {
                    continue;
                };
                let pipeline = self.get_pipeline(*kernel);
                let create = || self.create_bind_group(*kernel, &pipeline.layout, &uniforms.buffer, buffers);
                pass.set_pipeline(&pipeline.pipeline);
                pass.set_bind_group(
                    0,
                    &*bind_groups.entry((kernel, buffers)).or_insert_with(create),
                    &[*parameter_offset],
                );
                pass.dispatch_workgroups(*x, *y, *z);
            }
        }
        timer.iter().for_each(|timer| timer.resolve_queries(&mut encoder));
        match &mut stream.submissions_until_loss {
            Some(0) => self.device.destroy(),
            Some(remaining) => *remaining -= 1,
            None => {}
        }
        let submission = self.queue.submit([encoder.finish()]);
        drop(uniforms);
        lock_mutex(&self.pool).mark_submitted();
        stream.activity.dispatch_count += launch_count;
        stream.activity.submission_count += 1;
        stream.activity.other_bytes += parameters.len();
        self.check_failure()?;
        let submission = submission.ok_or_else(|| make_device_error("the driver refused a submission"))?;
        if let Some(timer) = timer {
            timer.add_seconds(self, submission.clone(), &mut stream.activity.kernel_seconds)?;
        }
        Ok(submission)
    }

    fn create_bind_group(
        &self,
        kernel: Kernel,
        layout: &wgpu::BindGroupLayout,
        uniforms: &Buffer,
        buffers: &[Buffer],
    ) -> wgpu::BindGroup {
        let uniform =
            wgpu::BufferBinding { buffer: uniforms, offset: 0, size: wgpu::BufferSize::new(PARAMETER_BYTES as u64) };
        let resources =
            [wgpu::BindingResource::Buffer(uniform)].into_iter().chain(buffers.iter().map(Buffer::as_entire_binding));
        let entries: Vec<_> =
            resources.zip(0..).map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }).collect();
        let label = Some(kernel.describe_kernel().name);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label, layout, entries: &entries })
    }
}
