//! 3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) (Lavin and Gray 2016).
//!
//! A tile of 4x4 outputs takes 36 multiplications for each pair of channels, in place of 144. Tiles
//! and kernels are each expanded to 36 planes, each plane is one matrix product, and the results
//! are contracted to pixels. The backward pass is the transpose of the same steps.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{Conv, Pass, Workspace, transpose};
use crate::nn::Shape;
use crate::nn::matrix::{Onto, View, product};
use crate::nn::scratch::{Buffer, LINE};
use crate::nn::vector::prefetch;

/// The side of a tile of outputs.
const TILE: usize = 4;
/// The points at which polynomials are evaluated: 0, ±`NEAR`, ±`FAR` and infinity.
const POINTS: usize = 6;
const PLANES: usize = POINTS * POINTS;
// These round less than the usual 1 and 2.
const NEAR: f32 = 0.75;
const FAR: f32 = 1.5;

/// The rows of a transform of `N` values for 0, `NEAR`, `FAR` and infinity. The row for a negative
/// point is that of the positive one, with the odd columns negated.
const fn basis<const N: usize>() -> [[f32; POINTS]; 4] {
    let near = NEAR * NEAR;
    let far = FAR * FAR;
    let at_near = 0.5 / (near * (near - far));
    let at_far = 0.5 / (far * (far - near));
    match N {
        // Kernels: the powers of each point, over the product of its distances from the others.
        3 => [
            [1.0 / (near * far), 0.0, 0.0, 0.0, 0.0, 0.0],
            [at_near, at_near * NEAR, at_near * near, 0.0, 0.0, 0.0],
            [at_far, at_far * FAR, at_far * far, 0.0, 0.0, 0.0],
            [0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        ],
        // Outputs: the powers of each point.
        TILE => [
            [1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
            [1.0, NEAR, near, near * NEAR, 0.0, 0.0],
            [1.0, FAR, far, far * FAR, 0.0, 0.0],
            [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        ],
        // Inputs: the coefficients of the polynomial whose roots are the other points.
        _ => [
            [near * far, 0.0, -near - far, 0.0, 1.0, 0.0],
            [0.0, -NEAR * far, -far, NEAR, 1.0, 0.0],
            [0.0, -FAR * near, -near, FAR, 1.0, 0.0],
            [0.0, near * far, 0.0, -near - far, 0.0, 1.0],
        ],
    }
}

/// Whether this method computes a convolution of stride 1, and does so quickest.
pub(super) fn suits(conv: &Conv) -> bool {
    let Shape { height, width, channels } = conv.output;
    let tiles = height.div_ceil(TILE) * width.div_ceil(TILE);
    (conv.geometry.down.extent, conv.geometry.across.extent) == (3, 3)
        && conv.input.channels.is_multiple_of(LINE)
        && channels.is_multiple_of(LINE)
        // The tiles are at least half full, and enough to repay expanding the weights.
        && 2 * height * width >= tiles * TILE * TILE
        && conv.input.channels * channels <= (tiles << 14).min(1 << 18)
}

/// A batch of images, cut into tiles that start `TILE` pixels apart.
#[derive(Clone, Copy)]
struct Tiling {
    shape: Shape,
    /// How far the first tile starts above and to the left of its image.
    margin: (usize, usize),
    down: usize,
    across: usize,
}

impl Tiling {
    fn outputs(conv: &Conv) -> Self {
        let shape = conv.output;
        let down = shape.height.div_ceil(TILE);
        Self { shape, margin: (0, 0), down, across: shape.width.div_ceil(TILE) }
    }

    fn inputs(conv: &Conv) -> Self {
        let margin = (conv.geometry.down.margin, conv.geometry.across.margin);
        Self { shape: conv.input, margin, ..Self::outputs(conv) }
    }

    /// The weights are one tile, with a channel for each pair of channels.
    fn weights(conv: &Conv) -> Self {
        let shape = Shape::image(3, 3, conv.input.channels * conv.output.channels);
        Self { shape, margin: (0, 0), down: 1, across: 1 }
    }

    /// The tiles of a batch of `len` floats, a few at a time so that their planes stay in the cache.
    fn blocks(self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let tiles = len / self.shape.size() * self.down * self.across;
        // With more channels, more tiles must share each reading of the weights.
        let most = (2 * self.shape.channels).clamp(32, 128);
        let size = tiles.div_ceil(tiles.div_ceil(most));
        (0..tiles).step_by(size).map(move |first| first..tiles.min(first + size))
    }

    /// The floats of the images that the first `tiles` tiles touch.
    fn reach(self, tiles: usize) -> usize {
        tiles.div_ceil(self.down * self.across) * self.shape.size()
    }

    /// Room for the planes of some tiles. Each has a row for each tile, and then a spare line,
    /// without which they would all fall in the same sets of the cache.
    fn planes(self, tiles: usize, room: &mut Buffer) -> &mut [f32] {
        room.sized(PLANES * (tiles * self.shape.channels + LINE))
    }

    /// Transforms tiles of `N` by `N` pixels to planes.
    fn expand<'a, const N: usize>(
        self,
        images: &[f32],
        tiles: Range<usize>,
        room: &'a mut Buffer,
    ) -> &'a mut [f32] {
        let planes = self.planes(tiles.len(), room);
        edgetwin_simd::arch().dispatch(Expand::<N> { tiling: self, tiles, images, planes });
        planes
    }

    /// The transpose of [`expand`](Self::expand). The tiles are added to `images` if `ADDS`.
    fn contract<const N: usize, const ADDS: bool>(
        self,
        planes: &[f32],
        tiles: Range<usize>,
        images: &mut [f32],
    ) {
        edgetwin_simd::arch().dispatch(Contract::<N, ADDS> { tiling: self, tiles, planes, images });
    }

    /// Where a tile lies, in units of vectors of which a pixel has `vectors`.
    #[inline(always)]
    fn locate(self, tile: usize, vectors: usize) -> Corner {
        let band = tile as u32 / self.across as u32;
        let sample = (band / self.down as u32) as usize;
        let top = (band as usize - sample * self.down) * TILE;
        let left = (tile - band as usize * self.across) * TILE;
        let pitch = self.shape.width * vectors;
        Corner {
            image: sample * self.shape.height * pitch,
            top: top.wrapping_sub(self.margin.0),
            left: left.wrapping_sub(self.margin.1).wrapping_mul(vectors),
            height: self.shape.height,
            pitch,
        }
    }

    /// The rows of `images` from that of one tile's outputs to that of another's.
    fn between(self, images: &[f32], tiles: Range<usize>) -> &[f32] {
        let start = |tile| {
            let corner = self.locate(tile, self.shape.channels);
            let row = corner.top.wrapping_add(2 * self.margin.0).min(corner.height);
            images.len().min(corner.image + row * corner.pitch)
        };
        &images[start(tiles.start)..start(tiles.end)]
    }
}

/// A tile's first pixel. Above or left of the image, its place wraps around to a huge number.
struct Corner {
    image: usize,
    top: usize,
    left: usize,
    height: usize,
    pitch: usize,
}

impl Corner {
    /// The image's row under this row of the tile, which is empty off the image.
    #[inline(always)]
    fn row(&self, row: usize) -> Range<usize> {
        let y = self.top.wrapping_add(row);
        if y >= self.height {
            return 0..0;
        }
        self.image + y * self.pitch..self.image + (y + 1) * self.pitch
    }
}

/// Runs `$body` for each `$index` under `$count`, with no loop, so that arrays stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:block) => {
        unrolled!(@each [0 1 2 3 4 5] $index, $count, $body)
    };
    (@each [$($value:literal)*] $index:ident, $count:expr, $body:block) => {
        $(let $index: usize = $value;
        if $index < $count $body)*
    };
}

