//! What a run leaves of its ledger: the chain, the cost of a block, and figures.

use edgetwin_runtime::{Simulation, Time};

use super::chain::{CHAIN_FILE, Header};
use super::metrics::{BLOCKS, COMMIT_LATENCY, MESSAGES_PER_BLOCK};
use super::recorder::Recorder;
use super::setup::Setup;
use crate::figure::{Axis, Figure, Interval, Lanes, Logged, Stroke};
use crate::scenario::Results;

/// The figure of views shows this many replicas.
const SHOWN_REPLICAS: usize = 16;

pub fn finish(setup: &Setup, simulation: &Simulation, results: &mut Results) {
    let recorder = simulation.monitor::<Recorder>();
    if let Some(messages) = recorder.messages_per_block() {
        results.record(MESSAGES_PER_BLOCK, messages);
    }
    let Some(chain) = recorder.chain.clone().filter(|_| results.wanted) else { return };
    let header = Header::new(setup.seed, setup.rules.replicas);
    results.stream(CHAIN_FILE, move |file| chain.write(&header, file));

    let blocks =
        Logged::new(Axis::new("Blocks", "")).metric(BLOCKS.name, "committed").stroke(Stroke::Step);
    results.figure(
        Figure::new("Ledger", "Blocks committed", blocks)
            .caption("A flat stretch is an outage, or a time with nothing to commit."),
    );
    let latency = Logged::new(Axis::new("Commit latency", "s"))
        .metric(COMMIT_LATENCY.name, "transaction")
        .stroke(Stroke::Scatter);
    results.figure(
        Figure::new("Ledger", "Commit latency", latency)
            .caption("From a submission until f+1 replicas have given the same reply."),
    );
    if !recorder.views.is_empty() {
        let caption = "Whom each replica last accepted as primary. One that is down or cut off keeps its old view.";
        let figure = Figure::new("Ledger", "Who leads", views(recorder, setup, simulation));
        let replicas = setup.replicas.count();
        results.figure(figure.caption(caption).showing(SHOWN_REPLICAS, replicas, "replicas"));
    }
}

fn views(recorder: &Recorder, setup: &Setup, simulation: &Simulation) -> Lanes {
    setup.replicas.group().ids().take(SHOWN_REPLICAS).fold(Lanes::new(), |lanes, replica| {
        let entered = recorder.views.get(&replica).into_iter().flatten().copied();
        let ends = entered.clone().map(|(at, _)| at).chain([simulation.now()]);
        let spans = std::iter::once((Time::ZERO, 0)).chain(entered).zip(ends).map(
            |((from, view), until)| {
                Interval::new(
                    from.secs(),
                    until.secs(),
                    format!("ledger.{} leads", setup.rules.primary(view)),
                )
            },
        );
        lanes.lane(simulation.roster().name(replica), spans)
    })
}
