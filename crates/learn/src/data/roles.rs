//! Decides what each of a table's columns is for.

use super::{Column, Error, Result, Source, Table, Task};

/// What a label is called when the user need not point it out.
const LABEL_NAMES: [&str; 3] = ["label", "class", "target"];

pub(super) struct Roles {
    pub label: usize,
    pub group: Option<usize>,
    pub features: Vec<usize>,
    pub categorical: Vec<usize>,
    pub kept: Vec<usize>,
    /// The guesses that were made.
    pub warnings: Vec<String>,
}

impl Roles {
    pub fn new(
        table: &Table,
        source: &Source,
        group: Option<&Column>,
        unused: &[usize],
    ) -> Result<Self> {
        let find = |column: &Column, key| table.column(column).map_err(|error| error.about(key));
        let find_all = |columns: &[Column], key| -> Result<Vec<usize>> {
            columns.iter().map(|column| find(column, key)).collect()
        };
        let label = source.label.as_ref().map(|column| find(column, "label")).transpose()?;
        let group = group.map(|column| find(column, "partition")).transpose()?;
        let ignored = find_all(&source.ignore, "ignore")?;
        let categorical = find_all(&source.categorical, "categorical")?;
        let kept = find_all(&source.keep, "keep")?;
        if let Some(&both) = kept.iter().find(|column| ignored.contains(column)) {
            let cause = format!("column {} is listed under `ignore` too", table.describe(both));
            return Err(Error::new("keep", cause));
        }

        let mut warnings = Vec::new();
        let mut unused = [unused, &ignored, group.as_slice(), label.as_slice()].concat();
        if table.has_index() && !unused.contains(&0) && !kept.contains(&0) {
            unused.push(0);
            let is_count = |row| table.text(row, 0).parse::<u64>().is_ok();
            if let Some(row) = (0..table.len()).find(|&row| !is_count(row)) {
                let cause = "a first column with no name is left out; \
                             list it under `keep` to use it, or under `ignore`";
                warnings.push(table.error(row, 0, cause).message);
            }
        }
        let mut features: Vec<usize> = (0..table.width).filter(|c| !unused.contains(c)).collect();
        if features.len() + usize::from(label.is_some()) < 2 {
            let cause = "a label and at least one more column are needed";
            return Err(Error::in_file(&table.path, cause));
        }
        let label = match label {
            Some(label) => label,
            None => {
                let (label, guess) = usual_label(table, &features, &categorical, source.task)?;
                warnings.extend(guess.map(|cause| Error::in_file(&table.path, cause).message));
                label
            }
        };
        features.retain(|&column| column != label);
        Ok(Self { label, group, features, categorical, kept, warnings })
    }
}

/// The label among `columns` when the user names none, and what was guessed to find it.
fn usual_label(
    table: &Table,
    columns: &[usize],
    categorical: &[usize],
    task: Task,
) -> Result<(usize, Option<String>)> {
    let named = LABEL_NAMES.iter().flat_map(|name| table.called(name));
    let mut named = named.filter(|column| columns.contains(column));
    if let Some(label) = named.next() {
        let guess = named.next().map(|other| {
            let [label, other] = [label, other].map(|column| table.describe(column));
            format!("predicting column {label}, not {other}; set `label` to choose")
        });
        return Ok((label, guess));
    }
    let last = columns[columns.len() - 1];
    let may_be_classes =
        |column: &&usize| !categorical.contains(column) && !table.holds_numbers(**column);
    if table.names.is_empty()
        && task != Task::Regression
        && table.holds_numbers(last)
        && let Some(&words) = columns.iter().rfind(may_be_classes)
    {
        let [words, last] = [words, last].map(|column| table.describe(column));
        let cause = format!(
            "there is no header, and the label could be column {words}, which holds words, or \
             column {last}, which is last; set `label = {words}` or `label = {last}`"
        );
        return Err(Error::in_file(&table.path, cause).about("label"));
    }
    let column = table.describe(last);
    Ok((last, Some(format!("predicting the last column, {column}; set `label` to choose"))))
}
