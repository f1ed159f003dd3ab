//! A pooled convolution's backward pass, over only the outputs that carry gradient.
//!
//! One output in four wins a 2x2 pool, and a ReLU silences about half of those.

use pulp::{Simd, WithSimd};

use super::direct::Direct;
use crate::nn::Shape;
use crate::nn::pool::Pool;
use crate::nn::scratch::{Buffer, LINE};

#[derive(Default)]
pub(super) struct Winners {
    /// By output channel, then kernel row; each row is padded with zeros to whole vectors.
    weights: Buffer,
    /// Laid out like `weights`.
    gradient: Buffer,
    /// Each pool window's offset in the pooled output and in the padded input. They go down the
    /// columns: neighbours in a row add to the same memory, so each would wait for the last.
    windows: Vec<(u32, u32)>,
    /// Each cell's offset from its window's corner.
    cells: Vec<u32>,
    /// The patch offset and gradient of one channel's live outputs.
    live: Vec<(u32, f32)>,
}

/// Floats in a kernel row, then in one that is padded.
fn row_lengths(conv: &Direct) -> (usize, usize) {
    let len = conv.columns * conv.input.channels;
    (len, len.next_multiple_of(LINE))
}

/// Calls `visit` with each weight's index in the layer's layout and in this module's.
fn each_weight(conv: &Direct, mut visit: impl FnMut(usize, usize)) {
    let (len, padded) = row_lengths(conv);
    let channels = conv.output.channels;
    for row in 0..conv.rows {
        // A few taps at a time, so that the lines of both layouts stay in the cache.
        for first in (0..len).step_by(LINE) {
            for channel in 0..channels {
                let ours = (channel * conv.rows + row) * padded;
                for tap in first..len.min(first + LINE) {
                    visit((row * len + tap) * channels + channel, ours + tap);
                }
            }
        }
    }
}

impl Winners {
    /// Starts a batch.
    pub fn begin(&mut self, conv: &Direct, pool: Pool, weights: &[f32]) {
        let len = conv.output.channels * conv.rows * row_lengths(conv).1;
        self.gradient.zeroed(len);
        let own = self.weights.zeroed(len);
        each_weight(conv, |theirs, ours| own[ours] = weights[theirs]);

        let offset = |y, x| (y * conv.pitch() + x * conv.input.channels) as u32;
        let Shape { height, width, channels } = pool.output();
        self.windows.clear();
        for x in 0..width {
            let window =
                |y| (((y * width + x) * channels) as u32, offset(y * pool.rows, x * pool.columns));
            self.windows.extend((0..height).map(window));
        }
        self.cells.clear();
        for y in 0..pool.rows {
            self.cells.extend((0..pool.columns).map(|x| offset(y, x)));
        }
        self.live.resize(self.windows.len(), (0, 0.0));
    }

    /// Adds one sample, spreading the gradient of its `padded` input onto `spread` if given.
    pub fn add(
        &mut self,
        conv: &Direct,
        gradient: &[f32],
        winners: &[u32],
        padded: &[f32],
        mut spread: Option<&mut [f32]>,
    ) {
        let channels = conv.output.channels;
        let len = row_lengths(conv).1;
        for channel in 0..channels {
            let mut count = 0;
            for &(window, corner) in &self.windows {
                let at = window as usize + channel;
                // Always writing and only sometimes advancing avoids an unpredictable branch.
                self.live[count] = (corner + self.cells[winners[at] as usize], gradient[at]);
                count += usize::from(gradient[at] != 0.0);
            }
            let kernel = channel * conv.rows * len..(channel + 1) * conv.rows * len;
            edgetwin_simd::arch().dispatch(Channel {
                live: &self.live[..count],
                weights: &self.weights[kernel.clone()],
                gradient: &mut self.gradient[kernel],
                padded,
                spread: spread.as_deref_mut(),
                len,
                pitch: conv.pitch(),
            });
        }
    }

    /// Writes the batch's weight gradient in the layer's layout.
    pub fn finish(&self, conv: &Direct, gradient: &mut [f32]) {
        let own = &*self.gradient;
        each_weight(conv, |theirs, ours| gradient[theirs] = own[ours]);
    }
}

/// The work of one output channel on one sample.
struct Channel<'a> {
    live: &'a [(u32, f32)],
    weights: &'a [f32],
    gradient: &'a mut [f32],
    padded: &'a [f32],
    spread: Option<&'a mut [f32]>,
    len: usize,
    pitch: usize,
}

impl WithSimd for Channel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for row in 0..self.weights.len() / self.len {
            for start in (0..self.len).step_by(6 * S::F32_LANES) {
                let tap = row * self.len + start;
                let offset = row * self.pitch + start;
                match (self.len - start) / S::F32_LANES {
                    1 => self.strip::<S, 1>(simd, tap, offset),
                    2 => self.strip::<S, 2>(simd, tap, offset),
                    3 => self.strip::<S, 3>(simd, tap, offset),
                    4 => self.strip::<S, 4>(simd, tap, offset),
                    5 => self.strip::<S, 5>(simd, tap, offset),
                    _ => self.strip::<S, 6>(simd, tap, offset),
                }
            }
        }
    }
}

impl Channel<'_> {
    /// Holds `N` vectors of weights and of their gradient in registers while every live output passes.
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(&mut self, simd: S, tap: usize, offset: usize) {
        let len = N * S::F32_LANES;
        let mut sums = [simd.splat_f32s(0.0); N];
        let mut weights = sums;
        let padded = &self.padded[offset..];
        let mut spread = self.spread.as_deref_mut().map(|spread| {
            weights.copy_from_slice(S::as_simd_f32s(&self.weights[tap..][..len]).0);
            &mut spread[offset..][..padded.len()]
        });
        for &(patch, gradient) in self.live {
            let patch = patch as usize..patch as usize + len;
            let inputs = S::as_simd_f32s(&padded[patch.clone()]).0;
            let gradient = simd.splat_f32s(gradient);
            for at in 0..N {
                sums[at] = simd.mul_add_e_f32s(gradient, inputs[at], sums[at]);
            }
            if let Some(spread) = &mut spread {
                let spread = S::as_mut_simd_f32s(&mut spread[patch]).0;
                for at in 0..N {
                    spread[at] = simd.mul_add_e_f32s(gradient, weights[at], spread[at]);
                }
            }
        }
        let totals = S::as_mut_simd_f32s(&mut self.gradient[tap..][..len]).0;
        for at in 0..N {
            totals[at] = simd.add_f32s(totals[at], sums[at]);
        }
    }
}
