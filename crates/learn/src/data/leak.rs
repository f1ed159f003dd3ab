//! Finds the features that give the label away, from which a model scores well and learns nothing.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::frame::{Cells, Frame, Labels};
use super::summary::Summary;
use super::{Column, Error, Groups, Result};

/// How many rows must bear a finding out for a warning, and for a refusal. The commonest class
/// does not count, since any column agrees with a label that hardly varies.
const ROWS_TO_WARN: usize = 5;
const ROWS_TO_REFUSE: usize = 20;

/// A feature that has one value in each class, though some classes share theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct Clue {
    /// The bits of its value in each class that the source has.
    values: Vec<Option<u64>>,
    refusal: Error,
}

impl Clue {
    /// Refuses the feature if it tells the `chosen` classes from the rest, for a task that merges
    /// the classes into those two.
    pub fn check(&self, chosen: &[bool]) -> Result<()> {
        let side = |wanted: bool| -> HashSet<u64> {
            let classes = self.values.iter().zip(chosen).filter(|(_, chosen)| **chosen == wanted);
            classes.filter_map(|(value, _)| *value).collect()
        };
        if side(true).is_disjoint(&side(false)) { Err(self.refusal.clone()) } else { Ok(()) }
    }
}

/// The features to examine, as their user knows them.
pub(super) struct Suspects<'a> {
    pub path: &'a Path,
    /// Their places in a row. Those that are listed under `keep` are not among them.
    pub features: Vec<usize>,
    /// The column that a feature came from.
    pub column: &'a dyn Fn(usize) -> Column,
    /// The key that drops a column, if this kind of file has one.
    pub dropped_by: Option<&'static str>,
}

/// How a feature gives the label away.
struct Finding {
    cause: &'static str,
    /// The rows that bear it out.
    rows: usize,
}

impl Suspects<'_> {
    /// Refuses the features that give the label away, and warns of those that may.
    pub fn examine(&self, frame: &mut Frame) -> Result<()> {
        let Cells::Values(values, features) = &frame.cells else { return Ok(()) };
        let count = frame.test_from.unwrap_or(frame.labels.rows());
        let rows = Rows { values: &values[..count * features.len()], width: features.len() };
        let mut findings = Vec::new();
        match &frame.labels {
            Labels::Amounts(labels) => {
                let slack = Summary::of(labels.iter().copied()).deviation() / 1000.0;
                let found =
                    |&feature: &usize| Some((feature, copy(rows.column(feature), labels, slack)?));
                findings.extend(self.features.iter().filter_map(found));
            }
            Labels::Classes(Groups { ids, names }) => {
                let classes = Classes::new(&ids[..count], names.len());
                let mut fixed = classes.fixed_features(&rows);
                for &feature in &self.features {
                    let finding = match &features[feature].categories {
                        Some(all) => classes.category(rows.column(feature), all.len()),
                        None => classes.counter(rows.column(feature)),
                    };
                    if let Some(finding) = finding {
                        findings.push((feature, finding));
                    } else if let Some(values) = fixed.remove(&feature) {
                        let (finding, is_whole) = classes.code(&values);
                        if is_whole {
                            findings.push((feature, finding));
                        } else if finding.rows >= ROWS_TO_REFUSE {
                            let partial = [(feature, finding)];
                            let refusal = self.error(&partial, "gives");
                            frame.clues.push(Clue { values, refusal });
                            frame.warnings.push(self.error(&partial, "gives part of").message);
                        }
                    }
                }
            }
        }
        findings.retain(|(_, finding)| finding.rows >= ROWS_TO_WARN);
        if findings.iter().any(|(_, finding)| finding.rows >= ROWS_TO_REFUSE) {
            return Err(self.error(&findings, "gives"));
        }
        if !findings.is_empty() {
            frame.warnings.push(self.error(&findings, "may give").message);
        }
        Ok(())
    }

    fn error(&self, findings: &[(usize, Finding)], gives: &str) -> Error {
        let causes = findings.iter().map(|(feature, Finding { cause, .. })| {
            format!("column {} {gives} the label away, as {cause}", (self.column)(*feature))
        });
        let causes = causes.collect::<Vec<_>>().join("; ");
        let columns: Vec<_> = findings.iter().map(|own| (self.column)(own.0).to_string()).collect();
        let list = columns.join(", ");
        let drop = match self.dropped_by {
            Some(key) => format!("drop it with `{key} = [{list}]`"),
            None => "save the file without it".to_owned(),
        };
        let advice = format!("{drop}, or set `keep = [{list}]` if it is a fair input");
        Error::in_file(self.path, format!("{causes}; {advice}"))
            .about(self.dropped_by.unwrap_or("source"))
    }
}

/// The features of the source's own rows.
struct Rows<'a> {
    values: &'a [f64],
    width: usize,
}

impl Rows<'_> {
    fn column(&self, feature: usize) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.values.chunks(self.width).map(move |row| row[feature])
    }
}

