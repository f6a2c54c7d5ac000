//! Runs git so that it never prompts, signs or calls a hook.

use std::cell::Cell;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::CommitId;
use crate::error::{Error, Result};
use crate::text;

const SETTINGS: [&str; 8] = [
    "core.fsmonitor=false",
    // A commit must be on disk before the journal names it.
    "core.fsync=committed,reference",
    "core.fsyncMethod=batch",
    "core.safecrlf=false",
    "gc.auto=0",
    "log.showSignature=false",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

thread_local! {
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// Whether a git command that this thread started is still running.
pub fn is_busy() -> bool {
    RUNNING.get() > 0
}

struct Running;

impl Running {
    fn begin() -> Self {
        RUNNING.set(RUNNING.get() + 1);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.set(RUNNING.get() - 1);
    }
}

pub struct Git {
    command: Command,
    subcommand: String,
    input: Option<Vec<u8>>,
    limit: u64,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn line(&self) -> String {
        String::from_utf8_lossy(&self.stdout)
            .trim_end_matches('\n')
            .to_owned()
    }

    /// The records of `-z` output.
    pub fn records(&self) -> impl Iterator<Item = String> {
        let records = self
            .stdout
            .split(|byte| *byte == 0)
            .filter(|record| !record.is_empty());
        records.map(|record| String::from_utf8_lossy(record).into_owned())
    }
}

impl Git {
    pub fn at(dir: &Path) -> Self {
        let mut git = Self::with_hooks(dir).setting("core.hooksPath=/dev/null");
        // Its own group keeps Ctrl-C from cutting a commit short.
        git.command.process_group(0);
        git
    }

    /// For a command that talks to a remote. It has no terminal, so ssh fails where it would wait for a passphrase.
    pub fn reaching_out(dir: &Path) -> Self {
        let mut git = Self::with_hooks(dir);
        // SAFETY: setsid is one system call, and so is safe between fork and exec.
        unsafe {
            git.command
                .pre_exec(|| Ok(rustix::process::setsid().map(drop)?))
        }
        .kill_on_drop(true);
        git
    }

    fn with_hooks(dir: &Path) -> Self {
        let mut command = Command::new("git");
        command
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .arg("-C")
            .arg(dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        Self {
            command,
            subcommand: String::new(),
            input: None,
            limit: u64::MAX,
        }
    }

    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        for arg in args {
            if self.subcommand.is_empty() {
                arg.clone_into(&mut self.subcommand);
            }
            self.command.arg(arg);
        }
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: Some(input.into()),
            ..self
        }
    }

    /// Stops reading after so many bytes, which ends git early.
    pub fn limit(self, bytes: usize) -> Self {
        Self {
            limit: bytes as u64,
            ..self
        }
    }

    /// Runs it, whatever its exit code.
    pub async fn attempt(&mut self) -> Result<Output> {
        let _running = Running::begin();
        let stdin = if self.input.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        let cannot_run = |error| {
            Error::new(format!("cannot run git: {error}"))
                .help("flow needs git 2.38 or later on PATH")
        };
        let mut child = self
            .command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let write = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // If git has stopped reading, its exit code says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let ((), stdout, stderr) =
            tokio::join!(write, read(stdout, self.limit), read(stderr, u64::MAX));
        let (stdout, stderr) = (stdout.map_err(cannot_run)?, stderr.map_err(cannot_run)?);
        let status = child.wait().await.map_err(cannot_run)?;
        let code = if stdout.len() as u64 >= self.limit {
            Some(0)
        } else {
            status.code()
        };
        Ok(Output {
            code,
            stdout,
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }

    /// Runs it, and fails unless it exits with one of `codes`.
    pub async fn expect(mut self, codes: &[i32]) -> Result<Output> {
        let output = self.attempt().await?;
        if output.code.is_some_and(|code| codes.contains(&code)) {
            return Ok(output);
        }
        Err(Error::new(format!(
            "git {} failed: {}",
            self.subcommand,
            text::tail(output.stderr.trim(), 2000)
        )))
    }

    pub async fn run(self) -> Result<Output> {
        self.expect(&[0]).await
    }

    pub async fn id(self) -> Result<CommitId> {
        Ok(CommitId(self.run().await?.line()))
    }

    /// For commands that answer yes with 0 and no with 1.
    pub async fn holds(self) -> Result<bool> {
        Ok(self.expect(&[0, 1]).await?.code == Some(0))
    }
}

async fn read(pipe: Option<impl AsyncReadExt + Unpin>, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
