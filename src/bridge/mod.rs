//! Clients for agents that are not a headless CLI: HTTP, ACP and tmux.
//!
//! A bridge is this same binary, run by a keeper as any CLI is, so its call outlives the engine and has the same
//! deadlines. It prints [`Message`]s, a line each.

mod acp;
mod http;
pub mod pane;
mod tmux;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::error::{OnPath, Result};
use crate::harness::decode::Usage;
use crate::harness::{FailureKind, Model};
use crate::workflow::agent::Access;
use crate::workflow::harness::PanePrompt;
pub use tmux::{answer_file, exchange_dir, prompt_file, socket};

/// The first argument that makes the binary a bridge. The second is the file that holds its [`Job`].
pub const COMMAND: &str = "__bridge";

/// The prompt arrives on standard input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub model: Model,
    pub access: Access,
    pub route: Route,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Only the name of the key's variable is written down.
    Http {
        url: String,
        api_key_env: Option<String>,
    },
    Acp {
        program: PathBuf,
        args: Vec<String>,
        session: Option<String>,
    },
    Tmux(Pane),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pane {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub socket: PathBuf,
    pub exchange_dir: PathBuf,
    pub prompts: Vec<PanePrompt>,
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// A sign of life, for `idle_timeout`.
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

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub http_status: Option<u16>,
    /// Where the bridge knows better than the message's words.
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

impl Job {
    fn read(path: &Path) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        serde_json::to_vec(self)
            .map_err(std::io::Error::other)
            .and_then(|json| std::fs::write(path, json))
            .on("write", path)
    }
}

pub fn main(job: &Path) -> ExitCode {
    let run = || -> std::io::Result<Result<(), Problem>> {
        let Job {
            model,
            access,
            route,
        } = Job::read(job)?;
        let prompt = std::io::read_to_string(std::io::stdin())?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(match route {
            Route::Http { url, api_key_env } => {
                runtime.block_on(http::ask(&url, api_key_env.as_deref(), &model, &prompt))
            }
            Route::Acp {
                program,
                args,
                session,
            } => runtime.block_on(acp::ask(program, args, session, &model, access, prompt)),
            Route::Tmux(pane) => tmux::ask(job, &pane, access, &prompt),
        })
    };
    let ended =
        run().unwrap_or_else(|error| Err(Problem::new(FailureKind::Unknown, error.to_string())));
    let code = if ended.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    };
    ended
        .map_or_else(Message::Failed, |()| Message::Done)
        .send();
    code
}
