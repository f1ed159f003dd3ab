//! The arithmetic by which updates make the next global model.

use edgetwin_learn::aggregate::ServerOptimiser;
use edgetwin_learn::nn::vector;

use super::sum::Total;
use super::{Mode, Settings};

/// The weight with which an update of this staleness enters an asynchronous mode's [`Total`].
pub fn weight(settings: &Settings, staleness: u64) -> f32 {
    settings.discount.factor(staleness)
        * if settings.mode == Mode::Async { settings.mixing as f32 } else { 1.0 }
}

/// The model after `total`. `base` is the model that async mode's one update was trained from.
pub fn merge(
    settings: &Settings,
    optimiser: &mut ServerOptimiser,
    model: &[f32],
    total: &mut Total,
    base: &[f32],
) -> Vec<f32> {
    let mut next = model.to_vec();
    if settings.mode == Mode::Async {
        // (1 - a) x + a (base + d), where the total is a d and its weight is a.
        vector::scale(&mut next, 1.0 - total.weight as f32);
        vector::axpy(total.weight as f32, base, &mut next);
        vector::axpy(1.0, &total.values, &mut next);
    } else {
        let count = if settings.mode == Mode::Sync { total.weight } else { total.accepted as f64 };
        vector::scale(&mut total.values, (1.0 / count) as f32);
        optimiser.step(&mut next, &total.values);
    }
    next
}

#[cfg(test)]
mod tests {
    use edgetwin_learn::aggregate::Discount;

    use super::*;
    use crate::federation::training::Delta;

    fn merge(settings: &Settings, model: &[f32], total: &Total, base: &[f32]) -> Vec<f32> {
        let optimiser =
            &mut ServerOptimiser::new(settings.server_optimiser, settings.server_rate(1));
        let mut copy = Total::default();
        copy.add(total);
        super::merge(settings, optimiser, model, &mut copy, base)
    }

    fn total(updates: impl IntoIterator<Item = (f32, f32)>) -> Total {
        let mut total = Total::default();
        for (device, (value, weight)) in (0..).zip(updates) {
            total.add_update(
                &Delta { values: vec![value], ..Delta::default() },
                device,
                weight,
                1.0,
            );
        }
        total
    }

    #[test]
    fn fedavg_weighs_by_samples() {
        assert_eq!(
            merge(&Settings::default(), &[1.0], &total([(4.0, 1.0), (0.0, 3.0)]), &[]),
            [2.0]
        );
    }

    #[test]
    fn fedasync_mixes_in_the_devices_model() {
        // At staleness 3, a = 0.6 / sqrt(4) = 0.3, and 0.7 x 10 + 0.3 x (2 + 1) = 7.9.
        let settings = Settings { mode: Mode::Async, ..Settings::default() };
        let next = merge(&settings, &[10.0], &total([(1.0, weight(&settings, 3))]), &[2.0]);
        assert!((next[0] - 7.9).abs() < 1e-5);
    }

    #[test]
    fn fedbuff_takes_each_delta_from_its_own_base() {
        let mut settings =
            Settings { mode: Mode::Buffered, discount: Discount::None, ..Settings::default() };
        let buffer = |settings: &Settings| {
            total([(1.0, 3), (0.0, 0), (0.0, 0), (0.0, 0)].map(|(d, s)| (d, weight(settings, s))))
        };
        assert_eq!(merge(&settings, &[5.0], &buffer(&settings), &[]), [5.25]);
        settings.discount = Discount::Polynomial(0.5);
        assert_eq!(merge(&settings, &[5.0], &buffer(&settings), &[]), [5.125]);
    }

    #[test]
    fn a_fleets_worth_of_buffered_updates_goes_as_far_as_one_round_by_default() {
        // 240 devices fill a buffer of 10 24 times, and a staleness of 24 is discounted to a fifth.
        let settings = Settings { mode: Mode::Buffered, ..Settings::default() };
        assert!((24.0 * 0.2 * settings.server_rate(240) - 1.0).abs() < 1e-6);
        assert_eq!(settings.server_rate(10), 1.0);
        assert_eq!(Settings { server_rate: Some(2.0), ..settings }.server_rate(240), 2.0);
    }

    #[test]
    fn an_absurd_update_is_rejected_and_counted() {
        for bad in [f32::NAN, f32::INFINITY, 1e38] {
            let total = total([1.0, 2.0, bad, 3.0, 2.0].map(|value| (value, 1.0)));
            assert_eq!(
                (merge(&Settings::default(), &[0.0], &total, &[]), total.rejected),
                (vec![2.0], vec![2])
            );
        }
    }
}
