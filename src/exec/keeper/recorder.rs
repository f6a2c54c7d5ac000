//! Streams a program's output to disk, keeps a bounded part of it in memory, and makes the report.
//!
//! Secrets are masked in all that goes to the log files. The report has a phase's output whole.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::call_dir::CallDir;
use crate::base::error::{OnPath, Result};
use crate::base::masking::{MaskedStream, Masker};
use crate::base::text;
use crate::harness::decode::{Activity, Decoder, MAX_OUTPUT_BYTES};
use crate::harness::{Evidence, classify};
use crate::model::keeper::{LiveStatus, OutputMode, Report};
use crate::model::{Failure, FailureKind, Format};

/// How much of the end of standard error goes into the report.
const STDERR_BYTES: usize = 8 << 10;
/// An excerpt has both the start and the end of the output, since a compiler's first error and a
/// test run's summary both matter.
const EXCERPT_START_BYTES: usize = 6 << 10;
const EXCERPT_END_BYTES: usize = 18 << 10;
/// The limit on whole output, plus its last newline, which the report leaves out.
const WHOLE_OUTPUT_BYTES: usize = MAX_OUTPUT_BYTES + 1;
/// How much of the end of plain output is searched for the line to show as the live status.
const LAST_LINE_BYTES: usize = 400;
const MAX_ACTIVITY_LENGTH: usize = 200;

#[derive(Clone, Copy)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// How a program ended.
#[derive(Clone, Copy, PartialEq)]
pub enum ProgramExit {
    Code(i32),
    Signal(i32),
}

impl ProgramExit {
    pub const SUCCESS: Self = Self::Code(0);

    fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) => None,
        }
    }

    /// The failure of a command that ended in this way.
    fn failure(self) -> Option<Failure> {
        let message = match self {
            Self::SUCCESS => return None,
            Self::Code(code) => format!("exited with code {code}"),
            Self::Signal(signal) => format!("was ended by signal {signal}"),
        };
        Some(Failure::new(FailureKind::Exit, message))
    }
}

/// A file that is made at its first write, since most commands leave one stream empty.
struct LazyFile {
    path: PathBuf,
    file: Option<File>,
}

impl LazyFile {
    fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(File::create(&self.path).on("write", &self.path)?),
        };
        file.write_all(bytes).on("write", &self.path)
    }
}

/// The first and the last bytes of a stream, each up to a limit.
struct BoundedBuffer {
    start: Vec<u8>,
    start_limit: usize,
    end: Vec<u8>,
    end_limit: usize,
    /// The length of the whole stream, counting what was dropped.
    total_bytes: usize,
}

impl BoundedBuffer {
    fn new(start_limit: usize, end_limit: usize) -> Self {
        Self {
            start: Vec::new(),
            start_limit,
            end: Vec::new(),
            end_limit,
            total_bytes: 0,
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len();
        let room_at_start = self.start_limit - self.start.len();
        let (for_start, for_end) = bytes.split_at(bytes.len().min(room_at_start));
        self.start.extend_from_slice(for_start);
        self.end.extend_from_slice(for_end);
        let excess = self.end.len().saturating_sub(self.end_limit);
        self.end.drain(..excess);
    }

    /// The bytes that were kept, as text, with a note where any were dropped after the start.
    fn text(&self) -> String {
        let dropped = self.total_bytes - self.start.len() - self.end.len();
        let gap = if dropped > 0 && !self.start.is_empty() {
            format!("\n[… {dropped} bytes left out …]\n")
        } else {
            String::new()
        };
        String::from_utf8_lossy(&[&self.start, gap.as_bytes(), &self.end].concat()).into_owned()
    }
}

/// Takes all that one program prints.
pub struct Recorder<'a> {
    dir: &'a CallDir,
    mode: &'a OutputMode,
    masked_stdout: MaskedStream<'a>,
    masked_stderr: MaskedStream<'a>,
    /// Masks the lines that describe an agent's activity, which the decoder has shortened.
    activity_masker: Masker,
    stdout_file: LazyFile,
    stderr_file: LazyFile,
    log_file: LazyFile,
    /// Reads an agent's stream of events. None for commands, and for agents that print plain text.
    decoder: Option<Decoder>,
    /// The report's `output`, where there is no decoder to find it.
    output: BoundedBuffer,
    stderr_end: BoundedBuffer,
    live_status: LiveStatus,
    published_status: LiveStatus,
}

