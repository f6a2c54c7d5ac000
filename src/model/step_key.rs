//! The keys under which steps are journaled, with a constructor for each kind of step.
//!
//! A resume finds finished work by its key. The name of each step, and the values that are hashed
//! and their order, are therefore part of the stored format. If one changes, older runs pay for
//! that work again.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Access, AnswerForm, CallId, CommitId, Request, Severity, TestVersion, TreeId, UnitPath,
};
use crate::base::digest::Digest;

/// A step's unit, generation and name, and a hash of its inputs, as in `build@0/run#1f3a…`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepKey(String);

/// The unit that a step belongs to.
#[derive(Clone, Copy)]
pub struct StepOwner<'a> {
    pub path: &'a UnitPath,
    /// How many times a resume has tried the unit again after it failed.
    pub generation: u32,
    /// The event of the latest `resume --from` that named the unit or one before it, or 0.
    pub epoch: u64,
}

/// Identifies the files that a call finds when it starts.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum StartingFiles<'a> {
    Commit(&'a CommitId),
    /// A run without isolation has no commits, so the digest of all earlier work takes their place.
    AfterEarlierWork(&'a Digest),
}

/// All of an agent's definition that bears on a call. The model is left out, so that a resume with
/// `--agent` keeps the answers of other models.
#[derive(Clone, Copy)]
pub struct AgentIdentity<'a> {
    /// The agent as the workflow names it.
    pub written: &'a str,
    pub access: Access,
    pub persona: Option<&'a str>,
}

impl Serialize for AgentIdentity<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.written, self.access, self.persona).serialize(serializer)
    }
}

/// Which of a unit's checks a step is.
#[derive(Clone, Copy)]
pub enum CheckName {
    /// The only check of its unit, as in a batch of the merge queue or before landing.
    Only,
    /// The check of the commit that the unit started from.
    OfStart,
    /// The check of a round's work.
    Round(u32),
    /// A round's check, run again in a clean worktree.
    Confirmation(u32),
    /// The check with the tests of one side of a change, and the code of the other.
    Tests(TestVersion),
}

impl fmt::Display for CheckName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Only => write!(formatter, "check"),
            Self::OfStart => write!(formatter, "start/check"),
            Self::Round(round) => write!(formatter, "round[{round}]/check"),
            Self::Confirmation(round) => write!(formatter, "round[{round}]/confirm"),
            Self::Tests(TestVersion::Old) => write!(formatter, "old-tests/check"),
            Self::Tests(TestVersion::New) => write!(formatter, "new-tests/check"),
        }
    }
}

/// The part of a round that judges the author's work.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Gate {
    Check,
    Review,
}

/// Which of a round's turns a step is.
#[derive(Clone, Copy)]
pub enum TurnName {
    /// A turn of the agent that does the work. It counts from 0 within the round.
    Author(u32),
    /// A seat's turn to review. `unclear` is how many of its models have given no clear verdict.
    Seat { seat: usize, unclear: usize },
    /// The turn in which the model of that seat is asked again for a clear verdict.
    SeatAgain { seat: usize, unclear: usize },
}

impl fmt::Display for TurnName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Author(number) => write!(formatter, "turn[{number}]"),
            Self::Seat { seat, unclear } => write!(formatter, "seat[{seat}]/model[{unclear}]"),
            Self::SeatAgain { seat, unclear } => {
                write!(formatter, "seat[{seat}]/model[{unclear}]/again")
            }
        }
    }
}

/// What an agent's reply to a turn depends on.
pub struct TurnInputs<'a> {
    pub files: StartingFiles<'a>,
    pub prompt_digest: &'a Digest,
    pub env: &'a [(String, String)],
    pub agent: AgentIdentity<'a>,
    /// The latest call of the conversation that the turn continues.
    pub previous_call: Option<CallId>,
    /// For a reviewer: the author's latest call.
    pub reviewed_call: Option<CallId>,
}

/// What a panel's verdict depends on.
pub struct PanelInputs<'a> {
    /// The author's latest call. None for a phase that only reviews.
    pub reviewed_call: Option<CallId>,
    pub files: StartingFiles<'a>,
    pub prompt_digest: &'a Digest,
    pub env: &'a [(String, String)],
    pub quorum: u32,
    pub cross_lineage: bool,
    pub block_on: Option<Severity>,
    /// The agent in each seat, and whether its approval is required.
    pub seats: Vec<(AgentIdentity<'a>, bool)>,
}

/// What the change that a panel is shown depends on.
pub struct ReviewRangeInputs<'a> {
    /// The review's `since`, as rendered.
    pub since: Option<&'a str>,
    pub commit: Option<&'a CommitId>,
    pub reviewed_call: Option<CallId>,
    pub upstream: &'a Digest,
}

