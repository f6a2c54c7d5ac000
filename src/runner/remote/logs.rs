//! Brings a call's output from its runner: the end of it in each heartbeat, and all of it with the result.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{OnPath, Result};
use crate::git::{CommitId, Packed, Repo};
use crate::keeper::CallDir;
use crate::machine::replace_file;

const EXCERPT_BYTES: u64 = 16 << 10;
/// Of each file. Hosts of repositories refuse much larger ones.
const MOST_BYTES: u64 = 32 << 20;

/// The end of a log.
#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    start: u64,
    text: String,
}

fn live_files(dir: &CallDir) -> [PathBuf; 2] {
    [dir.setup().log(), dir.log()]
}

fn all_files(dir: &CallDir) -> [(&'static str, PathBuf); 4] {
    [
        ("setup", dir.setup().log()),
        ("log", dir.log()),
        ("stdout", dir.stdout()),
        ("stderr", dir.stderr()),
    ]
}

/// Where the bytes begin, and the bytes.
fn end_of(path: &Path, most: u64) -> std::io::Result<(u64, Vec<u8>)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok((start, bytes))
}

fn left_out(bytes: u64) -> String {
    format!("[… {bytes} bytes left out …]\n")
}

pub fn excerpts(dir: &CallDir) -> [Excerpt; 2] {
    live_files(dir).map(|path| {
        let (start, bytes) = end_of(&path, EXCERPT_BYTES).unwrap_or_default();
        // A mark for each byte that is not text keeps the offsets true.
        let chunks = bytes
            .utf8_chunks()
            .map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len()));
        Excerpt {
            start,
            text: chunks.collect(),
        }
    })
}

/// Adds what is new in each excerpt to the engine's files.
pub struct Mirror([u64; 2]);

impl Mirror {
    /// It goes on from what the files hold.
    pub fn of(dir: &CallDir) -> Self {
        Self(live_files(dir).map(|path| path.metadata().map_or(0, |file| file.len())))
    }

    /// For when another runner starts the call again.
    pub fn restart(dir: &CallDir) -> Self {
        live_files(dir)
            .iter()
            .for_each(|path| _ = std::fs::remove_file(path));
        Self([0; 2])
    }

    /// A failure here loses nothing that the result will not bring.
    pub fn add(&mut self, dir: &CallDir, excerpts: &[Excerpt; 2]) {
        for ((path, seen), Excerpt { start, text }) in
            live_files(dir).iter().zip(&mut self.0).zip(excerpts)
        {
            let news = text
                .as_bytes()
                .get(seen.saturating_sub(*start) as usize..)
                .unwrap_or_default();
            if !news.is_empty() {
                let gap = if *start > *seen {
                    left_out(start - *seen)
                } else {
                    String::new()
                };
                let _ = std::fs::create_dir_all(path.parent().unwrap_or(&dir.0));
                let file = File::options().append(true).create(true).open(path);
                let _ = file.and_then(|mut file| file.write_all(&[gap.as_bytes(), news].concat()));
                *seen = start.saturating_add(text.len() as u64);
            }
        }
    }
}

pub fn pack(dir: &CallDir) -> Vec<(String, Packed)> {
    let packed = |(name, path): (&str, PathBuf)| {
        let (start, mut bytes) = end_of(&path, MOST_BYTES)
            .ok()
            .filter(|(_, bytes)| !bytes.is_empty())?;
        bytes.splice(
            0..0,
            (start > 0)
                .then(|| left_out(start).into_bytes())
                .into_iter()
                .flatten(),
        );
        Some((name.to_owned(), Packed::File(bytes)))
    };
    all_files(dir).into_iter().filter_map(packed).collect()
}

pub async fn unpack(repo: &Repo, result: &CommitId, dir: &CallDir) -> Result<()> {
    let packed = repo.files(result).await?;
    for (name, path) in all_files(dir)
        .into_iter()
        .filter(|(name, _)| packed.iter().any(|(file, _)| file == name))
    {
        let bytes = repo
            .read(result, name, 2 * MOST_BYTES as usize)
            .await?
            .unwrap_or_default();
        let made = std::fs::create_dir_all(path.parent().unwrap_or(&dir.0));
        made.and_then(|()| replace_file(&path, &bytes, false))
            .on("write", &path)?;
    }
    Ok(())
}
