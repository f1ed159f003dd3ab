//! The router on an edge server, which owns that cell's band.

use edgetwin_runtime::{Addresses, Agent, Context, Fixed, Parcel, Time};
use serde::{Deserialize, Serialize};

use super::band::{Band, Frame, Transfer, Way, is_bulk};
use super::liveness::Liveness;
use super::meter::AirEnergy;
use super::modem::{ToModem, hop};
use super::{DROPPED, Grant, Metering, Terrain};

/// A plan's grants for one cell, by device. They replace any that were issued earlier.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grants {
    /// When the plan was made.
    pub issued: Time,
    /// Each device's number and grant.
    pub grants: Vec<(u32, Grant)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum ToCell {
    /// A parcel for a device, from this server's own parts.
    Outgoing(Parcel),
    /// The same from another server, whose cell the device is not in.
    HandedOver(Parcel),
    /// A device's parcel, which has yet to take its time in the air.
    Up(Parcel),
    /// The same from a relay, with the device whose share it travels on.
    Relayed(u32, Parcel),
    Grants(Grants),
    /// From a modem or another cell.
    Ping,
    Pong,
    /// The band was due to change at this time.
    Wake(Time),
}

impl From<Parcel> for ToCell {
    fn from(parcel: Parcel) -> Self {
        ToCell::Outgoing(parcel)
    }
}

impl From<Grants> for ToCell {
    fn from(grants: Grants) -> Self {
        ToCell::Grants(grants)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Cell {
    terrain: Fixed<Terrain>,
    modems: Addresses<ToModem>,
    cells: Addresses<ToCell>,
    band: Band,
    neighbours: Liveness,
    grants_issued: Time,
    wake: Time,
}

impl Agent for Cell {
    type Message = ToCell;
    type Disk = ();

    fn handle(&mut self, message: ToCell, cx: &mut Context<Self>) {
        if matches!(message, ToCell::Wake(due) if due != self.wake) {
            return;
        }
        for transfer in self.band.advance(cx.now()) {
            self.deliver(transfer, cx);
        }
        let devices = self.modems.group();
        let sender = devices.index_of(cx.sender()).unwrap_or(0) as u32;
        if let Some(cell) = self.cells.group().index_of(cx.sender()) {
            self.neighbours.heard(cell, cx.now());
        }
        match message {
            ToCell::Outgoing(parcel) => self.send_down(parcel, true, cx),
            ToCell::HandedOver(parcel) => self.send_down(parcel, false, cx),
            ToCell::Up(parcel) => self.queue(sender, Way::Up, parcel, cx),
            ToCell::Relayed(device, parcel) => {
                self.queue(device, Way::FromRelay(sender), parcel, cx)
            }
            ToCell::Grants(Grants { issued, grants }) if issued >= self.grants_issued => {
                (self.grants_issued, self.band.grants) = (issued, grants.into_iter().collect());
            }
            ToCell::Ping => match self.cells.on(cx.sender()) {
                Some(cell) => cx.send(cell, ToCell::Pong),
                None => hop(&self.terrain, self.modems.at(sender as usize), ToModem::Pong, cx),
            },
            ToCell::Grants(_) | ToCell::Pong => {}
            ToCell::Wake(_) => self.wake = Time::NEVER,
        }
        let next = self.band.schedule(cx.now(), |device| cx.refuses(devices.id(device as usize)));
        if next < self.wake {
            self.wake = next;
            cx.after(next - cx.now(), ToCell::Wake(next));
        }
    }
}

impl Cell {
    pub fn new(
        terrain: Fixed<Terrain>,
        edge: usize,
        modems: Addresses<ToModem>,
        cells: Addresses<ToCell>,
    ) -> Self {
        let band = Band::new(terrain.clone(), edge);
        let neighbours = Liveness::default();
        Cell {
            terrain,
            modems,
            cells,
            band,
            neighbours,
            grants_issued: Time::ZERO,
            wake: Time::NEVER,
        }
    }

    /// Sends from this cell to a device that it serves or has a grant for, and otherwise over the
    /// backhaul to the cell that serves it.
    fn send_down(&mut self, parcel: Parcel, may_hand_over: bool, cx: &mut Context<Self>) {
        let device = self.modems.group().index_of(parcel.to()).expect("only devices are routed");
        let (edge, now_s) = (cx.index(), cx.now().secs());
        let granted = self.band.grants.contains_key(&(device as u32));
        let stays = !may_hand_over || (granted && self.terrain.covers(edge, device, now_s));
        let heard = self.terrain.heard(device, now_s);
        let candidates = heard.iter().map(|heard| heard.server as usize);
        let (cells, now) = (self.cells, cx.now());
        let ping = |cell| cx.send(cells.at(cell), ToCell::Ping);
        let cell = if stays { Some(edge) } else { self.neighbours.choose(candidates, now, ping) };
        match cell {
            Some(cell) if cell == edge => self.queue(device as u32, Way::Down, parcel, cx),
            Some(cell) => cx.send(self.cells.at(cell), ToCell::HandedOver(parcel)),
            None => cx.record(DROPPED, 1.0),
        }
    }

    fn queue(&mut self, device: u32, way: Way, parcel: Parcel, cx: &mut Context<Self>) {
        if !self.band.queue(Frame { device, way, parcel }) {
            cx.record(DROPPED, 1.0);
        }
    }

    fn deliver(&mut self, transfer: Transfer, cx: &mut Context<Self>) {
        let Transfer { frame, airtime, joules, lost, .. } = transfer;
        let (near_end, _) = frame.ends(cx.index());
        let Frame { device, way, parcel } = frame;
        if way != Way::Down {
            let bulk_j = if is_bulk(&parcel) { joules } else { 0.0 };
            cx.fact(Metering::Spent(AirEnergy { bulk_j, short_j: joules - bulk_j }));
            let receipt = ToModem::Spent { airtime, joules };
            hop(&self.terrain, self.modems.at(near_end), receipt, cx);
        }
        match way {
            _ if lost => cx.record(DROPPED, 1.0),
            Way::Up | Way::FromRelay(_) => cx.forward(parcel),
            Way::Down => {
                let strongest = self.terrain.serving(near_end, cx.now().secs()) == Some(cx.index());
                let pinned = !strongest || self.band.grants.contains_key(&device);
                hop(&self.terrain, self.modems.at(near_end), ToModem::Down { parcel, pinned }, cx);
            }
            Way::ToRelay(relay) => {
                let relay = self.modems.at(relay as usize);
                hop(&self.terrain, relay, ToModem::Relay(device, parcel), cx);
            }
        }
    }
}
