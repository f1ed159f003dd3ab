//! A shared radio in place of the fixed links between devices and edge servers.
//!
//! A modem on each device and a cell on each edge server take over the traffic between the two
//! groups, so the parts that write it know nothing of the radio. Each cell owns its band: it
//! queues transfers, shares the sub-channels among them and works out when they end.

mod band;
mod cell;
mod columns;
mod liveness;
mod map;
mod meter;
mod modem;
mod places;
mod settings;
mod terrain;
mod trace;

pub use band::{Grant, PLANNABLE};
use cell::Cell;
pub use cell::Grants;
use edgetwin_runtime::{Addresses, Fixed, Metric, Parcel};
pub use meter::{Meter, Metering};
use modem::Modem;
pub use modem::{InCell, WhichCell};
use settings::Settings;
pub use terrain::{Peer, Terrain};

use crate::fleet::{Fleet, WorstLink};
use crate::scenario::{Family, Problem, Section, Stage};

/// This family's registration.
pub const FAMILY: Family = Family {
    name: "radio",
    sections: &[Section::of::<Settings>("radio")],
    needs: &["fleet"],
    metrics: &[COVERED, HANDOVERS, RELAYED, DROPPED, FLAT],
    build,
};

const COVERED: Metric =
    Metric::last("radio.covered", "The share of devices that hear a server when the run ends.")
        .share();
const HANDOVERS: Metric =
    Metric::sum("radio.handovers", "Times that a sending device found itself in another cell.");
const RELAYED: Metric = Metric::sum("radio.relayed", "Uploads that a neighbour passed on.");
const DROPPED: Metric =
    Metric::sum("radio.dropped", "Messages dropped for want of coverage or of room in a queue.");
const FLAT: Metric =
    Metric::sum("radio.flat_batteries", "Devices whose battery ran out.").logged(true);

/// The radio's parts, as later families reach them. The family provides this and a `Fixed<Terrain>`.
#[derive(Clone, Copy)]
pub struct Radio {
    /// The cell on each edge server.
    pub cells: Addresses<Grants>,
    /// The modem on each device.
    pub modems: Addresses<WhichCell>,
}

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let (settings, fleet): (&Settings, _) = (stage.settings(), Fleet::of(stage));
    settings.check(&fleet)?;
    let terrain = Terrain::build(stage)?;
    let terrain: Fixed<Terrain> = stage.cast.fix(terrain);
    stage.provide(terrain.clone());
    stage.provide(WorstLink(terrain.worst_link()));

    let cast = &mut stage.cast;
    cast.allow_latency(settings.latency.time());
    let modems = cast.addresses::<Modem>(fleet.devices);
    let cells = cast.addresses::<Cell>(fleet.edges);
    let (for_modems, for_cells) = (terrain.clone(), terrain.clone());
    cast.add(fleet.devices, move |_| Modem::new(for_modems.clone(), cells));
    cast.add(fleet.edges, move |edge| Cell::new(for_cells.clone(), edge, modems, cells));
    let up = cast.port::<Modem, Parcel>(fleet.devices);
    let down = cast.port::<Cell, Parcel>(fleet.edges);
    cast.route(up, fleet.edges);
    cast.route(down, fleet.devices);
    let cells = cast.port::<Cell, Grants>(fleet.edges);
    let modems = cast.port::<Modem, WhichCell>(fleet.devices);
    stage.provide(Radio { cells, modems });

    stage.describe(format!("a radio of {}, split among the cells", settings.bandwidth));
    stage.on_finish(move |simulation, results| {
        let end_s = simulation.now().secs();
        // A sample keeps the end of a run with a million devices quick.
        let asked = (0..terrain.devices()).step_by(terrain.devices().div_ceil(10_000));
        let covered = asked.clone().filter(|&device| terrain.covered(device, end_s)).count();
        results.record(COVERED, covered as f64 / asked.count() as f64);
        if covered == 0 {
            results.warnings.push(
                "no device hears a server: see radio.area, radio.range and radio.sensitivity"
                    .into(),
            );
        }
        if results.wanted {
            results.figure(terrain.coverage(end_s));
        }
    });
    Ok(())
}
