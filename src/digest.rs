//! Hashes that tell whether a step's inputs have changed.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Digests are stored in journals: what goes into one is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(&serde_json::to_vec(value).expect("flow's own types serialise to JSON"))
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let nibbles = Sha256::digest(bytes)
            .into_iter()
            .take(12)
            .flat_map(|byte| [byte >> 4, byte & 15]);
        Self(
            nibbles
                .map(|nibble| char::from(b"0123456789abcdef"[usize::from(nibble)]))
                .collect(),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
