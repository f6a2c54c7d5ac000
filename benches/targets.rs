//! Measures flow against its targets: `cargo bench --bench targets`, with `-- chain` for one group.
//!
//! Each figure is of the whole `flow` process, started as a user would start it. docs/performance.md has the results.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/flow/browser.rs"]
mod browser;
#[path = "targets/cockpit.rs"]
mod cockpit;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/flow/language_client.rs"]
mod language_client;
#[path = "targets/lsp.rs"]
mod lsp;
mod measure;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/flow/oversized.rs"]
mod oversized;
#[path = "targets/sandbox.rs"]
mod sandbox;
#[path = "targets/stats.rs"]
mod stats;
#[path = "targets/warm.rs"]
mod warm;

#[cfg(feature = "temporal")]
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/flow/pool.rs"]
mod pool;

use std::time::Instant;

use measure::{project_of, report, support, swarm_of, time};
use support::{FLOW, Project, ROOT};

const GROUPS: &[(&str, fn())] = &[
    ("memory", memory),
    ("validate", validate),
    ("lsp", lsp::keystrokes),
    ("refusals", refusals),
    ("chain", chain),
    ("guards", guards),
    ("sandbox", sandbox::added_time),
    ("proxy", sandbox::proxy_memory),
    ("warm-cargo", warm::cargo_project),
    ("warm-npm", warm::npm_project),
    ("swarm", swarm),
    ("many-tasks", many_tasks),
    ("slots", slots),
    ("many-runs", many_runs),
    ("stats", stats::many_runs),
    ("long-run", long_run),
    ("dashboards", dashboards),
    ("large-diff", cockpit::large_diff),
    #[cfg(feature = "temporal")]
    ("runners", runners),
];

fn main() {
    measure::run(GROUPS);
}

fn memory() {
    let project = Project::new();
    add_secrets(&project);
    project.project_file("workspace: { copy: [.env] }");
    let result = format!(
        r#"{{"type":"user","message":{{"content":[{{"type":"tool_result","content":"{}"}}]}}}}"#,
        ("x".repeat(100_000) + &secret(0))
    );
    project.write("../event", result);
    let event = project.root.join("event");
    let flood = format!(
        "yes \"$(cat {})\" | head -n 10000; cat {ROOT}/tests/transcripts/claude/text.stdout",
        event.display()
    ) + "; note keeper $(grep VmHWM /proc/$PPID/status)";
    project
        .program("claude", &flood)
        .workflow("phases: {a: {agent: claude, prompt: x}}");
    let (_, of_engine) = measure::once(&project, FLOW.as_ref(), &["run"], 0);
    // The keeper is not the engine's child. On Linux its program can look it up.
    let of_keeper = project
        .note("keeper")
        .split(' ')
        .nth(1)
        .and_then(|kilobytes| kilobytes.parse::<f64>().ok());
    let peak = of_engine.max(of_keeper.unwrap_or_default() * 1024.0 / 1e6);
    report(
        "largest process while an agent prints 1 GB of tool output, with secrets",
        peak,
        50.0,
        "MB",
    );
}

fn secret(number: usize) -> String {
    format!("made-up-{number}-0123456789abcdefghijklmnop")
}

/// Writes an ignored `.env` with ten secrets.
fn add_secrets(project: &Project) {
    let line = |number| format!("KEY_{number}={}\n", secret(number));
    project.write(".env", (0..10).map(line).collect::<String>());
    project.write(".gitignore", ".env\n").commit();
}

/// The same chain of agents with and without guards and secrets. The two take turns, so that both
/// meet the same state of the disk.
fn guards() {
    const TURNS: usize = 50;
    let project = project_of(5000);
    add_secrets(&project);
    let link = |n: usize| format!("  p{n}: {{needs: p{}, agent: bot, prompt: x}}\n", n - 1);
    let links: String = (1..TURNS).map(link).collect();
    project
        .agent("bot", "echo work >$FLOW_PHASE; echo done")
        .workflow(&format!(
            "phases:\n  p0: {{agent: bot, prompt: x}}\n{links}"
        ))
        .commit();
    let exempt: Vec<_> = (0..10).map(|number| format!("\"!KEY_{number}\"")).collect();
    let plain = format!("secrets: [{}]", exempt.join(", "));
    let guarded = "guard: { protect: [.github/**, .flow/**], tests: [tests/], max_file_size: 5MB }";
    let turn_with = |settings: &str| {
        project.project_file(&format!("workspace: {{ copy: [.env] }}\n{settings}"));
        let took = time(&project, &["run"], 0, 1);
        // Worktrees are deleted in the background, which would slow the next run.
        project.await_no_processes();
        took / TURNS as f64
    };
    let mut pairs: Vec<_> = (0..7)
        .map(|_| (turn_with(&plain), turn_with(guarded)))
        .map(|(plain, guarded)| (guarded - plain, plain))
        .collect();
    pairs.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (added, plain) = pairs[pairs.len() / 2];
    let what = format!("what guards and ten secrets add to a turn of {plain:.0} ms, 5,000 files");
    report(&what, added, 15.0, "ms");
}

