//! States over virtual time.

/// A stretch of virtual time that a lane spent in one state.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// When it begins.
    pub start_s: f64,
    /// When it ends.
    pub end_s: f64,
    /// Picks the colour and the entry in the legend.
    pub state: String,
    /// The share of the stretch that was spent in that state.
    pub share: f64,
}

impl Interval {
    /// A stretch spent wholly in `state`.
    pub fn new(start_s: f64, end_s: f64, state: impl ToString) -> Self {
        Self { start_s, end_s, state: state.to_string(), share: 1.0 }
    }

    /// Stands for many short spells that take up `share` of it, and is drawn that much lower.
    pub fn filling(self, share: f64) -> Self {
        Self { share: if share.is_nan() { 1.0 } else { share.clamp(0.0, 1.0) }, ..self }
    }
}

/// Named rows of coloured intervals over virtual time; later intervals are drawn on top.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lanes {
    /// Each lane's name and intervals, from the top.
    pub lanes: Vec<(String, Vec<Interval>)>,
    /// Named instants in seconds, drawn across all lanes.
    pub marks: Vec<(f64, String)>,
}

impl Lanes {
    /// No lanes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a lane below the others.
    pub fn lane(mut self, name: impl ToString, spans: impl IntoIterator<Item = Interval>) -> Self {
        self.lanes.push((name.to_string(), spans.into_iter().collect()));
        self
    }

    /// Adds a named instant.
    pub fn mark(mut self, time_s: f64, name: impl ToString) -> Self {
        self.marks.push((time_s, name.to_string()));
        self
    }
}
