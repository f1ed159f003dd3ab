//! Where a kernel or a pool's window lies for each pixel of its output.

use std::ops::Range;

use super::{Padding, Shape, Sweep, Window};

/// A window's movement along one side of an image.
#[derive(Clone, Copy, Debug)]
pub(super) struct Travel {
    pub extent: usize,
    pub stride: usize,
    /// The padding before the input.
    pub margin: usize,
    pub inputs: usize,
    pub outputs: usize,
}

impl Travel {
    /// `padding` is that of each end, or `None` for as much as keeps the length.
    fn new(inputs: usize, extent: usize, stride: usize, padding: Option<usize>) -> Option<Self> {
        // A window overhangs so little that it always meets the input.
        let is_sound = (1..=2 * inputs + 5).contains(&extent) && padding < Some(extent);
        if !is_sound || stride == 0 {
            return None;
        }
        let both_ends = padding.map_or(extent - 1, |padding| 2 * padding);
        let outputs = (inputs + both_ends).checked_sub(extent)? / stride + 1;
        Some(Self { extent, stride, margin: both_ends / 2, inputs, outputs })
    }

    /// The cells of this output's window that lie on the input.
    #[inline(always)]
    pub fn cells(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        self.margin.saturating_sub(start)..self.extent.min(self.inputs + self.margin - start)
    }

    /// The input under one of those cells.
    #[inline(always)]
    pub fn input(&self, output: usize, cell: usize) -> usize {
        output * self.stride + cell - self.margin
    }

    /// The cells that ever lie on the input, and the same movement of those alone.
    pub fn trimmed(&self) -> (Range<usize>, Self) {
        let live = self.cells(self.outputs - 1).start..self.cells(0).end;
        (live.clone(), Self { extent: live.len(), margin: self.margin - live.start, ..*self })
    }
}

/// A window's movement over an image.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub down: Travel,
    pub across: Travel,
}

impl Geometry {
    /// `usual_stride` is the stride if `sweep` gives none.
    pub fn new(sweep: Sweep, usual_stride: Window, input: Shape) -> Result<Self, String> {
        let Shape { height, width, .. } = input;
        let (rows, columns) = sweep.window.over(height, 1);
        let stride = sweep.stride.unwrap_or(usual_stride).over(height, 1);
        let padding = match sweep.padding {
            Padding::None => Some((0, 0)),
            Padding::Same => None,
            Padding::By(border) => Some(border.over(height, 0)),
        };
        if padding.is_some_and(|(top, left)| top >= rows.max(1) || left >= columns.max(1)) {
            return Err(format!("needs less padding than its {rows}x{columns} window"));
        }
        let down = Travel::new(height, rows, stride.0, padding.map(|padding| padding.0));
        let across = Travel::new(width, columns, stride.1, padding.map(|padding| padding.1));
        down.zip(across).map(|(down, across)| Self { down, across }).ok_or_else(|| {
            format!("has a {rows}x{columns} window, which does not fit its {height}x{width} input")
        })
    }

    pub fn output(&self, channels: usize) -> Shape {
        Shape::image(self.down.outputs, self.across.outputs, channels)
    }

    /// The cells of a window.
    pub fn area(&self) -> usize {
        self.down.extent * self.across.extent
    }

    /// Calls `visit` for each row of each window, with the output's pixel, the number of the row's
    /// first cell that lies on the input, and the input's pixels under the row.
    #[inline(always)]
    pub fn each_run(&self, mut visit: impl FnMut(usize, usize, Range<usize>)) {
        let Self { down, across } = self;
        for y in 0..down.outputs {
            for x in 0..across.outputs {
                let columns = across.cells(x);
                for row in down.cells(y) {
                    let first = down.input(y, row) * across.inputs + across.input(x, columns.start);
                    let cell = row * across.extent + columns.start;
                    visit(y * across.outputs + x, cell, first..first + columns.len());
                }
            }
        }
    }
}
