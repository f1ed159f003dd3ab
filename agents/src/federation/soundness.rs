//! Refuses settings that would each work alone, but not together.

use edgetwin_learn::aggregate::ServerKind;
use edgetwin_learn::nn::OptimiserKind;

use super::Mode;
use super::privacy::NoiseAt;
use super::setup::Setup;
use crate::scenario::Problem;

pub fn check(setup: &Setup) -> Result<(), Problem> {
    let settings = &setup.settings;
    let (sync, robust, planned) =
        (settings.mode == Mode::Sync, setup.defence.is_some(), setup.planner.is_some());
    let (scaffold, private) = (settings.scaffold, settings.privacy.is_some());
    let central = settings.privacy.is_some_and(|privacy| privacy.at == NoiseAt::Cloud);
    let locally = "set federation.privacy.at = \"device\"";
    let refusals = [
        (
            settings.mode == Mode::Async && settings.server_optimiser != ServerKind::Sgd,
            "server_optimiser",
            "async mode mixes whole models, so there is no delta for a server optimiser to step along",
            "use buffered mode",
        ),
        (
            scaffold && !sync,
            "scaffold",
            "SCAFFOLD's correction assumes that a round's devices start from the same model",
            "use sync mode",
        ),
        (
            scaffold && setup.task.training.optimiser != OptimiserKind::Sgd,
            "scaffold",
            "SCAFFOLD reads the mean gradient off the delta, which only plain SGD allows",
            "set training.optimiser = \"sgd\"",
        ),
        (
            scaffold && robust,
            "scaffold",
            "SCAFFOLD averages control variates, which would carry an attack past a robust rule",
            "use federation.proximal against drift",
        ),
        (
            scaffold && private,
            "scaffold",
            "SCAFFOLD's control variates would reveal gradients without noise",
            "use federation.proximal against drift",
        ),
        (
            scaffold && planned,
            "scaffold",
            "an allocation may move training to an edge server, away from the device's control variate",
            "use federation.proximal against drift",
        ),
        (
            private && planned,
            "privacy",
            "an allocation does not choose devices at random, and may have them send raw rows",
            "remove the [allocation] section",
        ),
        (
            central && !sync,
            "privacy",
            "central privacy counts on a random sample, but without rounds fast devices come more often",
            locally,
        ),
        (
            central && robust,
            "privacy",
            "central noise is sized for a sum, and one device can move a robust rule's result further",
            locally,
        ),
        (
            central && settings.over_selection > 0.0,
            "privacy",
            "central privacy counts on a random sample, but over-selection keeps the fastest devices",
            locally,
        ),
        (
            central && settings.compression.top_k.is_some(),
            "privacy",
            "top-k carries data from one round into another, but central privacy counts rounds apart",
            locally,
        ),
    ];
    match refusals.into_iter().find(|refusal| refusal.0) {
        Some((_, key, reason, help)) => {
            Err(Problem::new(format!("federation.{key}"), reason).help(help))
        }
        None => Ok(()),
    }
}
