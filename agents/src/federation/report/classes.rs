//! The results for each class.

use edgetwin_learn::nn::Evaluation;

use super::SECTION;
use crate::federation::metrics::WORST_CLASS_ACCURACY;
use crate::figure::{Axis, Bars, Figure};
use crate::scenario::Results;

const SHOWN: usize = 24;

/// Records, writes and draws the last model's accuracy on each class of the test rows.
pub fn report(names: &[String], scores: &Evaluation, results: &mut Results) {
    let by_class = names.iter().zip(scores.by_class());
    let mut tested: Vec<(&String, f64)> =
        by_class.filter_map(|(name, accuracy)| Some((name, accuracy?))).collect();
    let Some(worst) = tested.iter().map(|class| class.1).reduce(f64::min) else { return };
    results.record(WORST_CLASS_ACCURACY, worst);
    if !results.wanted {
        return;
    }
    let rows = tested.iter().map(|&(name, accuracy)| vec![name.as_str().into(), accuracy.into()]);
    results.table("classes.csv", &["class", "accuracy"], rows);
    let all = tested.len();
    if all > SHOWN {
        tested.sort_by(|a, b| a.1.total_cmp(&b.1));
        tested.truncate(SHOWN);
    }
    let bars = Bars::new(Axis::share("Accuracy"), tested.iter().map(|class| class.0))
        .series("test accuracy", tested.iter().map(|class| class.1));
    let figure = Figure::new(SECTION, "Accuracy by class", bars)
        .caption("The last global model, scored on the test rows of each class.");
    results.figure(figure.showing(tested.len(), all, "classes, the worst"));
}
