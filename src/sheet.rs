//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;

/// `text` as a CSV cell that a spreadsheet will not take for a formula.
pub(crate) fn inert_cell(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err() {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// A CSV file in memory, all of whose cells are inert.
pub(crate) struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    pub fn new() -> Self {
        Sheet(csv::Writer::from_writer(Vec::new()))
    }

    /// Adds a row: the cells that say what it is about, and then the rest.
    pub fn row<'a>(
        &mut self,
        labels: impl Iterator<Item = &'a str>,
        rest: impl IntoIterator<Item = impl ToString>,
    ) {
        let cells = labels.map(String::from).chain(rest.into_iter().map(|cell| cell.to_string()));
        let cells = cells.map(|cell| inert_cell(&cell).into_owned());
        self.0.write_record(cells).expect("rows are as long as the header");
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.into_inner().expect("writing to memory cannot fail")
    }
}
