//! What families hand over when a run ends.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

use edgetwin_runtime::{AgentId, Cast, Metric, Metrics, Simulation, Tally, Time};

use super::{Cell, Sheet};
use crate::figure::Figure;

/// The metrics that every run has, counted by the runtime.
pub const NETWORK_METRICS: [Metric; 7] = [
    Metric::sum("network.bytes", "Bytes sent between agents."),
    Metric::sum("network.messages", "Messages sent between agents."),
    Metric::sum(
        "network.lost",
        "Messages lost to a fault, cut short as their sender went down, or sent to an agent that was down.",
    ),
    Metric::sum("network.corrupted", "Corrupted messages that their receivers caught."),
    Metric::sum("network.refused", "Messages refused because their sender was quarantined."),
    Metric::sum("network.dropped", "Messages that found a queue of `network.queue` full."),
    Metric::sum("runtime.restarts", "Agents rebuilt from their disks after a crash."),
];

/// The count behind each of those.
const NETWORK_COUNTS: [fn(&Tally) -> u64; 7] = [
    |tally| tally.bytes,
    |tally| tally.messages,
    |tally| tally.lost,
    |tally| tally.corrupted,
    |tally| tally.refused,
    |tally| tally.dropped,
    |tally| tally.restarts,
];

/// Two sums of the same energy, in different orders, agree to this share.
const ENERGY_TOLERANCE: f64 = 1e-6;

pub(super) fn count_the_network(cast: &mut Cast) {
    NETWORK_METRICS
        .into_iter()
        .zip(NETWORK_COUNTS)
        .for_each(|(metric, count)| cast.counter(metric, count));
}

/// A family's last word: it reads the ended run, whatever its status, and adds to the results.
pub type Finisher = Box<dyn FnOnce(&Simulation, &mut Results)>;

type Writer = dyn Fn(&mut dyn Write) -> io::Result<()> + Send;

/// What goes in one file of a run's folder.
pub struct Contents(Box<Writer>);

impl Contents {
    /// Writes it.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.0(out)
    }

    /// Its bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("writing to memory cannot fail");
        bytes
    }
}

/// A run's final metrics, figures and files.
pub struct Results {
    /// The run's metrics, with those recorded at the end.
    pub metrics: Metrics,
    /// The report's figures.
    pub figures: Vec<Figure>,
    /// Files for the run's folder, by their paths within it.
    pub files: Vec<(String, Contents)>,
    /// Whether figures and files will be kept. When not, there is no need to make them.
    pub wanted: bool,
    /// Things that the user should know, though the run has not failed.
    pub warnings: Vec<String>,
    /// The cause and the detail of a failure that shows only at the end. It fails a run that would have completed.
    pub failure: Option<(&'static str, String)>,
    /// The same for an invariant that is checked at the end. It fails a stalled run too.
    pub breach: Option<(&'static str, String)>,
    ended: Time,
}

impl Results {
    /// The results of `simulation` after each of `finishers` has had its say.
    pub fn gather(simulation: &Simulation, finishers: Vec<Finisher>, wanted: bool) -> Self {
        let mut results = Results {
            metrics: simulation.metrics().clone(),
            figures: Vec::new(),
            files: Vec::new(),
            wanted,
            warnings: Vec::new(),
            failure: None,
            breach: None,
            ended: simulation.now(),
        };
        results.record_energy(simulation);
        // Later families build on earlier ones, so their figures are the more telling and come first.
        for finish in finishers.into_iter().rev() {
            // The last evaluation may run a user's code, whose failure comes as a panic with its text.
            let ending = panic::catch_unwind(AssertUnwindSafe(|| finish(simulation, &mut results)));
            match ending.map_err(|payload| payload.downcast::<String>()) {
                Ok(()) => {}
                Err(Ok(detail)) => results.failure = Some(("panic", *detail)),
                Err(Err(payload)) => panic::resume_unwind(payload),
            }
        }
        let tally = simulation.tally();
        for (metric, count) in NETWORK_METRICS.into_iter().zip(NETWORK_COUNTS) {
            let recorded = results.metrics.get(metric.name).unwrap_or(0.0);
            results.record(metric, count(&tally) as f64 - recorded);
        }
        results
    }

    /// Records each energy total from the nodes' accounts, and holds the running total against it.
    fn record_energy(&mut self, simulation: &Simulation) {
        for (metric, joules) in simulation.totals() {
            self.record(metric.logged(true), joules);
            let disagrees =
                |followed: &f64| (followed - joules).abs() > ENERGY_TOLERANCE * joules + 1e-12;
            if let Some(followed) = simulation.followed_total(metric.name).filter(disagrees) {
                let detail = format!(
                    "the accounts make `{}` {joules}, and the running total {followed}",
                    metric.name
                );
                self.breach = Some(("energy does not add up", detail));
            }
        }
    }

    /// Records a measurement at the end of the run.
    pub fn record(&mut self, metric: Metric, value: f64) {
        self.metrics.record(self.ended, AgentId::SUPERVISOR, &metric, value);
    }

    /// Adds a figure to the report.
    pub fn figure(&mut self, figure: Figure) {
        self.figures.push(figure);
    }

    /// Adds a file, such as `ledger/chain.jsonl`, to the run's folder.
    pub fn file(&mut self, path: impl Into<String>, bytes: Vec<u8>) {
        self.stream(path, move |out| out.write_all(&bytes));
    }

    /// Adds a CSV file, such as `devices.csv`, to the run's folder.
    ///
    /// # Panics
    /// If a row does not have one cell for each column.
    pub fn table(
        &mut self,
        path: &str,
        columns: &[&str],
        rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
    ) {
        let mut sheet = Sheet::new(columns.iter().copied());
        rows.into_iter().for_each(|row| sheet.row([], row));
        self.file(path, sheet.text().into_bytes());
    }

    /// Adds a file that is too large to hold as bytes.
    pub fn stream(
        &mut self,
        path: impl Into<String>,
        write: impl Fn(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) {
        self.files.push((path.into(), Contents(Box::new(write))));
    }
}
