//! The progress bar of one run.

use std::time::{Duration, Instant};

use edgetwin_agents::scenario::BuiltRun;
use edgetwin_runtime::{Comparison, Condition, Metric, Pulse, Time};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::terminal::progress_bar;

const STEPS: f64 = 1_000.0;
const REFRESH: Duration = Duration::from_millis(100);
/// A wait for a fault to lift is timed for this long before its end is foretold.
const TIMED_FOR: Duration = Duration::from_secs(1);

const BAR: &str = "{bar:24} {percent:>3}%, {eta} left  {wide_msg}";
const SPINNER: &str = "{spinner} {elapsed}  {wide_msg}";

/// Nothing at all unless it is wanted. Without a terminal it tells only of a long wait.
#[derive(Clone)]
pub(super) struct Progress(Option<Shown>);

#[derive(Clone)]
struct Shown {
    bar: ProgressBar,
    usual_style: ProgressStyle,
    /// The run ends at this time, at any of the limits, or when it has met all the goals.
    time: Time,
    limits: Vec<Condition>,
    goals: Vec<Condition>,
    headlines: Vec<Metric>,
    drawn: Instant,
    wait: Option<Wait>,
}

/// A stretch in which the run can do nothing but wait for a fault to lift.
#[derive(Clone)]
struct Wait {
    began: Instant,
    from: Time,
    is_told: bool,
}

impl Wait {
    /// Words for how long it will take at its pace so far.
    fn outlook(&self, now: Instant, reached: Time, until: Time) -> Option<String> {
        let taken = Some(now - self.began).filter(|&taken| taken >= TIMED_FOR)?;
        let left = (until - reached).secs() / (reached - self.from).secs();
        let left = HumanDuration(Duration::try_from_secs_f64(taken.as_secs_f64() * left).ok()?);
        Some(format!(
            "about {left} until {until} of virtual time, as nothing can go on before a fault lifts"
        ))
    }
}

impl Progress {
    pub fn new(built: &BuiltRun, wanted: bool) -> Self {
        if !wanted {
            return Progress(None);
        }
        let stop = &built.cast.stop;
        let limits: Vec<_> = stop
            .conditions
            .iter()
            .filter(|limit| limit.comparison == Comparison::AtLeast)
            .cloned()
            .collect();
        let open_ended = stop.time == Time::NEVER && limits.is_empty() && built.goals.is_empty();
        let bar = progress_bar(true, STEPS as u64, if open_ended { SPINNER } else { BAR });
        let headlines =
            built.cast.metrics().iter().filter(|metric| metric.headline).copied().collect();
        Progress(Some(Shown {
            usual_style: bar.style(),
            bar,
            time: stop.time,
            limits,
            goals: built.goals.clone(),
            headlines,
            drawn: Instant::now(),
            wait: None,
        }))
    }

    pub fn show(&mut self, pulse: &Pulse, now: Instant) {
        let Some(shown) = self.0.as_mut().filter(|shown| now - shown.drawn >= REFRESH) else {
            return;
        };
        shown.drawn = now;
        if !shown.show_wait(pulse, now) {
            shown.show_work(pulse);
        }
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|shown| shown.bar.finish_and_clear());
    }
}

impl Shown {
    /// Says how long the run has yet to wait for a fault to lift, if that is known.
    fn show_wait(&mut self, pulse: &Pulse, now: Instant) -> bool {
        let Some(lifts) = pulse.waits_until else {
            if self.wait.take().is_some() {
                self.bar.set_style(self.usual_style.clone());
            }
            return false;
        };
        let until = if pulse.now < self.time { lifts.min(self.time) } else { lifts };
        let wait = self.wait.get_or_insert(Wait { began: now, from: pulse.now, is_told: false });
        let Some(outlook) = wait.outlook(now, pulse.now, until) else { return false };
        if !std::mem::replace(&mut wait.is_told, true) {
            self.bar.set_style(progress_bar(false, 0, SPINNER).style());
            if self.bar.is_hidden() {
                eprintln!("{outlook}");
            }
        }
        self.bar.set_message(outlook);
        true
    }

    fn show_work(&self, pulse: &Pulse) {
        let share = |condition: &Condition| {
            pulse.metrics.get(&condition.metric).unwrap_or(0.0) / condition.bound
        };
        let goals = self.goals.iter().map(share).reduce(f64::min);
        let by_time = pulse.now.secs() / self.time.secs();
        let done = self.limits.iter().map(share).chain(goals).fold(by_time, f64::max);
        let headline = self
            .headlines
            .iter()
            .find_map(|metric| Some((metric.name, pulse.metrics.get(metric.name)?)));
        let headline =
            headline.map(|(name, value)| format!(", {name} {value:.4}")).unwrap_or_default();
        self.bar.set_message(format!("{:.1} s of virtual time{headline}", pulse.now.secs()));
        self.bar.set_position((done.min(1.0) * STEPS) as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_foretold_from_its_pace() {
        let wait = Wait { began: Instant::now(), from: Time::from_secs(400.0), is_told: false };
        let after = |seconds| wait.began + Duration::from_secs(seconds);
        let reached = Time::from_secs(2_400.0);
        let lifts = Time::from_secs(10_802_400.0);
        assert_eq!(wait.outlook(after(0), reached, lifts), None);
        // 2,000 virtual seconds took 2 real ones, so 10,800,000 more take 3 hours.
        assert!(wait.outlook(after(2), reached, lifts).unwrap().starts_with("about 3 hours until"));
    }
}
