//! Proves, before a run, that the sandbox really refuses a read, a write and a connection on this
//! machine.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Sandbox, git_config};
use crate::base::environment;
use crate::base::error::{Error, OnPath, Result};
use crate::base::paths::expand_home;
use crate::exec::keeper::sandbox::find_bubblewrap;
use crate::exec::keeper::{CallDir, Keeper};
use crate::git::Repo;
use crate::machine::Home;
use crate::model::keeper::{Launch, OutputMode};
use crate::model::{CommitId, Limits, PathRule, SandboxPolicy, SandboxSettings};

/// The first argument that makes the binary the probe's program. The second is its [`Targets`].
pub const COMMAND: &str = "__sandbox-probe";
const ALL_REFUSED: &str = "all was refused";
const TIMEOUT: Duration = Duration::from_secs(60);

const HELP_TO_INSTALL: &str = "install it, as with `sudo apt install bubblewrap`";
const HELP_ON_MACOS: &str = "turn `sandbox` off, or run flow on Linux";
const HELP_AFTER_BREACH: &str = "see that `bwrap` is bubblewrap, and that `sandbox.read` and \
    `sandbox.write` leave out flow's state";
const HELP_FOR_NAMESPACES: &str = "bubblewrap needs user namespaces. On Ubuntu, AppArmor must allow them for \
    /usr/bin/bwrap; elsewhere, see the sysctl user.max_user_namespaces. A container must be started with them allowed";

/// What the probe's program tries to reach. All of it is made for the purpose.
#[derive(Serialize, Deserialize)]
struct Targets {
    hidden_file: PathBuf,
    read_only_folder: PathBuf,
    port: u16,
}

pub fn main(targets: &OsStr) -> ExitCode {
    let Ok(targets) = serde_json::from_slice::<Targets>(targets.as_encoded_bytes()) else {
        return ExitCode::FAILURE;
    };
    if fs::read(&targets.hidden_file).is_ok() {
        println!("a hidden file could be read");
    } else if fs::write(targets.read_only_folder.join("written"), "").is_ok() {
        println!("a read-only folder could be written");
    } else if TcpStream::connect((Ipv4Addr::LOCALHOST, targets.port)).is_ok() {
        println!("a port that is not listed could be reached");
    } else {
        println!("{ALL_REFUSED}");
    }
    ExitCode::SUCCESS
}

fn cannot_work(why: &str) -> Error {
    Error::usage(format!("the sandbox cannot work on this machine: {why}"))
}

pub fn cannot_confine(what: &str) -> Error {
    Error::usage(format!("the sandbox cannot confine {what}"))
}

/// A submodule is a nested repository, so the first call that may write would disable it.
pub async fn refuse_submodules(repo: &Repo, commit: &CommitId) -> Result<()> {
    match repo.read(commit, ".gitmodules", 1).await? {
        Some(_) => Err(cannot_confine("a repository with submodules").help("turn `sandbox` off")),
        None => Ok(()),
    }
}

/// What a call wrote to a missing path would go to a folder that is thrown away.
fn refuse_missing_paths_to_write(settings: &SandboxSettings) -> Result<()> {
    match settings
        .write
        .iter()
        .find(|path| !expand_home(path).exists())
    {
        Some(missing) => {
            let missing = missing.display();
            let message = format!("`sandbox.write` names {missing}, which does not exist");
            Err(Error::usage(message).help("make it first"))
        }
        None => Ok(()),
    }
}

impl Sandbox {
    /// Fails, with the fix, unless the sandbox holds on this machine with these keys.
    pub async fn probe(&self, settings: &SandboxSettings, home: &Home) -> Result<()> {
        refuse_missing_paths_to_write(settings)?;
        if cfg!(target_os = "macos") {
            self.refuse_logins_in_git_config()?;
        } else if find_bubblewrap().is_none() {
            return Err(cannot_work("bubblewrap is not installed").help(HELP_TO_INSTALL));
        }
        let scratch = tempfile::Builder::new()
            .prefix("probe")
            .tempdir_in(&home.dir);
        let scratch = scratch.on("write in", &home.dir)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let listener = listener.on("listen for the probe in", scratch.path())?;
        let targets = Targets {
            hidden_file: scratch.path().join("hidden"),
            read_only_folder: scratch.path().join("read-only"),
            port: listener
                .local_addr()
                .on("listen for the probe in", scratch.path())?
                .port(),
        };
        fs::write(&targets.hidden_file, "").on("write", &targets.hidden_file)?;
        fs::create_dir(&targets.read_only_folder).on("make", &targets.read_only_folder)?;

        let call_dir = CallDir(scratch.path().to_owned());
        let launch = launch_of_probe(self.policy_with(settings), home, &targets)?;
        let keeper = Keeper::start(&call_dir, &launch, None).await?;
        let report = keeper.finish(std::future::pending()).await?;
        match (report.failure, report.output.trim()) {
            (None, ALL_REFUSED) => Ok(()),
            (None, breach) => Err(cannot_work(breach).help(if cfg!(target_os = "macos") {
                HELP_ON_MACOS
            } else {
                HELP_AFTER_BREACH
            })),
            (Some(failure), _) => {
                let why = format!("{} {}", failure.message, report.stderr);
                Err(cannot_work(why.trim()).help(if cfg!(target_os = "macos") {
                    HELP_ON_MACOS
                } else {
                    HELP_FOR_NAMESPACES
                }))
            }
        }
    }

    /// Seatbelt cannot show a program one file in the place of another.
    fn refuse_logins_in_git_config(&self) -> Result<()> {
        match &self.git_config {
            Some(config) if git_config::without_logins(config)?.is_some() => {
                let why = format!("{} may hold a login", config.display());
                let help = "move the lines about credentials to your ~/.gitconfig";
                Err(cannot_work(&why).help(help))
            }
            _ => Ok(()),
        }
    }
}

fn launch_of_probe(mut policy: SandboxPolicy, home: &Home, targets: &Targets) -> Result<Launch> {
    policy
        .paths
        .insert(targets.read_only_folder.clone(), PathRule::Read);
    let argument = serde_json::to_string(targets).map_err(|error| Error::new(error.to_string()))?;
    Ok(Launch {
        program: environment::own_program().on("find", "flow".as_ref())?,
        args: vec![COMMAND.to_owned(), argument],
        dir: targets.read_only_folder.clone(),
        env: Vec::new(),
        unset_env: Vec::new(),
        search_first: Vec::new(),
        secrets: Default::default(),
        takes_input: false,
        limits: Limits {
            total: TIMEOUT,
            idle: None,
        },
        reading: OutputMode::Whole,
        slots: home.slot_numbers(),
        sandbox: Some(policy),
    })
}
