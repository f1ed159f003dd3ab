//! What happens in one slot: act, acknowledge, arrive.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::{Cell, Cluster, Layout, Policy, Tables};

/// A sensor at the end of a slot, which is also that slot's line in its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sensor {
    /// The packets in its buffer.
    pub queued: u8,
    /// Whether it transmitted.
    pub sent: bool,
    /// Whether the station acknowledged its packet.
    pub delivered: bool,
    /// Whether a new packet arrived.
    pub arrived: bool,
    /// Whether that packet found the buffer full.
    pub overflowed: bool,
}

impl Sensor {
    /// Ends a slot: the delivered packet leaves the buffer before the new one enters it.
    pub fn settle(&mut self, buffer: u8, sent: bool, delivered: bool, arrived: bool) {
        let kept = self.queued - u8::from(delivered);
        let overflowed = arrived && kept == buffer;
        let queued = kept + u8::from(arrived && !overflowed);
        *self = Self { queued, sent, delivered, arrived, overflowed };
    }
}

/// A cluster's arrivals in the latest slot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pattern: usize,
}

impl Traffic {
    /// The arrivals that a cluster's members show.
    fn of(members: &[Sensor]) -> Self {
        let pattern =
            members.iter().rfold(0, |bits, sensor| bits << 1 | usize::from(sensor.arrived));
        Self { pattern }
    }

    /// Draws the next slot's arrivals.
    pub fn advance(&mut self, cluster: &Cluster, tables: &Tables, rng: &mut Pcg64Mcg) {
        self.pattern = tables.draw(cluster.cell(self.pattern, 0).row, rng);
    }

    /// Whether a packet arrived at the cluster's `member`, counted from 0.
    pub fn reaches(self, member: usize) -> bool {
        self.pattern >> member & 1 == 1
    }

    /// The arrivals as bits, the first member's lowest.
    pub(super) fn pattern(self) -> usize {
        self.pattern
    }
}

/// The channel's verdict on a slot's senders, one after another. Each is as likely to get through.
#[derive(Debug)]
pub struct Reception {
    senders: usize,
    received: usize,
}

impl Reception {
    /// Draws how many of `senders` get through.
    pub fn draw(layout: &Layout, tables: &Tables, senders: usize, rng: &mut Pcg64Mcg) -> Self {
        let received =
            if senders == 0 { 0 } else { tables.draw(layout.reception_row(senders), rng) };
        Self { senders, received }
    }

    /// Whether the next sender is among them.
    pub fn admits(&mut self, rng: &mut Pcg64Mcg) -> bool {
        let admitted = self.received == self.senders
            || self.received > 0 && rng.random_range(0..self.senders) < self.received;
        self.senders -= 1;
        self.received -= usize::from(admitted);
        admitted
    }
}

/// Every sensor between two slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The number of the slot that comes next.
    pub slot: u64,
    /// Each sensor at the end of the slot before it.
    pub sensors: Vec<Sensor>,
}

impl State {
    /// Empty buffers before the first slot.
    pub fn empty(layout: &Layout) -> Self {
        Self { slot: 0, sensors: vec![Sensor::default(); layout.sensors()] }
    }

    /// How many sensors `event` happened to in the latest slot.
    pub fn count(&self, event: impl Fn(&Sensor) -> bool) -> usize {
        self.sensors.iter().filter(|sensor| event(sensor)).count()
    }

    /// The entry of the tables for a cluster's arrivals since `before`.
    pub fn arrivals(&self, cluster: &Cluster, before: &Self) -> Cell {
        let pattern = |state: &Self| Traffic::of(&state.sensors[cluster.sensors.clone()]).pattern;
        cluster.cell(pattern(before), pattern(self))
    }
}

/// A whole system in one place, for a twin to try things in.
#[derive(Clone, Debug)]
pub struct Simulation<'a> {
    layout: &'a Layout,
    sending: Vec<bool>,
    /// Where it stands.
    pub state: State,
}

impl<'a> Simulation<'a> {
    /// A simulation that goes on from `state`.
    pub fn new(layout: &'a Layout, state: State) -> Self {
        Self { layout, sending: vec![false; layout.sensors()], state }
    }

    /// Runs a slot in which each sensor follows `policy`.
    pub(super) fn follow(&mut self, policy: &Policy, tables: &Tables, rng: &mut Pcg64Mcg) {
        for (index, sensor) in self.state.sensors.iter().enumerate() {
            self.sending[index] = policy.sends(index, sensor, self.state.slot, rng);
        }
        self.resolve(tables, rng);
    }

    /// Runs a slot in which each sensor sends with one `probability`.
    pub(super) fn contend(&mut self, probability: f64, tables: &Tables, rng: &mut Pcg64Mcg) {
        for (sending, sensor) in self.sending.iter_mut().zip(&self.state.sensors) {
            *sending = sensor.queued > 0 && rng.random_bool(probability);
        }
        self.resolve(tables, rng);
    }

