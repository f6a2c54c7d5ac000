//! Renders a policy as the arguments of bubblewrap, the sandbox on Linux.
//!
//! bubblewrap starts flow again inside new namespaces. That process, in `entry`, listens on the
//! sandbox's own loopback, hands the sockets back to the keeper, and then becomes the program.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::io::{FdFlags, fcntl_setfd};

use super::handover::{self, Listeners, Started};
use super::{ConfinedProgram, entry, start_tool};
use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::exec::keeper::process_tree::MARKER;
use crate::model::{PathRule, SandboxPolicy};

/// Where flow's own program is, inside the sandbox.
const FLOW_INSIDE: &str = "/run/flow";

/// Without `--die-with-parent`, a program that is told to end gets the same grace as outside. The
/// keeper ends whatever stays.
const FIXED_ARGUMENTS: [&str; 11] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-net",
    "--unshare-ipc",
    "--unshare-cgroup-try",
    "--cap-drop",
    "ALL",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];

/// A folder of PATH that is relative could be one that an agent writes, so those are passed over.
pub fn find_bubblewrap() -> Option<PathBuf> {
    which::which_global("bwrap")
        .ok()
        .filter(|path| path.is_absolute())
}

pub(super) fn spawn(
    program: ConfinedProgram,
    policy: &SandboxPolicy,
    dir: &CallDir,
) -> io::Result<(Child, Listeners)> {
    let (socket, inner_socket) = UnixStream::pair()?;
    fcntl_setfd(&inner_socket, FdFlags::empty())?;
    let mut command = command(policy, &program.working_dir)?;
    // bubblewrap itself runs outside the sandbox, so it gets none of the program's variables.
    command
        .args([entry::COMMAND, &inner_socket.as_raw_fd().to_string()])
        .env_clear()
        .env(MARKER, &dir.0);
    let mut child = start_tool(&mut command, program.stdin)?;
    drop(inner_socket);

    let error = match handover::start(&socket, &program.instructions) {
        Some(Started::Program(listeners)) => return Ok((child, listeners)),
        Some(Started::CannotRun(error)) => error,
        None => {
            let mut printed = String::new();
            if let Some(mut stderr) = child.stderr.take() {
                stderr.read_to_string(&mut printed)?;
            }
            let why = text::headline(&printed, 500);
            io::Error::other(format!("its sandbox cannot be made: {why}"))
        }
    };
    child.wait()?;
    Err(error)
}

/// A command that runs flow under `policy`. The caller adds flow's arguments.
fn command(policy: &SandboxPolicy, working_dir: &Path) -> io::Result<Command> {
    let missing = || io::Error::other("its sandbox needs bubblewrap, which is not installed");
    let mut command = Command::new(find_bubblewrap().ok_or_else(missing)?);
    command.args(FIXED_ARGUMENTS);
    let mut read_only_folders = vec![Path::new("/")];
    // The paths are sorted, so each folder comes before all that is below it.
    for (path, rule) in &policy.paths {
        let around = path.parent().and_then(|parent| policy.rule_for(parent));
        let is_exposed = matches!(around, Some(PathRule::Read | PathRule::Write));
        match rule {
            PathRule::Read | PathRule::Write if around == Some(rule) => {}
            PathRule::Read => drop(command.arg("--ro-bind-try").args([path, path])),
            PathRule::Write => drop(command.arg("--bind-try").args([path, path])),
            PathRule::Replace(other) => drop(command.arg("--ro-bind").args([other, path])),
            PathRule::Substitute(other) => drop(command.arg("--bind").args([other, path])),
            PathRule::Scratch if is_exposed && !path.is_dir() => {}
            PathRule::Scratch => drop(command.arg("--tmpfs").arg(path)),
            PathRule::Hide if path.is_dir() => {
                command.arg("--tmpfs").arg(path);
                read_only_folders.push(path);
            }
            PathRule::Hide if is_exposed && path.exists() => {
                command.args(["--ro-bind", "/dev/null"]).arg(path);
            }
            PathRule::Hide => {}
        }
    }
    command
        .arg("--ro-bind")
        .arg(std::env::current_exe()?)
        .arg(FLOW_INSIDE);
    // These had to stay writable until every mount point in them was made.
    for folder in read_only_folders {
        command.arg("--remount-ro").arg(folder);
    }
    command
        .arg("--chdir")
        .arg(working_dir)
        .args(["--", FLOW_INSIDE]);
    Ok(command)
}
