//! Chains the stages from a table to a [`Study`], and gathers the problems of all of them.

use std::path::{Path, PathBuf};
use std::time::Instant;

use nalgebra::DMatrix;

use super::corpus::Reference;
use super::responses::{self, Content, Input};
use super::scans::{MakeMesh, Scans};
use super::structure::Loader;
use super::{Align, Findings, Measures, Response, Structure, Study, StudyOptions};
use super::{memory, numbers, outliers, shapeworks, surface};
use crate::base::note_problem;
use crate::design::{Design, Formula, Subject};
use crate::mesh::{Mesh, Surface};
use crate::table::Table;
use crate::{Error, Observer, Result};

/// Further checks of the table and, if it could be built, of the design.
type Verify<'a> = &'a dyn Fn(&Table, Option<&Design>) -> Vec<Result<()>>;

/// Receives the design and the number of responses, before the meshes are read.
pub(crate) type OnSize<'a> = &'a dyn Fn(&Design, usize);

/// A command's own part in loading a study.
pub(crate) struct Hooks<'a> {
    pub verify: Verify<'a>,
    pub on_size: OnSize<'a>,
}

const NO_HOOKS: Hooks = Hooks { verify: &|_, _| Vec::new(), on_size: &|_, _| {} };

impl Study {
    /// Reads a table and its meshes, checks them and aligns them. The error lists every problem that was found.
    pub fn load(table: &Path, formula: &str, options: &StudyOptions, observer: &dyn Observer) -> Result<Self> {
        Self::load_verifying(table, formula, options, &NO_HOOKS, observer)
    }

    /// The same, with a command's own checks among the problems.
    pub(crate) fn load_verifying(
        table: &Path,
        formula: &str,
        options: &StudyOptions,
        hooks: &Hooks,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (start, mut problems) = (Instant::now(), Vec::new());
        let formula = note_problem(Formula::parse(formula), &mut problems);
        let table = note_problem(options.read_table(table), &mut problems);
        let Some((formula, table)) = formula.zip(table) else { return Err(Error::from_problems(problems)) };
        Pipeline::new(&table, options, observer, start).run(&formula, None, hooks)
    }

    /// The same from memory: `mesh` makes the mesh of a structure for a table row, on any thread and perhaps more than
    /// once. Any response that is not a column of numbers is a structure; the table needs no column for it.
    /// `options.join`, `options.meshes` and `options.skip_missing` play no part.
    pub fn from_meshes(
        table: &Table,
        formula: &str,
        options: &StudyOptions,
        mesh: impl Fn(&str, usize) -> Mesh + Sync,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let pipeline = Pipeline::new(table, options, observer, Instant::now());
        pipeline.run(&Formula::parse(formula)?, Some(&mesh), &NO_HOOKS)
    }
}

struct Pipeline<'a> {
    table: &'a Table,
    options: &'a StudyOptions,
    observer: &'a dyn Observer,
    start: Instant,
    problems: Vec<String>,
    findings: Findings,
}

impl<'a> Pipeline<'a> {
    fn new(table: &'a Table, options: &'a StudyOptions, observer: &'a dyn Observer, start: Instant) -> Self {
        let findings = Findings { warnings: table.notes().to_vec(), ..Findings::default() };
        Self { table, options, observer, start, problems: Vec::new(), findings }
    }

