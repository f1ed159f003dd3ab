//! The reference page: a table for each section of the scenario file, and one of the metrics.

use edgetwin_agents::scenario::{Family, NETWORK_METRICS};
use serde_json::Value;

use crate::report::number::number;

const INTRODUCTION: &str = "\
# Reference

Every key of a scenario file, and every metric. This page is generated from the settings' own
declarations; refresh it with `cargo run -- schema --markdown > docs/reference.md`.

A family of agents takes part when one of its sections is present. `--set section.key=value` changes
any key. Quantities carry their units, as in `\"20 ms\"`, and `\"0.5..2 GHz\"` is a range to draw from.

For completion and checks in an editor, save `edgetwin schema > edgetwin.schema.json` and start the
scenario with the line `#:schema edgetwin.schema.json`. `edgetwin completions SHELL` prints the
command line's completion script for bash, zsh, fish, elvish or powershell.
";

pub(super) fn page(schema: &Value, families: &[Family]) -> String {
    let (sections, keys): (Vec<_>, Vec<_>) =
        properties(schema).partition(|(_, key)| table_of(key).is_some());
    let links: Vec<_> = sections.iter().map(|(name, _)| format!("[{name}](#{name})")).collect();
    let mut page =
        format!("{INTRODUCTION}\nSections: {}. Then the [metrics](#metrics).\n", links.join(", "));
    page += &format!("\n## Top level\n\n{}", key_table(keys));
    for (name, schema) in sections {
        page += &section("##", name, schema);
    }
    page += "\n## Metrics\n\nA run's `summary.json` has the final value of each. A name ends in its unit.\n\n";
    page += "| Metric | Meaning |\n|---|---|\n";
    for metric in families.iter().flat_map(|family| family.metrics).chain(&NETWORK_METRICS) {
        page += &row(&[format!("`{}`", metric.name), metric.about.to_owned()]);
    }
    page
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, key)| (name.as_str(), key))
}

/// The forms that `schema` allows.
fn forms(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(alternatives) => alternatives.iter().flat_map(forms).collect(),
        None => vec![schema],
    }
}

/// The table that `schema` describes, if it is always a table or a list of tables.
fn table_of(schema: &Value) -> Option<&Value> {
    match forms(schema)[..] {
        [only] => [only, &only["items"]].into_iter().find(|form| form["properties"].is_object()),
        _ => None,
    }
}

fn section(level: &str, name: &str, schema: &Value) -> String {
    let table = table_of(schema).unwrap_or(schema);
    let header =
        if schema["type"] == "array" { format!("[[{name}]]") } else { format!("[{name}]") };
    let (inner, keys): (Vec<_>, Vec<_>) =
        properties(table).partition(|(_, key)| table_of(key).is_some());
    // A nested table's keys take their defaults from the section that holds it.
    let keys: Vec<_> = keys
        .into_iter()
        .map(|(name, key)| (name, with_default(key, &schema["default"][name])))
        .collect();
    let keys = key_table(keys.iter().map(|(name, key)| (*name, key)));
    let mut text = format!("\n{level} `{header}`\n\n{}\n\n{keys}", description(schema));
    for (key, schema) in inner {
        text += &section("###", &format!("{name}.{key}"), schema);
    }
    text
}

fn with_default(key: &Value, default: &Value) -> Value {
    let mut key = key.clone();
    if !default.is_null() {
        key["default"] = default.clone();
    }
    key
}

fn key_table<'a>(keys: impl IntoIterator<Item = (&'a str, &'a Value)>) -> String {
    let rows = keys.into_iter().map(|(name, key)| {
        let default =
            toml::Value::try_from(&key["default"]).map_or(String::new(), |value| match value {
                toml::Value::Float(_) => format!("`{}`", key["default"]),
                value => format!("`{value}`"),
            });
        let choices =
            forms(key).into_iter().filter(|form| !std::ptr::eq(*form, key)).filter_map(|form| {
                let about = Some(description(form)).filter(|about| !about.is_empty())?;
                Some(format!("<br>{}: {about}", choice(form)?))
            });
        row(&[
            format!("`{name}`"),
            values(key),
            default,
            description(key) + &choices.collect::<String>(),
        ])
    });
    format!("| Key | Value | Default | Meaning |\n|---|---|---|---|\n{}", rows.collect::<String>())
}

/// How one of several alternatives is written, if it has a name.
fn choice(form: &Value) -> Option<String> {
    let keys: Vec<_> = properties(form).map(|(name, _)| format!("{name} = …")).collect();
    let table = (!keys.is_empty()).then(|| format!("`{{ {} }}`", keys.join(", ")));
    form["const"].as_str().map(|word| format!("`{word}`")).or(table)
}

/// What a key may hold, in words.
fn values(schema: &Value) -> String {
    let words = forms(schema).into_iter().map(|form| {
        if let Some(named) = choice(form) {
            return named;
        }
        if let Some(words) = form["enum"].as_array() {
            let words: Vec<_> =
                words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`")).collect();
            return words.join(", ");
        }
        match (form["type"].as_str(), form["format"].as_str()) {
            (_, Some("quantity")) => form["title"].as_str().unwrap_or("quantity").to_lowercase(),
            (_, Some("path")) => "path".to_owned(),
            (Some(kind @ ("integer" | "number")), _) => format!("{kind}{}", range(form)),
            (Some("boolean"), _) => "`true`, `false`".to_owned(),
            (Some("array"), _) => format!("list ({})", values(&form["items"])),
            (Some("object"), _) if form["additionalProperties"].is_object() => {
                format!("table of any names ({})", values(&form["additionalProperties"]))
            }
            (Some("string"), _) => "text".to_owned(),
            _ => "value".to_owned(),
        }
    });
    words.collect::<Vec<_>>().join(", ")
}

fn range(form: &Value) -> String {
    match ["minimum", "maximum"].map(|end| form[end].as_f64().map(number)) {
        [Some(low), Some(high)] if low == high => format!(" {low}"),
        [Some(low), Some(high)] => format!(" from {low} to {high}"),
        [Some(low), None] => format!(" from {low}"),
        [None, Some(high)] => format!(" up to {high}"),
        [None, None] => String::new(),
    }
}

fn description(schema: &Value) -> String {
    schema["description"]
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn row(cells: &[String]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_table_of_any_names_is_one_key_that_the_schema_leaves_open() {
        /// Tuning.
        #[derive(Default, serde::Serialize, schemars::JsonSchema)]
        #[serde(default)]
        struct Settings {
            /// Your own.
            options: BTreeMap<String, f64>,
        }
        let mut schema = schemars::schema_for!(Settings).to_value();
        crate::reference::fit_to_toml(&mut schema);
        assert_eq!(schema["properties"]["options"]["additionalProperties"]["type"], "number");
        let text = section("##", "tuned", &schema);
        assert!(text.ends_with("| `options` | table of any names (number) | `{}` | Your own. |\n"));
    }
}
