//! Worker threads, which run busy hosts' turns and compute jobs a bounded distance ahead of need.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, fence};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

/// Jobs offered beyond this many, shared out among the threads, are left for their readers to compute.
const MOST_WAITING: usize = 32_768;
/// Each thread may be this far ahead, in bytes of results that nobody has read.
const BYTES_AHEAD: u64 = 32 << 20;
/// Sleeping and waking costs more than a small job, so a thread spins this long first.
pub(crate) const SPIN: Duration = Duration::from_millis(1);

/// A job as the pool sees it.
pub(crate) trait Task: Send + Sync {
    /// Its place in the order of creation. A job reads no offered job but those of a lower rank.
    fn rank(&self) -> u64;
    /// Computes it, unless another thread has begun to.
    fn run_ahead(&self);
}

/// A host's work on one window. Its agents may read any job, so it never runs inside one.
pub(crate) type Turn = Box<dyn FnOnce() + Send>;

type Channel<T> = (Sender<T>, Receiver<T>);

/// The work that is meant for one thread, whose cache and allocator hold its data. The others take
/// it only when they have none of their own.
#[repr(align(128))]
struct Lane {
    turns: Channel<Turn>,
    jobs: Channel<Weak<dyn Task>>,
    in_a_turn: AtomicBool,
    /// Whether its worker is awake with nothing to do.
    looking: AtomicBool,
    asleep: AtomicBool,
    worker: OnceLock<Thread>,
    /// The nanoseconds that its thread has spent on turns and jobs, less those spent waiting.
    extra: AtomicI64,
}

/// The work on offer. The first lane is that of the thread that runs the actors.
pub(crate) struct Backlog {
    lanes: Vec<Lane>,
    pub unread_bytes: AtomicU64,
    closed: AtomicBool,
}

thread_local! {
    /// The rank of the job that this thread is computing.
    pub(crate) static RUNNING: Cell<u64> = const { Cell::new(u64::MAX) };
    static LANE: Cell<usize> = const { Cell::new(0) };
}

/// This thread's number in its pool; 0 for any thread that is not a worker.
#[inline]
pub(crate) fn lane() -> usize {
    LANE.get()
}

impl Backlog {
    pub fn threads(&self) -> usize {
        self.lanes.len()
    }

    /// This thread's lane, and then the others.
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        let (before, from_ours) = self.lanes.split_at(LANE.get());
        from_ours.iter().chain(before)
    }

    pub fn offer(&self, task: Weak<dyn Task>) {
        // A full lane only means that the reader computes this job itself.
        let _ = self.lanes[LANE.get()].jobs.0.try_send(task);
        wake_one(self.lanes());
    }

    /// Offers a turn to the thread that `host` always has.
    pub fn offer_turn(&self, host: u32, turn: Turn) {
        let lane = &self.lanes[host as usize % self.lanes.len()];
        let _ = lane.turns.0.send(turn);
        wake_one([lane]);
    }

    /// The lanes from which this thread takes turns. A worker leaves another thread's alone unless
    /// that thread is held up by an earlier turn.
    fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        let open = |(place, lane): &(usize, &Lane)| {
            *place == 0 || LANE.get() == 0 || lane.in_a_turn.load(Relaxed)
        };
        self.lanes().enumerate().filter(open).map(|(_, lane)| lane)
    }

    /// Runs one waiting turn, and says whether there was any.
    pub fn run_turn(&self) -> bool {
        let Some(turn) = self.open_lanes().find_map(|lane| lane.turns.1.try_recv().ok()) else {
            return false;
        };
        let in_a_turn = &self.lanes[LANE.get()].in_a_turn;
        in_a_turn.store(true, Relaxed);
        self.take_up(turn);
        in_a_turn.store(false, Relaxed);
        true
    }

    fn has_room(&self) -> bool {
        self.unread_bytes.load(Relaxed) < BYTES_AHEAD * self.lanes.len() as u64
            && !self.closed.load(Relaxed)
    }

    fn has_jobs(&self) -> bool {
        self.lanes().any(|lane| !lane.jobs.1.is_empty())
    }

    /// Computes one waiting job, and says whether to try again.
    ///
    /// Inside a job only lower ranks are taken, which rules out a cycle of threads waiting.
    fn run_job(&self) -> bool {
        if !self.has_room() {
            return false;
        }
        let offered = self.lanes().find_map(|lane| Some((lane, lane.jobs.1.try_recv().ok()?)));
        let Some((lane, offer)) = offered else { return false };
        match offer.upgrade() {
            Some(task) if task.rank() < RUNNING.get() => self.take_up(|| task.run_ahead()),
            Some(_) => {
                let _ = lane.jobs.0.try_send(offer);
                return false;
            }
            None => {}
        }
        true
    }

    /// Computes jobs until `done`, or until there has been none for a short while.
    pub fn help_until(&self, done: impl Fn() -> bool) {
        while spin_until(|| done() || self.run_job()) && !done() {}
    }

    /// Calls `wait`, in which this thread does nothing but what it takes from the pool.
    pub fn waiting<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.timed(-1, wait)
    }

    /// An offer wakes nobody while a worker is looking, so one that stops looking passes that on.
    fn take_up(&self, work: impl FnOnce()) {
        if LANE.get() > 0 && self.lanes[LANE.get()].looking.swap(false, SeqCst) && self.has_jobs() {
            wake_one(self.lanes());
        }
        self.timed(1, work);
    }

    fn timed<R>(&self, sign: i64, body: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = body();
        self.lanes[LANE.get()].extra.fetch_add(sign * start.elapsed().as_nanos() as i64, Relaxed);
        result
    }

    /// The seconds of work that all threads have done beyond one thread's, if that never waited.
    pub fn extra_s(&self) -> f64 {
        self.lanes.iter().map(|lane| lane.extra.load(Relaxed)).sum::<i64>() as f64 / 1e9
    }

    fn work(&self, lane: usize) {
        LANE.set(lane);
        let ours = &self.lanes[lane];
        ours.worker.get_or_init(thread::current);
        while !self.closed.load(Relaxed) {
            ours.looking.store(true, Relaxed);
            if spin_until(|| self.run_turn() || self.run_job() || self.closed.load(Relaxed)) {
                continue;
            }
            ours.asleep.store(true, Relaxed);
            ours.looking.store(false, Relaxed);
            fence(SeqCst);
            if self.has_jobs() {
                // Nobody says when reading has made room for them.
                thread::park_timeout(SPIN);
            } else if ours.turns.1.is_empty() && !self.closed.load(Relaxed) {
                thread::park();
            }
            ours.asleep.store(false, Relaxed);
        }
    }
}

