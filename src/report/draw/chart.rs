//! Lines, steps and scatters on two axes.

use edgetwin_agents::figure::{Axis, Chart, Point, Series, Stroke};

use super::palette::{GREY, Palette, is_patterned};
use super::scale::{AXIS_HEIGHT, Scale, extent, far_apart, fits};
use super::svg::{Style, Svg, Swatch};
use super::thin::{sampled, thinned};
use super::{Canvas, Drawing};

const PLOT_HEIGHT: f64 = 236.0;
/// How many points a chart's series have between them.
const POINTS: usize = 1600;

/// The names that need a colour.
pub fn names(chart: &Chart) -> Vec<&str> {
    chart.series.iter().take(Palette::SIZE).map(|series| &*series.name).collect()
}

/// `chart`, with a logarithmic y if its largest value would otherwise flatten most of a series.
pub fn unflattened(mut chart: Chart) -> Chart {
    let mut levels = Vec::new();
    for series in &chart.series {
        let values = series.points.iter().map(|point| point.1);
        let mut values: Vec<_> = values.filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        levels.extend(values.first().filter(|least| **least < 0.0));
        levels.extend(values.get(values.len() / 2).into_iter().chain(values.last()));
    }
    chart.y.log |= chart.y.unit != "%" && chart.y.range.is_none() && far_apart(levels);
    chart
}

pub fn draw(chart: &Chart, &Canvas { width, palette, duration_s }: &Canvas) -> Drawing {
    let mut drawing = Drawing::default();
    let shown = drawing.first(&chart.series, Palette::SIZE, "series");
    let most = (POINTS / shown.len().max(1)).clamp(120, 480);
    let mut all: Vec<_> =
        shown.iter().map(|series| drawable(chart, series, most, &mut drawing)).collect();
    let has_points = |series: &Series| measured(series).next().is_some();
    drawing.with_values(all.iter().map(|series| (&*series.name, has_points(series))));
    all.retain(has_points);

    let mut svg = Svg::new(width);
    let swatch = |series: &Series| match series.stroke {
        Stroke::Scatter => Swatch::Dot(palette.colour(&series.name)),
        stroke => Swatch::Line(pen(stroke, palette.colour(&series.name), 2.6)),
    };
    let top = 10.0 + svg.legend(all.iter().map(|series| (&*series.name, swatch(series))));
    let bottom = top + PLOT_HEIGHT;
    let heights = || all.iter().flat_map(measured).map(|point| point.1);
    let bands = all.iter().flat_map(|series| &series.band).flat_map(|&(low, high)| [low, high]);
    // An interval may reach past what a count or a share can be, which the axis should not.
    let floor = if heights().all(|y| y >= 0.0) { 0.0 } else { f64::MIN };
    let ceiling = if chart.y.unit == "%" && heights().all(|y| y <= 1.0) { 1.0 } else { f64::MAX };
    let bands = bands.map(|end| end.clamp(floor, ceiling));
    let y = Scale::new(&chart.y, heights().chain(bands), 6.0).between(bottom, top);
    let left = y.margin();
    let right = width - 14.0;
    let xs = || all.iter().flat_map(|series| &series.points).map(|point| point.0);
    let ticks = (right - left) / 50.0;
    let x_axis = match chart.x == Axis::time() && duration_s > 0.0 {
        true => Axis { range: extent(xs().chain([0.0, duration_s])), ..Axis::time() },
        false => snug(&chart.x, xs(), ticks),
    };
    let x = Scale::new(&x_axis, xs(), ticks).between(left, right);
    y.draw_beside(&mut svg, left, right);
    x.draw_below(&mut svg, top, bottom);

    let plot = Plot { x, y, palette, band_opacity: (48 / all.len().max(3)) as f64 / 100.0 };
    // A dense series would hide a sparse one, so it goes behind.
    all.sort_by_key(|series| std::cmp::Reverse(series.points.len() / 100));
    svg.clipped((left - 4.0, top - 4.0), (right + 4.0, bottom + 4.0), |svg| {
        if chart.diagonal {
            let ends = [plot.x.low.max(plot.y.low), plot.x.high.min(plot.y.high)];
            svg.line(ends.map(|end| plot.at((end, end))), Style::stroke(GREY, 1.0).dashed());
        }
        all.iter().for_each(|series| plot.band(svg, series));
        for (index, series) in all.iter().enumerate() {
            let covering = all[index + 1..].iter().filter(|other| plot.coincide(series, other));
            plot.curve(svg, series, covering.count().min(2) as f64 * 1.25);
        }
    });
    drawing.with(svg.finish(bottom + AXIS_HEIGHT))
}

/// `axis`, ending at the last of `values` if a round end would leave much of the chart empty.
fn snug(axis: &Axis, values: impl Iterator<Item = f64>, ticks: f64) -> Axis {
    let ends = extent(values).unwrap_or((1.0, 1.0));
    let round = Scale::new(axis, [ends.0, ends.1], ticks);
    let wasteful = ends.0 < ends.1 && round.at(ends.1) < 0.88;
    Axis { range: axis.range.or(wasteful.then_some((round.low, ends.1))), ..axis.clone() }
}

