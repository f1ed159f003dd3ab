//! Shares the training rows out among devices.

use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dealt::{Dealt, holding};
use super::drawn::Drawn;
use super::shares::Layout;
use super::{Column, DEALING, Dealing, Error, Result, Shares, Split, Targets, stream};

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
    /// Each device has exactly this many classes, and a class is split equally among its holders.
    Classes(usize),
    /// Rows at random, in shares whose sizes are drawn from a Dirichlet distribution with this
    /// concentration. The smaller it is, the more they differ.
    Quantity(f64),
}

impl Partition {
    /// The column that [`load_grouped`](super::load_grouped) must set aside for this partition.
    pub fn column(&self) -> Option<&Column> {
        match self {
            Self::Column(column) => Some(column),
            _ => None,
        }
    }

    /// Shares out `data`'s training rows.
    pub fn assign(&self, data: &Split, dealing: Dealing, seed: u64) -> Result<Shares> {
        dealing.check()?;
        let rng = &mut stream(seed, DEALING);
        let mut rows: Vec<u32> = (0..data.train.len() as u32).collect();
        rows.shuffle(rng);
        let mut validation = Vec::new();
        if dealing.validation_share > 0.0 {
            validation = dealing.validation(data, by_class(data, &rows).concat())?;
            rows.retain(|row| validation.binary_search(row).is_err());
        }
        self.check(data, &rows, &dealing)?;
        let layout = match dealing.samples_per_device {
            None => self.deal_all(data, &rows, dealing.devices, rng)?.into(),
            Some(each) => match self.deal_each(data, &rows, dealing.devices, each, rng) {
                Some(dealt) => dealt.into(),
                None => {
                    Layout::Drawn(Drawn::new(self, self.pools(data, &rows), each, &dealing, seed))
                }
            },
        };
        Shares::new(layout, validation, &dealing, seed)
    }

    fn deal_all(
        &self,
        data: &Split,
        rows: &[u32],
        devices: usize,
        rng: &mut Pcg64Mcg,
    ) -> Result<Dealt> {
        let pools = self.pools(data, rows);
        Ok(match *self {
            Self::Iid => Dealt::equally(rows, devices),
            Self::Dirichlet(alpha) => Dealt::in_proportions(&pools, alpha, devices, rng),
            Self::Shards(each) => Dealt::in_shards(&pools.concat(), each, devices, rng),
            Self::Column(_) => pools.into_iter().collect(),
            Self::Quantity(alpha) => Dealt::in_quantities(rows, alpha, devices, rng),
            Self::Classes(count) => {
                let holdings = holdings(devices, count, pools.len(), rng);
                let cause = "a class has fewer rows than there are devices that hold it; \
                             set samples_per_device to reuse them";
                Dealt::among_holders(&pools, &holdings).ok_or(Error::new("partition", cause))?
            }
        })
    }

    /// Deals `each` rows to each device, if there are enough to go round.
    fn deal_each(
        &self,
        data: &Split,
        rows: &[u32],
        devices: usize,
        each: usize,
        rng: &mut Pcg64Mcg,
    ) -> Option<Dealt> {
        let enough = rows.get(..devices.checked_mul(each)?)?;
        let pools = self.pools(data, rows);
        match *self {
            Self::Iid | Self::Shards(_) | Self::Quantity(_) => {
                self.deal_all(data, enough, devices, rng).ok()
            }
            Self::Dirichlet(alpha) => Some(Dealt::in_mixes(pools, alpha, devices, each, rng)),
            Self::Column(_) if devices != pools.len() => None,
            Self::Column(_) => pools.iter().map(|pool| pool.get(..each)).collect(),
            Self::Classes(count) => {
                let holdings = holdings(devices, count, pools.len(), rng);
                Dealt::to_holders(pools, &holdings, each)
            }
        }
    }

    fn check(&self, data: &Split, rows: &[u32], dealing: &Dealing) -> Result<()> {
        let Dealing { devices, samples_per_device: each, .. } = *dealing;
        let samples = each.unwrap_or(rows.len() / devices);
        let groups = data.groups.as_ref().map_or(0, |groups| groups.names.len());
        let classes = || by_class(data, rows).len();
        let cause = match *self {
            Self::Dirichlet(alpha) | Self::Quantity(alpha) if !(1e-6..=1e9).contains(&alpha) => {
                let name = if matches!(self, Self::Quantity(_)) { "quantity" } else { "dirichlet" };
                format!("{name} must be from 1e-6 to 1e9, not {alpha}")
            }
            Self::Column(ref column) if devices < groups || devices > groups && each.is_none() => {
                format!(
                    "column {column} has {groups} values, one for each device, but there are \
                     {devices} devices; set devices.count to {groups}"
                )
            }
            Self::Column(ref column) if groups == 0 => format!("column {column} was not read"),
            _ if samples == 0 => format!(
                "{} training rows are too few for {devices} devices; \
                 set samples_per_device to reuse them",
                rows.len()
            ),
            Self::Shards(shards) if !(1..=samples).contains(&shards) => {
                format!("shards must be from 1 to a device's {samples} samples, not {shards}")
            }
            Self::Classes(count) if !(1..=classes()).contains(&count) => {
                format!("classes must be from 1 to the data's {}, not {count}", classes())
            }
            Self::Classes(count) if count > samples => {
                format!("a device's {samples} samples cannot cover {count} classes")
            }
            _ => return Ok(()),
        };
        Err(Error::new("partition", cause))
    }

    /// `rows` sorted into the kinds that this partition tells apart. No pool is empty.
    fn pools(&self, data: &Split, rows: &[u32]) -> Vec<Vec<u32>> {
        match (self, &data.groups) {
            (Self::Iid | Self::Quantity(_), _) => vec![rows.to_vec()],
            (Self::Column(_), Some(groups)) => by_kind(rows, &groups.ids, groups.names.len()),
            _ => by_class(data, rows),
        }
    }
}

/// `rows` sorted into the classes that occur among them, or into bands of a regression's target.
fn by_class(data: &Split, rows: &[u32]) -> Vec<Vec<u32>> {
    match data.train.targets() {
        Targets::Classes { labels, names } => by_kind(rows, labels, names.len()),
        Targets::Real(values) => {
            let mut ranked = rows.to_vec();
            ranked.sort_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
            let mut bands = vec![0; values.len()];
            for (rank, &row) in ranked.iter().enumerate() {
                bands[row as usize] = (rank * BANDS / ranked.len()) as u32;
            }
            by_kind(rows, &bands, BANDS)
        }
    }
}

fn by_kind(rows: &[u32], kinds: &[u32], count: usize) -> Vec<Vec<u32>> {
    let mut pools = vec![Vec::new(); count];
    rows.iter().for_each(|&row| pools[kinds[row as usize] as usize].push(row));
    pools.retain(|pool| !pool.is_empty());
    pools
}

fn holdings(devices: usize, count: usize, classes: usize, rng: &mut Pcg64Mcg) -> Vec<Vec<usize>> {
    (0..devices).map(|device| holding(device, count, classes, rng)).collect()
}
