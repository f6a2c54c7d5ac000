//! Hashes that tell whether a step's inputs have changed.

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// How many bytes of the SHA-256 hash a digest keeps.
const KEPT_BYTES: usize = 12;

/// The start of a SHA-256 hash, in hexadecimal.
///
/// Digests are stored in journals, so whatever goes into one is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    /// Hashes a value's JSON, so the names and the order of its fields count.
    pub fn of(value: &impl Serialize) -> Self {
        let json = serde_json::to_vec(value).expect("flow's own types serialise to JSON");
        Self::of_bytes(&json)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let hash = Sha256::digest(bytes);
        Self(HEXLOWER.encode(&hash[..KEPT_BYTES]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
