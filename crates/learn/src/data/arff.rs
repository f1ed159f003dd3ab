//! Parses Weka's ARFF, with dense or sparse rows.

use std::borrow::Cow;

use super::{Error, Result, Table, quoted};

type Parsed<T> = std::result::Result<T, String>;

pub(super) fn is_arff(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, line)| {
        after_keyword(line, "@relation").or(after_keyword(line, "@attribute")).is_some()
    })
}

pub(super) fn parse(text: &str, table: &mut Table) -> Result<()> {
    let path = table.path.clone();
    let mut lines = lines(text);
    // What a sparse row means by leaving each attribute out.
    let mut zeros = Vec::new();
    loop {
        let Some((number, line)) = lines.next() else {
            return Err(Error::in_file(&path, "there is no @data line"));
        };
        if let Some(rest) = after_keyword(line, "@attribute") {
            zeros.push(attribute(rest, table).map_err(|why| Error::on_line(&path, number, why))?);
        } else if after_keyword(line, "@data").is_some() {
            break;
        } else if after_keyword(line, "@relation").is_none() {
            let cause = format!("expected @attribute or @data, found {}", quoted(line));
            return Err(Error::on_line(&path, number, cause));
        }
    }
    table.width = zeros.len();
    for (number, line) in lines {
        let cells = row(line, &zeros).map_err(|cause| Error::on_line(&path, number, cause))?;
        table.push(number, cells.iter().map(AsRef::as_ref));
    }
    Ok(())
}

/// The numbered lines that are neither empty nor comments.
fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, l)| !l.is_empty() && !l.starts_with('%'))
}

fn after_keyword<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    let (start, rest) = line.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword).then(|| rest.trim())
}

/// Adds a column, and returns its value in a sparse row that leaves it out.
fn attribute(declaration: &str, table: &mut Table) -> Parsed<String> {
    let (name, kind) = token(declaration, &[' ', '\t', '{'])?;
    table.names.push(name.into_owned());
    if let Some(values) = kind.strip_prefix('{') {
        table.nominal.push(table.names.len() - 1);
        return Ok(token(values, &[',', '}'])?.0.into_owned());
    }
    let word = kind.split_whitespace().next().unwrap_or_default().to_lowercase();
    match word.as_str() {
        "numeric" | "real" | "integer" => Ok("0".to_owned()),
        "string" | "date" => Ok(String::new()),
        _ => Err(format!("the type {} is not numeric, string, date or {{a, b}}", quoted(kind))),
    }
}

fn row<'a>(line: &'a str, zeros: &'a [String]) -> Parsed<Vec<Cow<'a, str>>> {
    if let Some(pairs) = line.strip_prefix('{') {
        return sparse_row(pairs, zeros);
    }
    let separator = if line.contains(',') { ',' } else { '\t' };
    let mut cells = Vec::with_capacity(zeros.len());
    let mut rest = Some(line);
    while let Some(text) = rest {
        let (cell, after) = token(text, &[separator, '%'])?;
        cells.push(cell);
        rest = after.strip_prefix(separator).filter(|rest| !rest.is_empty());
    }
    if cells.len() != zeros.len() {
        let (found, declared) = (cells.len(), zeros.len());
        return Err(format!("this row has {found} values, but there are {declared} attributes"));
    }
    Ok(cells)
}

fn sparse_row<'a>(mut pairs: &'a str, zeros: &'a [String]) -> Parsed<Vec<Cow<'a, str>>> {
    let mut cells: Vec<_> = zeros.iter().map(|zero| Cow::Borrowed(zero.as_str())).collect();
    while !pairs.trim_start().starts_with('}') {
        let (index, rest) = token(pairs, &[' ', '\t'])?;
        let (value, rest) = token(rest, &[',', '}'])?;
        let cell = index.parse().ok().and_then(|index: usize| cells.get_mut(index));
        *cell.ok_or_else(|| format!("{} is not an attribute's index", quoted(&index)))? = value;
        pairs = rest.strip_prefix(',').unwrap_or(rest);
    }
    Ok(cells)
}

/// Splits off a value that is quoted, or that runs up to one of `ends`.
fn token<'a>(text: &'a str, ends: &[char]) -> Parsed<(Cow<'a, str>, &'a str)> {
    let text = text.trim_start();
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (value, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        return Ok((Cow::Borrowed(value.trim_end()), skip_spaces(rest, ends)));
    };
    let mut value = String::new();
    let mut chars = text[1..].chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => value.extend(chars.next()),
            _ if next == quote => {
                return Ok((Cow::Owned(value), skip_spaces(chars.as_str(), ends)));
            }
            _ => value.push(next),
        }
    }
    Err(format!("the quote in {} is never closed", quoted(text)))
}

/// Skips white space, but not a tab that separates values.
fn skip_spaces<'a>(text: &'a str, ends: &[char]) -> &'a str {
    if ends[0] == '\t' { text.trim_start_matches(' ') } else { text.trim_start() }
}
