//! The `schema` command: the scenario file's settings, as their own declarations describe them.

mod markdown;

use edgetwin_agents::scenario::Registry;
use serde_json::{Value, json};

use crate::terminal::print;
use crate::{Edgetwin, Error};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print every setting and metric as a Markdown page instead
    #[arg(long)]
    markdown: bool,
}

pub(crate) fn command(edgetwin: &Edgetwin, args: Args) -> Result<(), Error> {
    let schema = schema(&edgetwin.registry);
    match args.markdown {
        true => print(markdown::page(&schema, edgetwin.registry.families()).trim_end()),
        false => print(format!("{schema:#}")),
    }
    Ok(())
}

/// The JSON Schema of a whole scenario file.
fn schema(registry: &Registry) -> Value {
    let mut properties = Registry::header_schema().to_value()["properties"].take();
    for section in registry.families().iter().flat_map(|family| family.sections) {
        properties[section.name] = (section.schema)().to_value();
    }
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "edgetwin scenario",
        "type": "object",
        "properties": properties,
    });
    fit_to_toml(&mut schema);
    schema
}

/// Takes out null, which TOML lacks, and forbids unknown keys, as the parser does.
fn fit_to_toml(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    for keyword in ["anyOf", "oneOf", "enum"] {
        if let Some(Value::Array(forms)) = schema.get_mut(keyword) {
            forms.retain(|form| !form.is_null() && form["type"] != "null");
            forms.iter_mut().for_each(fit_to_toml);
        }
    }
    schema.get_mut("items").map(fit_to_toml);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // Such keys are for testing edgetwin itself, and a release build has none.
        properties.retain(|_, key| key["x-debug-only"].is_null());
        properties.values_mut().for_each(fit_to_toml);
        schema.entry("additionalProperties").or_insert(false.into());
    }
    schema.get_mut("default").map(tidy_default);
    schema.retain(|_, value| !value.is_null());
}

fn tidy_default(value: &mut Value) {
    match value {
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(tidy_default);
        }
        Value::Array(items) => items.iter_mut().for_each(tidy_default),
        // A 32-bit 0.05 would otherwise read 0.05000000074505806.
        Value::Number(number) if number.is_f64() => {
            let narrow = number.as_f64().filter(|&wide| f64::from(wide as f32) == wide);
            if let Some(short) =
                narrow.and_then(|wide| (wide as f32).to_string().parse::<f64>().ok())
            {
                *value = short.into();
            }
        }
        _ => {}
    }
}
