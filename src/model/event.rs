//! The events of the journal. They are the stored format, so read docs/architecture.md before
//! changing one.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::swarm::SwarmEvent;
use super::{
    Budget, CallId, Caveat, ChangeRequest, CommentId, CommitId, Conclusion, FindingState, FollowUp,
    ForkPoint, HandEdit, LandFlags, Model, Note, NoteId, OpenedWork, Outcome, Question, Recipient,
    Request, ReviewResult, StepKey, UnitPath, Via, WorktreeId,
};
use crate::base::digest::Digest;

/// An event, with its place in its run's journal.
#[derive(Debug)]
pub struct Record {
    /// The number of the event. It counts from 1 within a run.
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
}

/// Something that happened in a run.
///
/// It is stored as `{"<type>": {…}}`. With the type among the fields, serde would read each event
/// twice.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        origin: Origin,
        #[serde(rename = "recipe")]
        run_spec: RunSpec,
    },
    /// A resume has changed the run's spec, as `--reload` and `--agent` do.
    #[serde(rename = "recipe_changed")]
    RunSpecChanged {
        #[serde(rename = "recipe")]
        run_spec: RunSpec,
    },
    /// An engine has taken the run up, at its start or on a resume.
    EngineStarted {
        pid: u32,
        /// The ids of the top-level phases.
        phases: Vec<String>,
        /// The description of each phase that has one, by the path of its definition.
        descriptions: BTreeMap<String, String>,
        /// The graph of phases, for views, which read no workflow.
        #[serde(default)]
        outline: Vec<PhaseOutline>,
        /// The workflow's own budget. That of the command line is in the `RunSpec`.
        #[serde(default)]
        budget: Budget,
        /// The entries of `workspace.copy`, which views leave out when they read a worktree.
        #[serde(default)]
        copied_paths: Option<Vec<String>>,
    },
    /// The engine has been told to stop, so the run must not be healed even if the engine dies
    /// before it has stopped.
    Stopping {
        reason: String,
    },
    /// `flow monitor --heal` is about to resume the run.
    Healed {
        number: u32,
    },
    /// A unit has started: a phase, or one of its items, tries or passes.
    PhaseStarted {
        path: UnitPath,
        /// Digest of the phase's definition.
        fingerprint: Digest,
        /// Digest of the definition and of everything that the unit starts from.
        inputs: Digest,
        generation: u32,
        /// For an item of a `for_each`: the start of its value, by which views name it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<String>,
        /// For an item of a `for_each`: how many items its list has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item_count: Option<usize>,
    },
    PhaseEnded {
        path: UnitPath,
        conclusion: Rc<Conclusion>,
    },
    /// `resume --from` has named a unit, which is to run again.
    PhaseRedone {
        path: UnitPath,
    },
    /// A call has been asked for. It may still have to wait for a slot.
    CallOpened {
        id: CallId,
        path: UnitPath,
        step: StepKey,
        request: Rc<Request>,
        /// The notes that the call's prompt gives to its agent.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<NoteId>,
    },
    /// A call's wait is over, and its program is about to start.
    CallStarted {
        id: CallId,
        #[serde(rename = "site")]
        worktree_id: Option<WorktreeId>,
    },
    /// A `flow runner` has taken a call.
    CallPlaced {
        id: CallId,
        runner: String,
    },
    CallEnded {
        id: CallId,
        outcome: Rc<Outcome>,
    },
    /// A later model of a chain has taken over from one that failed.
    ModelSwapped {
        path: UnitPath,
        from: Model,
        to: Model,
        why: String,
    },
    /// A step that is no call has its result: a merge, or a read of a file or a ref.
    StepDone {
        step: StepKey,
        value: Value,
    },
    /// A panel has come to its verdict.
    Reviewed {
        step: StepKey,
        path: UnitPath,
        round: u32,
        review: ReviewResult,
        /// How many of the review's findings each seat made, in order, which tells whose each
        /// finding is.
        #[serde(default)]
        findings_by_seat: Vec<usize>,
        /// None in a run of a release that did not record them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        terms: Option<super::PanelTerms>,
    },
    /// The reply of an author's `call` has marked findings of the review of `round`, each by its
    /// index in that review.
    FindingsMarked {
        call: CallId,
        round: u32,
        marks: Vec<(usize, FindingState)>,
    },
    QuestionAsked {
        question: Question,
    },
    QuestionAnswered {
        step: StepKey,
        answer: Value,
        /// What the person added to the answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    /// A person has sent a note, which `recipients` were then still able to get.
    NoteAdded {
        // The name `note` is for a field that is all text, which is masked as a whole.
        #[serde(rename = "sent")]
        note: Note,
        recipients: Vec<Recipient>,
    },
    /// `flow open` has handed a worktree to a person. No call may use it until it is closed.
    WorktreeOpened {
        opened: OpenedWork,
    },
    /// flow has taken that worktree back. `edit` is None if the person changed nothing.
    WorktreeClosed {
        worktree_id: WorktreeId,
        edit: Option<HandEdit>,
    },
    /// The work that was opened now goes on from the edit with this commit.
    HandEditTaken {
        path: UnitPath,
        commit: CommitId,
    },
    /// A person has asked for one more change. From here on, the workflow's phases stand as they
    /// are, and only the latest follow-up runs.
    FollowUpAdded {
        follow_up: FollowUp,
    },
    Swarm {
        path: UnitPath,
        change: SwarmEvent,
    },
    /// A digest of each value that a swarm reads from other phases, by the value's path.
    SwarmRead {
        path: UnitPath,
        data: BTreeMap<String, Digest>,
    },
    /// A phase before a swarm was redone and changed nothing that the swarm reads, so the swarm
    /// keeps its work.
    SwarmCarriedOver {
        path: UnitPath,
        /// The new value of `SwarmOpening::basis`.
        basis: Digest,
        /// The commit that the swarm starts from now.
        start: CommitId,
        /// The commit that holds the swarm's work on top of `start`.
        head: CommitId,
    },
    /// `commit` has the files of `result`, and is to land in its place, as `land.history` asks.
    HistoryRewritten {
        result: CommitId,
        commit: CommitId,
    },
    /// The run's own branch is about to be made at `commit`, or moved there.
    BranchPrepared {
        commit: CommitId,
    },
    BranchMade {
        branch: String,
        commit: CommitId,
    },
    /// A branch of the user's is about to be moved from `onto` to `commit`, which holds the run's
    /// `result`.
    LandingPrepared {
        result: CommitId,
        commit: CommitId,
        #[serde(default)]
        onto: Option<CommitId>,
    },
    Pushed {
        branch: String,
        commit: CommitId,
    },
    Landed {
        landing: Landing,
    },
    /// The work has landed in a pull request, which the run now follows. `ending` is how it would
    /// otherwise have ended. Until a follow-up is added, an engine does nothing but poll.
    FollowingBegan {
        ending: Ending,
    },
    /// A force-push has replaced what the latest follow-up was built on. That one is given up, and
    /// the next poll finds its causes again.
    FollowUpOvertaken {},
    PullRequestMerged {},
    ChangeRequested {
        request: ChangeRequest,
    },
    /// These comments have been seen, and start nothing even if they are edited.
    CommentsIgnored {
        ids: Vec<CommentId>,
    },
    Notice {
        message: String,
    },
    RunEnded {
        ending: Ending,
    },
}

