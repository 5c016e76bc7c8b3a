//! Whether the data can identify a design: checked before any fitting, and never dependent on units.

use std::collections::{HashMap, HashSet};

use nalgebra::DMatrix;

use super::coding::{Coding, Product, Scheme};
use super::covariate::Value;
use super::encode::{Encoded, varies_within};
use super::formula::{Formula, quoted};
use super::span::{Span, SparseColumn};
use super::{Design, Term};
use crate::base::limits::{FIXED_COLUMNS, RANDOM_COLUMNS};
use crate::math::dense::orthonormalise;
use crate::table::{Table, list_some};
use crate::{Error, Result};

/// Below this share of new length, a column's standard error is over a thousand times what it would be alone.
const NEARLY_ALIASED: f64 = 1e-3;

/// Where levels average this many rows or more, one with a single row stands out.
const ROWS_A_LEVEL: usize = 10;

/// What the column that names the subjects is usually called.
const SUBJECT_COLUMNS: [&str; 8] =
    ["subject", "subject_id", "subjid", "participant", "participant_id", "patient", "fsid-base", "id"];

/// The limits on size, which are checked before any matrix is built.
pub(super) fn check_size(coding: &Coding, rows: usize) -> Result<()> {
    let mut problems = Vec::new();
    let (fixed, random) = (coding.total_width(&coding.fixed), coding.total_width(&coding.random));
    let widest = coding.fixed.iter().max_by_key(|product| coding.width(product));
    let widest = widest.filter(|product| coding.width(product) > 1).map_or(String::new(), |product| {
        format!(" (`{}` alone has {})", coding.term_name(product), coding.width(product))
    });
    if fixed > FIXED_COLUMNS {
        problems.push(format!(
            "the design has {fixed} fixed columns{widest}, and the limit is {FIXED_COLUMNS}; remove terms"
        ));
    } else if rows <= fixed {
        problems.push(format!(
            "too few rows: {rows} can be used, and {fixed} fixed columns{widest} need at least {}; remove terms",
            fixed + 1
        ));
    }
    if random > RANDOM_COLUMNS {
        problems.push(format!("the random part has {random} columns, and the limit is {RANDOM_COLUMNS}; remove terms"));
    }
    Error::unless_empty(problems)
}

/// Whether the random effects are correlated. Their covariance is either full or diagonal.
pub(super) fn is_correlated(formula: &Formula, coding: &Coding) -> Result<bool> {
    if formula.random.len() <= 1 && !formula.random.iter().any(|part| part.independent) {
        return Ok(true);
    }
    let mut joint = formula.random.iter().filter(|part| !part.independent);
    let has_block = joint.any(|part| part.model.terms.len() + usize::from(part.model.intercept) > 1);
    if has_block || coding.random.iter().any(|product| coding.width(product) > 1) {
        return Err(Error::input(
            "random effects must be all correlated, as in (t | g), or all independent, as in (t || g) with one column \
             for each term; write one random part with a single `|`",
        ));
    }
    Ok(false)
}

/// A note if a formula without a random part is fitted to what look like repeated scans.
pub(super) fn ungrouped_repeats(table: &Table, design: &Design) -> Option<String> {
    let column = SUBJECT_COLUMNS.iter().find_map(|name| table.find(name))?;
    let is_covariate = design.coding.covariates().iter().any(|one| one.name.eq_ignore_ascii_case(column.name()));
    let mut seen = HashSet::new();
    let repeated = design.rows.iter().filter_map(|&row| column.text(row)).find(|&id| !seen.insert(id))?;
    let name = quoted(column.name());
    (!is_covariate).then(|| {
        format!(
            "{name} `{repeated}` has several rows, but the formula takes all rows as independent; \
             for repeated scans add (1 | {name})"
        )
    })
}

