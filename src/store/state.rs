//! A run as its events tell it. The engine and every view read this and nothing else.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;

use super::conclusion::{Conclusion, ReviewResult};
use super::event::{
    Ending, Event, Landing, Origin, Outline, Question, Recipe, Record, RunStatus, StepKey,
};
use super::path::UnitPath;
use super::swarm::{Figures, SwarmState};
use crate::compile::plan::Budget;
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::FailureKind;
use crate::harness::decode::Usage;
use crate::runner::{CallId, Outcome, Request, Site};

/// A phase, or one of its items, tries or passes.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// Of the phase's definition.
    pub fingerprint: Digest,
    /// Of that, and of all that the unit starts from.
    pub inputs: Digest,
    /// How many times a resume has tried it again.
    pub generation: u32,
    /// The event that last set it going.
    pub started_seq: u64,
    pub started_at: Option<Timestamp>,
    /// The `--from` that last named it.
    pub redone_seq: u64,
    pub ended: Option<Rc<Conclusion>>,
    /// The failure that this generation picks up from.
    pub prior: Option<Rc<Conclusion>>,
    /// It had ended, and was set going again because its definition or what it starts from changed.
    pub has_changed: bool,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct CallState {
    pub id: CallId,
    pub seq: u64,
    pub path: UnitPath,
    pub request: Rc<Request>,
    pub site: Option<Site>,
    /// The name of the `flow runner` that last took it.
    pub runner: Option<String>,
    pub opened_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Rc<Outcome>>,
}

impl CallState {
    pub fn status(&self) -> &'static str {
        match &self.outcome {
            Some(outcome) if outcome.failure.is_none() => "succeeded",
            Some(_) => "failed",
            None if self.started_at.is_some() => "running",
            None => "queued",
        }
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        Some(self.outcome.as_ref()?.failure.as_ref()?.kind)
    }
}

