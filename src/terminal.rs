//! What commands show on the terminal.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

/// Prints a command's result. A reader that has gone, as with `| head`, is no error.
pub(crate) fn print(text: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// A bar of `length` steps on stderr. It is hidden unless it is `wanted` and stderr is a terminal.
pub(crate) fn progress_bar(wanted: bool, length: u64, template: &str) -> ProgressBar {
    let bar = if wanted { ProgressBar::new(length) } else { ProgressBar::hidden() };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is well formed"))
}

/// A bar that counts the runs of a sweep or a fault search.
pub(crate) fn runs_bar(wanted: bool, runs: u64) -> ProgressBar {
    progress_bar(wanted, runs, "{bar:24} {pos} of {len} runs, {eta} left  {msg}")
}

/// Prints a warning to stderr.
pub(crate) fn warn(warning: &str) {
    eprintln!("warning: {warning}");
}
