//! Which keys of a phase belong to which action.
//!
//! The checks of `flow validate` and the schema for editors are both made from the tables here.

use serde_json::{Value, json};

use super::root::Workflow;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::At;
use crate::loading::schema;

/// The kinds of action that a phase can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Agent,
    Command,
    Question,
    Swarm,
    Group,
    Call,
    Review,
}

use ActionKind::{Agent, Call, Command, Group, Question, Review, Swarm};

impl ActionKind {
    /// How messages refer to a phase with this action.
    fn description(self) -> &'static str {
        match self {
            Agent => "an agent phase (`prompt`)",
            Command => "a command phase (`run`)",
            Question => "a question (`ask`)",
            Swarm => "a swarm (`workers`)",
            Call => "a phase that calls a workflow (`uses`)",
            Group => "a group (`phases`)",
            Review => "a phase that only reviews",
        }
    }
}

/// The keys that give a phase its action. `review` does so only if no other is present.
const ACTION_KEYS: &[(&str, ActionKind)] = &[
    ("prompt", Agent),
    ("prompt_file", Agent),
    ("run", Command),
    ("ask", Question),
    ("workers", Swarm),
    ("planner", Swarm),
    ("queue", Swarm),
    ("phases", Group),
    ("uses", Call),
    ("review", Review),
];

/// The keys that only some actions take, each with those actions.
const RESTRICTED_KEYS: &[(&str, &[ActionKind])] = &[
    ("agent", &[Agent]),
    ("continue", &[Agent]),
    ("can_ask", &[Agent, Swarm]),
    ("check", &[Agent, Swarm]),
    ("review", &[Agent, Swarm, Review]),
    ("guard", &[Agent, Swarm, Group, Call]),
    ("max_rounds", &[Agent, Swarm]),
    ("on_exhausted", &[Agent, Swarm]),
    ("escalate", &[Agent, Swarm]),
    ("stdin", &[Command]),
    ("options", &[Question]),
    ("free_text", &[Question]),
    ("revise", &[Question]),
    ("wait", &[Question]),
    ("default", &[Question]),
    ("outputs", &[Group]),
    ("with", &[Call]),
    ("agents", &[Call]),
    ("output_schema", &[Agent, Command]),
    ("message", &[Agent, Command, Swarm]),
    ("timeout", &[Agent, Command, Review, Swarm, Group]),
    ("idle_timeout", &[Agent, Command, Review, Swarm, Group]),
    ("wait_for_reset", &[Agent, Review, Swarm, Group]),
    ("budget", &[Agent, Review, Swarm, Group, Call]),
    ("env", &[Agent, Command, Review, Swarm, Group, Call]),
    ("runs_on", &[Agent, Command, Review, Swarm, Group, Call]),
    ("sandbox", &[Agent, Command, Review, Swarm, Group, Call]),
];

/// Pairs in which the first key means nothing without the second.
const DEPENDENT_KEYS: &[(&str, &str)] = &[
    ("as", "for_each"),
    ("max_parallel", "for_each"),
    ("sequential", "for_each"),
    ("if_needs", "needs"),
    ("wait", "default"),
    ("default", "wait"),
];

/// Pairs of keys that cannot be used together.
const EXCLUSIVE_KEYS: &[(&str, &str)] = &[("prompt", "prompt_file"), ("options", "free_text")];

/// Reports the keys that do not fit the phase, and returns its action if it has one.
pub fn check(id: &str, phase: At, diagnostics: &mut Diagnostics) -> Option<ActionKind> {
    check_dependent_keys(phase, diagnostics);
    let mut action_keys = ACTION_KEYS.iter().filter(|(key, _)| is_written(phase, key));
    let Some(&(key, action)) = action_keys.next() else {
        // A key that was dropped because of a mistake may have been meant as the action.
        if phase.dropped().is_empty() {
            let message = format!("the phase `{id}` has no action");
            let help = "give it one of `prompt`, `prompt_file`, `run`, `review`, `ask`, `workers`, \
                        `uses` or `phases`";
            diagnostics
                .error(Code::MissingKey, phase.key_place(), message)
                .help(help);
        }
        return None;
    };
    if let Some(&(other_key, other)) = action_keys.find(|(_, other)| conflicts(action, *other)) {
        let message = format!("`{id}` has two actions, `{key}` and `{other_key}`");
        let help = if action == Agent && other == Swarm {
            "in a swarm, `prompt` belongs under a worker or the `planner`"
        } else {
            "a phase has exactly one: split it in two, joined by `needs`"
        };
        let place = phase.key(other_key).key_place();
        diagnostics
            .error(Code::MisplacedKey, place, message)
            .help(help);
        return Some(action);
    }
    check_restricted_keys(phase, action, diagnostics);
    if matches!(action, Agent | Question) {
        check_exclusive_keys(phase, diagnostics);
    }
    Some(action)
}

