//! Horizontal bars, side by side or stacked.

use edgetwin_agents::figure::Bars;

use super::palette::{FAINT_INK, INK, Palette};
use super::rows::RowNames;
use super::scale::{AXIS_HEIGHT, Scale, fits};
use super::svg::{Style, Svg, Swatch};
use super::text::text_width;
use super::{Canvas, Drawing};
use crate::report::number::quantity;

const MOST_CATEGORIES: usize = 60;
const MOST_SERIES: usize = 12;

/// One bar, or one piece of a stack.
struct Bar {
    row: usize,
    series: usize,
    start: f64,
    value: f64,
    interval: Option<(f64, f64)>,
}

/// The names that need a colour.
pub fn names(bars: &Bars) -> Vec<&str> {
    match coloured_by_row(bars) {
        true => bars.categories.iter().take(Palette::SIZE).map(String::as_str).collect(),
        false => bars.series.iter().take(MOST_SERIES).map(|series| &*series.name).collect(),
    }
}

fn coloured_by_row(bars: &Bars) -> bool {
    bars.coloured && bars.series.len() == 1
}

pub fn draw(bars: &Bars, &Canvas { width, palette, .. }: &Canvas) -> Drawing {
    let mut drawing = Drawing::default();
    let categories = drawing.first(&bars.categories, MOST_CATEGORIES, "rows");
    let series = drawing.first(&bars.series, MOST_SERIES, "series");
    let pieces = lay_out(bars, categories.len(), series.len());

    let mut svg = Svg::new(width);
    let drawn = |index| pieces.iter().any(|bar| bar.series == index);
    let listed = series.iter().enumerate().map(|(index, series)| (&*series.name, drawn(index)));
    let listed = drawing.with_values(listed).into_iter().filter(|_| !coloured_by_row(bars));
    let top = 6.0 + svg.legend(listed.map(|name| (name, Swatch::Square(palette.colour(name)))));
    let abreast = if bars.stacked { 1 } else { series.len().max(1) };
    let thickness = (170.0 / (abreast * categories.len().max(1)) as f64).clamp(12.0, 28.0);
    let names = RowNames::new(categories.iter().map(String::as_str), width);
    let group = thickness * abreast as f64;
    let pitch = (group + if abreast == 1 { thickness / 4.0 } else { 9.0 }).max(names.tallest());
    let bottom = top + pitch * categories.len() as f64;
    let ends = pieces.iter().flat_map(|bar| {
        let (low, high) = bar.interval.unwrap_or((bar.start, bar.start));
        // A logarithmic axis has no zero, so it starts short of the shortest bar.
        let base = if bars.axis.log { bar.value / 2.0 } else { 0.0 };
        [base, bar.start + bar.value, low, high]
    });
    let show = |value| quantity(value, &bars.axis.unit);
    let widest = pieces.iter().map(|bar| text_width(&show(bar.start + bar.value)));
    let right = width - widest.fold(14.0, f64::max) - 8.0;
    let ticks = ((right - names.width) / 70.0).max(2.5);
    let scale = Scale::new(&bars.axis, ends, ticks).between(names.width, right);
    scale.draw_below(&mut svg, top, bottom);
    names.draw(&mut svg, top, pitch);

    let middle_of = |row: usize, series: usize| {
        top + pitch * (row as f64 + 0.5) + thickness * ((series % abreast) as f64 + 0.5)
            - group / 2.0
    };
    for (index, bar) in pieces.iter().enumerate() {
        let middle = middle_of(bar.row, bar.series);
        let total = bar.start + bar.value;
        let [from, to] = [bar.start, total].map(|end| scale.within(end));
        let category = &categories[bar.row];
        let name = &series[bar.series].name;
        let mut tip = format!("{category}\n{name}: {}", show(bar.value));
        if let Some((low, high)) = bar.interval {
            tip += &format!(" ({} to {})", show(low), show(high));
        }
        let name = if coloured_by_row(bars) { category } else { name };
        let style = Style::fill(palette.colour(name)).series(name).tip(&tip);
        let half = thickness / 2.0 - 0.5;
        svg.rectangle((from, middle - half), (to, middle + half), style);
        let mut reach = from.max(to);
        if let Some((low, high)) = bar.interval {
            let [low, high] = [low, high].map(|end| scale.within(bar.start + end));
            let cap = |x| [(x, middle - 3.5), (x, middle + 3.5), (x, middle)];
            svg.line(
                cap(low).into_iter().chain(cap(high).into_iter().rev()),
                Style::stroke(INK, 1.2),
            );
            reach = reach.max(high);
        }
        if !bars.stacked || pieces.get(index + 1).is_none_or(|next| next.row != bar.row) {
            svg.text((reach + 5.0, middle), &show(total), Style::fill(FAINT_INK));
        }
    }
    // A bar that is missing must not look like a bar of zero.
    for (index, series) in series.iter().enumerate().filter(|_| !bars.stacked) {
        let values = series.values.iter().copied().take(categories.len()).enumerate();
        for (row, value) in values.filter(|&(_, value)| !fits(&bars.axis, value)) {
            let text = if value.is_nan() { "no value".to_owned() } else { show(value) };
            svg.text((names.width + 5.0, middle_of(row, index)), &text, Style::fill(FAINT_INK));
        }
    }
    drawing.with(svg.finish(bottom + AXIS_HEIGHT))
}

fn lay_out(bars: &Bars, rows: usize, series: usize) -> Vec<Bar> {
    let mut pieces = Vec::new();
    for row in 0..rows {
        let mut start = 0.0;
        for (index, series) in bars.series[..series].iter().enumerate() {
            let Some(&value) = series.values.get(row).filter(|&&value| fits(&bars.axis, value))
            else {
                continue;
            };
            let interval = series.intervals.get(row).copied().filter(|(low, high)| low < high);
            pieces.push(Bar { row, series: index, start, value, interval });
            if bars.stacked {
                start += value;
            }
        }
    }
    pieces
}
