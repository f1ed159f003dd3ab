//! Heavy work as pure jobs whose results are computed on the pool or when first read.

use std::any::Any;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, RwLock, RwLockReadGuard};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{self, Mode};
use crate::pool::{Backlog, RUNNING, Task};

/// A pure function of plain data. It may read the [`Deferred`] results of other jobs that it holds.
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it computes.
    type Output: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Computes the result: the same on every call and on any thread.
    fn run(&self) -> Self::Output;

    /// A promise of the result's [size on the wire](codec::wire_bytes), which lets a message carry
    /// the result before it is computed. Without one, sending it to another node computes it.
    fn wire_bytes(&self) -> Option<u64> {
        None
    }

    /// The size of the result in memory, which bounds how far the pool works ahead.
    fn memory_bytes(&self) -> u64 {
        self.wire_bytes().unwrap_or(size_of::<Self::Output>() as u64)
    }
}

/// The result of a [`Job`], which can be stored and sent before it has been computed.
pub struct Deferred<J: Job>(Arc<Cell<J>>);

/// A result, or the message of the panic that ended its job.
type Outcome<J> = Result<<J as Job>::Output, String>;

/// The size of a result that was not promised and has yet to be measured.
const UNMEASURED: u64 = u64::MAX;

#[derive(Serialize, Deserialize)]
struct Label {
    identity: u64,
    wire_bytes: AtomicU64,
    /// Whether the pool should compute it ahead of need.
    eager: bool,
}

struct Cell<J: Job> {
    label: Label,
    rank: u64,
    /// Dropped once computed, which frees the inputs.
    job: RwLock<Option<J>>,
    claimed: AtomicBool,
    outcome: OnceLock<Outcome<J>>,
    backlog: Option<Arc<Backlog>>,
    unread_bytes: AtomicU64,
}

impl<J: Job> Cell<J> {
    fn new(label: Label, state: Result<Outcome<J>, J>, backlog: Option<Arc<Backlog>>) -> Arc<Self> {
        static NEXT_RANK: AtomicU64 = AtomicU64::new(0);
        let (outcome, job) = match state {
            Ok(outcome) => (OnceLock::from(outcome), None),
            Err(job) => (OnceLock::new(), Some(job)),
        };
        let cell = Arc::new(Cell {
            // A job that is never offered needs no rank of its own, which spares a contended write.
            rank: if label.eager {
                NEXT_RANK.fetch_add(1, Relaxed)
            } else {
                NEXT_RANK.load(Relaxed)
            },
            label,
            claimed: AtomicBool::new(job.is_none()),
            job: RwLock::new(job),
            outcome,
            backlog,
            unread_bytes: AtomicU64::new(0),
        });
        if let Some(backlog) = cell.backlog.as_ref().filter(|_| cell.label.eager) {
            backlog.offer(Arc::<Self>::downgrade(&cell));
        }
        cell
    }

    fn job(&self) -> RwLockReadGuard<'_, Option<J>> {
        self.job.read().expect("a job's panic is caught under this lock")
    }

    fn evaluate(&self, job: &J) -> Outcome<J> {
        let outer = RUNNING.replace(self.rank);
        // Whoever needs the result may be in the middle of measuring a message.
        let run = || codec::in_mode(Mode::Plain, || job.run());
        let outcome = panic::catch_unwind(AssertUnwindSafe(run)).map_err(panic_message);
        RUNNING.set(outer);
        outcome
    }

    /// Computes and keeps the result, unless another thread has begun to.
    fn compute(&self, ahead: bool) {
        if self.claimed.swap(true, Relaxed) {
            return;
        }
        let held = self.job();
        let job = held.as_ref().expect("an unclaimed job is still there");
        if let Some(backlog) = self.backlog.as_ref().filter(|_| ahead) {
            backlog.unread_bytes.fetch_add(job.memory_bytes(), Relaxed);
            self.unread_bytes.store(job.memory_bytes(), Relaxed);
        }
        let _ = self.outcome.set(self.evaluate(job));
        drop(held);
        // If another thread is peeking, the inputs stay until the result goes.
        let _inputs = self.job.try_write().map(|mut job| job.take());
    }

    fn mark_read(&self) {
        if let Some(backlog) = self.backlog.as_ref().filter(|_| self.unread_bytes.load(Relaxed) > 0)
        {
            backlog.unread_bytes.fetch_sub(self.unread_bytes.swap(0, Relaxed), Relaxed);
        }
    }
}

impl<J: Job> Task for Cell<J> {
    fn rank(&self) -> u64 {
        self.rank
    }

    fn run_ahead(&self) {
        self.compute(true);
    }
}

