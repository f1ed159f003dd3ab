//! The device's part: it trains on its own rows when its edge server asks.

use edgetwin_runtime::{Agent, Context, Deferred, Fixed, Padding};
use serde::{Deserialize, Serialize};

use super::colluder::{Forgery, Overheard, ToColluder};
use super::messages::{Order, Rows, Ticket, ToDevice, ToEdge, Update};
use super::plan::Receipt;
use super::setup::Setup;
use super::training::{Inputs, LocalTraining};
use crate::scenario::Poison;

#[derive(Serialize, Deserialize)]
pub struct Device {
    setup: Fixed<Setup>,
    latest: Ticket,
    training: bool,
    /// The order that an attacker will answer once the colluder has. Boxed, as few devices have one.
    plotting: Option<Box<(Order, Receipt, Poison)>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Disk {
    memory: Option<Box<Memory>>,
}

/// The earlier updates from which top-k and SCAFFOLD take their state.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    previous: Option<(Ticket, Deferred<LocalTraining>)>,
    counted: Option<Deferred<LocalTraining>>,
}

impl Agent for Device {
    type Message = ToDevice;
    type Disk = Disk;

    fn handle(&mut self, message: ToDevice, cx: &mut Context<Self>) {
        match message {
            ToDevice::Order(order) if order.ticket > self.latest => self.obey(order, cx),
            ToDevice::Order(_) => {}
            ToDevice::Forged(ticket, forgery) => {
                if let Some(plot) = self.plotting.take_if(|plot| plot.0.ticket == ticket) {
                    let (order, receipt, poison) = *plot;
                    self.train(order, receipt, Some(poison), Some(forgery), cx);
                }
            }
            ToDevice::Trained(update, edge) => {
                self.training = false;
                if self.setup.settings.devices_remember() {
                    let memory = cx.sync().memory.get_or_insert_default();
                    memory.previous = Some((update.ticket, update.delta.clone()));
                }
                self.upload(edge, ToEdge::Update(update), cx);
            }
        }
    }
}

impl Device {
    pub fn new(setup: Fixed<Setup>) -> Self {
        Device { setup, latest: 0, training: false, plotting: None }
    }

    fn obey(&mut self, order: Order, cx: &mut Context<Self>) {
        let (Order { ticket, assignment, sent, .. }, setup) = (&order, &self.setup);
        let (ticket, device, edge) = (*ticket, assignment.device, assignment.edge);
        (self.latest, self.plotting) = (ticket, None);
        if self.training {
            return cx.send(setup.edges.at(edge as usize), ToEdge::Declined(ticket));
        }
        let samples = assignment.samples.min(setup.task.shares.count(cx.index()) as u32);
        let (began, download) = (*sent, cx.now() - *sent);
        let mut receipt = Receipt { device, samples, began, download, ..Receipt::default() };
        let poison = if setup.attacked { cx.misbehaviour::<Poison>() } else { None };
        if order.model.is_none() {
            receipt.raw_bytes = setup.task.sample_bytes() * u64::from(samples);
            let (mislabelled, bytes) = (poison.is_some(), Padding(receipt.raw_bytes));
            return self.upload(
                edge,
                ToEdge::Rows(Rows { ticket, receipt, mislabelled, bytes }),
                cx,
            );
        }
        match (poison, setup.colluder) {
            (Some(poison), Some(colluder)) if poison.attack.colludes() => {
                cx.send(colluder, ToColluder::Ask(ticket, device, poison));
                self.plotting = Some(Box::new((order, receipt, poison)));
            }
            _ => self.train(order, receipt, poison, None, cx),
        }
    }

    fn train(
        &mut self,
        order: Order,
        mut receipt: Receipt,
        poison: Option<Poison>,
        forgery: Option<Deferred<Forgery>>,
        cx: &mut Context<Self>,
    ) {
        let (Order { ticket, model, assignment, control, .. }, setup) = (order, &self.setup);
        let Some(model) = model else { return };
        let (mut previous, mut counted, colludes) = (None, None, forgery.is_some());
        if let Some(memory) = cx.sync().memory.as_mut() {
            let (made_for, update) = memory.previous.clone().unzip();
            // A control variate moves only with an update that the cloud has counted, or else the
            // cloud's would no longer be the mean of the devices'.
            if control.as_ref().is_some_and(|control| Some(control.counted) == made_for) {
                memory.counted.clone_from(&update);
            }
            previous = update.filter(|_| setup.settings.compression.top_k.is_some());
            counted.clone_from(&memory.counted);
        }
        let (base, control) = (model.parameters, control.map(|control| control.variate));
        let inputs = Inputs { base, poison, forgery, previous, control, counted };
        let cpu = setup.fleet.device_cpu(cx.index());
        let (delta, ends) =
            LocalTraining::begin(setup, inputs, (cpu, &assignment), &mut receipt, cx);

        match setup.colluder.filter(|_| !colludes) {
            Some(colluder) if poison.is_none() => {
                let overheard = cx.defer(Overheard(delta.clone()));
                cx.send(colluder, ToColluder::Overheard(ticket, Some(overheard)));
            }
            Some(colluder) => cx.send(colluder, ToColluder::Overheard(ticket, None)),
            None => {}
        }
        self.training = true;
        let update = Update { ticket, version: model.version, receipt, delta };
        cx.after(ends, ToDevice::Trained(update, assignment.edge));
    }

    fn upload(&self, edge: u32, message: ToEdge, cx: &mut Context<Self>) {
        cx.send(self.setup.edges.at(edge as usize), message);
    }
}
