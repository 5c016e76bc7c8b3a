//! Which adapters there are, and which one to use.

use wgpu::DeviceType;

use super::make_device_error;
use crate::Result;

/// A GPU, or a driver that imitates one on the CPU.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The driver's name for it.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub api: String,
    /// The driver and its version.
    pub driver: String,
    /// False for a software adapter.
    pub hardware: bool,
    /// Whether it is a card with its own memory.
    pub discrete: bool,
    pub(super) handle: wgpu::Adapter,
}

/// Every adapter, the most capable kind first.
pub fn adapters() -> Vec<Adapter> {
    // The drivers' validation layers are for debugging wgpu itself.
    let options = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        // An allocation past this percentage of the device's budget fails, and the corpus then streams.
        memory_budget_thresholds: wgpu::MemoryBudgetThresholds {
            for_resource_creation: Some(90),
            for_device_loss: None,
        },
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let mut handles = pollster::block_on(wgpu::Instance::new(options).enumerate_adapters(wgpu::Backends::PRIMARY));
    handles.sort_by_key(|handle| match handle.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    let describe = |handle: wgpu::Adapter| {
        let info = handle.get_info();
        Adapter {
            name: info.name,
            api: info.backend.to_string(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            hardware: info.device_type != DeviceType::Cpu,
            discrete: info.device_type == DeviceType::DiscreteGpu,
            handle,
        }
    };
    handles.into_iter().map(describe).collect()
}

/// The first adapter whose name contains `name`. Unless one is `required`, only a discrete GPU counts and none is no error.
pub(in crate::engine) fn choose_adapter(name: Option<&str>, required: bool) -> Result<Option<Adapter>> {
    let all = adapters();
    let pattern = name.unwrap_or_default().to_lowercase();
    let found =
        all.iter().find(|adapter| (required || adapter.discrete) && adapter.name.to_lowercase().contains(&pattern));
    match found {
        None if required && all.is_empty() => Err(make_device_error(
            "no adapter was found; install a Vulkan, Metal or DirectX 12 driver, or use --device cpu",
        )),
        None if required => {
            let names: Vec<&str> = all.iter().map(|adapter| adapter.name.as_str()).collect();
            Err(make_device_error(format!("no adapter has \"{pattern}\" in its name; there are: {}", names.join(", "))))
        }
        found => Ok(found.cloned()),
    }
}
