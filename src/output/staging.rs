//! The hidden folder in which a result is written, and the renames that put it in place.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::manifest;
use crate::base::UniqueNames;

const PREFIX: &str = ".longshape-partial-";
/// The length of the random ending of a staging folder's name.
const RANDOM: usize = 6;

/// The file whose lock tells a running program's staging folder from a killed one's.
const LOCK: &str = "lock";
/// The new result.
const NEW: &str = "new";
/// An earlier result that has been moved aside but not yet replaced. It is never deleted.
const EARLIER: &str = "earlier";

/// A hidden folder on the target's file system. Dropping it removes it.
#[derive(Debug)]
pub struct Staging {
    root: PathBuf,
    /// Whether `root` lies in the target, which cannot itself be renamed.
    inside_target: bool,
    lock: Option<File>,
}

pub fn is_staging(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

impl Staging {
    /// Makes a staging folder for `target`, an absolute path without links, and clears those of killed runs.
    pub fn new(target: &Path) -> io::Result<Self> {
        // Only leftovers for the same target are cleared: on a cluster, other machines' locks may not be visible.
        let name = UniqueNames::default().file_stem(&target.file_name().unwrap_or_default().to_string_lossy());
        let prefix = format!("{PREFIX}{name}-");
        let nearest = target.ancestors().find(|folder| folder.exists()).ok_or(io::ErrorKind::NotFound)?;
        [Some(nearest), target.parent()].into_iter().flatten().for_each(|folder| clear_leftovers(folder, &prefix));

        let root = tempfile::Builder::new().prefix(&prefix).rand_bytes(RANDOM).tempdir_in(nearest);
        let root = root.map_err(|error| io::Error::from(error.kind()))?.keep();
        let mut staging = Self { root, inside_target: nearest == target, lock: None };
        if staging.inside_target && !is_current_folder(target) {
            staging.try_moving_beside(target);
        }
        let lock = File::create(staging.root.join(LOCK))?;
        // Where the file system has no locks, `is_abandoned` gets none either and clears nothing.
        let _ = lock.try_lock();
        staging.lock = Some(lock);
        fs::create_dir(staging.folder())?;
        Ok(staging)
    }

    /// Where the result's files go.
    pub fn folder(&self) -> PathBuf {
        self.root.join(NEW)
    }

    /// Makes `target` hold the staged files and nothing else.
    pub fn install(&self, target: &Path) -> io::Result<()> {
        let (new, earlier) = (self.folder(), self.root.join(EARLIER));
        if !target.exists() {
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            return fs::rename(new, target);
        }
        let moves = if self.inside_target {
            fs::create_dir(&earlier)?;
            let leaving = entries(target)?.into_iter().rev().map(|name| (target.join(&name), earlier.join(&name)));
            let arriving = entries(&new)?.into_iter().map(|name| (new.join(&name), target.join(&name)));
            leaving.chain(arriving).collect()
        } else {
            // A folder that the user made private stays private. Some file systems have no permissions to set.
            let _ = fs::set_permissions(&new, fs::metadata(target)?.permissions());
            if exchange(&new, target) {
                return Ok(());
            }
            vec![(target.to_owned(), earlier.clone()), (new, target.to_owned())]
        };
        rename_all_or_none(&moves)?;
        fs::rename(earlier, self.root.join("replaced"))
    }

    /// This fails where the target could not be renamed either: a mount point, or a read-only parent.
    fn try_moving_beside(&mut self, target: &Path) {
        let beside = target.with_file_name(self.root.file_name().unwrap_or_default());
        if fs::rename(&self.root, &beside).is_ok() {
            self.root = beside;
            self.inside_target = false;
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Windows and NFS do not remove a folder that holds an open file.
        self.lock = None;
        remove(&self.root);
    }
}

/// Renaming this folder would leave the user's shell in a deleted one.
fn is_current_folder(folder: &Path) -> bool {
    Path::new(".").canonicalize().is_ok_and(|current| current == folder)
}

/// A result's top level, in the order of arrival: the list of files first, so that `--force` knows the folder
/// at every moment, and the summary last, so that it is never seen without the rest.
fn entries(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !is_staging(name));
    names.sort_by_key(|name| (name != manifest::NAME, name == "summary.json"));
    Ok(names)
}

fn rename_all_or_none(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            moves[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
            return Err(error);
        }
    }
    Ok(())
}

/// Swaps two folders in one step, if the file system can.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(first: &Path, second: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_first: &Path, _second: &Path) -> bool {
    false
}

fn clear_leftovers(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let ending = name.to_str().and_then(|name| name.strip_prefix(prefix));
        if ending.is_some_and(|ending| ending.len() == RANDOM) && is_abandoned(&entry.path()) {
            remove(&entry.path());
        }
    }
}

fn is_abandoned(root: &Path) -> bool {
    File::options().write(true).open(root.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
}

/// Removes a staging folder as far as possible; a later run clears what is left.
fn remove(root: &Path) {
    if fs::read_dir(root.join(EARLIER)).is_ok_and(|mut files| files.next().is_some()) {
        return;
    }
    // The bulk goes before the lock file, without which a leftover is not recognised.
    let _ = fs::remove_dir_all(root.join(NEW));
    let _ = fs::remove_dir_all(root);
}
