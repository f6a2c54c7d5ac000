//! What a run's calls said and did, read from their files as these grow.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::who;
use crate::keeper::CallDir;
use crate::runner::CallId;
use crate::store::CallState;
use crate::text;

/// How much of one file the readable form shows at a time.
const MAX_SHOWN_BYTES: u64 = 1 << 20;

/// What a file has gained since `offset`, which is moved on. Of more than `most` bytes, only the last are read.
fn read_on(path: &Path, offset: &mut u64, most: u64, is_final: bool) -> io::Result<String> {
    let Ok(mut file) = File::open(path) else {
        return Ok(String::new());
    };
    let skipped = file
        .metadata()?
        .len()
        .saturating_sub(*offset)
        .saturating_sub(most);
    file.seek(SeekFrom::Start(*offset + skipped))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    if !is_final {
        // A character that is half written waits for its other half.
        let partial = bytes
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        bytes.truncate(bytes.len() - partial);
    }
    *offset += skipped + bytes.len() as u64;
    let gap = if skipped > 0 {
        format!("[… {skipped} bytes left out; `flow logs --raw` gives everything …]\n")
    } else {
        String::new()
    };
    Ok(gap + &String::from_utf8_lossy(&bytes))
}

/// How far a dashboard has read a call's output: its setup's log, and its own.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Tail {
    setup: u64,
    log: u64,
}

impl Tail {
    pub const MOST_BYTES: usize = 128 << 10;

    /// Printable, and small however large the log is.
    pub fn read_on(&mut self, call: &CallState, dir: &CallDir) -> String {
        let read = |path: PathBuf, offset| {
            read_on(
                &path,
                offset,
                Self::MOST_BYTES as u64,
                call.outcome.is_some(),
            )
            .unwrap_or_default()
        };
        text::printable(
            &(read(dir.setup().log(), &mut self.setup) + &read(dir.log(), &mut self.log)),
        )
        .into_owned()
    }
}

#[derive(Default)]
pub struct Printer {
    /// The programs' own bytes, whole, with nothing added to standard output.
    pub is_raw: bool,
    offsets: HashMap<PathBuf, u64>,
    /// Whose heading is the latest.
    current: Option<CallId>,
    is_mid_line: bool,
}

impl Printer {
    pub fn new(is_raw: bool) -> Self {
        Self {
            is_raw,
            ..Self::default()
        }
    }

    /// Prints what the call has written since the last time.
    pub fn catch_up(
        &mut self,
        call: &CallState,
        dir: &CallDir,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.is_raw {
            for dir in [&dir.setup(), dir] {
                self.copy(dir.stdout(), out)?;
                self.copy(dir.stderr(), &mut io::stderr())?;
            }
            return Ok(());
        }
        for path in [dir.setup().log(), dir.log()] {
            let news = self.read(path, call.outcome.is_some())?;
            self.write(call, &news, out)?;
        }
        let Some(outcome) = &call.outcome else {
            return Ok(());
        };
        let mut last = outcome
            .failure
            .as_ref()
            .map(|failure| format!("! failed: {failure}\n"))
            .unwrap_or_default();
        // An event stream's log leaves standard error out, but a failure is often explained there.
        if outcome.failure.is_some() && call.request.work.model().is_some() && !dir.log().exists() {
            last = format!("{}\n{last}", outcome.stderr.trim_end())
                .trim_start()
                .to_owned();
        }
        self.head(call, out)?;
        self.end_line(out)?;
        self.write(call, &last, out)
    }

    fn copy(&mut self, path: PathBuf, out: &mut impl Write) -> io::Result<()> {
        let Ok(mut file) = File::open(&path) else {
            return Ok(());
        };
        let offset = self.offsets.entry(path).or_default();
        file.seek(SeekFrom::Start(*offset))?;
        *offset += io::copy(&mut file, out)?;
        Ok(())
    }

    fn read(&mut self, path: PathBuf, is_final: bool) -> io::Result<String> {
        let offset = self.offsets.entry(path.clone()).or_default();
        read_on(&path, offset, MAX_SHOWN_BYTES, is_final)
    }

    fn write(&mut self, call: &CallState, news: &str, out: &mut impl Write) -> io::Result<()> {
        if news.is_empty() {
            return Ok(());
        }
        self.head(call, out)?;
        self.is_mid_line = !news.ends_with('\n');
        out.write_all(text::printable(news).as_bytes())
    }

    fn head(&mut self, call: &CallState, out: &mut impl Write) -> io::Result<()> {
        if self.current.replace(call.id) == Some(call.id) {
            return Ok(());
        }
        self.end_line(out)?;
        let role = call
            .request
            .work
            .model()
            .map(|_| format!("{} ", call.request.role))
            .unwrap_or_default();
        let heading = format!(
            "== call {}: {}, {role}{}, round {}",
            call.id,
            call.path,
            who(call),
            call.request.round
        );
        writeln!(out, "{}", console::style(heading).bold())
    }

    fn end_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        if std::mem::take(&mut self.is_mid_line) {
            writeln!(out)
        } else {
            Ok(())
        }
    }
}