/// A workflow whose phases each have an `if`, a prompt with two tags, and a `check`.
fn chain_of_prompts(phases: usize) -> String {
    let phase = |n: usize| {
        let before = n - 1;
        format!(
            "  p{n}:\n    needs: [p{before}]\n    if: phases.p{before}.status == 'succeeded'\n    \
             prompt: 'Do step {n} of {{{{inputs.goal}}}} after {{{{phases.p{before}.output}}}}'\n    check: make test\n"
        )
    };
    let links: String = (1..phases).map(phase).collect();
    format!("inputs: {{goal: {{}}}}\nphases:\n  p0: {{run: make}}\n{links}")
}

fn validate() {
    let project = Project::without_git();
    project.workflow(&chain_of_prompts(1000));
    report(
        "validate, 1,000 phases",
        time(&project, &["validate"], 0, 21),
        100.0,
        "ms",
    );
}

fn refusals() {
    let (mut slowest, mut largest) = ((0.0, ""), (0.0, ""));
    for case in oversized::all() {
        let project = case.project();
        let (took, megabytes) = measure::once(&project, FLOW.as_ref(), &["run"], case.code);
        project.flow(&["run"]).says(case.words);
        slowest = if took > slowest.0 {
            (took, case.name)
        } else {
            slowest
        };
        largest = if megabytes > largest.0 {
            (megabytes, case.name)
        } else {
            largest
        };
    }
    report(
        &format!("the slowest refusal: {}", slowest.1),
        slowest.0,
        5000.0,
        "ms",
    );
    report(
        &format!("the largest refusal: {}", largest.1),
        largest.0,
        512.0,
        "MB",
    );
}

fn swarm() {
    let project = project_of(5000);
    project
        .agent("bot", "sleep 5; echo work >$FLOW_TASK; echo done")
        .cap(16)
        .commit();
    project.workflow(&swarm_of(
        64,
        "check: note checks \"${FLOW_TASK:-queue}\"; sleep 2",
    ));
    let seconds = time(&project, &["run"], 0, 1) / 1000.0;
    let by_queue = project
        .lines("checks")
        .iter()
        .filter(|task| *task == "queue")
        .count()
        - 1;
    println!(
        "64 tasks of 5 s on 16 workers, with a 2 s check: {seconds:.1} s, and the merge queue ran {by_queue} checks"
    );
}

fn many_tasks() {
    let per_task = |tasks: usize| {
        let project = Project::new();
        project
            .agent("bot", "echo work >$FLOW_TASK; echo done")
            .cap(16)
            .workflow(&swarm_of(tasks, ""));
        time(&project, &["run"], 0, 3) / tasks as f64
    };
    let (few, many) = (per_task(100), per_task(1000));
    report(
        &format!("an instant task among 1,000 ({many:.0} ms), against 100 ({few:.0} ms)"),
        many / few,
        2.0,
        "x",
    );
}

fn chain() {
    for (files, target) in [(10, 20.0), (5000, 40.0)] {
        let project = project_of(files);
        let links: String = (1..200)
            .map(|n| format!("  p{n}: {{needs: p{}, run: 'true'}}\n", n - 1))
            .collect();
        project
            .workflow(&format!("phases:\n  p0: {{run: 'true'}}\n{links}"))
            .commit();
        report(
            &format!("a chain of 200 `true`, {files} files, per phase"),
            time(&project, &["run"], 0, 5) / 200.0,
            target,
            "ms",
        );
    }
}

