//! What the page's scripts need to draw shapes: coefficients and rows of the design, from which they predict.
//!
//! `page/study.js` describes the same structures. Arrays travel apart from the JSON, as 32-bit little-endian words.

use nalgebra::{DMatrix, DVector, Matrix3};
use serde::Serialize;

use super::axis::round_values;
use super::order::Order;
use super::{FitReport, MOST_PROFILES, and_list};
use crate::design::{Coding, Profile, Term};
use crate::math::dense::eigen;
use crate::mesh::{Mesh, Point, Space, diverging_colour};
use crate::output::shape_tables::statistics;
use crate::shape::{Correction, Estimates, ShapeFit, Test, along};

/// The stops of the time slider.
const MOST_TIMES: f64 = 80.0;
/// Tests are left out once the arrays would pass this many bytes, which keeps the page under 10 MB.
const BUDGET: usize = 7_000_000;
/// Above 10,000 vertices the budget grows with the mesh, up to this many times.
const BUDGET_GROWTH: usize = 5;
/// The statistics that the page shows. It finds t by itself.
const STATISTICS: [&str; 7] = ["estimate", "std_error", "f", "p_value", "q_value", "p_fwe", "p_tfce"];

/// The description of a study, and the arrays that it points into.
pub struct Packed {
    pub study: Study,
    pub arrays: Vec<u8>,
}

/// The first word of an array, and its number of words.
type Span = [usize; 2];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Study {
    time: Option<Time>,
    /// The columns of the design in which the profiles differ, or that change with time: the first of each group of
    /// [`group_columns`].
    varying: Vec<usize>,
    rows: Vec<Row>,
    structures: Vec<Structure>,
    effects: Vec<Effect>,
    tests: Vec<Tested>,
    /// The position of the effect to show first where there is no time, and of the test that masks the change maps.
    first_effect: usize,
    first_mask: Option<usize>,
    level: f64,
    /// Colours from the least value to the greatest, for signed and for positive values.
    signed_colours: Vec<[u8; 3]>,
    positive_colours: Vec<[u8; 3]>,
    /// What had to be left out.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Time {
    name: String,
    /// The slider's stops; none if the profiles set the time themselves.
    labels: Vec<String>,
    /// The stop at which the change maps stand.
    centre: usize,
}

#[derive(Serialize)]
struct Row {
    label: String,
    cells: Vec<Cell>,
}

/// A profile's varying columns at each stop: the row of the design less that of the base shape, and its derivative.
#[derive(Serialize)]
struct Cell {
    label: String,
    shifts: Span,
    slopes: Span,
}

/// A drawn mesh, in the frame of the input.
#[derive(Serialize)]
struct Structure {
    name: String,
    space: Option<Space>,
    /// The direction in which it is thinnest.
    thinnest: [f64; 3],
    mean: Span,
    normals: Span,
    faces: Span,
    /// The prediction for the first profile.
    base: Span,
    /// The selected model's vectors.
    selected: Vec<Field>,
    /// The full model's part along the normal or, for bare points, its vectors.
    full: Vec<Field>,
    /// Where its responses start in the tests, if it has any.
    tested: Option<usize>,
    /// The particle nearest to each vertex of a surface.
    particles: Option<Span>,
}

/// The coefficient of a column of the design, or the sum over the group that it starts, at every vertex.
#[derive(Serialize)]
struct Field {
    column: usize,
    values: Span,
}

/// A term or a contrast.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Effect {
    name: String,
    is_contrast: bool,
    /// The numeric variables in it.
    per: Vec<String>,
    /// Its columns' names, their positions in the design, and those of their tests.
    columns: Vec<(String, usize, Option<usize>)>,
    /// The position of the test of the whole term.
    test: Option<usize>,
}

#[derive(Serialize)]
struct Tested {
    name: String,
    correction: Correction,
    statistics: serde_json::Map<String, serde_json::Value>,
}

#[derive(Default)]
struct Arrays(Vec<u8>);

impl Arrays {
    fn words(&mut self, words: impl Iterator<Item = u32>) -> Span {
        let start = self.0.len() / 4;
        words.for_each(|word| self.0.extend_from_slice(&word.to_le_bytes()));
        [start, self.0.len() / 4 - start]
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = f64>) -> Span {
        self.words(numbers.into_iter().map(|number| (number as f32).to_bits()))
    }

