//! A launch as data: what a call will run, where, and with which files.
//!
//! [`for_command`] and [`for_agent`] build a [`CallLaunch`] from plain values. They do no I/O and
//! know nothing of worktrees, so the result can be inspected or changed before a keeper gets it.

mod agent;
mod command;
mod search_paths;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::keeper::CallDir;
use crate::base::error::{OnPath, Result};
use crate::harness::client;
use crate::machine::LENDER;
use crate::model::keeper::{Launch, OutputMode};
use crate::model::{Access, Request, SecretSources};
pub use agent::{AgentTurn, for_agent};
pub use command::{ScriptShell, for_command};
pub use search_paths::SearchPaths;

/// All that one call will run.
#[derive(Debug)]
pub struct CallLaunch {
    /// The program, its arguments, its environment and its working folder.
    pub launch: Launch,
    /// The paths that the program reads, and those that it writes. They are not stored.
    pub paths: PathAccess,
    /// What must be written in the call's folder before the program starts, in order.
    pub inputs: Vec<LaunchInput>,
}

/// The files and folders that flow gives to a call's program. A folder stands for all that it
/// holds.
///
/// What any program needs of the machine is not listed: itself, the system's files, its toolchain,
/// a temporary folder, and a CLI's own login. A sandbox adds those, and enforces the whole.
#[derive(Debug, Default)]
pub struct PathAccess {
    /// The paths that the program is meant only to read.
    pub read: BTreeSet<PathBuf>,
    /// The paths that it is meant to write as well. They may lie inside those of `read`, or around
    /// them, and may not exist yet.
    pub write: BTreeSet<PathBuf>,
}

/// Why a call cannot be launched.
#[derive(Debug)]
pub struct CannotLaunch {
    pub reason: String,
    /// What is written all the same, so that the user can read the prompt that was not sent.
    pub inputs: Vec<LaunchInput>,
}

impl CannotLaunch {
    pub fn because(reason: String) -> Self {
        let inputs = Vec::new();
        Self { reason, inputs }
    }
}

/// A file or a folder that flow makes for a call's program.
#[derive(Debug)]
pub enum LaunchInput {
    Folder(PathBuf),
    File {
        path: PathBuf,
        text: String,
    },
    /// The instructions for flow's own HTTP, ACP or tmux client.
    BridgeInstructions {
        path: PathBuf,
        instructions: Box<client::Instructions>,
    },
}

impl LaunchInput {
    pub fn write(&self) -> Result<()> {
        match self {
            Self::Folder(path) => fs::create_dir_all(path).on("make", path),
            Self::File { path, text } => fs::write(path, text.as_bytes()).on("write", path),
            Self::BridgeInstructions { path, instructions } => instructions.write(path),
        }
    }
}

/// What a launch depends on, whether it is a command's or an agent's.
pub struct LaunchContext<'a> {
    /// The id of the run.
    pub run: &'a str,
    pub request: &'a Request,
    pub call_dir: &'a CallDir,
    /// The call's worktree, or without isolation the project's own folder.
    pub working_dir: &'a Path,
    /// The git folder that all of the repository's worktrees share. None outside a repository.
    pub git_dir: Option<&'a Path>,
    /// The folder of the workflow that defines the call's phase.
    pub workflow_dir: Option<&'a Path>,
    pub search_paths: &'a SearchPaths,
    pub secrets: SecretSources,
    /// The folder from which the keeper takes a number for `FLOW_SLOT`.
    pub slot_numbers_dir: PathBuf,
    /// The folder at which git must stop looking for a repository, if there is one above it.
    pub git_ceiling: Option<&'a Path>,
    /// Inherited variables that the program must not see.
    pub hidden_variables: Vec<String>,
    /// The id of the call's slot under the machine's caps, which a `flow run` inside it may borrow.
    pub machine_slot_id: Option<u64>,
    /// Whether flow's sandbox will confine the program.
    pub is_sandboxed: bool,
}

/// The part of a launch in which commands and agents differ.
struct ProgramSpec {
    program: PathBuf,
    args: Vec<String>,
    /// The harness's variables. They override the phase's, and flow's own override them.
    env: Vec<(String, String)>,
    unset_env: Vec<String>,
    takes_input: bool,
    output_mode: OutputMode,
}

/// The variables that a call has unless its workflow or its harness sets them.
fn default_variables() -> Vec<(String, String)> {
    // On Linux, uv installs hard links to its cache. An agent's edit of an installed package would
    // then change that package in the clean worktree too, and in the user's own virtualenvs.
    let copies_packages = ("UV_LINK_MODE".to_owned(), "copy".to_owned());
    Vec::from_iter(cfg!(target_os = "linux").then_some(copies_packages))
}

impl LaunchContext<'_> {
    /// Completes a launch with what every call gets: its folder, its deadlines and its variables.
    fn launch(&self, spec: ProgramSpec) -> Launch {
        let mut env = default_variables();
        env.extend(self.request.env.clone());
        env.extend(spec.env);
        for (name, value) in self.flows_variables() {
            env.push((name.to_owned(), value));
        }
        let mut unset_env = spec.unset_env;
        unset_env.extend_from_slice(&self.hidden_variables);
        unset_env.extend(self.search_paths.variable_to_unset());
        Launch {
            program: spec.program,
            args: spec.args,
            dir: self.working_dir.to_owned(),
            env,
            unset_env,
            search_first: self.search_paths.for_call(self.request, self.working_dir),
            secrets: self.secrets.clone(),
            takes_input: spec.takes_input,
            limits: self.request.limits,
            reading: spec.output_mode,
            slots: self.slot_numbers_dir.clone(),
            sandbox: None,
        }
    }

    fn flows_variables(&self) -> Vec<(&'static str, String)> {
        let request = self.request;
        let model = request.work.model().map(ToString::to_string);
        let workflow_dir = self.workflow_dir.map(|dir| dir.display().to_string());
        let mut variables = vec![
            ("FLOW_RUN", self.run.to_owned()),
            ("FLOW_PHASE", request.phase.clone()),
            ("FLOW_ROLE", request.role.to_string()),
            ("FLOW_ROUND", request.round.to_string()),
            ("FLOW_MODEL", model.unwrap_or_default()),
            ("FLOW_TASK", request.task.clone().unwrap_or_default()),
            ("FLOW_WORKFLOW_DIR", workflow_dir.unwrap_or_default()),
        ];
        if let Some(ceiling) = self.git_ceiling {
            variables.push(("GIT_CEILING_DIRECTORIES", ceiling.display().to_string()));
        }
        if let Some(id) = self.machine_slot_id {
            variables.push((LENDER, id.to_string()));
        }
        variables
    }

    /// The paths of a program that works on the project: its working folder, with this access, and
    /// for reading the git folder and the workflow's folder.
    fn project_paths(&self, access: Access) -> PathAccess {
        let mut paths = PathAccess::default();
        paths.read.extend(self.git_dir.map(Path::to_owned));
        paths.read.extend(self.workflow_dir.map(Path::to_owned));
        let working_dir = self.working_dir.to_owned();
        if access == Access::Read {
            paths.read.insert(working_dir);
        } else {
            // Without isolation, the workflow's folder may be the working folder.
            paths.read.remove(&working_dir);
            paths.write.insert(working_dir);
        }
        paths
    }
}
