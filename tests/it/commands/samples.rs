//! Real public data through the binary, against fresh fits in R.

use std::path::Path;

use longshape::Silent;
use longshape::engine::Status;
use longshape::mesh::{Mesh, MeshFile, Point};
use longshape::study::{Study, StudyOptions};

use super::Bench;
use crate::engine::against_lme4::Agreement;
use crate::shape::coordinates;
use crate::support::{gpu, r_oracle, sample};

/// Scans' covariates by name, and their coordinates.
struct Scans {
    covariates: Vec<(String, Vec<String>)>,
    coordinates: Vec<Vec<f64>>,
}

impl Scans {
    /// The table's own covariates, with those that are numbers centred unless they are the `subject`.
    fn new(bench: &Bench, table: &str, subject: &str, coordinates: Vec<Vec<f64>>) -> Self {
        let rows = bench.rows(table);
        let column = |name: &String| {
            let cells: Vec<String> = rows.iter().map(|row| row[name].clone()).collect();
            let numbers: Option<Vec<f64>> =
                cells.iter().map(|cell| cell.parse().ok().filter(|_| name != subject)).collect();
            let centred = |numbers: Vec<f64>| {
                let centre = super::mean(&numbers);
                numbers.iter().map(|number| (number - centre).to_string()).collect()
            };
            (name.clone(), numbers.map_or(cells, centred))
        };
        Self { covariates: rows[0].keys().map(column).collect(), coordinates }
    }

    /// Fits `table` on both back ends, and the coordinates that are not `constant` in R.
    fn compare(&self, bench: &Bench, table: &str, formula: &str, align: &str, constant: impl Fn(usize) -> bool) {
        let count = self.coordinates[0].len();
        let varying: Vec<usize> = (0..count).filter(|&l| !constant(l)).collect();
        let names = self.covariates.iter().map(|(name, _)| name.clone()).chain(varying.iter().map(|l| format!("y{l}")));
        let mut lines = vec![names.collect::<Vec<_>>().join(",")];
        for (row, values) in self.coordinates.iter().enumerate() {
            let cells = self.covariates.iter().map(|(_, cells)| cells[row].clone());
            lines.push(cells.chain(varying.iter().map(|&l| values[l].to_string())).collect::<Vec<_>>().join(","));
        }
        bench.write("for_r.csv", &(lines.join("\n") + "\n"));
        let (file, model) = (bench.path("for_r.csv"), formula.split_once('~').unwrap().1);
        let Some(expected) = r_oracle("lmer.R", &[file.as_ref(), model.as_ref(), "REML".as_ref()]) else { return };
        assert_eq!(expected.len(), varying.len());

        for device in ["cpu"].into_iter().chain(gpu().map(|_| "gpu")) {
            bench.run(&format!("fit '{table}' '{formula}' --align {align} --device {device} --out r --force"));
            let (mut npz, mut agreement) = (bench.npz("r"), Agreement::default());
            let status: Vec<u8> = npz.values("status", &[count]).unwrap();
            assert!((0..count).all(|l| constant(l) == (status[l] == Status::Constant as u8)));
            assert!(!status.contains(&(Status::NotConverged as u8)));
            let [criterion, estimate, error] = ["reml_criterion", "reml_estimate", "reml_std_error"]
                .map(|name| npz.array::<f64>(name).unwrap().values);
            let p = estimate.len() / count;
            for (&l, expected) in varying.iter().zip(&expected) {
                agreement.add([criterion[l]; 2], &estimate[l * p..][..p], &error[l * p..][..p], expected);
            }
            let singular = status.iter().filter(|&&code| code == Status::Singular as u8).count();
            let refitted = &bench.json("r/summary.json")["refitted_on_cpu"];
            let name = format!("{formula}, --align {align}, {singular} singular, {refitted} refitted,");
            agreement.check(
                &name,
                varying.len(),
                device == "gpu",
                [if device == "gpu" { 4e-3 } else { 4e-4 }, 0.0, 6e-5],
            );
        }
    }
}

fn flat(mesh: &Mesh) -> Vec<f64> {
    mesh.vertices.iter().flatten().copied().collect()
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn grapevine_leaves_match_lmer() {
    let bench = Bench::new();
    let (mut table, mut raw) = (String::from("vine,species,year,leaf\n"), Vec::new());
    for (index, row) in
        bench.rows(sample("data/grapevine-leaves/one_leaf_per_year.csv").to_str().unwrap()).iter().enumerate()
    {
        let value = |axis: char, landmark: usize| f64::from(row[&format!("{axis}{landmark}")].parse::<f32>().unwrap());
        let leaf =
            Mesh { vertices: (1..=21).map(|k| Point::new(value('x', k), value('y', k), 0.0)).collect(), faces: vec![] };
        MeshFile::new(&leaf)
            .write_ply(&mut std::fs::File::create(bench.path(&format!("{index}.ply"))).unwrap())
            .unwrap();
        table += &format!("{},{},{},{index}.ply\n", row["vine"], row["species"], row["year"]);
        raw.push(flat(&leaf));
    }
    bench.write("leaves.csv", &table);
    let is_z = |l: usize| l % 3 == 2;
    let formula = "leaf ~ year + species + (year | vine)";
    Scans::new(&bench, "leaves.csv", "vine", raw).compare(&bench, "leaves.csv", formula, "none", is_z);

    let study = Study::load(&bench.path("leaves.csv"), formula, &StudyOptions::default(), &Silent).unwrap();
    let mut aligned = vec![Vec::new(); study.design.rows.len()];
    for (&row, values) in study.design.rows.iter().zip(coordinates(&study).row_iter()) {
        aligned[row] = values.iter().copied().collect();
    }
    let aligned = Scans::new(&bench, "leaves.csv", "vine", aligned);
    for formula in [formula, "leaf ~ year + (year | vine)", "leaf ~ year + (1 | vine)"] {
        aligned.compare(&bench, "leaves.csv", formula, "rigid", is_z);
    }
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn condyles_match_lm() {
    let (bench, table) = (Bench::new(), sample("data/condyles-mfsda/subjects.csv"));
    let read = |file: &str| flat(&Mesh::read(&table.with_file_name(Path::new(file))).unwrap());
    let table = table.to_str().unwrap();
    let scans = Scans::new(&bench, table, "", bench.rows(table).iter().map(|row| read(&row["mesh"])).collect());
    scans.compare(&bench, table, "mesh ~ cov1 + cov2 + cov3 + cov4 + cov5 + cov6 + cov7", "none", |_| false);
}
