//! Sends the scans to the device, which reduces them to summaries.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;

use super::kernels::{DeviceArray, GpuKernels, convert_words, count_workgroups};
use super::pool::BufferKind;
use super::shaders::Kernel;
use crate::Result;
use crate::engine::responses::{ResponseBlock, Values};
use crate::engine::{ResponseSet, Responses, SummarySpace};

/// Scans are sent in pieces of about this many bytes, of which this many are in flight.
const PIECE_BYTES: usize = 16 << 20;
const PIECES_IN_FLIGHT: usize = 3;

/// Uploads the scans of the columns of `block` once, and fills the summaries of each response set in `outputs`.
pub(super) fn project_scans(
    kernels: &GpuKernels,
    space: &Arc<SummarySpace>,
    responses: &Responses,
    block: &ResponseBlock,
    outputs: &[(ResponseSet, &DeviceArray)],
) -> Result<()> {
    let (gpu, field, columns) = (kernels.gpu, &responses.fields[block.field], &block.local);
    let shared = kernels.get_shared(space, |upload| {
        upload(&convert_words(space.chunks.iter().map(|chunk| chunk.start).chain([space.subject_count()])));
        upload(&convert_words(space.subjects.iter().flat_map(|own| {
            [own.scans.start, own.scans.len(), own.within_rows.start, own.within_rows.len(), own.first_weight]
        })));
        upload(&space.directions.iter().map(|&weight| (weight as f32).to_bits()).collect::<Vec<_>>());
    });
    let normals = field.normals.get(columns.start / 3..columns.end / 3).unwrap_or_default();
    let normals: Vec<[f32; 4]> = normals.iter().map(|normal| normal.cast().push(0.0).into()).collect();
    let normals = gpu.upload_values(BufferKind::Table, &normals);

    let (row_bytes, mut in_flight) = (4 * columns.len(), VecDeque::new());
    let (mut first_chunk, chunks) = (0, &space.chunks);
    while first_chunk < chunks.len() {
        let locate_scans = |end: &std::ops::Range<usize>| space.locate_scans(&(chunks[first_chunk].start..end.end));
        let chunk_count =
            chunks[first_chunk..].partition_point(|chunk| locate_scans(chunk).len() * row_bytes <= PIECE_BYTES).max(1);
        let scans = locate_scans(&chunks[first_chunk + chunk_count - 1]);
        let buffer = gpu.upload_bytes(BufferKind::Scans, scans.len() * row_bytes, |mut bytes| {
            let rows: Vec<_> = scans
                .clone()
                .filter_map(|scan| Some((scan, bytes.split_off(..row_bytes)?.into_chunks::<4>().0)))
                .collect();
            rows.into_par_iter().with_min_len((1 << 20) / row_bytes + 1).for_each(|(scan, mut row)| {
                let own = scan * field.offsets.len() + columns.start..scan * field.offsets.len() + columns.end;
                match &field.values {
                    Values::Single(values) => row.copy_from_slice(bytemuck::cast_slice(&values[own])),
                    Values::Double(values) => {
                        row.write_iter(values[own].iter().map(|&value| (value as f32).to_ne_bytes()))
                    }
                }
            });
        });
        for &(set, output) in outputs {
            let sizes = [output.response_count, output.stride(), first_chunk, chunk_count, scans.start, columns.len()];
            let parameters = convert_words(sizes.into_iter().chain([
                space.q,
                space.dimension(),
                (set == ResponseSet::Normals).into(),
            ]));
            let buffers: Vec<_> = shared.iter().chain([&normals, &buffer, &output.buffer]).collect();
            gpu.launch_kernel(
                Kernel::ProjectScans,
                &parameters,
                &buffers,
                count_workgroups(output.response_count, chunk_count),
            );
        }
        drop(buffer);
        in_flight.push_back(gpu.submit_commands()?);
        first_chunk += chunk_count;
        let finished_count = if first_chunk == chunks.len() {
            in_flight.len()
        } else {
            in_flight.len().saturating_sub(PIECES_IN_FLIGHT)
        };
        in_flight.drain(..finished_count).try_for_each(|submission| gpu.wait_for_submission(submission))?;
    }
    Ok(())
}
