//! The list of commands in `flow --help`, grouped by what a person is doing.

use clap::Command;

const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["demo", "init", "doctor", "docs"]),
    ("Start work", &["prompt", "run", "review"]),
    (
        "Watch runs",
        &[
            "status", "list", "view", "logs", "diff", "monitor", "ui", "events",
        ],
    ),
    (
        "Steer a run",
        &[
            "answer", "tell", "continue", "tasks", "open", "stop", "kill", "resume",
        ],
    ),
    ("See what it was worth", &["report", "stats", "eval"]),
    (
        "Write workflows",
        &["validate", "test", "graph", "lock", "import", "schema"],
    ),
    (
        "Connect other tools",
        &["lsp", "mcp", "skill", "completions", "runner"],
    ),
    ("Free disk space", &["worktrees", "cleanup"]),
];

const TEMPLATE: &str = "{about}\n\n{usage-heading} {usage}{after-help}";

/// clap can give commands only one heading, so this writes their list in place of clap's.
pub fn with_grouped_commands(flow: Command) -> Command {
    let styles = flow.get_styles();
    let (heading_style, name_style) = (styles.get_header(), styles.get_literal());
    let names = flow.get_subcommands().map(Command::get_name);
    let width = names.map(str::len).max().unwrap_or_default();
    let mut listing = String::new();
    for (heading, names) in GROUPS {
        listing += &format!("{heading_style}{heading}:{heading_style:#}\n");
        for command in names.iter().filter_map(|name| flow.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            listing += &format!("  {name_style}{name:width$}{name_style:#}  {about}\n");
        }
        listing += "\n";
    }
    listing += "`flow COMMAND --help` describes a command, and `flow --version` prints the version.\n\
                New here? `flow demo` shows a whole run, and needs no agent.";
    flow.help_template(TEMPLATE).after_help(listing)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let flow = crate::frontend::cli::Cli::command();
        let shown = flow.get_subcommands().filter(|it| !it.is_hide_set());
        let mut commands: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