/// A panel that has come to its verdict.
#[derive(Debug)]
pub struct Hearing {
    pub seq: u64,
    pub path: UnitPath,
    pub round: u32,
    pub review: ReviewResult,
    pub findings_by_seat: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct RunState {
    pub id: String,
    pub seq: u64,
    pub origin: Origin,
    pub recipe: Recipe,
    pub started_at: Timestamp,
    pub pid: Option<u32>,
    /// The event with which the latest engine started.
    pub engine_seq: u64,
    /// The ids of the top-level phases.
    pub phases: Vec<String>,
    /// By the path of the definition.
    pub descriptions: BTreeMap<String, String>,
    pub outline: Vec<Outline>,
    workflow_budget: Budget,
    pub units: IndexMap<UnitPath, Unit>,
    pub calls: BTreeMap<CallId, CallState>,
    pub open_calls: BTreeSet<CallId>,
    /// The calls made for each step, in order.
    pub attempts: HashMap<StepKey, Vec<CallId>>,
    /// The calls that went on from each call's session.
    pub continuations: HashMap<CallId, Vec<CallId>>,
    pub steps: HashMap<StepKey, Value>,
    pub reviews: HashMap<StepKey, ReviewResult>,
    pub hearings: Vec<Hearing>,
    pub questions: Vec<Question>,
    pub swaps: Vec<String>,
    pub notices: Vec<String>,
    /// Why the latest engine was told to stop, if it was.
    pub stopping: Option<String>,
    /// When it was healed, since a person last set it going.
    pub heals: Vec<Timestamp>,
    is_being_healed: bool,
    pub ending: Option<Ending>,
    pub ended_at: Option<Timestamp>,
    /// The branch as flow last left it.
    pub branch: Option<(String, CommitId)>,
    pub swarms: IndexMap<UnitPath, SwarmState>,
    /// Each result, with a commit that was to land it.
    pub prepared_landings: Vec<(CommitId, CommitId)>,
    /// The remote's branch as flow last left it.
    pub pushed: Option<(String, CommitId)>,
    pub landing: Option<Landing>,
    pub usage: Usage,
    pub agent_calls: u32,
    pub unpriced_calls: u32,
    /// The time during which some call was open, up to the last event.
    worked: Duration,
    pub last_event_at: Timestamp,
}

impl RunState {
    /// Each swarm of the workflow as it now is, less tries that were moved past.
    pub fn current_swarms(&self) -> impl Iterator<Item = (&UnitPath, &SwarmState)> {
        let is_superseded = |index: usize, path: &UnitPath| {
            self.swarms
                .keys()
                .skip(index + 1)
                .any(|later| later.is_rival_of(path))
        };
        let all = self.swarms.iter().enumerate();
        all.filter(move |(index, (path, _))| {
            self.phases.iter().any(|id| path.is_within(id)) && !is_superseded(*index, path)
        })
        .map(|(_, swarm)| swarm)
    }

    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            ..Self::default()
        }
    }

    /// As the journal has it. Only a lock can tell that a run which has not ended has crashed.
    pub fn status(&self) -> RunStatus {
        match &self.ending {
            Some(ending) => ending.status,
            None if !self.questions.is_empty() && self.open_calls.is_empty() => RunStatus::Waiting,
            None => RunStatus::Running,
        }
    }

    pub fn apply(&mut self, record: &Record) {
        let &Record { seq, at, ref event } = record;
        // The gap before a new engine starts, or before an order given in its absence, was not spent at work.
        let is_engines = !matches!(
            event,
            Event::EngineStarted { .. }
                | Event::Healed { .. }
                | Event::RecipeChanged { .. }
                | Event::PhaseRedone { .. }
                | Event::RunEnded { .. }
        );
        if is_engines {
            self.worked = self.worked_until(at);
        }
        (self.seq, self.last_event_at) = (seq, at);
        match event {
            Event::RunStarted { origin, recipe } => {
                (self.origin, self.recipe, self.started_at) = (origin.clone(), recipe.clone(), at);
            }
            Event::RecipeChanged { recipe } => self.recipe = recipe.clone(),
            Event::EngineStarted {
                pid,
                phases,
                descriptions,
                outline,
                budget,
            } => {
                (self.outline, self.workflow_budget, self.stopping) =
                    (outline.clone(), *budget, None);
                if !std::mem::take(&mut self.is_being_healed) {
                    self.heals.clear();
                }
                self.descriptions.clone_from(descriptions);
                self.engine_seq = seq;
                (self.pid, self.phases, self.ending, self.ended_at) =
                    (Some(*pid), phases.clone(), None, None);
                // Those that still matter are asked again.
                self.questions.clear();
            }
            Event::Stopping { reason } => self.stopping = Some(reason.clone()),
            Event::Healed { .. } => {
                self.heals.push(at);
                self.is_being_healed = true;
            }
            Event::PhaseStarted {
                path,
                fingerprint,
                inputs,
                generation,
            } => {
                let unit = self.units.entry(path.clone()).or_default();
                unit.fingerprint = fingerprint.clone();
                unit.has_changed = unit
                    .ended
                    .as_ref()
                    .is_some_and(|ended| ended.result.started_at.is_some())
                    && unit.inputs != *inputs;
                let ended = unit.ended.take();
                if *generation != unit.generation {
                    unit.prior = ended;
                }
                (
                    unit.inputs,
                    unit.generation,
                    unit.started_seq,
                    unit.started_at,
                ) = (inputs.clone(), *generation, seq, Some(at));
            }
            Event::PhaseEnded { path, conclusion } => {
                self.units.entry(path.clone()).or_default().ended = Some(conclusion.clone());
            }
            Event::PhaseRedone { path } => self.redo(path, seq),
            Event::CallOpened {
                id,
                path,
                step,
                request,
            } => {
                let (path, request) = (path.clone(), request.clone());
                if let Some(session) = request.work.session() {
                    self.continuations
                        .entry(session.call)
                        .or_default()
                        .push(*id);
                }
                self.calls.insert(
                    *id,
                    CallState {
                        id: *id,
                        seq,
                        path,
                        request,
                        site: None,
                        runner: None,
                        opened_at: at,
                        started_at: None,
                        ended_at: None,
                        outcome: None,
                    },
                );
                self.open_calls.insert(*id);
                self.attempts.entry(step.clone()).or_default().push(*id);
            }
            Event::CallStarted { id, site } => {
                if let Some(call) = self.calls.get_mut(id) {
                    (call.site, call.started_at) = (*site, Some(at));
                    self.agent_calls += u32::from(call.request.work.model().is_some());
                }
            }
            Event::CallPlaced { id, runner } => self
                .calls
                .get_mut(id)
                .into_iter()
                .for_each(|call| call.runner = Some(runner.clone())),
            Event::CallEnded { id, outcome } => self.end_call(*id, outcome, at),
            Event::ModelSwapped {
                path,
                from,
                to,
                why,
            } => self
                .swaps
                .push(format!("{path}: {to} took over from {from} ({why})")),
            Event::StepDone { step, value } => drop(self.steps.insert(step.clone(), value.clone())),
            Event::Reviewed {
                step,
                path,
                round,
                review,
                findings_by_seat,
            } => {
                self.reviews.insert(step.clone(), review.clone());
                let (path, review, findings_by_seat) =
                    (path.clone(), review.clone(), findings_by_seat.clone());
                self.hearings.push(Hearing {
                    seq,
                    path,
                    round: *round,
                    review,
                    findings_by_seat,
                });
            }
            Event::QuestionAsked { question } => self.questions.push(question.clone()),
            Event::QuestionAnswered { step, answer } => {
                self.questions.retain(|question| question.step != *step);
                self.steps.insert(step.clone(), answer.clone());
            }
            Event::Swarm { path, change } => self
                .swarms
                .entry(path.clone())
                .or_default()
                .apply(path, change, seq, at),
            Event::LandingPrepared { result, commit } => self
                .prepared_landings
                .push((result.clone(), commit.clone())),
            Event::Pushed { branch, commit } => {
                self.pushed = Some((branch.clone(), commit.clone()))
            }
            Event::Landed { landing } => self.landing = Some(landing.clone()),
            Event::Notice { message } => self.notices.push(message.clone()),
            Event::RunEnded { ending } => {
                self.branch = ending
                    .branch
                    .clone()
                    .zip(ending.commit.clone())
                    .or(self.branch.take());
                (self.ending, self.ended_at) = (Some(ending.clone()), Some(at));
            }
        }
    }

    /// The command line's, then the workflow's.
    pub fn budget(&self) -> Budget {
        self.recipe.budget.or(self.workflow_budget)
    }

    /// Leaves out time spent only waiting, for an answer, a reset or a resume.
    pub fn time_worked(&self) -> Duration {
        self.worked_until(Timestamp::now())
    }

    pub fn worked_until(&self, then: Timestamp) -> Duration {
        let since = Duration::try_from(then.duration_since(self.last_event_at))
            .ok()
            .filter(|_| !self.open_calls.is_empty());
        self.worked + since.unwrap_or_default()
    }

    fn redo(&mut self, path: &UnitPath, seq: u64) {
        self.units.retain(|other, _| {
            other == path || !other.and_ancestors().any(|around| around == *path)
        });
        for around in path.and_ancestors() {
            if let Some(unit) = self.units.get_mut(&around) {
                unit.ended = None;
                if around == *path {
                    (unit.redone_seq, unit.prior) = (seq, None);
                }
            }
        }
    }

    fn end_call(&mut self, id: CallId, outcome: &Rc<Outcome>, at: Timestamp) {
        let Some(call) = self
            .calls
            .get_mut(&id)
            .filter(|_| self.open_calls.remove(&id))
        else {
            return;
        };
        (call.outcome, call.ended_at) = (Some(outcome.clone()), Some(at));
        if call.request.work.model().is_some() && call.started_at.is_some() {
            self.agent_calls -= u32::from(!outcome.ran);
            self.unpriced_calls += u32::from(outcome.ran && outcome.usage.cost_usd.is_none());
        }
        self.usage.add(outcome.usage);
        if let Some(cost) = outcome.usage.cost_usd {
            for path in call.path.and_ancestors() {
                if let Some(unit) = self.units.get_mut(&path) {
                    unit.cost_usd = Some(unit.cost_usd.unwrap_or(0.0) + cost);
                }
            }
        }
    }

    pub fn conclusion(&self, path: &UnitPath) -> Option<&Rc<Conclusion>> {
        self.units.get(path)?.ended.as_ref()
    }

    pub fn figures<'a>(&'a self, swarm: &'a SwarmState) -> Figures<'a> {
        swarm.figures(
            self.calls.values(),
            self.ended_at.unwrap_or_else(Timestamp::now),
        )
    }

    pub fn pr_url(&self) -> Option<&str> {
        if let Some(Landing::Proposed { url }) = &self.landing {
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
