//! The progress bar of one run.

use std::time::{Duration, Instant};

use edgetwin_agents::scenario::Production;
use edgetwin_runtime::{Comparison, Condition, Metric, Pulse, Time};
use indicatif::ProgressBar;

use crate::terminal::progress_bar;

const STEPS: f64 = 1_000.0;
const REFRESH: Duration = Duration::from_millis(100);

/// Nothing at all when there is no terminal to draw on.
#[derive(Clone)]
pub(super) struct Progress(Option<Shown>);

#[derive(Clone)]
struct Shown {
    bar: ProgressBar,
    /// The run ends at this time, at any of the limits, or when it has met all the goals.
    time: Time,
    limits: Vec<Condition>,
    goals: Vec<Condition>,
    headlines: Vec<Metric>,
    drawn: Instant,
}

impl Progress {
    pub fn new(production: &Production, wanted: bool) -> Self {
        let stop = &production.cast.stop;
        let limits: Vec<_> = stop
            .conditions
            .iter()
            .filter(|limit| limit.comparison == Comparison::AtLeast)
            .cloned()
            .collect();
        let open_ended =
            stop.time == Time::NEVER && limits.is_empty() && production.goals.is_empty();
        let template = if open_ended {
            "{spinner} {elapsed}  {wide_msg}"
        } else {
            "{bar:24} {percent:>3}%, {eta} left  {wide_msg}"
        };
        let bar = progress_bar(wanted, STEPS as u64, template);
        if bar.is_hidden() {
            return Progress(None);
        }
        let headlines =
            production.cast.metrics().iter().filter(|metric| metric.headline).copied().collect();
        Progress(Some(Shown {
            bar,
            time: stop.time,
            limits,
            goals: production.goals.clone(),
            headlines,
            drawn: Instant::now(),
        }))
    }

    pub fn show(&mut self, pulse: &Pulse) {
        let Some(shown) = self.0.as_mut().filter(|shown| shown.drawn.elapsed() >= REFRESH) else {
            return;
        };
        shown.drawn = Instant::now();
        let share = |condition: &Condition| {
            pulse.metrics.get(&condition.metric).unwrap_or(0.0) / condition.bound
        };
        let goals = shown.goals.iter().map(share).reduce(f64::min);
        let done = shown
            .limits
            .iter()
            .map(share)
            .chain(goals)
            .fold(pulse.now.secs() / shown.time.secs(), f64::max);
        let headline = shown
            .headlines
            .iter()
            .find_map(|metric| Some((metric.name, pulse.metrics.get(metric.name)?)));
        let headline =
            headline.map(|(name, value)| format!(", {name} {value:.4}")).unwrap_or_default();
        shown.bar.set_message(format!("{:.1} s of virtual time{headline}", pulse.now.secs()));
        shown.bar.set_position((done.min(1.0) * STEPS) as u64);
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|shown| shown.bar.finish_and_clear());
    }
}
