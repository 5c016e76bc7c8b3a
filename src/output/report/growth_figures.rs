//! The figures of a growth analysis, each with a panel for every feature.

use plotters::style::{Color, RGBColor, WHITE};

use super::axis::Axis;
use super::plot::{Figure, GREY, INK, Mark, PALE, Panel, Pen, dots, opacity, series_colour, text_width};
use super::sampling;
use crate::growth::{Analysis, Band, Group, PopulationCurve, Prediction, Residual, Subject};
use crate::mesh::diverging_colour;

/// The points of a subject's curve.
const CURVE_POINTS: u32 = 33;
/// The most individual curves in a figure, over all its panels.
const MOST_CURVES: usize = 1500;

pub struct Plotter<'a> {
    analysis: &'a Analysis,
    time: &'a str,
    groups: Vec<&'a Group>,
    /// For each subject, the position of its group, and whether it is drawn.
    subjects: Vec<(usize, bool)>,
    /// About how many measurements a panel shows.
    crowd: usize,
    /// Says so if some subjects are not drawn.
    pub sampled: String,
}

impl<'a> Plotter<'a> {
    pub fn new(analysis: &'a Analysis, time: &'a str) -> Self {
        let cohort = &analysis.cohort;
        let groups: Vec<&Group> =
            analysis.curves.iter().filter(|curve| curve.feature == 0).map(|curve| &curve.group).collect();
        // A curve costs the page as much as a few dots.
        let curves = cohort.subjects.len() * cohort.features.len();
        let (stride, sampled) = sampling(cohort.observation_count().max(curves * super::MOST_POINTS / MOST_CURVES));
        // Groups differ only in the columns of factors, where a subject equals its own.
        let group = |subject: &Subject| {
            let equal =
                |group: &Group| group.covariates.iter().zip(&subject.covariates).filter(|(a, b)| a == b).count();
            (0..groups.len()).max_by_key(|&index| equal(groups[index])).unwrap_or_default()
        };
        // Counted within groups, or a table that alternates between two would lose one.
        let mut counts = vec![0_usize; groups.len()];
        let subjects = cohort.subjects.iter().map(group).map(|group| {
            counts[group] += 1;
            (group, (counts[group] - 1).is_multiple_of(stride))
        });
        let (subjects, crowd) = (subjects.collect(), cohort.observation_count() / cohort.features.len() / stride);
        Self { subjects, crowd, analysis, time, groups, sampled }
    }

    /// Colour tells groups apart if there are any, and else features.
    fn colour(&self, feature: usize, group: usize) -> RGBColor {
        match self.groups.len() {
            1 => series_colour(feature, self.analysis.cohort.features.len()),
            count => series_colour(group, count),
        }
    }

    /// `y` labels the vertical axis for a feature's name.
    fn figure(&self, y: impl Fn(&str) -> String, zero: bool, marks: impl Fn(usize) -> Vec<Mark>) -> Figure {
        let features = self.analysis.cohort.features.iter().enumerate();
        let panels =
            features.map(|(feature, name)| Panel { zero, ..Panel::new("", [self.time, &y(name)], marks(feature)) });
        let mut figure = Figure::new(panels.collect());
        for (index, group) in self.groups.iter().enumerate().filter(|_| self.groups.len() > 1) {
            figure.key(&group.label, Pen::Line(2.5), self.colour(0, index));
        }
        figure
    }

    /// A mark of each group's population curve.
    fn each_curve(&self, feature: usize, mark: impl Fn(RGBColor, &[Prediction]) -> Mark) -> Vec<Mark> {
        let curves = self.analysis.curves.iter().filter(|curve| curve.feature == feature);
        let mark = |(group, curve): (usize, &PopulationCurve)| mark(self.colour(feature, group), &curve.points);
        curves.enumerate().map(mark).collect()
    }

    /// Each group's line over its band.
    fn banded(&self, feature: usize, of: fn(&Prediction) -> Band) -> Vec<Mark> {
        let bands = self.each_curve(feature, |colour, points| {
            Mark::band(colour, points.iter().map(|point| [point.time, of(point).lower, of(point).upper]))
        });
        let lines = self.each_curve(feature, |colour, points| {
            Mark::new(Pen::Line(2.0), colour, points.iter().map(|point| [point.time, of(point).estimate]))
        });
        [bands, lines].concat()
    }

    /// A mark of each drawn subject, from its position, its measurements and its colour.
    fn each_subject(&self, feature: usize, mark: impl Fn(usize, Vec<[f64; 2]>, RGBColor) -> Mark) -> Vec<Mark> {
        let drawn = self.analysis.cohort.subjects.iter().zip(&self.subjects).enumerate().filter(|(_, (_, own))| own.1);
        let marks = drawn.map(|(index, (subject, &(group, _)))| {
            mark(
                index,
                subject.series[feature].iter().map(|o| [o.time, o.value]).collect(),
                self.colour(feature, group),
            )
        });
        marks.collect()
    }

    fn dots(&self, feature: usize, strength: f64) -> Vec<Mark> {
        self.each_subject(feature, |_, points, colour| {
            Mark::new(dots(self.crowd), colour.mix(strength * opacity(self.crowd)), points)
        })
    }

    pub fn spaghetti(&self) -> Figure {
        self.figure(str::to_owned, false, |feature| {
            let lines = self.each_subject(feature, |_, points, colour| {
                Mark::new(Pen::Line(0.8), colour.mix(0.7 * opacity(self.crowd)), points)
            });
            [lines, self.dots(feature, 1.2)].concat()
        })
    }

