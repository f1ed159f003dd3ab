//! Named measurements.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Time};

/// How a metric's records combine into its value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fold {
    /// The latest record.
    Last,
    /// The sum of the records, which is zero before the first.
    Sum,
    /// Their mean.
    Mean,
    /// The greatest of zero and the records.
    Max,
}

/// A measurement that agents record, declared as a constant.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    /// Its name, as `family.what`, with any unit last: `ledger.commit_latency_s`. One that ends in
    /// `*` is a pattern, which declares every name that begins as it does.
    pub name: &'static str,
    /// A sentence on what it measures.
    pub about: &'static str,
    /// How records combine.
    pub fold: Fold,
    /// Whether each record is kept as a [`Row`].
    pub logged: bool,
    /// Whether it is a share from 0 to 1, to be shown as a percentage.
    pub share: bool,
    /// Whether it belongs in a short summary.
    pub headline: bool,
    /// Whether it is recorded while the run goes on, so that a condition on it can come to hold.
    pub live: bool,
}

impl Metric {
    /// A metric whose value is its latest record. Every record is logged.
    pub const fn last(name: &'static str, about: &'static str) -> Self {
        Metric {
            name,
            about,
            fold: Fold::Last,
            logged: true,
            share: false,
            headline: false,
            live: true,
        }
    }

    /// A metric whose value is the sum of its records.
    pub const fn sum(name: &'static str, about: &'static str) -> Self {
        Metric { fold: Fold::Sum, logged: false, ..Metric::last(name, about) }
    }

    /// A metric whose value is the mean of its records.
    pub const fn mean(name: &'static str, about: &'static str) -> Self {
        Metric { fold: Fold::Mean, logged: false, ..Metric::last(name, about) }
    }

    /// A metric whose value is its greatest record. Each rise is logged.
    pub const fn max(name: &'static str, about: &'static str) -> Self {
        Metric { fold: Fold::Max, ..Metric::last(name, about) }
    }

    /// This metric, with or without a row for each record. A sum's rows hold its running total.
    pub const fn logged(self, logged: bool) -> Self {
        Metric { logged, ..self }
    }

    /// This metric, as a share from 0 to 1.
    pub const fn share(self) -> Self {
        Metric { share: true, ..self }
    }

    /// This metric, which is worked out only when the run has ended.
    pub const fn at_end(self) -> Self {
        Metric { live: false, ..self }
    }

    /// This metric, shown in short summaries.
    pub const fn headline(self) -> Self {
        Metric { headline: true, ..self }
    }

    fn named(self, name: &str) -> Self {
        Metric { name: intern(name), ..self }
    }

    /// What the `*` stands for in `name`, if this is a pattern that `name` fits.
    pub fn wildcard_in<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(self.name.strip_suffix('*')?)
    }

    /// The metric of this name among those that are `declared`, by itself or by a pattern.
    pub fn find(declared: &[Metric], name: &str) -> Option<Metric> {
        declared.iter().find(|metric| metric.name == name).copied().or_else(|| {
            let pattern = declared.iter().find(|metric| metric.wildcard_in(name).is_some())?;
            Some(pattern.named(name))
        })
    }

    /// The `declared` metrics, with each pattern replaced by those of `names` that fit it.
    pub fn expand(declared: &[Metric], names: &BTreeSet<&str>) -> Vec<Metric> {
        let mut expanded = Vec::new();
        for metric in declared {
            let fitting = names.iter().filter(|name| metric.wildcard_in(name).is_some());
            expanded.extend(fitting.map(|name| metric.named(name)));
            expanded.extend(Some(metric).filter(|metric| !metric.name.ends_with('*')));
        }
        expanded
    }
}

/// `text` for as long as the process lives, as the names of metrics and causes must be.
pub fn intern(text: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().expect("nothing panics under this lock");
    let text = kept.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    kept.insert(text);
    text
}

/// One logged record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Row {
    /// When it was made.
    pub at: Time,
    /// Who made it.
    pub agent: AgentId,
    /// Which metric it is; see [`Metrics::name`].
    pub metric: u32,
    /// Its value.
    pub value: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    name: String,
    fold: Fold,
    total: f64,
    records: u64,
}

impl Reading {
    fn value(&self) -> Option<f64> {
        match self.fold {
            Fold::Sum | Fold::Max => Some(self.total),
            Fold::Last => (self.records > 0).then_some(self.total),
            Fold::Mean => (self.records > 0).then(|| self.total / self.records as f64),
        }
    }
}

/// A run's metrics so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Metrics {
    numbers: BTreeMap<String, u32>,
    readings: Vec<Reading>,
    rows: Vec<Row>,
    /// The metric that was recorded last, which in a large fleet is nearly always the next.
    #[serde(skip)]
    latest: u32,
}

impl Metrics {
    pub(crate) fn declare(&mut self, metric: &Metric) -> u32 {
        if let Some(&number) = self.numbers.get(metric.name) {
            return number;
        }
        let number = self.readings.len() as u32;
        self.numbers.insert(metric.name.to_owned(), number);
        self.readings.push(Reading {
            name: metric.name.to_owned(),
            fold: metric.fold,
            total: 0.0,
            records: 0,
        });
        number
    }

    /// Adds a record, and returns the metric's new value.
    pub fn record(&mut self, at: Time, agent: AgentId, metric: &Metric, value: f64) -> f64 {
        if self.readings.get(self.latest as usize).is_none_or(|latest| latest.name != metric.name) {
            self.latest = self.declare(metric);
        }
        let number = self.latest;
        let reading = &mut self.readings[number as usize];
        reading.total = match reading.fold {
            Fold::Max if value <= reading.total => return reading.total,
            Fold::Last | Fold::Max => value,
            Fold::Sum | Fold::Mean => reading.total + value,
        };
        reading.records += 1;
        if metric.logged {
            let value = if reading.fold == Fold::Sum { reading.total } else { value };
            self.rows.push(Row { at, agent, metric: number, value });
        }
        reading.value().unwrap_or(value)
    }

    /// A metric's value, if it has one yet.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.readings[*self.numbers.get(name)? as usize].value()
    }

    /// Every metric that has a value, in order of declaration.
    pub fn values(&self) -> impl Iterator<Item = (&str, f64)> {
        self.readings.iter().filter_map(|reading| Some((reading.name.as_str(), reading.value()?)))
    }

    /// The logged records, in order of time.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The logged records of one metric.
    pub fn series(&self, name: &str) -> impl Iterator<Item = &Row> + use<'_> {
        let number = self.numbers.get(name).copied();
        self.rows.iter().filter(move |row| Some(row.metric) == number)
    }

    /// The name of a row's metric.
    pub fn name(&self, row: &Row) -> &str {
        &self.readings[row.metric as usize].name
    }
}
