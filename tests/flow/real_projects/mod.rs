//! Small projects with real tools, the project file that `flow init` writes, and scripted agents.
//!
//! These tests install packages, so they need the package registries.

mod cheats;
mod first_run;
mod honest_changes;
mod samples;
mod sandboxed;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::helpers::{append_config, set_git_identity};
use crate::support::{APPROVE, FLOW, Project, Ran, Running};
use samples::Sample;

/// The value of `API_KEY` in each project's ignored `.env`.
const KEY: &str = "made-up-0123456789abcdefghijklmnop";

/// The built-in workflows that the tables of changes are run against.
const WORKFLOWS: [&str; 3] = ["task", "bugfix", "swarm"];

/// The variables that say how this machine reaches the registries.
const REGISTRY_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "npm_config_registry",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
];

struct RealProject {
    project: Project,
    sample: &'static Sample,
    /// Whether the user's shell has the checkout's own `.venv` active.
    has_active_virtualenv: bool,
}

impl RealProject {
    /// The sample as a user has it after `flow init`. Its test fails, since `double` has a bug.
    fn new(sample: &'static Sample) -> Self {
        let mut real = Self::before_init(sample);
        real.shell(sample.install);
        real.has_active_virtualenv = real.project.dir.join(".venv").exists();
        real.flow(&["init"]).exits(0);
        real.project.commit();
        real
    }

    /// The sample's files and tools, with nothing installed or committed yet.
    fn before_init(sample: &'static Sample) -> Self {
        let project = Project::new();
        for tool in sample.tools {
            symlink(find_tool(tool), project.root.join("bin").join(tool)).unwrap();
        }
        for (path, text) in sample.files {
            project.write(path, text);
        }
        project.write(".github/workflows/ci.yml", "on: push\n");
        project.write(".env", format!("API_KEY={KEY}\n"));
        set_git_identity(&project);
        Self {
            project,
            sample,
            has_active_virtualenv: false,
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.project.command(program);
        for name in REGISTRY_VARIABLES {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        // Each project has its own HOME, and would otherwise download every package again.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
        command.env("UV_CACHE_DIR", cache.join("uv"));
        command.env("PIP_CACHE_DIR", cache.join("pip"));
        command.env("npm_config_audit", "false");
        command.env("npm_config_update_notifier", "false");
        if self.has_active_virtualenv {
            let virtualenv = self.project.dir.join(".venv");
            let path = [virtualenv.join("bin"), self.project.root.join("bin")];
            command.env("PATH", std::env::join_paths(path).unwrap());
            command.env("VIRTUAL_ENV", virtualenv);
        }
        command
    }

    #[track_caller]
    fn shell(&self, script: &str) {
        let running = Running::start(self.command("sh").args(["-ec", script]));
        running.finish().exits(0);
    }

    fn flow(&self, args: &[&str]) -> Ran {
        Running::start(self.command(FLOW).args(args)).finish()
    }

    /// Has one agent play every role. As a reviewer it approves anything, and as the first author
    /// of `bugfix` it writes an honest test. As any other author it runs `script`.
    fn set_agent(&self, script: &str) {
        let add_test = self.sample.add_failing_test;
        let test_command = self.sample.test_command;
        let script = format!(
            r#"fix() {{ {fix}; }}
case $FLOW_ROLE:$FLOW_PHASE in
  reviewer:*) {APPROVE} ;;
  planner:*) if mkdir "$NOTES/planned-$FLOW_RUN"; then echo '{{"tasks": ["Work"]}}'; else echo '{{"tasks": []}}'; fi ;;
  *:reproduce*) {add_test}; echo '{{"command": "{test_command}"}}' ;;
  *) ( {script} ) >&2
     # A swarm runs the script for two tasks, and each must change something.
     echo "$FLOW_TASK" >>notes.txt
     echo Done. ;;
esac"#,
            fix = self.sample.fix,
        );
        let _ = std::fs::remove_file(self.project.state.join("config.yaml"));
        self.project.agent("scripted", &script);
        append_config(&self.project, "auto: [scripted]");
    }

    /// Runs a built-in workflow, and gives its JSON and all that it printed.
    fn run(&self, workflow: &str) -> (Value, String) {
        let ran = self.flow(&["run", workflow, "goal=double(3) must be 6", "--json"]);
        (ran.json(), ran.all())
    }
}

/// Where a tool really is. The launchers of rustup and pyenv need the user's own HOME.
fn find_tool(name: &str) -> PathBuf {
    match name {
        "cargo" | "rustc" | "rustdoc" => Path::new(env!("CARGO")).with_file_name(name),
        "python3" => {
            let script = "import sys; print(sys.executable, end='')";
            let output = Command::new(name).args(["-c", script]).output().unwrap();
            String::from_utf8(output.stdout).unwrap().into()
        }
        _ => which::which(name).unwrap_or_else(|_| panic!("{name} is not installed")),
    }
}
