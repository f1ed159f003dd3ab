//! The edge server's part: it passes models down, and sums or forwards updates going up.

use std::collections::{BTreeMap, BTreeSet};

use edgetwin_learn::aggregate::Attack;
use edgetwin_runtime::{Agent, Context, Deferred, Fixed};
use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::defence::RuleAt;
use super::messages::{
    Aggregate, Control, Invitation, Order, Rows, Ticket, ToCloud, ToDevice, ToEdge, Update,
};
use super::plan::{Assignment, Receipt};
use super::setup::Setup;
use super::sum::{Sum, Term};
use super::training::{Inputs, LocalTraining};
use super::{Global, Mode, commit};
use crate::ledger::Transaction;
use crate::scenario::Poison;

#[derive(Serialize, Deserialize)]
pub struct EdgeServer {
    setup: Fixed<Setup>,
    latest: Ticket,
    round: Option<Round>,
    /// The aggregate that goes up once the ledger has it.
    committing: Option<(Transaction, Aggregate)>,
    /// The orders whose training happens here, by device, until the rows arrive.
    offloaded: BTreeMap<u32, (Ticket, Global, Assignment)>,
    /// For a robust rule that runs here in buffered mode: the newest model seen, and the updates.
    buffer: Option<(Global, Buffer)>,
}

/// A synchronous round that is still open.
#[derive(Serialize, Deserialize)]
struct Round {
    ticket: Ticket,
    version: u64,
    awaited: BTreeSet<u32>,
    /// With over-selection, the round closes at this many updates.
    enough: usize,
    receipts: Vec<Receipt>,
    /// Updates are summed a few at a time, so that the pool can share the work and free them.
    sum: Sum,
    earlier: Vec<Deferred<Sum>>,
}

impl Agent for EdgeServer {
    type Message = ToEdge;
    type Disk = ();

    fn handle(&mut self, message: ToEdge, cx: &mut Context<Self>) {
        match message {
            ToEdge::Invitation(invitation) => self.invite_devices(invitation, cx),
            ToEdge::Rows(rows) => self.train_here(rows, cx),
            ToEdge::Update(update) => self.collect(update, cx),
            ToEdge::Declined(ticket) => {
                let device = self.setup.fleet.devices.index_of(cx.sender());
                if let (Some(round), Some(device)) = (self.open(ticket), device) {
                    round.awaited.remove(&(device as u32));
                    self.close_if_complete(cx);
                }
            }
            ToEdge::Deadline(ticket) if self.open(ticket).is_some() => self.close(cx),
            ToEdge::Deadline(_) => {}
            ToEdge::Summed(aggregate) => self.commit(aggregate, cx),
            ToEdge::Combined(batch) => cx.send(self.setup.cloud, ToCloud::Batch(batch)),
            ToEdge::Committed(committed) => {
                if let Some((_, aggregate)) =
                    self.committing.take_if(|held| held.0 == committed.transaction)
                {
                    cx.send(self.setup.cloud, ToCloud::Aggregate(aggregate));
                }
            }
            ToEdge::Ping => cx.send(self.setup.cloud, ToCloud::Pong),
        }
    }

    fn waiting_for(&self) -> Option<String> {
        let updates = self
            .round
            .as_ref()
            .map(|round| format!("updates from {} devices", round.awaited.len()));
        updates
            .or(self.committing.as_ref().map(|_| "the ledger to commit its aggregate".to_owned()))
            .or_else(|| self.buffer.as_ref()?.1.waiting_for(&self.setup))
    }
}

impl EdgeServer {
    pub fn new(setup: Fixed<Setup>) -> Self {
        EdgeServer {
            setup,
            latest: 0,
            round: None,
            committing: None,
            offloaded: BTreeMap::new(),
            buffer: None,
        }
    }

    fn open(&mut self, ticket: Ticket) -> Option<&mut Round> {
        self.round.as_mut().filter(|round| round.ticket == ticket)
    }

    fn invite_devices(&mut self, invitation: Invitation, cx: &mut Context<Self>) {
        let (Invitation { ticket, model, deadline, assignments, control }, setup) =
            (invitation, self.setup.clone());
        let sync = setup.settings.mode == Mode::Sync;
        if sync && ticket <= self.latest {
            return;
        }
        self.latest = ticket;
        let model = Global { parameters: model.parameters.apart(), ..model };
        if !sync && setup.rule_at() == Some(RuleAt::Edge) {
            let (newest, _) = self.buffer.get_or_insert_with(|| (model.clone(), Buffer::default()));
            if model.version > newest.version {
                *newest = model.clone();
            }
        }
        let mut assignments: Vec<_> = assignments.into_iter().enumerate().collect();
        assignments.retain(|(_, one)| !cx.refuses(setup.fleet.devices.id(one.device as usize)));
        for &(place, assignment) in &assignments {
            if assignment.at_edge {
                self.offloaded.insert(assignment.device, (ticket, model.clone(), assignment));
            }
            let order = Order {
                ticket,
                model: (!assignment.at_edge).then(|| model.clone()),
                assignment,
                sent: cx.now(),
                control: control.as_ref().map(|Control { variate, counted }| Control {
                    variate: variate.clone(),
                    counted: counted[place],
                }),
            };
            cx.send(setup.devices.at(assignment.device as usize), ToDevice::Order(order));
        }
        if sync {
            let enough = (assignments.len() as f64 / (1.0 + setup.settings.over_selection) - 1e-9)
                .ceil() as usize;
            let awaited = assignments.iter().map(|(_, assignment)| assignment.device).collect();
            let sum = Sum::of(Vec::new(), &model.parameters, &setup);
            self.round = Some(Round {
                ticket,
                version: model.version,
                awaited,
                enough,
                receipts: Vec::new(),
                sum,
                earlier: Vec::new(),
            });
            cx.after(deadline, ToEdge::Deadline(ticket));
            self.close_if_complete(cx);
        }
    }

