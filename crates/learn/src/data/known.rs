//! The public data sets that have a name, and where they are kept.

use std::path::PathBuf;

use super::{Error, Result};

/// A public data set that `edgetwin fetch` can download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// Handwritten digits (LeCun et al. 1998).
    Mnist,
    /// Pictures of clothes (Xiao, Rasul and Vollgraf 2017).
    FashionMnist,
    /// Network flows (Tavallaee et al. 2009).
    NslKdd,
}

impl Known {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Mnist, Self::FashionMnist, Self::NslKdd];

    /// The name by which scenarios and `edgetwin fetch` know it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mnist => "mnist",
            Self::FashionMnist => "fashion-mnist",
            Self::NslKdd => "nsl-kdd",
        }
    }

    /// The data set of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace('_', "-");
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(&name))
    }

    /// Its folder in the user's cache, if it has been fetched.
    pub(super) fn locate(self) -> Result<PathBuf> {
        let name = self.name();
        let cache = cache_folder()?;
        let folder = cache.join(name);
        if folder.is_dir() {
            return Ok(folder);
        }
        let message = format!(
            "{name} is not in {}; run `edgetwin fetch {name}`, or give the path of its folder",
            cache.display()
        );
        Err(Error::new("source", message))
    }
}

/// The folder that holds fetched data sets: `EDGETWIN_CACHE`, or `edgetwin` in the user's cache.
pub fn cache_folder() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let users = variable("XDG_CACHE_HOME")
        .or_else(|| variable("LOCALAPPDATA"))
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("EDGETWIN_CACHE")
        .or(users.map(|cache| cache.join("edgetwin")))
        .ok_or_else(|| Error::new("source", "there is no home folder; set EDGETWIN_CACHE"))
}
