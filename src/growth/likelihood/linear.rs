//! One subject under the model linearised at some `φ`: the Gaussian posterior of `u`, and the search for its mode.

use nalgebra::DMatrix;

use super::Context;
use super::matrix::{Matrix, add_scaled, dot, invert_root, sum};
use crate::growth::curve::Jet;
use crate::growth::{Model, Parameter, Parameters, Subject};

/// A feature's observations, summarised by the curve's Jacobian J and residuals r at one point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// The asymptote, delay and rate at which the curve was linearised.
    at: [f64; 3],
    /// J′J.
    gram: [[f64; 3]; 3],
    /// J′r.
    score: [f64; 3],
    /// r′r.
    squares: f64,
}

impl Site {
    pub fn new(at: [f64; 3]) -> Self {
        Self { at, ..Self::default() }
    }

    pub fn add(&mut self, jet: &Jet, observed: f64) {
        let residual = observed - jet.value;
        for (row, &slope) in self.gram.iter_mut().zip(&jet.gradient) {
            add_scaled(row, slope, &jet.gradient);
        }
        add_scaled(&mut self.score, residual, &jet.gradient);
        self.squares += residual * residual;
    }
}

/// The posterior `u ~ N(mean, TT′)` of the linearised model. With `G = J′J/σ²`, its precision is `P = I + L′GL`.
pub struct Posterior {
    pub typical: Vec<[f64; 3]>,
    pub mean: Vec<f64>,
    /// T, lower triangular.
    pub root: Matrix,
    /// GL, with a row for each slot.
    pub weighted: Matrix,
    /// ρ: for each slot, `J′r/σ²` with the residuals at the posterior mean.
    pub pull: Vec<f64>,
}

impl Posterior {
    pub fn new(context: &Context) -> Self {
        let (slots, q) = (3 * context.features, context.slots.len());
        Self {
            typical: vec![[0.0; 3]; context.features],
            mean: vec![0.0; q],
            root: Matrix::zeros(q, q),
            weighted: Matrix::zeros(slots, q),
            pull: vec![0.0; slots],
        }
    }

    /// Finds the posterior, once `typical` is set.
    pub fn solve(&mut self, context: &Context, sites: &[Site]) {
        let Self { typical, mean, root, weighted, pull } = self;
        for (feature, site) in sites.iter().enumerate() {
            let offset: [f64; 3] = std::array::from_fn(|p| site.at[p] - typical[feature][p]);
            for p in 0..3 {
                pull[3 * feature + p] = (site.score[p] + dot(&site.gram[p], &offset)) * context.precision[feature];
            }
        }
        weighted.entries_mut().fill(0.0);
        root.entries_mut().fill(0.0);
        mean.fill(0.0);
        for (effect, &slot) in context.slots.iter().enumerate() {
            let (feature, loads) = (slot / 3, &context.factor[effect][..=effect]);
            for (p, gram) in sites[feature].gram[slot % 3].iter().enumerate() {
                add_scaled(&mut weighted[3 * feature + p], gram * context.precision[feature], loads);
            }
            add_scaled(mean, pull[slot], loads);
        }
        for (effect, &slot) in context.slots.iter().enumerate() {
            root[effect][effect] += 1.0;
            for (i, &load) in context.factor[effect][..=effect].iter().enumerate() {
                add_scaled(&mut root[i][..=i], load, &weighted[slot]);
            }
        }
        invert_root(root);
        apply_covariance(root, mean);
        for (slot, pull) in pull.iter_mut().enumerate() {
            *pull -= dot(&weighted[slot], mean);
        }
    }

    /// Moves to the subject's posterior mode, which minimises `rss/σ² + u′u`, and leaves the linearisation there in
    /// `sites`.
    ///
    /// On the plateau a rate has no slope, so a search from `u = 0` puts a slow grower's small size down to the
    /// asymptote. Where that fits badly, the search starts again from a low value of each rate.
    pub fn find_mode(&mut self, context: &Context, subject: &Subject, sites: &mut [Site]) {
        const LOW: f64 = -3.0;
        context.typical(subject, &mut self.typical);
        let mut best = vec![0.0; context.slots.len()];
        let mut lowest = self.descend(context, subject, &mut best, sites);
        // The minimum is about χ² with a degree of freedom for each observation.
        let expected = subject.observations().count() as f64;
        let rates = (0..context.nonlinear).filter(|&effect| context.slots[effect] % 3 == Parameter::Rate as usize);
        for loads in rates.map(|effect| &context.factor[effect]) {
            if lowest > expected + (2.0 * expected).sqrt() {
                let mut u: Vec<f64> = loads.iter().map(|load| LOW * load / dot(loads, loads).sqrt()).collect();
                let value = self.descend(context, subject, &mut u, sites);
                if value < lowest - 1e-6 {
                    (lowest, best) = (value, u);
                }
            }
        }
        self.linearise(context, subject, &best, sites);
        self.solve(context, sites);
    }