/// Steps that every unit may have. `upstream` is always the digest of all earlier work.
impl StepKey {
    fn new(path: &UnitPath, generation: u32, name: &str, inputs: &impl Serialize) -> Self {
        let digest = Digest::of(inputs);
        Self(format!("{path}@{generation}/{name}#{}", digest.as_str()))
    }

    fn in_unit(owner: StepOwner<'_>, name: &str, inputs: &impl Serialize) -> Self {
        Self::new(owner.path, owner.generation, name, &(owner.epoch, inputs))
    }

    /// A step that belongs to no unit, and is shared by all that ask for it.
    fn in_run(name: &str, inputs: &impl Serialize) -> Self {
        Self::new(&UnitPath::default(), 0, name, inputs)
    }

    /// The command of a `run` phase. It may depend on what no commit shows, so it runs again
    /// whenever anything before it has.
    pub fn command(owner: StepOwner<'_>, request: &Request, upstream: &Digest) -> Self {
        let inputs = (&request.start, &request.work, &request.env, upstream);
        Self::in_unit(owner, "run", &inputs)
    }

    pub fn check(
        owner: StepOwner<'_>,
        name: CheckName,
        request: &Request,
        checked_call: Option<CallId>,
    ) -> Self {
        let inputs = (&request.start, &request.work, &request.env, checked_call);
        let name = match request.retry {
            0 => name.to_string(),
            retry => format!("{name}/retry[{retry}]"),
        };
        Self::in_unit(owner, &name, &inputs)
    }

    /// The question of an `ask` phase. Its answer holds only for this text and this work, after
    /// so many revisions of it.
    pub fn question(
        owner: StepOwner<'_>,
        start: Option<&CommitId>,
        upstream: &Digest,
        text: &str,
        form: &AnswerForm,
        revisions: usize,
    ) -> Self {
        let name = match revisions {
            0 => "ask".to_owned(),
            _ => format!("ask/revision[{revisions}]"),
        };
        Self::in_unit(owner, &name, &((start, upstream), text, form))
    }

    /// The question with which an agent ended this call.
    pub fn agents_question(owner: StepOwner<'_>, call: CallId) -> Self {
        Self::in_unit(owner, "question", &call)
    }

    /// The reading of a file for `{{file}}`.
    pub fn file(
        owner: StepOwner<'_>,
        path: &str,
        commit: Option<&CommitId>,
        upstream: &Digest,
    ) -> Self {
        Self::in_unit(owner, "file", &(path, commit, upstream))
    }

    /// The lookup of the commit that `start_from` names.
    pub fn start_from(owner: StepOwner<'_>, revision: &Value) -> Self {
        Self::in_unit(owner, "start_from", revision)
    }
}

/// Steps of rounds.
impl StepKey {
    pub fn turn(owner: StepOwner<'_>, round: u32, name: TurnName, turn: &TurnInputs<'_>) -> Self {
        let calls = (turn.previous_call, turn.reviewed_call);
        let inputs = (turn.files, turn.prompt_digest, turn.env, turn.agent, calls);
        Self::in_unit(owner, &format!("round[{round}]/{name}"), &inputs)
    }

    /// The choice to give an agent its notes before `gate` judges the work of `last_call`.
    pub fn notes_before(owner: StepOwner<'_>, gate: Gate, last_call: Option<CallId>) -> Self {
        Self::in_unit(owner, "notes", &(gate, last_call))
    }

    /// The lookup of the two ends of the change that a panel is shown.
    pub fn review_range(owner: StepOwner<'_>, round: u32, range: &ReviewRangeInputs<'_>) -> Self {
        let inputs = (
            range.since,
            range.commit,
            range.reviewed_call,
            range.upstream,
        );
        Self::in_unit(owner, &format!("round[{round}]/range"), &inputs)
    }

    pub fn panel(owner: StepOwner<'_>, round: u32, panel: &PanelInputs<'_>) -> Self {
        let rules = (panel.quorum, panel.cross_lineage, &panel.seats);
        let inputs = (
            panel.reviewed_call,
            panel.files,
            panel.prompt_digest,
            panel.env,
            rules,
        );
        let name = match panel.block_on {
            None => format!("round[{round}]/review"),
            Some(severity) => format!("round[{round}]/review/block-on-{severity}"),
        };
        Self::in_unit(owner, &name, &inputs)
    }

    /// The question whether to accept work that its panel has not approved.
    pub fn waiver(owner: StepOwner<'_>, round: u32, work: Option<&CommitId>, text: &str) -> Self {
        let inputs = (work, text, AnswerForm::YesOrNo);
        Self::in_unit(owner, &format!("round[{round}]/waive"), &inputs)
    }
}

