//! Numeric responses: columns of numbers, volumes and areas, and their logarithms.

use super::corpus::Reference;
use super::responses::{self, Content, Input};
use super::scans::Scans;
use super::structure::Loader;
use super::{Align, Findings, Measures, ScanMeasures, memory};
use crate::base::note_problem;
use crate::design::{Response, Source};
use crate::table::{Table, list_some};
use crate::{Error, Observer, Result};

/// The values of some responses in each row of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct RowValues {
    /// By response, then by row; `None` where a cell that it needs is empty.
    pub values: Vec<Vec<Option<f64>>>,
    /// What the user should be told. The observer has not been.
    pub notes: Vec<String>,
}

/// Evaluates responses such as `height`, `volume(left, right)` or `log(area(head))` for each row of `table`. Meshes are
/// screened as for a study. With `skip_missing`, an absent file gives a missing value and not an error.
pub fn row_values(
    table: &Table,
    responses: &[Response],
    skip_missing: bool,
    observer: &dyn Observer,
) -> Result<RowValues> {
    let (mut problems, mut findings) = (Vec::new(), Findings::default());
    let inputs = responses::inputs(responses, table, Align::Rigid, None, &mut problems);
    let mut measured = Vec::new();
    for input in &inputs {
        let Content::Meshes(source) = input.content else { continue };
        let (rows, lacking): (Vec<usize>, _) =
            (0..table.len()).partition(|&row| input.lack(row, skip_missing).is_none());
        let absent: Vec<usize> = lacking.into_iter().filter(|&row| input.lack(row, false).is_none()).collect();
        if !absent.is_empty() {
            let lines = list_some(absent.iter().map(|&row| table.line(row)));
            findings.notes.push(format!("{}: files are missing, and were skipped, on lines {lines}", input.name));
        }
        if rows.is_empty() {
            problems.push(format!("no row of {} has a file for `{}`", table.source(), input.name));
            continue;
        }
        let scans = Scans { name: input.name, table, rows: &rows, source };
        let load = |findings: &mut Findings| {
            let reference = Reference::first(&scans)?;
            memory::check_measured(&scans, &reference)?;
            Loader { scans, align: Align::Rigid, need_correspondence: false, observer }.load(reference, findings)
        };
        if let Some((measures, _)) = note_problem(load(&mut findings), &mut problems) {
            measured.push((measures, rows));
        }
    }
    if responses::are_shapes(responses, &inputs).unwrap_or(true) {
        problems.push("a column of text or of meshes is not a number; for meshes write volume() or area()".into());
    }
    let measured: Vec<_> = measured.iter().map(|(measures, rows)| (measures, rows.as_slice())).collect();
    let values = evaluate(responses, table, &inputs, &measured, &(0..table.len()).collect::<Vec<_>>(), &mut problems);
    Error::unless_empty(problems)?;
    Ok(RowValues { values, notes: [findings.notes, findings.warnings].concat() })
}

/// Each numeric response in each of `rows`, but for those whose columns could not be read. `measured` pairs each
/// structure's measures with their table rows.
pub(super) fn evaluate(
    responses: &[Response],
    table: &Table,
    inputs: &[Input],
    measured: &[(&Measures, &[usize])],
    rows: &[usize],
    problems: &mut Vec<String>,
) -> Vec<Vec<Option<f64>>> {
    let evaluate_one = |response: &Response| {
        let mut sums = vec![Some(0.0); rows.len()];
        for name in response.columns() {
            let column = match (responses::content(inputs, name)?, &response.source) {
                (Content::Numbers(_, numbers), _) => numbers.clone(),
                (Content::Meshes(_), Source::Column(_)) => return None,
                (Content::Meshes(_), _) => {
                    let (measures, rows) = measured.iter().find(|(measures, _)| measures.structure == *name)?;
                    note_problem(measure_by_row(response, measures, rows, table), problems)?
                }
            };
            sums.iter_mut().zip(rows).for_each(|(sum, &row)| *sum = sum.zip(column[row]).map(|(sum, part)| sum + part));
        }
        if response.log { note_problem(logarithms(response, sums, rows, table), problems) } else { Some(sums) }
    };
    responses.iter().filter_map(evaluate_one).collect()
}

fn measure_by_row(response: &Response, measures: &Measures, rows: &[usize], table: &Table) -> Result<Vec<Option<f64>>> {
    let is_volume = matches!(response.source, Source::Volume(_));
    let measure = |scan: &ScanMeasures| if is_volume { scan.volume } else { scan.area };
    let lacking: Vec<&ScanMeasures> = measures.scans.iter().filter(|scan| measure(scan).is_none()).collect();
    if let Some(first) = lacking.first() {
        let cause = match first.area {
            None => "have no faces; give meshes, not points",
            Some(_) => "are not closed surfaces with one winding; mend them, or use area()",
        };
        let list = list_some(lacking.iter().map(|scan| format!("{} on line {}", scan.file, scan.line)));
        let count = lacking.len();
        return Err(Error::input(format!("`{response}` is undefined: {count} meshes ({}) {cause}", list.trim())));
    }
    let mut values = vec![None; table.len()];
    measures.scans.iter().zip(rows).for_each(|(scan, &row)| values[row] = measure(scan));
    Ok(values)
}

fn logarithms(
    response: &Response,
    values: Vec<Option<f64>>,
    rows: &[usize],
    table: &Table,
) -> Result<Vec<Option<f64>>> {
    let wrong = values.iter().zip(rows).filter_map(|(value, &row)| {
        value.filter(|&value| value <= 0.0).map(|value| format!("{value} in {}", table.place(row)))
    });
    let wrong: Vec<String> = wrong.collect();
    if !wrong.is_empty() {
        let list = list_some(wrong);
        return Err(Error::input(format!(
            "`{response}` needs positive values, but has {list}; correct them or leave out log()"
        )));
    }
    Ok(values.into_iter().map(|value| value.map(f64::ln)).collect())
}
