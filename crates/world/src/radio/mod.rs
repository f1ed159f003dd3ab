//! Radio links: what a signal loses on its way, and how fast what is left carries data.

mod budget;
mod channel;
mod waves;

pub use budget::{noise_w_per_hz, rate_bps, snr};
pub use channel::{Channel, Fading, Link, PathLoss, Shadowing};

/// The power ratio that `db` decibels stand for.
pub fn from_db(db: f64) -> f64 {
    (db * std::f64::consts::LN_10 / 10.0).exp()
}

/// A power ratio in decibels.
pub fn to_db(ratio: f64) -> f64 {
    10.0 * ratio.log10()
}

/// A power in dBm as watts.
pub fn dbm_to_w(dbm: f64) -> f64 {
    from_db(dbm - 30.0)
}
