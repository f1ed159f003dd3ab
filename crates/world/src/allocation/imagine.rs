//! Rounds that never happened, drawn from the twins for a policy to learn on.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;

use super::{HEARD_SERVERS, Problem, System};
use crate::radio::{Fading, from_db, to_db};

/// The most devices in an imagined round.
const MOST_DEVICES: usize = 24;

/// How far imagined gains stray from the twins', as devices move and shadows shift.
const DRIFT: Fading = Fading::LogNormal { sigma_db: 3.0 };

/// A fade as a status message reports it: one of 11 levels, from -24 to 6 dB.
pub fn quantise_fade(fade: f64) -> f64 {
    from_db(3.0 * (to_db(fade) / 3.0).round().clamp(-8.0, 2.0))
}

/// A round with fresh fading on the unfaded gains of `twins`. Of a large fleet it takes one
/// neighbourhood, so that learning costs the same at any size.
pub fn imagine(twins: &Problem, fading: Fading, rng: &mut Pcg64Mcg) -> Problem {
    let mut problem =
        if twins.devices.len() > MOST_DEVICES { neighbourhood(twins, rng) } else { twins.clone() };
    let mut fade = |gain: &mut f64| *gain *= DRIFT.draw(rng) * quantise_fade(fading.draw(rng));
    for device in &mut problem.devices {
        device.heard.iter_mut().for_each(|heard| fade(&mut heard.gain));
        device.heard.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        if let Some(relay) = &mut device.relay {
            fade(&mut relay.gain);
            fade(&mut relay.onward.gain);
        }
    }
    problem
}

/// Some of the devices of the cells that one device hears, with as much bandwidth each as before.
fn neighbourhood(twins: &Problem, rng: &mut Pcg64Mcg) -> Problem {
    let available: Vec<_> = twins.available().map(|device| &twins.devices[device]).collect();
    let Some(centre) = available.choose(rng) else { return twins.clone() };
    let near = |server: u32| centre.heard.iter().position(|heard| heard.server == server);
    let mut inside: Vec<_> =
        available.iter().filter(|device| near(device.heard[0].server).is_some()).collect();
    let count = inside.len().min(rng.random_range(MOST_DEVICES / 2..=MOST_DEVICES));
    let kept = count as f64 / inside.len() as f64;
    let renumber = |server: &mut u32| near(*server).map(|rank| *server = rank as u32).is_some();
    let devices = inside.partial_shuffle(rng, count).0.iter().map(|&&device| {
        let mut device = device.clone();
        device.heard.retain_mut(|heard| renumber(&mut heard.server));
        device.relay.take_if(|relay| !renumber(&mut relay.onward.server));
        device
    });
    let System { cell_hz, edge_hz, .. } = twins.system;
    let servers = HEARD_SERVERS;
    let cell_hz = cell_hz * kept;
    let edge_hz = edge_hz * kept;
    Problem {
        system: System { servers, cell_hz, edge_hz, ..twins.system },
        devices: devices.collect(),
    }
}
