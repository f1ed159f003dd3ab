//! What is measured of a ledger.

use edgetwin_runtime::Metric;

pub const BLOCKS: Metric =
    Metric::max("ledger.blocks", "Blocks committed.").logged(true).headline();
pub const TRANSACTIONS: Metric =
    Metric::sum("ledger.transactions", "Transactions confirmed to their clients.");
pub const VIEW_CHANGES: Metric =
    Metric::sum("ledger.view_changes", "Views that a new primary started.").logged(true).headline();
pub const STATE_TRANSFERS: Metric = Metric::sum(
    "ledger.state_transfers",
    "Times that a replica caught up from another's checkpoint.",
);
pub const COMMIT_LATENCY: Metric = Metric::mean(
    "ledger.commit_latency_s",
    "Mean time from a submission to its f+1 equal replies.",
)
.logged(true)
.headline();
pub const MESSAGES_PER_BLOCK: Metric = Metric::last(
    "ledger.messages_per_block",
    "Messages between replicas for each block; 2n(n-1) without faults.",
)
.at_end();

pub const DROPPED: Metric = Metric::sum(
    "ledger.dropped",
    "Submissions and messages dropped because too many were waiting at a client or a replica.",
);

pub const ALL: [Metric; 7] = [
    BLOCKS,
    TRANSACTIONS,
    VIEW_CHANGES,
    STATE_TRANSFERS,
    COMMIT_LATENCY,
    MESSAGES_PER_BLOCK,
    DROPPED,
];
