//! Rows for a fleet that outnumbers them. None is stored: a device's are drawn again when needed.

use std::ops::Range;

use rand::seq::{IndexedRandom, index};
use rand_pcg::Pcg64Mcg;

use super::dealing::{MAX_SAMPLES, test_count};
use super::dealt::holding;
use super::dirichlet::{log_gamma, log_gammas, pick, proportions};
use super::{Dealing, FIRST_DEVICE, Partition, stream};

#[derive(Clone, Debug)]
pub(super) struct Drawn {
    partition: Partition,
    /// The rows of each kind that the partition tells apart. No pool is empty.
    training_pools: Vec<Vec<u32>>,
    /// The rows of each kind on which no device trains.
    test_pools: Vec<Vec<u32>>,
    each: usize,
    test_share: f64,
    seed: u64,
}

impl Drawn {
    /// Each pool's rows must be in a random order.
    pub fn new(
        partition: &Partition,
        mut pools: Vec<Vec<u32>>,
        each: usize,
        dealing: &Dealing,
        seed: u64,
    ) -> Self {
        let test_share = dealing.device_test_share;
        let untrained = test_share + (1.0 - test_share) * dealing.held_out_share;
        let set_aside =
            |pool: &mut Vec<u32>| pool.split_off(pool.len() - test_count(pool.len(), untrained));
        let test_pools = pools.iter_mut().map(set_aside).collect();
        let partition = partition.clone();
        Self { partition, training_pools: pools, test_pools, each, test_share, seed }
    }

    /// The number of training rows of a device that trains.
    pub fn count(&self, device: usize) -> usize {
        let size = self.size(device);
        size - test_count(size, self.test_share)
    }

    pub fn rows(&self, device: usize) -> Vec<u32> {
        self.draw(device, &self.training_pools, 0..self.count(device))
    }

    pub fn test_rows(&self, device: usize, held_out: bool) -> Vec<u32> {
        let first = if held_out { 0 } else { self.count(device) };
        self.draw(device, &self.test_pools, first..self.size(device))
    }

    /// The number of a device's training rows and test rows together.
    fn size(&self, device: usize) -> usize {
        let Partition::Quantity(alpha) = self.partition else { return self.each };
        // In a large fleet, a device's Dirichlet share is a Gamma draw over that draw's mean.
        let relative = log_gamma(alpha, &mut self.stream_of(device)).exp() / alpha;
        1 + (((self.each - 1) as f64 * relative).round() as usize).min(MAX_SAMPLES - 1)
    }

    /// The device's rows at these places among its own. An empty pool gives none.
    fn draw(&self, device: usize, pools: &[Vec<u32>], places: Range<usize>) -> Vec<u32> {
        let rng = &mut self.stream_of(device);
        let kinds = self.kinds(device, rng);
        let kinds = kinds.iter().cycle().take(places.end).skip(places.start);
        let mut rows = Vec::with_capacity(places.len());
        rows.extend(kinds.filter_map(|&kind| pools[kind].choose(rng)));
        rows
    }

    /// The kinds that a device's rows take in turn.
    fn kinds(&self, device: usize, rng: &mut Pcg64Mcg) -> Vec<usize> {
        let kinds = self.training_pools.len();
        match self.partition {
            Partition::Iid | Partition::Column(_) => vec![device % kinds],
            Partition::Quantity(alpha) => {
                // Passes over the draws that set the device's size.
                log_gamma(alpha, rng);
                vec![0]
            }
            Partition::Shards(shards) => index::sample(rng, kinds, shards.min(kinds)).into_vec(),
            Partition::Classes(count) => holding(device, count, kinds, rng),
            Partition::Dirichlet(alpha) => {
                let mix = proportions(&log_gammas(alpha, kinds, rng));
                (0..self.each).map(|_| pick(&mix, rng)).collect()
            }
        }
    }

    fn stream_of(&self, device: usize) -> Pcg64Mcg {
        stream(self.seed, FIRST_DEVICE + device as u64)
    }
}
