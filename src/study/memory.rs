//! Refuses a corpus that cannot fit in memory, before it is read.

use sysinfo::System;

use super::corpus::Reference;
use super::scans::Scans;
use crate::{Error, Result};

/// Smaller studies are not checked: asking the system costs more than loading them.
const MIN_CHECKED_BYTES: u64 = 100_000_000;

/// A lower bound on the bytes of any fit: the scans in f32, the mean shape and, for each coordinate of the full and
/// the selected model, an estimate and a standard error for each column, the criterion and σ².
fn compute_lower_bound(scans: usize, vertices: usize, columns: usize) -> u64 {
    let (scans, vertices, columns) = (scans as u64, vertices as u64, columns as u64);
    3 * vertices * (4 * scans + 8 + 2 * 8 * (2 * columns + 2))
}

/// Whether the first and the last scan differ in vertex count. Scans out of correspondence are measured, not stored.
fn has_mixed_vertex_counts(scans: &Scans, first: &Reference) -> bool {
    Reference::at(scans, scans.len() - 1).is_ok_and(|last| last.mesh.vertices.len() != first.mesh.vertices.len())
}

/// [`check`] for a structure of which only volumes or areas are needed.
pub fn check_measured(scans: &Scans, first: &Reference) -> Result<()> {
    check(scans.len(), first.mesh.vertices.len(), 0)
        .or_else(|error| if has_mixed_vertex_counts(scans, first) { Ok(()) } else { Err(error) })
}

/// Fails if even the lower bound for these sizes exceeds the memory of the machine or container.
pub fn check(scans: usize, vertices: usize, columns: usize) -> Result<()> {
    let needed = compute_lower_bound(scans, vertices, columns);
    if needed < MIN_CHECKED_BYTES {
        return Ok(());
    }
    let Ok(mut system) = System::new() else { return Ok(()) };
    system.refresh_memory();
    let machine = system.total_memory();
    let capacity = system.cgroup_limits().map_or(machine, |limits| limits.total_memory.min(machine));
    if capacity == 0 || needed <= capacity {
        return Ok(());
    }
    Err(Error::input(format!(
        "{scans} scans of {vertices} vertices need {} of memory or more, but there is only {}; {REMEDY}",
        format_bytes(needed),
        format_bytes(capacity)
    )))
}

const REMEDY: &str = "fit one structure at a time, decimate the meshes, or use a larger machine";

/// Zeros whose pages are first touched by the threads that fill them; an error under a limit such as `ulimit -v`.
pub fn zeros(count: usize) -> Result<Vec<f32>> {
    Vec::<f32>::new().try_reserve_exact(count).map_err(|_| {
        let size = format_bytes(4 * count as u64);
        Error::input(format!("the coordinates need {size} of memory, which the system refuses; {REMEDY}"))
    })?;
    Ok(vec![0.0; count])
}

/// A size such as `160 MB` or `2.5 GB`.
pub fn format_bytes(bytes: u64) -> String {
    if bytes < 1_000_000_000 {
        format!("{:.0} MB", bytes as f64 / 1e6)
    } else {
        format!("{:.1} GB", bytes as f64 / 1e9)
    }
}
