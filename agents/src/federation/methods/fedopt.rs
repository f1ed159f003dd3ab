//! FedAvg's step along the mean delta, by a server optimiser (Hsu et al. 2019; Reddi et al. 2021).

use edgetwin_learn::aggregate::ServerOptimiser;
use edgetwin_learn::nn::vector::axpy;
use edgetwin_runtime::Scope;

use crate::federation::Settings;
use crate::federation::strategy::{Aggregator, AnySchedule, Contract, Experiment, Guarantee, Step};

pub struct FedOpt {
    /// The optimiser as it is before its first step.
    fresh: ServerOptimiser,
    /// The entries that it moves. The running statistics after them follow the mean delta alone.
    trained: usize,
    damping: f32,
}

impl FedOpt {
    pub fn new(settings: &Settings, schedule: &AnySchedule, experiment: &Experiment) -> Self {
        let kind = settings.server_optimiser;
        let damping = damping(schedule, experiment.participants);
        let rate = settings.server_rate.map_or(kind.default_rate() * damping, |rate| rate as f32);
        let mut fresh = ServerOptimiser::new(kind, rate);
        if let Some(momentum) = settings.server_momentum {
            fresh = fresh.with_momentum(momentum as f32);
        }
        FedOpt { fresh, trained: experiment.parameters - experiment.buffers, damping }
    }
}

/// The factor by which an update from each participant moves the model no further than one round.
fn damping(schedule: &AnySchedule, participants: usize) -> f32 {
    if schedule.contract().holds(Guarantee::Rounds) {
        return 1.0;
    }
    // While one device trains, the others make this many models.
    let steps = participants as f32 / schedule.updates_per_model() as f32;
    (steps * schedule.discount(steps as u64)).recip().min(1.0)
}

impl Aggregator for FedOpt {
    type State = Option<ServerOptimiser>;

    fn next(&self, optimiser: &mut Self::State, step: Step, _: &mut Scope) -> Vec<f32> {
        let mut next = step.model.to_vec();
        let mut mean = step.sum.into_mean();
        mean.resize(next.len(), 0.0);
        let (weights, statistics) = next.split_at_mut(self.trained);
        optimiser.get_or_insert_with(|| self.fresh.clone()).step(weights, &mean[..self.trained]);
        axpy(self.damping, &mean[self.trained..], statistics);
        next
    }

    fn contract(&self) -> Contract {
        Contract::new()
    }
}

#[cfg(test)]
mod tests {
    use edgetwin_learn::aggregate::Discount;

    use super::*;
    use crate::federation::methods::fedbuff::Buffered;
    use crate::federation::strategy::Schedule;

    #[test]
    fn a_fleets_worth_of_buffered_updates_goes_as_far_as_one_round_by_default() {
        let buffered = |participants| {
            let schedule = Buffered { participants, buffer: 10, discount: Discount::default() };
            damping(&schedule.erased(), participants)
        };
        // 240 devices fill a buffer of 10 24 times, and a staleness of 24 is discounted to a fifth.
        assert!((24.0 * 0.2 * buffered(240) - 1.0).abs() < 1e-6);
        assert_eq!(buffered(10), 1.0);
    }
}
