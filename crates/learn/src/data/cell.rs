//! What the text of one cell means.

/// The one spelling of a missing value among categories, which is ARFF's.
pub(super) const MISSING: &str = "?";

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
    let typographic = || text.replace('\u{2212}', "-").replace('∞', "inf").parse().ok();
    text.parse().ok().or_else(|| if text.is_ascii() { None } else { typographic() })
}

/// Whether `mark` might separate thousands here, as in `1,234`.
pub(super) fn could_group_thousands(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+', '\u{2212}']).split_once(mark).is_some_and(|(whole, rest)| {
        rest.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0')
    })
}

/// Whether this is a number but for its thousands separators, as `1,869.2` and `12 000` are.
pub(super) fn has_thousands(text: &str) -> bool {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.trim_start_matches('-');
    [',', '.', '\'', ' ', '\u{a0}', '\u{202f}'].into_iter().any(|mark| {
        let is_decimal_mark = |other| other != mark && matches!(other, ',' | '.');
        let (whole, fraction) = text.split_once(is_decimal_mark).unwrap_or((text, ""));
        let Some((head, tail)) = whole.split_once(mark) else { return false };
        let is_address = mark == '.' && tail.split(mark).count() == 3;
        let grouped = tail.split(mark).all(|group| group.len() == 3 && digits(group));
        (1..=3).contains(&head.len()) && digits(head) && grouped && digits(fraction) && !is_address
    })
}
