//! What the text of one cell means.

pub(super) fn is_missing(text: &str) -> bool {
    ["", "?", "na", "n/a", "#n/a", "nan", "null"].iter().any(|mark| text.eq_ignore_ascii_case(mark))
}

/// The number that a cell holds, which need not be finite.
pub(super) fn parse_number(text: &str, decimal_comma: bool) -> Option<f64> {
    if decimal_comma {
        // Where commas mark decimals, "1.234" may well mean a thousand and more.
        let ambiguous = could_group_thousands(text, '.');
        return parse_number(&text.replace(',', "."), false).filter(|_| !ambiguous);
    }
    let typographic_minus = || Some(-text.strip_prefix('\u{2212}')?.parse::<f64>().ok()?);
    text.parse().ok().or_else(typographic_minus)
}

/// Whether `mark` might separate thousands here, as in `1,234`.
pub(super) fn could_group_thousands(text: &str, mark: char) -> bool {
    text.trim_start_matches('-').split_once(mark).is_some_and(|(whole, rest)| {
        rest.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0')
    })
}
