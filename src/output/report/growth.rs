//! The page of `growth`.

use super::growth_figures::Plotter;
use super::{Block, Page, Section, and_list, findings};
use crate::Result;
use crate::base::significant;
use crate::design::Dropped;
use crate::growth::{Analysis, Method, Reader, Subject};
use crate::output::ResultFolder;
use crate::output::digest::growth as digest;

/// What the page of `growth` shows.
#[derive(Clone, Debug)]
pub struct GrowthReport<'a> {
    /// The data and the fit.
    pub analysis: &'a Analysis,
    /// The table's columns, and the coding of its covariates.
    pub reader: &'a Reader,
    /// The rows that were left out.
    pub dropped: &'a [Dropped],
    /// Remarks on the tables.
    pub notes: &'a [String],
    /// The command line that reproduces the run.
    pub command: String,
}

/// Writes the page of `growth`, and its figures.
pub fn write_growth(folder: &ResultFolder, report: &GrowthReport) -> Result<()> {
    let GrowthReport { analysis, reader, dropped, notes, command } = report;
    let comparisons = [digest::comparisons(analysis), digest::validation(analysis)].map(Block::table);
    let mut cards = vec![
        Section::new("Estimates", [Block::table(digest::estimates(analysis)), Block::coding(reader.describe())]),
        Section::new("Comparisons", comparisons),
        findings::checks("The fit converged.", dropped, None, notes),
    ];
    cards.retain(|card| !card.blocks.is_empty());
    let page = Page {
        title: format!("Growth of {}", and_list(&analysis.cohort.features)),
        model: equation(report),
        headline: digest::headline(analysis).lines().map(str::to_owned).collect(),
        warnings: analysis.caveats.iter().map(|caveat| caveat.message.clone()).collect(),
        cards,
        sections: sections(folder, report)?,
        methods: vec![model(report), inference(analysis)],
        command: command.clone(),
    };
    page.write(folder, None)
}

fn sections(folder: &ResultFolder, report: &GrowthReport) -> Result<Vec<Section>> {
    let analysis = report.analysis;
    let plotter = Plotter::new(analysis, &report.reader.columns.time);
    let sampled = |caption: &str| format!("{caption}{}", plotter.sampled);
    let validated =
        if analysis.validation.is_some() { " Rings are the validation cohort, which was not fitted." } else { "" };
    let curves = format!(
        "The curve of a typical subject, with its 95% confidence band. Dashed lines hold 95% of new measurements.{validated}"
    );
    let rates = "The slope of the population's curve, with its 95% confidence band.";
    let spaghetti = "The measurements as they were taken. A line joins those of one subject.";
    let individuals = "Each subject's most probable curve, which borrows from the cohort where visits are few.";
    let residuals = "Each measurement less its subject's own curve. The line joins the mean residuals of stretches of \
                     time, and should stay near zero.";
    let far = if plotter.sampled.is_empty() { "" } else { " So are all residuals that lie far out." };
    let population = [
        Block::figure(folder, "curves", "Population curves", &sampled(&curves), &plotter.curves())?,
        Block::figure(folder, "growth_rates", "Growth rates", rates, &plotter.rates())?,
    ];
    let mut subjects =
        vec![Block::figure(folder, "spaghetti", "Measurements", &sampled(spaghetti), &plotter.spaghetti())?];
    if !analysis.fit.variation.effects.is_empty() {
        subjects.push(Block::figure(
            folder,
            "individuals",
            "Individual curves",
            &sampled(individuals),
            &plotter.individuals(),
        )?);
    }
    subjects.push(Block::figure(
        folder,
        "residuals",
        "Residuals",
        &format!("{}{far}", sampled(residuals)),
        &plotter.residuals(),
    )?);
    let mut variation = vec![Block::table(digest::deviations(analysis))];
    if analysis.fit.variation.effects.len() > 1 {
        let caption = "Red is a positive correlation, and blue a negative one. Grey is an effect that does not vary.";
        let title = "Correlations of the random effects";
        variation.push(Block::figure(folder, "correlations", title, caption, &plotter.correlations())?);
    }
    Ok(vec![
        Section::new("Curves", population),
        Section::new("Subjects", subjects),
        Section::new("Variation between subjects", variation),
    ])
}

