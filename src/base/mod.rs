//! Helpers that know nothing of workflows or runs: errors, text, digests, files, locks and
//! processes.

pub mod blocking;
pub mod clock;
#[cfg(test)]
pub mod damaged_text;
pub mod digest;
pub mod environment;
pub mod error;
pub mod files;
pub mod globs;
pub mod lock;
pub mod masking;
pub mod opened_files;
pub mod panic_log;
pub mod paths;
pub mod processes;
pub mod statistics;
pub mod text;
pub mod text_file;
