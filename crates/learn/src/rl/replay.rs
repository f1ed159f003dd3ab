//! Replay memory.

use std::sync::Arc;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

const BLOCK_ROWS: usize = 256;

/// The latest rows of experience, all of one width, to be sampled uniformly.
///
/// A clone shares the rows, so that handing a learner to a job copies next to nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    blocks: Vec<Arc<Vec<f32>>>,
    capacity: usize,
    width: usize,
    pushed: usize,
}

impl Replay {
    /// An empty memory that grows to `capacity` rows of `width` values.
    pub fn new(capacity: usize, width: usize) -> Self {
        assert!(capacity > 0, "a replay memory holds at least one row");
        Self { blocks: Vec::new(), capacity, width, pushed: 0 }
    }

    /// The rows held.
    fn len(&self) -> usize {
        self.pushed.min(self.capacity)
    }

    /// Whether nothing was pushed yet.
    pub fn is_empty(&self) -> bool {
        self.pushed == 0
    }

    /// Adds the row that `parts` make end to end. A full memory forgets its oldest.
    pub fn push(&mut self, parts: &[&[f32]]) {
        let slot = self.pushed % self.capacity;
        if slot / BLOCK_ROWS == self.blocks.len() {
            self.blocks.push(Arc::new(vec![0.0; BLOCK_ROWS * self.width]));
        }
        let block = Arc::make_mut(&mut self.blocks[slot / BLOCK_ROWS]);
        block[slot % BLOCK_ROWS * self.width..][..self.width].copy_from_slice(&parts.concat());
        self.pushed += 1;
    }

    /// A random row of a memory that is not empty.
    pub fn sample(&self, rng: &mut impl Rng) -> &[f32] {
        let slot = rng.random_range(0..self.len());
        &self.blocks[slot / BLOCK_ROWS][slot % BLOCK_ROWS * self.width..][..self.width]
    }
}
