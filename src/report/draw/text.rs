//! Fitting text into a width, with no font at hand.

pub const LINE_HEIGHT: f64 = 14.0;

/// About how wide `text` is in Helvetica of 12 pixels, erring on the wide side.
pub fn text_width(text: &str) -> f64 {
    let width = |letter| match letter {
        ' ' | '.' | ',' | ':' | ';' | '\'' | 'i' | 'j' | 'l' | 'f' | 't' | '[' | ']' | '/' => 3.6,
        'r' | '(' | ')' | '{' | '}' | '-' | '"' => 4.4,
        'm' | 'M' | 'W' | '%' | '@' | '…' | '\u{2e80}'.. => 12.2,
        'w' | '&' => 9.0,
        letter if letter.is_uppercase() => 9.0,
        _ => 6.8,
    };
    text.chars().map(width).sum()
}

/// The length in bytes of the longest start of `text` that fits `width`, with a letter at least.
fn fitting(text: &str, width: f64) -> usize {
    let mut used = 0.0;
    let overflow = text.char_indices().find(|&(at, letter)| {
        used += text_width(&text[at..at + letter.len_utf8()]);
        at > 0 && used > width
    });
    overflow.map_or(text.len(), |(at, _)| at)
}

/// `text`, cut to about `width`.
pub fn shortened(text: &str, width: f64) -> String {
    if text_width(text) <= width {
        return text.into();
    }
    format!("{}…", &text[..fitting(text, width - text_width("…"))])
}

/// All of `text` in lines no wider than `width`, broken at spaces where it has any.
pub fn wrapped(mut text: &str, width: f64) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let fits = fitting(text, width);
        let space = text[..fits].rfind(' ').filter(|_| fits < text.len());
        let (line, rest) = text.split_at(space.map_or(fits, |at| at + 1));
        lines.push(line.trim_end());
        text = rest;
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::report::seeded())]

        #[test]
        fn wrapping_fits_and_loses_nothing(text in any::<String>(), width in 20.0..300.0) {
            let lines = wrapped(&text, width);
            prop_assert!(lines.iter().all(|line| text_width(line) <= width));
            let letters = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(letters(&lines.concat()), letters(&text));
        }
    }
}
