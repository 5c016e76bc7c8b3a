//! Formulas in lme4's notation, parsed without a table.

mod parser;
mod terms;
mod tokens;

use std::fmt;

pub(super) use terms::{Model, Transform, Variable};
pub(super) use tokens::{point_at, quoted};

use crate::{Error, Result};
use parser::Parser;

/// A parsed formula such as `putamen ~ age * (sex + group) + (age | subject)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    text: String,
    responses: Vec<Response>,
    pub(super) fixed: Model,
    pub(super) random: Vec<RandomPart>,
}

/// One `(terms | group)` of a formula.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RandomPart {
    pub model: Model,
    pub group: String,
    /// Written with `||`.
    pub independent: bool,
}

/// One response of a formula. It prints as R would print it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// Where its values come from.
    pub source: Source,
    /// Whether it stands in `log()`, and so must be a number.
    pub log: bool,
}

/// Where a response's values come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A column of numbers or of mesh paths.
    Column(String),
    /// The summed volume of the meshes in these columns.
    Volume(Vec<String>),
    /// The summed area of the meshes in these columns.
    Area(Vec<String>),
}

impl Formula {
    /// Parses `response ~ terms`. An error points at the place.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text)?;
        let responses = parser.left_side()?;
        let (fixed, random) = parser.right_side()?;
        Ok(Self { text: text.trim().to_owned(), responses, fixed, random })
    }

    /// Parses the right side alone, such as `sex + group`. There is then no response.
    pub fn parse_terms(text: &str) -> Result<Self> {
        let (fixed, random) = Parser::new(text)?.right_side()?;
        Ok(Self { text: text.trim().to_owned(), responses: Vec::new(), fixed, random })
    }

    /// The responses: one, or those of `cbind(...)`.
    pub fn responses(&self) -> &[Response] {
        &self.responses
    }

    /// The column that names the subjects, if there is a random part.
    pub fn group(&self) -> Option<&str> {
        self.random.first().map(|part| part.group.as_str())
    }

    /// Every use of a column in a term, the fixed terms first.
    pub(super) fn variables(&self) -> impl Iterator<Item = &Variable> {
        let models = std::iter::once(&self.fixed).chain(self.random.iter().map(|part| &part.model));
        models.flat_map(|model| model.terms.iter().flatten())
    }
}

impl std::str::FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Response {
    /// Parses responses separated by commas, such as `height, volume(left, right)`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        Parser::new(text)?.only_responses()
    }

    /// The table columns that it reads.
    pub fn columns(&self) -> &[String] {
        match &self.source {
            Source::Column(name) => std::slice::from_ref(name),
            Source::Volume(names) | Source::Area(names) => names,
        }
    }
}

impl fmt::Display for Response {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.columns().join(", ");
        let inner = match self.source {
            Source::Column(_) => columns,
            Source::Volume(_) => format!("volume({columns})"),
            Source::Area(_) => format!("area({columns})"),
        };
        if self.log { write!(out, "log({inner})") } else { out.write_str(&inner) }
    }
}
