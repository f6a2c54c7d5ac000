//! Reads a call's log a piece at a time, as it grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::format::readable;
use crate::exec::keeper::CallDir;
use crate::store::CallState;

/// Reads what a file has gained since `offset`, and moves `offset` past it.
///
/// If that is more than `max_bytes`, only its end is read, after a line that says so. A file that
/// cannot be opened gives no text. `is_complete` says that nothing more will be written to the
/// file.
pub fn read_new_text(
    path: &Path,
    offset: &mut u64,
    max_bytes: u64,
    is_complete: bool,
) -> io::Result<String> {
    let Ok(mut file) = File::open(path) else {
        return Ok(String::new());
    };
    let unread = file.metadata()?.len().saturating_sub(*offset);
    let skipped = unread.saturating_sub(max_bytes);
    file.seek(SeekFrom::Start(*offset + skipped))?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    if !is_complete && let Some(last_chunk) = bytes.utf8_chunks().last() {
        // A character that is only partly written is left for the next read.
        let whole_length = bytes.len() - last_chunk.invalid().len();
        bytes.truncate(whole_length);
    }
    *offset += skipped + bytes.len() as u64;
    let text = String::from_utf8_lossy(&bytes);
    if skipped == 0 {
        return Ok(text.into_owned());
    }
    Ok(format!(
        "[… {skipped} bytes left out; `flow logs --raw` gives everything …]\n{text}"
    ))
}

/// How far the monitor or the cockpit has read a call's output.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Tail {
    /// The offset in the log of the setup that ran before the call.
    #[serde(rename = "setup")]
    setup_offset: u64,
    /// The offset in the call's own log.
    #[serde(rename = "log")]
    log_offset: u64,
}

impl Tail {
    /// The most that one read takes from each of the two logs.
    pub const MOST_BYTES: usize = 128 << 10;

    /// The call's output since the last read: readable, and small however large the logs are.
    pub fn read_on(&mut self, call: &CallState, dir: &CallDir) -> String {
        let has_ended = call.outcome.is_some();
        let read = |path: &Path, offset: &mut u64| {
            read_new_text(path, offset, Self::MOST_BYTES as u64, has_ended).unwrap_or_default()
        };
        let setup_output = read(&dir.setup().log(), &mut self.setup_offset);
        let own_output = read(&dir.log(), &mut self.log_offset);
        readable(&(setup_output + &own_output))
    }
}
