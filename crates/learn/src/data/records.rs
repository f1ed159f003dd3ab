//! Splits text into records of cells, as RFC 4180 quotes them.
//!
//! The `csv` crate has no strict mode: it lets an open quote swallow the rest of a file, and takes
//! a quote after a space for part of the cell.

use std::borrow::Cow;

/// One row of a file.
pub(super) struct Record<'a> {
    /// The line on which it starts.
    pub line: u32,
    /// As the file has it, which is several lines if a quoted cell holds a line break.
    pub text: &'a str,
    /// Without their quotes, or the spaces around them.
    pub cells: Vec<Cow<'a, str>>,
}

/// A quote that is not closed at the end of its cell.
pub(super) struct BadQuote {
    /// The line on which it opens.
    pub line: u32,
    pub cause: String,
}

/// The records of a text whose lines end in `\n`. After a bad quote they go on at the next line.
pub(super) struct Records<'a> {
    rest: &'a str,
    separator: u8,
    line: u32,
    /// The last record's number of cells, which the next is likely to have.
    width: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: text, separator, line: 1, width: 0 }
    }

    fn ends_cell(&self, byte: u8) -> bool {
        byte == self.separator || byte == b'\n'
    }

    /// Takes the next cell, up to its separator. There is none between two spaces that separate.
    fn cell(&mut self) -> Result<Option<Cow<'a, str>>, String> {
        let end = self.rest.bytes().position(|byte| self.ends_cell(byte));
        let (plain, after) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let cell = plain.trim_start();
        if cell.starts_with('"') {
            return self.quoted_cell(&self.rest[plain.len() - cell.len() + 1..]).map(Some);
        }
        self.rest = after;
        Ok((self.separator != b' ' || !cell.is_empty()).then(|| cell.trim_end().into()))
    }

    /// Takes a cell whose opening quote stands just before `text`.
    fn quoted_cell(&mut self, text: &'a str) -> Result<Cow<'a, str>, String> {
        let mut end = 0;
        loop {
            end += text[end..].find('"').ok_or("a quote opens here and is never closed")?;
            if !text[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        let cell = &text[..end];
        let last_line = self.line + cell.bytes().filter(|&byte| byte == b'\n').count() as u32;
        let is_padding = |c: char| c.is_whitespace() && !(c.is_ascii() && self.ends_cell(c as u8));
        let after = text[end + 1..].trim_start_matches(is_padding);
        if after.bytes().next().is_some_and(|byte| !self.ends_cell(byte)) {
            return Err(format!(
                "a quote opens here, and the next one, on line {last_line}, does not end a cell"
            ));
        }
        self.rest = after;
        self.line = last_line;
        let cell = cell.trim();
        Ok(if cell.contains('"') { cell.replace("\"\"", "\"").into() } else { cell.into() })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BadQuote>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = Some(self.rest).filter(|rest| !rest.is_empty())?;
        let line = self.line;
        let mut cells = Vec::with_capacity(self.width);
        let mut bad_quote = None;
        loop {
            match self.cell() {
                Ok(cell) => cells.extend(cell),
                Err(cause) => {
                    bad_quote = Some(BadQuote { line: self.line, cause });
                    self.rest = self.rest.trim_start_matches(|c| c != '\n');
                }
            }
            if self.rest.as_bytes().first() != Some(&self.separator) {
                break;
            }
            self.rest = &self.rest[1..];
        }
        let text = &start[..start.len() - self.rest.len()];
        self.rest = self.rest.strip_prefix('\n').unwrap_or(self.rest);
        self.line += 1;
        self.width = cells.len();
        Some(bad_quote.map_or(Ok(Record { line, text, cells }), Err))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_the_csv_crate_writes_is_read_back(
            rows in prop::collection::vec(prop::collection::vec("[aé1\",;\t\n ]{0,6}", 3), 1..6),
            separator in prop::sample::select(&b",;\t"[..]),
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let read: Vec<_> = Records::new(&text, separator).flatten().map(|r| r.cells).collect();
            let trimmed: Vec<Vec<_>> =
                rows.iter().map(|row| row.iter().map(|cell| cell.trim()).collect()).collect();
            prop_assert_eq!(read, trimmed);
        }

        #[test]
        fn no_line_of_any_text_is_lost_without_an_error(text in "[aé\", \n\u{a0}]{0,30}") {
            for separator in [b',', b' '] {
                let records: Result<Vec<_>, _> = Records::new(&text, separator).collect();
                if let Ok(records) = records {
                    let lines: Vec<_> = records.iter().map(|record| record.text).collect();
                    prop_assert_eq!(lines.join("\n"), text.strip_suffix('\n').unwrap_or(&text));
                }
            }
        }
    }
}
