//! From a table with one row a visit to a [`Cohort`].

use serde::{Deserialize, Serialize};

use super::{Cohort, Group, Observation, Subject};
use crate::design::{Coding, Design, DesignOptions, Dropped, Formula, Profile, Response, Source};
use crate::study::row_values;
use crate::table::{Column, Table, list_some, natural_order};
use crate::{Error, Observer, Result};

/// The intercept and time lead a row of the coding. Time is there so that users can set it like any covariate.
const LEADING_COLUMNS: usize = 2;

/// Which columns of a table hold what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    /// The subjects' IDs.
    pub subject: String,
    /// The time of each visit.
    pub time: String,
    /// The features, separated by commas: columns of numbers, or `volume()`, `area()` or `log()` as in a formula.
    pub features: String,
    /// The covariates, separated by commas: columns, or terms as in a formula. They must not change within a subject.
    pub covariates: String,
    /// Factors with their reference level.
    pub references: Vec<(String, String)>,
    /// Numeric covariates with their centre.
    pub centers: Vec<(String, f64)>,
    /// Whether a mesh file that is absent is a missing value, and not an error.
    pub skip_missing: bool,
}

/// Reads tables as the fitted one was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    /// The columns.
    pub columns: Columns,
    /// The coding of time and of the covariates, from the fitted table.
    pub coding: Coding,
    /// Each combination of the factors' levels that the fitted table has.
    cells: Vec<Profile>,
}

/// A cohort, and what the user should know of how it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The subjects in order of ID.
    pub cohort: Cohort,
    /// The rows that were left out.
    pub dropped: Vec<Dropped>,
    /// Remarks on the table and its meshes.
    pub notes: Vec<String>,
}

/// A table's cells as numbers and labels, by row.
struct Cells<'a> {
    table: &'a Table,
    ids: Vec<Option<&'a str>>,
    times: Vec<Option<f64>>,
    features: Vec<String>,
    values: Vec<Vec<Option<f64>>>,
    notes: Vec<String>,
}

