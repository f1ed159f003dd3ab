//! How the cloud gets from the answers to its requests to the next model.

use std::collections::BTreeSet;

use edgetwin_learn::aggregate::ServerOptimiser;
use edgetwin_learn::nn::vector;
use edgetwin_runtime::{Context, Job, Shared};
use serde::{Deserialize, Serialize};

use super::disk::{Counted, Next};
use super::{Cloud, Request};
use crate::federation::buffer::Batch;
use crate::federation::messages::{Aggregate, Ticket, ToCloud, Update};
use crate::federation::metrics::{MISSED, REJECTED, SKIPPED, UNUSED};
use crate::federation::sum::{Sum, Total};
use crate::federation::{Global, Mode, NAME, merge};

/// The updates that will make the next model.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gathered {
    total: Total,
    counted: Vec<Counted>,
}

/// Something that came in async or buffered mode, and waits its turn.
#[derive(Serialize, Deserialize)]
pub(super) enum Arrival {
    /// With the model that it was trained from.
    Update(Update, Global),
    Batch(Batch),
}

impl Cloud {
    pub(super) fn take_aggregate(
        &mut self,
        edge: u32,
        aggregate: Aggregate,
        cx: &mut Context<Self>,
    ) {
        let ticket = aggregate.ticket;
        let Some(request) = self.requests.get_mut(&ticket) else { return };
        let Some(asked) = request.awaited.remove(&edge) else { return };
        cx.record(MISSED, (asked.len() - aggregate.receipts.len()) as f64);
        request.answers.insert(edge, aggregate);
        if request.awaited.is_empty()
            && let Some(request) = self.requests.remove(&ticket)
        {
            self.close_round(ticket, request, cx);
        }
    }

    pub(super) fn close_round(&mut self, ticket: Ticket, request: Request, cx: &mut Context<Self>) {
        let counted = |receipt| Counted { ticket, receipt, staleness: 0 };
        let (mut cycles, mut terms, mut forwarded) = (0.0, Vec::new(), Vec::new());
        for answer in request.answers.into_values() {
            let updates = answer.receipts.into_iter().map(counted);
            if let Some(sum) = answer.sum {
                cycles += self.setup.cycles_to_add(1);
                self.gather(sum.get(), updates, cx);
            } else {
                terms.extend(answer.forwarded);
                forwarded.extend(updates);
            }
        }
        if !terms.is_empty() {
            cycles += self.setup.cycles_to_combine(terms.len());
            self.gather(
                &Sum::of(terms, &request.model.parameters, &self.setup).run(),
                forwarded,
                cx,
            );
        }
        if self.gathered.counted.is_empty() {
            cx.record(SKIPPED, 1.0);
            self.too_few = Some(self.gathered.total.unused.len()).filter(|&unused| unused > 0);
            self.gathered = Gathered::default();
            self.lengthen_deadline();
            return self.go_on(cx);
        }
        self.merge(&[], cycles, cx);
    }

    pub(super) fn take_update(&mut self, update: Update, cx: &mut Context<Self>) {
        if let Some(request) = self.requests.remove(&update.ticket) {
            self.arrivals.push_back(Arrival::Update(update, request.model));
            self.apply_arrivals(cx);
        }
    }

    /// Devices go on training while their batches wait, so the oldest makes way once there is one
    /// for every device at work.
    pub(super) fn take_batch(&mut self, batch: Batch, cx: &mut Context<Self>) {
        let is_full = self.arrivals.len() >= self.setup.participants;
        if let Some(Arrival::Batch(oldest)) = self.arrivals.pop_front_if(|_| is_full) {
            cx.record(MISSED, oldest.updates.len() as f64);
        }
        self.arrivals.push_back(Arrival::Batch(batch));
        self.apply_arrivals(cx);
    }

    pub(super) fn apply_arrivals(&mut self, cx: &mut Context<Self>) {
        while cx.disk().next.is_none() && !cx.disk().done(&self.setup) {
            match self.arrivals.pop_front() {
                Some(Arrival::Update(update, _)) if self.setup.defence.is_some() => {
                    self.hold(update, cx)
                }
                Some(Arrival::Update(update, base)) => self.add(update, &base, cx),
                Some(Arrival::Batch(batch)) => {
                    self.apply_batch(batch, self.setup.cycles_to_add(1), cx)
                }
                None => return,
            }
        }
    }

    /// Adds an update to the running sum, which makes a model once it is large enough.
    fn add(&mut self, update: Update, base: &Global, cx: &mut Context<Self>) {
        let (Update { ticket, receipt, delta, .. }, setup) = (update, self.setup.clone());
        let staleness = cx.disk().model(&setup).version - base.version;
        if setup.settings.is_too_stale(staleness) {
            cx.record(MISSED, 1.0);
        } else {
            let (weight, mut one) = (merge::weight(&setup.settings, staleness), Total::default());
            let model_norm = vector::norm(&base.parameters);
            delta.peek(|delta| one.add_update(delta, receipt.device, weight, model_norm));
            self.gather(&one, [Counted { ticket, receipt, staleness }], cx);
        }
        let buffer =
            if setup.settings.mode == Mode::Async { 1 } else { setup.settings.buffer as u64 };
        if self.gathered.total.accepted >= buffer.min(setup.updates - cx.disk().updates) {
            self.merged.push(receipt.device);
            self.merge(&base.parameters, setup.cycles_to_add(self.gathered.counted.len()), cx);
        } else {
            self.release(receipt.device);
            self.keep_busy(cx);
        }
    }

