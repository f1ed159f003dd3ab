//! What a sweep will run and show, checked before anything starts.

use std::fs;
use std::path::{Path, PathBuf};

use edgetwin_agents::scenario::{NETWORK_METRICS, Problem, Scenario};
use edgetwin_runtime::{Condition, Metric};
use serde_json::{Value, json};

use super::grid::Grid;
use super::record::{ENERGY_TO_TARGET, EVENTS, TIME_TO_TARGET, VIRTUAL_TIME};
use super::{Args, RUNS};
use crate::files::{new_folder, read_json, write_atomically};
use crate::origin::Origin;
use crate::{Edgetwin, Error, Script};

const MOST_RUNS: usize = 100_000;
const PLAN: &str = "sweep.json";

pub(super) struct Plan {
    pub grid: Grid,
    /// The scenario of each setting, with the first seed.
    pub scripts: Vec<Script>,
    pub seeds: usize,
    pub target: Option<Condition>,
    /// Every metric that a run may report.
    pub metrics: Vec<Metric>,
    /// Those that `--metric` asked for.
    pub chosen: Vec<Metric>,
    /// Everything that decides the runs' records, as the text of `sweep.json`.
    pub identity: String,
}

impl Plan {
    pub fn new(edgetwin: &Edgetwin, args: &Args) -> Result<Self, Error> {
        let (grid, seeds) = (Grid::new(&args.vary, args.baseline.as_deref())?, args.seeds as usize);
        if grid.settings().saturating_mul(seeds) > MOST_RUNS {
            let asked = format!("{} settings under {seeds} seeds", grid.settings());
            return Err(Error::input(format!(
                "{asked} are too many: a sweep has at most {MOST_RUNS} runs"
            )));
        }
        let choice = &args.common.choice;
        let scripts = (0..grid.settings()).map(|setting| {
            let overrides: Vec<_> =
                choice.overrides().into_iter().chain(grid.overrides(setting)).collect();
            edgetwin
                .load(&choice.scenario, &overrides)
                .map_err(|error| blame_vary(error, &grid, setting))
        });
        let scripts = scripts.collect::<Result<Vec<_>, _>>()?;

        let mut metrics = declared_metrics(edgetwin, &scripts)?;
        let target = args.target.as_deref().map(|text| target(text, &metrics)).transpose()?;
        metrics.extend([VIRTUAL_TIME, EVENTS]);
        metrics.extend(target.iter().flat_map(|_| [TIME_TO_TARGET, ENERGY_TO_TARGET]));
        let chosen = args.metric.iter().map(|name| find("--metric", name, &metrics));
        let chosen = chosen.collect::<Result<_, _>>()?;

        let settings = scripts.iter().enumerate().map(|(setting, script)| {
            json!({ "vary": grid.overrides(setting).collect::<Vec<_>>(), "scenario": script.scenario.to_toml() })
        });
        let origin = Origin::of(scripts.iter().map(|script| &script.scenario));
        let identity = json!({
            "format": 1,
            "version": env!("CARGO_PKG_VERSION"),
            "build": origin.build.to_string(),
            "inputs": origin.inputs.to_string(),
            "seeds": seeds,
            "target": target.as_ref().map(Condition::to_string),
            "settings": settings.collect::<Vec<_>>(),
        });
        Ok(Plan {
            grid,
            scripts,
            seeds,
            target,
            metrics,
            chosen,
            identity: format!("{identity:#}\n"),
        })
    }

    pub fn runs(&self) -> usize {
        self.scripts.len() * self.seeds
    }

    /// The number of a run. Every setting has its first seed before any has its second, so that
    /// neighbouring runs share their split of the data, and a share of the runs has a mix of costs.
    pub fn run(&self, setting: usize, repeat: usize) -> usize {
        repeat * self.scripts.len() + setting
    }

    pub fn scenario(&self, run: usize) -> Scenario {
        let mut scenario = self.scripts[run % self.scripts.len()].scenario.clone();
        scenario.header.seed += (run / self.scripts.len()) as u64;
        scenario
    }

