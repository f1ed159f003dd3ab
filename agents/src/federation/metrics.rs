//! What a federation measures.

use edgetwin_runtime::Metric;

pub const ACCURACY: Metric =
    Metric::last("federation.accuracy", "The global model's accuracy on the test rows.")
        .share()
        .headline();
pub const LOSS: Metric = Metric::last(
    "federation.loss",
    "The global model's mean loss on the test rows: cross-entropy, or the squared error of a regression's scaled target.",
)
.headline();
pub const TRAINING_LOSS: Metric = Metric::last(
    "federation.training_loss",
    "The mean loss that devices met while making the latest model.",
);
pub const ROUNDS: Metric = Metric::sum("federation.rounds", "New global models.").headline();
pub const UPDATES: Metric = Metric::sum("federation.updates", "Device updates applied.").headline();
pub const REJECTED: Metric =
    Metric::sum("federation.rejected", "Updates rejected as not finite or absurdly large.");
pub const MISSED: Metric = Metric::sum(
    "federation.missed",
    "Updates that were asked for and came too late, too stale or never.",
);
pub const SKIPPED: Metric =
    Metric::sum("federation.skipped", "Rounds that kept the model, having no update to apply.");
pub const STALENESS: Metric =
    Metric::mean("federation.staleness", "How many versions behind an applied update was.");
pub const MOVED: Metric = Metric::sum(
    "federation.moved",
    "Invitations sent through another edge server, as the device's own was not answering.",
);
pub const ENERGY: Metric = Metric::last(
    "federation.energy_j",
    "The same as `devices.energy_j`, logged at each evaluation.",
);

pub const POISONED: Metric = Metric::sum(
    "federation.poisoned",
    "Poisoned updates that passed screening and reached the aggregation rule.",
);
pub const UNUSED: Metric = Metric::sum(
    "federation.unused",
    "Updates left out because too few came together for the robust rule.",
);
pub const SUPERSEDED: Metric = Metric::sum(
    "federation.superseded",
    "Updates replaced in a robust rule's buffer by a newer one from the same device.",
);
pub const EPSILON: Metric = Metric::last(
    "federation.epsilon",
    "The privacy spent so far, at `privacy.delta`, against replacing one device's whole data.",
)
.headline();

pub const ALL: &[Metric] = &[
    ACCURACY,
    LOSS,
    TRAINING_LOSS,
    ROUNDS,
    UPDATES,
    REJECTED,
    MISSED,
    SKIPPED,
    STALENESS,
    MOVED,
    ENERGY,
    POISONED,
    UNUSED,
    SUPERSEDED,
    EPSILON,
];
