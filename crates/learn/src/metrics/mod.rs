//! Scores for predictions, with the statistics that compare runs.
//!
//! A figure that the data cannot define, such as the interval of one sample, is `None`, never NaN.

mod calibration;
mod confusion;
mod roc;
mod sample;
mod significance;

pub use calibration::{Bin, Reliability};
pub use confusion::Confusion;
pub use roc::Roc;
pub use sample::{Interval, Sample};
pub use significance::TTest;
