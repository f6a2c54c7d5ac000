//! A scratch project, and flow run in it with a clean environment.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub const FLOW: &str = env!("CARGO_BIN_EXE_flow");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const APPROVE: &str = "echo 'VERDICT: APPROVED'";

/// Resolves a conflict in the file `shared` by keeping the lines of both sides, in order.
pub const RESOLVE: &str = "grep -v '^[<=>]\\{7\\}' shared | sort >sorted; mv sorted shared";

/// Its one pull request is number 7, whose description is the note `body`. The note `merged` lists older ones.
const GH: &str = r#"
[ "$1" != auth ] || { note auth "$*"; [ ! -e "$NOTES/logged-out" ]; exit; }
note calls "gh $1 $2"
printf '%s\0' "$@" >"$NOTES/gh.$2"
url=https://github.example/o/r/pull/7
for arg; do
  [ "$flag" != --body ] || body=$arg
  [ "$flag" != --state ] || state=$arg
  flag=$arg
done
case $2 in
  list)
    [ "$state" = merged ] || [ ! -e "$NOTES/opened" ] || { echo $url; exit; }
    [ "$state" != open ] && [ -e "$NOTES/merged" ] || exit 0
    case $* in *--jq*) grep -o 'https[^"]*' "$NOTES/merged" ;; *) cat "$NOTES/merged" ;; esac ;;
  create)
    [ ! -e "$NOTES/gh-is-down" ] || { echo 'HTTP 503' >&2; exit 1; }
    touch "$NOTES/opened"
    printf %s "$body" >"$NOTES/body"
    [ ! -e "$NOTES/gh-fails" ] || { echo 'HTTP 502' >&2; exit 1; }
    echo $url ;;
  view)
    [ "$5" = state ] || { cat "$NOTES/body"; exit; }
    [ ! -e "$NOTES/gh-is-down" ] || { echo 'HTTP 503' >&2; exit 1; }
    echo "{\"state\": \"$(cat "$NOTES/state" 2>/dev/null || echo OPEN)\"}" ;;
  edit)
    [ ! -e "$NOTES/gh-is-down" ] || { echo 'HTTP 503' >&2; exit 1; }
    printf %s "$body" >"$NOTES/body" ;;
esac
"#;

/// Some are what git's own shell scripts need.
const TOOLS: &[&str] = &[
    "git", "sh", "bash", "cat", "sleep", "env", "true", "false", "mkdir", "rmdir", "touch", "rm",
    "ls", "ln", "grep", "head", "tr", "wc", "sed", "printf", "echo", "yes", "basename", "dirname",
    "uname", "setsid", "nohup", "sort", "mv", "mktemp",
];
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Project {
    _scratch: TempDir,
    pub root: PathBuf,
    pub dir: PathBuf,
    pub state: PathBuf,
    /// `$NOTES`: where stand-ins leave traces, and where tests leave signs for them.
    pub notes: PathBuf,
}

impl Project {
    /// A repository with one commit, and no git identity.
    pub fn new() -> Self {
        let project = Self::without_git();
        project.git(&["init", "-q", "-b", "main"]);
        project.write("README", "hello\n").commit();
        project
    }