fn equation(GrowthReport { analysis, reader, .. }: &GrowthReport) -> String {
    let (model, time) = (&analysis.fit.estimates.model, &reader.columns.time);
    let time = match model.origin {
        0.0 => time.clone(),
        origin => format!("({time} {} {})", if origin < 0.0 { '+' } else { '−' }, origin.abs()),
    };
    let z = format!("delay · exp(−rate · {time})");
    match model.curve.name() {
        "logistic" => format!("asymptote / (1 + {z})"),
        "gompertz" => format!("asymptote · exp(−{z})"),
        "asymptotic" => format!("asymptote · (1 − {z})"),
        name => format!("asymptote · {name}({z})"),
    }
}

fn model(report: &GrowthReport) -> String {
    let Analysis { cohort, fit, candidates, .. } = report.analysis;
    let (model, is_several) = (&fit.estimates.model, cohort.features.len() > 1);
    let mut text = format!(
        "We modelled {} from {} visits of {} subjects with longshape {}, in a {}nonlinear mixed model (Xu et al., \
         “Multivariate nonlinear mixed model to analyze longitudinal image data: MRI study of early brain \
         development”). {} followed the {} curve, {}",
        and_list(&cohort.features),
        cohort.subjects.iter().map(Subject::visits).sum::<usize>(),
        cohort.subjects.len(),
        env!("CARGO_PKG_VERSION"),
        if is_several { "multivariate " } else { "" },
        if is_several { "Each feature" } else { "Growth" },
        model.curve.name(),
        equation(report),
    );
    if candidates.len() > 1 {
        text += &format!(", chosen by AIC over the {}", and_list(candidates[1..].iter().map(|other| &other.curve)));
    }
    text += ". ";
    let covariates = and_list(report.reader.coding.covariates()[1..].iter().map(|covariate| &covariate.name));
    if !covariates.is_empty() {
        text += &format!("All three parameters depended linearly on {covariates}. ");
    }
    if model.random.is_empty() {
        text += "There were no random effects. ";
    } else {
        let shared = if fit.variation.effects.len() > 1 {
            ", with one unstructured covariance for all random effects"
        } else {
            ""
        };
        text +=
            &format!("The {} varied between subjects{shared}. ", and_list(model.random.iter().map(|one| one.name())));
    }
    text + match (is_several, model.shared_noise) {
        (false, _) => "Residuals were independent and normal.",
        (true, false) => "Residuals were independent and normal, with a variance for each feature.",
        (true, true) => "Residuals were independent and normal, with one variance for all features.",
    }
}

fn inference(Analysis { fit, contrasts, validation, .. }: &Analysis) -> String {
    let mut text = match (fit.estimates.model.method, fit.optimisation.integration) {
        (Method::FirstOrder, _) => {
            "We maximised the likelihood of the model linearised at the population's parameters. "
        }
        (Method::Integrated, Some(_)) => {
            "We maximised the likelihood, integrated numerically over the random effects. "
        }
        (Method::Integrated, None) => "We maximised the likelihood, which has a closed form for this model. ",
    }
    .to_owned();
    text += &format!(
        "Standard errors come from the Hessian at the maximum, and t-tests have {} degrees of freedom.",
        significant(fit.estimates.df)
    );
    if contrasts.iter().any(|contrast| contrast.parameter.is_some()) {
        text += " Comparisons of a parameter between pairs of features were corrected by Holm's method.";
    }
    if let Some(validation) = validation {
        text += &format!(" The curves were scored on a second table of {} subjects.", validation.cohort.subjects.len());
    }
    text
}
