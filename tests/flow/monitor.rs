//! `flow monitor`: as lines, healing, and in real tmux.

use std::path::PathBuf;

use crate::helpers::{detach, flow_in, json_lines, timestamp};
use crate::support::*;

const WAITS: &str = r#"
phases:
  work:
    run: 'note started; await go'
"#;

/// Starts the workflow in the background, and gives its id once the note `started` has `nth` lines.
fn detach_and_await(project: &Project, workflow: &str, nth: usize) -> String {
    let run = detach(project, workflow);
    project.await_lines("started", nth);
    run
}

/// Kills the run's engine, and waits until flow sees that it is gone.
fn crash(project: &Project, run: &str) {
    let view = || project.flow(&["view", run, "--json"]).json();
    let pid = view()["pid"].clone();
    signal(pid.as_i64().unwrap() as i32, libc::SIGKILL);
    wait_until("the engine to die", || view()["pid"] != pid);
}

/// When the latest run was healed, each time.
fn heal_times(project: &Project) -> Vec<jiff::Timestamp> {
    let mut events = json_lines(&project.flow(&["events"]).stdout);
    events.retain(|event| event["type"] == "healed");
    events.iter().map(|event| timestamp(&event["at"])).collect()
}

#[test]
fn with_no_live_run_the_monitor_says_so_and_exits() {
    let project = Project::new();
    project
        .flow(&["monitor"])
        .exits(0)
        .says("No run is running");
}

#[test]
fn without_a_terminal_it_prints_changes_until_every_run_has_ended() {
    let project = Project::new();
    let first = detach_and_await(&project, WAITS, 1);
    let monitor = project.spawn(&["monitor", "--interval", "0.05"]);
    wait_until("the first run", || monitor.stdout().contains(&first));
    let workflow = r#"
phases:
  late:
    run: 'note started; await go; echo oh no; exit 3'
"#;
    let second = detach_and_await(&project, workflow, 2);
    wait_until("the second run", || monitor.stdout().contains(&second));
    project.sign("go");
    let ran = monitor
        .finish()
        .exits(1)
        .says(&format!("{first} work: succeeded"))
        .says("oh no");
    assert!(ran.stdout.ends_with("2 runs: 1 failed, 1 succeeded.\n"));
    assert!(!ran.stdout.contains('\x1b'));
    project.flow(&["monitor", &first]).exits(0);
    project
        .flow(&["monitor", &second, "--once"])
        .exits(1)
        .says("errors");
}

#[test]
fn a_snapshot_shows_workers_groups_costs_slots_and_cool_downs() {
    let project = Project::new();
    project
        .agent(
            "bot",
            "echo \"at $FLOW_TASK \x1b[2J\"; [ $FLOW_TASK = a ] || { note started; await go; }",
        )
        .cap(5);
    project.program("claude", "echo \"You've hit your limit\" >&2; exit 1");
    let workflow = r#"
budget:
  usd: 20
phases:
  build:
    workers:
      - agent: [claude, bot]
        count: 2
    queue:
      tasks:
        - id: a
          summary: x
          group: api
        - id: b
          summary: y
          group: api
          depends_on: a
"#;
    let run = detach_and_await(&project, workflow, 1);
    wait_until("the worker's words", || {
        project.flow(&["monitor", "--once"]).stdout.contains("at b")
    });
    let shown = project.flow(&["monitor", "--once"]).exits(0).stdout;
    let pid = format!("pid {}", project.view()["pid"]);
    for words in [
        &run,
        "running",
        &pid,
        "$0.00 of $20.00",
        "1/2 tasks",
        "[api 1/2]",
        "slots 1/5",
        "claude: cooling down",
        "w0 idle",
    ] {
        assert_has(&shown, words);
    }
    let worker = shown
        .lines()
        .find(|line| line.contains("w1 working"))
        .unwrap();
    for words in ["●", "bot", "s ago", " b r1 "] {
        assert_has(worker, words);
    }
    assert!(!shown.contains('\x1b'));
    let snapshot = project.flow(&["monitor", "--json"]).json();
    assert_eq!(
        snapshot["runs"][0]["swarms"][0]["workers"][1]["subject"],
        "b"
    );
}

