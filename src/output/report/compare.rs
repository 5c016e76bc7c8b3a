//! The page of `compare`.

use super::axis::Axis;
use super::order::Order;
use super::plot::{Figure, GREY, Mark, PALE, Panel, Pen, series_colour};
use super::{Block, Page, Section, Settings, findings, fit, methods};
use crate::Result;
use crate::design::Design;
use crate::output::ResultFolder;
use crate::output::digest::shape as digest;
use crate::shape::{RankedModel, Ranking};
use crate::study::Study;

/// The best so many models are shown, and the selected one.
const SHOWN: usize = 20;

/// Writes the page of `compare`, and its figure.
pub fn write_compare(folder: &ResultFolder, settings: &Settings, study: &Study, ranking: &Ranking) -> Result<()> {
    let (design, count) = (&study.design, ranking.models.len());
    let caption = "The best models by AIC. Above: how far each criterion lies over its least value among all models; \
                   lower is better, and differences under 2 mean little. Below: the columns in each model.";
    let blocks = [
        Block::text(digest::selected_rank(ranking).unwrap_or_default()),
        Block::figure(folder, "ranking", "Ranking of the models", caption, &figure(design, ranking))?,
        Block::table(digest::ranking(design, ranking, SHOWN)),
        Block::note("ranking.csv has every model."),
    ];
    let comparison = format!(
        "All {count} subsets of the fixed columns, each with the intercept and any term that had to stay, were then \
         fitted by maximum likelihood with the same random effects, and ranked by AIC and BIC. BIC takes the number \
         of scans as the sample size."
    );
    let page = Page {
        title: format!("Models of {}", fit::title(study)),
        model: settings.formula.into(),
        headline: vec![format!("{count} models of {}", digest::size(study))],
        warnings: study.findings.warnings.clone(),
        cards: vec![
            findings::covariates(&ranking.decisions, settings.shape),
            findings::cohort(design, settings.shape, &Order::default()),
            findings::study_checks(study, "Every model reached a maximum of its likelihood.", &[]),
        ],
        sections: vec![Section::new("Ranking", blocks)],
        methods: vec![methods::model(study, settings), comparison],
        command: settings.command.clone(),
    };
    page.write(folder, None)
}

fn figure(design: &Design, ranking: &Ranking) -> Figure {
    let shown: Vec<(usize, &RankedModel)> =
        ranking.models.iter().enumerate().filter(|(rank, model)| *rank < SHOWN || model.selected).collect();
    let ranks = |label: &str| Axis::categories(label, shown.iter().map(|(rank, _)| (rank + 1).to_string()));
    let [blue, orange] = [0, 1].map(|index| series_colour(index, 2));
    let excess = |pen: Pen, criterion: fn(&RankedModel) -> f64| {
        let least = ranking.models.iter().map(criterion).fold(f64::INFINITY, f64::min);
        let points = shown.iter().enumerate().map(|(place, (_, model))| [place as f64, criterion(model) - least]);
        Mark::new(pen, blue, points)
    };
    let marks = vec![excess(Pen::Dots(4.0), |model| model.aic), excess(Pen::Rings(6.0), |model| model.bic)];
    let criteria =
        Panel { x: ranks(""), zero: true, ..Panel::new("Criterion, less that of the best model", ["", ""], marks) };
    let tiles = shown.iter().enumerate().flat_map(|(place, &(_, model))| {
        (0..design.columns.len()).map(move |column| match (model.columns.contains(&column), model.selected) {
            (true, true) => Mark::tile(orange, place, column),
            (true, false) => Mark::tile(GREY, place, column),
            (false, _) => Mark::tile(PALE, place, column),
        })
    });
    let y = Axis::categories("", design.columns.iter().cloned());
    let columns = Panel { x: ranks("Rank by AIC"), y, marks: tiles.collect(), ..Panel::default() };
    let size = [(260.0 + 32.0 * shown.len() as f64).max(560.0), (70.0 + 20.0 * design.columns.len() as f64).max(240.0)];
    let mut figure = Figure { columns: 1, size, ..Figure::new(vec![criteria, columns]) };
    figure.key("AIC", Pen::Dots(4.0), blue);
    figure.key("BIC", Pen::Rings(6.0), blue);
    figure.key("in the model", Pen::Fill, GREY);
    figure.key("in the selected model", Pen::Fill, orange);
    figure
}
