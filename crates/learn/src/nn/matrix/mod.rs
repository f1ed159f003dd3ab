//! Matrix products: the only `unsafe` code, behind two functions that check every bound.
//!
//! Training multiplies thin matrices, where packing the operands costs more than the product.
//! Those are read in place, a tile of the result at a time, with the tile held in registers.
//! Large ones go to `gemm`.

mod broadcast;
mod inner;
mod large;
mod operand;

use edgetwin_simd::arch;
use pulp::{Arch, WithSimd};

use self::operand::Operand;

/// The offsets of a matrix's rows or columns: `runs` runs of `len` evenly spaced entries.
///
/// Several runs describe an image's patches without copying them out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub runs: usize,
    pub run_step: usize,
    pub len: usize,
    pub step: usize,
}

impl Axis {
    pub fn even(len: usize, step: usize) -> Self {
        Self { runs: 1, run_step: 0, len, step }
    }

    pub fn count(self) -> usize {
        self.runs * self.len
    }

    fn last(self) -> usize {
        (self.runs - 1) * self.run_step + (self.len - 1) * self.step
    }
}

/// A matrix whose entry is at the sum of its row's and its column's offsets.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub values: &'a [f32],
    pub rows: Axis,
    pub columns: Axis,
}

impl<'a> View<'a> {
    pub fn row_major(values: &'a [f32], rows: usize, columns: usize) -> Self {
        Self { values, rows: Axis::even(rows, columns), columns: Axis::even(columns, 1) }
    }

    /// One row of ones: its product with a matrix sums that matrix's rows.
    pub fn ones(columns: usize) -> Self {
        Self { values: &[1.0], rows: Axis::even(1, 0), columns: Axis::even(columns, 0) }
    }

    pub fn transposed(self) -> Self {
        Self { values: self.values, rows: self.columns, columns: self.rows }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub(super) enum Onto<'a> {
    Zero,
    /// This row, in every row.
    Bias(&'a [f32]),
    /// What the output held.
    Output,
}

/// `out = onto + left · right`, where `right` and `out` are row-major and `width` wide.
pub(super) fn product(out: &mut [f32], onto: Onto, left: View, right: &[f32], width: usize) {
    multiply::<false>(arch(), out, onto, left, right, width);
}

/// `out = onto + left · rightᵀ`, where all are row-major and `left` and `right` are `depth` wide.
pub(super) fn dots(out: &mut [f32], onto: Onto, left: &[f32], right: &[f32], depth: usize) {
    let left = View::row_major(left, left.len() / depth, depth);
    multiply::<true>(arch(), out, onto, left, right, right.len() / depth);
}

fn multiply<const DOTS: bool>(
    arch: Arch,
    out: &mut [f32],
    onto: Onto,
    left: View,
    right: &[f32],
    width: usize,
) where
    for<'a> Checked<'a, DOTS>: WithSimd<Output = ()>,
{
    let height = left.rows.count();
    let depth = left.columns.count();
    assert!(height > 0 && depth > 0 && width > 0, "an empty matrix");
    assert!(left.rows.last() + left.columns.last() < left.values.len());
    assert!(right.len() == depth * width && out.len() == height * width);
    assert!(!matches!(onto, Onto::Bias(bias) if bias.len() != width));

    let plain = left.rows.runs == 1 && left.columns.runs == 1;
    if plain && height.min(width).min(depth) >= 64 && right.len() >= 1 << 18 {
        let right = if DOTS {
            View::row_major(right, width, depth).transposed()
        } else {
            View::row_major(right, depth, width)
        };
        // SAFETY: the assertions above bound all three matrices.
        return unsafe { large::multiply(arch, out, onto, left, right) };
    }
    let out = Operand::output(out);
    let onto = match onto {
        Onto::Zero => None,
        Onto::Bias(bias) => Some((Operand::input(bias), 0)),
        Onto::Output => Some((out, width)),
    };
    arch.dispatch(Checked::<DOTS> { out, onto, left, right: Operand::input(right), width });
}

/// Operands whose bounds [`multiply`] has checked. With `DOTS`, `right` is stored transposed.
struct Checked<'a, const DOTS: bool> {
    out: Operand,
    /// What to add, and the step between its rows.
    onto: Option<(Operand, usize)>,
    left: View<'a>,
    right: Operand,
    width: usize,
}

/// Splits `total` into the fewest parts of at most `most`, as evenly as possible.
#[inline(always)]
fn parts(total: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let count = total.div_ceil(most);
    let (size, larger) = if count == 1 { (total, 0) } else { (total / count, total % count) };
    (0..count).map(move |part| size + usize::from(part < larger))
}

#[cfg(test)]
mod tests;
