//! What must hold of every global model.

use edgetwin_learn::nn::vector;
use edgetwin_runtime::{AgentId, Group, Monitor, Time, Violation};
use serde::{Deserialize, Serialize};

use super::facts::Fact;
use super::messages::Ticket;
use super::strategy::Outcome;

#[derive(Serialize, Deserialize)]
pub struct Invariants {
    devices: Group,
    version: u64,
    /// The latest ticket counted for each device.
    counted: Vec<Ticket>,
}

impl Invariants {
    pub fn new(devices: Group) -> Self {
        Invariants { devices, version: 0, counted: vec![0; devices.count()] }
    }
}

impl Monitor for Invariants {
    type Fact = Fact;

    fn observe(&mut self, _: Time, _: AgentId, fact: &Fact) -> Result<(), Violation> {
        let Fact::Applied(model, updates) = fact else { return Ok(()) };
        self.version += 1;
        if model.version != self.version {
            let detail =
                format!("version {} took effect where {} was due", model.version, self.version);
            return Err(Violation::new("versions count up by one", detail));
        }
        // The norm is the quick test; it also overflows for a model that is huge but finite.
        if !vector::norm(&model.parameters).is_finite()
            && !model.parameters.iter().all(|value| value.is_finite())
        {
            return Err(Violation::new(
                "the model is finite",
                format!("version {} is not", model.version),
            ));
        }
        for &Outcome { device, ticket, .. } in updates {
            if std::mem::replace(&mut self.counted[device as usize], ticket) >= ticket {
                let detail = format!(
                    "the answer to request {ticket} counted again in version {}",
                    model.version
                );
                return Err(Violation::new("an update counts at most once", detail)
                    .with(self.devices.id(device as usize)));
            }
        }
        Ok(())
    }
}
