//! Where in the plan some work is, and all that it inherits from the phases around and before it.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::budget::UnitBudget;
use super::guard_rules::GuardRules;
use crate::base::digest::Digest;
use crate::language::plan::PhaseRef;
use crate::language::workflow::phase::PhaseBudget;
use crate::model::{
    CallLocation, CommitId, Conclusion, KeepChanges, Limits, PhaseSandbox, Request, ResumePoint,
    Role, StartingFiles, StepOwner, UnitPath, Work, WorktreeId, digests,
};

/// The place of some work in a run. Each unit gets a copy of its parent's, with its own changes.
#[derive(Clone, Default)]
pub struct Context {
    pub path: UnitPath,
    /// The name that views show for the unit, if it is an item of a `for_each`.
    pub item_name: Option<String>,
    /// How many items that `for_each` has.
    pub item_count: Option<usize>,
    pub scope: Scope,
    pub calls: CallSettings,
    pub guard: Rc<GuardRules>,
    /// The budget of each phase or item around the work that has one, outermost first.
    pub budgets: Vec<UnitBudget>,
    pub unit: StartedUnit,
    /// Digest of all the work that came before. When it changes, this work is done again.
    pub upstream: Digest,
    /// The event of the latest `resume --from` that named this unit or one before it, or 0.
    pub epoch: u64,
    /// Whether a failure that is in the journal is to be tried again.
    pub retries_failure: bool,
    /// The paths of `resume --only`, to which that is limited.
    pub retried_paths: Option<Rc<[String]>>,
    /// Whether this phase, or one around it, has `allow_failure`.
    pub may_fail: bool,
    /// The commit at which a repeated agent phase began. Its reviewers see all changes since then.
    pub loop_start: Option<CommitId>,
}

/// What templates and expressions can name.
#[derive(Clone, Default)]
pub struct Scope {
    /// The conclusions of each graph around the work, outermost first.
    pub graphs: Vec<Rc<GraphConclusions>>,
    /// The phase that the work is, or is a part of.
    pub phase: Option<PhaseRef>,
    /// The pass that has just ended, while `until` is tested. The id of its phase then names it.
    pub ended_pass: Option<(PhaseRef, Rc<Conclusion>)>,
    /// The value of `previous`.
    pub previous_pass: Option<Rc<Conclusion>>,
    /// The value of `inputs` inside a called workflow. None in the workflow that the user ran.
    pub callee_inputs: Option<Rc<Map<String, Value>>>,
    /// Variables such as `item`, `index` and `iteration`, innermost last.
    pub variables: Vec<(String, Rc<Value>)>,
}

/// What every call of the work inherits. Each field is copied into the call's [`Request`].
#[derive(Clone, Default)]
pub struct CallSettings {
    pub env: Rc<Vec<(String, String)>>,
    /// The index of the workflow's folder in the plan's `dirs`.
    pub workflow: usize,
    /// The queue whose runners make the calls. None for this machine.
    pub queue: Option<String>,
    /// None if the calls have the run's sandbox.
    pub sandbox: Option<PhaseSandbox>,
    /// The id of the swarm's task that the calls work on.
    pub task: Option<String>,
    /// The worktree that earlier work used, and so most likely holds its build outputs.
    pub preferred_worktree: Option<WorktreeId>,
    /// Whether the calls carry on work that has begun, and so get a slot before new work does.
    pub is_follow_up: bool,
}

/// What the journal recorded when the innermost unit started.
#[derive(Clone, Default)]
pub struct StartedUnit {
    /// Digest of the unit's definition and of everything that it starts from.
    pub inputs: Digest,
    /// How many times a resume has tried the unit again after it failed.
    pub generation: u32,
    /// The number of the event with which the unit started.
    pub started_seq: u64,
    /// How the previous generation failed.
    pub earlier_failure: Option<Rc<Conclusion>>,
}

/// The conclusions so far in one run of a graph.
pub struct GraphConclusions {
    /// The unit that holds the graph.
    pub path: UnitPath,
    /// Each phase's conclusion, at the phase's index in the graph.
    pub conclusions: RefCell<Vec<Option<Rc<Conclusion>>>>,
}

