//! Runs flow, go-task and make on the same work, and prints ratios: `cargo bench --bench peers`, with `-- fan` for one group.
//!
//! It needs `task` and `make` on the PATH. docs/performance.md has the results.

mod measure;

use measure::support::{FLOW, Project};
use measure::{median, once, project_of, report, swarm_of, time};

fn main() {
    measure::run(&[
        ("validate", validate),
        ("chain", chain),
        ("fan", fan),
        ("scale", scale),
        ("files", files),
        ("swarm", swarm),
    ]);
}

/// Each step's command, and the steps that it needs. `all` needs the last, or all of a fan.
struct Work {
    steps: Vec<(String, Option<usize>)>,
    ends: Vec<usize>,
}

impl Work {
    fn chain(length: usize, command: impl Fn(usize) -> String) -> Self {
        Self {
            steps: (0..length)
                .map(|n| (command(n), n.checked_sub(1)))
                .collect(),
            ends: vec![length - 1],
        }
    }

    fn fan(width: usize) -> Self {
        Self {
            steps: vec![(nothing(0), None); width],
            ends: (0..width).collect(),
        }
    }

    /// As a workflow, a Taskfile and a Makefile.
    fn write(&self, project: &Project, isolation: &str) {
        let ends: Vec<_> = self.ends.iter().map(|n| format!("p{n}")).collect();
        let mut flow = format!(
            "workspace: {{isolation: {isolation}}}\nconcurrency: {{commands: 4}}\nphases:\n"
        );
        let mut task = format!(
            "version: '3'\nsilent: true\ntasks:\n  all: {{deps: [{}]}}\n",
            ends.join(", ")
        );
        let mut make = format!("all: {}\n", ends.join(" "));
        for (n, (command, need)) in self.steps.iter().enumerate() {
            let need = need.map(|need| format!("p{need}")).unwrap_or_default();
            // Neither peer starts a shell for a plain command.
            let run = if command.contains('>') {
                format!("'{command}'")
            } else {
                format!("[{command}]")
            };
            flow += &format!("  p{n}: {{needs: [{need}], run: {run}}}\n");
            task += &format!("  p{n}: {{deps: [{need}], cmds: ['{command}']}}\n");
            make += &format!("p{n}: {need}\n\t@{command}\n");
        }
        project
            .workflow(&flow)
            .write("Taskfile.yml", task)
            .write("Makefile", make);
    }
}

fn nothing(_: usize) -> String {
    which::which("true").unwrap().display().to_string()
}

/// The three take turns, so that a busy spell of the machine's falls on all. Gives flow's time against go-task's.
fn compare(project: &Project, args: [&[&str]; 3], repeats: usize) -> f64 {
    let find = |name| which::which(name).unwrap_or_else(|_| panic!("{name} is not on the PATH"));
    let programs = [FLOW.into(), find("task"), find("make")];
    let round = |_| [0, 1, 2].map(|index| once(project, &programs[index], args[index], 0).0);
    let rounds: Vec<_> = (0..repeats).map(round).collect();
    let [flow, task, make] = [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[index])));
    println!(
        "flow {flow:.0} ms, go-task {task:.0} ms, make {make:.0} ms; {:.1} times make",
        flow / make
    );
    flow / task
}

fn validate() {
    let project = Project::without_git();
    Work::chain(1000, nothing).write(&project, "none");
    let ratio = compare(&project, [&["validate"], &["--dry", "all"], &["-n"]], 21);
    report(
        "validate, 1,000 phases, against task --dry",
        ratio,
        0.2,
        "x",
    );
}

fn chain() {
    let project = Project::without_git();
    Work::chain(200, nothing).write(&project, "none");
    report(
        "a chain of 200, against go-task",
        compare(&project, [&["run"], &["all"], &[]], 11),
        1.5,
        "x",
    );
}

fn fan() {
    let project = Project::without_git();
    Work::fan(200).write(&project, "none");
    let ratio = compare(&project, [&["run"], &["-C", "4", "all"], &["-j4"]], 11);
    report(
        "a fan of 200, four at a time, against go-task",
        ratio,
        2.0,
        "x",
    );
}

/// The peers have no worktrees and make no commits, so the baseline is git by hand.
fn files() {
    let few = time_of_writing_phase(5000);
    report(
        "a phase that writes a file, with 5,000 files",
        few,
        50.0,
        "ms",
    );
    let many = time_of_writing_phase(50_000);
    let what = format!("the same with 50,000 files ({many:.0} ms), against 5,000");
    report(&what, many / few, 10.0, "x");
}

/// The milliseconds for each phase of a chain, with its share of the first checkout.
fn time_of_writing_phase(files: usize) -> f64 {
    let phases = 200;
    let project = project_of(files);
    // git would otherwise pack so many new objects in the background, during the measurement.
    project.git(&["config", "gc.auto", "0"]);
    Work::chain(phases, |n| format!("echo {n} >made-{n}")).write(&project, "worktree");
    let with_flow = time(project.commit(), &["run"], 0, 3) / phases as f64;
    let commit_by_hand =
        "echo x >>by-hand; git add -A; git -c user.name=a -c user.email=a@b commit -qm x";
    let shell = which::which("sh").unwrap();
    let by_hand = median((0..11).map(|_| once(&project, &shell, &["-c", commit_by_hand], 0).0));
    println!("{files} files: flow {with_flow:.0} ms, `git add` and `git commit` {by_hand:.0} ms");
    with_flow
}

fn swarm() {
    let project = project_of(5000);
    project
        .agent("bot", "sleep 5; echo work >$FLOW_TASK; echo done")
        .cap(16)
        .workflow(&swarm_of(64, ""))
        .commit();
    let ratio = time(&project, &["run"], 0, 3) / 20_000.0;
    report(
        "64 tasks of 5 s on 16 workers, against the ideal 20 s",
        ratio,
        1.3,
        "x",
    );
    project
        .project_file("workspace: { keep_warm: 16 }")
        .commit();
    time(&project, &["run"], 0, 1);
    let ratio = time(&project, &["run"], 0, 3) / 20_000.0;
    report("the same on warm worktrees", ratio, 1.15, "x");
}

fn scale() {
    // ext4 is slower to make files for minutes after many were deleted, so nothing is until the end.
    let mut projects = Vec::new();
    for shape in ["a chain", "a fan", "items"] {
        let mut run = |count: usize, repeats: usize| {
            let project = Project::without_git();
            match shape {
                "a chain" => Work::chain(count, nothing).write(&project, "none"),
                "a fan" => Work::fan(count).write(&project, "none"),
                _ => {
                    _ = project.workflow(&format!(
                        "phases: {{a: {{for_each: lists.range({count}), run: [{}]}}}}",
                        nothing(0)
                    ))
                }
            }
            let runs: Vec<_> = (0..repeats)
                .map(|_| once(&project, FLOW.as_ref(), &["run"], 0))
                .collect();
            projects.push(project);
            (
                median(runs.iter().map(|run| run.0)),
                median(runs.iter().map(|run| run.1)),
            )
        };
        let ((few, _), (many, megabytes)) = (run(1000, 3), run(10_000, 1));
        report(
            &format!("{shape} of 10,000 ({:.1} s), against 1,000", many / 1000.0),
            many / few,
            12.0,
            "x",
        );
        report("  its peak memory", megabytes, 200.0, "MB");
    }
}
