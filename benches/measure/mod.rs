//! What the benchmarks share.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/flow/support.rs"]
pub mod support;

use std::path::Path;
use std::time::Duration;

use support::{FLOW, Project};

/// Runs the groups that the command line names, or all.
pub fn run(groups: &[(&str, fn())]) {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    groups
        .iter()
        .filter(|(name, _)| is_wanted(name))
        .for_each(|(_, measure)| measure());
}

pub fn report(what: &str, figure: f64, target: f64, unit: &str) {
    let verdict = if figure < target { "met" } else { "MISSED" };
    println!("{what:<64} {figure:>7.2} {unit:<2}  target {target:>4} {unit:<2}  {verdict}");
}

/// The time in milliseconds, and the peak memory of its largest process in MB.
pub fn once(project: &Project, program: &Path, args: &[&str], code: i32) -> (f64, f64) {
    let (took, megabytes, status): (Duration, _, _) =
        support::measure(project.command(program).args(args));
    assert_eq!(status, Some(code), "{} {args:?}", program.display());
    // The deleting of its worktrees would slow the next run.
    let trash = project.state.join("trash");
    support::wait_until("an empty trash", || {
        trash.read_dir().into_iter().flatten().count() == 0
    });
    (took.as_secs_f64() * 1000.0, megabytes)
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// flow's median time in milliseconds.
pub fn time(project: &Project, args: &[&str], code: i32, repeats: usize) -> f64 {
    median((0..repeats).map(|_| once(project, FLOW.as_ref(), args, code).0))
}

pub fn project_of(files: usize) -> Project {
    let project = Project::new();
    for file in 1..files {
        project.write(
            &format!("src/{}/{file}.txt", file % 100),
            format!("file {file}\n").repeat(50),
        );
    }
    project
}

pub fn swarm_of(tasks: usize, more: &str) -> String {
    format!(
        "budget: {{calls: 5000}}\nconcurrency: {{commands: 16}}\nphases:\n  build:\n    workers: [{{agent: bot, count: 16}}]\n    \
         queue: {{tasks: \"lists.range({tasks}).map(n, 'Task ' + string(n))\"}}\n    {more}"
    )
}
