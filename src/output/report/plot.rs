//! Figures as panels of marks, and their drawing as SVG.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{Axis, Scale};

/// plotters rounds every position to a whole unit, so a pixel is this many units.
const ZOOM: f64 = 8.0;
const FONT: f64 = 14.0;
/// The mean width of a character, in pixels. The reader's font is unknown, so text cannot be measured.
const CHARACTER: f64 = 0.56 * FONT;
const LEGEND_LINE: f64 = 22.0;

/// The colour of text and axes.
pub const INK: RGBColor = RGBColor(34, 38, 43);
/// The colour of data that belongs to no series.
pub const GREY: RGBColor = RGBColor(110, 116, 124);

/// The colour of an empty cell.
pub const PALE: RGBColor = RGBColor(241, 242, 244);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The colour of one of `count` series: Okabe and Ito's while they last, else viridis. Both suit colour-blind readers.
pub fn series_colour(index: usize, count: usize) -> RGBColor {
    const OKABE_ITO: [u32; 7] = [0x0072B2, 0xD55E00, 0x009E73, 0xCC79A7, 0xE69F00, 0x56B4E9, 0x000000];
    if count <= OKABE_ITO.len() {
        let [_, red, green, blue] = OKABE_ITO[index].to_be_bytes();
        return RGBColor(red, green, blue);
    }
    // Viridis ends in a yellow that is too pale for a line.
    let colour = colorous::VIRIDIS.eval_continuous(0.9 * index as f64 / (count - 1) as f64);
    RGBColor(colour.r, colour.g, colour.b)
}

/// The opacity of each of `count` marks, which is lower in a crowd.
pub fn opacity(count: usize) -> f64 {
    (10.0 / (count as f64).sqrt()).clamp(0.25, 0.8)
}

/// The radius of each of `count` dots, which is smaller in a crowd.
pub fn dots(count: usize) -> Pen {
    Pen::Dots((8.0 / (count as f64).powf(0.25)).clamp(1.6, 3.0))
}

/// How a mark's points are drawn. Sizes are in pixels.
#[derive(Clone, Debug)]
pub enum Pen {
    Line(f64),
    Dashes(f64),
    Fill,
    Dots(f64),
    Rings(f64),
    Label(String),
}

/// Points in the data's units, and how to draw them.
#[derive(Clone, Debug)]
pub struct Mark {
    pen: Pen,
    colour: RGBAColor,
    points: Vec<[f64; 2]>,
}

impl Mark {
    pub fn new(pen: Pen, colour: impl Color, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let points = points.into_iter().filter(|point| point.iter().all(|value| value.is_finite())).collect();
        Self { pen, colour: colour.to_rgba(), points }
    }

    /// The area between two curves, from triples of x, the lower y and the upper y.
    pub fn band(colour: RGBColor, triples: impl Iterator<Item = [f64; 3]>) -> Self {
        let (lower, upper): (Vec<_>, Vec<_>) = triples.map(|[x, lower, upper]| ([x, lower], [x, upper])).unzip();
        Self::new(Pen::Fill, colour.mix(0.22), lower.into_iter().chain(upper.into_iter().rev()))
    }

    /// A cell of a matrix whose axes are categories.
    pub fn tile(colour: impl Color, column: usize, row: usize) -> Self {
        let corners = [[-0.47, -0.47], [0.47, -0.47], [0.47, 0.47], [-0.47, 0.47]];
        Self::new(Pen::Fill, colour, corners.map(|[x, y]| [column as f64 + x, row as f64 + y]))
    }

    /// One subject's measurements: a thin line, or a dot if there is one alone.
    pub fn strand(colour: RGBColor, opacity: f64, points: Vec<[f64; 2]>) -> Self {
        Self::new(if points.len() == 1 { Pen::Dots(2.0) } else { Pen::Line(1.0) }, colour.mix(opacity), points)
    }

