//! The user's choices on how a study is read.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::design::DesignOptions;
use crate::table::Table;

/// How to load a [`Study`](super::Study).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StudyOptions {
    /// How the scans of each structure are laid on one another.
    pub align: Align,
    /// How the covariates are coded.
    pub design: DesignOptions,
    /// Tables of subjects, to add to the table of scans.
    #[serde(serialize_with = "lossy")]
    pub join: Vec<PathBuf>,
    /// Mesh columns to make: a name, and a pattern such as `meshes/{subject}_{visit}.vtk`.
    pub meshes: Vec<(String, String)>,
    /// Whether to drop the scans whose file is absent.
    pub skip_missing: bool,
    /// No mesh, or one for each structure that has no faces, in the formula's order.
    #[serde(serialize_with = "lossy")]
    pub surfaces: Vec<PathBuf>,
}

/// JSON cannot hold a name that is not UTF-8, and such a name is no reason to lose a fit.
fn lossy<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// What alignment removes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Align {
    /// Position and orientation; size stays, because atrophy is a change of size
    #[default]
    Rigid,
    /// Size too: every scan is scaled to the average centroid size
    Similarity,
    /// Nothing: the scans and the axes stay as they are
    None,
}

impl StudyOptions {
    /// Reads a table of scans, with the joined tables and the columns from patterns.
    pub fn read_table(&self, path: &Path) -> Result<Table> {
        let joined = self.join.iter().try_fold(Table::read(path)?, |table, other| table.join(&Table::read(other)?))?;
        self.meshes.iter().try_fold(joined, |table, (name, pattern)| table.with_pattern(name, pattern))
    }
}
