//! A real Temporal server on loopback, a bare remote, and runners with state folders of their own.

use std::cell::RefCell;
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::*;

pub struct Pool<'a> {
    project: &'a Project,
    pub port: u16,
    server: RefCell<Option<Running>>,
}

impl<'a> Pool<'a> {
    /// Points the project at a pool whose server is not started yet. Call it after the last
    /// [`Project::agent`].
    pub fn of(project: &'a Project) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        project.git(&["init", "-q", "--bare", "../remote.git"]);
        let config = std::fs::read_to_string(project.state.join("config.yaml")).unwrap_or_default();
        let temporal = format!(
            r#"
temporal:
  address: '127.0.0.1:{port}'
  git_remote: ../remote.git
"#
        );
        project.write("../state/config.yaml", config + &temporal);
        Self {
            project,
            port,
            server: None.into(),
        }
    }

    pub fn started(project: &'a Project) -> Self {
        let pool = Self::of(project);
        pool.start_server();
        pool
    }

    pub fn start_server(&self) {
        let mut command = self.project.command(which::which("temporal").unwrap());
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &self.port.to_string(),
        ]);
        let server = Running::start(command.arg("--db-filename").arg(self.database()));
        wait_until("Temporal to listen", || server.stdout().contains("Server:"));
        self.server.replace(Some(server));
    }

    pub fn kill_server(&self) {
        self.server.take().unwrap().signal(libc::SIGKILL);
    }

    pub fn lose_database(&self) {
        for kind in ["db", "db-wal", "db-shm"] {
            let _ = std::fs::remove_file(self.database().with_extension(kind));
        }
    }

    /// How many worktrees and runs' folders a runner has.
    pub fn leftovers(&self, runner: &str) -> usize {
        let dir = self.state(runner).join("runners/pool.1");
        ["worktrees", "runs"]
            .iter()
            .map(|kind| dir.join(kind).read_dir().unwrap().count())
            .sum()
    }

    fn database(&self) -> PathBuf {
        self.project.root.join("temporal.db")
    }

    pub fn state(&self, runner: &str) -> PathBuf {
        self.project.root.join(runner)
    }

    /// Starts a runner that serves the queue `pool`. It gets the engine's config unless it has one
    /// of its own, and its calls find its name in `$RUNNER`.
    pub fn runner_with(&self, name: &str, slots: usize, env: &[(&str, &str)]) -> Running {
        self.runner_with_flags(name, &["--slots", &slots.to_string()], env)
    }

    pub fn runner_with_flags(&self, name: &str, flags: &[&str], env: &[(&str, &str)]) -> Running {
        let state = self.state(name);
        if !state.exists() {
            self.project.write(
                &format!("../{name}/config.yaml"),
                self.project.read("../state/config.yaml"),
            );
        }
        let mut command = self.project.command(FLOW);
        command
            .current_dir(&state)
            .env("FLOW_HOME", &state)
            .env("RUNNER", name)
            .envs(env.iter().copied());
        command.args(["runner", "--queue", "pool", "--name", name]);
        let runner = Running::start(command.args(flags));
        wait_for(|| {
            let said = runner.stderr();
            (!said.contains("serves the queue")).then_some(said)
        });
        runner
    }

    pub fn runner(&self, name: &str) -> Running {
        self.runner_with(name, 2, &[])
    }

    /// The refs on the remote, as `git ls-remote` lists them.
    pub fn refs(&self) -> String {
        self.project.git(&["ls-remote", "../remote.git"])
    }

    /// Sets the hook that the remote runs before it takes a push.
    pub fn guard_remote(&self, script: &str) {
        self.project
            .program("../remote.git/hooks/pre-receive", script);
    }
}
