//! `check`: everything that a fit verifies, without fitting.

use super::fit::FitOptions;
use crate::engine::{Device, Engine};
use crate::mesh::Mesh;
use crate::shape::Analysis;
use crate::study::{Measures, Response, Study};
use crate::table::Table;
use crate::{Observer, Result, Silent};

/// The resident part of the executable, and of each thread's stack.
const PROGRAM_BYTES: usize = 15_000_000;
const THREAD_BYTES: usize = 100_000;
/// A cell of the table besides its text: a `String` in its row and in its column, and its allocation.
const CELL_BYTES: usize = 76;
/// For each row: each column that has few zeros, in all the copies that building and checking a design makes.
const DESIGN_COPY_BYTES: usize = 64;

/// Loads the study and verifies the options as [`fit`](super::fit::fit) would, and leaves nothing on the disk.
/// `options.out` may be empty. The error lists every problem.
pub fn check(options: &FitOptions, observer: &dyn Observer) -> Result<Study> {
    let folder = (!options.out.as_os_str().is_empty()).then(|| options.folder()).transpose()?;
    let study = options.load(folder.as_ref(), &|_, _| {}, observer)?;
    if options.device == Device::Gpu || options.adapter.is_some() {
        Engine::new(options.device, options.adapter.as_deref())?;
    }
    Ok(study)
}

/// An upper estimate of the peak resident bytes of [`fit`](super::fit::fit) on the CPU, with the threads of the current
/// pool, for the `study` that [`check`] returned. It builds the full model's tables, and fails where that would fail in
/// a fit.
pub fn estimate_memory(options: &FitOptions, study: &Study) -> Result<u64> {
    let (design, engine, thread_count) = (&study.design, Engine::cpu(), rayon::current_num_threads());
    let stages = Analysis { study, options: &options.shape, engine: &engine, observer: &Silent }.upload_study()?;
    let analysis = stages.estimate_peak_bytes();
    drop(stages);

    // A study does not keep its table, and a pipe cannot be read twice.
    let is_rereadable = options.study.join.iter().chain([&options.table]).all(|path| path.is_file());
    let table = is_rereadable.then(|| options.study.read_table(&options.table).ok()).flatten();
    let (row_count, covariate_count) = (design.rows.len(), design.coding.covariates().len());
    let table_bytes = table.as_ref().map_or(CELL_BYTES * row_count * (covariate_count + 2), estimate_table_bytes);

    // Shapes are held to the end. Structures that are only measured are held one at a time, while they are read.
    let (held_scans, measured_scans, vertex_count) = match &study.response {
        Response::Shapes(structures) => (
            structures.iter().map(|structure| size_of_val(&structure.deviations[..])).sum(),
            0,
            structures.iter().map(|structure| structure.mean.vertices.len()).max().unwrap_or(0),
        ),
        Response::Numbers { .. } => {
            let sizes = study.measures.iter().map(|measures| measure_corpus(measures, &design.rows, table.as_ref()));
            let (bytes, vertex_count) = sizes.max().unwrap_or_default();
            (0, bytes, vertex_count)
        }
    };
    // Each scan's record; the reference and the mean; and each thread's file, mesh and partial sums.
    let reading = 200 * row_count * study.measures.len().min(1) + vertex_count * (300 + 250 * thread_count);
    let dense_terms = design.terms.iter().filter(|term| !options.shape.is_nuisance(term));
    let dense_count: usize = dense_terms.map(|term| term.columns.len()).sum();
    let loading = table_bytes + DESIGN_COPY_BYTES * row_count * dense_count + reading + measured_scans;
    // X and Z, the covariates' values in the design and in its twin, and the measures.
    let row_bytes = 8 * (design.x.ncols() + design.z.ncols()) + 32 * covariate_count + 100 * study.measures.len() + 120;

    // The allocator reuses about half of what loading has freed, and fragmentation adds up to a fifth.
    let heap = row_count * row_bytes + loading.max(analysis) + loading.min(analysis) / 2;
    Ok((PROGRAM_BYTES + THREAD_BYTES * thread_count + held_scans + heap + heap / 5) as u64)
}

fn estimate_table_bytes(table: &Table) -> usize {
    let cells = table.columns().iter().flat_map(|column| (0..table.len()).map(move |row| column.cell(row)));
    cells.map(|text| CELL_BYTES + text.len()).sum()
}

/// The bytes of a measured structure's scans, which come from these table `rows`, and the vertex count of the first.
fn measure_corpus(measures: &Measures, rows: &[usize], table: Option<&Table>) -> (usize, usize) {
    let count_vertices = |scan: usize| {
        let path = table.and_then(|table| table.find(&measures.structure)?.path(rows[scan]));
        let path = path.unwrap_or_else(|| measures.scans[scan].file.as_str().into());
        Mesh::read(&path).map_or(0, |mesh| mesh.vertices.len())
    };
    let [first, last] = [0, rows.len() - 1].map(count_vertices);
    // Scans that differ from the first in vertex count are not stored.
    (if first == last { 12 * first * rows.len() } else { 0 }, first.max(last))
}
