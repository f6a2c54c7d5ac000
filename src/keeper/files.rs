//! The files through which the engine and a keeper talk. They are part of the stored format.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::compile::plan::Limits;
use crate::error::{Error, OnPath, Result};
use crate::harness::decode::Usage;
use crate::harness::{Failure, FailureKind};
use crate::machine::replace_file;
use crate::workflow::harness::{ErrorPattern, Format};

const VERSION: u32 = 1;

/// What to run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub dir: PathBuf,
    /// Declared values only: the inherited environment is never stored.
    pub env: Vec<(String, String)>,
    pub unset_env: Vec<String>,
    /// Whether the `input` file goes to standard input.
    pub takes_input: bool,
    pub limits: Limits,
    pub reading: Reading,
    pub slots: PathBuf,
}

/// How to take the program's standard output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// All of it is the output.
    Whole,
    /// The start and end of it and of standard error, as they came.
    Excerpt,
    Agent {
        format: Format,
        errors: Vec<ErrorPattern>,
        totals_before: Usage,
    },
}

/// How it went.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub failure: Option<Failure>,
    pub exit_code: Option<i32>,
    pub output: String,
    pub stderr: String,
    pub session: Option<String>,
    pub usage: Usage,
    /// The conversation's running totals, for CLIs that keep them.
    pub totals: Option<Usage>,
    pub denials: Vec<String>,
    pub ended_at: Option<jiff::Timestamp>,
    /// False if the program never started.
    pub ran: bool,
}

impl Report {
    pub fn not_run(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            failure: Some(Failure::new(kind, message)),
            ..Self::default()
        }
    }
}

/// What is happening now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub activity: String,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cancel {
    WithRun,
    Alone,
    WithoutFallback,
}

impl Cancel {
    pub fn failure(self) -> Failure {
        match self {
            Self::WithRun => Failure::new(FailureKind::Interrupted, "it was ended with its run"),
            Self::Alone => Failure::new(FailureKind::Killed, "it was ended by `flow kill --call`"),
            Self::WithoutFallback => {
                Failure::new(FailureKind::Cancelled, "it was ended by `flow kill --call`")
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

#[derive(Clone, Debug)]
pub struct CallDir(pub PathBuf);

impl CallDir {
    /// The prompt, or a command's standard input.
    pub fn input(&self) -> PathBuf {
        self.0.join("input")
    }

    pub fn stdout(&self) -> PathBuf {
        self.0.join("stdout")
    }

    pub fn stderr(&self) -> PathBuf {
        self.0.join("stderr")
    }

    /// What the program said and did, for people to read.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// The folder of the `workspace.setup` that ran before this call.
    pub fn setup(&self) -> Self {
        Self(self.0.join("setup"))
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub fn create(&self) -> Result<()> {
        std::fs::create_dir_all(&self.0).on("make", &self.0)
    }

    pub(super) fn write_spec(&self, spec: &Spec) -> Result<()> {
        // Nothing reads it until the keeper is started.
        let path = self.0.join("call.json");
        encode(spec)
            .and_then(|json| std::fs::write(&path, json))
            .on("write", &path)
    }

    pub(super) fn spec(&self) -> Result<Option<Spec>> {
        read(&self.0.join("call.json"))
    }

    pub fn write_report(&self, report: &Report, durable: bool) -> Result<()> {
        write(&self.0.join("outcome.json"), report, durable)
    }

    pub fn report(&self) -> Result<Option<Report>> {
        read(&self.0.join("outcome.json"))
    }

    pub fn write_live(&self, live: &Live) -> Result<()> {
        write(&self.0.join("live.json"), live, false)
    }

    fn live(&self) -> Option<Live> {
        read(&self.0.join("live.json")).ok().flatten()
    }

    /// What the call is doing, or else its setup.
    pub fn happening(&self) -> Live {
        let of_setup = || {
            let setup = Some(self.setup()).filter(super::is_running)?;
            Some(Live {
                activity: format!("setup {}", setup.live().unwrap_or_default().activity),
                cost_usd: None,
            })
        };
        self.live().or_else(of_setup).unwrap_or_default()
    }

    pub fn last_output_at(&self) -> Option<jiff::Timestamp> {
        let files = [self.stdout(), self.stderr(), self.setup().log()];
        files
            .iter()
            .filter_map(|file| file.metadata().ok()?.modified().ok()?.try_into().ok())
            .max()
    }

    /// Asks the keeper to end the program. It takes no room on the disk, which may be full.
    pub fn cancel(&self, why: Cancel) -> Result<()> {
        let path = self.cancel_path(why);
        std::fs::File::create(&path).map(drop).on("write", &path)
    }

    pub(super) fn cancelled(&self) -> Option<Cancel> {
        [Cancel::WithoutFallback, Cancel::Alone, Cancel::WithRun]
            .into_iter()
            .find(|why| self.cancel_path(*why).exists())
    }

    fn cancel_path(&self, why: Cancel) -> PathBuf {
        self.0.join(match why {
            Cancel::WithRun => "interrupt",
            Cancel::Alone => "kill",
            Cancel::WithoutFallback => "cancel",
        })
    }
}

fn encode(contents: &impl Serialize) -> std::io::Result<Vec<u8>> {
    serde_json::to_vec(&Versioned {
        version: VERSION,
        contents,
    })
    .map_err(std::io::Error::other)
}

fn write(path: &Path, contents: &impl Serialize, durable: bool) -> Result<()> {
    encode(contents)
        .and_then(|json| replace_file(path, &json, durable))
        .on("write", path)
}

/// None if the file is not there, or was cut short by a power cut.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        other => other.on("read", path)?,
    };
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    if serde_json::from_slice(&json).is_ok_and(|Header { version }| version > VERSION) {
        return Err(
            Error::usage(format!("{} was written by a newer flow", path.display()))
                .help("upgrade flow"),
        );
    }
    Ok(serde_json::from_slice(&json).ok())
}