impl Reader {
    /// Reads the table to be fitted, and takes the coding of its covariates from it.
    pub fn new(table: &Table, columns: Columns, observer: &dyn Observer) -> Result<(Self, Reading)> {
        let features = parse_features(&columns.features, table)?;
        let mut names = vec![table.column(&columns.subject)?.name(), table.column(&columns.time)?.name()];
        let measured: Vec<String> = features.iter().map(|feature| spelt_as_in(table, feature)).collect();
        names.extend(measured.iter().map(String::as_str));
        if let Some(index) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
            return Err(Error::input(format!(
                "`{}` is given twice among --subject, --time and --features",
                names[index]
            )));
        }
        let cells = Cells::new(table, &columns, &features, observer)?;
        let usable: Vec<usize> = (0..table.len()).filter(|&row| cells.lack(&columns, row).is_none()).collect();
        if usable.is_empty() {
            return Err(no_rows(table));
        }
        let options = DesignOptions {
            references: columns.references.clone(),
            centers: columns.centers.clone(),
            time: Some(columns.time.clone()),
            within: false,
        };
        let design = Design::new(&formula(&columns, table)?, table, &usable, &options)?;
        let by_level = design.cells().into_iter().map(|cell| cell.profile).collect();
        // Later tables may lack a feature, so its name is kept in a form that parses without them.
        let features = features.iter().map(in_backticks).collect::<Vec<_>>().join(", ");
        let reader = Self { columns: Columns { features, ..columns }, coding: design.coding, cells: by_level };
        if !reader.is_consistent() {
            return Err(Error::input("--covariates cannot remove the intercept or time, nor involve time"));
        }
        let reading = reader.assemble(cells)?;
        Ok((reader, reading))
    }

    /// Reads other subjects. Their table may lack some features, and the subject column if it is of one subject.
    pub fn read(&self, table: &Table, observer: &dyn Observer) -> Result<Reading> {
        let features = Response::parse_list(&self.columns.features)?;
        let has = |feature: &&Response| feature.columns().iter().all(|name| table.find(name).is_some());
        let present: Vec<Response> = features.iter().filter(has).cloned().collect();
        let mut cells =
            Cells::new(table, &self.columns, if present.is_empty() { &features } else { &present }, observer)?;
        for (index, feature) in features.iter().enumerate().filter(|(_, feature)| !has(feature)) {
            cells.features.insert(index, feature.to_string());
            cells.values.insert(index, vec![None; table.len()]);
            cells.notes.push(format!("{} has no column for `{feature}`", table.source()));
        }
        if table.find(&self.columns.subject).is_none() {
            let (source, subject) = (table.source(), &self.columns.subject);
            cells.notes.push(format!("{source} has no column `{subject}`, so all its rows are taken as one subject"));
        }
        self.assemble(cells)
    }

    /// Whether this reader can have read `cohort`, as a check of a saved result.
    pub(crate) fn is_of(&self, cohort: &Cohort) -> bool {
        self.is_consistent()
            && self.covariate_columns() == cohort.columns
            && Response::parse_list(&self.columns.features)
                .is_ok_and(|features| features.len() == cohort.features.len())
    }

    /// Whether the coding is of an intercept, time, and covariates that are free of time.
    fn is_consistent(&self) -> bool {
        let terms = self.coding.terms();
        let is_timed = |variables: &[String]| variables.iter().any(|name| terms[1].variables.contains(name));
        terms.len() >= LEADING_COLUMNS
            && terms[0].variables.is_empty()
            && self.coding.time().is_some_and(|time| Some(time) == self.coding.covariates().first())
            && self.coding.fixed_slope(&Profile::default()).get(1) == Some(&1.0)
            && !terms[LEADING_COLUMNS..].iter().any(|term| is_timed(&term.variables))
    }

    /// The names of the covariates' columns.
    fn covariate_columns(&self) -> Vec<String> {
        self.coding.fixed_columns().split_off(LEADING_COLUMNS)
    }

    /// The subjects that a profile stands for. Unset numbers are at their centre, and unset factors are averaged.
    pub fn group(&self, profile: &Profile) -> Group {
        let covariates = self.coding.fixed_row(profile).as_slice()[LEADING_COLUMNS..].to_vec();
        Group { label: profile.without(&self.columns.time).label(), covariates }
    }

    /// A group for each combination of the factors' levels that was fitted.
    pub fn groups(&self) -> Vec<Group> {
        self.cells.iter().map(|profile| self.group(profile)).collect()
    }

    /// One line on the coding of each covariate.
    pub fn describe(&self) -> Vec<String> {
        self.coding.describe().split_off(1)
    }

    fn assemble(&self, mut cells: Cells) -> Result<Reading> {
        let table = cells.table;
        let covariates = self.coding.covariates()[1..].iter().map(|covariate| {
            let column = table.column(&covariate.name)?;
            Ok((covariate.name.as_str(), setting_texts(column, covariate.numeric().is_some())?))
        });
        let covariates: Vec<(&str, Vec<Option<String>>)> = covariates.collect::<Result<_>>()?;
        let (mut rows, mut dropped) = (Vec::new(), Vec::new());
        for row in 0..table.len() {
            let covariate = || covariates.iter().find(|(_, texts)| texts[row].is_none()).map(|(name, _)| *name);
            match cells.lack(&self.columns, row).or_else(covariate) {
                Some(name) => {
                    dropped.push(Dropped { row, line: table.line(row), reason: format!("no value for {name}") })
                }
                None => rows.push(row),
            }
        }
        if rows.is_empty() {
            return Err(no_rows(table));
        }
        let copies = cells.copies(&rows);
        let is_copy = |row: &usize| copies.binary_search_by_key(row, |copy| copy.row).is_ok();
        let id = |row: usize| cells.ids[row].unwrap_or_default();
        rows.sort_by(|&a, &b| natural_order(id(a), id(b)));
        let subjects = rows.chunk_by(|&a, &b| id(a) == id(b)).map(|rows| {
            let kept: Vec<usize> = rows.iter().copied().filter(|row| !is_copy(row)).collect();
            Ok(Subject {
                id: id(rows[0]).to_owned(),
                covariates: self.subject_covariates(table, id(rows[0]), rows, &covariates)?,
                series: cells.values.iter().map(|values| series(&kept, &cells.times, values)).collect(),
            })
        });
        let subjects = subjects.collect::<Result<_>>()?;
        dropped.extend(copies);
        dropped.sort_by_key(|dropped| dropped.row);
        let cohort = Cohort { features: cells.features, columns: self.covariate_columns(), subjects };
        Ok(Reading { cohort, dropped, notes: cells.notes })
    }

    fn subject_covariates(
        &self,
        table: &Table,
        id: &str,
        rows: &[usize],
        covariates: &[(&str, Vec<Option<String>>)],
    ) -> Result<Vec<f64>> {
        let mut settings = Vec::new();
        for (name, texts) in covariates {
            let text = |row: usize| texts[row].as_deref().unwrap_or_default();
            // A level may be spelt `1` in one row and `1.0` in the next.
            let coded = |row: usize| self.coding.profile(&[(name, text(row))]).ok();
            if let Some(&other) = rows.iter().find(|&&row| text(row) != text(rows[0]) && coded(row) != coded(rows[0])) {
                return Err(Error::input(format!(
                    "{}: subject `{id}` has {name} = {}, but {} on line {}; a covariate acts on a subject's whole \
                     curve, so it must not change",
                    table.place(other),
                    text(other),
                    text(rows[0]),
                    table.line(rows[0])
                )));
            }
            settings.push((*name, text(rows[0])));
        }
        let located = |error| Error::input(format!("{}: {error}", table.place(rows[0])));
        Ok(self.group(&self.coding.profile(&settings).map_err(located)?).covariates)
    }
}

