//! The keeper process: reads `call.json`, starts the program, and writes the report.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::call_dir::CallDir;
use super::sandbox::{self, Confinement};
use super::supervisor::supervise;
use super::{process_tree, signals};
use crate::base::error::{Category, Error, OnPath, Result};
use crate::base::lock::Lock;
use crate::model::FailureKind;
use crate::model::keeper::{Launch, OutputMode, Report};

/// The exit code of a keeper that could write no report because the disk is full.
pub const EXIT_DISK_FULL: u8 = 74;

/// The size of a file that holds room for an agent's report, in case the disk fills during the
/// call.
const RESERVE_BYTES: usize = 64 << 10;

/// How a keeper has ended one call.
pub struct CallEnd {
    /// The keeper's own exit code for this call.
    pub exit_code: u8,
    /// Whether nothing of the call is left in this process, so that it may keep another.
    pub can_keep_another: bool,
}

/// Runs the call in `dir`, and gives the keeper's own exit code.
pub fn main(dir: PathBuf) -> u8 {
    keep(dir).exit_code
}

/// Runs the call in `dir`, and writes its report.
pub fn keep(dir: PathBuf) -> CallEnd {
    let _ = rustix::process::setsid();
    process_tree::adopt_orphans();
    match run_and_write_report(&CallDir(dir)) {
        Ok(launch) => CallEnd {
            exit_code: 0,
            // A sandbox's proxy has threads, which would go on serving that call's hosts.
            can_keep_another: launch.sandbox.is_none() && !process_tree::has_children(),
        },
        Err(error) => CallEnd {
            exit_code: match error.category {
                Category::DiskFull => EXIT_DISK_FULL,
                _ => 1,
            },
            can_keep_another: false,
        },
    }
}

/// Gives the launch that it has run.
fn run_and_write_report(dir: &CallDir) -> Result<Launch> {
    let Some(launch) = dir.launch()? else {
        return Err(Error::new("there is no call to run"));
    };
    // An agent's call costs money, so its report must survive a full disk and a power cut.
    let is_agent = matches!(launch.reading, OutputMode::Agent { .. });
    let reserve = dir.0.join("reserve");
    if is_agent {
        fs::write(&reserve, vec![0; RESERVE_BYTES]).on("write", &reserve)?;
    }
    let result = run(dir, &launch);
    let _ = fs::remove_file(&reserve);
    let mut report = match result {
        Ok(report) => report,
        Err(error) if error.category == Category::DiskFull => return Err(error),
        Err(error) => Report {
            // The program may have run, so its work must be kept.
            ran: true,
            ..Report::not_run(FailureKind::Unknown, error.to_string())
        },
    };
    // A report tells the engine that its git may look at the worktree, so this must come first.
    report.disabled_repositories = sandbox::clean_up_after(&launch, dir)?;
    dir.write_report(&report, is_agent)?;
    Ok(launch)
}

fn run(dir: &CallDir, launch: &Launch) -> Result<Report> {
    let signal_pipe = signals::watch().on("watch signals for", &dir.0)?;
    let slot = SlotNumber::take_lowest(&launch.slots)?;
    match spawn(dir, launch, slot.number) {
        Ok((child, confinement)) => {
            let mut report = supervise(child, signal_pipe, dir, launch)?;
            if let Some(confinement) = confinement {
                confinement.add_refusals_to(&mut report);
            }
            Ok(report)
        }
        Err(error) => {
            let program = launch.program.display();
            let reason = explain_spawn_error(launch, &error);
            let message = format!("cannot run `{program}`: {reason}");
            Ok(Report::not_run(FailureKind::Setup, message))
        }
    }
}

/// A value for `FLOW_SLOT`, which no other call on the machine has until this is dropped.
struct SlotNumber {
    number: u32,
    _lock: Lock,
}

impl SlotNumber {
    fn take_lowest(slot_numbers_dir: &Path) -> Result<Self> {
        let mut number = 0;
        loop {
            if let Some(_lock) = Lock::try_take(&slot_numbers_dir.join(number.to_string()))? {
                return Ok(Self { number, _lock });
            }
            number += 1;
        }
    }
}

fn spawn(
    dir: &CallDir,
    launch: &Launch,
    slot_number: u32,
) -> io::Result<(Child, Option<Confinement>)> {
    // The input is a file and not a pipe, so that the program can read it at its own pace and
    // always finds its end.
    let stdin = if launch.takes_input {
        File::open(dir.input())?.into()
    } else {
        Stdio::null()
    };
    let mut command = Command::new(&launch.program);
    for name in &launch.unset_env {
        command.env_remove(name);
    }
    command
        .args(&launch.args)
        .current_dir(&launch.dir)
        .envs(launch.env.iter().cloned())
        .envs(search_paths(launch)?)
        .env("PWD", &launch.dir)
        .env("FLOW_SLOT", slot_number.to_string())
        .env(process_tree::MARKER, &dir.0);
    if let Some(policy) = &launch.sandbox {
        let (child, confinement) = sandbox::spawn(&command, stdin, policy, dir)?;
        return Ok((child, Some(confinement)));
    }
    command
        .process_group(0)
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok((command.spawn()?, None))
}

/// The whole value of each variable that the launch puts folders in front of.
fn search_paths(launch: &Launch) -> io::Result<Vec<(&str, OsString)>> {
    let mut variables = Vec::new();
    for (name, first_folders) in &launch.search_first {
        let declared = launch.declared_variable(name).map(OsString::from);
        let rest = declared.or_else(|| env::var_os(name));
        let mut folders = first_folders.clone();
        // An empty entry would stand for the working folder.
        if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
            folders.extend(env::split_paths(&rest));
        }
        variables.push((&**name, env::join_paths(folders).map_err(io::Error::other)?));
    }
    Ok(variables)
}

/// Says why a program could not be started, in words that lead to the fix.
fn explain_spawn_error(launch: &Launch, error: &io::Error) -> String {
    let program = &launch.program;
    let explanation = match error.kind() {
        io::ErrorKind::NotFound if has_shebang_with_crlf(&launch.dir.join(program)) => {
            "its `#!` line ends in a carriage return; save it with Unix line endings"
        }
        io::ErrorKind::NotFound if launch.sandbox.is_some() => {
            "it or its interpreter is not in the sandbox; `sandbox.read` adds paths"
        }
        io::ErrorKind::NotFound if program.is_absolute() && program.exists() => {
            "its interpreter was not found"
        }
        io::ErrorKind::NotFound => "there is no such program",
        io::ErrorKind::PermissionDenied => "it is not executable",
        io::ErrorKind::ArgumentListTooLong => {
            "an argument or a variable is too long; pass long text through `stdin`"
        }
        io::ErrorKind::InvalidInput => {
            "an argument or a variable holds a NUL byte; pass it through `stdin`"
        }
        _ => return error.to_string(),
    };
    explanation.to_owned()
}

fn has_shebang_with_crlf(script: &Path) -> bool {
    let Ok(file) = File::open(script) else {
        return false;
    };
    let Some(Ok(first_line)) = BufReader::new(file).split(b'\n').next() else {
        return false;
    };
    first_line.starts_with(b"#!") && first_line.ends_with(b"\r")
}
