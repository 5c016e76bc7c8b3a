//! The part of a table that a formula uses: complete rows, in an order that does not depend on the table's.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::formula::{Formula, Source, Transform, Variable, quoted};
use super::{Dropped, Subject};
use crate::base::note_problem;
use crate::table::{Column, Table, list_some, natural_order, parse_number};
use crate::{Error, Result};

/// Up to this many distinct cells, a column that is partly or nearly numbers may well be a factor.
const FEW_LEVELS: usize = 12;

/// One covariate's cells, by table row.
pub(super) struct Cells<'a> {
    /// The name, as the formula first spells it.
    pub name: String,
    pub column: &'a Column,
    /// Present if the formula uses it as a number.
    pub numbers: Option<Vec<Option<f64>>>,
    /// Present if the formula uses it as a factor.
    pub labels: Option<Vec<Option<String>>>,
}

/// The covariates and subjects of the rows that a design keeps.
pub(super) struct Frame<'a> {
    table: &'a Table,
    pub covariates: Vec<Cells<'a>>,
    /// The table rows, in the design's order.
    pub rows: Vec<usize>,
    pub subjects: Vec<Subject>,
    pub dropped: Vec<Dropped>,
}

impl<'a> Frame<'a> {
    pub fn new(formula: &Formula, table: &'a Table, usable: &[usize]) -> Result<Self> {
        if let Some(row) = usable.iter().find(|&&row| row >= table.len()) {
            return Err(Error::input(format!("{} has no row {row}", table.source())));
        }
        let mut problems = Vec::new();
        let covariates = read_covariates(formula, table, &mut problems);
        let group = formula.group().and_then(|name| {
            let ids = table.column(name).and_then(Column::labels);
            note_problem(ids, &mut problems).map(|ids| (name, ids))
        });
        Error::unless_empty(problems)?;

        let mut frame = Self { table, covariates, rows: Vec::new(), subjects: Vec::new(), dropped: Vec::new() };
        for &row in usable {
            let lacking = frame.covariates.iter().filter(|cells| cells.column.text(row).is_none());
            let mut lacking: Vec<&str> = lacking.map(|cells| cells.name.as_str()).collect();
            lacking.extend(group.iter().filter(|(_, ids)| ids[row].is_none()).map(|(name, _)| name));
            if lacking.is_empty() {
                frame.rows.push(row);
            } else {
                let reason = format!("no value for {}", lacking.join(", "));
                frame.dropped.push(Dropped { row, line: table.line(row), reason });
            }
        }
        if frame.rows.is_empty() {
            let example = frame.dropped.first().map(|first| format!(" ({}: {})", table.place(first.row), first.reason));
            let example = example.unwrap_or_default();
            return Err(Error::input(format!("no row has all the values that the formula needs{example}")));
        }
        frame.arrange(formula, group.as_ref().map(|(_, ids)| &ids[..]));
        Ok(frame)
    }

    /// The position of the covariate that `variable` reads.
    pub fn position(&self, variable: &Variable) -> Result<usize> {
        let column = self.table.column(&variable.column)?;
        let position = self.covariates.iter().position(|cells| std::ptr::eq(cells.column, column));
        position.ok_or_else(|| Error::input(format!("`{}` is not in the formula", variable.column)))
    }

    pub fn names(&self) -> Vec<&str> {
        self.covariates.iter().map(|cells| cells.name.as_str()).collect()
    }

    /// A covariate's numbers by design row; none if it is only a factor.
    pub fn numbers(&self, covariate: usize) -> Vec<f64> {
        let Some(numbers) = &self.covariates[covariate].numbers else { return Vec::new() };
        self.rows.iter().filter_map(|&row| numbers[row]).collect()
    }

    /// Sorts the rows by subject, then by covariates, then by the other cells, and finds the subjects.
    fn arrange(&mut self, formula: &Formula, ids: Option<&[Option<&str>]>) {
        // Responses come first, so that columns which the formula does not use rarely decide.
        let responses = formula.responses().iter().flat_map(|response| response.columns());
        let mut others: Vec<&Column> = self.table.columns().iter().collect();
        others.sort_by_key(|column| column.name().to_lowercase());
        let others: Vec<&Column> = responses.filter_map(|name| self.table.find(name)).chain(others).collect();
        let spelling = |column: &Column, row| column.text(row).unwrap_or_default().replace('\\', "/").replace(',', ".");

        let id = |row: usize| ids.and_then(|ids| ids[row]).unwrap_or_default();
        // Comparing IDs means parsing them, so each row's is looked up once.
        let mut distinct: Vec<&str> =
            self.rows.iter().map(|&row| id(row)).collect::<HashSet<_>>().into_iter().collect();
        distinct.sort_by(|a, b| natural_order(a, b));
        let ranks: HashMap<&str, usize> = distinct.into_iter().zip(0..).collect();
        let rank: Vec<Option<&usize>> = (0..self.table.len()).map(|row| ranks.get(id(row))).collect();
        self.rows.sort_by(|&a, &b| {
            let by_covariate = self.covariates.iter().map(|cells| cells.compare(a, b));
            let by_other = others.iter().map(|column| natural_order(&spelling(column, a), &spelling(column, b)));
            rank[a]
                .cmp(&rank[b])
                .then_with(|| by_covariate.chain(by_other).find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
        });

        let mut start = 0;
        for rows in self.rows.chunk_by(|&a, &b| ids.is_some() && id(a) == id(b)) {
            let id = if ids.is_some() { id(rows[0]).to_owned() } else { (start + 1).to_string() };
            self.subjects.push(Subject { id, rows: start..start + rows.len() });
            start += rows.len();
        }
    }
}

impl Cells<'_> {
    fn compare(&self, a: usize, b: usize) -> Ordering {
        match (&self.numbers, &self.labels) {
            (Some(numbers), _) => numbers[a].partial_cmp(&numbers[b]).unwrap_or(Ordering::Equal),
            (_, Some(labels)) => natural_order(labels[a].as_deref().unwrap_or(""), labels[b].as_deref().unwrap_or("")),
            (None, None) => Ordering::Equal,
        }
    }
}

