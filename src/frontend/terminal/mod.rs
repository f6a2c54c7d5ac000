//! Writes to the terminal and reads from it, for every command.
//!
//! Results go to standard output. Progress, notes and errors go to standard error.

pub mod diagnostics;
mod excerpt;
pub mod log_printer;
pub mod progress;
mod questions;
pub mod run_control;
pub mod run_display;
pub mod signals;

use std::fmt::Display;
use std::io::Write;

use crate::base::text;

/// Writes a line of a command's result, and says whether anyone is still reading.
///
/// A closed pipe or terminal is no reason to fail a run, so this gives no error.
pub fn out(text: impl Display) -> bool {
    writeln!(std::io::stdout().lock(), "{text}").is_ok()
}

pub fn out_json(value: &impl serde::Serialize) {
    out(serde_json::to_string_pretty(value).unwrap_or_default());
}

/// Writes a line of progress, or an error.
pub fn say(text: impl Display) {
    // Standard error has no buffer. One write keeps the line whole when other processes write there
    // too.
    let line = format!("{text}\n");
    let _ = std::io::stderr().lock().write_all(line.as_bytes());
}

/// Writes something that the user should know, and that is no error. The text may come from a user
/// or an agent.
pub fn note(message: impl Display) {
    say(format!("note: {}", text::printable(&message.to_string())));
}
