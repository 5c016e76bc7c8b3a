//! Family-wise p-values: each vertex against the largest statistic over all vertices, under sign flips.

use rayon::iter::Either;
use rayon::prelude::*;

use super::flips::{FlipModel, FlipTest, MIN_SUBJECTS, Whitening};
use super::inference::Hypothesis;
use super::tfce::Neighbourhood;
use super::{Correction, Stages, Test};
use crate::engine::{Fits, ResponseSet, Signs};
use crate::study::Structure;
use crate::{Result, Silent};

/// Whole maps are kept for at most this many pairs of a flip and a vertex at a time.
pub(crate) const MAP_VALUES: usize = 8 << 20;

impl Stages<'_> {
    /// Corrects by flips the tests that have enough subjects, with TFCE if it was requested, and the others by Holm's
    /// method. `fits` are the full model's, along the normals.
    pub(super) fn correct_tests(
        &self,
        structures: &[Structure],
        fits: &Fits,
        hypotheses: &[Hypothesis],
        tests: &mut [Test],
    ) -> Result<()> {
        let whitening = Whitening::new(&self.corpus, ResponseSet::Normals, fits);
        let model = FlipModel::new(&whitening, self.x.clone());
        let prepare = |(hypothesis, test): (&Hypothesis, _)| {
            let (flip_test, levels) = (
                model.prepare_test(&hypothesis.rows),
                hypothesis.term.and_then(|term| self.whiten_levels(&whitening, term)),
            );
            let subjects = model.count_effective_subjects(&flip_test, levels.as_ref());
            if subjects >= MIN_SUBJECTS { Either::Left((flip_test, test)) } else { Either::Right((flip_test, test)) }
        };
        let (enough, mut too_few): (Vec<_>, Vec<(FlipTest, &mut Test)>) =
            hypotheses.par_iter().zip(tests).partition_map(prepare);
        self.correct_by_holm(
            fits,
            too_few.iter_mut().map(|(flip_test, test)| (&flip_test.scores.weights, &mut **test)).collect(),
        )?;
        let (flip_tests, mut tests): (Vec<FlipTest>, Vec<&mut Test>) = enough.into_iter().unzip();

        self.observer.stage("Flipping signs", fits.response_count());
        let signs = Signs::new(self.study.design.subjects.len(), 0..self.options.flips, self.options.seed);
        let statistics = model.flip_signs(&flip_tests.iter().collect::<Vec<_>>(), &signs, 1, self.observer)?;
        tests.par_iter_mut().zip(statistics).for_each(|(test, statistics)| {
            test.correction = Correction::Flips;
            let null = Null::new(statistics.totals[1..].iter().map(|total| f64::from(total.maximum)).collect());
            for (outcome, &z) in
                test.outcomes.iter_mut().zip(&statistics.maps).filter(|(outcome, _)| !outcome.p_value.is_nan())
            {
                outcome.p_fwe = null.p_value(f64::from(z).powi(2));
            }
        });

        if !self.options.tfce {
            return Ok(());
        }
        let neighbourhood = Neighbourhood::new(structures.iter().filter(|structure| structure.normals().is_some()));
        self.observer.stage("Enhancing clusters", tests.len() * self.options.flips);
        tests
            .into_iter()
            .zip(&flip_tests)
            .try_for_each(|(test, flip_test)| self.enhance_clusters(&model, flip_test, &neighbourhood, test))
    }

    fn enhance_clusters(
        &self,
        model: &FlipModel,
        flip_test: &FlipTest,
        neighbourhood: &Neighbourhood,
        test: &mut Test,
    ) -> Result<()> {
        let (vertex_count, flips) = (test.outcomes.len(), self.options.flips);
        let (mut maxima, mut observed) = (Vec::with_capacity(flips), Vec::new());
        // Each batch of flips starts with the data.
        let batch_size = (MAP_VALUES / vertex_count).max(2) - 1;
        for first in (0..flips).step_by(batch_size) {
            let signs =
                Signs::new(self.study.design.subjects.len(), first..flips.min(first + batch_size), self.options.seed);
            let maps = &model.flip_signs(&[flip_test], &signs, signs.count(), &Silent)?[0].maps;
            maxima.extend(neighbourhood.compute_maxima(&maps[vertex_count..]));
            if first == 0 {
                observed = neighbourhood.enhance(&maps[..vertex_count]);
            }
            self.observer.advance(signs.count() - 1);
        }
        let null = Null::new(maxima);
        for (outcome, value) in test.outcomes.iter_mut().zip(observed).filter(|(outcome, _)| !outcome.p_value.is_nan())
        {
            (outcome.tfce, outcome.p_tfce) = (value, null.p_value(value));
        }
        Ok(())
    }
}

/// The largest statistic of each random flip, in descending order.
struct Null(Vec<f64>);

impl Null {
    fn new(mut maxima: Vec<f64>) -> Self {
        maxima.sort_unstable_by(|a, b| b.total_cmp(a));
        Self(maxima)
    }

    /// The data count as one of the flips. So does a flip that ties with them to within f32.
    fn p_value(&self, statistic: f64) -> f64 {
        (1 + self.0.partition_point(|&maximum| maximum >= statistic * (1.0 - 1e-6))) as f64 / (1 + self.0.len()) as f64
    }
}