    /// Keeps an update whole for the robust rule, which makes a model once the buffer is full.
    fn hold(&mut self, update: Update, cx: &mut Context<Self>) {
        let (device, model) = (update.receipt.device, cx.disk().model(&self.setup));
        self.backoff = 0;
        if let Some(batch) = self.buffer.add(update, &model, &self.setup, cx) {
            self.apply_batch(batch, self.setup.cycles_to_combine(self.setup.settings.buffer), cx);
        }
        if cx.disk().next.is_some() {
            self.merged.push(device);
        } else {
            self.release(device);
            self.keep_busy(cx);
        }
    }

    fn apply_batch(&mut self, Batch { updates, sum }: Batch, cycles: f64, cx: &mut Context<Self>) {
        // It came twice, or a newer batch overtook it. Its updates cannot be taken apart again.
        if updates.iter().any(|(ticket, one, _)| *ticket <= cx.disk().last_counted(one.device)) {
            return;
        }
        let now = cx.disk().model(&self.setup).version;
        let counted =
            |(ticket, receipt, version)| Counted { ticket, receipt, staleness: now - version };
        self.gather(sum.get(), updates.into_iter().map(counted), cx);
        if self.gathered.counted.is_empty() {
            cx.record(SKIPPED, 1.0);
            self.gathered = Gathered::default();
        } else {
            self.merge(&[], cycles, cx);
        }
    }

    /// Adds `total` to what is gathered, with those of `updates` that it holds.
    fn gather(
        &mut self,
        total: &Total,
        updates: impl IntoIterator<Item = Counted>,
        cx: &mut Context<Self>,
    ) {
        let left_out: BTreeSet<_> = total.rejected.iter().chain(&total.unused).collect();
        let held = updates.into_iter().filter(|update| !left_out.contains(&update.receipt.device));
        self.gathered.counted.extend(held);
        self.gathered.total.add(total);
        self.backoff = 0;
        for (metric, devices) in [(REJECTED, &total.rejected), (UNUSED, &total.unused)] {
            if !devices.is_empty() {
                cx.record(metric, devices.len() as f64);
            }
        }
        let sound = total.accepted > total.poisoned;
        self.diverged_in_a_row = if sound { 0 } else { self.diverged_in_a_row + total.diverged };
        if self.diverged_in_a_row >= self.setup.participants {
            self.end_in_divergence(cx);
        }
    }

    /// An attack that ruins the model is a result; without one, the settings are at fault.
    fn end_in_divergence(&mut self, cx: &mut Context<Self>) {
        if !cx.disk().tainted {
            let detail =
                "every device's update is infinite or absurdly large; lower training.learning_rate";
            cx.fail("divergence", detail);
        } else if !std::mem::replace(&mut cx.sync().ruined, true) {
            cx.finish(NAME);
        }
    }

    /// Works out the next model, which takes the CPU `cycles`.
    fn merge(&mut self, base: &[f32], cycles: f64, cx: &mut Context<Self>) {
        let (Gathered { mut total, counted }, setup) =
            (std::mem::take(&mut self.gathered), self.setup.clone());
        let (settings, model) = (&setup.settings, cx.disk().model(&setup));
        if cx.disk().ruined {
            return;
        }
        if let Some(mechanism) = settings.central_privacy() {
            mechanism.blur(&mut total.values, &mut cx.rng("privacy"));
            // Dividing by the number that answered would reveal it.
            total.weight = setup.participants as f64;
        }
        let disk = cx.sync();
        disk.tainted |= total.poisoned > 0;
        let fresh = || {
            ServerOptimiser::new(
                settings.server_optimiser,
                settings.server_rate(setup.participants),
            )
        };
        let optimiser = disk.optimiser.get_or_insert_with(fresh);
        let parameters = merge::merge(settings, optimiser, &model.parameters, &mut total, base);
        if disk.tainted && !vector::norm(&parameters).is_finite() {
            return self.end_in_divergence(cx);
        }
        if let Some(control) = disk.control(&setup).filter(|_| !total.control_change.is_empty()) {
            vector::axpy(1.0 / setup.samples as f32, &total.control_change, control.make_mut());
        }
        if settings.scaffold || settings.mode == Mode::Buffered && setup.defence.is_some() {
            disk.counted
                .extend(counted.iter().map(|update| (update.receipt.device, update.ticket)));
        }
        let model = Global { version: model.version + 1, parameters: Shared::new(parameters) };
        disk.next = Some(Next { model, counted, poisoned: total.poisoned, loss: total.loss });
        let ends = setup.fleet.cloud_cpu().run(cycles, cx);
        cx.after(ends, ToCloud::Merged);
    }
}