    fn train_here(&mut self, rows: Rows, cx: &mut Context<Self>) {
        let Rows { ticket, mut receipt, mislabelled, .. } = rows;
        if self.offloaded.get(&receipt.device).is_none_or(|order| order.0 != ticket) {
            return;
        }
        let Some((_, model, assignment)) = self.offloaded.remove(&receipt.device) else { return };
        let cpu = self.setup.fleet.edge_cpu(cx.index());
        let poison = mislabelled.then_some(Poison { attack: Attack::LabelFlip, scale: None });
        let inputs = Inputs { base: model.parameters, poison, ..Inputs::default() };
        let (delta, ends) =
            LocalTraining::begin(&self.setup, inputs, (cpu, &assignment), &mut receipt, cx);
        cx.after(ends, ToEdge::Update(Update { ticket, version: model.version, receipt, delta }));
    }

    fn collect(&mut self, mut update: Update, cx: &mut Context<Self>) {
        let receipt = &mut update.receipt;
        receipt.upload = cx.now() - receipt.began - receipt.download - receipt.compute;
        if self.setup.settings.mode != Mode::Sync {
            return self.pass_on(update, cx);
        }
        let (Update { ticket, receipt, delta, .. }, at_a_time) =
            (update, self.setup.summed_at_a_time);
        let Some(round) = self.open(ticket) else { return };
        if !round.awaited.remove(&receipt.device) {
            return;
        }
        round.receipts.push(receipt);
        round.sum.terms.push(Term {
            delta,
            device: receipt.device,
            weight: receipt.samples as f32,
        });
        if round.sum.terms.len() == at_a_time {
            let (setup, terms) = (round.sum.setup.clone(), std::mem::take(&mut round.sum.terms));
            round.earlier.push(cx.compute(Sum { setup, terms, earlier: Vec::new(), ..round.sum }));
        }
        self.close_if_complete(cx);
    }

    /// Sends an asynchronous update up, unless the robust rule runs here.
    fn pass_on(&mut self, update: Update, cx: &mut Context<Self>) {
        let setup = &self.setup;
        if setup.rule_at() != Some(RuleAt::Edge) {
            return cx.send(setup.cloud, ToCloud::Update(update));
        }
        cx.send(setup.cloud, ToCloud::Held(update.ticket));
        if let Some((newest, buffer)) = &mut self.buffer
            && let Some(batch) = buffer.add(update, newest, setup, cx)
        {
            let cycles = setup.cycles_to_combine(batch.updates.len());
            let ends = setup.fleet.edge_cpu(cx.index()).run(cycles, cx);
            cx.after(ends, ToEdge::Combined(batch));
        }
    }

    fn close_if_complete(&mut self, cx: &mut Context<Self>) {
        if self
            .round
            .as_ref()
            .is_some_and(|round| round.awaited.is_empty() || round.receipts.len() >= round.enough)
        {
            self.close(cx);
        }
    }

    fn close(&mut self, cx: &mut Context<Self>) {
        let Some(Round { ticket, version, receipts, sum, earlier, .. }) = self.round.take() else {
            return;
        };
        if self.setup.rule_at() == Some(RuleAt::Cloud) {
            let aggregate =
                Aggregate { ticket, version, receipts, sum: None, forwarded: sum.terms };
            return cx.send(self.setup.cloud, ToCloud::Aggregate(aggregate));
        }
        let sum = (!receipts.is_empty()).then(|| cx.compute(Sum { earlier, ..sum }));
        let ends = self
            .setup
            .fleet
            .edge_cpu(cx.index())
            .run(self.setup.cycles_to_combine(receipts.len()), cx);
        cx.after(
            ends,
            ToEdge::Summed(Aggregate { ticket, version, receipts, sum, forwarded: Vec::new() }),
        );
    }

    fn commit(&mut self, aggregate: Aggregate, cx: &mut Context<Self>) {
        match self
            .setup
            .edge_ledger
            .and_then(|ledger| Some((ledger, commit::of_aggregate(&aggregate, &self.setup.task)?)))
        {
            Some((ledger, transaction)) => {
                ledger.submit(transaction.clone(), cx);
                self.committing = Some((transaction, aggregate));
            }
            None => cx.send(self.setup.cloud, ToCloud::Aggregate(aggregate)),
        }
    }
}
