//! Compiles the action of an agent phase: its prompt, its agent, `continue`, `check` and `review`.

use std::rc::Rc;

use serde_json::json;

use super::Compiler;
use super::phase::Inherited;
use super::settings::override_env;
use super::shape::Shape;
use crate::base::digest::Digest;
use crate::language::plan::{
    Agent, AgentAction, Bound, Check, Command, Continues, Escalation, OLD_TESTS_VARIABLE, PhaseRef,
};
use crate::language::workflow::phase::{self as written, Clean, ListOrExpression, Phase};
use crate::loading::diagnostic::Code;
use crate::loading::forms::{CommandOr, Count};
use crate::loading::node::At;
use crate::model::Access;
use crate::template::Template;

impl Compiler<'_> {
    /// Compiles all of an agent phase's action except its `output_schema`.
    pub(super) fn agent_action(
        &mut self,
        phase: &Phase,
        at: At,
        inherited: &Inherited,
    ) -> AgentAction {
        let prompt = self.prompt(phase.prompt_file.as_ref(), phase.prompt.as_deref(), at);
        if !prompt.is_empty() && prompt.iter().all(is_blank) {
            let place = at.get("prompt").unwrap_or(at.key("prompt_file")).place();
            self.diagnostics
                .error(Code::InvalidValue, place, "the prompt is empty")
                .help("say what the agent should do");
        }
        let continues = phase
            .continues
            .as_ref()
            .and_then(|id| self.continues(id, at.key("continue")));
        let agent = match (&phase.agent, continues) {
            (Some(agent), _) => self.agent_of_phase(agent, at.key("agent")),
            (None, Some(Continues::Ancestor(ancestor))) => self
                .agent_of_continued(ancestor, at.key("continue"))
                .unwrap_or_else(|| inherited.agent.clone()),
            (None, _) => inherited.agent.clone(),
        };
        let this_phase = self.scope.current_phase();
        let frame = &mut self.scope.frames[this_phase.depth];
        frame.agents.insert(this_phase.index, agent.clone());
        AgentAction {
            agents_of_items: self.agents_of_listed_items(&agent, phase, at),
            agent,
            prompt,
            continues,
            ..self.gates(phase, at, inherited)
        }
    }

    /// The agent of the phase whose conversation goes on.
    fn agent_of_continued(&mut self, ancestor: PhaseRef, at: At) -> Option<Agent> {
        let frame = &self.scope.frames[ancestor.depth];
        let agent = frame.agents.get(&ancestor.index)?.clone();
        let is_group = frame.written(ancestor.index).phase.phases.is_some();
        if is_group && agent.tag.is_some() {
            let message = "that group's agent is a tag, which means nothing outside the group";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("give this phase an `agent` of its own");
        }
        Some(agent)
    }

    /// Resolves the agent's tag for each item that is written out, so that a mistake in one is
    /// found before the run.
    fn agents_of_listed_items(&mut self, agent: &Agent, phase: &Phase, at: At) -> Vec<Agent> {
        let (Some(tag), Some(ListOrExpression::List(items))) = (&agent.tag, &phase.for_each) else {
            return Vec::new();
        };
        let variable = phase.item_name.as_deref().unwrap_or("item");
        let templates = tag.value.templates();
        if !templates.iter().all(|it| it.uses.reads_root(variable)) {
            return Vec::new();
        }
        let mut agents: Vec<Agent> = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let data = json!({ variable: item });
            let value = tag.value.value(&mut |_| Ok((String::new(), data.clone())));
            match value.and_then(|value| tag.resolve(agent, &value, &self.shared.harnesses)) {
                Ok(of_item) if agents.iter().any(|known| known.chain == of_item.chain) => {}
                Ok(of_item) => agents.push(of_item),
                // An item that its `if` skips needs no agent.
                Err(_) if phase.condition.is_some() => {}
                Err(why) => {
                    let place = at.key("for_each").item(index).place();
                    self.diagnostics.error(Code::UnknownAgent, place, why);
                }
            }
        }
        agents
    }

    /// Compiles the keys that agent phases share with swarms, such as `check`, `review` and
    /// `max_rounds`. The action has the inherited agent, and no prompt.
    pub(super) fn gates(&mut self, phase: &Phase, at: At, inherited: &Inherited) -> AgentAction {
        self.warn_of_unused_on_exhausted(phase, at);
        let max_rounds = self
            .count(phase.max_rounds.as_ref(), at.key("max_rounds"))
            .unwrap_or(inherited.max_rounds);
        let written = ["output_schema", "check", "review"];
        let written = Digest::of(&written.map(|key| at.get(key).map(|at| at.node.to_json())));
        self.scope.push_variable(OLD_TESTS_VARIABLE, Shape::SCALAR);
        let check = self.check(phase.check.as_ref(), at.key("check"));
        self.scope.variables.pop();
        AgentAction {
            gates: self.with_outer_gates(written),
            can_ask: self.switch(phase.can_ask.as_ref(), at.key("can_ask")) == Some(true),
            check,
            review: phase
                .review
                .as_ref()
                .map(|review| Rc::new(self.review(review, at.key("review")))),
            on_exhausted: phase.on_exhausted.unwrap_or_default(),
            escalate: self.escalation(phase, at, max_rounds),
            ..AgentAction::ungated(inherited.agent.clone(), max_rounds)
        }
    }

    fn escalation(&mut self, phase: &Phase, at: At, max_rounds: u32) -> Option<Rc<Escalation>> {
        let written = phase.escalate.as_ref()?;
        // A `max_rounds` that comes from an input has no value when only validating.
        let is_max_rounds_known = self.bindings.inputs.is_some()
            || !(at.lost("max_rounds") || matches!(phase.max_rounds, Some(Count::Tag(_))));
        let at = at.key("escalate");
        let to = self.agent(&written.to, at.key("to"), Access::Write);
        if to.access == Access::Read {
            let message = "an agent that takes over must be able to edit files";
            self.diagnostics
                .error(Code::InvalidValue, at.key("to").place(), message)
                .help("give it `access: write`");
        }
        let after = self.count(Some(&written.after), at.key("after"))?;
        if after >= max_rounds && is_max_rounds_known {
            let message =
                format!("no round is left after {after}, since `max_rounds` is {max_rounds}");
            self.diagnostics
                .error(Code::InvalidValue, at.key("after").place(), message)
                .help("lower `after`, or raise `max_rounds`");
        }
        Some(Rc::new(Escalation { after, to }))
    }

    /// Adds to a digest of a phase the guards around it, and what the project file says of its
    /// check. A reload that changes those thus judges the work again.
    pub(super) fn with_outer_gates(&self, digest: Digest) -> Digest {
        let check = self.project_file.and_then(|file| file.at().get("check"));
        let guards = &self.shared.enclosing_guards;
        if check.is_none() && guards.is_empty() {
            return digest;
        }
        Digest::of(&(digest, check.map(|at| at.node.to_json()), guards))
    }

    fn warn_of_unused_on_exhausted(&mut self, phase: &Phase, at: At) {
        let mut workers = phase.workers.iter().flatten();
        let has_review = phase.review.is_some() || workers.any(|worker| worker.review.is_some());
        if has_review || !at.dropped().is_empty() {
            return;
        }
        if let Some(at) = at.get("on_exhausted") {
            let message = "`on_exhausted` does nothing without `review`";
            self.diagnostics
                .error(Code::MisplacedKey, at.key_place(), message)
                .help("it can waive a review, but never a failed check")
                .as_warning();
        }
    }

    /// Compiles the `check` of a phase or of `land`, if there is one.
    pub(super) fn check(
        &mut self,
        check: Option<&CommandOr<written::Check>>,
        at: At,
    ) -> Option<Rc<Check>> {
        let written = check?;
        let run = match written {
            CommandOr::Command(run) => self.command(run, at),
            CommandOr::Map(map) => self.command(&map.run, at.key("run")),
        };
        let mut check = self.check_with_projects_defaults(run);
        if let CommandOr::Map(map) = written {
            override_env(&mut check.env, self.env(map.env.as_ref(), at.key("env")));
            let timeout = self.time_limit(map.timeout.as_ref(), at.key("timeout"));
            check.timeout = timeout.or(check.timeout);
            check.clean = map.clean.unwrap_or(check.clean);
            check.retries = map.retries.unwrap_or(check.retries);
        }
        // A warm worktree of an agent's holds what earlier runs left, so it proves nothing.
        if self.shared.keeps_warm && check.clean == Clean::Auto {
            check.clean = Clean::Always;
        }
        Some(Rc::new(check))
    }

    /// A check of this command, whose other settings come from the project file.
    fn check_with_projects_defaults(&mut self, run: Command) -> Check {
        let mut check = Check {
            run,
            env: Vec::new(),
            timeout: None,
            clean: Clean::default(),
            retries: 0,
        };
        if let Some(project_file) = self.project_file
            && let Some(CommandOr::Map(defaults)) = &project_file.value.check
        {
            let at = project_file.at().key("check");
            check.env = self.env(defaults.env.as_ref(), at.key("env"));
            check.timeout = self.time_limit(defaults.timeout.as_ref(), at.key("timeout"));
            check.clean = defaults.clean.unwrap_or_default();
            check.retries = defaults.retries.unwrap_or(0);
        }
        check
    }

    /// Compiles `continue: <id>`, and marks that phase as continued. None after a mistake.
    fn continues(&mut self, id: &str, at: At) -> Option<Continues> {
        self.offer_own_conversation(id);
        let this_phase = self.scope.current_phase();
        let frame = &mut self.scope.frames[this_phase.depth];
        if frame.find(id) == Some(this_phase.index) {
            frame.continued.insert(this_phase.index);
            let is_under_repeat = self.scope.variable("iteration").is_some();
            if !is_under_repeat && !self.scope.may_lack_variables {
                let message = "a phase can continue itself only under `repeat`";
                self.diagnostics
                    .error(Code::NotAncestor, at.place(), message)
                    .help("name an ancestor, or add `repeat`");
            }
            return Some(Continues::Itself);
        }

        let ancestor = match self.find_visible_phase(id) {
            Ok(found) => found?,
            Err(error) => {
                error.report(at.place(), self.diagnostics);
                return None;
            }
        };
        let frame = &mut self.scope.frames[ancestor.depth];
        frame.continued.insert(ancestor.index);
        let written = frame.written(ancestor.index);
        let inner = written.phase.phases.iter().flat_map(|it| it.0.values());
        let mut agent_phases: Vec<_> = inner.chain([written.phase]).collect();
        agent_phases.retain(|it| it.prompt.is_some() || it.prompt_file.is_some());
        let has_items = |phase: &Phase| phase.for_each.is_some();
        let problem = if has_items(written.phase) || agent_phases.iter().copied().any(has_items) {
            "has one conversation for each item"
        } else if agent_phases.len() > 1 {
            "has several agent phases"
        } else if agent_phases.is_empty() && written.at.dropped().is_empty() {
            "has no conversation"
        } else {
            return Some(Continues::Ancestor(ancestor));
        };
        let message = format!("`{id}` {problem}, so it cannot be continued");
        let help = "name an agent phase; to continue per item, put both phases in one group with \
                    `for_each`";
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help(help);
        None
    }
}

fn is_blank(template: &Bound<Template>) -> bool {
    matches!(&template.code, Template::Plain(text) if text.trim().is_empty())
}