impl<'a> Recorder<'a> {
    pub fn new(dir: &'a CallDir, mode: &'a OutputMode, masker: &'a Masker) -> Self {
        let decoder = match mode {
            OutputMode::Agent { format, .. } if *format != Format::Text => {
                Some(Decoder::new(*format))
            }
            _ => None,
        };
        let output = match mode {
            OutputMode::Excerpt => BoundedBuffer::new(EXCERPT_START_BYTES, EXCERPT_END_BYTES),
            _ => BoundedBuffer::new(WHOLE_OUTPUT_BYTES, 0),
        };
        Self {
            dir,
            mode,
            masked_stdout: MaskedStream::new(masker),
            masked_stderr: MaskedStream::new(masker),
            activity_masker: match decoder {
                Some(_) => Masker::for_shortened_text(masker.secrets().to_vec()),
                None => Masker::default(),
            },
            stdout_file: LazyFile::new(dir.stdout()),
            stderr_file: LazyFile::new(dir.stderr()),
            log_file: LazyFile::new(dir.log()),
            decoder,
            output,
            stderr_end: BoundedBuffer::new(0, STDERR_BYTES),
            live_status: LiveStatus::default(),
            published_status: LiveStatus::default(),
        }
    }

    pub fn record(&mut self, stream: OutputStream, bytes: &[u8]) -> Result<()> {
        match stream {
            OutputStream::Stdout => self.record_stdout(bytes),
            OutputStream::Stderr => self.record_stderr(bytes),
        }
    }

    fn record_stdout(&mut self, bytes: &[u8]) -> Result<()> {
        let masked = self.masked_stdout.push(bytes);
        self.write_masked(OutputStream::Stdout, &masked)?;
        if let Some(decoder) = &mut self.decoder {
            decoder.feed(bytes);
            return self.log_decoded_activity();
        }
        if !matches!(self.mode, OutputMode::Excerpt) {
            self.output.push(bytes);
        }
        Ok(())
    }

    fn record_stderr(&mut self, bytes: &[u8]) -> Result<()> {
        let masked = self.masked_stderr.push(bytes);
        self.write_masked(OutputStream::Stderr, &masked)?;
        self.stderr_end.push(bytes);
        if let Some(decoder) = &mut self.decoder {
            decoder.feed_stderr(bytes);
        }
        Ok(())
    }

    /// Writes masked output to its stream's file and, unless it is to be decoded, to the log.
    fn write_masked(&mut self, stream: OutputStream, masked: &[u8]) -> Result<()> {
        if masked.is_empty() {
            return Ok(());
        }
        match stream {
            OutputStream::Stdout => self.stdout_file.write(masked)?,
            OutputStream::Stderr => self.stderr_file.write(masked)?,
        }
        // An excerpt only explains a failure, and could be cut in the middle of a secret.
        if matches!(self.mode, OutputMode::Excerpt) {
            self.output.push(masked);
        }
        match self.decoder {
            Some(_) => Ok(()),
            None => self.log_plain_output(masked),
        }
    }