    /// Takes Gauss–Newton steps from `u` to a local mode, and returns `rss/σ² + u′u` there.
    fn descend(&mut self, context: &Context, subject: &Subject, u: &mut [f64], sites: &mut [Site]) -> f64 {
        const STEPS: usize = 200;
        const HALVINGS: i32 = 30;
        let mut lowest = self.linearise(context, subject, u, sites);
        let mut trial = u.to_vec();
        for _ in 0..STEPS {
            self.solve(context, sites);
            // The step in the posterior's standard scale, whose square is the decrease that it promises.
            for i in 0..u.len() {
                trial[i] = (self.mean[i] - u[i] - dot(&self.root[i][..i], &trial)) / self.root[i][i];
            }
            let promised = dot(&trial, &trial);
            if promised < 1e-12 {
                break;
            }
            let descent = (0..HALVINGS).find_map(|halvings| {
                let length = 0.5f64.powi(halvings);
                for (i, trial) in trial.iter_mut().enumerate() {
                    *trial = u[i] + length * (self.mean[i] - u[i]);
                }
                // Steps that barely descend would zigzag across the mode without end.
                let value = self.linearise(context, subject, &trial, sites);
                (value < lowest - 0.5 * length * promised).then_some(value)
            });
            let Some(value) = descent else { break };
            lowest = value;
            u.copy_from_slice(&trial);
        }
        lowest
    }

    /// Linearises at `u`, and returns `rss/σ² + u′u` there.
    pub fn linearise(&self, context: &Context, subject: &Subject, u: &[f64], sites: &mut [Site]) -> f64 {
        for (site, &typical) in sites.iter_mut().zip(&self.typical) {
            *site = Site::new(typical);
        }
        for (effect, &slot) in context.slots.iter().enumerate() {
            sites[slot / 3].at[slot % 3] += dot(&context.factor[effect], u);
        }
        for (site, series) in sites.iter_mut().zip(&subject.series) {
            for observation in series {
                site.add(&context.model.jet(site.at, observation.time), observation.value);
            }
        }
        dot(u, u) + sum(0..sites.len(), |feature| sites[feature].squares * context.precision[feature])
    }
}

/// Replaces `vector` by `TT′ · vector`.
pub fn apply_covariance(root: &Matrix, vector: &mut [f64]) {
    for i in 0..vector.len() {
        let entry = std::mem::take(&mut vector[i]);
        add_scaled(&mut vector[..=i], entry, &root[i]);
    }
    for i in (0..vector.len()).rev() {
        vector[i] = dot(&root[i][..=i], vector);
    }
}

/// A subject's most probable parameters, and the Gaussian approximation of the posterior round them.
pub(crate) struct Mode {
    /// Each feature's asymptote, delay and rate.
    pub triples: Vec<[f64; 3]>,
    posterior: Posterior,
}

impl Mode {
    pub fn of_each(model: &Model, parameters: &Parameters, subjects: &[Subject]) -> Vec<Self> {
        let context = Context::new(model, parameters);
        let modes = subjects.iter().map(|subject| {
            let mut posterior = Posterior::new(&context);
            let mut sites = vec![Site::default(); context.features];
            posterior.find_mode(&context, subject, &mut sites);
            Self { triples: sites.iter().map(|site| site.at).collect(), posterior }
        });
        modes.collect()
    }

    /// A root of the posterior covariance of `φ`. `loading` is L by slots.
    pub fn spread(&self, loading: &DMatrix<f64>) -> DMatrix<f64> {
        loading * DMatrix::from_row_slice(loading.ncols(), loading.ncols(), self.posterior.root.entries())
    }

    /// The derivative of the mode by `μ`: `I − LTT′L′G`.
    pub fn by_typical(&self, loading: &DMatrix<f64>) -> DMatrix<f64> {
        let (slots, q) = loading.shape();
        let weighted = DMatrix::from_row_slice(slots, q, self.posterior.weighted.entries());
        DMatrix::identity(slots, slots) - self.spread(loading) * self.spread(&weighted).transpose()
    }
}