    fn points(&mut self, points: &[Point]) -> Span {
        self.numbers(points.iter().flatten().copied())
    }
}

/// A profile's row of the design and its derivative, at each stop.
type Course = Vec<[DVector<f64>; 2]>;

/// Packs a fit of shapes.
pub fn pack(report: &FitReport, order: &Order) -> Packed {
    let (fit, coding) = (report.fit, &report.fit.model.coding);
    let (mut arrays, mut notes) = (Arrays::default(), Vec::from_iter(report.cut_profiles()));
    let rows = order.rows(report.profiles.iter().take(MOST_PROFILES).cloned().collect());
    let (time, stops) = time_stops(coding, report.profiles);
    let course = |(_, profile): &(String, Profile)| -> Course {
        let rows = |profile: &Profile| [coding.fixed_row(profile), coding.fixed_slope(profile)];
        if stops.is_empty() {
            vec![rows(profile)]
        } else {
            stops.iter().map(|&time| rows(&coding.at_time(profile, time))).collect()
        }
    };
    let courses: Vec<Course> = rows.iter().flat_map(|row| &row.cells).map(course).collect();
    let centre = time.as_ref().map_or(0, |time| time.centre);
    let base =
        courses.first().map_or_else(|| coding.fixed_row(&Profile::default()), |course| course[centre][0].clone());
    let columns = |is_chosen: &dyn Fn(usize, &[DVector<f64>; 2]) -> bool| -> Vec<usize> {
        (0..base.len()).filter(|&k| courses.iter().flatten().any(|rows| is_chosen(k, rows))).collect()
    };
    let (timed, varying) =
        (columns(&|k, [_, dx]| dx[k] != 0.0), columns(&|k, [x, dx]| x[k] != base[k] || dx[k] != 0.0));

    let (design, options) = (&report.study.design, report.settings.shape);
    let nuisance: Vec<&Term> = design.terms.iter().filter(|term| options.is_nuisance(term)).collect();
    let groups = group_columns(&varying, &nuisance, &courses);
    let varying: Vec<usize> = groups.iter().map(|group| group[0]).collect();

    let mut remaining = courses.iter();
    let mut cell = |((label, _), course): ((String, Profile), &Course)| Cell {
        label,
        shifts: arrays.numbers(course.iter().flat_map(|[x, _]| varying.iter().map(|&k| x[k] - base[k]))),
        slopes: arrays.numbers(course.iter().flat_map(|[_, dx]| varying.iter().map(|&k| dx[k]))),
    };
    let row = |row: super::order::Row| Row {
        label: row.label,
        cells: row.cells.into_iter().zip(&mut remaining).map(&mut cell).collect(),
    };
    let rows = rows.into_iter().map(row).collect();
    let structure = |index: usize| pack_structure(&mut arrays, fit, index, &base, &groups, &timed);
    let structures = (0..fit.model.structures().len()).map(structure).collect();

    let terms: Vec<&Term> =
        design.terms.iter().filter(|term| term.name != Term::INTERCEPT && options.is_tested(term)).collect();
    let (mut effects, tests) = pack_tests(&mut arrays, report, &terms, &mut notes);
    for effect in &mut effects {
        // Columns follow the panels of their levels.
        let is_in = |course: &Course, k: usize| course[centre].iter().any(|row| row[k] != 0.0);
        effect.columns.sort_by_key(|&(_, k, _)| courses.iter().position(|course| k < base.len() && is_in(course, k)));
    }
    let is_timed = |index: &usize| terms[*index].columns.clone().any(|k| timed.contains(&k));
    let study = Study {
        first_effect: strongest(fit, &terms, 0..terms.len()).unwrap_or_default(),
        first_mask: strongest(fit, &terms, (0..terms.len()).filter(is_timed)).and_then(|term| effects[term].test),
        level: report.settings.shape.level,
        signed_colours: (-64..=64).map(|step| diverging_colour(f64::from(step), 64.0)).collect(),
        positive_colours: (0..=64).map(|step| colorous::PURPLES.eval_rational(step, 70).as_array()).collect(),
        time,
        varying,
        rows,
        structures,
        effects,
        tests,
        notes,
    };
    Packed { study, arrays: arrays.0 }
}

