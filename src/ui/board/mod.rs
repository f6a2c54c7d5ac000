//! A run and the machine at a glance. The monitor and the cockpit both draw these.

mod cards;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::news::{Feed, details};
use super::{json, summary, who};
use crate::compile::plan::AnswerForm;
use crate::keeper::{self, CallDir};
use crate::machine::{CoolDown, Home, census};
use crate::runner::Role;
use crate::store::swarm::{Attempt, Stage, SwarmState, WorkerState};
use crate::store::{CallState, Landing, PhaseStatus, RunState, RunStatus, UnitPath};
use crate::text;
pub use cards::*;

/// A call that has said nothing for this long is `quiet`.
const QUIET_AFTER: Duration = Duration::from_secs(90);
/// It is `silent` after half of its idle limit, or after this if it has none.
const SILENT_AFTER: Duration = Duration::from_secs(600);
const QUEUED_SHOWN: usize = 5;

impl Machine {
    pub fn of(home: &Home, cap: u32) -> Self {
        let (slots, has_waiting) = census(&home.queue());
        Self {
            slots,
            cap,
            has_waiting,
            cool_downs: CoolDown::all(home),
        }
    }
}

/// What every card of one run is drawn from.
pub struct Scene<'a> {
    pub state: &'a RunState,
    pub status: RunStatus,
    pub home: &'a Home,
    activity: HashMap<UnitPath, &'static str>,
}

fn sum(costs: [Option<f64>; 2]) -> Option<f64> {
    costs.into_iter().flatten().reduce(|one, other| one + other)
}

impl<'a> Scene<'a> {
    pub fn new(state: &'a RunState, status: RunStatus, home: &'a Home) -> Self {
        Self {
            state,
            status,
            home,
            activity: json::activity(state, status),
        }
    }

    pub fn has_engine(&self) -> bool {
        self.state.ending.is_none() && self.status != RunStatus::Crashed
    }

