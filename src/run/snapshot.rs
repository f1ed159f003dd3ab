//! The snapshot file of a run's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use edgetwin_agents::scenario::Scenario;
use edgetwin_runtime::{Simulation, codec};

use crate::files::write_atomically;
use crate::origin::Origin;
use crate::{Error, interrupt};

const KIND: &str = "snapshot";
const FORMAT: u32 = 1;

pub(super) struct Snapshots<'a> {
    path: PathBuf,
    scenario: &'a Scenario,
    origin: Origin,
    /// The hashes of the origin, once a snapshot has needed them.
    hashes: Option<[[u8; 32]; 3]>,
    /// How long the last snapshot took.
    cost: Duration,
}

impl<'a> Snapshots<'a> {
    /// Call this before the run reads its data.
    pub fn new(folder: &Path, scenario: &'a Scenario) -> Self {
        Snapshots {
            path: folder.join("snapshot.bin"),
            scenario,
            origin: Origin::of([scenario.to_toml()]),
            hashes: None,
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
        let Some(hashes) = self.hashes() else { return };
        let _hold = interrupt::hold();
        let start = Instant::now();
        let bytes = codec::seal(KIND, FORMAT, |out| {
            out.extend(hashes.as_flattened());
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
        const OTHER_INPUTS: &str = "the scenario or its data has changed";
        let file = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Some("there is no snapshot yet"));
            }
            read => read.map_err(Error::reading(&self.path))?,
        };
        let Some([build, inputs @ ..]) = self.hashes() else { return Ok(Some(OTHER_INPUTS)) };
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
        let Some(body) = body.strip_prefix(inputs.as_flattened()) else {
            return Ok(Some(OTHER_INPUTS));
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

    /// A snapshot is of use only while these hashes are unchanged. There are none if a file has
    /// changed since the run read it.
    fn hashes(&mut self) -> Option<[[u8; 32]; 3]> {
        if self.hashes.is_none() {
            // Another CPU would round the rest of the run differently.
            let instructions = edgetwin_simd::name().unwrap_or_default();
            let build = blake3::keyed_hash(Origin::build().as_bytes(), instructions.as_bytes());
            let hashes = [build, self.origin.inputs(), self.origin.fetched()];
            self.hashes = self.origin.check().is_ok().then(|| hashes.map(Into::into));
        }
        self.hashes
    }
}
