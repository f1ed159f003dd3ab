//! The receiver operating characteristic of a score.

/// What flagging every score at or above one threshold achieves.
#[derive(Clone, Copy, Debug, PartialEq)]
struct RocPoint {
    /// The share of negatives flagged.
    false_alarm_rate: f64,
    /// The share of positives flagged.
    recall: f64,
}

/// A ROC curve from (0, 0) to (1, 1), with a point for each distinct score.
#[derive(Clone, Debug, PartialEq)]
pub struct Roc {
    points: Vec<RocPoint>,
}

impl Roc {
    /// The curve of `(score, positive)` pairs, where a higher score means more likely positive.
    ///
    /// It is `None` unless both classes occur and no score is NaN.
    pub fn new(scored: impl IntoIterator<Item = (f64, bool)>) -> Option<Self> {
        let mut scored: Vec<_> = scored.into_iter().collect();
        let positives = scored.iter().filter(|(_, positive)| *positive).count();
        let negatives = scored.len() - positives;
        if positives == 0 || negatives == 0 || scored.iter().any(|(score, _)| score.is_nan()) {
            return None;
        }
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut points = vec![RocPoint { false_alarm_rate: 0.0, recall: 0.0 }];
        let mut flagged = 0;
        let mut caught = 0;
        for tied in scored.chunk_by(|a, b| a.0 == b.0) {
            flagged += tied.len();
            caught += tied.iter().filter(|(_, positive)| *positive).count();
            points.push(RocPoint {
                false_alarm_rate: (flagged - caught) as f64 / negatives as f64,
                recall: caught as f64 / positives as f64,
            });
        }
        Some(Self { points })
    }

    /// The area under the curve: the chance that a positive outscores a negative, a tie counting half.
    pub fn auc(&self) -> f64 {
        let trapezoid = |pair: &[RocPoint]| {
            (pair[1].false_alarm_rate - pair[0].false_alarm_rate)
                * (pair[0].recall + pair[1].recall)
                / 2.0
        };
        self.points.windows(2).map(trapezoid).sum()
    }

    /// `(false-alarm rate, recall)` pairs to draw: both ends and at most 200 points between them.
    pub fn outline(&self) -> Vec<(f64, f64)> {
        // The sum of the two rates climbs from 0 to 2, so it measures progress along the curve.
        let stretch = |point: &RocPoint| ((point.false_alarm_rate + point.recall) * 100.0).ceil();
        self.points
            .chunk_by(|a, b| stretch(a) == stretch(b))
            .filter_map(|near| near.last())
            .map(|point| (point.false_alarm_rate, point.recall))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn the_curve_matches_a_case_worked_by_hand() {
        let roc = Roc::new([(0.1, false), (0.4, false), (0.35, true), (0.8, true)]).unwrap();
        assert_eq!(roc.outline(), [(0.0, 0.0), (0.0, 0.5), (0.5, 0.5), (0.5, 1.0), (1.0, 1.0)]);
        assert_eq!(roc.auc(), 0.75);
    }

    #[test]
    fn the_area_is_the_share_of_pairs_in_order_with_ties_counted_half() {
        let mut rng = Pcg64Mcg::seed_from_u64(1);
        for levels in 1..40 {
            let mut draw =
                || (0..30).map(|_| f64::from(rng.random_range(0..levels))).collect::<Vec<_>>();
            let positives = draw();
            let negatives = draw();
            let wins = |p: f64| {
                negatives.iter().map(move |&n| if p == n { 0.5 } else { f64::from(p > n) })
            };
            let expected = positives.iter().flat_map(|&p| wins(p)).sum::<f64>() / 900.0;
            let scored =
                positives.iter().map(|&p| (p, true)).chain(negatives.iter().map(|&n| (n, false)));
            assert!((Roc::new(scored).unwrap().auc() - expected).abs() < 1e-12);
        }
    }

    #[test]
    fn one_class_or_a_nan_gives_no_curve() {
        assert_eq!(Roc::new([(0.1, true), (0.2, true)]), None);
        assert_eq!(Roc::new([(f64::NAN, true), (0.2, false)]), None);
    }

    #[test]
    fn a_long_curve_is_drawn_with_few_points() {
        let outline = Roc::new((0..50_000).map(|i| (f64::from(i), i % 3 == 0))).unwrap().outline();
        assert!(outline.len() <= 202);
        assert_eq!((outline[0], outline[outline.len() - 1]), ((0.0, 0.0), (1.0, 1.0)));
    }
}
