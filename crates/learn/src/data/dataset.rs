//! Samples held in memory: one row of features and one target each.

use serde::{Deserialize, Serialize};

/// How a row's features are laid out. Channels come last; a flat row is `1 x n x 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Values in a pixel.
    pub channels: usize,
}

impl Shape {
    /// An image.
    pub const fn image(height: usize, width: usize, channels: usize) -> Self {
        Self { height, width, channels }
    }

    /// A plain list of features.
    pub const fn flat(features: usize) -> Self {
        Self::image(1, features, 1)
    }

    /// The shape that an array's dimensions after the first give its rows, if they are at most three.
    pub(super) fn of_dimensions(dimensions: &[usize]) -> Option<Self> {
        match *dimensions {
            [] => Some(Self::flat(1)),
            [features] => Some(Self::flat(features)),
            [height, width] => Some(Self::image(height, width, 1)),
            [height, width, channels] => Some(Self::image(height, width, channels)),
            _ => None,
        }
    }

    /// Values in one sample.
    pub const fn size(&self) -> usize {
        self.height * self.width * self.channels
    }
}

/// What a model should predict for each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// Classification.
    Classes {
        /// Each row's class, as an index into `names`.
        labels: Vec<u32>,
        /// What the data calls each class.
        names: Vec<String>,
    },
    /// Regression: one number per row.
    Real(Vec<f32>),
}

impl Targets {
    /// Classes named `0` to `count - 1`.
    pub fn numbered(labels: Vec<u32>, count: usize) -> Self {
        Self::Classes { labels, names: (0..count).map(|class| class.to_string()).collect() }
    }

    pub(super) fn select(&self, rows: &[u32]) -> Self {
        match self {
            Self::Classes { labels, names } => {
                Self::Classes { labels: copy_rows(labels, 1, rows), names: names.clone() }
            }
            Self::Real(values) => Self::Real(copy_rows(values, 1, rows)),
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Real(values) => values.len(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Features {
    /// A quarter of the memory traffic of floats, which matters when rows are read at random.
    Pixels(Vec<u8>),
    Floats(Vec<f32>),
    Elsewhere(Places),
}

/// Where another program keeps each row's features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Places {
    /// Each row's number there.
    pub rows: Vec<u32>,
    /// The mean size of a row's features.
    pub bytes_each: usize,
    /// Whether the targets that it has are to be [flipped](crate::nn::Objective::FlippedLabels).
    pub is_flipped: bool,
}

/// Samples held in memory.
#[derive(Clone, PartialEq)]
pub struct Dataset {
    pub(super) features: Features,
    shape: Shape,
    targets: Targets,
}

impl Dataset {
    /// Rows of bytes, which read as `byte / 255`.
    ///
    /// # Panics
    /// Unless there is one row of `shape` per target and every label has a name.
    pub fn from_pixels(pixels: Vec<u8>, shape: Shape, targets: Targets) -> Self {
        Self::new(pixels.len(), Features::Pixels(pixels), shape, targets)
    }

    /// Rows of numbers, which read as they are.
    ///
    /// # Panics
    /// Unless there is one row of `shape` per target and every label has a name.
    pub fn from_floats(values: Vec<f32>, shape: Shape, targets: Targets) -> Self {
        Self::new(values.len(), Features::Floats(values), shape, targets)
    }

    /// Rows whose features another program keeps. They can be shared out, but not gathered.
    ///
    /// # Panics
    /// Unless there is one place per target and every label has a name.
    pub fn kept_elsewhere(places: Places, shape: Shape, targets: Targets) -> Self {
        Self::new(places.rows.len() * shape.size(), Features::Elsewhere(places), shape, targets)
    }

    /// Where the features are, if they are [kept elsewhere](Self::kept_elsewhere).
    pub fn places(&self) -> Option<&Places> {
        match &self.features {
            Features::Elsewhere(places) => Some(places),
            Features::Pixels(_) | Features::Floats(_) => None,
        }
    }

    /// The size of one row's features.
    pub fn row_bytes(&self) -> usize {
        match &self.features {
            Features::Pixels(_) => self.shape.size(),
            Features::Floats(_) => self.shape.size() * size_of::<f32>(),
            Features::Elsewhere(places) => places.bytes_each,
        }
    }

    fn new(values: usize, features: Features, shape: Shape, targets: Targets) -> Self {
        assert_eq!(values, targets.rows() * shape.size(), "one row of {shape:?} per target");
        if let Targets::Classes { labels, names } = &targets {
            assert!(labels.iter().all(|&label| (label as usize) < names.len()), "unnamed class");
        }
        Self { features, shape, targets }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.targets.rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The layout of one row.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Every row's target.
    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// Every row's class, or `None` for regression.
    pub fn labels(&self) -> Option<&[u32]> {
        match &self.targets {
            Targets::Classes { labels, .. } => Some(labels),
            Targets::Real(_) => None,
        }
    }

    /// The classes' names; none for regression.
    pub fn class_names(&self) -> &[String] {
        match &self.targets {
            Targets::Classes { names, .. } => names,
            Targets::Real(_) => &[],
        }
    }

    /// The outputs that a model needs: one per class, or one for regression.
    pub fn outputs(&self) -> usize {
        self.class_names().len().max(1)
    }

    /// Replaces the contents of `batch` with the features of `rows`, one row after another.
    ///
    /// # Panics
    /// If the features are [kept elsewhere](Self::kept_elsewhere).
    pub fn gather(&self, rows: &[u32], batch: &mut Vec<f32>) {
        batch.clear();
        let size = self.shape.size();
        batch.reserve(rows.len() * size);
        match &self.features {
            Features::Elsewhere(_) => panic!("another program keeps these rows' features"),
            Features::Floats(values) => {
                each_row(values, size, rows).for_each(|row| batch.extend(row))
            }
            Features::Pixels(pixels) => edgetwin_simd::arch().dispatch(
                #[inline(always)]
                || {
                    for row in each_row(pixels, size, rows) {
                        batch.extend(row.iter().map(|&pixel| f32::from(pixel) * (1.0 / 255.0)));
                    }
                },
            ),
        }
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows of {:?} with {} outputs", self.len(), self.shape, self.outputs())
    }
}

/// The chosen `rows` of a matrix whose rows hold `size` values.
pub(super) fn each_row<'a, T>(
    values: &'a [T],
    size: usize,
    rows: &'a [u32],
) -> impl Iterator<Item = &'a [T]> {
    rows.iter().map(move |&row| &values[row as usize * size..][..size])
}

/// The same rows, end to end.
pub(super) fn copy_rows<T: Copy>(values: &[T], size: usize, rows: &[u32]) -> Vec<T> {
    each_row(values, size, rows).collect::<Vec<_>>().concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_are_gathered_in_order_and_scaled() {
        let targets = Targets::numbered(vec![0, 1], 2);
        let data = Dataset::from_pixels(vec![0, 255, 255, 0], Shape::flat(2), targets);
        let mut batch = vec![9.0];
        data.gather(&[1, 0], &mut batch);
        assert_eq!(batch, [1.0, 0.0, 0.0, 1.0]);
    }
}
