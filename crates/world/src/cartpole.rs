//! The cart and pole of Barto, Sutton and Anderson (1983), with the constants of Gymnasium's CartPole-v1.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

const GRAVITY_M_S2: f64 = 9.8;
const POLE_KG: f64 = 0.1;
const TOTAL_KG: f64 = 1.1;
const HALF_POLE_M: f64 = 0.5;
const PUSH_N: f64 = 10.0;
const STEP_S: f64 = 0.02;
const TRACK_LIMIT_M: f64 = 2.4;
const ANGLE_LIMIT_RAD: f64 = 12f64.to_radians();

/// The steps after which an episode is cut off.
pub const EPISODE_STEPS: u32 = 500;

/// A pole hinged on a cart that is pushed along a track.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cart {
    /// Position (m), velocity (m/s), the pole's angle (rad) and its angular velocity (rad/s).
    pub motion: [f64; 4],
}

impl Cart {
    /// A cart near the middle of the track, with its pole nearly upright.
    pub fn new(rng: &mut impl Rng) -> Self {
        Self { motion: std::array::from_fn(|_| rng.random_range(-0.05..0.05)) }
    }

    /// Pushes the cart to the right or the left for one Euler step.
    pub fn push(&mut self, right: bool) {
        let [position, velocity, angle, spin] = self.motion;
        let (sin, cos) = angle.sin_cos();
        let force = if right { PUSH_N } else { -PUSH_N };
        let free = (force + POLE_KG * HALF_POLE_M * spin * spin * sin) / TOTAL_KG;
        let inertia = HALF_POLE_M * (4.0 / 3.0 - POLE_KG * cos * cos / TOTAL_KG);
        let spin_rate = (GRAVITY_M_S2 * sin - cos * free) / inertia;
        let acceleration = free - POLE_KG * HALF_POLE_M * spin_rate * cos / TOTAL_KG;
        self.motion = [
            position + STEP_S * velocity,
            velocity + STEP_S * acceleration,
            angle + STEP_S * spin,
            spin + STEP_S * spin_rate,
        ];
    }

    /// Whether the pole leans too far or the cart has left the track.
    pub fn has_fallen(&self) -> bool {
        self.motion[0].abs() > TRACK_LIMIT_M || self.motion[2].abs() > ANGLE_LIMIT_RAD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The states are Gymnasium 1.4's, for the same start and pushes.
    #[test]
    fn follows_gymnasium_until_the_pole_falls() {
        let expected = [
            (1, [0.0096, -0.215539017102789, 0.0308, 0.341995223776039]),
            (10, [0.040693837040620, 0.366066806389522, -0.005257123148876, -0.453241933045700]),
            (20, [0.196390102054459, 1.156534804372267, -0.231948472178238, -1.887134232242422]),
        ];
        let mut cart = Cart { motion: [0.01, -0.02, 0.03, 0.04] };
        let mut pushes = 0;
        for (steps, motion) in expected {
            while pushes < steps {
                assert!(!cart.has_fallen());
                cart.push(pushes % 3 != 0);
                pushes += 1;
            }
            assert!(
                cart.motion.iter().zip(motion).all(|(ours, theirs)| (ours - theirs).abs() < 1e-12),
                "{cart:?}"
            );
        }
        assert!(cart.has_fallen());
    }
}
