//! The end of a federation: its last evaluation, its model file and its figures.

use edgetwin_learn::data::{Dataset, Targets};
use edgetwin_runtime::{Fixed, Group, Simulation};

use super::cloud::Cloud;
use super::metrics::{ACCURACY, LOSS, MISSED, POISONED, TRAINING_LOSS, UNUSED};
use super::setup::Setup;
use super::{evaluation, file};
use crate::figure::{Axis, Figure, Logged};
use crate::scenario::Results;

pub fn finish(setup: &Fixed<Setup>, cloud: Group, simulation: &Simulation, results: &mut Results) {
    let (global, every, task) = (
        simulation.disk::<Cloud>(cloud, 0).model(setup),
        setup.settings.evaluate_every,
        &setup.task,
    );
    if every == 0
        || !global.version.is_multiple_of(every)
        || results.metrics.get(LOSS.name).is_none()
    {
        let scores = evaluation::score(setup, &global.parameters, |job| simulation.compute(job));
        scores.into_iter().for_each(|(metric, value)| results.record(metric, value));
    }
    judge(setup, simulation, results);
    warn_of_defences(setup, simulation.disk::<Cloud>(cloud, 0).ruined, results);
    if !results.wanted {
        return;
    }
    let weights = file::saved(&*task.model, &global.parameters, &task.data)
        .with_metadata("edgetwin.version", global.version.to_string());
    results.file("model.safetensors", weights.to_bytes());
    if task.data.test.labels().is_some() {
        let chart = Logged::new(Axis::share("Accuracy")).metric(ACCURACY.name, "test accuracy");
        results.figure(
            Figure::new("Federation", "Accuracy", chart)
                .caption("The global model, scored on the test rows."),
        );
    }
    let chart = Logged::new(Axis::new("Loss", ""))
        .metric(LOSS.name, "test")
        .metric(TRAINING_LOSS.name, "training");
    let caption = "The global model on the test rows, and the devices' models as they trained.";
    results.figure(Figure::new("Federation", "Loss", chart).caption(caption));
    super::rounds::report(results);
}

/// Says what the numbers alone might hide.
fn judge(setup: &Setup, simulation: &Simulation, results: &mut Results) {
    let metric = |metric: edgetwin_runtime::Metric| results.metrics.get(metric.name);
    let (guess_accuracy, guess_loss) = guessing(&setup.task.data.test);
    let learned = match metric(ACCURACY) {
        Some(accuracy) => accuracy > guess_accuracy + 0.05 * (1.0 - guess_accuracy),
        None => metric(LOSS).is_some_and(|loss| loss < guess_loss),
    };
    let blew_up = results
        .metrics
        .series(TRAINING_LOSS.name)
        .any(|row| row.value.is_nan() || row.value > 10.0 * guess_loss.max(1.0));
    let missed = metric(MISSED).unwrap_or(0.0);
    let attacked = metric(POISONED).is_some_and(|updates| updates > 0.0);

    if !learned && !attacked && blew_up && setup.accountant.is_none() {
        let detail = "the training loss blew up and the model is no better than guessing; lower training.learning_rate";
        results.failure = Some(("divergence", detail.to_owned()));
    } else if !learned && !attacked {
        results.warnings.push("the model is no better than guessing; it may need more rounds or another learning rate".to_owned());
    }
    let settings = &setup.settings;
    let meant = settings.deadline.is_some()
        || settings.max_staleness.is_some()
        || settings.over_selection > 0.0;
    if missed > 0.0 && !meant && simulation.faults().is_empty() {
        results.warnings.push(format!(
            "{missed} updates did not arrive within the default federation.deadline"
        ));
    }
}

fn warn_of_defences(setup: &Setup, ruined: bool, results: &mut Results) {
    if ruined {
        results.warnings.push(
            "the attack left a model that cannot be trained, so the federation ended early"
                .to_owned(),
        );
    }
    if let Some(defence) = &setup.defence
        && let Some(unused) = results.metrics.get(UNUSED.name).filter(|&unused| unused > 0.0)
    {
        let (name, least) = (defence.name, defence.minimum(defence.attackers));
        results.warnings.push(format!("{unused} updates went unused, as fewer than the {least} that `{name}` needs came together"));
    }
    if setup.settings.privacy.is_some() && setup.accountant.is_none() {
        results.warnings.push("with no noise, updates are clipped but not private".to_owned());
    }
}

/// The accuracy and the loss of the best model that ignores its inputs.
fn guessing(test: &Dataset) -> (f64, f64) {
    let count = test.len().max(1) as f64;
    match test.targets() {
        Targets::Classes { labels, names } => {
            let mut shares = vec![0.0; names.len()];
            labels.iter().for_each(|&label| shares[label as usize] += 1.0 / count);
            (shares.into_iter().fold(0.0, f64::max), (names.len() as f64).ln())
        }
        Targets::Real(values) => {
            let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
            (
                0.0,
                values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count,
            )
        }
    }
}
