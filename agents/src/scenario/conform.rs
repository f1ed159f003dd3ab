//! Checks a TOML value against its settings' schema, forgiving letter case and anchoring paths.

use std::path::PathBuf;

use serde_json::Value as Schema;
use toml::Value;

use super::{Problem, PythonName};

/// A key as the settings spell it.
pub fn tidy_key(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

/// `schema` itself, or each of the forms that it allows.
fn forms(schema: &Schema) -> Vec<&Schema> {
    let nested =
        ["oneOf", "anyOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let own = ["type", "properties", "const", "enum"].iter().any(|key| !schema[key].is_null());
    own.then_some(schema).into_iter().chain(nested.flat_map(forms)).collect()
}

fn allows(form: &Schema, kind: &str) -> bool {
    form["type"] == kind
        || form["type"].as_array().is_some_and(|kinds| kinds.iter().any(|known| known == kind))
}

/// The keys that a table of this schema can have.
pub(super) fn keys(schema: &Schema) -> Vec<(&str, &Schema)> {
    let tables = forms(schema).into_iter().filter_map(|form| form["properties"].as_object());
    tables.flatten().map(|(key, schema)| (key.as_str(), schema)).collect()
}

/// Rewrites `table`'s keys as the settings spell them.
pub(super) fn tidy_table(table: &mut toml::Table, at: &str) -> Result<(), Problem> {
    for (key, value) in std::mem::take(table) {
        if table.insert(tidy_key(&key), value).is_some() {
            return Err(Problem::new(
                join(at, &tidy_key(&key)),
                format!("`{key}` is given twice, spelled two ways"),
            ));
        }
    }
    Ok(())
}

fn join(at: &str, key: &str) -> String {
    format!("{at}.{key}").trim_start_matches('.').to_owned()
}

/// Checks `value`, found at key `at`, for unknown keys, unknown choices and numbers out of range.
/// Relative paths are made to start at `folder_of` their key. What is left to check is serde's.
pub(super) fn conform(
    value: &mut Value,
    schema: &Schema,
    at: &str,
    folder_of: &dyn Fn(&str) -> PathBuf,
) -> Result<(), Problem> {
    let forms = forms(schema);
    let has_format = |name: &str| forms.iter().chain([&schema]).any(|form| form["format"] == name);
    match value {
        Value::Table(table) if !keys(schema).is_empty() => {
            tidy_table(table, at)?;
            let known = keys(schema);
            table.iter_mut().try_for_each(|(key, value)| {
                match known.iter().find(|known| known.0 == key) {
                    Some((_, schema)) => conform(value, schema, &join(at, key), folder_of),
                    None => Err(Problem::new(join(at, key), format!("unknown key `{key}`"))
                        .suggest(key, known.iter().map(|known| known.0))),
                }
            })
        }
        Value::Table(table) => {
            let mut entries = forms.iter().map(|form| &form["additionalProperties"]);
            let Some(entry) = entries.find(|entry| entry.is_object()) else { return Ok(()) };
            tidy_table(table, at)?;
            table
                .iter_mut()
                .try_for_each(|(key, value)| conform(value, entry, &join(at, key), folder_of))
        }
        Value::Array(items) => {
            let Some(list) = forms.iter().find(|form| allows(form, "array")) else { return Ok(()) };
            if let Some(most) = list["maxItems"].as_u64().filter(|&most| items.len() as u64 > most)
            {
                return Err(Problem::new(at, format!("{} items are too many", items.len()))
                    .help(format!("give at most {most}")));
            }
            let mut items = items.iter_mut().enumerate();
            items.try_for_each(|(place, item)| {
                conform(item, &list["items"], &join(at, &place.to_string()), folder_of)
            })
        }
        Value::String(text)
            if has_format("python")
                && let Ok(name) = text.parse::<PythonName>() =>
        {
            *text = name.anchored(&folder_of(at)).to_string();
            Ok(())
        }
        Value::String(text) if has_format("path") => {
            // A bare word that names no file is left alone, as it may be a known data set.
            let path = folder_of(at).join(&*text);
            if !text.is_empty() && (text.contains(['/', '\\', '.']) || path.exists()) {
                *text = std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned();
            }
            Ok(())
        }
        Value::String(text) => choose(text, &forms, at),
        Value::Integer(number) => check_range(*number as f64, schema, &forms, at),
        Value::Float(number) => {
            let number = *number;
            check_range(number, schema, &forms, at)?;
            let whole = forms.iter().any(|form| allows(form, "integer"))
                && !forms.iter().any(|form| allows(form, "number"));
            match (whole, number.fract() == 0.0) {
                (true, true) if number.abs() >= i64::MAX as f64 => {
                    return Err(Problem::new(at, format!("{number:e} has too many digits")));
                }
                (true, true) => *value = Value::Integer(number as i64),
                (true, false) => {
                    return Err(Problem::new(at, format!("{number} is not a whole number")));
                }
                _ => {}
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn choose(text: &mut String, forms: &[&Schema], at: &str) -> Result<(), Problem> {
    let words_of = |form: &&Schema| -> Vec<String> {
        let listed = form["enum"].as_array().into_iter().flatten().chain([&form["const"]]);
        listed.filter_map(|word| word.as_str().map(str::to_owned)).collect()
    };
    let words: Vec<String> = forms.iter().flat_map(words_of).collect();
    let free_text = forms.iter().any(|form| allows(form, "string") && words_of(form).is_empty());
    match words.iter().find(|word| tidy_key(word) == tidy_key(text)) {
        Some(word) => text.clone_from(word),
        None if free_text => {}
        None if !words.is_empty() => {
            return Err(Problem::new(at, format!("unknown choice `{text}`")).suggest(text, &words));
        }
        None if text.trim().parse::<f64>().is_ok() && !forms.is_empty() => {
            return Err(Problem::new(at, format!("\"{text}\" is text, not a number"))
                .help("leave out the quotes"));
        }
        None => {}
    }
    Ok(())
}

fn check_range(number: f64, schema: &Schema, forms: &[&Schema], at: &str) -> Result<(), Problem> {
    if !number.is_finite() {
        return Err(Problem::new(at, format!("{number} is not a finite number")));
    }
    let numeric = forms.iter().find(|form| allows(form, "number") || allows(form, "integer"));
    let limit = |key: &str| schema[key].as_f64().or_else(|| numeric?[key].as_f64());
    let broken = [
        limit("minimum")
            .filter(|&least| number < least)
            .map(|least| ("small", format!("at least {least}"))),
        limit("exclusiveMinimum")
            .filter(|&least| number <= least)
            .map(|least| ("small", format!("more than {least}"))),
        limit("maximum")
            .filter(|&most| number > most)
            .map(|most| ("large", format!("at most {most}"))),
        limit("exclusiveMaximum")
            .filter(|&most| number >= most)
            .map(|most| ("large", format!("less than {most}"))),
    ];
    match broken.into_iter().flatten().next() {
        Some((way, bound)) => {
            Err(Problem::new(at, format!("{number} is too {way}"))
                .help(format!("it must be {bound}")))
        }
        None => Ok(()),
    }
}
