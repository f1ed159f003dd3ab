//! Functions applied to each value alone.

use super::vector::{hyperbolic_tangent, logistic, wide};

/// None of these ever decreases, so each commutes with a max-pool.
#[derive(Clone, Copy, Debug)]
pub(super) enum Activation {
    Relu,
    Sigmoid,
    Tanh,
}

impl Activation {
    pub fn forward(self, inputs: &[f32], outputs: &mut [f32]) {
        match self {
            // Written so that NaN passes through, and divergence shows in the loss.
            Self::Relu => update(outputs, inputs, |_, x| if x < 0.0 { 0.0 } else { x }),
            Self::Sigmoid => update(
                outputs,
                inputs,
                #[inline(always)]
                |_, x| logistic(x),
            ),
            Self::Tanh => update(
                outputs,
                inputs,
                #[inline(always)]
                |_, x| hyperbolic_tangent(x),
            ),
        }
    }

    /// Turns the gradient of the outputs into that of the inputs.
    pub fn backward(self, outputs: &[f32], gradient: &mut [f32]) {
        match self {
            Self::Relu => update(gradient, outputs, |g, y| if y > 0.0 { g } else { 0.0 }),
            Self::Sigmoid => update(gradient, outputs, |g, y| g * y * (1.0 - y)),
            Self::Tanh => update(gradient, outputs, |g, y| g * (1.0 - y * y)),
        }
    }
}

fn update(values: &mut [f32], others: &[f32], rule: impl Fn(f32, f32) -> f32) {
    wide!(for (value, &other) in values.iter_mut().zip(others) {
        *value = rule(*value, other);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tanh_and_sigmoid_match_the_standard_library() {
        let xs: Vec<f32> = (-3000..3000).map(|i| (i as f32 / 800.0).powi(3)).collect();
        let mut tanh = xs.clone();
        let mut sigmoid = xs.clone();
        Activation::Tanh.forward(&xs, &mut tanh);
        Activation::Sigmoid.forward(&xs, &mut sigmoid);
        for (i, x) in xs.iter().map(|&x| f64::from(x)).enumerate() {
            assert!((f64::from(tanh[i]) - x.tanh()).abs() <= 4e-7 * x.tanh().abs(), "tanh {x}");
            assert!((f64::from(sigmoid[i]) * (1.0 + (-x).exp()) - 1.0).abs() < 4e-7, "sigmoid {x}");
        }
    }
}
