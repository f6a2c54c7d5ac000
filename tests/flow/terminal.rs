//! flow on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// A command of flow's on a pseudo-terminal, with everything that it has printed so far.
struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    child: Child,
}

impl Terminal {
    fn run(project: &Project) -> Self {
        Self::start(project, &["run"])
    }

    fn start(project: &Project, args: &[&str]) -> Self {
        let mut master = 0;
        let mut slave = 0;
        let mut size = libc::winsize {
            ws_row: 24,
            ws_col: 100,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: openpty fills in two new descriptors, which nothing else owns.
        let (keyboard, slave) = unsafe {
            let status = libc::openpty(
                &raw mut master,
                &raw mut slave,
                std::ptr::null_mut(),
                std::ptr::null_mut(),
                &raw mut size,
            );
            assert_eq!(status, 0);
            (File::from_raw_fd(master), OwnedFd::from_raw_fd(slave))
        };
        let mut command = project.command(FLOW);
        command
            .args(args)
            .env("TERM", "xterm")
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            })
        };
        let screen = Arc::new(Mutex::new(Vec::new()));
        let mut output = keyboard.try_clone().unwrap();
        let shared = screen.clone();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shared.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self {
            keyboard,
            screen,
            child: command.spawn().unwrap(),
        }
    }

    fn sees(&mut self, words: &str) -> &mut Self {
        wait_until(&format!("{words:?} on the screen"), || {
            String::from_utf8_lossy(&self.screen.lock().unwrap()).contains(words)
        });
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn exits(&mut self, code: i32) {
        wait_until("flow to exit", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
    }
}

#[test]
fn questions_are_asked_in_place_until_the_answer_fits() {
    let project = Project::new();
    let workflow = r#"
phases:
  q:
    ask: Sure?
  pick:
    needs: q
    ask: Which?
    options: [red, green]
  more:
    needs: pick
    ask: More?
"#;
    project.workflow(workflow);
    let mut terminal = Terminal::run(&project);
    terminal
        .sees("[y/n]")
        .types("\n")
        .sees("answer yes or no")
        .types("y\n")
        .sees("[red / green]")
        .types("green\n");
    terminal.sees("\nMore?").types("\x04").exits(3);
    assert_eq!(project.view()["phases"]["pick"]["output"], "green");
}

#[test]
fn a_no_asks_for_the_note_with_which_the_work_is_revised() {
    let project = Project::new();
    project.agent(
        "bot",
        "case $prompt in *'Try B'*) echo B ;; *) echo A ;; esac",
    );
    let workflow = r#"
phases:
  design: { agent: bot, prompt: Design it. }
  approve: { needs: design, ask: "Build {{phases.design.output}}?", revise: design }
"#;
    project.workflow(workflow);
    Terminal::run(&project)
        .sees("\nBuild A?\r\n[y/n]")
        .types("n\n")
        .sees("What should design change?")
        .types("Try B.\n")
        .sees("\nBuild B?\r\n[y/n]")
        .types("y\n")
        .exits(0);
}

#[test]
fn open_gives_a_shell_whose_edits_a_resume_takes() {
    let project = Project::new();
    project.run("phases: { test: { run: '[ -e fixed ]' } }", 1);
    Terminal::start(&project, &["open"])
        .sees("This is a shell there")
        .types("touch fixed; exit 7\n")
        .sees("flow resume")
        .exits(0);
    project.flow(&["resume"]).exits(0);
}

#[test]
fn a_running_call_has_a_live_line_and_ctrl_c_stops_it() {
    let project = Project::new();
    project.program(
        "claude",
        &format!("head -n 2 {ROOT}/tests/transcripts/claude/tool-call.stdout; await never"),
    );
    let workflow = r#"
phases:
  fix:
    agent: claude:opus
    prompt: x
"#;
    project.workflow(workflow);
    Terminal::run(&project)
        .sees("fix  claude:opus (round 1)")
        .sees("Bash echo made > made.txt")
        .types("\x03")
        .sees("flow resume")
        .exits(130);
    assert!(project.processes().is_empty());
}

#[test]
fn keys_typed_before_a_question_do_not_answer_it() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: await go
  q:
    needs: a
    ask: Really?
"#;
    project.workflow(workflow);
    let mut terminal = Terminal::run(&project);
    terminal.sees("a  command").types("yes\n").sees("yes\r\n");
    project.sign("go");
    terminal.sees("[y/n]").types("no\n").exits(1);
}
