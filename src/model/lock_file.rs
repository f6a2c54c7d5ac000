//! The contents of `flow.lock`, which pins each git repository that a project's workflows use.
//!
//! Users commit this file, so every later release must be able to read it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The version of the format that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// The full id of the commit that each `<url>@<ref>` is pinned to.
pub type Pins = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub version: u32,
    #[serde(default)]
    pub pins: Pins,
}

/// The one field that every version has, by which a newer file is told from a damaged one.
#[derive(Deserialize)]
pub struct VersionOnly {
    pub version: u32,
}
