//! The `[radio]` section.

use std::path::PathBuf;

use edgetwin_world::radio::{self, Channel, PathLoss, Shadowing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::Fleet;
use crate::scenario::quantity::{
    Duration, Frequency, Gain, Joules, Length, Level, MetresPerSecond, Power, Spread,
};
use crate::scenario::{Problem, check_ranges};

/// Each device looks at every server, so their product bounds the set-up.
const MOST_PAIRS: usize = 1_000_000_000;

/// A shared radio between devices and edge servers, in place of the devices' fixed links.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The whole band, which is split equally among the cells.
    pub bandwidth: Frequency,
    /// The most unplanned transfers that share a cell's band at once. Others wait their turn.
    #[schemars(range(min = 1, max = 4096))]
    pub subchannels: usize,
    /// The most messages that wait for one device. Any more are dropped.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub queue: usize,
    /// A device's highest transmit power.
    pub power: Power,
    /// A server's transmit power, spread evenly over its band.
    pub server_power: Power,
    /// What receivers add to the thermal noise of -174 dBm/Hz.
    pub noise_figure: Gain,
    /// The latency of one hop, besides its airtime.
    pub latency: Duration,
    /// The path loss at one metre. The defaults make 128.1 + 37.6 log10(km).
    pub loss_at_1m: Gain,
    /// The power of the distance by which a signal falls.
    #[schemars(range(min = 0, max = 10))]
    pub exponent: f64,
    /// The standard deviation of log-normal shadowing.
    pub shadowing: Gain,
    /// The distance over which shadowing's correlation falls to 1/e.
    pub decorrelation: Length,
    /// Fast fading.
    pub fading: Fading,
    /// How long a link keeps one fade.
    pub coherence: Duration,
    /// A server covers a device whose unfaded signal reaches it at this level or above.
    pub sensitivity: Level,
    /// The distance beyond which no server covers a device, whatever the signal.
    pub range: Option<Length>,
    /// The side of the square in which places are drawn: 1 km, or the box around a file's places.
    pub area: Option<Length>,
    /// A CSV of the servers' places: `x` and `y` in metres, or `latitude` and `longitude`.
    /// Without it they stand in a grid.
    #[schemars(extend("format" = "path"))]
    pub edge_positions: Option<PathBuf>,
    /// The same for devices; with `device` and `time_s` columns it holds their movements.
    /// Without it they are drawn uniformly.
    #[schemars(extend("format" = "path"))]
    pub device_positions: Option<PathBuf>,
    /// How fast devices move between random waypoints.
    pub speed: Spread<MetresPerSecond>,
    /// How long they rest at each.
    pub pause: Duration,
    /// Another name for `devices.battery`.
    pub battery: Option<Spread<Joules>>,
    /// Another name for `devices.trace`.
    #[schemars(extend("format" = "path"))]
    pub trace: Option<PathBuf>,
}

/// Fast fading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fading {
    /// Links keep their mean gain.
    None,
    /// Rayleigh block fading.
    Rayleigh,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            bandwidth: Frequency::of("30 MHz"),
            subchannels: 64,
            queue: 64,
            power: Power::of("20 dBm"),
            server_power: Power::of("30 dBm"),
            noise_figure: Gain::of("5 dB"),
            latency: Duration::of("0.1 ms"),
            loss_at_1m: Gain::of("15.3 dB"),
            exponent: PathLoss::MACRO_CELL.exponent,
            shadowing: Gain::of("8 dB"),
            decorrelation: Length::of("50 m"),
            fading: Fading::Rayleigh,
            coherence: Duration::of("4 s"),
            sensitivity: Level::of("-110 dBm"),
            range: None,
            area: None,
            edge_positions: None,
            device_positions: None,
            speed: Spread::of("0 m/s"),
            pause: Duration::of("0 s"),
            battery: None,
            trace: None,
        }
    }
}

impl Settings {
    pub(super) fn check(&self, fleet: &Fleet) -> Result<(), Problem> {
        let bounds = [
            ("bandwidth", self.bandwidth.get(), 1e3, 1e12, "1 kHz to 1 THz"),
            ("power", self.power.get(), 1e-9, 1e6, "-60 dBm or more"),
            ("server_power", self.server_power.get(), 1e-9, 1e6, "-60 dBm or more"),
            ("noise_figure", self.noise_figure.get(), 0.0, 100.0, "0 to 100 dB"),
            ("loss_at_1m", self.loss_at_1m.get(), 0.0, 200.0, "0 to 200 dB"),
            ("shadowing", self.shadowing.get(), 0.0, 30.0, "0 to 30 dB"),
            ("sensitivity", self.sensitivity.get(), -180.0, 30.0, "-180 to 30 dBm"),
            ("decorrelation", self.decorrelation.get(), 0.01, f64::MAX, "1 cm or more"),
            ("coherence", self.coherence.get(), 1e-4, f64::MAX, "0.1 ms or more"),
        ];
        let rules = bounds.map(|(key, value, least, most, allowed)| {
            (key, (least..=most).contains(&value), allowed)
        });
        check_ranges("radio", &rules)?;
        if fleet.devices.count() * fleet.edges.count() > MOST_PAIRS {
            let limit = format!("a radio takes at most {MOST_PAIRS} pairs of device and server");
            return Err(Problem::new("edges.count", limit));
        }
        Ok(())
    }

    pub(super) fn channel(&self, seed: u64) -> Channel {
        Channel {
            seed,
            path_loss: PathLoss { at_1m_db: self.loss_at_1m.get(), exponent: self.exponent },
            shadowing: Shadowing {
                sigma_db: self.shadowing.get(),
                decorrelation_m: self.decorrelation.get(),
            },
            fading: match self.fading {
                Fading::None => radio::Fading::None,
                Fading::Rayleigh => radio::Fading::Rayleigh,
            },
            coherence_s: self.coherence.get(),
        }
    }
}
