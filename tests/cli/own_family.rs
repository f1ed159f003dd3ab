//! A family of a user's own, whose one setting is a table of numbers under any names.

use std::collections::BTreeMap;

use edgetwin::agents::scenario::{Family, Section};
use edgetwin::{Edgetwin, RunOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    options: BTreeMap<String, f64>,
}

const FAMILY: Family = Family {
    name: "tuned",
    sections: &[Section::of::<Settings>("tuned")],
    needs: &[],
    metrics: &[],
    build: |stage| {
        let options = stage.settings::<Settings>().options.clone();
        let rows = options.into_iter().map(|(name, value)| vec![name.into(), value.into()]);
        stage.on_finish(|_, results| results.table("options.csv", &["name", "value"], rows));
        Ok(())
    },
};

fn load(text: &str, overrides: &[&str]) -> Result<edgetwin::Script, String> {
    let desk = crate::desk::Desk::new();
    desk.write("tuned.toml", text);
    let loaded = Edgetwin::new().family(FAMILY).load(desk.path().join("tuned.toml"), overrides);
    loaded.map_err(|error| error.to_string())
}

#[test]
fn a_file_and_overrides_fill_it_and_the_resolved_scenario_repeats_it() {
    let text = "[tuned.options]\nBeta = 0.5\nwarm-up = 3";
    let script = load(text, &["tuned.options.beta=0.9", "tuned.options.tau=1e-3"]).unwrap();
    let expected = [("beta", 0.9), ("tau", 1e-3), ("warm_up", 3.0)];
    let expected = BTreeMap::from(expected.map(|(name, value)| (name.to_owned(), value)));
    let again = load(&script.scenario.to_toml(), &[]).unwrap();
    for script in [script, again] {
        assert_eq!(script.scenario.section::<Settings>().unwrap().options, expected);
    }
}

#[test]
fn a_value_that_is_no_number_is_refused_by_its_key() {
    for (value, cause) in [("inf", "finite"), ("'1'", "quotes"), ("'high'", "high"), ("[1]", "f64")]
    {
        let error = load(&format!("tuned.options.beta = {value}"), &[]);
        let error = error.err().unwrap();
        assert!(error.contains("tuned.options.beta:") && error.contains(cause), "{error}");
    }
    assert!(load("[tuned.options]\nbeta = 1\nBETA = 2", &[]).err().unwrap().contains("twice"));
}

#[test]
fn its_table_reaches_the_folder_with_names_as_text() {
    let script = load("[phold]\nagents = 4\n[tuned.options]\n'=a' = 0.1\nb = -2", &[]).unwrap();
    let desk = crate::desk::Desk::new();
    let out = desk.path().join("out");
    Edgetwin::new().family(FAMILY).run_into(&script, Some(&out), &RunOptions::default()).unwrap();
    assert_eq!(desk.text("out/options.csv"), "name,value\n'=a,0.1\nb,-2\n");
}
