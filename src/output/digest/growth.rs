//! The phrases and tables of `growth`.

use super::Grid;
use crate::base::significant;
use crate::growth::{Analysis, Cohort, Concern, LEVEL, Method, Parameter, Subject, Test, Variation};
use crate::math::distribution::t_half_width;

/// A few lines on the cohort, the curve and any concern.
pub fn headline(Analysis { cohort, fit, candidates, caveats, .. }: &Analysis) -> String {
    let method = if fit.estimates.model.method == Method::Integrated { "integrated" } else { "first-order" };
    let mut text = format!(
        "{} subjects, {} visits, {} measurements\n{} curve, {method} likelihood: log-likelihood {:.2}, AIC {:.1}, BIC {:.1}\n",
        cohort.subjects.len(),
        cohort.subjects.iter().map(Subject::visits).sum::<usize>(),
        cohort.observation_count(),
        candidates[0].curve,
        fit.log_likelihood,
        fit.aic,
        fit.bic
    );
    if candidates.len() > 1 {
        let others: Vec<String> =
            candidates[1..].iter().map(|other| format!("{} {:.1}", other.curve, other.aic)).collect();
        text += &format!("chosen by AIC over {}\n", others.join(", "));
    }
    // Warnings go to standard error, so a saved copy of this text would otherwise look like a good fit.
    let mut concerns: Vec<&str> = caveats.iter().map(|caveat| label(caveat.concern)).collect();
    concerns.dedup();
    if !concerns.is_empty() {
        text += &format!("CAUTION, see the warnings: {}\n", concerns.join("; "));
    }
    text
}

fn label(concern: Concern) -> &'static str {
    match concern {
        Concern::Outlier => "some measurements are wild",
        Concern::CorrelatedErrors => "features share their errors",
        Concern::LackOfFit => "the curve misses the data",
        Concern::Unidentified => "some parameters are not identified",
        Concern::Singular => "the fit is singular",
        Concern::Quadrature => "the integral is inexact",
        Concern::NotConverged => "a curve did not converge",
    }
}

fn p_value(p: f64) -> String {
    match p {
        ..0.0001 => "<0.0001".into(),
        0.0001.. => format!("{p:.4}"),
        _ => "-".into(),
    }
}

/// An interval, or that there is none.
pub fn interval(lower: f64, upper: f64) -> String {
    if lower.is_nan() { "not identified".into() } else { format!("{} to {}", significant(lower), significant(upper)) }
}

/// The population's parameters and the user's contrasts.
pub fn estimates(analysis: &Analysis) -> Grid {
    let half_width = t_half_width(LEVEL, analysis.fit.estimates.df);
    let row = |name: String, Test { estimate, std_error, p_value: p, .. }: Test| {
        let interval = interval(estimate - half_width * std_error, estimate + half_width * std_error);
        vec![name, significant(estimate), significant(std_error), interval, p_value(p)]
    };
    let coefficients = analysis.coefficients.iter().map(|coefficient| {
        row(format!("{}.{}", analysis.cohort.features[coefficient.feature], coefficient.parameter), coefficient.test)
    });
    let own = analysis.contrasts.iter().filter(|contrast| contrast.parameter.is_none());
    let rows = coefficients.chain(own.map(|contrast| row(contrast.text.clone(), contrast.test)));
    Grid::new(&["Population", "estimate", "std. error", "95% interval", "p"], rows)
}

/// The standard deviations of the random effects and of the residuals.
pub fn deviations(Analysis { cohort, fit, .. }: &Analysis) -> Grid {
    let (variation, random) = (&fit.variation, &fit.estimates.model.random);
    let rows = cohort.features.iter().enumerate().map(|(feature, name)| {
        let own = variation.effects.iter().zip(&variation.deviations).filter(|(effect, _)| effect.feature == feature);
        let components = own.map(|(_, deviation)| deviation).chain([&variation.noise[feature]]);
        std::iter::once(name.clone()).chain(components.map(|component| significant(component.estimate))).collect()
    });
    let names = Parameter::ALL.into_iter().filter(|parameter| random.contains(parameter)).map(Parameter::name);
    let header: Vec<&str> = ["Standard deviations"].into_iter().chain(names).chain(["residual"]).collect();
    Grid::new(&header, rows)
}

/// The lower triangle of the correlations of the random effects, if there are few.
pub fn correlations(cohort: &Cohort, variation: &Variation) -> Grid {
    let names: Vec<String> = variation.effects.iter().map(|&effect| cohort.name_of(effect)).collect();
    if !(2..=6).contains(&names.len()) {
        return Grid::default();
    }
    let cell = |r: f64| if r.is_nan() { "-".to_owned() } else { format!("{r:.2}") };
    let rows = (1..names.len()).map(|i| {
        let cells = variation.correlations[i][..i].iter().map(|correlation| cell(correlation.estimate));
        std::iter::once(names[i].clone()).chain(cells).collect()
    });
    let header = std::iter::once("Correlations").chain(names[..names.len() - 1].iter().map(String::as_str));
    Grid::new(&header.collect::<Vec<_>>(), rows)
}

/// Whether each parameter differs between features.
pub fn comparisons(analysis: &Analysis) -> Grid {
    let families = analysis.contrasts.chunk_by(|a, b| a.parameter == b.parameter);
    let rows = families.filter_map(|pairs| {
        let smallest = pairs.iter().map(|pair| pair.p_holm).fold(f64::NAN, f64::min);
        let verdict = match pairs.iter().filter(|pair| pair.p_holm < 0.05).count() {
            _ if smallest.is_nan() => "not identified".to_owned(),
            0 => "no difference found".to_owned(),
            differing => format!("differs in {differing} of {}", pairs.len()),
        };
        Some(vec![pairs[0].parameter.clone()?, verdict, p_value(smallest)])
    });
    Grid::new(&["Between features", "pairs at 5%", "smallest p (Holm)"], rows)
}

/// The scores of the validation cohort.
pub fn validation(analysis: &Analysis) -> Grid {
    let rows = analysis.validation.iter().flat_map(|validation| &validation.scores).map(|score| {
        let [mean, rmse] = [score.mean_error, score.rmse].map(significant);
        vec![
            score.feature.clone(),
            score.observations.to_string(),
            mean,
            rmse,
            format!("{:.0}%", 100.0 * score.coverage),
        ]
    });
    Grid::new(&["Validation", "measurements", "mean error", "RMS error", "in the 95% band"], rows)
}
