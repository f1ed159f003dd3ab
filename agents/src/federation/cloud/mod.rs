//! The cloud's part: it asks for updates, merges them, and puts each new model into effect.

mod disk;
mod gather;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use edgetwin_runtime::{Agent, Context, Fixed, Time};
use serde::{Deserialize, Serialize};

use self::disk::{Disk, Next};
use self::gather::{Arrival, Gathered};
use super::buffer::Buffer;
use super::defence::{Defence, RuleAt};
use super::invariants::Fact;
use super::messages::{Aggregate, Control, Invitation, Ticket, ToCloud, ToEdge};
use super::metrics::{
    ENERGY, EPSILON, MISSED, POISONED, ROUNDS, STALENESS, TRAINING_LOSS, UPDATES,
};
use super::plan::{Assignment, PlanRequest, Report};
use super::privacy::NoiseAt;
use super::selection::Selection;
use super::setup::Setup;
use super::{Global, Mode, NAME, commit, evaluation};
use crate::ledger::{self, Transaction};

/// A random choice may miss the few devices that can answer, so the cloud is not stalled before it
/// has asked each this many times on average. It then misses one such device once in 500 million.
const TRIES_FOR_EACH_DEVICE: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Cloud {
    setup: Fixed<Setup>,
    selection: Selection,
    /// What has been asked for and not answered. A synchronous round is one request.
    requests: BTreeMap<Ticket, Request>,
    arrivals: VecDeque<Arrival>,
    buffer: Buffer,
    /// The devices with a request or an arrival.
    busy: BTreeSet<u32>,
    gathered: Gathered,
    /// Devices whose updates are in the next model, and who are asked again once it has taken effect.
    merged: Vec<u32>,
    report: Option<Report>,
    /// The next model's transaction, while the ledger has yet to commit it.
    committing: Option<Transaction>,
    /// How many times the default deadline has doubled since anything last arrived.
    backoff: u8,
    /// The honest updates that screening has rejected since one last passed.
    diverged_in_a_row: usize,
    /// The devices asked since the last model, counting each time.
    asked_in_vain: usize,
    /// The updates that the last round brought, if they were too few for the rule.
    too_few: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Request {
    model: Global,
    /// Who was asked, by the edge server that has yet to answer for them.
    awaited: BTreeMap<u32, Vec<u32>>,
    /// The answers, by edge server, so that the order of arrival does not change the sum.
    answers: BTreeMap<u32, Aggregate>,
}

impl Agent for Cloud {
    type Message = ToCloud;
    type Disk = Disk;

    fn start(&mut self, cx: &mut Context<Self>) {
        self.selection.renew(self.setup.planner.map(|_| Vec::new()), &self.setup, |_| false);
        self.announce(cx);
        if self.setup.settings.mode != Mode::Sync {
            self.ask_planner(cx);
        }
        if cx.disk().next.is_some() { self.propose(cx) } else { self.go_on(cx) }
    }

    fn handle(&mut self, message: ToCloud, cx: &mut Context<Self>) {
        let edge = self.setup.fleet.edges.index_of(cx.sender()).map(|edge| edge as u32);
        if let Some(edge) = edge {
            self.selection.suspects.remove(&edge);
        }
        match message {
            ToCloud::Plan(plan) => {
                self.selection.renew(Some(plan.assignments), &self.setup, |device| {
                    self.busy.contains(&device)
                });
                self.report = Some(Report { began: cx.now(), updates: Vec::new() });
                if self.setup.settings.mode == Mode::Sync {
                    return self.open_round(cx);
                }
                cx.after(plan.valid_for, ToCloud::PlanExpired);
                self.keep_busy(cx);
            }
            ToCloud::PlanExpired => self.ask_planner(cx),
            ToCloud::Aggregate(aggregate) => {
                self.take_aggregate(edge.unwrap_or_default(), aggregate, cx)
            }
            ToCloud::Update(update) => self.take_update(update, cx),
            ToCloud::Held(ticket) => {
                if let Some(request) = self.requests.remove(&ticket) {
                    request.awaited.into_values().flatten().for_each(|device| self.release(device));
                    self.backoff = 0;
                    self.keep_busy(cx);
                }
            }
            ToCloud::Batch(batch) => self.take_batch(batch, cx),
            ToCloud::Deadline(ticket) => self.give_up(ticket, cx),
            ToCloud::Merged => self.propose(cx),
            ToCloud::Committed(committed)
                if self.committing.as_ref() == Some(&committed.transaction) =>
            {
                self.put_into_effect(cx)
            }
            ToCloud::Committed(_) | ToCloud::Pong => {}
        }
    }

    fn waiting_for(&self) -> Option<String> {
        let awaited = self.requests.values().flat_map(|request| request.awaited.values());
        let needs = |defence: &Defence| (defence.name, defence.minimum(defence.attackers));
        match (
            awaited.map(Vec::len).sum(),
            self.too_few.zip(self.setup.defence.as_ref().map(needs)),
        ) {
            _ if self.committing.is_some() => {
                Some("the ledger to commit the next model".to_owned())
            }
            (_, Some((brought, (rule, least)))) => {
                let place = if self.setup.rule_at() == Some(RuleAt::Edge) {
                    " at one edge server"
                } else {
                    ""
                };
                Some(format!(
                    "the {least} updates{place} that `{rule}` needs; the last round brought {brought}"
                ))
            }
            (0, None) => self.buffer.waiting_for(&self.setup),
            (devices, None) => self
                .buffer
                .waiting_for(&self.setup)
                .or(Some(format!("updates from {devices} devices"))),
        }
    }
}

impl Cloud {
    pub fn new(setup: Fixed<Setup>) -> Self {
        let (selection, requests, arrivals, busy, gathered, merged, report, committing) =
            Default::default();
        Cloud {
            setup,
            selection,
            requests,
            arrivals,
            busy,
            gathered,
            merged,
            report,
            committing,
            backoff: 0,
            diverged_in_a_row: 0,
            asked_in_vain: 0,
            too_few: None,
            buffer: Buffer::default(),
        }
    }

    /// Does whatever comes next, now that no model is waiting to take effect.
    fn go_on(&mut self, cx: &mut Context<Self>) {
        match self.setup.settings.mode {
            _ if cx.disk().done(&self.setup) => self.ask_planner(cx),
            Mode::Sync if self.setup.planner.is_some() => self.ask_planner(cx),
            Mode::Sync => self.open_round(cx),
            Mode::Async | Mode::Buffered => {
                std::mem::take(&mut self.merged)
                    .into_iter()
                    .for_each(|device| self.release(device));
                self.keep_busy(cx);
                self.apply_arrivals(cx);
            }
        }
    }

    fn ask_planner(&mut self, cx: &mut Context<Self>) {
        if let Some((planner, reply)) = self.setup.planner {
            let last = cx.disk().done(&self.setup);
            cx.send(
                planner,
                PlanRequest {
                    reply,
                    report: self.report.take(),
                    fewest: self.setup.fewest_devices(),
                    last,
                },
            );
        }
    }

    fn open_round(&mut self, cx: &mut Context<Self>) {
        let mut count = self.setup.participants as u64;
        // A robust rule and central privacy both count on a full round, even the last.
        let full = self.setup.defence.is_some() || self.setup.settings.central_privacy().is_some();
        // After a round that brought nothing, a small cohort might again hold only dead devices.
        if !full && self.backoff == 0 {
            count = count.min(self.setup.updates - cx.disk().updates);
        }
        let cohort = self.selection.cohort(count as usize, &self.setup, cx);
        self.ping_suspects(cx);
        self.invite(cohort, cx);
    }

    fn keep_busy(&mut self, cx: &mut Context<Self>) {
        while self.busy.len() < self.setup.participants && !cx.disk().done(&self.setup) {
            let Some(assignment) = self.selection.take_idle(&self.setup, cx) else { return };
            self.busy.insert(assignment.device);
            self.invite(vec![vec![assignment]], cx);
        }
    }

    fn release(&mut self, device: u32) {
        self.busy.remove(&device);
        self.selection.release(device);
    }

    /// Sends each list of assignments, none of them empty, to the edge server that they all name.
    fn invite(&mut self, by_edge: Vec<Vec<Assignment>>, cx: &mut Context<Self>) {
        cx.sync().tickets += 1;
        let (ticket, model) = (cx.disk().tickets, cx.disk().model(&self.setup));
        let deadline = self.setup.deadline * f64::from(1 << self.backoff);
        if self.setup.settings.privacy.is_some_and(|privacy| privacy.at == NoiseAt::Device)
            && let Some(most) =
                cx.sync().exposure.ask(by_edge.iter().flatten().map(|one| one.device))
        {
            self.record_epsilon(most, cx);
        }
        self.excuse_the_draw(by_edge.iter().map(Vec::len).sum(), cx);
        let variate = cx.sync().control(&self.setup).cloned();
        let awaited = by_edge
            .iter()
            .map(|theirs| (theirs[0].edge, theirs.iter().map(|one| one.device).collect()))
            .collect();
        // A plan with nobody in it is a skipped round, which should not hold up the next for long.
        let wait = if by_edge.is_empty() {
            self.setup.grace.min(Time::from_secs(1.0))
        } else {
            deadline + self.setup.grace
        };
        for assignments in by_edge {
            let edge = self.setup.edges.at(assignments[0].edge as usize);
            let control = variate.clone().map(|variate| {
                let counted = assignments.iter().map(|one| cx.disk().last_counted(one.device));
                Control { variate, counted: counted.collect() }
            });
            let invitation =
                Invitation { ticket, model: model.clone(), deadline, assignments, control };
            cx.send(edge, ToEdge::Invitation(invitation));
        }
        self.requests.insert(ticket, Request { model, awaited, answers: BTreeMap::new() });
        cx.after(wait, ToCloud::Deadline(ticket));
    }

    fn excuse_the_draw(&mut self, asked: usize, cx: &mut Context<Self>) {
        let Setup { eligible, participants, planner, .. } = &*self.setup;
        let left_out = if planner.is_some() { 0 } else { eligible.len() - participants };
        if (*participants..TRIES_FOR_EACH_DEVICE * left_out).contains(&self.asked_in_vain) {
            let now = cx.now();
            cx.excuse(now);
        }
        self.asked_in_vain += asked;
    }

    fn ping_suspects(&mut self, cx: &mut Context<Self>) {
        self.selection
            .suspects
            .iter()
            .for_each(|&edge| cx.send(self.setup.edges.at(edge as usize), ToEdge::Ping));
    }

    fn give_up(&mut self, ticket: Ticket, cx: &mut Context<Self>) {
        let Some(request) = self.requests.remove(&ticket) else { return };
        self.selection.suspects.extend(request.awaited.keys());
        cx.record(MISSED, request.awaited.values().map(Vec::len).sum::<usize>() as f64);
        if self.setup.settings.mode == Mode::Sync {
            return self.close_round(ticket, request, cx);
        }
        request.awaited.into_values().flatten().for_each(|device| self.release(device));
        self.ping_suspects(cx);
        self.lengthen_deadline();
        self.keep_busy(cx);
    }

    fn lengthen_deadline(&mut self) {
        if self.setup.settings.deadline.is_none() {
            self.backoff = (self.backoff + 1).min(3);
        }
    }

    fn propose(&mut self, cx: &mut Context<Self>) {
        match (self.setup.cloud_ledger, cx.disk().next()) {
            (Some(ledger), Some(model)) => {
                let transaction = commit::of_model(model, &self.setup.task);
                self.committing = Some(transaction.clone());
                ledger.submit(transaction, cx);
            }
            _ => self.put_into_effect(cx),
        }
    }

    fn put_into_effect(&mut self, cx: &mut Context<Self>) {
        self.committing = None;
        let Some(Next { model, counted, poisoned, loss }) = cx.sync().next.take() else { return };
        self.asked_in_vain = 0;
        self.too_few = None;
        cx.sync().model = Some(model.clone());
        cx.sync().updates += counted.len() as u64;
        if let Some(report) = &mut self.report {
            report.updates.extend(counted.iter().map(|update| (update.receipt, cx.now())));
        }
        // No synchronous update is stale, so one record speaks for a round of thousands.
        let recorded = if self.setup.settings.mode == Mode::Sync { 1 } else { counted.len() };
        counted
            .iter()
            .take(recorded)
            .for_each(|update| cx.record(STALENESS, update.staleness as f64));
        if let honest @ 1.. = counted.len() as u64 - poisoned {
            cx.record(TRAINING_LOSS, loss / honest as f64);
        }
        if poisoned > 0 {
            cx.record(POISONED, poisoned as f64);
        }
        if self.setup.settings.central_privacy().is_some() {
            self.record_epsilon(model.version, cx);
        }
        cx.record(UPDATES, counted.len() as f64);
        cx.record(ROUNDS, 1.0);
        if self.setup.cloud_ledger.is_some() {
            ledger::rely_on(&commit::of_model(&model, &self.setup.task), cx);
        }
        cx.fact(Fact {
            updates: counted.iter().map(|update| (update.receipt.device, update.ticket)).collect(),
            model,
        });
        self.announce(cx);
        if cx.disk().done(&self.setup) {
            cx.finish(NAME)
        } else {
            cx.progress(NAME)
        }
        self.go_on(cx);
    }

    fn record_epsilon(&self, releases: u64, cx: &mut Context<Self>) {
        if let Some((accountant, privacy)) =
            self.setup.accountant.as_ref().zip(self.setup.settings.privacy)
        {
            cx.record(EPSILON, accountant.epsilon(releases, privacy.delta));
        }
    }

    fn announce(&self, cx: &mut Context<Self>) {
        let (model, every) = (cx.disk().model(&self.setup), self.setup.settings.evaluate_every);
        self.setup.subscribers.iter().for_each(|&subscriber| cx.send(subscriber, model.clone()));
        if every > 0 && model.version.is_multiple_of(every) {
            // Adding nothing logs the running totals beside the scores.
            [ROUNDS, UPDATES].into_iter().for_each(|total| cx.record(total.logged(true), 0.0));
            cx.record_total(ENERGY);
            let scores = evaluation::score(&self.setup, &model.parameters, |job| cx.compute(job));
            scores.into_iter().for_each(|(metric, value)| cx.record(metric, value));
        }
    }
}