/// Wakes the first of these lanes' workers that is free, if it sleeps. A worker says that it sleeps
/// before its last look for work, and this comes after the offer, so one of the two sees the other.
fn wake_one<'a>(lanes: impl IntoIterator<Item = &'a Lane>) {
    fence(SeqCst);
    for lane in lanes {
        if lane.asleep.load(Relaxed) && lane.asleep.swap(false, Relaxed) {
            return lane.worker.get().into_iter().for_each(Thread::unpark);
        } else if lane.looking.load(Relaxed) {
            return;
        }
    }
}

/// Spins for a short while, and says whether `done` held in that time.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !done() {
        match start.get_or_insert_with(Instant::now).elapsed() {
            spun if spun < SPIN / 50 => std::hint::spin_loop(),
            // With more threads than cores, whoever is awaited may need this one's.
            spun if spun < SPIN => thread::yield_now(),
            _ => return false,
        }
    }
    true
}

/// The workers. The thread that runs the actors computes too, so `threads` means one fewer here.
pub(crate) struct Pool {
    pub backlog: Option<Arc<Backlog>>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        if threads < 2 {
            return Pool { backlog: None };
        }
        let lane = |_| Lane {
            turns: crossbeam_channel::unbounded(),
            jobs: crossbeam_channel::bounded((MOST_WAITING / threads).max(2_048)),
            in_a_turn: AtomicBool::new(false),
            looking: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            worker: OnceLock::new(),
            extra: AtomicI64::new(0),
        };
        let backlog = Arc::new(Backlog {
            lanes: (0..threads).map(lane).collect(),
            unread_bytes: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        });
        for lane in 1..threads {
            let backlog = backlog.clone();
            let name = format!("compute-{lane}");
            // Results do not depend on the workers, so one that the system refuses is not an error.
            let _ = thread::Builder::new().name(name).spawn(move || backlog.work(lane));
        }
        Pool { backlog: Some(backlog) }
    }
}

impl Drop for Pool {
    /// A worker in the middle of a job leaves when it ends; nobody needs the result, so nobody waits.
    fn drop(&mut self) {
        if let Some(backlog) = &self.backlog {
            backlog.closed.store(true, Relaxed);
            backlog.lanes.iter().for_each(|lane| wake_one([lane]));
        }
    }
}
