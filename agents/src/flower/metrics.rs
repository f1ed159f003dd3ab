//! What a Flower app's run measures.

use edgetwin_runtime::Metric;

/// The most different metrics that an app may have.
pub const MOST_OWN: usize = 1_000;

pub const SERVER: Metric =
    Metric::last("flower.server.*", "Each metric of the server app's own evaluation.").headline();
pub const EVALUATE: Metric =
    Metric::last("flower.evaluate.*", "Each metric of `evaluate` replies, as aggregated.")
        .headline();
pub const TRAIN: Metric =
    Metric::last("flower.train.*", "Each metric of `train` replies, as aggregated.");
pub const QUERY: Metric =
    Metric::last("flower.query.*", "Each metric of `query` replies, as aggregated.");
const ROUND: Metric =
    Metric::last("flower.round", "The round that the app's latest metrics belong to.");
pub const CALLS: Metric = Metric::sum("flower.calls", "Messages that the client app has handled.");
pub const ERRORS: Metric = Metric::sum("flower.errors", "Those on which it raised an exception.");
pub const REPLIES: Metric =
    Metric::sum("flower.replies", "Replies that have reached the cloud.").headline();
pub const UNANSWERED: Metric = Metric::sum(
    "flower.unanswered",
    "Messages whose node went offline, or whose time to live ran out.",
);
pub const POISONED: Metric =
    Metric::sum("flower.poisoned", "Replies whose arrays a `poison` fault has changed.");
pub const ENERGY: Metric = Metric::last(
    "flower.energy_j",
    "The same as `devices.energy_j`, logged with the app's metrics.",
);
pub const UPLINK_BYTES: Metric = Metric::last(
    "flower.uplink_bytes",
    "The bytes that all devices have sent, logged with the app's metrics.",
);

pub const ALL: &[Metric] = &[
    SERVER,
    EVALUATE,
    TRAIN,
    QUERY,
    ROUND,
    CALLS,
    ERRORS,
    REPLIES,
    UNANSWERED,
    POISONED,
    ENERGY,
    UPLINK_BYTES,
];
