//! Devices' speed, bandwidth and availability over time, from a CSV file.

use std::path::Path;

use edgetwin_learn::data::{Error, Table};
use edgetwin_runtime::Time;

use super::columns;
use crate::scenario::Problem;

/// The state of one device from one row on.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    /// A factor on its CPU's speed.
    pub speed: f64,
    /// Caps on its radio's rates.
    pub up_bps: f64,
    pub down_bps: f64,
    pub available: bool,
}

const UNTRACED: Condition =
    Condition { speed: 1.0, up_bps: f64::INFINITY, down_bps: f64::INFINITY, available: true };

/// An unknown column with one of these in its name was meant to be read, so it is refused.
/// Other columns get a warning.
const NEAR_MISSES: [&str; 12] = [
    "time",
    "speed",
    "cpu",
    "band",
    "link",
    "bps",
    "avail",
    "device",
    "client",
    "upload",
    "download",
    "throughput",
];

const COLUMNS: &str =
    "the columns are device, time_s, speed, uplink_mbps, downlink_mbps and available";

#[derive(Default)]
pub(super) struct Trace {
    /// Each in order of time. They are dealt to the devices in turn.
    profiles: Vec<Vec<(Time, Condition)>>,
    /// What the file has that is not used.
    pub warnings: Vec<String>,
}

/// Where each value is in the file.
struct Layout {
    speed: Option<usize>,
    up: Option<usize>,
    down: Option<usize>,
    available: Option<usize>,
}

impl Trace {
    pub fn read(path: &Path, devices: usize) -> Result<Self, Problem> {
        let problem = |error: Error| Problem::new("radio.trace", error.message);
        let table = Table::read(path).map_err(problem)?;
        let find = |names: &[&str]| table.find_one(names).map_err(problem);
        let layout = Layout {
            speed: find(&["speed", "cpu_speed"])?,
            up: find(&["uplink_mbps", "up_mbps", "bandwidth_mbps"])?,
            down: find(&["downlink_mbps", "down_mbps", "bandwidth_mbps"])?,
            available: find(&["available", "availability", "online"])?,
        };
        let device = find(columns::DEVICE)?;
        let time = find(columns::TIME)?;
        let values = [layout.speed, layout.up, layout.down, layout.available];
        let unread = columns::unread(&table, &[&[device, time][..], &values].concat());
        let unknown = (unread.iter().map(|&column| &table.names()[column]))
            .find(|name| NEAR_MISSES.iter().any(|word| name.to_lowercase().contains(word)));
        if unknown.is_some() || values == [None; 4] {
            let cause = match unknown {
                Some(name) => format!("has an unknown column `{name}`"),
                None => "has no header, or no column of values".to_owned(),
            };
            let message = format!("{} {cause}", path.display());
            return Err(Problem::new("radio.trace", message).help(COLUMNS));
        }
        let subjects = match device {
            Some(column) => columns::subjects(&table, column, devices, time).map_err(problem)?,
            None if time.is_some() => vec![(0..table.len()).collect()],
            None => (0..table.len()).map(|row| vec![row]).collect(),
        };
        let profiles = subjects.iter().map(|rows| layout.profile(&table, rows, time));
        let profiles = profiles.collect::<Result<_, _>>().map_err(problem)?;
        let mut warnings = columns::warnings(&table, path, &unread, COLUMNS);
        warnings.extend(columns::surplus(&table, &subjects, device, devices, "device"));
        Ok(Trace { profiles, warnings })
    }

    /// A device's condition now, and when it next changes.
    pub fn at(&self, device: usize, now: Time) -> (Condition, Time) {
        let Some(profile) = self.profiles.get(device % self.profiles.len().max(1)) else {
            return (UNTRACED, Time::NEVER);
        };
        let (past, future) = profile.split_at(profile.partition_point(|row| row.0 <= now));
        let condition = past.last().map_or(UNTRACED, |row| row.1);
        let next = future.iter().find(|row| condition.available || row.1.available);
        (condition, next.map_or(Time::NEVER, |row| row.0))
    }
}

impl Layout {
    fn profile(
        &self,
        table: &Table,
        rows: &[usize],
        time: Option<usize>,
    ) -> Result<Vec<(Time, Condition)>, Error> {
        let timed = |&row: &usize| Ok((Time::from_secs(columns::time_s(table, row, time)?), row));
        let mut rows = rows.iter().map(timed).collect::<Result<Vec<_>, Error>>()?;
        rows.sort();
        let mut condition = UNTRACED;
        let change = |(at, row)| self.apply(table, row, &mut condition).map(|()| (at, condition));
        rows.into_iter().map(change).collect()
    }

    /// An empty cell leaves its value as it was.
    fn apply(&self, table: &Table, row: usize, condition: &mut Condition) -> Result<(), Error> {
        let Condition { speed, up_bps, down_bps, available } = condition;
        let numbers = [
            (self.speed, speed, 1e-6, 1.0),
            (self.up, up_bps, 0.0, 1e6),
            (self.down, down_bps, 0.0, 1e6),
        ];
        for (column, value, least, unit) in numbers {
            let Some(column) = column else { continue };
            let Some(number) = table.optional_number(row, column)? else { continue };
            if !(least..=1e6).contains(&number) {
                return Err(table.error(
                    row,
                    column,
                    format!("{number} is not from {least} to 1e6"),
                ));
            }
            *value = number * unit;
        }
        let Some(column) = self.available else { return Ok(()) };
        *available = match table.text(row, column).to_lowercase().as_str() {
            "true" | "yes" | "on" => true,
            "false" | "no" | "off" => false,
            _ => match table.optional_number(row, column) {
                Ok(None) => *available,
                Ok(Some(number @ (0.0 | 1.0))) => number == 1.0,
                _ => return Err(table.error(row, column, "write 1 or 0, or true or false")),
            },
        };
        Ok(())
    }
}