    /// When its clocks stopped, if they have.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.state
            .ended_at
            .or((self.status == RunStatus::Crashed).then_some(self.state.last_event_at))
    }

    pub fn board(&self, feed: &Feed) -> Board {
        let (state, budget) = (self.state, self.state.budget());
        let open: Vec<_> = state
            .open_calls
            .iter()
            .filter_map(|id| state.calls.get(id))
            .collect();
        let swarms: Vec<_> = state
            .current_swarms()
            .map(|(path, swarm)| self.swarm(path, swarm, &open))
            .collect();
        let of_workers: HashSet<_> = swarms
            .iter()
            .flat_map(|swarm| &swarm.workers)
            .filter_map(|worker| worker.call)
            .collect();
        let (running, queued): (Vec<&CallState>, Vec<_>) = open
            .iter()
            .filter(|call| !of_workers.contains(&call.id))
            .partition(|call| call.started_at.is_some());
        let queued = if self.has_engine() { &queued[..] } else { &[] };
        let is_asking = matches!(
            self.status,
            RunStatus::Running | RunStatus::Waiting | RunStatus::Crashed
        );
        let question = |question: &crate::store::Question| QuestionCard {
            step: question.step.clone(),
            phase: question.path.public(),
            text: text::printable(&text::abridge(&question.text, 100_000)).into_owned(),
            options: match &question.form {
                AnswerForm::YesOrNo => vec!["yes".to_owned(), "no".to_owned()],
                AnswerForm::Options(options) => options.clone(),
                AnswerForm::FreeText => Vec::new(),
            },
        };
        Board {
            id: state.id.clone(),
            workflow: text::headline(&state.origin.workflow, 60),
            project: text::printable(&state.origin.project.to_string_lossy()).into_owned(),
            status: self.status,
            reason: summary::reason(state, self.status)
                .map(|reason| text::printable(&reason).into_owned()),
            pid: state.pid.filter(|_| self.has_engine()),
            started_at: state.started_at,
            ended_at: self.ended_at(),
            cost_usd: state.usage.cost_usd,
            unpriced_calls: state.unpriced_calls,
            calls: state.agent_calls,
            seconds_worked: state
                .worked_until(self.ended_at().unwrap_or_else(Timestamp::now))
                .as_secs(),
            budget: Allowance {
                usd: budget.usd,
                calls: budget.calls(),
                seconds: budget.time.map(|time| time.as_secs()),
            },
            branch: state.branch.as_ref().map(|(name, _)| name.clone()),
            merged_into: if let Some(Landing::Merged { into, .. }) = &state.landing {
                Some(into.clone())
            } else {
                None
            },
            pr_url: state.pr_url().map(str::to_owned),
            is_stopping: state.stopping.is_some() && state.ending.is_none(),
            heals: state.heals.len(),
            phases: self.children(&UnitPath::default()),
            questions: state
                .questions
                .iter()
                .filter(|_| is_asking)
                .map(question)
                .collect(),
            swarms,
            actors: running
                .iter()
                .chain(queued.iter().take(QUEUED_SHOWN))
                .map(|call| self.actor(call))
                .collect(),
            more_queued: queued.len().saturating_sub(QUEUED_SHOWN),
            errors: feed.errors.iter().cloned().collect(),
            feed: feed.items.iter().cloned().collect(),
        }
    }

    /// The phases of the run or of a group; or the items, tries or passes of a phase.
    pub fn children(&self, parent: &UnitPath) -> Vec<PhaseCard> {
        let (state, definition) = (self.state, parent.definition());
        let is_layer =
            |path: &&UnitPath| path.name().ends_with(']') && path.parent().as_ref() == Some(parent);
        let layers: Vec<_> = state
            .units
            .keys()
            .filter(|_| !definition.is_empty())
            .filter(is_layer)
            .collect();
        if !layers.is_empty() {
            return layers
                .into_iter()
                .map(|path| self.phase(path.clone(), &[]))
                .collect();
        }
        if state.outline.is_empty() && definition.is_empty() {
            return state
                .phases
                .iter()
                .map(|id| self.phase(parent.phase(id), &[]))
                .collect();
        }
        let defined = state.outline.iter().filter_map(|phase| {
            let (around, id) = phase.path.rsplit_once('/').unwrap_or(("", &phase.path));
            (around == definition).then(|| self.phase(parent.phase(id), &phase.needs))
        });
        defined.collect()
    }

    pub fn phase(&self, path: UnitPath, needs: &[String]) -> PhaseCard {
        let unit = self.state.units.get(&path);
        let result = unit
            .and_then(|unit| unit.ended.as_ref())
            .map(|ended| &ended.result);
        let status = match (result, self.activity.get(&path)) {
            (Some(result), _) => result.status.to_string(),
            (None, Some(&activity)) if self.has_engine() || activity == "waiting" => {
                activity.to_owned()
            }
            // It had begun when its run stopped or crashed.
            (None, _) if unit.is_some() && self.status != RunStatus::Waiting => {
                self.status.to_string()
            }
            (None, _) => match path
                .and_ancestors()
                .find_map(|around| self.state.conclusion(&around))
            {
                Some(_) if path.name().ends_with(']') => "ended",
                // What is around it has ended without starting it.
                Some(around)
                    if matches!(
                        around.result.status,
                        PhaseStatus::Failed | PhaseStatus::Blocked
                    ) =>
                {
                    "blocked"
                }
                Some(_) => "skipped",
                None => "pending",
            }
            .to_owned(),
        };
        let description = self
            .state
            .descriptions
            .get(path.as_str())
            .map(|description| text::headline(description, 80));
        PhaseCard {
            started_at: result.map_or(unit.and_then(|unit| unit.started_at), |result| {
                result.started_at
            }),
            ended_at: result.map_or(self.ended_at(), |result| result.ended_at),
            cost_usd: unit.and_then(|unit| unit.cost_usd),
            detail: result
                .map(details)
                .unwrap_or_default()
                .into_iter()
                .chain(description)
                .collect::<Vec<_>>()
                .join(", "),
            needs: needs.to_vec(),
            status,
            path,
        }
    }

    fn swarm(&self, path: &UnitPath, swarm: &SwarmState, open: &[&CallState]) -> SwarmCard {
        let figures = self.state.figures(swarm);
        let workers = figures
            .workers
            .iter()
            .zip(&swarm.workers)
            .filter(|_| !swarm.is_closed)
            .map(|(figures, state)| {
                let actor = self.worker(state, state.attempt.map(|id| swarm.attempt(id)), open);
                let model = Some(actor.model)
                    .filter(|model| !model.is_empty())
                    .unwrap_or_else(|| text::headline(&figures.model, 60));
                Actor {
                    name: figures.id.clone(),
                    model,
                    cost_usd: sum([figures.effort.cost_usd, actor.cost_usd]),
                    ..actor
                }
            });
        SwarmCard {
            path: path.clone(),
            counts: ["complete", "failed", "blocked", "current", "pending"]
                .map(|status| (status, figures.with_status(status).count())),
            groups: figures
                .groups()
                .into_iter()
                .map(|(name, (complete, all))| (text::headline(name, 40), complete, all))
                .collect(),
            workers: workers.collect(),
        }
    }

    fn worker(&self, state: &WorkerState, attempt: Option<&Attempt>, open: &[&CallState]) -> Actor {
        let Some(attempt) = attempt else {
            return match &state.breakdown {
                Some(why) => Actor {
                    state: "retired",
                    health: Health::Broken,
                    activity: text::headline(why, 200),
                    ..Actor::default()
                },
                None => Actor {
                    state: "idle",
                    ..Actor::default()
                },
            };
        };
        let calls = open.iter().filter(|call| call.path == attempt.path);
        let actor = calls
            .min_by_key(|call| call.started_at.is_none())
            .map(|call| self.actor(call))
            .unwrap_or_else(|| {
                let state = match attempt.stage {
                    _ if !self.has_engine() => "paused",
                    Stage::Queued => "merging",
                    Stage::Returned(_) => "sent back",
                    _ if self
                        .state
                        .questions
                        .iter()
                        .any(|question| question.path == attempt.path) =>
                    {
                        "asking"
                    }
                    _ => "waiting",
                };
                Actor {
                    state,
                    round: attempt.rounds.as_ref().map(|rounds| rounds.done),
                    ..Actor::default()
                }
            });
        let summary = || {
            attempt
                .task
                .as_ref()
                .map(|task| text::headline(&task.summary, 200))
                .unwrap_or_default()
        };
        Actor {
            model: if actor.state == "checking" {
                String::new()
            } else {
                actor.model
            },
            since: Some(attempt.started_at),
            subject: attempt.label().to_owned(),
            activity: if actor.activity.is_empty() {
                summary()
            } else {
                actor.activity
            },
            ..actor
        }
    }

    fn actor(&self, call: &CallState) -> Actor {
        let dir = CallDir(self.home.call(&self.state.id, call.id));
        let (live, last_output_at) = call
            .started_at
            .map(|_| (dir.happening(), dir.last_output_at()))
            .unwrap_or_default();
        let silence = last_output_at
            .or(call.started_at)
            .map(|since| Timestamp::now().duration_since(since).unsigned_abs());
        let is_alive =
            self.has_engine() || keeper::is_running(&dir) || keeper::is_running(&dir.setup());
        let health = match silence.filter(|_| is_alive) {
            None => Health::Idle,
            Some(silence)
                if silence
                    >= call
                        .request
                        .limits
                        .idle
                        .map_or(SILENT_AFTER, |limit| limit / 2) =>
            {
                Health::Silent
            }
            Some(silence) if silence >= QUIET_AFTER => Health::Quiet,
            Some(_) => Health::Active,
        };
        let state = match call.request.role {
            _ if call.started_at.is_none() => "queued",
            _ if !is_alive => "ended",
            Role::Agent | Role::Worker => "working",
            Role::Reviewer => "reviewing",
            Role::Planner => "planning",
            Role::Resolver => "resolving",
            Role::Check => "checking",
            Role::Command | Role::Setup => "running",
        };
        Actor {
            name: format!("#{}", call.id),
            health,
            state,
            model: who(call),
            call: Some(call.id),
            since: Some(call.started_at.unwrap_or(call.opened_at)),
            cost_usd: live.cost_usd,
            last_output_at,
            subject: call.path.public(),
            round: Some(call.request.round),
            activity: text::headline(&live.activity, 200),
        }
    }
}
