//! Which rows each device has, once they have been shared out.

use std::borrow::Cow;

use rand::seq::SliceRandom;

use super::dealing::test_count;
use super::dealt::Dealt;
use super::drawn::Drawn;
use super::{Dealing, Error, Result, SPLITTING_SHARES, stream};

/// Each device's rows. All of them are indices into the training set.
#[derive(Clone, Debug)]
pub struct Shares {
    layout: Layout,
    validation: Vec<u32>,
    /// Empty if no device is held out.
    held_out: Vec<bool>,
}

#[derive(Clone, Debug)]
pub(super) enum Layout {
    Dealt { training: Dealt, tests: Option<Dealt> },
    Drawn(Drawn),
}

impl From<Dealt> for Layout {
    fn from(training: Dealt) -> Self {
        Self::Dealt { training, tests: None }
    }
}

impl Shares {
    /// Holds out devices, and takes the test rows from among those that were dealt.
    pub(super) fn new(
        layout: Layout,
        validation: Vec<u32>,
        dealing: &Dealing,
        seed: u64,
    ) -> Result<Self> {
        let mut shares = Self { layout, validation, held_out: dealing.held_out(seed)? };
        if let Layout::Dealt { training, .. } = &shares.layout
            && (dealing.device_test_share > 0.0 || dealing.held_out_share > 0.0)
        {
            shares.layout = shares.with_tests(training, dealing, seed)?;
        }
        Ok(shares)
    }

    /// How many rows a device trains on. A Dirichlet partition can leave it none.
    pub fn count(&self, device: usize) -> usize {
        match &self.layout {
            Layout::Dealt { training, .. } => training.of(device).len(),
            Layout::Drawn(_) if self.is_held_out(device) => 0,
            Layout::Drawn(drawn) => drawn.count(device),
        }
    }

    /// The rows that a device trains on, the same on every call.
    pub fn rows(&self, device: usize) -> Cow<'_, [u32]> {
        match &self.layout {
            Layout::Dealt { training, .. } => training.of(device).into(),
            Layout::Drawn(_) if self.is_held_out(device) => Cow::default(),
            Layout::Drawn(drawn) => drawn.rows(device).into(),
        }
    }

    /// A device's own test rows, the same on every call. No device trains on them.
    pub fn test_rows(&self, device: usize) -> Cow<'_, [u32]> {
        match &self.layout {
            Layout::Dealt { tests: None, .. } => Cow::default(),
            Layout::Dealt { tests: Some(tests), .. } => tests.of(device).into(),
            Layout::Drawn(drawn) => drawn.test_rows(device, self.is_held_out(device)).into(),
        }
    }

    /// Whether a device never trains, and has only test rows.
    pub fn is_held_out(&self, device: usize) -> bool {
        self.held_out.get(device) == Some(&true)
    }

    /// The rows that no device has, which are kept for validation.
    pub fn validation(&self) -> &[u32] {
        &self.validation
    }

    fn with_tests(&self, dealt: &Dealt, dealing: &Dealing, seed: u64) -> Result<Layout> {
        let rng = &mut stream(seed, SPLITTING_SHARES);
        let mut training = Dealt::default();
        let mut tests = Dealt::default();
        let mut rows = Vec::new();
        for device in 0..dealing.devices {
            dealt.of(device).clone_into(&mut rows);
            rows.shuffle(rng);
            let tested = match self.is_held_out(device) {
                true => rows.len(),
                false => test_count(rows.len(), dealing.device_test_share),
            };
            tests.push(&rows[..tested]);
            training.push(&rows[tested..]);
        }
        if training.is_empty() {
            return Err(Error::new("held_out_share", "every device that has rows is held out"));
        }
        if tests.is_empty() && dealing.device_test_share > 0.0 {
            let cause = "no device has two rows, so none can both train and test";
            return Err(Error::new("device_test_share", cause));
        }
        if tests.is_empty() {
            return Err(Error::new("held_out_share", "no device that is held out has any rows"));
        }
        Ok(Layout::Dealt { training, tests: Some(tests) })
    }
}
