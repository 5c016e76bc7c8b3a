//! The meaning of the rows of a sweep's arrays. The shaders get the same constants through their prelude.

use crate::math::dense::triangle;

/// The rows of the descents' state. A point is σ², then d, then V by rows.
pub(super) mod state {
    use super::triangle;

    pub const STATUS: usize = 0;
    /// F at the base point.
    pub const OBJECTIVE: usize = 1;
    /// The largest variance inflation factor of the bordered matrix, by which rounding errors grow.
    pub const CONDITION: usize = 2;
    pub const SWEEP_COUNT: usize = 3;
    /// The best F of other descents of the same response.
    pub const BEST_OBJECTIVE: usize = 4;
    /// The variance by which σ² is divided in F, which keeps F small.
    pub const UNIT_VARIANCE: usize = 5;
    /// The multiple of Newton's step that the last step was, and the rate at which F falls along Newton's.
    pub const STEP_LENGTH: usize = 6;
    pub const DIRECTIONAL_DERIVATIVE: usize = 7;
    /// The point to sweep next.
    pub const TRIAL: usize = 8;

    /// The best point so far; the result, once the descent has ended.
    pub const fn locate_base(q: usize) -> usize {
        TRIAL + 1 + q + q * q
    }

    /// The step from the base point to the trial point.
    pub const fn locate_step(q: usize) -> usize {
        locate_base(q) + 1 + q + q * q
    }

    pub const fn count_rows(q: usize) -> usize {
        locate_step(q) + 1 + triangle(q)
    }

    /// The values of `STATUS`. Zero is a lane without a descent.
    pub const RUNNING: f64 = 1.0;
    pub const CONVERGED: f64 = 2.0;
    pub const STOPPED: f64 = 3.0;
}

/// The number of sums over subjects: the packed Σ G̃ and Σ ee', then Σ G ⊗ G̃ and Σ G ⊗ ee'.
pub(super) const fn count_sums(q: usize) -> usize {
    2 * triangle(q) * (1 + triangle(q))
}

/// The sizes from which all row indices follow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dimensions {
    pub p: usize,
    /// The kernels' number of random columns. A model without any has no groups, and takes the kernels for one.
    pub q: usize,
    pub group_count: usize,
    pub slice_count: usize,
}

impl Dimensions {
    /// `features` and `fitted` start with one plane of groups for each packed entry of a q by q matrix.
    #[inline(always)]
    pub fn locate_matrix_entry(self, entry: usize, group: usize) -> usize {
        entry * self.group_count + group
    }

    /// One plane for each entry of a vector follows.
    #[inline(always)]
    pub fn locate_vector_entry(self, entry: usize, group: usize) -> usize {
        self.locate_matrix_entry(triangle(self.q) + entry, group)
    }

    /// After the planes, `features` has Σ u'Wu and then Σ log |I + MM'| of each slice, and `fitted` has Ωδ and tr(AΩ).
    #[inline(always)]
    pub fn count_plane_rows(self) -> usize {
        self.locate_vector_entry(self.q, 0)
    }

    pub fn count_feature_rows(self) -> usize {
        self.count_plane_rows() + 2 * self.slice_count
    }

    pub fn count_fitted_rows(self) -> usize {
        self.count_plane_rows() + self.p + 1
    }

    /// `system` is the packed bordered matrix, Σ log |I + MM'|, log |H|, and the diagonal before the inversion.
    #[inline(always)]
    pub fn locate_corner(self) -> usize {
        triangle(self.p) + self.p
    }

    #[inline(always)]
    pub fn locate_diagonal(self) -> usize {
        self.locate_corner() + 3
    }

    pub fn count_system_rows(self) -> usize {
        self.locate_diagonal() + self.p + 1
    }

    /// `border` has X⊥'y⊥ and y⊥'y⊥, then the same row of the prior's bordered matrix.
    #[inline(always)]
    pub fn locate_prior_border(self) -> usize {
        self.p + 1
    }
}
