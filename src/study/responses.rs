//! Finds the columns behind a formula's responses, and the rows that have them all.

use super::scans::{MakeMesh, Source};
use super::{Align, Findings, shapeworks};
use crate::base::note_problem;
use crate::design::{self, Dropped, Response};
use crate::table::{Column, Table, list_some};
use crate::{Error, Result};

/// A column that some response reads, under the formula's name for it.
pub struct Input<'a> {
    pub name: &'a str,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Numbers(&'a Column, Vec<Option<f64>>),
    Meshes(Source<'a>),
}

/// The distinct columns of `responses`. With `make`, any that is not a column of numbers is made by it.
pub fn inputs<'a>(
    responses: &'a [Response],
    table: &'a Table,
    align: Align,
    make: Option<MakeMesh<'a>>,
    problems: &mut Vec<String>,
) -> Vec<Input<'a>> {
    let mut inputs: Vec<Input> = Vec::new();
    for response in responses {
        for name in response.columns() {
            let input = find(name, table, align, make).and_then(|input| input.suit(response));
            if let Some(input) = note_problem(input, problems)
                && content(&inputs, name).is_none()
            {
                inputs.push(input);
            }
        }
    }
    inputs
}

fn find<'a>(name: &'a str, table: &'a Table, align: Align, make: Option<MakeMesh<'a>>) -> Result<Input<'a>> {
    let column = table.column(name).or_else(|error| shapeworks::particle_column(table, name, align).ok_or(error));
    let content = match (column, make) {
        (Ok(column), _) if column.is_numeric() && !holds_paths(column) => Content::Numbers(column, column.numbers()?),
        (_, Some(make)) => Content::Meshes(Source::Memory(make)),
        (column, None) => {
            Content::Meshes(Source::Files(column.and_then(|files| files.check_decoded().map(|()| files))?))
        }
    };
    Ok(Input { name, content })
}

/// A stray `0` does not make numbers of a column of files.
fn holds_paths(column: &Column) -> bool {
    let mut texts = column.texts().enumerate().filter(|(_, text)| text.is_some_and(|text| text.contains(['/', '\\'])));
    texts.any(|(row, _)| column.path(row).is_some_and(|path| path.is_file()))
}

impl Input<'_> {
    fn suit(self, response: &Response) -> Result<Self> {
        let name = self.name;
        match (&self.content, &response.source) {
            (Content::Meshes(_), design::Source::Column(_)) if response.log => Err(Error::input(format!(
                "log() takes a number, but `{name}` is no column of numbers; for meshes write log(volume({name}))"
            ))),
            (Content::Numbers(..), design::Source::Volume(_) | design::Source::Area(_)) => Err(Error::input(format!(
                "`{response}` takes mesh paths, but `{name}` holds numbers; write just {name}"
            ))),
            _ => Ok(self),
        }
    }

    /// Why `row` has no value of this column, if it has none.
    pub fn lack(&self, row: usize, skip_missing: bool) -> Option<String> {
        let (Content::Numbers(column, _) | Content::Meshes(Source::Files(column))) = &self.content else { return None };
        if column.text(row).is_none() {
            return Some(format!("no value for {}", self.name));
        }
        let is_absent = || column.path(row).is_some_and(|path| path.try_exists().is_ok_and(|exists| !exists));
        let is_file = matches!(self.content, Content::Meshes(_));
        (skip_missing && is_file && is_absent()).then(|| format!("the file {} is missing", column.cell(row)))
    }
}

pub fn content<'a>(inputs: &'a [Input], name: &str) -> Option<&'a Content<'a>> {
    inputs.iter().find(|input| input.name == name).map(|input| &input.content)
}

/// Whether the responses are shapes and not numbers. They cannot be both.
pub fn are_shapes(responses: &[Response], inputs: &[Input]) -> Result<bool> {
    // A column that was not found is neither.
    let is_shape = |response: &Response| match &response.source {
        design::Source::Column(name) => Some(matches!(content(inputs, name)?, Content::Meshes(_))),
        _ => Some(false),
    };
    let first = |wanted| responses.iter().find(|response| is_shape(response) == Some(wanted));
    match (first(true), first(false)) {
        (Some(shape), Some(number)) => Err(Error::input(format!(
            "`{shape}` is no column of numbers, so it is taken for meshes, but `{number}` is a number; fit shapes \
             and numbers separately"
        ))),
        (shape, _) => Ok(shape.is_some()),
    }
}

/// The rows that have every input. The others are listed in `findings`.
pub fn complete_rows(inputs: &[Input], table: &Table, skip_missing: bool, findings: &mut Findings) -> Vec<usize> {
    let (mut rows, mut losses) = (Vec::new(), vec![0; inputs.len()]);
    for row in 0..table.len() {
        let lacks = inputs.iter().zip(&mut losses);
        let lacks = lacks.filter_map(|(input, lost)| input.lack(row, skip_missing).inspect(|_| *lost += 1));
        match lacks.collect::<Vec<_>>().join("; ") {
            reason if reason.is_empty() => rows.push(row),
            reason => findings.dropped.push(Dropped { row, line: table.line(row), reason }),
        }
    }
    let dropped = table.len() - rows.len();
    if losses.iter().any(|&lost| lost < dropped) {
        let counts = inputs.iter().zip(losses).map(|(input, lost)| format!("{} lacks {lost}", input.name));
        findings.warnings.push(format!(
            "a row needs every response, so {dropped} of {} rows are dropped ({}); separate fits would keep more",
            table.len(),
            list_some(counts)
        ));
    }
    rows
}
