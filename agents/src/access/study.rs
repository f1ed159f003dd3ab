//! How well each model's score tells a disconnected sensor, over many small data sets.

use edgetwin_learn::metrics::Roc;
use edgetwin_runtime::random;
use edgetwin_world::slotted::{Posterior, Score, Scorer, Windows};

use super::plant::Plant;
use super::settings::Settings;

/// The mean ROC curve of one score.
pub(super) struct MeanRoc {
    pub auc: f64,
    /// `(false-alarm rate, mean recall)`, from 0 to 1.
    pub points: Vec<(f64, f64)>,
}

/// The curves of the Bayesian and the MAP score. One data set's area varies too widely to report,
/// so this draws many from the true tables, apart from the run.
pub(super) fn mean_curves(plant: &Plant, settings: &Settings, disconnected: usize) -> [MeanRoc; 2] {
    const WINDOWS: usize = 60;
    const POINTS: usize = 50;
    let layout = &plant.layout;
    let monitoring = settings.monitoring;
    let cluster = &layout.clusters()[layout.cluster_of(disconnected)];
    let mut healthy = Windows::new(cluster, &plant.tables, None);
    let mut faulty =
        Windows::new(cluster, &plant.tables, Some(disconnected - cluster.sensors.start));
    let points = || (0..=POINTS).map(|step| (step as f64 / POINTS as f64, 0.0)).collect();
    let mut means = [(); 2].map(|()| MeanRoc { auc: 0.0, points: points() });
    let rng = &mut random::stream(plant.seed, "access study", 0);
    let share = 1.0 / monitoring.data_sets as f64;
    for _ in 0..monitoring.data_sets {
        let mut posterior = Posterior::prior(layout, settings.prior);
        healthy.draw(settings.observed_slots, rng).iter().for_each(|&cell| posterior.observe(cell));
        let scorer = Scorer::new(&posterior, cluster);
        let mut scores = Vec::with_capacity(2 * WINDOWS);
        for (windows, anomalous) in [(&mut healthy, false), (&mut faulty, true)] {
            scores.extend(
                (0..WINDOWS)
                    .map(|_| (scorer.score(windows.draw(monitoring.window, rng)), anomalous)),
            );
        }
        let models: [fn(Score) -> f32; 2] = [|score| score.bayesian, |score| score.map];
        for (mean, model) in means.iter_mut().zip(models) {
            let roc =
                Roc::new(scores.iter().map(|&(score, anomalous)| (model(score).into(), anomalous)));
            let roc = roc.expect("both classes are there, with finite scores");
            mean.auc += share * roc.auc();
            let outline = roc.outline();
            mean.points
                .iter_mut()
                .for_each(|(rate, recall)| *recall += share * recall_at(&outline, *rate));
        }
    }
    means
}

/// Reads a curve that starts at a rate of zero, taking the top of any vertical step.
fn recall_at(outline: &[(f64, f64)], rate: f64) -> f64 {
    let after = outline.partition_point(|point| point.0 <= rate);
    let (x0, y0) = outline[after - 1];
    outline.get(after).map_or(y0, |(x1, y1)| y0 + (y1 - y0) * (rate - x0) / (x1 - x0))
}
