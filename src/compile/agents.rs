//! Resolves agents' names to chains of models.

use super::Compiler;
use super::plan::{Agent, Persona};
use crate::digest::Digest;
use crate::harness::{AUTO, Model, Registry};
use crate::prompts::PERSONAS;
use crate::text;
use crate::workflow::agent::{self as written, Access, Transport};
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::node::At;
use crate::workflow::source::Place;

const MAX_CHAIN: usize = 100;

#[derive(Clone, Default)]
pub struct Resolved {
    chain: Vec<Model>,
    access: Option<Access>,
    persona: Option<Persona>,
    transport: Option<Transport>,
    /// The names being looked up. One that names itself means the harness.
    open: Vec<String>,
    lookups: usize,
}

pub fn parse_model(
    text: &str,
    place: Option<Place>,
    harnesses: &Registry,
    agents: &[&str],
    diagnostics: &mut Diagnostics,
) -> Option<Model> {
    let model: Model = match text.parse() {
        Ok(model) => model,
        Err(why) => {
            diagnostics
                .error(Code::InvalidValue, place, why)
                .help("write it as harness[:model[:effort]]");
            return None;
        }
    };
    let name = &model.harness;
    if model.is_auto() || harnesses.get(name).is_some() {
        return Some(model);
    }
    let known = harnesses.names().chain([AUTO]);
    if text.contains(':') {
        diagnostics
            .error(
                Code::UnknownHarness,
                place,
                format!("unknown harness `{name}`"),
            )
            .help(text::suggest(name, known));
    } else {
        let help = text::suggest(name, agents.iter().copied().chain(known));
        diagnostics
            .error(
                Code::UnknownAgent,
                place,
                format!("unknown agent or harness `{name}`"),
            )
            .help(help);
    }
    None
}

impl<'a> Compiler<'a> {
    /// `at` is None for the agent of a phase that names none.
    pub(super) fn agent(
        &mut self,
        agent: Option<(&written::Agent, At)>,
        default_access: Access,
    ) -> Agent {
        let resolved = self.resolve_agent(agent);
        let mut chain: Vec<Model> = Vec::new();
        for model in resolved.chain {
            if !chain.contains(&model) {
                chain.push(model);
            }
        }
        for harness in chain
            .iter()
            .filter_map(|model| self.whole.harnesses.get(&model.harness))
        {
            let is_in_tmux = resolved.transport.unwrap_or(harness.transport) == Transport::Tmux;
            if let Some(why) = harness
                .refuses_tmux(resolved.access.unwrap_or(default_access))
                .filter(|_| is_in_tmux)
            {
                self.diagnostics
                    .error(Code::InvalidValue, agent.map(|(_, at)| at.place()), why)
                    .help("use `transport: headless`");
            }
        }
        let written = agent
            .map(|(_, at)| at.node.to_json().to_string())
            .unwrap_or_default();
        Agent {
            chain,
            access: resolved.access.unwrap_or(default_access),
            written,
            persona: resolved.persona,
            transport: resolved.transport,
        }
    }

    pub(super) fn resolve_agent(&mut self, agent: Option<(&written::Agent, At)>) -> Resolved {
        let mut resolved = Resolved::default();
        match agent {
            Some((agent, at)) => self.add_agent(agent, Some(at), &mut resolved),
            None => self.add_name(AUTO, None, &mut resolved),
        }
        resolved
    }

    /// Checks every entry of `agents`, used or not.
    pub(super) fn check_named_agents(&mut self) {
        self.whole
            .agent_names
            .extend(self.agent_names().into_iter().map(str::to_owned));
        for name in self.workflow.value.agents.0.keys() {
            self.add_name(name, None, &mut Resolved::default());
        }
    }

    /// Checks every `--agent`, which may name an agent of a called workflow.
    pub(super) fn check_agent_flags(&mut self) {
        for (name, models) in self.bindings.agents {
            let known = || {
                self.whole
                    .agent_names
                    .iter()
                    .map(String::as_str)
                    .chain(self.whole.harnesses.names())
                    .chain([AUTO])
            };
            if known().all(|known| known != name) {
                self.diagnostics
                    .error(
                        Code::UnknownAgent,
                        None,
                        format!("--agent: unknown agent `{name}`"),
                    )
                    .help(text::suggest(name, known()));
            }
            let mut resolved = Resolved {
                open: vec![name.clone()],
                ..Resolved::default()
            };
            models
                .split(',')
                .for_each(|model| self.add_name(model, None, &mut resolved));
        }
    }

