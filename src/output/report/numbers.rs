//! The figures and tables of numeric responses.

use nalgebra::DMatrix;
use plotters::style::{Color, RGBColor};
use statrs::distribution::{ContinuousCDF, Normal};

use super::axis::{Axis, extent};
use super::order::{Order, Row, caption, level};
use super::plot::{Figure, GREY, INK, Mark, Panel, Pen, dots, opacity, series_colour};
use super::{Block, FitReport, MOST_PROFILES, Section, sampling};
use crate::Result;
use crate::base::UniqueNames;
use crate::design::{Design, Profile};
use crate::output::ResultFolder;
use crate::output::digest::shape as digest;
use crate::shape::{FittedModel, Interval, Predictor};

/// The responses that get figures, and the cells of a cohort that one can tell apart.
const MOST_RESPONSES: usize = 12;
const MOST_CELLS: usize = 24;
const CURVE_STEPS: u32 = 32;

/// One response, with what its figures share.
struct Plotted<'a> {
    name: &'a str,
    index: usize,
    values: &'a [f64],
    design: &'a Design,
    model: &'a FittedModel,
    /// Every how manyth subject is drawn.
    stride: usize,
}

/// The population's curve for a profile, over the times at which its subjects were seen.
struct Curve {
    label: String,
    subjects: Vec<usize>,
    /// Each time, with every response's interval.
    points: Vec<(f64, Vec<Interval>)>,
}

/// A section for each response.
pub fn sections(
    folder: &ResultFolder,
    report: &FitReport,
    order: &Order,
    names: &[String],
    values: &DMatrix<f64>,
) -> Result<Vec<Section>> {
    let (design, model) = (&report.study.design, &report.fit.model);
    let predictor = Predictor::new(model, 0.95)?;
    let nuisance = report.settings.shape.list_nuisance_factors(&design.coding, &design.terms);
    let mut cells: Vec<Profile> = design.pool_cells(&nuisance).into_iter().map(|cell| cell.profile).collect();
    order.sort(&mut cells, |profile| profile);
    let rows = trajectory_rows(report, order, &cells);
    let curves: Vec<Vec<Curve>> = rows.iter().map(|row| curves(design, &predictor, row)).collect();
    let (stride, sampled) = sampling(values.nrows() * names.len().min(MOST_RESPONSES));

    let (mut sections, mut stems) = (Vec::new(), UniqueNames::default());
    for (index, name) in names.iter().enumerate().take(MOST_RESPONSES) {
        let values = &values.as_slice()[index * values.nrows()..][..values.nrows()];
        let response = Plotted { name, index, values, design, model, stride };
        let mut figure = |kind: &str, title: &str, caption: &str, figure: Figure| {
            let stem = stems.file_stem(&format!("{kind}_{}", name.trim_end_matches(')')));
            Block::figure(folder, &stem, &format!("{title} of {name}"), caption, &figure)
        };
        let mut blocks = Vec::new();
        let held = format!("from the full model, with other covariates at their centre.{sampled}");
        if !rows.is_empty() {
            let caption = format!("Thin lines are subjects, as measured. Thick lines and their 95% bands come {held}");
            let caption = report.cut_profiles().into_iter().fold(caption, |caption, cut| caption + " " + &cut);
            blocks.push(figure("trajectories", "Trajectories", &caption, response.trajectories(&rows, &curves))?);
        } else if (2..=MOST_CELLS).contains(&cells.len()) {
            let caption = format!("Small dots are measurements. Large dots and their 95% intervals come {held}");
            blocks.push(figure("means", "Means", &caption, response.means(&predictor, &cells))?);
        }
        blocks.push(Block::table(digest::coefficients(name, index, report.fit)));
        if design.terms.iter().any(|term| report.settings.shape.is_nuisance(term)) {
            blocks.push(Block::note("The coefficients of nuisance terms are in coefficients.csv."));
        }
        let caption = "Each measurement less its subject's fitted value in the full model. They should form a level \
                       band, and follow the line of a normal distribution.";
        let sampled =
            if stride > 1 { format!(" One in {stride} is drawn, and all that lie far out.") } else { String::new() };
        blocks.push(figure("residuals", "Residuals", &format!("{caption}{sampled}"), response.residuals())?);
        sections.push(Section::new(if names.len() == 1 { "Estimates" } else { name }, blocks));
    }
    if names.len() > MOST_RESPONSES {
        let text = format!("{} more responses are in coefficients.csv.", names.len() - MOST_RESPONSES);
        sections.push(Section::new("Other responses", [Block::text(text)]));
    }
    Ok(sections)
}

