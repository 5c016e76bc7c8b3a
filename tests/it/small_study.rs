//! A small synthetic study that tests can spoil, load from memory, or write to disk for the real binary.

use std::path::{Path, PathBuf};

use longshape::Silent;
use longshape::math::random::{normal, stream};
use longshape::mesh::{Mesh, Point};
use longshape::output::NpzReader;
use longshape::simulate::Template;
use longshape::study::{Response, Structure, Study, StudyOptions};
use longshape::table::Table;
use nalgebra::Rotation3;

use crate::encodings::encode;
use crate::support::longshape;

pub const FORMULA: &str = "shape ~ age * group + (age | subject)";
const COLUMNS: [&str; 10] = ["subject", "visit", "age", "baseline", "group", "sex", "site", "score", "notes", "shape"];

/// 24 subjects with three scans each. Row `r` stands on line `r + 2` of the table.
#[derive(Clone)]
pub struct SmallStudy {
    pub rows: Vec<Vec<String>>,
    pub meshes: Vec<Mesh>,
}

impl SmallStudy {
    pub fn new() -> Self {
        let template = Template::named("left_putamen").unwrap().mesh(61).unwrap();
        let mut random = stream(3, 0);
        let mut jitter = |mesh: &Mesh, size: f64| Mesh {
            vertices: mesh
                .vertices
                .iter()
                .map(|point| point + Point::from_fn(|_, _| size * normal(&mut random)))
                .collect(),
            faces: mesh.faces.clone(),
        };
        let mut study = Self { rows: Vec::new(), meshes: Vec::new() };
        for subject in 0..24 {
            let own = jitter(&template, 0.8);
            let baseline = 30.25 + (subject * 7 % 24) as f64;
            for visit in 0..3 {
                let (id, age) =
                    (format!("s{subject:02}"), baseline + visit as f64 * (1.0 + (subject % 5) as f64 / 8.0));
                let (group, sex) = (["CTRL", "HIGH"][subject % 2], ["F", "M"][subject / 2 % 2]);
                let (site, score) = (1 + subject % 3, 10 + (subject * 5 + visit * visit) % 17);
                let row =
                    format!("{id},{visit},{age},{baseline},{group},{sex},{site},{score},fine,meshes/{id}_{visit}.ply");
                study.rows.push(row.split(',').map(String::from).collect());
                let (mut mesh, centre) = (jitter(&own, 0.15), own.centroid());
                let shrinkage = 1.0 - [0.001, 0.006][subject % 2] * (age - 40.0);
                // Single precision, so that every format holds the same numbers.
                move_mesh(&mut mesh, |point| (centre + (point - centre) * shrinkage).cast::<f32>().cast());
                study.meshes.push(mesh);
            }
        }
        study
    }

    pub fn cell(&mut self, row: usize, column: &str) -> &mut String {
        &mut self.rows[row][COLUMNS.iter().position(|&name| name == column).unwrap()]
    }

    /// Rewrites each cell of a column, given its row and its text.
    pub fn edit(mut self, column: &str, edit: impl Fn(usize, &str) -> String) -> Self {
        for row in 0..self.rows.len() {
            *self.cell(row, column) = edit(row, self.cell(row, column));
        }
        self
    }

    pub fn set(mut self, row: usize, column: &str, text: &str) -> Self {
        *self.cell(row, column) = text.to_owned();
        self
    }

    /// Moves each vertex of each scan, given its row.
    pub fn moved(mut self, to: impl Fn(usize, Point) -> Point) -> Self {
        self.meshes.iter_mut().enumerate().for_each(|(row, mesh)| move_mesh(mesh, |point| to(row, point)));
        self
    }

    /// The rows for which `keep` holds.
    pub fn only(self, keep: impl Fn(usize) -> bool) -> Self {
        let scans = self.rows.into_iter().zip(self.meshes).enumerate().filter(|&(row, _)| keep(row));
        let (rows, meshes) = scans.map(|(_, scan)| scan).unzip();
        Self { rows, meshes }
    }

    pub fn reversed(mut self) -> Self {
        self.rows.reverse();
        self.meshes.reverse();
        self
    }

    pub fn without_faces(mut self) -> Self {
        self.meshes.iter_mut().for_each(|mesh| mesh.faces.clear());
        self
    }

    pub fn table(&self) -> Table {
        Table::from_rows(&COLUMNS, self.rows.clone(), Path::new("")).unwrap()
    }

    pub fn load(&self, formula: &str, options: &StudyOptions) -> longshape::Result<Study> {
        Study::from_meshes(&self.table(), formula, options, |_, row| self.meshes[row].clone(), &Silent)
    }

