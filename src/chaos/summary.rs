//! What a fault search says of itself when it has ended.

use std::path::Path;

use edgetwin_runtime::{Fold, Metric};
use serde_json::json;

use super::{Findings, Shrunk, Tally};
use crate::files::write_atomically;
use crate::terminal::print;
use crate::{Error, Script, interrupt};

fn file_name(failure: &Shrunk) -> String {
    let words =
        failure.cause.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let cause: String = words.collect::<Vec<_>>().join("-").chars().take(60).collect();
    format!("failures/{cause}-{}.toml", failure.run)
}

/// Writes each shrunk failure, and then `summary.json`.
pub(super) fn save(
    script: &Script,
    findings: &Findings,
    [plan_s, search_s, shrink_s]: [f64; 3],
    folder: &Path,
) -> Result<(), Error> {
    let Findings { tally, shrunk } = findings;
    for failure in shrunk {
        let story = format!(
            "Run {} of a fault search. It fails like this:\n{}",
            failure.run, failure.reason
        );
        let lines =
            story.lines().map(|line| format!("# {}\n", line.replace(char::is_control, " ")));
        let text = lines.collect::<String>() + "\n" + &failure.scenario.to_toml();
        write_atomically(&folder.join(file_name(failure)), text.as_bytes())?;
    }
    let saved = shrunk.iter().map(|failure| {
        json!({
            "file": file_name(failure), "run": failure.run, "cause": failure.cause, "reason": failure.reason,
            "faults_before": failure.faults_before, "faults": failure.scenario.header.faults.len(),
        })
    });
    let status = match tally.failures {
        _ if interrupt::requested() => "interrupted",
        0 => "completed",
        _ => "failed",
    };
    let summary = json!({
        "format": 1, "status": status, "seed": script.scenario.header.seed,
        "runs": tally.runs, "failures": tally.failures, "causes": tally.causes, "saved": saved.collect::<Vec<_>>(),
        "events": tally.events, "faults": tally.faults, "metrics": tally.metrics,
        "timing": { "plan_s": plan_s, "search_s": search_s, "shrink_s": shrink_s, "runs_per_s": tally.runs as f64 / search_s },
    });
    write_atomically(&folder.join("summary.json"), format!("{summary:#}\n").as_bytes())
}

/// Says what was exercised: the faults that hit, and whatever the families count.
pub(super) fn tell(tally: &Tally, declared: &[Metric], search_s: f64) {
    let Tally { runs, failures, .. } = tally;
    print(format!(
        "{runs} runs, {failures} failed, in {search_s:.1} s ({:.1} a second)",
        *runs as f64 / search_s
    ));
    let hit: Vec<_> =
        tally.faults.iter().map(|(kind, faults)| format!("{} {kind}", faults.hit)).collect();
    print(format!("  faults that hit: {}", hit.join(", ")));
    let counts = declared.iter().filter(|metric| matches!(metric.fold, Fold::Sum | Fold::Max));
    let names: Vec<_> = counts
        .map(|metric| metric.name)
        .chain(["runtime.restarts", "network.lost", "network.corrupted"])
        .collect();
    let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
    for (name, extent) in names.iter().filter_map(|name| Some((name, tally.metrics.get(*name)?))) {
        print(format!(
            "  {name:width$}  {:>10.0} in all, {:.0} to {:.0} a run",
            extent.total, extent.least, extent.most
        ));
    }
}

/// Any failure or interrupt, as an error that shows the smallest example of each cause.
pub(super) fn verdict(Findings { tally, shrunk }: &Findings, folder: &Path) -> Result<(), Error> {
    let causes = tally.causes.iter().map(|(name, cause)| {
        let examples = shrunk.iter().filter(|failure| failure.cause == *name);
        let smallest =
            examples.min_by_key(|failure| failure.scenario.header.faults.len()).map(|failure| {
                let (reason, file) =
                    (failure.reason.replace('\n', "\n  "), folder.join(file_name(failure)));
                format!("\n  {reason}\n  see it again: edgetwin run {}", file.display())
            });
        format!("\n{name}, in {} of them{}", cause.failures, smallest.unwrap_or_default())
    });
    let found =
        format!("{} of {} runs failed{}", tally.failures, tally.runs, causes.collect::<String>());
    match tally.failures {
        _ if interrupt::requested() => Err(Error::Interrupted(format!("interrupted: {found}"))),
        0 => Ok(()),
        _ => Err(Error::Failed(found)),
    }
}
