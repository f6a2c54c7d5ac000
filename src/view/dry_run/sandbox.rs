//! The paragraph of a dry run that shows the sandbox's policy.

use crate::base::text;
use crate::model::{PathRule, SandboxPolicy};

const ADDED_FOR_EACH_CALL: &str = "Each call also gets its worktree and the git folder. \
    A writer gets the project's package caches, and an agent what its harness needs.";

pub fn describe(policy: &SandboxPolicy) -> String {
    let paths_with = |wanted: PathRule| {
        let rules = policy.paths.iter().filter(|(_, rule)| **rule == wanted);
        rules.map(|(path, _)| path.display().to_string()).collect()
    };
    let rows: [(&str, Vec<String>); 6] = [
        (
            "network",
            policy.hosts.iter().map(ToString::to_string).collect(),
        ),
        ("writable", paths_with(PathRule::Write)),
        ("empty, and thrown away", paths_with(PathRule::Scratch)),
        ("readable", paths_with(PathRule::Read)),
        ("hidden", paths_with(PathRule::Hide)),
        ("inherited variables", policy.inherited_variables.clone()),
    ];
    let mut lines = vec!["sandbox:".to_owned()];
    for (label, entries) in rows {
        let entries = if entries.is_empty() {
            "none".to_owned()
        } else {
            entries.join(", ")
        };
        lines.push(format!("  {label}: {}", text::printable(&entries)));
    }
    lines.push(format!("  {ADDED_FOR_EACH_CALL}"));
    lines.join("\n")
}
