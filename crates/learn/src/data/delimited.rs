//! Parses CSV and its relatives as people save them: any separator, with or without a header,
//! below a title.

use super::cell::{could_group_thousands, is_missing, parse_number};
use super::records::{BadQuote, Record, Records};
use super::{Error, Result, Table};

/// The rows from which a file's layout is judged.
const SAMPLE: usize = 200;

impl Record<'_> {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", AsRef::as_ref)
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(AsRef::as_ref)
    }

    /// The number of cells up to the last that holds anything.
    fn extent(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |i| i + 1)
    }

    /// Whether this looks like a title or an export note above a table of `width` columns.
    fn is_note(&self, width: usize) -> bool {
        let filled = self.cells().filter(|cell| !cell.is_empty()).count();
        is_word(self.cell(0)) && (2 * filled <= width || filled <= 2 && self.cells.len() != width)
    }

    /// Whether this spans lines that would each be a row but for the quotes, as when two are stray.
    fn joins_rows(&self, separator: u8) -> bool {
        let is_row = |line: &str| line.split(char::from(separator)).count() == self.cells.len();
        self.text.contains('\n') && self.text.split('\n').all(is_row)
    }
}

pub(super) fn parse(text: &str, header: Option<bool>, table: &mut Table) -> Result<()> {
    let separator = separator(text);
    let path = table.path.clone();
    let refuse = |BadQuote { line, cause }| {
        let advice = "to have a quote in a cell, double it and put the whole cell in quotes";
        Error::on_line(&path, line, format!("{cause}; {advice}"))
    };
    let mut rows = rows(text, separator).map(|row| row.map_err(refuse));
    let sample: Vec<Record> = rows.by_ref().take(SAMPLE).collect::<Result<_>>()?;
    let (cells, _) = usual_width(&sample);
    let notes = sample.iter().take_while(|row| row.is_note(cells) || row.cell(0) == "sep=").count();
    let body = &sample[notes..];
    let has_header = !body.is_empty() && header.unwrap_or_else(|| starts_with_header(body));
    let first = if has_header {
        notes + 1
    } else {
        // With no header below it, a sparse row of the right width is data.
        sample[..notes].iter().take_while(|row| row.cells.len() != cells).count()
    };

    let has_names = has_header && body[0].cells().any(is_word);
    if has_header && !has_names && header.is_none() {
        let cause = "this row counts from 0, so it is taken for a header; set `header` to choose";
        table.warnings.push(Error::on_line(&path, body[0].line, cause).message);
    } else if !has_header && let Some(note) = sample[..first].last() {
        let cause = "all down to here is taken for a title and left out, as it has too few cells";
        table.warnings.push(Error::on_line(&path, note.line, cause).message);
    }

    table.width = cells;
    if has_header {
        table.width = body[0].cells.len();
        table.names = body[0].cells().map(str::to_owned).collect();
    }
    table.decimal_comma = has_decimal_commas(&sample[first..], separator);
    // A separator at the end of every line makes no column.
    let used = body.iter().map(Record::extent).max().unwrap_or(0);
    if has_header && used < table.width {
        table.width = used;
        table.names.truncate(used);
    } else if used + 1 == table.width {
        table.width = used;
    }

    let mut joined = None;
    for row in sample.into_iter().skip(first).map(Ok).chain(rows) {
        let row = row?;
        if row.cells.len() < table.width || row.extent() > table.width {
            let found = row.cells.len();
            let cause =
                format!("this row has {found} cells, but the table has {} columns", table.width);
            return Err(Error::on_line(&path, row.line, cause));
        }
        joined = joined.or_else(|| row.joins_rows(separator).then_some(row.line));
        // Files that were joined end to end repeat their header.
        if !(has_names && row.cells().take(table.width).eq(table.names.iter().map(String::as_str)))
        {
            table.push(row.line, row.cells())?;
        }
    }
    let cause =
        "a quote here makes one cell of lines that look like rows; remove it if it is stray";
    table.warnings.extend(joined.map(|line| Error::on_line(&path, line, cause).message));
    Ok(())
}

/// The rows that hold anything but Markdown's fence.
fn rows(
    text: &str,
    separator: u8,
) -> impl Iterator<Item = std::result::Result<Record<'_>, BadQuote>> {
    let is_blank = |row: &Record| row.extent() <= usize::from(row.cell(0).starts_with("```"));
    Records::new(text, separator).filter(move |row| !row.as_ref().is_ok_and(is_blank))
}

/// The separator that splits the most rows alike. A comma loses ties, as it also marks decimals.
fn separator(text: &str) -> u8 {
    let agreement = |&separator: &u8| {
        let sample: Vec<Record> = rows(text, separator).take(SAMPLE).flatten().collect();
        let (width, count) = usual_width(&sample);
        if width > 1 { count } else { 0 }
    };
    let best = [b',', b'|', b';', b'\t'].into_iter().max_by_key(agreement);
    best.filter(|best| agreement(best) > 0).unwrap_or(b' ')
}

/// The commonest number of cells, and how many rows have it.
fn usual_width(rows: &[Record]) -> (usize, usize) {
    let count = |width| rows.iter().filter(|row| row.cells.len() == width).count();
    let widths = rows.iter().map(|row| (row.cells.len(), count(row.cells.len())));
    widths.max_by_key(|&(width, count)| (count, width)).unwrap_or((0, 0))
}

fn is_number(cell: &str) -> bool {
    parse_number(cell, false).or_else(|| parse_number(cell, true)).is_some()
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell)
}

fn starts_with_header(rows: &[Record]) -> bool {
    let first = &rows[0];
    let rest = &rows[1..];
    let columns = 0..first.cells.len();
    let count =
        |column, test: fn(&str) -> bool| rest.iter().filter(|r| test(r.cell(column))).count();
    let is_numeric = |&column: &usize| count(column, is_number) > 4 * count(column, is_word);
    // An empty cell above numbers could be a missing value or a missing name.
    let telling = columns.clone().filter(|&column| !is_missing(first.cell(column)));
    let numeric: Vec<usize> = telling.filter(is_numeric).collect();
    if numeric.is_empty() {
        let recurs =
            |c| !first.cell(c).is_empty() && rest.iter().any(|r| r.cell(c) == first.cell(c));
        return !first.cells().any(is_number) && !columns.into_iter().any(recurs);
    }
    let named = numeric.iter().filter(|&&column| is_word(first.cell(column))).count();
    let valued = numeric.iter().filter(|&&column| is_number(first.cell(column))).count();
    // Data frames without names number their columns from 0.
    let numbers = first.cells().filter(|cell| is_number(cell));
    let counts_up = valued >= 4 && numbers.enumerate().all(|(i, cell)| cell.parse() == Ok(i));
    named > 0 && named >= valued || counts_up
}

fn has_decimal_commas(rows: &[Record], separator: u8) -> bool {
    let numbers_with = |mark: char| {
        let cells = rows.iter().flat_map(Record::cells).filter(move |cell| cell.contains(mark));
        cells.filter(move |cell| parse_number(cell, mark == ',').is_some())
    };
    let is_certain = |mark| numbers_with(mark).any(|cell| !could_group_thousands(cell, mark));
    // Semicolons go with decimal commas, unless the file shows that it has decimal points.
    is_certain(',') || separator == b';' && numbers_with(',').next().is_some() && !is_certain('.')
}
