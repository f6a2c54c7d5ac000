//! The last lines of a run: what happened, where the work is, and the next command.

use std::collections::BTreeMap;

use super::{cost, elapsed, indent, painted, swarm};
use crate::git;
use crate::runner::Keep;
use crate::store::swarm::TaskStatus;
use crate::store::{Conclusion, Landing, PanelVerdict, PhaseStatus, RunState, RunStatus, UnitPath};
use crate::template::show;
use crate::text::{self, shell_word};

const MAX_LISTED: usize = 10;

pub fn reason(state: &RunState, status: RunStatus) -> Option<String> {
    match &state.ending {
        _ if status == RunStatus::Crashed => Some("its engine ended without warning".to_owned()),
        Some(ending) => ending.reason.clone(),
        None => None,
    }
}

pub fn headline(state: &RunState, status: RunStatus) -> String {
    let mut figures = Vec::from_iter(
        (status != RunStatus::Crashed).then(|| elapsed(state.started_at, state.ended_at)),
    );
    if state.agent_calls > 0 {
        figures.push(text::count(state.agent_calls as usize, "agent call"));
    }
    figures.extend(cost(state.usage.cost_usd, state.unpriced_calls));
    let figures = if figures.is_empty() {
        String::new()
    } else {
        format!(" ({})", figures.join(", "))
    };
    format!(
        "Run {} of {}: {}{figures}",
        state.id,
        text::headline(&state.origin.workflow, 60),
        painted(status).bold()
    )
}

/// `changes` is git's account of the branch, where that is at hand.
pub fn closing(state: &RunState, status: RunStatus, changes: Option<&str>) -> String {
    let mut lines = swarm::tables(state, true);
    lines.extend(results(state, status));
    lines.push(headline(state, status));
    lines.extend(what_happened(state, status));
    lines.extend(where_the_work_is(state, status, changes));
    lines.extend(next_steps(state, status));
    lines.join("\n")
}

fn ended(state: &RunState) -> impl DoubleEndedIterator<Item = (&UnitPath, &Conclusion)> {
    let is_current = |path: &UnitPath| state.phases.iter().any(|id| path.is_within(id));
    state
        .units
        .iter()
        .filter_map(|(path, unit)| Some((path, unit.ended.as_deref()?)))
        .filter(move |(path, _)| state.phases.len() > 1000 || is_current(path))
}

/// The workflow's `outputs`; or, where a run has nothing else to show for itself, its last phase's words.
pub fn results(state: &RunState, status: RunStatus) -> Vec<String> {
    let Some(ending) = &state.ending else {
        return Vec::new();
    };
    let labelled = |name: &str, value: &str| match value.contains('\n') {
        true => format!("{name}:\n{}", indent(value, "  ")),
        false => format!("{name}: {}", text::printable(value)),
    };
    let mut lines: Vec<_> = ending
        .outputs
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| labelled(name, &show(value)))
        .collect();
    if ending.outputs.is_empty() && ending.branch.is_none() && status == RunStatus::Succeeded {
        let last = ended(state)
            .filter(|(path, _)| path.depth() == 0)
            .max_by_key(|(_, ended)| ended.result.ended_at);
        let words = last.and_then(|(path, ended)| {
            Some((
                path,
                ended
                    .result
                    .output
                    .as_str()
                    .filter(|words| !words.trim().is_empty())?,
            ))
        });
        lines.extend(
            words.map(|(path, words)| {
                labelled(path.as_str(), &text::abridge(words.trim_end(), 8000))
            }),
        );
    }
    lines.extend((!lines.is_empty()).then(String::new));
    lines
}

