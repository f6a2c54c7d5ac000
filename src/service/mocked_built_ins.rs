//! Keeps a test or a mock of a built-in workflow from needing rules for its optional steps.
//!
//! A built-in makes some calls only when things go wrong, and saves others where it can. A set of
//! rules that is silent on such a step gets the plain course of the workflow, so that it goes on
//! working when a built-in gains one.

use crate::exec::Mock;
use crate::language::plan::{Action, Graph, Phase, Plan};
use crate::language::workflow::phase::AllowFailure;
use crate::language::workflow::swarm::OnRedStart;
use crate::model::swarm::REPAIR_TASK_ID;

/// Changes each built-in workflow in the plan, called ones too, to fit the mock's rules.
pub fn fit_to_rules(plan: &mut Plan, mock: &Mock) {
    fit_graph(&mut plan.graph, "", plan.is_built_in, mock);
}

/// `prefix` goes before the id of a phase to make its path.
fn fit_graph(graph: &mut Graph, prefix: &str, is_built_in: bool, mock: &Mock) {
    for phase in graph.dag.node_weights_mut() {
        if let Action::Group(group) = &mut phase.action {
            let callee = group.callee.as_ref();
            let is_built_in = callee.map_or(is_built_in, |callee| callee.is_built_in);
            let prefix = format!("{prefix}{}/", phase.id);
            fit_graph(&mut group.graph, &prefix, is_built_in, mock);
        } else if is_built_in {
            fit_built_in_phase(phase, prefix, mock);
        }
    }
}

fn fit_built_in_phase(phase: &mut Phase, prefix: &str, mock: &Mock) {
    let is_named = |id: &str| mock.names_phase(&format!("{prefix}{id}"));
    match (phase.id.as_str(), &mut phase.action) {
        (_, Action::Swarm(swarm)) if !mock.names_task(REPAIR_TASK_ID) => {
            swarm.on_red_start = OnRedStart::GoOn;
        }
        // These two phases are those of `best-of`.
        ("keep", _) if !is_named("mend") => phase.allow_failure = AllowFailure::Never,
        ("judge", _) if is_named("judge") => phase.condition = None,
        _ => {}
    }
}
