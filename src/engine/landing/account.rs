//! The title and the body of a pull request, a squashed commit or a merge.

use super::{Abort, Context, Engine};
use crate::git::CommitId;
use crate::store::swarm::TaskStatus;
use crate::store::{PanelVerdict, PhaseStatus, UnitPath};
use crate::template::show;
use crate::text;

const MAX_LISTED: usize = 200;

pub struct Account {
    pub title: String,
    pub body: String,
}

impl Account {
    pub fn message(&self) -> String {
        format!("{}\n\n{}", self.title, self.body)
    }
}

impl Engine<'_> {
    pub(super) async fn landing_account(
        &self,
        context: &Context,
        result: &CommitId,
    ) -> Result<Account, Abort> {
        let (plan, result) = (self.plan, Some(result));
        let goal = plan
            .inputs
            .get("goal")
            .map(|goal| show(goal).trim().to_owned())
            .filter(|goal| !goal.is_empty());
        let title = self
            .render_optional(context, plan.land.title.as_ref(), result)
            .await?;
        let title = title
            .map(|title| text::headline(&title, 250))
            .filter(|title| !title.is_empty());
        let title = title.unwrap_or_else(|| {
            text::headline(
                goal.as_ref()
                    .or(plan.description.as_ref())
                    .unwrap_or(&format!("The work of the workflow {}", plan.name)),
                72,
            )
        });
        let body = self
            .render_optional(context, plan.land.body.as_ref(), result)
            .await?
            .unwrap_or_else(|| {
                let signature = format!(
                    "Made by flow, in run {} of {}.",
                    self.journal.state().id,
                    plan.name
                );
                crate::prompts::join(
                    goal.filter(|goal| *goal != title)
                        .into_iter()
                        .chain([self.list_phases(), signature]),
                )
            });
        Ok(Account { title, body })
    }

    /// Whoever reads this may merge on the strength of it, so it says what was not approved or not done.
    fn list_phases(&self) -> String {
        let state = self.journal.state();
        let is_current = |path: &UnitPath| {
            !path.is_repetition() && state.phases.iter().any(|id| path.is_within(id))
        };
        let mut lines = Vec::new();
        for (path, unit) in state.units.iter().filter(|(path, _)| is_current(path)) {
            let Some(result) = unit.ended.as_ref().map(|ended| &ended.result) else {
                continue;
            };
            let review = result
                .review
                .as_ref()
                .filter(|review| !review.seats.is_empty())
                .map(|review| match review.verdict {
                    PanelVerdict::Approved => {
                        let approving = review
                            .seats
                            .iter()
                            .filter(|seat| seat.verdict == Some(crate::store::Verdict::Approve));
                        format!(
                            ", approved by {}",
                            text::list(approving.map(|seat| seat.model.to_string()), 10)
                        )
                    }
                    _ => ", without its review's approval".to_owned(),
                });
            if result.status != PhaseStatus::Skipped {
                lines.push(format!(
                    "- {}: {}{}",
                    path.public(),
                    result.status,
                    review.unwrap_or_default()
                ));
            }
            let Some(swarm) = state.swarms.get(path) else {
                continue;
            };
            lines.extend(swarm.live_tasks().map(|task| {
                let is_waived = swarm
                    .last_attempt(task)
                    .and_then(|last| last.end())
                    .is_some_and(|end| end.is_unapproved);
                let note = match task.status {
                    TaskStatus::Complete if is_waived => " (without its review's approval)",
                    TaskStatus::Complete => "",
                    _ => " (not done)",
                };
                format!(
                    "  - {}: {}{note}",
                    task.task.id,
                    text::headline(&task.task.summary, 120)
                )
            }));
        }
        let more = lines
            .len()
            .checked_sub(MAX_LISTED + 1)
            .map(|more| format!("- and {} more", more + 1));
        lines
            .into_iter()
            .take(MAX_LISTED)
            .chain(more)
            .collect::<Vec<_>>()
            .join("\n")
    }
}