impl Context {
    /// The context of the run as a whole.
    pub fn root(retries_failure: bool) -> Self {
        Self {
            retries_failure,
            ..Self::default()
        }
    }

    /// A copy of this context, for the unit at `path`.
    pub fn at(&self, path: UnitPath) -> Self {
        Self {
            path,
            item_name: None,
            item_count: None,
            ..self.clone()
        }
    }

    /// Whether `resume --only` leaves the failure of the work at `path` as it is. It does not where
    /// it names that work, a part of it, or a unit around it.
    pub fn passes_over(&self, path: &UnitPath) -> bool {
        let is_related = |named: &String| {
            path.is_within(named) || UnitPath::default().phase(named).is_within(&path.public())
        };
        let named = self.retried_paths.as_deref();
        named.is_some_and(|named| !named.iter().any(is_related))
    }

    /// Makes the work depend on a unit that has ended.
    pub fn after(mut self, earlier: &Conclusion) -> Self {
        self.upstream = digests::upstream_after(&self.upstream, earlier);
        self.epoch = self.epoch.max(earlier.epoch);
        if earlier.worktree_id.is_some() {
            self.calls.preferred_worktree = earlier.worktree_id;
        }
        self
    }

    /// Gives the work's templates a variable, and makes the work depend on its value.
    pub fn with_variable(mut self, name: &str, value: Value) -> Self {
        self.upstream = digests::upstream_with_variable(&self.upstream, name, &value);
        self.scope.variables.push((name.to_owned(), Rc::new(value)));
        self
    }

    /// Holds the work to these limits too, counted from when its unit started.
    pub fn with_budget(mut self, limits: Option<PhaseBudget>) -> Self {
        self.budgets.extend(limits.map(|limits| UnitBudget {
            limits,
            path: self.path.clone(),
            started_seq: self.unit.started_seq,
        }));
        self
    }

    pub fn starting_files<'a>(&'a self, start: Option<&'a CommitId>) -> StartingFiles<'a> {
        match start {
            Some(commit) => StartingFiles::Commit(commit),
            None => StartingFiles::AfterEarlierWork(&self.upstream),
        }
    }

    pub fn step_owner(&self) -> StepOwner<'_> {
        StepOwner {
            path: &self.path,
            generation: self.unit.generation,
            epoch: self.epoch,
        }
    }

    /// The request for a call of this work, which keeps no changes and may run in any worktree.
    pub fn request(
        &self,
        role: Role,
        work: Work,
        start: Option<&CommitId>,
        limits: Limits,
    ) -> Request {
        let calls = &self.calls;
        Request {
            phase: self.path.of_phase(),
            role,
            round: 1,
            start: start.cloned(),
            work,
            env: Vec::clone(&calls.env),
            limits,
            keep: KeepChanges::Nothing,
            preferred_worktree: calls.preferred_worktree,
            holder: None,
            is_follow_up: calls.is_follow_up,
            task: calls.task.clone(),
            location: CallLocation::Pooled,
            workflow: calls.workflow,
            queue: calls.queue.clone(),
            sandbox: calls.sandbox.clone(),
            review_base: None,
            own_work_since: None,
            lists_leftovers: false,
            tests: None,
            retry: 0,
        }
    }
}

impl Scope {
    /// How a phase ended. None if it has not.
    pub fn conclusion(&self, phase: PhaseRef) -> Option<Rc<Conclusion>> {
        if let Some((repeated_phase, pass)) = &self.ended_pass
            && *repeated_phase == phase
        {
            return Some(pass.clone());
        }
        let conclusions = self.graphs.get(phase.depth)?.conclusions.borrow();
        conclusions.get(phase.index.index())?.clone()
    }
}

impl StartedUnit {
    /// How far the previous generation came. None if the unit's inputs have changed since.
    pub fn unchanged_resume_point(&self) -> Option<&ResumePoint> {
        let failure = self.earlier_failure.as_ref()?;
        if failure.inputs != self.inputs {
            return None;
        }
        failure.resume_point.as_ref()
    }
}

impl GraphConclusions {
    /// The name under which worktrees are reserved for the conversations that later phases of this
    /// graph will continue.
    pub fn holder(&self) -> String {
        format!("{}/", self.path)
    }
}
