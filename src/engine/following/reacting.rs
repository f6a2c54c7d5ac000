//! Turns all that one poll has found into one follow-up.

use super::judging::{self, HeardGroup};
use super::snapshot::Snapshot;
use super::{Follower, Poll, PollError};
use crate::base::text;
use crate::engine::{Abort, Halt, choose_source};
use crate::forge::markdown::{quote, visible_text};
use crate::forge::{CiCheck, Comment, ForgeError};
use crate::git;
use crate::model::{Cause, CommentGroup, CommentId, CommitId, Event, FollowUp};
use crate::prompts::{self, CommentBrief, PullRequestNeeds, RedCheckBrief};

const MAX_LOG_BYTES: usize = 8000;
const MAX_COMMENT_BYTES: usize = 8000;
/// Many red checks mostly have one cause, and their logs would crowd out all else.
const MAX_LOGS: usize = 5;

impl Follower<'_> {
    /// None if the pull request needs no work.
    pub(super) async fn react_to(&self, snapshot: &Snapshot) -> Result<Option<Poll>, PollError> {
        let journal = self.engine.journal;
        let mut needs = PullRequestNeeds::default();
        let mut causes = self.add_red_checks(snapshot, &mut needs).await?;
        causes.extend(self.add_comments(snapshot, &mut needs)?);
        let head = &snapshot.pull_request.head;
        let conflict = Cause::Conflict {
            head: head.clone(),
            base: snapshot.base.tip.clone(),
        };
        if snapshot.has_conflict && !journal.state().has_reacted_to(&conflict) {
            needs.conflict_with = Some(snapshot.pull_request.base.clone());
            causes.push(conflict);
        }
        let requests = journal.state().waiting_requests();
        let is_at_limit = journal.state().reactions_so_far() >= self.settings.max;
        if is_at_limit && !causes.is_empty() && requests.is_empty() {
            return Err(Abort::Fail(format!(
                "after {}, {} needs another: {}",
                text::count(self.settings.max, "follow-up"),
                snapshot.pull_request.url,
                needs.summary()
            ))
            .into());
        }
        let is_from_forge = !causes.is_empty();
        for request in requests {
            causes.push(Cause::Request {
                receipt: request.receipt,
            });
            needs.requests.push(request.text);
        }
        if causes.is_empty() {
            return Ok(None);
        }
        // A person who pushes and then comments means the comment for what they pushed.
        if !self
            .fetch_head_and_base(&snapshot.pull_request, &snapshot.base)
            .await?
        {
            return Ok(Some(Poll::forge_is_behind()));
        }
        let text = if is_from_forge {
            prompts::pull_request_needs(&needs)
        } else {
            prompts::join(needs.requests)
        };
        self.add_follow_up(head, text, causes).await?;
        Ok(Some(Poll::FollowUpAdded))
    }

    async fn add_red_checks(
        &self,
        snapshot: &Snapshot,
        needs: &mut PullRequestNeeds,
    ) -> Result<Vec<Cause>, PollError> {
        let mut causes = Vec::new();
        for check in judging::red_checks(snapshot).filter(|_| self.settings.mends_checks) {
            let cause = Cause::RedCheck {
                head: snapshot.pull_request.head.clone(),
                name: check.name.clone(),
            };
            if self.engine.journal.state().has_reacted_to(&cause) {
                continue;
            }
            let mut report = text::abridge(&check.summary, MAX_LOG_BYTES).into_owned();
            if causes.len() < MAX_LOGS {
                report = prompts::join([report, self.end_of_log(check).await?]);
            }
            causes.push(cause);
            needs.checks.push(RedCheckBrief {
                name: text::headline(&visible_text(&check.name), 100),
                url: check.url.as_deref().map(|url| text::headline(url, 300)),
                report: quote(text::printable(&report).trim()),
            });
        }
        Ok(causes)
    }

    /// A log that has expired, or that the token may not read, is left out.
    async fn end_of_log(&self, check: &CiCheck) -> Result<String, PollError> {
        match self.ask(self.forge.log_of(check)).await {
            Ok(log) => {
                let end = text::tail(log.as_deref().unwrap_or_default(), MAX_LOG_BYTES);
                Ok(console::strip_ansi_codes(end).into_owned())
            }
            Err(PollError::Forge(ForgeError::Refused { .. })) => Ok(String::new()),
            Err(error) => Err(error),
        }
    }

    fn add_comments(
        &self,
        snapshot: &Snapshot,
        needs: &mut PullRequestNeeds,
    ) -> Result<Vec<Cause>, Halt> {
        if !self.settings.hears_comments {
            return Ok(Vec::new());
        }
        let journal = self.engine.journal;
        let new = judging::new_comments(snapshot, |id| journal.state().has_seen_comment(id));
        self.ignore(&new.ignored)?;
        let review_ids = snapshot.discussion.reviews.iter().map(|it| it.comment.id);
        let mut causes = Vec::new();
        for group in new.heard {
            needs.comments.push(brief_of(&group, causes.len() + 1));
            causes.push(Cause::Comments(CommentGroup {
                pull_request: self.number,
                thread: group.thread.map(|thread| thread.id),
                on_file: group.thread.map(|thread| thread.path.clone()),
                newest_review: review_ids.clone().max().unwrap_or_default(),
                author: group.comments[0].1.author.clone(),
                ids: group.comments.iter().map(|(id, _)| *id).collect(),
            }));
        }
        Ok(causes)
    }

    fn ignore(&self, comments: &[(CommentId, &Comment)]) -> Result<(), Halt> {
        if comments.is_empty() {
            return Ok(());
        }
        for (_, comment) in comments.iter().filter(|(_, it)| !it.is_by_writer) {
            let author = &comment.author;
            let notice = format!("ignoring the comments of {author}, who has no write access");
            self.engine.notice_once(notice)?;
        }
        let ids = comments.iter().map(|(id, _)| *id).collect();
        self.engine.record(Event::CommentsIgnored { ids })
    }

    async fn add_follow_up(
        &self,
        head: &CommitId,
        text: String,
        causes: Vec<Cause>,
    ) -> Result<(), Abort> {
        let engine = self.engine;
        let repo = engine.repository()?;
        let run = engine.journal.state().id.clone();
        // This is a copy, since an order may add an event while git is asked.
        let state = engine.journal.store.load_whole(&run)?;
        let source = choose_source(engine.plan, &state, engine.history, None)
            .await
            .map_err(|error| {
                let needed = text::headline(&text, 200);
                Abort::Fail(format!(
                    "the pull request needs a change ({needed}), but {}",
                    error.message
                ))
            })?;
        let name = git::run_ref(&run, &format!("start-{}", head.short()));
        repo.keep(&name, head).await?;
        self.adopt_rewritten_branch(head).await?;
        let follow_up = FollowUp {
            text,
            source: source.path,
            is_one_of_several: source.is_one_of_several,
            start: Some(head.clone()),
            branch_tip: repo.branch_tip(&self.destination.branches.branch).await?,
            restart: None,
            causes,
        };
        Ok(engine.record(Event::FollowUpAdded { follow_up })?)
    }

    /// After a person's force-push, the local branch must move to `head`. A merge with it would
    /// bring back what they dropped.
    async fn adopt_rewritten_branch(&self, head: &CommitId) -> Result<(), Abort> {
        let engine = self.engine;
        let repo = engine.repository()?;
        // A follow-up that was overtaken may have reached the local branch, and not been pushed.
        let Some((branch, own_tip)) = engine.journal.state().branch.clone() else {
            return Ok(());
        };
        if repo.contains(head, &own_tip).await? {
            return Ok(());
        }
        let tip = repo.branch_tip(&branch).await?;
        let is_free = tip.as_ref().is_none_or(|tip| *tip == own_tip)
            && repo.checkout_of(&branch).await?.is_none();
        if !is_free && tip.as_ref() != Some(head) {
            return Err(Abort::Fail(format!(
                "someone has rewritten the pull request's branch, and you have changed or checked out your own {branch}\n\
                 To go on from theirs, run this and resume: git switch -C {} {}",
                text::shell_word(&branch),
                head.short()
            )));
        }
        engine.put_on_branch(head).await?;
        let commit = head.clone();
        Ok(engine.record(Event::Pushed { branch, commit })?)
    }
}

fn brief_of(group: &HeardGroup, number: usize) -> CommentBrief {
    let describe = |comment: &Comment| {
        let words = visible_text(&comment.body);
        let words = quote(&text::abridge(&words, MAX_COMMENT_BYTES));
        format!("{} wrote:\n{words}", comment.author)
    };
    let is_new = |comment: &Comment| group.comments.iter().any(|(_, it)| it.id == comment.id);
    let in_thread = group.thread.iter().flat_map(|thread| &thread.comments);
    let trusted = in_thread.filter(|it| it.is_by_writer || it.is_by_own_account);
    CommentBrief {
        number,
        place: group.thread.map(|thread| {
            let line = thread.line.map(|line| format!(":{line}"));
            text::headline(&format!("{}{}", thread.path, line.unwrap_or_default()), 300)
        }),
        is_on_old_side: group.thread.is_some_and(|thread| thread.is_on_old_side),
        earlier: trusted.filter(|it| !is_new(it)).map(describe).collect(),
        new: group.comments.iter().map(|(_, it)| describe(it)).collect(),
    }
}
