//! Streams a program's output to disk, and keeps a bounded part of it in memory.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::files::{CallDir, Live, Reading, Report};
use crate::error::{OnPath, Result};
use crate::harness::decode::{Activity, Decoder, MAX_OUTPUT_BYTES};
use crate::harness::{Evidence, Failure, FailureKind, classify};
use crate::text;
use crate::workflow::harness::Format;

const STDERR_BYTES: usize = 8 << 10;
/// A compiler's first error and a test run's summary both matter.
const EXCERPT_START_BYTES: usize = 6 << 10;
const EXCERPT_END_BYTES: usize = 18 << 10;

/// Made at the first write, since most commands leave one stream empty.
struct LazyFile(PathBuf, Option<File>);

impl LazyFile {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.1 {
            Some(file) => file,
            none => none.insert(File::create(&self.0).on("write", &self.0)?),
        };
        file.write_all(bytes).on("write", &self.0)
    }
}

/// The first and last bytes of a stream.
#[derive(Default)]
struct Ends {
    start: Vec<u8>,
    end: Vec<u8>,
    total: usize,
}

impl Ends {
    fn push(&mut self, bytes: &[u8], start_room: usize, end_room: usize) {
        self.total += bytes.len();
        let (early, late) = bytes.split_at(bytes.len().min(start_room - self.start.len()));
        self.start.extend_from_slice(early);
        self.end.extend_from_slice(late);
        self.end.drain(..self.end.len().saturating_sub(end_room));
    }

    fn text(&self) -> String {
        let missing = self.total - self.start.len() - self.end.len();
        let gap = if missing > 0 && !self.start.is_empty() {
            format!("\n[… {missing} bytes left out …]\n")
        } else {
            String::new()
        };
        String::from_utf8_lossy(&[&self.start, gap.as_bytes(), &self.end].concat()).into_owned()
    }
}

pub struct Recorder<'a> {
    dir: &'a CallDir,
    reading: &'a Reading,
    stdout: LazyFile,
    stderr: LazyFile,
    log: LazyFile,
    decoder: Option<Decoder>,
    output: Ends,
    stderr_end: Ends,
    live: Live,
    published: Live,
}

impl<'a> Recorder<'a> {
    pub fn new(dir: &'a CallDir, reading: &'a Reading) -> Self {
        let decoder = match reading {
            Reading::Agent { format, .. } if *format != Format::Text => Some(Decoder::new(*format)),
            _ => None,
        };
        Self {
            dir,
            reading,
            stdout: LazyFile(dir.stdout(), None),
            stderr: LazyFile(dir.stderr(), None),
            log: LazyFile(dir.log(), None),
            decoder,
            output: Ends::default(),
            stderr_end: Ends::default(),
            live: Live::default(),
            published: Live::default(),
        }
    }

    pub fn stdout(&mut self, bytes: &[u8]) -> Result<()> {
        self.stdout.write(bytes)?;
        match (&mut self.decoder, self.reading) {
            (Some(decoder), _) => {
                decoder.feed(bytes);
                return self.log_activity();
            }
            (None, Reading::Excerpt) => {
                self.output
                    .push(bytes, EXCERPT_START_BYTES, EXCERPT_END_BYTES)
            }
            (None, _) => self.output.push(bytes, MAX_OUTPUT_BYTES + 1, 0),
        }
        self.log_plain(bytes)
    }

    pub fn stderr(&mut self, bytes: &[u8]) -> Result<()> {
        self.stderr.write(bytes)?;
        self.stderr_end.push(bytes, 0, STDERR_BYTES);
        self.decoder
            .iter_mut()
            .for_each(|decoder| decoder.overhear(bytes));
        if matches!(self.reading, Reading::Excerpt) {
            self.output
                .push(bytes, EXCERPT_START_BYTES, EXCERPT_END_BYTES);
        }
        if self.decoder.is_none() {
            self.log_plain(bytes)
        } else {
            Ok(())
        }
    }

