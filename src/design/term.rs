//! The terms of a design, and which of them contain which.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Covariate;
use super::variable::{Expansion, Variable};

/// A part of the formula, such as `group` or `age:group`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// The name, as R prints it.
    pub name: String,
    /// Its columns of the design.
    pub columns: Range<usize>,
    /// The names of the variables that it multiplies; none for the intercept.
    pub variables: Vec<String>,
    /// Whether it holds subjects' mean time, and so was added by [`DesignOptions::within`](super::DesignOptions::within).
    pub between: bool,
    /// The largest level count among its factors; 0 if it has none.
    #[serde(default)]
    pub max_level_count: usize,
    /// The term as a monomial: each covariate's position and whether it is logged, repeated as often as its power.
    monomial: Vec<(usize, bool)>,
}

impl Term {
    /// The name of the intercept.
    pub const INTERCEPT: &str = "(Intercept)";

    pub(super) fn new<'a>(
        name: String,
        columns: Range<usize>,
        variables: impl Iterator<Item = &'a Variable>,
        covariates: &[Covariate],
    ) -> Self {
        let mut term =
            Self { name, columns, variables: Vec::new(), between: false, max_level_count: 0, monomial: Vec::new() };
        for variable in variables {
            if variable.is_factor() {
                term.max_level_count = term.max_level_count.max(covariates[variable.covariate].levels().len());
            }
            let power = if let Expansion::Power(power) = variable.expansion { power as usize } else { 1 };
            term.monomial.extend(std::iter::repeat_n((variable.covariate, variable.log), power));
            term.between |= variable.between;
            term.variables.push(variable.name.clone());
        }
        term
    }

    /// Whether `other` is marginal to this term: `age:group` contains `age`, and so does `I(age^2)`.
    ///
    /// Every other term contains the intercept, and none contains itself.
    pub fn contains(&self, other: &Term) -> bool {
        let power = |term: &Term, base| term.monomial.iter().filter(|&one| one == base).count();
        self.monomial.len() > other.monomial.len()
            && other.monomial.iter().all(|base| power(self, base) >= power(other, base))
    }

    /// Whether it involves the covariate with this index in [`Coding::covariates`](super::Coding::covariates).
    pub fn has_covariate(&self, index: usize) -> bool {
        self.monomial.iter().any(|&(covariate, _)| covariate == index)
    }

    /// Whether the user's `text` names this term, whatever its spaces, letter case and order of variables.
    pub fn is_called(&self, text: &str) -> bool {
        let key = |name: &str| {
            let plain = name.replace([' ', '`'], "").to_lowercase();
            let mut variables: Vec<String> = plain.split(':').map(str::to_owned).collect();
            variables.sort();
            variables
        };
        key(&self.name) == key(text)
    }
}
