//! A scenario with every setting filled in.

use std::any::Any;
use std::sync::Arc;

use toml::Table;

use super::family::AnySettings;
use super::{Family, Header, Settings};

/// Every setting of a run, checked and with defaults filled in. Cloning is cheap.
#[derive(Clone)]
pub struct Scenario {
    /// The seed, limits, expectations and faults.
    pub header: Header,
    pub(super) families: Vec<Family>,
    pub(super) sections: Vec<(&'static str, Arc<dyn AnySettings>)>,
}

impl Scenario {
    /// The section of type `T`, if its family takes part.
    pub fn section<T: Settings>(&self) -> Option<&T> {
        self.sections.iter().find_map(|(_, settings)| (&**settings as &dyn Any).downcast_ref())
    }

    /// The families that take part.
    pub fn families(&self) -> &[Family] {
        &self.families
    }

    /// Every setting as a scenario file, which repeats the run.
    pub fn to_toml(&self) -> String {
        let mut table = Table::try_from(&self.header).expect("the header was read from TOML");
        let faults = table.remove("fault");
        table.extend(
            self.sections.iter().map(|(name, settings)| (name.to_string(), settings.to_toml())),
        );
        table.extend(faults.map(|faults| ("fault".to_owned(), faults)));
        table.to_string()
    }
}