/// A phase's place in the graph of its workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhaseOutline {
    pub path: String,
    pub needs: Vec<String>,
    /// Whether the phase has `propagate: false`, so that its changes are no part of the run's
    /// result.
    #[serde(default)]
    pub is_discarded: bool,
}

/// What is settled when a run starts. No resume changes it, and only a follow-up on a new branch
/// does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub workflow: String,
    pub project: PathBuf,
    /// The commit that the run starts from. None in a run without isolation.
    pub base: Option<CommitId>,
    /// Whether `base` holds changes that were uncommitted in the user's checkout.
    #[serde(default)]
    pub base_is_snapshot: bool,
    /// The branch that the user was on when the run started.
    pub began_on: Option<String>,
    /// The branch that the run will make.
    pub branch: String,
    /// Where the run forked from the branch that it lands on. It is recorded for a run that is to
    /// be merged, or to open a pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork_point: Option<ForkPoint>,
}

/// Everything that it takes to build the run's plan again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    /// The workflow's file.
    pub path: PathBuf,
    /// A copy of each file that the plan was built from, so that later edits do not change the run.
    pub files: BTreeMap<PathBuf, String>,
    /// The inputs from the command line, as names and values.
    pub inputs: Vec<(String, String)>,
    /// The `--agent` overrides from the command line, as names and values.
    pub agents: Vec<(String, String)>,
    /// The file from which `--mock` takes the agents' replies.
    pub mock: Option<PathBuf>,
    /// The budget from the command line, which overrides the workflow's.
    pub budget: Budget,
    pub wait_for_reset: Option<std::time::Duration>,
    /// Whether `--yes` answers every yes-or-no question.
    pub yes: bool,
    pub keep_worktrees: bool,
    /// The value of `--land`, which overrides the workflow's.
    #[serde(default)]
    pub land: Option<Via>,
    #[serde(default, skip_serializing_if = "LandFlags::is_empty")]
    pub land_flags: LandFlags,
    /// The commit of each repository that the workflow uses, as in `flow.lock`.
    #[serde(default)]
    pub pins: BTreeMap<String, String>,
    /// For a workflow that was fetched: the git address that led to `path`, and the folder in which
    /// that address was written.
    #[serde(default)]
    pub address: Option<(String, PathBuf)>,
    #[serde(default)]
    pub locked: bool,
    #[serde(default)]
    pub offline: bool,
    /// The project file, whose text is in `files`. None if the project had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_file: Option<PathBuf>,
    /// For `flow review`: the commit that the project file is taken from, in place of the checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_from: Option<CommitId>,
    /// The command of `--setup`, which overrides `workspace.setup`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// The globs of `--allow`, for whose files the guard is lifted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// Whether `--sandbox` was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sandbox: bool,
    /// For a run of an eval: the repository in which it makes its commits, in place of the project's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clone: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    #[default]
    Running,
    /// The run can do nothing more until a person answers a question.
    Waiting,
    Stopped,
    /// The run has not ended, and its engine is gone. This status is never stored.
    Crashed,
    Succeeded,
    Failed,
}

impl RunStatus {
    /// Whether the run has come to its end, well or badly.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    /// Whether the run has finished or was stopped, and so needs nothing more of an engine or a
    /// person.
    pub fn is_over(self) -> bool {
        self.is_finished() || self == Self::Stopped
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How an engine left its run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub status: RunStatus,
    pub reason: Option<String>,
    pub commit: Option<CommitId>,
    pub branch: Option<String>,
    pub outputs: Map<String, Value>,
    /// Whether every phase did its work, and only the landing failed.
    #[serde(default)]
    pub is_unlanded: bool,
    /// The caveats of the landing. Those of the phases are in their results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
}

/// How a run's result was landed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    /// The result was merged into the user's branch `into`.
    Merged {
        into: String,
        commit: CommitId,
        /// Where the branch was before. None if flow did not move it.
        #[serde(default)]
        onto: Option<CommitId>,
    },
    /// The result is in a pull request.
    Proposed {
        /// The pull request's address. None if `gh` printed none.
        url: Option<String>,
        /// The description that flow last gave the pull request, where that is known.
        #[serde(default)]
        body: Option<String>,
        /// The commit at which the pull request's changes begin.
        #[serde(default)]
        onto: Option<CommitId>,
    },
}
