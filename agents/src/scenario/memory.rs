//! The memory that a run may take, and what its families say that it needs.

use std::sync::LazyLock;

use rlimit::Resource;
use sysinfo::{
    MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

use super::{Problem, Stage};

/// The share of the memory at hand that runs may fill. The system and the allocator need the rest.
const USABLE: f64 = 0.85;
/// Any machine has this much, so a run that needs no more does not ask.
const SURELY_AT_HAND: f64 = 64e6;

/// The most memory that the runs of this process may fill, and what sets that.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    /// The limit.
    pub bytes: f64,
    source: &'static str,
}

static AT_HAND: LazyLock<MemoryLimit> = LazyLock::new(|| {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let machine = System::new_with_specifics(ram).ok().map(|system| system.total_memory());
    let cgroup = of_this_process(Process::cgroup_limits).flatten();
    let limits = [
        (machine, "this machine's memory"),
        (cgroup.map(|limits| limits.total_memory), "this process's cgroup"),
        (Resource::AS.get_soft().ok(), "`ulimit -v`"),
        (Resource::DATA.get_soft().ok(), "`ulimit -d`"),
    ];
    let known = limits.into_iter().filter_map(|(bytes, source)| Some((bytes?, source)));
    let (bytes, source) = known.min_by_key(|limit| limit.0).unwrap_or((u64::MAX, "nothing"));
    MemoryLimit { bytes: bytes as f64 * USABLE, source }
});

fn of_this_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    system.process(pid).map(read)
}

impl MemoryLimit {
    /// The scenario's `runtime.memory`, or else what the machine, a cgroup and `ulimit` leave.
    pub fn of(header: &super::Header) -> Self {
        let given = |size: super::quantity::Size| MemoryLimit {
            bytes: size.get(),
            source: "`runtime.memory`",
        };
        header.runtime.memory.map_or_else(|| *AT_HAND, given)
    }

    /// Whether this process holds more than the limit now.
    pub fn is_passed(self) -> bool {
        of_this_process(Process::memory).is_some_and(|bytes| bytes as f64 > self.bytes)
    }
}

impl std::fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the {} that {} allows", in_words(self.bytes), self.source)
    }
}

fn in_words(bytes: f64) -> String {
    if bytes < 1e9 { format!("{:.0} MB", bytes / 1e6) } else { format!("{:.1} GB", bytes / 1e9) }
}

/// Memory that one setting makes a run hold.
pub struct MemoryNeed {
    /// How much, roughly.
    pub bytes: f64,
    /// The setting's dotted key.
    pub key: &'static str,
    /// What it is for, such as "2000 whole updates".
    pub holds: String,
    /// How to need less.
    pub help: &'static str,
}

impl Stage<'_> {
    /// Adds to the memory that the run needs, and refuses it if that is more than there is. Call
    /// it before taking the memory.
    pub fn need_memory(&mut self, need: MemoryNeed) -> Result<(), Problem> {
        self.memory_needs.push(need);
        let header = &self.scenario.header;
        let total = self.memory_bytes();
        if total <= SURELY_AT_HAND && header.runtime.memory.is_none() {
            return Ok(());
        }
        let limit = MemoryLimit::of(header);
        let greatest = self.memory_needs.iter().max_by(|a, b| a.bytes.total_cmp(&b.bytes));
        let Some(MemoryNeed { bytes, key, holds, help }) = greatest.filter(|_| total > limit.bytes)
        else {
            return Ok(());
        };
        let cause = format!(
            "the run needs about {} of memory, which is more than {limit}; {} of it holds {holds}",
            in_words(total),
            in_words(*bytes)
        );
        Err(Problem::new(key, cause).help(help))
    }

    pub(super) fn memory_bytes(&self) -> f64 {
        self.memory_needs.iter().map(|need| need.bytes).sum()
    }
}
