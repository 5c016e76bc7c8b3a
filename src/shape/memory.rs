//! The memory of an analysis on the CPU, in bytes: what is held throughout, plus the largest stage.

use super::family::MAP_VALUES;
use super::select::holds_the_mean;
use super::{Outcome, Select, Stages};
use crate::design::Term;
use crate::engine::memory::Footprint;
use crate::engine::{ResponseSet, Variances, WaldTest};
use crate::math::dense::triangle;
use crate::study::Response;

/// The rows of a CSV file that are formatted at once, and the bytes of a row of tests.
const CSV_ROW_COUNT: usize = 1 << 17;
const CSV_ROW_BYTES: usize = 160;
/// For each vertex: a map that one thread writes, and the report's arrays in all their encodings.
const MAP_BYTES: usize = 300;
const REPORT_BYTES: usize = 2800;
/// The report leaves out tests beyond its budget, which grows with the mesh within this range.
const REPORT_LIMITS: [usize; 2] = [28_000_000, 140_000_000];

impl Stages<'_> {
    /// The peak from here to the last file of the result, without the study. It assumes that selection keeps every
    /// term.
    pub(crate) fn estimate_peak_bytes(&self) -> usize {
        let (design, options) = (&self.study.design, self.options);
        let engine = Footprint::new(&self.corpus, &self.full_model);
        let (n, p, q) = (design.subjects.len(), design.x.ncols(), design.z.ncols());
        let (thread_count, sign_count) = (rayon::current_num_threads(), options.flips + 1);
        let [response_count, vertex_count] =
            [ResponseSet::Columns, ResponseSet::Normals].map(|set| self.corpus.count_responses(set));
        let is_shape = matches!(self.study.response, Response::Shapes(_));
        let tested_set = if is_shape { ResponseSet::Normals } else { ResponseSet::Columns };
        let tested_count = self.corpus.count_responses(tested_set);
        let between_count = self.between.as_ref().map_or(0, |between| between.ncols());
        let column_bytes = 8 * self.x.nrows();

        // For each response: its `Fits`, and its random effects.
        let fit_bytes = size_of::<Variances>() + 16 * p + 9;
        let effect_bytes = if self.saves_subjects() { 4 * n * q } else { 0 };
        let reml_effects = if options.select == Select::None { response_count * effect_bytes } else { 0 };

        let is_candidate = |term: &&Term| !options.is_nuisance(term) && !holds_the_mean(design, term);
        let term_ranks: Vec<usize> = design.terms.iter().filter(is_candidate).map(|term| term.columns.len()).collect();
        let penalised_count: usize = term_ranks.iter().sum();
        let ranks = if options.select == Select::Paper { vec![1; penalised_count] } else { term_ranks };
        let between_ranks = Vec::from_iter(self.between.as_ref().map(|between| between.ncols()));
        let flip_columns = |ranks: &[usize], p| engine.estimate_flip_bytes(ResponseSet::Columns, ranks, p, sign_count);
        let selection = response_count * fit_bytes
            + reml_effects
            + column_bytes * (p + between_count + penalised_count)
            + flip_columns(&ranks, p).max(flip_columns(&between_ranks, p + between_count));

        // A round's posteriors and their inverses; the paper's rule has a second set and its inverses.
        let posterior_copies = if options.select == Select::Paper { 4 } else { 2 };
        let fit_copies = 3 + usize::from(self.saves_subjects());
        let round_bytes = fit_copies * fit_bytes + posterior_copies * 8 * triangle(penalised_count + 1) + effect_bytes;
        let shrinkage = match options.select {
            Select::None => 0,
            _ => response_count * round_bytes + engine.estimate_refit_bytes(),
        };

        let tested_terms = design.terms.iter().filter(|term| term.name != Term::INTERCEPT && options.is_tested(term));
        let mut test_ranks = vec![1; options.list_tested_columns(design).len() + options.contrasts.len()];
        test_ranks.extend(tested_terms.map(|term| term.columns.len()));
        let test_count = test_ranks.len();
        // A `SubjectRecord` has Z'X and a profile. Writing it takes a copy and its JSON text.
        let record_count = if self.saves_subjects() && q > 0 { n } else { 0 };
        let records = record_count * (8 * q * p + 100 * design.coding.covariates().len() + 200);
        let results = response_count * (2 * (16 * p + 8 * q * q + 17) + effect_bytes)
            + tested_count * (16 * p + 8 * triangle(p) + effect_bytes + size_of::<Outcome>() * test_count)
            + records;

        // A batch of flipped maps in f32 and the previous batch, which the allocator may keep; each thread's lanes of
        // those maps; the graph of the vertices; and each thread's clusters.
        let map_count = sign_count.min(MAP_VALUES / vertex_count.max(1));
        let clusters =
            map_count * (2 * 4 * vertex_count + 64 * thread_count) + vertex_count * (150 + 50 * thread_count);
        let correction = match vertex_count {
            0 => 0,
            _ => {
                engine.estimate_flip_bytes(tested_set, &test_ranks, p, sign_count)
                    + usize::from(options.tfce) * clusters
            }
        };
        let inference = results
            + reml_effects
            + tested_count * (size_of::<Variances>() + size_of::<WaldTest>() * test_count)
            + engine.estimate_fit_bytes(tested_set, true).max(correction);

        let drawn_count = if is_shape { response_count / 3 } else { 0 };
        let report_limit = (REPORT_BYTES * drawn_count).clamp(REPORT_LIMITS[0], REPORT_LIMITS[1]);
        let writing = results
            + 4 * records
            + CSV_ROW_BYTES * CSV_ROW_COUNT.min(vertex_count * test_count)
            + report_limit.min(drawn_count * (400 + 112 * test_count))
            + MAP_BYTES * drawn_count * thread_count.min(test_count + 8);

        let largest_stage = selection.max(shrinkage).max(inference).max(writing);
        engine.estimate_resident_bytes() + column_bytes * (p + between_count) + largest_stage
    }
}
