//! Start values for one feature, from a least-squares curve through all subjects' observations.

use super::{Cohort, Curve, Model, Observation, Parameter};
use crate::{Error, Result};

/// Observations are averaged in at most this many stretches of time.
const BINS: usize = 48;

/// A first guess at one feature, which also sets the scale of its parameters.
pub struct Start {
    /// The first and the last time.
    pub times: [f64; 2],
    pub asymptote: f64,
    /// `z` at the first time. Unlike the delay, it does not depend on the origin.
    pub first_z: f64,
    pub rate: f64,
    /// The standard deviation between subjects of each parameter, as a share of the parameter.
    pub spread: [f64; 3],
    pub noise: f64,
    /// The standard deviation of all the feature's values.
    pub size: f64,
}

/// The mean of the observations in a stretch of time.
struct Bin {
    since_first: f64,
    value: f64,
    count: f64,
}

impl Start {
    pub fn find(model: &Model, cohort: &Cohort, feature: usize) -> Result<Self> {
        let mut observations: Vec<Observation> = cohort.observations_of(feature).map(|(_, o)| o).collect();
        observations.sort_by(|a, b| a.time.total_cmp(&b.time));
        let times @ [first, last] = cohort.time_range(feature);
        let Candidate { asymptote, first_z, rate, .. } = best_curve(&*model.curve, &bins(&observations), last - first);
        // Beyond this the delay overflows, or the derivatives by it drown those by the other parameters.
        if (rate * (first - model.origin)).abs() > 40.0 {
            return Err(Error::input(format!(
                "the times of `{}` ({first} to {last}) lie too far from the origin of time, {}; move it with \
                 --origin {first}",
                cohort.features[feature], model.origin
            )));
        }
        let triple = [asymptote, first_z * (rate * (first - model.origin)).exp(), rate];
        let jets: Vec<_> = observations.iter().map(|o| model.jet(triple, o.time)).collect();
        let mean = |term: &dyn Fn(usize) -> f64| (0..jets.len()).map(term).sum::<f64>() / jets.len() as f64;
        let level = mean(&|i| observations[i].value);
        let size = mean(&|i| (observations[i].value - level).powi(2)).sqrt();
        let scatter = mean(&|i| (observations[i].value - jets[i].value).powi(2)).sqrt().max(1e-3 * size);
        // Each random effect explains a good share of the scatter, if a modest spread lets it.
        let spread = Parameter::ALL.map(|parameter| {
            let p = parameter as usize;
            let leverage = mean(&|i| (jets[i].gradient[p] * triple[p]).powi(2)).sqrt();
            let (share, most) = if parameter == Parameter::Asymptote { (0.8, 1.0) } else { (0.4, 0.2) };
            (share * scatter / leverage).min(most)
        });
        let noise = if model.random.is_empty() { scatter } else { 0.4 * scatter };
        Ok(Self { times, asymptote, first_z, rate, spread, noise, size })
    }
}

/// Groups sorted observations. A bin is limited in span as well as in count, so that it never joins distant visits.
fn bins(observations: &[Observation]) -> Vec<Bin> {
    let (first, last) = (observations[0].time, observations[observations.len() - 1].time);
    let cell = |observation: &Observation| ((observation.time - first) / (last - first) * 0.49 * BINS as f64) as usize;
    observations
        .chunk_by(|a, b| cell(a) == cell(b))
        .flat_map(|stretch| stretch.chunks(observations.len().div_ceil(BINS / 2)))
        .map(|members| {
            let count = members.len() as f64;
            let since_first = members.iter().map(|o| o.time - first).sum::<f64>() / count;
            Bin { since_first, value: members.iter().map(|o| o.value).sum::<f64>() / count, count }
        })
        .collect()
}

#[derive(Clone, Copy)]
struct Candidate {
    asymptote: f64,
    first_z: f64,
    rate: f64,
    /// The sum of squares that the curve accounts for.
    explained: f64,
}

fn better(a: Candidate, b: Candidate) -> Candidate {
    if b.explained > a.explained { b } else { a }
}

/// Tries rates from 0.25 to 200 per span of time, with rising and with falling curves.
fn best_curve(curve: &dyn Curve, bins: &[Bin], span: f64) -> Candidate {
    let rates = (0..20).map(|step| 0.25 / span * 2f64.powf(0.5 * f64::from(step)));
    let candidates = rates.flat_map(|rate| [1.0, -1.0].map(|sign| best_at_rate(curve, bins, rate, sign)));
    candidates.reduce(better).expect("there are rates to try")
}

/// Searches `log |z|` on a grid and then by halving. The best asymptote follows in closed form.
fn best_at_rate(curve: &dyn Curve, bins: &[Bin], rate: f64, sign: f64) -> Candidate {
    let decays: Vec<f64> = bins.iter().map(|bin| (-rate * bin.since_first).exp()).collect();
    let candidate = |first_z: f64| {
        let (mut squares, mut products) = (0.0, 0.0);
        for (bin, decay) in bins.iter().zip(&decays) {
            let h = curve.shape(first_z * decay).value;
            squares += bin.count * h * h;
            products += bin.count * h * bin.value;
        }
        let explained = products * products / squares;
        // Past a pole, as the logistic curve has at z = −1, h is on the wrong side of 1.
        let usable = explained.is_finite() && (curve.shape(first_z).value - 1.0) * first_z < 0.0;
        Candidate { asymptote: products / squares, first_z, rate, explained: if usable { explained } else { -1.0 } }
    };
    let grid = (-7..=9).map(|power| candidate(sign * (f64::from(power) - 0.3).exp()));
    let mut best = grid.reduce(better).expect("the grid has points");
    for halvings in 1..=9 {
        let ratio = 0.5f64.powi(halvings).exp();
        best = [best.first_z * ratio, best.first_z / ratio].map(candidate).into_iter().fold(best, better);
    }
    best
}
