//! The router on a device, which also minds the device's battery and trace.

use edgetwin_runtime::{
    Address, Addresses, Agent, Context, Fixed, Hop, Message, Parcel, Scope, Time,
};
use serde::{Deserialize, Serialize};

use super::band::is_bulk;
use super::cell::ToCell;
use super::liveness::Liveness;
use super::{DROPPED, FLAT, HANDOVERS, RELAYED, Terrain};

/// Asks the modem on the same device which cell it is in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhichCell(pub Address<InCell>);

/// The number of the edge server whose cell a device is in; none out of coverage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InCell(pub Option<u32>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum ToModem {
    /// A parcel for an edge server, from this device's own parts.
    Outgoing(Parcel),
    /// A parcel that has come over the air, and whether uploads should go back to its cell.
    Down {
        parcel: Parcel,
        pinned: bool,
    },
    /// A neighbour's upload, to pass on.
    Relay(u32, Parcel),
    /// The cell's account of what one transmission took.
    Spent {
        airtime: Time,
        joules: f64,
    },
    WhichCell(WhichCell),
    Pong,
    /// The trace was due to change.
    Trace,
    /// The battery was due to be empty from idling alone.
    Drained,
}

impl From<Parcel> for ToModem {
    fn from(parcel: Parcel) -> Self {
        ToModem::Outgoing(parcel)
    }
}

impl From<WhichCell> for ToModem {
    fn from(question: WhichCell) -> Self {
        ToModem::WhichCell(question)
    }
}

/// Sends between a modem and a cell. Only the latency passes here: the cell times the air.
pub(super) fn hop<M: Message>(terrain: &Terrain, to: Address<M>, message: M, cx: &mut Scope) {
    let latency = terrain.settings.latency.time();
    cx.transmit(cx.parcel(to, message), Hop { latency, ..Hop::default() });
}

#[derive(Serialize, Deserialize)]
pub(super) struct Modem {
    terrain: Fixed<Terrain>,
    cells: Addresses<ToCell>,
    serving: Option<usize>,
    /// The cell that has asked for this device's uploads, though it may not be the strongest.
    pinned_to: Option<usize>,
    liveness: Liveness,
    flat: bool,
}

impl Agent for Modem {
    type Message = ToModem;
    type Disk = ();

    fn start(&mut self, cx: &mut Context<Self>) {
        self.follow_trace(cx);
        self.await_drain(cx);
    }

    fn handle(&mut self, message: ToModem, cx: &mut Context<Self>) {
        if let ToModem::Spent { airtime, joules } = message {
            cx.spend(airtime, joules);
        }
        if self.has_run_out(cx) {
            return;
        }
        let cell = self.cells.group().index_of(cx.sender());
        if let Some(cell) = cell {
            self.liveness.heard(cell, cx.now());
        }
        match message {
            ToModem::Outgoing(parcel) => self.send_up(parcel, cx),
            ToModem::Down { parcel, pinned } => {
                self.pinned_to = cell.filter(|_| pinned);
                cx.forward(parcel);
            }
            ToModem::Relay(device, parcel) => {
                cx.record(RELAYED, 1.0);
                let cell = self.cells.at(cell.expect("only a cell asks for a relay"));
                hop(&self.terrain, cell, ToCell::Relayed(device, parcel), cx);
            }
            ToModem::WhichCell(WhichCell(reply)) => {
                let cell = self.attach(cx).map(|cell| cell as u32);
                cx.send(reply, InCell(cell));
            }
            ToModem::Spent { .. } | ToModem::Pong => {}
            ToModem::Trace => self.follow_trace(cx),
            ToModem::Drained => self.await_drain(cx),
        }
    }
}

impl Modem {
    pub fn new(terrain: Fixed<Terrain>, cells: Addresses<ToCell>) -> Self {
        Modem {
            terrain,
            cells,
            serving: None,
            pinned_to: None,
            liveness: Liveness::default(),
            flat: false,
        }
    }

    /// The strongest cell that answers.
    fn attach(&mut self, cx: &mut Scope) -> Option<usize> {
        let (heard, now) = (self.terrain.heard(cx.index(), cx.now().secs()), cx.now());
        let ping = |cell| hop(&self.terrain, self.cells.at(cell), ToCell::Ping, cx);
        let cell =
            self.liveness.choose(heard.iter().map(|heard| heard.server as usize), now, ping)?;
        if self.serving.replace(cell).is_some_and(|last| last != cell) {
            cx.record(HANDOVERS, 1.0);
        }
        Some(cell)
    }

    fn send_up(&mut self, parcel: Parcel, cx: &mut Scope) {
        let Some(serving) = self.attach(cx) else { return cx.record(DROPPED, 1.0) };
        let pinned = self.pinned_to.filter(|&cell| {
            is_bulk(&parcel) && self.terrain.covers(cell, cx.index(), cx.now().secs())
        });
        hop(&self.terrain, self.cells.at(pinned.unwrap_or(serving)), ToCell::Up(parcel), cx);
    }

    fn follow_trace(&mut self, cx: &mut Context<Self>) {
        let (condition, next) = self.terrain.condition(cx.index(), cx.now());
        let lasts = if next == Time::NEVER { next } else { next - cx.now() };
        if !condition.available {
            return cx.power_off(lasts);
        }
        cx.set_speed(condition.speed);
        if next != Time::NEVER {
            cx.after(lasts, ToModem::Trace);
        }
    }

    /// The energy left, if there is a battery.
    fn charge_j(&self, cx: &Scope) -> Option<f64> {
        let (capacity_j, account) = (self.terrain.battery_j(cx.index())?, cx.account());
        let idle = cx.now() - account.computing - account.sending;
        Some(capacity_j - account.energy_j() - idle.secs() * self.terrain.idle_w)
    }

    fn has_run_out(&mut self, cx: &mut Scope) -> bool {
        if !self.flat && self.charge_j(cx).is_some_and(|joules| joules <= 0.0) {
            self.flat = true;
            cx.record(FLAT, 1.0);
            cx.power_off(Time::NEVER);
        }
        self.flat
    }

    fn await_drain(&mut self, cx: &mut Context<Self>) {
        if let Some(joules) = self.charge_j(cx).filter(|_| self.terrain.idle_w > 0.0) {
            let lasts = Time::from_secs(joules / self.terrain.idle_w);
            cx.after(lasts + Time::from_millis(1), ToModem::Drained);
        }
    }
}
