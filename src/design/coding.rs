//! Builds rows of the design from covariate values, with no need of the table.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::covariate::{Covariate, Kind, Value};
use super::span::SparseColumn;
use super::variable::{Contrasts, Expansion, Variable};
use super::{Profile, Term};
use crate::base::limits::{FIXED_COLUMNS, POWER};

/// The most levels of a factor that [`Scheme::Sparse`] codes by contrasts, which are dense.
const DENSE_LEVELS: usize = 12;

/// All that turns a [`Profile`] into rows of the design. It is saved with a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Coding {
    pub(super) covariates: Vec<Covariate>,
    /// The position of time among the covariates.
    pub(super) time: Option<usize>,
    pub(super) variables: Vec<Variable>,
    pub(super) fixed: Vec<Product>,
    pub(super) random: Vec<Product>,
}

/// A term's variables. The intercept has none.
pub(super) type Product = Vec<Part>;

/// One variable in one term.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Part {
    pub variable: usize,
    /// A factor has a column for every level, because the formula lacks the term's margin.
    pub full: bool,
}

/// Which columns stand for a factor.
#[derive(Clone, Copy)]
pub(super) enum Scheme {
    Treatment,
    Orthonormal,
    /// As `Orthonormal`, but with an indicator for every level of a factor that has over [`DENSE_LEVELS`].
    Sparse,
    EveryLevel,
}

impl Coding {
    /// The covariates, in order of first mention.
    pub fn covariates(&self) -> &[Covariate] {
        &self.covariates
    }

    /// The covariate that is time, which is numeric.
    pub fn time(&self) -> Option<&Covariate> {
        self.time.map(|time| &self.covariates[time])
    }

    /// The index of time in [`Coding::covariates`].
    pub fn time_index(&self) -> Option<usize> {
        self.time
    }

    /// The covariates that share a fixed term with time.
    pub fn interacting_with_time(&self) -> Vec<&Covariate> {
        let uses = |product: &Product, covariate| product.iter().any(|part| self.covariate_of(part) == covariate);
        let Some(time) = self.time else { return Vec::new() };
        (0..self.covariates.len())
            .filter(|&other| other != time && self.fixed.iter().any(|term| uses(term, time) && uses(term, other)))
            .map(|other| &self.covariates[other])
            .collect()
    }

    /// One printable line for each covariate.
    pub fn describe(&self) -> Vec<String> {
        self.covariates.iter().enumerate().map(|(index, one)| one.describe(self.time == Some(index))).collect()
    }

    /// The names of the fixed columns.
    pub fn fixed_columns(&self) -> Vec<String> {
        self.fixed.iter().flat_map(|product| self.column_names(product)).collect()
    }

    /// The names of the random columns.
    pub fn random_columns(&self) -> Vec<String> {
        self.random.iter().flat_map(|product| self.column_names(product)).collect()
    }

    /// The profile's row of `x`. Unset numbers stand at their centre, and unset factors are averaged over their levels.
    pub fn fixed_row(&self, profile: &Profile) -> DVector<f64> {
        self.row(&self.fixed, &self.values_of(profile), Scheme::Treatment).into()
    }

    /// The profile's row of `z`.
    pub fn random_row(&self, profile: &Profile) -> DVector<f64> {
        self.row(&self.random, &self.values_of(profile), Scheme::Treatment).into()
    }

    /// The derivative of [`Coding::fixed_row`] by time, in the user's unit; zero if there is no time.
    pub fn fixed_slope(&self, profile: &Profile) -> DVector<f64> {
        self.slope(&self.fixed, &self.values_of(profile)).into()
    }

    /// The derivative of [`Coding::random_row`] by time.
    pub fn random_slope(&self, profile: &Profile) -> DVector<f64> {
        self.slope(&self.random, &self.values_of(profile)).into()
    }

    pub(super) fn covariate_of(&self, part: &Part) -> usize {
        self.variables[part.variable].covariate
    }

    /// Whether a covariate stands in any fixed term.
    pub(super) fn is_fixed(&self, covariate: usize) -> bool {
        self.fixed.iter().flatten().any(|part| self.covariate_of(part) == covariate)
    }

    /// The columns of `products`, for rows that each hold a value of every covariate.
    pub(super) fn build_columns(&self, products: &[Product], rows: &[Vec<Value>], scheme: Scheme) -> Vec<SparseColumn> {
        let mut columns = Vec::new();
        for product in products {
            let first = columns.len();
            columns.resize(first + self.count_columns(product, scheme), Vec::new());
            for (row, values) in rows.iter().enumerate() {
                let entries = self.compute_entries(product, values, scheme).into_iter();
                entries
                    .filter(|&(_, value)| value != 0.0)
                    .for_each(|(column, value)| columns[first + column].push((row, value)));
            }
        }
        columns
    }