impl<J: Job> Drop for Cell<J> {
    fn drop(&mut self) {
        self.mark_read();
    }
}

impl<J: Job> Deferred<J> {
    pub(crate) fn new(job: J, identity: u64, eager: bool, backlog: Option<Arc<Backlog>>) -> Self {
        let wire_bytes = job.wire_bytes().unwrap_or(UNMEASURED).into();
        Deferred(Cell::new(Label { identity, wire_bytes, eager }, Err(job), backlog))
    }

    /// The result. While another thread computes it, this one computes other jobs.
    ///
    /// # Panics
    /// If the job panicked: its error belongs to whoever reads it.
    pub fn get(&self) -> &J::Output {
        self.outcome().as_ref().unwrap_or_else(|message| raise(message))
    }

    fn outcome(&self) -> &Outcome<J> {
        let cell = &*self.0;
        let ready = || cell.outcome.get().is_some();
        if !ready() {
            cell.compute(false);
        }
        if let Some(backlog) = cell.backlog.as_ref().filter(|_| !ready()) {
            backlog.waiting(|| {
                backlog.help_until(ready);
                cell.outcome.wait();
            });
        }
        let outcome = cell.outcome.wait();
        cell.mark_read();
        outcome
    }

    fn wire_bytes(&self) -> u64 {
        let known = &self.0.label.wire_bytes;
        if known.load(Relaxed) == UNMEASURED {
            known.store(codec::wire_bytes(self.get()), Relaxed);
        }
        known.load(Relaxed)
    }

    /// Writes the result itself, if it has the size that was promised.
    fn serialize_result<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let promised = self.wire_bytes();
        let outcome = self.outcome();
        match outcome.as_ref().map(codec::wire_bytes) {
            Ok(real) if real != promised => Err(serde::ser::Error::custom(format_args!(
                "the job {} promised {promised} bytes, but its result takes {real}",
                std::any::type_name::<J>()
            ))),
            _ => (self.identity(), promised, outcome).serialize(serializer),
        }
    }

    /// Reads the result without keeping it, so that many can be summed in the memory of one.
    pub fn peek<R>(&self, read: impl FnOnce(&J::Output) -> R) -> R {
        let cell = &*self.0;
        let unclaimed = !cell.label.eager && !cell.claimed.load(Relaxed);
        match unclaimed.then(|| cell.job().as_ref().map(|job| cell.evaluate(job))).flatten() {
            Some(outcome) => read(&outcome.unwrap_or_else(|message| raise(&message))),
            None => read(self.get()),
        }
    }

    /// Has the CPU fetch the job from memory, for a reader that will come to it shortly.
    pub fn prefetch(&self) {
        crate::prefetch(&*self.0);
    }

    /// A number that names the job, and is the same in every run of the scenario.
    pub fn identity(&self) -> u64 {
        self.0.label.identity
    }
}

fn raise(message: &str) -> ! {
    panic::resume_unwind(Box::new(message.to_owned()))
}

pub(crate) fn panic_message(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().copied().unwrap_or("no message").to_owned(),
    }
}

impl<J: Job> Clone for Deferred<J> {
    fn clone(&self) -> Self {
        Deferred(self.0.clone())
    }
}

impl<J: Job> fmt::Debug for Deferred<J> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.label.wire_bytes.load(Relaxed) {
            UNMEASURED => f.write_str("<a result>"),
            bytes => write!(f, "<{bytes} bytes>"),
        }
    }
}

impl<J: Job> Serialize for Deferred<J> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let label = &self.0.label;
        match codec::mode() {
            Mode::Measure => codec::declare(self.wire_bytes(), serializer),
            Mode::Wire => self.serialize_result(serializer),
            Mode::Plain | Mode::Digest => label.identity.serialize(serializer),
            Mode::Snapshot => {
                let job = self.0.job();
                let state = job.as_ref().map_or_else(|| Ok(self.0.outcome.wait()), Err);
                codec::store_once(self.0.clone(), (label, state), serializer)
            }
        }
    }
}

impl<'de, J: Job> Deserialize<'de> for Deferred<J> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if codec::mode() == Mode::Wire {
            let (identity, bytes, outcome): (u64, u64, _) = Deserialize::deserialize(deserializer)?;
            let label = Label { identity, wire_bytes: bytes.into(), eager: false };
            return Ok(Deferred(Cell::new(label, Ok(outcome), None)));
        }
        let backlog = codec::table(|table| Some(table.backlog.clone()))?;
        codec::load_once(deserializer, |(label, state)| Cell::new(label, state, backlog))
            .map(Deferred)
    }
}
