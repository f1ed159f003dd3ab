//! The physical truth: where everyone is, and who hears whom.

use std::sync::{Arc, Mutex};

use edgetwin_runtime::{Fixed, Time};
use edgetwin_world::allocation::{HEARD_SERVERS, Heard};
use edgetwin_world::mobility::{Point, Track};
use edgetwin_world::radio::{Channel, Link, dbm_to_w, from_db, noise_w_per_hz, rate_bps};

use super::Settings;
use super::places::Places;
use crate::fleet::{Availability, Fleet};
use crate::scenario::{Problem, Stage};

/// A device measures only this many servers, the nearest.
const MEASURED_SERVERS: usize = 8;

/// A moving device chooses its cell this often.
const HANDOVER_PERIOD_S: f64 = 0.5;

/// A device that moves at random is given this share of its tour to come into coverage: four of
/// the 32 legs.
const WANDERING_SHARE: f64 = 4.0 / 32.0;

/// The fleet's places and links, as functions of time.
pub struct Terrain {
    /// The `[radio]` section.
    pub settings: Settings,
    /// The propagation.
    pub channel: Channel,
    /// The receivers' noise density.
    pub noise_w_per_hz: f64,
    pub(super) places: Places,
    pub(super) availability: Fixed<Availability>,
    /// What each device heard when it was last asked, and when it measured that. It only saves time.
    heard: Vec<Mutex<(f64, Arc<[Heard]>)>>,
}

impl Terrain {
    pub(super) fn build(stage: &Stage) -> Result<Self, Problem> {
        let settings: &Settings = stage.settings();
        let devices = Fleet::of(stage).devices.count();
        Ok(Terrain {
            settings: settings.clone(),
            channel: settings.channel(stage.cast.seed()),
            noise_w_per_hz: noise_w_per_hz(settings.noise_figure.get()),
            places: Places::build(stage)?,
            availability: Fleet::availability(stage),
            heard: (0..devices).map(|_| Mutex::new((f64::NAN, Arc::default()))).collect(),
        })
    }

    /// How many devices there are.
    pub fn devices(&self) -> usize {
        self.places.devices.len()
    }

    /// How many edge servers there are.
    pub fn edges(&self) -> usize {
        self.places.edges.len()
    }

    /// Where the devices go.
    pub fn tracks(&self) -> &[Track] {
        &self.places.devices
    }

    /// Where a device is.
    pub fn device_at(&self, device: usize, time_s: f64) -> Point {
        self.places.devices[device].at(time_s)
    }

    /// Where an edge server is.
    pub fn edge_at(&self, edge: usize) -> Point {
        self.places.edges[edge]
    }

    pub(super) fn place_of(&self, peer: Peer, time_s: f64) -> Point {
        match peer {
            Peer::Edge(edge) => self.edge_at(edge),
            Peer::Device(device) => self.device_at(device, time_s),
        }
    }

    /// Whether any device moves.
    pub fn moves(&self) -> bool {
        self.places.devices.iter().any(Track::moves)
    }

    /// Whether a device hears any server.
    pub fn covered(&self, device: usize, time_s: f64) -> bool {
        self.serving(device, time_s).is_some()
    }

    /// The share of devices that hear a server. A sample keeps this quick in a large fleet.
    pub(super) fn covered_share(&self, time_s: f64) -> f64 {
        let asked = (0..self.devices()).step_by(self.devices().div_ceil(10_000));
        let covered = asked.clone().filter(|&device| self.covered(device, time_s)).count();
        covered as f64 / asked.count() as f64
    }

    /// Words for the devices that hear no server at `end_s`, or else for how seldom moving ones do.
    pub(super) fn uncovered(&self, end_s: f64) -> Option<String> {
        const LOOKS: u8 = 32;
        let all = self.devices();
        let uncovered = (1.0 - self.covered_share(end_s)) * all as f64;
        if uncovered > 0.0 {
            return Some(format!("{uncovered:.0} of the {all} devices hear no server"));
        }
        let times_s = (0..LOOKS).map(|look| end_s * f64::from(look) / f64::from(LOOKS));
        let covered =
            times_s.map(|time_s| self.covered_share(time_s)).sum::<f64>() / f64::from(LOOKS);
        let percent = 100.0 * (1.0 - covered);
        (percent >= 0.5)
            .then(|| format!("the devices hear no server for {percent:.0}% of the time"))
    }

    /// How long a few legs of the usual random tour take, on which a device may come into coverage.
    pub(super) fn usual_wandering(&self) -> Time {
        if self.settings.speed.most.get() == 0.0 {
            return Time::ZERO;
        }
        let mut lengths_s: Vec<f64> = self.tracks().iter().map(Track::length_s).collect();
        let middle = lengths_s.len() / 2;
        Time::from_secs(
            *lengths_s.select_nth_unstable_by(middle, f64::total_cmp).1 * WANDERING_SHARE,
        )
    }

    /// When the movements that a file gives a device end, if it gives any.
    pub(super) fn last_arrival(&self, device: usize) -> Option<Time> {
        let track = &self.places.devices[device];
        let is_scripted = track.moves() && self.settings.speed.most.get() == 0.0;
        is_scripted.then(|| Time::from_secs(track.length_s()))
    }

