//! The memory that a federation needs.

use super::setup::Setup;
use super::strategy::Tier;
use super::task::Task;
use crate::scenario::MemoryNeed;

/// The cloud's first, present and next models, their sum, and the saved file.
const COPIES_AT_THE_CLOUD: f64 = 5.0;
/// A thread that trains holds the parameters, their gradient and the delta.
const COPIES_FOR_A_THREAD: f64 = 3.0;
/// The orders, receipts and jobs of a device that is training, besides any vector.
const BYTES_FOR_A_PARTICIPANT: f64 = 450.0;
/// A row of a table, as a record, as cells and as text.
const BYTES_FOR_A_ROW: f64 = 500.0;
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

/// What the schedule, the aggregator and the devices' own state need.
pub fn for_the_method(setup: &Setup) -> [MemoryNeed; 4] {
    let model_bytes = setup.task.model_bytes() as f64;
    let update_bytes = model_bytes.max(setup.bytes_of_a_finished_update as f64);
    let participants = setup.participants as f64;
    let per_model = setup.strategies.schedule.updates_per_model() as f64;
    let edges = (setup.edges.count() as f64).min(participants);
    let updates = (setup.rounds as f64 * participants).min(setup.updates as f64);
    let at_folding_edges = participants / edges * threads().min(edges);

    let in_use = if setup.has_rounds { 0.0 } else { STRAGGLING * participants / per_model };
    let versions = in_use.min(participants).min(setup.rounds as f64).min(updates).round();
    let whole = "whole updates for the aggregator";
    let (key, held, what) = match (setup.strategies.contracts.keeper(), setup.whole) {
        (Some(key), _) => {
            // A device that is training holds its last work beside the next.
            let kept = setup.eligible.len() as f64 + participants;
            (key, updates.min(kept), "updates that devices keep")
        }
        (_, Some(_)) if !setup.has_rounds => ("federation.buffer", per_model, whole),
        (_, Some(_)) if setup.folds_whole_at(Tier::Edge) => {
            ("federation.rule", at_folding_edges, whole)
        }
        (_, Some(_)) => ("federation.rule", participants, whole),
        _ if setup.update_bytes.is_none() => ("federation.participants", participants, "updates"),
        _ if setup.has_rounds => {
            let sums = edges + at_folding_edges / setup.folded_at_a_time as f64;
            ("federation.participants", sums, "partial sums")
        }
        _ => ("federation.participants", 1.0, "sum"),
    };
    let is_endless = setup.rounds.min(setup.updates) == u64::MAX;
    let rows = match setup.settings.long_tables {
        true if !is_endless => {
            setup.devices.count() as f64 + updates.min(setup.rounds as f64 * per_model)
        }
        _ => 0.0,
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
        MemoryNeed {
            bytes: rows * BYTES_FOR_A_ROW,
            key: "federation.long_tables",
            holds: format!("{rows} rows of tables"),
            help: "leave it out",
        },
        MemoryNeed { bytes: held * update_bytes, key, holds: format!("{held:.0} {what}"), help },
    ]
}