    /// The folder that holds this sweep: `out`, an unfinished one under `runs/`, or a new one.
    pub fn folder(&self, out: Option<&Path>) -> Result<PathBuf, Error> {
        let holds_this = |folder: &Path| {
            fs::read(folder.join(PLAN)).is_ok_and(|stored| stored == self.identity.as_bytes())
        };
        let begun = match out {
            Some(out) if holds_this(out) => Some(out.to_owned()),
            Some(out) if out.join(PLAN).exists() => {
                let (what, out) = (self.difference(&out.join(PLAN)), out.display());
                return Err(Error::input(format!(
                    "{out} holds a different sweep ({what}); choose another --out"
                )));
            }
            Some(_) => None,
            None => {
                let folders =
                    fs::read_dir("runs").into_iter().flatten().flatten().map(|entry| entry.path());
                folders.filter(|folder| !folder.join(RUNS).exists() && holds_this(folder)).min()
            }
        };
        if let Some(folder) = begun {
            return Ok(folder);
        }
        let folder = new_folder(out, &format!("{}-sweep", self.scripts[0].name()))?;
        write_atomically(&folder.join(PLAN), self.identity.as_bytes()).map(|()| folder)
    }

    /// How the sweep that the file at `path` describes differs from this one.
    fn difference(&self, path: &Path) -> &'static str {
        let stored: Value = read_json(path).unwrap_or_default();
        let ours: Value = self.identity.parse().unwrap_or_default();
        let parts = [
            ("settings", "its settings differ"),
            ("seeds", "it has another number of seeds"),
            ("target", "it has another target"),
            ("inputs", "a data file has changed"),
        ];
        let changed = parts.into_iter().find(|(key, _)| stored[key] != ours[key]);
        changed.map_or("another build of the program ran it", |(_, what)| what)
    }
}

/// Varied values reach the scenario as overrides, but the user wrote them after `--vary`.
fn blame_vary(error: Error, grid: &Grid, setting: usize) -> Error {
    let reword =
        |text: String, item| text.replacen(&format!("--set {item}"), &format!("--vary {item}"), 1);
    Error::Input(grid.overrides(setting).fold(error.to_string(), reword))
}

/// The metrics of every family that takes part. A corner of the grid may be impossible, and its runs
/// then fail, but it is an error if no setting can be built.
fn declared_metrics(edgetwin: &Edgetwin, scripts: &[Script]) -> Result<Vec<Metric>, Error> {
    let production = edgetwin.produce(&scripts[0].scenario).or_else(|problem| {
        let other = scripts[1..].iter().find_map(|script| edgetwin.produce(&script.scenario).ok());
        other.ok_or_else(|| scripts[0].explain(problem))
    })?;
    let families = scripts.iter().flat_map(|script| script.scenario.families());
    let mut metrics: Vec<Metric> = Vec::new();
    for metric in production.cast.metrics().iter().chain(families.flat_map(|family| family.metrics))
    {
        if metrics.iter().all(|known| known.name != metric.name) {
            metrics.push(*metric);
        }
    }
    Ok(metrics)
}

fn target(text: &str, metrics: &[Metric]) -> Result<Condition, Error> {
    let accuracy = text.parse::<f64>().map(|share| format!("federation.accuracy >= {share}"));
    let condition = accuracy.as_deref().unwrap_or(text).parse::<Condition>();
    let condition = condition.map_err(|error| Error::input(format!("--target: {error}")))?;
    let metric = find("--target", &condition.metric, metrics)?;
    if !metric.logged || NETWORK_METRICS.iter().any(|last| last.name == metric.name) {
        return Err(Error::input(format!(
            "--target: `{}` is not logged as a run goes on",
            metric.name
        )));
    } else if metric.share && condition.bound > 1.0 {
        return Err(Error::input(format!("--target: `{}` is a share from 0 to 1", metric.name)));
    }
    Ok(Condition { metric: metric.name.to_owned(), ..condition })
}

fn find(option: &str, name: &str, metrics: &[Metric]) -> Result<Metric, Error> {
    let found = metrics.iter().find(|metric| metric.name.eq_ignore_ascii_case(name.trim()));
    found.copied().ok_or_else(|| {
        let problem = Problem::new(option, format!("this sweep has no metric `{name}`"));
        Error::input(problem.suggest(name, metrics.iter().map(|metric| metric.name)))
    })
}
