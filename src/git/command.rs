//! Runs git so that it never prompts, and calls no hook unless that is asked for.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::process::{Process, out_of_time};
use crate::base::error::{Category, Error, Result};
use crate::base::text;
use crate::model::{CommitId, TreeId};

/// The settings that every git command of flow's gets, whatever the user's config says.
const SETTINGS: [&str; 10] = [
    // Another git, such as an editor's, may hold a ref for a moment.
    "core.filesRefLockTimeout=2000",
    "reftable.lockTimeout=2000",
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

/// git has no exit code for a full disk. It prints one of these, in English because flow sets
/// `LC_ALL=C`.
const DISK_FULL_MESSAGES: [&str; 3] = [
    "No space left on device",
    "Disk quota exceeded",
    "Out of diskspace",
];

const CHUNK_BYTES: usize = 64 << 10;

/// A git command that is being built. Its settings must be given before its arguments.
pub struct Git {
    command: Command,
    /// The first argument, such as `status`, which names the command in errors.
    subcommand: String,
    input: Option<Vec<u8>>,
    max_output_bytes: u64,
}

/// What a git command printed, and how it exited.
pub struct Output {
    /// The exit code. None if git was ended by a signal.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// An error for a command that failed with this output. It tells a full disk from other causes.
    pub fn error(&self, message: impl Into<String>) -> Error {
        let is_disk_full = DISK_FULL_MESSAGES
            .iter()
            .any(|words| self.stderr.contains(words));
        let category = if is_disk_full {
            Category::DiskFull
        } else {
            Category::Other
        };
        Error::new(message).in_category(category)
    }

    /// Standard output, without the newlines at its end.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout)
            .trim_end_matches('\n')
            .to_owned()
    }

    /// The records that the command printed under `-z`, exactly as git has them.
    pub fn raw_records(&self) -> impl Iterator<Item = &[u8]> {
        self.stdout
            .split(|byte| *byte == 0)
            .filter(|record| !record.is_empty())
    }

    /// The records that the command printed under `-z`, with whatever is not UTF-8 replaced.
    pub fn records(&self) -> impl Iterator<Item = String> {
        self.raw_records()
            .map(|record| String::from_utf8_lossy(record).into_owned())
    }
}

/// Building a command.
impl Git {
    /// A command that runs in `dir`, with no hooks.
    pub fn at(dir: &Path) -> Self {
        let mut git = Self::new(dir).without_hooks();
        // A process group of its own keeps Ctrl-C from cutting a commit short.
        git.command.process_group(0);
        git
    }

    /// A command that works on the files below `root`, with the HEAD and the index of `git_dir`.
    /// Both are named outright, so it does not matter what `.git` in `root` leads to.
    pub fn in_work_tree(root: &Path, git_dir: &Path) -> Self {
        Self::at(root)
            .env("GIT_DIR", git_dir)
            .env("GIT_WORK_TREE", root)
    }

    /// A command that talks to a remote or signs, and runs the user's hooks. It has no terminal, so
    /// ssh fails where it would wait for a passphrase.
    pub fn without_terminal(dir: &Path) -> Self {
        let mut git = Self::new(dir);
        let leave_terminal = || {
            rustix::process::setsid()?;
            Ok(())
        };
        // SAFETY: setsid is one system call, and so is safe between fork and exec.
        unsafe { git.command.pre_exec(leave_terminal) };
        git.command.kill_on_drop(true);
        git
    }

    fn new(dir: &Path) -> Self {
        let mut command = Command::new("git");
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command.arg("-C").arg(dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        Self {
            command,
            subcommand: String::new(),
            input: None,
            max_output_bytes: u64::MAX,
        }
    }

    pub fn without_hooks(self) -> Self {
        self.setting("core.hooksPath=/dev/null")
    }

    /// Sets `key=value` for this command alone.
    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    /// Makes the command use `file` as its index, in place of the one in its git folder.
    pub fn with_index(self, file: &Path) -> Self {
        self.env("GIT_INDEX_FILE", file)
    }

    /// Makes the command use `file` as an index that is thrown away afterwards.
    pub fn with_scratch_index(self, file: &Path) -> Self {
        // With a split index, git would write its shared half beside the real index.
        self.setting("core.splitIndex=false").with_index(file)
    }

    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        for arg in args {
            if self.subcommand.is_empty() {
                self.subcommand = arg.to_owned();
            }
            self.command.arg(arg);
        }
        self
    }

    /// Adds one argument after the subcommand, such as a path.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Gives the command its standard input.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    /// Reads only so many bytes of standard output. That ends git early, and counts as a success.
    pub fn limit(mut self, bytes: usize) -> Self {
        self.max_output_bytes = bytes as u64;
        self
    }
}

/// Running a command.
impl Git {
    /// Runs the command, and returns its output whatever its exit code.
    pub async fn output(&mut self) -> Result<Output> {
        let mut stdout = Vec::new();
        let mut collect = |chunk: &[u8]| stdout.extend_from_slice(chunk);
        let output = self.output_to(&mut collect).await?;
        let was_cut_short = stdout.len() as u64 >= self.max_output_bytes;
        Ok(Output {
            code: if was_cut_short { Some(0) } else { output.code },
            stdout,
            ..output
        })
    }

