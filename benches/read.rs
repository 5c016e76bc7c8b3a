//! The reading speed of each mesh format on one core, and the time to load the reference study.
//!
//! `cargo bench --bench read [VERTICES]`

#[path = "../tests/it/encodings.rs"]
mod encodings;

use std::hint::black_box;
use std::time::Instant;

use longshape::math::random::{normal, stream};
use longshape::mesh::{Mesh, MeshReader};
use longshape::simulate::Template;
use longshape::study::{Study, StudyOptions};
use longshape::table::Table;
use longshape::{Error, Result, Silent};

const FORMULA: &str = "putamen ~ age + (age | subject)";
const SCANS: usize = 1300;

fn main() -> Result<()> {
    let vertices = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(4000);
    let mesh = Template::ALL[0].mesh(vertices)?;
    let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).map_err(Error::io(&path))?;
        Ok::<_, Error>(path)
    };

    println!("{vertices} vertices, from the page cache. A later scan of a study has the faces of the first.\n");
    println!("| Format | kB | First scan, MB/s | Later scans, MB/s |\n|---|--:|--:|--:|");
    for name in encodings::NAMES {
        let bytes = encodings::encode(&mesh, name);
        let (path, mut reader) = (write(name, &bytes)?, MeshReader::default());
        let first = fastest(50, || Mesh::read(&path))?;
        let later = fastest(50, || reader.read(&path).map(|mesh| mesh.vertices.len()))?;
        let megabytes = bytes.len() as f64 / 1e6;
        println!("| {name} | {:.0} | {:.0} | {:.0} |", megabytes * 1e3, megabytes / first, megabytes / later);
    }

    let mut table = "subject,age,putamen\n".to_owned();
    for scan in 0..SCANS {
        write(&format!("{scan}.ply"), &encodings::encode(&noisy(&mesh, scan), "little.ply"))?;
        table += &format!("s{},{},{scan}.ply\n", scan / 4, 20 + scan / 26 + scan % 4);
    }
    let table = write("study.csv", table.as_bytes())?;
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can be started");
    let load = || Study::load(&table, FORMULA, &StudyOptions::default(), &Silent);
    let seconds = one_core.install(|| fastest(5, load))?;
    println!("\n{SCANS} binary PLY scans read, screened, aligned and measured on one core: {seconds:.3} s");

    let (table, small) = (Table::read(&table)?, Template::ALL[0].mesh(40)?);
    let options = StudyOptions::default();
    let load = || Study::from_meshes(&table, FORMULA, &options, |_, scan| noisy(&small, scan), &Silent);
    println!("The same from memory, with 40 vertices: {:.4} s", one_core.install(|| fastest(20, load))?);
    Ok(())
}

fn noisy(mesh: &Mesh, scan: usize) -> Mesh {
    let (mut mesh, mut stream) = (mesh.clone(), stream(1, scan as u64));
    mesh.vertices.iter_mut().flatten().for_each(|x| *x += 0.8 * normal(&mut stream));
    mesh
}

/// The least time of several runs, which is the one that other processes disturbed least.
fn fastest<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    (0..runs).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        black_box(work()?);
        Ok(least.min(start.elapsed().as_secs_f64()))
    })
}