    pub fn without_git() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let project = Self {
            dir: root.join("project"),
            state: root.join("state"),
            notes: root.join("notes"),
            root,
            _scratch: scratch,
        };
        for dir in ["project", "state", "notes", "bin", "tmp"] {
            fs::create_dir(project.root.join(dir)).unwrap();
        }
        for name in TOOLS.iter().filter(|name| which::which(name).is_ok()) {
            project.real_tool(name);
        }
        project.program("note", r#"name=$1; shift; echo "$*" >>"$NOTES/$name""#);
        project.program(
            "await",
            r#"until [ -e "$NOTES/$1" ]; do [ -d "$NOTES" ] || exit 1; sleep 0.02; done"#,
        );
        project
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn workflow(&self, yaml: &str) -> &Self {
        self.write("flow.yaml", yaml)
    }

    pub fn project_file(&self, yaml: &str) -> &Self {
        self.write(".flow/project.yaml", yaml)
    }

    /// Puts one of this machine's tools on the PATH. Never an agent CLI.
    pub fn real_tool(&self, name: &str) -> &Self {
        symlink(
            which::which(name).unwrap(),
            self.root.join("bin").join(name),
        )
        .unwrap();
        self
    }

    /// Puts a shell script on the PATH.
    pub fn program(&self, name: &str, script: &str) -> &Self {
        let path = self.root.join("bin").join(name);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// A text harness in the user's config. The script finds its prompt in `$prompt`.
    pub fn agent(&self, name: &str, script: &str) -> &Self {
        let config = fs::read_to_string(self.state.join("config.yaml"))
            .unwrap_or_else(|_| "harnesses:\n".to_owned());
        let entry = format!("  {name}: {{ command: [{name}] }}\n");
        fs::write(
            self.state.join("config.yaml"),
            config.replace(&entry, "") + &entry,
        )
        .unwrap();
        self.program(
            name,
            &format!("prompt=$(cat)\nprintf '%s' \"$prompt\" >\"$NOTES/{name}.$FLOW_ROUND.prompt\"\n{script}"),
        )
    }

    /// Sets the machine's cap on agents. Call it after the last [`agent`](Self::agent).
    pub fn cap(&self, agents: usize) -> &Self {
        let config = fs::read_to_string(self.state.join("config.yaml")).unwrap_or_default();
        fs::write(
            self.state.join("config.yaml"),
            format!("concurrency: {{ total: {agents} }}\n{config}"),
        )
        .unwrap();
        self
    }

    /// A bare repository as `origin`, and a `gh` that notes its arguments.
    pub fn on_github(&self) -> &Self {
        self.git(&["init", "-q", "--bare", "../remote.git"]);
        self.git(&["remote", "add", "origin", "../remote.git"]);
        self.git(&["push", "-q", "origin", "main"]);
        self.program("gh", GH)
    }

    /// Each tray of the folder `tasks` that holds files, as `pending: a.md b.md; complete: c.md`.
    pub fn trays(&self) -> String {
        let tray = |name: &str| {
            let files = fs::read_dir(self.dir.join("tasks").join(name)).ok()?;
            let mut files: Vec<_> = files
                .map(|file| file.unwrap().file_name().to_string_lossy().into_owned())
                .collect();
            files.sort();
            (!files.is_empty()).then(|| format!("{name}: {}", files.join(" ")))
        };
        ["pending", "current", "complete", "failed"]
            .into_iter()
            .filter_map(tray)
            .collect::<Vec<_>>()
            .join("; ")
    }

    pub fn commit(&self) -> &Self {
        self.git(&["add", "-A"]);
        self.git(&[
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-qm",
            "Add files",
        ]);
        self
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.root.join("bin").join(program));
        command
            .env_clear()
            .current_dir(&self.dir)
            .stdin(Stdio::null());
        command
            .env("PATH", self.root.join("bin"))
            .env("HOME", &self.root)
            .env("TMPDIR", self.root.join("tmp"));
        command
            .env("FLOW_HOME", &self.state)
            .env("NOTES", &self.notes)
            .env("__FLOW_PANIC_LOG", self.panic_log())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    fn panic_log(&self) -> PathBuf {
        self.root.join("panics")
    }

    /// Takes the messages of all panics so far, in any of flow's processes. Any that are left when
    /// the project is dropped fail the test.
    pub fn take_panics(&self) -> String {
        let panics = fs::read_to_string(self.panic_log()).unwrap_or_default();
        let _ = fs::remove_file(self.panic_log());
        panics
    }

    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command("git").args(args).output().unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    /// The names of the files in a commit, less the README.
    pub fn files(&self, commit: &Value) -> Vec<String> {
        let listing = self.git(&[
            "ls-tree",
            "-r",
            "--name-only",
            commit.as_str().expect("a commit or a branch"),
        ]);
        listing
            .lines()
            .filter(|name| *name != "README")
            .map(str::to_owned)
            .collect()
    }

    pub fn show(&self, commit: &Value, path: &str) -> String {
        self.git(&[
            "show",
            &format!("{}:{path}", commit.as_str().expect("a commit or a branch")),
        ])
    }

    /// Whether some ref of flow's leads to a commit with this file.
    pub fn keeps(&self, path: &str) -> bool {
        !self
            .git(&["log", "--glob=refs/flow/*", "--format=%h", "--", path])
            .is_empty()
    }

    pub fn flow(&self, args: &[&str]) -> Ran {
        self.spawn(args).finish()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(FLOW).args(args))
    }

    /// Writes the workflow, runs it, and gives its JSON once it has exited with `code`.
    #[track_caller]
    pub fn run(&self, yaml: &str, code: i32) -> Value {
        self.workflow(yaml)
            .flow(&["run", "--json"])
            .exits(code)
            .json()
    }

    #[track_caller]
    pub fn view(&self) -> Value {
        self.flow(&["view", "--json"]).exits(0).json()
    }

    pub fn sign(&self, name: &str) {
        fs::write(self.notes.join(name), "").unwrap();
    }

    pub fn note(&self, name: &str) -> String {
        fs::read_to_string(self.notes.join(name)).unwrap_or_default()
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.note(name).lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn await_lines(&self, name: &str, count: usize) {
        wait_until(&format!("{count} lines in the note {name}"), || {
            self.lines(name).len() >= count
        });
    }

    #[track_caller]
    pub fn await_status(&self, status: &str) -> Value {
        wait_until(&format!("the run to be {status}"), || {
            self.view()["status"] == status
        });
        self.view()
    }

    pub fn worktrees(&self) -> Vec<PathBuf> {
        fs::read_dir(self.state.join("worktrees"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// The processes that this project's commands started, found by the `NOTES` that they inherit.
    pub fn processes(&self) -> Vec<i32> {
        let marker = format!("NOTES={}", self.notes.display());
        if cfg!(target_os = "linux") {
            let pids = fs::read_dir("/proc")
                .unwrap()
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
            let is_ours = |environment: Vec<u8>| {
                environment
                    .split(|byte| *byte == 0)
                    .any(|variable| variable == marker.as_bytes())
            };
            return pids
                .filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(is_ours))
                .collect();
        }
        let listing = Command::new("/bin/ps")
            .args(["-axEww", "-o", "pid=,command="])
            .output()
            .unwrap()
            .stdout;
        let listing = String::from_utf8_lossy(&listing);
        listing
            .lines()
            .filter(|line| line.contains(&marker))
            .filter_map(|line| line.split_whitespace().next()?.parse().ok())
            .collect()
    }

    #[track_caller]
    pub fn await_no_processes(&self) {
        wait_until("every process to end", || self.processes().is_empty());
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.processes()
            .into_iter()
            .for_each(|pid| signal(pid, libc::SIGKILL));
        let panics = self.take_panics();
        if std::thread::panicking() {
            // The test has already failed, and a second panic would abort all the others.
            eprint!("{panics}");
        } else {
            assert!(panics.is_empty(), "flow {panics}");
        }
    }
}

/// Runs it with no output. Gives its time, the peak memory of its largest process in MB, and its exit code.
pub fn measure(command: &mut Command) -> (Duration, f64, Option<i32>) {
    let began = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // SAFETY: wait4 fills in the status and the struct, for which zeroes are a valid start.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage);
        (status, usage)
    };
    let bytes = usage.ru_maxrss as f64
        * if cfg!(target_os = "macos") {
            1.0
        } else {
            1024.0
        };
    (
        began.elapsed(),
        bytes / 1e6,
        libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)),
    )
}

/// Root may read and write anywhere, unless it gives up the capabilities to.
pub fn obeying_permissions(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    {
        const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
        const CAP_DAC_READ_SEARCH: libc::c_ulong = 2;
        let give_up = || {
            for capability in [CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH] {
                // SAFETY: prctl has no memory effects here. It fails for other users, who have nothing to give up.
                unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
            }
            Ok(())
        };
        // SAFETY: one system call is safe between fork and exec.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, give_up) };
    }
    command
}

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: kill has no memory effects.
    unsafe { libc::kill(pid, signal) };
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(|| (!holds()).then(|| what.to_owned()));
}