    pub fn csv(&self) -> String {
        self.rows.iter().fold(COLUMNS.join(",") + "\n", |text, row| text + &row.join(",") + "\n")
    }

    /// Writes `study.csv` and the meshes. A file called `x.<one of the encodings>` gets that encoding, and
    /// `x.double.obj` every digit.
    pub fn write(&self) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path("meshes")).unwrap();
        for (row, mesh) in self.rows.iter().zip(&self.meshes) {
            let file = row.last().unwrap();
            if let Some((_, encoding)) = file.split_once('.') {
                folder.put(
                    file,
                    match encoding {
                        "ply" => encode(mesh, "little.ply"),
                        "double.obj" => exact_obj(mesh),
                        _ => encode(mesh, encoding),
                    },
                );
            }
        }
        folder.put("study.csv", self.csv());
        folder
    }
}

fn exact_obj(mesh: &Mesh) -> Vec<u8> {
    let vertices = mesh.vertices.iter().map(|point| format!("v {} {} {}\n", point.x, point.y, point.z));
    let faces = mesh.faces.iter().map(|[a, b, c]| format!("f {} {} {}\n", a + 1, b + 1, c + 1));
    vertices.chain(faces).collect::<String>().into_bytes()
}

fn move_mesh(mesh: &mut Mesh, to: impl Fn(Point) -> Point) {
    mesh.vertices.iter_mut().for_each(|point| *point = to(*point));
}

/// A large rigid motion, another for each row.
pub fn tumble(row: usize, point: Point) -> Point {
    let row = row as f64;
    Rotation3::from_euler_angles(row, 2.0 * row, 0.7 * row + 1.0) * point + Point::new(row, -30.0, 2.0 * row)
}

pub fn structure(study: &Study) -> &Structure {
    match &study.response {
        Response::Shapes(structures) => &structures[0],
        Response::Numbers { .. } => panic!("the study has no shapes"),
    }
}

/// A study on disk.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Runs the real binary here, and returns its standard error and output once it has ended with `status`.
    pub fn run(&self, arguments: &[&str], status: i32) -> String {
        let output = longshape().current_dir(self.0.path()).args(arguments).output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }

    /// Runs `fit` into the folder `out`, and returns what it says.
    pub fn fit(&self, formula: &str, options: &[&str]) -> String {
        self.run(&[&["fit", "study.csv", formula, "--out", "out", "--force", "--device", "cpu"], options].concat(), 0)
    }

    /// What `check` says of a study that it accepts. `fit` must accept it too, and make each of the remarks once.
    pub fn accepted(&self, formula: &str, options: &[&str]) -> String {
        let (text, fitted) =
            (self.run(&[&["check", "study.csv", formula], options].concat(), 0), self.fit(formula, options));
        let sections = text
            .split("\n\n")
            .filter(|part| ["Coding", "Dropped", "Outlying", "Notes"].iter().any(|name| part.starts_with(name)));
        for remark in text.lines().filter(|line| line.starts_with("warning")).chain(sections) {
            assert_eq!(fitted.matches(remark).count(), 1, "{remark}\n{fitted}");
        }
        text
    }

    /// What `check` says of a study that it refuses. `fit` must say the same, and write nothing.
    pub fn refused(&self, formula: &str, options: &[&str]) -> String {
        let [text, fitted] = ["check", "fit"]
            .map(|command| self.run(&[&[command, "study.csv", formula, "--out", "refused"], options].concat(), 1));
        assert_eq!(fitted, text);
        let entries = std::fs::read_dir(&self.0).unwrap();
        assert!(!entries.into_iter().any(|entry| entry.unwrap().file_name().to_string_lossy().contains("refused")));
        text
    }

    /// A column of a table of the result, with NaN for an empty cell.
    pub fn numbers(&self, file: &str, column: &str) -> Vec<f64> {
        self.texts(file, column)
            .iter()
            .map(|cell| if cell.is_empty() { f64::NAN } else { cell.parse().unwrap() })
            .collect()
    }

    pub fn texts(&self, file: &str, column: &str) -> Vec<String> {
        let mut reader = csv::Reader::from_path(self.path("out").join(file)).unwrap();
        let column = reader.headers().unwrap().iter().position(|name| name == column).unwrap();
        reader.records().map(|record| record.unwrap()[column].to_owned()).collect()
    }

    /// An array of the result's `model.npz`.
    pub fn array<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        NpzReader::open(&self.path("out/model.npz")).unwrap().array(name).unwrap().values
    }

    pub fn summary(&self) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.path("out/summary.json")).unwrap()).unwrap()
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
