//! What every reader yields.

use super::encoding::Feature;
use super::{Clue, Error, Groups, Result, Shape, Task, quoted};

/// The most classes that a label may have.
const MAX_CLASSES: usize = 10_000;

/// Past this many distinct whole numbers, a label could as well be an amount as a class.
const MAX_GUESSED_CLASSES: usize = 100;

/// The features of every row.
pub(super) enum Cells {
    /// The source's own rows, then the test file's.
    Pixels(Vec<u8>, Option<Vec<u8>>),
    /// One row after another. NaN is a missing number, and a category is held as its index.
    /// Numbers stay this wide until they are scaled, or a clock time would lose its seconds.
    Values(Vec<f64>, Vec<Feature>),
}

impl Cells {
    pub fn unnamed(values: Vec<f64>, shape: Shape) -> Self {
        let feature = |number: usize| Feature { name: number.to_string(), categories: None };
        Self::Values(values, (1..=shape.size()).map(feature).collect())
    }
}

/// The label of every row, before any scaling.
pub(super) enum Labels {
    Classes(Groups),
    Amounts(Vec<f64>),
}

impl Labels {
    pub fn rows(&self) -> usize {
        match self {
            Self::Classes(classes) => classes.ids.len(),
            Self::Amounts(amounts) => amounts.len(),
        }
    }
}

/// All rows as they were read: the source's, then any test file's.
pub(super) struct Frame {
    pub cells: Cells,
    pub shape: Shape,
    pub labels: Labels,
    /// The first row that came from a test file.
    pub test_from: Option<usize>,
    pub groups: Option<Groups>,
    pub attacks: Option<Groups>,
    pub clues: Vec<Clue>,
    pub warnings: Vec<String>,
}

impl Frame {
    pub fn new(cells: Cells, shape: Shape, labels: Labels) -> Self {
        Self {
            cells,
            shape,
            labels,
            test_from: None,
            groups: None,
            attacks: None,
            clues: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// Turns a number into a feature's value, in which an infinity counts as missing.
pub(super) fn feature_value(number: f64) -> std::result::Result<f64, &'static str> {
    match number {
        _ if number.is_infinite() => Ok(f64::NAN),
        _ if (number as f32).is_infinite() => Err("the number is too large"),
        _ => Ok(number),
    }
}

/// What to tell a user whose features hold `count` infinities.
pub(super) fn infinities(count: usize) -> String {
    format!("infinities are read as missing values ({count} in all)")
}

/// Decides whether labels are classes or amounts. `numbers` are their values, if all have one.
pub(super) fn labels(
    numbers: Option<Vec<f64>>,
    classes: impl FnOnce() -> Groups,
    task: Task,
    column: &str,
) -> Result<Labels> {
    let numeric = numbers.is_some();
    match (task, numbers) {
        (Task::Regression, Some(numbers)) => return Ok(Labels::Amounts(numbers)),
        (Task::Regression, None) => {
            return Err(Error::new("task", format!("regression needs numbers in {column}")));
        }
        (Task::Auto, Some(numbers)) if numbers.iter().any(|number| number.fract() != 0.0) => {
            return Ok(Labels::Amounts(numbers));
        }
        _ => {}
    }
    let Groups { ids, names } = classes();
    let count = names.len();
    if task == Task::Auto && numeric && count > MAX_GUESSED_CLASSES {
        let cause = format!(
            "{column} holds {count} different whole numbers; \
             set task to \"regression\" or \"classification\""
        );
        return Err(Error::new("task", cause));
    }
    if let [only] = &names[..] {
        return Err(Error::new("label", format!("every row has {} in {column}", quoted(only))));
    }
    if count > MAX_CLASSES {
        let cause = format!("{column} holds {count} classes, past the limit of {MAX_CLASSES}");
        return Err(Error::new("label", cause));
    }
    Ok(Labels::Classes(Groups { ids, names }))
}
