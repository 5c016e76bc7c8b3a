//! A synthetic cohort, whose meshes are computed on demand.

use std::path::Path;

use nalgebra::Rotation3;

use super::field::Lattice;
use super::scans::draw_scans;
use super::{CohortOptions, Draw, Scan, Truth, Variation};
use crate::Result;
use crate::base::UniqueNames;
use crate::math::random::{Stream, normal};
use crate::mesh::{Mesh, Point};
use crate::table::Table;

/// The table's columns, before one for each structure.
const COVARIATES: [&str; 6] = ["subject", "visit", "age", "sex", "group", "noise"];

/// The distance, in mm, at which the correlation of a smooth field has fallen to about 1/e.
const CORRELATION_LENGTH: f64 = 9.0;
/// The share of the noise's variance that is independent from vertex to vertex.
const WHITE_SHARE: f64 = 1.0 / 3.0;
/// The standard deviation of a scan's turn about each axis, in degrees.
const TURN: f64 = 3.0;
/// The standard deviation of a scan's shift along each axis, in mm.
const SHIFT: f64 = 2.0;

/// A table of scans, the meshes that it names, and the truth behind them.
///
/// ```
/// use longshape::simulate::{Cohort, CohortOptions, Group};
///
/// let cohort = Cohort::new(&CohortOptions { subjects: 40, seed: 7, ..CohortOptions::reference(42)? })?;
/// let last_scan = cohort.mesh(0, cohort.table().len() - 1);
/// assert_eq!(last_scan.vertices.len(), 42);
/// assert!(cohort.truth(0).normal_change(Group::High).iter().all(|&rate| rate < 0.0));
/// # Ok::<(), longshape::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cohort {
    scans: Vec<Scan>,
    table: Table,
    centre_age: f64,
    structures: Vec<Structure>,
    variation: Variation,
    /// The point about which scans are turned, if they are.
    pivot: Option<Point>,
    seed: u64,
}

#[derive(Clone, Debug)]
struct Structure {
    name: String,
    truth: Truth,
    lattice: Lattice,
}

impl Cohort {
    /// Draws the subjects and their visits.
    pub fn new(options: &CohortOptions) -> Result<Self> {
        options.check()?;
        let scans = draw_scans(options);
        let centre_age = scans.iter().map(|scan| scan.age).sum::<f64>() / scans.len() as f64;
        let mut names = UniqueNames::reserving(&COVARIATES);
        let mut structures = Vec::new();
        for structure in &options.structures {
            let truth = Truth::new(structure, options.effects, centre_age)?;
            let lattice = Lattice::new(&structure.template.vertices, CORRELATION_LENGTH * truth.unit());
            structures.push(Structure { name: names.file_stem(&structure.name), truth, lattice });
        }
        let table = tabulate(&scans, &structures, options.subjects)?;
        let centroids = options.structures.iter().map(|structure| structure.template.centroid());
        let pivot = options.rigid_motion.then(|| centroids.sum::<Point>() / structures.len() as f64);
        Ok(Self { scans, table, centre_age, structures, variation: options.variation, pivot, seed: options.seed })
    }

    /// The study table: `subject,visit,age,sex,group,noise`, and a column of mesh paths for each structure.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The table's rows, as values.
    pub fn scans(&self) -> &[Scan] {
        &self.scans
    }

    /// The mean age over all scans, at which the effects of group and the subjects' intercepts are stated.
    pub fn centre_age(&self) -> f64 {
        self.centre_age
    }

    /// The structures' column names, in the order of their indices.
    pub fn structures(&self) -> Vec<&str> {
        self.structures.iter().map(|structure| structure.name.as_str()).collect()
    }

    /// The effects planted on a structure.
    pub fn truth(&self, structure: usize) -> &Truth {
        &self.structures[structure].truth
    }

    /// A structure's mesh in one row of the table. It is the same whenever, and on whichever thread, it is asked for.
    pub fn mesh(&self, structure: usize, row: usize) -> Mesh {
        let Structure { truth, lattice, .. } = &self.structures[structure];
        let scan = &self.scans[row];
        let Variation { intercept, slope, noise } = self.variation;

        let mut smooth = lattice.field();
        let mut of_subject = Draw::Subject.stream(self.seed, structure, scan.subject);
        smooth.add(intercept, &mut of_subject);
        smooth.add(slope * (scan.age - self.centre_age), &mut of_subject);
        let mut of_scan = Draw::Noise.stream(self.seed, structure, row);
        smooth.add(noise * (1.0 - WHITE_SHARE).sqrt(), &mut of_scan);
        let white = noise * WHITE_SHARE.sqrt();

        let mean = truth.positions(scan.sex, scan.group, scan.age, scan.first_age);
        let position = |(vertex, smooth)| mean(vertex) + (smooth + normal_vector(&mut of_scan) * white) * truth.unit();
        let mut vertices: Vec<Point> = smooth.values().enumerate().map(position).collect();
        if let Some(pivot) = self.pivot {
            let mut of_head = Draw::Motion.stream(self.seed, 0, row);
            let turn = Rotation3::new(normal_vector(&mut of_head) * TURN.to_radians());
            let shift = normal_vector(&mut of_head) * SHIFT * truth.unit();
            vertices.iter_mut().for_each(|vertex| *vertex = turn * (*vertex - pivot) + pivot + shift);
        }
        Mesh { vertices, faces: truth.template().faces.clone() }
    }
}

fn normal_vector(stream: &mut Stream) -> Point {
    Point::new(normal(stream), normal(stream), normal(stream))
}

fn tabulate(scans: &[Scan], structures: &[Structure], subjects: usize) -> Result<Table> {
    let names = || structures.iter().map(|structure| structure.name.as_str());
    let digits = subjects.to_string().len();
    let cells = |scan: &Scan| {
        let Scan { visit, age, sex, group, noise, .. } = scan;
        let id = format!("S{:0digits$}", scan.subject + 1);
        let [sex, group] = [sex.label(), group.label()].map(str::to_owned);
        let mut cells = vec![id.clone(), visit.to_string(), age.to_string(), sex, group, noise.to_string()];
        cells.extend(names().map(|name| format!("meshes/{name}/{id}_{visit}.ply")));
        cells
    };
    let header: Vec<&str> = COVARIATES.into_iter().chain(names()).collect();
    Table::from_rows(&header, scans.iter().map(cells).collect(), Path::new(""))
}
