//! Builds the board of a run: the overview that the monitor and the cockpit both draw.

mod activity;
mod cards;
mod phases;

use std::collections::HashSet;

use jiff::Timestamp;

use super::feed::Feed;
use super::format::printable_excerpt;
use super::status::{self, ActiveUnits, CallStatus};
use crate::base::text;
use crate::exec::keeper::{self, CallDir};
use crate::machine::Home;
use crate::model::{AnswerForm, Landing, Question, RunStatus, UnitPath};
use crate::store::{CallState, RunState};
pub use cards::*;

const MAX_QUEUED_CALLS: usize = 5;
const MAX_QUESTION_BYTES: usize = 100_000;

/// A run at one moment, from which its board and each of its cards are built.
pub struct RunView<'a> {
    pub state: &'a RunState,
    /// The run's status, which unlike the journal's can be `crashed`.
    pub status: RunStatus,
    /// The state folder, which holds the live output of the run's calls.
    home: &'a Home,
    active_units: ActiveUnits,
}

impl<'a> RunView<'a> {
    pub fn new(state: &'a RunState, status: RunStatus, home: &'a Home) -> Self {
        Self {
            state,
            status,
            home,
            active_units: ActiveUnits::of(state, status),
        }
    }

    pub fn has_engine(&self) -> bool {
        status::has_engine(self.state, self.status)
    }

    pub fn call_dir(&self, call: &CallState) -> CallDir {
        CallDir(self.home.call(&self.state.id, call.id))
    }

    /// The journal cannot tell this alone, since only an engine records that a call has ended.
    pub fn call_status(&self, call: &CallState) -> CallStatus {
        // A keeper outlives its engine, so a call may still be running in a run that has crashed.
        let has_keeper = || {
            let dir = self.call_dir(call);
            keeper::is_running(&dir) || keeper::is_running(&dir.setup())
        };
        let is_on_a_runner = call.request.queue.is_some();
        match &call.outcome {
            Some(outcome) if outcome.failure.is_none() => CallStatus::Succeeded,
            Some(_) => CallStatus::Failed,
            None if call.started_at.is_none() => CallStatus::Queued,
            None if self.has_engine() || is_on_a_runner || has_keeper() => CallStatus::Running,
            None => CallStatus::Ended,
        }
    }

    /// When the run ended, or, if it crashed, the time of its last event.
    pub fn ended_at(&self) -> Option<Timestamp> {
        match self.state.ended_at {
            None if self.status == RunStatus::Crashed => Some(self.state.last_event_at),
            ended_at => ended_at,
        }
    }

    pub fn board(&self, feed: &Feed) -> Board {
        let state = self.state;
        let open_calls: Vec<_> = state
            .open_calls
            .iter()
            .filter_map(|id| state.calls.get(id))
            .collect();
        let swarms: Vec<_> = state
            .current_swarms()
            .map(|(path, swarm)| self.swarm_card(path, swarm, &open_calls))
            .collect();
        let other_calls = self.calls_without_a_worker(&open_calls, &swarms);
        let reason = status::reason(state, self.status);
        let worked = state.worked_until(self.ended_at().unwrap_or_else(Timestamp::now));
        let budget = state.budget();
        let merged_into = match &state.landing {
            Some(Landing::Merged { into, .. }) => Some(into.clone()),
            _ => None,
        };
        let caveats = state
            .caveats()
            .iter()
            .map(|caveat| text::headline(&caveat.to_string(), 1000))
            .collect();
        let questions = if self.status.is_over() {
            Vec::new()
        } else {
            state.questions.iter().map(question_card).collect()
        };
        Board {
            id: state.id.clone(),
            workflow: text::headline(&state.origin.workflow, 60),
            project: text::printable(&state.origin.project.to_string_lossy()).into_owned(),
            status: self.status,
            reason: reason.map(|reason| text::printable(&reason).into_owned()),
            pid: state.pid.filter(|_| self.has_engine()),
            started_at: state.started_at,
            ended_at: self.ended_at(),
            cost_usd: state.usage.cost_usd,
            unpriced_calls: state.unpriced_calls,
            calls: state.agent_calls,
            seconds_worked: worked.as_secs(),
            budget: BudgetLimits {
                usd: budget.usd,
                calls: budget.calls(),
                seconds: budget.time.map(|time| time.as_secs()),
            },
            branch: state.branch.as_ref().map(|(name, _)| name.clone()),
            merged_into,
            pr_url: state.pr_url().map(str::to_owned),
            caveats,
            is_stopping: state.stopping.is_some() && state.ending.is_none(),
            heals: state.heals.len(),
            phases: self.child_cards(&UnitPath::default()),
            questions,
            swarms,
            open_calls: other_calls.cards,
            more_queued: other_calls.left_out,
            errors: feed.errors.iter().cloned().collect(),
            feed: feed.items.iter().cloned().collect(),
        }
    }

    /// Cards for the open calls that no worker's card shows, running calls first.
    fn calls_without_a_worker(&self, open_calls: &[&CallState], swarms: &[SwarmCard]) -> CallCards {
        let workers_calls: HashSet<_> = swarms
            .iter()
            .flat_map(|swarm| &swarm.workers)
            .filter_map(|worker| worker.call)
            .collect();
        let mut cards = Vec::new();
        let mut queued = Vec::new();
        for call in open_calls {
            if workers_calls.contains(&call.id) {
                continue;
            }
            if call.started_at.is_some() {
                cards.push(self.call_card(call));
            } else if self.has_engine() {
                queued.push(call);
            }
        }
        for call in queued.iter().take(MAX_QUEUED_CALLS) {
            cards.push(self.call_card(call));
        }
        CallCards {
            cards,
            left_out: queued.len().saturating_sub(MAX_QUEUED_CALLS),
        }
    }
}

struct CallCards {
    cards: Vec<ActivityCard>,
    /// How many queued calls have no card.
    left_out: usize,
}

fn question_card(question: &Question) -> QuestionCard {
    QuestionCard {
        step: question.step.clone(),
        phase: question.path.public(),
        text: printable_excerpt(&question.text, MAX_QUESTION_BYTES),
        options: match &question.form {
            AnswerForm::YesOrNo => vec!["yes".to_owned(), "no".to_owned()],
            AnswerForm::Options(options) => options.clone(),
            AnswerForm::FreeText => Vec::new(),
        },
        takes_text: question.is_from_agent || question.form == AnswerForm::FreeText,
    }
}
