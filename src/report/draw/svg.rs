//! An SVG picture that carries its own styling, so that it looks the same when saved alone.

use std::fmt::Write;

use edgetwin_agents::figure::Point;
use minijinja::HtmlEscape;

use super::palette::{INK, PAPER};
use super::text::{LINE_HEIGHT, shortened, text_width, wrapped};

/// `text` as it may stand in markup; XML has no place for most control characters.
fn escaped(text: &str) -> String {
    HtmlEscape(&text.replace(|c: char| c.is_control() && c != '\n', " ")).to_string()
}

/// How an element looks, and what it says on hover.
#[derive(Clone, Default)]
pub struct Style(String);

impl Style {
    pub fn fill(colour: &str) -> Self {
        Self::default().with("fill", colour)
    }

    pub fn stroke(colour: &str, width: f64) -> Self {
        Self::fill("none").outline(colour, width)
    }

    pub fn outline(self, colour: &str, width: f64) -> Self {
        self.with("stroke", colour).with("stroke-width", width)
    }

    pub fn dashed(self) -> Self {
        self.with("stroke-dasharray", "5 4")
    }

    pub fn dotted(self) -> Self {
        self.with("stroke-dasharray", "2 2")
    }

    /// Says which entry of the legend the element belongs to.
    pub fn series(self, name: &str) -> Self {
        self.with("data-series", name)
    }

    pub fn translucent(self, opacity: f64) -> Self {
        self.with("fill-opacity", opacity)
    }

    pub fn centred(self) -> Self {
        self.with("text-anchor", "middle")
    }

    pub fn right_aligned(self) -> Self {
        self.with("text-anchor", "end")
    }

    /// Turns the element about `(x, y)`.
    pub fn turned(self, degrees: f64, (x, y): Point) -> Self {
        self.with("transform", format!("rotate({degrees} {x:.1} {y:.1})"))
    }

    pub fn tip(self, text: &str) -> Self {
        self.with("data-tip", text)
    }

    pub fn with(mut self, attribute: &str, value: impl ToString) -> Self {
        let _ = write!(self.0, r#" {attribute}="{}""#, escaped(&value.to_string()));
        self
    }
}

/// The sample of a series that stands beside its name in a legend.
pub enum Swatch {
    Square(&'static str),
    Dot(&'static str),
    Line(Style),
}

/// A picture in the making. Coordinates are pixels from the top left.
pub struct Svg {
    pub width: f64,
    body: String,
}

impl Svg {
    pub fn new(width: f64) -> Self {
        Self { width, body: String::new() }
    }

    pub fn rectangle(&mut self, a: Point, b: Point, Style(style): Style) {
        let (x, y) = (a.0.min(b.0), a.1.min(b.1));
        let (width, height) = ((a.0 - b.0).abs(), (a.1 - b.1).abs());
        let _ = write!(
            self.body,
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"{style}/>"#
        );
    }

    pub fn circle(&mut self, (x, y): Point, radius: f64, Style(style): Style) {
        let _ = write!(self.body, r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}"{style}/>"#);
    }

    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, Style(style): Style) {
        let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        let _ = write!(self.body, r#"<polyline points="{}"{style}/>"#, points.join(" "));
    }

    /// Draws SVG's path data.
    pub fn path(&mut self, data: &str, Style(style): Style) {
        let _ = write!(self.body, r#"<path d="{data}"{style}/>"#);
    }

    /// Draws `content`, all of which takes on `style`.
    pub fn group(&mut self, Style(style): Style, content: impl FnOnce(&mut Self)) {
        let _ = write!(self.body, "<g{style}>");
        content(self);
        self.body.push_str("</g>");
    }

    /// Writes `text` centred on a point, or as near to it as keeps it inside the picture.
    pub fn label(&mut self, (x, y): Point, text: &str, style: Style) {
        let text = shortened(text, self.width);
        let half = text_width(&text) / 2.0;
        self.text((x.min(self.width - half).max(half), y), &text, style.centred());
    }

    /// Writes `text` with its middle at height `y`.
    pub fn text(&mut self, (x, y): Point, text: &str, Style(style): Style) {
        let y = y + 4.0;
        let text = escaped(text);
        let _ = write!(self.body, r#"<text x="{x:.1}" y="{y:.1}"{style}>{text}</text>"#);
    }

    /// Draws `content`, cut off outside the box from `(left, top)` to `(right, bottom)`.
    pub fn clipped(&mut self, from: Point, to: Point, content: impl FnOnce(&mut Self)) {
        let x = from.0;
        let y = from.1;
        let width = to.0 - from.0;
        let height = to.1 - from.1;
        let _ = write!(
            self.body,
            r#"<svg x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" viewBox="{x:.1} {y:.1} {width:.1} {height:.1}">"#
        );
        content(self);
        self.body.push_str("</svg>");
    }

    /// Draws whole names with their swatches along the top, and returns the height that they took.
    pub fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, Swatch)>) -> f64 {
        let mut x = 4.0;
        let mut y = 10.0;
        let mut bottom = 0.0;
        for (name, swatch) in entries.into_iter().filter(|(name, _)| !name.is_empty()) {
            let indent = if matches!(swatch, Swatch::Line(_)) { 21.0 } else { 15.0 };
            if x > 4.0 && x + indent + text_width(name) > self.width {
                x = 4.0;
                y = bottom + 6.0;
            }
            let lines = wrapped(name, self.width - indent - 4.0);
            self.group(Style::fill(INK).with("data-legend", name), |svg| {
                svg.swatch((x, y), swatch);
                for (row, line) in lines.iter().enumerate() {
                    svg.text((x + indent, y + LINE_HEIGHT * row as f64), line, Style::default());
                }
            });
            x += indent + text_width(name) + 14.0;
            bottom = y + LINE_HEIGHT * lines.len() as f64 - 2.0;
        }
        bottom
    }

    fn swatch(&mut self, (x, y): Point, swatch: Swatch) {
        match swatch {
            Swatch::Square(colour) => {
                self.rectangle(
                    (x, y - 5.0),
                    (x + 10.0, y + 5.0),
                    Style::fill(colour).with("rx", 2),
                );
            }
            Swatch::Dot(colour) => self.circle((x + 5.0, y), 4.0, Style::fill(colour)),
            Swatch::Line(style) => self.line([(x, y), (x + 16.0, y)], style),
        }
    }

    pub fn finish(self, height: f64) -> String {
        let Self { width, body } = self;
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="Helvetica, Arial, sans-serif" font-size="12" stroke-linejoin="round"><rect width="100%" height="100%" fill="{PAPER}"/>{body}</svg>"#
        )
    }
}
