//! How `land` is written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use super::agent::Agent;
use super::phase::Check;
use crate::loading::forms::{CommandOr, Length, Strings, inline_schema, widen};
use crate::model::{HistoryStyle, Via};

/// The value of `land`: one word, or a map with more settings.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Land {
    Via(Via),
    Map(Box<LandMap>),
}

impl Land {
    pub fn via(&self) -> Via {
        match self {
            Self::Via(via) => *via,
            Self::Map(map) => map.via,
        }
    }

    pub fn map(&self) -> Option<&LandMap> {
        match self {
            Self::Via(_) => None,
            Self::Map(map) => Some(map),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LandMap {
    /// `branch` (default) leaves the result on a new branch; `merge` merges that into `into`; `pr` pushes it and opens a pull request.
    #[serde(default)]
    pub via: Via,
    /// The new branch's name. A template over `inputs` and `run.id`. Default: `flow/<run>`.
    pub branch: Option<String>,
    /// The branch to merge into, or the pull request's base. A template over `inputs`. Default: the branch that the run began on.
    pub into: Option<String>,
    /// A command that must pass on the very commit that would land, in a fresh worktree.
    pub check: Option<CommandOr<Check>>,
    /// The commits that land: `rounds` (default) has every turn's; `squash` is one commit; `tidy` is a line with one for each phase, item or task that changed something.
    pub history: Option<HistoryStyle>,
    /// The same as `history: squash`.
    #[serde(default)]
    pub squash: bool,
    /// Sign the commits that land, as your git would.
    #[serde(default)]
    pub sign: bool,
    /// Add your `Signed-off-by` to them.
    #[serde(default)]
    pub signoff: bool,
    /// Run your `pre-commit` and `commit-msg` hooks on them.
    #[serde(default)]
    pub hooks: bool,
    /// The title of the pull request, and of a squashed or merge commit. A template.
    pub title: Option<String>,
    /// The text under that title. A template. Default: what the work does, and the evidence for it.
    pub body: Option<String>,
    /// An agent that writes the pull request's title and text, following the repository's template. `true` is the model that last worked.
    pub describe: Option<Describe>,
    /// Open the pull request as a draft.
    #[serde(default)]
    pub draft: bool,
    /// Labels for the pull request. The repository must have them.
    #[serde(default)]
    pub labels: Strings,
    /// The logins, or `organisation/team`, whose review the pull request asks for.
    #[serde(default)]
    pub reviewers: Strings,
    /// Stay with the pull request, and turn its red checks, review comments and conflicts into follow-ups.
    pub follow: Option<Follow>,
}

/// `true`, `false`, or a map, which turns following on too.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Follow {
    Switch(bool),
    Map(FollowMap),
}

inline_schema!(Follow, |generator| widen(
    FollowMap::json_schema(generator),
    schemars::json_schema!({ "type": ["boolean"] })
));

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowMap {
    /// Whether a red check starts a follow-up. Default: true.
    pub checks: Option<bool>,
    /// Whether a review comment starts a follow-up. Default: true.
    pub comments: Option<bool>,
    /// Merge the pull request once it is green, and awaits no review.
    #[serde(default)]
    pub merge: bool,
    /// The run fails if the pull request needs more follow-ups than this. Default: 5.
    #[schemars(range(max = 1000))]
    pub max: Option<usize>,
    /// The run stops, to be resumed, once it has waited this long since its latest push. Default: 24h.
    pub wait: Option<Length>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Describe {
    Switch(bool),
    Agent(Agent),
}

inline_schema!(Describe, |generator| {
    let mut schema = Agent::json_schema(generator);
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.push("boolean".into());
    }
    schema
});

impl JsonSchema for Land {
    fn schema_name() -> Cow<'static, str> {
        "Land".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let word = schemars::json_schema!({
            "type": ["string"],
            "if": { "type": "string" },
            "then": generator.subschema_for::<Via>(),
        });
        widen(LandMap::json_schema(generator), word)
    }
}