    fn log_plain(&mut self, bytes: &[u8]) -> Result<()> {
        let end = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(400)..]);
        if let Some(line) = console::strip_ansi_codes(&end)
            .split(['\n', '\r'])
            .rfind(|line| !line.trim().is_empty())
        {
            self.live.activity = text::headline(line, 200);
        }
        self.log.write(bytes)
    }

    fn log_activity(&mut self) -> Result<()> {
        let (Some(decoder), Reading::Agent { totals_before, .. }) =
            (&mut self.decoder, self.reading)
        else {
            return Ok(());
        };
        self.live.cost_usd = decoder.told.usage(*totals_before).cost_usd;
        for activity in decoder.told.activity.drain(..) {
            let (mark, words) = match &activity {
                Activity::Said(words) => ("", words),
                Activity::Tool(call) => ("> ", call),
                Activity::Notice(notice) => ("! ", notice),
            };
            self.live.activity = text::headline(words, 200);
            self.log
                .write(format!("{mark}{}\n", words.trim_end()).as_bytes())?;
        }
        Ok(())
    }

    pub fn publish(&mut self) {
        // Progress is a courtesy; a call does not fail for want of it.
        if self.live != self.published && self.dir.write_live(&self.live).is_ok() {
            self.published = self.live.clone();
        }
    }

    pub fn is_over(&self) -> bool {
        self.decoder
            .as_ref()
            .is_some_and(|decoder| decoder.told.is_over)
    }

    pub fn is_hopeless(&self) -> bool {
        self.decoder
            .as_ref()
            .is_some_and(|decoder| decoder.told.is_hopeless)
    }

    /// The last newline is not part of the output.
    pub fn is_overfull(&self) -> bool {
        !matches!(self.reading, Reading::Excerpt) && self.output.total > MAX_OUTPUT_BYTES + 1
    }

    /// `imposed` is the failure that the keeper itself brought about, if any.
    pub fn report(mut self, exit: Result<i32, i32>, imposed: Option<Failure>) -> Result<Report> {
        self.decoder.iter_mut().for_each(Decoder::end_line);
        self.log_activity()?;
        let exit_code = exit.ok();
        let mut report = Report {
            exit_code,
            output: self.output.text(),
            stderr: self.stderr_end.text(),
            ran: true,
            ..Report::default()
        };
        if report.output.ends_with('\n') {
            report.output.pop();
        }
        let stderr = &report.stderr;
        let judged = match (self.reading, &self.decoder) {
            _ if self.is_overfull() => {
                report.output = text::head(&report.output, EXCERPT_START_BYTES).to_owned();
                Some(Failure::new(
                    FailureKind::Unknown,
                    "its output is over the limit of 16 MiB; send it to a file or to standard error",
                ))
            }
            (Reading::Agent { errors, .. }, Some(decoder)) => {
                decoder.judge(exit_code, stderr, errors)
            }
            (Reading::Agent { errors, .. }, None) => {
                (exit != Ok(0) || report.output.trim().is_empty()).then(|| {
                    classify(
                        &Evidence {
                            error: None,
                            http_status: None,
                            stderr,
                            exit_code,
                        },
                        errors,
                    )
                })
            }
            _ => match exit {
                Ok(0) => None,
                Ok(code) => Some(Failure::new(
                    FailureKind::Exit,
                    format!("exited with code {code}"),
                )),
                Err(signal) => Some(Failure::new(
                    FailureKind::Exit,
                    format!("was ended by signal {signal}"),
                )),
            },
        };
        report.failure = imposed.or(judged);
        report.ended_at = Some(jiff::Timestamp::now());
        if let (Some(Decoder { told, .. }), Reading::Agent { totals_before, .. }) =
            (self.decoder, self.reading)
        {
            (report.usage, report.totals) = (told.usage(*totals_before), told.running);
            (report.output, report.session, report.denials) =
                (told.reply, told.session, told.denials);
            report
                .output
                .truncate(report.output.floor_char_boundary(MAX_OUTPUT_BYTES));
        }
        Ok(report)
    }
}
