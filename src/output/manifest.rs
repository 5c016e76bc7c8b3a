//! The list of files that a run wrote, by which `--force` tells an earlier result from the user's own files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use close_err::Closable;

use super::staging;
use crate::{Error, Result};

/// The list's name. It holds one relative path a line.
pub const NAME: &str = ".longshape-files";

/// What file browsers leave in a folder that was merely looked at.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];

pub fn is_result(folder: &Path) -> bool {
    folder.join(NAME).is_file()
}

/// Stores the list in `folder`, which must hold every file on it.
pub fn record(folder: &Path, files: &BTreeSet<String>) -> io::Result<()> {
    if let Some(lost) = files.iter().find(|name| !folder.join(name).is_file()) {
        return Err(io::Error::other(format!("{lost} was removed while the result was being written")));
    }
    let mut list = fs::File::create_new(folder.join(NAME))?;
    list.write_all(files.iter().flat_map(|name| [name, "\n"]).collect::<String>().as_bytes())?;
    list.close()
}

/// Succeeds if a result may take the place of `target`, which messages call `shown`.
pub fn check_replaceable(target: &Path, shown: &Path, force: bool) -> Result<()> {
    let refuse = |reason: &str| Err(Error::input(format!("{} {reason}", shown.display())));
    if !target.exists() {
        return Ok(());
    }
    if !target.is_dir() {
        return refuse("is a file; give --out a new or empty folder");
    }
    let is_result = is_result(target);
    let list = if is_result { fs::read_to_string(target.join(NAME)).map_err(Error::io(shown))? } else { String::new() };
    let listed = list.lines().chain([NAME]).flat_map(|name| Path::new(name).ancestors()).collect();
    match first_unlisted(target, Path::new(""), &listed).map_err(Error::io(shown))? {
        Some(file) if is_result => refuse(&format!(
            "holds an earlier result, but also {file}, which longshape did not write; \
             move that away and add --force, or give --out a new folder"
        )),
        Some(file) => refuse(&format!(
            "is not empty (it holds {file}) and is not a longshape result, so it is never replaced; \
             give --out a new or empty folder"
        )),
        None if is_result && !force => {
            refuse("holds an earlier result; add --force to replace it, or give --out a new folder")
        }
        None => Ok(()),
    }
}

/// A file or folder under `root/inside` that is not `listed`.
fn first_unlisted(root: &Path, inside: &Path, listed: &BTreeSet<&Path>) -> io::Result<Option<String>> {
    for entry in fs::read_dir(root.join(inside))? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if staging::is_staging(&name) || (kind.is_file() && LITTER.iter().any(|litter| name == *litter)) {
            continue;
        }
        let path = inside.join(name);
        if kind.is_symlink() || !listed.contains(path.as_path()) {
            return Ok(Some(path.display().to_string()));
        }
        if kind.is_dir()
            && let Some(found) = first_unlisted(root, &path, listed)?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