    pub fn curves(&self) -> Figure {
        let validation = self.analysis.validation.iter().flat_map(|validation| &validation.points);
        let validation = validation.clone().step_by(sampling(validation.count()).0);
        let mut figure = self.figure(str::to_owned, false, |feature| {
            let limits = |end: fn(&Band) -> f64| {
                self.each_curve(feature, |colour, points| {
                    Mark::new(
                        Pen::Dashes(1.2),
                        colour,
                        points.iter().map(|point| [point.time, end(&point.measurement)]),
                    )
                })
            };
            let rings = validation.clone().filter(|point| point.feature == feature);
            let rings = Mark::new(Pen::Rings(2.6), INK.mix(0.8), rings.map(|point| [point.time, point.observed]));
            let (lower, upper) = (limits(|band| band.lower), limits(|band| band.upper));
            [self.dots(feature, 0.6), vec![rings], lower, upper, self.banded(feature, |point| point.curve)].concat()
        });
        figure.key("95% confidence band", Pen::Fill, GREY.mix(0.35));
        figure.key("95% prediction band", Pen::Dashes(1.2), GREY);
        if self.analysis.validation.is_some() {
            figure.key("validation cohort", Pen::Rings(2.6), INK);
        }
        figure
    }

    pub fn rates(&self) -> Figure {
        let label = |name: &str| format!("Growth rate of {name}");
        self.figure(label, true, |feature| self.banded(feature, |point| point.growth_rate))
    }

    pub fn individuals(&self) -> Figure {
        // Curves bend most at the start, so their points crowd there.
        let times = |feature: usize| {
            let [first, last] = self.analysis.cohort.time_range(feature);
            (0..CURVE_POINTS)
                .map(move |step| first + (last - first) * (f64::from(step) / f64::from(CURVE_POINTS - 1)).powf(1.5))
        };
        let mut figure = self.figure(str::to_owned, false, |feature| {
            let times: Vec<f64> = times(feature).collect();
            let own = self.each_subject(feature, |subject, _, colour| {
                let points = times.iter().map(|&time| [time, self.analysis.individual_value(subject, feature, time)]);
                Mark::new(Pen::Line(0.7), colour.mix(0.55 * opacity(self.crowd)), points)
            });
            let population = self.each_curve(feature, |_, points| {
                Mark::new(Pen::Line(2.0), INK, points.iter().map(|point| [point.time, point.curve.estimate]))
            });
            [own, population].concat()
        });
        figure.key("population", Pen::Line(2.0), INK);
        figure
    }

    pub fn residuals(&self) -> Figure {
        let label = |name: &str| format!("Residual of {name}");
        let mut figure = self.figure(label, true, |feature| {
            let is_shown = |one: &&Residual| self.subjects[one.subject].1 || one.standardised.abs() > 3.0;
            let shown = self.analysis.residuals.iter().filter(|one| one.feature == feature).filter(is_shown);
            let dot = |one: &Residual| {
                let colour = self.colour(feature, self.subjects[one.subject].0).mix(opacity(self.crowd));
                Mark::new(dots(self.crowd), colour, [[one.time, one.observed - one.fitted]])
            };
            let mut marks: Vec<Mark> = shown.map(dot).collect();
            let stretches = self.analysis.stretches.iter().filter(|stretch| stretch.feature == feature);
            let means = stretches.map(|stretch| [(stretch.times[0] + stretch.times[1]) / 2.0, stretch.individual.mean]);
            marks.push(Mark::new(Pen::Line(2.0), INK, means));
            marks
        });
        figure.key("mean residual", Pen::Line(2.0), INK);
        figure
    }

    /// The lower triangle. Where the names are too wide for the columns, numbers stand for them.
    pub fn correlations(&self) -> Figure {
        let variation = &self.analysis.fit.variation;
        let names: Vec<String> = variation.effects.iter().map(|&effect| self.analysis.cohort.name_of(effect)).collect();
        let (count, widest) = (names.len() - 1, names.iter().map(|name| text_width(name)).fold(0.0, f64::max));
        let cell = (720.0 / count as f64).clamp(22.0, 130.0);
        let is_numbered = widest > cell;
        let row =
            |index: usize| if is_numbered { format!("({}) {}", index + 1, names[index]) } else { names[index].clone() };
        let column = |index: usize| if is_numbered { (index + 1).to_string() } else { names[index].clone() };
        // Numbers need the first effect's row as their key, although it is empty.
        let first = usize::from(!is_numbered);
        let mut marks = Vec::new();
        for (i, j) in (1..=count).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let r = variation.correlations[i][j].estimate;
            let [red, green, blue] = diverging_colour(r, 1.0);
            // White would leave a hole.
            let tile = if r.abs() < 0.05 { PALE } else { RGBColor(red, green, blue) };
            marks.push(Mark::tile(tile, j, i - first));
            if cell >= 40.0 && r.is_finite() {
                let text = Pen::Label(format!("{r:.2}").replace('-', "−"));
                marks.push(Mark::new(text, if r.abs() > 0.65 { WHITE } else { INK }, [[j as f64, (i - first) as f64]]));
            }
        }
        let (x, y) = (Axis::categories("", (0..count).map(column)), Axis::categories("", (first..=count).map(row)));
        let size =
            [100.0 + widest.min(240.0) + cell * count as f64, 50.0 + cell.min(52.0) * (count + 1 - first) as f64];
        Figure { size: size.map(f64::round), ..Figure::new(vec![Panel { x, y, marks, ..Panel::default() }]) }
    }
}