/// `series` thinned, with a break for each value that has no place on the chart.
fn drawable(chart: &Chart, series: &Series, most: usize, drawing: &mut Drawing) -> Series {
    let mut placed = Series::new(&series.name, series.stroke, []);
    for (index, &(x, y)) in series.points.iter().enumerate() {
        let on_chart = fits(&chart.x, x) && fits(&chart.y, y);
        if !on_chart && x.min(y) <= 0.0 && (x + y).is_finite() {
            drawing.note("A logarithmic axis leaves out values that are not positive.");
        } else if !on_chart {
            drawing.note("A gap is where no finite value was measured.");
        }
        if fits(&chart.x, x) {
            let y = if on_chart { y } else { f64::NAN };
            let usable = |&(low, high): &(f64, f64)| on_chart && (high - low).is_finite();
            let band = series.band.get(index).map(|band| if usable(band) { *band } else { (y, y) });
            placed.points.push((x, y));
            placed.band.extend(band);
        }
    }
    if placed.points.len() > most {
        drawing.note("Long series are thinned, keeping their extremes.");
    }
    thinned(placed, most, chart.x.log)
}

fn measured(series: &Series) -> impl Iterator<Item = &Point> {
    series.points.iter().filter(|point| !point.1.is_nan())
}

/// The stretches of `points` between their breaks.
fn unbroken(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.split(|point| point.1.is_nan()).filter(|piece| !piece.is_empty())
}

fn pen(stroke: Stroke, colour: &str, width: f64) -> Style {
    match Style::stroke(colour, width) {
        style if stroke == Stroke::Dashed => style.dashed(),
        style if is_patterned(colour) => style.dotted(),
        style => style,
    }
}

struct Plot<'a> {
    x: Scale<'a>,
    y: Scale<'a>,
    palette: &'a Palette<'a>,
    band_opacity: f64,
}

impl Plot<'_> {
    fn at(&self, (x, y): Point) -> Point {
        (self.x.at(x), self.y.at(y))
    }

    /// The pixels that `stroke` passes on its way through `points`.
    fn trace(&self, stroke: Stroke, points: &[Point]) -> Vec<Point> {
        let mut pixels: Vec<Point> = Vec::new();
        for pixel in points.iter().map(|&point| self.at(point)) {
            if let (Stroke::Step, Some(&(_, held))) = (stroke, pixels.last()) {
                pixels.push((pixel.0, held));
            }
            pixels.push(pixel);
        }
        pixels
    }

    fn band(&self, svg: &mut Svg, series: &Series) {
        let colour = self.palette.colour(&series.name);
        let spans = series.points.iter().zip(&series.band);
        let (lows, highs): (Vec<_>, Vec<_>) =
            spans.map(|(&(x, _), &(low, high))| ((x, low), (x, high))).unzip();
        for (lows, highs) in unbroken(&lows).zip(unbroken(&highs)) {
            if series.stroke == Stroke::Scatter || lows.len() == 1 {
                for (&low, &high) in lows.iter().zip(highs) {
                    svg.line([self.at(low), self.at(high)], Style::stroke(colour, 1.2));
                }
            } else if lows != highs {
                let mut outline = self.trace(series.stroke, lows);
                outline.extend(self.trace(series.stroke, highs).into_iter().rev());
                svg.line(outline, Style::fill(colour).translucent(self.band_opacity));
            }
        }
    }

    /// Whether two series pass through about the same pixels.
    fn coincide(&self, a: &Series, b: &Series) -> bool {
        sampled(&a.points, 5).zip(sampled(&b.points, 5)).all(|(&a, &b)| {
            let [a, b] = [a, b].map(|point| self.at(point));
            (a.0 - b.0).hypot(a.1 - b.1) < 3.0
        })
    }

    /// Draws `series` wider by a `rim` on each side, which shows around those that lie on top of it.
    fn curve(&self, svg: &mut Svg, series: &Series, rim: f64) {
        let colour = self.palette.colour(&series.name);
        let scatter = series.stroke == Stroke::Scatter;
        let count = measured(series).count();
        let (radius, opacity) = if scatter && count > 100 { (2.0, 0.55) } else { (2.6, 1.0) };
        let mut style = Style::fill(colour).translucent(opacity).series(&series.name);
        if scatter {
            style = style.with("data-scatter", "");
        }
        svg.group(style.with("data-points", self.hover(series)), |svg| {
            for piece in unbroken(&series.points) {
                if !scatter && piece.len() > 1 {
                    let pen = pen(series.stroke, colour, 1.8 + 2.0 * rim);
                    svg.line(self.trace(series.stroke, piece), pen);
                }
                // A line of a pixel or two would not be seen.
                let [first, last] = [piece[0], piece[piece.len() - 1]].map(|end| self.x.at(end.0));
                let few = count <= 25 && series.stroke == Stroke::Line;
                if scatter || few || (last - first).abs() < 3.0 {
                    piece
                        .iter()
                        .for_each(|&at| svg.circle(self.at(at), radius + rim, Style::default()));
                }
            }
        });
    }

    /// For the page's script: a line to a point, with its pixel and its two values.
    fn hover(&self, series: &Series) -> String {
        let points = series.points.iter().enumerate().filter(|(_, point)| !point.1.is_nan());
        let lines = points.map(|(index, &point)| {
            let (x, y) = self.at(point);
            let mut value = self.y.show(point.1);
            if let Some(&(low, high)) = series.band.get(index).filter(|band| band.0 < band.1) {
                value += &format!(" ({} to {})", self.y.show(low), self.y.show(high));
            }
            format!("{x:.1}|{y:.1}|{}|{value}", self.x.show(point.0))
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
