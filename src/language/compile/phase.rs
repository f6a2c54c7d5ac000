//! Compiles one phase: the keys that every kind of phase has, and then its action.

use super::Compiler;
use super::fingerprint::fingerprint;
use super::shape::Shape;
use crate::language::plan::{Action, Agent, Phase, Timeouts, Uses};
use crate::language::workflow::actions::{self, ActionKind};
use crate::language::workflow::phase::{self as written, AllowFailure};
use crate::loading::diagnostic::Code;
use crate::loading::node::At;

/// The settings that a phase takes from `defaults` and the groups around it, unless it has its own.
#[derive(Clone)]
pub struct Inherited {
    pub agent: Agent,
    pub timeouts: Timeouts,
    pub retries: u32,
    pub max_rounds: u32,
    pub runs_on: Option<String>,
}

impl<'a> Compiler<'a> {
    /// Compiles the current phase of the innermost frame.
    ///
    /// Each key can name only what is in scope when it is compiled, so the order matters.
    /// `for_each` adds the item, `repeat` adds the pass, and a group adds its own phases.
    pub(super) fn phase(
        &mut self,
        id: &str,
        phase: &'a written::Phase,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Phase {
        let kind = actions::check(id, at, self.diagnostics);
        let this_phase = self.scope.current_phase();
        let outer_variable_count = self.scope.variables.len();
        let outer_guard_count = self.shared.enclosing_guards.len();
        let outer_frame_count = self.scope.frames.len();
        let outer_may_lack_variables = self.scope.may_lack_variables;
        let outer_may_lack_any_name = self.scope.may_lack_any_name;
        self.scope.may_lack_variables |= !at.dropped().is_empty();
        self.scope.may_lack_any_name |=
            at.lost("as") || (at.get("as").is_some() && phase.for_each.is_none());
        // The files that were read before now are no part of this phase's fingerprint.
        self.files.take_recent();

        // These keys see the item.
        let mut each = self.enter_for_each(phase, at);
        let written_condition = phase.condition.as_ref().map(|text| text.0.as_str());
        let mut condition = self.optional_expression(written_condition, at.key("if"));
        if let Some(each) = &mut each {
            // An `if` that reads the item or its index is evaluated for each item instead.
            each.condition = condition
                .take_if(|test| test.uses.reads_root(&each.name) || test.uses.reads_root("index"));
        }
        let start_from =
            self.optional_expression(phase.start_from.as_deref(), at.key("start_from"));

        // These keys see the pass too, and in a swarm the task and the queue.
        if phase.repeat.is_some() {
            self.scope.push_variable("iteration", Shape::SCALAR);
            self.scope
                .push_variable("previous", Shape::of_pass(phase, at, None));
        }
        if kind == Some(ActionKind::Swarm) {
            self.enter_swarm();
        }
        let env = self.env(phase.env.as_ref(), at.key("env"));
        let guard = phase
            .guard
            .as_ref()
            .map(|guard| Box::new(self.phase_guard(guard, at.key("guard"))));
        // A swarm's commits are made long before it has a result.
        self.scope.may_name_itself = (kind != Some(ActionKind::Swarm)).then_some(this_phase);
        let message = self.optional_template(phase.message.as_deref(), at.key("message"));
        self.scope.may_name_itself = None;
        let mut named_phases = message.iter().flat_map(|message| &message.uses.phases);
        let message_reads_result = named_phases.any(|(_, named)| *named == this_phase)
            && message
                .as_ref()
                .is_some_and(|it| names_outright(&it.uses, id));
        let settings = self.override_inherited(phase, at, inherited);
        let outer_sandbox = self.shared.sandbox.clone();
        self.enter_sandbox(phase.sandbox.as_ref(), at.key("sandbox"));
        let sandbox = self.phase_sandbox();
        self.record_named_files_of_phase(kind, at, settings.runs_on.is_some());
        // Take these now, because each phase inside a group discards what was read before it.
        let mut file_digests = self.files.take_recent();
        let action = self.action(kind, phase, at, &settings);
        file_digests.extend(self.files.take_recent());

        // `until` also sees the phase's own result, and the phases of a group.
        let repeat = phase
            .repeat
            .as_ref()
            .map(|repeat| self.repeat(repeat, at.key("repeat"), this_phase));

        self.scope.variables.truncate(outer_variable_count);
        self.scope.frames.truncate(outer_frame_count);
        self.scope.may_lack_variables = outer_may_lack_variables;
        self.scope.may_lack_any_name = outer_may_lack_any_name;
        let mut fingerprint = fingerprint(at, file_digests, &action);
        if matches!(action, Action::Agent(_) | Action::Swarm(_)) {
            fingerprint = self.with_outer_gates(fingerprint);
        }
        self.shared.enclosing_guards.truncate(outer_guard_count);
        // This also undoes the top-level `sandbox` of a workflow that the phase uses.
        self.shared.sandbox = outer_sandbox;
        Phase {
            id: id.to_owned(),
            description: phase.description.clone(),
            fingerprint,
            if_needs: phase.if_needs.unwrap_or_default(),
            condition,
            each,
            start_from,
            retries: phase.retries.unwrap_or(default_retries(&action, inherited)),
            repeat,
            allow_failure: self.allow_failure(phase, kind, at),
            propagate: phase.propagate.unwrap_or(true),
            budget: phase.budget,
            env,
            guard,
            message,
            message_reads_result,
            timeouts: settings.timeouts,
            runs_on: settings.runs_on,
            sandbox,
            // `enter_graph` sets this once it has compiled the phases that could continue this one.
            is_continued: false,
            action,
        }
    }

