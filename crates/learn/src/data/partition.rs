//! Shares the training rows out among devices.

use std::borrow::Cow;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom, index};
use rand_distr::{Distribution, Gamma};
use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Column, DEALING, Error, FIRST_DEVICE, Result, Split, Targets, stream};

/// The most samples that one device may draw.
const MAX_SAMPLES: usize = 10_000_000;

/// Regression targets are cut into this many equal bands, which stand in for classes.
const BANDS: usize = 10;

/// How the training rows are shared out among devices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Partition {
    /// Equal shares, at random.
    #[default]
    Iid,
    /// Each class is shared out in proportions drawn from a Dirichlet distribution with this
    /// concentration. The smaller it is, the fewer classes a device sees.
    Dirichlet(f64),
    /// Rows are sorted by class and cut into equal shards, and each device gets this many.
    Shards(usize),
    /// One device for each value of this column, which is then not a feature.
    Column(Column),
}

/// Each device's rows.
#[derive(Clone, Debug)]
pub struct Shares(Layout);

#[derive(Clone, Debug)]
enum Layout {
    /// No row is on two devices. Device `d` has `rows[bounds[d]..bounds[d + 1]]`.
    Dealt { rows: Vec<u32>, bounds: Vec<usize> },
    /// A fleet that outnumbers the rows stores none: each device's are drawn again when needed.
    Drawn { partition: Partition, pools: Vec<Vec<u32>>, each: usize, seed: u64 },
}

impl Partition {
    /// The column that [`load_grouped`](super::load_grouped) must set aside for this partition.
    pub fn column(&self) -> Option<&Column> {
        match self {
            Self::Column(column) => Some(column),
            _ => None,
        }
    }

    /// Shares out `data`'s training rows: all of them, or `samples_per_device` to each device.
    pub fn assign(
        &self,
        data: &Split,
        devices: usize,
        samples_per_device: Option<usize>,
        seed: u64,
    ) -> Result<Shares> {
        self.check(data, devices, samples_per_device)?;
        let rng = &mut stream(seed, DEALING);
        let mut rows: Vec<u32> = (0..data.train.len() as u32).collect();
        rows.shuffle(rng);
        if let Some(each) = samples_per_device {
            let pools = self.pools(data, &rows);
            let enough = match self {
                Self::Column(_) => devices == pools.len() && pools.iter().all(|p| p.len() >= each),
                _ => devices.saturating_mul(each) <= rows.len(),
            };
            if !enough {
                return Ok(Shares(Layout::Drawn { partition: self.clone(), pools, each, seed }));
            }
            match self {
                Self::Dirichlet(alpha) => return Ok(deal_mixes(pools, *alpha, devices, each, rng)),
                Self::Column(_) => return Ok(Shares::dealt(pools.iter().map(|p| &p[..each]))),
                Self::Iid | Self::Shards(_) => rows.truncate(devices * each),
            }
        }
        Ok(match self {
            Self::Iid => Shares::dealt((0..devices).map(|device| piece(&rows, device, devices))),
            Self::Dirichlet(alpha) => deal_classes(&self.pools(data, &rows), *alpha, devices, rng),
            Self::Shards(each) => {
                deal_shards(&self.pools(data, &rows).concat(), *each, devices, rng)
            }
            Self::Column(_) => Shares::dealt(self.pools(data, &rows)),
        })
    }

    fn check(&self, data: &Split, devices: usize, each: Option<usize>) -> Result<()> {
        if each.is_some_and(|each| !(1..=MAX_SAMPLES).contains(&each)) {
            let cause = format!("a device must have 1 to {MAX_SAMPLES} samples");
            return Err(Error::new("samples_per_device", cause));
        }
        let rows = data.train.len();
        let groups = data.groups.as_ref().map_or(0, |groups| groups.names.len());
        let cause = match *self {
            _ if devices == 0 => "there are no devices to share the data among".to_owned(),
            Self::Dirichlet(alpha) if !(1e-6..=1e9).contains(&alpha) => {
                format!("dirichlet must be from 1e-6 to 1e9, not {alpha}")
            }
            Self::Column(ref column) if devices < groups || devices > groups && each.is_none() => {
                format!(
                    "column {column} has {groups} values, one for each device, but there are \
                     {devices} devices; set devices.count to {groups}"
                )
            }
            Self::Column(ref column) if groups == 0 => format!("column {column} was not read"),
            _ if each.is_none() && rows < devices => format!(
                "{rows} training rows are too few for {devices} devices; \
                 set samples_per_device to reuse them"
            ),
            Self::Shards(shards) if !(1..=each.unwrap_or(rows / devices)).contains(&shards) => {
                let most = each.unwrap_or(rows / devices);
                format!("shards must be from 1 to a device's {most} samples, not {shards}")
            }
            _ => return Ok(()),
        };
        Err(Error::new("partition", cause))
    }

