//! Heat maps.

use edgetwin_agents::figure::Matrix;

use super::Drawing;
use super::palette::{BLUE, FAINT_INK, GRID, INK};
use super::rows::RowNames;
use super::scale::{extent, fits};
use super::svg::{Style, Svg};
use super::text::{shortened, text_width};
use crate::report::number::quantity;

const MOST_ROWS: usize = 48;

pub fn draw(matrix: &Matrix, width: f64) -> Drawing {
    let mut drawing = Drawing::default();
    let rows = drawing.first(&matrix.rows, MOST_ROWS, "rows");
    let columns = drawing.first(&matrix.columns, MOST_ROWS, "columns");
    let axis = &matrix.value;
    let values = matrix.cells.iter().copied().filter(|&value| fits(axis, value));
    let (low, high) = axis.range.or_else(|| extent(values)).unwrap_or((0.0, 1.0));
    let warp = |value: f64| if axis.log { value.max(low).ln() } else { value };

    let mut svg = Svg::new(width);
    let names = RowNames::new(rows.iter().map(String::as_str), width).indented(22.0);
    let cell_width = ((width - names.width - 8.0) / columns.len().max(1) as f64).min(120.0);
    let cell_height = (230.0 / rows.len().max(1) as f64).clamp(14.0, 52.0).max(names.tallest());
    let left = names.width;
    let right = left + cell_width * columns.len() as f64;
    let top = 28.0;
    let bottom = top + cell_height * rows.len() as f64;
    names.draw(&mut svg, top, cell_height);
    // Percentages that would not fit their cells are rounded to whole ones.
    let is_cramped =
        matrix.cells.iter().take(MOST_ROWS * MOST_ROWS).any(|&value| {
            axis.unit == "%" && text_width(&quantity(value, &axis.unit)) > cell_width
        });

    for (row, row_name) in rows.iter().enumerate() {
        for (column, column_name) in columns.iter().enumerate() {
            let cell = matrix.cells.get(row * matrix.columns.len() + column);
            let (x, y) = (left + cell_width * column as f64, top + cell_height * row as f64);
            let corner = (x + cell_width - 1.0, y + cell_height - 1.0);
            let Some(&value) = cell.filter(|value| value.is_finite()) else {
                svg.rectangle((x, y), corner, Style::stroke(GRID, 1.0));
                continue;
            };
            let depth = (warp(value) - warp(low)) / (warp(high) - warp(low));
            let depth = if depth.is_finite() { depth.clamp(0.0, 1.0) } else { 0.0 };
            let text = quantity(value, &axis.unit);
            let Matrix { row_title, column_title, .. } = matrix;
            let tip = format!("{row_title} {row_name}, {column_title} {column_name}\n{text}");
            svg.rectangle((x, y), corner, shade(depth).tip(&tip));
            let text =
                if is_cramped { quantity((value * 100.0).round() / 100.0, "%") } else { text };
            if text_width(&text) <= cell_width {
                let ink = Style::fill(if depth > 0.7 { "#fff" } else { INK });
                svg.text((x + cell_width / 2.0, y + cell_height / 2.0), &text, ink.centred());
            }
        }
    }

    let end = bottom + column_names(&mut svg, columns, (left, bottom), cell_width);
    svg.label((left.midpoint(right), end + 10.0), &matrix.column_title, Style::fill(INK));
    let side = (9.0, top.midpoint(bottom));
    svg.text(side, &matrix.row_title, Style::fill(INK).centred().turned(-90.0, side));
    let [low, high] = [low, high].map(|end| quantity(end, &axis.unit));
    colour_key(&mut svg, left, &format!("{}: {low}", axis.label), &high);
    drawing.with(svg.finish(end + 22.0))
}

/// Writes the names under the columns, upright if they are long, and returns their height.
fn column_names(svg: &mut Svg, names: &[String], (left, top): (f64, f64), pitch: f64) -> f64 {
    let longest = names.iter().map(|name| text_width(name)).fold(0.0, f64::max);
    let upright = longest > pitch;
    let stride = (if upright { 12.0 / pitch } else { 1.0 }).ceil().max(1.0) as usize;
    for (index, name) in names.iter().enumerate().step_by(stride) {
        let at = (left + pitch * (index as f64 + 0.5), top + if upright { 4.0 } else { 11.0 });
        let ink = Style::fill(INK);
        let style = if upright { ink.right_aligned().turned(-90.0, at) } else { ink.centred() };
        svg.text(at, &shortened(name, 120.0), style);
    }
    if upright { longest.min(120.0) + 8.0 } else { 22.0 }
}

fn colour_key(svg: &mut Svg, left: f64, low: &str, high: &str) {
    let start = (left + text_width(low)).min(svg.width - 104.0 - text_width(high));
    svg.text((start, 11.0), low, Style::fill(FAINT_INK).right_aligned());
    for step in 0..10 {
        let x = start + 6.0 + f64::from(step) * 9.0;
        svg.rectangle((x, 6.0), (x + 9.0, 16.0), shade(f64::from(step) / 9.0));
    }
    svg.text((start + 102.0, 11.0), high, Style::fill(FAINT_INK));
}

/// A tint, so that it suits a light page and a dark one.
fn shade(depth: f64) -> Style {
    Style::fill(BLUE).translucent((5.0 + 95.0 * depth).round() / 100.0)
}
