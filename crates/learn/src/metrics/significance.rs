//! Tests of whether two samples differ.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Interval, Sample};

/// A spread below this share of the values' size is taken for rounding error.
const ROUNDING: f64 = 1e-12;

/// A two-sided t test of the first sample's mean against the second's.
///
/// Each test is `None` when a sample has fewer than two values or a non-finite one, or when nothing varies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TTest {
    /// The first mean less the second.
    pub difference: f64,
    /// The 95% interval of that difference.
    pub interval: Interval,
    /// The statistic.
    pub t: f64,
    /// Its degrees of freedom.
    pub freedom: f64,
    /// The chance of so large a statistic if the means are equal.
    pub p: f64,
}

impl TTest {
    /// For values that pair up, such as two methods under the same seeds; `None` if the lengths differ.
    pub fn paired(a: &[f64], b: &[f64]) -> Option<Self> {
        if a.len() != b.len() {
            return None;
        }
        let differences = Sample::of(&a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>())?;
        Self::new(differences.mean, differences.standard_error()?, differences.freedom(), [a, b])
    }

    /// Welch's test, for independent samples whose variances may differ.
    pub fn welch(a: &[f64], b: &[f64]) -> Option<Self> {
        let values = [a, b];
        let a = Sample::of(a)?;
        let b = Sample::of(b)?;
        let of_a = a.standard_error()?.powi(2);
        let of_b = b.standard_error()?.powi(2);
        let freedom =
            (of_a + of_b).powi(2) / (of_a.powi(2) / a.freedom() + of_b.powi(2) / b.freedom());
        Self::new(a.mean - b.mean, (of_a + of_b).sqrt(), freedom, values)
    }

    fn new(
        difference: f64,
        standard_error: f64,
        freedom: f64,
        values: [&[f64]; 2],
    ) -> Option<Self> {
        let largest = values.into_iter().flatten().fold(0.0, |most, value| value.abs().max(most));
        let law = StudentsT::new(0.0, 1.0, freedom).ok()?;
        let t = difference / standard_error;
        (standard_error > ROUNDING * largest).then(|| Self {
            difference,
            interval: Interval::around(difference, standard_error, &law),
            t,
            freedom,
            p: 2.0 * law.sf(t.abs()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // Table 1 of Darshini and Nagaraju (2023). The expected values are SciPy's.
    const CNN: [f64; 10] = [76.13, 76.43, 77.56, 82.95, 85.37, 87.01, 88.76, 90.13, 90.78, 91.27];
    const DRL: [f64; 10] = [67.91, 68.23, 68.56, 69.99, 69.14, 69.87, 70.01, 72.08, 75.11, 76.13];

    #[track_caller]
    fn assert_close<const N: usize>(found: [f64; N], expected: [f64; N]) {
        let close = found
            .iter()
            .zip(expected)
            .all(|(found, expected)| (found / expected - 1.0).abs() < 1e-5);
        assert!(close, "{found:?} is not {expected:?}");
    }

    fn figures(test: Option<TTest>) -> [f64; 5] {
        let test = test.unwrap();
        [test.t, test.freedom, test.p, test.interval.low, test.interval.high]
    }

    #[test]
    fn summaries_match_scipy() {
        let cnn = Sample::of(&CNN).unwrap();
        let drl = Sample::of(&DRL).unwrap();
        assert_close(
            [cnn.mean, drl.mean, cnn.sd.unwrap(), drl.sd.unwrap()],
            [84.639, 70.703, 6.03442, 2.85588],
        );
        let interval = cnn.interval().unwrap();
        assert_close([interval.low, interval.high], [80.322239, 88.955761]);
    }

    #[test]
    fn t_tests_match_scipy() {
        assert_close(
            figures(TTest::welch(&CNN, &DRL)),
            [6.601090, 12.839056, 1.820660e-5, 9.369284, 18.502716],
        );
        assert_close(
            figures(TTest::paired(&CNN, &DRL)),
            [10.759865, 9.0, 1.938795e-6, 11.006091, 16.865909],
        );
    }

    #[test]
    fn samples_of_unequal_size_match_scipy() {
        assert_close(
            figures(TTest::welch(&CNN[..4], &DRL)),
            [4.135039, 5.069554, 8.778369e-3, 2.881305, 12.247695],
        );
    }

    #[test]
    fn degenerate_samples_give_no_test() {
        for test in [TTest::paired, TTest::welch] {
            assert_eq!(test(&[1.0], &[2.0]), None);
            assert_eq!(test(&[1.0, 1.0], &[2.0, 2.0]), None);
            assert_eq!(test(&[1.0, f64::NAN], &[2.0, 3.0]), None);
        }
        assert_eq!(TTest::paired(&CNN.map(|value| value + 0.1), &CNN), None);
        assert_eq!(TTest::paired(&CNN[..4], &DRL), None);
    }
}
