//! The product's tiles: each entry on the left scales a row of vectors on the right.

use pulp::{Simd, WithSimd};

use super::operand::{Operand, Tail};
use super::{Checked, View, parts};

/// Where a tile starts.
#[derive(Clone, Copy, Default)]
struct Corner {
    row: usize,
    column: usize,
    /// The same row, as a run of the left matrix and a place in it.
    run: usize,
    place: usize,
}

impl WithSimd for Checked<'_, false> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let roomy = const { S::REGISTER_COUNT >= 32 };
        let mut column = 0;
        for vectors in parts(self.width.div_ceil(S::F32_LANES), if roomy { 4 } else { 2 }) {
            let mut at = Corner { column, ..Corner::default() };
            for rows in parts(self.left.rows.count(), if roomy && vectors <= 2 { 8 } else { 6 }) {
                macro_rules! tiles {
                    ($($vectors:literal if $fits:expr => $($rows:literal)*;)*) => {
                        match (vectors, rows) {
                            // SAFETY: the parts tile the output, but for the last vector's tail.
                            $($(($vectors, $rows) if $fits => unsafe {
                                self.tile::<S, $rows, $vectors>(simd, &mut at)
                            },)*)*
                            _ => unreachable!("no tile of that size"),
                        }
                    };
                }
                tiles! {
                    1 if true => 1 2 3 4 5 6;
                    2 if true => 1 2 3 4 5 6;
                    1 if roomy => 7 8;
                    2 if roomy => 7 8;
                    3 if roomy => 1 2 3 4 5 6;
                    4 if roomy => 1 2 3 4 5 6;
                }
            }
            column += vectors * S::F32_LANES;
        }
    }
}

impl Checked<'_, false> {
    /// Computes `ROWS` rows by `VECTORS` vectors of the output, and moves `at` below them.
    ///
    /// # Safety
    /// Those rows, and the first lane of each of those vectors, must lie within the output.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        at: &mut Corner,
    ) {
        let View { values, rows, columns } = self.left;
        let lanes = S::F32_LANES;
        let tail = Tail::new(simd, lanes.min(self.width - at.column - (VECTORS - 1) * lanes));
        let left = Operand::input(values);
        let mut starts = [left.place(0); ROWS];
        for start in &mut starts {
            *start = start.wrapping_add(at.run * rows.run_step + at.place * rows.step);
            at.place += 1;
            if at.place == rows.len {
                at.run += 1;
                at.place = 0;
            }
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        // SAFETY: offsets stay within the checked axes, and the tail ends with each row.
        unsafe {
            let mut right = self.right.place(at.column);
            for run in 0..columns.runs {
                let mut offset = run * columns.run_step;
                for _ in 0..columns.len {
                    let factors = load::<S, VECTORS>(simd, self.right, right, tail);
                    for row in 0..ROWS {
                        let value = simd.splat_f32s(left.read(starts[row].add(offset)));
                        for (sum, &factor) in sums[row].iter_mut().zip(&factors) {
                            *sum = simd.mul_add_e_f32s(value, factor, *sum);
                        }
                    }
                    offset += columns.step;
                    right = right.wrapping_add(self.width);
                }
            }
            if let Some((onto, step)) = self.onto {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let from = onto.place((at.row + row) * step + at.column);
                    let terms = load::<S, VECTORS>(simd, onto, from, tail);
                    for (sum, &term) in sums.iter_mut().zip(&terms) {
                        *sum = simd.add_f32s(*sum, term);
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let out = self.out.place((at.row + row) * self.width + at.column);
                for (vector, &sum) in sums.iter().enumerate() {
                    if vector + 1 < VECTORS || tail.lanes == lanes {
                        self.out.write(out.add(vector * lanes), sum);
                    } else {
                        self.out.write_tail(simd, out.add(vector * lanes), tail, sum);
                    }
                }
            }
        }
        at.row += ROWS;
    }
}

/// Reads consecutive vectors, the last of which is `tail`.
///
/// # Safety
/// All that is read must lie within `operand`.
#[inline(always)]
unsafe fn load<S: Simd, const VECTORS: usize>(
    simd: S,
    operand: Operand,
    from: *const f32,
    tail: Tail<S>,
) -> [S::f32s; VECTORS] {
    // SAFETY: the caller's promise.
    unsafe {
        let last = operand.read_tail(simd, from.add((VECTORS - 1) * S::F32_LANES), tail);
        let mut vectors = [last; VECTORS];
        for (index, vector) in vectors[..VECTORS - 1].iter_mut().enumerate() {
            *vector = operand.read(from.add(index * S::F32_LANES));
        }
        vectors
    }
}