/// The failures that have no failure inside them, less tries and passes that were moved past.
fn root_failures(state: &RunState) -> Vec<(&UnitPath, &Conclusion)> {
    let has_failed = |path: UnitPath| {
        state
            .conclusion(&path)
            .is_some_and(|ended| ended.has_failed())
    };
    let failed: Vec<_> = ended(state)
        .filter(|(path, _)| !path.is_repetition() && path.and_ancestors().all(has_failed))
        .collect();
    let is_told_inside = |(path, ended): &(&UnitPath, &Conclusion)| {
        let is_out_of_passes = ended
            .result
            .error
            .as_ref()
            .is_some_and(|error| error.ends_with("(`repeat.max`)"));
        !is_out_of_passes
            && failed
                .iter()
                .take(1000)
                .any(|(other, _)| other != path && other.is_within(path.as_str()))
    };
    let latest: indexmap::IndexMap<_, _> = failed
        .iter()
        .filter(|failure| !is_told_inside(failure))
        .map(|&failure| (failure.0.public(), failure))
        .collect();
    latest.into_values().collect()
}

pub fn what_happened(state: &RunState, status: RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    let failures = root_failures(state);
    for (path, ended) in failures.iter().take(MAX_LISTED) {
        let allowed = if ended.may_fail {
            ", which is allowed"
        } else {
            ""
        };
        let error = indent(ended.result.error.as_deref().unwrap_or_default(), "      ");
        // A swarm's failed tasks have lines of their own below.
        let is_told_below =
            state.swarms.contains_key(*path) && error.trim_start().starts_with("the task ");
        let error = if is_told_below {
            "1 task failed"
        } else {
            error.trim_start()
        };
        lines.push(format!("  {} failed{allowed}: {error}", path.public()));
        let findings = ended
            .result
            .review
            .iter()
            .filter(|review| review.verdict != PanelVerdict::Approved)
            .flat_map(|review| &review.findings);
        lines.extend(
            findings
                .take(MAX_LISTED)
                .map(|finding| format!("      - {}", text::headline(&finding.to_string(), 300))),
        );
        lines.extend(
            kept_ref(state, path, ended).map(|name| format!("      Its work is kept at {name}")),
        );
    }
    lines.extend(
        (failures.len() > MAX_LISTED)
            .then(|| format!("  … and {} more", failures.len() - MAX_LISTED)),
    );
    for (_, swarm) in state.current_swarms() {
        lines.extend(swarm::problems(
            &state.figures(swarm),
            swarm.is_closed,
            MAX_LISTED,
        ));
        let withdrawn: Vec<_> = swarm
            .tasks
            .iter()
            .filter(|(_, task)| task.status == TaskStatus::Withdrawn)
            .map(|(id, _)| id)
            .collect();
        lines.extend(
            (!withdrawn.is_empty())
                .then(|| format!("  Withdrawn: {}", text::list(withdrawn, MAX_LISTED))),
        );
        lines.extend(
            swarm
                .unfit
                .iter()
                .take(MAX_LISTED)
                .map(|why| indent(&format!("Skipped {why}"), "  ")),
        );
    }
    // A reason that starts with a phase's name only sums up the lines above.
    let sums_up = |reason: &String| {
        !failures.is_empty() && reason.starts_with('`') && reason.contains(" failed")
    };
    lines.extend(
        reason(state, status)
            .filter(|reason| !sums_up(reason) && status != RunStatus::Waiting)
            .map(|reason| indent(&reason, "  ")),
    );
    let blocked: indexmap::IndexSet<_> = ended(state)
        .filter(|(_, ended)| ended.result.status == PhaseStatus::Blocked)
        .map(|(path, _)| path.public())
        .collect();
    lines.extend(
        (!blocked.is_empty())
            .then(|| format!("  Not run as a result: {}", text::list(blocked, MAX_LISTED))),
    );
    let is_waived = |ended: &Conclusion| {
        !ended.has_failed()
            && ended
                .result
                .review
                .as_ref()
                .is_some_and(|review| review.verdict != PanelVerdict::Approved)
    };
    let waived = ended(state).filter(|(path, ended)| !path.is_repetition() && is_waived(ended));
    lines.extend(waived.take(MAX_LISTED).map(|(path, _)| {
        format!(
            "  {} was accepted without its review's approval (`on_exhausted`)",
            path.public()
        )
    }));
    let swaps: indexmap::IndexSet<_> = state.swaps.iter().collect();
    lines.extend(swaps.iter().take(MAX_LISTED).map(|swap| indent(swap, "  ")));
    lines.extend(
        (swaps.len() > MAX_LISTED)
            .then(|| format!("  … and {} more swaps", swaps.len() - MAX_LISTED)),
    );
    lines.extend(denials(state));
    lines
}

