//! `flow graph`: a plan's phases and their needs, as a table or as a diagram.

mod diagram;

use super::table;
use crate::base::text;
use crate::language::plan::{Action, Phase, PhaseEntry, Plan, Review};
use crate::language::workflow::phase::AllowFailure;
use crate::language::workflow::phase::IfNeeds;
pub use diagram::{dot, mermaid};

// An alias, for the callers that use this name.
pub use super::workflow_help::usage;

const MAX_NEEDS: usize = 8;

/// The plan's name, and a row for each phase with its needs and what it does.
pub fn text(plan: &Plan) -> String {
    let mut rows = Vec::new();
    for PhaseEntry {
        path, phase, needs, ..
    } in plan.graph.all_phases()
    {
        let margin = "  ".repeat(1 + path.matches('/').count());
        let needs = if needs.is_empty() {
            String::new()
        } else {
            format!("← {}", text::list(needs, MAX_NEEDS))
        };
        let facts = describe_phase(phase).join("; ");
        rows.push(vec![format!("{margin}{}", phase.id), needs, facts]);
    }
    format!("{}\n{}", text::headline(&plan.name, 100), table(&rows))
}

/// Short, printable facts about what a phase does, and when and how often it runs.
fn describe_phase(phase: &Phase) -> Vec<String> {
    let mut facts = describe_action(&phase.action);
    if let Some(each) = &phase.each {
        facts.push(format!("for each {}", each.name));
    }
    if let Some(repeat) = &phase.repeat {
        facts.push(format!("up to {} passes", repeat.max));
    }
    let item_condition = phase.each.as_ref().and_then(|each| each.condition.as_ref());
    for condition in phase.condition.iter().chain(item_condition) {
        facts.push(format!("if {}", condition.code.text));
    }
    if phase.if_needs == IfNeeds::Failed {
        facts.push("after a failure".to_owned());
    }
    if phase.allow_failure != AllowFailure::Never {
        facts.push("may fail".to_owned());
    }
    facts.iter().map(|fact| text::headline(fact, 70)).collect()
}

fn describe_action(action: &Action) -> Vec<String> {
    match action {
        Action::Agent(action) => {
            let mut facts = vec![action.agent.describe()];
            if action.check.is_some() {
                facts.push("check".to_owned());
            }
            if let Some(review) = &action.review {
                facts.push(describe_panel(review));
            }
            facts
        }
        Action::Command(_) => vec!["command".to_owned()],
        Action::Review(review) => vec![describe_panel(review)],
        Action::Question(_) => vec!["question".to_owned()],
        Action::Swarm(swarm) => {
            let mut fact = format!("swarm of {}", swarm.workers.len());
            if swarm.planner.is_some() {
                fact += ", with a planner";
            }
            vec![fact]
        }
        Action::Group(group) => match &group.callee {
            Some(callee) => vec![format!("uses {}", callee.name)],
            None => vec!["group".to_owned()],
        },
    }
}

fn describe_panel(review: &Review) -> String {
    format!("review by {} of {}", review.quorum, review.seats.len())
}