/// One slot, and two runs that take turns with it.
fn slots() {
    let project = Project::without_git();
    project.agent("bot", "note in; await go; echo ok");
    let config = project.state.join("config.yaml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config).unwrap() + "concurrency: {total: 1}",
    )
    .unwrap();
    let phases: String = (0..100)
        .map(|n| format!("  p{n}: {{agent: bot, prompt: x}}\n"))
        .collect();
    let holder = project
        .workflow(&format!("phases:\n{phases}"))
        .spawn(&["run"]);
    project.await_lines("in", 1);
    let waiter = project.spawn(&["run"]);
    support::wait_until("the second run to queue", || {
        project.flow(&["list", "--json"]).json()[1].is_object()
            && project.view()["phases"]["p99"]["status"] == "queued"
    });
    report_load("a run with 100 calls waiting for the machine", waiter.pid());
    project.sign("go");
    let mut calls = Vec::new();
    for (run, running) in [holder, waiter].into_iter().enumerate() {
        let id = running
            .finish()
            .exits(0)
            .stdout
            .split_once("Run ")
            .unwrap()
            .1[..8]
            .to_owned();
        let time = |call: &serde_json::Value, key: &str| {
            call[key]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
        };
        let listed = project.flow(&["logs", &id, "--json"]).json();
        calls.extend(
            listed
                .as_array()
                .unwrap()
                .iter()
                .map(|call| (time(call, "started_at"), time(call, "ended_at"), run)),
        );
    }
    calls.sort();
    let handovers = calls.windows(2).filter(|pair| pair[0].2 != pair[1].2);
    let mut gaps: Vec<f64> = handovers
        .map(|pair| pair[1].0.duration_since(pair[0].1).as_millis_f64())
        .collect();
    gaps.sort_by(f64::total_cmp);
    report(
        "a freed slot is taken by another run, 99th percentile",
        gaps[gaps.len() * 99 / 100],
        50.0,
        "ms",
    );
}

fn report_load(what: &str, pid: i32) {
    if let Some(before) = cpu_seconds(pid) {
        std::thread::sleep(std::time::Duration::from_secs(10));
        report(
            &format!("{what}, of one core"),
            (cpu_seconds(pid).unwrap() - before) * 10.0,
            2.0,
            "%",
        );
    }
}

/// On Linux only.
fn cpu_seconds(pid: i32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks: f64 = stat
        .rsplit_once(") ")?
        .1
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum();
    Some(ticks / 100.0)
}

fn many_runs() {
    let project = Project::without_git();
    time(
        project.workflow("phases: {a: {run: 'true'}}"),
        &["run"],
        0,
        2000,
    );
    for args in [&["list"][..], &["list", "--all"], &["status"]] {
        report(
            &format!("{}, 2,000 stored runs", args.join(" ")),
            time(&project, args, 0, 21),
            50.0,
            "ms",
        );
    }
}