    /// [`Coding::build_columns`] as a dense matrix.
    pub(super) fn matrix(&self, products: &[Product], rows: &[Vec<Value>], scheme: Scheme) -> DMatrix<f64> {
        build_dense(rows.len(), &self.build_columns(products, rows, scheme))
    }

    /// For each column of `product` in [`Scheme::Sparse`], its weights in the columns of [`Scheme::Orthonormal`].
    pub(super) fn compute_contrast_weights(&self, product: &Product) -> Vec<SparseColumn> {
        let (mut weights, mut stride) = (vec![vec![(0, 1.0)]], 1);
        for part in product {
            let (variable, covariate) = (&self.variables[part.variable], &self.covariates[self.covariate_of(part)]);
            let [sparse, orthonormal] =
                [Scheme::Sparse, Scheme::Orthonormal].map(|scheme| self.get_contrasts(part, scheme));
            let compute_weights = |column: usize| match variable.is_factor() && sparse != orthonormal {
                true => variable.compute_entries(covariate, Value::Level(column), orthonormal),
                false => vec![(column, 1.0)],
            };
            let own: Vec<SparseColumn> = (0..variable.count_columns(covariate, sparse)).map(compute_weights).collect();
            weights = cross(&weights, &own, |left, right| multiply_entries(left, stride, right));
            stride *= variable.count_columns(covariate, orthonormal);
        }
        weights
    }

    fn row(&self, products: &[Product], values: &[Value], scheme: Scheme) -> Vec<f64> {
        let term = |product: &Product| multiply(product.iter().map(|part| self.part_values(part, values, scheme)));
        products.iter().flat_map(term).collect()
    }

    /// One row of the columns of `product`, with the zeros of its factors omitted.
    fn compute_entries(&self, product: &Product, values: &[Value], scheme: Scheme) -> SparseColumn {
        let (mut entries, mut stride) = (vec![(0, 1.0)], 1);
        for part in product {
            entries = multiply_entries(&entries, stride, &self.compute_part_entries(part, values, scheme));
            stride *= self.count_part_columns(part, scheme);
        }
        entries
    }

    fn part_values(&self, part: &Part, values: &[Value], scheme: Scheme) -> Vec<f64> {
        let mut row = vec![0.0; self.count_part_columns(part, scheme)];
        self.compute_part_entries(part, values, scheme).into_iter().for_each(|(column, value)| row[column] = value);
        row
    }

    fn compute_part_entries(&self, part: &Part, values: &[Value], scheme: Scheme) -> SparseColumn {
        let covariate = self.covariate_of(part);
        self.variables[part.variable].compute_entries(
            &self.covariates[covariate],
            values[covariate],
            self.get_contrasts(part, scheme),
        )
    }

    fn get_contrasts(&self, part: &Part, scheme: Scheme) -> Contrasts {
        let level_count = self.covariates[self.covariate_of(part)].levels().len();
        match scheme {
            Scheme::Treatment => Contrasts::Treatment { full: part.full },
            Scheme::Orthonormal => Contrasts::Orthonormal { full: part.full },
            Scheme::Sparse => Contrasts::Orthonormal { full: part.full || level_count > DENSE_LEVELS },
            Scheme::EveryLevel => Contrasts::Orthonormal { full: true },
        }
    }

    fn count_part_columns(&self, part: &Part, scheme: Scheme) -> usize {
        self.variables[part.variable]
            .count_columns(&self.covariates[self.covariate_of(part)], self.get_contrasts(part, scheme))
    }

    pub(super) fn count_columns(&self, product: &Product, scheme: Scheme) -> usize {
        product.iter().map(|part| self.count_part_columns(part, scheme)).fold(1, usize::saturating_mul)
    }

    /// The product rule, since a term may hold time twice.
    fn slope(&self, products: &[Product], values: &[Value]) -> Vec<f64> {
        let term = |product: &Product| {
            let mut slope = vec![0.0; self.width(product)];
            for timed in product.iter().filter(|part| Some(self.covariate_of(part)) == self.time) {
                let Value::Number(time) = values[self.covariate_of(timed)] else { continue };
                let factors = product.iter().map(|part| {
                    if part == timed {
                        self.variables[part.variable].slopes(time)
                    } else {
                        self.part_values(part, values, Scheme::Treatment)
                    }
                });
                slope.iter_mut().zip(multiply(factors)).for_each(|(sum, addend)| *sum += addend);
            }
            slope
        };
        products.iter().flat_map(term).collect()
    }

    fn suffixes(&self, part: &Part) -> Vec<String> {
        self.variables[part.variable].suffixes(&self.covariates[self.covariate_of(part)], part.full)
    }

    /// The number of a term's columns.
    pub(super) fn width(&self, product: &Product) -> usize {
        self.count_columns(product, Scheme::Treatment)
    }

