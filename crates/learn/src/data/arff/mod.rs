//! Parses ARFF as Weka's `ArffLoader` does, with dense or sparse rows.

mod tokens;

use std::borrow::Cow;
use std::collections::HashSet;

use self::tokens::Tokens;
use super::cell::MISSING;
use super::table::Kind;
use super::{Error, Result, Table, quoted};

type Parsed<T> = std::result::Result<T, String>;

struct Attribute {
    name: String,
    kind: Kind,
    /// The values that a nominal attribute may have.
    values: HashSet<String>,
    /// What a sparse row means by leaving it out.
    zero: String,
}

pub(super) fn is_arff(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, mut tokens)| {
        tokens.skip_keyword("@relation") || tokens.skip_keyword("@attribute")
    })
}

pub(super) fn parse(text: &str, table: &mut Table) -> Result<()> {
    let path = table.path.clone();
    let mut lines = lines(text);
    let mut attributes = Vec::new();
    let after_data = loop {
        let Some((line, mut tokens)) = lines.next() else {
            return Err(Error::in_file(&path, "there is no @data line"));
        };
        if tokens.skip_keyword("@attribute") {
            attributes.push(attribute(tokens).map_err(|why| Error::on_line(&path, line, why))?);
        } else if tokens.skip_keyword("@data") {
            break (line, tokens);
        } else if !tokens.skip_keyword("@relation") {
            let cause = format!("expected @attribute or @data, found {}", quoted(tokens.rest()));
            return Err(Error::on_line(&path, line, cause));
        }
    };
    table.width = attributes.len();
    table.names = attributes.iter().map(|attribute| attribute.name.clone()).collect();
    table.declared = attributes.iter().map(|attribute| attribute.kind).collect();
    let same_line = Some(after_data).filter(|(_, tokens)| !tokens.rest().is_empty());
    for (line, tokens) in same_line.into_iter().chain(lines) {
        let cells = row(tokens, &attributes).map_err(|why| Error::on_line(&path, line, why))?;
        table.push(line, cells.iter().map(AsRef::as_ref))?;
    }
    Ok(())
}

/// The numbered lines that are neither empty nor comments.
fn lines(text: &str) -> impl Iterator<Item = (u32, Tokens<'_>)> {
    (1..).zip(text.lines().map(Tokens::new)).filter(|(_, tokens)| !tokens.rest().is_empty())
}

fn attribute(mut tokens: Tokens) -> Parsed<Attribute> {
    let name = tokens.word()?.ok_or("the attribute has no name")?.into_owned();
    let declaration = tokens.rest();
    let mut values = Vec::new();
    let kind = if tokens.skip_open() {
        while let Some(value) = tokens.word()? {
            values.push(value.into_owned());
        }
        tokens.close()?;
        Kind::Nominal
    } else {
        match tokens.word()?.unwrap_or_default().to_lowercase().as_str() {
            "numeric" | "real" | "integer" => Kind::Number,
            "string" => Kind::Text,
            "date" => Kind::Date,
            _ => {
                let found = quoted(declaration);
                return Err(format!("the type {found} is not numeric, string, date or {{a, b}}"));
            }
        }
    };
    // A date's format may follow, or a range such as `[1, 10]`, which Weka passes over too.
    while tokens.word()?.is_some() {}
    refuse_weight(tokens, "attribute")?;
    let zero = match kind {
        Kind::Number => "0",
        _ => values.first().map_or(MISSING, String::as_str),
    };
    Ok(Attribute { name, kind, zero: zero.to_owned(), values: values.into_iter().collect() })
}

fn row<'a>(mut tokens: Tokens<'a>, attributes: &'a [Attribute]) -> Parsed<Vec<Cow<'a, str>>> {
    let cells = if tokens.skip_open() {
        sparse_cells(&mut tokens, attributes)?
    } else {
        dense_cells(&mut tokens, attributes)?
    };
    refuse_weight(tokens, "row")?;
    let is_undeclared = |(cell, attribute): &(&Cow<str>, &Attribute)| {
        attribute.kind == Kind::Nominal && *cell != MISSING && !attribute.values.contains(&***cell)
    };
    if let Some((cell, Attribute { name, .. })) = cells.iter().zip(attributes).find(is_undeclared) {
        return Err(format!("{} is not a declared value of {}", quoted(cell), quoted(name)));
    }
    Ok(cells)
}

fn dense_cells<'a>(tokens: &mut Tokens<'a>, attributes: &[Attribute]) -> Parsed<Vec<Cow<'a, str>>> {
    let mut cells = Vec::with_capacity(attributes.len());
    while let Some(cell) = tokens.word()? {
        cells.push(cell);
    }
    if cells.len() != attributes.len() {
        return Err(format!(
            "this row has {} values, but there are {} attributes; \
             in ARFF a missing value is `?`, and one with a space needs quotes",
            cells.len(),
            attributes.len(),
        ));
    }
    Ok(cells)
}

fn sparse_cells<'a>(
    tokens: &mut Tokens<'a>,
    attributes: &'a [Attribute],
) -> Parsed<Vec<Cow<'a, str>>> {
    let mut cells: Vec<_> = attributes.iter().map(|own| Cow::Borrowed(&*own.zero)).collect();
    let mut unset = 0;
    while let Some(word) = tokens.word()? {
        let index = word.parse::<usize>().ok().filter(|&index| index < cells.len());
        let index =
            index.ok_or_else(|| format!("{} is not an attribute's index", quoted(&word)))?;
        if index < unset {
            return Err(format!("index {index} is repeated or out of order"));
        }
        cells[index] = tokens.word()?.ok_or_else(|| format!("index {index} has no value"))?;
        unset = index + 1;
    }
    tokens.close()?;
    Ok(cells)
}

/// Reads the end of a line, where a weight such as `{5}` may stand. Training weighs all alike.
fn refuse_weight(mut tokens: Tokens, of: &str) -> Parsed<()> {
    if tokens.skip_open() {
        let weight = tokens.word()?.unwrap_or_default();
        if weight.parse() != Ok(1.0) {
            return Err(format!(
                "this {of} has the weight {}, but training counts every {of} alike; \
                 remove the weights",
                quoted(&weight)
            ));
        }
        tokens.close()?;
    }
    match tokens.rest() {
        "" => Ok(()),
        rest => Err(format!("expected the end of the line, found {}", quoted(rest))),
    }
}
