//! Where one structure's meshes come from: files, or a function.

use crate::mesh::{Mesh, MeshReader, Space};
use crate::table::{Column, Table};

/// Makes the mesh of a structure for a table row.
pub type MakeMesh<'a> = &'a (dyn Fn(&str, usize) -> Mesh + Sync);

/// One structure's scans, numbered in the order of `rows`.
#[derive(Clone, Copy)]
pub struct Scans<'a> {
    pub name: &'a str,
    pub table: &'a Table,
    pub rows: &'a [usize],
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Files(&'a Column),
    Memory(MakeMesh<'a>),
}

/// One thread's buffers.
#[derive(Clone, Default)]
pub struct Fetcher {
    reader: MeshReader,
    made: Mesh,
}

impl Scans<'_> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The file as the table names it; empty for a mesh made in memory.
    pub fn file(&self, scan: usize) -> &str {
        match self.source {
            Source::Files(column) => column.cell(self.rows[scan]),
            Source::Memory(_) => "",
        }
    }

    /// The scan, for a message.
    pub fn label(&self, scan: usize) -> String {
        let place = self.table.place(self.rows[scan]);
        match self.source {
            Source::Files(_) => format!("{} ({place})", self.file(scan)),
            Source::Memory(_) => format!("the {} of {place}", self.name),
        }
    }

    /// A scan's mesh and the space with which it is tagged, or why it cannot be had.
    pub fn fetch<'f>(&self, scan: usize, fetcher: &'f mut Fetcher) -> Result<(&'f Mesh, Option<Space>), String> {
        let row = self.rows[scan];
        match self.source {
            Source::Files(column) => {
                let path =
                    column.path(row).ok_or_else(|| format!("{}: no `{}` is given", column.place(row), self.name))?;
                fetcher.reader.read(&path).map_err(|error| {
                    let remedy = if path.exists() { "" } else { "; correct the path, or give --skip-missing" };
                    format!("{}: {error}{remedy}", column.place(row))
                })?;
                Ok((fetcher.reader.mesh(), fetcher.reader.space()))
            }
            Source::Memory(make) => {
                fetcher.made = make(self.name, row);
                fetcher.made.validate().map_err(|problem| format!("{}: {problem}", self.label(scan)))?;
                Ok((&fetcher.made, None))
            }
        }
    }
}
