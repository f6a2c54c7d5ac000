//! Says what went wrong in a trial of the project file, and guesses how to fix it.

use std::sync::LazyLock;

use regex::Regex;

use super::project_trial::{Problem, Step};
use crate::base::text;
use crate::language::plan::Workspace;
use crate::model::{FailureKind, Outcome};
use crate::service::ecosystem::Ecosystem;
use crate::service::project::PROJECT_FILE;

/// How much of the end of a failed check's output is shown.
const OUTPUT_BYTES: usize = 4000;

/// What bash and dash print for a program that is not on PATH.
static MISSING_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)([\w.+-]+): (?:command )?not found$").expect("the pattern is valid")
});

static MISSING_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("No module named|Cannot find (module|package)|cannot load such file")
        .expect("the pattern is valid")
});

/// What is known of the project, apart from the trial's outcome.
pub struct Facts<'a> {
    pub ecosystem: Option<Ecosystem>,
    pub workspace: &'a Workspace,
    /// Whether the checkout has an ignored `.env` that worktrees do not get.
    pub has_uncopied_env_file: bool,
    pub is_sandboxed: bool,
}

pub fn problem(outcome: &Outcome, has_check: bool, facts: &Facts) -> Option<Problem> {
    let Some(failure) = &outcome.failure else {
        return (!has_check).then(|| missing_check(facts));
    };
    let step;
    let message;
    let output;
    if failure.kind == FailureKind::WorkspaceSetup {
        // The end of a failed setup's output follows the first line of its message.
        let (first_line, rest) = failure
            .message
            .split_once('\n')
            .unwrap_or((&failure.message, ""));
        step = Step::Setup;
        message = first_line.to_owned();
        output = rest;
    } else {
        step = Step::Check;
        message = format!("the check failed: {failure}");
        output = text::tail(&outcome.output, OUTPUT_BYTES);
    }
    let output = console::strip_ansi_codes(output).trim_end().to_owned();
    let fix = match (failure.kind, step) {
        (FailureKind::Timeout, _) => {
            format!(
                "if it is only slow, raise `check.timeout` in {PROJECT_FILE}; it must not watch for changes"
            )
        }
        (_, Step::Setup) => fix_for_setup(&output),
        (_, Step::Check) => fix_for_check(&output, facts),
    };
    let fix = if facts.is_sandboxed {
        format!(
            "{fix}\nIt ran in the sandbox. If it needs a host, a port, a file or a variable of yours, \
             add that under `sandbox` in {PROJECT_FILE}; see `flow docs sandbox`"
        )
    } else {
        fix
    };
    Some(Problem {
        step,
        message,
        output,
        fix,
    })
}

fn missing_check(facts: &Facts) -> Problem {
    let example = facts
        .ecosystem
        .as_ref()
        .map_or("make test", |it| it.test_command);
    Problem {
        step: Step::Check,
        message: "there is no check, so nothing would test an agent's work".to_owned(),
        output: String::new(),
        fix: format!("set `check.run` in {PROJECT_FILE} to your test command, such as `{example}`"),
    }
}

fn fix_for_setup(output: &str) -> String {
    match missing_program(output) {
        Some(program) => {
            format!("install `{program}`, or correct `workspace.setup` in {PROJECT_FILE}")
        }
        None => format!(
            "`workspace.setup` in {PROJECT_FILE} must work in a fresh clone; \
             commit the files that it needs, such as a lock file, or list them under `workspace.copy`"
        ),
    }
}

fn fix_for_check(output: &str, facts: &Facts) -> String {
    let program = missing_program(output);
    let lacks_module = MISSING_MODULE.is_match(output);
    let workspace = facts.workspace;
    let usual = facts.ecosystem.as_ref();
    let usual_setup = usual.map_or(&[][..], |it| &it.setup_commands);
    let usual_path = usual.map_or(&[][..], |it| it.path);
    if program.is_some() || lacks_module {
        if workspace.setup.is_none() && !usual_setup.is_empty() {
            return format!(
                "a worktree has none of your ignored files, so nothing is installed in it; \
                 set `workspace.setup` in {PROJECT_FILE} to `{}`",
                usual_setup.join(" && ")
            );
        }
        if workspace.path.is_empty() && !usual_path.is_empty() {
            return format!(
                "the check does not find what the setup installs; \
                 set `workspace.path` in {PROJECT_FILE} to [{}]",
                usual_path.join(", ")
            );
        }
    }
    if let Some(program) = program {
        format!(
            "install `{program}`, or have `workspace.setup` in {PROJECT_FILE} install it \
             and list its folder under `workspace.path`"
        )
    } else if lacks_module {
        format!("have `workspace.setup` in {PROJECT_FILE} install the missing module, or commit it")
    } else if facts.has_uncopied_env_file {
        format!(
            "if the check passes in your checkout, it may need your .env: \
             add `copy: [.env]` under `workspace` in {PROJECT_FILE}"
        )
    } else {
        "if the check passes in your checkout, it needs a file that is not committed: commit that, \
         make it in `workspace.setup`, or list it under `workspace.copy`. \
         If it fails there too, agents will have to mend it before their work can pass"
            .to_owned()
    }
}

fn missing_program(output: &str) -> Option<&str> {
    Some(MISSING_PROGRAM.captures(output)?.get(1)?.as_str())
}