/// Steps that make commits.
impl StepKey {
    /// The merge of the work of parallel phases.
    pub fn join(heads: &[CommitId]) -> Self {
        Self::in_run("join", &heads)
    }

    pub fn merge(owner: StepOwner<'_>, ours: &CommitId, theirs: &CommitId) -> Self {
        Self::in_unit(owner, "merge", &(ours, theirs))
    }

    /// The merge of a follow-up's `commit` with a tip of the run's branch.
    pub fn join_with_branch(owner: StepOwner<'_>, tip: &CommitId, commit: &CommitId) -> Self {
        Self::in_unit(owner, "join-branch", &(tip, commit))
    }

    /// The merge commit that holds the files in which an agent has resolved a conflict.
    pub fn resolved_merge(owner: StepOwner<'_>, resolved: &CommitId) -> Self {
        Self::in_unit(owner, "seal", resolved)
    }

    /// The commit that has the files of `tree`, for running one side's tests on the other's code.
    pub fn mixed_commit(owner: StepOwner<'_>, tree: &TreeId) -> Self {
        Self::in_unit(owner, "mix", tree)
    }

    /// The one commit that takes the place of an agent's commits up to `head`, because some of them
    /// hold what no branch may.
    pub fn cleaned_history(owner: StepOwner<'_>, head: &CommitId) -> Self {
        Self::in_unit(owner, "clean-history", head)
    }

    /// The merge of a batch of the merge queue into the swarm's commit, `head`.
    pub fn batch(owner: StepOwner<'_>, head: &CommitId, members: &[&CommitId]) -> Self {
        Self::in_unit(owner, "merge", &(head, members))
    }

    /// The commit of `land.squash`. `definition` is the digest of the workflow's `land`.
    pub fn squash(result: &CommitId, definition: &Digest) -> Self {
        Self::in_run("squash", &(result, definition))
    }

    /// The one merge commit in which a follow-up that resolved a conflict lands.
    pub fn merge_of_base(result: &CommitId) -> Self {
        Self::in_run("merge-base", result)
    }

    /// The line of commits of `land.history: tidy`.
    pub fn tidy(result: &CommitId, definition: &Digest) -> Self {
        Self::in_run("tidy", &(result, definition))
    }

    /// The commit that lands in place of `commit`, for `land.sign`, `signoff` or `hooks`.
    pub fn finished_commit(
        commit: &CommitId,
        parents: &[CommitId],
        message: &str,
        is_signed: bool,
    ) -> Self {
        Self::in_run("finish", &(commit, parents, message, is_signed))
    }
}

/// Calls to `gh`. Their keys leave out the arguments, since another wording of a title or a body
/// is still the same pull request.
impl StepKey {
    pub fn create_pull_request(owner: StepOwner<'_>, branch: &str) -> Self {
        Self::in_unit(owner, "create", &branch)
    }

    /// The creation of a second pull request, after the one at `merged_url` was merged.
    pub fn create_next_pull_request(owner: StepOwner<'_>, merged_url: &str) -> Self {
        Self::in_unit(owner, "create-after", &merged_url)
    }

    /// The listing of a branch's pull requests that are in `state`, as `gh` names it.
    pub fn find_pull_requests(
        owner: StepOwner<'_>,
        state: &str,
        branch: &str,
        commit: &CommitId,
    ) -> Self {
        Self::in_unit(owner, &format!("find-{state}"), &(branch, commit))
    }

    /// The adding of `land.labels` and `land.reviewers` to the pull request at `url`.
    pub fn labels_and_reviewers(url: Option<&str>) -> Self {
        Self::in_run("label", &url)
    }

    /// The posting of the answers to the comments that a follow-up was for.
    pub fn answers(follow_up: &UnitPath) -> Self {
        Self::in_run("answer", follow_up)
    }

    /// The lookup of whether a pull request is open, before `commit` is pushed to it.
    pub fn read_pull_request_state(owner: StepOwner<'_>, commit: &CommitId) -> Self {
        Self::in_unit(owner, "state", commit)
    }

    /// The reading of a description. A description may change back and forth, so the answer holds
    /// only since the event `started_seq`, with which the unit last started.
    pub fn read_description(owner: StepOwner<'_>, started_seq: u64) -> Self {
        Self::in_unit(owner, "view", &started_seq)
    }

    /// The editing of a description, which holds for as long as [`Self::read_description`] does.
    pub fn edit_description(owner: StepOwner<'_>, started_seq: u64) -> Self {
        Self::in_unit(owner, "edit", &started_seq)
    }
}
