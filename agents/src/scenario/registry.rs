//! The families that a scenario can use.

use std::any::Any;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::Schema;
use toml::{Table, Value};

use super::conform::{conform, keys, tidy_table};
use super::family;
use super::{BuiltRun, Family, Header, Loaded, Problem, Scenario, Section, Stage, Store};

/// The families that scenarios can use, with whatever else the program has registered for them.
#[derive(Clone)]
pub struct Registry {
    families: Vec<Family>,
    extensions: Vec<Loaded>,
}

impl Default for Registry {
    fn default() -> Self {
        Registry { families: crate::FAMILIES.to_vec(), extensions: Vec::new() }
    }
}

impl Registry {
    /// Adds a family. It is built after the built-in ones, but before the ledger that serves them all.
    pub fn add_family(&mut self, family: Family) {
        self.families.insert(self.families.len() - 1, family);
    }

    /// Registers a value for families to find with [`Stage::extensions`].
    pub fn add_extension(&mut self, extension: impl Any + Send + Sync) {
        self.extensions.push(Arc::new(extension));
    }

    /// The families, in the order in which they are built.
    pub fn families(&self) -> &[Family] {
        &self.families
    }

    /// The JSON Schema of the [`Header`].
    pub fn header_schema() -> Schema {
        family::schema::<Header>()
    }

    fn sections(&self) -> impl Iterator<Item = &Section> {
        self.families.iter().flat_map(|family| family.sections)
    }

    /// Checks the keys and values of `table`, spells them as the settings do, and makes relative
    /// paths start at `folder_of` their dotted key.
    pub fn conform(
        &self,
        table: &mut Table,
        folder_of: &dyn Fn(&str) -> PathBuf,
    ) -> Result<(), Problem> {
        tidy_table(table, "")?;
        let header = Self::header_schema();
        let header = keys(header.as_value());
        for (name, value) in table {
            if name == "fault" && value.is_table() {
                return Err(Problem::new(name, "faults are a list")
                    .help("write [[fault]], with double brackets"));
            }
            match (
                header.iter().find(|key| key.0 == name),
                self.sections().find(|section| section.name == name),
            ) {
                (Some((_, schema)), _) => conform(value, schema, name, folder_of),
                (None, Some(section)) => {
                    conform(value, (section.schema)().as_value(), name, folder_of)
                }
                (None, None) => {
                    let known = header
                        .iter()
                        .map(|key| key.0)
                        .chain(self.sections().map(|section| section.name));
                    let what = if value.is_table() { "section" } else { "key" };
                    Err(Problem::new(name.as_str(), format!("unknown {what} `{name}`"))
                        .suggest(name, known))
                }
            }
            .map_err(|problem| self.point_to_owner(problem))?;
        }
        Ok(())
    }

    /// A key that is unknown where it stands may be right in another section.
    fn point_to_owner(&self, problem: Problem) -> Problem {
        let key = problem.key.rsplit('.').next().unwrap_or_default();
        if !problem.message.starts_with("unknown key")
            || problem.help.as_ref().is_some_and(|help| help.ends_with('?'))
        {
            return problem;
        }
        let has_key = |schema: &serde_json::Value| keys(schema).iter().any(|known| known.0 == key);
        let header = Self::header_schema();
        let in_header = keys(header.as_value())
            .into_iter()
            .filter(|(_, schema)| has_key(schema))
            .map(|(name, _)| name);
        let in_sections = self
            .sections()
            .filter(|section| has_key((section.schema)().as_value()))
            .map(|section| section.name);
        let owners: Vec<_> = in_header.chain(in_sections).map(|name| format!("[{name}]")).collect();
        match &owners[..] {
            _ if has_key(header.as_value()) => {
                problem.help("it belongs at the top of the file, above the first section")
            }
            [] => problem,
            _ => problem.help(format!("it belongs in {}", owners.join(" or "))),
        }
    }

    /// The families with a section in `table`, and all that they need, in the order of building.
    fn taking_part(&self, table: &Table) -> Vec<Family> {
        let present = |family: &&Family| {
            family.sections.iter().any(|section| table.contains_key(section.name))
        };
        let mut waiting: Vec<_> = self.families.iter().filter(present).collect();
        let mut names = BTreeSet::new();
        while let Some(family) = waiting.pop() {
            if names.insert(family.name) {
                waiting.extend(
                    self.families.iter().filter(|other| family.needs.contains(&other.name)),
                );
            }
        }
        self.families.iter().filter(|family| names.contains(family.name)).copied().collect()
    }

    /// Reads a conformed `table`.
    pub fn parse(&self, mut table: Table) -> Result<Scenario, Problem> {
        let families = self.taking_part(&table);
        let sections = families.iter().flat_map(|family| family.sections).map(|section| {
            let value = table.remove(section.name).unwrap_or_else(|| Value::Table(Table::new()));
            if !value.is_table() {
                let problem = Problem::new(
                    section.name,
                    format!("`{}` is a section, not a single value", section.name),
                );
                return Err(problem.help(format!(
                    "write [{}] on a line of its own, with its keys below",
                    section.name
                )));
            }
            Ok((section.name, (section.parse)(section.name, value)?))
        });
        let sections = sections.collect::<Result<_, Problem>>()?;
        Ok(Scenario { header: family::parse("", Value::Table(table))?, families, sections })
    }

    /// Has each family of `scenario` build its part of the run; see [`Stage::keeps_files`].
    pub fn build(
        &self,
        scenario: &Scenario,
        store: &dyn Store,
        keeps_files: bool,
    ) -> Result<BuiltRun, Problem> {
        let mut stage = Stage::new(scenario, store, &self.extensions, keeps_files);
        for family in &scenario.families {
            stage.cast.declare(family.metrics);
            (family.build)(&mut stage)?;
        }
        stage.finish()
    }
}