fn each_plane(planes: &[f32]) -> impl Iterator<Item = &[f32]> {
    planes.chunks_exact(planes.len() / PLANES).map(|plane| &plane[..plane.len() - LINE])
}

/// Multiplies each plane of `left`, as `view` reads it, by the same plane of `right`. Meanwhile the
/// memory is idle, so what is `wanted` next is brought into the cache.
fn multiply<'a>(
    out: &mut [f32],
    onto: Onto,
    left: &'a [f32],
    view: impl Fn(&'a [f32]) -> View<'a>,
    right: &[f32],
    wanted: [&[f32]; 2],
) {
    let len = out.len() / PLANES;
    let mut wanted = wanted.map(|values| values.chunks(values.len() / PLANES + 1));
    for ((out, left), right) in out.chunks_mut(len).zip(each_plane(left)).zip(each_plane(right)) {
        wanted.iter_mut().filter_map(Iterator::next).for_each(prefetch);
        let left = view(left);
        product(&mut out[..len - LINE], onto, left, right, right.len() / left.columns.count());
    }
}

pub(super) fn forward(
    conv: &Conv,
    weights: &[f32],
    bias: &[f32],
    inputs: &[f32],
    outputs: &mut [f32],
    work: &mut Workspace,
) {
    let from = Tiling::inputs(conv);
    let to = Tiling::outputs(conv);
    let weights = Tiling::weights(conv).expand::<3>(weights, 0..1, &mut work.weights);
    let [tiles, results, _] = &mut work.matrices;
    for block in from.blocks(inputs.len()) {
        let tiles = from.expand::<POINTS>(inputs, block.clone(), tiles);
        let results = to.planes(block.len(), results);
        let rows = |plane| View::row_major(plane, block.len(), conv.input.channels);
        let next = block.end..block.end + block.len();
        let wanted = [to.between(outputs, block.clone()), from.between(inputs, next)];
        multiply(results, Onto::Zero, tiles, rows, weights, wanted);
        if conv.has_bias {
            let fresh = &mut outputs[to.reach(block.start)..to.reach(block.end)];
            fresh.chunks_exact_mut(bias.len()).for_each(|pixel| pixel.copy_from_slice(bias));
            to.contract::<TILE, true>(results, block, outputs);
        } else {
            to.contract::<TILE, false>(results, block, outputs);
        }
    }
}

