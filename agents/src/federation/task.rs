//! What the federation learns: the `[data]`, `[model]` and `[training]` sections.

use std::sync::Arc;

use edgetwin_learn::aggregate::Compression;
use edgetwin_learn::data::{self, Column, Partition, Shares, Source, Split};
use edgetwin_learn::nn::{Model, OptimiserKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ModelSettings, Settings};
use crate::fleet::{Fleet, NaturalCount};
use crate::scenario::{Family, Problem, Section, Stage};

/// The registration of these sections, any of which calls for a federation.
pub const FAMILY: Family = Family {
    name: "task",
    sections: &[
        Section::of::<Data>("data"),
        Section::of::<ModelSettings>("model"),
        Section::of::<Training>("training"),
    ],
    needs: &[super::NAME],
    metrics: &[],
    build: count_groups,
};

/// A multiply-add is two operations, and training costs three forward passes.
const CYCLES_PER_OPERATION: f64 = 6.0;

/// The data, and how it is shared out among the devices.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Data {
    /// What to read.
    #[serde(flatten)]
    pub source: Source,
    /// How the training rows are shared out.
    pub partition: Partition,
    /// Each device draws this many rows, which are reused when the fleet outnumbers them.
    #[schemars(range(min = 1))]
    pub samples_per_device: Option<usize>,
}

/// Local training on each device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Training {
    /// Passes over the device's rows.
    #[schemars(range(min = 1, max = 100_000))]
    pub epochs: usize,
    /// Rows in a step.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch: usize,
    /// The step size.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The update rule, whose state starts afresh for each update.
    pub optimiser: OptimiserKind,
    /// The CPU cycles that one row costs in one epoch; six for each of the model's multiply-adds if omitted.
    #[schemars(range(min = 0, max = 1e15))]
    pub cycles_per_sample: Option<f64>,
}

impl Default for Training {
    fn default() -> Self {
        Training {
            epochs: 1,
            batch: 10,
            learning_rate: 0.05,
            optimiser: OptimiserKind::Sgd,
            cycles_per_sample: None,
        }
    }
}

/// Data and a model. A family that provides one has the federation train it, in place of `[data]` and `[model]`.
#[derive(Clone)]
pub struct Subject {
    /// The rows.
    pub data: Arc<Split>,
    /// The architecture.
    pub model: Arc<dyn Model>,
}

/// The work that the fleet has to do.
#[derive(Clone)]
pub struct Task {
    /// The rows.
    pub data: Arc<Split>,
    /// The architecture.
    pub model: Arc<dyn Model>,
    /// Each device's rows.
    pub shares: Arc<Shares>,
    /// How devices train.
    pub training: Training,
    compression: Compression,
}

impl Task {
    /// The task, for a family that `needs` the federation. The first to ask has it loaded.
    pub fn of(stage: &mut Stage) -> Result<Task, Problem> {
        if let Some(task) = stage.get() {
            return Ok(task);
        }
        let settings: &Data = stage.settings();
        let Subject { data, model } = match stage.get() {
            Some(subject) => subject,
            None => {
                let data = load_data(stage, "data", &settings.source, settings.partition.column())?;
                Subject { model: stage.settings::<ModelSettings>().build(&data, stage)?, data }
            }
        };
        data.warnings.iter().for_each(|warning| stage.warn(warning));
        let devices = Fleet::of(stage).devices.count();
        let shares = settings.partition.assign(
            &data,
            edgetwin_learn::data::Dealing {
                devices,
                samples_per_device: settings.samples_per_device,
                ..Default::default()
            },
            stage.cast.seed(),
        );
        let shares =
            Arc::new(shares.map_err(|error| Problem::new(format!("data.{}", error.key), error))?);
        let task = Task {
            data,
            model,
            shares,
            training: *stage.settings(),
            compression: stage.settings::<Settings>().compression,
        };
        stage.provide(task.clone());
        Ok(task)
    }

    /// The cycles that training on one row takes, over all epochs.
    pub fn cycles_per_sample(&self) -> f64 {
        let once = self
            .training
            .cycles_per_sample
            .unwrap_or(CYCLES_PER_OPERATION * self.model.operations() as f64);
        once * self.training.epochs as f64
    }

    /// The size of the model, and of an uncompressed update.
    pub fn model_bytes(&self) -> u64 {
        4 * self.model.parameter_count() as u64
    }

    /// The size of an update as a device sends it.
    pub fn update_bytes(&self) -> u64 {
        if self.compression.is_on() {
            self.compression.wire_bytes(self.model.parameter_count())
        } else {
            self.model_bytes()
        }
    }

    /// The size of one raw row with its label.
    pub fn sample_bytes(&self) -> u64 {
        self.model.inputs() as u64 * if self.data.encoding.is_some() { 4 } else { 1 } + 4
    }
}

/// Reads `source`, whose keys are under `section`. The runs of one command share what is read,
/// across seeds too unless the seed picks the rows.
pub fn load_data(
    stage: &Stage,
    section: &str,
    source: &Source,
    group: Option<&Column>,
) -> Result<Arc<Split>, Problem> {
    let (seed, key) = (stage.cast.seed(), format!("{source:?} {group:?}"));
    let read = || {
        let split = data::load_grouped(source, group, seed).map(Arc::new);
        split
            .map(|split| (seed, split))
            .map_err(|error| Problem::new(format!("{section}.{}", error.key), error))
    };
    let first = stage.load(&key, read)?;
    let ours = if first.0 == seed || !first.1.seeded {
        first
    } else {
        stage.load(&format!("{key} {seed}"), read)?
    };
    Ok(ours.1.clone())
}

/// A partition by column decides the size of the fleet, so its data is read before the fleet is built.
fn count_groups(stage: &mut Stage) -> Result<(), Problem> {
    let settings: &Data = stage.settings();
    if let Some(column) = settings.partition.column() {
        let data = load_data(stage, "data", &settings.source, Some(column))?;
        data.groups.iter().for_each(|groups| stage.provide(NaturalCount(groups.names.len())));
    }
    Ok(())
}
