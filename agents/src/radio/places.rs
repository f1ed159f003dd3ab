//! Where servers stand and devices go: drawn, or read from CSV files.

use std::path::Path;

use edgetwin_learn::data::{Error, Table};
use edgetwin_world::mobility::{Area, LatLon, Point, Track};

use super::Settings;
use super::columns;
use crate::fleet::Fleet;
use crate::scenario::{Problem, Stage};

/// How far the area reaches beyond the places in a file.
const MARGIN_M: f64 = 50.0;

pub(super) struct Places {
    pub area: Area,
    pub edges: Vec<Point>,
    pub devices: Vec<Track>,
}

/// A place for each time.
type Knots = Vec<(f64, Point)>;

impl Places {
    pub fn build(stage: &Stage) -> Result<Self, Problem> {
        let (settings, fleet): (&Settings, _) = (stage.settings(), Fleet::of(stage));
        let mut frame = None;
        let mut read = |key: &str, path: Option<&Path>, count, moving| {
            let Some(path) = path else { return Ok(None) };
            let problem = |message: String| Problem::new(format!("radio.{key}"), message);
            let table = stage.load(&path.to_string_lossy(), || {
                Table::read(path).map_err(|error| problem(error.message))
            })?;
            read_paths(&table, path, count, moving, &mut frame).map(Some).map_err(problem)
        };
        let (edge_count, device_count) = (fleet.edges.count(), fleet.devices.count());
        let edges = read("edge_positions", settings.edge_positions.as_deref(), edge_count, false)?;
        let devices =
            read("device_positions", settings.device_positions.as_deref(), device_count, true)?;

        let known = edges.iter().chain(&devices).flatten().flatten().map(|knot| knot.1);
        let area = area(Area::around(known), settings.area.map(|side| side.get()));
        let edges = edges.map_or_else(
            || area.grid(edge_count),
            |paths| paths.iter().map(|path| path[0].1).collect(),
        );
        let track = |device: usize| {
            let rng = &mut stage.cast.rng("device place", device);
            let start = match devices.as_ref().map(|paths| &paths[device][..]) {
                None => area.draw(rng),
                Some([(_, place)]) => *place,
                Some(path) => return Track::timed(path.to_vec()),
            };
            match settings.speed.draw(rng) {
                0.0 => Track::fixed(start),
                speed => Track::random_waypoint(start, area, speed, settings.pause.get(), rng),
            }
        };
        Ok(Places { area, edges, devices: (0..device_count).map(track).collect() })
    }
}

/// The area in which places are drawn, given the box around those that were read.
fn area(known: Option<Area>, side_m: Option<f64>) -> Area {
    let Some(Area { min, max }) = known else {
        return Area::new(side_m.unwrap_or(1000.0), side_m.unwrap_or(1000.0));
    };
    let centre = min.towards(max, 0.5);
    let (min, max, margin) =
        side_m.map_or((min, max, MARGIN_M), |side| (centre, centre, side / 2.0));
    Area {
        min: Point::new(min.x - margin, min.y - margin),
        max: Point::new(max.x + margin, max.y + margin),
    }
}

/// What a file's coordinates are. Degrees are projected about the first place read.
#[derive(Clone, Copy)]
enum Frame {
    Metres,
    Degrees(LatLon),
}

/// The paths of the first `count` things in a file.
fn read_paths(
    table: &Table,
    path: &Path,
    count: usize,
    moving: bool,
    frame: &mut Option<Frame>,
) -> Result<Vec<Knots>, String> {
    let file = path.display();
    let pair = |first: &[&str], second: &[&str]| table.find(first).zip(table.find(second));
    let degrees = pair(&["latitude", "lat"], &["longitude", "lon", "lng", "long"]);
    let metres = pair(&["x", "x_m", "easting"], &["y", "y_m", "northing"]);
    let Some(pair) = degrees.or(metres) else {
        return Err(format!(
            "{file} needs a header that names `x` and `y` (metres), or `latitude` and `longitude`"
        ));
    };
    if frame.is_some_and(|frame| matches!(frame, Frame::Degrees(_)) != degrees.is_some()) {
        return Err(format!("{file} and the servers' file must both be in metres or in degrees"));
    }

    let time = table.find(columns::TIME).filter(|_| moving);
    // Without times, a column such as `id` is a label that the file happens to have.
    let named = if time.is_some() { columns::DEVICE } else { &columns::DEVICE[..1] };
    let subjects = match table.find(named).filter(|_| moving) {
        Some(column) => columns::subjects(table, column, count).map_err(|error| error.message)?,
        None if time.is_some() => return Err(format!("{file} has times but no `device` column")),
        None => (0..table.len()).map(|row| vec![row]).collect(),
    };
    if time.is_none() && subjects.iter().any(|rows| rows.len() > 1) {
        return Err(format!("{file} has several places for one device, but no `time_s` column"));
    }
    let placed = subjects.iter().take_while(|rows| !rows.is_empty()).count();
    if placed < count {
        let group = if moving { "device" } else { "edge" };
        return Err(format!("{file} has no place for {group}.{placed}, and there are {count}"));
    }
    let mut knot = |&row: &usize| {
        let place = place(table, row, pair, degrees.is_some(), frame)?;
        Ok::<_, Error>((columns::time_s(table, row, time)?, place))
    };
    let paths = subjects[..count].iter().map(|rows| rows.iter().map(&mut knot).collect());
    paths.collect::<Result<_, Error>>().map_err(|error| error.message)
}

fn place(
    table: &Table,
    row: usize,
    (first, second): (usize, usize),
    in_degrees: bool,
    frame: &mut Option<Frame>,
) -> Result<Point, Error> {
    let within = |column, bound: f64| match table.number(row, column)? {
        value if value.abs() <= bound => Ok(value),
        value => Err(table.error(row, column, format!("{value} is not within ±{bound}"))),
    };
    if !in_degrees {
        *frame = Some(Frame::Metres);
        return Ok(Point::new(within(first, 1e8)?, within(second, 1e8)?));
    }
    let here = LatLon { latitude: within(first, 90.0)?, longitude: within(second, 360.0)? };
    let origin = if let Some(Frame::Degrees(origin)) = *frame { origin } else { here };
    *frame = Some(Frame::Degrees(origin));
    Ok(here.project(origin))
}
