//! Where a run's secrets are found. Their values are not stored here.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;

/// All that a process needs to look up a run's secrets for itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretSources {
    /// The variables that `secrets` lists, and those of the harnesses' API keys.
    pub variables: Vec<String>,
    /// The variables that `secrets` lists as `!NAME`.
    pub exempt: Vec<String>,
    /// The copied `.env*` files, in the user's checkout.
    pub env_files: Vec<PathBuf>,
    /// Digests of the values that are no secret, because the run's base commit holds them.
    pub public: Vec<Digest>,
}

/// A secret that an agent's commits hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommittedSecret {
    /// The name of its variable.
    pub name: String,
    /// The files that hold it in the last commit. There are none if only an earlier one has it.
    pub files: Vec<String>,
}
