//! An endless seeded pattern of times on and off for each device.
//!
//! Time is cut into blocks of eight cycles. Within a block the lengths come in pairs that mirror
//! each other about the middle of their range, in a shuffled order. Each length is uniform, yet
//! every block lasts the same, so the one that holds any moment is found by a division.

use edgetwin_runtime::{Stream, Time, random};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::settings::OnOff;
use crate::scenario::quantity::{Seconds, Spread};

const CYCLES_IN_A_BLOCK: usize = 8;

/// The shortest and the longest that a stretch lasts, in nanoseconds.
#[derive(Clone, Copy)]
struct Lengths {
    least: u64,
    most: u64,
}

impl Lengths {
    fn new(spread: Spread<Seconds>) -> Self {
        Lengths { least: spread.least.time().nanos().max(1), most: spread.most.time().nanos() }
    }

    fn sum_in_a_block(self) -> u64 {
        (self.least + self.most) * (CYCLES_IN_A_BLOCK / 2) as u64
    }

    fn draw_block(self, rng: &mut Stream) -> [u64; CYCLES_IN_A_BLOCK] {
        let mut lengths = [0; CYCLES_IN_A_BLOCK];
        for pair in lengths.chunks_mut(2) {
            pair[0] = rng.random_range(self.least..=self.most);
            pair[1] = self.least + self.most - pair[0];
        }
        lengths.shuffle(rng);
        lengths
    }
}

pub(super) struct Pattern {
    seed: u64,
    on: Lengths,
    off: Lengths,
}

impl Pattern {
    pub fn new(settings: OnOff, seed: u64) -> Self {
        Pattern { seed, on: Lengths::new(settings.on), off: Lengths::new(settings.off) }
    }

    /// Whether a device is on, and when that next changes.
    pub fn at(&self, device: usize, now: Time) -> (bool, Time) {
        let block = self.on.sum_in_a_block() + self.off.sum_in_a_block();
        // Starting at a uniform place in a block makes time zero like any other time.
        let phase =
            random::stream(self.seed, "availability phase", device as u64).random_range(0..block);
        let shifted = now.nanos().saturating_add(phase);
        let key = random::mix(device as u64, shifted / block);
        let rng = &mut random::stream(self.seed, "availability", key);
        let ons = self.on.draw_block(rng);
        let offs = self.off.draw_block(rng);
        let mut into = shifted % block;
        let stretches = ons.into_iter().zip(offs).flat_map(|(on, off)| [(true, on), (false, off)]);
        for (is_on, length) in stretches {
            if into < length {
                return (is_on, now + Time::from_nanos(length - into));
            }
            into -= length;
        }
        unreachable!("the stretches fill their block")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern() -> Pattern {
        Pattern::new(OnOff { on: Spread::of("10..60 s"), off: Spread::of("5..30 s") }, 1)
    }

    #[test]
    fn stretches_alternate_with_uniform_lengths_and_any_moment_finds_its_own() {
        let pattern = pattern();
        let (mut was_on, mut from) = pattern.at(3, Time::ZERO);
        let mut ons_s = Vec::new();
        while ons_s.len() < 20_000 {
            let (is_on, until) = pattern.at(3, from);
            let length_s = (until - from).secs();
            assert_ne!(is_on, was_on);
            assert!(if is_on { 10.0..=60.0 } else { 5.0..=30.0 }.contains(&length_s));
            assert_eq!(pattern.at(3, until - Time::from_nanos(1)), (is_on, until));
            ons_s.extend(is_on.then_some(length_s));
            was_on = is_on;
            from = until;
        }
        let short = ons_s.iter().filter(|&&length_s| length_s < 20.0).count();
        assert!((short as f64 / 20_000.0 - 0.2).abs() < 0.015, "{short}");
    }

    #[test]
    fn the_fleet_starts_in_its_stationary_state() {
        // Renewal theory: a share E[on] / (E[on] + E[off]) is on, with E[on²] / 2 E[on] left to go.
        let pattern = pattern();
        let states = (0..60_000).map(|device| pattern.at(device, Time::ZERO));
        let left_s: Vec<f64> = states.filter(|state| state.0).map(|state| state.1.secs()).collect();
        assert!((left_s.len() as f64 / 60_000.0 - 35.0 / 52.5).abs() < 0.01);
        let mean_square = 35.0 * 35.0 + 50.0 * 50.0 / 12.0;
        let mean_s = left_s.iter().sum::<f64>() / left_s.len() as f64;
        assert!((mean_s - mean_square / 70.0).abs() < 0.4, "{mean_s}");
    }
}