    /// The server that a device hears best.
    pub fn serving(&self, device: usize, time_s: f64) -> Option<usize> {
        self.heard(device, time_s).first().map(|heard| heard.server as usize)
    }

    /// The strongest servers that cover a device, in order, with their unfaded gains.
    pub fn heard(&self, device: usize, time_s: f64) -> Arc<[Heard]> {
        let time_s = if self.places.devices[device].moves() { measured_at(time_s) } else { 0.0 };
        let mut latest = self.heard[device].lock().expect("no code panics under this lock");
        if latest.0 != time_s {
            *latest = (time_s, self.measure(device, time_s).into());
        }
        latest.1.clone()
    }

    fn measure(&self, device: usize, time_s: f64) -> Vec<Heard> {
        let here = self.device_at(device, time_s);
        let mut near: Vec<_> =
            self.places.edges.iter().map(|e| here.distance(*e)).zip(0..).collect();
        if near.len() > MEASURED_SERVERS {
            near.select_nth_unstable_by(MEASURED_SERVERS, |a, b| a.0.total_cmp(&b.0));
            near.truncate(MEASURED_SERVERS);
        }
        let in_cover = |(_, server): (f64, u32)| {
            Some(Heard { server, gain: self.covering_gain(device, server as usize, time_s)? })
        };
        let mut heard: Vec<Heard> = near.into_iter().filter_map(in_cover).collect();
        heard.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        heard.truncate(HEARD_SERVERS);
        heard
    }

    fn covering_gain(&self, device: usize, edge: usize, time_s: f64) -> Option<f64> {
        let Settings { range, power, sensitivity, .. } = &self.settings;
        let distance_m = self.device_at(device, time_s).distance(self.edge_at(edge));
        let gain = self.mean_gain(device, Peer::Edge(edge), time_s);
        let in_range = range.is_none_or(|range| distance_m <= range.get());
        (in_range && gain * power.get() >= dbm_to_w(sensitivity.get())).then_some(gain)
    }

    /// Whether `edge` covers `device`.
    pub(super) fn covers(&self, edge: usize, device: usize, time_s: f64) -> bool {
        self.covering_gain(device, edge, measured_at(time_s)).is_some()
    }

    /// The gain from path loss and shadowing between a device and its peer.
    pub fn mean_gain(&self, device: usize, peer: Peer, time_s: f64) -> f64 {
        let there = self.place_of(peer, time_s);
        from_db(self.channel.mean_gain_db(peer.link(device), self.device_at(device, time_s), there))
    }

    /// The factor by which that link fades.
    pub fn fade(&self, device: usize, peer: Peer, time_s: f64) -> f64 {
        self.channel.fade(peer.link(device), time_s)
    }

    /// That link's gain with its fade.
    pub fn gain(&self, device: usize, peer: Peer, time_s: f64) -> f64 {
        self.mean_gain(device, peer, time_s) * self.fade(device, peer, time_s)
    }

    /// Until when that link's gain and the device's condition can be taken as they are now.
    pub(super) fn steady_until(&self, device: usize, peer: Peer, now: Time) -> Time {
        let mut until_s = self.channel.block_end_s(peer.link(device), now.secs());
        if self.places.devices[device].moves() {
            until_s = until_s.min(measured_at(now.secs()) + HANDOVER_PERIOD_S);
        }
        let (_, condition_changes) = self.availability.condition(device, now);
        // One nanosecond on, rounding cannot leave the clock in the block that has ended.
        (Time::from_secs(until_s).max(now) + Time::from_nanos(1)).min(condition_changes)
    }

    /// The factor that the trace puts on a device's CPU speed.
    pub fn cpu_speed(&self, device: usize, now: Time) -> f64 {
        self.availability.condition(device, now).0.speed
    }

    /// Each cell's bandwidth.
    pub fn cell_hz(&self) -> f64 {
        self.settings.bandwidth.get() / self.edges() as f64
    }

    /// The rates at the edge of coverage, unfaded, when every device of a cell is on the air.
    pub(super) fn worst_link(&self) -> edgetwin_runtime::Link {
        let Settings { sensitivity, power, server_power, latency, .. } = &self.settings;
        let gain = dbm_to_w(sensitivity.get()) / power.get();
        let crowd = self.devices().div_ceil(self.edges()) as f64;
        let rate = |watts| rate_bps(gain * watts, self.noise_w_per_hz, self.cell_hz() / crowd);
        edgetwin_runtime::Link {
            latency: latency.time(),
            up_bps: rate(power.get()),
            down_bps: rate(server_power.get() / crowd),
            transmit_w: power.get(),
        }
    }
}

/// The other end of a device's link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    /// The edge server with this number.
    Edge(usize),
    /// The device with this number.
    Device(usize),
}

impl Peer {
    /// Servers are numbered from the top, so that a link keeps its channel in a larger fleet.
    fn link(self, device: usize) -> Link {
        let peer = match self {
            Peer::Edge(edge) => u32::MAX - edge as u32,
            Peer::Device(other) => other as u32,
        };
        Link::between(device as u32, peer)
    }
}

fn measured_at(time_s: f64) -> f64 {
    (time_s / HANDOVER_PERIOD_S).floor() * HANDOVER_PERIOD_S
}
