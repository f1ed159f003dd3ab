//! What no device's energy account may show, whatever has happened to the device.

use edgetwin_runtime::{Account, Simulation};

use super::Fleet;
use super::trace::Trace;

/// Rounding may put a sum of many terms out by this share.
const ROUNDING: f64 = 1e-9;

/// What the families that add to the devices' hardware let them draw.
#[derive(Default)]
pub(crate) struct Ratings {
    /// The highest power of each transmitter besides the fixed link's.
    pub transmitters_w: Vec<f64>,
}

/// The first breach: an account that holds more than the battery did, or more than the device's
/// power allows in the time for which it was up.
pub(super) fn breach(
    fleet: &Fleet,
    ratings: &Ratings,
    trace: &Trace,
    simulation: &Simulation,
) -> Option<String> {
    let batteries = simulation.supply(fleet.devices).batteries.as_ref();
    let send_w = fleet.device.transmit_power.get() + ratings.transmitters_w.iter().sum::<f64>();
    let idle_w = fleet.device.idle_power.get();
    let weakest_w = fleet.cpu(fleet.device.cpu.least.get()).watts();
    let mut accounts = simulation.used_accounts(fleet.devices);
    accounts.find_map(|(device, account)| {
        if account.energy_j() == 0.0 {
            return None;
        }
        let Account { up, compute_j, send_j, idle_j, .. } = account;
        // Only a device that has drawn more than the weakest CPU can is worth a look at its own.
        let cpu_w = if compute_j <= weakest_w * up.secs() {
            weakest_w
        } else {
            fleet.device_cpu(device).watts() * trace.top_speed(device)
        };
        let capacity_j = batteries.map_or(f64::INFINITY, |all| all.capacities_j[device]);
        let limits = [
            ("in all", account.energy_j(), "its battery", capacity_j),
            ("computing", compute_j, "its CPU's power", cpu_w * up.secs()),
            ("sending", send_j, "its transmitters' power", send_w * up.secs()),
            ("idling", idle_j, "its idle power", idle_w * up.secs()),
        ];
        let (how, spent_j, what, most_j) = limits
            .into_iter()
            .find(|&(_, spent_j, _, most_j)| spent_j > most_j * (1.0 + ROUNDING))?;
        Some(format!(
            "device.{device} spent {spent_j} J {how} in {up}, but {what} allows {most_j} J"
        ))
    })
}
