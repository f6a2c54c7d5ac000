//! Computes a phase's fingerprint, by which a resumed run tells whether the phase was edited.
//!
//! Fingerprints are stored. A change to what is hashed here, or to its order, makes every phase of
//! every stored run look edited.

use crate::base::digest::Digest;
use crate::language::plan::Action;
use crate::loading::node::At;

/// The keys that are left out of the fingerprint, because they cannot change a phase's result.
const IGNORED_KEYS: [&str; 10] = [
    "wait",
    "budget",
    "description",
    "timeout",
    "idle_timeout",
    "wait_for_reset",
    "max_parallel",
    "runs_on",
    "sandbox",
    // A group's phases are included through their own fingerprints instead.
    "phases",
];

/// The fingerprint of the phase at `at`. `file_digests` are those of the files that it names.
pub fn fingerprint(at: At, file_digests: Vec<Digest>, action: &Action) -> Digest {
    let mut keys: Vec<&str> = at
        .keys()
        .filter(|key| !IGNORED_KEYS.contains(key))
        .collect();
    keys.sort_unstable();
    let definition: Vec<_> = keys
        .into_iter()
        .map(|key| (key, at.key(key).node.to_json()))
        .collect();

    let mut contents = file_digests;
    if let Action::Agent(action) = action {
        contents.push(Digest::of(&action.agent.identity()));
    }
    if let Action::Group(group) = action {
        if let Some(callee) = &group.callee {
            contents.push(callee.source_digest.clone());
        }
        for inner in group.graph.dag.node_weights() {
            contents.push(Digest::of(&(&inner.id, &inner.fingerprint)));
        }
    }
    Digest::of(&(definition, contents))
}
