//! The engine against lme4, dense algebra and itself.

pub mod against_lme4;
mod back_ends;
pub mod cases;
#[cfg(target_os = "linux")]
mod driver_faults;
mod search;
