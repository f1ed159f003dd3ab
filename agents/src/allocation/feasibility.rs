//! The invariant `feasible plan`.

use std::collections::BTreeSet;

use edgetwin_world::allocation::{Problem, Share};

/// Whether a plan covers its share of the data within every limit.
pub fn check(problem: &Problem, plan: &[Share]) -> Result<(), String> {
    let system = &problem.system;
    let mut used_hz = vec![0.0; system.servers];
    let mut devices = BTreeSet::new();
    let mut used_w = vec![0.0; problem.devices.len()];
    for share in plan {
        let twin = &problem.devices[share.device as usize];
        let within = |value: f64, most: f64| value > 0.0 && value <= most * (1.0 + 1e-9);
        let cell_hz = &mut used_hz[share.route.host.server as usize];
        *cell_hz += share.bandwidth_hz;
        share.senders().zip(share.power_w).for_each(|(sender, watts)| used_w[sender] += watts);
        let feasible = devices.insert(share.device)
            && (1..=twin.samples).contains(&share.samples)
            && within(*cell_hz, system.cell_hz)
            && share.power_w.iter().all(|&watts| watts > 0.0)
            && share.senders().all(|sender| within(used_w[sender], system.device_w))
            && (share.route.at_edge || within(share.cpu_hz, twin.max_hz));
        if !feasible {
            return Err(format!("this share breaks a limit: {share:?}"));
        }
    }
    match plan.iter().map(|share| u64::from(share.samples)).sum::<u64>() {
        covered if covered < problem.needed() => {
            Err(format!("the plan covers {covered} samples of {}", problem.needed()))
        }
        _ => Ok(()),
    }
}
