//! The snapshot file of a run's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use edgetwin_agents::scenario::Scenario;
use edgetwin_runtime::{Simulation, codec};

use crate::Error;
use crate::files::write_atomically;
use crate::origin::Origin;

const KIND: &str = "snapshot";
const FORMAT: u32 = 1;

pub(super) struct Snapshots<'a> {
    path: PathBuf,
    scenario: &'a Scenario,
    origin: Option<Origin>,
    /// How long the last snapshot took.
    cost: Duration,
}

impl<'a> Snapshots<'a> {
    pub fn new(folder: &Path, scenario: &'a Scenario) -> Self {
        Snapshots {
            path: folder.join("snapshot.bin"),
            scenario,
            origin: None,
            cost: Duration::ZERO,
        }
    }

    /// When to take the next one, for a stretch of the run that begins now.
    pub fn due(&self) -> Instant {
        Instant::now()
            + Duration::from_secs_f64(self.scenario.header.runtime.snapshot_every.get())
                .max(self.cost * 20)
    }

    /// A snapshot is only a short cut, so one that cannot be written does not stop the run.
    pub fn take(&mut self, simulation: &Simulation) {
        let origin = self.origin();
        let start = Instant::now();
        let bytes = codec::seal(KIND, FORMAT, |out| {
            out.extend(origin.as_flattened());
            simulation.save(out);
        });
        if let Err(error) = write_atomically(&self.path, &bytes) {
            eprintln!("warning: {error}; the run goes on, and any earlier snapshot is kept");
        }
        self.cost = start.elapsed();
    }

    /// Brings a new `simulation` up to the snapshot, or says why the run must start again.
    pub fn restore(&mut self, simulation: &mut Simulation) -> Result<Option<&'static str>, Error> {
        const OTHER_BUILD: &str = "another build of edgetwin wrote the snapshot";
        let file = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some("there is no snapshot yet"));
            }
            read => read.map_err(Error::reading(&self.path))?,
        };
        let [build, inputs] = self.origin();
        let refuse = |error: codec::Error| {
            Error::input(format!(
                "cannot use {}: {error}. Delete it, and `resume` will run from the start",
                self.path.display()
            ))
        };
        let body = match codec::unseal(KIND, FORMAT, &file) {
            Err(codec::Error::Version { .. }) => return Ok(Some(OTHER_BUILD)),
            unsealed => unsealed.map_err(refuse)?,
        };
        let Some(body) = body.strip_prefix(&build) else { return Ok(Some(OTHER_BUILD)) };
        let Some(body) = body.strip_prefix(&inputs) else {
            return Ok(Some("the scenario or its data has changed"));
        };
        simulation.restore(body).map(|()| None).map_err(refuse)
    }

    /// Removes the snapshot once the results stand in its place.
    pub fn discard(&self) {
        for path in [&self.path, &self.path.with_added_extension("partial")] {
            // One that stays does no harm, as the summary says that the run has ended.
            let _ = fs::remove_file(path);
        }
    }

    /// A snapshot is of use only while both of these hashes are unchanged.
    fn origin(&mut self) -> [[u8; 32]; 2] {
        let origin = self.origin.get_or_insert_with(|| Origin::of([self.scenario]));
        [origin.build.into(), origin.inputs.into()]
    }
}
