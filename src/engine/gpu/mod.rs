//! The GPU back end. Only this directory names wgpu.

mod adapter;
mod audit;
mod backend;
mod device;
mod kernels;
mod pool;
mod shaders;
mod stream;
mod timer;
mod upload;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) use adapter::choose_adapter;
pub use adapter::{Adapter, adapters};
pub(super) use backend::GpuBackend;
pub(super) use device::Gpu;
pub use stream::GpuActivity;

use crate::Error;

fn make_device_error(cause: impl std::fmt::Display) -> Error {
    Error::Device(cause.to_string().trim_end_matches('.').to_owned())
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
