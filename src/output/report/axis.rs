//! The range, ticks and labels of a figure's axis.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};

use super::plot::fit_text;
use crate::base::significant;

/// An axis of numbers, or of categories that stand at 0, 1, 2 and so on.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub label: String,
    categories: Vec<String>,
}

/// An axis laid over its data.
#[derive(Clone, Debug)]
pub struct Scale {
    /// The values at its start and its end.
    pub ends: [f64; 2],
    ticks: Vec<f64>,
    pub labels: Vec<String>,
}

impl Axis {
    pub fn numbers(label: &str) -> Self {
        Self { label: label.into(), categories: Vec::new() }
    }

    pub fn categories(label: &str, names: impl IntoIterator<Item = String>) -> Self {
        Self { label: label.into(), categories: names.into_iter().map(|name| fit_text(&name, 240.0)).collect() }
    }

    pub fn is_categories(&self) -> bool {
        !self.categories.is_empty()
    }

    /// The scale that holds `values`, with up to about `ticks` ticks. Categories read downwards on a `vertical` axis.
    pub fn scale(&self, values: impl Iterator<Item = f64>, ticks: f64, vertical: bool) -> Scale {
        if self.is_categories() {
            let (first, last) = (-0.55, self.categories.len() as f64 - 0.45);
            let ticks = (0..self.categories.len()).map(|index| index as f64).collect();
            return Scale {
                ends: if vertical { [last, first] } else { [first, last] },
                ticks,
                labels: self.categories.clone(),
            };
        }
        let [least, greatest] = extent(values).unwrap_or_default();
        let size = least.abs().max(greatest.abs());
        // Values that differ only by rounding are drawn as one.
        let margin = if greatest - least > 1e-9 * size { 0.03 * (greatest - least) } else { (0.01 * size).max(1e-12) };
        let ends = [least - margin, greatest + margin];
        let (step, ticks) = round_values(ends, ticks);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let label = |&tick: &f64| {
            let text = if (1e-6..1e7).contains(&step) { format!("{tick:.decimals$}") } else { significant(tick) };
            text.replace('-', "−")
        };
        Scale { ends, labels: ticks.iter().map(label).collect(), ticks }
    }
}

impl Scale {
    /// The text at a tick.
    pub fn label(&self, value: f64) -> String {
        self.ticks.iter().position(|&tick| tick == value).map_or_else(String::new, |tick| self.labels[tick].clone())
    }
}

impl Ranged for Scale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (f64::from(end - start) * (value - self.ends[0]) / (self.ends[1] - self.ends[0])).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.ends[0]..self.ends[1]
    }
}

/// The least and the greatest of `values`, if there are any.
pub fn extent(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// A step of 1, 2 or 5 times a power of ten that cuts the range into `most` pieces or fewer, and its multiples there.
pub fn round_values([from, to]: [f64; 2], most: f64) -> (f64, Vec<f64>) {
    let least = (to - from) / most;
    if !least.is_normal() {
        return (1.0, Vec::new());
    }
    let power = 10f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0) * power;
    (step, ((from / step).ceil() as i64..=(to / step).floor() as i64).map(|count| count as f64 * step).collect())
}
