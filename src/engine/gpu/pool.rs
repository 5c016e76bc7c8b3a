//! Labelled GPU buffers, which return to a pool when they are dropped.

use std::sync::{Arc, Mutex};

use wgpu::{Buffer, BufferUsages};

use super::lock_mutex;

/// What a buffer holds. Each kind has its own label, usages and free list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BufferKind {
    /// Rows of one value for each response.
    Array,
    /// What all responses share.
    Table,
    Scans,
    Parameters,
    Readback,
}

impl BufferKind {
    pub fn describe_buffer(self, size: usize) -> wgpu::BufferDescriptor<'static> {
        let storage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let (label, usage) = match self {
            Self::Array => ("response array", storage | BufferUsages::COPY_SRC),
            Self::Table => ("design table", storage),
            Self::Scans => ("scans", storage),
            Self::Parameters => ("kernel parameters", BufferUsages::UNIFORM | BufferUsages::COPY_DST),
            Self::Readback => ("read-back", BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        wgpu::BufferDescriptor { label: Some(label), size: size as u64, usage, mapped_at_creation: false }
    }
}

/// The buffers that are not in use, oldest first.
#[derive(Default)]
pub(super) struct BufferPool {
    free: Vec<FreeBuffer>,
}

struct FreeBuffer {
    kind: BufferKind,
    buffer: Buffer,
    /// Whether commands that are not yet submitted may use it. A write from the host would overtake them.
    is_pending: bool,
}

impl BufferPool {
    /// Sizes are rounded up by at most an eighth, so that similar requests share buffers.
    pub fn round_size(size: usize) -> usize {
        size.max(1).next_multiple_of((size.next_power_of_two() / 16).max(1024))
    }

    /// The smallest free buffer of at least `size` bytes and at most twice that.
    pub fn take_buffer(&mut self, kind: BufferKind, size: usize, is_written_by_host: bool) -> Option<Buffer> {
        let is_suitable = |free: &FreeBuffer| {
            free.kind == kind
                && (size..=2 * size).contains(&(free.buffer.size() as usize))
                && !(free.is_pending && is_written_by_host)
        };
        let suitable = self.free.iter().enumerate().filter(|(_, free)| is_suitable(free));
        let (index, _) = suitable.min_by_key(|(_, free)| free.buffer.size())?;
        Some(self.free.remove(index).buffer)
    }

    /// Notes that all commands were submitted.
    pub fn mark_submitted(&mut self) {
        self.free.iter_mut().for_each(|free| free.is_pending = false);
    }

    /// Frees the oldest buffers until the others take at most `byte_limit`.
    pub fn trim_pool(&mut self, byte_limit: usize) {
        let mut bytes: usize = self.free.iter().map(|free| free.buffer.size() as usize).sum();
        self.free.retain(|free| {
            let is_kept = bytes <= byte_limit;
            bytes -= if is_kept { 0 } else { free.buffer.size() as usize };
            is_kept
        });
    }
}

/// A buffer that is in use.
pub(in crate::engine) struct PooledBuffer {
    pub(super) buffer: Buffer,
    pub(super) kind: BufferKind,
    pub(super) pool: Arc<Mutex<BufferPool>>,
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        lock_mutex(&self.pool).free.push(FreeBuffer { kind: self.kind, buffer: self.buffer.clone(), is_pending: true });
    }
}
