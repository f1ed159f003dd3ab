//! Loaded data, kept so that the runs of one command share it.

use std::cell::Cell;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use edgetwin_agents::scenario::{Loaded, Problem, Store};

/// A sweep over seeds may split its data anew for each, so only the most recently used are kept.
const MOST_KEPT: usize = 16;

type Entry = Arc<OnceLock<Result<Loaded, Problem>>>;

#[derive(Default)]
pub(crate) struct Cache(Mutex<Vec<(String, Entry)>>);

impl Cache {
    fn entry(&self, key: &str) -> Entry {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let place = entries.iter().position(|entry| entry.0 == key);
        let (key, entry) =
            place.map_or_else(|| (key.to_owned(), Entry::default()), |place| entries.remove(place));
        entries.insert(0, (key, entry.clone()));
        entries.truncate(MOST_KEPT);
        entry
    }

    fn forget(&self, key: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|entry| entry.0 != key);
    }
}

/// One run's use of the cache, and the time that it spent there.
pub(crate) struct Loader<'a> {
    pub cache: &'a Cache,
    pub spent: Cell<Duration>,
}

impl Store for Loader<'_> {
    fn keep(
        &self,
        key: &str,
        load: &mut dyn FnMut() -> Result<Loaded, Problem>,
    ) -> Result<Loaded, Problem> {
        let start = Instant::now();
        let before = self.spent.get();
        let loaded = self.cache.entry(key).get_or_init(load).clone();
        self.spent.set(before + start.elapsed());
        loaded.inspect_err(|_| self.cache.forget(key))
    }
}