    /// Runs the command, and hands its standard output to `read` in chunks, so that none of that is
    /// kept in memory. It fails unless the command exits with 0.
    pub async fn stream(mut self, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let output = self.output_to(read).await?;
        self.require_exit_code(output, &[0]).map(drop)
    }

    /// The output that is returned lacks standard output, which `read_chunk` gets.
    async fn output_to(&mut self, read_chunk: &mut dyn FnMut(&[u8])) -> Result<Output> {
        let what = format!("git {}", self.subcommand);
        tokio::select! {
            biased;
            output = self.output_without_deadline(read_chunk) => output,
            error = out_of_time(&what) => Err(error),
        }
    }

    async fn output_without_deadline(
        &mut self,
        read_chunk: &mut dyn FnMut(&[u8]),
    ) -> Result<Output> {
        let stdin = if self.input.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        self.command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = Process::start(&mut self.command)
            .await
            .map_err(cannot_run)?;
        let child = &mut process.child;
        let stdin = child.stdin.take();
        let write_stdin = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // If git has stopped reading, its exit code says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let mut stderr = Vec::new();
        let mut collect_stderr = |chunk: &[u8]| stderr.extend_from_slice(chunk);
        let read_stdout = read(child.stdout.take(), self.max_output_bytes, read_chunk);
        let read_stderr = read(child.stderr.take(), u64::MAX, &mut collect_stderr);
        let ((), stdout_read, stderr_read) = tokio::join!(write_stdin, read_stdout, read_stderr);
        stdout_read.and(stderr_read).map_err(cannot_run)?;
        let status = child.wait().await.map_err(cannot_run)?;
        Ok(Output {
            code: status.code(),
            stdout: Vec::new(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }

    /// Runs the command, and fails unless it exits with one of `codes`.
    pub async fn run_allowing(mut self, codes: &[i32]) -> Result<Output> {
        let output = self.output().await?;
        self.require_exit_code(output, codes)
    }

    fn require_exit_code(&self, output: Output, codes: &[i32]) -> Result<Output> {
        if output.code.is_some_and(|code| codes.contains(&code)) {
            return Ok(output);
        }
        let why = text::tail(output.stderr.trim(), 2000);
        Err(output.error(format!("git {} failed: {why}", self.subcommand)))
    }

    /// Runs the command, and fails unless it exits with 0.
    pub async fn run(self) -> Result<Output> {
        self.run_allowing(&[0]).await
    }

    /// Runs the command, and returns what it printed.
    pub async fn text(self) -> Result<String> {
        Ok(self.run().await?.text())
    }

    /// Runs a command that fails when it has no answer, and returns what it printed if it has one.
    pub async fn text_if_successful(mut self) -> Result<Option<String>> {
        let output = self.output().await?;
        Ok(output.succeeded().then(|| output.text()))
    }

    /// Runs a command that has `-z`, and returns its records as text.
    pub async fn records(self) -> Result<Vec<String>> {
        Ok(self.run().await?.records().collect())
    }

    /// Runs a command that lists paths under `-z`. They stay exact, even if they are not UTF-8.
    pub async fn paths(self) -> Result<HashSet<PathBuf>> {
        let output = self.run().await?;
        let to_path = |record| PathBuf::from(OsStr::from_bytes(record));
        Ok(output.raw_records().map(to_path).collect())
    }

    /// Runs a command that prints the id of a commit.
    pub async fn commit_id(self) -> Result<CommitId> {
        self.text().await.map(CommitId::new)
    }

    /// Runs a command that prints the ids of commits, one on each line.
    pub async fn commit_ids(self) -> Result<Vec<CommitId>> {
        let listing = self.text().await?;
        let ids = listing.lines().map(|id| CommitId::new(id.to_owned()));
        Ok(ids.collect())
    }

    /// Runs a command that prints the id of a tree.
    pub async fn tree_id(self) -> Result<TreeId> {
        self.text().await.map(TreeId::new)
    }

    /// Runs a command that exits with 0 for yes and with 1 for no.
    pub async fn answers_yes(self) -> Result<bool> {
        Ok(self.run_allowing(&[0, 1]).await?.succeeded())
    }
}

/// Joins paths as a command with `-z --stdin` reads them: each with a NUL after it.
pub fn nul_terminated(paths: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut list = String::new();
    for path in paths {
        list.push_str(path.as_ref());
        list.push('\0');
    }
    list
}

fn cannot_run(cause: std::io::Error) -> Error {
    let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
    let error = Error::caused_by("cannot run git", cause);
    if is_missing {
        error.help("flow needs git 2.38 or later on PATH")
    } else {
        error
    }
}

/// Reads a pipe up to `limit` bytes, and closes it.
async fn read(
    pipe: Option<impl AsyncReadExt + Unpin>,
    limit: u64,
    read_chunk: &mut dyn FnMut(&[u8]),
) -> std::io::Result<()> {
    let Some(mut pipe) = pipe.map(|pipe| pipe.take(limit)) else {
        return Ok(());
    };
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    while pipe.read_buf(&mut chunk).await? > 0 {
        read_chunk(&chunk);
        chunk.clear();
    }
    Ok(())
}
