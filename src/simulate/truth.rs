//! The planted effects on one structure: its true mean shapes and rates of change.

use std::f64::consts::TAU;

use nalgebra::Matrix3;

use super::{Effects, Group, Sex, StructureOptions};
use crate::mesh::{Mesh, Point};
use crate::{Error, Result};

/// Root-mean-square radii, in mm, at which a template is taken to be a brain structure in millimetres.
const PLAUSIBLE_RADII: std::ops::Range<f64> = 4.0..100.0;
/// The putamen's radius, to which other templates' effects are scaled.
const PUTAMEN_RADIUS: f64 = 14.0;
/// How far a broad effect swings round its mean. Under 1, it has one sign everywhere.
const SWING: f64 = 0.85;

/// What is true of one structure, in the frame of its template.
#[derive(Clone, Debug)]
pub struct Truth {
    template: Mesh,
    normals: Vec<Point>,
    unit: f64,
    strength: f64,
    effects: Effects,
    centre_age: f64,
    /// How each broad effect varies over the vertices, with a mean of 1.
    sex_pattern: Vec<f64>,
    group_pattern: Vec<f64>,
    age_pattern: Vec<f64>,
    age_by_group_pattern: Vec<f64>,
    patch: Vec<bool>,
}

impl Truth {
    pub(super) fn new(structure: &StructureOptions, effects: Effects, centre_age: f64) -> Result<Self> {
        let template = structure.template.clone();
        let (centre, count) = (template.centroid(), template.vertices.len());
        let offsets: Vec<Point> = template.vertices.iter().map(|vertex| vertex - centre).collect();
        let radius = (offsets.iter().map(Point::norm_squared).sum::<f64>() / count as f64).sqrt();
        if !radius.is_normal() {
            return Err(Error::input(format!("the template of {} has no extent; give another mesh", structure.name)));
        }
        let (normals, areas) = if template.area() > 0.0 {
            (template.normals(), template.vertex_areas())
        } else {
            (offsets.iter().map(|offset| offset.try_normalize(0.0).unwrap_or_default()).collect(), vec![1.0; count])
        };
        let places: Vec<Point> = offsets.iter().map(|offset| offset / radius).collect();
        let pattern = |cycles_per_radius: [f64; 3], phase: f64| wave(&places, &areas, cycles_per_radius.into(), phase);
        let sideways = Point::new(centre.x.signum(), 0.2, 0.1);
        Ok(Self {
            unit: if PLAUSIBLE_RADII.contains(&radius) { 1.0 } else { radius / PUTAMEN_RADIUS },
            strength: structure.strength,
            effects,
            centre_age,
            sex_pattern: pattern([0.25, 0.1, -0.35], 0.1),
            group_pattern: pattern([-0.1, 0.3, 0.3], 0.2),
            age_pattern: pattern([0.05, 0.4, -0.15], 0.3),
            age_by_group_pattern: pattern([0.1, 0.42, 0.2], 0.2),
            patch: patch(&places, &normals, &areas, sideways, effects.patch.map_or(0.0, |patch| patch.share)),
            template,
            normals,
        })
    }

    /// The mean shape of women in CTRL at the cohort's mean age.
    pub fn template(&self) -> &Mesh {
        &self.template
    }

    /// The direction in which effects move each vertex: the template's outward normal.
    pub fn normals(&self) -> &[Point] {
        &self.normals
    }

    /// The length, in the template's units, that stands for a millimetre of the options. It is 1 unless the template
    /// is too small or too large to be a brain structure in millimetres.
    pub fn unit(&self) -> f64 {
        self.unit
    }

    /// Whether each vertex lies in the patch.
    pub fn patch(&self) -> &[bool] {
        &self.patch
    }

    /// The mean shape of a sex and group at `age`, for subjects who were first seen at the cohort's mean age.
    pub fn mean_shape(&self, sex: Sex, group: Group, age: f64) -> Mesh {
        let position = self.positions(sex, group, age, self.centre_age);
        Mesh { vertices: (0..self.normals.len()).map(position).collect(), faces: self.template.faces.clone() }
    }

