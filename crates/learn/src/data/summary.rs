//! A column's running figures, by Welford's method.

#[derive(Clone, Default)]
pub(super) struct Summary {
    count: f64,
    squares: f64,
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Summary {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut summary = Self::default();
        values.for_each(|value| summary.add(value));
        summary
    }

    pub fn add(&mut self, value: f64) {
        let is_first = self.count == 0.0;
        self.low = if is_first { value } else { self.low.min(value) };
        self.high = if is_first { value } else { self.high.max(value) };
        self.count += 1.0;
        let step = value - self.mean;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }

    pub fn deviation(&self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }

    pub fn range(&self) -> f64 {
        self.high - self.low
    }

    /// The greatest distance from zero.
    pub fn magnitude(&self) -> f64 {
        self.high.max(-self.low)
    }

    /// Whether the values differ by more than the rounding of whatever computed them.
    pub fn varies(&self) -> bool {
        self.range() > 4.0 * f64::EPSILON * self.magnitude()
    }
}
