//! What really happened on the channel, kept apart from the agents.

use edgetwin_runtime::{AgentId, Monitor, Shared, Time, Violation};
use edgetwin_world::slotted::Sensor;
use serde::{Deserialize, Serialize};

use super::planning::{Forecast, Solution};

pub(super) enum Fact {
    /// The station received a packet.
    Received {
        sensor: usize,
    },
    /// A sensor's slots from `first` on, whether or not its log reaches the twin.
    Lived {
        sensor: usize,
        first: u64,
        entries: Vec<Sensor>,
    },
    Deployed {
        from: u64,
        solution: Shared<Solution>,
    },
    Scored(Window),
    /// A forecast, with the running count of the overflows that followed it.
    Forecast {
        forecast: Forecast,
        overflows: Vec<usize>,
    },
}

/// A window of one cluster's arrivals that the twin scored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Window {
    pub at: Time,
    pub cluster: usize,
    /// The slot after its last.
    pub end: u64,
    pub score: f32,
    pub threshold: f32,
}

impl Window {
    pub fn alerts(&self) -> bool {
        self.score > self.threshold
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Recorder {
    /// For each sensor, the packets that the station received and it has not yet counted as delivered.
    unacknowledged: Vec<u64>,
    pub deployment: Option<(u64, Shared<Solution>)>,
    /// The slots, deliveries and overflows since the deployment.
    pub slots: u64,
    pub delivered: u64,
    pub overflowed: u64,
    /// The deliveries in each [`Recorder::STRETCH`] slots of the whole run.
    pub history: Vec<u32>,
    /// The slots that the history covers.
    pub lived: u64,
    pub windows: Vec<Window>,
    /// For the Bayesian and the MAP model, the probability given to the likeliest number of
    /// overflows at each horizon, and whether that number came.
    pub claims: [Vec<(f64, bool)>; 2],
    pub last_forecast: Option<Forecast>,
}

impl Recorder {
    pub const STRETCH: u64 = 100;

    pub fn new(sensors: usize) -> Self {
        Recorder { unacknowledged: vec![0; sensors], ..Recorder::default() }
    }

    fn count(&mut self, sensor: usize, slot: u64, entry: &Sensor) -> Result<(), Violation> {
        let unearned = || {
            Violation::new(
                "acknowledgement",
                format!("it counted a delivery in slot {slot} that the station never received"),
            )
        };
        self.unacknowledged[sensor] =
            self.unacknowledged[sensor].checked_sub(entry.delivered.into()).ok_or_else(unearned)?;
        let stretch = (slot / Self::STRETCH) as usize;
        self.history.resize(self.history.len().max(stretch + 1), 0);
        self.lived = self.lived.max(slot + 1);
        self.history[stretch] += u32::from(entry.delivered);
        if let Some(run) = self.deployment.as_ref().and_then(|(from, _)| slot.checked_sub(*from)) {
            self.slots = self.slots.max(run + 1);
            self.delivered += u64::from(entry.delivered);
            self.overflowed += u64::from(entry.overflowed);
        }
        Ok(())
    }
}

impl Monitor for Recorder {
    type Fact = Fact;

    fn observe(&mut self, _: Time, _: AgentId, fact: &Fact) -> Result<(), Violation> {
        match fact {
            Fact::Received { sensor } => self.unacknowledged[*sensor] += 1,
            Fact::Lived { sensor, first, entries } => {
                (*first..)
                    .zip(entries)
                    .try_for_each(|(slot, entry)| self.count(*sensor, slot, entry))?;
            }
            Fact::Deployed { from, solution } => self.deployment = Some((*from, solution.clone())),
            Fact::Scored(window) => self.windows.push(*window),
            Fact::Forecast { forecast, overflows } => {
                for (claims, model) in
                    self.claims.iter_mut().zip([&forecast.bayesian, &forecast.map])
                {
                    claims.extend(model.iter().zip(overflows).map(|(probabilities, &came)| {
                        let likeliest = edgetwin_learn::nn::vector::argmax(probabilities);
                        (f64::from(probabilities[likeliest]), likeliest == came)
                    }));
                }
                self.last_forecast = Some(forecast.clone());
            }
        }
        Ok(())
    }
}
