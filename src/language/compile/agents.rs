//! Resolves an agent to a chain of models.
//!
//! A name is looked up in `--agent`, the caller's `agents`, the workflow, the project file and the
//! user's config, in that order. A built-in workflow comes after the project file. If none has the
//! name, it is a model string. For `access`, `persona` and `transport`, the value that is written
//! nearest to the phase wins.

use std::rc::Rc;

use super::Compiler;
use super::model_string::parse_model;
use super::values::lone_tag_path;
use crate::base::text;
use crate::language::plan::{Agent, AgentParts, AgentTag, Argument};
use crate::language::workflow::agent as written;
use crate::loading::diagnostic::Code;
use crate::loading::help::Help;
use crate::loading::node::At;
use crate::model::{AUTO, Access};
use crate::prompts::Persona;

/// The most names that may be looked up for one agent.
const MAX_LOOKUPS: usize = 100;

/// The models and settings that have been found for an agent, before defaults are applied.
#[derive(Clone, Default)]
pub struct ResolvedAgent {
    parts: AgentParts,
    /// Whether the chain may still get a tag that only the run can resolve.
    takes_runtime_tag: bool,
    runtime_tag: Option<RuntimeTag>,
    /// The names that are being expanded. Inside its own definition, a name means the harness.
    expanding: Vec<String>,
    lookup_count: usize,
}

/// A lone tag over something other than `inputs`.
#[derive(Clone)]
struct RuntimeTag {
    text: String,
    value: Argument,
    /// How many models come before it.
    position: usize,
}

impl ResolvedAgent {
    fn is_expanding(&self, name: &str) -> bool {
        self.expanding.iter().any(|other| other == name)
    }
}

/// An entry under `agents`, in the workflow, the project file or the user's config.
#[derive(Clone, Copy)]
struct Definition<'a> {
    agent: &'a written::Agent,
    at: At<'a>,
}

impl<'a> Compiler<'a> {
    /// Compiles the agent that is written at `at`.
    pub(super) fn agent(
        &mut self,
        agent: &written::Agent,
        at: At,
        default_access: Access,
    ) -> Agent {
        let resolved = self.resolve_agent(agent, at);
        self.finish_agent(resolved, Some(at), default_access)
    }

    /// As [`agent`](Self::agent), for an agent phase. Its chain may hold one tag over `item` or
    /// `phases`.
    pub(super) fn agent_of_phase(&mut self, agent: &written::Agent, at: At) -> Agent {
        let mut resolved = ResolvedAgent {
            takes_runtime_tag: true,
            ..ResolvedAgent::default()
        };
        self.add_agent(agent, at, &mut resolved);
        let tag = resolved.runtime_tag.take();
        let tag = tag.map(|tag| Rc::new(self.agent_tag(tag, resolved.parts.clone())));
        Agent {
            tag,
            ..self.finish_agent(resolved, Some(at), Access::Write)
        }
    }

    /// Resolves every name that the tag's value could give, since the run has no compiler.
    fn agent_tag(&mut self, tag: RuntimeTag, written: AgentParts) -> AgentTag {
        let flags = self.bindings.agents.iter();
        let rebound: Vec<_> = flags.map(|(name, _)| name.clone()).collect();
        let mut names = rebound.clone();
        names.extend(self.agent_names().into_iter().map(str::to_owned));
        names.extend(self.caller_agents.keys().cloned());
        let resolve = |name: String| {
            let mut resolved = ResolvedAgent::default();
            self.add_name(&name, None, &mut resolved);
            (name, resolved.parts)
        };
        let named = names.into_iter().map(resolve).collect();

        let with_plan_name = |name: &str| {
            let alias = self.harness_aliases.get(name);
            (
                name.to_owned(),
                alias.map_or(name, String::as_str).to_owned(),
            )
        };
        AgentTag {
            text: tag.text,
            value: tag.value,
            position: tag.position,
            written,
            named,
            rebound,
            harnesses: self.harnesses.names().map(with_plan_name).collect(),
        }
    }

