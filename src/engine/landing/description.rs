//! The message of a squashed commit or a merge, and the parts that a pull request shares with it.

use super::{Abort, Context, Engine};
use crate::base::text::{self, show};
use crate::forge::markdown;
use crate::model::{
    Caveat, CaveatKind, CommitId, PanelVerdict, PhaseStatus, ReviewResult, Verdict,
};
use crate::prompts;
use crate::store::swarm::{SwarmState, TaskState, TaskStatus};

const MAX_LISTED: usize = 200;
const MAX_LISTED_CAVEATS: usize = 30;
const CAVEATS_HEADING: &str = "Caveats:\n\n";

pub struct Description {
    pub title: String,
    pub body: String,
}

impl Description {
    /// The description as a commit message.
    pub fn message(&self) -> String {
        format!("{}\n\n{}", self.title, self.body)
    }
}

/// The bytes of a body that hold flow's list of caveats, with its heading.
fn find_caveats(body: &str) -> Option<std::ops::Range<usize>> {
    let start = body.rfind(&format!("{CAVEATS_HEADING}- "))?;
    let list = start + CAVEATS_HEADING.len();
    let is_caveat = |line: &&str| {
        let kind = line
            .strip_prefix("- ")
            .and_then(|item| item.split_once(": `"))
            .map(|(kind, _)| kind);
        let is_kind =
            kind.is_some_and(|kind| serde_json::from_value::<CaveatKind>(kind.into()).is_ok());
        is_kind || (line.starts_with("- and ") && line.trim_end().ends_with(" more"))
    };
    let length: usize = body[list..]
        .split_inclusive('\n')
        .take_while(is_caveat)
        .map(str::len)
        .sum();
    (length > 0).then_some(start..list + length)
}

pub fn caveats_in(body: &str) -> Option<&str> {
    find_caveats(body).map(|range| body[range].trim_end())
}

pub fn without_caveats(body: &str) -> String {
    let Some(range) = find_caveats(body) else {
        return body.trim_end().to_owned();
    };
    format!(
        "{}\n\n{}",
        body[..range.start].trim_end(),
        body[range.end..].trim_start()
    )
    .trim()
    .to_owned()
}

