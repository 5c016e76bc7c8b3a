//! Each subject's mean time as further terms, which separate change within subjects from the trend between them.

use nalgebra::DMatrix;

use super::Subject;
use super::coding::{Product, Scheme, build_dense, code_terms};
use super::covariate::{Covariate, Kind, Numeric, Value};
use super::encode::{Encoded, varies_within};
use super::formula::quoted;
use super::span::{Span, SparseColumn};
use super::variable::Variable;
use crate::{Error, Result};

/// A design with a twin for every fixed term that holds time, in which the subject's mean time takes time's place.
#[derive(Clone, Debug)]
pub(super) struct Twinned {
    encoded: Encoded,
    /// The position of mean time among the covariates.
    mean: usize,
}

impl Twinned {
    /// Fails if the fixed terms have no time that changes within subjects.
    pub fn new(plain: &Encoded, subjects: &[Subject]) -> Result<Self> {
        let coding = &plain.coding;
        let (Some(time), Some(times), Some(Covariate { name, kind: Kind::Numeric(summary) })) =
            (coding.time.filter(|&time| coding.is_fixed(time)), plain.times(), coding.time())
        else {
            return Err(Error::input("--within needs time among the fixed terms; name its column with --time"));
        };
        if !varies_within(&times, subjects) {
            return Err(Error::input(format!(
                "--within needs `{name}` to change within subjects, and a random part such as (1 | subject)"
            )));
        }

        let mut encoded = plain.clone();
        let means = subject_means(&times, subjects, summary);
        encoded.values.iter_mut().zip(&means).for_each(|(row, &mean)| row.push(Value::Number(mean)));
        let numeric = Numeric { few_whole_numbers: false, ..Numeric::new(&means, summary.centre) };
        let mean = coding.covariates.len();
        encoded.coding.covariates.push(Covariate { name: format!("mean({name})"), kind: Kind::Numeric(numeric) });

        let mut twin_of: Vec<usize> = (0..coding.variables.len()).collect();
        for (index, variable) in coding.variables.iter().enumerate().filter(|(_, one)| one.covariate == time) {
            twin_of[index] = encoded.coding.variables.len();
            let name = plain.spellings[index].name_with(&format!("mean({})", quoted(name)));
            encoded.coding.variables.push(Variable { name, covariate: mean, between: true, ..variable.clone() });
        }
        let mut terms = variable_lists(&coding.fixed);
        let twins: Vec<Vec<usize>> = terms.iter().map(|term| term.iter().map(|&v| twin_of[v]).collect()).collect();
        let twins: Vec<_> = twins.into_iter().filter(|twin| !terms.contains(twin)).collect();
        terms.extend(twins);
        terms.sort_by_key(Vec::len);
        encoded.coding.fixed = code_terms(has_intercept(&coding.fixed), &terms, &encoded.coding.variables);
        Ok(Self { encoded, mean })
    }

    /// The twins' columns that the formula's own terms, of `column_count` columns, do not already span, if they leave
    /// residual degrees of freedom. `included` has a flag for each twin.
    pub fn extra_columns(&self, column_count: usize, included: &[bool]) -> Option<DMatrix<f64>> {
        let twins = self.products(true).into_iter().zip(included).filter(|&(_, &is_included)| is_included);
        let twins: Vec<Product> = twins.map(|(twin, _)| twin).collect();
        let (new, row_count) = (self.find_new_columns(&twins).concat(), self.encoded.values.len());
        (!new.is_empty() && column_count + new.len() < row_count).then(|| build_dense(row_count, &new))
    }

    /// For each of `twins`, the columns that neither the formula's own terms nor earlier columns span.
    fn find_new_columns(&self, twins: &[Product]) -> Vec<Vec<SparseColumn>> {
        let Encoded { coding, values, .. } = &self.encoded;
        let own = coding.build_columns(&self.products(false), values, Scheme::Treatment);
        let build_columns = |twin| coding.build_columns(std::slice::from_ref(twin), values, Scheme::Sparse);
        let mut twins: Vec<Vec<SparseColumn>> = twins.iter().map(build_columns).collect();
        let columns: Vec<&SparseColumn> = own.iter().chain(twins.iter().flatten()).collect();
        let span = Span::new(values.len(), &columns, columns.len());
        let mut indices = own.len()..;
        for columns in &mut twins {
            columns.retain(|_| indices.next().is_some_and(|index| !span.is_aliased(index)));
        }
        twins
    }

    /// The design with the twins, less those that add nothing, of which it makes a note. `None` if none is left.
    pub fn into_encoded(mut self, notes: &mut Vec<String>) -> Option<Encoded> {
        let (coding, twins) = (&self.encoded.coding, self.products(true));
        let new_columns = self.find_new_columns(&twins);
        let idle = twins.into_iter().zip(new_columns).filter(|(_, columns)| columns.is_empty());
        let idle: Vec<Product> = idle.map(|(twin, _)| twin).collect();
        if !idle.is_empty() {
            let names: Vec<String> = idle.iter().map(|twin| coding.term_name(twin)).collect();
            notes.push(format!(
                "--within left out {}: subjects do not differ in mean time beyond what the other terms explain",
                names.join(", ")
            ));
        }
        self.encoded.coding.fixed.retain(|product| !idle.contains(product));
        (!self.products(true).is_empty()).then_some(self.encoded)
    }

    /// The twins, or else the formula's own terms.
    fn products(&self, twins: bool) -> Vec<Product> {
        let coding = &self.encoded.coding;
        let is_twin = |product: &Product| product.iter().any(|part| coding.covariate_of(part) == self.mean);
        coding.fixed.iter().filter(|product| is_twin(product) == twins).cloned().collect()
    }
}

fn has_intercept(products: &[Product]) -> bool {
    products.iter().any(Vec::is_empty)
}

fn variable_lists(products: &[Product]) -> Vec<Vec<usize>> {
    let terms = products.iter().filter(|product| !product.is_empty());
    terms.map(|product| product.iter().map(|part| part.variable).collect()).collect()
}

/// Each row's subject's mean time.
fn subject_means(times: &[f64], subjects: &[Subject], summary: &Numeric) -> Vec<f64> {
    let means = subjects.iter().flat_map(|subject| {
        let mean = times[subject.rows.clone()].iter().sum::<f64>() / subject.rows.len() as f64;
        // With the same visits for everyone, centring would leave rounding error, and that would pass for a column.
        let at_centre = (mean - summary.centre).abs() < 1e-8 * (summary.max - summary.min);
        std::iter::repeat_n(if at_centre { summary.centre } else { mean }, subject.rows.len())
    });
    means.collect()
}