    /// Compiles `auto`, which is the agent wherever the workflow names none.
    pub(super) fn auto_agent(&mut self, default_access: Access) -> Agent {
        let mut resolved = ResolvedAgent::default();
        self.add_name(AUTO, None, &mut resolved);
        self.finish_agent(resolved, None, default_access)
    }

    pub(super) fn resolve_agent(&mut self, agent: &written::Agent, at: At) -> ResolvedAgent {
        let mut resolved = ResolvedAgent::default();
        self.add_agent(agent, at, &mut resolved);
        resolved
    }

    /// Removes repeated models, applies the default access, and checks the transport.
    fn finish_agent(
        &mut self,
        resolved: ResolvedAgent,
        at: Option<At>,
        default_access: Access,
    ) -> Agent {
        let written = at.map(|at| at.node.to_json().to_string());
        let agent = Agent::of_parts(resolved.parts, written.unwrap_or_default(), default_access);
        for why in agent.why_not_in_tmux(&self.shared.harnesses) {
            self.diagnostics
                .error(Code::InvalidValue, at.map(At::place), why)
                .help("use `transport: headless`");
        }
        agent
    }

    /// Checks every entry under `agents` in the workflow and the project file, whether or not a
    /// phase uses it.
    pub(super) fn check_named_agents(&mut self) {
        for name in self.agent_names() {
            self.shared.agent_names.insert(name.to_owned());
        }
        for name in self.layers().iter().flat_map(|layer| layer.agents.0.keys()) {
            self.add_name(name, None, &mut ResolvedAgent::default());
        }
    }

    /// Checks every `--agent`. One may name an agent of a called workflow, so this must come after
    /// the phases are compiled.
    pub(super) fn check_agent_flags(&mut self) {
        for (name, models) in self.bindings.agents {
            let known = self.rebindable_names();
            if !known.contains(name) {
                let message = format!("--agent: unknown agent `{name}`");
                self.diagnostics
                    .error(Code::UnknownAgent, None, message)
                    .help(text::suggest(name, known.iter().map(String::as_str)));
            }
            self.add_flag_models(name, models, &mut ResolvedAgent::default());
        }
    }

    /// The agents of every file that has been compiled, the harnesses, and `auto`.
    pub(super) fn rebindable_names(&self) -> Vec<String> {
        let agents = self.shared.agent_names.iter().map(String::as_str);
        let names = agents.chain(self.shared.harnesses.names()).chain([AUTO]);
        names.map(str::to_owned).collect()
    }

