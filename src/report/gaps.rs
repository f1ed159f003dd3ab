//! Where measurements fell silent, so that no line is drawn through an outage.

use std::ops::Range;

use edgetwin_agents::figure::{Point, Series};

/// The stretches between neighbouring `points` that are far longer than is usual among them.
pub fn silences(points: &[Point]) -> Vec<Range<f64>> {
    let waits = points.windows(2).map(|pair| pair[0].0..pair[1].0).filter(|wait| !wait.is_empty());
    let mut lengths: Vec<_> = waits.clone().map(|wait| wait.end - wait.start).collect();
    lengths.sort_by(f64::total_cmp);
    let Some(usual) = lengths.get(lengths.len().saturating_sub(1) * 3 / 4) else {
        return Vec::new();
    };
    // Arrivals at random wait five times their upper quartile once in a thousand, and a hundredth
    // of a chart is too narrow to mislead.
    let longest = (5.0 * usual).max(lengths.iter().sum::<f64>() / 100.0);
    waits.filter(|wait| wait.end - wait.start > longest).collect()
}

/// `series` with a break in each of its silences.
pub fn broken(mut series: Series) -> Series {
    for silence in silences(&series.points).into_iter().rev() {
        let index = series.points.partition_point(|point| point.0 <= silence.start);
        series.points.insert(index, (silence.start.midpoint(silence.end), f64::NAN));
        if !series.band.is_empty() {
            series.band.insert(index, (f64::NAN, f64::NAN));
        }
    }
    series
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(times: &[f64]) -> Vec<(f64, f64)> {
        let points: Vec<_> = times.iter().map(|&time| (time, 1.0)).collect();
        silences(&points).into_iter().map(|silence| (silence.start, silence.end)).collect()
    }

    #[test]
    fn an_outage_is_a_silence_and_an_uneven_pace_is_not() {
        assert_eq!(found(&[0.0, 1.0, 1.0, 2.0, 62.0, 63.0]), [(2.0, 62.0)]);
        assert_eq!(found(&[0.0, 1.0, 4.0, 4.5, 8.0, 9.0]), []);
        assert_eq!(found(&[0.0, 60.0]), []);
        assert_eq!(found(&[]), []);
    }
}