impl Design {
    /// A note for each factor of few levels with a level in just one row, which is usually a typing error.
    pub(super) fn lone_levels(&self, table: &Table) -> Vec<String> {
        let notes = self.coding.covariates.iter().enumerate().filter_map(|(index, covariate)| {
            let mut rows = vec![Vec::new(); covariate.levels().len()];
            for (values, &row) in self.values.iter().zip(&self.rows) {
                rows[values[index].level()?].push(row);
            }
            // One row of a joined table stands for all of a subject's scans.
            let (name, column) = (&covariate.name, table.find(&covariate.name)?);
            let is_lone = |rows: &[usize]| rows.iter().all(|&row| column.line(row) == column.line(rows[0]));
            let (level, lone) = covariate.levels().iter().zip(&rows).find(|(_, rows)| is_lone(rows))?;
            let place = column.place(*lone.first()?);
            (rows.len() * lone.len() * ROWS_A_LEVEL <= self.rows.len())
                .then(|| format!("{place}: no other row has {name} `{level}`; check its spelling"))
        });
        notes.collect()
    }

    /// Checks the fixed columns `x`, and finds the maps from the orthonormal coding, and from that of `neutral`.
    pub(super) fn check_fixed(&mut self, x: &[SparseColumn], neutral: Option<&Encoded>) -> Result<()> {
        check_finite(x, &self.columns)?;
        let mut problems = Vec::new();
        let span = Span::new(self.rows.len(), &Vec::from_iter(x), x.len());
        for (term, product) in self.terms.iter().zip(&self.coding.fixed) {
            let mut problem = self.empty_cells(term, product);
            for column in term.columns.clone() {
                let name = &self.columns[column];
                if span.is_aliased(column) {
                    problem.get_or_insert_with(|| {
                        self.aliased(name, term, product, &partners(&span, column, &self.columns))
                    });
                } else if span.get_novelty(column) < NEARLY_ALIASED {
                    let partners = partners(&span, column, &self.columns);
                    self.notes
                        .push(format!("`{name}` nearly follows from {partners}, so their estimates are unstable"));
                }
            }
            problems.extend(problem);
        }
        let mut names = HashSet::new();
        if let Some(name) = self.columns.iter().find(|&name| !names.insert(name)) {
            problems.push(format!("two columns of the design would be called `{name}`; rename a covariate or a level"));
        }
        Error::unless_empty(problems)?;

        self.from_contrasts = self.map_from(x, &self.coding, &self.values).map_err(|index| {
            let term = &self.terms[index];
            Error::input(format!(
                "without its lower-order terms, `{}` would mean something else for each reference level; write `{}`",
                term.name,
                term.variables.join(" * ")
            ))
        })?;
        let neutral = neutral.filter(|neutral| neutral.coding.total_width(&neutral.coding.fixed) == x.len());
        let from_neutral = neutral.and_then(|neutral| self.map_from(x, &neutral.coding, &neutral.values).ok());
        self.from_neutral = from_neutral.unwrap_or_else(|| self.from_contrasts.clone());
        Ok(())
    }

