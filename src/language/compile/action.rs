//! Compiles a phase's action. The larger kinds of action have modules of their own.

use super::Compiler;
use super::phase::Inherited;
use crate::language::plan::{Action, CommandAction, Group};
use crate::language::workflow::actions::ActionKind;
use crate::language::workflow::phase::Phase;
use crate::loading::node::At;

impl<'a> Compiler<'a> {
    /// Compiles the action, which is of this kind. `kind` is None if the phase has no action.
    pub(super) fn action(
        &mut self,
        kind: Option<ActionKind>,
        phase: &'a Phase,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Action {
        match self.try_action(kind, phase, at, inherited) {
            Some(action) => action,
            // The mistake has been reported, so this placeholder will never run.
            None => {
                self.scope.may_lack_variables = true;
                Action::Group(Box::default())
            }
        }
    }

    /// None if the key that gives the action is missing, or was dropped because of a mistake.
    fn try_action(
        &mut self,
        kind: Option<ActionKind>,
        phase: &'a Phase,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Option<Action> {
        let output_schema =
            self.output_schema(phase.output_schema.as_ref(), at.key("output_schema"));
        let action = match kind? {
            ActionKind::Agent => {
                let mut action = self.agent_action(phase, at, inherited);
                action.output_schema = output_schema;
                Action::Agent(Box::new(action))
            }
            ActionKind::Command => {
                let run = self.command(phase.run.as_ref()?, at.key("run"));
                let stdin = phase.stdin.as_ref().map(|_| self.template(at.key("stdin")));
                Action::Command(Box::new(CommandAction {
                    run,
                    stdin,
                    output_schema,
                }))
            }
            ActionKind::Review => {
                let review = self.review(phase.review.as_ref()?, at.key("review"));
                Action::Review(Box::new(review))
            }
            ActionKind::Question => Action::Question(Box::new(self.question(phase, at)?)),
            ActionKind::Swarm => Action::Swarm(Box::new(self.swarm(phase, at, inherited))),
            ActionKind::Group => Action::Group(Box::new(self.group(phase, at, inherited)?)),
            ActionKind::Call => {
                let uses = phase.uses.as_ref()?;
                let group = self.call(phase, uses, at, inherited.runs_on.clone());
                Action::Group(Box::new(group.unwrap_or_default()))
            }
        };
        Some(action)
    }

    /// None if the phase has no `phases`.
    fn group(&mut self, phase: &'a Phase, at: At<'a>, inherited: &Inherited) -> Option<Group> {
        let this_phase = self.scope.current_phase();
        let graph = self.enter_graph(phase.phases.as_ref()?, at.key("phases"), inherited);
        if let Some((_, action)) = graph.only_agent_phase() {
            let frame = &mut self.scope.frames[this_phase.depth];
            frame.agents.insert(this_phase.index, action.agent.clone());
        }
        let outputs = match &phase.outputs {
            Some(outputs) => self.outputs(outputs, at.key("outputs")),
            None => Vec::new(),
        };
        Some(Group {
            graph,
            outputs,
            callee: None,
        })
    }
}
