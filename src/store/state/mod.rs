//! The state of a run, as its events tell it. The engine and every view read this and nothing else.
//!
//! A field whose name ends in `seq` holds the number of an event in the run's journal.

mod failures;
mod fold;
mod follow_ups;
mod following;
mod hand_edits;
mod notes;
mod panels;
mod questions;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;

use super::swarm::{Figures, SwarmState};
use crate::base::digest::Digest;
use crate::model::{
    Budget, CallId, CommitId, Conclusion, Ending, Failure, FailureKind, Landing, NoteId,
    OpenedWork, Origin, Outcome, PhaseOutline, Question, REACHED_BUDGET, Range, Request,
    ReviewResult, RunSpec, RunStatus, Spent, StepKey, UnitPath, Usage, WorktreeId,
};

pub use follow_ups::FollowUpState;
pub use hand_edits::HandEditState;
pub use notes::NoteState;
pub use panels::PanelRecord;
use questions::AnsweredQuestion;

/// The state of a phase, or of one of its items, tries or passes.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// Digest of the phase's definition.
    pub fingerprint: Digest,
    /// Digest of the phase's definition and of everything that the unit starts from.
    pub inputs: Digest,
    /// How many times a resume has tried the unit again after it failed.
    pub generation: u32,
    /// For an item of a `for_each`: the start of its value.
    pub item: Option<String>,
    /// For a phase with `for_each`: how many items it has, once the first has started.
    pub item_count: Option<usize>,
    /// The event with which the unit last started.
    pub started_seq: u64,
    pub started_at: Option<Timestamp>,
    /// The event of the last `resume --from` that named the unit, or 0.
    pub redone_seq: u64,
    /// How the unit ended. None while it has not.
    pub ended: Option<Rc<Conclusion>>,
    /// How the previous generation failed, which is what this one picks up from.
    pub prior: Option<Rc<Conclusion>>,
    /// Whether the unit had ended, and started again because its definition or what it starts from
    /// changed.
    pub has_changed: bool,
    /// The cost of all calls in the unit, and in the units inside it.
    pub cost_usd: Option<f64>,
}

/// The state of a call.
#[derive(Clone, Debug)]
pub struct CallState {
    pub id: CallId,
    /// The event with which the call was opened.
    pub seq: u64,
    pub path: UnitPath,
    pub request: Rc<Request>,
    /// The notes that the call's prompt gives to its agent.
    pub notes: Vec<NoteId>,
    pub worktree_id: Option<WorktreeId>,
    /// The name of the `flow runner` that last took the call.
    pub runner: Option<String>,
    pub opened_at: Timestamp,
    /// When the call stopped waiting for a slot. None while it is queued.
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Rc<Outcome>>,
}

impl CallState {
    /// The word that views show for the call's state.
    pub fn status(&self) -> &'static str {
        match &self.outcome {
            Some(outcome) if outcome.failure.is_none() => "succeeded",
            Some(_) => "failed",
            None if self.started_at.is_some() => "running",
            None => "queued",
        }
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome.is_some() && self.failure().is_none()
    }

    /// Whether the call has ended, after its program had started.
    pub fn has_run(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.ran)
    }

    /// Whether the call's program has run, or is running.
    pub fn may_have_run(&self) -> bool {
        self.has_run() || (self.started_at.is_some() && self.outcome.is_none())
    }

    /// Whether it is a call to an agent that has run, or is running.
    pub fn is_paid_for(&self) -> bool {
        self.request.work.model().is_some() && self.may_have_run()
    }

    pub fn was_interrupted(&self) -> bool {
        self.failure_kind() == Some(FailureKind::Interrupted)
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.outcome.as_ref()?.usage.cost_usd
    }

    /// The commit at which the call's work ended.
    pub fn commit(&self) -> Option<&CommitId> {
        self.outcome.as_ref()?.commit.as_ref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.failure.as_ref()
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        Some(self.failure()?.kind)
    }
}

