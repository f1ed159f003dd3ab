//! What the terminal says of a run that has ended.

use std::path::Path;

use edgetwin_runtime::Time;

use crate::report::headlines;
use crate::terminal::{print, warn};
use crate::{Error, Outcome, RunStatus, Summary};

/// Sums up a run, and turns any end but completion into an error.
pub(super) fn tell(outcome: &Outcome, folder: &Path, quiet: bool) -> Result<(), Error> {
    let summary = &outcome.summary;
    if summary.status == RunStatus::Interrupted {
        return verdict(summary, folder);
    }
    if !quiet {
        let timing = summary.timing;
        let real_s = timing.load_s + timing.setup_s + timing.simulate_s + timing.finish_s;
        let status = summary.status;
        let time = Time::from_secs(summary.virtual_time_s);
        print(format!(
            "{status}: {time} of virtual time in {real_s:.2} s ({} agents, {} events)",
            summary.agents, summary.events
        ));
        let headlines = headlines(outcome);
        let width = headlines.iter().map(|(metric, _)| metric.name.len()).max().unwrap_or(0);
        for (metric, value) in headlines {
            print(format!("  {:width$}  {value}", metric.name));
        }
        print(format!("report: {}", folder.join("report.html").display()));
    }
    summary.warnings.iter().for_each(|warning| warn(warning));
    verdict(summary, folder)
}

/// Any end but completion, as an error.
pub(super) fn verdict(summary: &Summary, folder: &Path) -> Result<(), Error> {
    let reason = summary.reason.as_deref().unwrap_or_default();
    match summary.status {
        RunStatus::Completed => Ok(()),
        RunStatus::Interrupted => Err(Error::resumable(reason, folder)),
        status => Err(Error::Failed(format!("the run {status}: {reason}"))),
    }
}
