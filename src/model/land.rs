//! How a run's result is landed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// The commits that land. A doc comment here would appear in the JSON schemas.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum HistoryStyle {
    #[default]
    Rounds,
    Squash,
    Tidy,
}

impl std::fmt::Display for HistoryStyle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The flags that override keys of `land`, apart from `--land` itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LandFlags {
    pub history: Option<HistoryStyle>,
    pub branch: Option<String>,
    pub is_draft: bool,
    pub follows: bool,
}

impl LandFlags {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