    /// The M for which `x * M` is `values` in the orthonormal scheme of `coding`, or else the index of a term of `coding`
    /// that leaves the span of `x`.
    ///
    /// Contrasts are dense, so this solves for the columns of [`Scheme::Sparse`], most of which are columns of `x`, and
    /// combines the solutions.
    fn map_from(
        &self,
        x: &[SparseColumn],
        coding: &Coding,
        values: &[Vec<Value>],
    ) -> std::result::Result<DMatrix<f64>, usize> {
        let to_key = |column: &SparseColumn| -> Vec<(usize, u64)> {
            column.iter().map(|&(row, value)| (row, value.to_bits())).collect()
        };
        let x_indices: HashMap<_, usize> = x.iter().map(to_key).zip(0..).collect();
        let targets = coding.build_columns(&coding.fixed, values, Scheme::Sparse);
        let mut columns = Vec::from_iter(x);
        let find_or_append = |target| {
            x_indices.get(&to_key(target)).copied().unwrap_or_else(|| {
                columns.push(target);
                columns.len() - 1
            })
        };
        let indices: Vec<usize> = targets.iter().map(find_or_append).collect();
        let span = Span::new(self.rows.len(), &columns, x.len());

        let mut map = DMatrix::zeros(x.len(), x.len());
        let (mut indices, mut first) = (indices.into_iter(), 0);
        for (term, product) in coding.fixed.iter().enumerate() {
            for (weights, index) in coding.compute_contrast_weights(product).into_iter().zip(&mut indices) {
                let coefficients = match index < x.len() {
                    true => vec![(index, 1.0)],
                    false if span.is_aliased(index) => span.solve_coefficients(index),
                    false => return Err(term),
                };
                for (column, weight) in weights {
                    coefficients
                        .iter()
                        .for_each(|&(row, coefficient)| map[(row, first + column)] += weight * coefficient);
                }
            }
            first += coding.width(product);
        }
        Ok(map)
    }

    fn aliased(&self, column: &str, term: &Term, product: &Product, partners: &str) -> String {
        let lacks_margins = product.len() > 1 && product.iter().all(|part| part.full);
        let remedy = if lacks_margins {
            format!("write `{}`", term.variables.join(" * "))
        } else {
            format!("remove `{}` or a term that it repeats", term.name)
        };
        if partners.is_empty() {
            return format!("the design column `{column}` is 0 in every row used; remove `{}`", term.name);
        }
        format!("the design column `{column}` is aliased: it follows from {partners}; {remedy}")
    }

    /// The problem, if some combination of the term's factors has no row.
    fn empty_cells(&self, term: &Term, product: &Product) -> Option<String> {
        let factors = product.iter().filter(|part| self.coding.variables[part.variable].is_factor());
        let factors: Vec<usize> = factors.map(|part| self.coding.covariate_of(part)).collect();
        let filled: HashSet<Vec<usize>> =
            self.values.iter().map(|row| factors.iter().filter_map(|&factor| row[factor].level()).collect()).collect();
        let covariates: Vec<_> = factors.iter().map(|&factor| &self.coding.covariates[factor]).collect();
        let count = covariates.iter().map(|one| one.levels().len()).fold(1, usize::saturating_mul);
        if filled.len() == count {
            return None;
        }
        let cell = |mut index: usize| -> Vec<usize> {
            let mut digit = |base: usize| {
                let digit = index % base;
                index /= base;
                digit
            };
            covariates.iter().map(|one| digit(one.levels().len())).collect()
        };
        let describe = |cell: Vec<usize>| {
            let pairs =
                covariates.iter().zip(cell).map(|(one, level)| format!("{} = {}", one.name, one.levels()[level]));
            format!("({})", pairs.collect::<Vec<_>>().join(", "))
        };
        // An interaction of many factors has far more cells than are worth a search.
        let empty = (0..count.min(filled.len() + FIXED_COLUMNS)).map(cell).filter(|cell| !filled.contains(cell));
        Some(format!(
            "`{}` has an empty cell: no row has {}; remove the interaction, or merge levels",
            term.name,
            list_some(empty.map(describe))
        ))
    }

