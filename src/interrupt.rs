//! Ctrl-C, turned into a request to stop that is enforced after a short grace.
//!
//! A run sees the request between two windows. Work that cannot look, such as a long job or the
//! reading of data, is abandoned: a watching thread leaves the results in order and ends the process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::error::{Error, INTERRUPTED};

/// How long work has to stop by itself.
const GRACE: Duration = Duration::from_millis(600);
/// How often a watcher looks for a request.
const TICK: Duration = Duration::from_millis(25);

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// Whether the process is edgetwin's to end. Within another program, work is never abandoned.
static CAUGHT: AtomicBool = AtomicBool::new(false);
/// How many calls from another program are going on.
static LISTENERS: Mutex<usize> = Mutex::new(0);
/// When a watcher first saw the request.
static SEEN: OnceLock<Instant> = OnceLock::new();
/// How many holds and watches are open. A watcher acts only while its own is the innermost.
static DEPTH: Mutex<usize> = Mutex::new(0);

/// Catches Ctrl-C and SIGTERM. A second one ends the process at once.
///
/// SIGHUP is left as it was inherited, since `nohup` works by ignoring it.
pub(crate) fn catch() {
    CAUGHT.store(true, Relaxed);
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, INTERRUPTED.into(), &REQUESTED)
            .and_then(|_| flag::register(signal, &REQUESTED))
            .expect("these signals can be caught");
    }
    let go_on = || {
        thread::sleep(TICK);
        true
    };
    thread::spawn(move || enforce(0, go_on, || Err(Error::Interrupted("interrupted".into()))));
}

/// Whether the user has asked to stop.
pub(crate) fn requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// Asks the calls that are going on to stop.
pub(crate) fn request() {
    let listeners = lock(&LISTENERS);
    REQUESTED.fetch_or(*listeners > 0, Relaxed);
}

/// A request holds until every listener has gone.
pub(crate) struct Listener(());

/// Lets [`request`] stop the work that follows.
pub(crate) fn listen() -> Listener {
    *lock(&LISTENERS) += 1;
    Listener(())
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut listeners = lock(&LISTENERS);
        *listeners -= 1;
        REQUESTED.fetch_and(*listeners > 0, Relaxed);
    }
}

/// While it lives, the process is not ended when the grace has passed.
pub(crate) struct Hold {
    depth: usize,
}

/// Lets a write that has begun finish.
pub(crate) fn hold() -> Hold {
    let mut depth = lock(&DEPTH);
    *depth += 1;
    Hold { depth: *depth }
}

impl Drop for Hold {
    fn drop(&mut self) {
        *lock(&DEPTH) -= 1;
    }
}

/// Does `work`. If it is still going when the grace has passed, another thread calls `abandon`,
/// which must not open a hold or a watch, and ends the process with its result.
pub(crate) fn watch<T>(
    work: impl FnOnce() -> T,
    abandon: impl FnOnce() -> Result<(), Error> + Send,
) -> T {
    if !CAUGHT.load(Relaxed) {
        return work();
    }
    let hold = hold();
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        let go_on = move || ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
        scope.spawn(|| enforce(hold.depth, go_on, abandon));
        work()
    })
}

fn enforce(own: usize, go_on: impl Fn() -> bool, abandon: impl FnOnce() -> Result<(), Error>) {
    while go_on() {
        if requested() && SEEN.get_or_init(Instant::now).elapsed() >= GRACE {
            // The lock is kept to the end, so that no hold can begin.
            let depth = lock(&DEPTH);
            if *depth == own {
                low_level::exit(Error::report(abandon()).into());
            }
        }
    }
}

fn lock(count: &Mutex<usize>) -> MutexGuard<'_, usize> {
    count.lock().unwrap_or_else(PoisonError::into_inner)
}
