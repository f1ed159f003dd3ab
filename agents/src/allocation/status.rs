//! What a device says of itself.

use edgetwin_runtime::Time;
use edgetwin_world::allocation::quantise_fade;
use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::radio::Peer;

/// What a device has measured of one link.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sounding {
    /// The number of the server or neighbour.
    pub peer: u32,
    pub mean_gain: f32,
    /// One of 11 levels.
    pub fade: f32,
}

impl Sounding {
    pub fn gain(&self, faded: bool) -> f64 {
        f64::from(self.mean_gain) * if faded { f64::from(self.fade) } else { 1.0 }
    }
}

/// All that a twin is ever told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub taken: Time,
    pub samples: u32,
    /// The CPU's highest frequency, and the factor by which it really runs faster or slower.
    pub cpu_hz: f64,
    pub cpu_speed: f32,
    pub servers: Vec<Sounding>,
    pub neighbour: Option<Sounding>,
}

impl Status {
    /// What `device` would report at `now`.
    pub fn take(setup: &Setup, device: usize, neighbours: &[usize], now: Time) -> Self {
        let terrain = &*setup.terrain;
        let now_s = now.secs();
        let sound = |number: usize, peer: Peer, mean_gain: f64| Sounding {
            peer: number as u32,
            mean_gain: mean_gain as f32,
            fade: quantise_fade(terrain.fade(device, peer, now_s)) as f32,
        };
        // A neighbour's beacon says how well it hears its own server.
        let two_hops = neighbours.iter().filter_map(|&other| {
            let onward = terrain.heard(other, now_s).first()?.gain;
            let gain = terrain.mean_gain(device, Peer::Device(other), now_s);
            Some((gain.min(onward), sound(other, Peer::Device(other), gain)))
        });
        let heard = terrain.heard(device, now_s);
        let servers = heard.iter().map(|heard| (heard.server as usize, heard.gain));
        Status {
            taken: now,
            samples: setup.task.shares.count(device) as u32,
            cpu_hz: setup.fleet.device_cpu(device).hz,
            cpu_speed: terrain.cpu_speed(device, now) as f32,
            servers: servers.map(|(edge, gain)| sound(edge, Peer::Edge(edge), gain)).collect(),
            neighbour: two_hops.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1),
        }
    }
}