fn read_covariates<'a>(formula: &Formula, table: &'a Table, problems: &mut Vec<String>) -> Vec<Cells<'a>> {
    let mut uses: Vec<(&Column, Vec<&Variable>)> = Vec::new();
    for variable in formula.variables() {
        let Some(column) = note_problem(table.column(&variable.column), problems) else { continue };
        match uses.iter_mut().find(|(known, _)| std::ptr::eq(*known, column)) {
            Some((_, variables)) => variables.push(variable),
            None => uses.push((column, vec![variable])),
        }
    }
    for response in formula.responses() {
        if let Source::Column(name) = &response.source
            && table.find(name).is_some_and(|column| uses.iter().any(|(known, _)| std::ptr::eq(*known, column)))
        {
            problems.push(format!("`{name}` stands on both sides of the formula; remove it from one"));
        }
    }
    uses.into_iter().filter_map(|(column, variables)| note_problem(read_cells(column, &variables), problems)).collect()
}

fn read_cells<'a>(column: &'a Column, variables: &[&Variable]) -> Result<Cells<'a>> {
    let name = variables[0].column.clone();
    let is_bare = |variable: &&Variable| variable.transform == Transform::Plain && !variable.log;
    let is_declared = variables.iter().any(|variable| variable.transform == Transform::Factor);
    let is_text = !column.is_numeric();
    let as_number = variables.iter().any(|v| v.transform != Transform::Factor && !(is_bare(v) && is_text));
    let remedy = format!("if the column holds categories, write factor({})", quoted(&name));

    let numbers = as_number.then(|| column.numbers()).transpose().map_err(|error| {
        let may_be_factor = variables.iter().all(is_bare) && distinct_cells(column).len() <= FEW_LEVELS;
        if may_be_factor { Error::input(format!("{error}; {remedy}")) } else { error }
    })?;
    if is_text && !is_declared {
        // Dates, percentages and numbers with a unit are no more a factor than `4O.5` is.
        let cells = distinct_cells(column);
        let starts_as_number =
            |cell: &&str| cell.trim_start_matches(['-', '+', '$', '€', '£', ' ']).starts_with(char::is_numeric);
        if cells.len() > FEW_LEVELS && cells.iter().all(starts_as_number) {
            return Err(Error::input(format!(
                "column `{name}` has {} different texts ({}) that are not plain numbers; write numbers without units, \
                 and dates as an age or a time since baseline; {remedy}",
                cells.len(),
                list_some(&cells[..3]),
            )));
        }
    }
    let labels = (is_declared || !as_number).then(|| read_labels(column)).transpose()?;
    Ok(Cells { name, column, numbers, labels })
}

fn distinct_cells(column: &Column) -> Vec<&str> {
    let mut cells: Vec<&str> = column.texts().flatten().collect();
    cells.sort_unstable();
    cells.dedup();
    cells
}

/// `1`, `1.0` and `1,0` are one level, but a code with leading zeros keeps them. Accents are joined to their letters,
/// since they decide the order, and so the reference.
fn read_labels(column: &Column) -> Result<Vec<Option<String>>> {
    let labels = column.labels()?;
    let is_code = |label: &&str| label.len() > 1 && label.starts_with('0') && label.bytes().all(|b| b.is_ascii_digit());
    // Long IDs have more digits than a number keeps.
    let is_long = |label: &&str| parse_number(label).is_some_and(|value| value.abs() > 1e15);
    match column.numbers_or_codes() {
        Ok(numbers) if !labels.iter().flatten().any(|label| is_code(label) || is_long(label)) => {
            Ok(numbers.iter().map(|number| number.map(|number| number.to_string())).collect())
        }
        _ => Ok(labels.iter().map(|label| label.map(|label| label.nfc().collect())).collect()),
    }
}
