//! Ray casting for all of a lidar's beams at once, in branch-free loops that the compiler vectorises.

use std::array::from_fn;
use std::f32::consts::TAU;
use std::sync::LazyLock;

use pulp::{Simd, WithSimd};

use super::{Arena, Point};

/// Beams in a scan: the first looks ahead, and the rest follow anticlockwise.
pub const BEAMS: usize = 24;

/// The sine and cosine of each beam's angle from the heading.
static FAN: LazyLock<[[f32; BEAMS]; 2]> = LazyLock::new(|| {
    [f32::sin, f32::cos].map(|part| from_fn(|beam| part(TAU * beam as f32 / BEAMS as f32)))
});

// `f32::min` and `max` treat NaN specially, which takes three instructions in place of one.
#[inline(always)]
pub(super) fn least(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
pub(super) fn most(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// The value that `pick` prefers, by a tree of comparisons that runs in vectors.
#[inline(always)]
pub(super) fn extreme(values: [f32; BEAMS], pick: fn(f32, f32) -> f32) -> f32 {
    let eight: [f32; 8] = from_fn(|i| pick(pick(values[i], values[i + 8]), values[i + 16]));
    let four: [f32; 4] = from_fn(|i| pick(eight[i], eight[i + 4]));
    pick(pick(four[0], four[2]), pick(four[1], four[3]))
}

/// Finds the true distance along each beam to the first surface; 0 or less from inside an obstacle.
pub(super) struct Scan<'a> {
    pub arena: &'a Arena,
    pub from: Point,
    pub heading: f32,
    pub time_s: f32,
}

impl WithSimd for Scan<'_> {
    type Output = [f32; BEAMS];

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> [f32; BEAMS] {
        scan(self.arena, self.from, self.heading, self.time_s)
    }
}

#[inline(always)]
pub(super) fn scan(arena: &Arena, from: Point, heading: f32, time_s: f32) -> [f32; BEAMS] {
    let (sin, cos) = heading.sin_cos();
    let [fan_sin, fan_cos] = &*FAN;
    let [mut dx, mut dy, mut per_x, mut per_y, mut ranges] = [[0.0; BEAMS]; 5];
    for beam in 0..BEAMS {
        dx[beam] = cos * fan_cos[beam] - sin * fan_sin[beam];
        dy[beam] = sin * fan_cos[beam] + cos * fan_sin[beam];
        // The tiny term keeps a beam along an axis from multiplying 0 by infinity.
        (per_x[beam], per_y[beam]) = (1.0 / (dx[beam] + 1e-20), 1.0 / (dy[beam] + 1e-20));
    }

    // Where a beam enters and leaves a rectangle.
    let crossing = |centre: Point, size: Point, beam: usize| {
        let (x, y) = ((centre[0] - from[0]) * per_x[beam], (centre[1] - from[1]) * per_y[beam]);
        let (half_x, half_y) =
            (0.5 * size[0] * per_x[beam].abs(), 0.5 * size[1] * per_y[beam].abs());
        (most(x - half_x, y - half_y), least(x + half_x, y + half_y))
    };

    for (beam, range) in ranges.iter_mut().enumerate() {
        *range = crossing([0.0, 0.0], arena.size_m, beam).1;
    }
    for wall in &arena.walls {
        for (beam, range) in ranges.iter_mut().enumerate() {
            let (enters, leaves) = crossing(wall.centre_m, wall.size_m, beam);
            *range = least(*range, if leaves > most(enters, 0.0) { enters } else { f32::MAX });
        }
    }
    for pole in &arena.poles {
        let centre = pole.centre_at(time_s);
        let (x, y) = (centre[0] - from[0], centre[1] - from[1]);
        let tangent_squared = x * x + y * y - pole.radius_m * pole.radius_m;
        for (beam, range) in ranges.iter_mut().enumerate() {
            let along = x * dx[beam] + y * dy[beam];
            let half_chord = most(along * along - tangent_squared, 0.0).sqrt();
            let hits = least(half_chord, along + half_chord) > 0.0;
            *range = least(*range, if hits { along - half_chord } else { f32::MAX });
        }
    }
    ranges
}
