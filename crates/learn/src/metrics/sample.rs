//! The summary of one sample of measurements.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// A 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Interval {
    /// The distance from the middle to either end.
    pub fn half_width(&self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub(super) fn around(estimate: f64, standard_error: f64, law: &StudentsT) -> Self {
        let reach = law.inverse_cdf(0.975) * standard_error;
        Self { low: estimate - reach, high: estimate + reach }
    }
}

/// The size, centre and spread of a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The number of values.
    pub count: usize,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, with `count - 1` in the denominator; `None` for one value.
    pub sd: Option<f64>,
}

impl Sample {
    /// Summarises `values`; `None` if there are none or one is not finite.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len();
        // Measuring from the first value gives equal values a spread of exactly zero.
        let first = *values.first()?;
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let sd = (count > 1).then(|| (squares / (count - 1) as f64).sqrt());
        squares.is_finite().then_some(Self { count, mean, sd })
    }

    /// The standard error of the mean; `None` for one value.
    pub(super) fn standard_error(&self) -> Option<f64> {
        Some(self.sd? / (self.count as f64).sqrt())
    }

    /// Student's 95% interval for the mean; `None` for one value.
    pub fn interval(&self) -> Option<Interval> {
        let law = StudentsT::new(0.0, 1.0, self.freedom()).ok()?;
        Some(Interval::around(self.mean, self.standard_error()?, &law))
    }

    pub(super) fn freedom(&self) -> f64 {
        self.count as f64 - 1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_has_no_interval() {
        let sample = Sample::of(&[0.8]).unwrap();
        assert_eq!((sample.mean, sample.sd, sample.interval()), (0.8, None, None));
    }

    #[test]
    fn equal_values_have_no_spread() {
        let sample = Sample::of(&[0.1; 3]).unwrap();
        assert_eq!(sample.interval(), Some(Interval { low: 0.1, high: 0.1 }));
    }

    #[test]
    fn two_values_reach_the_tabulated_quantile() {
        let interval = Sample::of(&[-1.0, 1.0]).unwrap().interval().unwrap();
        assert!((interval.half_width() - 12.7062).abs() < 1e-4);
    }

    #[test]
    fn empty_or_non_finite_samples_have_no_summary() {
        for values in [&[][..], &[1.0, f64::NAN], &[f64::INFINITY]] {
            assert_eq!(Sample::of(values), None);
        }
    }
}