/// The fit's profiles or, if no covariate bends the trajectory, the cohort's cells, which still shift it.
fn trajectory_rows(report: &FitReport, order: &Order, cells: &[Profile]) -> Vec<Row> {
    let Some(time) = report.study.design.coding.time() else { return Vec::new() };
    let profiles: Vec<Profile> =
        report.profiles.iter().take(MOST_PROFILES).map(|profile| profile.without(&time.name)).collect();
    let is_plain = profiles.iter().all(|profile| *profile == Profile::default());
    order.rows(if is_plain && cells.len() <= MOST_CELLS { cells.to_vec() } else { profiles })
}

/// Whether a design row has the levels that a profile sets.
fn has_levels(design: &Design, row: usize, profile: &Profile) -> bool {
    let own = design.profile_of(row);
    profile.texts().all(|(name, text)| profile.number(name).is_some() || level(&own, name) == Some(text))
}

fn curves(design: &Design, predictor: &Predictor, row: &Row) -> Vec<Curve> {
    let times = design.time.as_deref().unwrap_or_default();
    let curve = |(label, profile): &(String, Profile)| {
        let rows = |subject: usize| design.subjects[subject].rows.clone();
        let is_member = |&subject: &usize| rows(subject).any(|row| has_levels(design, row, profile));
        let subjects: Vec<usize> = (0..design.subjects.len()).filter(is_member).collect();
        let seen = extent(subjects.iter().flat_map(|&subject| rows(subject)).map(|row| times[row]));
        let points = seen.into_iter().flat_map(|[first, last]| {
            let time = move |step: u32| first + (last - first) * f64::from(step) / f64::from(CURVE_STEPS);
            (0..=CURVE_STEPS).map(time)
        });
        let points = points.map(|time| (time, predictor.predict(&design.coding.at_time(profile, time)).credible));
        Curve { label: label.clone(), points: points.collect(), subjects }
    };
    row.cells.iter().map(curve).collect()
}

