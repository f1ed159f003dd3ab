//! Finds the label and the features among a table's columns.

use std::path::PathBuf;

use super::cell::{is_missing, parse_number};
use super::encoding::Feature;
use super::frame::{self, Cells, Frame};
use super::{
    Column, Error, FILE_KEYS, Groups, Result, Shape, Source, Table, Targets, Task, quoted,
};

/// The most values that a column of categories may have.
const MAX_CATEGORIES: usize = 1000;

/// What a label is called when the user need not point it out.
const LABEL_NAMES: &[&str] = &["label", "class", "target"];

pub(super) fn read(paths: &[PathBuf], source: &Source, group: Option<&Column>) -> Result<Frame> {
    assemble(&tables(paths, source.header)?, source, group, &[])
}

/// The source's table, then any test file's.
pub(super) fn tables(paths: &[PathBuf], header: Option<bool>) -> Result<Vec<Table>> {
    let read = |(path, key): (&PathBuf, _)| {
        Table::read_with_header(path, header).map_err(|error| error.about(key))
    };
    paths.iter().zip(FILE_KEYS).map(read).collect()
}

/// One file's labelled rows, with its columns matched to the source's.
struct Part<'a> {
    table: &'a Table,
    key: &'static str,
    rows: Vec<usize>,
    /// Where each of the source's columns is in this file; only those in use mean anything.
    columns: Vec<usize>,
}

impl<'a> Part<'a> {
    fn new(table: &'a Table, key: &'static str, source: &Table, roles: &Roles) -> Result<Self> {
        let mut columns: Vec<usize> = (0..source.width).collect();
        if table.names.is_empty() || source.names.is_empty() {
            if table.width != source.width {
                let (found, width) = (table.width, source.width);
                let cause = format!("it has {found} columns, but the source has {width}");
                return Err(Error::in_file(&table.path, cause).about(key));
            }
        } else if table.names != source.names {
            for &column in roles.features.iter().chain([&roles.label]) {
                columns[column] =
                    table.column(&source.describe(column)).map_err(|e| e.about(key))?;
            }
        }
        let labelled = |&row: &usize| !is_missing(table.text(row, columns[roles.label]));
        let rows: Vec<usize> = (0..table.len()).filter(labelled).collect();
        if rows.is_empty() {
            let cause = "this is the label, but it is empty in every row";
            return Err(table.error(0, columns[roles.label], cause).about("label"));
        }
        Ok(Self { table, key, rows, columns })
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &'a str> {
        self.rows.iter().map(move |&row| self.table.text(row, self.columns[column]))
    }

    /// A cell's number, or NaN if it is missing.
    fn number(&self, row: usize, column: usize) -> Result<f32> {
        let column = self.columns[column];
        match self.table.optional_number(row, column).map_err(|error| error.about(self.key))? {
            Some(number) if (number as f32).is_finite() => Ok(number as f32),
            Some(_) => {
                Err(self.table.error(row, column, "the number is too large").about(self.key))
            }
            None => Ok(f32::NAN),
        }
    }

    /// Whether the column is meant to hold numbers: a few words among them are mistakes.
    fn is_numeric(&self, column: usize) -> bool {
        let cells = self.cells(column).filter(|cell| !is_missing(cell)).take(1000);
        let vote =
            |cell| if parse_number(cell, self.table.decimal_comma).is_some() { 1 } else { -1 };
        !self.table.nominal.contains(&column) && cells.map(vote).sum::<i32>() >= 0
    }
}

/// What the source's columns are for.
struct Roles {
    label: usize,
    group: Option<usize>,
    features: Vec<usize>,
    categorical: Vec<usize>,
}

impl Roles {
    fn new(
        table: &Table,
        source: &Source,
        group: Option<&Column>,
        unused: &[usize],
    ) -> Result<Self> {
        let find = |column: &Column, key| table.column(column).map_err(|error| error.about(key));
        let find_all = |columns: &[Column], key| -> Result<Vec<usize>> {
            columns.iter().map(|column| find(column, key)).collect()
        };
        let group = group.map(|column| find(column, "partition")).transpose()?;
        let mut unused = [unused, &find_all(&source.ignore, "ignore")?, group.as_slice()].concat();
        // Data frames are saved with their row numbers in a first column that has no name.
        if table.names.first().is_some_and(|name| name.is_empty() || name == "Unnamed: 0") {
            unused.push(0);
        }
        let mut features: Vec<usize> = (0..table.width).filter(|c| !unused.contains(c)).collect();
        let label = match &source.label {
            Some(column) => Some(find(column, "label")?),
            None => (table.find(LABEL_NAMES).filter(|c| features.contains(c)))
                .or(features.last().copied()),
        };
        features.retain(|&column| Some(column) != label);
        let Some(label) = label.filter(|_| !features.is_empty()) else {
            let cause = "a label and at least one more column are needed";
            return Err(Error::in_file(&table.path, cause));
        };
        let categorical = find_all(&source.categorical, "categorical")?;
        Ok(Self { label, group, features, categorical })
    }
}