    fn allow_failure(
        &mut self,
        phase: &written::Phase,
        kind: Option<ActionKind>,
        at: At,
    ) -> AllowFailure {
        let allowed = phase.allow_failure.unwrap_or_default();
        let is_one_review = kind == Some(ActionKind::Review) && phase.for_each.is_none();
        if allowed == AllowFailure::IfRejected && !is_one_review && at.dropped().is_empty() {
            let message = "`rejected` is for a phase that only reviews, and has no `for_each`";
            self.diagnostics
                .error(Code::InvalidValue, at.key("allow_failure").place(), message)
                .help("write `true`, or use `on_exhausted` to accept an agent's unapproved work");
        }
        allowed
    }

    /// The inherited settings, with the phase's own time limits and `runs_on` in their place.
    fn override_inherited(
        &mut self,
        phase: &written::Phase,
        at: At,
        inherited: &Inherited,
    ) -> Inherited {
        let total = self.time_limit(phase.timeout.as_ref(), at.key("timeout"));
        let idle = self.time_limit(phase.idle_timeout.as_ref(), at.key("idle_timeout"));
        let wait_for_reset = self.wait(phase.wait_for_reset.as_ref(), at.key("wait_for_reset"));
        let timeouts = Timeouts {
            total: total.or(inherited.timeouts.total),
            idle: idle.or(inherited.timeouts.idle),
            wait_for_reset: wait_for_reset.unwrap_or(inherited.timeouts.wait_for_reset),
        };
        let runs_on = self.runs_on(
            phase.runs_on.as_deref(),
            at.key("runs_on"),
            inherited.runs_on.clone(),
        );
        Inherited {
            timeouts,
            runs_on,
            ..inherited.clone()
        }
    }
}

/// Whether a template has `phases.<id>`, as opposed to reading all of `phases`.
fn names_outright(uses: &Uses, id: &str) -> bool {
    let mut paths = uses.paths.iter();
    paths.any(|path| matches!(&path[..], [root, name, ..] if root.is_field("phases") && name.is_field(id)))
}

/// How often a phase that has no `retries` is retried.
fn default_retries(action: &Action, inherited: &Inherited) -> u32 {
    match action {
        Action::Agent(_) | Action::Command(_) | Action::Review(_) => inherited.retries,
        // A group's phases and a swarm's tasks are retried one by one.
        Action::Group(_) | Action::Swarm(_) => 0,
        // A person who has answered no is not asked again.
        Action::Question(_) => 0,
    }
}
