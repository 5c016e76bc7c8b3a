//! A result folder that appears whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use close_err::Closable;

use super::csv::{Row, write_csv};
use super::manifest;
use super::staging::Staging;
use crate::mesh::MeshFile;
use crate::{Error, Result};

/// A result being written. Nothing shows at its path until [`commit`](Self::commit), and dropping it leaves no trace.
///
/// Files may be written from several threads. Their names are relative, with `/` between folders; pass users' text
/// through [`UniqueNames::file_stem`](crate::base::UniqueNames::file_stem) first.
#[derive(Debug)]
pub struct ResultFolder {
    /// The path as the user gave it, for messages.
    out: PathBuf,
    /// The same path, absolute and with links followed.
    target: PathBuf,
    force: bool,
    staging: Staging,
    written: Mutex<BTreeSet<String>>,
}

impl ResultFolder {
    /// Checks that `out` can be written, and is new, empty or (with `force`) an earlier result and nothing else.
    /// Call it before any long work, and then [`protect`](Self::protect) the inputs.
    pub fn create(out: &Path, force: bool) -> Result<Self> {
        let target = resolve(out).map_err(Error::io(out))?;
        manifest::check_replaceable(&target, out, force)?;
        let staging = Staging::new(&target).map_err(Error::io(out))?;
        Ok(Self { out: out.to_owned(), target, force, staging, written: Mutex::default() })
    }

    /// Refuses to go on if replacing the folder would delete one of this run's input files or folders.
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        if !manifest::is_result(&self.target) {
            return Ok(());
        }
        let is_inside = |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with(&self.target));
        match inputs.into_iter().find(|input| is_inside(input.as_ref())) {
            None => Ok(()),
            Some(input) => Err(Error::input(format!(
                "replacing {} would delete {}, an input of this run; choose another folder for --out",
                self.out.display(),
                input.as_ref().display()
            ))),
        }
    }

    /// Writes the file `name` through a buffer. Each name may be used once.
    pub fn write(&self, name: &str, contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        self.write_staged(name, contents).map_err(Error::io(&self.out.join(name)))?;
        self.written.lock().expect("inserting a name cannot panic").insert(name.to_owned());
        Ok(())
    }

    /// Writes `value` as indented JSON.
    pub fn json(&self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        self.write(name, |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            writeln!(file)
        })
    }

    /// Writes a table of `rows` rows, formatted in parallel: `fill` gives the cells of the row with that index.
    pub fn csv(
        &self,
        name: &str,
        header: &[impl AsRef<str>],
        rows: usize,
        fill: impl Fn(usize, &mut Row) + Sync,
    ) -> Result<()> {
        self.write(name, |file| write_csv(file, header, rows, fill))
    }

    /// Writes `<stem>.ply` and its twin `<stem>.vtk`.
    pub fn mesh(&self, stem: &str, mesh: &MeshFile) -> Result<()> {
        self.write(&format!("{stem}.ply"), |file| mesh.write_ply(file))?;
        self.write(&format!("{stem}.vtk"), |file| mesh.write_vtk(file))
    }

    /// Puts the finished result in place.
    pub fn commit(self) -> Result<()> {
        let written = self.written.into_inner().expect("inserting a name cannot panic");
        manifest::record(&self.staging.folder(), &written).map_err(Error::io(&self.out))?;
        // The folder may have changed during a long run.
        manifest::check_replaceable(&self.target, &self.out, self.force)?;
        self.staging.install(&self.target).map_err(Error::io(&self.out))
    }

    fn write_staged(
        &self,
        name: &str,
        contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<()> {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "this name leaves the result folder"));
        }
        let path = self.staging.folder().join(name);
        if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
            fs::create_dir_all(folder)?;
        }
        let mut file = BufWriter::with_capacity(1 << 16, File::create_new(path)?);
        contents(&mut file)?;
        // Network file systems report a full disk only when the file is closed, which dropping it would ignore.
        file.into_inner()?.close()
    }
}

/// `path` made absolute, with every link followed, whether or not its last parts exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Err(error) };
            let parent = resolve(parent)?;
            match fs::read_link(parent.join(name)) {
                Ok(destination) => resolve(&parent.join(destination)),
                Err(_) => Ok(parent.join(name)),
            }
        }
        resolved => resolved,
    }
}
