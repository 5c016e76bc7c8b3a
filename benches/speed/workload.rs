//! The studies that are timed: the reference study, and that with one thing changed.

use std::path::Path;

use longshape::Silent;
use longshape::math::random::{normal, stream};
use longshape::run::simulate::{SimulateOptions, simulate};
use longshape::simulate::{Cohort, CohortOptions, StructureOptions, Template};
use longshape::study::{Study, StudyOptions};
use longshape::table::Table;
use rand::RngExt;

use crate::Outcome;

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub subjects: usize,
    pub vertices: usize,
    pub structures: usize,
    /// Continuous covariates of the subjects that have no effect. Each adds two columns: itself, and its slope.
    pub covariates: usize,
    /// Further terms, which may use `noise`, and `site` with this many levels.
    pub terms: &'static str,
    pub site_count: usize,
    pub random: &'static str,
    pub slopes_vary: bool,
    pub ascii: bool,
}

pub const REFERENCE: Workload = Workload {
    name: "reference",
    subjects: 321,
    vertices: 4000,
    structures: 1,
    covariates: 0,
    terms: "",
    site_count: 1,
    random: " + (age | subject)",
    slopes_vary: true,
    ascii: false,
};

/// The changes to the model and the cohort.
pub const MODELS: [Workload; 10] = [
    REFERENCE,
    Workload { name: "slopes do not vary", slopes_vary: false, ..REFERENCE },
    Workload { name: "40 subjects", subjects: 40, ..REFERENCE },
    Workload { name: "3,200 subjects", subjects: 3200, ..REFERENCE },
    Workload { name: "12 columns, one covariate continuous", covariates: 1, ..REFERENCE },
    Workload { name: "40 columns", covariates: 15, ..REFERENCE },
    Workload { name: "no random column", random: "", ..REFERENCE },
    Workload { name: "one random column", random: " + (1 | subject)", ..REFERENCE },
    Workload { name: "three random columns", random: " + (age + I(age^2) | subject)", ..REFERENCE },
    Workload {
        name: "three random columns, 40 subjects",
        random: " + (age + I(age^2) | subject)",
        subjects: 40,
        ..REFERENCE
    },
];

/// The changes to the meshes.
pub const CORPORA: [Workload; 4] = [
    Workload { name: "1,000 vertices", vertices: 1000, ..REFERENCE },
    Workload { name: "40,000 vertices", vertices: 40_000, ..REFERENCE },
    Workload { name: "four structures of 2,500", vertices: 2500, structures: 4, ..REFERENCE },
    Workload { name: "ASCII meshes", ascii: true, ..REFERENCE },
];

/// The corpora on which a GPU should pay.
pub const LARGE: Workload = Workload {
    name: "5,000 subjects, four structures of 2,500",
    subjects: 5000,
    vertices: 2500,
    structures: 4,
    ..REFERENCE
};
pub const WIDE: Workload =
    Workload { name: "1,500 subjects, 45 columns", subjects: 1500, covariates: 17, terms: " + noise", ..REFERENCE };

const SITES: Workload = Workload { subjects: 1000, terms: " + site", ..REFERENCE };

/// Multi-site studies.
pub const SITE_STUDIES: [Workload; 2] = [
    Workload { name: "1,000 subjects, 3 sites", site_count: 3, ..SITES },
    Workload { name: "1,000 subjects, 60 sites", site_count: 60, ..SITES },
];

impl Workload {
    fn templates(&self) -> impl Iterator<Item = Template> {
        [Template::RightPutamen, Template::LeftPutamen, Template::RightCaudate, Template::LeftCaudate]
            .into_iter()
            .take(self.structures)
    }

    fn options(&self, seed: u64) -> Outcome<CohortOptions> {
        let structure = |template: Template| Ok(StructureOptions::new(template.name(), template.mesh(self.vertices)?));
        let structures = self.templates().map(structure).collect::<longshape::Result<_>>()?;
        let mut options = CohortOptions { subjects: self.subjects, seed, ..CohortOptions::on(structures) };
        options.variation.slope *= f64::from(self.slopes_vary);
        Ok(options)
    }

    pub fn formula(&self) -> String {
        let responses: Vec<&str> = self.templates().map(Template::name).collect();
        let covariates: String = (0..self.covariates).map(|k| format!(" + c{k}")).collect();
        format!("cbind({}) ~ age * (sex + group{covariates}){}{}", responses.join(", "), self.terms, self.random)
    }

    /// The cohort's table with the further covariates, as CSV.
    fn table(&self, cohort: &Cohort, seed: u64) -> String {
        let names = cohort.table().names().into_iter().chain(["site"]).map(str::to_owned);
        let mut lines = vec![names.chain((0..self.covariates).map(|k| format!("c{k}"))).collect::<Vec<_>>().join(",")];
        for (row, scan) in cohort.scans().iter().enumerate() {
            let mut random = stream(!seed, scan.subject as u64);
            let cells = cohort.table().columns().iter().map(|column| column.cell(row).to_owned());
            let cells = cells
                .chain([format!("site{}", stream(seed ^ 1, scan.subject as u64).random_range(0..self.site_count))]);
            lines.push(
                cells
                    .chain((0..self.covariates).map(|_| normal(&mut random).to_string()))
                    .collect::<Vec<_>>()
                    .join(","),
            );
        }
        lines.join("\n")
    }

    /// The study, aligned, in memory.
    pub fn study(&self, seed: u64) -> Outcome<Study> {
        let cohort = Cohort::new(&self.options(seed)?)?;
        let table = Table::from_bytes(self.table(&cohort, seed).as_bytes(), "study.csv".as_ref())?;
        let structures = cohort.structures();
        let mesh = |name: &str, row| cohort.mesh(structures.iter().position(|&known| known == name).unwrap_or(0), row);
        Ok(Study::from_meshes(&table, &self.formula(), &StudyOptions::default(), mesh, &Silent)?)
    }

    /// Writes `study.csv` and its meshes into the new folder `out`, and returns the number of scans.
    pub fn write(&self, out: &Path, seed: u64) -> Outcome<usize> {
        let options = SimulateOptions {
            cohort: self.options(seed)?,
            out: out.into(),
            force: false,
            ascii: self.ascii,
            inputs: Vec::new(),
        };
        let cohort = simulate(&options, &Silent)?;
        std::fs::write(out.join("study.csv"), self.table(&cohort, seed))?;
        Ok(cohort.scans().len())
    }
}
