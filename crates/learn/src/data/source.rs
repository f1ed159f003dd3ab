//! The settings that say what to read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Column, Error, Result, Shape, file};

/// The name of the built-in data set.
pub(super) const DIGITS: &str = "digits";

/// What to read, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Source {
    /// A known data set (`digits`, `mnist`, `fashion-mnist`, `nsl-kdd`), a folder of IDX files, or
    /// a CSV, TSV, ARFF or npz file, gzipped or not.
    #[schemars(extend("format" = "path"))]
    pub source: String,
    /// A file of test rows. Without it, the set's own test part is used, or else a seeded split.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "path"))]
    pub test: Option<String>,
    /// The column to predict: its name, or its number counted from 1. By default the one called
    /// `label`, `class` or `target`, or else the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Column>,
    /// Columns that are not features, such as identifiers.
    pub ignore: Vec<Column>,
    /// Columns that are fair inputs, though they seem to give the label away.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<Column>,
    /// Columns whose numbers are codes rather than amounts. Columns of words need no mention.
    pub categorical: Vec<Column>,
    /// Whether a table's first row names its columns. By default this is detected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// The kind of file.
    pub format: Format,
    /// Whether the label is a class or an amount.
    pub task: Task,
    /// Reads each row as an image of `[height, width]` or `[height, width, channels]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Vec<usize>>,
    /// How numbers are scaled, by figures from the training rows alone.
    pub scaling: Scaling,
    /// The share of rows held out for testing, when there is no test file.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub test_share: f64,
    /// Uses only this many of the source's rows, drawn by the seed before any are held out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2))]
    pub sample: Option<usize>,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            source: DIGITS.to_owned(),
            test: None,
            label: None,
            ignore: Vec::new(),
            keep: Vec::new(),
            categorical: Vec::new(),
            header: None,
            format: Format::Auto,
            task: Task::Auto,
            image: None,
            scaling: Scaling::Auto,
            test_share: 0.2,
            sample: None,
        }
    }
}

/// The kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// IDX for a folder, npz by its extension, and otherwise a table.
    Auto,
    /// A table, whatever the file is called. Its separator is detected.
    Csv,
    /// As `csv`.
    Tsv,
    /// As `csv`: Weka's format is known by its first line.
    Arff,
    /// NumPy's archive of arrays.
    Npz,
    /// A folder of image and label files, as MNIST is published.
    Idx,
    /// NSL-KDD's files as published, or their folder. The classes are `normal` and `attack`.
    NslKdd,
}

/// Whether the label is a class or an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// As an ARFF file declares. Elsewhere, words and a few whole numbers are classes, and
    /// fractions are amounts.
    Auto,
    /// Each distinct label is a class.
    Classification,
    /// The label is a number to come close to.
    Regression,
}

/// How numbers are scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scaling {
    /// `max` for images, `log` for NSL-KDD, and otherwise `standard`.
    Auto,
    /// Each column gets a mean of 0 and a standard deviation of 1.
    Standard,
    /// `standard`, after `sign(x) ln(1 + |x|)`: for counts with long tails.
    Log,
    /// Each column runs from 0 to 1.
    MinMax,
    /// All columns are divided by the largest value in any.
    Max,
    /// Numbers stay as they are.
    None,
}

impl Source {
    /// The shape that `image` asks for, checked against the values in a row.
    pub(super) fn image_shape(&self, values: usize) -> Result<Option<Shape>> {
        let Some(image) = &self.image else { return Ok(None) };
        let cause = match image[..] {
            [_, _] | [_, _, _] if file::value_count(image) != Ok(values) => {
                format!("an image of {image:?} does not fit the {values} features of a row")
            }
            [_, _] | [_, _, _] => return Ok(Shape::of_dimensions(image)),
            _ => "an image is [height, width] or [height, width, channels]".to_owned(),
        };
        Err(Error::new("image", cause))
    }

    /// Refuses the keys that only a table can honour, and any of `others` that is given, so that
    /// none is silently dropped.
    pub(super) fn refuse_table_keys(
        &self,
        what: &str,
        others: &[(&'static str, bool)],
    ) -> Result<()> {
        let table_keys = [
            ("ignore", !self.ignore.is_empty()),
            ("categorical", !self.categorical.is_empty()),
            ("header", self.header.is_some()),
        ];
        match table_keys.iter().chain(others).find(|(_, given)| *given) {
            Some((key, _)) => {
                Err(Error::new(key, format!("this `{key}` does not apply to {what}")))
            }
            None => Ok(()),
        }
    }
}