    fn draw(&self, root: &Area, place: impl Fn(&[f64; 2]) -> (i32, i32)) -> Drawn {
        let points: Vec<(i32, i32)> = self.points.iter().map(place).collect();
        let stroke = |width: f64| self.colour.stroke_width(units(width) as u32);
        let circles = |radius: f64, style: ShapeStyle| {
            points.iter().try_for_each(|&at| root.draw(&Circle::new(at, units(radius), style)))
        };
        match &self.pen {
            _ if points.is_empty() => Ok(()),
            Pen::Line(width) => root.draw(&PathElement::new(points, stroke(*width))),
            Pen::Dashes(width) => root.draw(&DashedPathElement::new(points, units(5.0), units(4.0), stroke(*width))),
            Pen::Fill => root.draw(&Polygon::new(points, self.colour.filled())),
            Pen::Dots(radius) => circles(*radius, self.colour.filled()),
            Pen::Rings(radius) => circles(*radius, stroke(1.2)),
            Pen::Label(text) => {
                let style = font(FONT - 1.0).color(&self.colour).pos(Pos::new(HPos::Center, VPos::Center));
                root.draw_text(text, &style, points[0])
            }
        }
    }
}

/// One pair of axes.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    /// Drawn in order.
    pub marks: Vec<Mark>,
    /// Whether a rule marks y = 0.
    pub zero: bool,
}

impl Panel {
    /// A panel with two numeric axes.
    pub fn new(title: &str, [x, y]: [&str; 2], marks: Vec<Mark>) -> Self {
        Self { title: title.into(), x: Axis::numbers(x), y: Axis::numbers(y), marks, zero: false }
    }

    fn values(&self, axis: usize) -> impl Iterator<Item = f64> {
        let points = self.marks.iter().flat_map(|mark| &mark.points);
        points.map(move |point| point[axis]).chain((self.zero && axis == 1).then_some(0.0))
    }

    /// `left` is the room for the labels of y, and `width` that of the whole `area`.
    fn draw(&self, root: &Area, area: &Area, [x, y]: &[Scale; 2], left: f64, width: f64) -> Drawn {
        let bold = font(FONT + 1.0).style(FontStyle::Bold).color(&INK);
        area.draw_text(&fit_text(&self.title, width - left - 30.0), &bold, (units(left + 6.0), units(7.0)))?;
        let height = f64::from(area.dim_in_pixel().1) / ZOOM;
        let mut chart = ChartBuilder::on(area)
            .margin_top(units(if self.title.is_empty() { 10.0 } else { 28.0 }))
            .margin_left(units(6.0))
            .margin_right(units(16.0))
            .margin_bottom(units(6.0))
            .x_label_area_size(units(if self.x.label.is_empty() { 26.0 } else { 44.0 }))
            .y_label_area_size(units(left))
            .build_cartesian_2d(x.clone(), y.clone())?;
        let (x_label, y_label) = (|value: &f64| x.label(*value), |value: &f64| y.label(*value));
        let mut mesh = chart.configure_mesh();
        if self.y.is_categories() {
            mesh.disable_y_mesh();
        }
        mesh.disable_x_mesh()
            .bold_line_style(RGBColor(232, 234, 237).stroke_width(units(0.75) as u32))
            .axis_style(INK.stroke_width(units(1.0) as u32))
            .set_all_tick_mark_size(units(4.0))
            .label_style(font(FONT - 1.0).color(&INK))
            .axis_desc_style(font(FONT).color(&INK))
            .x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .x_desc(fit_text(&self.x.label, width - left))
            .y_desc(fit_text(&self.y.label, height - 20.0))
            .draw()?;
        let rule = self.zero.then(|| Mark::new(Pen::Line(1.0), GREY, x.ends.map(|x| [x, 0.0])));
        rule.iter().chain(&self.marks).try_for_each(|mark| mark.draw(root, |&[x, y]| chart.backend_coord(&(x, y))))
    }
}

/// Panels in a grid, under one legend.
#[derive(Clone, Debug)]
pub struct Figure {
    pub panels: Vec<Panel>,
    /// Each entry's text and symbol.
    pub legend: Vec<(String, Pen, RGBAColor)>,
    pub columns: usize,
    /// The width and the height of a panel, in pixels.
    pub size: [f64; 2],
    /// Whether all panels have the same scales.
    pub shared: bool,
}

impl Figure {
    /// Lays the panels out to fill the width of a page.
    pub fn new(panels: Vec<Panel>) -> Self {
        let (columns, size) = match panels.len() {
            0 | 1 => (1, [640.0, 400.0]),
            2 | 4 => (2, [495.0, 360.0]),
            _ => (3, [330.0, 320.0]),
        };
        Self { panels, legend: Vec::new(), columns, size, shared: false }
    }

    /// Adds an entry to the legend.
    pub fn key(&mut self, text: &str, pen: Pen, colour: impl Color) {
        self.legend.push((fit_text(text, 320.0), pen, colour.to_rgba()));
    }

