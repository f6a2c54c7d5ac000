//! The few words that name a call in a table or in a line of progress.

use crate::base::text;
use crate::model::{CallLocation, Role, TestVersion};
use crate::store::CallState;

/// Who makes a call and why, such as `claude:opus (review, round 2)` or `check (round 1)`.
pub fn call_label(call: &CallState) -> String {
    let round = call.request.round;
    match call.request.role {
        Role::Planner => format!("{} (planning)", model_or_role(call)),
        Role::Agent | Role::Worker | Role::Resolver => {
            format!("{} (round {round})", model_or_role(call))
        }
        Role::Reviewer => format!("{} (review, round {round})", model_or_role(call)),
        Role::Check => check_label(call),
        Role::Describer | Role::Command | Role::Setup => model_or_role(call),
    }
}

fn check_label(call: &CallState) -> String {
    let round = call.request.round;
    let unit = call.path.name();
    let label = if let Some(tests) = call.request.tests {
        match tests {
            TestVersion::Old => "check of the old tests on the new code".to_owned(),
            TestVersion::New => "check of the new tests on the old code".to_owned(),
        }
    } else if unit.starts_with("merge[") || unit.starts_with("land[") {
        // The merge queue and the landing have no rounds.
        "check".to_owned()
    } else if round == 0 {
        "check of the starting commit".to_owned()
    } else if call.request.location == CallLocation::Clean {
        format!("check (round {round}, clean worktree)")
    } else {
        format!("check (round {round})")
    };
    match call.request.retry {
        0 => label,
        retry => format!("{label}, retry {retry}"),
    }
}

/// An agent call's model, or any other call's role, followed by `on <runner>` if a runner took it.
pub fn model_or_role(call: &CallState) -> String {
    let name = model_name(call).unwrap_or_else(|| call.request.role.to_string());
    match runner_name(call) {
        Some(runner) => format!("{name} on {runner}"),
        None => name,
    }
}

/// The printable name of a call's model. None for a command or a check.
pub(super) fn model_name(call: &CallState) -> Option<String> {
    let model = call.request.work.model()?;
    Some(text::headline(&model.to_string(), 60))
}

/// The printable name of the runner that took a call. None for a call on this machine.
pub(super) fn runner_name(call: &CallState) -> Option<String> {
    let name = call.runner.as_ref()?;
    Some(text::headline(name, 40))
}