/// Groups adjacent `columns` of a `nuisance` term that have equal weights in all `courses`, as when its factor is averaged.
/// The page needs only the sum of a group's coefficients. Every other column is a group of its own.
fn group_columns(columns: &[usize], nuisance: &[&Term], courses: &[Course]) -> Vec<Vec<usize>> {
    let is_same_group = |a: &usize, b: &usize| {
        nuisance.iter().any(|term| term.columns.contains(a) && term.columns.contains(b))
            && courses.iter().flatten().flatten().all(|row| row[*a] == row[*b])
    };
    columns.chunk_by(is_same_group).map(<[usize]>::to_vec).collect()
}

/// Round times within the data, and the centre, where the page's numbers are those of the files.
fn time_stops(coding: &Coding, profiles: &[Profile]) -> (Option<Time>, Vec<f64>) {
    let Some((name, range)) = coding.time().and_then(|time| Some((&time.name, time.numeric()?))) else {
        return (None, Vec::new());
    };
    let mut stops = Vec::new();
    if profiles.iter().all(|profile| profile.number(name).is_none()) {
        stops = round_values([range.min, range.max], MOST_TIMES).1;
        stops.retain(|&stop| range.rounded(stop) != range.rounded(range.centre));
        stops.push(range.centre);
        stops.sort_by(f64::total_cmp);
    }
    let centre = stops.iter().position(|&stop| stop == range.centre).unwrap_or_default();
    (Some(Time { name: name.clone(), labels: stops.iter().map(|&stop| range.rounded(stop)).collect(), centre }), stops)
}

/// Among some of the terms, the one with the least p-value; the last of equals, which is an interaction if any is.
fn strongest(fit: &ShapeFit, terms: &[&Term], among: impl DoubleEndedIterator<Item = usize>) -> Option<usize> {
    let p = |index: &usize| {
        let own = fit.decisions.iter().filter(|decision| terms[*index].columns.contains(&decision.columns.start));
        own.filter_map(|decision| decision.p_value).fold(1.0, f64::min)
    };
    among.rev().min_by(|a, b| p(a).total_cmp(&p(b)))
}

fn pack_structure(
    arrays: &mut Arrays,
    fit: &ShapeFit,
    index: usize,
    base: &DVector<f64>,
    groups: &[Vec<usize>],
    timed: &[usize],
) -> Structure {
    let model = &fit.model;
    let anatomy = &model.structures()[index];
    let (mean, normals) = (anatomy.drawn_mean(), anatomy.drawn_normals());
    let none = DVector::zeros(0);
    let mut shape = model.drawn_vectors(index, |l| model.selected.fitted(l, base, &none, None));
    shape.iter_mut().for_each(|point| *point += anatomy.frame.origin);
    let sum_vectors = |estimates: &Estimates, group: &[usize]| {
        model.drawn_vectors(index, |l| group.iter().map(|&column| estimates.coefficients(l)[column]).sum())
    };
    let selected = groups.iter().filter_map(|group| {
        let (column, vectors) = (group[0], sum_vectors(&model.selected, group));
        vectors
            .iter()
            .any(|vector| *vector != Point::zeros())
            .then(|| Field { column, values: arrays.points(&vectors) })
    });
    let selected = selected.collect();
    let is_bare = mean.faces.is_empty();
    let time_groups = groups.iter().map(Vec::as_slice).filter(|group| timed.contains(&group[0]));
    let effect_columns = fit.tests.column_indices.iter().filter(|column| is_bare && !timed.contains(column));
    let full = time_groups.chain(effect_columns.map(std::slice::from_ref)).map(|group| {
        let (column, vectors) = (group[0], sum_vectors(&model.full, group));
        Field {
            column,
            values: if is_bare { arrays.points(&vectors) } else { arrays.numbers(along(&vectors, &normals)) },
        }
    });
    Structure {
        full: full.collect(),
        name: anatomy.name.clone(),
        space: anatomy.space,
        thinnest: thinnest(&mean),
        mean: arrays.points(&mean.vertices),
        normals: arrays.points(&normals),
        faces: arrays.words(mean.faces.iter().flatten().copied()),
        base: arrays.points(&shape),
        selected,
        tested: model.offsets(index).1,
        particles: anatomy
            .surface
            .as_ref()
            .map(|_| arrays.words(anatomy.drawn_sources().into_iter().map(|source| source as u32))),
    }
}

