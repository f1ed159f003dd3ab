//! Synchronous rounds, as in FedAvg (McMahan et al. 2017), with over-selection (Bonawitz et al. 2019).

use crate::federation::strategy::{Ask, Contract, Guarantee, Schedule, Standing};

pub struct Rounds {
    /// The updates that end a round.
    enough: usize,
    /// The devices asked for each update that is wanted.
    ratio: f64,
}

impl Rounds {
    /// Without a number of `participants`, all `eligible` devices are asked.
    pub fn new(participants: Option<usize>, eligible: usize, over_selection: f64) -> Self {
        let ratio = 1.0 + over_selection;
        let of_all = (eligible as f64 / ratio - 1e-9).ceil() as usize;
        Rounds { enough: participants.unwrap_or(of_all).clamp(1, eligible), ratio }
    }
}

impl Schedule for Rounds {
    type State = ();

    fn ask(&self, _: &mut (), standing: &Standing) -> Option<Ask> {
        let enough = self.enough.min(standing.remaining);
        let awaits_stragglers = standing.available < enough && standing.at_work > 0;
        if standing.open_rounds > 0 || awaits_stragglers {
            return None;
        }
        // After a round that brought nothing, a small last cohort might again hold only dead devices.
        let wanted = if standing.was_fruitless { self.enough } else { enough };
        Some(Ask::Round { devices: (wanted as f64 * self.ratio).round() as usize, enough })
    }

    fn closes(&self, _: &mut (), standing: &Standing) -> bool {
        standing.open_rounds == 0
    }

    fn updates_per_model(&self) -> usize {
        self.enough
    }

    fn contract(&self) -> Contract {
        if self.ratio == 1.0 {
            return Contract::new();
        }
        Contract::new().breaks(Guarantee::RandomSample, "over-selection keeps the fastest devices")
    }
}
