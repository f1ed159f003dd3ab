//! Named values that travel beside the model's weights.

use std::sync::Arc;

use edgetwin_learn::nn::vector;
use edgetwin_runtime::Shared;
use serde::{Deserialize, Serialize};

/// Named tensors and scalars that a method sends with an order or an update. They cost their size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras(Option<Arc<Contents>>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Contents {
    tensors: Vec<(String, Shared<Vec<f32>>)>,
    scalars: Vec<(String, f64)>,
}

impl Extras {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&[f32]> {
        find(&self.0.as_ref()?.tensors, name).map(|values| &values[..])
    }

    /// The scalar of this name.
    pub fn scalar(&self, name: &str) -> Option<f64> {
        find(&self.0.as_ref()?.scalars, name).copied()
    }

    /// Each tensor, with its name.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &[f32])> {
        let tensors = self.0.iter().flat_map(|contents| &contents.tensors);
        tensors.map(|(name, values)| (name.as_str(), &values[..]))
    }

    /// Each scalar, with its name.
    pub fn scalar_values(&self) -> impl Iterator<Item = (&str, f64)> {
        let scalars = self.0.iter().flat_map(|contents| &contents.scalars);
        scalars.map(|(name, value)| (name.as_str(), *value))
    }

    /// Sets a tensor.
    pub fn set_tensor(&mut self, name: &str, values: Vec<f32>) {
        *entry(&mut self.contents().tensors, name) = Shared::new(values);
    }

    /// Sets a scalar.
    pub fn set_scalar(&mut self, name: &str, value: f64) {
        *entry(&mut self.contents().scalars, name) = value;
    }

    /// Adds `factor` times each of `other`'s values to the one of the same name, which starts at zero.
    pub fn add(&mut self, factor: f32, other: &Extras) {
        let Some(other) = &other.0 else { return };
        let Contents { tensors, scalars } = self.contents();
        for (name, values) in &other.tensors {
            add_scaled(entry(tensors, name).make_mut(), factor, values);
        }
        for (name, value) in &other.scalars {
            *entry(scalars, name) += f64::from(factor) * value;
        }
    }

    /// The scalars alone.
    pub(crate) fn scalars(&self) -> Extras {
        let scalars = self.0.as_ref().map(|contents| contents.scalars.clone());
        let scalars = scalars.filter(|scalars| !scalars.is_empty());
        Extras(scalars.map(|scalars| Arc::new(Contents { tensors: Vec::new(), scalars })))
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.0.as_ref().is_none_or(|contents| {
            contents.tensors.iter().all(|(_, values)| vector::norm(values).is_finite())
                && contents.scalars.iter().all(|(_, value)| value.is_finite())
        })
    }

    fn contents(&mut self) -> &mut Contents {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

fn find<'a, T>(entries: &'a [(String, T)], name: &str) -> Option<&'a T> {
    entries.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
}

fn entry<'a, T: Default>(entries: &'a mut Vec<(String, T)>, name: &str) -> &'a mut T {
    let place = entries.iter().position(|entry| entry.0 == name).unwrap_or_else(|| {
        entries.push((name.to_owned(), T::default()));
        entries.len() - 1
    });
    &mut entries[place].1
}

/// `sum += factor * values`, where an empty vector stands for zeros.
pub(super) fn add_scaled(sum: &mut Vec<f32>, factor: f32, values: &[f32]) {
    if sum.is_empty() {
        sum.extend(values.iter().map(|value| factor * value));
    } else if !values.is_empty() {
        vector::axpy(factor, values, sum);
    }
}
