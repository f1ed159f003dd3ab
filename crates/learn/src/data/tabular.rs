//! Turns a table's cells into labels and features.

use std::path::PathBuf;

use super::cell::{MISSING, is_missing, parse_number};
use super::encoding::Feature;
use super::frame::{self, Cells, Frame, Labels};
use super::groups::Spelling;
use super::leak::Suspects;
use super::roles::Roles;
use super::table::Kind;
use super::{Column, Error, FILE_KEYS, Groups, Result, Shape, Source, Table, Task, quoted};

/// The most values that a column of categories may have.
const MAX_CATEGORIES: usize = 1000;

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
                let found = table.width;
                let width = source.width;
                let cause = format!("it has {found} columns, but the source has {width}");
                return Err(Error::in_file(&table.path, cause).about(key));
            }
        } else if table.names != source.names {
            for &column in roles.features.iter().chain([&roles.label]) {
                let name = Column::Name(source.names[column].clone());
                columns[column] = table.column(&name).map_err(|error| error.about(key))?;
            }
        }
        let label = columns[roles.label];
        let numeric = source.holds_numbers(roles.label);
        let is_infinite =
            |cell| parse_number(cell, table.decimal_comma).is_some_and(f64::is_infinite);
        let labelled = |&row: &usize| {
            let cell = table.category(row, label);
            cell != MISSING && !(numeric && is_infinite(cell))
        };
        let rows: Vec<usize> = (0..table.len()).filter(labelled).collect();
        if rows.is_empty() {
            let cause = "this is the label, but it is empty in every row";
            return Err(table.error(0, label, cause).about("label"));
        }
        Ok(Self { table, key, rows, columns })
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &'a str> {
        self.rows.iter().map(move |&row| self.table.category(row, self.columns[column]))
    }

    /// A cell's value, which is NaN if it is missing, and whether it was infinite.
    fn number(&self, row: usize, column: usize) -> Result<(f64, bool)> {
        let column = self.columns[column];
        let number = self.table.any_number(row, column).map_err(|error| error.about(self.key))?;
        let value = frame::feature_value(number)
            .map_err(|cause| self.table.error(row, column, cause).about(self.key))?;
        Ok((value, number.is_infinite()))
    }

    /// What the user should know of the rows that were left out.
    fn unlabelled(&self, label: usize) -> Option<String> {
        let count = Some(self.table.len() - self.rows.len()).filter(|&count| count > 0)?;
        let first = self.rows.iter().enumerate().take_while(|(index, row)| index == *row).count();
        let mut cause = format!("rows without a label are left out ({count} in all)");
        match self.table.text(first, self.columns[label]) {
            "" => {}
            mark => cause += &format!("; {} counts as none", quoted(mark)),
        }
        Some(self.table.error(first, self.columns[label], cause).message)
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

    let mut warnings: Vec<_> = tables.iter().flat_map(Table::warnings).cloned().collect();
    warnings.extend_from_slice(&roles.warnings);
    warnings.extend(parts.iter().filter_map(|part| part.unlabelled(roles.label)));

    let categories = roles.features.iter().map(|&column| {
        let listed = roles.categorical.contains(&column);
        (listed || !table.holds_numbers(column))
            .then(|| category(&parts, column, listed))
            .transpose()
    });
    let categories = categories.collect::<Result<Vec<_>>>()?;
    let values = values(&parts, &roles.features, &categories, &mut warnings)?;
    let features = roles.features.iter().zip(categories).map(|(&column, category)| Feature {
        name: table.names.get(column).cloned().unwrap_or_else(|| (column + 1).to_string()),
        categories: category.map(|category| category.names),
    });

    let cells = Cells::Values(values, features.collect());
    let labels = labels(&parts, &roles, source.task)?;
    let mut frame = Frame::new(cells, Shape::flat(roles.features.len()), labels);
    frame.test_from = (parts.len() > 1).then(|| parts[0].rows.len());
    frame.groups = roles.group.map(|column| names(&parts[..1], column));
    frame.warnings = warnings;

    let features = roles.features.iter().enumerate();
    let unkept = features.filter(|(_, column)| !roles.kept.contains(column));
    let suspects = Suspects {
        path: &table.path,
        features: unkept.map(|(feature, _)| feature).collect(),
        column: &|feature| table.describe(roles.features[feature]),
        dropped_by: Some("ignore"),
    };
    suspects.examine(&mut frame)?;
    Ok(frame)
}

