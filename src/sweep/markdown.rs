//! A sweep's tables as Markdown, for the terminal.

use edgetwin_agents::figure::Table;

use super::analysis::Analysis;
use super::tables::{means, means_caption, tests, tests_caption};
use crate::report::numeric_columns;

/// The means and the tests. Without `--metric`, only the leading metric is tested.
pub(super) fn summary(analysis: &Analysis) -> String {
    let mut text = format!("{}\n{}", piped(&means(analysis)), means_caption(analysis));
    let tested = &analysis.shown[..analysis.setup.chosen.len().max(1)];
    if let Some(table) = tests(analysis, tested) {
        text += &format!("\n\n{}\n{}", piped(&table), tests_caption(analysis));
    }
    text
}

fn piped(table: &Table) -> String {
    let numeric = numeric_columns(table);
    let rows = [&table.header].into_iter().chain(&table.rows);
    let mut rows: Vec<Vec<_>> =
        rows.map(|row| row.iter().map(|cell| inert(cell)).collect()).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<_> = (0..numeric.len()).map(width).collect();
    let columns = || widths.iter().copied().zip(&numeric);
    let rule =
        columns().map(|(width, &right)| "-".repeat(width - 1) + if right { ":" } else { "-" });
    rows.insert(1, rule.collect());
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(columns()).map(|(cell, (width, right))| match right {
            true => format!("| {cell:>width$} "),
            false => format!("| {cell:<width$} "),
        });
        cells.chain(["|\n".to_owned()]).collect::<String>()
    };
    rows.iter().map(line).collect()
}

/// `cell` with whatever would end it, or start markup in it, escaped.
fn inert(cell: &str) -> String {
    let escape = |c: char| match c {
        '|' | '\\' | '<' | '*' | '`' => format!("\\{c}"),
        c if c.is_control() => " ".to_owned(),
        c => c.to_string(),
    };
    cell.chars().map(escape).collect::<String>().replace("](", "]\\(")
}
