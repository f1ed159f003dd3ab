//! Raw rows on their way from one node to another.

use serde::{Deserialize, Serialize};

use super::dataset::{Features, copy_rows};
use super::{Dataset, Places, Targets};
use crate::nn::Objective;

/// A copy of some rows with their targets. Pixels stay bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extract {
    features: Sent,
    targets: BareTargets,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Sent {
    Pixels(Vec<u8>),
    Floats(Vec<f32>),
    /// The rows' places, with padding that makes the message as long as their features would.
    Elsewhere(Places, Vec<u8>),
}

/// Targets without the classes' names, which the receiver knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum BareTargets {
    Classes(Vec<u32>),
    Real(Vec<f32>),
}

impl Dataset {
    /// Copies `rows`, with the targets that `objective` gives them.
    pub fn extract(&self, rows: &[u32], objective: Objective) -> Extract {
        let size = self.shape().size();
        let features = match &self.features {
            Features::Pixels(pixels) => Sent::Pixels(copy_rows(pixels, size, rows)),
            Features::Floats(values) => Sent::Floats(copy_rows(values, size, rows)),
            Features::Elsewhere(places) => {
                let padding = rows.len() * places.bytes_each.saturating_sub(size_of::<u32>());
                let picked = Places {
                    rows: copy_rows(&places.rows, 1, rows),
                    bytes_each: places.bytes_each,
                    is_flipped: places.is_flipped != (objective == Objective::FlippedLabels),
                };
                Sent::Elsewhere(picked, vec![0; padding])
            }
        };
        let rows = rows.iter().map(|&row| row as usize);
        let targets = match self.targets() {
            Targets::Classes { labels, names } => BareTargets::Classes(
                rows.map(|row| objective.class(labels[row], names.len())).collect(),
            ),
            Targets::Real(values) => {
                BareTargets::Real(rows.map(|row| objective.value(values[row])).collect())
            }
        };
        Extract { features, targets }
    }

    /// A data set with this one's shape and classes, and only the extract's rows.
    ///
    /// # Panics
    /// If the extract is from a data set of another shape, or has a class that this one lacks.
    pub fn with_rows(&self, extract: &Extract) -> Self {
        let targets = match extract.targets.clone() {
            BareTargets::Classes(labels) => {
                Targets::Classes { labels, names: self.class_names().to_vec() }
            }
            BareTargets::Real(values) => Targets::Real(values),
        };
        match extract.features.clone() {
            Sent::Pixels(pixels) => Self::from_pixels(pixels, self.shape(), targets),
            Sent::Floats(values) => Self::from_floats(values, self.shape(), targets),
            Sent::Elsewhere(places, _) => Self::kept_elsewhere(places, self.shape(), targets),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Shape;

    #[test]
    fn pixels_travel_as_bytes_with_flipped_classes() {
        let images = |pixels, labels| {
            Dataset::from_pixels(pixels, Shape::image(1, 2, 1), Targets::numbered(labels, 4))
        };
        let data = images(vec![1, 2, 3, 4, 5, 6], vec![0, 1, 2]);
        let extract = data.extract(&[2, 0], Objective::FlippedLabels);
        assert_eq!(data.with_rows(&extract), images(vec![5, 6, 1, 2], vec![1, 3]));
        let bytes = bincode::serde::encode_to_vec(&extract, bincode::config::legacy()).unwrap();
        assert_eq!(bytes.len(), 2 * (4 + 8) + 2 * (2 + 4), "two tagged lists, then two rows");
    }

    #[test]
    fn rows_that_are_kept_elsewhere_travel_as_places_at_the_size_of_their_features() {
        let kept = |rows, is_flipped, labels| {
            let places = Places { rows, bytes_each: 100, is_flipped };
            Dataset::kept_elsewhere(places, Shape::flat(25), Targets::numbered(labels, 3))
        };
        let data = kept(vec![7, 8, 9], false, vec![0, 1, 2]);
        let extract = data.extract(&[2, 1], Objective::FlippedLabels);
        assert_eq!(data.with_rows(&extract), kept(vec![9, 8], true, vec![0, 1]));
        let size = |rows: &[u32]| {
            let extract = data.extract(rows, Objective::Targets);
            bincode::serde::encode_to_vec(&extract, bincode::config::legacy()).unwrap().len()
        };
        assert_eq!(size(&[0, 1, 2]) - size(&[0]), 2 * (100 + 4));
    }

    #[test]
    fn a_regressions_targets_change_sign_only_when_flipped() {
        let table =
            |values, targets| Dataset::from_floats(values, Shape::flat(1), Targets::Real(targets));
        let data = table(vec![0.5, 1.5], vec![7.0, 8.0]);
        for (objective, target) in [(Objective::Targets, 8.0), (Objective::FlippedLabels, -8.0)] {
            let received = data.with_rows(&data.extract(&[1], objective));
            assert_eq!(received, table(vec![1.5], vec![target]));
        }
    }
}
