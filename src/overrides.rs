//! Changes to a scenario, written `KEY=VALUE` as `--set` takes them.

use edgetwin_agents::scenario::{Problem, tidy_key};
use toml::{Table, Value};

/// No setting is this deep, and a key without end would build a table that overflows the stack.
const MOST_PARTS: usize = 16;

/// The parts of a dotted key, as the settings spell them.
pub(crate) fn key_parts(key: &str) -> Vec<String> {
    key.split('.').take(MOST_PARTS).map(tidy_key).collect()
}

/// The last of `overrides` that sets `key`, something in it, or something that holds it.
pub(crate) fn that_sets<'a>(overrides: &'a [String], key: &str) -> Option<&'a String> {
    let parts = key_parts(key);
    overrides.iter().rfind(|item| {
        let set = key_parts(item.split('=').next().unwrap_or_default());
        !key.is_empty() && (set.starts_with(&parts) || parts.starts_with(&set))
    })
}

/// Sets the dotted `key` of a conformed `table`, adding sections as needed. A number in the key
/// picks a list's item, from 0. The value is `text` read as TOML, or else the text itself.
pub(crate) fn set(table: &mut Table, key: &str, text: &str) -> Result<(), Problem> {
    let section = || Value::Table(Table::new());
    let mut parts = key_parts(key).into_iter();
    let mut place = table.entry(parts.next().unwrap_or_default()).or_insert_with(section);
    for part in parts {
        if !place.is_array() && !place.is_table() {
            *place = section();
        }
        let index = part.parse::<usize>().ok();
        let no_item = || {
            Problem::new(key, format!("the list has no item `{part}`"))
                .help("items count from 0; to add one, set the whole list")
        };
        place = match place {
            // The scenario has no such list, so an empty section has just been made in its place.
            Value::Table(table) if table.is_empty() && index.is_some() => return Err(no_item()),
            Value::Table(table) => table.entry(&part).or_insert_with(section),
            list => index.and_then(|index| list.get_mut(index)).ok_or_else(no_item)?,
        };
    }
    *place = match text.trim().parse() {
        // No setting takes the number NaN, and `nan` is the name of an attack.
        Ok(Value::Float(number)) if number.is_nan() => text.trim().into(),
        Ok(value) => value,
        Err(_) => text.trim().into(),
    };
    Ok(())
}
