//! Numbered pieces of work, done on several threads and taken in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// As many threads as were `asked` for, or else one for each core.
pub(crate) fn thread_count(asked: Option<usize>) -> usize {
    asked.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Gives `take` the result of `work` for each number in turn, until it returns false.
///
/// Whichever thread finishes the next number does the taking, so no thread is woken for it.
pub(crate) fn in_order<T: Send>(
    numbers: Range<u64>,
    threads: usize,
    work: impl Fn(u64) -> T + Sync,
    take: impl FnMut(T) -> bool + Send,
) {
    let next = AtomicU64::new(numbers.start);
    // The number to take next (none once `take` has refused), the results that are early, and `take`.
    let line = Mutex::new((Some(numbers.start), BTreeMap::new(), take));
    let worker = || {
        loop {
            let number = next.fetch_add(1, Relaxed);
            if number >= numbers.end {
                return;
            }
            let result = work(number);
            let (due, early, take) = &mut *line.lock().unwrap_or_else(PoisonError::into_inner);
            early.insert(number, result);
            while let Some((number, result)) = due.and_then(|due| early.remove_entry(&due)) {
                *due = take(result).then_some(number + 1);
            }
            if due.is_none() {
                return;
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(worker))));
}
