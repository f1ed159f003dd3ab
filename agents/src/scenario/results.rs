//! What families hand over when a run ends.

use std::io::{self, Write};

use edgetwin_runtime::{AgentId, Metric, Metrics, Simulation, Time};

use crate::figure::Figure;

/// The metrics that every run has, counted by the runtime and known at its end.
pub const NETWORK_METRICS: [Metric; 6] = [
    Metric::last("network.bytes", "Bytes sent between agents."),
    Metric::last("network.messages", "Messages sent between agents."),
    Metric::last("network.lost", "Messages lost to a fault, or sent to an agent that was down."),
    Metric::last("network.corrupted", "Corrupted messages that their receivers caught."),
    Metric::last("network.refused", "Messages refused because their sender was quarantined."),
    Metric::last("runtime.restarts", "Agents rebuilt from their disks after a crash."),
];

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
            ended: simulation.now(),
        };
        // Later families build on earlier ones, so their figures are the more telling and come first.
        finishers.into_iter().rev().for_each(|finish| finish(simulation, &mut results));
        let tally = simulation.tally();
        let counts = [
            tally.bytes,
            tally.messages,
            tally.lost,
            tally.corrupted,
            tally.refused,
            tally.restarts,
        ];
        NETWORK_METRICS
            .into_iter()
            .zip(counts)
            .for_each(|(metric, count)| results.record(metric, count as f64));
        results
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

    /// Adds a file that is too large to hold as bytes.
    pub fn stream(
        &mut self,
        path: impl Into<String>,
        write: impl Fn(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) {
        self.files.push((path.into(), Contents(Box::new(write))));
    }
}
