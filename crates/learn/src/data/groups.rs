//! Numbers the distinct values of a column of names.

use std::borrow::Cow;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::cell::is_missing;
use super::dataset::copy_rows;

/// The name under which all missing values of a column are grouped.
const MISSING: &str = "?";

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
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let mut spellings: HashMap<&str, u32> = HashMap::new();
        let mut meanings: HashMap<String, u32> = HashMap::new();
        let mut names: Vec<String> = Vec::new();
        let mut id_of = |cell| {
            let name = tidy(cell);
            *meanings.entry(fold(&name)).or_insert_with(|| {
                names.push(name.into_owned());
                names.len() as u32 - 1
            })
        };
        let ids = cells.map(|cell| *spellings.entry(cell).or_insert_with(|| id_of(cell))).collect();

        let keys: Vec<(f64, String)> = (names.iter())
            .map(|name| (name.parse().unwrap_or(f64::INFINITY), fold(name)))
            .collect();
        let mut order: Vec<usize> = (0..names.len()).collect();
        order.sort_by(|&a, &b| keys[a].0.total_cmp(&keys[b].0).then(keys[a].1.cmp(&keys[b].1)));
        Self { ids, names }.keep(&order)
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

fn tidy(cell: &str) -> Cow<'_, str> {
    match cell.parse::<f64>() {
        _ if is_missing(cell) => MISSING.into(),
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
}
