//! Monitors that draw conclusions.

use edgetwin_runtime::{
    AgentId, Cast, Condition, Findings, Metric, Monitor, Status, Time, Violation,
};
use serde::{Deserialize, Serialize};

use crate::stage::{chatter, ms, run};

const SUM: Metric = Metric::last("sum", "The sum of the notes that either node has heard.");

#[derive(Default, Serialize, Deserialize)]
struct Adder {
    sum: u32,
    finishes_at: Option<u32>,
    fails_at: Option<u32>,
}

impl Monitor for Adder {
    type Fact = u32;

    fn observe(&mut self, _: Time, _: AgentId, number: &u32) -> Result<(), Violation> {
        self.sum += number;
        Ok(())
    }

    fn conclude(&mut self, findings: &mut Findings) {
        findings.record(SUM, self.sum.into());
        if self.finishes_at == Some(self.sum) {
            findings.finish("adding");
        }
        if self.fails_at == Some(self.sum) {
            findings.fail("too much", "the sum is reached");
        }
    }
}

/// Both nodes hear note N at (N + 1) x 10 ms, so the sum goes 0, 0, 1, 2, 4, 6, 9.
fn watched_by(adder: Adder) -> Cast {
    let (mut cast, _) = chatter(100);
    cast.monitor(adder);
    cast
}

#[test]
fn a_finding_is_logged_under_the_agent_of_its_fact_and_can_stop_the_run() {
    let mut cast = watched_by(Adder::default());
    cast.stop.conditions.push(Condition::at_least(&SUM, 4.0));
    let (simulation, status) = run(cast);
    assert_eq!(status, Status::Completed);
    assert_eq!(simulation.now(), ms(40));
    let rows = simulation.metrics().series(SUM.name).skip(3);
    let rows: Vec<_> = rows.map(|row| (row.at, row.agent.number(), row.value)).collect();
    assert_eq!(rows, [(ms(20), 1, 2.0), (ms(30), 0, 4.0), (ms(30), 1, 6.0)]);
}

#[test]
fn a_monitor_can_finish_a_family() {
    let mut cast = watched_by(Adder { finishes_at: Some(9), ..Adder::default() });
    cast.watch("adding");
    let (simulation, status) = run(cast);
    assert_eq!(status, Status::Completed);
    assert_eq!(simulation.now(), ms(50));
}

#[test]
fn a_monitor_can_fail_the_run_in_the_name_of_the_agent() {
    let (_, status) = run(watched_by(Adder { fails_at: Some(6), ..Adder::default() }));
    let Status::Failed(failure) = status else { panic!("it ended as {status:?}") };
    assert_eq!(failure.cause, "too much");
    assert_eq!(failure.at, ms(30));
    assert_eq!(failure.agents[0].number(), 1);
    assert!(!failure.invariant);
}