    /// A group's change a year along the normal, at each vertex. It is the same for both sexes and at every age.
    pub fn normal_change(&self, group: Group) -> Vec<f64> {
        (0..self.normals.len()).map(|vertex| self.rate(group, vertex) * self.unit * self.strength).collect()
    }

    /// A group's change a year, as a vector at each vertex.
    pub fn change(&self, group: Group) -> Vec<Point> {
        self.normals.iter().zip(self.normal_change(group)).map(|(normal, rate)| normal * rate).collect()
    }

    /// [`change`](Self::change) less the shift and turn that best fit it: what is left to find after rigid alignment.
    pub fn change_less_rigid(&self, group: Group) -> Vec<Point> {
        let (change, centre) = (self.change(group), self.template.centroid());
        let arms: Vec<Point> = self.template.vertices.iter().map(|vertex| vertex - centre).collect();
        let shift = change.iter().sum::<Point>() / change.len() as f64;
        let inertia: Matrix3<f64> = arms.iter().map(|arm| -arm.cross_matrix() * arm.cross_matrix()).sum();
        let momentum: Point = arms.iter().zip(&change).map(|(arm, change)| arm.cross(change)).sum();
        let turn = inertia.try_inverse().unwrap_or_default() * momentum;
        arms.iter().zip(&change).map(|(arm, change)| change - shift - turn.cross(arm)).collect()
    }

    /// The mean position of each vertex for subjects of this kind who were first seen at `first_age`.
    pub(super) fn positions(&self, sex: Sex, group: Group, age: f64, first_age: f64) -> impl Fn(usize) -> Point {
        let sex_effect = if sex == Sex::Male { self.effects.sex } else { 0.0 };
        let group_effect = group.pick(self.effects.group);
        let birth_effect = self.effects.birth_cohort * (first_age - self.centre_age);
        move |vertex| {
            let height = sex_effect * self.sex_pattern[vertex]
                + group_effect * self.group_pattern[vertex]
                + birth_effect * self.age_pattern[vertex]
                + (age - self.centre_age) * self.rate(group, vertex);
            self.template.vertices[vertex] + self.normals[vertex] * (height * self.unit * self.strength)
        }
    }

    fn rate(&self, group: Group, vertex: usize) -> f64 {
        let patch = self.effects.patch.filter(|patch| self.patch[vertex] && patch.group.is_none_or(|hit| hit == group));
        self.effects.age * self.age_pattern[vertex]
            + group.pick(self.effects.age_by_group) * self.age_by_group_pattern[vertex]
            + patch.map_or(0.0, |patch| patch.rate)
    }
}

/// A positive plane wave over `places`, whose mean by area is 1. `phase` is in cycles.
fn wave(places: &[Point], areas: &[f64], frequency: Point, phase: f64) -> Vec<f64> {
    let values: Vec<f64> = places.iter().map(|at| 1.0 + SWING * (TAU * (frequency.dot(at) + phase)).sin()).collect();
    let mean = values.iter().zip(areas).map(|(value, area)| value * area).sum::<f64>() / areas.iter().sum::<f64>();
    values.iter().map(|value| value / mean).collect()
}

/// The vertices that make up `share` of the area, round the one that best faces `direction`.
fn patch(places: &[Point], normals: &[Point], areas: &[f64], direction: Point, share: f64) -> Vec<bool> {
    let mut order: Vec<usize> = (0..places.len()).collect();
    let facing = |vertex: usize| normals[vertex].dot(&direction);
    let middle = order.iter().copied().max_by(|&a, &b| facing(a).total_cmp(&facing(b))).unwrap_or_default();
    // Counting the normals' difference keeps the patch from reaching through a thin structure to its other side.
    let distance =
        |v: usize| (places[v] - places[middle]).norm_squared() + (normals[v] - normals[middle]).norm_squared();
    order.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));

    let mut inside = vec![false; places.len()];
    let mut missing = share * areas.iter().sum::<f64>();
    for vertex in order {
        inside[vertex] = missing > areas[vertex] / 2.0 || (vertex == middle && share > 0.0);
        missing -= areas[vertex];
    }
    inside
}
