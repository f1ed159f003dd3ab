//! What CSV files about devices have in common.

use std::path::Path;

use edgetwin_learn::data::{Error, Groups, Table};

/// The names that a column of device names may have.
pub(crate) const DEVICE: &[&str] = &["device", "device_id", "client", "client_id", "node", "id"];

/// The names that a column of times may have.
pub(crate) const TIME: &[&str] = &["time_s", "time", "seconds", "t"];

/// Columns that are for people to read.
const REMARKS: [&str; 5] = ["name", "note", "notes", "comment", "description"];

/// A row's time in seconds since the start of the run; 0 in a file without times.
pub(crate) fn time_s(table: &Table, row: usize, column: Option<usize>) -> Result<f64, Error> {
    let Some(column) = column else { return Ok(0.0) };
    let seconds = table.number(row, column)?;
    if !(0.0..1e8).contains(&seconds) {
        let cause = "a time is in seconds from the start of the run, from 0 to 1e8";
        return Err(table.error(row, column, cause));
    }
    Ok(seconds)
}

/// The columns other than those that are `read`, remarks and a data frame's row numbers.
pub(crate) fn unread(table: &Table, read: &[Option<usize>]) -> Vec<usize> {
    let remarks = REMARKS.map(|name| table.find(&[name]));
    let known = [read, &remarks, &[table.has_index().then_some(0)]].concat();
    (0..table.names().len()).filter(|&column| !known.contains(&Some(column))).collect()
}

/// The table's own warnings, then one that names the `unread` columns beside the `known` ones.
pub(crate) fn warnings(table: &Table, path: &Path, unread: &[usize], known: &str) -> Vec<String> {
    let mut warnings = table.warnings().to_vec();
    if !unread.is_empty() {
        let names: Vec<_> = unread.iter().map(|&own| table.describe(own).to_string()).collect();
        let names = names.join(", ");
        warnings.push(format!("{}: these columns are not read: {names}; {known}", path.display()));
    }
    warnings
}

/// A warning if the file has more `subjects` than the `count` members of `group`. `column` names
/// them, if any does.
pub(crate) fn surplus(
    table: &Table,
    subjects: &[Vec<usize>],
    column: Option<usize>,
    count: usize,
    group: &str,
) -> Option<String> {
    let row = *subjects.get(count)?.first()?;
    let first = column.map_or("this row".to_owned(), |own| format!("{:?}", table.text(row, own)));
    let cause = format!(
        "{group}s.count is {count} and the file has {}, so {first} and any after it are not used",
        subjects.len(),
    );
    Some(table.error(row, column.unwrap_or(0), cause).message)
}

/// The rows of each thing that `column` names. If every name is like `3` or `device.3`, there is
/// one entry for each device. Otherwise the entries are in order of first appearance.
pub(crate) fn subjects(
    table: &Table,
    column: usize,
    devices: usize,
    time: Option<usize>,
) -> Result<Vec<Vec<usize>>, Error> {
    let cells = (0..table.len()).map(|row| table.text(row, column));
    if let Some(row) = cells.clone().position(str::is_empty) {
        return Err(table.error(row, column, "the device is missing"));
    }
    let Groups { ids, names } = Groups::of(cells);
    let number = |name: &String| name.to_lowercase().trim_start_matches("device.").parse().ok();
    let numbers: Vec<Option<usize>> = names.iter().map(number).collect();
    let numbered = numbers.iter().all(Option::is_some);
    let mut places = if numbered { numbers.clone() } else { vec![None; names.len()] };
    let mut subjects = vec![Vec::new(); if numbered { devices } else { names.len() }];
    let mut appeared = 0;
    for (row, id) in ids.into_iter().map(|id| id as usize).enumerate() {
        let place = *places[id].get_or_insert_with(|| {
            appeared += 1;
            appeared - 1
        });
        if numbers[id].is_some_and(|number| number < devices && number != place) {
            let cause =
                "this is a device's number, but other rows have names; use one or the other";
            return Err(table.error(row, column, cause));
        }
        let cause = || format!("the devices are numbered from 0 to {}", devices - 1);
        let rows = subjects.get_mut(place).ok_or_else(|| table.error(row, column, cause()))?;
        if time.is_none() && !rows.is_empty() {
            let cause = "this device has a row already, and there is no `time_s` column";
            return Err(table.error(row, column, cause));
        }
        rows.push(row);
    }
    Ok(subjects)
}