pub(super) fn backward(conv: &Conv, weights: &[f32], mut pass: Pass, work: &mut Workspace) {
    let from = Tiling::inputs(conv);
    let to = Tiling::outputs(conv);
    let kernel = Tiling::weights(conv);
    let inputs = conv.input.channels;
    let outputs = conv.output.channels;
    let [tiles, slopes, sums] = &mut work.matrices;
    let cells = sums.sized(weights.len()).chunks_exact_mut(inputs * outputs);
    for (cell, to) in weights.chunks_exact(inputs * outputs).zip(cells) {
        transpose(cell, outputs, to);
    }
    let transposed = kernel.expand::<3>(sums, 0..1, &mut work.weights);
    let sums = kernel.planes(1, sums);
    for block in from.blocks(pass.inputs.len()) {
        let slopes = to.expand::<TILE>(pass.gradient, block.clone(), slopes);
        let tiles = from.expand::<POINTS>(pass.inputs, block.clone(), tiles);
        let onto = if block.start == 0 { Onto::Zero } else { Onto::Output };
        let columns = |plane| View::row_major(plane, block.len(), inputs).transposed();
        let next = block.end..block.end + block.len();
        let wanted = [from.between(pass.inputs, next.clone()), &[]];
        multiply(sums, onto, tiles, columns, slopes, wanted);
        let Some(upstream) = &mut pass.upstream else { continue };
        let rows = |plane| View::row_major(plane, block.len(), outputs);
        let wanted = [from.between(upstream, block.clone()), to.between(pass.gradient, next)];
        multiply(tiles, Onto::Zero, slopes, rows, transposed, wanted);
        if let Onto::Zero = pass.onto {
            upstream[from.reach(block.start)..from.reach(block.end)].fill(0.0);
        }
        from.contract::<POINTS, true>(tiles, block, upstream);
    }
    kernel.contract::<3, false>(sums, 0..1, &mut work.gradient[..weights.len()]);
}

struct Expand<'a, const N: usize> {
    tiling: Tiling,
    tiles: Range<usize>,
    images: &'a [f32],
    planes: &'a mut [f32],
}

impl<const N: usize> WithSimd for Expand<'_, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let zero = simd.splat_f32s(0.0);
        let vectors = self.tiling.shape.channels / S::F32_LANES;
        let images = S::as_simd_f32s(self.images).0;
        let planes = S::as_mut_simd_f32s(self.planes).0;
        let plane = planes.len() / PLANES;
        for (index, tile) in self.tiles.enumerate() {
            let corner = self.tiling.locate(tile, vectors);
            for vector in 0..vectors {
                let left = corner.left.wrapping_add(vector);
                let mut half = [[zero; POINTS]; N];
                unrolled!(row < N => {
                    let line = &images[corner.row(row)];
                    let mut pixels = [zero; N];
                    unrolled!(column < N => {
                        if let Some(pixel) = line.get(left.wrapping_add(column * vectors)) {
                            pixels[column] = *pixel;
                        }
                    });
                    half[row] = evaluate(simd, pixels);
                });
                let first = index * vectors + vector;
                unrolled!(point < POINTS => {
                    let mut column = [zero; N];
                    unrolled!(row < N => { column[row] = half[row][point]; });
                    let values = evaluate(simd, column);
                    unrolled!(row < POINTS => { planes[first + (point * POINTS + row) * plane] = values[row]; });
                });
            }
        }
    }
}

