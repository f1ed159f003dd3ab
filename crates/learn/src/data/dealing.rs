//! The sizes of a sharing-out: how many devices, and what is kept from training.

use rand::seq::index;

use super::split::evenly_spaced;
use super::{CHOOSING_DEVICES, Error, Result, Split, stream};

/// The most samples that one device may draw.
pub(super) const MAX_SAMPLES: usize = 10_000_000;

/// Among how many devices the training rows are shared out, and what is kept from training.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dealing {
    /// The number of devices.
    pub devices: usize,
    /// Each device's rows, its test rows included. Without it, all the rows are shared out.
    pub samples_per_device: Option<usize>,
    /// The share of each class that goes to no device, and is kept for validation.
    pub validation_share: f64,
    /// The share of each device's rows that it tests on and never trains on.
    pub device_test_share: f64,
    /// The share of devices that never train, and test on all their rows.
    pub held_out_share: f64,
}

impl Dealing {
    pub(super) fn check(&self) -> Result<()> {
        if self.devices == 0 {
            return Err(Error::new("partition", "there are no devices to share the data among"));
        }
        if self.samples_per_device.is_some_and(|each| !(1..=MAX_SAMPLES).contains(&each)) {
            let cause = format!("a device must have 1 to {MAX_SAMPLES} samples");
            return Err(Error::new("samples_per_device", cause));
        }
        for (key, share) in [
            ("validation_share", self.validation_share),
            ("device_test_share", self.device_test_share),
            ("held_out_share", self.held_out_share),
        ] {
            if !(0.0..1.0).contains(&share) {
                return Err(Error::new(key, format!("must be 0 or more and under 1, not {share}")));
            }
        }
        if self.device_test_share > 0.0 && self.samples_per_device == Some(1) {
            let cause = "a device with one sample cannot both train and test";
            return Err(Error::new("device_test_share", cause));
        }
        Ok(())
    }

    /// The validation rows, in ascending order, out of all the rows in order of class.
    pub(super) fn validation(&self, data: &Split, by_class: Vec<u32>) -> Result<Vec<u32>> {
        let all = by_class.len();
        let mut left_in_group = data.groups.as_ref().map(|groups| (&groups.ids, groups.counts()));
        // A group's last row stays, so that its device has one.
        let can_spare = |row: u32| {
            left_in_group.as_mut().is_none_or(|(ids, left)| {
                let left = &mut left[ids[row as usize] as usize];
                *left = left.saturating_sub(1);
                *left > 0
            })
        };
        let (_, mut picked) = evenly_spaced(by_class, self.validation_share, can_spare);
        check_some(picked.len(), all, "training rows", "validation_share")?;
        picked.sort_unstable();
        Ok(picked)
    }

    /// Whether each device is held out; empty if none is.
    pub(super) fn held_out(&self, seed: u64) -> Result<Vec<bool>> {
        if self.held_out_share == 0.0 {
            return Ok(Vec::new());
        }
        let count = (self.held_out_share * self.devices as f64).round() as usize;
        check_some(count, self.devices, "devices", "held_out_share")?;
        let mut held_out = vec![false; self.devices];
        for device in index::sample(&mut stream(seed, CHOOSING_DEVICES), self.devices, count) {
            held_out[device] = true;
        }
        Ok(held_out)
    }
}

/// How many of `rows` are for testing. A share above 0 takes at least one, but never the last.
pub(super) fn test_count(rows: usize, share: f64) -> usize {
    if share == 0.0 || rows < 2 {
        return 0;
    }
    ((share * rows as f64).round() as usize).clamp(1, rows - 1)
}

fn check_some(taken: usize, all: usize, things: &str, key: &'static str) -> Result<()> {
    match taken {
        0 => Err(Error::new(key, format!("is so small that it takes none of the {all} {things}"))),
        _ if taken == all => Err(Error::new(key, format!("takes all of the {all} {things}"))),
        _ => Ok(()),
    }
}
