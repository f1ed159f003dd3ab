//! The names down the left of a figure with rows.

use super::palette::INK;
use super::svg::{Style, Svg};
use super::text::{LINE_HEIGHT, text_width, wrapped};

/// Each row's whole name, in as many lines as it needs.
pub struct RowNames<'a> {
    names: Vec<Vec<&'a str>>,
    /// Where the rows start.
    pub width: f64,
}

impl<'a> RowNames<'a> {
    pub fn new(names: impl Iterator<Item = &'a str>, figure_width: f64) -> Self {
        let names: Vec<_> = names.map(|name| wrapped(name, figure_width * 0.36)).collect();
        let width = 12.0 + names.iter().flatten().map(|line| text_width(line)).fold(0.0, f64::max);
        Self { names, width }
    }

    pub fn indented(self, by: f64) -> Self {
        Self { width: self.width + by, ..self }
    }

    /// The height that the name of `row` needs, with room to tell its lines from the next name's.
    pub fn height(&self, row: usize) -> f64 {
        match self.names[row].len() {
            0 | 1 => LINE_HEIGHT,
            lines => LINE_HEIGHT * lines as f64 + 6.0,
        }
    }

    pub fn tallest(&self) -> f64 {
        (0..self.names.len()).map(|row| self.height(row)).fold(0.0, f64::max)
    }

    /// Writes the names of rows that are all `pitch` high.
    pub fn draw(&self, svg: &mut Svg, top: f64, pitch: f64) {
        (0..self.names.len()).for_each(|row| self.name(svg, row, top + pitch * (row as f64 + 0.5)));
    }

    /// Writes the name of `row` around the height `middle`.
    pub fn name(&self, svg: &mut Svg, row: usize, middle: f64) {
        let lines = &self.names[row];
        for (index, line) in lines.iter().enumerate() {
            let y = middle + LINE_HEIGHT * (index as f64 + 0.5 - lines.len() as f64 / 2.0);
            svg.text((self.width - 8.0, y), line, Style::fill(INK).right_aligned());
        }
    }
}
