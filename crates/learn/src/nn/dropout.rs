//! The layer that zeroes values at random while a model trains.

use rand::Rng;
use rand_pcg::Pcg64Mcg;

use super::scratch::Trace;
use super::vector::wide;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dropout {
    /// The chance that a value is zeroed. The rest grow, so that the mean stays as it was.
    pub chance: f32,
}

impl Dropout {
    /// Without a stream of masks the values pass unchanged, and the trace's mask is left empty.
    pub fn forward(self, inputs: &[f32], out: &mut Trace, masks: Option<&mut Pcg64Mcg>) {
        out.values.copy_from_slice(inputs);
        out.mask.clear();
        let Some(rng) = masks else { return };
        let least_kept = (f64::from(self.chance) * 2f64.powi(32)) as u32;
        let growth = (1.0 - self.chance).recip();
        let factors = inputs.iter().map(|_| f32::from(rng.next_u32() >= least_kept) * growth);
        out.mask.extend(factors);
        multiply(&mut out.values, &out.mask);
    }

    /// Turns the gradient of the outputs into that of the inputs.
    pub fn backward(out: &Trace, gradient: &mut [f32]) {
        multiply(gradient, &out.mask);
    }
}

fn multiply(values: &mut [f32], mask: &[f32]) {
    wide!(for (value, factor) in values.iter_mut().zip(mask) {
        *value *= factor;
    });
}
