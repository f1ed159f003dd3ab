//! A handle to set-up that stays the same throughout a run.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{self, Handle, Mode};
use crate::pool;

/// Threads beyond this many share their counts.
const COUNTS: usize = 32;

/// Set-up made before the run, such as data or settings; see [`Cast::fix`](crate::Cast::fix).
///
/// A snapshot stores only its number, so `T` needs no serde. It belongs in agents and jobs: a
/// message to another node can name it only if it was [preinstalled](crate::Cast::preinstall).
pub struct Fixed<T>(Arc<Count<T>>);

/// One thread's count of references, on a cache line of its own. Every agent and job may hold a
/// handle, and with a single count all threads would queue for it.
#[repr(align(128))]
struct Count<T> {
    lane: usize,
    contents: Arc<Contents<T>>,
}

struct Contents<T> {
    number: u32,
    preinstalled: bool,
    value: T,
    counts: OnceLock<Vec<Weak<Count<T>>>>,
}

impl<T: Send + Sync + 'static> Fixed<T> {
    /// The cast's `number`th value, and what the cast must keep of it.
    pub(crate) fn new(number: u32, preinstalled: bool, value: T) -> (Self, Handle) {
        let contents = Arc::new(Contents { number, preinstalled, value, counts: OnceLock::new() });
        let count = |lane| Fixed(Arc::new(Count { lane, contents: contents.clone() }));
        let all: Vec<Self> = (0..COUNTS).map(count).collect();
        contents.counts.get_or_init(|| all.iter().map(|one| Arc::downgrade(&one.0)).collect());
        (all[0].clone(), Arc::new(all))
    }
}

impl<T> Clone for Fixed<T> {
    #[inline]
    fn clone(&self) -> Self {
        let lane = pool::lane() % COUNTS;
        let counts = (lane != self.0.lane).then(|| self.0.contents.counts.get()).flatten();
        Fixed(counts.and_then(|counts| counts[lane].upgrade()).unwrap_or_else(|| self.0.clone()))
    }
}

impl<T> Deref for Fixed<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0.contents.value
    }
}

impl<T> fmt::Debug for Fixed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl<T> Serialize for Fixed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Contents { number, preinstalled, .. } = *self.0.contents;
        match codec::mode() {
            Mode::Snapshot => number.serialize(serializer),
            Mode::Measure | Mode::Wire if preinstalled => number.serialize(serializer),
            Mode::Wire => Err(serde::ser::Error::custom(format_args!(
                "it holds a Fixed<{}>, which cannot travel; give that to the receiver when it is built",
                std::any::type_name::<T>()
            ))),
            _ => serializer.serialize_unit(),
        }
    }
}

impl<'de, T: Send + Sync + 'static> Deserialize<'de> for Fixed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u32::deserialize(deserializer)? as usize;
        codec::table(|table| {
            table.layout.fixed.get(number)?.downcast_ref::<Vec<Self>>()?.first().cloned()
        })
    }
}
