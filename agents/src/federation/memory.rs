//! The memory that a federation needs.

use super::Mode;
use super::defence::RuleAt;
use super::setup::Setup;
use super::task::Task;
use crate::scenario::MemoryNeed;

/// The cloud's first, present and next models, their sum, and the saved file.
const COPIES_AT_THE_CLOUD: f64 = 5.0;
/// A thread that trains holds the parameters, their gradient and the delta.
const COPIES_FOR_A_THREAD: f64 = 3.0;
/// The orders, receipts and jobs of a device that is training, besides any vector.
const BYTES_FOR_A_PARTICIPANT: f64 = 450.0;
/// The slowest devices hold on to models that are this many times older than the usual one.
const STRAGGLING: f64 = 3.0;

fn threads() -> f64 {
    std::thread::available_parallelism().map_or(1.0, |threads| threads.get() as f64)
}

/// What is needed whatever the method.
pub fn for_the_model(task: &Task, participants: usize) -> MemoryNeed {
    let copies = COPIES_AT_THE_CLOUD + COPIES_FOR_A_THREAD * threads().min(participants as f64);
    MemoryNeed {
        bytes: copies * task.model_bytes() as f64,
        key: "model.layers",
        holds: format!("{copies} working copies of the model"),
        help: "use a smaller model",
    }
}

/// What the mode, the rule and the devices' own state need.
pub fn for_the_method(setup: &Setup) -> [MemoryNeed; 3] {
    let Setup { settings, task, .. } = setup;
    let model_bytes = task.model_bytes() as f64;
    let update_bytes = model_bytes * settings.vectors_in_an_update() as f64;
    let participants = setup.participants as f64;
    let edges = (setup.edges.count() as f64).min(participants);
    let updates = (setup.rounds as f64 * participants).min(setup.updates as f64);
    let at_summing_edges = participants / edges * threads().min(edges);

    let versions = match settings.mode {
        Mode::Sync => 0.0,
        Mode::Async => participants,
        Mode::Buffered => participants.min(STRAGGLING * participants / settings.buffer as f64),
    };
    let versions = versions.min(setup.rounds as f64).min(updates).round();
    let (key, held, what) = match (&setup.defence, settings.mode) {
        _ if settings.devices_remember() => {
            let key =
                if settings.scaffold { "federation.scaffold" } else { "federation.compression" };
            // SCAFFOLD keeps the last update that counted beside the latest.
            let kept = setup.eligible.len() as f64 * if settings.scaffold { 2.0 } else { 1.0 };
            (key, updates.min(kept), "updates that devices keep")
        }
        (Some(defence), Mode::Sync) if defence.at == RuleAt::Edge => {
            ("federation.rule", at_summing_edges, "whole updates for the rule")
        }
        (Some(_), Mode::Sync) => ("federation.rule", participants, "whole updates for the rule"),
        (Some(_), _) => ("federation.buffer", settings.buffer as f64, "whole updates for the rule"),
        (None, Mode::Sync) => {
            let sums = edges + at_summing_edges / setup.summed_at_a_time as f64;
            ("federation.participants", sums, "partial sums")
        }
        (None, _) => ("federation.participants", 1.0, "sum"),
    };
    let help = "use a smaller model, or fewer devices at a time";
    [
        MemoryNeed {
            bytes: participants * BYTES_FOR_A_PARTICIPANT,
            key: "federation.participants",
            holds: format!("the messages of {participants} devices that train at once"),
            help: "lower it",
        },
        MemoryNeed {
            bytes: versions * model_bytes,
            key: "federation.participants",
            holds: format!("the {versions} versions of the model that devices are training from"),
            help,
        },
        MemoryNeed { bytes: held * update_bytes, key, holds: format!("{held:.0} {what}"), help },
    ]
}
