//! The end of a Flower app's run: its model, its figures and what went wrong in its client app.

use std::collections::BTreeMap;

use edgetwin_runtime::{AgentId, Group, Monitor, Simulation, Time, Violation};
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::metrics::{CALLS, ERRORS, EVALUATE, QUERY, SERVER, TRAIN};
use crate::figure::{Axis, Figure, Logged};
use crate::scenario::{EXCEPTION, Results};

const MOST_FIGURES: usize = 12;

/// The traceback of an exception in the client app.
pub struct Raised(pub String);

/// Keeps the first of those, with its time and its node.
#[derive(Default, Serialize, Deserialize)]
pub struct Recorder(Option<(Time, AgentId, String)>);

impl Monitor for Recorder {
    type Fact = Raised;

    fn observe(&mut self, at: Time, node: AgentId, raised: &Raised) -> Result<(), Violation> {
        self.0.get_or_insert_with(|| (at, node, raised.0.clone()));
        Ok(())
    }
}

pub fn finish(cloud: Group, simulation: &Simulation, results: &mut Results) {
    judge_exceptions(simulation, results);
    if !results.wanted {
        return;
    }
    draw(results);
    let server = simulation.agent::<Link>(cloud, 0).and_then(Link::server);
    match server.map_or(Ok(None), |server| server.model()) {
        Ok(model) => model.into_iter().for_each(|bytes| results.file("model.safetensors", bytes)),
        Err(cause) => results.warnings.push(format!("the app's model could not be saved: {cause}")),
    }
}

/// Flower goes on past a client's exception, so one that is never seen would pass for a result.
fn judge_exceptions(simulation: &Simulation, results: &mut Results) {
    let Some((at, node, traceback)) = &simulation.monitor::<Recorder>().0 else { return };
    let [errors, calls] =
        [ERRORS, CALLS].map(|count| results.metrics.get(count.name).unwrap_or(0.0));
    let node = simulation.roster().name(*node);
    let words = format!(
        "the client app raised an exception on {errors} of {calls} messages, first at {at} on {node}:\n{traceback}"
    );
    if errors == calls {
        results.failure = Some((EXCEPTION, words));
    } else {
        results.warnings.push(words);
    }
}

/// A figure for each of the app's names, with a line for each place that measured it.
fn draw(results: &mut Results) {
    let mut lines: BTreeMap<String, Vec<(String, &str)>> = BTreeMap::new();
    let places = [
        (SERVER, "on the server"),
        (EVALUATE, "evaluation on nodes"),
        (TRAIN, "training on nodes"),
        (QUERY, "queries to nodes"),
    ];
    for (pattern, legend) in places {
        for (name, _) in results.metrics.values() {
            if let Some(own) = pattern.wildcard_in(name) {
                lines.entry(own.to_owned()).or_default().push((name.to_owned(), legend));
            }
        }
    }
    let all = lines.len();
    for (own, lines) in lines.into_iter().take(MOST_FIGURES) {
        let empty = Logged::new(Axis::new(&own, ""));
        let chart =
            lines.into_iter().fold(empty, |chart, (name, legend)| chart.metric(name, legend));
        let figure =
            Figure::new("Flower app", own, chart).caption("As the app itself reported it.");
        results.figure(figure.showing(all.min(MOST_FIGURES), all, "of the app's metrics"));
    }
}
