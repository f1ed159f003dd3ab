//! The command line.

mod check;
mod summary;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::terminal::{print, warn};
use crate::{
    Call, Edgetwin, Error, RunOptions, Script, Summary, chaos, fetch, host, interrupt, reference,
    sweep, verify,
};

/// Federated learning, ledgers, robots and digital twins at the network edge, as actors on one virtual clock.
#[derive(Parser)]
#[command(
    name = "edgetwin",
    version,
    after_help = "Exit status: 0 completed, 1 failed, 2 bad input, 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what agents do, with the virtual time; twice for every message
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl Cli {
    fn read(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let mut cli = Cli::try_parse_from([host::name()].into_iter().chain(arguments.clone()))?;
        if let Command::Sweep(sweep::Args { slurm, .. })
        | Command::Chaos(chaos::Args { slurm, .. }) = &mut cli.command
        {
            slurm.arguments = arguments;
        }
        Ok(cli)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run a scenario
    Run {
        #[command(flatten)]
        common: Common,
        /// Write trace.json for Perfetto; narrow it with --set trace.agents=, trace.from= and trace.until=
        #[arg(long)]
        trace: bool,
        /// Really encode and decode every message, to check that its size and contents are honest
        #[arg(long)]
        encode_messages: bool,
    },
    /// List the built-in scenarios
    List,
    /// Print a built-in scenario, with its comments, to start from
    New {
        /// The scenario's name
        #[arg(default_value = "quickstart")]
        name: String,
    },
    /// Validate a scenario and say what it would run
    Check(Choice),
    /// Go on with an interrupted run
    Resume {
        /// The run's folder
        dir: PathBuf,
        #[command(flatten)]
        effort: Effort,
    },
    /// Run a grid of settings over paired seeds, and compare them
    Sweep(sweep::Args),
    /// Search for failures under random faults, and shrink what is found
    Chaos(chaos::Args),
    /// Check a run's ledger
    Verify(verify::Args),
    /// Download a public data set into your cache
    Fetch(fetch::Args),
    /// Print the JSON Schema of the scenario file, for editors
    Schema(reference::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A scenario with changes.
#[derive(Args, Clone, Debug)]
pub(crate) struct Choice {
    /// A scenario file, or a built-in scenario's name
    #[arg(default_value = "quickstart")]
    pub scenario: PathBuf,
    /// Change a setting, such as devices.count=100; the value is TOML, and anything else is text
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Use this seed in place of the scenario's
    #[arg(long, value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    pub seed: Option<u64>,
}

impl Choice {
    /// Every change, as `KEY=VALUE`.
    pub fn overrides(&self) -> Vec<String> {
        self.set.iter().cloned().chain(self.seed.map(|seed| format!("seed={seed}"))).collect()
    }

    pub fn load(&self, edgetwin: &Edgetwin) -> Result<Script, Error> {
        edgetwin.load(&self.scenario, &self.overrides())
    }
}

/// How much of the machine and the terminal to use.
#[derive(Args, Clone, Debug)]
pub(crate) struct Effort {
    /// How many threads to use [default: every core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
}

impl Effort {
    pub fn options(&self) -> RunOptions {
        RunOptions {
            threads: self.threads.map(usize::from),
            progress: !self.quiet,
            ..RunOptions::default()
        }
    }
}

/// What `run`, `sweep` and `chaos` all take.
#[derive(Args, Clone, Debug)]
pub(crate) struct Common {
    #[command(flatten)]
    pub choice: Choice,
    /// The folder for the results [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub effort: Effort,
}

impl Edgetwin {
    /// Carries out the process's command line.
    pub fn main(&self) -> ExitCode {
        ExitCode::from(self.main_with(std::env::args_os().skip(1).collect()))
    }

    /// Carries out these arguments as the process's one command, and returns its exit status.
    pub fn main_with(&self, arguments: Vec<OsString>) -> u8 {
        let cli = Cli::read(arguments).unwrap_or_else(|error| error.exit());
        if cli.verbose > 0 {
            let level = if cli.verbose > 1 { tracing::Level::TRACE } else { tracing::Level::DEBUG };
            let logs =
                tracing_subscriber::fmt().with_max_level(level).without_time().with_target(false);
            let _ = logs.with_writer(std::io::stderr).try_init();
        }
        if matches!(
            cli.command,
            Command::Run { .. } | Command::Resume { .. } | Command::Sweep(_) | Command::Chaos(_)
        ) {
            interrupt::catch();
        }
        Error::report(self.obey(cli.command))
    }

    /// Carries out a command for a program that goes on afterwards. It catches no signal and prints
    /// no result; `call` learns its folder, its progress and its warnings.
    pub fn call(&self, arguments: Vec<OsString>, call: &Call) -> Result<(), Error> {
        let cli = Cli::read(arguments).map_err(|error| {
            let text = error.to_string();
            Error::input(text.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
        call.during(|| self.obey(cli.command))
    }

    fn obey(&self, command: Command) -> Result<(), Error> {
        edgetwin_simd::name().map_err(Error::input)?;
        match command {
            Command::Run { common, trace, encode_messages } => {
                let mut script = common.choice.load(self)?;
                if trace {
                    script.scenario.header.trace.get_or_insert_default();
                }
                let mut told = 0;
                let mut tell = |warning: &str| {
                    warn(warning);
                    told += 1;
                };
                let options = RunOptions { encode_messages, ..common.effort.options() };
                let (folder, mut outcome) =
                    self.run_aloud(&script, common.out.as_deref(), &options, &mut tell)?;
                outcome.summary.warnings.drain(..told);
                return summary::tell(&outcome, &folder, common.effort.quiet);
            }
            Command::Resume { dir, effort } => {
                if let Some(outcome) = self.resume(&dir, &effort.options())? {
                    return summary::tell(&outcome, &dir, effort.quiet);
                }
                eprintln!("the run in {} has already ended", dir.display());
                return summary::verdict(&Summary::read(&dir)?, &dir);
            }
            Command::List => {
                let width =
                    self.scenarios.iter().map(|scenario| scenario.0.len()).max().unwrap_or(0);
                for (name, text) in &self.scenarios {
                    print(format!(
                        "{name:width$}  {}",
                        text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
                    ));
                }
            }
            Command::New { name } => print(self.built_in(&name)?.trim_end()),
            Command::Check(choice) => return check::command(self, &choice),
            Command::Sweep(args) => return sweep::command(self, args),
            Command::Chaos(args) => return chaos::command(self, args),
            Command::Verify(args) => return verify::command(args),
            Command::Fetch(args) => return fetch::command(args),
            Command::Schema(args) => return reference::command(self, args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "edgetwin", &mut script);
                print(String::from_utf8_lossy(&script));
            }
        }
        Ok(())
    }
}
