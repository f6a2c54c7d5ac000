//! What a dry run shows of the sandbox.

use std::path::PathBuf;

use crate::base::text;
use crate::model::{PathRule, PhaseSandbox, SandboxPolicy};

const ADDED_FOR_EACH_CALL: &str = "Each call also gets its worktree and the git folder. \
    A writer gets the project's package caches, and an agent what its harness needs.";
const LINE_WIDTH: usize = 100;

/// The paragraph for the policy that the run's calls share.
pub fn describe(policy: &SandboxPolicy) -> String {
    let paths_with = |wanted: PathRule| {
        // A path with the rule of a folder around it adds nothing.
        let adds_something = |path: &PathBuf| {
            path.parent().and_then(|parent| policy.rule_for(parent)) != Some(&wanted)
        };
        let rules = policy.paths.iter();
        let paths = rules.filter(|(path, rule)| **rule == wanted && adds_something(path));
        shown(paths.map(|(path, _)| path.display()))
    };
    let rows = [
        ("network", shown(&policy.hosts)),
        ("writable besides the worktree", paths_with(PathRule::Write)),
        ("empty, and thrown away", paths_with(PathRule::Scratch)),
        ("readable", paths_with(PathRule::Read)),
        ("hidden", paths_with(PathRule::Hide)),
        ("inherited variables", shown(&policy.inherited_variables)),
    ];
    let mut lines = vec!["sandbox:".to_owned()];
    for (label, entries) in rows {
        lines.push(wrapped(&format!("{label}: {entries}")));
    }
    lines.push(wrapped(ADDED_FOR_EACH_CALL));
    lines.join("\n")
}

/// The keys of a phase whose sandbox is not the run's.
pub fn describe_of_phase(sandbox: &PhaseSandbox) -> String {
    let PhaseSandbox::On(settings) = sandbox else {
        return "off".to_owned();
    };
    format!(
        "network: {}; read: {}; write: {}; env: {}",
        shown(&settings.hosts),
        shown(settings.read.iter().map(|path| path.display())),
        shown(settings.write.iter().map(|path| path.display())),
        shown(&settings.variables)
    )
}

fn shown(entries: impl IntoIterator<Item = impl ToString>) -> String {
    let entries: Vec<_> = entries.into_iter().map(|it| it.to_string()).collect();
    if entries.is_empty() {
        return "none".to_owned();
    }
    text::printable(&entries.join(", ")).into_owned()
}

fn wrapped(line: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent("  ")
        .subsequent_indent("      ")
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(line, options)
}