    fn run(mut self, formula: &Formula, make: Option<MakeMesh>, hooks: &Hooks) -> Result<Study> {
        let (table, options, wanted) = (self.table, self.options, formula.responses());
        let inputs = responses::inputs(wanted, table, options.align, make, &mut self.problems);
        let shapes = note_problem(responses::are_shapes(wanted, &inputs), &mut self.problems).unwrap_or(true);
        let complete = responses::complete_rows(&inputs, table, options.skip_missing, &mut self.findings);
        if let (true, Some(first)) = (complete.is_empty(), self.findings.dropped.first()) {
            self.problems.push(format!("no row has a response ({}: {})", table.place(first.row), first.reason));
            return Err(Error::from_problems(self.problems));
        }
        let design = note_problem(Design::new(formula, table, &complete, &options.design), &mut self.problems);
        (hooks.verify)(table, design.as_ref())
            .into_iter()
            .for_each(|outcome| _ = note_problem(outcome, &mut self.problems));
        self.findings.seconds.read = self.start.elapsed().as_secs_f64();

        // The meshes are read even without a design, so that one run shows all that is wrong.
        let rows = design.as_ref().map_or(&complete, |design| &design.rows);
        let (measures, structures) = self.load_structures(&inputs, rows, design.as_ref(), shapes, hooks.on_size);
        let measured: Vec<_> = measures.iter().map(|measures| (measures, rows.as_slice())).collect();
        let values = numbers::evaluate(wanted, table, &inputs, &measured, rows, &mut self.problems);
        let (Some(design), true) = (design, self.problems.is_empty()) else {
            return Err(Error::from_problems(self.problems));
        };
        let response = if shapes {
            Response::Shapes(structures)
        } else {
            let values = values.into_iter().flatten().flatten();
            let names = wanted.iter().map(ToString::to_string).collect();
            Response::Numbers { names, values: DMatrix::from_iterator(design.rows.len(), wanted.len(), values) }
        };

        if is_constant(&response) {
            return Err(Error::input("nothing is left to model: the response is the same in every row used"));
        }

        let mut findings = self.findings;
        findings.dropped.extend_from_slice(&design.dropped);
        findings.dropped.sort_by_key(|dropped| dropped.row);
        findings.warnings.extend_from_slice(&design.notes);
        if !shapes && !measures.is_empty() && options.align == Align::Similarity {
            findings.warnings.push("--align similarity does not rescale volumes or areas".into());
        }
        findings.warnings.iter().for_each(|warning| self.observer.warn(warning));
        findings.seconds.align = (self.start.elapsed().as_secs_f64() - findings.seconds.read).max(0.0);
        Ok(Study { design, response, measures, findings })
    }

    /// The measures of each mesh column and, if `shapes`, its structure.
    fn load_structures(
        &mut self,
        inputs: &[Input],
        rows: &[usize],
        design: Option<&Design>,
        shapes: bool,
        on_size: OnSize,
    ) -> (Vec<Measures>, Vec<Structure>) {
        let mut found = Vec::new();
        for input in inputs.iter().filter(|_| !rows.is_empty()) {
            let Content::Meshes(source) = input.content else { continue };
            let scans = Scans { name: input.name, table: self.table, rows, source };
            let Some(reference) = note_problem(Reference::first(&scans), &mut self.problems) else { continue };
            note_problem(own_files(&scans, design), &mut self.problems);
            found.push((scans, reference));
        }
        let vertices: usize = found.iter().map(|(_, reference)| reference.mesh.vertices.len()).sum();
        let capacity_check = match shapes {
            true => memory::check(rows.len(), vertices, design.map_or(0, |design| design.columns.len())),
            false => found.iter().try_for_each(|(scans, reference)| memory::check_measured(scans, reference)),
        };
        if note_problem(capacity_check, &mut self.problems).is_none() {
            return Default::default();
        }
        if let Some(design) = design.filter(|_| self.problems.is_empty()) {
            on_size(design, if shapes { 3 * vertices } else { inputs.len() });
        }
        let faceless = found.iter().filter(|(_, reference)| shapes && reference.mesh.faces.is_empty()).count();
        let mut surfaces = self.surfaces(faceless).iter();

        let (mut all_measures, mut structures) = (Vec::new(), Vec::new());
        for (scans, reference) in found {
            let surface = if reference.mesh.faces.is_empty() { surfaces.next() } else { None };
            let loader =
                Loader { scans, align: self.options.align, need_correspondence: shapes, observer: self.observer };
            let loaded = loader.load(reference, &mut self.findings);
            let Some((measures, structure)) = note_problem(loaded, &mut self.problems) else { continue };
            if let Some(mut structure) = structure {
                let subjects: &[Subject] = design.map_or(&[], |design| &design.subjects);
                let distances: Vec<f64> = measures.scans.iter().filter_map(|scan| scan.distance).collect();
                self.findings.outliers.extend(outliers::find(&structure, &distances, subjects, &scans));
                if shapes {
                    self.add_surface(&mut structure, surface.map(AsRef::as_ref), scans);
                    self.findings.notes.extend(doubt_on_normals(&structure));
                    structures.push(structure);
                }
            }
            all_measures.push(measures);
        }
        (all_measures, structures)
    }

