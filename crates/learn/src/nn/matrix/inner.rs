//! The transposed product's tiles: each entry is the inner product of two rows.

use std::array;

use pulp::{Simd, WithSimd};

use super::operand::{Operand, Tail};
use super::{Checked, parts};

impl WithSimd for Checked<'_, true> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let roomy = const { S::REGISTER_COUNT >= 32 };
        let heights = parts(self.left.rows.len, if roomy { 6 } else { 2 });
        for column in (0..self.width).step_by(4) {
            let mut row = 0;
            for rows in heights.clone() {
                // SAFETY: the parts tile the output's rows, and `column` lies within it.
                unsafe {
                    match rows {
                        1 => self.tile::<S, 1>(simd, row, column),
                        2 => self.tile::<S, 2>(simd, row, column),
                        3 if roomy => self.tile::<S, 3>(simd, row, column),
                        4 if roomy => self.tile::<S, 4>(simd, row, column),
                        5 if roomy => self.tile::<S, 5>(simd, row, column),
                        6 if roomy => self.tile::<S, 6>(simd, row, column),
                        _ => unreachable!("no tile of that size"),
                    }
                }
                row += rows;
            }
        }
    }
}

impl Checked<'_, true> {
    /// Computes `ROWS` rows by up to four columns of the output.
    ///
    /// # Safety
    /// Those rows, and the first of those columns, must lie within the output.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize>(&self, simd: S, top: usize, column: usize) {
        let depth = self.left.columns.len;
        let lanes = S::F32_LANES;
        let columns = (self.width - column).min(4);
        let zero = simd.splat_f32s(0.0);
        let mut sums = [[zero; 4]; ROWS];
        // SAFETY: columns past the last repeat it, and the tail ends with each row.
        unsafe {
            let left = Operand::input(self.left.values);
            let first_row = left.place(top * depth);
            let right: [_; 4] =
                array::from_fn(|index| self.right.place((column + index.min(columns - 1)) * depth));
            let whole = depth - depth % lanes;
            macro_rules! accumulate {
                ($offset:expr, $operand:ident, $from:ident => $read:expr) => {
                    let mut factors = [zero; 4];
                    for (factor, start) in factors.iter_mut().zip(right) {
                        let $operand = self.right;
                        let $from = start.add($offset);
                        *factor = $read;
                    }
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let $operand = left;
                        let $from = first_row.add(row * depth + $offset);
                        let value = $read;
                        for (sum, &factor) in sums.iter_mut().zip(&factors) {
                            *sum = simd.mul_add_e_f32s(value, factor, *sum);
                        }
                    }
                };
            }
            for vector in 0..depth / lanes {
                accumulate!(vector * lanes, operand, from => operand.read::<S::f32s>(from));
            }
            if whole < depth {
                let tail = Tail::new(simd, depth - whole);
                accumulate!(whole, operand, from => operand.read_tail(simd, from, tail));
            }
            let mut totals = [[0.0; 4]; ROWS];
            for (totals, &sums) in totals.iter_mut().zip(&sums) {
                *totals = lane_sums(simd, sums);
            }
            for (row, totals) in (top..).zip(totals) {
                let out = self.out.place(row * self.width + column);
                let onto = self.onto.map(|(onto, step)| (onto, onto.place(row * step + column)));
                if columns == 4 {
                    let terms = onto.map_or([0.0; 4], |(onto, from)| onto.read::<[f32; 4]>(from));
                    self.out.write::<[f32; 4]>(out, array::from_fn(|at| totals[at] + terms[at]));
                } else {
                    for (at, total) in totals[..columns].iter().enumerate() {
                        let term: f32 = onto.map_or(0.0, |(onto, from)| onto.read(from.add(at)));
                        self.out.write(out.add(at), total + term);
                    }
                }
            }
        }
    }
}

/// The sum of each vector's lanes.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, [a, b, c, d]: [S::f32s; 4]) -> [f32; 4] {
    // Folding four vectors together takes a third of the shuffles of folding each alone.
    #[cfg(target_arch = "x86_64")]
    if let Some(v4) = (&simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V4>() {
        use pulp::bytemuck::cast;
        let f = v4.avx512f;
        let a = cast(a);
        let b = cast(b);
        let c = cast(c);
        let d = cast(d);
        let ab = f._mm512_add_ps(f._mm512_unpacklo_ps(a, b), f._mm512_unpackhi_ps(a, b));
        let cd = f._mm512_add_ps(f._mm512_unpacklo_ps(c, d), f._mm512_unpackhi_ps(c, d));
        let all = f._mm512_add_ps(
            f._mm512_shuffle_ps::<0x44>(ab, cd),
            f._mm512_shuffle_ps::<0xEE>(ab, cd),
        );
        let all = f._mm512_add_ps(all, f._mm512_shuffle_f32x4::<0x4E>(all, all));
        let all = f._mm512_add_ps(all, f._mm512_shuffle_f32x4::<0xB1>(all, all));
        return cast(f._mm512_castps512_ps128(all));
    }
    [
        simd.reduce_sum_f32s(a),
        simd.reduce_sum_f32s(b),
        simd.reduce_sum_f32s(c),
        simd.reduce_sum_f32s(d),
    ]
}
