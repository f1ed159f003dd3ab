//! The set-up of what limits the devices: their batteries, their trace and their on/off pattern.

use std::sync::Arc;

use edgetwin_runtime::{Batteries, Fixed, RateCaps};

use super::energy::FLAT;
use super::pattern::Pattern;
use super::settings::OnOff;
use super::switch::Switch;
use super::trace::Trace;
use super::{Availability, Devices, Fleet};
use crate::radio;
use crate::scenario::{MemoryNeed, Problem, Stage};

/// A stall is declared only after this many of the pattern's longest absences, besides the patience.
const ABSENCES_WAITED_FOR: f64 = 8.0;

/// A device that follows a trace or a pattern takes this much more memory.
const BYTES_FOR_A_SWITCH: f64 = 300.0;

/// Gives the devices their limits, and provides the [`Availability`].
pub(super) fn build(fleet: &Fleet, stage: &mut Stage) -> Result<(), Problem> {
    let settings: &Devices = stage.settings();
    let radio = stage.scenario.section::<radio::Settings>();
    let battery = either("battery", settings.battery, radio.and_then(|radio| radio.battery))?;
    let path =
        either("trace", settings.trace.as_ref(), radio.and_then(|radio| radio.trace.as_ref()))?;
    let count = fleet.devices.count();

    match battery {
        Some((_, battery)) => {
            let draw = |device| battery.draw(&mut stage.cast.rng("battery", device));
            let capacities_j = (0..count).map(draw).collect();
            stage.cast.supply(fleet.devices).batteries =
                Some(Batteries { capacities_j, flat: vec![FLAT] });
        }
        None => stage.unmeasured(FLAT, "set devices.battery"),
    }
    let trace = match &path {
        Some((key, path)) => {
            stage.load(&format!("{count} {path:?}"), || Trace::read(key, path, count))?
        }
        None => Arc::default(),
    };
    trace.warnings.iter().for_each(|warning| stage.warn(warning));
    if let Some(on_off) = settings.availability {
        on_off.check()?;
        allow_for(on_off, stage);
    }
    let pattern = settings.availability.map(|on_off| Pattern::new(on_off, stage.cast.seed()));
    let has_changes = path.is_some() || pattern.is_some();
    let availability =
        stage.cast.fix(Availability { trace, pattern, has_batteries: battery.is_some() });
    stage.provide(availability.clone());
    if has_changes { add_switches(availability, fleet, stage) } else { Ok(()) }
}

/// A setting that `[devices]` and `[radio]` both have, with the key under which it was given.
fn either<T>(
    name: &str,
    devices: Option<T>,
    radio: Option<T>,
) -> Result<Option<(String, T)>, Problem> {
    let keyed = |section, value: Option<T>| value.map(|value| (format!("{section}.{name}"), value));
    match (keyed("devices", devices), keyed("radio", radio)) {
        (Some((kept, _)), Some((twin, _))) => {
            let problem =
                Problem::new(&twin, format!("`{kept}` is the same setting, and is given too"));
            Err(problem.help(format!("remove `{twin}`")))
        }
        (devices, radio) => Ok(devices.or(radio)),
    }
}

/// Has the search for stalls allow for the pattern's absences, and name them.
fn allow_for(on_off: OnOff, stage: &mut Stage) {
    stage.cast.extend_patience(on_off.off.most.time() * ABSENCES_WAITED_FOR);
    let words = format!("each device is on for {} and then off for {}", on_off.on, on_off.off);
    stage.describe(&words);
    stage.explain_stalls(move |_| Some(format!("under devices.availability, {words}")));
}

fn add_switches(
    availability: Fixed<Availability>,
    fleet: &Fleet,
    stage: &mut Stage,
) -> Result<(), Problem> {
    stage.need_memory(MemoryNeed {
        bytes: fleet.devices.count() as f64 * BYTES_FOR_A_SWITCH,
        key: "devices.count",
        holds: format!("the comings and goings of {} devices", fleet.devices.count()),
        help: "lower it",
    })?;
    let trace = availability.trace.clone();
    if trace.has_caps {
        stage.cast.cap_rates(fleet.devices, move |device, now| {
            let (condition, until) = trace.row_at(device, now);
            RateCaps { up_bps: condition.up_bps, down_bps: condition.down_bps, until }
        });
    }
    stage.cast.supply(fleet.devices).switchable = availability.varies();
    stage.cast.add(fleet.devices, move |_| Switch(availability.clone()));
    Ok(())
}