fn kept_ref(state: &RunState, path: &UnitPath, ended: &Conclusion) -> Option<String> {
    let commit = ended.result.commit.as_ref().filter(|commit| {
        Some(*commit) != ended.result.start.as_ref() && !ended.flows.contains(commit)
    })?;
    let made_it = |call: &&crate::store::CallState| {
        call.path.is_within(path.as_str())
            && call
                .outcome
                .as_ref()
                .is_some_and(|outcome| outcome.commit.as_ref() == Some(commit))
    };
    state
        .calls
        .values()
        .find(made_it)
        .map(|call| git::call_ref(&state.id, &call.request.phase, call.id))
}

fn denials(state: &RunState) -> Vec<String> {
    let mut by_phase = BTreeMap::<&UnitPath, Vec<&String>>::new();
    for call in state
        .calls
        .values()
        .filter(|call| call.request.role.is_author())
    {
        for denial in call.outcome.iter().flat_map(|outcome| &outcome.denials) {
            by_phase.entry(&call.path).or_default().push(denial);
        }
    }
    let line = |(path, denials): (&UnitPath, Vec<&String>)| {
        let is_unchanged = state
            .conclusion(path)
            .is_some_and(|ended| ended.result.changed.as_ref().is_some_and(Vec::is_empty));
        let outcome = if is_unchanged {
            "; it changed nothing"
        } else {
            ""
        };
        format!(
            "  {}: the agent was denied {}{outcome}",
            path.public(),
            text::printable(&text::list(denials, 3))
        )
    };
    by_phase.into_iter().take(MAX_LISTED).map(line).collect()
}

fn is_unlanded(state: &RunState) -> bool {
    state
        .ending
        .as_ref()
        .is_some_and(|ending| ending.is_unlanded)
}

pub fn where_the_work_is(
    state: &RunState,
    status: RunStatus,
    changes: Option<&str>,
) -> Option<String> {
    let has_worked = |call: &crate::store::CallState| {
        call.outcome
            .as_ref()
            .is_some_and(|outcome| outcome.commit.is_some() && outcome.commit != call.request.start)
    };
    let could_write = state
        .calls
        .values()
        .any(|call| call.request.keep != Keep::Nothing);
    let changes = changes
        .filter(|changes| !changes.is_empty())
        .map(|changes| format!(": {changes}"))
        .unwrap_or_default();
    Some(
        match (
            state
                .ending
                .as_ref()
                .and_then(|ending| ending.branch.as_ref()),
            status,
        ) {
            (Some(branch), RunStatus::Succeeded) => match &state.landing {
                Some(Landing::Merged { into, commit }) => {
                    format!(
                        "The work is merged into {into}, at {}{changes}",
                        commit.short()
                    )
                }
                Some(Landing::Proposed { url }) => {
                    let url = url
                        .as_ref()
                        .map(|url| format!("\n{}", text::printable(url)))
                        .unwrap_or_default();
                    format!("The work is on the branch {branch}, with a pull request{changes}{url}")
                }
                None => format!("The work is on the branch {branch}{changes}"),
            },
            (Some(branch), _) if is_unlanded(state) => {
                format!("All of the work is on the branch {branch}{changes}")
            }
            (Some(branch), _) => format!("Part of the work is on the branch {branch}{changes}"),
            (
                None,
                RunStatus::Stopped | RunStatus::Crashed | RunStatus::Running | RunStatus::Waiting,
            ) if let Some((branch, _)) = &state.branch => {
                format!(
                    "The branch {branch} is as the run last left it. Newer work is under refs/flow/{}/",
                    state.id
                )
            }
            _ if state.origin.base.is_none() && could_write => {
                format!(
                    "It worked directly in {}, and made no commits.",
                    text::printable(&state.origin.project.to_string_lossy())
                )
            }
            (None, RunStatus::Succeeded) if state.calls.values().any(has_worked) => {
                format!(
                    "Nothing changed in the result, so there is no branch. What phases did is under refs/flow/{}/",
                    state.id
                )
            }
            (None, RunStatus::Succeeded) if could_write => {
                "Nothing changed, so there is no branch.".to_owned()
            }
            (None, _) if state.calls.values().any(has_worked) => {
                format!(
                    "There is no branch yet. The work so far is under refs/flow/{}/",
                    state.id
                )
            }
            (None, _) => return None,
        },
    )
}

