//! Random scenarios end with a verdict that their settings explain, and with sound accounts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use edgetwin::runtime::{Options, Simulation};
use edgetwin::{Edgetwin, Outcome, RunOptions, RunStatus};

use crate::OPTIONS;
use crate::generator::{Drawn, draw};

/// The groups without which a family cannot go on.
fn relies_on(family: &str) -> &'static [&'static str] {
    match family {
        "federation" | "detection" => &["device", "edge", "cloud", "ledger"],
        "d2d" => &["device", "edge"],
        "a3c" => &["worker", "parameters"],
        "robots" => &["robot", "knowledge", "ledger"],
        "access" => &["sensor", "station", "twin"],
        "ledger" => &["ledger", "client"],
        _ => &[],
    }
}

/// What is wrong with how the run ended, if anything.
fn complaint(drawn: &Drawn, outcome: &Outcome) -> Option<String> {
    let reason = outcome.summary.reason.as_deref().unwrap_or_default();
    let cause = outcome.cause.as_deref().unwrap_or_default();
    let is_explained = match outcome.summary.status {
        RunStatus::Completed => true,
        _ if cause == "panic" || cause.starts_with("energy") => false,
        _ if drawn.is_beyond_tolerance => true,
        RunStatus::Stalled => drawn.excuses.iter().any(|(group, words)| {
            relies_on(cause.trim_end_matches(" stalled")).contains(group) && reason.contains(words)
        }),
        RunStatus::Failed | RunStatus::Interrupted => false,
    };
    let parts =
        ["compute", "send", "idle"].map(|part| outcome.metric(&format!("devices.{part}_energy_j")));
    let energy_j = outcome.metric("devices.energy_j");
    if !is_explained {
        Some(format!("it {}: {reason}", outcome.summary.status))
    } else if energy_j > drawn.batteries_j
        || (parts.iter().sum::<f64>() - energy_j).abs() > 1e-9 * energy_j
    {
        Some(format!("its devices used {energy_j} J, in parts of {parts:?}"))
    } else {
        None
    }
}

/// Whether a run that is saved after some windows and restored ends as the one that went on.
fn resumes_alike(edgetwin: &Edgetwin, text: &str, number: u64) -> bool {
    let scenario = edgetwin.parse(text).unwrap().scenario;
    let mut first = Simulation::new(edgetwin.build(&scenario).unwrap().cast, Options::default());
    let mut second = Simulation::new(edgetwin.build(&scenario).unwrap().cast, Options::default());
    let mut windows = 0..number % 150;
    if first.run_while(move |_| windows.next().is_some()).is_some() {
        return true;
    }
    let mut snapshot = Vec::new();
    first.save(&mut snapshot);
    second.restore(&snapshot).unwrap();
    (first.run(), first.digest()) == (second.run(), second.digest())
}

/// Runs one scenario, and gives the cause of its end. Every tenth runs again on other threads and hosts,
/// as many with their figures and files, and as many from a snapshot.
fn check(number: u64, edgetwin: &Edgetwin) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let drawn = draw(number, folder.path());
    let blame = |complaint| format!("scenario {number}: {complaint}\n{}", drawn.text);
    let run = |text: &str, options: &RunOptions| {
        let script = edgetwin.parse(text).map_err(|error| blame(error.to_string()))?;
        edgetwin.run(&script.scenario, options).map_err(|problem| blame(problem.to_string()))
    };
    let outcome = run(&drawn.text, &OPTIONS)?;
    complaint(&drawn, &outcome).map_or(Ok(()), |complaint| Err(blame(complaint)))?;
    if number.is_multiple_of(10) {
        let options = RunOptions { threads: Some(2), ..OPTIONS };
        let again = run(&format!("runtime.hosts = 3\n{}", drawn.text), &options)?;
        if again.summary.digest != outcome.summary.digest {
            return Err(blame("it does not repeat".to_owned()));
        }
    }
    if number % 10 == 5 {
        let script = edgetwin.parse(&drawn.text).unwrap();
        let (_, kept) =
            edgetwin.run_into(&script, Some(&folder.path().join("run")), &OPTIONS).unwrap();
        if kept.summary.metrics != outcome.summary.metrics {
            return Err(blame("keeping its files changes its results".to_owned()));
        }
    }
    if number % 10 == 7 && !resumes_alike(edgetwin, &drawn.text, number) {
        return Err(blame("it goes on differently from a snapshot".to_owned()));
    }
    Ok(outcome.cause.unwrap_or("completed".to_owned()))
}

fn check_all(numbers: Range<u64>) {
    let edgetwin = Edgetwin::new();
    let numbers = Mutex::new(numbers);
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                for number in std::iter::from_fn(|| numbers.lock().unwrap().next()) {
                    let result = check(number, &edgetwin);
                    results.lock().unwrap().push(result);
                }
            });
        }
    });
    let mut causes = BTreeMap::<String, usize>::new();
    let mut complaints = Vec::new();
    for result in results.into_inner().unwrap() {
        match result {
            Ok(cause) => *causes.entry(cause).or_default() += 1,
            Err(complaint) => complaints.push(complaint),
        }
    }
    println!("{causes:?}");
    assert!(complaints.is_empty(), "{} complaints:\n\n{}", complaints.len(), complaints.join("\n"));
}

#[test]
fn forty_random_scenarios_end_soundly() {
    check_all(0..40);
}

/// `EDGETWIN_SCENARIOS=5000..9000` checks others.
#[test]
#[ignore = "takes minutes"]
fn two_thousand_random_scenarios_end_soundly() {
    let range = std::env::var("EDGETWIN_SCENARIOS").unwrap_or("0..2000".to_owned());
    let (first, end) = range.split_once("..").expect("write FIRST..END");
    check_all(first.parse().unwrap()..end.parse().unwrap());
}
