//! Runs a keeper's program inside its sandbox.
//!
//! `bubblewrap` renders the policy on Linux, and `seatbelt` on macOS. Either gives the keeper the
//! sockets on which its `proxy` accepts, which is the only way out.

mod addresses;
mod bubblewrap;
pub mod entry;
mod handover;
mod http;
mod logins;
mod nested_repositories;
mod proxy;
mod seatbelt;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use indexmap::{IndexMap, IndexSet};

use super::call_dir::CallDir;
use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;
use crate::base::text;
use crate::model::keeper::{Launch, Report};
use crate::model::{Destination, HostRule, PathRule, SandboxPolicy};
pub use bubblewrap::find_bubblewrap;
use handover::Instructions;
use logins::LoginSync;
use proxy::Proxy;

const MAX_REPORTED_HOSTS: usize = 10;

/// A program that runs in its sandbox, for as long as this process lives.
pub struct Confinement {
    proxy: Proxy,
    quiet_hosts: Vec<HostRule>,
    _logins: Option<LoginSync>,
}

/// Starts `program` under `policy`. Only the program, the arguments, the variables and the working
/// folder of `program` are used.
pub fn spawn(
    program: &Command,
    stdin: Stdio,
    policy: &SandboxPolicy,
    dir: &CallDir,
) -> io::Result<(Child, Confinement)> {
    let mut local: Vec<Destination> = Vec::new();
    for destination in policy.hosts.iter().filter_map(HostRule::local_destination) {
        if local.iter().all(|other| other.port != destination.port) {
            local.push(destination);
        }
    }
    let confined = ConfinedProgram {
        instructions: Instructions {
            program: program.get_program().to_owned(),
            args: program.get_args().map(ToOwned::to_owned).collect(),
            env: variables_of(program, policy),
            local_ports: local.iter().map(|it| it.port).collect(),
        },
        working_dir: program.get_current_dir().unwrap_or("/".as_ref()).to_owned(),
        stdin,
    };
    let logins = LoginSync::start(&policy.logins)?;
    let (child, listeners) = if cfg!(target_os = "macos") {
        seatbelt::spawn(
            seatbelt::SANDBOX_EXEC.as_ref(),
            confined,
            policy,
            &dir.scratch(),
        )?
    } else {
        bubblewrap::spawn(confined, policy, dir)?
    };
    let confinement = Confinement {
        proxy: Proxy::start(policy.hosts.clone(), dir, listeners, local),
        quiet_hosts: policy.quiet_hosts.clone(),
        _logins: logins,
    };
    Ok((child, confinement))
}

/// What is to run inside a sandbox.
struct ConfinedProgram {
    instructions: Instructions,
    working_dir: PathBuf,
    stdin: Stdio,
}

/// Starts the tool that makes a sandbox, with its output going to the keeper.
fn start_tool(command: &mut Command, stdin: Stdio) -> io::Result<Child> {
    command
        .process_group(0)
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// Removes what a launch's sandbox needed, and makes its worktree safe for flow's own git. All of its
/// processes must have ended. It gives the folders whose repository was disabled.
pub fn clean_up_after(launch: &Launch, dir: &CallDir) -> Result<Vec<String>> {
    let Some(policy) = &launch.sandbox else {
        return Ok(Vec::new());
    };
    let _ = remove_all(&dir.scratch());
    if policy.rule_for(&launch.dir) != Some(&PathRule::Write) {
        return Ok(Vec::new());
    }
    let folders = nested_repositories::disable(&launch.dir).on("search", &launch.dir)?;
    Ok(folders.iter().map(|it| it.display().to_string()).collect())
}

/// The inherited variables that the policy lets in, with the command's own changes applied.
fn variables_of(program: &Command, policy: &SandboxPolicy) -> Vec<(OsString, OsString)> {
    let mut variables: IndexMap<_, _> = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(|name| policy.inherits(name)))
        .collect();
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => variables.insert(name.to_owned(), value.to_owned()),
            None => variables.shift_remove(name),
        };
    }
    Vec::from_iter(variables)
}

impl Confinement {
    /// Adds the refused hosts to a report's denials, and to its failure, which they may explain.
    pub fn add_refusals_to(&self, report: &mut Report) {
        let is_quiet = |it: &Destination| self.quiet_hosts.iter().any(|rule| rule.admits(it));
        let destinations = self.proxy.refused().into_iter();
        let worth_telling = destinations.filter(|it| report.failure.is_some() || !is_quiet(it));
        let refused: Vec<_> = worth_telling.take(MAX_REPORTED_HOSTS).collect();
        if refused.is_empty() {
            return;
        }
        let hosts: IndexSet<_> = refused.iter().map(|it| it.to_rule().to_string()).collect();
        let hosts = text::list(hosts, MAX_REPORTED_HOSTS);
        let entries: IndexSet<_> = refused.iter().map(Destination::suggested_entry).collect();
        let way_to_allow = format!(
            "`sandbox: {{ network: [{}] }}` allows that, in the file that turns the sandbox on",
            Vec::from_iter(entries).join(", ")
        );
        report
            .denials
            .push(format!("a connection to {hosts} ({way_to_allow})"));
        if let Some(failure) = &mut report.failure {
            failure.message += &format!(", after the sandbox refused {hosts} ({way_to_allow})");
        }
    }
}