    fn agent_names(&self) -> Vec<&'a str> {
        let of_config = self
            .config
            .into_iter()
            .flat_map(|config| config.value.agents.0.keys());
        self.workflow
            .value
            .agents
            .0
            .keys()
            .chain(of_config)
            .map(String::as_str)
            .collect()
    }

    fn add_agent(&mut self, agent: &written::Agent, at: Option<At>, resolved: &mut Resolved) {
        let (models, at) = match agent {
            written::Agent::Chain(models) => (Some(models), at),
            written::Agent::Map(map) => {
                self.add_manner(map, at, resolved);
                (map.model.as_ref(), at.map(|at| at.key("model")))
            }
        };
        let Some(models) = models else {
            return self.add_name(AUTO, None, resolved);
        };
        for (index, model) in models.0.iter().enumerate() {
            self.add_name(model, at.map(|at| at.item(index)), resolved);
        }
    }

    /// What is said nearest to the phase wins.
    fn add_manner(&mut self, map: &written::AgentMap, at: Option<At>, resolved: &mut Resolved) {
        resolved.access = resolved.access.or(map.access);
        resolved.transport = resolved.transport.or(map.transport);
        let persona = map
            .persona
            .as_deref()
            .zip(at)
            .and_then(|(name, at)| self.persona(name, at.key("persona")));
        resolved.persona = resolved.persona.take().or(persona);
    }

    fn persona(&mut self, name: &str, at: At) -> Option<Persona> {
        if let Some((_, text)) = PERSONAS.iter().find(|(built_in, _)| *built_in == name) {
            return Some(Persona {
                text: (*text).to_owned(),
                identity: name.to_owned(),
            });
        }
        match self.files.read_beside(at.source, name) {
            Ok(source) => {
                return Some(Persona {
                    identity: Digest::of(&source.text).as_str().to_owned(),
                    text: source.text.clone(),
                });
            }
            Err(why) if name.contains(['.', '/']) => self
                .diagnostics
                .error(
                    Code::UnreadableFile,
                    at.place(),
                    format!("cannot read `{name}`: {why}"),
                )
                .help(at.source.hint_for(name)),
            Err(_) => self
                .diagnostics
                .error(
                    Code::UnknownPersona,
                    at.place(),
                    format!("unknown persona `{name}`"),
                )
                .help(text::suggest(name, PERSONAS.map(|(name, _)| name))),
        };
        None
    }

    fn add_name(&mut self, name: &str, at: Option<At>, resolved: &mut Resolved) {
        resolved.lookups += 1;
        if resolved.lookups > MAX_CHAIN {
            if resolved.lookups == MAX_CHAIN + 1 {
                self.diagnostics.error(
                    Code::Limit,
                    at.map(At::place),
                    format!("this chain is over the limit of {MAX_CHAIN} names"),
                );
            }
            return;
        }
        if let Some(at) = at.filter(|_| name.contains("{{")) {
            return self.add_input(name, at, resolved);
        }
        let harness = name.split(':').next().unwrap_or_default();
        let is_open = |name: &str| resolved.open.iter().any(|open| open == name);
        let named = self.named_agent(name).filter(|_| !is_open(name));
        let rebound = self
            .bindings
            .agents
            .iter()
            .rfind(|(rebound, _)| rebound == harness && !is_open(harness));
        if let Some((_, models)) = rebound {
            // Rebinding changes who works, not what they may do.
            self.add_manner_of(name, named, resolved);
            resolved.open.push(harness.to_owned());
            models
                .split(',')
                .for_each(|model| self.add_name(model, None, resolved));
            resolved.open.pop();
        } else if let Some(of_caller) = self.rebound.get(name) {
            resolved.chain.extend(of_caller.chain.clone());
            self.add_manner_of(name, named, resolved);
        } else if let Some((agent, at)) = named {
            resolved.open.push(name.to_owned());
            self.add_agent(agent, Some(at), resolved);
            resolved.open.pop();
        } else if is_open(name) && name != AUTO && self.harnesses.get(name).is_none() {
            self.diagnostics
                .error(
                    Code::Cycle,
                    at.map(At::place),
                    format!("the agent `{name}` is defined by itself"),
                )
                .help("give it a model string, such as claude:sonnet");
        } else if !self.was_refused(harness) {
            let agents = self.agent_names();
            let model = parse_model(
                name,
                at.map(At::place),
                &self.harnesses,
                &agents,
                self.diagnostics,
            );
            let in_plan = |model: Model| Model {
                harness: self
                    .aliases
                    .get(&model.harness)
                    .unwrap_or(&model.harness)
                    .clone(),
                ..model
            };
            resolved.chain.extend(model.map(in_plan));
        }
    }

    /// Of an agent that has been given other models: what the caller says of it, and then what this file does.
    fn add_manner_of(
        &mut self,
        name: &str,
        named: Option<(&written::Agent, At)>,
        resolved: &mut Resolved,
    ) {
        if let Some(of_caller) = self.rebound.get(name) {
            (resolved.access, resolved.transport) = (
                resolved.access.or(of_caller.access),
                resolved.transport.or(of_caller.transport),
            );
            resolved.persona = resolved.persona.take().or(of_caller.persona.clone());
        }
        if let Some((written::Agent::Map(map), at)) = named {
            self.add_manner(map, Some(at), resolved);
        }
    }

    fn was_refused(&self, name: &str) -> bool {
        let root = self.workflow.at();
        root.lost("agents") || root.lost("harnesses") || root.key("agents").lost(name)
    }

    fn named_agent(&self, name: &str) -> Option<(&'a written::Agent, At<'a>)> {
        let of_workflow = (&self.workflow.value.agents, self.workflow.at());
        let of_config = self
            .config
            .map(|config| (&config.value.agents, config.at()));
        [Some(of_workflow), of_config]
            .into_iter()
            .flatten()
            .find_map(|(agents, at)| Some((agents.0.get(name)?, at.key("agents").key(name))))
    }

    fn add_input(&mut self, tag: &str, at: At, resolved: &mut Resolved) {
        let Some(value) = self.lone_tag(tag, at.place()) else {
            return;
        };
        match serde_json::from_value::<written::Agent>(value.clone()) {
            Ok(agent) if !matches!(&agent, written::Agent::Chain(chain) if chain.0.is_empty()) => {
                self.add_agent(&agent, Some(at), resolved);
            }
            _ => {
                self.diagnostics
                    .error(
                        Code::InvalidValue,
                        at.place(),
                        format!("the input gives {value}, which is not an agent"),
                    )
                    .help("give it a model string such as claude:sonnet, or a list of them");
            }
        }
    }
}
