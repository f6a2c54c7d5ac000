//! The digests by which a resume tells whether a unit's work still stands.
//!
//! They are journaled, so the values that each one hashes, and their order, are part of the stored
//! format. `upstream` is always the digest of all the work that came before a unit.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    AgentIdentity, CallId, CommitId, CommitOrTree, Conclusion, NoteId, Range, StartingFiles,
};
use crate::base::digest::Digest;

/// Adds the conclusion of an earlier unit to `upstream`.
pub fn upstream_after(upstream: &Digest, earlier: &Conclusion) -> Digest {
    Digest::of(&(upstream, &earlier.digest))
}

/// Adds a variable, such as the item of a list, to `upstream`.
pub fn upstream_with_variable(upstream: &Digest, name: &str, value: &Value) -> Digest {
    Digest::of(&(upstream, name, value))
}

/// Adds the inputs of a called workflow to `upstream`.
pub fn upstream_with_inputs(upstream: &Digest, inputs: &Map<String, Value>) -> Digest {
    Digest::of(&(upstream, inputs))
}

/// A unit's definition, and everything that it starts from.
pub struct UnitInputs<'a> {
    pub fingerprint: &'a Digest,
    pub upstream: &'a Digest,
    pub heads: &'a [CommitId],
    pub env: &'a [(String, String)],
    pub epoch: u64,
}

impl UnitInputs<'_> {
    pub fn digest(&self) -> Digest {
        Digest::of(&(
            self.fingerprint,
            self.upstream,
            self.heads,
            self.env,
            self.epoch,
        ))
    }
}

/// The digest of a unit's inputs, and of all that later units can see of its result.
pub fn of_conclusion(conclusion: &Conclusion, generation: u32) -> Digest {
    let result = &conclusion.result;
    let visible = (
        result.status,
        &result.output,
        &result.commit,
        &conclusion.passed_on,
    );
    Digest::of(&(&conclusion.inputs, generation, conclusion.epoch, visible))
}

/// What an agent's rounds are built on. They can be resumed only while all of it stays the same.
pub struct RoundsBasis<'a> {
    pub epoch: u64,
    pub files: StartingFiles<'a>,
    pub task: &'a str,
    pub env: &'a [(String, String)],
    pub agent: AgentIdentity<'a>,
    /// The latest call of the conversation that the rounds continue.
    pub continued_call: Option<CallId>,
}

impl RoundsBasis<'_> {
    /// The agent's name is left out, so that another agent can take over the work.
    pub fn digest(&self) -> Digest {
        Digest::of(&(
            self.epoch,
            self.files,
            self.task,
            self.env,
            self.agent.access,
            self.agent.persona,
            self.continued_call,
        ))
    }
}

/// What a swarm's work is built on. If this changes, the swarm begins afresh, unless its starting
/// files and the data that it reads are the same.
pub fn swarm_basis(start: &CommitId, upstream: &Digest, epoch: u64) -> Digest {
    Digest::of(&(start, upstream, epoch))
}

/// What an author's prompt asks. flow's own wording is left out, so that a release which changes
/// the wording repeats no call.
pub fn of_author_prompt(task: &str, output_schema: Option<&Value>) -> Digest {
    Digest::of(&(task, output_schema))
}

/// What a reviewer's prompt asks, again without flow's own wording.
pub fn of_review_prompt(
    task: &str,
    subject: Option<&str>,
    focus: &str,
    change: Option<&Range<CommitOrTree>>,
) -> Digest {
    Digest::of(&(task, subject, focus, change))
}

/// What the prompt of a phase that only reviews asks, once it has been given these notes.
pub fn with_notes(prompt: Digest, notes: &[NoteId]) -> Digest {
    if notes.is_empty() {
        prompt
    } else {
        Digest::of(&(prompt, notes))
    }
}

/// The definitions of the phases whose agent, check and panel a follow-up has.
pub fn of_follow_up_gates(fingerprints: &[&Digest]) -> Digest {
    Digest::of(&fingerprints)
}

/// The two commits whose conflict a resolver is to resolve.
pub fn of_conflicting_commits(heads: &[CommitId; 2]) -> Digest {
    Digest::of(heads)
}

/// An edit to the description of a pull request.
#[derive(Serialize)]
pub struct DescriptionEdit<'a> {
    pub pull_request: &'a str,
    pub from: Option<&'a str>,
    pub to: &'a str,
}

impl DescriptionEdit<'_> {
    pub fn digest(&self) -> Digest {
        Digest::of(self)
    }
}