/// Whether the file has the key, even if it was dropped because of a mistake.
fn is_written(phase: At, key: &str) -> bool {
    phase.get(key).is_some() || phase.lost(key)
}

/// Whether a key of the action `other` would be a second action on a phase that has `action`.
fn conflicts(action: ActionKind, other: ActionKind) -> bool {
    other != action && other != Review
}

fn check_dependent_keys(phase: At, diagnostics: &mut Diagnostics) {
    for (key, needed) in DEPENDENT_KEYS {
        if let Some(at) = phase.get(key)
            && !is_written(phase, needed)
        {
            let message = format!("`{key}` means nothing without `{needed}`");
            diagnostics
                .error(Code::MisplacedKey, at.key_place(), message)
                .help(format!("add `{needed}`, or remove `{key}`"));
        }
    }
}

fn check_restricted_keys(phase: At, action: ActionKind, diagnostics: &mut Diagnostics) {
    for (key, allowed) in RESTRICTED_KEYS {
        if let Some(at) = phase.get(key)
            && !allowed.contains(&action)
        {
            let allowed: Vec<_> = allowed.iter().map(|kind| kind.description()).collect();
            let message = format!("`{key}` does not belong on {}", action.description());
            diagnostics
                .error(Code::MisplacedKey, at.key_place(), message)
                .help(format!("remove it, or move it to {}", allowed.join(" or ")));
        }
    }
}

fn check_exclusive_keys(phase: At, diagnostics: &mut Diagnostics) {
    for (first, second) in EXCLUSIVE_KEYS {
        if phase.get(first).is_some()
            && let Some(at) = phase.get(second)
        {
            let message = format!("a phase takes `{first}` or `{second}`, not both");
            diagnostics
                .error(Code::MisplacedKey, at.key_place(), message)
                .help("remove one of the two");
        }
    }
}

/// The schema for editors. It includes the rules on actions, which the loader's schema leaves to
/// [`check`] because that gives better messages.
pub fn schema_for_editors() -> Value {
    let mut schema = schema::of::<Workflow>();
    schema["definitions"]["Phase"]["allOf"] = schema_rules().into();
    schema
}

/// The rules of [`check`], as JSON Schema.
fn schema_rules() -> Vec<Value> {
    let mut rules = vec![has_any(ACTION_KEYS.iter().map(|(key, _)| *key))];
    for &(key, action) in ACTION_KEYS {
        let conflicting = ACTION_KEYS
            .iter()
            .filter(|(_, other)| conflicts(action, *other))
            .map(|(key, _)| *key);
        let misplaced = RESTRICTED_KEYS
            .iter()
            .filter(|(_, allowed)| !allowed.contains(&action))
            .map(|(key, _)| *key);
        let rule = if action == Review {
            json!({ "if": { "not": has_any(conflicting) }, "then": has_none(misplaced) })
        } else {
            json!({ "if": has(key), "then": has_none(conflicting.chain(misplaced)) })
        };
        rules.push(rule);
    }
    for (key, needed) in DEPENDENT_KEYS {
        rules.push(json!({ "if": has(key), "then": has(needed) }));
    }
    for &(first, second) in EXCLUSIVE_KEYS {
        rules.push(json!({ "if": has(first), "then": has_none([second]) }));
    }
    rules
}

/// The schema of a map that has this key.
fn has(key: &str) -> Value {
    json!({ "required": [key] })
}

/// The schema of a map that has at least one of these keys.
fn has_any<'a>(keys: impl IntoIterator<Item = &'a str>) -> Value {
    let choices: Value = keys.into_iter().map(has).collect();
    json!({ "anyOf": choices })
}

/// The schema of a map that has none of these keys.
fn has_none<'a>(keys: impl IntoIterator<Item = &'a str>) -> Value {
    let properties: Value = keys.into_iter().map(|key| (key, false)).collect();
    json!({ "properties": properties })
}
