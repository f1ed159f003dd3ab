//! What commands show on the terminal, or tell the program that has called them.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::Call;

/// Prints a command's result. A reader that has gone, as with `| head`, is no error.
pub(crate) fn print(text: impl std::fmt::Display) {
    if Call::current().is_none() {
        let _ = writeln!(io::stdout(), "{text}");
    }
}

/// Prints a line that belongs with a command's result, but not in a pipe.
pub(crate) fn print_aside(text: impl std::fmt::Display) {
    if Call::current().is_none() {
        eprintln!("{text}");
    }
}

/// A bar of `length` steps on stderr. It is hidden unless it is `wanted` and stderr is a terminal.
pub(crate) fn progress_bar(wanted: bool, length: u64, template: &str) -> ProgressBar {
    let bar = if wanted { ProgressBar::new(length) } else { ProgressBar::hidden() };
    Call::current().filter(|_| wanted).inspect(|call| call.tell_bar(&bar));
    bar.with_style(ProgressStyle::with_template(template).expect("the template is well formed"))
}

/// A bar that counts the runs of a sweep or a fault search.
pub(crate) fn runs_bar(wanted: bool, runs: u64) -> ProgressBar {
    progress_bar(wanted, runs, "{bar:24} {pos} of {len} runs, {eta} left  {msg}")
}

/// Prints a warning to stderr.
pub(crate) fn warn(warning: &str) {
    match Call::current() {
        Some(call) => call.warn(warning),
        None => eprintln!("warning: {warning}"),
    }
}