    /// Checks that the subjects' scans can tell the random effects from each other and from the noise.
    pub(super) fn check_random(&self, group: &str) -> Result<()> {
        let z = self.coding.build_columns(&self.coding.random, &self.values, Scheme::Treatment);
        check_finite(&z, &self.random_columns)?;
        let simplest = format!("(1 | {})", quoted(group));
        if let [only] = &self.subjects[..] {
            return Err(Error::input(format!(
                "random effects need several subjects, but `{group}` is `{}` in every row used; remove the random part",
                only.id
            )));
        }
        if self.subjects.len() == self.rows.len() {
            return Err(Error::input(format!(
                "random effects need repeated scans, but no value of `{group}` has two rows; \
                 name the column of subjects after the `|`, or remove the random part"
            )));
        }
        let is_constant = |columns: &DMatrix<f64>, k| !varies_within(columns.column(k).as_slice(), &self.subjects);
        let mut problems = Vec::new();
        let span = Span::new(self.rows.len(), &Vec::from_iter(&z), z.len());
        for (k, name) in self.random_columns.iter().enumerate() {
            if name != Term::INTERCEPT && is_constant(&self.z, k) {
                problems.push(format!(
                    "`{name}` never changes within a subject, so it cannot have a random slope; \
                     use the age or time of each scan, or write {simplest}"
                ));
            } else if span.is_aliased(k) {
                problems.push(format!("the random column `{name}` repeats those before it; remove it"));
            }
        }
        if self.x.ncols() >= self.subjects.len()
            && let between = (0..self.x.ncols()).filter(|&k| is_constant(&self.x, k)).count()
            && between >= self.subjects.len()
        {
            problems.push(format!(
                "too few subjects: {between} fixed columns are constant within subjects, and leave none of the {} \
                 subjects to estimate their variance; remove terms",
                self.subjects.len()
            ));
        }
        Error::unless_empty(problems)?;

        // A full covariance means the same in any basis, so take the best conditioned one.
        let z = if self.correlated { orthonormalise(self.z.clone()).0 } else { unit_columns(self.z.clone()) };
        if !self.identifies_variances(&z) {
            return Err(Error::input(format!(
                "subjects have too few distinct visits to tell {} random effects from the noise; write {simplest}",
                z.ncols()
            )));
        }
        Ok(())
    }

    /// A subject's covariance is σ²I + ZΔZ'. Its parameters are identified if the matrices that they multiply are
    /// linearly independent over all subjects, which their inner products show.
    fn identifies_variances(&self, z: &DMatrix<f64>) -> bool {
        let pairs = (0..z.ncols()).flat_map(|a| (0..=a).map(move |b| (a, b)));
        let pairs: Vec<_> = pairs.filter(|(a, b)| self.correlated || a == b).collect();
        let mut gram = DMatrix::zeros(pairs.len() + 1, pairs.len() + 1);
        for subject in &self.subjects {
            let rows = z.rows_range(subject.rows.clone());
            let s = rows.tr_mul(&rows);
            gram += DMatrix::from_fn(gram.nrows(), gram.ncols(), |i, j| match (pairs.get(i), pairs.get(j)) {
                (Some(&(a, b)), Some(&(c, d))) => (s[(a, c)] * s[(b, d)] + s[(a, d)] * s[(b, c)]) / 2.0,
                (Some(&pair), None) | (None, Some(&pair)) => s[pair],
                (None, None) => subject.rows.len() as f64,
            });
        }
        let diagonal = gram.diagonal();
        gram.cholesky().is_some_and(|factor| {
            factor.l().diagonal().iter().zip(&diagonal).all(|(pivot, whole)| pivot * pivot > 1e-11 * whole)
        })
    }
}

fn unit_columns(mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    for mut column in matrix.column_iter_mut() {
        column.normalize_mut();
    }
    matrix
}

fn check_finite(columns: &[SparseColumn], names: &[String]) -> Result<()> {
    let overflows =
        columns.iter().zip(names).filter(|(column, _)| !column.iter().map(|(_, x)| x * x).sum::<f64>().is_finite());
    let problem = |(_, name)| format!("the design column `{name}` is too large to compute with; use a larger unit");
    Error::unless_empty(overflows.map(problem).collect())
}

/// The earlier columns that mostly make up a column.
fn partners(span: &Span, column: usize, names: &[String]) -> String {
    let shares = span.solve_shares(column);
    let large = names.iter().zip(&shares).filter(|(_, share)| share.abs() > 10.0 * NEARLY_ALIASED);
    list_some(large.map(|(name, _)| format!("`{name}`")))
}
