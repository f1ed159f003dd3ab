//! A round's joint decision as a sequence of steps, one for each device.

use serde::{Deserialize, Serialize};

use super::{Choice, Features, Problem, best_gain};

/// Begins at [`best_gain`] and revises each device's choice once, weakest link first.
/// The choices cover the round after every step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walk {
    /// What is being planned.
    pub problem: Problem,
    /// The choices so far.
    pub choices: Vec<Choice>,
    features: Features,
    by_gain: Vec<usize>,
    /// How many of `by_gain` have yet to take their turn.
    left: usize,
}

impl Walk {
    /// The walk's start.
    pub fn new(problem: Problem) -> Self {
        let choices = best_gain(&problem);
        let by_gain = problem.by_gain();
        let features = Features::new(&problem, &choices);
        Self { problem, choices, features, left: by_gain.len(), by_gain }
    }

    /// The device whose turn it is; none at the end.
    pub fn turn(&self) -> Option<usize> {
        self.left.checked_sub(1).map(|place| self.by_gain[place])
    }

    /// Appends the features of the device whose turn it is, if any.
    pub fn observe(&self, inputs: &mut Vec<f32>) {
        if let Some(device) = self.turn() {
            self.features.write(device, inputs);
        }
    }

    /// Gives that device `choice`, and says whether that changed anything. The strongest resting
    /// devices stand in for one that leaves; a choice that is not open is ignored.
    pub fn step(&mut self, choice: Choice) -> bool {
        let Some(device) = self.turn() else { return false };
        self.left -= 1;
        if choice == self.choices[device] || !self.problem.allows(device, choice) {
            return false;
        }
        let mut choices = self.choices.clone();
        choices[device] = choice;
        let others = self.by_gain.iter().filter(|&&other| other != device);
        let covered = self.problem.cover(&mut choices, others.map(|&d| (d, Choice::STRONGEST)));
        if covered {
            self.features.follow(&choices);
            self.choices = choices;
        }
        covered
    }
}
