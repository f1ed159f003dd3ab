//! Long series cut down to what a chart can show.

use std::collections::BTreeSet;

use edgetwin_agents::figure::{Point, Series, Stroke};

/// At most `most` of `items`, evenly spaced, with the first and the last.
pub fn sampled<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    let kept = items.len().min(most.max(2));
    (0..kept).map(move |index| &items[index * (items.len() - 1) / (kept - 1).max(1)])
}

/// Cuts `items`, which are in order of `place`, into those of each of `count` equal stretches.
pub fn stretches<T>(
    items: &[T],
    count: usize,
    place: impl Fn(&T) -> f64,
) -> impl Iterator<Item = &[T]> {
    let [start, end] = [items.first(), items.last()].map(|item| item.map_or(0.0, &place));
    let stretch = move |item: &T| {
        (((place(item) - start) / (end - start) * count as f64) as usize).min(count.max(1) - 1)
    };
    items.chunk_by(move |a, b| stretch(a) == stretch(b))
}

/// Steps as the line through their corners.
pub fn cornered(steps: &Series) -> Series {
    // Each point is reached at the height of the one before it.
    let corners = (0..steps.points.len()).flat_map(|at| [(at, at.saturating_sub(1)), (at, at)]);
    let corners = corners.skip(1);
    let points = corners.clone().map(|(at, held)| (steps.points[at].0, steps.points[held].1));
    Series::line(&steps.name, points)
        .band(corners.filter_map(|(_, held)| steps.band.get(held).copied()))
}

/// About `most` of the points of `series`, whose x is logarithmic if `log`. None is invented.
///
/// Each short stretch of x keeps its first, last, least and greatest point, and a break if it has
/// one, so spikes, steps and gaps stay where they were.
pub fn thinned(series: Series, most: usize, log: bool) -> Series {
    let points = &series.points;
    if points.len() <= most {
        return series;
    } else if series.stroke == Stroke::Step {
        // Holding each point that is kept would make a few large steps of many small ones.
        return thinned(cornered(&series), most, log);
    }
    let all: Vec<usize> = (0..points.len()).collect();
    let place = |&index: &usize| if log { points[index].0.ln() } else { points[index].0 };
    let of_stretches = |count| -> BTreeSet<usize> {
        stretches(&all, count, place).flat_map(|stretch| landmarks(points, stretch)).collect()
    };
    // Extremes alone would not show the course of a path, nor where a scatter is dense.
    let with_sample = |mut kept: BTreeSet<usize>| {
        kept.extend(sampled(&all, most.saturating_sub(kept.len())));
        kept
    };
    let kept = if !points.is_sorted_by(|a, b| a.0 <= b.0) {
        with_sample(landmarks(points, &all).collect())
    } else if series.stroke == Stroke::Scatter {
        with_sample(of_stretches(most / 8))
    } else {
        // A series that is smooth, or has outages, can afford shorter stretches.
        let mut finer = [most * 2, most, most / 2].into_iter().map(of_stretches);
        finer.find(|kept| kept.len() <= most).unwrap_or_else(|| of_stretches(most / 4))
    };
    Series {
        points: kept.iter().map(|&index| points[index]).collect(),
        band: kept.iter().filter_map(|&index| series.band.get(index).copied()).collect(),
        ..series
    }
}

/// Which of `among` are the ends, the extremes and the first break.
fn landmarks(points: &[Point], among: &[usize]) -> impl Iterator<Item = usize> + use<> {
    let is_break = |index: &usize| points[*index].1.is_nan();
    let measured = || among.iter().copied().filter(|index| !is_break(index));
    let by_height = |a: &usize, b: &usize| points[*a].1.total_cmp(&points[*b].1);
    let found = [
        measured().next(),
        measured().next_back(),
        measured().min_by(by_height),
        measured().max_by(by_height),
        among.iter().copied().find(is_break),
        among.last().copied(),
    ];
    found.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::report::draw::scale::extent;

    #[test]
    fn a_thinned_count_is_flat_through_an_outage_and_has_no_larger_step() {
        let time = |count: u32| f64::from(count + if count > 5_000 { 20_000 } else { 0 });
        let long = Series::step("", (0..10_000).map(|count| (time(count), f64::from(count))));
        let short = thinned(long, 120, false);
        assert_eq!(short.stroke, Stroke::Line);
        assert!(short.points.windows(2).any(|pair| pair == [(5e3, 5e3), (25_001.0, 5e3)]));
        assert!(
            short
                .points
                .windows(2)
                .all(|pair| pair[1].1 - pair[0].1 <= pair[1].0 - pair[0].0 + 1.0)
        );
    }

    proptest! {
        #![proptest_config(crate::report::seeded())]

        #[test]
        fn thinning_keeps_the_extremes_and_an_outage_and_invents_nothing(
            values in prop::collection::vec(-1e6..1e6, 300..900),
            outage in 0..299_usize,
            scatter: bool,
        ) {
            let time = |index: usize| (index + if index > outage { 500 } else { 0 }) as f64;
            let points = values.iter().enumerate().map(|(index, &value)| (time(index), value));
            let long = Series::new("", if scatter { Stroke::Scatter } else { Stroke::Line }, points);
            let short = thinned(long.clone(), 120, false);
            prop_assert!(short.points.len() <= 120);
            prop_assert!(short.points.iter().all(|point| long.points.contains(point)));
            prop_assert_eq!(extent(short.points.iter().map(|point| point.1)), extent(values.clone()));
            for index in [0, outage, outage + 1, values.len() - 1] {
                prop_assert!(short.points.contains(&long.points[index]));
            }
        }
    }
}
