//! The four outcomes of a yes-or-no decision.

/// Counts of decisions against the truth. Collect it from `(flagged, positive)` pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Confusion {
    /// Positives that were flagged.
    pub true_positives: u64,
    /// Negatives that were flagged: the false alarms.
    pub false_positives: u64,
    /// Negatives that were let through.
    pub true_negatives: u64,
    /// Positives that were let through.
    pub false_negatives: u64,
}

impl Confusion {
    /// Counts one decision.
    fn add(&mut self, flagged: bool, positive: bool) {
        match (flagged, positive) {
            (true, true) => self.true_positives += 1,
            (true, false) => self.false_positives += 1,
            (false, false) => self.true_negatives += 1,
            (false, true) => self.false_negatives += 1,
        }
    }

    /// The share of decisions that were right.
    pub fn accuracy(&self) -> Option<f64> {
        share(
            self.true_positives + self.true_negatives,
            self.false_positives + self.false_negatives,
        )
    }

    /// The share of positives that were flagged.
    pub fn recall(&self) -> Option<f64> {
        share(self.true_positives, self.false_negatives)
    }

    /// The harmonic mean of precision and recall.
    pub fn f1(&self) -> Option<f64> {
        share(2 * self.true_positives, self.false_positives + self.false_negatives)
    }

    /// The share of negatives that were flagged.
    pub fn false_alarm_rate(&self) -> Option<f64> {
        share(self.false_positives, self.true_negatives)
    }
}

fn share(part: u64, rest: u64) -> Option<f64> {
    (part + rest > 0).then(|| part as f64 / (part + rest) as f64)
}

impl FromIterator<(bool, bool)> for Confusion {
    fn from_iter<I: IntoIterator<Item = (bool, bool)>>(decisions: I) -> Self {
        let mut counts = Self::default();
        decisions.into_iter().for_each(|(flagged, positive)| counts.add(flagged, positive));
        counts
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn rates_match_a_case_worked_by_hand() {
        let counts: Confusion =
            [(true, true, 6), (true, false, 2), (false, false, 8), (false, true, 4)]
                .into_iter()
                .flat_map(|(flagged, positive, times)| repeat_n((flagged, positive), times))
                .collect();
        assert_eq!(counts.accuracy(), Some(0.7));
        assert_eq!(counts.recall(), Some(0.6));
        assert_eq!(counts.f1(), Some(2.0 / 3.0));
        assert_eq!(counts.false_alarm_rate(), Some(0.2));
    }

    #[test]
    fn a_rate_with_nothing_to_count_is_undefined() {
        let counts: Confusion = [(false, false)].into_iter().collect();
        assert_eq!((counts.recall(), counts.f1()), (None, None));
        assert_eq!(Confusion::default().accuracy(), None);
    }
}
