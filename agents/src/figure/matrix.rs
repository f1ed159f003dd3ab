//! Heat maps.

use super::{Axis, texts};

/// A heat map.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    /// What the colours measure.
    pub value: Axis,
    /// What the rows stand for.
    pub row_title: String,
    /// The rows' names, from the top.
    pub rows: Vec<String>,
    /// What the columns stand for.
    pub column_title: String,
    /// The columns' names, from the left.
    pub columns: Vec<String>,
    /// Row after row.
    pub cells: Vec<f64>,
}

impl Matrix {
    /// `cells` holds row after row.
    pub fn new(value: Axis, cells: impl IntoIterator<Item = f64>) -> Self {
        Self { value, cells: cells.into_iter().collect(), ..Self::default() }
    }

    /// Names the rows.
    pub fn rows(self, title: &str, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { row_title: title.into(), rows: texts(names), ..self }
    }

    /// Names the columns.
    pub fn columns(self, title: &str, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { column_title: title.into(), columns: texts(names), ..self }
    }
}