    /// `rows` sorted into the kinds that this partition tells apart. No pool is empty.
    fn pools(&self, data: &Split, rows: &[u32]) -> Vec<Vec<u32>> {
        let sort = |kinds: &[u32], count: usize| {
            let mut pools = vec![Vec::new(); count];
            rows.iter().for_each(|&row| pools[kinds[row as usize] as usize].push(row));
            pools
        };
        let mut pools = match (self, &data.groups, data.train.targets()) {
            (Self::Iid, ..) => vec![rows.to_vec()],
            (Self::Column(_), Some(groups), _) => sort(&groups.ids, groups.names.len()),
            (_, _, Targets::Classes { labels, names }) => sort(labels, names.len()),
            (_, _, Targets::Real(values)) => {
                let mut ranked = rows.to_vec();
                ranked.sort_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
                let mut bands = vec![0; values.len()];
                for (rank, &row) in ranked.iter().enumerate() {
                    bands[row as usize] = (rank * BANDS / ranked.len()) as u32;
                }
                sort(&bands, BANDS)
            }
        };
        pools.retain(|pool| !pool.is_empty());
        pools
    }
}

impl Shares {
    fn dealt(devices: impl IntoIterator<Item = impl AsRef<[u32]>>) -> Self {
        let (mut rows, mut bounds) = (Vec::new(), vec![0]);
        for share in devices {
            rows.extend(share.as_ref());
            bounds.push(rows.len());
        }
        Self(Layout::Dealt { rows, bounds })
    }

    /// How many rows a device has. A Dirichlet partition can leave it none.
    pub fn count(&self, device: usize) -> usize {
        match &self.0 {
            Layout::Dealt { bounds, .. } => bounds[device + 1] - bounds[device],
            Layout::Drawn { each, .. } => *each,
        }
    }

    /// A device's rows of the training set, the same on every call.
    pub fn rows(&self, device: usize) -> Cow<'_, [u32]> {
        match &self.0 {
            Layout::Dealt { rows, bounds } => {
                Cow::Borrowed(&rows[bounds[device]..bounds[device + 1]])
            }
            Layout::Drawn { partition, pools, each, seed } => {
                let rng = &mut stream(*seed, FIRST_DEVICE + device as u64);
                let kinds: Vec<usize> = match *partition {
                    Partition::Iid | Partition::Column(_) => vec![device % pools.len()],
                    Partition::Shards(shards) => {
                        index::sample(rng, pools.len(), shards.min(pools.len())).into_vec()
                    }
                    Partition::Dirichlet(alpha) => {
                        let mix = proportions(&log_gammas(alpha, pools.len(), rng));
                        (0..*each).map(|_| pick(&mix, rng)).collect()
                    }
                };
                let kinds = kinds.iter().cycle().take(*each);
                kinds.map(|&kind| *pools[kind].choose(rng).expect("no pool is empty")).collect()
            }
        }
    }
}

/// One of `count` nearly equal pieces.
fn piece(rows: &[u32], index: usize, count: usize) -> &[u32] {
    &rows[index * rows.len() / count..(index + 1) * rows.len() / count]
}

fn deal_shards(sorted: &[u32], each: usize, devices: usize, rng: &mut Pcg64Mcg) -> Shares {
    let mut shards: Vec<usize> = (0..each * devices).collect();
    shards.shuffle(rng);
    Shares::dealt(shards.chunks(each).map(|own| {
        own.iter()
            .flat_map(|&shard| piece(sorted, shard, shards.len()))
            .copied()
            .collect::<Vec<_>>()
    }))
}

/// Cuts each class among the devices, so that every row is used and shares differ in size.
fn deal_classes(pools: &[Vec<u32>], alpha: f64, devices: usize, rng: &mut Pcg64Mcg) -> Shares {
    let mut shares = vec![Vec::<u32>::new(); devices];
    for pool in pools {
        let (mut start, mut reached) = (0, 0.0);
        for (device, share) in proportions(&log_gammas(alpha, devices, rng)).iter().enumerate() {
            reached += share * pool.len() as f64;
            let end = if device + 1 == devices { pool.len() } else { reached.round() as usize };
            shares[device].extend(&pool[start..end]);
            start = end;
        }
    }
    Shares::dealt(shares)
}

/// Gives each device `each` rows in a mix of classes of its own, from those that are left.
fn deal_mixes(
    mut pools: Vec<Vec<u32>>,
    alpha: f64,
    devices: usize,
    each: usize,
    rng: &mut Pcg64Mcg,
) -> Shares {
    Shares::dealt((0..devices).map(|_| {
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
    }))
}

/// Logarithms of Gamma(alpha) draws, which would themselves underflow when alpha is small.
fn log_gammas(alpha: f64, count: usize, rng: &mut Pcg64Mcg) -> Vec<f64> {
    let gamma = Gamma::new(alpha + 1.0, 1.0).expect("alpha was checked");
    (0..count).map(|_| gamma.sample(rng).ln() + (1.0 - rng.random::<f64>()).ln() / alpha).collect()
}

fn proportions(logs: &[f64]) -> Vec<f64> {
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    let weights = logs.iter().map(|log| (log - largest).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

fn pick(proportions: &[f64], rng: &mut Pcg64Mcg) -> usize {
    let mut left = rng.random::<f64>();
    let found = proportions.iter().position(|share| {
        left -= share;
        left < 0.0
    });
    found.unwrap_or(proportions.len() - 1)
}
