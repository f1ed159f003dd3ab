//! How well stated probabilities match how often things happen.

/// The forecasts whose probability fell in one range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// How many there were.
    pub count: usize,
    /// Their mean stated probability.
    pub confidence: f64,
    /// The share of them that came true.
    pub frequency: f64,
}

/// A reliability diagram.
#[derive(Clone, Debug, PartialEq)]
pub struct Reliability {
    /// The bins that hold a forecast, in rising order of probability.
    pub bins: Vec<Bin>,
}

impl Reliability {
    /// Sorts `(probability, came true)` pairs into `bins` ranges of equal width, at least one.
    /// A probability on a boundary joins the range above it.
    pub fn new(forecasts: impl IntoIterator<Item = (f64, bool)>, bins: usize) -> Self {
        assert!(bins > 0, "a reliability diagram needs a bin");
        let mut sums = vec![(0, 0.0, 0.0); bins];
        for (probability, came_true) in forecasts {
            let (count, stated, happened) =
                &mut sums[((probability * bins as f64) as usize).min(bins - 1)];
            *count += 1;
            *stated += probability;
            *happened += f64::from(came_true);
        }
        let bins =
            sums.into_iter().filter(|&(count, ..)| count > 0).map(|(count, stated, happened)| {
                Bin { count, confidence: stated / count as f64, frequency: happened / count as f64 }
            });
        Self { bins: bins.collect() }
    }

    /// The mean gap between confidence and frequency, with each bin weighted by its count.
    pub fn expected_calibration_error(&self) -> Option<f64> {
        let total: usize = self.bins.iter().map(|bin| bin.count).sum();
        let gaps =
            self.bins.iter().map(|bin| bin.count as f64 * (bin.confidence - bin.frequency).abs());
        (total > 0).then(|| gaps.sum::<f64>() / total as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_matches_a_case_worked_by_hand() {
        let forecasts =
            [(0.0, false), (0.25, true), (0.75, true), (1.0, false), (0.875, true), (0.875, true)];
        let reliability = Reliability::new(forecasts, 3);
        let low = Bin { count: 2, confidence: 0.125, frequency: 0.5 };
        let high = Bin { count: 4, confidence: 0.875, frequency: 0.75 };
        assert_eq!(reliability.bins, [low, high]);
        assert_eq!(
            reliability.expected_calibration_error(),
            Some((2.0 * 0.375 + 4.0 * 0.125) / 6.0)
        );
    }

    #[test]
    fn no_forecasts_give_no_error() {
        assert_eq!(Reliability::new([], 10).expected_calibration_error(), None);
    }
}
