//! Devices' speed, bandwidth and availability over time, from a CSV file.

use std::path::Path;

use edgetwin_learn::data::{Error, Table};
use edgetwin_runtime::Time;

use super::columns;
use crate::scenario::Problem;

/// The state of one device from one row on.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    /// A factor on its CPU's speed.
    pub speed: f64,
    /// Caps on its rates.
    pub up_bps: f64,
    pub down_bps: f64,
    pub available: bool,
}

impl Condition {
    /// Whether the device is off, slowed or capped.
    pub(super) fn hinders(&self) -> bool {
        !self.available || self.speed < 1.0 || self.is_capped()
    }

    fn is_capped(&self) -> bool {
        self.up_bps.min(self.down_bps).is_finite()
    }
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
    profiles: Vec<Vec<Row>>,
    /// Whether any row has a device off.
    pub has_absences: bool,
    /// Whether any row caps a rate.
    pub has_caps: bool,
    /// What the file has that is not used.
    pub warnings: Vec<String>,
}

struct Row {
    from: Time,
    condition: Condition,
    /// When the device next goes off if it is on, or comes back if it is off.
    flips: Time,
}

/// What holds before a profile's own rows begin.
const FIRST_ROW: Row = Row { from: Time::ZERO, condition: UNTRACED, flips: Time::NEVER };

/// Where each value is in the file.
struct Layout {
    speed: Option<usize>,
    up: Option<usize>,
    down: Option<usize>,
    available: Option<usize>,
}

impl Trace {
    /// Reads the file that the setting `key` names.
    pub fn read(key: &str, path: &Path, devices: usize) -> Result<Self, Problem> {
        let problem = |error: Error| Problem::new(key, error.message);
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
            return Err(Problem::new(key, message).help(COLUMNS));
        }
        let subjects = match device {
            Some(column) => columns::subjects(&table, column, devices, time).map_err(problem)?,
            None if time.is_some() => vec![(0..table.len()).collect()],
            None => (0..table.len()).map(|row| vec![row]).collect(),
        };
        let profiles = subjects.iter().map(|rows| layout.profile(&table, rows, time));
        let profiles: Vec<_> = profiles.collect::<Result<_, _>>().map_err(problem)?;
        let mut warnings = columns::warnings(&table, path, &unread, COLUMNS);
        warnings.extend(columns::surplus(&table, &subjects, device, devices, "device"));
        let conditions = || profiles.iter().flatten().map(|row| row.condition);
        Ok(Trace {
            has_absences: conditions().any(|condition| !condition.available),
            has_caps: conditions().any(|condition| condition.is_capped()),
            profiles,
            warnings,
        })
    }

    fn profile(&self, device: usize) -> &[Row] {
        self.profiles.get(device % self.profiles.len().max(1)).map_or(&[FIRST_ROW], Vec::as_slice)
    }

    /// The device's rows from the one that holds `now`.
    fn rows_from(&self, device: usize, now: Time) -> &[Row] {
        let profile = self.profile(device);
        &profile[profile.partition_point(|row| row.from <= now) - 1..]
    }

    /// A device's condition now, and when its next row begins.
    pub fn row_at(&self, device: usize, now: Time) -> (Condition, Time) {
        let rows = self.rows_from(device, now);
        (rows[0].condition, rows.get(1).map_or(Time::NEVER, |next| next.from))
    }

    /// A device's condition now, and when it next changes. For one that is off, that is its return.
    pub fn at(&self, device: usize, now: Time) -> (Condition, Time) {
        match self.row_at(device, now) {
            (condition, _) if !condition.available => {
                (condition, self.rows_from(device, now)[0].flips)
            }
            row => row,
        }
    }

    /// The first time from `now` on at which a device is off.
    pub fn leaves_at(&self, device: usize, now: Time) -> Time {
        let row = &self.rows_from(device, now)[0];
        if row.condition.available { row.flips } else { now }
    }

    /// The greatest factor that is ever put on a device's CPU speed.
    pub fn top_speed(&self, device: usize) -> f64 {
        self.profile(device).iter().map(|row| row.condition.speed).fold(1.0, f64::max)
    }
}

impl Layout {
    fn profile(
        &self,
        table: &Table,
        rows: &[usize],
        time: Option<usize>,
    ) -> Result<Vec<Row>, Error> {
        let timed = |&row: &usize| Ok((Time::from_secs(columns::time_s(table, row, time)?), row));
        let mut rows = rows.iter().map(timed).collect::<Result<Vec<_>, Error>>()?;
        rows.sort();
        let mut condition = UNTRACED;
        let mut profile = Vec::<Row>::with_capacity(rows.len());
        for (from, row) in rows {
            self.apply(table, row, &mut condition)?;
            profile.pop_if(|earlier| earlier.from == from);
            profile.push(Row { from, condition, flips: Time::NEVER });
        }
        if profile.first().is_none_or(|first| first.from > Time::ZERO) {
            profile.insert(0, FIRST_ROW);
        }
        for later in (1..profile.len()).rev() {
            let Row { from, condition, flips } = profile[later];
            let row = &mut profile[later - 1];
            row.flips = if row.condition.available == condition.available { flips } else { from };
        }
        Ok(profile)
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
