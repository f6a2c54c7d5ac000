//! The help of every command. A new command fails this test until it has a snapshot.

use crate::support::*;

/// The names under the heading `Commands:`, less clap's own `help`.
fn subcommands_in(help: &str) -> Vec<&str> {
    let section = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let rows = section.filter(|line| !line.starts_with("   "));
    let names = rows.filter_map(|row| row.split_whitespace().next());
    names.filter(|name| *name != "help").collect()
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