/// The rows of all `tables` as one frame, without the `unused` columns.
pub(super) fn assemble(
    tables: &[Table],
    source: &Source,
    group: Option<&Column>,
    unused: &[usize],
) -> Result<Frame> {
    let table = &tables[0];
    let roles = Roles::new(table, source, group, unused)?;
    let parts = tables.iter().zip(FILE_KEYS).map(|(own, key)| Part::new(own, key, table, &roles));
    let parts = parts.collect::<Result<Vec<_>>>()?;

    let mut categories = Vec::new();
    for &column in &roles.features {
        let declared = roles.categorical.contains(&column) || table.nominal.contains(&column);
        let numeric = !declared && parts[0].is_numeric(column);
        categories.push((!numeric).then(|| category(&parts, column, declared)).transpose()?);
    }
    let rows = parts.iter().flat_map(|part| part.rows.iter().map(move |&row| (part, row)));
    let mut values = Vec::with_capacity(rows.clone().count() * categories.len());
    for (index, (part, row)) in rows.enumerate() {
        for (&column, category) in roles.features.iter().zip(&categories) {
            values.push(match category {
                Some(category) => category.ids[index] as f32,
                None => part.number(row, column).map_err(|mut error| {
                    error.message +=
                        "; mend it, or list the column under `categorical` or `ignore`";
                    error
                })?,
            });
        }
    }
    let features = roles.features.iter().zip(categories).map(|(&column, category)| Feature {
        name: table.names.get(column).cloned().unwrap_or_else(|| (column + 1).to_string()),
        categories: category.map(|category| category.names),
    });

    let cells = Cells::Values(values, features.collect());
    let targets = targets(&parts, roles.label, source.task)?;
    let mut frame = Frame::new(cells, Shape::flat(roles.features.len()), targets);
    frame.test_from = (parts.len() > 1).then(|| parts[0].rows.len());
    frame.groups = roles.group.map(|column| Groups::of(parts[0].cells(column)));
    let unnamed = source.label.is_none() && table.find(LABEL_NAMES) != Some(roles.label);
    if unnamed && !table.names.is_empty() {
        let column = table.describe(roles.label);
        let cause = format!("predicting the last column, {column}; set `label` to choose");
        frame.warnings.push(Error::in_file(&table.path, cause).message);
    }
    for part in parts.iter().filter(|part| part.rows.len() < part.table.len()) {
        let first = part.rows.iter().enumerate().take_while(|(index, row)| index == *row).count();
        let count = part.table.len() - part.rows.len();
        let cause = format!("rows without a label are left out ({count} in all)");
        frame.warnings.push(part.table.error(first, part.columns[roles.label], cause).message);
    }
    Ok(frame)
}

fn names(parts: &[Part], column: usize) -> Groups {
    Groups::of(parts.iter().flat_map(|part| part.cells(column)))
}

/// A column of categories, unless it looks like identifiers, dates or misspelt numbers.
fn category(parts: &[Part], column: usize, declared: bool) -> Result<Groups> {
    let groups = names(parts, column);
    let (count, rows) = (groups.names.len(), groups.ids.len());
    if count <= MAX_CATEGORIES && (declared || count <= 20 || 2 * count <= rows) {
        return Ok(groups);
    }
    let Part { table, rows, .. } = &parts[0];
    let is_word = |cell| !is_missing(cell) && parse_number(cell, table.decimal_comma).is_none();
    let row = rows[parts[0].cells(column).position(is_word).unwrap_or(0)];
    let cause = format!(
        "{} is not a plain number, and the column has too many different values ({count}) to be \
         categories; list it under `ignore`",
        quoted(table.text(row, column)),
    );
    Err(table.error(row, column, cause).about("ignore"))
}

fn targets(parts: &[Part], label: usize, task: Task) -> Result<Targets> {
    let numeric = task == Task::Regression || task == Task::Auto && parts[0].is_numeric(label);
    let numbers =
        parts.iter().flat_map(|part| part.rows.iter().map(|&row| part.number(row, label)));
    let numbers = numeric.then(|| numbers.collect::<Result<Vec<f32>>>()).transpose();
    let numbers = numbers.map_err(|mut error| {
        if task == Task::Auto {
            error.message += "; mend it, or set task to \"classification\"";
        }
        error
    })?;
    let table = parts[0].table;
    let column = format!("column {} of {}", table.describe(label), table.path.display());
    frame::targets(numbers, || names(parts, label), task, &column)
}
