//! Ray casting for all of a lidar's beams at once, in branch-free loops that the compiler vectorises.

use std::array::from_fn;
use std::f32::consts::TAU;
use std::sync::LazyLock;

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

/// The true distance along each beam to the first surface; 0 or less from inside an obstacle.
#[inline(always)]
pub(super) fn scan(arena: &Arena, from: Point, heading: f32, time_s: f32) -> [f32; BEAMS] {
    let (sin, cos) = heading.sin_cos();
    let [fan_sin, fan_cos] = &*FAN;
    let dx: [f32; BEAMS] = from_fn(|beam| cos * fan_cos[beam] - sin * fan_sin[beam]);
    let dy: [f32; BEAMS] = from_fn(|beam| sin * fan_cos[beam] + cos * fan_sin[beam]);
    // The tiny term keeps a beam along an axis from multiplying 0 by infinity.
    let per_x: [f32; BEAMS] = from_fn(|beam| 1.0 / (dx[beam] + 1e-20));
    let per_y: [f32; BEAMS] = from_fn(|beam| 1.0 / (dy[beam] + 1e-20));

    // Where a beam enters and leaves a rectangle.
    let crossing = |centre: Point, size: Point, beam: usize| {
        let (x, y) = ((centre[0] - from[0]) * per_x[beam], (centre[1] - from[1]) * per_y[beam]);
        let (half_x, half_y) =
            (0.5 * size[0] * per_x[beam].abs(), 0.5 * size[1] * per_y[beam].abs());
        (most(x - half_x, y - half_y), least(x + half_x, y + half_y))
    };

    let mut ranges: [f32; BEAMS] = from_fn(|beam| crossing([0.0, 0.0], arena.size_m, beam).1);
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
