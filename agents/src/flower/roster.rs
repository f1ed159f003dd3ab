//! Which nodes the cloud takes to be online.

use std::collections::VecDeque;

use edgetwin_runtime::Time;

#[derive(Default)]
pub struct Roster {
    /// When each node goes offline unless it is heard from, or `None` if it is offline.
    online_until: Vec<Option<Time>>,
    /// Those times in order, with the ones that have since been put off.
    due: VecDeque<(Time, u32)>,
}

impl Roster {
    pub fn new(nodes: usize) -> Self {
        Roster { online_until: vec![None; nodes], due: VecDeque::new() }
    }

    pub fn is_online(&self, node: u32) -> bool {
        self.online_until[node as usize].is_some()
    }

    pub fn count(&self) -> usize {
        self.online_until.iter().flatten().count()
    }

    /// Keeps a node online `until` then, and says whether it was offline.
    pub fn hear(&mut self, node: u32, until: Time) -> bool {
        self.due.push_back((until, node));
        self.online_until[node as usize].replace(until).is_none()
    }

    /// The earliest time at which a node may go offline.
    pub fn next_due(&self) -> Option<Time> {
        self.due.front().map(|&(time, _)| time)
    }

    /// Takes the nodes that have been silent for too long offline.
    pub fn take_silent(&mut self, now: Time) -> Vec<u32> {
        let mut silent = Vec::new();
        while let Some(&(time, node)) = self.due.front() {
            let until = &mut self.online_until[node as usize];
            if *until == Some(time) {
                if time > now {
                    break;
                }
                *until = None;
                silent.push(node);
            }
            self.due.pop_front();
        }
        silent
    }
}