#[test]
fn another_projects_run_is_shown_only_with_all() {
    let project = Project::new();
    let run = detach_and_await(&project, WAITS, 1);
    let elsewhere = |args: &[&str]| flow_in(&project, &project.notes, args);
    elsewhere(&["monitor", "--once"]).omits(&run);
    elsewhere(&["monitor", "--once", "--all"]).says(&run);
}

#[test]
fn when_every_run_has_crashed_it_says_so_and_exits_1() {
    let project = Project::new();
    let runs = [
        detach_and_await(&project, WAITS, 1),
        detach_and_await(&project, WAITS, 2),
    ];
    let monitor = project.spawn(&["monitor", "--interval", "0.05"]);
    wait_until("both runs", || {
        runs.iter().all(|run| monitor.stdout().contains(run))
    });
    for run in &runs {
        crash(&project, run);
    }
    for ran in [
        monitor.finish(),
        project.flow(&["monitor"]),
        project.flow(&["monitor", "--once"]),
    ] {
        ran.exits(1)
            .says("Every run has crashed")
            .omits("complete")
            .omits("succeeded");
    }
}

#[test]
fn a_healed_run_goes_on_and_repeats_nothing() {
    let project = Project::new();
    let workflow = r#"
phases:
  work:
    run: 'note started; await go'
  bad:
    run: 'note bad; exit 1'
"#;
    let run = detach_and_await(&project, workflow, 1);
    wait_until("the failure", || {
        project.view()["phases"]["bad"]["status"] == "failed"
    });
    crash(&project, &run);
    let start_monitor = || project.spawn(&["monitor", &run, "--heal", "--interval", "0.05"]);
    let monitors = [start_monitor(), start_monitor()];
    project.await_status("running");
    project.sign("go");
    for monitor in monitors {
        monitor.finish().exits(1).says("1 run: 1 failed.");
    }
    assert_eq!(heal_times(&project).len(), 1);
    assert_eq!(project.lines("started").len(), 1);
    assert_eq!(project.lines("bad").len(), 1);
}

#[test]
fn healing_gives_up_on_a_run_that_crashes_after_each_heal() {
    let project = Project::new();
    let run = detach_and_await(&project, WAITS, 1);
    let monitor = project.spawn(&[
        "monitor",
        "--heal",
        "--heal-retries",
        "2",
        "--heal-cooldown",
        "1",
        "--interval",
        "0.05",
    ]);
    for engines in 1..=3 {
        wait_until("an engine", || {
            let events = project.flow(&["events"]).stdout;
            events.matches("engine_started").count() == engines
        });
        wait_until("the monitor to see it", || {
            monitor.stdout().matches("its engine started").count() >= engines
        });
        crash(&project, &run);
    }
    monitor
        .finish()
        .exits(1)
        .says("has crashed again after 2 heals, so healing gave up");
    let times = heal_times(&project);
    assert_eq!(times.len(), 2, "{times:?}");
    assert!(
        times[1].duration_since(times[0]).as_secs() >= 1,
        "{times:?}"
    );
    project
        .flow(&["monitor", "--heal", "--heal-retries", "2"])
        .exits(1)
        .says("gave up");
}

#[test]
fn a_run_that_was_killed_on_purpose_is_not_healed() {
    let project = Project::new();
    let killed = detach_and_await(&project, WAITS, 1);
    project.flow(&["kill"]).exits(0);
    project
        .flow(&["monitor", &killed, "--heal"])
        .exits(0)
        .says("1 stopped");
    assert!(heal_times(&project).is_empty());
}