    /// The user's surfaces, if there is one for each structure that needs one.
    fn surfaces(&mut self, faceless: usize) -> &'a [PathBuf] {
        let given = self.options.surfaces.len();
        if given == faceless || given == 0 {
            return &self.options.surfaces;
        }
        if self.problems.is_empty() {
            self.problems.push(format!(
                "there are {given} --surface for {faceless} shapes without faces; give one for each set of \
                 particles, in the formula's order"
            ));
        }
        &[]
    }

    fn add_surface(&mut self, structure: &mut Structure, path: Option<&Path>, scans: Scans) {
        let Some(path) = path else { return };
        let candidates: Vec<Scans> = std::iter::once(scans).chain(shapeworks::other_set(&scans)).collect();
        let warped = surface::warp_to_mean(path, structure, &candidates);
        if let Some((surface, note)) = note_problem(warped, &mut self.problems) {
            structure.surface = Some(surface);
            self.findings.notes.push(note);
        }
    }
}

fn is_constant(response: &Response) -> bool {
    match response {
        Response::Shapes(structures) => structures.iter().all(|structure| {
            let first = structure.scan(0);
            structure.deviations.chunks_exact(first.len()).all(|scan| scan == first)
        }),
        Response::Numbers { values, .. } => values.column_iter().all(|values| values.min() == values.max()),
    }
}

/// If no subject has two different files, every change would come out as nil.
fn own_files(scans: &Scans, design: Option<&Design>) -> Result<()> {
    let subjects = design.map_or(&[][..], |design| &design.subjects);
    let mut repeated = subjects.iter().filter(|subject| subject.rows.len() > 1).peekable();
    let Some(&first) = repeated.peek() else { return Ok(()) };
    let has_one_file =
        |subject: &Subject| subject.rows.clone().all(|scan| scans.file(scan) == scans.file(subject.rows.start));
    if scans.file(first.rows.start).is_empty() || !repeated.all(has_one_file) {
        return Ok(());
    }
    Err(Error::input(format!(
        "`{}` names one file for all scans of each subject, such as {}; give each scan its own, as with the visit in \
         the pattern of --mesh",
        scans.name,
        scans.label(first.rows.start + 1)
    )))
}

/// Why a structure has no normals, or uncertain ones. Flat landmarks are not expected to have a surface.
fn doubt_on_normals(structure: &Structure) -> Option<String> {
    let (name, mesh) = (&structure.name, structure.surface.as_ref().map_or(&structure.mean, Surface::mesh));
    if mesh.faces.is_empty() {
        let remedy = "; --surface with one scan's mesh would add maps on a surface, and tests along its normals";
        let remedy = if mesh.vertices.iter().all(|point| point.z == 0.0) { "" } else { remedy };
        return Some(format!(
            "{name} has no faces, so its maps are points with vectors, coloured by the part that leads away from the \
             centre{remedy}"
        ));
    }
    (!mesh.is_closed()).then(|| {
        format!(
            "{name}: the surface is open, or its faces are not all wound alike, so it has no volume; check in a map \
             that its normals point the way you mean"
        )
    })
}
