//! Starts a forge on loopback. Each has the repository `team/app`, which `bot` and `writer` may push
//! to, and which `stranger` and `outsider` may only read. `outsider` has a fork of it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{ROOT, wait_until};

const LOGINS: [&str; 5] = ["team", "bot", "writer", "stranger", "outsider"];

pub struct Server {
    process: Child,
    pub port: u16,
    pub tokens: HashMap<&'static str, String>,
    dir: TempDir,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn gitea_in(dir: &Path) -> Command {
    let mut gitea = Command::new("gitea");
    gitea.env_clear().current_dir(dir).env("HOME", dir);
    gitea.env("PATH", std::env::var_os("PATH").unwrap());
    gitea.arg("--config").arg(dir.join("app.ini"));
    gitea
}

/// Runs one of Gitea's commands, and gives the token that it prints, if any. Lines of its log may
/// come before or after that.
fn administer(dir: &Path, args: &[&str]) -> String {
    let output = gitea_in(dir).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let is_token = |word: &&str| word.len() == 40 && word.chars().all(|it| it.is_ascii_hexdigit());
    let token = printed.split_whitespace().find(is_token);
    token.unwrap_or_default().to_owned()
}

/// It is below the ports that the system hands out, since Gitea binds it only seconds later.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..30_000));
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    ports.find(is_free).unwrap()
}

fn serve_gitea(dir: &Path, port: u16) -> Child {
    let mut gitea = gitea_in(dir);
    gitea.arg("web").stdout(Stdio::null()).stderr(Stdio::null());
    let process = gitea.spawn().unwrap();
    wait_until("Gitea to listen", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}

impl Server {
    pub fn gitea() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let port = free_port();
        let root = dir.path().display();
        // Small pages make flow follow them.
        let settings = format!(
            "WORK_PATH = {root}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nPATH = {root}/gitea.db\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n\
             [security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n\
             [api]\nMAX_RESPONSE_ITEMS = 2\n"
        );
        std::fs::write(dir.path().join("app.ini"), settings).unwrap();
        administer(dir.path(), &["migrate"]);
        let add_user = |login: &'static str| {
            let email = format!("--email={login}@example.com");
            let mut args = vec!["admin", "user", "create", "--username", login, &email];
            args.extend([
                "--random-password",
                "--must-change-password=false",
                "--access-token",
            ]);
            (login, administer(dir.path(), &args))
        };
        Self {
            tokens: LOGINS.map(add_user).into(),
            process: serve_gitea(dir.path(), port),
            port,
            dir,
        }
    }

    /// Another token for `bot`, with only these scopes.
    pub fn gitea_token(&self, scopes: &str) -> String {
        let args = [
            "admin",
            "user",
            "generate-access-token",
            "--username=bot",
            "--token-name=other",
        ];
        administer(
            self.dir.path(),
            &[&args[..], &["--scopes", scopes]].concat(),
        )
    }

    /// Has Gitea down while `meanwhile` runs.
    pub fn with_gitea_down(&mut self, meanwhile: impl FnOnce()) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        meanwhile();
        self.process = serve_gitea(self.dir.path(), self.port);
    }

    pub fn github() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut process = Command::new(Path::new(ROOT).join("tests/github/stand-in"))
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let first_line = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .next();
        Self {
            port: first_line.unwrap().unwrap().parse().unwrap(),
            tokens: LOGINS.map(|it| (it, format!("token-of-{it}"))).into(),
            process,
            dir,
        }
    }
}