pub fn next_steps(state: &RunState, status: RunStatus) -> Vec<String> {
    let id = &state.id;
    let mut lines = Vec::new();
    let mut steps: Vec<(String, &str)> = Vec::new();
    for question in state
        .questions
        .iter()
        .filter(|_| matches!(status, RunStatus::Waiting | RunStatus::Running))
        .take(MAX_LISTED)
    {
        let phase = question.path.public();
        lines.push(format!(
            "{phase} asks:\n{}",
            indent(&text::abridge(&question.text, 8000), "    ")
        ));
        steps.push((
            format!(
                "flow answer {} <{}> --run {id}",
                shell_word(&phase),
                text::headline(&question.placeholder(), 200)
            ),
            "",
        ));
    }
    match (
        status,
        state
            .ending
            .as_ref()
            .and_then(|ending| ending.branch.as_ref()),
    ) {
        (RunStatus::Succeeded, Some(branch)) => {
            steps.push((format!("flow diff {id}"), "read the changes"));
            let merge = format!("git merge {}", shell_word(branch));
            steps.extend(
                state
                    .landing
                    .is_none()
                    .then(|| match state.origin.base_is_snapshot {
                        true => (
                            format!("git stash -u && {merge}"),
                            "take them, with your changes as the run found them",
                        ),
                        false => (merge, "take them"),
                    }),
            );
        }
        (RunStatus::Failed, _) if is_unlanded(state) => {
            steps.push((format!("flow diff {id}"), "read the changes"));
            steps.push((format!("flow resume {id}"), "try landing again"));
        }
        (RunStatus::Succeeded, None) => {
            steps.push((format!("flow logs {id}"), "see what was said and done"))
        }
        (RunStatus::Failed, _) if root_failures(state).iter().all(|(_, ended)| ended.may_fail) => {
            steps.push((
                format!("flow resume {id} --reload"),
                "go on, after mending the workflow or the cause",
            ));
        }
        (RunStatus::Failed, _) => {
            let has_logs = |path: &UnitPath| {
                state
                    .calls
                    .values()
                    .any(|call| call.path.is_within(path.as_str()))
            };
            let look = match root_failures(state)
                .iter()
                .find(|(_, ended)| !ended.may_fail)
            {
                Some((path, _)) if has_logs(path) => {
                    format!("flow logs {id} --phase {}", shell_word(&path.public()))
                }
                _ => format!("flow view {id}"),
            };
            steps.push((look, "see what went wrong"));
            let is_built_in = crate::workflow::built_in::text(&state.recipe.path).is_some();
            let why = if is_built_in {
                "try again"
            } else {
                "try again; add --reload after editing the workflow"
            };
            steps.push((format!("flow resume {id}"), why));
        }
        (RunStatus::Stopped | RunStatus::Crashed, _) => {
            steps.push((format!("flow resume {id}"), "go on, keeping what is done"))
        }
        (RunStatus::Running, _) => {
            steps.push((format!("flow logs {id} -f"), "watch it"));
            steps.push((
                format!("flow stop {id}"),
                "stop it once its running calls end",
            ));
        }
        (RunStatus::Waiting, _) => {}
    }
    let rows: Vec<_> = steps
        .into_iter()
        .map(|(command, why)| {
            vec![
                format!("  {command}"),
                if why.is_empty() {
                    String::new()
                } else {
                    format!("# {why}")
                },
            ]
        })
        .collect();
    lines.extend((!rows.is_empty()).then(|| format!("Next:\n{}", super::table(&rows))));
    lines
}
