//! The knowledge base's invariant, checked from outside it.

use std::collections::BTreeSet;

use edgetwin_runtime::{AgentId, Monitor, Time, Violation};
use serde::{Deserialize, Serialize};

/// The knowledge base has published a shared model.
pub(super) struct Published {
    pub version: u64,
    /// The robots whose uploads are new in it.
    pub robots: Vec<usize>,
}

/// Versions go up by one and no upload is fused twice, through any crash or repeated message.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Invariants {
    version: u64,
    fused: BTreeSet<usize>,
}

impl Monitor for Invariants {
    type Fact = Published;

    fn observe(
        &mut self,
        _: Time,
        _: AgentId,
        Published { version, robots }: &Published,
    ) -> Result<(), Violation> {
        self.version += 1;
        if *version != self.version {
            let detail =
                format!("shared model {version} was published where {} was due", self.version);
            return Err(Violation::new("knowledge order", detail));
        }
        match robots.iter().find(|robot| !self.fused.insert(**robot)) {
            Some(robot) => Err(Violation::new(
                "single fusion",
                format!("robot.{robot}'s upload was fused twice"),
            )),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_version_or_upload_breaks_the_invariant() {
        let after_the_first = |version, robot| {
            let mut invariants = Invariants::default();
            let mut publish = |version, robot| {
                invariants.observe(
                    Time::ZERO,
                    AgentId::SUPERVISOR,
                    &Published { version, robots: vec![robot] },
                )
            };
            publish(1, 0).unwrap();
            publish(version, robot).map_err(|violation| violation.invariant)
        };
        assert_eq!(after_the_first(2, 1), Ok(()));
        assert_eq!(after_the_first(1, 1), Err("knowledge order"));
        assert_eq!(after_the_first(2, 0), Err("single fusion"));
    }
}
