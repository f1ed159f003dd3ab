//! A scenario with the text that it came from, so that a problem can be shown on its line.

use std::io::{IsTerminal, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use edgetwin_agents::flower::Project;
use edgetwin_agents::scenario::{Problem, Registry, Scenario, closest, tidy_key};
use toml::de::{DeTable, DeValue};

use crate::{Edgetwin, Error, overrides};

const MOST_BYTES: u64 = 4 << 20;

/// A loaded scenario.
#[derive(Clone)]
pub struct Script {
    /// Its settings.
    pub scenario: Scenario,
    source: Source,
}

#[derive(Clone)]
struct Source {
    /// The file's path, or the built-in's name.
    origin: String,
    text: String,
    overrides: Vec<String>,
}

impl Script {
    /// Its name: the `name` key, or else the file's.
    pub(crate) fn name(&self) -> &str {
        self.scenario.header.name.as_deref().unwrap_or_default()
    }

    /// The text of its file or built-in scenario, before any override.
    pub(crate) fn text(&self) -> &str {
        &self.source.text
    }

    /// `problem` as an error that shows the line or the `--set` that caused it.
    pub fn explain(&self, problem: Problem) -> Error {
        self.source.explain(problem)
    }
}

impl Edgetwin {
    /// Loads a scenario file, a built-in scenario or a Flower app's folder, and applies each
    /// `KEY=VALUE` of `overrides`. A value is TOML, and anything else is text.
    pub fn load(
        &self,
        scenario: impl AsRef<Path>,
        overrides: &[impl AsRef<str>],
    ) -> Result<Script, Error> {
        let path = scenario.as_ref();
        let origin = path.to_string_lossy().into_owned();
        let built_in = self.built_in(&origin);
        let (name, folder, text) = if path.join(Project::FILE).is_file() {
            let whole = path.canonicalize().map_err(Error::reading(path))?;
            let name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (name.into(), path, "flower.app = \".\"\n".to_owned())
        } else if path.is_file() || (built_in.is_err() && path.exists()) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            (name, path.parent().unwrap_or(Path::new("")), read_text(path)?)
        } else {
            (origin.as_str().into(), Path::new(""), built_in?.to_owned())
        };
        let overrides = overrides.iter().map(|item| item.as_ref().to_owned()).collect();
        let source = Source { origin: origin.clone(), text, overrides };
        let mut scenario = source.parse(&self.registry, folder)?;
        scenario.header.name.get_or_insert_with(|| name.into_owned());
        Ok(Script { scenario, source })
    }

    /// Reads a scenario from text. Its relative paths start at the current folder.
    pub fn parse(&self, text: &str) -> Result<Script, Error> {
        let source =
            Source { origin: "scenario".to_owned(), text: text.to_owned(), overrides: Vec::new() };
        Ok(Script { scenario: source.parse(&self.registry, Path::new(""))?, source })
    }

    pub(crate) fn built_in(&self, name: &str) -> Result<&'static str, Error> {
        let found = self.scenarios.iter().find(|scenario| scenario.0.eq_ignore_ascii_case(name));
        found.map(|scenario| scenario.1).ok_or_else(|| {
            let names: Vec<_> = self.scenarios.iter().map(|scenario| scenario.0).collect();
            let help = closest(name, &names).map_or("see `edgetwin list`".to_owned(), |close| {
                format!("did you mean `{close}`?")
            });
            Error::input(format!("`{name}` is neither a file nor a built-in scenario; {help}"))
        })
    }
}

fn read_text(path: &Path) -> Result<String, Error> {
    let file = std::fs::File::open(path).map_err(Error::reading(path))?;
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytes::new(file.take(MOST_BYTES + 1))
        .read_to_string(&mut text)
        .map_err(Error::reading(path))?;
    if std::fs::metadata(path).map_err(Error::reading(path))?.len().max(text.len() as u64)
        > MOST_BYTES
    {
        return Err(Error::input(format!(
            "{} is too large: a scenario file holds at most 4 MiB",
            path.display()
        )));
    }
    Ok(text)
}

