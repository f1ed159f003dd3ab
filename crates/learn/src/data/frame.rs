//! What every reader yields.

use super::encoding::Feature;
use super::{Clue, Error, Groups, Result, Shape, Targets, Task, quoted};

/// The most classes that a label may have.
const MAX_CLASSES: usize = 10_000;

/// Past this many distinct whole numbers, a label could as well be an amount as a class.
const MAX_GUESSED_CLASSES: usize = 100;

/// The features of every row.
pub(super) enum Cells {
    /// The source's own rows, then the test file's.
    Pixels(Vec<u8>, Option<Vec<u8>>),
    /// One row after another. NaN is a missing number, and a category is held as its index.
    Values(Vec<f32>, Vec<Feature>),
}

impl Cells {
    pub fn unnamed(values: Vec<f32>, shape: Shape) -> Self {
        let feature = |number: usize| Feature { name: number.to_string(), categories: None };
        Self::Values(values, (1..=shape.size()).map(feature).collect())
    }
}

/// All rows as they were read: the source's, then any test file's.
pub(super) struct Frame {
    pub cells: Cells,
    pub shape: Shape,
    pub targets: Targets,
    /// The first row that came from a test file.
    pub test_from: Option<usize>,
    pub groups: Option<Groups>,
    pub attacks: Option<Groups>,
    pub clues: Vec<Clue>,
    pub warnings: Vec<String>,
}

impl Frame {
    pub fn new(cells: Cells, shape: Shape, targets: Targets) -> Self {
        Self {
            cells,
            shape,
            targets,
            test_from: None,
            groups: None,
            attacks: None,
            clues: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// Turns a number into a feature's value, in which an infinity counts as missing.
pub(super) fn feature_value(number: f64) -> std::result::Result<f32, &'static str> {
    match number as f32 {
        _ if number.is_infinite() => Ok(f32::NAN),
        value if value.is_infinite() => Err("the number is too large"),
        value => Ok(value),
    }
}

/// What to tell a user whose features hold `count` infinities.
pub(super) fn infinities(count: usize) -> String {
    format!("infinities are read as missing values ({count} in all)")
}

/// Decides whether labels are classes or amounts. `numbers` are their values, if all have one.
pub(super) fn targets(
    numbers: Option<Vec<f32>>,
    classes: impl FnOnce() -> Groups,
    task: Task,
    column: &str,
) -> Result<Targets> {
    let numeric = numbers.is_some();
    match (task, numbers) {
        (Task::Regression, Some(numbers)) => return Ok(Targets::Real(numbers)),
        (Task::Regression, None) => {
            return Err(Error::new("task", format!("regression needs numbers in {column}")));
        }
        (Task::Auto, Some(numbers)) if numbers.iter().any(|number| number.fract() != 0.0) => {
            return Ok(Targets::Real(numbers));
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
    Ok(Targets::Classes { labels: ids, names })
}
