//! Values whose size in memory is not their size on the wire.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{self, Mode};

/// An immutable value made during the run, such as a model's weights.
///
/// Cloning is free. On the wire it costs its full size each time; a snapshot stores it once.
pub struct Shared<T>(Holder<T>);

enum Holder<T> {
    Direct(Arc<Contents<T>>),
    /// With a count of references of its own.
    #[expect(clippy::redundant_allocation, reason = "the second count is the purpose")]
    Apart(Arc<Arc<Contents<T>>>),
}

struct Contents<T> {
    value: T,
    bytes: OnceLock<u64>,
    hash: OnceLock<[u8; 32]>,
}

impl<T> Contents<T> {
    fn new(value: T) -> Arc<Self> {
        Arc::new(Contents { value, bytes: OnceLock::new(), hash: OnceLock::new() })
    }
}

impl<T> Shared<T> {
    /// Shares `value`.
    pub fn new(value: T) -> Self {
        Shared(Holder::Direct(Contents::new(value)))
    }

    /// A clone whose own clones are counted apart from this one's. Agents that each pass a value
    /// on to many others take one, so that their threads do not queue for the same count.
    pub fn apart(&self) -> Self {
        Shared(Holder::Apart(Arc::new(self.contents().clone())))
    }

    fn contents(&self) -> &Arc<Contents<T>> {
        match &self.0 {
            Holder::Direct(contents) => contents,
            Holder::Apart(contents) => contents,
        }
    }
}

impl<T: Clone> Shared<T> {
    /// The value to change: in place if this is its only holder, and otherwise a copy.
    pub fn make_mut(&mut self) -> &mut T {
        if !matches!(&self.0, Holder::Direct(contents) if Arc::strong_count(contents) == 1) {
            *self = Shared::new(T::clone(self));
        }
        let Holder::Direct(contents) = &mut self.0 else { unreachable!("just made direct") };
        let contents = Arc::get_mut(contents).expect("just made the only holder");
        contents.bytes = OnceLock::new();
        contents.hash = OnceLock::new();
        &mut contents.value
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(match &self.0 {
            Holder::Direct(contents) => Holder::Direct(contents.clone()),
            Holder::Apart(contents) => Holder::Apart(contents.clone()),
        })
    }
}

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Shared::new(T::default())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.contents().value
    }
}

impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl<T: Serialize + Send + Sync + 'static> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Contents { value, bytes, hash } = &**self.contents();
        match codec::mode() {
            Mode::Plain | Mode::Wire => value.serialize(serializer),
            Mode::Measure => {
                codec::declare(*bytes.get_or_init(|| codec::wire_bytes(value)), serializer)
            }
            Mode::Digest => hash
                .get_or_init(|| blake3::hash(&codec::encode(value)).into())
                .serialize(serializer),
            Mode::Snapshot => codec::store_once(self.contents().clone(), value, serializer),
        }
    }
}

impl<'de, T: DeserializeOwned + Send + Sync + 'static> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match codec::mode() {
            Mode::Snapshot => {
                codec::load_once(deserializer, Contents::new).map(Holder::Direct).map(Shared)
            }
            _ => T::deserialize(deserializer).map(Shared::new),
        }
    }
}

/// A part of a job's output that stays on the node that ran the job, such as a trainer's own state.
///
/// Snapshots keep it. It takes no bytes on the wire, so another node must not read it: under
/// [`Options::encode_messages`](crate::Options::encode_messages) that node gets the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Local<T>(pub T);

impl<T: Serialize> Serialize for Local<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match codec::mode() {
            Mode::Measure | Mode::Wire => serializer.serialize_unit(),
            Mode::Plain | Mode::Digest | Mode::Snapshot => self.0.serialize(serializer),
        }
    }
}

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for Local<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match codec::mode() {
            Mode::Wire => <()>::deserialize(deserializer).map(|()| Local::default()),
            _ => T::deserialize(deserializer).map(Local),
        }
    }
}

/// This many bytes on the wire and none in memory: a payload whose contents do not matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Padding(pub u64);

impl Serialize for Padding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match codec::mode() {
            Mode::Measure => codec::declare(self.0, serializer),
            _ => self.0.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_a_value_leaves_its_other_holders_alone() {
        let mut first = Shared::new(vec![1]);
        let mut apart = first.apart();
        let kept = first.apart().clone();
        apart.make_mut().push(2);
        first.make_mut().push(3);
        assert_eq!([&first[..], &apart, &kept], [&[1, 3][..], &[1, 2], &[1]]);
    }
}