/// The state of a run after some number of its events.
#[derive(Debug, Default)]
pub struct RunState {
    pub id: String,
    /// The latest event that has been applied.
    pub seq: u64,
    pub origin: Origin,
    pub run_spec: RunSpec,
    pub started_at: Timestamp,
    /// The process id of the latest engine.
    pub pid: Option<u32>,
    /// The event with which the latest engine started.
    pub engine_seq: u64,
    /// The ids of the top-level phases, and then the paths of the follow-ups.
    pub phases: Vec<String>,
    /// The description of each phase that has one, by the path of its definition.
    pub descriptions: BTreeMap<String, String>,
    pub outline: Vec<PhaseOutline>,
    /// The entries of `workspace.copy`. None if the latest engine did not record them.
    pub copied_paths: Option<Vec<String>>,
    workflow_budget: Budget,
    /// Every unit that has started or ended, in the order in which each first did.
    pub units: IndexMap<UnitPath, Unit>,
    pub calls: BTreeMap<CallId, CallState>,
    /// The calls that are queued or running.
    pub open_calls: BTreeSet<CallId>,
    /// The calls made for each step, in order.
    pub calls_by_step: HashMap<StepKey, Vec<CallId>>,
    /// For each call, the calls that continued its session.
    pub continuations: HashMap<CallId, Vec<CallId>>,
    /// The result of each step that is no call, including the answers to questions.
    pub steps: HashMap<StepKey, Value>,
    /// The result of each panel, by its step.
    pub reviews: HashMap<StepKey, ReviewResult>,
    pub panel_records: Vec<PanelRecord>,
    /// The calls whose replies have marked findings.
    pub marking_calls: HashSet<CallId>,
    /// The questions that are waiting for an answer.
    pub questions: Vec<Question>,
    pub answered: IndexMap<StepKey, AnsweredQuestion>,
    /// When each question with a `default` takes it. A resume does not put that off.
    pub answer_deadlines: HashMap<StepKey, Timestamp>,
    pub notes: Vec<NoteState>,
    /// The work whose worktrees are open to a person.
    pub opened_work: Vec<OpenedWork>,
    /// The worktrees that were open to a person, and in which no call has run since.
    pub closed_worktrees: BTreeSet<WorktreeId>,
    pub hand_edits: Vec<HandEditState>,
    pub follow_ups: Vec<FollowUpState>,
    pub following: following::Following,
    /// The value that `origin.branch` had when the run started.
    pub first_branch: String,
    /// The value that `origin.base` had when the run started.
    pub first_base: Option<CommitId>,
    /// A message for each time that a later model of a chain took over.
    pub swaps: Vec<String>,
    pub notices: Vec<String>,
    /// Why the latest engine was told to stop, if it was.
    pub stopping: Option<String>,
    /// The times at which the run was healed, since a person last started or resumed it.
    pub heals: Vec<Timestamp>,
    /// Whether the next engine to start is one that a heal starts.
    is_being_healed: bool,
    /// How the latest engine left the run. None while it has not.
    pub ending: Option<Ending>,
    pub ended_at: Option<Timestamp>,
    /// The name and the tip of the run's branch, as flow last left it.
    pub branch: Option<(String, CommitId)>,
    pub swarms: IndexMap<UnitPath, SwarmState>,
    /// The commits that flow set out to put on the run's branch since it last recorded where that
    /// is.
    prepared_branch_tips: Vec<CommitId>,
    /// The commits that the run's branch has been at since it was last pushed.
    unpushed: Vec<CommitId>,
    /// A pair for each landing that flow began: the run's result, and then the commit that the
    /// user's branch was to move to.
    pub prepared_landings: Vec<(CommitId, CommitId)>,
    /// A pair for each result whose history was rewritten: the result, and the commit in its place.
    pub rewrites: Vec<(CommitId, CommitId)>,
    /// For each commit that was to land a result, the commit that the user's branch was at.
    pub tips_before_landing: HashMap<CommitId, CommitId>,
    /// The branch that the run's pull request is for.
    pub proposed_branch: Option<String>,
    /// The name and the tip of the remote's branch, as flow last left it.
    pub pushed: Option<(String, CommitId)>,
    pub landing: Option<Landing>,
    pub usage: Usage,
    /// How many calls to agents have started.
    pub agent_calls: u32,
    /// How many calls to agents ended with no price, and so are missing from the cost in `usage`.
    pub unpriced_calls: u32,
    /// The time during which some call was open, up to the last event.
    time_worked_by_last_event: Duration,
    pub last_event_at: Timestamp,
}

