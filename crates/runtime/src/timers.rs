//! The named timers that a node has set and that have yet to fire.

use std::any::type_name;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::random;

/// Up to this many timers are kept in a list, which is smaller and quicker than the maps.
const FEW: usize = 8;

/// A hash of a timer's part, type and value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name(u64);

impl Name {
    #[inline]
    pub fn of<T: Hash>(port: u16, timer: &T) -> Self {
        let mut name = Name(random::mix(random::key(type_name::<T>()), port.into()));
        timer.hash(&mut name);
        name
    }
}

impl Hasher for Name {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0 = random::mix(self.0, u64::from_le_bytes(word));
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Each timer's name with the number of its event. An event whose number is not here is void.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Timers {
    few: SmallVec<[(Name, u64); 1]>,
    many: Option<Box<Many>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Many {
    numbers: BTreeMap<Name, u64>,
    names: BTreeMap<u64, Name>,
}

impl Timers {
    pub fn set(&mut self, name: Name, number: u64) {
        self.cancel(name);
        if self.few.len() < FEW {
            return self.few.push((name, number));
        }
        let many = self.many.get_or_insert_default();
        many.numbers.insert(name, number);
        many.names.insert(number, name);
    }

    pub fn cancel(&mut self, name: Name) {
        self.few.retain(|timer| timer.0 != name);
        if let Some(many) = &mut self.many
            && let Some(number) = many.numbers.remove(&name)
        {
            many.names.remove(&number);
        }
    }

    /// The name of the timer whose event has this number, unless it was cancelled or set again.
    pub fn name_of(&self, number: u64) -> Option<Name> {
        let listed = self.few.iter().find(|timer| timer.1 == number).map(|timer| timer.0);
        listed.or_else(|| self.many.as_ref()?.names.get(&number).copied())
    }

    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && self.many.as_ref().is_none_or(|many| many.names.is_empty())
    }
}
