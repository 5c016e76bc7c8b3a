//! The algebra of terms, which gives them R's order.

use std::collections::HashSet;

use super::quoted;

/// What is done to a column, after any `log()`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Plain,
    Factor,
    Power(u32),
    /// `named` records `df =`, which R keeps in the columns' names.
    Spline {
        df: usize,
        named: bool,
    },
}

/// A column as the formula uses it, such as `age` or `ns(log(age), 3)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub column: String,
    pub log: bool,
    pub transform: Transform,
}

impl Variable {
    /// The name that R prints.
    pub fn name(&self) -> String {
        self.name_with(&quoted(&self.column))
    }

    /// The name, with `column` in place of the column's.
    pub fn name_with(&self, column: &str) -> String {
        let base = if self.log { format!("log({column})") } else { column.to_owned() };
        match self.transform {
            Transform::Plain => base,
            Transform::Factor => format!("factor({base})"),
            Transform::Power(power) => format!("I({base}^{power})"),
            Transform::Spline { df, named } => format!("ns({base}, {}{df})", if named { "df = " } else { "" }),
        }
    }
}

/// The fixed part of a formula, or the left of a `|`.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub intercept: bool,
    /// Main effects first, then interactions by their order. A term's variables are in order of first mention.
    pub terms: Vec<Vec<Variable>>,
}

/// The value of part of a formula. A term is a rising list of positions among the variables.
#[derive(Clone, Debug, Default)]
pub(super) struct TermSet {
    pub terms: Vec<Vec<usize>>,
    /// What a `0` or `1` in it asks for.
    pub intercept: Option<bool>,
}

impl TermSet {
    fn distinct(terms: impl Iterator<Item = Vec<usize>>, intercept: Option<bool>) -> Self {
        let mut seen = HashSet::new();
        Self { terms: terms.filter(|term| seen.insert(term.clone())).collect(), intercept }
    }

    pub fn plus(self, other: Self) -> Self {
        Self::distinct(self.terms.into_iter().chain(other.terms), other.intercept.or(self.intercept))
    }

    pub fn minus(mut self, other: &Self) -> Self {
        self.terms.retain(|term| !other.terms.contains(term));
        Self { terms: self.terms, intercept: other.intercept.map(|wanted| !wanted).or(self.intercept) }
    }

    pub fn interact(&self, other: &Self) -> Self {
        let products = self.terms.iter().flat_map(|left| {
            other.terms.iter().map(move |right| {
                let mut term = [&left[..], right].concat();
                term.sort_unstable();
                term.dedup();
                term
            })
        });
        Self::distinct(products, other.intercept.or(self.intercept))
    }

    pub fn into_model(mut self, variables: &[Variable]) -> Model {
        self.terms.sort_by_key(Vec::len);
        let terms = self.terms.iter().map(|term| term.iter().map(|&v| variables[v].clone()).collect()).collect();
        Model { intercept: self.intercept.unwrap_or(true), terms }
    }
}
