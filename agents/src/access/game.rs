//! The twin's model of the channel as a game for COMA.

use std::borrow::Cow;

use edgetwin_learn::coma::{Coma, Game};
use edgetwin_learn::nn;
use edgetwin_runtime::Stream;
use edgetwin_world::slotted::{Belief, Layout, Policy, Simulation, State, Tables};

use super::settings::Reward;

pub(super) struct AccessGame<'a> {
    layout: &'a Layout,
    belief: &'a Belief,
    frame: usize,
    reward: Reward,
    simulation: Simulation<'a>,
    phase: usize,
    /// This episode's draw of the belief.
    tables: Option<Cow<'a, Tables>>,
}

impl<'a> AccessGame<'a> {
    pub fn new(layout: &'a Layout, belief: &'a Belief, frame: usize, reward: Reward) -> Self {
        let simulation = Simulation::new(layout, State::empty(layout));
        Self { layout, belief, frame, reward, simulation, phase: 0, tables: None }
    }

    /// Trains the sensors' policy, and gives the mean reward per slot at each update with it.
    pub fn train(mut self, coma: &Coma, rng: &mut Stream) -> Result<(Policy, Vec<f32>), nn::Error> {
        let trained = coma.train(&mut self, rng)?;
        let policy = Policy::tabulate(self.layout, self.frame, |index, sensor, phase| {
            Policy::observation(sensor, phase, self.frame)
                .map_or(0.0, |seen| trained.policies[index][2 * seen + 1])
        });
        Ok((policy, trained.rewards))
    }
}

impl Game for AccessGame<'_> {
    fn agents(&self) -> usize {
        self.layout.sensors()
    }

    fn actions(&self) -> usize {
        2
    }

    fn observations(&self, agent: usize) -> Vec<Vec<f32>> {
        let buffer = self.layout.buffer(agent);
        let observations = Policy::observations(buffer, self.frame).map(|(sensor, phase)| {
            let backlog = f32::from(sensor.queued - 1) / f32::from(buffer);
            let own = [backlog, f32::from(sensor.arrived), f32::from(sensor.delivered)];
            own.into_iter().chain((0..self.frame).map(|place| f32::from(place == phase))).collect()
        });
        observations.collect()
    }

    fn observation(&self, agent: usize) -> Option<usize> {
        Policy::observation(&self.simulation.state.sensors[agent], self.phase, self.frame)
    }

    /// Given the joint action, the future depends only on the buffers, the place in the frame and
    /// the arrivals of Markov clusters. Leaving the rest out makes far more steps look alike.
    fn state(&self, features: &mut Vec<u8>) {
        for cluster in self.layout.clusters() {
            for index in cluster.sensors.clone() {
                let sensor = &self.simulation.state.sensors[index];
                features.push(sensor.queued * (u8::MAX / self.layout.buffer(index)));
                if cluster.is_markov() {
                    features.push(u8::from(sensor.arrived) * u8::MAX);
                }
            }
        }
        let frame = features.len();
        features.resize(frame + self.frame, 0);
        features[frame + self.phase] = u8::MAX;
    }

    fn reset(&mut self, rng: &mut Stream) {
        self.tables = Some(self.belief.draw(rng));
        self.simulation.state = State::empty(self.layout);
        self.phase = 0;
    }

    fn step(&mut self, actions: &[u8], rng: &mut Stream) -> f32 {
        let tables = self.tables.as_deref().expect("an episode starts with a reset");
        self.simulation.act(actions, tables, rng);
        self.phase = (self.phase + 1) % self.frame;
        let rewards = self.simulation.state.sensors.iter().map(|sensor| match sensor {
            sensor if sensor.delivered => self.reward.delivery,
            sensor if sensor.overflowed => self.reward.overflow,
            _ => self.reward.otherwise,
        });
        rewards.sum()
    }
}