struct Contract<'a, const N: usize, const ADDS: bool> {
    tiling: Tiling,
    tiles: Range<usize>,
    planes: &'a [f32],
    images: &'a mut [f32],
}

impl<const N: usize, const ADDS: bool> WithSimd for Contract<'_, N, ADDS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let zero = simd.splat_f32s(0.0);
        let vectors = self.tiling.shape.channels / S::F32_LANES;
        let images = S::as_mut_simd_f32s(self.images).0;
        let planes = S::as_simd_f32s(self.planes).0;
        let plane = planes.len() / PLANES;
        for (index, tile) in self.tiles.enumerate() {
            let corner = self.tiling.locate(tile, vectors);
            for vector in 0..vectors {
                let mut half = [[zero; POINTS]; N];
                let left = corner.left.wrapping_add(vector);
                let first = index * vectors + vector;
                unrolled!(point < POINTS => {
                    let mut column = [zero; POINTS];
                    unrolled!(row < POINTS => { column[row] = planes[first + (point * POINTS + row) * plane]; });
                    let values = interpolate::<S, N>(simd, column);
                    unrolled!(row < N => { half[row][point] = values[row]; });
                });
                unrolled!(row < N => {
                    let line = &mut images[corner.row(row)];
                    let values = interpolate::<S, N>(simd, half[row]);
                    unrolled!(column < N => {
                        if let Some(pixel) = line.get_mut(left.wrapping_add(column * vectors)) {
                            *pixel = if ADDS { simd.add_f32s(*pixel, values[column]) } else { values[column] };
                        }
                    });
                });
            }
        }
    }
}

/// Transforms `N` values to one for each point.
#[inline(always)]
fn evaluate<S: Simd, const N: usize>(simd: S, values: [S::f32s; N]) -> [S::f32s; POINTS] {
    let [zero, near, far, infinity] = const { basis::<N>() };
    let at_near = [weigh(simd, near, values, 0), weigh(simd, near, values, 1)];
    let at_far = [weigh(simd, far, values, 0), weigh(simd, far, values, 1)];
    [
        weigh(simd, zero, values, 0),
        simd.add_f32s(at_near[0], at_near[1]),
        simd.sub_f32s(at_near[0], at_near[1]),
        simd.add_f32s(at_far[0], at_far[1]),
        simd.sub_f32s(at_far[0], at_far[1]),
        weigh(simd, infinity, values, (N - 1) % 2),
    ]
}

/// The transpose of [`evaluate`].
#[inline(always)]
fn interpolate<S: Simd, const N: usize>(simd: S, points: [S::f32s; POINTS]) -> [S::f32s; N] {
    let [zero, near, far, infinity] = const { basis::<N>() };
    let at_near = [simd.add_f32s(points[1], points[2]), simd.sub_f32s(points[1], points[2])];
    let at_far = [simd.add_f32s(points[3], points[4]), simd.sub_f32s(points[3], points[4])];
    let mut values = [points[0]; N];
    for (at, value) in values.iter_mut().enumerate() {
        let mut sum = None;
        sum = add_term(simd, sum, zero[at], points[0]);
        sum = add_term(simd, sum, infinity[at], points[5]);
        sum = add_term(simd, sum, near[at], at_near[at % 2]);
        sum = add_term(simd, sum, far[at], at_far[at % 2]);
        *value = sum.expect("no column of a basis is empty");
    }
    values
}

/// The weighted sum of the even values, or of the odd ones.
#[inline(always)]
fn weigh<S: Simd, const N: usize>(
    simd: S,
    factors: [f32; POINTS],
    values: [S::f32s; N],
    parity: usize,
) -> S::f32s {
    let mut sum = None;
    for at in (0..N).rev() {
        if at % 2 == parity {
            sum = add_term(simd, sum, factors[at], values[at]);
        }
    }
    sum.expect("no half of a row of a basis is empty")
}

/// `factor` is a constant once this is inlined, so zeros and ones cost nothing.
#[inline(always)]
fn add_term<S: Simd>(
    simd: S,
    sum: Option<S::f32s>,
    factor: f32,
    value: S::f32s,
) -> Option<S::f32s> {
    match sum {
        _ if factor == 0.0 => sum,
        None => Some(simd.mul_f32s(simd.splat_f32s(factor), value)),
        Some(sum) => Some(simd.mul_add_e_f32s(simd.splat_f32s(factor), value, sum)),
    }
}