#[test]
fn a_run_that_crashed_while_it_was_stopping_is_not_healed() {
    let project = Project::new();
    let stopping = detach_and_await(&project, WAITS, 1);
    project.flow(&["stop"]).exits(0);
    wait_until("the stop to be on record", || {
        project.flow(&["events"]).stdout.contains("\"stopping\"")
    });
    crash(&project, &stopping);
    project
        .flow(&["monitor", "--heal"])
        .exits(1)
        .says("is not healed, since it was stopping");
    assert!(heal_times(&project).is_empty());
}

#[test]
fn a_run_that_its_budget_stopped_is_not_healed() {
    let project = Project::new();
    project.agent("bot", "echo ok");
    let workflow = r#"
budget:
  calls: 1
phases:
  a:
    agent: bot
    prompt: x
    for_each: [1, 2]
    sequential: true
"#;
    let spent = project.run(workflow, 4);
    project
        .flow(&["monitor", spent["id"].as_str().unwrap(), "--heal"])
        .exits(0)
        .says("budget");
    assert!(heal_times(&project).is_empty());
}

/// A shell in a window of 80 by 24, in a tmux server of the test's own.
struct Pane<'a> {
    project: &'a Project,
    tmux: PathBuf,
}

impl<'a> Pane<'a> {
    fn open(project: &'a Project, command: &str) -> Self {
        let pane = Self {
            project,
            tmux: which::which("tmux").unwrap(),
        };
        std::os::unix::fs::symlink(FLOW, project.root.join("bin/flow")).unwrap();
        pane.tmux(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "env",
            "PS1=$ ",
            "sh",
        ]);
        pane.types(&[&format!("{command}; echo exit=$?"), "Enter"]);
        pane
    }

    fn tmux(&self, args: &[&str]) -> String {
        let socket = self.project.root.join("tmux");
        let output = self
            .project
            .command(&self.tmux)
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(socket)
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn types(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }

    #[track_caller]
    fn sees(&self, words: &str) -> &Self {
        wait_for(|| {
            let screen = self.tmux(&["capture-pane", "-p"]);
            (!screen.contains(words)).then(|| format!("{words:?} in:\n{screen}"))
        });
        self
    }

    /// Whether the terminal is back on its main screen, with its cursor shown.
    fn is_restored(&self) -> bool {
        self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"])
            .trim()
            == "0 1"
    }
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_a_live_run_is_watched_answered_and_seen_to_end() {
    let project = Project::new();
    project.agent(
        "bot",
        "note started; echo first words; await more; echo 'then \x1b[31mmore'; await go",
    );
    let workflow = r#"
phases:
  work:
    agent: bot
    prompt: x
  confirm:
    needs: work
    ask: Ship it?
    options: [now, later]
"#;
    detach_and_await(&project, workflow, 1);
    let pane = Pane::open(&project, "flow monitor --interval 0.1");
    pane.sees("● work  ○ confirm")
        .sees("first words")
        .sees("q quit");
    assert!(
        pane.tmux(&["capture-pane", "-pe"]).contains("\x1b[3"),
        "there is no colour"
    );
    pane.types(&["?"])
        .sees("cancel the selected call")
        .types(&["x", "Down", "Enter"])
        .sees("call 1  work  bot");
    project.sign("more");
    pane.sees("then more").types(&["q"]).sees("1 running");

    pane.tmux(&["resize-window", "-x", "20", "-y", "3"]);
    pane.sees("↑↓ move")
        .tmux(&["resize-window", "-x", "130", "-y", "30"]);
    pane.sees(&"─".repeat(110));
    project.sign("go");
    pane.sees("confirm asks: Ship it?")
        .types(&["a"])
        .sees("now / later")
        .types(&["soon", "Enter"])
        .sees("answer one of");
    pane.types(&["BSpace", "BSpace", "BSpace", "BSpace", "later", "Enter"])
        .sees("1 run: 1 succeeded.")
        .sees("exit=0");
    assert!(pane.is_restored());
    assert_eq!(project.view()["phases"]["confirm"]["output"], "later");
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_keys_cancel_stop_and_resume_and_leaving_touches_no_run() {
    let project = Project::new();
    project.agent("bot", "note started; await $FLOW_MODEL; echo ok");
    let workflow = r#"
phases:
  a:
    agent: ['bot:one', 'bot:two']
    prompt: x
  b:
    needs: a
    run: 'note started; await never'
"#;
    let run = detach_and_await(&project, workflow, 1);
    let pane = Pane::open(&project, "NO_COLOR=1 flow monitor --interval 0.1");
    pane.sees("bot:one")
        .types(&["Down", "c"])
        .sees("Cancel call 1")
        .types(&["n", "c", "y"])
        .sees("working   bot:two");
    let coloured = regex::Regex::new(r"\x1b\[([0-9]+;)*(3[0-8]|9[0-7])[;m]").unwrap();
    assert!(!coloured.is_match(&pane.tmux(&["capture-pane", "-pe"])));
    pane.types(&["s", "y"]).sees("stopping");
    project.sign("bot:two");
    pane.sees("1 stopped").types(&["r", "y"]).sees("● b");
    project.await_lines("started", 3);
    crash(&project, &run);
    pane.sees("Every run has crashed")
        .types(&["r", "y"])
        .sees("1 running")
        .types(&["C-c"])
        .sees("exit=0");
    assert_eq!(project.view()["status"], "running");
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_a_note_is_sent_and_a_no_asks_for_one() {
    let project = Project::new();
    project.agent(
        "bot",
        "note started; note prompts \"$prompt\"; await go; echo done",
    );
    let workflow = r#"
phases:
  design: { agent: bot, prompt: x }
  approve: { needs: design, ask: Build it?, revise: design }
"#;
    detach_and_await(&project, workflow, 1);
    let pane = Pane::open(&project, "flow monitor --interval 0.1");
    pane.sees("q quit")
        .types(&["Down", "t"])
        .sees("A note for design")
        .types(&["tabs", "Enter"])
        .sees("Before the work can pass: design.");
    project.sign("go");
    pane.sees("approve asks")
        .types(&["a"])
        .sees("yes / no")
        .types(&["no", "Enter"])
        .sees("What should design change?")
        .types(&["spaces", "Enter"]);
    wait_until("the revision", || {
        project.note("prompts").contains("<note>\nspaces")
    });
    assert_has(project.note("prompts"), "<note>\ntabs");
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_pasted_text_is_an_answer_and_never_keys() {
    let project = Project::new();
    let workflow = r#"
phases:
  notes:
    ask: Any notes?
    free_text: true
"#;
    project.run(workflow, 3);
    let pane = Pane::open(&project, "flow monitor --interval 0.1");
    pane.sees("Any notes?")
        .tmux(&["set-buffer", "Fine.\nAlso sync, quickly."]);
    pane.tmux(&["paste-buffer", "-p"]);
    pane.types(&["a"])
        .sees("any text")
        .tmux(&["paste-buffer", "-p"]);
    pane.sees("> Fine.⏎Also").types(&["Enter"]).sees("exit=0");
    assert_eq!(
        project.view()["phases"]["notes"]["output"],
        "Fine.\nAlso sync, quickly."
    );
}

#[test]
#[ignore = "needs tmux"]
fn in_tmux_a_panic_gives_the_terminal_back() {
    let project = Project::new();
    let pane = Pane::open(&project, "__FLOW_PANIC_AT_KEY=1 flow monitor --stay");
    pane.sees("No run is running");
    assert!(!pane.is_restored());
    pane.types(&["x"])
        .sees("panicked")
        .sees("exit=1")
        .types(&["echo typed"])
        .sees("$ echo typed");
    assert!(pane.is_restored());
    assert_has(project.take_panics(), "panicked at src/frontend/monitor");
}