impl Plotted<'_> {
    fn trajectories(&self, rows: &[Row], curves: &[Vec<Curve>]) -> Figure {
        let mut labels: Vec<&str> = Vec::new();
        for curve in curves.iter().flatten() {
            if !labels.contains(&curve.label.as_str()) {
                labels.push(&curve.label);
            }
        }
        let colour = |label: &str| {
            series_colour(labels.iter().position(|known| *known == label).unwrap_or_default(), labels.len())
        };
        let time = self.design.coding.time().map_or("", |time| &time.name);
        let panel = |(row, curves): (&Row, &Vec<Curve>)| {
            // Values of a number have no subjects of their own.
            let is_number = row.cells[0].1.number(&row.across).is_some();
            let mut marks: Vec<Mark> = match is_number {
                true => self.strands(&curves[0], GREY).collect(),
                false => curves.iter().flat_map(|curve| self.strands(curve, colour(&curve.label))).collect(),
            };
            let triples = |curve: &Curve| -> Vec<(f64, Interval)> {
                curve.points.iter().map(|(time, intervals)| (*time, intervals[self.index])).collect()
            };
            marks.extend(curves.iter().map(|curve| {
                let triples = triples(curve).into_iter().map(|(time, at)| [time, at.lower(), at.upper()]);
                Mark::band(colour(&curve.label), triples)
            }));
            marks.extend(curves.iter().map(|curve| {
                let points = triples(curve).into_iter().map(|(time, at)| [time, at.estimate]);
                Mark::new(Pen::Line(2.5), colour(&curve.label), points)
            }));
            Panel::new(&row.label, [time, self.name], marks)
        };
        let mut figure = Figure { shared: true, ..Figure::new(rows.iter().zip(curves).map(panel).collect()) };
        for label in labels.iter().filter(|label| !label.is_empty()) {
            figure.key(label, Pen::Line(2.5), colour(label));
        }
        figure
    }

    fn strands<'a>(&'a self, curve: &'a Curve, colour: RGBColor) -> impl Iterator<Item = Mark> + 'a {
        let times = self.design.time.as_deref().unwrap_or_default();
        curve.subjects.iter().step_by(self.stride).map(move |&subject| {
            let rows = self.design.subjects[subject].rows.clone();
            let mut points: Vec<[f64; 2]> = rows.map(|row| [times[row], self.values[row]]).collect();
            points.sort_by(|a, b| a[0].total_cmp(&b[0]));
            Mark::strand(colour, opacity(self.design.rows.len() / self.stride / 4), points)
        })
    }

    fn scatter(&self, points: impl Iterator<Item = [f64; 2]>) -> Mark {
        let count = self.values.len() / self.stride;
        Mark::new(dots(count), series_colour(0, 1).mix(opacity(count / 2)), points)
    }

    fn means(&self, predictor: &Predictor, cells: &[Profile]) -> Figure {
        let mut marks = Vec::new();
        for (place, cell) in cells.iter().enumerate() {
            let rows = self.design.subjects.iter().step_by(self.stride).flat_map(|subject| subject.rows.clone());
            let rows = rows.filter(|&row| has_levels(self.design, row, cell));
            // Steps of the golden ratio spread the dots evenly, and the same way in every run.
            let jitter = |count: usize| 0.5 * ((count as f64 * 0.618_034 + 0.5).fract() - 0.5);
            let points = rows.enumerate().map(|(count, row)| [self.values[row], place as f64 + jitter(count)]);
            let (mean, y) = (predictor.predict(cell).credible[self.index], place as f64);
            marks.push(self.scatter(points));
            marks.push(Mark::new(Pen::Line(2.0), INK, [[mean.lower(), y], [mean.upper(), y]]));
            marks.push(Mark::new(Pen::Dots(4.5), INK, [[mean.estimate, y]]));
        }
        let y = Axis::categories("", cells.iter().map(caption));
        let panel = Panel { y, ..Panel::new("", [self.name, ""], marks) };
        Figure { size: [760.0, 90.0 + 48.0 * cells.len() as f64], ..Figure::new(vec![panel]) }
    }

    fn residuals(&self) -> Figure {
        let (design, estimates) = (self.design, &self.model.tested.estimates);
        let mut points: Vec<[f64; 2]> = Vec::new();
        for (index, subject) in design.subjects.iter().enumerate() {
            points.extend(subject.rows.clone().map(|row| {
                let (x, z) = (design.x.row(row).transpose(), design.z.row(row).transpose());
                let fitted = estimates.fitted(self.index, &x, &z, self.model.subjects.as_ref().map(|_| index));
                [fitted, self.values[row] - fitted]
            }));
        }
        points.sort_by(|a, b| a[1].total_cmp(&b[1]));
        let count = points.len() as f64;
        let spread = (points.iter().map(|[_, residual]| residual * residual).sum::<f64>() / count).sqrt();
        let shown = || {
            points
                .iter()
                .enumerate()
                .filter(|(rank, point)| rank.is_multiple_of(self.stride) || point[1].abs() > 3.0 * spread)
        };
        let quantile = |rank: usize| Normal::standard().inverse_cdf((rank as f64 + 0.5) / count);

        let scatter = vec![self.scatter(shown().map(|(_, &point)| point))];
        let normal = vec![
            Mark::new(Pen::Line(1.0), GREY, [0, points.len() - 1].map(quantile).map(|z| [z, z * spread])),
            self.scatter(shown().map(|(rank, point)| [quantile(rank), point[1]])),
        ];
        Figure::new(vec![
            Panel { zero: true, ..Panel::new("", [&format!("Fitted {}", self.name), "Residual"], scatter) },
            Panel::new("", ["Normal quantile", "Residual"], normal),
        ])
    }
}
