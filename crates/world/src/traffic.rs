//! A generator of synthetic network flows, for runs that have no captured traffic.
//!
//! The figures are invented. Each kind of traffic is log-normal around a typical flow, and some flows lean
//! towards the other class, so no single flow is certain evidence.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// What is measured of a flow, in order. Counts of connections cover the sender's last two seconds.
pub const FEATURES: [&str; 12] = [
    "duration_ms",
    "bytes_sent",
    "bytes_received",
    "packets",
    "gap_ms",
    "connections",
    "hosts",
    "ports",
    "half_open",
    "resets",
    "logins",
    "failed_logins",
];

/// The standard deviation of a feature's logarithm.
const SPREAD: f32 = 0.6;
/// The share of flows that lean towards the other class: a device in trouble, an attacker in disguise.
const LEANING: f64 = 0.15;
/// The furthest that a flow leans. Past one half it looks more like the other class than its own.
const FURTHEST_LEAN: f32 = 0.8;

/// What a flow is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A sensor's periodic report.
    Telemetry,
    /// A command session.
    Control,
    /// A firmware download.
    Download,
    /// Half-open connections that exhaust a server.
    Flood,
    /// A search for open ports.
    Scan,
    /// Password guessing.
    Guessing,
    /// Data leaving in bulk.
    Exfiltration,
}

impl Kind {
    const NORMAL: [Self; 3] = [Self::Telemetry, Self::Control, Self::Download];
    const ATTACKS: [Self; 4] = [Self::Flood, Self::Scan, Self::Guessing, Self::Exfiltration];

    fn draw(attack: bool, rng: &mut impl Rng) -> Self {
        let kinds: &[Self] = if attack { &Self::ATTACKS } else { &Self::NORMAL };
        kinds[rng.random_range(0..kinds.len())]
    }

    /// The label of such a flow in a table: `normal`, or the attack's name.
    pub fn label(self) -> &'static str {
        match self {
            Self::Telemetry | Self::Control | Self::Download => "normal",
            Self::Flood => "flood",
            Self::Scan => "scan",
            Self::Guessing => "guessing",
            Self::Exfiltration => "exfiltration",
        }
    }

    fn typical(self) -> [f32; FEATURES.len()] {
        match self {
            Self::Telemetry => [40.0, 400.0, 120.0, 6.0, 8.0, 3.0, 1.0, 1.0, 0.2, 0.2, 0.2, 0.1],
            Self::Control => [900.0, 900.0, 1500.0, 24.0, 40.0, 4.0, 2.0, 2.0, 0.2, 0.3, 1.0, 0.2],
            Self::Download => {
                [2500.0, 1200.0, 60000.0, 90.0, 25.0, 2.0, 1.0, 1.0, 0.2, 0.2, 0.5, 0.1]
            }
            Self::Flood => [15.0, 300.0, 40.0, 6.0, 2.0, 30.0, 1.0, 1.0, 4.0, 0.6, 0.2, 0.1],
            Self::Scan => [20.0, 150.0, 80.0, 3.0, 6.0, 14.0, 5.0, 10.0, 0.8, 2.0, 0.2, 0.1],
            Self::Guessing => [500.0, 800.0, 700.0, 20.0, 20.0, 9.0, 1.0, 1.0, 0.2, 0.8, 5.0, 3.0],
            Self::Exfiltration => {
                [2500.0, 40000.0, 1500.0, 80.0, 25.0, 2.0, 1.0, 1.0, 0.2, 0.2, 0.5, 0.1]
            }
        }
    }
}

/// One connection as a monitor would record it.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    /// The truth about it.
    pub kind: Kind,
    /// Its measurements, all positive, named by [`FEATURES`].
    pub features: [f32; FEATURES.len()],
}

impl Flow {
    /// Draws an attack or a normal flow, with every kind of that class equally likely.
    pub fn draw(attack: bool, rng: &mut impl Rng) -> Self {
        let kind = Kind::draw(attack, rng);
        let own = kind.typical();
        let other = Kind::draw(!attack, rng).typical();
        let lean =
            if rng.random_bool(LEANING) { rng.random_range(0.0..FURTHEST_LEAN) } else { 0.0 };
        let features = std::array::from_fn(|i| {
            let noise: f32 = rng.sample(StandardNormal);
            own[i] * (lean * (other[i] / own[i]).ln() + SPREAD * noise).exp()
        });
        Self { kind, features }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;

    fn flows(attack: bool) -> impl Iterator<Item = Flow> {
        let mut rng = Pcg64Mcg::seed_from_u64(1);
        (0..4000).map(move |_| Flow::draw(attack, &mut rng))
    }

    #[test]
    fn flows_are_positive_and_of_the_class_asked_for() {
        for attack in [false, true] {
            for flow in flows(attack) {
                assert_eq!(flow.kind.label() != "normal", attack);
                assert!(flow.features.iter().all(|value| value.is_finite() && *value > 0.0));
            }
        }
    }

    #[test]
    fn the_classes_overlap_even_for_one_who_knows_the_typical_flows() {
        for attack in [false, true] {
            let mistaken = flows(attack).filter(|flow| {
                let distance = |kind: &Kind| -> f32 {
                    kind.typical()
                        .iter()
                        .zip(flow.features)
                        .map(|(typical, value)| (value / typical).ln().powi(2))
                        .sum()
                };
                let nearest =
                    |kinds: &[Kind]| kinds.iter().map(distance).fold(f32::INFINITY, f32::min);
                (nearest(&Kind::ATTACKS) < nearest(&Kind::NORMAL)) != attack
            });
            let share = mistaken.count() as f64 / 4000.0;
            assert!((0.02..0.10).contains(&share), "{share}");
        }
    }
}
