//! The device's own clock, read at both ends of each compute pass of a submission.

use std::collections::BTreeMap;

use wgpu::{Buffer, BufferUsages};

use super::Gpu;
use super::pool::BufferKind;
use crate::Result;

pub(super) struct Timer {
    queries: wgpu::QuerySet,
    resolved: Buffer,
    readback: Buffer,
    labels: Vec<&'static str>,
}

impl Timer {
    /// None if the device has no timestamps, or not enough for `pass_count`.
    pub fn new(gpu: &Gpu, pass_count: usize) -> Option<Self> {
        let (count, size) = (2 * pass_count as u32, 2 * pass_count * size_of::<u64>());
        let is_supported = gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        (is_supported && (1..=wgpu::QUERY_SET_MAX_QUERIES).contains(&count)).then(|| Self {
            queries: gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: Some("timestamps"),
                ty: wgpu::QueryType::Timestamp,
                count,
            }),
            resolved: gpu.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("timestamps"),
                usage: BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
                ..BufferKind::Readback.describe_buffer(size)
            }),
            readback: gpu.device.create_buffer(&BufferKind::Readback.describe_buffer(size)),
            labels: Vec::new(),
        })
    }

    pub fn time_pass(&mut self, label: &'static str) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = 2 * self.labels.len() as u32;
        self.labels.push(label);
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    pub fn resolve_queries(&self, encoder: &mut wgpu::CommandEncoder) {
        encoder.resolve_query_set(&self.queries, 0..2 * self.labels.len() as u32, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.readback, 0, self.resolved.size());
    }

    /// Waits for `submission`, and adds the time of each pass to its label's `totals`.
    pub fn add_seconds(
        self,
        gpu: &Gpu,
        submission: wgpu::SubmissionIndex,
        totals: &mut BTreeMap<&'static str, f64>,
    ) -> Result<()> {
        let ticks: Vec<[u64; 2]> = gpu.read_mapped(&self.readback, self.readback.size() as usize, submission)?;
        let seconds_per_tick = f64::from(gpu.queue.get_timestamp_period()) * 1e-9;
        for (label, [start, end]) in self.labels.into_iter().zip(ticks) {
            *totals.entry(label).or_default() += end.saturating_sub(start) as f64 * seconds_per_tick;
        }
        Ok(())
    }
}
