//! The WGSL source and the bindings of each kernel. Only the number of random columns is compiled in.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use crate::engine::kernels::FLIP_CHUNK;
use crate::engine::layout::state;
use crate::engine::objective::{
    BACKTRACKING_FACTOR, MIN_LOG_VARIANCE, OBSERVED_HESSIAN_THRESHOLD, PRUNE_THRESHOLD, RSS_CONDITION_WEIGHT,
};

/// The usual workgroup has this many threads along the responses, for each of this many jobs.
pub(super) const LANE_COUNT: usize = 32;
pub(super) const JOB_COUNT: usize = 8;
/// The floats of workgroup memory that hold pivot columns: half of WebGPU's default limit.
pub(super) const PIVOT_CAPACITY: usize = 2048;
pub(super) const FLIPS_PER_WORKGROUP: usize = 512;
/// The vectors of four responses that one workgroup reduces.
pub(super) const REDUCTION_TILE: usize = 256;

/// One entry point of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    ProjectScans,
    ApplyTable,
    MultiplyRows,
    GatherResponses,
    SumFlippedScores,
    ReduceFlips,
    InvertSystem,
    /// These take the number of random columns.
    ComputeWeights(usize),
    SumDerivatives(usize),
    ComputeSubjectOutputs(usize),
    AdvanceDescents(usize),
}

/// A kernel's entry point and files, and how many storage buffers it only reads and also writes, in that order.
pub(super) struct KernelDescription {
    pub name: &'static str,
    files: &'static [&'static str],
    q: usize,
    pub input_count: usize,
    pub output_count: usize,
}

/// The uniform of `descent.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct SweepParameters {
    pub response_count: u32,
    pub stride: u32,
    pub p: u32,
    pub q: u32,
    pub group_count: u32,
    pub slice_count: u32,
    pub integrated: u32,
    pub has_prior: u32,
    pub correlated: u32,
    pub max_sweep_count: u32,
    pub df: f32,
    pub decrease_tolerance: f32,
    pub rounding_tolerance: f32,
    pub pivot_tolerance: f32,
    pub direction: u32,
    pub lane_count: u32,
    pub first_pivot: u32,
    pub end_pivot: u32,
}

macro_rules! include_shaders {
    ($($name:literal),*) => { &[$(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*] };
}

impl Kernel {
    /// The kernels of a study with `q` random columns.
    pub fn list_kernels(q: usize) -> [Self; 11] {
        [
            Self::ProjectScans,
            Self::ApplyTable,
            Self::MultiplyRows,
            Self::GatherResponses,
            Self::SumFlippedScores,
            Self::ReduceFlips,
            Self::InvertSystem,
            Self::ComputeWeights(q),
            Self::SumDerivatives(q),
            Self::ComputeSubjectOutputs(q),
            Self::AdvanceDescents(q),
        ]
    }

    pub fn describe_kernel(self) -> KernelDescription {
        const SWEEP: &[&str] = include_shaders!("common", "descent", "subject", "sweep");
        let (name, files, q, input_count): (_, &[&str], _, _) = match self {
            Self::ProjectScans => ("project_scans", include_shaders!("common", "project"), 1, 5),
            Self::ApplyTable => ("apply_table", include_shaders!("table"), 1, 4),
            Self::MultiplyRows => ("multiply_rows", include_shaders!("common", "multiply"), 1, 3),
            Self::GatherResponses => ("gather_responses", include_shaders!("common", "gather"), 1, 2),
            Self::SumFlippedScores => ("sum_flipped_scores", include_shaders!("flip"), 1, 2),
            Self::ReduceFlips => ("reduce_flips", include_shaders!("common", "reduce"), 1, 4),
            Self::InvertSystem => ("invert_system", include_shaders!("common", "descent", "invert"), 1, 3),
            Self::ComputeWeights(q) => ("compute_weights", SWEEP, q, 7),
            Self::SumDerivatives(q) => ("sum_derivatives", SWEEP, q, 7),
            Self::ComputeSubjectOutputs(q) => ("compute_subject_outputs", SWEEP, q, 7),
            Self::AdvanceDescents(q) => ("advance_descents", include_shaders!("common", "descent", "step"), q, 4),
        };
        KernelDescription { name, files, q, input_count, output_count: 1 + usize::from(self == Self::ReduceFlips) }
    }
}

impl KernelDescription {
    /// The files, after the constants that they share with the host.
    pub fn build_source(&self) -> String {
        let integers = [
            ("Q", self.q),
            ("LANE_COUNT", LANE_COUNT),
            ("JOB_COUNT", JOB_COUNT),
            ("PIVOT_CAPACITY", PIVOT_CAPACITY),
            ("FLIP_CHUNK", FLIP_CHUNK),
            ("FLIPS_PER_WORKGROUP", FLIPS_PER_WORKGROUP),
            ("REDUCTION_TILE", REDUCTION_TILE),
            ("STATUS", state::STATUS),
            ("OBJECTIVE", state::OBJECTIVE),
            ("CONDITION", state::CONDITION),
            ("SWEEP_COUNT", state::SWEEP_COUNT),
            ("BEST_OBJECTIVE", state::BEST_OBJECTIVE),
            ("UNIT_VARIANCE", state::UNIT_VARIANCE),
            ("TRIAL", state::TRIAL),
            ("BASE", state::locate_base(self.q)),
            ("STEP", state::locate_step(self.q)),
        ];
        let floats = [
            ("RUNNING", state::RUNNING),
            ("CONVERGED", state::CONVERGED),
            ("STOPPED", state::STOPPED),
            ("OBSERVED_HESSIAN_THRESHOLD", OBSERVED_HESSIAN_THRESHOLD),
            ("PRUNE_THRESHOLD", PRUNE_THRESHOLD),
            ("RSS_CONDITION_WEIGHT", RSS_CONDITION_WEIGHT),
            ("MIN_LOG_VARIANCE", MIN_LOG_VARIANCE),
            ("BACKTRACKING_FACTOR", BACKTRACKING_FACTOR),
        ];
        let mut source = String::new();
        integers.iter().for_each(|(name, value)| _ = writeln!(source, "const {name}: u32 = {value}u;"));
        floats.iter().for_each(|(name, value)| _ = writeln!(source, "const {name}: f32 = {value:?};"));
        source + &self.files.concat()
    }
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    #[test]
    fn every_shader_is_valid_and_translates_to_hlsl_and_msl() {
        for kernel in (1..=3).flat_map(Kernel::list_kernels) {
            let (description, source) = (kernel.describe_kernel(), kernel.describe_kernel().build_source());
            let module = naga::front::wgsl::parse_str(&source)
                .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
            let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
            assert!(module.entry_points.iter().any(|entry| entry.name == description.name));
            let binding_count =
                module.global_variables.iter().filter(|(_, variable)| variable.binding.is_some()).count();
            assert_eq!(binding_count, 1 + description.input_count + description.output_count, "{kernel:?}");

            let (mut text, options, pipeline) = (String::new(), hlsl::Options::default(), Default::default());
            let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
            assert!(written.entry_point_names.iter().all(Result::is_ok), "{kernel:?}");
            let options = msl::Options { lang_version: (2, 1), ..Default::default() };
            let (_, written) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
            assert!(written.entry_point_names.iter().all(Result::is_ok), "{kernel:?}");

            if let Kernel::AdvanceDescents(_) = kernel {
                let (_, uniform) =
                    module.types.iter().find(|(_, own)| own.name.as_deref() == Some("Parameters")).unwrap();
                assert_eq!(uniform.inner.size(module.to_ctx()) as usize, size_of::<SweepParameters>());
            }
        }
    }
}
