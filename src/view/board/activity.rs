//! Builds the cards that show what is going on: those of swarms, their workers, and open calls.

use std::time::Duration;

use jiff::Timestamp;

use super::{ActivityCard, ActivityState, GroupProgress, Health, RunView, SwarmCard};
use crate::base::text;
use crate::model::{Role, UnitPath};
use crate::store::CallState;
use crate::store::swarm::{Attempt, Figures, Stage, SwarmState, WorkerState};
use crate::view::status::CallStatus;
use crate::view::status::ShownTaskStatus::{Blocked, Complete, Current, Failed, Pending};
use crate::view::unit_label;
use crate::view::{model_or_role, total_cost};

/// A call that has written nothing for this long is `quiet`.
const QUIET_AFTER: Duration = Duration::from_secs(90);
/// A call is `silent` after half of its idle limit, or after this long if it has no such limit.
const SILENT_AFTER: Duration = Duration::from_secs(600);

impl RunView<'_> {
    pub(super) fn swarm_card(
        &self,
        path: &UnitPath,
        swarm: &SwarmState,
        open_calls: &[&CallState],
    ) -> SwarmCard {
        let figures = self.state.figures(swarm);
        let mut workers = Vec::new();
        if !swarm.is_closed {
            for (worker, totals) in swarm.workers.iter().zip(&figures.workers) {
                let mut card = match worker.attempt {
                    Some(id) => self.busy_worker_card(swarm.attempt(id), open_calls),
                    None => idle_worker_card(worker),
                };
                card.name = totals.id.clone();
                card.cost_usd = total_cost([totals.effort.cost_usd, card.cost_usd]);
                // A check has no model, so its card shows the one that the worker last called.
                if card.model.is_empty() || card.state == ActivityState::Checking {
                    card.model = text::headline(&totals.model, 60);
                }
                workers.push(card);
            }
        }
        SwarmCard {
            workers,
            ..SwarmCard::without_workers(path, &figures)
        }
    }

    /// The card of a worker that has an attempt under way. It shows the attempt's open call, if
    /// any.
    fn busy_worker_card(&self, attempt: &Attempt, open_calls: &[&CallState]) -> ActivityCard {
        let own_calls = open_calls.iter().filter(|call| call.path == attempt.path);
        let running_or_else_queued = own_calls.min_by_key(|call| call.started_at.is_none());
        let mut card = match running_or_else_queued {
            Some(call) => self.call_card(call),
            None => ActivityCard {
                state: self.state_between_calls(attempt),
                round: attempt.rounds.as_ref().map(|rounds| rounds.done),
                ..ActivityCard::default()
            },
        };
        card.since = Some(attempt.started_at);
        card.subject = attempt.label().to_owned();
        if card.activity.is_empty()
            && let Some(task) = &attempt.task
        {
            card.activity = text::headline(&task.summary, 200);
        }
        card
    }

    fn state_between_calls(&self, attempt: &Attempt) -> ActivityState {
        if !self.has_engine() {
            return ActivityState::Paused;
        }
        let mut questions = self.state.questions.iter();
        let has_question = questions.any(|question| question.path == attempt.path);
        match attempt.stage {
            Stage::Queued => ActivityState::Merging,
            Stage::Returned(_) => ActivityState::SentBack,
            _ if has_question => ActivityState::Asking,
            _ => ActivityState::Waiting,
        }
    }

    /// The card of an open call. Its cost and activity are read from its keeper's files.
    pub(super) fn call_card(&self, call: &CallState) -> ActivityCard {
        let mut card = ActivityCard {
            name: format!("#{}", call.id),
            state: ActivityState::Queued,
            model: model_or_role(call),
            call: Some(call.id),
            since: Some(call.started_at.unwrap_or(call.opened_at)),
            subject: unit_label(self.state, &call.path),
            round: Some(call.request.round),
            ..ActivityCard::default()
        };
        let Some(started_at) = call.started_at else {
            return card;
        };
        let dir = self.call_dir(call);
        let live = dir.current_status();
        card.cost_usd = live.cost_usd;
        card.activity = text::headline(&live.activity, 200);
        card.last_output_at = dir.last_output_at();
        if self.call_status(call) == CallStatus::Running {
            card.state = state_while_running(call.request.role);
            card.health = health(call, card.last_output_at.unwrap_or(started_at));
        } else {
            card.state = ActivityState::Ended;
        }
        card
    }
}

impl SwarmCard {
    pub fn without_workers(path: &UnitPath, figures: &Figures) -> Self {
        let mut groups = Vec::new();
        for (name, (complete, total)) in figures.groups() {
            groups.push(GroupProgress {
                name: text::headline(name, 40),
                complete,
                total,
            });
        }
        Self {
            path: path.clone(),
            counts: [Complete, Failed, Blocked, Current, Pending]
                .map(|status| (status, status.tasks(figures).len())),
            groups,
            workers: Vec::new(),
        }
    }
}

fn idle_worker_card(worker: &WorkerState) -> ActivityCard {
    match &worker.breakdown {
        Some(why) => ActivityCard {
            state: ActivityState::Retired,
            health: Health::Broken,
            activity: text::headline(why, 200),
            ..ActivityCard::default()
        },
        None => ActivityCard {
            state: ActivityState::Idle,
            ..ActivityCard::default()
        },
    }
}

fn state_while_running(role: Role) -> ActivityState {
    match role {
        Role::Agent | Role::Worker | Role::Describer => ActivityState::Working,
        Role::Reviewer => ActivityState::Reviewing,
        Role::Planner => ActivityState::Planning,
        Role::Resolver => ActivityState::Resolving,
        Role::Check => ActivityState::Checking,
        Role::Command | Role::Setup => ActivityState::Running,
    }
}

/// The health of a running call that has written nothing since `silent_since`.
fn health(call: &CallState, silent_since: Timestamp) -> Health {
    let silence = Timestamp::now().duration_since(silent_since).unsigned_abs();
    let idle_limit = call.request.limits.idle;
    if silence >= idle_limit.map_or(SILENT_AFTER, |limit| limit / 2) {
        Health::Silent
    } else if silence >= QUIET_AFTER {
        Health::Quiet
    } else {
        Health::Active
    }
}
