//! `report.html`, one page that opens offline, and its figures in `figures/`.
//!
//! Each command builds a page of sections and blocks, which one template renders. Only the viewer of shapes needs
//! scripts, and those are in `page/`.

mod axis;
mod compare;
mod findings;
mod fit;
mod growth;
mod growth_figures;
mod methods;
mod numbers;
mod order;
mod plot;
mod viewer;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use serde::Serialize;

pub use compare::write_compare;
pub use fit::{FitReport, write_fit};
pub use growth::{GrowthReport, write_growth};

use super::ResultFolder;
use super::digest::Grid;
use crate::Result;
use crate::shape::ShapeOptions;
use crate::study::StudyOptions;
use plot::Figure;

/// The page's name in a result folder.
pub const FILE: &str = "report.html";

/// Longer lists and tables are cut short; the result files have them whole.
const MOST_LINES: usize = 200;
/// The profiles that get a panel or a curve.
const MOST_PROFILES: usize = 64;
/// A figure with more measurements than this shows a sample, so that the page can be mailed.
const MOST_POINTS: usize = 6000;

/// The modules of the viewer, by the names under which they import each other.
macro_rules! modules {
    ($($name:literal),*) => { [$((concat!("report/", $name), include_str!(concat!("page/", $name)))),*] };
}
const MODULES: [(&str, &str); 10] = modules!(
    "camera.js",
    "dom.js",
    "figure.js",
    "inspector.js",
    "legend.js",
    "maps.js",
    "points.js",
    "study.js",
    "surface.js",
    "viewer.js"
);

/// How `fit` or `compare` was called.
#[derive(Clone, Debug)]
pub struct Settings<'a> {
    /// The formula.
    pub formula: &'a str,
    /// How the study was read.
    pub study: &'a StudyOptions,
    /// How terms were selected and tested.
    pub shape: &'a ShapeOptions,
    /// The values of covariates that were asked for, as in `cag=40,43,46`.
    pub at: &'a [String],
    /// The command line that reproduces the run.
    pub command: String,
}

#[derive(Default, Serialize)]
struct Page {
    title: String,
    /// The formula or the curve.
    model: String,
    headline: Vec<String>,
    warnings: Vec<String>,
    /// Short sections that stand side by side above the pictures.
    cards: Vec<Section>,
    sections: Vec<Section>,
    methods: Vec<String>,
    command: String,
}

#[derive(Serialize)]
struct Section {
    title: String,
    blocks: Vec<Block>,
}

impl Section {
    fn new(title: &str, blocks: impl IntoIterator<Item = Block>) -> Self {
        let is_shown = |block: &Block| match block {
            Block::Text { text } | Block::Note { text } => !text.is_empty(),
            Block::List { items, .. } => !items.is_empty(),
            Block::Table { grid, .. } => !grid.rows.is_empty(),
            Block::Figure { .. } => true,
        };
        Self { title: title.into(), blocks: blocks.into_iter().filter(is_shown).collect() }
    }
}

/// A part of a section. `more` counts the lines that were cut.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Block {
    Text { text: String },
    Note { text: String },
    List { heading: String, items: Vec<String>, more: usize, folded: bool },
    Table { grid: Grid, more: usize },
    Figure { file: String, title: String, caption: String, base64: String },
}

impl Block {
    fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// Small print, on how to read the block before it.
    fn note(text: impl Into<String>) -> Self {
        Self::Note { text: text.into() }
    }

    fn list(heading: &str, items: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut rest = items.into_iter();
        let items = rest.by_ref().take(MOST_LINES).map(|item| item.to_string()).collect();
        Self::List { heading: heading.into(), items, more: rest.count(), folded: false }
    }

    /// How the covariates are coded. It is for look-up, so it starts folded however short it is.
    fn coding(items: Vec<String>) -> Self {
        let mut list = Self::list("Coding", items);
        if let Self::List { folded, .. } = &mut list {
            *folded = true;
        }
        list
    }

    fn table(mut grid: Grid) -> Self {
        let more = grid.rows.len().saturating_sub(MOST_LINES);
        grid.rows.truncate(MOST_LINES);
        Self::Table { grid, more }
    }

    /// Also saves the figure as `figures/<stem>.svg`.
    fn figure(folder: &ResultFolder, stem: &str, title: &str, caption: &str, figure: &Figure) -> Result<Self> {
        let (file, svg) = (format!("{stem}.svg"), figure.svg());
        folder.write(&format!("figures/{file}"), |out| out.write_all(svg.as_bytes()))?;
        Ok(Self::Figure { file, title: title.into(), caption: caption.into(), base64: BASE64_STANDARD.encode(svg) })
    }
}

impl Page {
    fn write(&self, folder: &ResultFolder, viewer: Option<viewer::Packed>) -> Result<()> {
        folder.write(FILE, |file| file.write_all(self.render(viewer).map_err(io::Error::other)?.as_bytes()))
    }

    fn render(&self, viewer: Option<viewer::Packed>) -> std::result::Result<String, minijinja::Error> {
        let viewer = viewer.map(|viewer| {
            // A page on disk cannot import files, but it can import addresses that hold their own contents.
            let address = |source: &str| format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source));
            let imports: serde_json::Value = MODULES.iter().map(|&(name, source)| (name, address(source))).collect();
            let arrays = Value::from_safe_string(BASE64_STANDARD.encode(&viewer.arrays));
            context!(study => Serde(&viewer.study), imports => Serde(&imports), arrays)
        });
        // The names' endings turn on the escaping of HTML.
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates.add_template("viewer.html", include_str!("page/viewer.html"))?;
        templates.add_template(FILE, include_str!("page/report.html"))?;
        let style = Value::from_safe_string(include_str!("page/report.css").into());
        let version = env!("CARGO_PKG_VERSION");
        templates.get_template(FILE)?.render(context!(page => Serde(self), viewer, style, version))
    }
}

/// Every how manyth subject a figure of this many measurements shows, and a sentence that says so if it is not each.
fn sampling(points: usize) -> (usize, String) {
    let stride = points.div_ceil(MOST_POINTS).max(1);
    (stride, if stride > 1 { format!(" One subject in {stride} is drawn.") } else { String::new() })
}

/// `a`, `a and b`, or `a, b and c`.
pub(super) fn and_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match &items[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}
