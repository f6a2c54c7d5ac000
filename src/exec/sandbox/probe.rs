//! Proves, before a run, that the sandbox really refuses a read, a write and a connection on this
//! machine.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sandbox;
use crate::base::environment;
use crate::base::error::{Error, OnPath, Result};
use crate::exec::keeper::sandbox::find_bubblewrap;
use crate::exec::keeper::{CallDir, Keeper};
use crate::machine::Home;
use crate::model::keeper::{Launch, OutputMode};
use crate::model::{Limits, PathRule};

/// The first argument that makes the binary the probe's program. The second is its [`Targets`].
pub const COMMAND: &str = "__sandbox-probe";
const ALL_REFUSED: &str = "all was refused";
const TIMEOUT: Duration = Duration::from_secs(60);

const HELP_TO_INSTALL: &str = "install it, as with `sudo apt install bubblewrap`";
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

impl Sandbox {
    pub async fn probe(&self, home: &Home) -> Result<()> {
        if cfg!(not(target_os = "linux")) {
            return Err(
                cannot_work("it needs Linux").help("turn `sandbox` off, or run flow on Linux")
            );
        }
        if find_bubblewrap().is_none() {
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
        let keeper = Keeper::start(&call_dir, &self.launch_of_probe(home, &targets)?, None).await?;
        let report = keeper.finish(std::future::pending()).await?;
        match (report.failure, report.output.trim()) {
            (None, ALL_REFUSED) => Ok(()),
            (None, breach) => Err(cannot_work(breach)
                .help("see that `bwrap` is bubblewrap, and that `sandbox.read` and `sandbox.write` leave out flow's state")),
            (Some(failure), _) => {
                let why = format!("{} {}", failure.message, report.stderr);
                Err(cannot_work(why.trim()).help(HELP_FOR_NAMESPACES))
            }
        }
    }

    fn launch_of_probe(&self, home: &Home, targets: &Targets) -> Result<Launch> {
        let mut policy = self.shared_policy.clone();
        policy
            .paths
            .insert(targets.read_only_folder.clone(), PathRule::Read);
        let argument =
            serde_json::to_string(targets).map_err(|error| Error::new(error.to_string()))?;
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
}
