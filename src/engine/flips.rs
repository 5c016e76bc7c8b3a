//! What a batch of sign flips asks for, and what each test gets back.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::DMatrix;
use rand::RngExt;

use super::ResponseSet;
use crate::math::random::stream;

/// The signs of this many subjects share a word.
pub(super) const WORD_BITS: usize = 30;

/// Sign vectors over the subjects. The first is all ones, which is the data.
#[derive(Clone, Debug)]
pub struct Signs {
    pub(super) subject_count: usize,
    pub(super) count: usize,
    /// Word of subjects, then flip. A set bit is a minus sign.
    pub(super) words: Arc<Vec<u32>>,
}

impl Signs {
    /// The data, followed by the random flips with these numbers. A flip depends only on `seed` and its number.
    pub fn new(subject_count: usize, flips: Range<usize>, seed: u64) -> Self {
        let count = flips.len() + 1;
        let mut words = vec![0; subject_count.div_ceil(WORD_BITS) * count];
        for (position, flip) in flips.enumerate() {
            let mut random = stream(seed, flip as u64);
            let own = words[position + 1..].iter_mut().step_by(count);
            own.for_each(|word| *word = random.random::<u32>() >> (32 - WORD_BITS));
        }
        Self { subject_count, count, words: Arc::new(words) }
    }

    /// The number of sign vectors, the data included.
    pub fn count(&self) -> usize {
        self.count
    }

    /// +1 or −1.
    pub fn get_sign(&self, flip: usize, subject: usize) -> f64 {
        1.0 - 2.0 * f64::from(self.words[subject / WORD_BITS * self.count + flip] >> (subject % WORD_BITS) & 1)
    }
}

/// The scores of one hypothesis. With y a response's summary and B'y from [`FlipRequest::basis_weights`], subject i's
/// score in column j is `weights`[i's rows, j]'y − `overlaps`\[j\][i, ·] B'y.
#[derive(Clone, Debug)]
pub struct ScoreMap {
    /// x, as weights on the summary rows.
    pub weights: DMatrix<f64>,
    /// x_i'Q_i in the coordinates of B: for each column of x, a matrix of subjects by p.
    pub overlaps: Vec<DMatrix<f64>>,
}

/// Tests that share their signs, their model and their responses.
pub struct FlipRequest<'a> {
    /// Which responses of the corpus.
    pub set: ResponseSet,
    /// For each response, whether it is left out.
    pub excluded: &'a [bool],
    /// The flips.
    pub signs: &'a Signs,
    /// An orthonormal basis B of the whitened model, as weights on the summary rows.
    pub basis_weights: &'a DMatrix<f64>,
    /// The tests.
    pub tests: &'a [&'a ScoreMap],
    /// The number of flips, from the data on, whose maps are kept.
    pub map_count: usize,
}

/// The statistics of one flip, over all responses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FlipTotal {
    /// The sum of z², in units of [`Self::SUM_UNIT`]. Integers add up to the same total in any order, so neither the
    /// thread count nor the chunk size can change a rank.
    pub sum: u64,
    /// The largest z².
    pub maximum: f32,
}

impl FlipTotal {
    /// The unit of [`Self::sum`].
    pub const SUM_UNIT: f32 = 1.0 / (1 << 20) as f32;

    #[inline(always)]
    pub(super) fn merge_total(&mut self, other: Self) {
        (self.sum, self.maximum) = (self.sum.saturating_add(other.sum), self.maximum.max(other.maximum));
    }
}

/// One test under every flip.
#[derive(Clone, Debug)]
pub struct FlipStatistics {
    /// One for each flip.
    pub totals: Vec<FlipTotal>,
    /// z by flip, then response: signed if the test has one column, else its norm.
    pub maps: Vec<f32>,
}
