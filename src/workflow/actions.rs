//! Which keys belong to which action. The editor's schema and `flow validate` both come from these tables.

use serde_json::{Value, json};

use super::diagnostic::{Code, Diagnostics};
use super::node::At;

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
    fn described(self) -> &'static str {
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

/// The keys that choose an action. `review` does so only where no other does.
const CHOOSERS: &[(&str, ActionKind)] = &[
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

/// Keys that only some actions take.
const OWNERS: &[(&str, &[ActionKind])] = &[
    ("agent", &[Agent]),
    ("continue", &[Agent]),
    ("check", &[Agent, Swarm]),
    ("review", &[Agent, Swarm, Review]),
    ("max_rounds", &[Agent, Swarm]),
    ("on_exhausted", &[Agent, Swarm]),
    ("stdin", &[Command]),
    ("options", &[Question]),
    ("free_text", &[Question]),
    ("outputs", &[Group]),
    ("with", &[Call]),
    ("agents", &[Call]),
    ("output_schema", &[Agent, Command]),
    ("message", &[Agent, Command, Swarm]),
    ("timeout", &[Agent, Command, Review, Swarm, Group]),
    ("idle_timeout", &[Agent, Command, Review, Swarm, Group]),
    ("wait_for_reset", &[Agent, Review, Swarm, Group]),
    ("env", &[Agent, Command, Review, Swarm, Group, Call]),
    ("runs_on", &[Agent, Command, Review, Swarm, Group, Call]),
];

/// Keys that mean nothing without another.
const COMPANIONS: &[(&str, &str)] = &[
    ("as", "for_each"),
    ("max_parallel", "for_each"),
    ("sequential", "for_each"),
    ("if_needs", "needs"),
];

/// Keys that cannot be used together.
const EXCLUSIVE: &[(&str, &str)] = &[("prompt", "prompt_file"), ("options", "free_text")];

/// Reports the keys that do not fit, and gives the phase's action if it has one.
pub fn check(id: &str, phase: At, diagnostics: &mut Diagnostics) -> Option<ActionKind> {
    let written = |key: &str| phase.get(key).is_some() || phase.lost(key);
    for (key, companion) in COMPANIONS {
        if let Some(at) = phase.get(key).filter(|_| !written(companion)) {
            diagnostics
                .error(
                    Code::MisplacedKey,
                    at.key_place(),
                    format!("`{key}` means nothing without `{companion}`"),
                )
                .help(format!("add `{companion}`, or remove `{key}`"));
        }
    }
    let mut choosers = CHOOSERS.iter().filter(|(key, _)| written(key));
    let Some(&(chooser, action)) = choosers.next() else {
        if phase.dropped().is_empty() {
            diagnostics
                .error(Code::MissingKey, phase.key_place(), format!("the phase `{id}` has no action"))
                .help("give it one of `prompt`, `prompt_file`, `run`, `review`, `ask`, `workers`, `uses` or `phases`");
        }
        return None;
    };
    let rivals: Vec<_> = choosers
        .filter(|(_, other)| *other != action && *other != Review)
        .collect();
    if let Some((rival, _)) = rivals.first() {
        diagnostics
            .error(
                Code::MisplacedKey,
                phase.key(rival).key_place(),
                format!("`{id}` has two actions, `{chooser}` and `{rival}`"),
            )
            .help(match rivals.first() {
                Some((_, Swarm)) if action == Agent => {
                    "in a swarm, `prompt` belongs under a worker or the `planner`"
                }
                _ => "a phase has exactly one: split it in two, joined by `needs`",
            });
        return Some(action);
    }
    for (key, owners) in OWNERS {
        if let Some(at) = phase.get(key).filter(|_| !owners.contains(&action)) {
            let homes: Vec<_> = owners.iter().map(|owner| owner.described()).collect();
            diagnostics
                .error(
                    Code::MisplacedKey,
                    at.key_place(),
                    format!("`{key}` does not belong on {}", action.described()),
                )
                .help(format!("remove it, or move it to {}", homes.join(" or ")));
        }
    }
    for (first, second) in EXCLUSIVE {
        if let (Agent | Question, Some(_), Some(at)) = (action, phase.get(first), phase.get(second))
        {
            diagnostics
                .error(
                    Code::MisplacedKey,
                    at.key_place(),
                    format!("a phase takes `{first}` or `{second}`, not both"),
                )
                .help("remove one of the two");
        }
    }
    Some(action)
}

/// The same rules as JSON Schema.
pub fn schema_rules() -> Vec<Value> {
    let has = |key: &str| json!({ "required": [key] });
    let forbid = |keys: Vec<&str>| json!({ "properties": keys.into_iter().map(|key| (key, false)).collect::<Value>() });
    let mut rules =
        vec![json!({ "anyOf": CHOOSERS.iter().map(|(key, _)| has(key)).collect::<Value>() })];
    for &(chooser, action) in CHOOSERS {
        let rivals = CHOOSERS
            .iter()
            .filter(|(_, other)| *other != action && *other != Review)
            .map(|(key, _)| *key);
        let foreign = OWNERS
            .iter()
            .filter(|(_, owners)| !owners.contains(&action))
            .map(|(key, _)| *key);
        rules.push(if action == Review {
            json!({ "if": { "not": { "anyOf": rivals.map(has).collect::<Value>() } }, "then": forbid(foreign.collect()) })
        } else {
            json!({ "if": has(chooser), "then": forbid(rivals.chain(foreign).collect()) })
        });
    }
    rules.extend(
        COMPANIONS
            .iter()
            .map(|(key, companion)| json!({ "if": has(key), "then": has(companion) })),
    );
    rules.extend(
        EXCLUSIVE
            .iter()
            .map(|(first, second)| json!({ "if": has(first), "then": forbid(vec![second]) })),
    );
    rules
}
