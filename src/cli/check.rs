//! `edgetwin check`: says what a scenario would run.

use edgetwin_agents::scenario::FaultSettings;
use edgetwin_runtime::{Cast, Time};

use super::Choice;
use crate::terminal::{print, warn};
use crate::{Edgetwin, Error};

pub(super) fn command(edgetwin: &Edgetwin, choice: &Choice) -> Result<(), Error> {
    let script = choice.load(edgetwin)?;
    let built = edgetwin.build(&script.scenario).map_err(|problem| script.explain(problem))?;
    let header = &script.scenario.header;
    let agents = built.cast.roster().count();
    print(format!("{} is valid: {agents} agents, seed {}", script.name(), header.seed));

    let mut lines = built.notes;
    lines.extend(header.faults.iter().map(fault));
    lines.push(ending(&built.cast));
    lines.extend(built.expectations.iter().map(|expected| format!("expects {expected}")));
    lines.iter().for_each(|line| print(format!("  {line}")));
    built.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}

fn fault(fault: &FaultSettings) -> String {
    let begins = match (&fault.when, fault.at) {
        (Some(when), _) => format!("when {when}"),
        (None, Some(at)) => format!("at {at}"),
        (None, None) => "from the start".to_owned(),
    };
    let lasts = fault.lasts.map_or("to the end".to_owned(), |lasts| format!("for {lasts}"));
    format!("fault: {} on {}, {begins}, {lasts}", fault.kind, fault.target)
}

fn ending(cast: &Cast) -> String {
    let mut ends: Vec<_> =
        cast.stop.conditions.iter().map(|limit| format!("when {limit}")).collect();
    if cast.stop.time != Time::NEVER {
        ends.push(format!("at {}", cast.stop.time));
    }
    let awaited: Vec<_> = cast.awaited().collect();
    if !awaited.is_empty() {
        ends.push(format!("when all of these have finished: {}", awaited.join(", ")));
    }
    format!("ends {}", ends.join(", or "))
}
