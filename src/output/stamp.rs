//! What `summary.json` says a result folder holds, and the reading of JSON files in it.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The `format` of the results that this version writes, and the latest that it reads.
pub const FORMAT: u64 = 1;

/// The `kind` of the result in `folder`, such as `fit` or `growth`, if this version can read its format.
pub fn result_kind(folder: &Path) -> Result<String> {
    #[derive(Deserialize)]
    struct Stamp {
        format: u64,
        #[serde(default)]
        kind: String,
    }
    let (path, shown) = (folder.join("summary.json"), folder.display());
    if !path.is_file() {
        return Err(Error::input(format!("{shown} is not a result folder: it has no summary.json")));
    }
    let Stamp { format, kind } = read_json(&path)?;
    if format > FORMAT {
        return Err(Error::input(format!(
            "{shown} has format {format}, but this version of longshape reads up to format {FORMAT}; upgrade it"
        )));
    }
    Ok(kind)
}

/// Fails unless `folder` holds a result of `command`, in a format that this version reads.
pub(super) fn expect_kind(folder: &Path, command: &str) -> Result<()> {
    match result_kind(folder)? == command {
        true => Ok(()),
        false => Err(Error::input(format!("{} is not a result of `longshape {command}`", folder.display()))),
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(path).map_err(Error::io(path))?).map_err(|error| damaged(path, error))
}

pub(super) fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::input(format!("{} is damaged: {why}", path.display()))
}
