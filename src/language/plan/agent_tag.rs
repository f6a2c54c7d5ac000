//! An agent that a lone tag over `item` or `phases` names, and that is thus known only during the
//! run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Agent, Argument};
use crate::base::text;
use crate::harness::Registry;
use crate::model::{AUTO, Access, Model, Transport};
use crate::prompts::Persona;

/// The most names that a tag's value may list.
const MAX_NAMES: usize = 100;

/// The models and settings that a name stands for, before defaults are applied.
#[derive(Clone, Default)]
pub struct AgentParts {
    pub chain: Vec<Model>,
    pub access: Option<Access>,
    pub persona: Option<Persona>,
    pub transport: Option<Transport>,
}

impl AgentParts {
    /// Adds the other's models, and each of its settings that this one lacks.
    fn extend(&mut self, other: &Self) {
        self.chain.extend_from_slice(&other.chain);
        self.access = self.access.or(other.access);
        self.transport = self.transport.or(other.transport);
        self.persona = self.persona.take().or(other.persona.clone());
    }
}

/// The tag in an agent's chain, with all that its value can name.
pub struct AgentTag {
    /// The tag as it is written.
    pub text: String,
    pub value: Argument,
    /// How many models of the chain come before the tag.
    pub position: usize,
    /// What the phase writes beside the tag. Its settings win over those of a named agent.
    pub written: AgentParts,
    /// The agents that have names, and `auto`.
    pub named: BTreeMap<String, AgentParts>,
    /// The names that `--agent` has given other models.
    pub rebound: Vec<String>,
    /// The name in the plan of each harness, by the name that the workflow knows it by.
    pub harnesses: BTreeMap<String, String>,
}

impl AgentTag {
    /// The agent that `value` stands for. `unresolved` is the agent that holds this tag.
    ///
    /// The value may come from an agent's reply. So it can only name models and agents, and cannot
    /// give itself more `access`.
    pub fn resolve(
        &self,
        unresolved: &Agent,
        value: &Value,
        harnesses: &Registry,
    ) -> Result<Agent, String> {
        let shown = text::headline(&value.to_string(), 100);
        let refuse = |why: &str| format!("`{}` gives {shown}: {why}", self.text);
        let names = names_in(value).ok_or_else(|| {
            refuse("that is not a model string, an agent's name or a list of them")
        })?;

        let mut parts = self.written.clone();
        let fallbacks = parts.chain.split_off(self.position);
        for name in names {
            parts.extend(&self.look_up(name).map_err(|why| refuse(&why))?);
        }
        parts.chain.extend(fallbacks);

        let agent = Agent::of_parts(parts, unresolved.written.clone(), Access::Write);
        match agent.why_not_in_tmux(harnesses).first() {
            Some(why) => Err(refuse(why)),
            None => Ok(agent),
        }
    }

    fn look_up(&self, name: &str) -> Result<AgentParts, String> {
        // `--agent claude=…` also rebinds `claude:opus`.
        let base_name = name.split(':').next().unwrap_or_default();
        let is_rebound = self.rebound.iter().any(|rebound| rebound == base_name);
        if let Some(parts) = self.named.get(if is_rebound { base_name } else { name }) {
            return Ok(parts.clone());
        }

        let mut model: Model = name.parse()?;
        if let Some(plan_name) = self.harnesses.get(&model.harness) {
            model.harness.clone_from(plan_name);
        } else if model.harness != AUTO {
            let known = self.named.keys().chain(self.harnesses.keys());
            let help = text::suggest(&model.harness, known.map(String::as_str));
            let unknown = text::headline(&model.harness, 100);
            return Err(format!("there is no agent or harness `{unknown}`; {help}"));
        }
        Ok(AgentParts {
            chain: vec![model],
            ..AgentParts::default()
        })
    }
}

fn names_in(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(name) => Some(vec![name.trim()]),
        Value::Array(names) if (1..=MAX_NAMES).contains(&names.len()) => names
            .iter()
            .map(|name| name.as_str().map(str::trim))
            .collect(),
        _ => None,
    }
}
