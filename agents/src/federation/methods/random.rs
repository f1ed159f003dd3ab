//! The choice of devices uniformly at random.

use edgetwin_runtime::Scope;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::federation::strategy::{Choice, Contract, DeviceSet, Order, Selector};
use crate::fleet::Fleet;

pub struct Random;

impl Selector for Random {
    type State = ();

    fn select(&self, _: &mut (), choice: &Choice, cx: &mut Scope) -> Vec<Order> {
        let devices = choice.available.sample(choice.count, &mut cx.rng("selection"));
        devices.into_iter().map(Order::new).collect()
    }

    fn contract(&self) -> Contract {
        Contract::new()
    }
}

/// Gives every edge server an equal share of a round, for a rule that needs its inputs at each.
pub struct RandomAtEachEdge(pub Fleet);

impl Selector for RandomAtEachEdge {
    type State = ();

    fn select(&self, state: &mut (), choice: &Choice, cx: &mut Scope) -> Vec<Order> {
        if choice.count == choice.available.len() {
            return Random.select(state, choice, cx);
        }
        let rng = &mut cx.rng("selection");
        let mut homes = by_home(choice.available, &self.0);
        homes.shuffle(rng);
        let share = |place| (choice.count + place) / homes.len();
        let places = homes.iter().enumerate();
        let devices = places.flat_map(|(place, theirs)| theirs.sample(rng, share(place)));
        devices.copied().map(Order::new).collect()
    }
}

/// The devices at home on each edge server that has any.
pub fn by_home(devices: &DeviceSet, fleet: &Fleet) -> Vec<Vec<u32>> {
    let mut homes = vec![Vec::new(); fleet.edges.count()];
    devices.iter().for_each(|device| homes[fleet.home(device as usize)].push(device));
    homes.retain(|devices| !devices.is_empty());
    homes
}