/// Waits until `missing` names nothing that is still to come.
#[track_caller]
pub fn wait_for(mut missing: impl FnMut() -> Option<String>) {
    let began = Instant::now();
    while let Some(what) = missing() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        Self {
            child: command
                .stdout(open(&stdout))
                .stderr(open(&stderr))
                .spawn()
                .unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// None while it runs.
    pub fn exit_status(&mut self) -> Option<std::process::ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn signal(self, number: i32) -> Ran {
        signal(self.pid(), number);
        self.finish()
    }

    pub fn finish(mut self) -> Ran {
        wait_until("flow to exit", || self.child.try_wait().unwrap().is_some());
        let stderr = self.stderr();
        assert!(!stderr.contains("panicked"), "{stderr}");
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr,
        }
    }
}

pub struct Ran {
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert_has(self.all(), words);
        self
    }

    #[track_caller]
    pub fn omits(self, words: &str) -> Self {
        assert!(
            !self.all().contains(words),
            "found {words:?} in:\n{}",
            self.all()
        );
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.all()))
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "did not find {words:?} in:\n{text}");
}

/// Each top-level phase's status, as `a=succeeded b=blocked`.
pub fn statuses(run: &Value) -> String {
    let phases = run["phases"].as_object().unwrap().iter();
    phases
        .map(|(id, result)| format!("{id}={}", result["status"].as_str().unwrap()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Each task of a swarm's result, as `a=complete b=failed`.
pub fn task_statuses(swarm: &Value) -> String {
    let tasks = swarm["output"]["tasks"]
        .as_array()
        .unwrap_or_else(|| panic!("no tasks in {swarm:#}"))
        .iter();
    let status = |task: &Value| {
        format!(
            "{}={}",
            task["id"].as_str().unwrap(),
            task["status"].as_str().unwrap()
        )
    };
    tasks.map(status).collect::<Vec<_>>().join(" ")
}
