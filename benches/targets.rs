//! Measures flow against its targets: `cargo bench`, or `cargo bench -- chain` for one group.
//!
//! Each figure is of the whole `flow` process, started as a user would start it. docs/performance.md has the results.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/flow/support.rs"]
mod support;

use std::process::Stdio;
use std::time::Instant;

use support::{FLOW, Project, ROOT};

const GROUPS: [(&str, fn()); 5] =
    [("memory", memory), ("validate", validate), ("chain", chain), ("many-runs", many_runs), ("long-run", long_run)];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (_, measure) in
        GROUPS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        measure();
    }
}

fn report(what: &str, figure: f64, target: f64, unit: &str) {
    println!(
        "{what:<58} {figure:>7.1} {unit:<2}  target {target:>4} {unit:<2}  {}",
        if figure < target { "met" } else { "MISSED" }
    );
}

/// The median time in milliseconds.
fn time(project: &Project, args: &[&str], code: i32, repeats: usize) -> f64 {
    let once = |_| {
        let began = Instant::now();
        let status = project.command(FLOW).args(args).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
        assert_eq!(status.code(), Some(code), "flow {args:?}");
        began.elapsed().as_secs_f64() * 1000.0
    };
    let mut times: Vec<f64> = (0..repeats).map(once).collect();
    times.sort_by(f64::total_cmp);
    times[repeats / 2]
}

/// The system keeps one peak for all of a process's descendants, so this goes first.
fn memory() {
    let project = Project::new();
    let result = format!(
        r#"{{"type":"user","message":{{"content":[{{"type":"tool_result","content":"{}"}}]}}}}"#,
        "x".repeat(100_000)
    );
    project.write("../event", result);
    let event = project.root.join("event");
    let flood =
        format!("yes \"$(cat {})\" | head -n 10000; cat {ROOT}/tests/transcripts/claude/text.stdout", event.display());
    time(project.program("claude", &flood).workflow("phases: {a: {agent: claude, prompt: x}}"), &["run"], 0, 1);
    // SAFETY: getrusage fills in the struct, for which zeroes are a valid start.
    let peak = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 }
    };
    report("largest process while an agent prints 1 GB of tool output", peak / 1e6, 50.0, "MB");
}

fn validate() {
    let project = Project::without_git();
    let phase = |n: usize| {
        let before = n - 1;
        format!(
            "  p{n}:\n    needs: [p{before}]\n    if: phases.p{before}.status == 'succeeded'\n    \
             prompt: 'Do step {n} of {{{{inputs.goal}}}} after {{{{phases.p{before}.output}}}}'\n    check: make test\n"
        )
    };
    project.workflow(&format!(
        "inputs: {{goal: {{}}}}\nphases:\n  p0: {{run: make}}\n{}",
        (1..1000).map(phase).collect::<String>()
    ));
    report("validate, 1,000 phases", time(&project, &["validate"], 0, 21), 100.0, "ms");
}

fn chain() {
    for (files, target) in [(10, 20.0), (5000, 40.0)] {
        let project = Project::new();
        for file in 1..files {
            project.write(&format!("src/{}/{file}.txt", file % 100), format!("file {file}\n").repeat(50));
        }
        let links: String = (1..200).map(|n| format!("  p{n}: {{needs: p{}, run: 'true'}}\n", n - 1)).collect();
        project.workflow(&format!("phases:\n  p0: {{run: 'true'}}\n{links}")).commit();
        report(
            &format!("a chain of 200 `true`, {files} files, per phase"),
            time(&project, &["run"], 0, 5) / 200.0,
            target,
            "ms",
        );
    }
}

fn many_runs() {
    let project = Project::without_git();
    time(project.workflow("phases: {a: {run: 'true'}}"), &["run"], 0, 2000);
    for args in [&["list"][..], &["list", "--all"], &["status"]] {
        report(&format!("{}, 2,000 stored runs", args.join(" ")), time(&project, args, 0, 21), 50.0, "ms");
    }
}

/// The last item fails every time, so each resume replays the whole fan-out and then makes one call.
fn long_run() {
    let project = Project::without_git();
    let (prompt, reply) = ("Please do the work. ".repeat(50), "The work is done. ".repeat(30));
    project.write("mock.yaml", format!("replies: [{{when: 'Item 9999.', fail: unknown}}, {{reply: {reply}}}]"));
    project
        .workflow(&format!("phases: {{a: {{for_each: lists.range(10000), prompt: 'Item {{{{item}}}}. {prompt}'}}}}"));
    time(&project, &["run", "--mock", "mock.yaml"], 1, 1);
    report("view, a run of 10,000 calls", time(&project, &["view"], 0, 5), 1000.0, "ms");
    report("resume, start to end, a run of 10,000 calls", time(&project, &["resume"], 1, 5), 1000.0, "ms");
}
