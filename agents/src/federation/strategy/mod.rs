//! The four kinds of strategy that make up a federated method.

mod aggregator;
mod contract;
mod device_set;
mod extras;
mod named;
mod order;
mod outcome;
mod schedule;
mod selector;
mod trainer;
mod work;

pub use aggregator::{Aggregator, AnyAggregator, Step, Sum, Term, Tier, Whole};
pub use contract::{Contract, Guarantee};
pub use device_set::DeviceSet;
use edgetwin_runtime::Erased;
pub use extras::Extras;
pub use named::{
    Experiment, Named, NamedAggregator, NamedMethod, NamedSchedule, NamedSelector, NamedTrainer,
};
pub use order::{Length, Order};
pub use outcome::{Cost, Fate, Outcome};
pub use schedule::{AnySchedule, Ask, Schedule, Standing};
pub use selector::{AnySelector, Choice, News, Selector};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use trainer::{AnyTrainer, Trainer, Update};
pub(crate) use work::fail;
pub use work::{Correction, Work};

/// What a strategy remembers: plain serde data, or `()` for nothing.
///
/// Its agent keeps it on its disk, so it survives crashes and snapshots. It starts as its default.
pub trait State: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static> State for T {}

/// A strategy whose state is kept in an [`Erased`], so that agents need not know its type.
struct Erase<S>(S);

/// Calls `act` on the `S` within `state`. A strategy without state leaves it empty.
#[inline]
fn with_state<S: State, R>(state: &mut Erased, act: impl FnOnce(&mut S) -> R) -> R {
    if size_of::<S>() == 0 { act(&mut S::default()) } else { act(state.get_mut()) }
}
