//! Divides the rows that were read into a training set and a test set.

use rand::seq::SliceRandom;

use super::dataset::copy_rows;
use super::encoding::{Encoding, Scale};
use super::frame::{Cells, Frame, Labels};
use super::summary::Summary;
use super::{Clue, Dataset, Error, Groups, Result, Scaling, Shape, Source, Targets, quoted};

/// A data set that is ready to train on.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// The rows to learn from.
    pub train: Dataset,
    /// The rows to score on.
    pub test: Dataset,
    /// How the file's values became the model's; `None` for bytes divided by 255.
    pub encoding: Option<Encoding>,
    /// Each training row's value in the group column, if one was asked for.
    pub groups: Option<Groups>,
    /// For NSL-KDD, the attack name (or `normal`) of each training row and of each test row.
    pub attacks: Option<[Groups; 2]>,
    /// The features that give part of the label away. For NSL-KDD, their classes are the attacks.
    pub clues: Vec<Clue>,
    /// What the user should know about the files, though they could be read.
    pub warnings: Vec<String>,
    /// Whether another seed would give other rows.
    pub seeded: bool,
}

impl Frame {
    /// Holds out test rows, and encodes both parts by figures from the training rows.
    pub(super) fn split(mut self, source: &Source, seed: u64) -> Result<Split> {
        let (train, test) = self.choose_rows(source, seed)?;
        self.check_classes(&train, &test)?;
        let mut shape = source.image_shape(self.shape.size())?.unwrap_or(self.shape);
        let (targets, target) = match self.labels {
            Labels::Classes(Groups { ids, names }) => {
                (Targets::Classes { labels: ids, names }, None)
            }
            Labels::Amounts(amounts) => {
                let summary = Summary::of(train.iter().map(|&row| amounts[row as usize]));
                let scale = Scale::standard(&summary);
                self.warnings.extend(scale.lost_digits(&summary, "the label"));
                let scaled = amounts.into_iter().map(|amount| scale.apply(amount));
                (Targets::Real(scaled.collect()), Some(scale))
            }
        };
        let [train_targets, test_targets] = [&train, &test].map(|rows| targets.select(rows));

        let (sets, encoding) = match self.cells {
            Cells::Pixels(..) if !matches!(source.scaling, Scaling::Auto | Scaling::Max) => {
                return Err(Error::new("scaling", "images of bytes are always divided by 255"));
            }
            Cells::Pixels(own, held_out) => {
                let size = shape.size();
                let held_out = held_out.unwrap_or_else(|| copy_rows(&own, size, &test));
                let whole = own.len() == train.len() * size;
                let own = if whole { own } else { copy_rows(&own, size, &train) };
                let sets = [(own, train_targets), (held_out, test_targets)]
                    .map(|(pixels, targets)| Dataset::from_pixels(pixels, shape, targets));
                (sets, target.map(Encoding::of_bytes))
            }
            Cells::Values(values, features) => {
                let is_image = shape != Shape::flat(shape.size());
                let scaling = match source.scaling {
                    Scaling::Auto if is_image => Scaling::Max,
                    Scaling::Auto if self.attacks.is_some() => Scaling::Log,
                    scaling => scaling,
                };
                let encoding =
                    Encoding::fit(&values, &features, &train, scaling, target, &mut self.warnings);
                if !is_image {
                    shape = Shape::flat(encoding.width());
                } else if let Some(feature) = features.iter().find(|f| f.categories.is_some()) {
                    let cause = format!("column {} holds no pixels", quoted(&feature.name));
                    return Err(Error::new("image", cause));
                }
                super::file::value_count(&[train.len() + test.len(), shape.size()])
                    .map_err(|cause| Error::new("source", format!("once encoded, {cause}")))?;
                let [own, held_out] = encoding.apply(values, &features, [&train, &test]);
                let sets = [(own, train_targets), (held_out, test_targets)]
                    .map(|(inputs, targets)| Dataset::from_floats(inputs, shape, targets));
                (sets, Some(encoding))
            }
        };
        let [train_set, test_set] = sets;
        Ok(Split {
            train: train_set,
            test: test_set,
            encoding,
            groups: self.groups.map(|groups| groups.select(&train).compact()),
            attacks: self.attacks.map(|attacks| [attacks.select(&train), attacks.select(&test)]),
            clues: self.clues,
            warnings: self.warnings,
            seeded: self.test_from.is_none() || source.sample.is_some(),
        })
    }

    /// The training rows and the test rows, each in the order of the file.
    fn choose_rows(&self, source: &Source, seed: u64) -> Result<(Vec<u32>, Vec<u32>)> {
        let all = self.labels.rows();
        let mut rows: Vec<u32> = (0..self.test_from.unwrap_or(all) as u32).collect();
        if self.test_from.is_none() || source.sample.is_some() {
            rows.shuffle(&mut super::stream(seed, super::HOLDING_OUT));
        }
        if let Some(sample) = source.sample {
            if sample > rows.len() {
                let cause = format!("cannot draw {sample} rows from {}", rows.len());
                return Err(Error::new("sample", cause));
            }
            rows.truncate(sample);
        }
        let (mut train, mut test) = match self.test_from {
            Some(first) => (rows, (first as u32..all as u32).collect()),
            None => {
                if let Labels::Classes(classes) = &self.labels {
                    rows.sort_by_key(|&row| classes.ids[row as usize]);
                }
                evenly_spaced(rows, source.test_share, |_| true)
            }
        };
        if train.is_empty() || test.is_empty() {
            let train = train.len();
            let test = test.len();
            let cause = format!("too few rows: {train} to train on and {test} to test on");
            return Err(Error::new("source", cause));
        }
        train.sort_unstable();
        test.sort_unstable();
        Ok((train, test))
    }

    /// Warns of classes that cannot be learned, and refuses them if they are most of the test.
    fn check_classes(&mut self, train: &[u32], test: &[u32]) -> Result<()> {
        let Labels::Classes(classes) = &self.labels else { return Ok(()) };
        let names = &classes.names;
        let trained = classes.select(train).counts();
        let tested = classes.select(test).counts();
        let unseen: Vec<usize> =
            (0..names.len()).filter(|&class| trained[class] == 0 && tested[class] > 0).collect();
        let rows: usize = unseen.iter().map(|&class| tested[class]).sum();
        if let Some(&class) = unseen.first() {
            let all = test.len();
            let name = quoted(&names[class]);
            let cause =
                format!("{rows} of {all} test rows have a label that no training row has: {name}");
            if 2 * rows > all {
                return Err(Error::new("label", cause));
            }
            self.warnings.push(cause);
        } else if let Some(class) = (0..names.len()).find(|&c| trained[c] + tested[c] == 1) {
            self.warnings.push(format!("only one row has the label {}", quoted(&names[class])));
        }
        Ok(())
    }
}

/// The rows that are left, and a `share` of them picked at even steps. From rows in order of class,
/// that is the same share of each class. Where `can_spare` refuses a row, the next is picked.
pub(super) fn evenly_spaced(
    rows: Vec<u32>,
    share: f64,
    mut can_spare: impl FnMut(u32) -> bool,
) -> (Vec<u32>, Vec<u32>) {
    let mut left = Vec::new();
    let mut picked = Vec::new();
    for (seen, row) in (1..).zip(rows) {
        let due = (f64::from(seen) * share).round() as usize;
        if picked.len() < due && can_spare(row) { picked.push(row) } else { left.push(row) }
    }
    (left, picked)
}