impl<'a> Cells<'a> {
    fn new(table: &'a Table, columns: &Columns, features: &[Response], observer: &dyn Observer) -> Result<Self> {
        let ids = table.find(&columns.subject).map_or(Ok(vec![Some("new"); table.len()]), Column::labels)?;
        let times = table.column(&columns.time)?.numbers()?;
        let measured = row_values(table, features, columns.skip_missing, observer)?;
        let features = features.iter().map(Response::to_string).collect();
        Ok(Self {
            table,
            ids,
            times,
            features,
            values: measured.values,
            notes: [table.notes(), &measured.notes].concat(),
        })
    }

    /// The rows to leave out, in order, because an earlier one has their subject, time and values: such copies would
    /// pass for measurements without error. Where other repeats of a visit differ, equal ones may be real, and stay.
    fn copies(&mut self, rows: &[usize]) -> Vec<Dropped> {
        let visit = |row: usize| (self.ids[row], self.times[row].map(f64::to_bits));
        let values = |row: usize| self.values.iter().map(move |values| values[row].map(f64::to_bits));
        let mut rows = rows.to_vec();
        rows.sort_by(|&a, &b| visit(a).cmp(&visit(b)).then_with(|| values(a).cmp(values(b))));
        let (mut copies, mut some_differ) = (Vec::new(), false);
        for &[earlier, row] in rows.array_windows().filter(|&&[a, b]| visit(a) == visit(b)) {
            some_differ |= values(earlier).zip(values(row)).any(|(a, b)| a.is_some() && b.is_some() && a != b);
            if values(earlier).eq(values(row)) {
                let reason = format!("a copy of line {}", self.table.line(earlier));
                copies.push(Dropped { row, line: self.table.line(row), reason });
            }
        }
        copies.sort_by_key(|copy| copy.row);
        if some_differ && !copies.is_empty() {
            let lines = list_some(copies.drain(..).map(|copy| copy.line));
            self.notes.push(format!(
                "{}: some rows repeat another's subject, time and values (lines {lines}); they count as measured \
                 again, because other repeats of a visit differ, so remove them if they are copies",
                self.table.source()
            ));
        }
        copies
    }

