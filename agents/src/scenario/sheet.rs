//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

/// One value of a [table](super::Results::table): a number, a text, or `None` for an empty cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell(Option<Value>);

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Whole(u64),
    Double(f64),
    /// Widening a 32-bit 0.1 would print it as 0.10000000149011612.
    Single(f32),
    Text(Box<str>),
}

macro_rules! cells_from {
    ($($type:ty => $make:expr),* $(,)?) => {
        $(impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                Cell(Some($make(value)))
            }
        })*
    };
}
cells_from! {
    f64 => Value::Double,
    f32 => Value::Single,
    u64 => Value::Whole,
    u32 => |number| Value::Whole(u64::from(number)),
    usize => |number| Value::Whole(number as u64),
    &str => |text| Value::Text(Box::from(text)),
    String => |text| Value::Text(Box::from(text)),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Cell(None), Into::into)
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            None => Ok(()),
            Some(Value::Whole(number)) => number.fmt(f),
            Some(Value::Double(number)) => number.fmt(f),
            Some(Value::Single(number)) => number.fmt(f),
            Some(Value::Text(text)) => text.fmt(f),
        }
    }
}

/// A CSV file in memory, none of whose cells a spreadsheet will take for a formula.
pub struct Sheet {
    writer: csv::Writer<Vec<u8>>,
    /// The text of the latest cell, whose room the next one uses.
    cell: String,
}

impl Sheet {
    /// A sheet with these columns and no rows yet.
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sheet = Sheet { writer: csv::Writer::from_writer(Vec::new()), cell: String::new() };
        sheet.row([], columns);
        sheet
    }

    /// `text` as a cell. If it looks like a formula, it gains an apostrophe.
    pub fn inert(text: &str) -> Cow<'_, str> {
        if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err() {
            format!("'{text}").into()
        } else {
            text.into()
        }
    }

    /// Adds a row: the cells that say what it is about, and then the rest.
    ///
    /// # Panics
    /// If the row does not have one cell for each column.
    pub fn row<'a>(
        &mut self,
        labels: impl IntoIterator<Item = &'a str>,
        rest: impl IntoIterator<Item = impl Display>,
    ) {
        labels.into_iter().for_each(|label| self.add(label));
        rest.into_iter().for_each(|cell| self.add(cell));
        self.writer.write_record(None::<&str>).expect("a row has one cell for each column");
    }

    fn add(&mut self, cell: impl Display) {
        self.cell.clear();
        write!(self.cell, "{cell}").expect("a cell can be shown");
        let text = Sheet::inert(&self.cell);
        self.writer.write_field(text.as_bytes()).expect("writing to memory cannot fail");
    }

    /// The file.
    pub fn text(self) -> String {
        let bytes = self.writer.into_inner().expect("writing to memory cannot fail");
        String::from_utf8(bytes).expect("every cell is text")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_own_digits_and_text_stays_text() {
        let mut sheet = Sheet::new(["single", "double", "whole", "none", "formula", "comma"]);
        let cells: [Cell; 6] = [
            0.1_f32.into(),
            Some(-0.25).into(),
            u64::MAX.into(),
            None::<u32>.into(),
            "=1+1".into(),
            "a,b".to_owned().into(),
        ];
        sheet.row([], cells);
        assert_eq!(
            sheet.text(),
            "single,double,whole,none,formula,comma\n0.1,-0.25,18446744073709551615,,'=1+1,\"a,b\"\n"
        );
    }
}