    /// Copies output to the log, and takes its last line as the live status.
    fn log_plain_output(&mut self, bytes: &[u8]) -> Result<()> {
        let end = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LAST_LINE_BYTES)..]);
        let end = console::strip_ansi_codes(&end);
        let mut lines = end.split(['\n', '\r']);
        if let Some(last_line) = lines.rfind(|line| !line.trim().is_empty()) {
            self.live_status.activity = text::headline(last_line, MAX_ACTIVITY_LENGTH);
        }
        self.log_file.write(bytes)
    }

    /// Logs what the decoder has found since the last time, and takes the latest as the live
    /// status.
    fn log_decoded_activity(&mut self) -> Result<()> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(());
        };
        let OutputMode::Agent { totals_before, .. } = self.mode else {
            return Ok(());
        };
        self.live_status.cost_usd = decoder.decoded.usage(*totals_before).cost_usd;
        for activity in decoder.decoded.activity.drain(..) {
            let (Activity::Said(words) | Activity::Tool(words) | Activity::Notice(words)) =
                &activity;
            let words = self.activity_masker.mask(words);
            self.live_status.activity = text::headline(&words, MAX_ACTIVITY_LENGTH);
            let lines = super::activity_log::lines_for(&activity, &words);
            self.log_file.write(lines.as_bytes())?;
        }
        Ok(())
    }

    /// Writes the live status if it has changed. It is only for show, so a failure is ignored.
    pub fn publish_live_status(&mut self) {
        if self.live_status == self.published_status {
            return;
        }
        if self.dir.write_live_status(&self.live_status).is_ok() {
            self.published_status = self.live_status.clone();
        }
    }

    /// Whether the agent has printed the event that closes its answer, so nothing more is expected.
    pub fn has_complete_answer(&self) -> bool {
        self.decoder
            .as_ref()
            .is_some_and(|decoder| decoder.decoded.is_complete)
    }

    /// Whether the agent is retrying something that cannot succeed, and may as well be ended.
    pub fn should_abort(&self) -> bool {
        self.decoder
            .as_ref()
            .is_some_and(|decoder| decoder.decoded.should_abort)
    }

    /// Whether output that must be kept whole has grown too long.
    pub fn is_over_limit(&self) -> bool {
        !matches!(self.mode, OutputMode::Excerpt) && self.output.total_bytes > WHOLE_OUTPUT_BYTES
    }

    /// Makes the report. `forced_failure` is given if the keeper itself ended the program, and
    /// takes the place of whatever failure the output shows.
    pub fn into_report(
        mut self,
        exit: ProgramExit,
        forced_failure: Option<Failure>,
    ) -> Result<Report> {
        let end_of_stdout = self.masked_stdout.finish();
        self.write_masked(OutputStream::Stdout, &end_of_stdout)?;
        let end_of_stderr = self.masked_stderr.finish();
        self.write_masked(OutputStream::Stderr, &end_of_stderr)?;
        if let Some(decoder) = &mut self.decoder {
            decoder.end_line();
        }
        self.log_decoded_activity()?;
        let stderr = self.stderr_end.text();
        let mut output = self.output.text();
        if output.ends_with('\n') {
            output.pop();
        }
        if self.is_over_limit() {
            output = text::head(&output, EXCERPT_START_BYTES).to_owned();
        }
        let mut report = Report {
            failure: forced_failure.or_else(|| self.find_failure(exit, &output, &stderr)),
            exit_code: exit.code(),
            output,
            stderr,
            ended_at: Some(jiff::Timestamp::now()),
            ran: true,
            ..Report::default()
        };
        if let Some(decoder) = self.decoder
            && let OutputMode::Agent { totals_before, .. } = self.mode
        {
            let decoded = decoder.decoded;
            report.usage = decoded.usage(*totals_before);
            report.totals = decoded.conversation_totals;
            report.session = decoded.session;
            report.denials = decoded.denials;
            report.output = decoded.reply;
            let length = report.output.floor_char_boundary(MAX_OUTPUT_BYTES);
            report.output.truncate(length);
        }
        Ok(report)
    }

    /// The failure that the program's exit and output show. None if it succeeded.
    fn find_failure(&self, exit: ProgramExit, output: &str, stderr: &str) -> Option<Failure> {
        if self.is_over_limit() {
            let message =
                "its output is over the limit of 16 MiB; send it to a file or to standard error";
            return Some(Failure::new(FailureKind::Unknown, message));
        }
        let OutputMode::Agent { errors, .. } = self.mode else {
            return exit.failure();
        };
        if let Some(decoder) = &self.decoder {
            return decoder.failure(exit.code(), stderr, errors);
        }
        if exit == ProgramExit::SUCCESS && !output.trim().is_empty() {
            return None;
        }
        let evidence = Evidence {
            error: None,
            http_status: None,
            stderr,
            exit_code: exit.code(),
        };
        Some(classify(&evidence, errors))
    }
}
