//! Reads measured signals from the files that a scenario names.

use std::path::Path;
use std::sync::Arc;

use edgetwin_learn::data::{Column, Groups, Table};
use edgetwin_world::signal::{Reading, Recording};

use super::settings::Trace;
use crate::scenario::{Problem, Stage};

/// What a receiver can report. Loggers write other values to mean that there was no reading.
const POSSIBLE_DBM: std::ops::Range<f64> = -200.0..0.0;
/// A longer gap between readings means that times are not in seconds, or that one is wrong.
const LONGEST_GAP_S: f64 = 60.0;
/// In seconds since 1970 this is three thousand years on, so a later time is in a finer unit.
const LATEST_S: f64 = 1e11;

/// A trace, ready to play.
pub(super) struct Playback {
    pub recording: Recording,
    pub warm_up_s: f64,
    /// How many rows held no possible signal.
    pub skipped: usize,
    file_warnings: Vec<String>,
}

/// One file's readings.
struct Rows {
    /// Their links are places in `nodes`.
    readings: Vec<Reading>,
    nodes: Vec<String>,
    skipped: usize,
    warnings: Vec<String>,
}

impl Playback {
    pub fn load(trace: &Trace, edges: usize, stage: &Stage) -> Result<Self, Problem> {
        let load = |list: &str, paths: &[std::path::PathBuf]| -> Result<Vec<Arc<Rows>>, Problem> {
            if paths.is_empty() {
                let problem = Problem::new(format!("d2d.trace.{list}"), "it names no file");
                return Err(problem
                    .help("a trace needs a list of tracks to `train` on and one to `test` on"));
            }
            let files = paths.iter().enumerate().map(|(number, path)| {
                let key = format!("{:?}", (path, &trace.time, &trace.link, &trace.signal));
                stage.load(&key, || read(path, trace, &format!("d2d.trace.{list}.{number}")))
            });
            files.collect()
        };
        let train = load("train", &trace.train)?;
        let test = load("test", &trace.test)?;
        let all = || train.iter().chain(&test);
        let Groups { ids, names } =
            Groups::of(all().flat_map(|file| &file.nodes).map(String::as_str));
        if names.len() != edges {
            let problem = Problem::new(
                "edges.count",
                format!(
                    "the trace names {} nodes, but there are {edges} edge servers",
                    names.len()
                ),
            );
            let shown: Vec<_> = names.iter().take(12).map(|name| format!("{name:?}")).collect();
            return Err(problem.help(format!(
                "set it to {}, or check `d2d.trace.link`, where the first names are {}",
                names.len(),
                shown.join(", "),
            )));
        }
        // The nodes go to the servers in the order of their names as text.
        let mut by_name: Vec<usize> = (0..edges).collect();
        by_name.sort_by_cached_key(|&node| names[node].to_lowercase());
        let mut servers = vec![0; edges];
        by_name.into_iter().enumerate().for_each(|(server, node)| servers[node] = server);
        let mut links = ids.into_iter().map(|node| servers[node as usize]);
        let renumber = |file: &Arc<Rows>| -> Vec<Reading> {
            let links: Vec<usize> = links.by_ref().take(file.nodes.len()).collect();
            file.readings.iter().map(|own| Reading { link: links[own.link], ..*own }).collect()
        };
        let tracks: Vec<_> = all().map(renumber).collect();
        let (warm_up, scored) = tracks.split_at(train.len());

        let mut recording = Recording::default();
        warm_up.iter().chain(warm_up).for_each(|track| recording.append(track));
        let warm_up_s = recording.length_s();
        scored.iter().for_each(|track| recording.append(track));
        Ok(Playback {
            recording,
            warm_up_s,
            skipped: all().map(|file| file.skipped).sum(),
            file_warnings: all().flat_map(|file| file.warnings.clone()).collect(),
        })
    }

    /// What the user should know about how the files were read.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let skipped = (self.skipped > 0).then(|| {
            format!(
                "d2d.trace: skipped {} rows with no signal from -200 to under 0 dBm",
                self.skipped
            )
        });
        skipped.into_iter().chain(self.file_warnings.clone())
    }
}

fn read(path: &Path, trace: &Trace, key: &str) -> Result<Rows, Problem> {
    let file = path.display();
    let bad = |error: edgetwin_learn::data::Error| Problem::new(key, error.message);
    let table = Table::read(path).map_err(bad)?;
    let column = |setting: &str, given: &Option<Column>, usual: &[&str]| {
        let problem = |message| Problem::new(format!("d2d.trace.{setting}"), message);
        match given {
            Some(column) => table.column(column).map_err(|error| problem(error.message)),
            None => {
                table.find_one(usual).map_err(|error| problem(error.message))?.ok_or_else(|| {
                    problem(format!("{file} has no column named {}", usual.join(" or ")))
                        .help("give its name, or its number counted from 1")
                })
            }
        }
    };
    let time = column("time", &trace.time, &["time_s", "time", "timestamp"])?;
    let link = column("link", &trace.link, &["link", "receiver", "node", "bssid"])?;
    let signal = column("signal", &trace.signal, &["dbm", "rssi", "rssi_dbm", "signal"])?;
    let mut readings = Vec::new();
    let mut times = Vec::new();
    for row in 0..table.len() {
        let dbm = table.any_number(row, signal).map_err(bad)?;
        if !POSSIBLE_DBM.contains(&dbm) {
            continue;
        }
        let time_s = table.number(row, time).map_err(bad)?;
        if time_s > LATEST_S {
            let cause = "this time is too large to be in seconds";
            return Err(bad(table.error(row, time, cause)).help("give times in seconds"));
        }
        if table.text(row, link).is_empty() {
            return Err(bad(table.error(row, link, "the node's name is missing")));
        }
        readings.push(Reading { time_s, link: 0, dbm: dbm as f32 });
        times.push((time_s, row));
    }
    let nodes = Groups::of(times.iter().map(|&(_, row)| table.text(row, link)));
    readings.iter_mut().zip(nodes.ids).for_each(|(reading, node)| reading.link = node as usize);
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    if times.first().map(|first| first.0) == times.last().map(|last| last.0) {
        let problem = Problem::new(
            key,
            format!("{file} needs signals from -200 to under 0 dBm, at two times or more"),
        );
        return Err(problem.help("check `d2d.trace.signal` and `d2d.trace.time`"));
    }
    if let Some([before, after]) =
        times.windows(2).find(|pair| pair[1].0 - pair[0].0 > LONGEST_GAP_S)
    {
        let cause = format!("nothing was read in the {} s before this time", after.0 - before.0);
        return Err(bad(table.error(after.1, time, cause))
            .help("give times in seconds, and each track a file of its own"));
    }
    Ok(Rows {
        skipped: table.len() - readings.len(),
        readings,
        nodes: nodes.names,
        warnings: table.warnings().to_vec(),
    })
}
