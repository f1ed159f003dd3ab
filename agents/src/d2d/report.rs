//! The final metrics of a run, from what was recorded.

use std::ops::Range;

use edgetwin_runtime::{AgentId, FaultRecord, Simulation, Time};

use super::metrics::{
    DELIVERY_RATIO, HANDOVERS, LATENCY, ORPHANS, OUTAGE, RECONNECTION, RECOVERED, RECOVERY,
};
use super::recorder::{Attachment, Recorder, Routes};
use super::{DRAIN, Setup, figures};
use crate::scenario::Results;

/// `crashes` are the numbers of the scenario's faults that crash their targets.
pub(super) fn write(
    setup: &Setup,
    crashes: &[usize],
    simulation: &Simulation,
    results: &mut Results,
) {
    let recorder: &Recorder = simulation.monitor();
    let scored = setup.scored.start..setup.scored.end.min(simulation.now() - DRAIN);
    if scored.is_empty() {
        return results
            .warnings
            .push("the run ended within d2d.warm_up, so the D2D links were not scored".into());
    }
    let mut delivered = 0.0;
    for (_, took) in recorder.delivered.iter().filter(|packet| scored.contains(&packet.0)) {
        delivered += 1.0;
        results.record(LATENCY, took.secs());
    }
    let sent = delivered
        + recorder.undelivered.iter().filter(|packet| scored.contains(&packet.0)).count() as f64;
    if sent > 0.0 {
        results.record(DELIVERY_RATIO, delivered / sent);
    }
    let crashes: Vec<_> =
        crashes.iter().filter_map(|&number| simulation.faults()[number].as_ref()).collect();
    let periods = periods(setup, recorder, &crashes, &scored);
    interruptions(&periods, results);
    for crash in crashes {
        recovery(setup, recorder, crash, results);
    }
    if results.wanted {
        figures::draw(setup, recorder, &periods, &scored, simulation, results);
    }
}

/// A stretch of time that a device spent in one way.
pub(super) type Period = (Range<Time>, Attachment);

/// Each device's periods, cut to the scored time.
fn periods(
    setup: &Setup,
    recorder: &Recorder,
    crashes: &[&FaultRecord],
    scored: &Range<Time>,
) -> Vec<Vec<Period>> {
    let mut changes = recorder.changes.clone();
    for crash in crashes {
        let devices = crash.targets.iter().filter_map(|id| setup.fleet.devices.index_of(id));
        changes.extend(devices.map(|device| (crash.from, device, Attachment::Down)));
    }
    changes.sort_by_key(|change| change.0);
    let mut periods = vec![Vec::<Period>::new(); recorder.routes.attachments.len()];
    for &(at, device, attachment) in changes.iter().take_while(|change| change.0 < scored.end) {
        let at = at.max(scored.start);
        if let Some((last, _)) = periods[device].last_mut() {
            last.end = at;
        }
        periods[device].pop_if(|(last, _)| Range::is_empty(last));
        periods[device].push((at..scored.end, attachment));
    }
    periods
}

fn interruptions(periods: &[Vec<Period>], results: &mut Results) {
    for periods in periods {
        let mut total_s = 0.0;
        let runs = periods.chunk_by(|a, b| a.1.is_outage() == b.1.is_outage());
        for outage in runs.filter(|run| run[0].1.is_outage()) {
            let seconds = (outage[outage.len() - 1].0.end - outage[0].0.start).secs();
            results.record(RECONNECTION, seconds);
            total_s += seconds;
        }
        results.record(OUTAGE, total_s);
        let attachments = periods.iter().map(|period| period.1);
        let links: Vec<_> = attachments
            .filter(|link| matches!(link, Attachment::Via(_) | Attachment::Cell))
            .collect();
        results
            .record(HANDOVERS, links.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64);
    }
}

/// Follows the devices whose routes ran through a crash's targets until they have routes that do not.
fn recovery(setup: &Setup, recorder: &Recorder, crash: &FaultRecord, results: &mut Results) {
    let mut routes = Routes::new(setup.fleet.devices);
    let (before, after) =
        recorder.changes.split_at(recorder.changes.partition_point(|change| change.0 < crash.from));
    before.iter().for_each(|&(_, device, attachment)| routes.attachments[device] = attachment);
    let crosses = |routes: &Routes, device: AgentId| {
        routes.chain(device).any(|node| crash.targets.contains(node))
    };
    let mut orphans: Vec<_> = setup
        .fleet
        .devices
        .ids()
        .filter(|&id| !crash.targets.contains(id) && crosses(&routes, id))
        .collect();
    results.record(ORPHANS, orphans.len() as f64);
    for &(at, device, attachment) in after {
        routes.attachments[device] = attachment;
        for _ in orphans.extract_if(.., |&mut id| {
            routes.is_rooted(id) && (at >= crash.until || !crosses(&routes, id))
        }) {
            results.record(RECOVERED, 1.0);
            results.record(RECOVERY, (at - crash.from).secs());
        }
    }
    orphans.iter().for_each(|_| results.record(RECOVERED, 0.0));
}