/// The `features` of every row, one row after another.
fn values(
    parts: &[Part],
    features: &[usize],
    categories: &[Option<Groups>],
    warnings: &mut Vec<String>,
) -> Result<Vec<f64>> {
    let advise = |mut error: Error| {
        error.message += "; mend it, or list the column under `ignore`, \
                          or under `categorical` if it holds a few codes";
        error
    };
    let rows = parts.iter().flat_map(|part| part.rows.iter().map(move |&row| (part, row)));
    let mut values = Vec::with_capacity(rows.clone().count() * features.len());
    let mut first_infinity = None;
    let mut infinities = 0;
    for (index, (part, row)) in rows.enumerate() {
        for (&column, category) in features.iter().zip(categories) {
            let (value, is_infinite) = match category {
                Some(category) => (f64::from(category.ids[index]), false),
                None => part.number(row, column).map_err(advise)?,
            };
            if is_infinite {
                first_infinity.get_or_insert((part, row, column));
                infinities += 1;
            }
            values.push(value);
        }
    }
    if let Some((part, row, column)) = first_infinity {
        let cause = frame::infinities(infinities);
        warnings.push(part.table.error(row, part.columns[column], cause).message);
    }
    Ok(values)
}

fn names(parts: &[Part], column: usize) -> Groups {
    let spelling = if parts[0].table.declares_words(column) {
        Spelling::Exact
    } else {
        Spelling::Loose { decimal_comma: parts.iter().any(|part| part.table.decimal_comma) }
    };
    Groups::by(parts.iter().flat_map(|part| part.cells(column)), spelling)
}

/// A column of categories, unless it looks like identifiers, dates or misspelt numbers.
/// `listed` says whether the user has it under `categorical`.
fn category(parts: &[Part], column: usize, listed: bool) -> Result<Groups> {
    let kind = parts[0].table.declared.get(column);
    if kind == Some(&Kind::Date) && !listed {
        let cause =
            "dates are not read as numbers; list the column under `ignore` or `categorical`";
        return Err(parts[0].table.error(0, column, cause).about("ignore"));
    }
    let declared = listed || kind == Some(&Kind::Nominal);
    let groups = names(parts, column);
    let count = groups.names.len();
    let rows = groups.ids.len();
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

fn labels(parts: &[Part], roles: &Roles, task: Task) -> Result<Labels> {
    let table = parts[0].table;
    let label = roles.label;
    let task = match task {
        Task::Auto if roles.categorical.contains(&label) => Task::Classification,
        Task::Auto if table.declared.get(label) == Some(&Kind::Number) => Task::Regression,
        task => task,
    };
    let numeric = task == Task::Regression || task == Task::Auto && table.holds_numbers(label);
    let rows = parts.iter().flat_map(|part| part.rows.iter().map(move |&row| (part, row)));
    let numbers = rows.map(|(part, row)| match part.number(row, label)? {
        (number, _) if number.is_nan() => Err(part
            .table
            .error(row, part.columns[label], "the label is no number")
            .about(part.key)),
        (number, _) => Ok(number),
    });
    let numbers = numeric.then(|| numbers.collect::<Result<Vec<f64>>>()).transpose();
    let numbers = numbers.map_err(|mut error| {
        if task == Task::Auto {
            error.message += "; mend it, or set task to \"classification\"";
        }
        error
    })?;
    let column = format!("column {} of {}", table.describe(label), table.path.display());
    frame::labels(numbers, || names(parts, label), task, &column)
}
