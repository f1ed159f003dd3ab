//! Numbers the distinct values of a column of names.

use std::borrow::Cow;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::cell::{MISSING, parse_number};
use super::dataset::copy_rows;

/// Which cells have one name.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    /// Only those that are the same text, as a file that declares its values has it.
    Exact,
    /// Those that people type for one word, or for one number in a column of numbers.
    Loose { decimal_comma: bool },
}

/// A name for each row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    /// Each row's name, as an index into `names`.
    pub ids: Vec<u32>,
    /// The distinct names: numbers in order of value, then words in order of the alphabet.
    pub names: Vec<String>,
}

impl Groups {
    /// Groups cells that mean the same: `Walk` with `walk`, and `1.0` with `1`.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        Self::by(cells, Spelling::Loose { decimal_comma: false })
    }

    pub(super) fn by<'a>(cells: impl Iterator<Item = &'a str>, spelling: Spelling) -> Self {
        let (ids, texts) = number_in_order(cells);
        let exact = Self { ids, names: texts.into_iter().map(str::to_owned).collect() };
        match spelling {
            Spelling::Exact => exact.sorted(),
            Spelling::Loose { decimal_comma } => exact.merged(decimal_comma).sorted(),
        }
    }

    /// Gives the names that mean the same one id, and the first one's spelling.
    fn merged(mut self, decimal_comma: bool) -> Self {
        // Among words, `1e3` and `007` are codes rather than numbers.
        let values = self.names.iter().map(|name| value(name, decimal_comma));
        let meanings = (values.collect::<Option<Vec<_>>>())
            .unwrap_or_else(|| self.names.iter().map(|name| fold(&tidy(name))).collect());
        let (new_ids, _) = number_in_order(meanings.iter().map(String::as_str));
        self.ids.iter_mut().for_each(|id| *id = new_ids[*id as usize]);
        let mut names = Vec::new();
        for (name, id) in self.names.iter().zip(new_ids) {
            if id as usize == names.len() {
                names.push(tidy(name).into_owned());
            }
        }
        Self { ids: self.ids, names }
    }

    fn sorted(self) -> Self {
        let number = |name: &String| name.parse().unwrap_or(f64::INFINITY);
        let keys: Vec<_> =
            self.names.iter().map(|name| (number(name), (fold(name), name))).collect();
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by(|&a, &b| keys[a].0.total_cmp(&keys[b].0).then(keys[a].1.cmp(&keys[b].1)));
        self.keep(&order)
    }

    /// The names of `rows`, numbered as before.
    pub(super) fn select(&self, rows: &[u32]) -> Self {
        Self { ids: copy_rows(&self.ids, 1, rows), names: self.names.clone() }
    }

    /// Drops the names that no row has.
    pub(super) fn compact(self) -> Self {
        let counts = self.counts();
        let used: Vec<usize> = (0..counts.len()).filter(|&id| counts[id] > 0).collect();
        self.keep(&used)
    }

    /// How many rows have each name.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.names.len()];
        self.ids.iter().for_each(|&id| counts[id as usize] += 1);
        counts
    }

    /// Renumbers the names in `order`, which must list all that are in use.
    fn keep(mut self, order: &[usize]) -> Self {
        let mut new_ids = vec![0; self.names.len()];
        order.iter().zip(0..).for_each(|(&old, new)| new_ids[old] = new);
        self.ids.iter_mut().for_each(|id| *id = new_ids[*id as usize]);
        let names = order.iter().map(|&old| std::mem::take(&mut self.names[old])).collect();
        Self { ids: self.ids, names }
    }
}

/// Each text's id, and the distinct texts in order of first appearance.
fn number_in_order<'a>(texts: impl Iterator<Item = &'a str>) -> (Vec<u32>, Vec<&'a str>) {
    let mut known = HashMap::new();
    let mut distinct = Vec::new();
    let ids = texts.map(|text| {
        *known.entry(text).or_insert_with(|| {
            distinct.push(text);
            distinct.len() as u32 - 1
        })
    });
    (ids.collect(), distinct)
}

/// One spelling for all ways to write a number. Long identifiers keep every digit.
fn value(cell: &str, decimal_comma: bool) -> Option<String> {
    match parse_number(cell, decimal_comma) {
        // Adding zero takes the sign from -0.
        Some(number) if number.abs() < 1e15 => Some((number + 0.0).to_string()),
        Some(_) => Some(fold(cell)),
        None => (cell == MISSING).then(|| cell.to_owned()),
    }
}

fn tidy(cell: &str) -> Cow<'_, str> {
    match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') && number.fract() == 0.0 && number.abs() < 1e15 => {
            (number as i64).to_string().into()
        }
        _ => cell.into(),
    }
}

/// One spelling for all ways to type a word. Single letters keep their case and width, since `a`
/// and `A` are different classes of handwriting.
fn fold(name: &str) -> String {
    let name: String = name.nfc().collect();
    if name.chars().count() > 1 { name.nfkc().collect::<String>().to_lowercase() } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_one_category_however_unicode_spells_it() {
        let cells = ["Café", "cafe\u{301}", "ｃａｆé", "cafe", "é", "e\u{301}", "É"];
        assert_eq!(Groups::of(cells.into_iter()).ids, [1, 1, 1, 0, 3, 3, 2]);
    }

    #[test]
    fn numbers_are_grouped_by_value_but_codes_and_long_identifiers_are_not() {
        let ids = |cells: &[&str]| Groups::of(cells.iter().copied()).ids;
        assert_eq!(
            ids(&["1", "01", "+1", "1e0", "-0", "0", "1.5", "1.50"]),
            [1, 1, 1, 1, 0, 0, 2, 2]
        );
        assert_eq!(ids(&["00e1", "00e2", "00ef"]), [0, 1, 2]);
        assert_eq!(ids(&["90071992547409921", "90071992547409922"]), [0, 1]);
    }
}
