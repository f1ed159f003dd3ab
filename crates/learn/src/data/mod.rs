//! Data sets: from a user's files to each device's rows.
//!
//! [`load()`] reads what a [`Source`] names into a training and a test [`Dataset`], and a
//! [`Partition`] shares the training rows out among devices. [`Table`] reads any other table.

mod arff;
mod cell;
mod dataset;
mod dealing;
mod dealt;
mod delimited;
mod dirichlet;
mod drawn;
mod encoding;
mod extract;
mod file;
mod frame;
mod groups;
mod idx;
mod known;
mod leak;
mod load;
mod npy;
mod npz;
mod nsl_kdd;
mod partition;
#[cfg(test)]
mod precision_tests;
mod records;
mod roles;
mod shares;
#[cfg(test)]
mod sharing_tests;
mod source;
mod split;
mod summary;
mod table;
mod tabular;
#[cfg(test)]
mod tests;

pub use dataset::{Dataset, Places, Shape, Targets};
pub use dealing::Dealing;
pub use encoding::Encoding;
pub use extract::Extract;
pub use file::unpacked;
pub use groups::Groups;
pub use known::{Known, cache_folder};
pub use leak::Clue;
pub use load::{load, load_grouped};
pub use partition::Partition;
pub use shares::Shares;
pub use source::{Format, Scaling, Source, Task};
pub use split::Split;
pub use table::{Column, Table};

/// Why data could not be read or shared out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The key of the data section that the error concerns, such as `source` or `label`.
    pub key: &'static str,
    /// The file, the place in it and the cause.
    pub message: String,
}

impl Error {
    fn new(key: &'static str, message: impl Into<String>) -> Self {
        Self { key, message: message.into() }
    }

    fn in_file(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::new("source", format!("{}: {cause}", path.display()))
    }

    fn on_line(path: &std::path::Path, line: u32, cause: impl std::fmt::Display) -> Self {
        Self::new("source", format!("{}, line {line}: {cause}", path.display()))
    }

    fn about(self, key: &'static str) -> Self {
        Self { key, ..self }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// The keys that name a data set's files, in the order that the files are read.
const FILE_KEYS: [&str; 2] = ["source", "test"];

/// A user's text in quotes, cut short so that a stray binary cell cannot flood a message.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

// The purposes of random streams. Each device that draws its own rows has one, from the last on.
const CHOOSING_DEVICES: u64 = u64::MAX - 1;
const SPLITTING_SHARES: u64 = u64::MAX;
const HOLDING_OUT: u64 = 0;
const DEALING: u64 = 1;
const FIRST_DEVICE: u64 = 2;

/// The random stream for one purpose under a run's seed.
fn stream(seed: u64, purpose: u64) -> rand_pcg::Pcg64Mcg {
    use rand::{Rng, SeedableRng};
    let base = rand_pcg::Pcg64Mcg::seed_from_u64(seed).next_u64();
    rand_pcg::Pcg64Mcg::seed_from_u64(base.wrapping_add(purpose))
}