/// A feature that equals a regression's label, though one may have been saved as a 32-bit float
/// and moved by up to `slack`.
fn copy(cells: impl ExactSizeIterator<Item = f64>, labels: &[f64], slack: f64) -> Option<Finding> {
    let rows = cells.len();
    let equal = cells
        .zip(labels)
        .all(|(cell, &label)| cell as f32 == label as f32 && (cell - label).abs() <= slack);
    equal.then_some(Finding { cause: "the two are equal in every row", rows })
}

/// The classes of the source's own rows.
struct Classes<'a> {
    labels: &'a [u32],
    sizes: Vec<usize>,
}

impl<'a> Classes<'a> {
    fn new(labels: &'a [u32], count: usize) -> Self {
        let mut sizes = vec![0; count];
        labels.iter().for_each(|&label| sizes[label as usize] += 1);
        Self { labels, sizes }
    }

    /// A category whose value tells the class, with at most a hundredth of the mistakes that
    /// naming the commonest class would make.
    fn category(&self, cells: impl Iterator<Item = f64> + Clone, count: usize) -> Option<Finding> {
        let rows = cells.map(|cell| cell as usize).zip(self.labels.iter().copied());
        // Boyer and Moore's vote finds each value's majority class, where it has one.
        let mut votes = vec![(0, 0_usize); count];
        for (value, label) in rows.clone() {
            let (class, lead) = &mut votes[value];
            if *lead == 0 {
                *class = label;
            }
            *lead = if *class == label { *lead + 1 } else { *lead - 1 };
        }
        let mut spare_mistakes = all_but_largest(&self.sizes) / 100;
        let mut seen = vec![false; count];
        // A value's first row agrees with itself, so only its repeats are evidence.
        let mut repeats = vec![0; self.sizes.len()];
        for (value, label) in rows {
            if votes[value].0 != label {
                spare_mistakes = spare_mistakes.checked_sub(1)?;
            } else if std::mem::replace(&mut seen[value], true) {
                repeats[label as usize] += 1;
            }
        }
        let cause = "each of its values goes with one class";
        Some(Finding { cause, rows: all_but_largest(&repeats) })
    }

    /// Whole numbers that never repeat and fill half their range, in whose order the class changes
    /// at most a quarter as often as it would by chance.
    fn counter(&self, cells: impl Iterator<Item = f64>) -> Option<Finding> {
        let count = self.labels.len() as f64;
        let mut by_number = BTreeMap::new();
        for (cell, &label) in cells.zip(self.labels) {
            if cell.fract() != 0.0 || by_number.insert(cell as i64, label).is_some() {
                return None;
            }
            let range = by_number.last_key_value()?.0.abs_diff(*by_number.first_key_value()?.0);
            if range as f64 >= 2.0 * count {
                return None;
            }
        }
        let neighbours = by_number.values().zip(by_number.values().skip(1));
        let changes = neighbours.filter(|(before, after)| before != after).count();
        let alike: f64 = self.sizes.iter().map(|&size| (size as f64 / count).powi(2)).sum();
        (4.0 * changes as f64 <= count * (1.0 - alike)).then(|| Finding {
            cause: "it numbers the rows, which come in runs of one class",
            rows: all_but_largest(&self.sizes).saturating_sub(changes),
        })
    }

    /// The features that never vary within a class, each with the bits of its value in each class.
    fn fixed_features(&self, rows: &Rows) -> BTreeMap<usize, Vec<Option<u64>>> {
        let mut firsts: Vec<Option<&[f64]>> = vec![None; self.sizes.len()];
        let mut fixed: Vec<usize> = (0..rows.width).collect();
        for (row, &label) in rows.values.chunks(rows.width).zip(self.labels) {
            let first = firsts[label as usize].get_or_insert(row);
            fixed.retain(|&feature| row[feature].to_bits() == first[feature].to_bits());
        }
        let values = |feature: usize| {
            firsts.iter().map(|first| first.map(|row| row[feature].to_bits())).collect()
        };
        fixed.into_iter().map(|feature| (feature, values(feature))).collect()
    }

    /// A feature with these values in the classes, and whether it tells every class apart.
    fn code(&self, values: &[Option<u64>]) -> (Finding, bool) {
        let mut repeats = BTreeMap::new();
        for (value, size) in values.iter().zip(&self.sizes).filter(|(value, _)| value.is_some()) {
            *repeats.entry(value).or_insert(0) += size - 1;
        }
        let is_whole = repeats.len() == values.iter().flatten().count();
        let rows = all_but_largest(&repeats.into_values().collect::<Vec<_>>());
        (Finding { cause: "it has one value in each class", rows }, is_whole)
    }
}

fn all_but_largest(counts: &[usize]) -> usize {
    counts.iter().sum::<usize>() - counts.iter().max().unwrap_or(&0)
}