impl Source {
    fn parse(&self, registry: &Registry, folder: &Path) -> Result<Scenario, Error> {
        let mut table: toml::Table =
            self.text.parse().map_err(|error: toml::de::Error| self.explain_syntax(&error))?;
        let in_file = Source { overrides: Vec::new(), ..self.clone() };
        registry
            .conform(&mut table, &|_| folder.to_owned())
            .map_err(|problem| in_file.explain(problem))?;
        for item in &self.overrides {
            let (key, value) = item.split_once('=').ok_or_else(|| {
                Error::input(format!("`--set {item}` has no value; write KEY=VALUE, such as `--set devices.count=100`"))
            })?;
            overrides::set(&mut table, key, value).map_err(|problem| self.explain(problem))?;
        }
        if !self.overrides.is_empty() {
            // Only the paths that an override gave start at the current folder.
            let folder_of = |key: &str| match overrides::that_sets(&self.overrides, key) {
                Some(_) => PathBuf::new(),
                None => folder.to_owned(),
            };
            registry.conform(&mut table, &folder_of).map_err(|problem| self.explain(problem))?;
        }
        registry.parse(table).map_err(|problem| self.explain(problem))
    }

    fn explain_syntax(&self, error: &toml::de::Error) -> Error {
        let line = error
            .span()
            .and_then(|span| self.text.get(..span.start))
            .map(|before| before.matches('\n').count());
        let value =
            line.and_then(|line| self.text.lines().nth(line)?.split('#').next()?.split_once('='));
        let bare = value.filter(|(_, value)| {
            value.trim().starts_with(char::is_alphanumeric)
                && value.trim().parse::<toml::Value>().is_err()
        });
        let help = bare.map(|(key, value)| match value.trim().replace(',', ".").parse::<f64>() {
            Ok(number) => format!(
                "write the number plainly, with a point for decimals: {} = {number}",
                key.trim()
            ),
            Err(_) => {
                format!("text and quantities go in quotes: {} = \"{}\"", key.trim(), value.trim())
            }
        });
        self.render(error.message(), help, error.span())
    }

    fn explain(&self, problem: Problem) -> Error {
        if let Some(item) = overrides::that_sets(&self.overrides, &problem.key) {
            return self.render(&format!("--set {item}: {}", problem.message), problem.help, None);
        }
        let place = if problem.key.is_empty() { &self.origin } else { &problem.key };
        self.render(
            &format!("{place}: {}", problem.message),
            problem.help,
            self.locate(&problem.key),
        )
    }

    /// Where as much of `key` as the text has is written.
    fn locate(&self, key: &str) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let mut found = None;
        for part in overrides::key_parts(key) {
            let next = match value {
                DeValue::Table(table) => {
                    let entry = table.iter().find(|(key, _)| tidy_key(key.get_ref()) == part);
                    entry.map(|(key, value)| {
                        (key.span().start..key.span().end.max(value.span().end), value)
                    })
                }
                DeValue::Array(items) => part
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item.span(), item)),
                _ => None,
            };
            let Some((span, next)) = next else { break };
            value = next.get_ref();
            found = Some(span);
        }
        found
    }

    fn render(&self, message: &str, help: Option<String>, span: Option<Range<usize>>) -> Error {
        let Some(span) = span else {
            return Error::Input(
                help.map_or(message.to_owned(), |help| format!("{message}\n  help: {help}")),
            );
        };
        let line = Snippet::source(&self.text)
            .path(&self.origin)
            .annotation(AnnotationKind::Primary.span(span));
        let report = Group::with_title(Level::ERROR.no_name().primary_title(message))
            .element(line)
            .elements(help.map(|help| Level::HELP.message(help)));
        let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let renderer = if coloured { Renderer::styled() } else { Renderer::plain() };
        Error::Input(renderer.render(&[report]))
    }
}
