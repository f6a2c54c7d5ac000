//! Brings a call's output from its runner to the engine: the end of each log in every heartbeat,
//! and all of the output with the result.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::write_with_folder;
use crate::base::error::{OnPath, Result};
use crate::exec::keeper::CallDir;
use crate::git::{Packed, Repo};
use crate::model::CommitId;

const EXCERPT_BYTES: u64 = 16 << 10;
/// How much of each file goes into a result. Git hosts refuse files that are much larger.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// The end of a log, as a heartbeat carries it.
#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    /// The offset in the log at which the text begins.
    start: u64,
    text: String,
}

/// The last bytes of a file.
#[derive(Default)]
struct Tail {
    /// The offset in the file at which the bytes begin.
    start: u64,
    bytes: Vec<u8>,
}

/// The logs that heartbeats carry.
fn live_files(dir: &CallDir) -> [PathBuf; 2] {
    [dir.setup().log(), dir.log()]
}

/// The files that a result carries, each with its name in the result's commit.
fn all_files(dir: &CallDir) -> [(&'static str, PathBuf); 4] {
    [
        ("setup", dir.setup().log()),
        ("log", dir.log()),
        ("stdout", dir.stdout()),
        ("stderr", dir.stderr()),
    ]
}

fn read_tail(path: &Path, max_bytes: u64) -> io::Result<Tail> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(max_bytes);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(Tail { start, bytes })
}

/// The bytes, after a note of how many were left out before them if any were.
fn after_gap(missing_bytes: u64, bytes: &[u8]) -> Vec<u8> {
    if missing_bytes == 0 {
        return bytes.to_vec();
    }
    let note = format!("[… {missing_bytes} bytes left out …]\n");
    [note.as_bytes(), bytes].concat()
}

pub fn excerpts(dir: &CallDir) -> [Excerpt; 2] {
    live_files(dir).map(|path| {
        let Tail { start, bytes } = read_tail(&path, EXCERPT_BYTES).unwrap_or_default();
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            // Each byte that is not UTF-8 becomes one byte of text, so that offsets stay right.
            text += &"?".repeat(chunk.invalid().len());
        }
        Excerpt { start, text }
    })
}

/// Keeps the engine's copies of a call's logs up to date from the excerpts in heartbeats.
pub struct LogMirror {
    /// The offset up to which each of the runner's logs has been copied.
    copied: [u64; 2],
}

impl LogMirror {
    /// Continues from what the engine's copies already hold.
    pub fn resume(dir: &CallDir) -> Self {
        let copied = live_files(dir).map(|path| path.metadata().map_or(0, |file| file.len()));
        Self { copied }
    }

    /// Removes the engine's copies, for when another runner starts the call again.
    pub fn restart(dir: &CallDir) -> Self {
        for path in live_files(dir) {
            let _ = std::fs::remove_file(path);
        }
        Self { copied: [0; 2] }
    }

    /// Appends what is new in each excerpt. Errors are ignored, since the result brings the logs.
    pub fn append(&mut self, dir: &CallDir, excerpts: &[Excerpt; 2]) {
        for (index, path) in live_files(dir).iter().enumerate() {
            let Excerpt { start, text } = &excerpts[index];
            let copied = self.copied[index];
            let overlap = copied.saturating_sub(*start) as usize;
            let new_bytes = text.as_bytes().get(overlap..).unwrap_or_default();
            if new_bytes.is_empty() {
                continue;
            }
            let _ = std::fs::create_dir_all(path.parent().unwrap_or(&dir.0));
            if let Ok(mut file) = File::options().append(true).create(true).open(path) {
                let _ = file.write_all(&after_gap(start.saturating_sub(copied), new_bytes));
            }
            self.copied[index] = start.saturating_add(text.len() as u64);
        }
    }
}

/// A call's output, as the contents of its result's commit.
pub fn pack(dir: &CallDir) -> Vec<(String, Packed)> {
    let mut contents = Vec::new();
    for (name, path) in all_files(dir) {
        if let Ok(tail) = read_tail(&path, MAX_FILE_BYTES)
            && !tail.bytes.is_empty()
        {
            let bytes = after_gap(tail.start, &tail.bytes);
            contents.push((name.to_owned(), Packed::File(bytes)));
        }
    }
    contents
}

/// Writes the output that a result's commit holds into the call's folder.
pub async fn unpack(repo: &Repo, result: &CommitId, dir: &CallDir) -> Result<()> {
    let packed = repo.files(result).await?;
    for (name, path) in all_files(dir) {
        if packed.iter().any(|(file, _)| file == name) {
            let bytes = repo.read(result, name, 2 * MAX_FILE_BYTES as usize).await?;
            write_with_folder(&path, &bytes.unwrap_or_default(), false).on("write", &path)?;
        }
    }
    Ok(())
}
