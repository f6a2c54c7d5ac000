//! The help of every command. A new command fails this test until it has a snapshot.

use crate::support::*;

/// The names under the heading `Commands:`, or under those of the groups in `flow --help`, less
/// clap's own `help`.
pub fn subcommands_in(help: &str) -> Vec<&str> {
    let is_heading = |line: &str| ["Commands:", "Get started:"].contains(&line);
    let listing = help.lines().skip_while(|line| !is_heading(line));
    let listing = listing.take_while(|line| !["Options:", "Arguments:"].contains(line));
    let rows = listing.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    rows.filter(|name| !["", "help"].contains(name)).collect()
}

/// The words and the help of a command, and of every command below it.
fn help_from(project: &Project, words: &[&str]) -> Vec<(String, String)> {
    let help = project.flow(&[words, &["--help"]].concat()).exits(0).stdout;
    let mut pages = vec![(words.join(" "), help.clone())];
    for name in subcommands_in(&help) {
        pages.extend(help_from(project, &[words, &[name]].concat()));
    }
    pages
}

/// The commands whose help lists the flag `--json`.
pub fn commands_with_json() -> Vec<String> {
    let pages = help_from(&Project::without_git(), &[]);
    let lists_json = |help: &str| {
        help.lines()
            .any(|line| line.split_whitespace().next() == Some("--json"))
    };
    pages
        .into_iter()
        .filter(|(_, help)| lists_json(help))
        .map(|(command, _)| command)
        .collect()
}

#[test]
fn every_command() {
    for (command, help) in help_from(&Project::without_git(), &[]) {
        let name = format!("flow {command}").trim_end().replace(' ', "_");
        insta::assert_snapshot!(name, help);
    }
}

#[test]
fn inputs_of_a_workflow() {
    let help = Project::new()
        .flow(&["run", "swarm", "--help"])
        .exits(0)
        .stdout;
    insta::assert_snapshot!(help);
}