    /// Runs a slot in which the sensors with a nonzero action send, if they have a packet.
    pub fn act(&mut self, actions: &[u8], tables: &Tables, rng: &mut Pcg64Mcg) {
        for (index, sensor) in self.state.sensors.iter().enumerate() {
            self.sending[index] = sensor.queued > 0 && actions[index] != 0;
        }
        self.resolve(tables, rng);
    }

    fn resolve(&mut self, tables: &Tables, rng: &mut Pcg64Mcg) {
        let senders = self.sending.iter().filter(|&&sending| sending).count();
        let mut reception = Reception::draw(self.layout, tables, senders, rng);
        for cluster in self.layout.clusters() {
            let mut traffic = Traffic::of(&self.state.sensors[cluster.sensors.clone()]);
            traffic.advance(cluster, tables, rng);
            for (member, index) in cluster.sensors.clone().enumerate() {
                let sent = self.sending[index];
                let delivered = sent && reception.admits(rng);
                let buffer = self.layout.buffer(index);
                self.state.sensors[index].settle(buffer, sent, delivered, traffic.reaches(member));
            }
        }
        self.state.slot += 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{Source, paper_system, stream};
    use super::*;

    /// Packets delivered, and packets lost to overflow, per slot.
    fn rates(mut slot: impl FnMut(&mut Simulation, &Tables, &mut Pcg64Mcg)) -> (f64, f64) {
        const SLOTS: usize = 1_000_000;
        let (layout, tables) = paper_system();
        let mut simulation = Simulation::new(&layout, State::empty(&layout));
        let mut rng = stream(1);
        let mut delivered = 0;
        let mut overflowed = 0;
        for _ in 0..SLOTS {
            slot(&mut simulation, &tables, &mut rng);
            delivered += simulation.state.count(|sensor| sensor.delivered);
            overflowed += simulation.state.count(|sensor| sensor.overflowed);
        }
        (delivered as f64 / SLOTS as f64, overflowed as f64 / SLOTS as f64)
    }

    #[test]
    fn throughputs_match_the_exact_sixteen_state_chain() {
        let (layout, _) = paper_system();
        let aloha = Policy::aloha(&layout, 0.54);
        let tdma = Policy::tdma(&layout);
        let alone = Policy::tabulate(&layout, 4, |sensor, _, phase| f32::from(sensor == phase));
        for ((throughput, overflow), exact) in [
            (rates(|s, tables, rng| s.contend(rng.random(), tables, rng)), 0.5330),
            (rates(|s, tables, rng| s.follow(&aloha, tables, rng)), 0.7786),
            (rates(|s, tables, rng| s.follow(&alone, tables, rng)), 0.8704),
            (rates(|s, tables, rng| s.follow(&tdma, tables, rng)), 1.0598),
        ] {
            assert!((throughput - exact).abs() < 0.004, "{throughput} against {exact}");
            assert!((throughput + overflow - 1.6).abs() < 0.004);
        }
    }

    #[test]
    fn a_delivery_makes_room_for_the_same_slots_arrival() {
        let mut sensor = Sensor { queued: 1, ..Sensor::default() };
        sensor.settle(1, true, true, true);
        assert_eq!((sensor.queued, sensor.overflowed), (1, false));
        sensor.settle(1, true, false, true);
        assert_eq!((sensor.queued, sensor.overflowed), (1, true));
    }

    #[test]
    fn markov_traffic_follows_the_row_of_the_slot_before() {
        let alternating = Source { buffer: 9, arrivals: vec![vec![0.0, 1.0], vec![1.0, 0.0]] };
        let (layout, tables) = Layout::with_tables(&[alternating], &[]).unwrap();
        let mut simulation = Simulation::new(&layout, State::empty(&layout));
        let mut rng = stream(1);
        for slot in 0..10 {
            simulation.act(&[0], &tables, &mut rng);
            assert_eq!(simulation.state.sensors[0].arrived, slot % 2 == 0);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn every_packet_is_delivered_lost_or_queued(
            buffer in 1u8..6, sizes in prop::collection::vec(1usize..4, 1..4), p in 0.0..1.0, seed: u64,
        ) {
            let uniform = |n: usize| vec![1.0 / n as f64; n];
            let sources: Vec<_> =
                sizes.iter().map(|size| Source { buffer, arrivals: vec![uniform(1 << size)] }).collect();
            let (layout, tables) = Layout::with_tables(&sources, &[uniform(2), uniform(3)]).unwrap();
            let mut simulation = Simulation::new(&layout, State::empty(&layout));
            let mut rng = stream(seed);
            let mut arrived = 0;
            let mut gone = 0;
            for _ in 0..200 {
                simulation.contend(p, &tables, &mut rng);
                arrived += simulation.state.count(|s| s.arrived);
                gone += simulation.state.count(|s| s.delivered) + simulation.state.count(|s| s.overflowed);
                prop_assert_eq!(simulation.state.count(|s| s.queued > buffer || s.delivered && !s.sent), 0);
            }
            let queued: usize = simulation.state.sensors.iter().map(|s| usize::from(s.queued)).sum();
            prop_assert_eq!(arrived, gone + queued);
        }
    }
}