fn thinnest(mesh: &Mesh) -> [f64; 3] {
    let centroid = mesh.centroid();
    let scatter: Matrix3<f64> =
        mesh.vertices.iter().map(|point| (point - centroid) * (point - centroid).transpose()).sum();
    let axes = eigen(DMatrix::from_column_slice(3, 3, scatter.as_slice())).1;
    std::array::from_fn(|axis| axes[(axis, 2)])
}

/// An effect for each of `terms` and then each contrast, with as many of their tests as the budget allows.
fn pack_tests(
    arrays: &mut Arrays,
    report: &FitReport,
    terms: &[&Term],
    notes: &mut Vec<String>,
) -> (Vec<Effect>, Vec<Tested>) {
    let (fit, design) = (report.fit, &report.study.design);
    let vertices: usize = fit.model.structures().iter().map(|structure| structure.mean.vertices.len()).sum();
    let budget = (BUDGET / 10_000 * vertices).clamp(BUDGET, BUDGET_GROWTH * BUDGET);
    let (mut tests, mut left_out) = (Vec::new(), Vec::new());
    // A group of tests is packed whole or not at all.
    let mut add = |name: &str, group: &[&Test], is_term: bool| {
        let shown = |test: &Test| {
            let mut shown = statistics(is_term, report.settings.shape.tfce && test.correction == Correction::Flips);
            shown.retain(|(name, _)| STATISTICS.contains(name));
            shown
        };
        if arrays.0.len() + group.iter().map(|test| 4 * shown(test).len() * test.outcomes.len()).sum::<usize>() > budget
        {
            left_out.push(name.to_owned());
            return None;
        }
        let first = tests.len();
        for test in group {
            let statistics = shown(test).into_iter().map(|(name, statistic)| {
                let span = arrays.numbers(test.outcomes.iter().map(|outcome| statistic(test, outcome)));
                (name.to_owned(), span.to_vec().into())
            });
            tests.push(Tested {
                name: test.name.clone(),
                correction: test.correction,
                statistics: statistics.collect(),
            });
        }
        (!group.is_empty()).then_some(first)
    };

    let contrasts = (design.columns.len()..).zip(fit.tests.contrasts()).map(|(column, test)| {
        let columns = vec![(test.name.clone(), column, add(&test.name, &[test], false))];
        Effect { name: test.name.clone(), is_contrast: true, per: Vec::new(), columns, test: None }
    });
    let contrasts: Vec<Effect> = contrasts.collect();
    let is_factor = |variable: &&String| {
        let mut factors = design.coding.covariates().iter().filter(|covariate| covariate.factor().is_some());
        variable.starts_with("factor(") || factors.any(|factor| factor.name == variable.trim_matches('`'))
    };
    let effects = terms.iter().map(|term| Effect {
        name: term.name.clone(),
        is_contrast: false,
        per: term.variables.iter().filter(|variable| !is_factor(variable)).cloned().collect(),
        columns: Vec::new(),
        test: add(&term.name, fit.tests.find_term(&term.name).as_slice(), true),
    });
    let mut effects: Vec<Effect> = effects.collect();
    // Wide terms, such as a site with many levels, come last, and so are the first to go.
    let mut by_width: Vec<usize> = (0..terms.len()).collect();
    by_width.sort_by_key(|&index| terms[index].columns.len());
    for index in by_width {
        let Term { name, columns, .. } = terms[index];
        let group: Vec<&Test> = columns.clone().filter_map(|column| fit.tests.find_column(column)).collect();
        let first = add(name, &group, false);
        let column = |k: usize| (design.columns[k].clone(), k, first.map(|first| first + k - columns.start));
        effects[index].columns = columns.clone().map(column).collect();
    }
    left_out.sort();
    left_out.dedup();
    if !left_out.is_empty() {
        notes.push(format!("To keep the page small, maps of {} are left out; effects/ has all.", and_list(left_out)));
    }
    effects.extend(contrasts);
    (effects, tests)
}
