//! Chooses the check and the panel of a follow-up: those of its source, or else the run's last.

use std::rc::Rc;

use super::past_context::PastContext;
use super::source::{FinishedUnit, finished_units};
use crate::base::text;
use crate::engine::agent::job::BorrowedGates;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::{Action, AgentAction, Check, Command, Phase, Review};
use crate::model::task::Task;
use crate::model::{Caveat, CaveatKind, FollowUp, digests};

fn check_of(phase: &Phase) -> Option<Rc<Check>> {
    match &phase.action {
        Action::Agent(action) => action.check.clone(),
        Action::Swarm(swarm) => swarm.check.clone(),
        _ => None,
    }
}

/// A panel with a `subject` judges a text, and would never see the follow-up's change.
fn panel_for_changes_of(phase: &Phase) -> Option<Review> {
    let review = match &phase.action {
        Action::Review(review) => review,
        _ => phase.first_writer()?.review.as_deref()?,
    };
    review.subject.is_none().then(|| review.clone())
}

/// The last of `units` whose phase has what `part_of` looks for, with that part.
fn last_with<'u, 'p, T>(
    units: &'u [FinishedUnit<'p>],
    part_of: impl Fn(&Phase) -> Option<T>,
) -> Option<(&'u FinishedUnit<'p>, T)> {
    let mut latest_first = units.iter().rev();
    latest_first.find_map(|unit| Some((unit, part_of(unit.phase)?)))
}

impl Engine<'_> {
    /// Gives `action` its gates. It returns the contexts of those that come from other phases.
    pub(super) async fn choose_gates(
        &self,
        own: &Context,
        source: &Phase,
        task: &Task,
        action: &mut AgentAction,
    ) -> Result<BorrowedGates, Abort> {
        let units = finished_units(self.plan, &self.journal.state());
        let mut borrowed = BorrowedGates::default();
        let mut phases = vec![&source.fingerprint];
        let context_of = async |unit: &FinishedUnit<'_>| {
            let path = self.journal.state().innermost_repetition(&unit.path);
            let past = self.past_context(own, &path, task).await;
            past.map(|past| Box::new(past.context))
        };

        if action.check.is_none()
            && let Some((unit, check)) = last_with(&units, check_of)
        {
            action.check = Some(check);
            borrowed.check = Some(context_of(unit).await?);
            phases.push(&unit.phase.fingerprint);
        }
        let own_review = action.review.as_deref().filter(|it| it.subject.is_none());
        let mut review = own_review.cloned();
        if review.is_none()
            && let Some((unit, panel)) = last_with(&units, panel_for_changes_of)
        {
            review = Some(panel);
            borrowed.review = Some(context_of(unit).await?);
            phases.push(&unit.phase.fingerprint);
        }
        // On a new branch, or once the base has been merged in, a diff from where the run began
        // would hold other people's work.
        let state = self.journal.state();
        let mut follow_ups = state.follow_ups.iter().map(|it| &it.follow_up);
        if let Some(review) = &mut review
            && follow_ups.any(|it| it.restart.is_some() || it.base_to_merge().is_some())
        {
            review.since = None;
        }
        action.review = review.map(Rc::new);
        action.gates = digests::of_follow_up_gates(&phases);
        Ok(borrowed)
    }

    /// The caveat for a follow-up that is checked less than the run's earlier work was.
    pub(super) fn caveat_for_weaker_check(
        &self,
        follow_up: &FollowUp,
        source: &PastContext<'_>,
        action: &AgentAction,
    ) -> Option<Caveat> {
        let text = match &action.check {
            Some(check) if follow_up.is_one_of_several && depends_on_part(check, source) => {
                format!(
                    "its check differs for each item or task, and ran only as for `{}`",
                    follow_up.source.public()
                )
            }
            Some(_) => return None,
            None => {
                let units = finished_units(self.plan, &self.journal.state());
                let is_source = |unit: &FinishedUnit| std::ptr::eq(unit.phase, source.phase);
                let later = units.iter().skip_while(|unit| !is_source(unit));
                let commands: Vec<_> = later
                    .filter(|unit| matches!(unit.phase.action, Action::Command(_)))
                    .map(|unit| format!("`{}`", unit.path.public()))
                    .collect();
                if commands.is_empty() {
                    return None;
                }
                format!(
                    "the workflow has no `check`, and the commands of {} did not run again on this change",
                    text::list(commands, 5)
                )
            }
        };
        Some(Caveat::new(CaveatKind::Unconfirmed, text))
    }
}

/// The caveat for a follow-up that has no panel, though its source had one.
pub fn caveat_for_missing_review(source: &AgentAction, follow_up: &AgentAction) -> Option<Caveat> {
    let text = "nobody reviewed this change, since its phase's panel judges a `subject`";
    let has_lost_panel = source.review.is_some() && follow_up.review.is_none();
    has_lost_panel.then(|| Caveat::new(CaveatKind::Unconfirmed, text))
}

/// Whether a check's command or its `env` names the item or the task that it runs for.
fn depends_on_part(check: &Check, source: &PastContext<'_>) -> bool {
    let mut templates: Vec<_> = check.env.iter().map(|(_, value)| value).collect();
    templates.extend(source.phase.env.iter().map(|(_, value)| value));
    if let Command::Argv(words) = &check.run {
        templates.extend(words);
    }
    let variables = source.context.scope.variables.iter();
    let mut names = variables.filter(|(name, _)| name != "iteration");
    names.any(|(name, _)| templates.iter().any(|it| it.uses.reads_root(name)))
}
