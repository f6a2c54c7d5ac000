//! The record that a harness or a model is out of quota.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Model;

/// A time during which no run on the machine calls a harness, or some of its models.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoolDown {
    pub harness: String,
    /// One model, or a group of them as named by [`provider_of`](Self::provider_of). None for the
    /// whole harness.
    pub model: Option<String>,
    pub until: Timestamp,
    /// The message of the failure that began the cool-down.
    pub message: String,
}

impl CoolDown {
    /// The name for all models that share a provider with `model`, such as `openai/*`. A model
    /// that names no provider is a group by itself.
    pub fn provider_of(model: &Model) -> String {
        let Some(name) = &model.name else {
            return format!("{}'s default model", model.harness);
        };
        match name.split_once('/') {
            Some((provider, _)) => format!("{provider}/*"),
            None => name.clone(),
        }
    }
}