    pub(super) fn total_width(&self, products: &[Product]) -> usize {
        products.iter().map(|product| self.width(product)).fold(0, usize::saturating_add)
    }

    pub(super) fn term_name(&self, product: &Product) -> String {
        let names: Vec<&str> = product.iter().map(|part| self.variables[part.variable].name.as_str()).collect();
        if names.is_empty() { Term::INTERCEPT.into() } else { names.join(":") }
    }

    fn column_names(&self, product: &Product) -> Vec<String> {
        let names_of = |part: &Part| -> Vec<String> {
            self.suffixes(part).iter().map(|suffix| format!("{}{suffix}", self.variables[part.variable].name)).collect()
        };
        let crossed =
            product.iter().map(names_of).reduce(|left, right| cross(&left, &right, |a, b| format!("{a}:{b}")));
        crossed.unwrap_or_else(|| vec![Term::INTERCEPT.into()])
    }

    /// The fixed terms, with their columns.
    pub fn terms(&self) -> Vec<Term> {
        let mut end = 0;
        let term = |product: &Product| {
            let start = end;
            end += self.width(product);
            let variables = product.iter().map(|part| &self.variables[part.variable]);
            Term::new(self.term_name(product), start..end, variables, &self.covariates)
        };
        self.fixed.iter().map(term).collect()
    }

    /// Whether every position points at something, so that a damaged file cannot cause a panic.
    fn is_consistent(&self) -> bool {
        let covariate_holds = |covariate: &Covariate| match &covariate.kind {
            Kind::Factor(factor) => factor.reference < factor.levels.len(),
            Kind::Numeric(_) => true,
        };
        let variable_holds = |variable: &Variable| {
            self.covariates.get(variable.covariate).is_some_and(|covariate| match &variable.expansion {
                Expansion::Levels => covariate.factor().is_some(),
                Expansion::Power(power) => (1..=POWER).contains(&(*power as usize)),
                Expansion::Spline(spline) => spline.is_valid(),
            })
        };
        self.covariates.iter().all(covariate_holds)
            && self.variables.iter().all(variable_holds)
            && self.time.is_none_or(|time| self.covariates.get(time).is_some_and(|time| time.numeric().is_some()))
            && self.fixed.iter().chain(&self.random).flatten().all(|part| part.variable < self.variables.len())
            && self.total_width(&self.fixed).max(self.total_width(&self.random)) <= FIXED_COLUMNS
    }
}

impl Serialize for Coding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Coding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let coding = Self::deserialize(deserializer)?;
        if coding.is_consistent() { Ok(coding) } else { Err(serde::de::Error::custom("the coding is inconsistent")) }
    }
}

/// Every pair, with the left side varying fastest, as in R's interactions.
fn cross<T>(left: &[T], right: &[T], combine: impl Fn(&T, &T) -> T) -> Vec<T> {
    right.iter().flat_map(|b| left.iter().map(|a| combine(a, b))).collect()
}

/// The dense matrix with these `columns`.
pub(super) fn build_dense(row_count: usize, columns: &[SparseColumn]) -> DMatrix<f64> {
    // `vec!` allocates zeroed pages, which take no memory until they are written.
    let mut matrix = DMatrix::from_vec(row_count, columns.len(), vec![0.0; row_count * columns.len()]);
    for (column, entries) in columns.iter().enumerate() {
        entries.iter().for_each(|&(row, value)| matrix[(row, column)] = value);
    }
    matrix
}

/// The Kronecker product in the order of [`cross`], for a `left` of `left_length` entries, zeros included.
fn multiply_entries(left: &[(usize, f64)], left_length: usize, right: &[(usize, f64)]) -> SparseColumn {
    cross(left, right, |&(i, a), &(j, b)| (i + left_length * j, a * b))
}

fn multiply(factors: impl Iterator<Item = Vec<f64>>) -> Vec<f64> {
    factors.reduce(|left, right| cross(&left, &right, |a, b| a * b)).unwrap_or_else(|| vec![1.0])
}

/// Codes terms, each a list of variables, by R's rule: a factor loses its reference column only where the term
/// without it lies in an earlier term. With no intercept, the first factor keeps all its levels.
pub(super) fn code_terms(intercept: bool, terms: &[Vec<usize>], variables: &[Variable]) -> Vec<Product> {
    let mut products = if intercept { vec![Product::new()] } else { Vec::new() };
    let mut needs_constant = !intercept;
    for (position, term) in terms.iter().enumerate() {
        let part = |&variable: &usize| {
            let holds_margin = |earlier: &Vec<usize>| term.iter().all(|v| *v == variable || earlier.contains(v));
            let has_margin = term.len() == 1 || terms[..position].iter().any(holds_margin);
            let full = variables[variable].is_factor() && (std::mem::take(&mut needs_constant) || !has_margin);
            Part { variable, full }
        };
        products.push(term.iter().map(part).collect());
    }
    products
}
