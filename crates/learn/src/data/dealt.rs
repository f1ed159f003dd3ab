//! Rows that are dealt out, so that none is on two devices.

use rand::seq::{SliceRandom, index};
use rand_pcg::Pcg64Mcg;

use super::dirichlet::{log_gammas, pick, proportions};

/// A list of rows for each device: device `d` has `rows[bounds[d]..bounds[d + 1]]`.
#[derive(Clone, Debug)]
pub(super) struct Dealt {
    rows: Vec<u32>,
    bounds: Vec<usize>,
}

impl Default for Dealt {
    fn default() -> Self {
        Self { rows: Vec::new(), bounds: vec![0] }
    }
}

impl<Rows: AsRef<[u32]>> FromIterator<Rows> for Dealt {
    fn from_iter<I: IntoIterator<Item = Rows>>(devices: I) -> Self {
        let mut dealt = Self::default();
        devices.into_iter().for_each(|rows| dealt.push(rows.as_ref()));
        dealt
    }
}

impl Dealt {
    /// Adds the next device.
    pub fn push(&mut self, rows: &[u32]) {
        self.rows.extend(rows);
        self.bounds.push(self.rows.len());
    }

    pub fn of(&self, device: usize) -> &[u32] {
        &self.rows[self.bounds[device]..self.bounds[device + 1]]
    }

    /// Whether no device has a row.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn equally(rows: &[u32], devices: usize) -> Self {
        (0..devices).map(|device| piece(rows, device, devices)).collect()
    }

    /// Cuts `sorted` into equal shards, and gives each device `each` of them.
    pub fn in_shards(sorted: &[u32], each: usize, devices: usize, rng: &mut Pcg64Mcg) -> Self {
        let mut shards: Vec<usize> = (0..each * devices).collect();
        shards.shuffle(rng);
        let rows_of = |own: &[usize]| -> Vec<u32> {
            own.iter().flat_map(|&shard| piece(sorted, shard, shards.len())).copied().collect()
        };
        shards.chunks(each).map(rows_of).collect()
    }

    /// Cuts each class among the devices, so that every row is used and shares differ in size.
    pub fn in_proportions(
        pools: &[Vec<u32>],
        alpha: f64,
        devices: usize,
        rng: &mut Pcg64Mcg,
    ) -> Self {
        let mut shares = vec![Vec::new(); devices];
        pools.iter().for_each(|pool| cut(pool, alpha, &mut shares, rng));
        shares.into_iter().collect()
    }

    /// Gives each device one row, and cuts the rest among them.
    pub fn in_quantities(rows: &[u32], alpha: f64, devices: usize, rng: &mut Pcg64Mcg) -> Self {
        let (firsts, rest) = rows.split_at(devices);
        let mut shares: Vec<_> = firsts.iter().map(|&row| vec![row]).collect();
        cut(rest, alpha, &mut shares, rng);
        shares.into_iter().collect()
    }

    /// Gives each device `each` rows in a mix of classes of its own, from those that are left.
    pub fn in_mixes(
        mut pools: Vec<Vec<u32>>,
        alpha: f64,
        devices: usize,
        each: usize,
        rng: &mut Pcg64Mcg,
    ) -> Self {
        let mix_for = |_device| {
            let mut logs = log_gammas(alpha, pools.len(), rng);
            let mut mix = proportions(&logs);
            let mut rows = Vec::with_capacity(each);
            for _ in 0..each {
                let class = pick(&mix, rng);
                rows.extend(pools[class].pop());
                if pools[class].is_empty() {
                    pools.remove(class);
                    logs.remove(class);
                    mix = proportions(&logs);
                }
            }
            rows
        };
        (0..devices).map(mix_for).collect()
    }

    /// Splits each class equally among the devices that hold it. `None` if one would get no row.
    pub fn among_holders(pools: &[Vec<u32>], holdings: &[Vec<usize>]) -> Option<Self> {
        let mut holders = vec![0; pools.len()];
        holdings.iter().flatten().for_each(|&class| holders[class] += 1);
        let mut served = vec![0; pools.len()];
        let mut next_piece = |&class: &usize| {
            let rows = piece(&pools[class], served[class], holders[class]);
            served[class] += 1;
            (!rows.is_empty()).then_some(rows)
        };
        let rows_of = |own: &Vec<usize>| {
            let pieces: Option<Vec<&[u32]>> = own.iter().map(&mut next_piece).collect();
            pieces.map(|pieces| pieces.concat())
        };
        holdings.iter().map(rows_of).collect()
    }

    /// Gives each device `each` rows, from its classes in turn. `None` if a class runs out.
    pub fn to_holders(
        mut pools: Vec<Vec<u32>>,
        holdings: &[Vec<usize>],
        each: usize,
    ) -> Option<Self> {
        let rows_of = |own: &Vec<usize>| -> Option<Vec<u32>> {
            own.iter().cycle().take(each).map(|&class| pools[class].pop()).collect()
        };
        holdings.iter().map(rows_of).collect()
    }
}

/// A device's `count` classes out of `classes`: the one that its number gives, then others at random.
pub(super) fn holding(
    device: usize,
    count: usize,
    classes: usize,
    rng: &mut Pcg64Mcg,
) -> Vec<usize> {
    let others = index::sample(rng, classes - 1, count - 1).into_iter().map(|other| other + 1);
    [0].into_iter().chain(others).map(|step| (device + step) % classes).collect()
}

/// One of `count` nearly equal pieces.
fn piece(rows: &[u32], index: usize, count: usize) -> &[u32] {
    &rows[index * rows.len() / count..(index + 1) * rows.len() / count]
}

/// Adds all of `pool` to the shares, in proportions drawn from a Dirichlet distribution.
fn cut(pool: &[u32], alpha: f64, shares: &mut [Vec<u32>], rng: &mut Pcg64Mcg) {
    let devices = shares.len();
    let mut start = 0;
    let mut reached = 0.0;
    for (device, share) in proportions(&log_gammas(alpha, devices, rng)).iter().enumerate() {
        reached += share * pool.len() as f64;
        let end = if device + 1 == devices { pool.len() } else { reached.round() as usize };
        shares[device].extend(&pool[start..end]);
        start = end;
    }
}
