//! A finished sweep, opened for new tables by another build or with another target.
//!
//! Nothing runs, so the records stay those of one build. The command must still describe the same
//! sweep, though a later build may give other values to the keys that the user never wrote.

use std::collections::BTreeSet;
use std::path::Path;

use edgetwin_runtime::Condition;
use serde::Deserialize;
use toml::{Table, Value};

use super::read_records;
use super::record::Record;
use super::setup::Setup;
use crate::cli::Choice;
use crate::origin::Origin;
use crate::overrides::key_parts;
use crate::terminal::warn;
use crate::{Edgetwin, Error, Script};

/// What is needed of `sweep.json`.
#[derive(Deserialize)]
struct Stored {
    build: String,
    inputs: String,
    /// The first release did not store it.
    fetched: Option<String>,
    seeds: usize,
    target: Option<String>,
    settings: Vec<Setting>,
}

#[derive(Deserialize)]
struct Setting {
    vary: Vec<String>,
    scenario: String,
}

/// The parts of a dotted key.
type Key = Vec<String>;

/// Returns the records in `folder`, timed to the target of `plan`, whose scenarios become those that ran.
pub(super) fn reopen(
    edgetwin: &Edgetwin,
    choice: &Choice,
    setup: &mut Setup,
    folder: &Path,
) -> Result<Vec<Record>, Error> {
    let refuse = |why: &str| Err(setup.manifest.refusal(folder, why));
    let stored: Stored = setup.manifest.stored_in(folder)?;
    let varied = (0..setup.scripts.len()).map(|at| setup.grid.overrides(at).collect::<Vec<_>>());
    if !varied.eq(stored.settings.iter().map(|setting| &setting.vary[..])) {
        return refuse("it varies other keys or values");
    } else if stored.seeds != setup.seeds {
        return refuse(&format!("it has {} seeds", stored.seeds));
    }

    let same_build = *setup.manifest.get("build") == stored.build;
    let mut drifted = BTreeSet::new();
    let mut scripts = Vec::new();
    for (asked, setting) in setup.scripts.iter().zip(&stored.settings) {
        let ran = edgetwin.parse(&setting.scenario)?;
        let written = written_keys(choice, asked, &setting.vary);
        for Difference { key, then, now } in differences(&ran, asked) {
            let says = format!("{} {}", key.join("."), describe(then.as_ref()));
            let is_section = key.len() == 1 && then.iter().chain(&now).any(Value::is_table);
            let is_written = written.iter().any(|written| written.starts_with(&key));
            if same_build || is_written || is_section || key == ["name"] {
                return refuse(&format!("its {says}"));
            }
            drifted.insert(says);
        }
        scripts.push(ran);
    }
    let origin = Origin::of(stored.settings.iter().map(|setting| &setting.scenario));
    if origin.inputs().to_string() != stored.inputs
        || stored.fetched.is_some_and(|fetched| origin.fetched().to_string() != fetched)
    {
        return refuse("a data file has changed");
    }

    let mut records = read_records(setup, folder)?;
    if setup.target.as_ref().map(Condition::to_string) != stored.target {
        let retimed =
            records.iter_mut().try_for_each(|record| record.retime(setup.target.as_ref()));
        if let Err(metric) = retimed {
            return refuse(&format!(
                "it has another target, and keeps too little of `{metric}` to time this one"
            ));
        }
    }
    if !same_build {
        let drifted: String = drifted.iter().map(|says| format!("\n  its {says}")).collect();
        warn(&format!(
            "another build ran this sweep, and this one may give other results{drifted}"
        ));
    }
    setup.scripts = scripts;
    Ok(records)
}

fn describe(value: Option<&Value>) -> String {
    match value {
        None => "is not set".to_owned(),
        Some(Value::Table(_)) => "has settings that this command lacks".to_owned(),
        Some(value) => format!("is {value}"),
    }
}

/// Every key to which the user's file or command line gives a value.
fn written_keys(choice: &Choice, script: &Script, vary: &[String]) -> Vec<Key> {
    let mut keys = Vec::new();
    if choice.scenario.is_file() {
        add_keys(Vec::new(), &Value::Table(table(script.text())), &mut keys);
    }
    for (key, text) in choice.overrides().iter().chain(vary).filter_map(|it| it.split_once('=')) {
        add_keys(key_parts(key), &text.trim().parse().unwrap_or(text.into()), &mut keys);
    }
    keys
}

fn add_keys(at: Key, value: &Value, keys: &mut Vec<Key>) {
    for (name, inner) in value.as_table().into_iter().flatten() {
        add_keys([&at[..], &key_parts(name)].concat(), inner, keys);
    }
    keys.push(at);
}

/// A key with one value in the scenario that ran, and another in the one that is asked for.
struct Difference {
    key: Key,
    then: Option<Value>,
    now: Option<Value>,
}

fn differences(ran: &Script, asked: &Script) -> Vec<Difference> {
    let whole = |script: &Script| Some(Value::Table(table(&script.scenario.to_toml())));
    let mut found = Vec::new();
    let mut open = vec![Difference { key: Vec::new(), then: whole(ran), now: whole(asked) }];
    while let Some(difference) = open.pop() {
        match (&difference.then, &difference.now) {
            (then, now) if then == now => {}
            (Some(Value::Table(then)), Some(Value::Table(now))) => {
                let names: BTreeSet<_> = then.keys().chain(now.keys()).collect();
                open.extend(names.into_iter().map(|name| Difference {
                    key: difference.key.iter().chain([name]).cloned().collect(),
                    then: then.get(name).cloned(),
                    now: now.get(name).cloned(),
                }));
            }
            _ => found.push(difference),
        }
    }
    found
}

fn table(scenario: &str) -> Table {
    scenario.parse().expect("the scenario has been loaded")
}
