//! The folder of a call, through whose files the engine and a keeper talk.
//!
//! The names and contents of these files are part of the stored format.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, OnPath, Result};
use crate::base::files::replace_file;
use crate::model::keeper::{
    CALL_FILE_VERSION, CallFileHeader, Launch, LiveStatus, OutputMode, Report, Versioned,
};
use crate::model::{CancelReason, Format};

const LAUNCH_FILE: &str = "call.json";
const REPORT_FILE: &str = "outcome.json";
const LIVE_STATUS_FILE: &str = "live.json";
const MAX_SMALL_REPORT_BYTES: u64 = 64 << 10;

/// The folder that holds a call's input, output and report.
#[derive(Clone, Debug)]
pub struct CallDir(pub PathBuf);

impl CallDir {
    /// The file that holds an agent's prompt, or a command's standard input.
    pub fn input(&self) -> PathBuf {
        self.0.join("input")
    }

    pub fn stdout(&self) -> PathBuf {
        self.0.join("stdout")
    }

    pub fn stderr(&self) -> PathBuf {
        self.0.join("stderr")
    }

    /// The file that tells people what the program said and did.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// The file that lists each host which a sandboxed program asked for.
    pub(super) fn hosts(&self) -> PathBuf {
        self.0.join("hosts")
    }

    /// The folder for what a sandboxed program needs only while it runs, such as a copy of its login.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    /// The folder of the `workspace.setup` that ran before this call.
    pub fn setup(&self) -> Self {
        Self(self.0.join("setup"))
    }

    /// The folder of the `workspace.setup` that prepared a clean worktree while this call ran.
    pub fn setup_of_clean_worktree(&self) -> Self {
        Self(self.0.join("clean-setup"))
    }

    /// The folder of each keeper that the call may have, with its own last.
    pub fn of_each_keeper(&self) -> [Self; 3] {
        [
            self.setup_of_clean_worktree(),
            self.setup(),
            Self(self.0.clone()),
        ]
    }

    /// The file that the keeper keeps locked for as long as it lives.
    pub(super) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.0).on("make", &self.0)
    }

    pub(super) fn write_launch(&self, launch: &Launch) -> Result<()> {
        // The write need not be atomic, since nothing reads the file until the keeper is started.
        let path = self.0.join(LAUNCH_FILE);
        let json = to_versioned_json(launch).on("write", &path)?;
        fs::write(&path, json).on("write", &path)
    }

    pub(super) fn launch(&self) -> Result<Option<Launch>> {
        read_json(&self.0.join(LAUNCH_FILE))
    }

    /// Whether the program is known to be an agent that prints plain text, which its log holds as
    /// it came.
    pub fn is_of_text_agent(&self) -> bool {
        let mode = self.launch().ok().flatten().map(|launch| launch.reading);
        matches!(
            mode,
            Some(OutputMode::Agent {
                format: Format::Text,
                ..
            })
        )
    }

    /// Writes how the program ended. A durable report also survives a power cut.
    pub fn write_report(&self, report: &Report, is_durable: bool) -> Result<()> {
        write_json(&self.0.join(REPORT_FILE), report, is_durable)
    }

    /// How the program ended. None while it runs, and if its keeper was lost.
    pub fn report(&self) -> Result<Option<Report>> {
        read_json(&self.0.join(REPORT_FILE))
    }

    pub(super) fn has_small_report(&self) -> bool {
        let report = self.0.join(REPORT_FILE).metadata();
        report.is_ok_and(|file| file.len() <= MAX_SMALL_REPORT_BYTES)
    }

    pub fn write_live_status(&self, status: &LiveStatus) -> Result<()> {
        write_json(&self.0.join(LIVE_STATUS_FILE), status, false)
    }

    fn read_live_status(&self) -> Option<LiveStatus> {
        read_json(&self.0.join(LIVE_STATUS_FILE)).ok().flatten()
    }

    /// What the call is doing now. Before its program starts, that is what its setup is doing.
    pub fn current_status(&self) -> LiveStatus {
        if let Some(status) = self.read_live_status() {
            return status;
        }
        let setup = self.setup();
        if !super::is_running(&setup) {
            return LiveStatus::default();
        }
        let activity = setup.read_live_status().unwrap_or_default().activity;
        LiveStatus {
            activity: format!("setup {activity}"),
            cost_usd: None,
        }
    }

    /// When the call or its setup last printed anything.
    pub fn last_output_at(&self) -> Option<jiff::Timestamp> {
        let modified_at = |file: &PathBuf| file.metadata().ok()?.modified().ok()?.try_into().ok();
        let files = [self.stdout(), self.stderr(), self.setup().log()];
        files.iter().filter_map(modified_at).max()
    }

    /// Asks the keeper to end the program. The request is an empty file, since the disk may be
    /// full.
    pub fn cancel(&self, reason: CancelReason) -> Result<()> {
        let path = self.cancel_file(reason);
        File::create(&path).on("write", &path)?;
        Ok(())
    }

    /// Why the keeper has been asked to end the program. Of several reasons, the most final wins.
    pub(super) fn cancel_reason(&self) -> Option<CancelReason> {
        let reasons = [
            CancelReason::WithoutFallback,
            CancelReason::WithFallback,
            CancelReason::WithRun,
        ];
        reasons
            .into_iter()
            .find(|reason| self.cancel_file(*reason).exists())
    }

    fn cancel_file(&self, reason: CancelReason) -> PathBuf {
        self.0.join(match reason {
            CancelReason::WithRun => "interrupt",
            CancelReason::WithFallback => "kill",
            CancelReason::WithoutFallback => "cancel",
        })
    }
}

fn to_versioned_json(contents: &impl Serialize) -> io::Result<Vec<u8>> {
    let versioned = Versioned {
        version: CALL_FILE_VERSION,
        contents,
    };
    serde_json::to_vec(&versioned).map_err(io::Error::other)
}

fn write_json(path: &Path, contents: &impl Serialize, is_durable: bool) -> Result<()> {
    let json = to_versioned_json(contents).on("write", path)?;
    replace_file(path, &json, is_durable).on("write", path)
}

/// Reads a versioned JSON file. Gives None if it is not there, or was cut short by a power cut.
fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.on("read", path)?,
    };
    if let Ok(CallFileHeader { version }) = serde_json::from_slice(&json)
        && version > CALL_FILE_VERSION
    {
        let message = format!("{} was written by a newer flow", path.display());
        return Err(Error::usage(message).help("upgrade flow"));
    }
    Ok(serde_json::from_slice(&json).ok())
}
