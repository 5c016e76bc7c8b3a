//! Fixes a formula to the data: levels, centres, knots and time.

use std::collections::{BTreeSet, HashMap};

use super::checks::check_size;
use super::coding::{Coding, Product, code_terms};
use super::covariate::{self, Covariate, Factor, Kind, Numeric, Value, sorted};
use super::formula::{self, Formula, Model, Transform, quoted};
use super::frame::Frame;
use super::profile::covariate_position;
use super::spline::Spline;
use super::time::choose_time;
use super::variable::{Expansion, Variable};
use super::within::Twinned;
use super::{DesignOptions, Subject};
use crate::base::note_problem;
use crate::table::natural_order;
use crate::{Error, Result};

/// A coding, and each design row's value of every covariate.
#[derive(Clone, Debug)]
pub(super) struct Encoded {
    pub coding: Coding,
    pub values: Vec<Vec<Value>>,
    /// The formula's spelling of each of the coding's variables.
    pub spellings: Vec<formula::Variable>,
}

/// What the options ask of one covariate.
#[derive(Clone, Copy, Default)]
struct Choice<'a> {
    reference: Option<&'a str>,
    centre: Option<f64>,
}

fn encode(formula: &Formula, frame: &Frame, options: &DesignOptions) -> Result<Encoded> {
    let mut problems = Vec::new();
    let choices = read_choices(frame, options, &mut problems);
    let mut spellings: Vec<formula::Variable> = Vec::new();
    for variable in formula.variables() {
        let spelling = respell(variable, frame)?;
        if !spellings.contains(&spelling) {
            spellings.push(spelling);
        }
    }

    let mut covariates = Vec::new();
    let mut values = vec![Vec::new(); frame.rows.len()];
    for (index, (cells, choice)) in frame.covariates.iter().zip(&choices).enumerate() {
        let only_logged = spellings.iter().all(|spelling| spelling.column != cells.name || spelling.log);
        let read = match &cells.labels {
            Some(labels) => read_factor(&cells.name, frame.rows.iter().flat_map(|&row| &labels[row]), choice),
            None => read_numeric(&cells.name, &frame.numbers(index), choice, only_logged),
        };
        if let Some((kind, column)) = note_problem(read, &mut problems) {
            covariates.push(Covariate { name: cells.name.clone(), kind });
            values.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
        }
    }
    let variables = spellings.iter().map(|spelling| fix_variable(spelling, frame, &choices));
    let variables: Vec<Variable> = variables.filter_map(|result| note_problem(result, &mut problems)).collect();
    let time = note_problem(choose_time(formula, frame, options), &mut problems).flatten();
    Error::unless_empty(problems)?;

    let code = |model: &Model| code_model(model, frame, &spellings, &variables);
    let fixed = code(&formula.fixed)?;
    let random = formula.random.iter().map(|part| code(&part.model)).collect::<Result<Vec<_>>>()?.concat();
    Ok(Encoded { coding: Coding { covariates, time, variables, fixed, random }, values, spellings })
}

/// `variable` with its column spelt as the formula first spells it.
fn respell(variable: &formula::Variable, frame: &Frame) -> Result<formula::Variable> {
    Ok(formula::Variable { column: frame.covariates[frame.position(variable)?].name.clone(), ..variable.clone() })
}

fn code_model(
    model: &Model,
    frame: &Frame,
    spellings: &[formula::Variable],
    variables: &[Variable],
) -> Result<Vec<Product>> {
    let mut terms: Vec<Vec<usize>> = Vec::new();
    for term in &model.terms {
        let term = term.iter().map(|variable| respell(variable, frame)).collect::<Result<Vec<_>>>()?;
        let term = term.iter().filter_map(|variable| spellings.iter().position(|known| known == variable)).collect();
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
    Ok(code_terms(model.intercept, &terms, variables))
}

fn read_choices<'a>(frame: &Frame, options: &'a DesignOptions, problems: &mut Vec<String>) -> Vec<Choice<'a>> {
    let names = frame.names();
    let mut choices = vec![Choice::default(); names.len()];
    for (name, level) in &options.references {
        let Some(index) = note_problem(covariate_position(name, &names), problems) else { continue };
        if frame.covariates[index].labels.is_none() {
            let column = quoted(names[index]);
            problems.push(format!("--reference: `{name}` is a number; use --center, or write factor({column})"));
        }
        choices[index].reference = Some(level);
    }
    for (name, centre) in &options.centers {
        let Some(index) = note_problem(covariate_position(name, &names), problems) else { continue };
        if frame.covariates[index].numbers.is_none() {
            problems.push(format!("--center: `{name}` is a factor; use --reference"));
        } else if !centre.is_finite() {
            problems.push(format!("--center: `{name}` needs a finite number, not {centre}"));
        }
        choices[index].centre = Some(*centre);
    }
    choices
}