    /// The figure as a file.
    pub fn svg(&self) -> String {
        let width = self.columns as f64 * self.size[0];
        let places = self.legend_places(width);
        let top = places.last().map_or(0.0, |[_, y]| y + LEGEND_LINE / 2.0);
        let height = top + self.panels.len().div_ceil(self.columns) as f64 * self.size[1];
        let (mut svg, size) = (String::new(), (units(width) as u32, units(height) as u32));
        self.draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area(), &places, top)
            .expect("memory takes any drawing");
        // The view box keeps the fine units.
        let drawn = format!(r#"width="{}" height="{}""#, size.0, size.1);
        svg.replacen(&drawn, &format!(r#"width="{width}" height="{height}" stroke-linejoin="round""#), 1)
    }

    /// Where each entry of the legend starts, in lines that wrap.
    fn legend_places(&self, width: f64) -> Vec<[f64; 2]> {
        const MARGIN: f64 = 12.0;
        let mut next = [MARGIN, 14.0];
        let place = |(text, ..): &(String, Pen, RGBAColor)| {
            let room = 44.0 + text_width(text);
            let at = if next[0] + room > width + MARGIN { [MARGIN, next[1] + LEGEND_LINE] } else { next };
            next = [at[0] + room, at[1]];
            at
        };
        self.legend.iter().map(place).collect()
    }

    fn draw(&self, root: &Area, places: &[[f64; 2]], top: f64) -> Drawn {
        root.fill(&WHITE)?;
        for ((text, pen, colour), [x, y]) in self.legend.iter().zip(places) {
            let points = match pen {
                Pen::Line(_) | Pen::Dashes(_) => vec![[0.0, 0.0], [23.0, 0.0]],
                Pen::Fill => vec![[3.0, -6.0], [23.0, -6.0], [23.0, 6.0], [3.0, 6.0]],
                _ => vec![[17.0, 0.0]],
            };
            Mark::new(pen.clone(), *colour, points).draw(root, |[dx, dy]| (units(x + dx), units(y + dy)))?;
            let style = font(FONT).color(&INK).pos(Pos::new(HPos::Left, VPos::Center));
            root.draw_text(text, &style, (units(x + 29.0), units(*y)))?;
        }
        let [width, height] = self.size;
        let scales = |panel: &Panel| {
            let panels = if self.shared { &self.panels[..] } else { std::slice::from_ref(panel) };
            let values = |axis: usize| panels.iter().flat_map(move |panel| panel.values(axis));
            [panel.x.scale(values(0), width / 56.0, false), panel.y.scale(values(1), height / 40.0, true)]
        };
        let scales: Vec<[Scale; 2]> = self.panels.iter().map(scales).collect();
        let labels = scales.iter().flat_map(|[_, y]| y.labels.iter().map(|label| text_width(label)));
        let left = 30.0 + labels.fold(0.0, f64::max);
        for (index, (panel, scales)) in self.panels.iter().zip(&scales).enumerate() {
            let (column, row) = ((index % self.columns) as f64, (index / self.columns) as f64);
            let corner = (units(column * width), units(top + row * height));
            panel.draw(root, &root.clone().shrink(corner, (units(width), units(height))), scales, left, width)?;
        }
        root.present()
    }
}

fn units(pixels: f64) -> i32 {
    (pixels * ZOOM).round() as i32
}

fn font(size: f64) -> FontDesc<'static> {
    // plotters takes the height of a line, and divides it by this for the size of the letters.
    const LEADING: f64 = 1.24;
    FontDesc::new(FontFamily::Name("Helvetica, Arial, sans-serif"), size * ZOOM * LEADING, FontStyle::Normal)
}

/// About how many pixels `text` takes.
pub fn text_width(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER
}

/// Users' text, cut to about `width` pixels, and with spaces for the characters that XML forbids.
pub fn fit_text(text: &str, width: f64) -> String {
    let most = (width / CHARACTER).max(2.0) as usize;
    let is_forbidden = |sign: char| sign.is_control() || matches!(sign, '\u{fffe}' | '\u{ffff}');
    let signs = text.chars().map(|sign| if is_forbidden(sign) { ' ' } else { sign });
    if text.chars().count() > most { signs.take(most - 1).chain(['…']).collect() } else { signs.collect() }
}
