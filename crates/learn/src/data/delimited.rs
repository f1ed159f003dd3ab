//! Parses CSV and its relatives as people save them: any separator, with or without a header,
//! below a title.

use super::cell::{could_group_thousands, is_missing, parse_number};
use super::{Error, Result, Table};

/// The rows from which a file's layout is judged.
const SAMPLE: usize = 200;

struct Row {
    line: u32,
    cells: csv::StringRecord,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim)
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
}

pub(super) fn parse(text: &str, header: Option<bool>, table: &mut Table) -> Result<()> {
    let separator = separator(text);
    let mut rows = rows(text, separator);
    let sample: Vec<Row> = rows.by_ref().take(SAMPLE).collect();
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

    table.width = cells;
    if has_header {
        table.width = body[0].cells.len();
        table.names = body[0].cells().map(str::to_owned).collect();
    }
    table.decimal_comma = has_decimal_commas(&sample[first..], separator);
    // A separator at the end of every line makes no column.
    let used = body.iter().map(Row::extent).max().unwrap_or(0);
    if has_header && used < table.width {
        table.width = used;
        table.names.truncate(used);
    } else if used + 1 == table.width {
        table.width = used;
    }

    for row in sample.into_iter().skip(first).chain(rows) {
        if row.cells.len() < table.width || row.extent() > table.width {
            let (found, width) = (row.cells.len(), table.width);
            let cause = format!("this row has {found} cells, but the table has {width} columns");
            return Err(Error::on_line(&table.path, row.line, cause));
        }
        if !row.cells().take(table.width).eq(table.names.iter().map(String::as_str)) {
            table.push(row.line, row.cells());
        }
    }
    Ok(())
}

/// The rows that hold anything.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    let (mut counted, mut line) = (0, 1);
    // A flexible reader of valid UTF-8 in memory has no way to fail.
    let records = builder.from_reader(text.as_bytes()).into_records().map_while(|row| row.ok());
    records.filter_map(move |mut cells| {
        let position = cells.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[position..].trim_start_matches('\n').len();
        line += text[counted..start].bytes().filter(|&byte| byte == b'\n').count() as u32;
        counted = start;
        if separator == b' ' {
            cells = cells.iter().filter(|cell| !cell.is_empty()).collect();
        }
        let row = Row { line, cells };
        (row.extent() > 0 && !row.cell(0).starts_with("```")).then_some(row)
    })
}

/// The separator that splits the most rows alike. A comma loses ties, as it also marks decimals.
fn separator(text: &str) -> u8 {
    let agreement = |&separator: &u8| {
        let sample: Vec<Row> = rows(text, separator).take(SAMPLE).collect();
        let (width, count) = usual_width(&sample);
        if width > 1 { count } else { 0 }
    };
    let best = [b',', b'|', b';', b'\t'].into_iter().max_by_key(agreement);
    best.filter(|best| agreement(best) > 0).unwrap_or(b' ')
}

/// The commonest number of cells, and how many rows have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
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

fn starts_with_header(rows: &[Row]) -> bool {
    let (first, rest) = (&rows[0], &rows[1..]);
    let columns = 0..first.cells.len();
    let count =
        |column, test: fn(&str) -> bool| rest.iter().filter(|r| test(r.cell(column))).count();
    let numeric: Vec<usize> =
        columns.clone().filter(|&c| count(c, is_number) > 4 * count(c, is_word)).collect();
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

fn has_decimal_commas(rows: &[Row], separator: u8) -> bool {
    rows.iter().flat_map(Row::cells).any(|cell| {
        let certain = separator == b';' || !could_group_thousands(cell, ',');
        cell.contains(',') && certain && parse_number(cell, true).is_some()
    })
}
