//! The family of growth curves: `asymptote · h(z)`, with `z = delay · exp(−rate · t)`.

use std::fmt::Debug;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How many points [`Curve::shapes`] takes at once.
pub const LANES: usize = 8;

/// A growth curve `asymptote · h(z)`, with `z = delay · exp(−rate · t)`. It is defined by `h`, which falls from
/// `h(0) = 1`.
///
/// ```
/// use longshape::growth::{Curve, Shape};
///
/// /// Von Bertalanffy's curve for weight.
/// #[derive(Debug)]
/// struct Bertalanffy;
///
/// impl Curve for Bertalanffy {
///     fn name(&self) -> &str {
///         "bertalanffy"
///     }
///
///     fn shape(&self, z: f64) -> Shape {
///         Shape { value: (1.0 - z).powi(3), first: -3.0 * (1.0 - z).powi(2), second: 6.0 * (1.0 - z) }
///     }
/// }
/// ```
pub trait Curve: Debug + Send + Sync {
    /// The name under which results are saved.
    fn name(&self) -> &str;

    /// `h` and its derivatives at `z`.
    fn shape(&self, z: f64) -> Shape;

    /// `h` and `h′` at several points, for the price of one dynamic call. There is no need to override it.
    fn shapes(&self, z: &[f64; LANES]) -> [[f64; LANES]; 2] {
        let shapes = z.map(|z| self.shape(z));
        [shapes.map(|shape| shape.value), shapes.map(|shape| shape.first)]
    }
}

/// A curve's `h` at one point.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// `h(z)`.
    pub value: f64,
    /// `h′(z)`.
    pub first: f64,
    /// `h″(z)`.
    pub second: f64,
}

/// `asymptote / (1 + delay · exp(−rate · t))`.
#[derive(Clone, Copy, Debug)]
pub struct Logistic;

impl Curve for Logistic {
    fn name(&self) -> &str {
        "logistic"
    }

    fn shape(&self, z: f64) -> Shape {
        let value = 1.0 / (1.0 + z);
        Shape { value, first: -value * value, second: 2.0 * value * value * value }
    }
}

/// `asymptote · exp(−delay · exp(−rate · t))`.
#[derive(Clone, Copy, Debug)]
pub struct Gompertz;

impl Curve for Gompertz {
    fn name(&self) -> &str {
        "gompertz"
    }

    fn shape(&self, z: f64) -> Shape {
        let value = (-z).exp();
        Shape { value, first: -value, second: value }
    }
}

/// `asymptote · (1 − delay · exp(−rate · t))`.
#[derive(Clone, Copy, Debug)]
pub struct Asymptotic;

impl Curve for Asymptotic {
    fn name(&self) -> &str {
        "asymptotic"
    }

    fn shape(&self, z: f64) -> Shape {
        Shape { value: 1.0 - z, first: -1.0, second: 0.0 }
    }
}

/// The logistic, Gompertz and asymptotic curves.
pub fn built_in_curves() -> Vec<Arc<dyn Curve>> {
    vec![Arc::new(Logistic), Arc::new(Gompertz), Arc::new(Asymptotic)]
}

/// One of a curve's three parameters. `parameter as usize` is its place in every triple.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parameter {
    /// The level that the curve approaches: the paper's β₁.
    Asymptote,
    /// How far from it the curve is at the origin of time: β₂.
    Delay,
    /// How fast it gets there: β₃.
    Rate,
}

impl Parameter {
    /// The parameters, in the order of every triple.
    pub const ALL: [Self; 3] = [Self::Asymptote, Self::Delay, Self::Rate];

    /// The name in options and files.
    pub fn name(self) -> &'static str {
        ["asymptote", "delay", "rate"][self as usize]
    }
}

/// A curve at one time, with its derivatives by asymptote, delay and rate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jet {
    pub value: f64,
    pub gradient: [f64; 3],
    pub hessian: [[f64; 3]; 3],
}

impl Jet {
    pub fn new(curve: &dyn Curve, [asymptote, delay, rate]: [f64; 3], t: f64) -> Self {
        let decay = (-rate * t).exp();
        let z = delay * decay;
        let h = curve.shape(z);
        let (by_delay, by_rate) = (h.first * decay, -h.first * t * z);
        let bend = asymptote * (h.second * z + h.first);
        Self {
            value: asymptote * h.value,
            gradient: [h.value, asymptote * by_delay, asymptote * by_rate],
            hessian: [
                [0.0, by_delay, by_rate],
                [by_delay, asymptote * h.second * decay * decay, -bend * t * decay],
                [by_rate, -bend * t * decay, bend * t * t * z],
            ],
        }
    }

    /// The derivative by time, and its gradient. Time acts through `z` alone, as `log delay` does, times `−rate`.
    pub fn growth_rate(&self, [_, delay, rate]: [f64; 3]) -> (f64, [f64; 3]) {
        let by_delay = self.gradient[1];
        let mut gradient = self.hessian[1].map(|second| -rate * delay * second);
        gradient[1] -= rate * by_delay;
        gradient[2] -= delay * by_delay;
        (-rate * delay * by_delay, gradient)
    }
}
