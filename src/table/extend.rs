//! Adds columns to a table: from a table of subjects, or from a pattern.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::names::folded;
use super::{Column, Origin, Table, list_some};
use crate::{Error, Result};

const SAME_NAME: &str = "give the column of subjects one name in both tables";

/// A column that both tables have: ours, and that of the table of subjects.
type Pair<'a> = (&'a Column, &'a Column);
/// For each of our rows, its row in the table of subjects.
type Matches = Vec<Option<usize>>;

impl Table {
    /// Adds the columns of `subjects`, matching rows on the columns that the two tables share.
    ///
    /// The key is the shared column that tells the rows of `subjects` apart and matches the most rows, or else all
    /// shared columns together.
    /// Other shared columns must agree if they are used, except that a number which this table has for each scan (age)
    /// stays. A row with no match gets missing values, and a note.
    pub fn join(mut self, subjects: &Table) -> Result<Self> {
        let shared: Vec<Pair> =
            subjects.columns.iter().filter_map(|theirs| Some((self.find(theirs.name())?, theirs))).collect();
        if shared.is_empty() {
            return Err(Error::input(format!(
                "{} ({}) and {} ({}) share no column to join on; {SAME_NAME}",
                self.source(),
                list_some(self.names()),
                subjects.source(),
                list_some(subjects.names()),
            )));
        }
        let single_keys = shared.chunks(1).filter_map(|key| Some((key, match_rows(key, subjects).ok()?)));
        let single_keys: Vec<(&[Pair], Matches)> = single_keys.collect();
        let (key, matches) = match single_keys.iter().rev().max_by_key(|(_, matches)| count(matches)) {
            Some(best) => best.clone(),
            None => (&shared[..], match_rows(&shared, subjects)?),
        };
        let mut notes = subjects.notes.clone();
        notes.extend(unmatched(key, &matches, subjects)?);

        let mut conflicts = Vec::new();
        for &(ours, theirs) in &shared {
            let Some(conflict) = disagreement((ours, theirs), &matches) else { continue };
            let is_rival = |(key, found): &(&[Pair], Matches)| {
                key[0].1.name() == theirs.name() && 2 * count(found) >= count(&matches)
            };
            if changes_between_scans(ours, &matches) {
                let (name, ours, theirs) = (ours.name(), self.source(), subjects.source());
                notes.push(format!("`{name}` is read from {ours}, which has it for each scan, and not from {theirs}"));
            } else if single_keys.iter().any(is_rival) {
                // It could as well be the key, and would pair other rows.
                return Err(Error::input(conflict));
            } else {
                conflicts.push((ours.name().to_owned(), conflict));
            }
        }
        let added: Vec<Column> = subjects
            .columns
            .iter()
            .filter(|theirs| self.find(theirs.name()).is_none())
            .map(|theirs| spread(theirs, &matches))
            .collect();
        self.columns.extend(added);
        self.notes.extend(notes);
        for (name, conflict) in conflicts {
            let contradicted = self.columns.iter_mut().filter(|column| column.name() == name);
            contradicted.for_each(|column| column.conflict = Some(conflict.clone()));
        }
        Ok(self)
    }

    /// Adds the column `name` from a pattern such as `meshes/{subject}_{visit}.vtk`.
    ///
    /// A relative path starts at this table's folder. The cell is missing where any column in the pattern is.
    pub fn with_pattern(mut self, name: &str, pattern: &str) -> Result<Self> {
        if self.find(name).is_some() {
            return Err(Error::input(format!("{} already has a column `{name}`; choose another name", self.source())));
        }
        let malformed = || {
            Error::input(format!(
                "the pattern `{pattern}` must name columns in braces, as in `meshes/{{subject}}_{{visit}}.vtk`"
            ))
        };
        let mut pieces = pattern.split('{');
        let start = pieces.next().filter(|start| !start.contains('}') && start.len() < pattern.len());
        let mut cells = vec![Some(start.ok_or_else(malformed)?.to_owned()); self.len()];
        for piece in pieces {
            let (column, after) =
                piece.split_once('}').filter(|(_, after)| !after.contains('}')).ok_or_else(malformed)?;
            let column = self.column(column.trim())?;
            for (row, cell) in cells.iter_mut().enumerate() {
                *cell = cell.take().zip(column.text(row)).map(|(before, value)| before + value + after);
            }
        }
        let cells = cells.into_iter().map(Option::unwrap_or_default).collect();
        self.columns.push(Column::new(name.to_owned(), cells, self.origin.clone()));
        Ok(self)
    }
}

/// A row's cells in the key's columns, unless one is missing.
fn key_value<'a>(columns: impl Iterator<Item = &'a Column>, row: usize) -> Option<Vec<&'a str>> {
    columns.map(|column| column.text(row)).collect()
}