impl Engine<'_> {
    pub(super) async fn landing_description(
        &self,
        context: &Context,
        result: &CommitId,
    ) -> Result<Description, Abort> {
        let of_join = self.unchecked_join(context, result).await?;
        let title = self.landing_title(context, result).await?;
        let own_body = self.plan.land.body.as_ref();
        let body = match self
            .render_optional(context, own_body, Some(result))
            .await?
        {
            Some(body) => body,
            None => self.default_body(&title),
        };
        // A `body` of the workflow's own must not hide the caveats from whoever merges.
        let body = prompts::join([body].into_iter().chain(self.list_caveats(of_join)));
        Ok(Description {
            title: self.mask(&title),
            body: self.mask(&body),
        })
    }

    async fn landing_title(&self, context: &Context, result: &CommitId) -> Result<String, Abort> {
        if let Some(own_title) = self.own_title(context, result).await? {
            return Ok(own_title);
        }
        Ok(text::headline(
            &self.purpose_of_work(context, result).await?,
            72,
        ))
    }

    /// `land.title`, unless it is blank or a follow-up is landing.
    pub(super) async fn own_title(
        &self,
        context: &Context,
        result: &CommitId,
    ) -> Result<Option<String>, Abort> {
        if self.latest_follow_up().is_some() {
            return Ok(None);
        }
        let title = self.plan.land.title.as_ref();
        let title = self.render_optional(context, title, Some(result)).await?;
        let title = text::headline(&title.unwrap_or_default(), 250);
        Ok((!title.is_empty()).then_some(title))
    }

    /// A follow-up's request, or else `land.title`, or else the input `goal`, or else the
    /// workflow's description.
    pub(super) async fn purpose_of_work(
        &self,
        context: &Context,
        result: &CommitId,
    ) -> Result<String, Abort> {
        if let Some(follow_up) = self.latest_follow_up() {
            return Ok(follow_up.purpose().to_owned());
        }
        let plan = self.plan;
        let own_title = self.own_title(context, result).await?;
        let purpose = own_title.or(self.goal_input()).or(plan.description.clone());
        Ok(purpose.unwrap_or_else(|| format!("The work of the workflow {}", plan.name)))
    }

    fn goal_input(&self) -> Option<String> {
        let goal = show(self.plan.inputs.get("goal")?).trim().to_owned();
        (!goal.is_empty()).then_some(goal)
    }

    /// What the run's present branch was begun for.
    pub(super) fn goal_of_branch(&self) -> Option<String> {
        let restart = self.journal.state().latest_restart().cloned();
        restart.map(|it| it.follow_up.text).or(self.goal_input())
    }

    fn default_body(&self, title: &str) -> String {
        let run = self.journal.state().id.clone();
        let signature = format!("Made by flow, in run {run} of {}.", self.plan.name);
        let goal = self.goal_of_branch().filter(|goal| goal != title);
        prompts::join(goal.into_iter().chain([self.list_phases(), signature]))
    }

    /// The run's caveats and `of_join`, under their heading. None if there are none.
    pub(super) fn list_caveats(&self, of_join: Option<Caveat>) -> Option<String> {
        let mut caveats = self.journal.state().caveats();
        caveats.extend(of_join);
        // Reviewers' words are set as code, so that a forge finds no mention in them, and no
        // keyword that closes an issue.
        let line = |it: &Caveat| format!("- {}: {}", it.kind, markdown::code(&it.message()));
        let mut lines: Vec<_> = caveats.iter().take(MAX_LISTED_CAVEATS).map(line).collect();
        if caveats.len() > MAX_LISTED_CAVEATS {
            lines.push(format!("- and {} more", caveats.len() - MAX_LISTED_CAVEATS));
        }
        (!caveats.is_empty()).then(|| format!("{CAVEATS_HEADING}{}", lines.join("\n")))
    }

    /// A list of the phases and the tasks. Whoever reads it may merge because of it, so it says
    /// what was not approved or not done.
    pub(super) fn list_phases(&self) -> String {
        let state = self.journal.state();
        let mut lines = Vec::new();
        // A new branch holds only the follow-ups since it began.
        let since = state.latest_restart().map_or(0, |restart| restart.seq);
        for (path, unit) in &state.units {
            let is_in_workflow = state.phases.iter().any(|id| path.is_within(id));
            let Some(ended) = &unit.ended else { continue };
            if path.is_repetition() || !is_in_workflow || unit.started_seq < since {
                continue;
            }
            let result = &ended.result;
            if result.status != PhaseStatus::Skipped {
                let approval = result
                    .review
                    .as_ref()
                    .map(describe_approval)
                    .unwrap_or_default();
                lines.push(format!("- {}: {}{approval}", path.public(), result.status));
            }
            if let Some(own) = state.follow_up_at(path) {
                lines.push(format!(
                    "  - {}",
                    text::headline(own.follow_up.purpose(), 200)
                ));
            }
            if let Some(swarm) = state.swarms.get(path) {
                lines.extend(swarm.live_tasks().map(|task| describe_task(swarm, task)));
            }
        }
        if lines.len() > MAX_LISTED {
            let left_out = lines.split_off(MAX_LISTED).len();
            lines.push(format!("- and {left_out} more"));
        }
        lines.join("\n")
    }
}

/// The end of a phase's line. It is empty for a review that `skip_paths` let through.
fn describe_approval(review: &ReviewResult) -> String {
    if review.seats.is_empty() {
        return String::new();
    }
    if review.verdict != PanelVerdict::Approved {
        return ", without its review's approval".to_owned();
    }
    let approving = review
        .seats
        .iter()
        .filter(|seat| seat.verdict == Some(Verdict::Approve));
    let models = approving.map(|seat| seat.model.to_string());
    format!(", approved by {}", text::list(models, 10))
}

fn describe_task(swarm: &SwarmState, task: &TaskState) -> String {
    let end = swarm.last_attempt(task).and_then(|attempt| attempt.end());
    let note = match task.status {
        TaskStatus::Complete if end.is_some_and(|end| end.is_unapproved) => {
            " (without its review's approval)"
        }
        TaskStatus::Complete => "",
        _ => " (not done)",
    };
    let summary = text::headline(&task.task.summary, 120);
    format!("  - {}: {summary}{note}", task.task.id)
}