fn constant(name: &str, value: impl std::fmt::Display) -> Error {
    Error::input(format!("`{name}` is constant: it is `{value}` in every row used; remove it from the formula"))
}

fn read_factor<'a>(
    name: &str,
    labels: impl Iterator<Item = &'a String> + Clone,
    choice: &Choice,
) -> Result<(Kind, Vec<Value>)> {
    let mut levels: Vec<String> = labels.clone().collect::<BTreeSet<_>>().into_iter().cloned().collect();
    levels.sort_by(|a, b| natural_order(a, b));
    if let [only] = &levels[..] {
        return Err(constant(name, only));
    }
    let positions: HashMap<&String, usize> = levels.iter().zip(0..).collect();
    let values = labels.map(|label| Value::Level(positions[label])).collect();
    let mut factor = Factor { levels, reference: 0 };
    if let Some(level) = choice.reference {
        factor.reference = factor.level(level, name)?;
    }
    Ok((Kind::Factor(factor), values))
}

fn read_numeric(name: &str, numbers: &[f64], choice: &Choice, only_logged: bool) -> Result<(Kind, Vec<Value>)> {
    let usual = if only_logged { offset(numbers, true).exp() } else { offset(numbers, false) };
    let numeric = Numeric::new(numbers, choice.centre.unwrap_or(usual));
    // What is left of a constant after a spreadsheet's arithmetic is no covariate.
    if numeric.max - numeric.min <= 1e-13 * numeric.max.abs() {
        return Err(constant(name, numeric.min));
    }
    Ok((Kind::Numeric(numeric), numbers.iter().map(|&number| Value::Number(number)).collect()))
}

/// The mean, of the logs if `log`.
fn offset(numbers: &[f64], log: bool) -> f64 {
    numbers.iter().map(|&x| if log { x.ln() } else { x }).sum::<f64>() / numbers.len() as f64
}

fn fix_variable(spelling: &formula::Variable, frame: &Frame, choices: &[Choice]) -> Result<Variable> {
    let covariate = frame.position(spelling)?;
    let (name, log) = (spelling.name(), spelling.log);
    let mut variable = Variable { name, covariate, log, offset: 0.0, expansion: Expansion::Levels, between: false };
    let numbers = frame.numbers(covariate);
    if spelling.transform == Transform::Factor || numbers.is_empty() {
        return Ok(variable);
    }
    let centre = choices[covariate].centre;
    let column = &spelling.column;
    if log && let Some(position) = numbers.iter().position(|&number| number <= 0.0) {
        let place = frame.covariates[covariate].column.place(frame.rows[position]);
        let number = numbers[position];
        return Err(Error::input(format!("{place}: log({column}) needs values above 0, but this one is {number}")));
    }
    if log && let Some(centre) = centre.filter(|&centre| centre <= 0.0) {
        return Err(Error::input(format!("--center: log({column}) needs a centre above 0, not {centre}")));
    }
    variable.offset = centre.map_or_else(|| offset(&numbers, log), |centre| offset(&[centre], log));
    variable.expansion = match spelling.transform {
        Transform::Plain | Transform::Factor => Expansion::Power(1),
        Transform::Power(power) => Expansion::Power(power),
        Transform::Spline { df, .. } => {
            let centred: Vec<f64> = numbers.iter().map(|&number| variable.centred(number)).collect();
            Expansion::Spline(Spline::new(&sorted(&centred), df).ok_or_else(|| {
                let name = &variable.name;
                Error::input(format!("`{column}` has too few distinct values for the knots of `{name}`; lower its df"))
            })?)
        }
    };
    Ok(variable)
}

/// Whether any subject's `values` differ by more than rounding error.
pub(super) fn varies_within(values: &[f64], subjects: &[Subject]) -> bool {
    let range = |values: &[f64]| {
        values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min)
    };
    let noise = 1e-9 * range(values);
    subjects.iter().any(|subject| range(&values[subject.rows.clone()]) > noise)
}

impl Encoded {
    /// The formula's terms and, under `--within`, their twins.
    pub fn with_twins(
        formula: &Formula,
        frame: &Frame,
        options: &DesignOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut encoded = encode(formula, frame, options)?;
        check_size(&encoded.coding, frame.rows.len())?;
        if options.within {
            encoded = Twinned::new(&encoded, &frame.subjects)?.into_encoded(notes).unwrap_or(encoded);
            check_size(&encoded.coding, frame.rows.len())?;
        }
        Ok(encoded)
    }

    /// Time by design row, in the user's unit.
    pub fn times(&self) -> Option<Vec<f64>> {
        covariate::numbers(&self.values, self.coding.time?)
    }
}
