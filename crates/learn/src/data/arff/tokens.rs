//! Splits a line of ARFF into words and braces, as Weka sets up Java's `StreamTokenizer` to.
//!
//! Commas count as white space, `%` begins a comment, and either kind of quote holds a word.

use std::borrow::Cow;
use std::str::Chars;

use super::Parsed;
use crate::data::cell::MISSING;
use crate::data::quoted;

/// What is left of a line, from its next token on.
pub(super) struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let start = text.bytes().position(|byte| !is_space(byte)).unwrap_or(text.len());
        Self(if text[start..].starts_with('%') { "" } else { &text[start..] })
    }

    pub fn rest(&self) -> &'a str {
        self.0
    }

    /// Passes over `keyword`, in any letter case, if it comes next.
    pub fn skip_keyword(&mut self, keyword: &str) -> bool {
        let (word, rest) = self.split_bare_word();
        let found = word.eq_ignore_ascii_case(keyword);
        if found {
            *self = Self::new(rest);
        }
        found
    }

    /// Passes over `{` if it comes next.
    pub fn skip_open(&mut self) -> bool {
        self.0.strip_prefix('{').map(|rest| *self = Self::new(rest)).is_some()
    }

    /// Passes over the `}` that must come next.
    pub fn close(&mut self) -> Parsed<()> {
        *self = Self::new(self.0.strip_prefix('}').ok_or("a `{` is not closed on its line")?);
        Ok(())
    }

    /// The next word, unless a brace or the end of the line comes first.
    pub fn word(&mut self) -> Parsed<Option<Cow<'a, str>>> {
        let (word, rest) = match self.0.bytes().next() {
            None | Some(b'{' | b'}') => return Ok(None),
            Some(quote @ (b'"' | b'\'')) => self.split_quoted_word(quote.into())?,
            Some(_) => {
                let (word, rest) = self.split_bare_word();
                (word.into(), rest)
            }
        };
        *self = Self::new(rest);
        Ok(Some(word))
    }

    fn split_bare_word(&self) -> (&'a str, &'a str) {
        let ends = |byte| is_space(byte) || matches!(byte, b'%' | b'{' | b'}' | b'"' | b'\'');
        self.0.split_at(self.0.bytes().position(ends).unwrap_or(self.0.len()))
    }

    fn split_quoted_word(&self, quote: char) -> Parsed<(Cow<'a, str>, &'a str)> {
        let mut word = String::new();
        let mut chars = self.0[1..].chars();
        loop {
            match chars.next() {
                None => return Err(format!("the quote in {} is never closed", quoted(self.0))),
                Some('\\') => word.extend(escaped(&mut chars)),
                Some(next) if next == quote => break,
                Some(next) => word.push(next),
            }
        }
        // In quotes, a question mark is a value like any other.
        Ok((if word == MISSING { "'?'".into() } else { word.into() }, chars.as_str()))
    }
}

fn is_space(byte: u8) -> bool {
    byte <= b' ' || byte == b','
}

/// Takes what follows a backslash: a letter as in C, an octal byte, or the character itself.
fn escaped(chars: &mut Chars) -> Option<char> {
    let text = chars.as_str();
    let octal = |digits| Some((u8::from_str_radix(text.get(..digits)?, 8).ok()?, digits));
    if text.starts_with(|first: char| first.is_digit(8)) {
        let (byte, digits) = (1..=3).rev().find_map(octal)?;
        *chars = text[digits..].chars();
        return Some(byte.into());
    }
    chars.next().map(|letter| match letter {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    })
}
