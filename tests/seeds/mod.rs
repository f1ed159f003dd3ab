//! Medians, for a claim that a rare seed breaks.
//!
//! Where one seed in 20 falls short, the median of 5 does so once in 860 times, and that of 9 once in 30,000.

/// The middle value, or the upper of the two.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of a figure over the first `count` seeds, each given as the setting `seed=N`.
pub fn median_over_seeds(count: u64, figure: impl Fn(&str) -> f64) -> f64 {
    median((1..=count).map(|seed| figure(&format!("seed={seed}"))))
}
