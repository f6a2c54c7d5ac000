//! The title and the text of a new pull request: the workflow's, an agent's, or else the commits'.

use super::body::fit_body;
use super::evidence;
use crate::base::text;
use crate::engine::landing::FinishedWork;
use crate::engine::landing::description::Description;
use crate::engine::landing::history::CommitMessage;
use crate::engine::{Abort, Engine};
use crate::forge::markdown;
use crate::model::{HistoryStyle, Range};
use crate::prompts;

/// GitHub's limit, less a margin.
const MAX_TITLE_CHARS: usize = 240;
const MAX_LISTED_COMMITS: usize = 30;
const MAX_GOAL_BYTES: usize = 6000;

impl Engine<'_> {
    pub(super) async fn proposal(&self, work: &FinishedWork<'_>) -> Result<Description, Abort> {
        let (context, result) = (work.context, work.result);
        let own_title = self.own_title(context, result).await?;
        let own_body = self.plan.land.body.as_ref();
        let own_body = self
            .render_optional(context, own_body, Some(result))
            .await?;
        let purpose = self.purpose_of_work(context, result).await?;
        let commits = self.tidy_messages(work).await?;
        let mut written = None;
        if own_title.is_none() || own_body.is_none() {
            written = self.describe_by_agent(work, &purpose, &commits).await?;
        }
        let is_list = written.is_none() && commits.len() != 1;
        let written = written.unwrap_or_else(|| match &commits[..] {
            [] => Description {
                title: CommitMessage::of(&purpose).subject,
                body: markdown::inert(&self.mask(&self.list_phases())),
            },
            commits => from_commits(commits, &purpose),
        });
        let text = own_body.unwrap_or_else(|| with_goal(&written, self.goal_of_branch(), is_list));
        Ok(Description {
            title: self.mask(&text::headline(
                &own_title.unwrap_or(written.title),
                MAX_TITLE_CHARS,
            )),
            body: self.with_evidence(work, text).await?,
        })
    }

    /// A whole description, with the evidence and the caveats under `text`.
    pub(super) async fn with_evidence(
        &self,
        work: &FinishedWork<'_>,
        text: String,
    ) -> Result<String, Abort> {
        let land = &self.plan.land;
        let of_join = self.unchecked_join(work.context, work.result).await?;
        let evidence = (land.body.is_none() || land.describe.is_some())
            .then(|| evidence::of_run(&self.journal.state(), [work.result, work.commit]));
        // A `body` of the workflow's own must not hide the caveats from whoever merges.
        let parts = [Some(text), evidence, self.list_caveats(of_join)];
        let body = prompts::join(parts.into_iter().flatten());
        Ok(fit_body(&self.mask(body.trim_start())))
    }

    /// The changes that a new pull request would hold.
    pub(super) fn proposed_range(&self, work: &FinishedWork<'_>) -> Range {
        let start = self.latest_follow_up().and_then(|it| it.start);
        let from = start.or(self.journal.state().origin.base.clone());
        Range {
            from: from.unwrap_or(work.commit.clone()),
            to: work.commit.clone(),
        }
    }

    /// There are none for any other history, whose messages say little.
    async fn tidy_messages(&self, work: &FinishedWork<'_>) -> Result<Vec<CommitMessage>, Abort> {
        if self.plan.land.history != HistoryStyle::Tidy {
            return Ok(Vec::new());
        }
        let repo = self.repository()?;
        let mut messages = Vec::new();
        for commit in repo.commits_in(&self.proposed_range(work), &[]).await? {
            let message = repo.contents_of(&commit).await?.message;
            messages.extend(CommitMessage::of_tidy_commit(&message));
        }
        Ok(messages)
    }
}

fn from_commits(commits: &[CommitMessage], purpose: &str) -> Description {
    if let [only] = commits {
        return Description {
            title: markdown::inert_line(&only.subject),
            body: markdown::inert(&only.body),
        };
    }
    let section = |commit: &CommitMessage| {
        markdown::inert(&format!("#### {}\n\n{}", commit.subject, commit.body))
    };
    let mut sections: Vec<_> = commits
        .iter()
        .take(MAX_LISTED_COMMITS)
        .map(section)
        .collect();
    if commits.len() > MAX_LISTED_COMMITS {
        let more = text::count(commits.len() - MAX_LISTED_COMMITS, "more commit");
        sections.push(format!("And {more}."));
    }
    // A goal that is a whole report makes a poor title. Of two commits, the last is then the fix.
    let goal = CommitMessage::of(purpose);
    let title = match commits {
        [_, last] if !goal.body.is_empty() => markdown::inert_line(&last.subject),
        _ => goal.subject,
    };
    let body = prompts::join(sections);
    Description { title, body }
}

/// The goal is the user's own text, so an issue that it says is fixed does get closed. A list of
/// commits or phases needs it as its opening.
fn with_goal(written: &Description, goal: Option<String>, is_list: bool) -> String {
    let Some(goal) = goal.filter(|goal| *goal != written.title) else {
        return written.body.clone();
    };
    let goal = markdown::visible_text(&text::abridge(&goal, MAX_GOAL_BYTES));
    let repeats_goal = written.body.split_whitespace().eq(goal.split_whitespace());
    if written.body.is_empty() || repeats_goal {
        return markdown::quote(&goal);
    }
    let asked = format!("What was asked:\n\n{}", markdown::quote(&goal));
    let mut parts = [written.body.clone(), asked];
    if is_list {
        parts.reverse();
    }
    prompts::join(parts)
}