    /// What a row lacks, if it cannot be used.
    fn lack<'b>(&'b self, columns: &'b Columns, row: usize) -> Option<&'b str> {
        if self.ids[row].is_none() {
            Some(&columns.subject)
        } else if self.times[row].is_none() {
            Some(&columns.time)
        } else if self.values.iter().all(|values| values[row].is_none()) {
            Some(if let [only] = &self.features[..] { only } else { "any feature" })
        } else {
            None
        }
    }
}

fn no_rows(table: &Table) -> Error {
    Error::input(format!("no row of {} has a subject, a time, a feature and every covariate", table.source()))
}

/// One feature's observations, in an order that does not depend on the table's.
fn series(rows: &[usize], times: &[Option<f64>], values: &[Option<f64>]) -> Vec<Observation> {
    let observations = rows.iter().filter_map(|&row| Some(Observation { time: times[row]?, value: values[row]? }));
    let mut series: Vec<Observation> = observations.collect();
    series.sort_by(|a, b| a.time.total_cmp(&b.time).then(a.value.total_cmp(&b.value)));
    series
}

/// Each row's cell as [`Coding::profile`] takes it, with numbers in one notation. Codes such as `007` stay as they are.
fn setting_texts(column: &Column, is_number: bool) -> Result<Vec<Option<String>>> {
    if is_number {
        return Ok(column.numbers()?.into_iter().map(|number| number.map(|number| number.to_string())).collect());
    }
    Ok(column.labels()?.into_iter().map(|label| label.map(str::to_owned)).collect())
}

/// Splits at commas outside parentheses and backticks, and puts backticks round each piece that is a column's name,
/// which may hold any signs.
fn quote_columns(list: &str, table: &Table) -> Vec<String> {
    let (mut depth, mut quoted) = (0, false);
    let is_separator = |sign: char| {
        quoted ^= sign == '`';
        depth += if quoted { 0 } else { i32::from(sign == '(') - i32::from(sign == ')') };
        sign == ',' && depth == 0 && !quoted
    };
    let pieces = list.split(is_separator).map(str::trim).filter(|piece| !piece.is_empty());
    pieces.map(|piece| if table.find(piece).is_some() { format!("`{piece}`") } else { piece.to_owned() }).collect()
}

fn parse_features(list: &str, table: &Table) -> Result<Vec<Response>> {
    Response::parse_list(&quote_columns(list, table).join(", "))
}

fn renamed(feature: &Response, rename: impl Fn(&String) -> String) -> String {
    let source = match &feature.source {
        Source::Column(name) => Source::Column(rename(name)),
        Source::Volume(names) => Source::Volume(names.iter().map(rename).collect()),
        Source::Area(names) => Source::Area(names.iter().map(rename).collect()),
    };
    Response { source, log: feature.log }.to_string()
}

fn in_backticks(feature: &Response) -> String {
    renamed(feature, |name| format!("`{name}`"))
}

fn spelt_as_in(table: &Table, feature: &Response) -> String {
    renamed(feature, |name| table.find(name).map_or(name.as_str(), Column::name).to_owned())
}

fn formula(columns: &Columns, table: &Table) -> Result<Formula> {
    let terms = quote_columns(&columns.covariates, table);
    let time = format!("`{}`", columns.time);
    if terms.iter().any(|term| term.eq_ignore_ascii_case(&time)) {
        return Err(Error::input(format!("{time} is the time, so it cannot be among --covariates")));
    }
    let formula = Formula::parse_terms(&[vec![time], terms].concat().join(" + "))?;
    if formula.group().is_some() {
        return Err(Error::input("--covariates takes no random part; --subject and --random set that"));
    }
    Ok(formula)
}
