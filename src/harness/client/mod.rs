//! Clients for agents that are not a headless CLI: HTTP, ACP and tmux.
//!
//! Each client runs in a *bridge*: this same binary, which a keeper starts as it would any CLI. So
//! the call outlives the engine and has the same deadlines. A bridge prints [`Message`]s as JSON,
//! one on each line.

mod acp;
mod acp_permissions;
mod cut_prompt;
mod event_stream;
mod http;
pub mod pane;
mod tmux;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::base::error::{OnPath, Result};
use crate::harness::written::PanePrompt;
use crate::model::{Access, FailureKind, Model, Usage};
pub use http::new_http_client;
pub use tmux::{answer_file, exchange_dir, prompt_file, socket};

/// The first argument that makes the binary a bridge. The second is the path of its
/// [`Instructions`].
pub const COMMAND: &str = "__bridge";

/// What a bridge is to do. The prompt is not in it, but arrives on standard input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Instructions {
    pub model: Model,
    pub access: Access,
    pub route: Route,
}

/// How a bridge reaches its agent.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Http {
        url: String,
        /// The name of the key's variable. The key itself is never written down.
        api_key_env: Option<String>,
    },
    Acp {
        program: PathBuf,
        args: Vec<String>,
        session: Option<String>,
    },
    Tmux(Pane),
}

/// How to run a CLI in a tmux pane.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pane {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub socket: PathBuf,
    pub exchange_dir: PathBuf,
    pub prompts: Vec<PanePrompt>,
    pub errors: Vec<String>,
}

/// What a bridge reports to its keeper.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The agent is still at work, which resets `idle_timeout`.
    Busy,
    Session(String),
    /// The next piece of the reply.
    Words(String),
    Tool(String),
    Denied(String),
    Notice(String),
    Usage(Usage),
    /// Usage over the whole conversation.
    Totals(Usage),
    Done,
    Failed(Problem),
}

/// Why a bridge's call failed.
#[derive(Debug, Default, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub http_status: Option<u16>,
    /// The kind of failure, if the bridge knows it. Otherwise it is worked out from the message.
    pub kind: Option<FailureKind>,
    pub retry_at: Option<jiff::Timestamp>,
}

impl Problem {
    fn new(kind: impl Into<Option<FailureKind>>, message: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            message: message.into(),
            ..Self::default()
        }
    }
}

impl Message {
    fn send(&self) {
        let line = serde_json::to_string(self).unwrap_or_default() + "\n";
        let _ = std::io::Write::write_all(&mut std::io::stdout(), line.as_bytes());
    }
}

impl Instructions {
    fn read(path: &Path) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::other);
        std::fs::write(path, json.on("write", path)?).on("write", path)
    }
}

/// Runs this process as a bridge.
pub fn main(job_path: &Path) -> ExitCode {
    match run(job_path) {
        Ok(()) => {
            Message::Done.send();
            ExitCode::SUCCESS
        }
        Err(problem) => {
            Message::Failed(problem).send();
            ExitCode::FAILURE
        }
    }
}

fn run(job_path: &Path) -> Result<(), Problem> {
    let failed = |error: std::io::Error| Problem::new(FailureKind::Unknown, error.to_string());
    let Instructions {
        model,
        access,
        route,
    } = Instructions::read(job_path).map_err(failed)?;
    let prompt = std::io::read_to_string(std::io::stdin()).map_err(failed)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    match route {
        Route::Http { url, api_key_env } => {
            runtime.block_on(http::ask(&url, api_key_env.as_deref(), &model, &prompt))
        }
        Route::Acp {
            program,
            args,
            session,
        } => runtime.block_on(acp::ask(program, args, session, &model, access, prompt)),
        Route::Tmux(pane) => tmux::ask(job_path, &pane, access, &prompt),
    }
}