    /// The names under `agents` in the workflow and the project file, and then in the user's config.
    fn agent_names(&self) -> Vec<&'a str> {
        let layers = self.layers();
        let in_layers = layers.iter().flat_map(|layer| layer.agents.0.keys());
        let mut names: Vec<_> = in_layers.map(String::as_str).collect();
        if let Some(config) = self.config {
            names.extend(config.value.agents.0.keys().map(String::as_str));
        }
        names
    }

    fn definition(&self, name: &str) -> Option<Definition<'a>> {
        for layer in self.layers().iter() {
            if let Some(agent) = layer.agents.0.get(name) {
                let at = layer.root.key("agents").key(name);
                return Some(Definition { agent, at });
            }
        }
        let config = self.config?;
        let agent = config.value.agents.0.get(name)?;
        let at = config.at().key("agents").key(name);
        Some(Definition { agent, at })
    }

    /// Adds the settings and the models of an agent as it is written.
    fn add_agent(&mut self, agent: &written::Agent, at: At, resolved: &mut ResolvedAgent) {
        match agent {
            written::Agent::Chain(names) => self.add_names(&names.0, at, resolved),
            written::Agent::Map(map) => {
                self.add_settings(map, at, resolved);
                match &map.model {
                    Some(names) => self.add_names(&names.0, at.key("model"), resolved),
                    None => self.add_name(AUTO, None, resolved),
                }
            }
        }
    }

    fn add_names(&mut self, names: &[String], at: At, resolved: &mut ResolvedAgent) {
        for (index, name) in names.iter().enumerate() {
            self.add_name(name, Some(at.item(index)), resolved);
        }
    }

    /// Adds what one entry of a chain stands for: an agent's name, a model string or a lone tag.
    /// `at` is None if it is not written in a file.
    fn add_name(&mut self, name: &str, at: Option<At>, resolved: &mut ResolvedAgent) {
        resolved.lookup_count += 1;
        if resolved.lookup_count > MAX_LOOKUPS {
            if resolved.lookup_count == MAX_LOOKUPS + 1 {
                let message = format!("this chain is over the limit of {MAX_LOOKUPS} names");
                self.diagnostics
                    .error(Code::Limit, at.map(At::place), message);
            }
            return;
        }
        if let Some(at) = at
            && name.contains("{{")
        {
            return self.add_tag(name, at, resolved);
        }

        let is_self_reference = resolved.is_expanding(name);
        let definition = if is_self_reference {
            None
        } else {
            self.definition(name)
        };
        // `--agent claude=…` also rebinds `claude:opus`.
        let base_name = name.split(':').next().unwrap_or_default();
        self.offer_agents(base_name);
        let mut flags = self.bindings.agents.iter();
        if let Some((_, models)) = flags.rfind(|(flag_name, _)| flag_name == base_name)
            && !resolved.is_expanding(base_name)
        {
            self.add_settings_of_rebound(name, definition, resolved);
            self.add_flag_models(base_name, models, resolved);
        } else if let Some(from_caller) = self.caller_agents.get(name) {
            resolved.parts.chain.extend(from_caller.parts.chain.clone());
            self.add_settings_of_rebound(name, definition, resolved);
        } else if let Some(definition) = definition {
            resolved.expanding.push(name.to_owned());
            self.add_agent(definition.agent, definition.at, resolved);
            self.add_settings_from_workflow(name, resolved);
            resolved.expanding.pop();
        } else if is_self_reference && name != AUTO && self.harnesses.get(name).is_none() {
            let message = format!("the agent `{name}` is defined by itself");
            self.diagnostics
                .error(Code::Cycle, at.map(At::place), message)
                .help("give it a model string, such as claude:sonnet");
        } else if !self.may_have_lost_definition(base_name) {
            self.add_model(name, at, resolved);
        }
    }

    /// Adds the models of `--agent <name>=<models>`.
    fn add_flag_models(&mut self, name: &str, models: &str, resolved: &mut ResolvedAgent) {
        resolved.expanding.push(name.to_owned());
        for model in models.split(',') {
            self.add_name(model, None, resolved);
        }
        resolved.expanding.pop();
    }

    /// Adds a model string, with the name that its harness has in the plan.
    fn add_model(&mut self, written: &str, at: Option<At>, resolved: &mut ResolvedAgent) {
        let place = at.map(At::place);
        let names = self.agent_names();
        let parsed = parse_model(written, place, &self.harnesses, &names, self.diagnostics);
        if let Some(mut model) = parsed {
            if let Some(plan_name) = self.harness_aliases.get(&model.harness) {
                model.harness = plan_name.clone();
            }
            resolved.parts.chain.push(model);
        }
    }

    fn add_tag(&mut self, tag: &str, at: At, resolved: &mut ResolvedAgent) {
        // A tag in a named agent, or in the value of an input, is not in the phase's scope.
        let is_written_in_phase = resolved.expanding.is_empty() && at.spelling() == tag;
        let needs_run = lone_tag_path(tag).is_some_and(|path| path.first() != Some(&"inputs"));
        if !(resolved.takes_runtime_tag && is_written_in_phase && needs_run) {
            return self.add_agent_from_input(tag, at, resolved);
        }
        resolved.takes_runtime_tag = false;
        resolved.runtime_tag = Some(RuntimeTag {
            text: tag.trim().to_owned(),
            value: self.argument(at),
            position: resolved.parts.chain.len(),
        });
    }

    /// Adds the agent that is the value of a lone tag over `inputs`.
    fn add_agent_from_input(&mut self, tag: &str, at: At, resolved: &mut ResolvedAgent) {
        let Some(value) = self.lone_tag(tag, at.place()) else {
            return;
        };
        if let Ok(agent) = serde_json::from_value::<written::Agent>(value.clone())
            && !matches!(&agent, written::Agent::Chain(chain) if chain.0.is_empty())
        {
            return self.add_agent(&agent, at, resolved);
        }
        let message = format!("the input gives {value}, which is not an agent");
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help("give it a model string such as claude:sonnet, or a list of them");
    }

    /// Adds the map's `access`, `transport` and `persona`, each unless it is already set.
    fn add_settings(&mut self, map: &written::AgentMap, at: At, resolved: &mut ResolvedAgent) {
        resolved.parts.access = resolved.parts.access.or(map.access);
        resolved.parts.transport = resolved.parts.transport.or(map.transport);
        if let Some(name) = &map.persona {
            // It is read even if it is not used, because its file is part of the fingerprint.
            let persona = self.persona(name, at.key("persona"));
            resolved.parts.persona = resolved.parts.persona.take().or(persona);
        }
    }

    /// Adds the settings of an agent that has been given other models: the caller's, and then those
    /// of its definition. Rebinding changes who does the work, but not what they may do.
    fn add_settings_of_rebound(
        &mut self,
        name: &str,
        definition: Option<Definition>,
        resolved: &mut ResolvedAgent,
    ) {
        if let Some(from_caller) = self.caller_agents.get(name) {
            resolved.parts.access = resolved.parts.access.or(from_caller.parts.access);
            resolved.parts.transport = resolved.parts.transport.or(from_caller.parts.transport);
            resolved.parts.persona = resolved
                .parts
                .persona
                .take()
                .or(from_caller.parts.persona.clone());
        }
        if let Some(definition) = definition
            && let written::Agent::Map(map) = definition.agent
        {
            self.add_settings(map, definition.at, resolved);
        }
        if definition.is_some() {
            self.add_settings_from_workflow(name, resolved);
        }
    }

    /// Adds the workflow's own settings for an agent that the project file has replaced. A built-in
    /// judge thus stays read-only, whichever model the project gives it.
    fn add_settings_from_workflow(&mut self, name: &str, resolved: &mut ResolvedAgent) {
        let is_replaced = self
            .layers()
            .find("agents", name)
            .is_some_and(|(layer, _)| layer.is_project_file);
        let workflow = self.workflow;
        if is_replaced && let Some(written::Agent::Map(map)) = workflow.value.agents.0.get(name) {
            self.add_settings(map, workflow.at().key("agents").key(name), resolved);
        }
    }

    /// The built-in persona with this name, or else the one in the file with this name.
    fn persona(&mut self, name: &str, at: At) -> Option<Persona> {
        self.offer_personas(name);
        if let Some(persona) = Persona::built_in(name) {
            return Some(persona);
        }
        match self.files.read_beside(at.source, name) {
            Ok(source) => return Some(Persona::from_file(name, &source.text)),
            Err(why) if name.contains(['.', '/']) => {
                let message = format!("cannot read `{name}`: {why}");
                self.diagnostics
                    .error(Code::UnreadableFile, at.place(), message)
                    .help(at.source.hint_for(name));
            }
            Err(_) => {
                let message = format!("unknown persona `{name}`");
                self.diagnostics
                    .error(Code::UnknownPersona, at.place(), message)
                    .help(Help::for_name(name, Persona::built_in_names()));
            }
        }
        None
    }

    /// Whether the name may have been defined under a key that was dropped because of a mistake.
    fn may_have_lost_definition(&self, name: &str) -> bool {
        let has_lost_project_file =
            self.bindings.project_file.is_some() && self.project_file.is_none();
        let has_lost_it = |root: At| {
            root.lost("agents") || root.lost("harnesses") || root.key("agents").lost(name)
        };
        has_lost_project_file || self.layers().iter().any(|layer| has_lost_it(layer.root))
    }
}
