//! Finding the moving things near a place without looking at them all.

use std::sync::{Arc, RwLock};

use super::{Point, Track};

/// One grid serves for this long.
const SPELL_S: f64 = 0.1;
/// How far a thing may move in that time and still be filed, as a share of the reach.
const DRIFT: f64 = 0.125;

/// Tracks, with a grid of where they were a moment ago.
pub struct Crowd {
    tracks: Vec<Track>,
    reach_m: f64,
    /// The tracks that are slow enough to be filed, and those that every search must look at.
    filed: Vec<u32>,
    fast: Vec<u32>,
    /// The latest grid that was asked for. It only saves time: no answer depends on it.
    grid: RwLock<Arc<Grid>>,
}

/// The filed tracks at the start of one spell, in order of row and column.
struct Grid {
    spell: f64,
    entries: Vec<((i64, i64), u32, Point)>,
}

impl Crowd {
    /// A crowd in which [`Crowd::near`] looks as far as `reach_m`.
    pub fn new(tracks: Vec<Track>, reach_m: f64) -> Self {
        let slow = |&index: &u32| {
            // The hundredth to spare is for rounding.
            tracks[index as usize].top_speed_mps() * SPELL_S <= 0.99 * DRIFT * reach_m
        };
        let (filed, fast) = (0..tracks.len() as u32).partition(slow);
        let grid = RwLock::new(Arc::new(Grid { spell: f64::NAN, entries: Vec::new() }));
        Crowd { tracks, reach_m, filed, fast, grid }
    }

    /// Where one of them is.
    pub fn at(&self, index: usize, time_s: f64) -> Point {
        self.tracks[index].at(time_s)
    }

    /// Whether two places are within reach of each other.
    pub fn reaches(&self, here: Point, there: Point) -> bool {
        here.distance(there) <= self.reach_m
    }

    /// The index and place of each one within reach of `here`, in order.
    pub fn near(&self, here: Point, time_s: f64) -> impl Iterator<Item = (usize, Point)> {
        let grid = self.grid((time_s / SPELL_S).floor());
        let (row, column) = self.cell(here);
        let mut candidates = self.fast.clone();
        for row in row - 1..=row + 1 {
            let first = grid.entries.partition_point(|entry| entry.0 < (row, column - 1));
            let three =
                grid.entries[first..].iter().take_while(|entry| entry.0 <= (row, column + 1));
            let close = three.filter(|entry| entry.2.distance(here) <= self.cell_m());
            candidates.extend(close.map(|entry| entry.1));
        }
        candidates.sort_unstable();
        let placed = move |index: u32| (index as usize, self.at(index as usize, time_s));
        candidates.into_iter().map(placed).filter(move |near| self.reaches(here, near.1))
    }

    fn cell_m(&self) -> f64 {
        (1.0 + DRIFT) * self.reach_m
    }

    fn cell(&self, place: Point) -> (i64, i64) {
        let step = |metres: f64| i64::from((metres / self.cell_m()).floor() as i32);
        (step(place.y), step(place.x))
    }

    fn grid(&self, spell: f64) -> Arc<Grid> {
        let latest = self.grid.read().expect("no code panics under this lock").clone();
        if latest.spell == spell {
            return latest;
        }
        let entry = |&index: &u32| {
            let place = self.at(index as usize, spell * SPELL_S);
            (self.cell(place), index, place)
        };
        let mut entries: Vec<_> = self.filed.iter().map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        let grid = Arc::new(Grid { spell, entries });
        *self.grid.write().expect("no code panics under this lock") = grid.clone();
        grid
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;
    use crate::mobility::Area;

    #[test]
    fn the_grid_finds_what_a_look_at_everyone_finds() {
        let area = Area { min: Point::new(-150.0, -90.0), max: Point::new(200.0, 120.0) };
        let rng = &mut Pcg64Mcg::seed_from_u64(1);
        let mut tracks: Vec<_> = (0..300)
            .map(|_| {
                let start = area.draw(rng);
                let speed = rng.random_range(0.0..60.0);
                Track::random_waypoint(start, area, speed, 0.3, rng)
            })
            .collect();
        tracks.push(Track::timed(vec![(5.05, area.min), (5.05, Point::default())]));
        for reach_m in [0.0, 3.0, 40.0, 1e4, f64::INFINITY] {
            let crowd = Crowd::new(tracks.clone(), reach_m);
            for _ in 0..200 {
                let here = area.draw(rng);
                let time_s = rng.random_range(0.0..10.0);
                let all = tracks.iter().map(|track| track.at(time_s)).enumerate();
                let near: Vec<_> = all.filter(|(_, at)| at.distance(here) <= reach_m).collect();
                assert_eq!(crowd.near(here, time_s).collect::<Vec<_>>(), near);
            }
        }
    }
}