/// The last item fails every time, so each resume replays the whole fan-out and then makes one call.
fn long_run() {
    let project = Project::without_git();
    let (prompt, reply) = (
        "Please do the work. ".repeat(50),
        "The work is done. ".repeat(30),
    );
    project.write(
        "mock.yaml",
        format!("replies: [{{when: 'Item 9999.', fail: unknown}}, {{reply: {reply}}}]"),
    );
    project
        .workflow(&format!("budget: {{calls: 20000}}\nphases: {{a: {{for_each: lists.range(10000), prompt: 'Item {{{{item}}}}. {prompt}'}}}}"));
    time(&project, &["run", "--mock", "mock.yaml"], 1, 1);
    report(
        "view, a run of 10,000 calls",
        time(&project, &["view"], 0, 5),
        1000.0,
        "ms",
    );
    let until_new_call = |_| {
        let began = jiff::Timestamp::now();
        time(&project, &["resume"], 1, 1);
        let calls = project
            .flow(&["logs", "--json", "--phase", "a/each[9999]"])
            .json();
        let started = calls.as_array().unwrap().last().unwrap()["started_at"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>();
        started.unwrap().duration_since(began).as_millis_f64()
    };
    let mut times: Vec<f64> = (0..5).map(until_new_call).collect();
    times.sort_by(f64::total_cmp);
    report(
        "resume, until its first new call, a run of 10,000 calls",
        times[2],
        1000.0,
        "ms",
    );
}

/// A live run of 2,000 phases, whose last has printed 1 GB and now says nothing. It needs tmux.
fn dashboards() {
    let project = Project::without_git();
    let links: String = (1..2000)
        .map(|n| format!("  p{n}: {{needs: p{}, run: 'true'}}\n", n - 1))
        .collect();
    let last = "  last: {needs: p1999, run: 'head -c 1000000000 <(yes a line of output) >&2; note done; sleep 1000'}";
    project.workflow(&format!("phases:\n  p0: {{run: 'true'}}\n{links}{last}"));
    let run = project.flow(&["run", "--detach", "--json"]).exits(0).json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    project.await_lines("done", 1);
    report(
        "monitor --once, 2,000 phases and a 1 GB log",
        time(&project, &["monitor", "--once"], 0, 5),
        500.0,
        "ms",
    );

    let tmux = |args: &[&str]| {
        let mut command = project.command(which::which("tmux").unwrap());
        let output = command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(project.root.join("tmux"))
            .args(args)
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let monitor = tmux(&[
        "new-session",
        "-dPF",
        "#{pane_pid}",
        "-x",
        "120",
        "-y",
        "40",
        FLOW,
        "monitor",
    ])
    .trim()
    .parse()
    .unwrap();
    let sees =
        |words: &str| support::wait_until(words, || tmux(&["capture-pane", "-p"]).contains(words));
    sees("2000 succeeded");
    report_load("the monitor, idle", monitor);
    let began = Instant::now();
    tmux(&["send-keys", "Down", "Enter"]);
    sees("G follow the end");
    report(
        "the monitor, from Enter to the end of that log",
        began.elapsed().as_secs_f64() * 1000.0,
        200.0,
        "ms",
    );
    report_load("the monitor, following that log", monitor);

    let server = project.spawn(&["ui", "--port", "0", "--no-open"]);
    support::wait_until("the address", || server.stdout().contains('\n'));
    let line = server.stdout();
    let (address, token) = line.trim().split_once("/?token=").unwrap();
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let get = |path: &str| {
        client
            .get(format!("{address}/api/{path}"))
            .header("authorization", format!("Bearer {token}"))
            .call()
            .unwrap()
    };
    for (what, view) in [
        ("the run, opened", ""),
        ("the run, again", ""),
        ("the end of that log", "/calls/2001/output"),
    ] {
        let began = Instant::now();
        get(&format!("runs/{run}{view}"))
            .body_mut()
            .read_to_vec()
            .unwrap();
        report(
            &format!("the cockpit's server: {what}"),
            began.elapsed().as_secs_f64() * 1000.0,
            500.0,
            "ms",
        );
    }
    let _stream = get(&format!("events?run={run}"));
    report_load("the cockpit's server, idle with a page open", server.pid());
}

/// It needs the Temporal CLI. The server, the remote and all the runners share this machine.
#[cfg(feature = "temporal")]
fn runners() {
    let project = Project::new();
    project.agent("bot", "sleep $NAP; echo work >$NAME; echo done");
    let pool = pool::Pool::started(&project);
    let seconds = |queue: &str, calls: usize, more: &str, repeats| {
        let phase =
            format!("for_each: lists.range({calls}), runs_on: {queue}, agent: bot, prompt: x");
        project.workflow(&format!(
            "env: {{NAP: 0}}\nphases: {{a: {{{phase}, {more}}}}}"
        ));
        time(&project, &["run"], 0, repeats) / 1000.0
    };
    let mut runners = vec![pool.runner_with("r0", 4, &[])];
    let [there, here] = ["pool", "local"]
        .map(|queue| seconds(queue, 50, "sequential: true, env: {NAME: 'f{{index}}'}", 3));
    println!(
        "a runner adds {:.0} ms to each of 50 instant calls in a chain",
        (there - here) * 1000.0 / 50.0
    );
    let fan = || seconds("pool", 96, "env: {NAME: 'f{{index}}', NAP: 5}", 1);
    let one = fan();
    runners.extend(["r1", "r2", "r3"].map(|name| pool.runner_with(name, 4, &[])));
    let four = fan();
    let met = if one / four >= 3.2 { "met" } else { "MISSED" };
    println!(
        "96 calls of 5 s: {one:.1} s on one runner of four slots, {four:.1} s on four: {:.2} x, target 3.2 {met}",
        one / four
    );
}
