//! A sweep's `curves.csv`: the `rounds.csv` of every run, one below another.

use std::borrow::Cow;

use edgetwin_agents::federation::rounds_csv;
use edgetwin_agents::scenario::Sheet;
use edgetwin_runtime::{AgentId, Metric, Metrics, Time};

use super::analysis::Analysis;
use super::record::Record;

const LOSS: &str = "federation.loss";
/// What records without a table of evaluations logged at each, in that order.
const LOGGED_WITHOUT_TABLE: [&str; 6] = [
    "federation.training_loss",
    "federation.rounds",
    "federation.updates",
    "federation.energy_j",
    "federation.accuracy",
    LOSS,
];

/// The file, unless no run evaluated a model.
pub(super) fn sheet(analysis: &Analysis) -> Option<String> {
    let grid = &analysis.setup.grid;
    let mut columns: Vec<String> = Vec::new();
    for table in analysis.records().iter().filter_map(Record::evaluations) {
        for name in table.lines().take(1).flat_map(cells) {
            if !columns.iter().any(|column| column == name) {
                columns.push(name.to_owned());
            }
        }
    }
    let columns = || columns.iter().map(String::as_str);
    columns().next()?;
    let mut sheet = Sheet::new(grid.keys().chain(["seed"]).chain(columns()));
    for setting in analysis.settings() {
        for run in analysis.runs(setting) {
            let Some(table) = run.evaluations() else { continue };
            let seed = run.seed.to_string();
            let mut lines = table.lines();
            let header = lines.next().unwrap_or_default();
            let place = |column| cells(header).position(|name| name == column);
            let places: Vec<_> = columns().map(place).collect();
            for line in lines {
                let cell = |place: &Option<usize>| cells(line).nth((*place)?);
                let values = places.iter().map(|place| cell(place).unwrap_or_default());
                sheet.row(grid.values(setting).chain([seed.as_str()]), values);
            }
        }
    }
    Some(sheet.text())
}

/// The table holds only numbers and plain names, so nothing in it is quoted.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split(',')
}

/// A warning of the runs that evaluated a model but have no rows, if there are any.
pub(super) fn shortfall(records: &[Record]) -> Option<String> {
    let lacks_rows = |run: &&Record| run.metrics.contains_key(LOSS) && run.evaluations().is_none();
    let count = records.iter().filter(lacks_rows).count();
    (count > 0).then(|| {
        format!(
            "curves.csv leaves out {count} of {} runs, whose curves an earlier version thinned; another --out runs them again",
            records.len()
        )
    })
}

impl Record {
    /// The run's `rounds.csv`.
    fn evaluations(&self) -> Option<Cow<'_, str>> {
        match &self.rounds_csv {
            Some(table) => Some(table.into()),
            None => rounds_csv(&self.replay_log()?).map(Cow::from),
        }
    }

    /// The federation's log, from those of its curves that the record has whole.
    fn replay_log(&self) -> Option<Metrics> {
        let mut rows = Vec::new();
        for name in LOGGED_WITHOUT_TABLE {
            let curve = self.whole_curve(name).unwrap_or_default();
            for at_one_time in curve.chunk_by(|a, b| a.0 == b.0) {
                let turns = at_one_time.iter().enumerate();
                rows.extend(turns.map(|(turn, &(time_s, value))| {
                    (Time::from_secs(time_s), turn, Metric::last(name, ""), value)
                }));
            }
        }
        rows.sort_by_key(|&(at, turn, ..)| (at, turn));
        let mut log = Metrics::default();
        for (at, _, metric, value) in &rows {
            log.record(*at, AgentId::SUPERVISOR, metric, *value);
        }
        (!rows.is_empty()).then_some(log)
    }
}