/// For each of our rows, the row of `subjects` with the same key. Rows of `subjects` that share a key must be copies.
fn match_rows(key: &[Pair], subjects: &Table) -> Result<Matches> {
    key.iter().try_for_each(|(ours, theirs)| ours.check_decoded().and(theirs.check_decoded()))?;
    // Two tables whose IDs have different names may still share `age`, which would pair strangers.
    if let [(_, only)] = key
        && only.numbers_or_codes().is_ok_and(|numbers| numbers.iter().flatten().any(|number| number.fract() != 0.0))
    {
        return Err(Error::input(format!(
            "{} shares only `{}` with the study table, and that is a measurement; {SAME_NAME}",
            subjects.source(),
            only.name()
        )));
    }
    let mut index = HashMap::new();
    for row in 0..subjects.len() {
        let Some(value) = key_value(key.iter().map(|pair| pair.1), row) else { continue };
        let first = *index.entry(value.clone()).or_insert(row);
        if subjects.columns.iter().any(|column| column.cell(first) != column.cell(row)) {
            return Err(Error::input(format!(
                "{}: `{}` is also on {} {}, so {} cannot be the key; a joined table needs one row a subject, and \
                 the column of subjects needs one name in both tables",
                subjects.place(row),
                value.join(" "),
                subjects.origin.unit,
                subjects.line(first),
                list_some(key.iter().map(|pair| format!("`{}`", pair.1.name()))),
            )));
        }
    }
    let our_rows = 0..key[0].0.origin.lines.len();
    Ok(our_rows.map(|row| index.get(&key_value(key.iter().map(|pair| pair.0), row)?).copied()).collect())
}

fn count(matches: &[Option<usize>]) -> usize {
    matches.iter().flatten().count()
}

/// A note on the IDs that `subjects` lacks. It is an error if that is all of them, or if one is there in another spelling.
fn unmatched(key: &[Pair], matches: &[Option<usize>], subjects: &Table) -> Result<Option<String>> {
    let rows = (0..matches.len()).filter(|&row| matches[row].is_none());
    let ids: BTreeSet<Vec<&str>> = rows.filter_map(|row| key_value(key.iter().map(|pair| pair.0), row)).collect();
    if ids.is_empty() && count(matches) > 0 {
        return Ok(None);
    }
    // A spreadsheet takes the leading zeros off, and pandas adds `.0`.
    let loosely = |id: &[&str]| -> Vec<String> {
        id.iter().map(|part| folded(part.trim_start_matches('0').trim_end_matches(".0"))).collect()
    };
    let (matched, wanted): (HashSet<_>, HashSet<_>) =
        (matches.iter().flatten().collect(), ids.iter().map(|id| loosely(id)).collect());
    let mut spare = (0..subjects.len())
        .filter(|row| !matched.contains(row))
        .filter_map(|row| key_value(key.iter().map(|pair| pair.1), row));
    let name = list_some(key.iter().map(|(_, theirs)| format!("`{}`", theirs.name())));
    let lacks = format!(
        "{} has no row whose {name} is {}",
        subjects.source(),
        list_some(ids.iter().map(|id| format!("`{}`", id.join(" "))))
    );
    match spare.find(|id| matched.is_empty() || wanted.contains(&loosely(id))) {
        Some(id) => {
            Err(Error::input(format!("{lacks}; it has `{}`, and IDs must be spelt alike in both tables", id.join(" "))))
        }
        None => Ok(Some(lacks)),
    }
}

/// Whether `ours` has different numbers for one row of the table of subjects, as the age at each scan does.
fn changes_between_scans(ours: &Column, matches: &[Option<usize>]) -> bool {
    let (numbers, mut firsts) = (ours.numbers_or_codes().unwrap_or_default(), HashMap::new());
    let known = matches.iter().zip(numbers).filter_map(|(subject, number)| subject.zip(number));
    let changed = known.filter(|&(subject, number)| *firsts.entry(subject).or_insert(number) != number);
    // One subject's alone is more likely a slip in a code, such as that for sex.
    changed.map(|(subject, _)| subject).collect::<HashSet<_>>().len() * 4 > firsts.len()
}

/// The first row at which a column that both tables have differs between them.
fn disagreement((ours, theirs): Pair, matches: &[Option<usize>]) -> Option<String> {
    let numbers = ours.numbers_or_codes().ok().zip(theirs.numbers_or_codes().ok());
    let (row, other) =
        matches.iter().enumerate().filter_map(|(row, other)| Some((row, (*other)?))).find(|&(a, b)| {
            let same = numbers.as_ref().map_or(ours.text(a) == theirs.text(b), |(ours, theirs)| ours[a] == theirs[b]);
            !same && theirs.text(b).is_some()
        })?;
    Some(format!(
        "column `{}` is `{}` in {}, but `{}` in {}; rename or remove it in one of the tables",
        ours.name(),
        ours.cell(row),
        ours.place(row),
        theirs.cell(other),
        theirs.place(other),
    ))
}

/// A column of subjects with one cell for each scan. It keeps its own file's folder and lines.
fn spread(column: &Column, matches: &[Option<usize>]) -> Column {
    let lines = matches.iter().map(|row| row.map_or(0, |row| column.origin.lines[row])).collect();
    let cells = matches.iter().map(|row| row.map_or("", |row| column.cell(row)).to_owned()).collect();
    Column::new(column.name().to_owned(), cells, Arc::new(Origin { lines, ..Origin::clone(&column.origin) }))
}
