//! What the `a3c` family reports.

use edgetwin_runtime::Metric;

pub(super) const SCORE: Metric =
    Metric::last("a3c.score", "The mean score of the policy's best actions over fresh episodes.")
        .headline();
pub(super) const TRAINING_SCORE: Metric = Metric::last(
    "a3c.training_score",
    "The mean score of the episodes that workers finished since the last evaluation.",
);
pub(super) const STEPS: Metric = Metric::sum(
    "a3c.env_steps",
    "Steps that workers took and the server learned from, up to the last evaluation.",
)
.headline();
pub(super) const UPDATES: Metric =
    Metric::sum("a3c.updates", "Gradients applied, up to the last evaluation.");
pub(super) const STALENESS: Metric = Metric::last(
    "a3c.staleness",
    "The mean number of updates between sending weights and applying their gradient.",
);

pub(super) const ALL: &[Metric] = &[SCORE, TRAINING_SCORE, STEPS, UPDATES, STALENESS];