impl RunState {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            ..Self::default()
        }
    }

    /// The run's status as the journal has it. That is never `Crashed`, which only the engine's
    /// lock can tell.
    pub fn status(&self) -> RunStatus {
        match &self.ending {
            Some(ending) => ending.status,
            None if !self.questions.is_empty() && self.open_calls.is_empty() => RunStatus::Waiting,
            None => RunStatus::Running,
        }
    }

    /// The run's budget: each limit from the command line, or else from the workflow.
    pub fn budget(&self) -> Budget {
        self.run_spec.budget.or(self.workflow_budget)
    }

    pub fn was_stopped_by_budget(&self) -> bool {
        let reason = self.ending.as_ref().and_then(|it| it.reason.as_deref());
        self.status() == RunStatus::Stopped && reason.is_some_and(|it| it.contains(REACHED_BUDGET))
    }

    /// The time during which some call was open, as it will be at `then` if no event comes first.
    /// That leaves out time spent only waiting for an answer, for a quota to reset, or for a
    /// resume.
    pub fn worked_until(&self, then: Timestamp) -> Duration {
        if self.open_calls.is_empty() {
            return self.time_worked_by_last_event;
        }
        let since_last_event = Duration::try_from(then.duration_since(self.last_event_at));
        self.time_worked_by_last_event + since_last_event.unwrap_or_default()
    }

    /// The time during which some call that has ended was running. Unlike the time worked, it
    /// leaves out waiting for a slot.
    pub fn time_running(&self) -> Duration {
        let span_of = |call: &CallState| call.started_at.zip(call.ended_at);
        let mut spans = Vec::from_iter(self.calls.values().filter_map(span_of));
        spans.sort();
        let mut time = Duration::ZERO;
        let mut counted_until = self.started_at;
        for (start, end) in spans {
            let uncounted = end.duration_since(start.max(counted_until));
            time += Duration::try_from(uncounted).unwrap_or_default();
            counted_until = counted_until.max(end);
        }
        time
    }

    /// What the run has used of its budget, as that will be at `then` if no event comes first.
    pub fn spent_until(&self, then: Timestamp) -> Spent {
        Spent {
            agent_calls: self.agent_calls,
            usd: self.usage.cost_usd.unwrap_or(0.0),
            tokens: self.usage.tokens(),
            time: self.worked_until(then),
        }
    }

    /// The cost of all calls in the unit at `path`. None if none of them has a price.
    pub fn cost_of(&self, path: &UnitPath) -> Option<f64> {
        self.units.get(path)?.cost_usd
    }

    /// How the unit at `path` ended. None if it has not.
    pub fn conclusion(&self, path: &UnitPath) -> Option<&Rc<Conclusion>> {
        self.units.get(path)?.ended.as_ref()
    }

    /// The try or the pass that last started directly inside the unit at `path`.
    pub fn latest_repetition(&self, path: &UnitPath) -> Option<UnitPath> {
        let started = |inner: UnitPath| Some((self.units.get(&inner)?.started_seq, inner));
        let tries = (1..).map_while(|number| started(path.nth_try(number)));
        let passes = (1..).map_while(|number| started(path.pass(number)));
        tries.chain(passes).max().map(|(_, latest)| latest)
    }

    /// The unit in which a phase or an item last ran its action: its last pass of its last try, or
    /// itself.
    pub fn innermost_repetition(&self, path: &UnitPath) -> UnitPath {
        match self.latest_repetition(path) {
            Some(latest) => self.innermost_repetition(&latest),
            None => path.clone(),
        }
    }

    /// Each swarm of the workflow as it now is, without those that a later try has replaced.
    pub fn current_swarms(&self) -> impl Iterator<Item = (&UnitPath, &SwarmState)> {
        let is_current = |index: usize, path: &UnitPath| {
            let is_in_workflow = self.phases.iter().any(|id| path.is_within(id));
            let mut later_swarms = self.swarms.keys().skip(index + 1);
            is_in_workflow && !later_swarms.any(|later| later.is_same_work_as(path))
        };
        self.swarms
            .iter()
            .enumerate()
            .filter(move |(index, (path, _))| is_current(*index, path))
            .map(|(_, swarm)| swarm)
    }

    /// What the workers and tasks of one of this run's swarms have done and cost.
    pub fn figures<'a>(&'a self, swarm: &'a SwarmState) -> Figures<'a> {
        swarm.figures(
            self.calls.values(),
            self.ended_at.unwrap_or_else(Timestamp::now),
        )
    }

    /// The commits at which flow may have left the run's branch. After a crash there can be more
    /// than one.
    pub fn possible_branch_tips(&self) -> Vec<CommitId> {
        self.branch
            .iter()
            .map(|(_, commit)| commit)
            .chain(&self.prepared_branch_tips)
            .cloned()
            .collect()
    }

    /// The commits before `latest` that flow may have pushed without recording it.
    pub fn unpushed_commits(&self, latest: &CommitId) -> Vec<CommitId> {
        self.unpushed
            .iter()
            .filter(|commit| *commit != latest)
            .cloned()
            .collect()
    }

    /// The change that the run has landed or proposed, which may hold commits from before its base.
    /// If it has done neither, this is the change that its branch holds.
    pub fn delivered_range(&self) -> Option<Range> {
        let (_, tip) = self.branch.as_ref()?;
        let has_succeeded = self.status() == RunStatus::Succeeded;
        let (from, to) = match &self.landing {
            Some(Landing::Merged {
                commit,
                onto: Some(onto),
                ..
            }) if has_succeeded => (onto, commit),
            Some(Landing::Proposed {
                onto: Some(onto), ..
            }) if has_succeeded => (onto, tip),
            _ => (self.origin.base.as_ref()?, tip),
        };
        let from = self.merged_base().unwrap_or(from);
        Some(Range {
            from: from.clone(),
            to: to.clone(),
        })
    }

    pub fn pr_url(&self) -> Option<&str> {
        if let Some(Landing::Proposed { url, .. }) = &self.landing {
            url.as_deref()
        } else {
            None
        }
    }

    pub fn running_calls(&self) -> impl Iterator<Item = &CallState> {
        self.open_calls
            .iter()
            .filter_map(|id| self.calls.get(id))
            .filter(|call| call.started_at.is_some())
    }
}
